"""What every kernel gives on a finite support, and how that follows from its Gram matrix."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from oracle_sim.checks import Floats
from oracle_sim.naming import Named, Record
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.given_gram import FULL_DIGITS
from oracle_sim.problem.precise import Decimals, decimals

_EPS = float(np.finfo(np.float64).eps)


def _unit_rows(matrix: Floats) -> Floats:
    size = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(size > 0, size, 1)


def condition(features: Floats) -> float:
    """Of a feature matrix, whatever the lengths of its rows."""
    return float(np.linalg.cond(_unit_rows(features))) if features.size else 1.0


def _singular(matrix: Floats) -> tuple[Floats, Floats]:
    """The left and right singular vectors, as columns, that stand clear of rounding."""
    left, values, right = np.linalg.svd(_unit_rows(matrix), full_matrices=False)
    keep = values > values.max(initial=0) * 1e-13
    return left[:, keep], right[keep].T


def compress(matrix: Floats) -> Floats:
    """The same Gram matrix from independent columns."""
    return matrix @ _singular(matrix)[1]


def basis(matrix: Floats) -> Floats:
    """An orthonormal basis of the range, up to a positive factor on each row. Zero rows stay zero."""
    balanced = _unit_rows(matrix.T).T
    return _singular(balanced)[0] * matrix.any(axis=1, keepdims=True)


class Kernel(Named, ABC):
    """`points` has shape (m, d) in every method.

    Of a user's subclass, only `gram` and `strictly_positive` are read: all else follows from the matrix.
    """

    # The Gram matrix has full rank on distinct points, however singular it looks in floats.
    strictly_positive = False
    # The Gram matrix is a multiple of the identity, so a problem separates by point.
    separable = False
    # Whether it is a radial formula, whose `on` only sets the bandwidth and whose K has any number of digits.
    has_formula = False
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
        return np.eye(len(points)) if self.strictly_positive else basis(self.features(points))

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

    def record(self, points: Floats) -> Record:
        """What identifies the kernel, and lets `restore` rebuild it."""
        return {"name": self.name} | self.parameters
