"""Each refusal is a ValueError that names the value."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from support import GRID, RAMP

import oracle_sim as osim
from oracle_sim import Distribution, families, kernels, losses, naming


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Distribution([0], [[-0.1, 1.1]]), r"probabilities\[0, 0\] is negative"),
        (lambda: Distribution([0], [[np.nan, 1]]), "is nan"),
        (lambda: Distribution([10**400], [[0, 1]]), "past the range"),
        (lambda: Distribution([0], [[0.49, 0.49]]), "sum to 0.98.*from_counts"),
        (lambda: Distribution([1, 1], [[0.25, 0.25]] * 2), r"point \[1.0\] is repeated"),
        (lambda: Distribution([0, 1], [[0.5, 0.5]]), "shape"),
        (lambda: Distribution.from_table("absent.csv", label="y"), "absent.csv.*cannot be read"),
        (lambda: families.zipf(10**9), "at most 100,000"),
        (lambda: kernels.Gaussian(0), "bandwidth=0"),
        (lambda: kernels.Precomputed([[1, 0], [1, 1]]), "not symmetric"),
        (lambda: kernels.Precomputed([[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: osim.Problem(families.xor(), kernels.Precomputed([[1]]), losses.Ramp()), "4 points"),
        (lambda: losses.PiecewiseLinear([0, 1], [2, 0]), r"leave \[0, 1\]"),
        (lambda: losses.PiecewiseLinear([1, 0], [1, 0]), "do not increase"),
        (lambda: osim.analyze(RAMP, [[1, 1.5]] * 3, 0.1, 1), "1.5, which is not whole"),
        (lambda: osim.analyze(families.xor(), [[1, 1]] * 4, 0.1, 1), "no Problem"),
        (lambda: osim.sample(families.xor(), 10, 10**10), "at a time"),
        (lambda: osim.load("absent"), "no run in absent"),
    ],
)
def test_objects(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lam": 0}, "lam=0 is not positive"),
        ({"lam": "n^x"}, "not understood"),
        ({"R": [1, -1]}, "R=-1 is negative"),
        ({"n": 2.5}, "n=2.5"),
        ({"n": 0}, "n=0"),
        ({"n": 2e9}, "at most 1,000,000,000"),
        ({"delta": 1}, r"delta=1 is outside \(0, 1\)"),
        ({"n": []}, "n is empty"),
        ({"lam": np.linspace(1, 2, 10**5)}, "cells.*multirun"),
        ({"bounds": ["hoefding"]}, "'hoefding' is unknown"),
        ({"bounds": [lambda *_: -1]}, "out of range"),
        ({"method": "mc"}, "method='mc'"),
        ({"solver": "catalogue"}, "does not apply"),
        ({"precision": {"slak": 1}}, "'slak'"),
        ({"shard": 3, "shards": 3}, "shard=3"),
        ({"tuning": "tpu"}, "tuning='tpu'"),
        ({"device": "tpu"}, "device='tpu'"),
    ],
)
def test_simulate(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        osim.simulate(RAMP, **GRID | change, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_row_of_two_numbers_is_no_matrix(tmp_path):
    (tmp_path / "gram.csv").write_text("1,2\n")
    with pytest.raises(ValueError, match="square"):
        kernels.Precomputed(tmp_path / "gram.csv")


def test_a_fraction_among_a_parts_attributes_is_recorded_as_a_float():
    found = naming.parameters(SimpleNamespace(share=Fraction(1, 3), degree=2))
    assert repr(found) == repr({"share": 1 / 3, "degree": 2})
