"""Losses with values in [0, 1]. A loss states its shape, and solvers and bounds read nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oracle_sim import checks
from oracle_sim.backend.scope import scope
from oracle_sim.checks import ROUNDING, Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import OWN, Named, digest, rounded

MAX_KNOTS = 8


class Pieces(NamedTuple):
    """The function of y t that joins (knots[i], values[i]) by lines, and is flat outside the knots."""

    knots: Sequence[float]
    values: Sequence[float]

    @property
    def score_knots(self) -> Floats:
        """The scores at which the loss of either label bends, in order."""
        return np.union1d(self.knots, np.negative(self.knots)) + 0.0


class Loss(Named, ABC):
    """A subclass gives its values, and states whichever of `pieces`, `threshold` and `lipschitz` it has."""

    @abstractmethod
    def __call__(self, score: Floats) -> Floats:
        """The loss of each score against y = -1 and y = +1: shape (*score.shape, 2)."""

    @property
    def pieces(self) -> Pieces | None:
        """If the loss is piecewise linear."""
        return None

    @property
    def threshold(self) -> float | None:
        """If the loss is 1 where y t < threshold, and else 0. At 0, a score of 0 predicts +1."""
        return None

    @property
    def ramp_margin(self) -> float | None:
        """If the loss is clip(1 - y t / margin, 0, 1), which has closed forms."""
        return None

    @property
    def lipschitz(self) -> float | None:
        if self.pieces is None:
            return None
        return float(np.abs(np.diff(self.pieces.values) / np.diff(self.pieces.knots)).max())

    @property
    def jumps(self) -> bool:
        return self.threshold is not None

    @property
    def ignores_scale(self) -> bool:
        """Whether only the sign of a score counts."""
        return self.threshold == 0

    @property
    def stated(self) -> bool:
        """Whether the shape is known exactly."""
        return self.jumps or self.pieces is not None

    @property
    def corners(self) -> Floats:
        """Pairs of losses (corners, 2) whose convex hull holds those of every score."""
        if not self.stated:
            return np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
        scores = self.pieces.score_knots if self.pieces else np.array([-1, 0, 1]) * (self.threshold or 1)
        return np.unique(self(1.0 * scores), axis=0)


def _margins(score: Floats) -> Floats:
    return np.stack([-score, score], axis=-1)


@dataclass(frozen=True)
class ZeroOne(Loss):
    """1 if the sign is wrong. A score of 0 predicts +1."""

    name = "zero_one"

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
        return (_margins(score) < self.margin * (1 - ROUNDING)).astype(np.float64)

    @property
    def threshold(self) -> float:
        return self.margin


@dataclass(frozen=True)
class PiecewiseLinear(Loss):
    """The function of y t that joins (knots[i], values[i]) by lines, and is flat outside the knots."""

    knots: Sequence[float]
    values: Sequence[float]
    name = "piecewise_linear"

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
        return np.interp(_margins(score), self.knots, self.values)

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.knots, self.values)

    @property
    def parameters(self) -> dict[str, Any]:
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
    def parameters(self) -> dict[str, Any]:
        return {"margin": self.margin}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(margin={self.margin})"


def SymmetricRamp(margin: float = 1.0) -> PiecewiseLinear:
    """clip((1 - y t / margin) / 2, 0, 1)"""
    margin = checks.positive("margin", margin)
    return PiecewiseLinear((-margin, margin), (1.0, 0.0))


LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (ZeroOne, Margin, Ramp, PiecewiseLinear)}


def _twins(loss: Loss) -> list[Loss]:
    """The built-in loss for each shape that `loss` states."""
    twins: list[Loss] = [] if loss.pieces is None else [PiecewiseLinear(*loss.pieces)]
    if loss.threshold is not None:
        twins.append(Margin(loss.threshold) if loss.threshold else ZeroOne())
    return twins if loss.ramp_margin is None else [*twins, Ramp(loss.ramp_margin)]


class _Stored(Loss):
    """A user's own loss, as a run folder keeps it: what it stated, and a digest of its values."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.record = dict(record)
        vars(self).update(name=record["label"])

    @property
    def pieces(self) -> Pieces | None:
        return Pieces(*self.record["pieces"]) if self.record["pieces"] else None

    @property
    def threshold(self) -> float | None:
        return self.record["threshold"]

    @property
    def ramp_margin(self) -> float | None:
        return self.record["ramp_margin"]

    @property
    def lipschitz(self) -> float | None:
        return self.record["lipschitz"]

    @property
    def parameters(self) -> dict[str, Any]:
        return self.record["parameters"]

    def __call__(self, score: Floats) -> Floats:
        if not self.stated:
            raise InputError(
                f"the loss {self.name} is a user's own, which a run folder cannot hold. Call simulate with "
                "it and the same out, and use that result."
            )
        return _twins(self)[0](score)


def _probed(loss: Loss) -> Floats:
    """The values of a user's own loss at many scores, once they have borne out all that it states."""
    twins, size = _twins(loss), np.geomspace(1e-9, 1e9, 4001)
    bends = np.append(loss.pieces.score_knots if loss.pieces else [], loss.threshold or 0)
    near = np.multiply.outer(np.append(bends, -bends), [1 - 1e-6, 1, 1 + 1e-6]).ravel()
    score = np.unique(np.concatenate([size, -size, near, np.linspace(-4, 4, 4001)]))
    with scope(), np.errstate(over="ignore"), checks.users_code(f"the loss {loss.name}"):
        values = np.asarray(loss(score), float)

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            at = np.flatnonzero(wrong.any(axis=1))
            at = at[np.abs(np.abs(score[at]) - 1).argmin()]
            raise InputError(
                f"the loss {loss.name} is {values[at].tolist()} at the score {score[at]:g}, {cause}"
            )

    if values.shape != (len(score), 2):
        raise InputError(
            f"the loss {loss.name} returns shape {values.shape} for {len(score)} scores. Return a row for "
            "each, with the losses against y = -1 and y = +1."
        )
    refuse(~((values >= 0) & (values <= 1)), "outside [0, 1]. Clip or rescale it.")
    for twin in twins:
        refuse(
            np.abs(values - twin(score)) > ROUNDING,
            f"unlike {twin}, whose shape it states or inherits. Subclass Loss, and state only its own shape.",
        )
    if loss.lipschitz is not None:
        steep = np.abs(np.diff(values, axis=0)) > loss.lipschitz * np.diff(score)[:, None] + 1e-9
        refuse(steep, f"where it is steeper than lipschitz={loss.lipschitz:g}. State a larger constant.")
    return values


def record(loss: Loss) -> dict[str, Any]:
    """What identifies the loss, and lets `restore` rebuild it. A user's own is checked on the way."""
    if isinstance(loss, _Stored):
        return loss.record
    if type(loss) in LOSSES.values():
        return {"name": loss.name} | loss.parameters
    values = digest([rounded(x) for x in _probed(loss).round(12).ravel().tolist()])
    numbers = {key: getattr(loss, key) for key in ("threshold", "ramp_margin", "lipschitz")}
    return {
        "name": OWN,
        "label": loss.name,
        "parameters": loss.parameters,
        "pieces": None if loss.pieces is None else np.array(loss.pieces, float).tolist(),
        **{key: None if x is None else float(x) for key, x in numbers.items()},
        "values": values,
    }


def restore(stored: Mapping[str, Any]) -> Loss:
    if stored["name"] == OWN:
        return _Stored(stored)
    return LOSSES[stored["name"]](**{key: x for key, x in stored.items() if key != "name"})
