"""The losses that have a formula."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit

from oracle_sim import checks
from oracle_sim.backend.tracing import Traced
from oracle_sim.checks import ROUNDING, Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import Record
from oracle_sim.problem.curves import Curve, Smooth
from oracle_sim.problem.losses.protocol import Loss, Pieces, margins_of

MAX_KNOTS = 8


@dataclass(frozen=True)
class ZeroOne(Loss):
    """1 if the sign is wrong. A score of 0 predicts +1."""

    def __call__(self, score: Floats) -> Floats:
        return np.stack([score >= 0, score < 0], axis=-1).astype(np.float64)

    @property
    def threshold(self) -> float:
        return 0.0


@dataclass(frozen=True)
class Margin(Loss):
    """1 if y t < margin."""

    margin: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(margin=checks.positive("margin", self.margin))

    def __call__(self, score: Floats) -> Floats:
        return (margins_of(score) < self.margin * (1 - ROUNDING)).astype(np.float64)

    @property
    def threshold(self) -> float:
        return self.margin


@dataclass(frozen=True)
class PiecewiseLinear(Loss):
    """The function of y t that joins (knots[i], values[i]) by lines, and is flat outside the knots."""

    knots: Sequence[float]
    values: Sequence[float]

    def __post_init__(self) -> None:
        knots, values = (
            checks.array(name, [checks.plain(x) for x in checks.listed(name, getattr(self, name), 1000)])
            for name in ("knots", "values")
        )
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
        return np.interp(margins_of(score), self.knots, self.values)

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.knots, self.values)

    @property
    def parameters(self) -> Record:
        return {"knots": list(self.knots), "values": list(self.values)}


@dataclass(frozen=True, init=False, repr=False)
class Ramp(PiecewiseLinear):
    """clip(1 - y t / margin, 0, 1)"""

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__((0.0, checks.positive("margin", margin)), (1.0, 0.0))

    @property
    def margin(self) -> float:
        return self.knots[1]

    @property
    def ramp_margin(self) -> float:
        return self.margin

    @property
    def parameters(self) -> Record:
        return {"margin": self.margin}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(margin={self.margin})"


def SymmetricRamp(margin: float = 1.0) -> PiecewiseLinear:
    """clip((1 - y t / margin) / 2, 0, 1)"""
    margin = checks.positive("margin", margin)
    return PiecewiseLinear((-margin, margin), (1.0, 0.0))


def _falling(u: Array) -> Array:
    return 0.5 - 0.5 * jnp.tanh(u / 2)


def _clipped_square(u: Array) -> Array:
    return jnp.clip(1 - u, 0, 1) ** 2


@dataclass(frozen=True)
class Sigmoid(Loss):
    """1 / (1 + exp(y t / scale))"""

    scale: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(scale=checks.positive("scale", self.scale))

    def __call__(self, score: Floats) -> Floats:
        return expit(-margins_of(score) / self.scale)

    @property
    def lipschitz(self) -> float:
        return 0.25 / self.scale

    @property
    def curve(self) -> Curve:
        return Smooth(2 * self.scale, self.lipschitz, self.scale, Traced(_falling, "sigmoid", None), True)

    @property
    def corners(self) -> Floats:
        return np.array([[0.0, 1.0], [1.0, 0.0]])  # the two losses add up to 1

    def least_risk(self, probabilities: Floats) -> float:
        return float(probabilities.min(axis=1).sum())


@dataclass(frozen=True)
class ClippedSquare(Loss):
    """clip(1 - y t / margin, 0, 1)^2"""

    margin: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(margin=checks.positive("margin", self.margin))

    def __call__(self, score: Floats) -> Floats:
        return np.clip(1 - margins_of(score) / self.margin, 0, 1) ** 2

    @property
    def lipschitz(self) -> float:
        return 2 / self.margin

    @property
    def curve(self) -> Curve:
        return Smooth(self.margin, self.lipschitz, self.margin, Traced(_clipped_square, "square", None), True)

    @property
    def corners(self) -> Floats:
        return np.array([[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])  # one of the two losses is always 1

    def least_risk(self, probabilities: Floats) -> float:
        return float(probabilities.min(axis=1).sum())
