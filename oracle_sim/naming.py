"""How parts and runs are named, and told apart."""

import hashlib
import json
import re
from collections.abc import Container
from itertools import chain, count
from numbers import Real
from typing import Any, ClassVar

import numpy as np

# Plain values, as JSON holds them: a stored record, or a composed config.
Record = dict[str, Any]
# What a run folder records as the name of a user's own part, so that none is read back as a built-in one.
OWN = "own"


def rounded(value: float) -> float:
    """Settings match to rounding, so 0.30000000000000004 is 0.3."""
    return float(f"{value:.12g}")


def digest(value: object) -> str:
    """Of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def function_name(function: object, default: str) -> str:
    name = getattr(function, "__name__", default)
    return "lambda" if name == "<lambda>" else name


def unused(label: str, taken: Container[str], first: int = 2) -> str:
    """`label`, or else the first of label_2, label_3, ... that is not taken."""
    return next(x for x in chain([label], (f"{label}_{k}" for k in count(first))) if x not in taken)


def numbered(labels: list[str]) -> list[str]:
    """Repeats, such as two lambdas, numbered by their place in the list. No other label changes."""
    found: dict[str, None] = {}
    taken = set(labels)
    for place, label in enumerate(labels, 1):
        name = unused(label, taken, place) if label in found else label
        found[name] = None
        taken.add(name)
    return list(found)


def parameters(part: object) -> Record:
    """Its public attributes that are numbers, text or short lists of numbers, as JSON values."""

    def simple(x: object) -> bool:
        listed = isinstance(x, list | tuple) and len(x) <= 16 and all(isinstance(i, Real) for i in x)
        return listed or isinstance(x, Real | str)

    public = {key: x for key, x in vars(part).items() if key != "name" and not key.startswith("_")}
    found = {key: np.asarray(x) for key, x in public.items() if simple(x)}
    return {key: (x.astype(float) if x.dtype == object else x).tolist() for key, x in found.items()}


class Named:
    """A part with a `name`: its class's, in snake case, unless that class sets one. It is not inherited."""

    name: ClassVar[str]

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).strip("_").lower()

    @property
    def parameters(self) -> Record:
        return parameters(self)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={x!r}' for key, x in self.parameters.items())})"
