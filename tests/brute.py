"""Optima by exhaustive search, for a few points. It shares no code with the solvers."""

from itertools import product

import numpy as np
from scipy import stats
from scipy.optimize import linprog


def features(gram):
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-14 * max(values[-1], 1e-300)
    return vectors[:, kept] * np.sqrt(values[kept]) if kept.any() else np.zeros((len(gram), 1))


def _pinned(F, rows, targets):
    """The shortest theta with these scores at these points, and the projector onto the rest."""
    A = F[rows]
    inverse = np.linalg.pinv(A, 1e-10) if len(rows) else A.T
    theta = inverse @ targets
    return (theta if np.allclose(A @ theta, targets, atol=1e-9) else None), np.eye(F.shape[1]) - inverse @ A


def piecewise_linear(gram, knots, values, weights, lam, radius):
    """Each score is at a knot or inside a piece. On each such face the minimizer has a closed form."""
    F, bends = features(gram), np.union1d(knots, np.negative(knots))

    def terms(score):
        return weights[:, :1] * np.interp(-score, knots, values) + weights[:, 1:] * np.interp(
            score, knots, values
        )

    # The last piece is flat.
    slopes = np.pad(np.diff(terms(bends[None]), axis=1) / np.diff(bends), [(0, 0), (0, 1)])
    m, candidates = len(F), []
    for pins in product([None, *bends], repeat=m):
        rows, free = [j for j in range(m) if pins[j] is not None], [j for j in range(m) if pins[j] is None]
        base, projector = _pinned(F, rows, np.array([pins[j] for j in rows]))
        if base is None or base @ base > radius**2 * (1 + 1e-12):
            continue
        pulls = (
            np.array(list(product(*slopes[free]))).reshape(-1 if free else 1, len(free)) @ F[free] @ projector
        )
        size = np.linalg.norm(pulls, axis=1, keepdims=True)
        length = np.minimum(size / (2 * lam) if lam else np.inf, np.sqrt(max(radius**2 - base @ base, 0)))
        candidates.append(base - pulls * np.where(size > 1e-14, length / np.maximum(size, 1e-14), 0))
    thetas = np.concatenate(candidates)
    return (terms(F @ thetas.T).sum(axis=0) + lam * (thetas**2).sum(axis=1)).min()


def _has_room(closed, strict):
    """Whether some theta has a.theta >= b on the closed rows (a, b), and > b on the strict ones."""
    rows = [[*-a, 0.0] for a, _ in closed] + [[*-a, 1.0] for a, _ in strict]
    width = len(rows[0]) - 1
    found = linprog(
        [0] * width + [-1], rows, [-b for _, b in closed + strict], bounds=[(None, None)] * width + [(0, 1)]
    )
    return found.status == 0 and found.x[-1] > 1e-7


def zero_one(gram, weights, radius):
    F = features(gram) * (radius > 0)
    F = np.where(np.diag(gram)[:, None] > 0, F, 0)
    return min(
        sum(weights[j, int(sign < 0)] for j, sign in enumerate(signs))
        for signs in product([1, -1], repeat=len(F))
        if _has_room(*([(s * a, 0) for s, a in zip(signs, F, strict=True) if s == side] for side in (1, -1)))
    )


def margin_patterns(gram):
    """The losses (m, 2) of each pattern at margin 1, its least squared norm, and whether that is reached."""
    F, m = features(gram), len(gram)
    corners = []
    for pins in product([0, 1, -1], repeat=m):
        rows = np.flatnonzero(pins)
        theta = _pinned(F, rows, np.array(pins, float)[rows])[0]
        if theta is not None:
            corners.append((theta @ theta, F @ theta))
    corners.sort(key=lambda corner: corner[0])
    for states in map(np.array, product([0, 1, -1], repeat=m)):
        closed = [(s * a, 1) for s, a in zip(states, F, strict=True) if s]
        if _has_room(closed, [(side * a, -1) for a in F[states == 0] for side in (1, -1)]):
            norm2, score = next(
                c for c in corners if (np.where(states, states * c[1] - 1, 1 - abs(c[1])) > -1e-9).all()
            )
            yield (
                np.column_stack([states != -1, states != 1]),
                norm2,
                (abs(score[states == 0]) < 1 - 1e-9).all(),
            )


def margin(patterns, weights, lam, radius):
    return min(
        (weights * losses).sum() + lam * norm2
        for losses, norm2, reached in patterns
        if (norm2 <= radius**2 * (1 + 1e-9) if reached else norm2 < radius**2 * (1 - 1e-9))
    )


# Per hundred, so that 200 times the deviation at n = 100 is a whole number.
SIX = np.array([[4, 26], [15, 5], [9, 11], [2, 10], [8, 4], [5, 1]])


def log10_tails(expected, epsilons):
    """Under zero-one loss at n = the sum of `expected`, by convolving the points' Poisson laws."""
    n = expected.sum()
    law = np.zeros((n + 1, 2 * n + 1))  # of the observations so far, and of sum |N+ - N- - its mean|
    law[0, 0] = 1
    for minus, plus in expected:
        joint, own = np.outer(*(stats.poisson.pmf(np.arange(n + 1), x) for x in (minus, plus))), {}
        for (a, b), mass in np.ndenumerate(joint):
            key = a + b, abs(b - a - plus + minus)
            own[key] = own.get(key, 0) + mass
        before, law = law, np.zeros_like(law)
        for (k, d), mass in own.items():
            if k <= n:
                law[k:, d:] += mass * before[: n + 1 - k, : 2 * n + 1 - d]
    deviation = np.arange(2 * n + 1) / (2 * n)
    return np.log10([law[n, deviation > x + 1e-12].sum() / law[n].sum() for x in epsilons])
