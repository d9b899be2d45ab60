"""The parts of the importance sampler's mixture, and its ladder of strengths, built on the host.

Any tuning leaves the estimates unbiased. The ladder is part of what a stored run means.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from oracle_sim.checks import Floats
from oracle_sim.sampling import lookahead
from oracle_sim.sampling.mean_field import STRONGEST, Mixtures, balanced
from oracle_sim.sampling.tilted import Corners, Directions

# Each rung aims at events of probability exp(-rate): from one standard deviation out to 1e-18.
_RATES = np.arange(1, 10) ** 2 / 2
PLAIN, _ALONG_DIRECTIONS, _ALONG_CORNERS = 0.1, 0.5, 0.4  # shares of the ladder's draws
_PILOT, _MOST_DIRECTIONS = 64, 56


def random_weights(p: Floats, count: int) -> Floats:
    """(count, m, 2), each summing to 0."""
    noise = np.random.default_rng(0).standard_normal((count, *p.shape))
    weights = noise * np.where(np.arange(count)[:, None, None] % 2, np.sqrt(p), p > 0)
    return weights - p * weights.sum(axis=(1, 2), keepdims=True)


def centred_extremes(p: Floats, extreme: Callable[[Floats], Floats], weights: Floats) -> Floats:
    """The loss vectors of the ball that maximize these weights, less their means."""
    losses = extreme(weights / np.maximum(np.abs(weights).sum(axis=(1, 2), keepdims=True), 1e-300))
    return (losses - (p * losses).sum(axis=(1, 2), keepdims=True)) * (p > 0)


def unit_vectors(p: Floats, centred: Floats) -> tuple[Floats, Floats]:
    """Rows whose inner products are the correlations of these loss vectors, and their standard deviations."""
    spread = np.sqrt((p * centred**2).sum(axis=(1, 2)))
    return (np.sqrt(p) * centred).reshape(len(centred), -1) / np.maximum(spread, 1e-300)[:, None], spread


def dominant_losses(p: Floats, extreme: Callable[[Floats], Floats]) -> Floats:
    """Loss vectors (D, m, 2) through which the deviation is likeliest to be large.

    From random weights, `extreme` is iterated towards local maxima of the variance, as in the power method.
    """
    found = [centred_extremes(p, extreme, random_weights(p, _PILOT))]
    for _ in range(3):
        found.append(centred_extremes(p, extreme, p * found[-1]))
    centred = np.concatenate(found)
    unit, spread = unit_vectors(p, centred)
    distinct: list[int] = []
    for i in np.argsort(-spread, kind="stable")[: np.count_nonzero(spread > 1e-12)]:
        # Both signs of each are used, and near copies add nothing.
        if len(distinct) < _MOST_DIRECTIONS and (np.abs(unit[distinct] @ unit[i]) < 0.998).all():
            distinct.append(i)
    return centred[distinct]


def tilt_until(p: Floats, losses: Floats, short: Callable[[Floats], np.ndarray]) -> Floats:
    """log q / p for q proportional to p exp(theta losses), at the theta where it stops being `short`."""
    scaled = losses / np.maximum(np.abs(losses).max(axis=(-2, -1), keepdims=True), 1e-300)
    low, high = np.zeros(losses.shape[:-2]), np.full(losses.shape[:-2], STRONGEST)
    for _ in range(30):
        exponent = (middle := (low + high) / 2)[..., None, None] * scaled
        tilt = exponent - np.log((p * np.exp(exponent)).sum(axis=(-2, -1), keepdims=True))
        low, high = np.where(weak := short(tilt), middle, low), np.where(weak, high, middle)
    return tilt


def divergence(p: Floats, tilt: Floats) -> Floats:
    """KL(q | p)"""
    return (p * np.exp(tilt) * tilt).sum(axis=(-2, -1))


def ladder_of_directions(p: Floats, n: int, losses: Floats) -> tuple[Floats, Floats]:
    """Shares, and their tilts (D, m, 2)."""
    if not len(losses):  # the deviation is always 0, and any tilt will do
        losses = np.ones((1, *p.shape))
    losses = np.concatenate([losses, -losses])[:, None].repeat(len(_RATES), axis=1)
    tilt = tilt_until(p, losses, lambda tilt: n * divergence(p, tilt) < _RATES)
    # A direction that gets less far for its rate matters less, by about its share of the probability.
    reach = np.maximum((p * np.exp(tilt) * losses).sum(axis=(2, 3)), 1e-100)
    share = np.exp(-_RATES * ((reach.max(axis=0, initial=0) / reach) ** 2 - 1)) + 0.02
    return (_ALONG_DIRECTIONS * share / share.sum(axis=0) / len(_RATES)).ravel(), tilt.reshape(-1, *p.shape)


def _later(mass: Floats) -> Floats:
    """For each point down the first axis, the total over the points after it."""
    return np.concatenate([np.cumsum(mass[:0:-1], axis=0)[::-1], np.zeros_like(mass[:1])])


def directions(p: Floats, share: Floats, tilt: Floats) -> Directions:
    """With P itself in front. Its copies pad the list to one of few lengths, which share compilations."""
    copies = min(length for length in (64, 256, 1024, 1280, 2304) if length > len(share)) - len(share)
    share = np.append(np.full(copies, PLAIN / copies), share)
    tilt = np.concatenate([np.zeros((copies, *p.shape)), tilt])
    q = (p * np.exp(tilt)).swapaxes(0, 1)
    return Directions(np.log(share), tilt, np.dstack([q, _later(q.sum(axis=2))]))


def _mean_field(p: Floats, n: int, corners: Floats, theta: float) -> tuple[Floats, Floats]:
    """Treating the points as independent: each one's chance (m, S) of each corner, and the rates (S, 2)
    by which the corners multiply a pair's mass."""
    tilt, total = np.exp(theta * corners), np.exp(theta * corners.mean())
    for _ in range(20):
        chance = softmax(n * p @ (tilt / total - theta * corners).T, axis=1)
        total = np.sqrt(total * (chance * (p @ tilt.T)).sum())
    return chance, tilt / total


def _strengths(p: Floats, n: int, corners: Floats, sign: int) -> Floats:
    """The theta at which the mixture over corners is each rate away from P, by a Poisson pilot."""
    rng, grid, distances = np.random.default_rng(0), np.geomspace(min(0.5 / n**0.5, 1), STRONGEST, 40), []
    for theta in grid:
        chance, rates = _mean_field(p, n, corners, sign * theta)
        corner = (rng.uniform(size=(64, len(p), 1)) > chance.cumsum(axis=1)[:, :-1]).sum(axis=2)
        log_ratio = rng.poisson(n * p * rates[corner]) @ np.log(rates).T - n * p @ (rates - 1).T
        distances.append(logsumexp(log_ratio + np.log(chance + 1e-300), axis=2).sum(axis=1).mean())
        if distances[-1] > _RATES[-1]:
            break
    return sign * np.exp(np.interp(_RATES, np.maximum.accumulate(distances), np.log(grid[: len(distances)])))


class Tilts(NamedTuple):
    """V mixtures of S tilts at each point."""

    share: Floats  # (V,)
    log_tilt: Floats  # (m, V, S, 2)
    log_prior: Floats  # (m, V, S)
    later: Floats  # (m, V, K): the tilted mass of all later points, first its mean and then its atoms
    later_prior: Floats


def _tilts(p: Floats, share: Floats, log_tilt: Floats, log_prior: Floats, chance: Floats) -> Tilts:
    """`chance` is how often each tilt is expected to be picked. The one atom is the mean."""
    mean = _later((chance * (p[:, None, None] * np.exp(log_tilt)).sum(axis=3)).sum(axis=2))
    later = mean[..., None].repeat(1 + lookahead.ATOMS, axis=2)
    return Tilts(
        share, log_tilt, log_prior, later, np.where(np.arange(later.shape[2]) < 2, 0 * later, -np.inf)
    )


def ladder_of_corners(p: Floats, n: int, corners: Floats) -> Tilts:
    thetas = np.concatenate([_strengths(p, n, corners, sign) for sign in (1, -1)])
    log_tilt = thetas[:, None, None] * corners
    return _tilts(
        p,
        np.full(len(thetas), _ALONG_CORNERS / len(thetas)),
        np.broadcast_to(log_tilt, (len(p), *log_tilt.shape)),
        -n * np.einsum("vsy,jy->jvs", log_tilt, p),
        np.stack([_mean_field(p, n, corners, theta)[0] for theta in thetas], axis=1),
    )


def along_mixtures(p: Floats, n: int, mixtures: Mixtures, share: Floats) -> Tilts:
    prior = mixtures.offset - n * (mixtures.tilt * p[:, None]).sum(axis=-1)
    log_chance, rates = balanced(n * p, mixtures)
    found = _tilts(p, share, *(x.swapaxes(0, 1) for x in (mixtures.tilt, prior, np.exp(log_chance))))
    for v, sizes in enumerate(rates.sum(axis=-1)):
        totals, logs = lookahead.later_totals(log_chance[v], sizes)
        unit = (p[0] * np.exp(mixtures.tilt[v, 0])).sum() / sizes[0].sum()  # of mass, for one expected count
        found.later[: len(totals), v, 1:] = totals * unit
        found.later_prior[: len(totals), v, 1:] = logs - totals
    return found


def stretches(p: Floats, tilts: Tilts, heavy: int) -> tuple[Corners, ...]:
    """The first `heavy` points look ahead by their atoms, and the others by the mean."""
    plain_later = _later(p.sum(axis=1))

    def stretch(points: slice, atoms: slice) -> Corners:
        log_tilt, later = tilts.log_tilt[points], tilts.later[points, :, atoms]
        plain = plain_later[points, None, None]
        tilted = (p[points, None, None] * np.exp(log_tilt)).repeat(later.shape[2], axis=2)
        mass = np.concatenate([tilted, np.tile(later, log_tilt.shape[2])[..., None]], axis=3)
        remaining = (p[points].sum(axis=1)[:, None, None] + plain)[..., None]
        return Corners(
            log_tilt,
            tilts.log_prior[points],
            np.log(np.divide(later, plain, out=np.ones_like(later), where=plain > 0)),
            tilts.later_prior[points, :, atoms],
            np.divide(mass, remaining, out=np.ones_like(mass), where=remaining > 0),
        )

    both = stretch(slice(heavy), slice(1, None)), stretch(slice(heavy, None), slice(1))
    return tuple(x for x in both if len(x.mass))
