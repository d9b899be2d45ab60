"""Tables and text for pdflatex. Tables need booktabs, and long ones longtable."""

import re
import unicodedata

from oracle_sim.report.tables import Table

_MOST_FLOAT_ROWS = 32
_MATH = {
    "λ": r"\lambda",
    "ε": r"\varepsilon",
    "δ": r"\delta",
    "×": r"\times",
    "−": "-",
    "≤": r"\leq",
    "≥": r"\geq",
    "∞": r"\infty",
    "√": r"\surd",
    **{char: char for char in "<>|"},
}
_COMMANDS = (
    {char: rf"\{char}" for char in "&%$#_{}"}
    | {char: f"${name}$" for char, name in _MATH.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
    | {"[": "{[}", "*": "{*}", "`": "{`}", '"': r"\texttt{\char34}", "\n": " "}
)
_SAFE_LETTERS = set("àáâãäåçèéêëìíîïñòóôõöøùúûüýÿßæœčćěłńřśšźżžğışőű")


def text(value: str) -> str:
    """Whatever the characters, they are printed and never run. One that pdflatex lacks shows its code."""

    def one(char: str) -> str:
        known = " " <= char <= "~" or char.lower() in _SAFE_LETTERS
        return _COMMANDS.get(char, char if known else f"(U+{ord(char):04X})")

    return "".join(map(one, unicodedata.normalize("NFC", value)))


def _numbers(value: str) -> str:
    if not re.fullmatch(r"[-\d.e()\[\], ≤∞]+", value):
        return text(value)
    value = re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", value)
    value = re.sub(r"(?<![\d.])1\{\\times\}", "", value).replace(" [", r"\ [")
    return "$" + value.replace("≤", r"\leq").replace("∞", r"\infty") + "$"


def table(content: Table) -> str:
    """A float, or a longtable if one page would not hold it."""

    def cell(name: str, value: str) -> str:
        return text(value) if name in content.words and name not in "λR" else _numbers(value)

    layout = "".join("l" if name in content.words else "r" for name in content.columns)
    head = [r"\toprule", " & ".join(map(text, content.columns)) + r" \\", r"\midrule"]
    body = [" & ".join(map(cell, content.columns, row)) + r" \\" for row in content.rows]
    caption = rf"\caption{{{text(content.caption)}}}"
    size = r"\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}"
    if len(body) <= _MOST_FLOAT_ROWS:
        top = [
            r"\begin{table}[htbp]",
            r"\centering",
            caption,
            r"\smallskip",
            size,
            rf"\begin{{tabular}}{{{layout}}}",
        ]
        lines = [*top, *head, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    else:
        top = [
            rf"\begingroup{size}\setlength{{\LTcapwidth}}{{\linewidth}}",
            rf"\begin{{longtable}}{{{layout}}}",
            caption + r" \\",
        ]
        repeated = [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot"]
        lines = [*top, *repeated, *body, r"\end{longtable}", r"\endgroup"]
    return "\n".join(lines) + "\n"
