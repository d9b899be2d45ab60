"""The convex estimators and cross-validation, against scikit-learn, SciPy and closed forms."""

import json
import warnings
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from support import slow

import oracle_sim as osim
from oracle_sim import estimators, families, kernels, losses
from oracle_sim.backend import bits
from oracle_sim.backend.engine import Engine
from oracle_sim.errors import InputError
from oracle_sim.estimators import SVM, CrossValidated, Exact, Function, Logistic, Ridge, Samples
from oracle_sim.estimators.convex.basis import Basis, Solution
from oracle_sim.estimators.convex.surrogates import Hinge
from oracle_sim.estimators.cross_validated import held_out
from oracle_sim.solvers import Limits, selection

CONVEX = [SVM(), Ridge(), Logistic()]
LAMS = np.array([1e-6, 1e-4, 1e-3, 0.03, 10])
M = 16
every_convex = pytest.mark.parametrize("estimator", CONVEX, ids=lambda x: x.name)


def plane(kernel, m=M, scale=1.0, loss=None):
    source = families.plane(m)
    distribution = osim.Distribution(source.points * scale, source.probabilities)
    return osim.Problem(distribution, kernel, loss or losses.Ramp())


# Problems of one rank share a compilation.
PROBLEMS = {
    "gaussian": plane(kernels.Gaussian()),
    "narrow": plane(kernels.Gaussian(0.2)),
    "laplace": plane(kernels.Laplace()),
    "wide": plane(kernels.Gaussian(30)),
    "linear": plane(kernels.Linear()),
    "unscaled": plane(kernels.Linear(), scale=np.array([1000, 0.1])),
    "constant": plane(kernels.Constant()),
    "delta": plane(kernels.Delta()),
}


def draw(problem, sizes, seed=0):
    """Counts (m, 2, B)."""
    rng, p = np.random.default_rng(seed), problem.distribution.probabilities
    return np.stack([rng.multinomial(n, p.ravel()).reshape(p.shape) for n in sizes], axis=-1)


def awkward(problem):
    """Samples that miss points, a huge one, one with a single class, and a lane of padding."""
    counts = draw(problem, [1, 7, 40, 500, 10**9, 30, 0])
    counts[:, 0, -2] = 0
    return counts


def as_samples(problem, counts, first=0):
    frequencies = counts / np.maximum(counts.sum(axis=(0, 1)), 1)
    stream = bits.Stream(bits.root_key(0, 1), first + np.arange(counts.shape[-1]), 0)
    return Samples(counts, frequencies, problem.distribution.probabilities[..., None] - frequencies, stream)


def _fit(fitter, solver, samples, lam):
    return fitter.fit(solver, samples, lam)


def fit(estimator, problem, counts, lams=LAMS, tuning="cpu", first=0):
    solver = (
        selection.choose(problem, "auto").solver.prepare(problem, Limits(100, 1000))
        if estimator.needs_solver
        else None
    )
    arguments = estimator.prepare(problem), solver, as_samples(problem, counts, first), np.array(lams, float)
    return Engine("cpu", tuning).call(_fit, *arguments)


@cache
def features(problem):
    if isinstance(problem.kernel, kernels.Linear):
        return problem.distribution.points
    values, vectors = np.linalg.eigh(problem.gram)
    kept = values > 1e-15 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def rows(problem, counts):
    """Features, labels and frequencies of the pairs in the sample."""
    point, label = np.nonzero(counts)
    return features(problem)[point], 2.0 * label - 1, counts[point, label] / counts.sum()


def ridge_theta(x, y, weights, lam):
    return linear_model.Ridge(lam, fit_intercept=False, solver="svd").fit(x, y, weights).coef_


def logistic_theta(x, y, weights, lam):
    model = linear_model.LogisticRegression(
        C=1 / (4 * lam), fit_intercept=False, solver="newton-cholesky", tol=1e-14, max_iter=500
    )
    # Mirrored rows have the same loss, and give scikit-learn the two classes that it insists on.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it stalls at rounding
        return model.fit(np.vstack([x, -x]), np.r_[y, -y], np.r_[weights, weights]).coef_[0]


def svm_theta(x, y, weights, lam, score):
    """From the multipliers that SciPy's bounded least squares finds for the pairs on the margin.

    `score` only says which those are: the result meets the conditions for a minimum, or the test fails.
    """
    signed, margin = x * y[:, None], y * score
    on, inside = np.abs(margin - 1) < 1e-7, margin < 1 - 1e-7
    free = weights[inside] @ signed[inside] / (2 * lam)
    if not on.any():
        return free
    across = np.linalg.svd(signed[on])[2][np.linalg.matrix_rank(signed[on]) :]
    theta = np.linalg.lstsq(signed[on], np.ones(on.sum()))[0] + across.T @ (across @ free)
    needed = 2 * lam * (theta - free)
    found = optimize.lsq_linear(signed[on].T, needed, (0, weights[on]), method="bvls", tol=1e-15)
    assert np.abs(found.fun).max() < 1e-12 * np.abs(x).max()
    return theta


def check_against_reference(estimator, problem, counts, lams=LAMS):
    fits = fit(estimator, problem, counts, lams)
    assert (fits.duality_gap >= 0).all() and fits.duality_gap.max() < 1e-8
    for g, b in np.ndindex(fits.duality_gap.shape):
        score, sample = fits.optimum.score[g, :, b], counts[..., b]
        if not sample.any():
            assert not score.any() and fits.optimum.upper[g, b] == 0
            continue
        data = *rows(problem, sample), lams[g]
        if estimator.name == "svm":
            theta = svm_theta(*data, score[np.nonzero(sample)[0]])
        else:
            theta = {"ridge": ridge_theta, "logistic": logistic_theta}[estimator.name](*data)
        np.testing.assert_allclose(score, features(problem) @ theta, 1e-6, 1e-6, err_msg=f"{lams[g]}, {b}")
        assert fits.optimum.norm2[g, b] == pytest.approx(theta @ theta, 1e-5, 1e-6)


@every_convex
@pytest.mark.parametrize("name", PROBLEMS)
def test_scores_match_a_tight_solution(estimator, name):
    check_against_reference(estimator, PROBLEMS[name], awkward(PROBLEMS[name]))


@every_convex
@pytest.mark.parametrize("kernel", [kernels.Gaussian(), slow(kernels.Laplace())], ids=str)
def test_scores_match_on_more_points_than_a_working_set_holds(estimator, kernel):
    problem = plane(kernel, 100)
    check_against_reference(estimator, problem, draw(problem, [30, 500, 500]))


@pytest.mark.parametrize("name", ["gaussian", "linear", "delta"])
def test_the_svm_matches_liblinear(name):
    problem = PROBLEMS[name]
    counts = awkward(problem)
    scores = fit(SVM(), problem, counts).optimum.score
    for g, b in [(2, 2), (2, 3), (3, 2), (3, 3), (4, 3)]:
        model = svm.LinearSVC(
            C=1 / (2 * LAMS[g]), loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**7, random_state=0
        )
        theta = model.fit(*rows(problem, counts[..., b])).coef_[0]
        np.testing.assert_allclose(scores[g, :, b], features(problem) @ theta, atol=1e-7)


@every_convex
def test_a_fit_is_scored_by_the_problems_loss(estimator):
    problem = PROBLEMS["gaussian"]
    counts = awkward(problem)
    found, frequencies = fit(estimator, problem, counts).optimum, as_samples(problem, counts).frequencies
    minus, plus = (np.clip(1 - y * found.score, 0, 1) for y in (-1, 1))
    risk = (frequencies[:, 0] * minus + frequencies[:, 1] * plus).sum(axis=1)
    np.testing.assert_allclose(found.upper, risk + LAMS[:, None] * found.norm2, atol=1e-14)
    assert (found.negative == (found.score < 0)).all()


@every_convex
@pytest.mark.parametrize("name", ["delta", "constant"])
def test_a_missed_or_tied_point_scores_exactly_zero(estimator, name):
    counts = awkward(PROBLEMS[name])
    counts[:, 1, 2] = counts[::-1, 0, 2]  # as many of each label in all
    counts[:, 1, 3] = counts[:, 0, 3]
    scores = fit(estimator, PROBLEMS[name], counts).optimum.score
    assert not (scores[:, counts[:, 0] == counts[:, 1]] if name == "delta" else scores[..., 2:4]).any()


@pytest.mark.slow
def test_ties_are_the_same_in_both_tunings_of_a_simulation():
    options = {"estimator": CONVEX, "supremum": False, "replicates": 48, "device": "cpu"}
    problem = plane(kernels.Delta(), 20)
    cpu, gpu = (osim.simulate(problem, 200, [1e-6, 1e-3], 1, tuning=x, **options) for x in ("cpu", "gpu"))
    np.testing.assert_allclose(cpu.summary.error_mean, gpu.summary.error_mean, rtol=0, atol=1e-12)


@every_convex
def test_a_far_point_gets_the_sign_of_its_tiny_score(estimator):
    points = np.arange(M)[:, None] ** 1.1
    problem = osim.Problem(
        osim.Distribution(points, np.full((M, 2), 0.5 / M)), kernels.Gaussian(0.4), losses.ZeroOne()
    )
    counts = np.zeros((M, 2, 7), int)
    counts[0, 0], counts[-1, 1] = 3, 2
    counts[4, :, 1] = 5  # a tie, which leaves the sign there to the others
    scores = fit(estimator, problem, counts).optimum.score
    nearer = np.where(points < points[-1] / 2, -1, 1)
    assert (np.sign(scores[..., :1]) == nearer).all() and np.abs(scores).min() < 1e-100
    assert (scores[:, 4, 1] < 0).all()


@every_convex
def test_a_cell_does_not_depend_on_its_batch_its_grid_or_the_tuning(estimator):
    problem = plane(kernels.Gaussian(), 100)
    counts = draw(problem, [30, 500, 500])
    whole = fit(estimator, problem, counts).optimum
    part = fit(estimator, problem, counts[..., 1:2], LAMS[[0, 2]], tuning="gpu").optimum
    np.testing.assert_allclose(part.upper, whole.upper[[0, 2], 1:2], rtol=0, atol=1e-11)
    np.testing.assert_allclose(part.score[1], whole.score[2, :, 1:2], rtol=0, atol=1e-11)


@every_convex
def test_the_gap_closes_on_a_kernel_of_size_1e15(estimator):
    problem = plane(kernels.Linear(), scale=np.array([3e7, 1e5]))
    assert fit(estimator, problem, awkward(problem)).duality_gap.max() < 1e-6


def _gap(basis, loss, lam, solution):
    return basis.duality_gap(loss, lam, solution, basis.scores(solution.theta))


def test_the_gap_is_the_primal_less_the_dual_and_pays_for_what_is_cut():
    problem, rng, lam = PROBLEMS["gaussian"], np.random.default_rng(0), np.float64(0.01)
    minus, plus = problem.distribution.probabilities.T[..., None]
    theta, alpha = rng.normal(size=(M, 1)), rng.uniform(-minus, plus)
    whole = Basis.prepare(problem, 0)
    matrix = whole.matrix * (np.arange(M) < 12)
    remainder = np.linalg.norm(whole.matrix - matrix, axis=1, keepdims=True)
    cut = replace(whole, matrix=matrix, transposed=matrix.T, remainder=remainder)
    # The best split of alpha between the labels puts one of them at its bound.
    dual = np.minimum(2 * plus - alpha, 2 * minus + alpha).sum() - (alpha.T @ problem.gram @ alpha).item() / (
        4 * lam
    )
    for basis, slack in ((whole, 1e-12), (cut, 0.1)):
        score = basis.matrix @ theta
        primal = (plus * (1 - score).clip(0) + minus * (1 + score).clip(0)).sum() + lam * (theta**2).sum()
        gap = Engine("cpu").call(_gap, basis, Hinge(minus, plus), lam, Solution(theta, alpha))
        assert -1e-12 <= gap.item() - (primal - dual) <= slack


@every_convex
def test_the_delta_kernel_takes_100000_points_and_others_5000(estimator):
    problem = osim.Problem(families.zipf(100_000), kernels.Delta(), losses.Ramp())
    assert fit(estimator, problem, draw(problem, [10**6]), [1e-6]).duality_gap.max() < 1e-12
    large = plane(kernels.Gaussian(), 5001)
    for method in (estimator.cost, estimator.prepare):
        with pytest.raises(InputError, match="5,001 points are past the limit of 5,000"):
            method(large)
    assert "gram" not in vars(problem) | vars(large)


def _folds(stream, counts, folds):
    def one(left, number):
        held = held_out(stream, left, number, len(folds))
        return left - held, held

    return jax.lax.scan(one, counts.astype(float), folds)[1]


def folds_of(problem, counts, folds=5):
    """(folds, m, 2, B)"""
    return (
        Engine("cpu").call(_folds, as_samples(problem, counts).stream, counts, np.arange(folds)).astype(int)
    )


def test_the_folds_are_a_uniform_random_partition():
    counts = np.broadcast_to(np.array([[3, 3], [0, 10**9]])[..., None], (2, 2, 4000))
    folds = folds_of(plane(kernels.Delta(), 2), counts)
    assert (folds.sum(axis=0) == counts).all() and folds.min() == 0
    for held in folds:
        seen = np.bincount(held[0, 0], minlength=4)
        assert stats.chisquare(seen, 4000 * stats.binom.pmf(range(4), 3, 0.2)).pvalue > 1e-3
        assert stats.kstest((held[1, 1] - 2e8) / 1.6e8**0.5, "norm").pvalue > 1e-3
        assert abs(np.corrcoef(held[0])[0, 1]) < 0.06


def _kernel_ridge(counts, gram, lam):
    n = counts.sum()
    return jnp.linalg.solve(
        counts.sum(axis=1)[:, None] * gram / n + lam * jnp.eye(M), (counts[:, 1] - counts[:, 0]) / n
    )


def ridge_score(problem, counts, lam):
    return features(problem) @ ridge_theta(*rows(problem, counts), lam)


@pytest.mark.parametrize(
    ("inner", "problem", "loss", "score"),
    [
        (Ridge(), PROBLEMS["gaussian"], lambda u: np.clip(1 - u, 0, 1), ridge_score),
        (
            Function(_kernel_ridge),
            plane(kernels.Gaussian(), loss=losses.Sigmoid()),
            lambda u: special.expit(-u),
            ridge_score,
        ),
        (SVM(), PROBLEMS["delta"], lambda u: np.clip(1 - u, 0, 1), None),
        (Exact(), PROBLEMS["delta"], lambda u: np.clip(1 - u, 0, 1), None),
    ],
    ids=["ridge", "function", "svm", "exact"],
)
def test_cross_validation_matches_a_loop_over_the_same_folds(inner, problem, loss, score):
    def alone(problem, counts, lam):
        return fit(inner, problem, counts[..., None], [lam]).optimum.score[0, :, 0]

    def total_loss(counts, scores):
        return counts[:, 0] @ loss(-scores) + counts[:, 1] @ loss(scores)

    lams, cells, score = [1e-3, 0.01, 0.1, 1], np.array([0.02, 0.5]), score or alone
    counts = draw(problem, [1, 2, 3, 20, 20, 60, 300, 10**9, 0])
    fits, folds = fit(CrossValidated(inner, lams[::-1]), problem, counts, cells), folds_of(problem, counts)
    for b in range(counts.shape[-1] - 1):
        sample, n = counts[..., b], counts[..., b].sum()
        used = [held for held in folds[..., b] if 0 < held.sum() < n]
        risks = np.array(
            [sum(total_loss(x, score(problem, sample - x, lam)) for x in used) / n for lam in lams]
        )
        chosen = np.flatnonzero(risks <= risks.min() + 1e-12)[-1]
        assert (fits.chosen[:, b] == chosen).all()
        expected = score(problem, sample, lams[chosen])
        np.testing.assert_allclose(fits.optimum.score[..., b], [expected] * 2, atol=1e-6)
        value = total_loss(sample, expected) / n + cells * fits.optimum.norm2[:, b]
        np.testing.assert_allclose(fits.optimum.upper[:, b], value, atol=1e-6)
    assert len(set(fits.chosen[0])) > 1
    assert (fits.duality_gap is None) == (inner.name not in ("ridge", "svm"))


@pytest.mark.parametrize(
    "given",
    [
        "SVM",
        "Ridge",
        Logistic,
        "cv_exact",
        {"name": "CV_svm", "lams": list(np.geomspace(1, 1e-4, 40)), "folds": 3},
        CrossValidated(CrossValidated(Ridge, [1, 2], 4), 0.1),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_built_in_estimator_is_restored_from_its_record(given):
    estimator = estimators.as_estimator(given)
    restored = estimators.restore(estimators.label(estimator), json.loads(json.dumps(estimator.parameters)))
    assert not estimators.is_own(estimator) and type(restored) is type(estimator)
    assert repr(restored) == repr(estimator)
    assert restored.candidates == estimator.candidates == tuple(sorted(estimator.candidates))


def test_a_wrapped_function_never_passes_for_a_built_in_estimator():
    wrapped = CrossValidated(Function(_kernel_ridge, "ridge"))
    assert estimators.is_own(wrapped) and estimators.label(wrapped) == "cv_ridge (own)"
    assert len(wrapped.candidates) == 8 and wrapped.random


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("lasso", "'lasso' is unknown. Choose exact, svm, ridge, logistic, cv_exact"),
        (3, "is unknown"),
        ({"lams": [1]}, "has no name"),
        ({"name": "svm", "folds": 3}, "svm cannot take"),
        ({"name": "cv_svm", "lam": 3}, "which are lams and folds"),
        ({"name": "cv_svm", "lams": []}, "lams is empty"),
        ({"name": "cv_svm", "lams": [0.1, 0]}, "lams=0 is not positive"),
        ({"name": "cv_svm", "lams": "many"}, "not a finite number"),
        ({"name": "cv_svm", "lams": range(1, 10**12)}, "limit of 100"),
        ({"name": "cv_svm", "folds": 1}, "at least 2"),
        ({"name": "cv_svm", "folds": 2.5}, "whole number"),
    ],
)
def test_bad_estimators_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        estimators.as_estimator(given)


def test_only_an_estimator_can_be_cross_validated():
    with pytest.raises(InputError, match="is no Estimator"):
        CrossValidated("svm")
