"""What is studied: a distribution, a kernel and a loss. Plain data, with no JAX."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.kernels import KERNELS, Kernel, Precomputed
from oracle_sim.problem.losses import LOSSES, Loss, Ramp


@dataclass(frozen=True, eq=False)
class Problem:
    distribution: Distribution
    kernel: Kernel
    loss: Loss

    def __post_init__(self) -> None:
        for name, kind, example in (
            ("distribution", Distribution, "families.example3()"),
            ("kernel", Kernel, "kernels.Delta()"),
            ("loss", Loss, "losses.Ramp()"),
        ):
            if not isinstance(getattr(self, name), kind):
                given = f"{name}={getattr(self, name)!r:.60}"
                raise InputError(f"{given} is not a {kind.__name__}. Give one such as {example}.")
        if not self.kappa < 1e50:
            raise InputError(f"{self.kernel} overflows on these points. Scale the points down.")

    @cached_property
    def kappa(self) -> float:
        """The largest score of a function of norm 1: kappa^2 = max K(x, x)."""
        with np.errstate(over="ignore"):
            return float(np.sqrt(self.kernel.diagonal(self.distribution.points).max()))

    @cached_property
    def rank(self) -> int:
        """The rank of the Gram matrix."""
        return self.kernel.rank(self.distribution.points)

    @cached_property
    def features(self) -> Floats:
        """F (m, rank) with K = F F'. Refuses points on which float64 cannot hold all of K's range."""
        features = self.kernel.features(self.distribution.points)
        if not self.kernel.strictly_positive and features.shape[1] < self.rank:
            raise InputError(
                f"{self.kernel} is too ill-conditioned on these points. Centre and rescale them, or lower "
                "the degree."
            )
        return features

    @cached_property
    def bayes_risk(self) -> float:
        """The least risk of any score, in the RKHS or not."""
        return float((self.distribution.probabilities @ self.loss.corners.T).min(axis=1).sum())

    def settings(self) -> dict[str, dict[str, Any]]:
        """The kernel and the loss, each as its name and its parameters."""
        kernel, loss = self.kernel, self.loss
        options = (
            {"gram": kernel.gram(self.distribution.points).tolist()}
            if isinstance(kernel, Precomputed)
            else vars(kernel)
        )
        return {
            "kernel": {"name": kernel.name} | options,
            "loss": {"name": loss.name} | ({"margin": loss.margin} if isinstance(loss, Ramp) else vars(loss)),
        }

    def to_dict(self) -> dict[str, Any]:
        """The whole problem as JSON values."""
        arrays = {name: getattr(self.distribution, name).tolist() for name in ("points", "probabilities")}
        fields = {name: value for name, value in vars(self.distribution).items() if name != "row_points"}
        return {"distribution": fields | arrays} | self.settings()

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Problem":
        kernel, loss = dict(stored["kernel"]), dict(stored["loss"])
        return cls(
            Distribution(**stored["distribution"]),
            KERNELS[kernel.pop("name")](**kernel),
            LOSSES[loss.pop("name")](**loss),
        )

    def __str__(self) -> str:
        return f"{self.distribution}, kernel {self.kernel}, loss {self.loss}"
