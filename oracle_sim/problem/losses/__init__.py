"""Losses with values in [0, 1]."""

import numpy as np

from oracle_sim.naming import OWN, Record, digest, rounded
from oracle_sim.problem.losses.formulas import (
    ClippedSquare,
    Margin,
    PiecewiseLinear,
    Ramp,
    Sigmoid,
    SymmetricRamp,
    ZeroOne,
)
from oracle_sim.problem.losses.own import Function, Stored, probed
from oracle_sim.problem.losses.protocol import Loss, Pieces

__all__ = [
    "ClippedSquare",
    "Function",
    "Loss",
    "Margin",
    "Pieces",
    "PiecewiseLinear",
    "Ramp",
    "Sigmoid",
    "SymmetricRamp",
    "ZeroOne",
]

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (ZeroOne, Margin, Ramp, PiecewiseLinear, Sigmoid, ClippedSquare)
}


def record(loss: Loss) -> Record:
    """What identifies the loss, and lets `restore` rebuild it. A user's own is checked on the way."""
    if isinstance(loss, Stored):
        return loss.record
    if type(loss) in LOSSES.values():
        return {"name": loss.name} | loss.parameters
    values = digest([rounded(x) for x in probed(loss).round(12).ravel().tolist()])
    numbers = {key: getattr(loss, key) for key in ("threshold", "ramp_margin", "lipschitz")}
    return {
        "name": OWN,
        "label": loss.name,
        "parameters": loss.parameters,
        "pieces": None if loss.pieces is None else np.array(loss.pieces, float).tolist(),
        **{key: None if x is None else float(x) for key, x in numbers.items()},
        "values": values,
    }


def restore(stored: Record) -> Loss:
    if stored["name"] == OWN:
        return Stored(stored)
    return LOSSES[stored["name"]](**{key: x for key, x in stored.items() if key != "name"})
