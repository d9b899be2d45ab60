"""The whole job in NumPy, for the delta kernel and the ramp loss with margin 1.

It is vectorised over replicates, shares its draws across the grid, solves each distinct lam and radius
once, skips the balls that cannot bind, and works in chunks that stay in the cache.
"""

import numpy as np

from oracle_sim.checks import Floats
from oracle_sim.results.plan import Part


def _water_filling(gains: Floats, capacities: Floats) -> Floats:
    """max gains . u over u in [0, 1]^m with |u|^2 <= capacity: (capacities, B) for gains (B, m)."""
    count, m = gains.shape
    best = np.empty((len(capacities), count))
    best[capacities >= m] = gains.sum(axis=1)
    if capacities.min() < m:
        rising = np.sort(gains, axis=1)
        rest = np.cumsum(rising**2, axis=1)[:, ::-1]  # of all but the k largest
        falling = rising[:, ::-1]
        top = np.cumsum(falling, axis=1) - falling
        needed = np.arange(m) + rest / np.maximum(falling**2, 1e-300)  # the capacity at which the k-th fills
        needed[falling == 0] = np.inf
        rows = np.arange(count)
        for i in np.flatnonzero(capacities < m):
            k = (needed[:, : int(capacities[i]) + 1] < capacities[i]).sum(axis=1)
            best[i] = top[rows, k] + np.sqrt(rest[rows, k] * (capacities[i] - k))
    return best


def solve(counts: np.ndarray, P: Floats, part: Part, comparators: Floats) -> dict[str, Floats]:
    """Per-replicate values, with the replicates last, for counts (B, m, 2)."""
    lam_index, S_index, R_index = part.indices
    minus, plus = counts[..., 0] / part.n, counts[..., 1] / part.n
    negative = minus > plus
    gains, population_gains = np.maximum(minus, plus), np.where(negative, P[:, 0], P[:, 1])
    Jn, J, risk = np.empty((3, len(part.lams), len(counts)))
    for i, lam in enumerate(part.lams):
        u = np.minimum(gains * (0.5 / lam), 1)
        penalty = lam * np.einsum("bj,bj->b", u, u)
        risk[i] = 1 - np.einsum("bj,bj->b", population_gains, u)
        Jn[i], J[i] = 1 - np.einsum("bj,bj->b", gains, u) + penalty, risk[i] + penalty
    minus, plus = P[:, 0] - minus, P[:, 1] - plus
    sides = np.maximum(np.maximum(minus, plus), 0), np.maximum(-np.minimum(minus, plus), 0)
    deviation = np.maximum(*(_water_filling(side, part.radii**2) for side in sides))
    oracle, at_S, J_cell, Jn_cell = part.oracle[:, None], deviation[S_index], J[lam_index], Jn[lam_index]
    comparator = oracle - comparators[..., 0] @ minus.T - comparators[..., 1] @ plus.T
    excess = J_cell - oracle
    return {
        "empirical_objective": Jn,
        "population_objective": J,
        "risk": risk,
        "deviation": deviation,
        "slack": 2 * at_S - excess,
        "slack_fit": Jn_cell + at_S - J_cell,
        "slack_minimizer": comparator - Jn_cell,
        "slack_comparator": oracle + at_S - comparator,
        "_excess": excess,
        "_at_S": at_S,
        "_at_R": deviation[R_index],
    }


def _histogram(values: Floats, top: float, bins: int) -> np.ndarray:
    place = (values * (bins / top)).astype(np.intp).clip(0, bins - 1) + bins * np.arange(len(values))[:, None]
    return np.bincount(place.ravel(), minlength=bins * len(values))


def tally(values: dict[str, Floats], part: Part) -> dict[str, Floats]:
    """Keys that start with "least" merge by their minimum, and the others by their sum."""
    found = {}
    for name, x in values.items():
        if not name.startswith("_"):
            found[f"sum {name}"], found[f"squares {name}"] = x.sum(axis=1), np.einsum("cb,cb->c", x, x)
    slack, excess, at_S = values["slack"], values["_excess"], values["_at_S"]
    epsilon = part.epsilon.reshape(len(slack), -1, 1) + 1e-12
    return found | {
        "violations": np.count_nonzero(slack < -1e-12, axis=1),
        "pitfall": np.count_nonzero(excess > 2 * values["_at_R"] + 1e-12, axis=1),
        "failure": np.count_nonzero(at_S[:, None] > epsilon, axis=2),
        "inequality_failure": np.count_nonzero(excess[:, None] > 2 * epsilon, axis=2),
        "deviation histogram": _histogram(values["deviation"], 1, 1024),
        "slack histogram": _histogram(slack, 4, 256),
        "least slack": slack.min(axis=1),
        "least minus ratio": -(excess / np.maximum(at_S, 1e-12)).max(axis=1),
        "least minus deviation": -values["deviation"].max(axis=1),
    }


def run(P: Floats, part: Part, comparators: Floats, replicates: int, chunk: int) -> dict[str, Floats]:
    rng, total = np.random.default_rng(0), {}
    for start in range(0, replicates, chunk):
        counts = rng.multinomial(part.n, P.ravel(), min(chunk, replicates - start)).reshape(-1, *P.shape)
        for key, x in tally(solve(counts, P, part, comparators), part).items():
            total[key] = (np.minimum if key.startswith("least") else np.add)(total[key], x) if start else x
    return total
