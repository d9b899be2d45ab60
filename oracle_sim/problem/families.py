"""Named distributions."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

from oracle_sim import checks
from oracle_sim.checks import MAX_POINTS, Floats
from oracle_sim.problem.distribution import Distribution
from oracle_sim.readers.tables import encode


def _labelled(name: str, points: Floats, mass: Floats, positive: Floats, **parameters: float) -> Distribution:
    """From the points' relative masses and P(Y = +1 | x)."""
    name += " with " + " and ".join(f"{key} {value:.12g}" for key, value in parameters.items())
    return Distribution.from_counts(points, mass[:, None] * np.column_stack([1 - positive, positive]), name)


def _size(m: int) -> int:
    return checks.whole("m", m, 1, MAX_POINTS)


def _grid(m: int) -> Floats:
    """The midpoints of m equal parts of [-1, 1]."""
    return (2 * np.arange(_size(m)) + 1 - m) / m


def example1() -> Distribution:
    """One point, with P(Y = +1) = 0.7."""
    return Distribution([0], [[0.3, 0.7]], "example1")


def example2() -> Distribution:
    """Two points, both mostly positive."""
    return Distribution([0, 1], [[0.06, 0.54], [0.16, 0.24]], "example2")


def example3() -> Distribution:
    """Three points: mostly positive, evenly split, mostly negative."""
    return Distribution([0, 1, 2], [[0.05, 0.45], [0.15, 0.15], [0.16, 0.04]], "example3")


def zipf(m: int = 100, exponent: float = 1.5, noise: float = 0.1) -> Distribution:
    """Points j = 1..m with mass proportional to j^-exponent.

    Labels alternate, starting from +1, and are flipped with probability `noise`.
    """
    j = np.arange(1.0, _size(m) + 1)
    noise = checks.within("noise", noise, 0, 1)
    mass = j ** -checks.within("exponent", exponent, 0, 50)
    return _labelled("zipf", j, mass, np.where(j % 2 == 1, 1 - noise, noise), exponent=exponent, noise=noise)


def massart(m: int = 16, margin: float = 0.6) -> Distribution:
    """A uniform grid on [-1, 1] with E[Y | x] = margin sign(x), where sign(0) = 1."""
    x = _grid(m)
    mean = checks.within("margin", margin, 0, 1) * np.where(x < 0, -1, 1)
    return _labelled("massart", x, np.ones_like(x), (1 + mean) / 2, margin=margin)


def tsybakov(m: int = 16, exponent: float = 1.0) -> Distribution:
    """A uniform grid on [-1, 1] with E[Y | x] = sign(x) |x|^(1 / exponent).

    So P(|E[Y | X]| <= t) is t^exponent, up to the grid's step.
    """
    x = _grid(m)
    mean = np.sign(x) * np.abs(x) ** (1 / checks.positive("exponent", exponent))
    return _labelled("tsybakov", x, np.ones_like(x), (1 + mean) / 2, exponent=exponent)


def xor(noise: float = 0.1) -> Distribution:
    """The corners (+-1, +-1), labelled +1 where the signs differ and flipped with probability `noise`."""
    corners = np.array(list(product([-1.0, 1.0], repeat=2)))
    noise = checks.within("noise", noise, 0, 1)
    return _labelled(
        "xor", corners, np.ones(4), np.where(corners.prod(axis=1) < 0, 1 - noise, noise), noise=noise
    )


def plane(m: int = 12, seed: int = 0) -> Distribution:
    """Random points in [-2, 2]^2, with masses uniform on [0.5, 1.5] and P(Y = +1 | x) on [0, 1]."""
    rng = np.random.default_rng(checks.whole("seed", seed, 0, 2**63))
    m = _size(m)
    return _labelled(
        "plane", rng.uniform(-2, 2, (m, 2)), rng.uniform(0.5, 1.5, m), rng.uniform(size=m), seed=seed
    )


def _published(name: str, source: str, levels: list[list[str]], counts: list[list[int]]) -> Distribution:
    """From a full contingency table whose last feature varies fastest."""
    points, merged = encode(pd.DataFrame(list(product(*levels))), np.array(counts, dtype=float).T)
    return Distribution.from_counts(points, merged, name, source)


def kidney_stones() -> Distribution:
    """Success (+1) of 700 kidney-stone treatments, by the stone's size and the treatment."""
    return _published(
        "kidney_stones",
        "Charig, Webb, Payne and Wickham (1986), BMJ 292, 879-882",
        [["large", "small"], ["A", "B"]],
        [[71, 25, 6, 36], [192, 55, 81, 234]],
    )


def titanic() -> Distribution:
    """Survival (+1) of the 2,201 people on the Titanic, by age, class and sex."""
    return _published(
        "titanic",
        "Dawson (1995), Journal of Statistics Education 3; British Board of Trade",
        [["adult", "child"], ["1st", "2nd", "3rd", "crew"], ["female", "male"]],
        [
            [4, 118, 13, 154, 89, 387, 3, 670, 0, 0, 0, 0, 17, 35, 0, 0],
            [140, 57, 80, 14, 76, 75, 20, 192, 1, 5, 13, 11, 14, 13, 0, 0],
        ],
    )


def breast_cancer() -> Distribution:
    """Malignancy (+1) of scikit-learn's 569 biopsies, by 30 standardized measurements."""
    from sklearn.datasets import load_breast_cancer  # it takes long to import

    table = Distribution.from_table(load_breast_cancer(as_frame=True).frame, label="target", positive=0)
    source = "Wolberg, Street and Mangasarian (1995), Wisconsin Diagnostic Breast Cancer"
    return Distribution(table.points, table.probabilities, "breast_cancer", source, table.rows)


FAMILIES: dict[str, Callable[..., Distribution]] = {
    family.__name__: family
    for family in (
        example1,
        example2,
        example3,
        zipf,
        massart,
        tsybakov,
        xor,
        plane,
        kidney_stones,
        titanic,
        breast_cancer,
    )
}
