"""Kernels that the user gives as a matrix or a function."""

import copy
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from oracle_sim import checks
from oracle_sim.backend.scope import scope
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import OWN, Record, function_name
from oracle_sim.problem import given_gram
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.given_gram import FULL_DIGITS
from oracle_sim.problem.kernels.protocol import Kernel
from oracle_sim.problem.precise import Decimals, decimals
from oracle_sim.readers.matrices import MAX_ROWS


class _Matrix(Kernel):
    """A kernel that is known only by its Gram matrix, in floats."""

    _matrix: Floats
    _rank_stated = False

    def gram(self, points: Floats) -> Floats:
        if len(points) != len(self._matrix):
            raise InputError(
                f"gram has {len(self._matrix)} rows but the distribution has {len(points)} points. "
                "Give a row and a column per point, or per row of the table."
            )
        return self._matrix

    def precise_gram(self, points: Floats) -> Decimals:
        values = np.linalg.eigvalsh(self._matrix)
        if values[0] < FULL_DIGITS * values[-1]:
            raise InputError(
                f"the kernel {self.name} is singular in float64 on these points, and margin loss depends "
                "on the digits that are lost. Use a built-in kernel, a narrower one or a continuous loss."
            )
        return decimals(self._matrix)

    def check_rank(self, points: Floats) -> None:
        if not self._rank_stated and (least := given_gram.fading(self._matrix)):
            raise InputError(
                f"the eigenvalues of the kernel {self.name} fade into rounding, from {least:.1g} of the "
                "largest, so its rank is unknown, and a loss that jumps depends on it. If it is full, as a "
                "Gaussian's is, set strictly_positive=True. To take the rank that floats show, give the "
                "matrix as Precomputed with rounding=0."
            )


class Precomputed(_Matrix):
    """The user's Gram matrix, or the path of a file that holds it.

    With a table, `order` says whether its rows are the table's "rows" or the distribution's "points"; by
    default they are the table's if there are as many. `rounding` is the largest error of an entry, which by
    default is read off the entries' digits. Say `strictly_positive` if its rank is known to be full.
    """

    def __init__(
        self,
        gram: ArrayLike | str | PathLike[str],
        order: str | None = None,
        rounding: float | None = None,
        strictly_positive: bool = False,
    ) -> None:
        if order not in (None, "rows", "points"):
            raise InputError(f"order={order!r} is unknown. Choose rows or points.")
        self._order, self.strictly_positive = order, bool(strictly_positive)
        self._matrix, notes = given_gram.cleaned(gram, rounding)
        self.notes = () if strictly_positive else notes
        self._rank_stated = bool(notes) or rounding is not None

    def on(self, distribution: Distribution) -> Kernel:
        rows = distribution.row_points
        if self._order == "points" or (self._order is None and len(rows or ()) != len(self._matrix)):
            return self
        arranged = copy.copy(self)
        arranged._matrix, arranged._order = given_gram.by_point(self._matrix, rows), "points"
        return arranged

    @property
    def parameters(self) -> Record:
        return {}

    def record(self, points: Floats) -> Record:
        stated = {"strictly_positive": True} if self.strictly_positive else {}
        return {"name": self.name, "gram": self.gram(points).tolist(), **stated}

    def __repr__(self) -> str:
        return f"Precomputed({len(self._matrix)} x {len(self._matrix)})"


class Function(Kernel):
    """The user's `function(x, z)` of two points, each of shape (d,).

    Say `strictly_positive` if its Gram matrix has full rank on all distinct points, as the Gaussian's has.
    """

    def __init__(
        self,
        function: Callable[[Floats, Floats], ArrayLike],
        name: str | None = None,
        strictly_positive: bool = False,
    ) -> None:
        if not callable(function):
            raise InputError(f"function={function!r:.60} cannot be called. Give a function of two points.")
        self._function, self.strictly_positive = function, bool(strictly_positive)
        vars(self).update(name=name or function_name(function, "function"))

    def gram(self, points: Floats) -> Floats:
        def row(x: Floats) -> Any:
            return jax.vmap(lambda z: self._function(x, z))(points)

        def called(x: Floats, z: Floats) -> Floats:
            return np.asarray(self._function(x, z), float)

        with scope(), suppress(Exception):
            # NumPy code fails under tracing, or worse goes on with a constant. It is then
            # called pair by pair.
            traced = np.asarray(jax.lax.map(row, points), float).reshape(len(points), len(points))
            direct = np.reshape([(called(x, x), called(points[0], x)) for x in points], (-1, 2))
            if np.allclose(
                np.column_stack([traced.diagonal(), traced[0]]), direct, 1e-10, 1e-13 * direct.max()
            ):
                return traced
        with scope():
            values = np.array([[called(x, z) for z in points] for x in points])
        return values.reshape(values.shape[:2]) if values.size == len(points) ** 2 else values

    @property
    def parameters(self) -> Record:
        return {}

    def __repr__(self) -> str:
        return f"Function({self.name})"


class Tabulated(_Matrix):
    """A user's own kernel, once evaluated. A run folder keeps this, and needs no code."""

    def __init__(self, label: str, parameters: Record, strictly_positive: bool, gram: ArrayLike) -> None:
        vars(self).update(name=label)
        self._parameters, self.strictly_positive = parameters, strictly_positive
        self._matrix = checks.array("gram", gram)

    @classmethod
    def of(cls, kernel: Kernel, points: Floats) -> "Tabulated":
        what, m = f"the kernel {kernel.name}", len(points)
        checks.whole(f"the number of points for {what}", m, 1, MAX_ROWS)
        with scope(), checks.users_code(what), np.errstate(over="ignore"):
            gram = np.asarray(kernel.gram(points), float)
            single = (gram.astype(np.float32) == gram).all()
        if gram.shape != (m, m):
            raise InputError(f"{what} gives shape {gram.shape} on {m} points. Give one number for each pair.")
        try:
            gram, notes = given_gram.cleaned(gram, None if single else 0)
        except InputError as error:
            raise InputError(f"{what} is no kernel on these points: {error}") from None
        found = cls(kernel.name, kernel.parameters, bool(kernel.strictly_positive), gram)
        found.notes = () if found.strictly_positive else notes
        return found

    @property
    def parameters(self) -> Record:
        return self._parameters

    def record(self, points: Floats) -> Record:
        stated = {"parameters": self.parameters, "strictly_positive": self.strictly_positive}
        return {"name": OWN, "label": self.name, **stated, "gram": self._matrix.tolist()}
