"""The kernels that have a formula."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from oracle_sim import checks
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.kernels.protocol import Kernel, basis, compress
from oracle_sim.problem.precise import Decimals, decimals


class _Normalized(Kernel):
    def diagonal(self, points: Floats) -> Floats:
        return np.ones(len(points))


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
        return compress(points)

    def span(self, points: Floats) -> Floats:
        return basis(points)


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
        return self._power(np.column_stack([points, np.full(len(points), self.offset**0.5)]), compress)

    def span(self, points: Floats) -> Floats:
        if self.offset > 0:  # the span is then every polynomial of the degree, wherever the origin is
            points = np.column_stack([points - np.median(points, axis=0), np.ones(len(points))])
        return self._power(points, basis)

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
    bandwidth: Any = 1.0  # a number, or until `on` has the points, "median"
    has_formula = True

    def __post_init__(self) -> None:
        if not (isinstance(self.bandwidth, str) and self.bandwidth == "median"):
            vars(self).update(bandwidth=checks.positive("bandwidth", self.bandwidth))

    def on(self, distribution: Distribution) -> Kernel:
        return replace(self, bandwidth=distribution.median_distance()) if self.bandwidth == "median" else self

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
