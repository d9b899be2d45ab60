"""Enumerate, on the host, the states that scores can have at the support points.

A pattern grows one point at a time and is dropped as soon as no score in the ball has it, so the cost
follows the number of patterns and not 3^m. States are -1, 0 and +1.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import lsq_linear, nnls

from oracle_sim.checks import THINNEST_CONE, Floats
from oracle_sim.errors import InputError

# A cone of scores wider than this is real. From there down to THINNEST_CONE floats cannot tell, and the
# problem is refused.
_REAL = 1e-11


class Patterns(NamedTuple):
    states: Float[np.ndarray, "N m"]
    norm2: Float[np.ndarray, " N"]  # the infimum of the squared norm
    reached: Bool[np.ndarray, " N"]  # whether a score with the pattern has that norm
    score: Float[np.ndarray, "N m"]  # that score, or the limit


class TooManyPatterns(Exception):
    pass


def least_norm(rows: Floats, floors: Floats, radius: float = np.inf) -> Floats | None:
    """The shortest theta with rows @ theta >= floors, or None if there is none within `radius`.

    Lawson and Hanson's reduction to non-negative least squares finds the active rows. SciPy's `nnls`
    can fail silently on degenerate input, so either answer is checked against its own certificate.
    """
    size = np.linalg.norm(rows, axis=1)
    if (floors[size == 0] > 0).any():
        return None
    rows, floors = rows[size > 0] / size[size > 0, None], floors[size > 0] / size[size > 0]
    if floors.max(initial=0) <= 0:
        return np.zeros(rows.shape[1])
    system = np.vstack([rows.T, floors / floors.max()])
    goal = np.eye(len(system))[-1]
    for solve in (
        lambda: nnls(system, goal, maxiter=50 * len(rows))[0],
        lambda: lsq_linear(system, goal, (0, np.inf), "bvls", tol=1e-15).x,
    ):
        multipliers = solve()
        pull, gain = rows.T @ multipliers, floors @ multipliers
        # Weak duality: every feasible theta has |theta| >= gain / |pull|.
        thinness, rounding = np.linalg.norm(pull) / multipliers.sum(), _REAL * (np.abs(floors) @ multipliers)
        if gain > rounding and (thinness <= THINNEST_CONE or gain > 2 * radius * np.linalg.norm(pull)):
            return None
        if gain > rounding and thinness < _REAL:
            continue
        active = multipliers > 0
        theta = np.linalg.lstsq(rows[active], floors[active])[0]
        length = np.linalg.norm(theta)
        if (rows @ theta >= floors - 1e-11 * length).all() and (
            gain >= length * (np.linalg.norm(pull) * (1 - 1e-7) - 1e-13 * multipliers.sum())
        ):
            return theta
    raise InputError(
        "the points are too close to degenerate to list their patterns reliably. "
        "Rescale them, or use a kernel of lower degree or bandwidth."
    )


def sign_patterns(span: Floats, limit: int) -> Patterns:
    """Zero-one loss: state -1 needs a score below 0 and state +1 allows 0. Norms can always shrink."""
    m, rank = span.shape
    span = span / np.maximum(np.linalg.norm(span, axis=1, keepdims=True), 1e-300)
    level: list[tuple[tuple[int, ...], Floats]] = [((), np.zeros(rank))]
    for j in range(m):
        grown = []
        for states, theta in level:
            lean = span[j] @ theta
            for state in (1, -1):
                signs = np.array((*states, state))
                clear = state * lean > 1e-6 * np.linalg.norm(theta)  # the parent's score already has it
                witness = theta if clear else least_norm(signs[:, None] * span[: j + 1], 1.0 * (signs < 0))
                if witness is not None:
                    grown.append(((*states, state), witness))
        if len(grown) > limit:
            raise TooManyPatterns
        level = grown
    table = np.array([states for states, _ in level], dtype=float)
    return Patterns(table, np.zeros(len(table)), table.min(axis=1) > 0, np.zeros_like(table))
