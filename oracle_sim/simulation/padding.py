"""A short run on a small grid is padded to one of two shapes, so that one more lam compiles nothing.

Radii are padded in front with 0, which costs no search, and the rest at the end with copies.
"""

from typing import NamedTuple

import jax
import numpy as np

from oracle_sim.results.plan import Part
from oracle_sim.simulation.records import Cells
from oracle_sim.statistics.tally import Tally


class Rows(NamedTuple):
    lams: int
    radii: int
    cells: int

    @classmethod
    def of(cls, part: Part) -> "Rows":
        return cls(len(part.lams), len(part.radii), len(part.lam))


# Within each, the sizes differ, so that the length of a tally's array tells what its rows are.
_SHAPES = (Rows(4, 7, 12), Rows(8, 13, 32))


def shape_for(rows: Rows) -> Rows | None:
    fitting = (x for x in _SHAPES if all(own <= most for own, most in zip(rows, x, strict=True)))
    return next(fitting, None) if rows.cells > 1 else None


def padded(cells: Cells, shape: Rows) -> Cells:
    def copies(values: np.ndarray, size: int = shape.cells) -> np.ndarray:
        return values[np.minimum(np.arange(size), len(values) - 1)]

    zeros = shape.radii - len(cells.radii)
    return cells._replace(
        lams=copies(cells.lams, shape.lams),
        radii=np.append(np.zeros(zeros), cells.radii),
        lam_index=copies(cells.lam_index),
        S_index=copies(cells.S_index) + zeros,
        R_index=copies(cells.R_index) + zeros,
        balls=cells.balls[:0],  # only bounds that read the sample use them, and those runs are not padded
        oracle=jax.tree.map(copies, cells.oracle),
        oracle_losses=copies(cells.oracle_losses),
        epsilon=copies(cells.epsilon),
    )


def trimmed(tally: Tally, rows: Rows, shape: Rows) -> Tally:
    kept = {
        shape.lams: slice(rows.lams),
        shape.radii: slice(-rows.radii, None),
        shape.cells: slice(rows.cells),
    }

    def own(key: str, x: np.ndarray) -> np.ndarray:
        # The other kinds begin with the weights' powers.
        axis = int(not key.startswith(("count", "least", "where")))
        return x[(slice(None),) * axis + (kept[x.shape[axis]],)] if x.ndim > axis else x

    return {key: own(key, x) for key, x in tally.items()}
