"""A Gram matrix of full rank in as many digits as it needs.

A smooth kernel has eigenvalues far below float64's rounding. They barely move a score, but a loss that jumps
turns any change of a score into a whole pair's mass, so under such a loss none may be cut.
"""

from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oracle_sim.checks import Floats
from oracle_sim.errors import InputError

Decimals = NDArray[np.object_]
# Computes K in the current context.
Entries = Callable[[], Decimals]

MAX_POINTS, _MOST_DIGITS = 64, 3000


def decimals(values: Floats) -> Decimals:
    """Exactly."""
    return np.vectorize(Decimal, otypes=[object])(values)


def context(digits: int) -> Context:
    return Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX)


def _cholesky(gram: Decimals, floor: Decimal) -> tuple[list[Decimals], Decimal]:
    """The columns of the pivoted factor, down to a pivot of `floor` times the first, and that last ratio."""
    rest, columns, top, pivot = gram, [], gram.diagonal().max(), Decimal(0)
    for _ in gram:
        j = rest.diagonal().argmax()
        if (pivot := rest[j, j]) <= floor * top:
            break
        columns.append(rest[j] / pivot.sqrt())
        rest = rest - np.outer(columns[-1], columns[-1])
    return columns, pivot / top


def features(entries: Entries) -> Floats:
    """F with K = F F', where F itself, and so every score, is right to float64's rounding."""
    with localcontext(context(60)):
        return np.array(_cholesky(entries(), Decimal("1e-34"))[0], float).T


class Gram(NamedTuple):
    entries: Decimals
    digits: int  # three times those that its condition number takes, so half of them are always right


def gram(entries: Entries, m: int) -> Gram:
    digits = 80
    while digits <= _MOST_DIGITS and m <= MAX_POINTS:
        with localcontext(context(digits)):
            matrix, floor = entries(), Decimal(10) ** (20 - digits)
            least = _cholesky(matrix, floor)[1]
        needed = 3 * digits if least <= floor else 40 - 3 * least.adjusted()
        if needed <= digits:
            return Gram(matrix, digits)
        digits = needed
    raise InputError(
        f"the Gram matrix on these {m} points is too nearly singular for its patterns to be listed. Use "
        "solver=branch_and_bound, fewer points or a smaller bandwidth."
    )
