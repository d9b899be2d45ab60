"""The importance sampler's mixture for one ball: a fixed ladder, and tilts aimed at the run's epsilons."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from oracle_sim.backend import bits
from oracle_sim.checks import Floats
from oracle_sim.problem import Problem
from oracle_sim.sampling import lookahead, mean_field, proposal
from oracle_sim.sampling.mean_field import Mixtures
from oracle_sim.sampling.proposal import Tilts
from oracle_sim.sampling.protocol import Target
from oracle_sim.sampling.tilted import Tilted

_SLOTS = (8, 32)  # for aims; few sizes mean few compilations
_WIDTH = 0.4  # over sqrt(n): epsilons this close share an aim, as a tilted deviation varies by about as much
_STARTS, _MOST_MODES, _BY_MODES = 64, 32, 0.5
# The most that aims take of the draws that are not P's, and the ladder's claim.
_AIMED, _LADDER_NEED = 0.85, 6


class _Aims(NamedTuple):
    """Shares add up to 1 over both parts."""

    corners: Tilts
    tilts: Floats
    tilt_shares: Floats
    need: float  # how many standard deviations out they lie, in all


class _Tuner:
    """Its arrays hold the points from the heaviest to the lightest."""

    def __init__(self, problem: Problem, n: int, target: Target) -> None:
        P = problem.distribution.probabilities
        self.order = np.argsort(-P.sum(axis=1), kind="stable")
        self.p, self.n, self.problem, self.target = P[self.order], n, problem, target

    def _extreme(self, weights: Floats) -> Floats:
        return self.target.extreme(weights[:, np.argsort(self.order)])[:, self.order]

    def _modes(self, aim: float) -> tuple[Floats, Floats]:
        """The likeliest ways to deviate by `aim`, as tilts with their rates, if a short list holds them all.

        From many starts it alternates between a tilt and the loss vector that is extreme under it. A list
        that missed some would look precise and be too low, so there is none if ways found only once matter.
        """
        p, sign = self.p, np.resize([1, 1, -1, -1], _STARTS)[:, None, None]
        weights = proposal.random_weights(p, _STARTS)

        def short(tilts: Floats) -> np.ndarray:
            return (p * np.exp(tilts) * losses).sum(axis=(1, 2)) < aim

        for _ in range(8):
            losses = sign * proposal.centred_extremes(p, self._extreme, sign * weights)
            tilts = proposal.tilt_until(p, losses, short)
            weights = p * np.expm1(tilts)
        reached = (weights * losses).sum(axis=(1, 2)) > aim * (1 - 1e-4)
        tilts, rates = tilts[reached], self.n * proposal.divergence(p, tilts[reached])
        if not len(rates):
            return tilts, rates
        unit = proposal.unit_vectors(p, losses[reached])[0]
        same = (1 - unit @ unit.T) * rates.min() < 0.1  # within the noise of a tilted sample
        first = np.unique(same.argmax(axis=1))
        first = first[np.argsort(rates[first], kind="stable")]
        doubtful = (same[first].sum(axis=1) == 1) | (np.arange(len(first)) >= _MOST_MODES)
        kept = first[: _MOST_MODES * (softmax(-rates[first]) @ doubtful < 0.02)]
        return tilts[kept], rates[kept]

    def aims(self) -> _Aims:
        chosen: list[float] = []
        for epsilon in self.target.epsilons.tolist():
            chosen += [epsilon] * (not chosen or epsilon > chosen[-1] + _WIDTH / self.n**0.5)
        places = np.linspace(0, len(chosen) - 1, min(len(chosen), _SLOTS[-1]))
        aims = np.array(chosen)[places.round().astype(int)]
        menu = mean_field.menu(self.problem, self.target.S)
        mixtures, rates = mean_field.fitted(
            self.p, self.n, self.problem.loss.corners, menu, np.append(aims, -aims)
        )
        rates = rates.reshape(2, -1)
        # The share of useful draws falls as one over the standard deviations to the aim.
        need = np.sqrt(2 * rates.min(axis=0).clip(0.1, 400))
        shares = need / need.sum() * (softmax(-rates, axis=0) + 0.1) / 1.2
        tilts, tilt_shares = [], []
        for place, aim in enumerate(aims):
            modes, mode_rates = self._modes(aim)
            taken = _BY_MODES * shares[:, place] * bool(len(modes))
            shares[:, place] -= taken
            odds = np.exp(-mode_rates - logsumexp(-mode_rates)) + 0.1 / max(len(modes), 1)
            tilts.append(modes)
            tilt_shares.append(taken.sum() * odds / 1.1)
        slots = np.arange(2 * min(x for x in _SLOTS if x >= len(aims))) % shares.size  # copies fill them
        padded = Mixtures(*(x[slots] for x in mixtures))
        corners = proposal.along_mixtures(
            self.p, self.n, padded, (shares.ravel() / np.bincount(slots))[slots]
        )
        return _Aims(corners, np.concatenate(tilts), np.concatenate(tilt_shares), need.sum())


def mixture(problem: Problem, n: int, seed: int, target: Target) -> Tilted:
    tuner, P = _Tuner(problem, n, target), problem.distribution.probabilities
    losses = proposal.dominant_losses(P, target.extreme)[:, tuner.order]
    share, tilts = proposal.ladder_of_directions(tuner.p, n, losses)
    corners = proposal.ladder_of_corners(tuner.p, n, problem.loss.corners)
    if len(target.epsilons):
        aims = tuner.aims()
        kept = max(_LADDER_NEED / (aims.need + _LADDER_NEED), 1 - _AIMED)
        aimed = (1 - kept) * (1 - proposal.PLAIN)
        share, tilts = np.append(kept * share, aimed * aims.tilt_shares), np.concatenate([tilts, aims.tilts])
        both = (
            corners._replace(share=kept * corners.share),
            aims.corners._replace(share=aimed * aims.corners.share),
        )
        corners = Tilts(*(np.concatenate(x, axis=int(x[0].ndim > 1)) for x in zip(*both, strict=True)))
    return Tilted(
        bits.root_key(seed, n),
        np.int32(n),
        tuner.order,
        proposal.directions(tuner.p, share, tilts),
        np.log(corners.share),
        proposal.stretches(tuner.p, corners, lookahead.HEAVY * bool(len(target.epsilons))),
    )
