"""A tilt of each point's counts under which the deviation is typically a given epsilon.

The ideal is P tilted by exp(theta n D). Take the counts N_j as independent Poisson numbers, and put a price
on the ball. It is then a product over the points of exp(h_j), where

    h_j = theta max over scores v of [(N_j - n p_j) . l(v) - level v^2].

The sampler can draw a mixture of a few exponential tilts at each point, so one is fitted to exp(h_j) by EM,
while theta moves to meet epsilon and the level to fill the ball. Shapes are (V aims, m, S tilts, ...).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from oracle_sim.checks import Floats
from oracle_sim.problem import Problem

_STEPS, _NODES = 20, 6
STRONGEST = 30.0  # of any tilt


class Menu(NamedTuple):
    """The scores that a point may take."""

    losses: Floats  # (scores, 2)
    shares: Floats  # of the ball, that each takes up
    slope: float  # about the loss's change over the ball's reach


class Mixtures(NamedTuple):
    """Each point's density is proportional to sum_s exp(offset_s + tilt_s . (N - n p))."""

    offset: Floats
    tilt: Floats


def menu(problem: Problem, S: float) -> Menu:
    """The scores' squares add up to at most S^2 times the largest eigenvalue of K."""
    loss, reach = problem.loss, problem.kappa * S
    room = reach**2 if problem.separable else S**2 * np.linalg.eigvalsh(problem.gram)[-1]
    unit = reach if loss.curve is None else float(loss.curve.unit)
    top = min(reach, unit if loss.stated else 4 * unit)
    if loss.ignores_scale or not reach or (top < reach and problem.m * top**2 <= room):
        return Menu(loss.corners, np.zeros(len(loss.corners)), 0)
    scores = np.append(0, np.outer([1, -1], top * 0.5 ** np.arange(1 if loss.jumps else 7)))
    return Menu(loss(scores), scores**2 / room, room**0.5 / unit)


def _log_sum(logs: Floats, axis: int | tuple[int, ...]) -> Floats:
    top = logs.max(axis=axis, keepdims=True)
    return top + np.log(np.exp(logs - top).sum(axis=axis, keepdims=True))


def balanced(means: Floats, mixtures: Mixtures) -> tuple[Floats, Floats]:
    """The log chance of each tilt, and its Poisson means, once all are scaled to add up to n."""
    rates = means[:, None] * np.exp(mixtures.tilt)
    prior, sizes = mixtures.offset - (mixtures.tilt * means[:, None]).sum(axis=-1), rates.sum(axis=-1)
    low, high = (np.full((len(rates), 1, 1), x * (STRONGEST + 5)) for x in (-1, 1))
    for _ in range(44):
        scale = np.exp(middle := (low + high) / 2)
        chance = prior + scale * sizes
        chance -= _log_sum(chance, 2)
        few = (np.exp(chance) * scale * sizes).sum(axis=(1, 2), keepdims=True) < means.sum()
        low, high = np.where(few, middle, low), np.where(few, high, middle)
    return chance, rates * scale[..., None]


def _nodes(rates: Floats) -> tuple[Floats, Floats]:
    """Counts (..., nodes, 2) about a standard deviation apart, and their log weights under Poisson's law."""
    stride = np.maximum(np.sqrt(rates), 1)[..., None]
    lowest = np.maximum(np.round(rates[..., None] - (_NODES - 1) / 2 * stride), 0)
    counts = lowest + stride * np.arange(_NODES)
    logs = xlogy(counts, rates[..., None] + 1e-300) - gammaln(counts + 1)
    logs -= _log_sum(logs, -1)
    minus, plus = np.divmod(np.arange(_NODES**2), _NODES)
    pairs: Floats = np.stack([counts[..., 0, minus], counts[..., 1, plus]], axis=-1)
    return pairs, logs[..., 0, minus] + logs[..., 1, plus]


def fitted(p: Floats, n: int, corners: Floats, scores: Menu, aims: Floats) -> tuple[Mixtures, Floats]:
    """For `aims` of either sign: the mixtures, and about -ln of the probability of deviating that far."""
    means, side, size = n * p, np.sign(aims), np.abs(aims)
    theta, level = np.full(len(aims), min(n**-0.5, 0.5)), np.full(len(aims), n**0.5 * scores.slope / 2)
    tilt = np.multiply.outer(side * theta, np.broadcast_to(corners, (len(p), *corners.shape)))
    mixtures, every = Mixtures(np.zeros(tilt.shape[:-1]), tilt), (slice(None), None, None, None)
    for step in range(_STEPS):
        chance, rates = balanced(means, mixtures)
        counts, base = _nodes(rates)
        away = counts - means[:, None, None]
        # (tilts, V, m, S, nodes): the short axis comes first, where NumPy reduces it quickly.
        parts = np.stack(
            [
                x[..., None, None] + away[..., 0] * t[..., :1, None] + away[..., 1] * t[..., 1:, None]
                for x, t in zip(
                    np.moveaxis(mixtures.offset, 2, 0), np.moveaxis(mixtures.tilt, 2, 0), strict=True
                )
            ]
        )
        density = _log_sum(parts, 0)[0]
        gains = side[every][..., None] * away @ scores.losses.T
        best = (gains - np.multiply.outer(level[every], scores.shares)).argmax(axis=-1)
        gain, share = np.take_along_axis(gains, best[..., None], -1)[..., 0], scores.shares[best]
        ideal = theta[every] * (gain - level[every] * share)
        logs = chance[..., None] + base + ideal - density
        total = _log_sum(logs, (2, 3))

        # The step of EM, in which the nodes' own bias cancels.
        def moments(
            logs: Floats, parts: Floats = parts - density, counts: Floats = counts
        ) -> tuple[Floats, Floats]:
            mass = _log_sum(parts + logs, (3, 4))
            mean = np.einsum("svjtk,vjtky->vjsy", np.exp(parts + logs - mass), counts)
            return np.moveaxis(mass[..., 0, 0], 0, 2), mean

        (mass, mean), (own_mass, own_mean) = moments(logs - total), moments(chance[..., None] + base)
        new = rates * ((mean + 1e-12) / (own_mean + 1e-12)).clip(0.2, 5)
        tilt = mixtures.tilt + np.log((new + 1e-300) / (rates + 1e-300))
        offset = (
            mixtures.offset
            + mass
            - own_mass
            + ((tilt - mixtures.tilt) * means[:, None] - new + rates).sum(axis=-1)
        )

        # Newton's step for theta, with the total count held at n.
        weight = np.exp(chance[..., None] + base)
        x, k = (z - (weight * z).sum(axis=(2, 3), keepdims=True) for z in (gain, counts.sum(axis=-1)))
        reached, used, xx, xk, kk = (
            (weight * z).sum(axis=(1, 2, 3)) for z in (gain, share, x * x, x * k, k * k)
        )
        pace = 1.0 if step < _STEPS // 2 else 0.5 * (step < _STEPS - 2)
        growth = (1 + pace * (n * size - reached) / (theta * (xx - xk**2 / kk) + 1e-100)).clip(0.6, 2)
        growth = np.minimum(growth, STRONGEST / theta)
        theta, level = theta * growth, level * used.clip(0.1, 10) ** 0.5
        mixtures = Mixtures(
            offset - offset.max(axis=2, keepdims=True), (tilt * growth[every]).clip(-STRONGEST, STRONGEST)
        )
    chance, rates = balanced(means, mixtures)
    apart = (xlogy(rates, rates / (means[:, None] + 1e-300)) - rates + means[:, None]).sum(axis=-1)
    return mixtures, (np.exp(chance) * (apart + np.minimum(chance, 0) * (apart > 1))).sum(axis=(1, 2)).clip(0)
