"""Which spellings in a column of text are one level: North and north are, AA and Aa are not."""

import re
from collections import defaultdict

from oracle_sim.errors import InputError
from oracle_sim.readers.columns import Column

YES = {"yes", "y", "true", "t", "on", "1", "+", "positive", "pos"}
NO = {"no", "n", "false", "f", "off", "0", "-1", "-", "negative", "neg"}
_GENOTYPE = re.compile(r"(?:([^\W\d])[/|]?\1[ ;_-]?)+")


def _is_word(folded: str, spellings: list[str]) -> bool:
    """Case is style in a word, but may be meaning in a short code such as mM or AbC."""
    letters = max(map(len, re.findall(r"[^\W\d_]+", folded)), default=0)
    usual = all(text in (text.lower(), text.upper(), text.title(), text.capitalize()) for text in spellings)
    ordinal = re.fullmatch(r"\d+(st|nd|rd|th)", folded) is not None
    return not _GENOTYPE.fullmatch(folded) and (letters >= 5 or (letters >= 3 and usual) or ordinal)


def levels(column: Column, case: str | None) -> list[str]:
    """Each entry's level: in lower case, unless case tells it from another."""
    spellings = defaultdict(list)
    for text in dict.fromkeys(column.texts):  # under missing=level, several entries may have become ""
        spellings[text.casefold()].append(text)
    clashes = {folded: texts for folded, texts in spellings.items() if len(texts) > 1}
    kept = set(clashes) if case == "keep" else set()
    answers = set(spellings) - {""}
    if case is None and not (answers <= YES | NO or answers == {"m", "f"}):
        genotypes = {folded for folded in clashes if _GENOTYPE.fullmatch(folded)}
        kept = genotypes if any(len(clashes[folded]) > 2 for folded in genotypes) else set()
        for folded, texts in clashes.items():
            if folded not in kept and not _is_word(folded, texts):
                raise InputError(
                    f"{texts[0]!r:.40} and {texts[1]!r:.40} in column {column.name!r:.60} differ only in "
                    "letter case. Set case=keep if they are two levels, or case=ignore if they are one."
                )
    return [text if text.casefold() in kept else text.casefold() for text in column.texts]
