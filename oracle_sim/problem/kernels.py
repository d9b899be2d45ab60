"""The seven kernels. Each gives its Gram matrix and a feature matrix on a finite support."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from oracle_sim import checks
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError

_EPS = float(np.finfo(np.float64).eps)
_GIVEN_DIGITS = 1e-12  # what is this small in a user's matrix, next to the largest, is rounding


class Kernel(ABC):
    """`points` has shape (m, d) in every method."""

    name: ClassVar[str]
    # The Gram matrix has full rank on distinct points, however singular it looks in floats.
    strictly_positive: ClassVar[bool] = False

    @abstractmethod
    def gram(self, points: Floats) -> Floats:
        """K, shape (m, m)."""

    def diagonal(self, points: Floats) -> Floats:
        """K(x, x), shape (m,), without forming K."""
        return np.ones(len(points))

    def features(self, points: Floats) -> Floats:
        """F of shape (m, rank) with K = F F': a score is F theta, and its norm |theta|."""
        values, vectors = np.linalg.eigh(self.gram(points))
        noise = values[-1] * (2 * _EPS if self.strictly_positive else _GIVEN_DIGITS)
        features = vectors[:, values > noise] * np.sqrt(values[values > noise])
        return features * ((features**2).sum(axis=1, keepdims=True) > noise)

    def span(self, points: Floats) -> Floats:
        """A well-conditioned matrix (m, rank) whose range has the scores' sign patterns."""
        return _basis(self.features(points))

    def rank(self, points: Floats) -> int:
        return len(points) if self.strictly_positive else self.span(points).shape[1]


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
class Delta(Kernel):
    """1 if x = z, else 0."""

    name = "delta"
    strictly_positive = True

    def gram(self, points: Floats) -> Floats:
        return np.eye(len(points))


@dataclass(frozen=True)
class Constant(Kernel):
    """1."""

    name = "constant"

    def gram(self, points: Floats) -> Floats:
        return np.ones((len(points), len(points)))

    def features(self, points: Floats) -> Floats:
        return np.ones((len(points), 1))


@dataclass(frozen=True)
class Linear(Kernel):
    """x.z"""

    name = "linear"

    def gram(self, points: Floats) -> Floats:
        return points @ points.T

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
    name = "polynomial"

    def __post_init__(self) -> None:
        vars(self).update(
            degree=checks.whole("degree", self.degree, 1, 20),
            offset=checks.within("offset", self.offset, 0, 1e30),
        )

    def gram(self, points: Floats) -> Floats:
        return (points @ points.T + self.offset) ** self.degree

    def diagonal(self, points: Floats) -> Floats:
        return ((points**2).sum(axis=1) + self.offset) ** self.degree

    def features(self, points: Floats) -> Floats:
        # From the points, not from K, whose condition number is the square of theirs.
        return self._power(np.column_stack([points, np.full(len(points), self.offset**0.5)]), _compress)

    def span(self, points: Floats) -> Floats:
        if self.offset > 0:  # the span is then every polynomial of the degree, wherever the origin is
            points = np.column_stack([points - np.median(points, axis=0), np.ones(len(points))])
        return self._power(points, _basis)

    def _power(self, linear: Floats, reduce: Any) -> Floats:
        power = first = reduce(linear)
        for _ in range(self.degree - 1):
            power = reduce(_row_products(power, first))
        return power


@dataclass(frozen=True)
class _Radial(Kernel):
    bandwidth: float = 1.0
    strictly_positive = True

    def __post_init__(self) -> None:
        vars(self).update(bandwidth=checks.positive("bandwidth", self.bandwidth))


class Gaussian(_Radial):
    """exp(-d^2 / (2 bandwidth^2)), with d the Euclidean distance."""

    name = "gaussian"

    def gram(self, points: Floats) -> Floats:
        return np.exp(-cdist(points, points, "sqeuclidean") / (2 * self.bandwidth**2))


class Laplace(_Radial):
    """exp(-d / bandwidth), with d the Euclidean distance."""

    name = "laplace"

    def gram(self, points: Floats) -> Floats:
        return np.exp(-cdist(points, points) / self.bandwidth)


class Precomputed(Kernel):
    """The user's Gram matrix, in the order of the distribution's points."""

    name = "precomputed"

    def __init__(self, gram: Any) -> None:
        matrix = checks.array("gram", gram)
        if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.size:
            raise InputError(f"gram has shape {matrix.shape}. Give a square matrix with a row per point.")
        checks.whole("the size of gram", len(matrix), 1, 2000)
        rounding = _GIVEN_DIGITS * np.abs(matrix).max()
        skew = np.abs(matrix - matrix.T)
        if skew.max() > rounding:
            i, j = np.unravel_index(skew.argmax(), skew.shape)
            raise InputError(
                f"gram is not symmetric: [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is {matrix[j, i]:g}. "
                "Give a symmetric matrix, such as (K + K') / 2."
            )
        least = np.linalg.eigvalsh(matrix)[0]
        if least < -rounding * len(matrix):
            raise InputError(
                f"gram is not positive semidefinite: it has the eigenvalue {least:.3g}. "
                "Give a kernel's Gram matrix, with all its digits."
            )
        self._matrix = checks.array("gram", (matrix + matrix.T) / 2)

    def gram(self, points: Floats) -> Floats:
        if len(points) != len(self._matrix):
            raise InputError(
                f"gram has {len(self._matrix)} rows but the distribution has {len(points)} points. "
                "Give a row and a column per point."
            )
        return self._matrix

    def diagonal(self, points: Floats) -> Floats:
        return np.diag(self.gram(points))

    def __repr__(self) -> str:
        return f"Precomputed({len(self._matrix)} x {len(self._matrix)})"


KERNELS: dict[str, type[Kernel]] = {
    kernel.name: kernel for kernel in (Delta, Constant, Linear, Polynomial, Gaussian, Laplace, Precomputed)
}
