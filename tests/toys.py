"""A part of each kind, written as a user would: from the public names alone."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from scipy.special import expit

import oracle_sim as osim
from oracle_sim.solvers import Declined, Offer, Optimum, PlainSolver


@dataclass(frozen=True)
class Sigmoid(osim.losses.Loss):
    scale: float = 1.0

    def __call__(self, score):
        return expit(np.stack([score, -score], axis=-1) / self.scale)

    @property
    def lipschitz(self):
        return 0.25 / self.scale


class Scan(PlainSolver):
    """One point: tries 4,001 scores, and pays for the gaps between them."""

    scale: float
    kappa: float

    @classmethod
    def offer(cls, problem, asked):
        return Offer("one score can be scanned") if problem.m == 1 else Declined("it scans one point")

    @classmethod
    def prepare(cls, problem, limits):
        return cls(problem.loss.scale, problem.kappa)

    def minimize_one(self, weights, lam, radius):
        theta = radius * jnp.linspace(-1, 1, 4001)
        minus = 1 / (1 + jnp.exp(-self.kappa * theta / self.scale))
        values = weights[0, 0] * minus + weights[0, 1] * (1 - minus) + lam * theta**2
        best = values.argmin()
        slope = jnp.abs(weights).sum() * self.kappa / (4 * self.scale) + 2 * lam * radius
        score, loss = self.kappa * theta[best, None], minus[best, None]
        lower = values[best] - slope * radius / 4000
        return Optimum(
            lower, values[best], theta[best] ** 2, jnp.array(True), score, score < 0, (loss, 1 - loss)
        )


@dataclass
class Chebyshev(osim.bounds.Bound):
    factor: float = 1.0
    guarantee = "finite_sample"

    def epsilon(self, n, delta, ball):
        return self.factor * (2 * ball.problem.m / (n * delta)) ** 0.5 / 2


def excess(r):
    return r.risk - r.empirical_risk


def overfits(r):
    return r.risk > 1.1 * r.empirical_risk


def ridge(counts, gram, lam):
    frequencies = counts / counts.sum()
    system = frequencies.sum(axis=1)[:, None] * gram + lam * jnp.eye(len(gram))
    return jnp.linalg.solve(system, (counts[:, 1] - counts[:, 0]) / counts.sum())  # exactly 0 at a tie


def quadratic(x, z):
    return (1 + x @ z) ** 2
