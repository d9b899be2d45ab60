"""lam and R as functions of n."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from oracle_sim import checks, naming
from oracle_sim.errors import InputError
from oracle_sim.results.plan import CONSTANT

_NUMBER = r"[+-]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:e[+-]?\d{1,3})?(?:/[1-9]\d{0,99})?"
_POWER = re.compile(rf"(?:({_NUMBER})\*)?n(?:(?:\^|\*\*)\(?({_NUMBER})\)?)?")


@dataclass(frozen=True)
class Power:
    """scale * n^exponent. Written as text, "0.5*n^-0.5" or "0.5*n**-0.5"."""

    scale: float
    exponent: float

    def __post_init__(self) -> None:
        vars(self).update(
            scale=checks.positive("scale", self.scale),
            exponent=checks.within("exponent", self.exponent, -10, 10),
        )

    def __call__(self, n: int) -> float:
        return float(self.scale * float(n) ** self.exponent)

    def __str__(self) -> str:
        return f"{self.scale:.6g}*n^{self.exponent:.6g}".removeprefix("1*")


def parse_number(text: str) -> float | None:
    """Numbers that YAML leaves as text, such as 1/3 and -.5."""
    if not re.fullmatch(_NUMBER, text.strip().lower()):
        return None
    top, _, bottom = text.partition("/")
    return float(Fraction(top.strip()) / int(bottom)) if bottom and math.isfinite(float(top)) else float(top)


def as_schedule(name: str, value: object) -> tuple[str, Callable[[int], object]]:
    """A label and a function of n, from a number, a function, or a power law as text."""
    if isinstance(value, str):
        match = _POWER.fullmatch(value.replace(" ", "").lower())
        if not match:
            raise InputError(
                f"{name}={value!r:.60} is not understood. Give a number, or a law such as 0.5*n**-0.5."
            )
        value = Power(*(checks.number(name, parse_number(text or "1")) for text in match.groups()))
    if isinstance(value, Power):
        return str(value), value
    if callable(value):
        label = naming.function_name(value, "function")
        return label + " (own)" * (label == CONSTANT), value
    return CONSTANT, lambda n: value
