"""Kernels. Each gives its Gram matrix and a feature matrix on a finite support."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from os import PathLike
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from oracle_sim import checks
from oracle_sim.backend.scope import scope
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import OWN, Named, function_name
from oracle_sim.problem import given_gram
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.given_gram import FULL_DIGITS, MAX_ROWS
from oracle_sim.problem.precise import Decimals, decimals

_EPS = float(np.finfo(np.float64).eps)


class Kernel(Named, ABC):
    """`points` has shape (m, d) in every method. Of a user's subclass, only `gram` and `strictly_positive`
    are read: all else is worked out from the matrix."""

    # The Gram matrix has full rank on distinct points, however singular it looks in floats.
    strictly_positive = False
    # The Gram matrix is a multiple of the identity, so a problem separates by point.
    separable = False
    # What a reader of the results should know about how the matrix was taken.
    notes: tuple[str, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for claim in ("strictly_positive", "separable"):  # a parent's claims are about another matrix
            setattr(cls, claim, vars(cls).get(claim, False))

    @abstractmethod
    def gram(self, points: Floats) -> Floats:
        """K, shape (m, m)."""

    def precise_gram(self, points: Floats) -> Decimals:
        """K to the digits of the current decimal context. A matrix that is given in floats has no more."""
        return decimals(self.gram(points))

    def diagonal(self, points: Floats) -> Floats:
        """K(x, x), shape (m,)."""
        return np.diag(self.gram(points))

    def features(self, points: Floats) -> Floats:
        """F of shape (m, rank) with K = F F': a score is F theta, and its norm |theta|."""
        values, vectors = np.linalg.eigh(self.gram(points))
        noise = values[-1] * (2 * _EPS if self.strictly_positive else FULL_DIGITS)
        features = vectors[:, values > noise] * np.sqrt(values[values > noise])
        return features * ((features**2).sum(axis=1, keepdims=True) > noise)

    def span(self, points: Floats) -> Floats:
        """A well-conditioned matrix (m, rank) whose range has the scores' sign patterns."""
        return np.eye(len(points)) if self.strictly_positive else _basis(self.features(points))

    def rank(self, points: Floats) -> int:
        return len(points) if self.strictly_positive else self.span(points).shape[1]

    def check_rank(self, points: Floats) -> None:
        """Refuse points on which `rank` is a guess."""
        return

    def check_signs(self, points: Floats) -> None:
        """Refuse points on which `span` would hide some patterns of signs."""
        return

    def on(self, distribution: Distribution) -> "Kernel":
        """The kernel to compute with on these points."""
        return self

    def record(self, points: Floats) -> dict[str, Any]:
        """What identifies the kernel, and lets `restore` rebuild it."""
        return {"name": self.name} | self.parameters


class _Normalized(Kernel):
    def diagonal(self, points: Floats) -> Floats:
        return np.ones(len(points))


def _unit_rows(matrix: Floats) -> Floats:
    size = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(size > 0, size, 1)


def _singular(matrix: Floats) -> tuple[Floats, Floats]:
    """The left and right singular vectors, as columns, that stand clear of rounding."""
    left, values, right = np.linalg.svd(_unit_rows(matrix), full_matrices=False)
    keep = values > values.max(initial=0) * 1e-13
    return left[:, keep], right[keep].T


def _compress(matrix: Floats) -> Floats:
    """The same Gram matrix from independent columns."""
    return matrix @ _singular(matrix)[1]


def _basis(matrix: Floats) -> Floats:
    """An orthonormal basis of the range, up to a positive factor on each row. Zero rows stay zero."""
    balanced = _unit_rows(matrix.T).T
    return _singular(balanced)[0] * matrix.any(axis=1, keepdims=True)


def _row_products(left: Floats, right: Floats) -> Floats:
    """Features of the product of two kernels."""
    return np.einsum("ja,jb->jab", left, right).reshape(len(left), -1)


@dataclass(frozen=True)
class Delta(_Normalized):
    """1 if x = z, else 0."""

    strictly_positive = separable = True

    def gram(self, points: Floats) -> Floats:
        return np.eye(len(points))


@dataclass(frozen=True)
class Constant(_Normalized):
    """1."""

    def gram(self, points: Floats) -> Floats:
        return np.ones((len(points), len(points)))

    def features(self, points: Floats) -> Floats:
        return np.ones((len(points), 1))


@dataclass(frozen=True)
class Linear(Kernel):
    """x.z"""

    def gram(self, points: Floats) -> Floats:
        return points @ points.T

    def precise_gram(self, points: Floats) -> Decimals:
        return decimals(points) @ decimals(points).T

    def diagonal(self, points: Floats) -> Floats:
        return (points**2).sum(axis=1)

    def features(self, points: Floats) -> Floats:
        return _compress(points)

    def span(self, points: Floats) -> Floats:
        return _basis(points)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(x.z + offset)^degree"""

    degree: int = 2
    offset: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            degree=checks.whole("degree", self.degree, 1, 20),
            offset=checks.within("offset", self.offset, 0, 1e30),
        )

    def gram(self, points: Floats) -> Floats:
        return (points @ points.T + self.offset) ** self.degree

    def precise_gram(self, points: Floats) -> Decimals:
        return (decimals(points) @ decimals(points).T + Decimal(self.offset)) ** self.degree

    def diagonal(self, points: Floats) -> Floats:
        return ((points**2).sum(axis=1) + self.offset) ** self.degree

    def features(self, points: Floats) -> Floats:
        # From the points, not from K, whose condition number is the square of theirs.
        return self._power(np.column_stack([points, np.full(len(points), self.offset**0.5)]), _compress)

    def span(self, points: Floats) -> Floats:
        if self.offset > 0:  # the span is then every polynomial of the degree, wherever the origin is
            points = np.column_stack([points - np.median(points, axis=0), np.ones(len(points))])
        return self._power(points, _basis)

    def check_signs(self, points: Floats) -> None:
        # A polynomial that changes sign between a point and its neighbours lies in a cone about as thin as
        # the product of their relative distances.
        distances = np.sort(cdist(points, points), axis=1)
        thinnest = (distances[:, 1 : self.degree + 1] / (distances.max() or 1)).prod(axis=1).min()
        if self.offset > 0 and thinnest < checks.THINNEST_CONE:
            raise InputError(
                "some points are too close together, next to their range, for a polynomial of degree "
                f"{self.degree}. Rescale them, such as by a logarithm, or lower the degree."
            )

    def _power(self, linear: Floats, reduce: Callable[[Floats], Floats]) -> Floats:
        power = first = reduce(linear)
        for _ in range(self.degree - 1):
            power = reduce(_row_products(power, first))
        return power


@dataclass(frozen=True)
class _Radial(_Normalized):
    bandwidth: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(bandwidth=checks.positive("bandwidth", self.bandwidth))

    def _precise_squares(self, points: Floats) -> Decimals:
        """(d / bandwidth)^2"""
        exact = decimals(points)
        return ((exact[:, None] - exact) ** 2).sum(axis=2) / Decimal(self.bandwidth) ** 2


class Gaussian(_Radial):
    """exp(-d^2 / (2 bandwidth^2)), with d the Euclidean distance."""

    strictly_positive = True

    def gram(self, points: Floats) -> Floats:
        return np.exp(-cdist(points, points, "sqeuclidean") / (2 * self.bandwidth**2))

    def precise_gram(self, points: Floats) -> Decimals:
        return np.exp(-self._precise_squares(points) / 2)


class Laplace(_Radial):
    """exp(-d / bandwidth), with d the Euclidean distance."""

    strictly_positive = True

    def gram(self, points: Floats) -> Floats:
        return np.exp(-cdist(points, points) / self.bandwidth)

    def precise_gram(self, points: Floats) -> Decimals:
        return np.exp(-np.sqrt(self._precise_squares(points)))


class Precomputed(Kernel):
    """The user's Gram matrix, or the path of a file that holds it.

    With a table, `order` says whether its rows are the table's "rows" or the distribution's "points"; by
    default they are the table's if there are as many. `rounding` is the largest error of an entry, which by
    default is read off the entries' digits.
    """

    def __init__(
        self, gram: ArrayLike | str | PathLike[str], order: str | None = None, rounding: float | None = None
    ) -> None:
        if order not in (None, "rows", "points"):
            raise InputError(f"order={order!r} is unknown. Choose rows or points.")
        self._order = order
        self._matrix, self.notes = given_gram.cleaned(gram, rounding)

    def on(self, distribution: Distribution) -> Kernel:
        rows = distribution.row_points
        if self._order == "points" or (self._order is None and len(rows or ()) != len(self._matrix)):
            return self
        arranged = Precomputed(given_gram.by_point(self._matrix, rows), "points", 0)
        arranged.notes = self.notes
        return arranged

    def gram(self, points: Floats) -> Floats:
        if len(points) != len(self._matrix):
            raise InputError(
                f"gram has {len(self._matrix)} rows but the distribution has {len(points)} points. "
                "Give a row and a column per point, or per row of the table."
            )
        return self._matrix

    @property
    def parameters(self) -> dict[str, Any]:
        return {}

    def record(self, points: Floats) -> dict[str, Any]:
        return {"name": self.name, "gram": self.gram(points).tolist()}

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
            # NumPy code fails under tracing, or worse goes on with a constant. It is then called pair by
            # pair.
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
    def parameters(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        return f"Function({self.name})"


class _Tabulated(Kernel):
    """A user's own kernel, known by its Gram matrix. A run folder keeps that, and needs no code."""

    def __init__(
        self, label: str, parameters: dict[str, Any], strictly_positive: bool, gram: ArrayLike
    ) -> None:
        vars(self).update(name=label)
        self._parameters, self.strictly_positive = parameters, strictly_positive
        self._matrix = checks.array("gram", gram)

    def gram(self, points: Floats) -> Floats:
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
        values = np.linalg.eigvalsh(self._matrix)
        unclear = values[(values > 8 * _EPS * values[-1]) & (values < 100 * FULL_DIGITS * values[-1])]
        if len(unclear):
            raise InputError(
                f"the kernel {self.name} has the eigenvalue {unclear[0]:.2g}, too near rounding to tell its "
                "rank, on which a loss that jumps depends. If the rank is full, as a Gaussian's is, set "
                "strictly_positive=True; or else use a continuous loss."
            )

    @property
    def parameters(self) -> dict[str, Any]:
        return self._parameters

    def record(self, points: Floats) -> dict[str, Any]:
        stated = {"parameters": self.parameters, "strictly_positive": self.strictly_positive}
        return {"name": OWN, "label": self.name, **stated, "gram": self._matrix.tolist()}


KERNELS: dict[str, type[Kernel]] = {
    kernel.name: kernel for kernel in (Delta, Constant, Linear, Polynomial, Gaussian, Laplace, Precomputed)
}


def checked(kernel: Kernel, distribution: Distribution) -> Kernel:
    """The kernel to compute with. A user's own is evaluated once, and its matrix must be a Gram matrix."""
    if type(kernel) in (*KERNELS.values(), _Tabulated):
        return kernel.on(distribution)
    what, m = f"the kernel {kernel.name}", distribution.m
    checks.whole(f"the number of points for {what}", m, 1, MAX_ROWS)
    with scope(), checks.users_code(what):
        gram = np.asarray(kernel.gram(distribution.points))
    if gram.shape != (m, m):
        raise InputError(f"{what} gives shape {gram.shape} on {m} points. Give one number for each pair.")
    try:
        gram = given_gram.cleaned(gram, None if gram.dtype == np.float32 else 0)[0]
    except InputError as error:
        raise InputError(f"{what} is no kernel on these points: {error}") from None
    return _Tabulated(kernel.name, kernel.parameters, bool(kernel.strictly_positive), gram)


def restore(stored: Mapping[str, Any]) -> Kernel:
    options = {key: x for key, x in stored.items() if key != "name"}
    if stored["name"] == OWN:
        return _Tabulated(**options)
    return (
        Precomputed(options["gram"], "points", 0) if "gram" in options else KERNELS[stored["name"]](**options)
    )
