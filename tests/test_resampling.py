"""The bootstrap's resamples are multinomial. Seeds are fixed, and a test fails at p < 1e-4."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import RAMP, assert_same
from test_sampler import alias_masses, binomial_fit, chi_square

import oracle_sim as osim
from oracle_sim import bounds, families, kernels, losses
from oracle_sim.backend import bits, loops, poisson
from oracle_sim.backend.engine import Engine
from oracle_sim.bounds import resampling


def _excess(resampler, key, counts, index, block):
    def draw(scratch, row):
        return resampler.excess(bits.Stream(key, row[0], block), row[1], counts[0].sum(), scratch)

    return loops.spread(draw, jnp.asarray, resampler.scratch(), (index, counts))


def resamples(counts, replicates, block=0, form="cpu", first=0):
    """(replicates, lanes, pairs). The rows of `counts` take turns as the sample."""
    counts = np.atleast_2d(counts).astype(np.int32)
    index = first + np.arange(replicates)
    counts, resampler = counts[index % len(counts)], resampling.resampler(counts.shape[1], 199)
    excess = Engine(form=form).call(_excess, resampler, bits.root_key(0, 1), counts, index, block)
    return excess.swapaxes(1, 2) + counts[:, None]


def joint_fit(drawn, counts):
    """Of the first three pairs, and the rest together."""
    n, p = sum(counts), np.append(counts[:3], sum(counts[3:])) / sum(counts)
    observed = np.bincount(np.ravel_multi_index(drawn[:, :3].T, [9] * 3, mode="clip"), minlength=9**3)
    cells = np.array([x for x in np.ndindex(9, 9, 9) if max(x) < 8 and sum(x) <= n])
    expected = len(drawn) * stats.multinomial.pmf(np.column_stack([cells, n - cells.sum(axis=1)]), n, p)
    observed = observed[np.ravel_multi_index(cells.T, [9] * 3)]
    others = len(drawn) - observed.sum(), max(len(drawn) - expected.sum(), 0)
    return chi_square(np.append(observed, others[0]), np.append(expected, others[1]))


@pytest.mark.parametrize(
    "counts",
    [
        [1, 3, 1, 0, 2, 0],
        [1, 1, 1, 1, 1, 1],  # several rounds of attempts
        [1, 2, 1, 255, 256, 700],  # around the tables' step
        [1, 2, 1, 300, 32_000, 33_232],  # the last n in the tables
        [1, 2, 1, 300, 32_000, 33_233],  # and the first for the chain
        [1, 2, 1, 40, 4 * 10**8, 6 * 10**8 - 44],
    ],
    ids=sum,
)
def test_the_joint_law_and_the_marginals(counts):
    n, drawn = sum(counts), resamples(counts, 1000).reshape(-1, 6)
    assert (drawn.sum(axis=1) == n).all()
    assert joint_fit(drawn, counts) > 1e-4
    for pairs in [*([j] for j in np.flatnonzero(counts)), [1, 4]]:
        assert binomial_fit(drawn[:, pairs].sum(axis=1), n, np.array(counts)[pairs].sum() / n) > 1e-4
    assert not drawn[:, np.equal(counts, 0)].any()


@pytest.mark.parametrize(("pairs", "n"), [(200, 8192), (200, 10**5), (4100, 4096), (4100, 4097)])
def test_many_pairs_in_samples_that_differ(pairs, n):
    samples = osim.sample(families.zipf(pairs // 2), n, 2).reshape(2, pairs)
    for counts, drawn in zip(
        samples, resamples(samples, 20).reshape(10, 2, -1, pairs).swapaxes(0, 1), strict=True
    ):
        drawn = drawn.reshape(-1, pairs)
        assert (drawn.sum(axis=1) == n).all()
        assert chi_square(drawn.sum(axis=0), len(drawn) * 1.0 * counts) > 1e-4
        for some in (counts == counts.max(), counts == np.sort(counts)[-2], counts < 10):
            assert binomial_fit(drawn[:, some].sum(axis=1), n, counts[some].sum() / n) > 1e-4


@pytest.mark.parametrize(
    "counts", [[0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 2**16], [10**9, 0, 0, 0, 0, 0]], ids=sum
)
def test_a_sample_on_one_pair_is_its_own_resample(counts):
    assert (resamples(counts, 1000) == counts).all()


@pytest.mark.parametrize("scale", [10, 10**6])
def test_resamples_are_independent(scale):
    counts = scale * np.array([5, 5, 5, 5, 5, 6])
    z, later = (
        (resamples(counts, 1000, x) - counts) / np.sqrt(counts * (1 - counts / counts.sum())) for x in (0, 1)
    )
    for a, b in ((z[:, 1:], z[:, :-1]), (z[1:], z[:-1]), (z, later)):  # lanes, replicates and blocks
        products = np.einsum("rli,rlj->ij", a, b) / np.sqrt(a[..., 0].size)
        assert np.abs(products).max() < 4.5
    assert stats.chi2.sf((z[..., 0].sum(axis=1) ** 2).sum() / z.shape[1], len(z)) == pytest.approx(
        0.5, abs=0.4999
    )


@pytest.mark.parametrize("n", [1000, 10**6])
def test_resamples_ignore_the_batch_and_the_tuning(n, monkeypatch):
    monkeypatch.setattr(loops, "_SPREAD", 4 * 32 * 208)  # so that the last group is padded
    samples = osim.sample(families.zipf(16), n, 13).reshape(13, -1)
    whole = resamples(samples, 13)
    assert np.array_equal(resamples(samples, 13, form="gpu"), whole)
    assert np.array_equal(resamples(samples, 3, first=7), whole[7:10])


@pytest.mark.parametrize("mean", [1, 17, 255, 256, 2**15])
def test_a_table_holds_the_poisson_masses(mean):
    law = poisson.tables()
    offset, low, least = law.rows[mean if mean < poisson.STEP else poisson.STEP - 1 + mean // poisson.STEP]
    assert stats.poisson.cdf(least - 1, mean) + stats.poisson.sf(least + low, mean) <= 2.0**-64
    expected = stats.poisson.pmf(least + np.arange(low + 1), mean)
    assert alias_masses(law.entries[offset : offset + low + 1]) == pytest.approx(
        expected, rel=1e-9, abs=1e-16
    )


def test_the_bound_is_an_order_statistic_over_all_blocks():
    """One point with one label in two, and n = 2: a resample of (1, 1) deviates by 1/2 half of the time."""
    problem = osim.Problem(osim.Distribution([0], [[0.5, 0.5]]), kernels.Delta(), losses.ZeroOne())
    rows = osim.simulate(
        problem, 2, 1, 1, [0.47, 0.5, 0.53], bounds=bounds.Bootstrap(499), replicates=4000
    ).coverage
    expected = stats.binom.sf(np.rint(500 * rows.delta) - 1, 499, 0.5) / 4
    assert (abs(rows.epsilon - expected) < 4 * rows.epsilon_mcse).all()


@pytest.mark.slow
def test_a_run_ignores_the_batch_and_the_tuning():
    cell = {"n": [300, 10**5], "lam": 0.1, "R": 1, "bounds": "bootstrap(219)", "replicates": 150}
    whole = osim.simulate(RAMP, **cell)
    assert_same(osim.simulate(RAMP, **cell, batch_size=40), whole)
    assert_same(osim.simulate(RAMP, **cell, tuning="gpu", device="cpu"), whole)
