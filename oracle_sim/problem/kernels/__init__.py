"""Kernels. Each gives its Gram matrix and a feature matrix on a finite support."""

from oracle_sim.naming import OWN, Record
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.kernels.formulas import Constant, Delta, Gaussian, Laplace, Linear, Polynomial
from oracle_sim.problem.kernels.given import Function, Precomputed, Tabulated
from oracle_sim.problem.kernels.protocol import Kernel

__all__ = [
    "Constant",
    "Delta",
    "Function",
    "Gaussian",
    "Kernel",
    "Laplace",
    "Linear",
    "Polynomial",
    "Precomputed",
]

KERNELS: dict[str, type[Kernel]] = {
    kernel.name: kernel for kernel in (Delta, Constant, Linear, Polynomial, Gaussian, Laplace, Precomputed)
}


def checked(kernel: Kernel, distribution: Distribution) -> Kernel:
    """The kernel to compute with. A user's own is evaluated once, and its matrix must be a Gram matrix."""
    arranged = kernel.on(distribution)
    return (
        arranged
        if type(kernel) in (*KERNELS.values(), Tabulated)
        else Tabulated.of(arranged, distribution.points)
    )


def restore(stored: Record) -> Kernel:
    options = {key: x for key, x in stored.items() if key != "name"}
    if stored["name"] == OWN:
        return Tabulated(**options)
    return (
        Precomputed(order="points", rounding=0, **options)
        if "gram" in options
        else KERNELS[stored["name"]](**options)
    )
