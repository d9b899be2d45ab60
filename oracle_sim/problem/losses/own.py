"""A user's own loss: checked against what it states, and kept without its code."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from oracle_sim import checks
from oracle_sim.backend.scope import scope
from oracle_sim.backend.tracing import trace
from oracle_sim.checks import ROUNDING, Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import Record, function_name
from oracle_sim.problem.curves import Curve, Smooth
from oracle_sim.problem.losses.formulas import Margin, PiecewiseLinear, Ramp, ZeroOne
from oracle_sim.problem.losses.protocol import Loss, Pieces, margins_of


class Function(Loss):
    """The user's `function(u)` of u = y t, in jax.numpy: in [0, 1], and with this Lipschitz constant."""

    def __init__(self, function: Callable[[Array], Array], lipschitz: float, name: str | None = None) -> None:
        vars(self).update(name=name or function_name(function, "function"))
        self._lipschitz = checks.positive("lipschitz", lipschitz)
        self._traced = trace(f"the loss {self.name}", function, np.float64(0))
        if getattr(self._traced.output, "shape", None) != ():
            raise InputError(f"the loss {self.name} returns {self._traced.output!s:.60}. Return one number.")

    def __call__(self, score: Floats) -> Floats:
        with scope():
            margins = margins_of(np.asarray(score, float))
            return np.asarray(jax.vmap(self._traced.function)(margins.ravel()), float).reshape(margins.shape)

    @property
    def lipschitz(self) -> float:
        return self._lipschitz

    @property
    def curve(self) -> Curve:
        return Smooth(1 / self.lipschitz, self.lipschitz, 1.0, self._traced)


def _twins(loss: Loss) -> list[Loss]:
    """The built-in loss for each shape that `loss` states."""
    twins: list[Loss] = [] if loss.pieces is None else [PiecewiseLinear(*loss.pieces)]
    if loss.threshold is not None:
        twins.append(Margin(loss.threshold) if loss.threshold else ZeroOne())
    return twins if loss.ramp_margin is None else [*twins, Ramp(loss.ramp_margin)]


class Stored(Loss):
    """A user's own loss, as a run folder keeps it: what it stated, and a digest of its values."""

    def __init__(self, record: Record) -> None:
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
    def parameters(self) -> Record:
        return self.record["parameters"]

    def __call__(self, score: Floats) -> Floats:
        if not self.stated:
            raise InputError(
                f"the loss {self.name} is a user's own, which a run folder cannot hold. Call simulate with "
                "it and the same out, and use that result."
            )
        return _twins(self)[0](score)


def probed(loss: Loss) -> Floats:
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
    if loss.curve is not None:  # a subclass may have changed the values and kept its parent's curve
        with scope():
            compiled = np.column_stack(loss.curve(jnp.asarray(score)))
        refuse(np.abs(values - compiled) > 1e-9, "unlike the curve that it inherits. Use losses.Function.")
    if loss.lipschitz is not None:
        steep = np.abs(np.diff(values, axis=0)) > loss.lipschitz * np.diff(score)[:, None] + 1e-9
        refuse(steep, f"where it is steeper than lipschitz={loss.lipschitz:g}. State a larger constant.")
    return values
