"""The fastest NumPy version known of a whole job: delta kernel, ramp loss, 6 lam x 4 R, and no bounds.

It tallies less than `simulate` does: of each cell, only the slack's mean, spread and least, and two rates.
"""

import numpy as np

N, LAM, R = 1000, np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1]), np.array([0.25, 0.5, 1, 2])
RADII, WHERE = np.unique(np.r_[np.maximum(R, LAM[:, None] ** -0.5).ravel(), R], return_inverse=True)
AT_S, AT_R = WHERE[:24].reshape(6, 4), WHERE[24:]


def water_fill(gain):
    """max of gain . u over 0 <= u <= 1 and |u| <= radius, for each radius, from one sort."""
    s = -np.sort(-gain, axis=0)
    head, tail, rows = np.cumsum(s, 0) - s, np.cumsum((s * s)[::-1], 0)[::-1], []
    for r2 in RADII**2:
        k = int(r2) + 1
        if k > len(s):
            rows.append(head[-1] + s[-1])
            continue
        rest = r2 - np.arange(k)[:, None]
        feasible = s[:k] ** 2 * rest <= tail[:k] * (1 + 1e-12)
        rows.append(np.where(feasible, head[:k] + np.sqrt(rest * tail[:k]), 0).max(0))
    return np.array(rows)


def run(P, oracle, replicates, batch=2048):
    """The mean slack, (6, 4), for cell probabilities P, (m, 2), and the oracles, (6, 4)."""
    rng, total = np.random.default_rng(0), 0
    for _ in range(replicates // batch):
        q = np.ascontiguousarray(rng.multinomial(N, P.ravel(), batch).T).reshape(len(P), 2, batch) / N
        d = P[:, :, None] - q
        dev = np.maximum(water_fill(np.maximum(d.max(1), 0)), water_fill(np.maximum(-d.min(1), 0)))
        top, right = q.max(1), np.where(q[:, 1] >= q[:, 0], P[:, 1:], P[:, :1])
        u = [np.minimum(1, top / (2 * lam)) for lam in LAM]
        room = (
            oracle[:, :, None]
            - np.array(
                [1 - (right * v).sum(0) + lam * (v * v).sum(0) for lam, v in zip(LAM, u, strict=True)]
            )[:, None]
        )
        slack = room + 2 * dev[AT_S]
        total = total + np.array(
            [
                slack.sum(2),
                (slack**2).sum(2),
                slack.min(2),
                (slack < 0).sum(2),
                (room + 2 * dev[AT_R] < 0).sum(2),
            ]
        )
    return total[0] / replicates
