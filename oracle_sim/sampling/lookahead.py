"""What the sampler must know of the later points when it picks a tilt for this one.

The counts add up to n, so a heavy point's tilt is likely only if the later points' tilts can make up the
rest. Their Poisson means add up to a total T, which is random through their own tilts. A few atoms stand for
its law.
"""

import numpy as np

from oracle_sim.checks import Floats

HEAVY, ATOMS = 16, 12  # the points that look ahead, and the atoms that each has
_FINE, _NEGLIGIBLE = 96, 14.0


def _binned(totals: Floats, logs: Floats, count: int, depth: float) -> tuple[Floats, Floats]:
    """At most `count` atoms, evenly spread over those within `depth` of the likeliest."""
    totals, logs = totals[logs > logs.max() - depth], logs[logs > logs.max() - depth]
    bins = ((totals - totals.min()) * (count - 1e-9) / (np.ptp(totals) + 1e-300)).astype(int)
    mass, first = (np.bincount(bins, np.exp(logs - logs.max()) * x) for x in (1, totals))
    return first[mass > 0] / mass[mass > 0], np.log(mass[mass > 0])


def later_totals(log_chance: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """From each point's tilts (m, S), the heavy points' atoms of T and their log chances (heavy, ATOMS)."""
    chance, light = np.exp(log_chance[HEAVY:]), sizes[HEAVY:]
    means = (chance * light).sum(axis=1, keepdims=True)
    normal, spread = np.linspace(-4, 4, 33), np.sqrt((chance * (light - means) ** 2).sum())
    totals: Floats
    logs: Floats
    totals, logs = np.maximum(means.sum() + spread * normal, means.sum() / 4), -(normal**2) / 2
    found = np.zeros((2, min(len(sizes), HEAVY), ATOMS))
    for j in reversed(range(found.shape[1])):
        atoms, weights = _binned(totals, logs, ATOMS, _NEGLIGIBLE)
        found[:, j] = (
            np.resize(atoms, ATOMS),
            np.pad(weights, (0, ATOMS - len(atoms)), constant_values=-np.inf),
        )
        totals, logs = np.add.outer(totals, sizes[j]).ravel(), np.add.outer(logs, log_chance[j]).ravel()
        totals, logs = _binned(totals, logs, _FINE, 3 * _NEGLIGIBLE)
    return found[0], found[1]
