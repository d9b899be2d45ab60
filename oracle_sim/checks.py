"""Checks on the numbers that users give, and the tolerances of every comparison."""

import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracle_sim.errors import InputError

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

# Slack, pitfall, coverage and ties compare to this; 1e-9 would swallow an atom at n = 1e9.
ROUNDING = 1e-12
# A squared norm this close, relatively, to the squared radius is on the sphere: sqrt(3)**2 < 3 in floats.
ON_SPHERE = 1e-9
# An optimum whose bracket is wider than this is reported as open.
CLOSED_GAP = 1e-9
# A fit whose duality gap is wider than this is reported as uncertified.
CERTIFIED = 1e-6
# A cone of scores thinner than this angle is an artefact of rounding.
THINNEST_CONE = 1e-13
MAX_POINTS = 100_000


def plain(value: object) -> object:
    """A scalar of NumPy's or JAX's as Python's. A float32 is the decimal that it prints as, such as 0.1."""
    if getattr(value, "ndim", None) != 0:
        return value
    scalar = np.asarray(value)[()]
    return float(str(scalar)) if isinstance(scalar, np.float32 | np.float16) else np.asarray(scalar).item()


def number(name: str, value: object) -> float:
    value = plain(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | Fraction)
        or not -sys.float_info.max <= value <= sys.float_info.max
    ):
        raise InputError(f"{name}={value!r} is not a finite number. Give one such as 1 or 0.5.")
    return float(value)


def within(name: str, value: object, low: float, high: float) -> float:
    checked = number(name, value)
    if not low <= checked <= high:
        raise InputError(f"{name}={value} is out of range. Give a number from {low:g} to {high:g}.")
    return checked


def positive(name: str, value: object) -> float:
    """A positive number whose square, and its reciprocal, are far from overflow."""
    if number(name, value) <= 0:
        raise InputError(f"{name}={value} is not positive. Give a number above 0.")
    return within(name, value, 1e-30, 1e30)


def probability(name: str, value: object) -> float:
    if not 0 < number(name, value) < 1:
        raise InputError(f"{name}={value} is outside (0, 1). Give a number strictly between 0 and 1.")
    return number(name, value)


def whole(name: str, value: object, low: int, high: int) -> int:
    """A whole number, which may be written as a float such as 1e6, or be one off by rounding."""
    given, checked = plain(value), number(name, value)
    nearest = given if isinstance(given, int) else round(checked)
    close = 1e-6 if getattr(value, "dtype", None) == np.float32 else 1e-14
    if abs(checked - nearest) > close * abs(checked) or nearest < low:
        raise InputError(f"{name}={value} is not allowed. Give a whole number of at least {low}.")
    if nearest > high:
        raise InputError(f"{name}={value} is past the limit. Give at most {high:,}.")
    return nearest


def listed(
    name: str, values: object, most: int = 10**7, way_out: str = "Give fewer.", empty: bool = False
) -> list[Any]:
    """One value or several, as a list, which may be `empty` or not.

    A long range is refused before it is expanded.
    """
    if not isinstance(values, Iterable) or isinstance(values, str) or getattr(values, "ndim", 1) == 0:
        return [values]
    too_many = InputError(f"{name} has more values than the limit of {most:,}. {way_out}")
    # The length of a range can overflow, but its slices are free.
    if values[most:] if isinstance(values, range) else isinstance(values, Sized) and len(values) > most:
        raise too_many
    items = list(islice(np.asarray(values) if hasattr(values, "__array__") else values, most + 1))
    if len(items) > most:
        raise too_many
    if not items and not empty:
        raise InputError(f"{name} is empty, so there is nothing to compute. Give at least one value.")
    return items


def instance(role: str, value: object, kind: type) -> object:
    """A subclass of `kind` as an instance with its defaults; anything else as it is."""
    if not (isinstance(value, type) and issubclass(value, kind)):
        return value
    with users_code(f"the {role} {value.__name__}()", "Give an instance of it."):
        return value()


@contextmanager
def users_code(what: str, way_out: str = "Correct it.") -> Iterator[None]:
    """Around a call to a user's function: whatever it raises becomes a refusal that names it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{what} raised {type(error).__name__}: {cause:.200}. {way_out}") from error


def array(name: str, values: object) -> Floats:
    """A private, read-only array of finite floats."""
    try:
        checked = np.array(values, dtype=np.float64) + 0.0  # adding 0 turns -0.0 into 0.0
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers in rows of equal length, got {values!r:.60}.") from None
    except OverflowError:
        raise InputError(f"{name} has a number past the range of floats. Give smaller ones.") from None
    if checked.ndim == 0:
        raise InputError(f"{name}={values!r} is a single value. Give a list.")
    if not np.isfinite(checked).all():
        where = np.argwhere(~np.isfinite(checked))[0]
        raise InputError(f"{name}{where.tolist()} is {checked[tuple(where)]}. Give finite numbers.")
    checked.setflags(write=False)
    return checked
