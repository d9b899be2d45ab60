"""How numbers and runs are named in figures and tables."""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from oracle_sim.naming import Named
from oracle_sim.problem import Problem
from oracle_sim.results import notes
from oracle_sim.results.result import Result

SYMBOLS = {"n": "n", "lam": "λ", "R": "R", "S": "S", "delta": "δ"}
SUPERSCRIPTS = str.maketrans("-0123456789./", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹·⁄")
SHADING = " Where optima are bracketed, marks are the values found, and shading runs to the values proved."


def number(value: float, digits: int = 3, zeros: bool = False) -> str:
    """Whole numbers in full, and others to `digits`, with trailing `zeros` if they are significant."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "-" * (value < 0) + "∞"
    if float(value).is_integer() and abs(value) < 1e6:
        return str(int(value))
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    plain = -3 <= int(exponent) < 6
    text = f"{float(f'{mantissa}e{exponent}'):.{max(0, digits - 1 - int(exponent))}f}" if plain else mantissa
    text = text if zeros or "." not in text else text.rstrip("0").rstrip(".")
    return text if plain else f"{text}e{int(exponent)}"


def setting(value: float) -> str:
    """A value that the user chose, with the digits that tell it from its neighbours."""
    return number(value, 9 if float(value).is_integer() else 5)


def schedule(label: str) -> str:
    """A power law as it is written in print, such as 0.3/√n. Any other label is left as it is."""
    if not (law := re.fullmatch(r"(?:([\d.e+-]+)\*)?n\^([\d.e+-]+)", label)):
        return label
    scale, exponent = setting(float(law[1] or 1)), float(law[2])
    if power := {0.5: "√n", 1: "n"}.get(abs(exponent)):
        return f"{scale}/{power}" if exponent < 0 else f"{scale} {power}".removeprefix("1 ")
    simple = Fraction(exponent).limit_denominator(12)
    raised = str(simple) if abs(simple - exponent) < 1e-5 else f"{exponent:g}"
    return f"{scale} n{raised.translate(SUPERSCRIPTS)}".removeprefix("1 ")


def with_error(value: float, error: float) -> str:
    """0.0364(12) is 0.0364 with a standard error of 0.0012. An exact value has five digits."""
    if not math.isfinite(value) or error <= 1e-12:
        return number(value if abs(value) > 1e-12 or math.isnan(value) else 0, 5)
    if not math.isfinite(error):
        return f"{number(value)}(?)"
    places = max(0, 1 - math.floor(math.log10(float(f"{error:.2g}"))))
    return f"{value:.{places}f}({error * 10**places:.0f})"


def with_interval(value: float, low: float, high: float) -> str:
    """With the digits that the interval's width calls for. An unresolved value shows its upper limit."""
    if math.isnan(value):
        return f"≤ {number(high, 2)}" if math.isfinite(high) else "–"
    if high - low <= 1e-12 * abs(value):
        return number(value, 5)
    size = math.log10(abs(value) / (high - low)) if value and math.isfinite(high) else 0
    digits = min(8, max(2, 2 + math.floor(size)))
    return "{} [{}, {}]".format(*(number(x, digits, zeros=True) for x in (value, low, high)))


def failure(row: Any) -> str:
    """Of a row of the coverage table, at any depth."""
    value, low, high = row.log10_failure, row.log10_failure_low, row.log10_failure_high
    if high > -300 or high == -math.inf:
        return with_interval(row.failure if row.resolved else math.nan, row.failure_low, row.failure_high)
    shift = math.floor(high) + 100  # formatted where floats hold it, and moved back
    text = with_interval(*(10 ** (x - shift) for x in (value, low, high)))
    return re.sub(r"e(-\d+)", lambda found: f"e{int(found[1]) + shift}", text)


def level(result: Result) -> str:
    return f"{100 * result.plan.confidence:g}%"


def problem_words(problem: Problem) -> str:
    def words(part: Named, role: str) -> str:
        details = "; ".join(
            f"{key} {x if isinstance(x, str) else ', '.join(map(setting, np.ravel(x)))}"
            for key, x in part.parameters.items()
        )
        return f"{part.name.replace('_', '-')} {role}" + f" ({details})" * bool(details)

    return f"{problem.distribution}, {words(problem.kernel, 'kernel')}, {words(problem.loss, 'loss')}"


def simulated(result: Result, brackets: bool = True) -> str:
    """The sentence that ends every caption."""
    plan, summary = result.plan, result.summary
    few, many = summary.replicates.min(), summary.replicates.max()
    count = f"{few:,}" if few == many else f"{few:,} to {many:,}"
    sentences = [f"Distribution {problem_words(result.problem)}; {plan.method.describe(count, plan.seed)}."]
    if len(shown := summary.estimator.unique()) > 1:
        sentences.append("The estimators see the same samples.")
    elif any(x.label == shown[0] and not x.exact for x in plan.estimators):
        sentences.append(f"The fit is that of the estimator {shown[0]}.")
    if result.problem.distribution.source:
        sentences.append(f"Data: {result.problem.distribution.source}.")
    if brackets and summary.open_gaps.any():
        sentences.append(
            f"Some optima are bracketed, not exact (widest gap {number(summary.max_gap.max(), 2)})."
        )
    sentences += notes.caveats(plan, summary)
    if result.partial:
        sentences.append("PARTIAL: the run is not finished.")
    return " ".join(sentences)
