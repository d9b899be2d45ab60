"""Losses with values in [0, 1]."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oracle_sim import checks
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError

MAX_KNOTS = 8


class Loss(ABC):
    name: ClassVar[str]

    @abstractmethod
    def __call__(self, score: Floats) -> Floats:
        """The loss of each score against y = -1 and y = +1: shape (*score.shape, 2)."""

    @property
    def corners(self) -> Floats:
        """Pairs of losses (S, 2) whose convex hull holds those of every score."""
        return np.unique(self(np.array([-np.inf, 0, np.inf])), axis=0)


def _margins(score: Floats) -> Floats:
    return np.stack([-score, score], axis=-1)


@dataclass(frozen=True)
class ZeroOne(Loss):
    """1 if the sign is wrong. A score of 0 predicts +1."""

    name = "zero_one"

    def __call__(self, score: Floats) -> Floats:
        return np.stack([score >= 0, score < 0], axis=-1).astype(np.float64)


@dataclass(frozen=True)
class Margin(Loss):
    """1 if y t < margin."""

    margin: float = 1.0
    name = "margin"

    def __post_init__(self) -> None:
        vars(self).update(margin=checks.positive("margin", self.margin))

    def __call__(self, score: Floats) -> Floats:
        return (_margins(score) < self.margin * (1 - checks.ROUNDING)).astype(np.float64)


@dataclass(frozen=True)
class PiecewiseLinear(Loss):
    """The function of y t that joins (knots[i], values[i]) by lines, and is flat outside the knots."""

    knots: Sequence[float]
    values: Sequence[float]
    name = "piecewise_linear"

    def __post_init__(self) -> None:
        knots, values = checks.array("knots", self.knots), checks.array("values", self.values)
        if knots.ndim != 1 or knots.shape != values.shape or not 2 <= len(knots) <= MAX_KNOTS:
            raise InputError(
                f"the loss has {knots.size} knots and {values.size} values. "
                f"Give 2 to {MAX_KNOTS} knots, and one value for each."
            )
        if (np.diff(knots) <= 0).any():
            raise InputError(f"knots={knots.tolist()} do not increase. List each once, from left to right.")
        if values.min() < 0 or values.max() > 1:
            raise InputError(
                f"values={values.tolist()} leave [0, 1], which the theorem's bound on the fitted norm needs. "
                "Clip or rescale the loss."
            )
        vars(self).update(knots=tuple(knots.tolist()), values=tuple(values.tolist()))

    def __call__(self, score: Floats) -> Floats:
        return np.interp(_margins(score), self.knots, self.values)

    @property
    def lipschitz(self) -> float:
        return float(np.abs(np.diff(self.values) / np.diff(self.knots)).max())

    @property
    def score_knots(self) -> Floats:
        """The scores at which the loss of either label bends, in order."""
        return np.union1d(self.knots, np.negative(self.knots)) + 0.0

    @property
    def corners(self) -> Floats:
        return np.unique(self(self.score_knots), axis=0)


@dataclass(frozen=True, init=False, repr=False)
class Ramp(PiecewiseLinear):
    """clip(1 - y t / margin, 0, 1)"""

    name = "ramp"

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__((0.0, checks.positive("margin", margin)), (1.0, 0.0))

    @property
    def margin(self) -> float:
        return self.knots[1]

    def __repr__(self) -> str:
        return f"Ramp(margin={self.margin})"


def SymmetricRamp(margin: float = 1.0) -> PiecewiseLinear:
    """clip((1 - y t / margin) / 2, 0, 1)"""
    margin = checks.positive("margin", margin)
    return PiecewiseLinear((-margin, margin), (1.0, 0.0))


LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (ZeroOne, Margin, Ramp, PiecewiseLinear)}
