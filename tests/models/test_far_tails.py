"""The summaries of a model from `to_model`, against the closed forms of exact generators."""

import numpy as np
import pytest
from scipy import special, stats

import flatrank as fr

X = np.array([0.5, 3.0])
TAILS = np.array([1e-3, 1e-5, 1e-7])
LOGNORMAL = stats.lognorm(1.5)
ONE_COLUMN = {
    "rising": (lambda z: np.exp(1.5 * z[:, 0]), 1, None, LOGNORMAL),
    "falling": (lambda z: np.exp(-1.5 * z[:, 0]), 1, None, LOGNORMAL),
    "folded": (lambda z: z[:, 0] ** 2, 1, None, stats.chi2(1)),
    "heavy noise": (lambda z: 1 + z[:, 0], 1, stats.t(3), stats.t(3, 1)),
}
SEVERAL_COLUMNS = {
    "a sum of 2": (lambda z: np.exp(z @ [0.9, -1.2]), 2, None, LOGNORMAL),
    "a sum of 25": (lambda z: np.exp(0.3 * z.sum(axis=1)), 25, None, LOGNORMAL),
    "squares": (lambda z: (z**2).sum(axis=1), 10, None, stats.chi2(10)),
    "products": (lambda z: 1 + (z[:, :2] * z[:, 2:]).sum(axis=1), 4, None, stats.laplace(1)),
    "other noise": (lambda z: z.sum(axis=1), 5, stats.expon(), stats.gamma(5)),
}
with_and_without_x = pytest.mark.parametrize("x", [None, X], ids=["no x", "x"])


def model_of(function, columns=1, noise=None, x=None, outputs=1):
    """y = function(noise), times x if there is one."""

    def generate(_theta, inputs):
        found = function(inputs[:, -columns:])
        return found if x is None else (found.T * inputs[:, 0]).T, None

    generator = fr.CustomGenerator(generate, 1, columns + (x is not None), outputs)
    y = np.eye(2) if outputs == 2 else [0, 1]
    return fr.to_model(fr.Objective(generator, y, fr.EnergyScore(), x=x, noise=noise), [0])


def scales(x):
    return 1 if x is None else x[:, None]


def assert_has_law(model, law, x, tails, quantiles, probabilities, body):
    """The tolerances: relative for far quantiles and probabilities, and absolute in the body."""
    levels, first = np.linspace(0.02, 0.98, 25), None if x is None else [1.0]
    np.testing.assert_allclose(
        model.quantile(1 - tails, x), scales(x) * law.isf(tails), rtol=quantiles
    )
    np.testing.assert_allclose(model.sf(law.isf(tails), first).ravel(), tails, rtol=probabilities)
    np.testing.assert_allclose(model.cdf(law.ppf(levels), first).ravel(), levels, atol=body)
    np.testing.assert_allclose(model.mean(x), law.mean() * np.ravel(scales(x)), rtol=quantiles / 2)
    np.testing.assert_allclose(model.std(x), law.std() * np.ravel(scales(x)), rtol=quantiles / 2)


@with_and_without_x
@pytest.mark.parametrize("name", ONE_COLUMN)
def test_one_column_of_noise_gives_the_far_tail_and_the_moments(name, x):
    *parts, law = ONE_COLUMN[name]
    tolerances = (2e-3, 5e-3, 5e-5) if x is None else (0.02, 0.05, 1e-3)
    assert_has_law(model_of(*parts, x), law, x, TAILS, *tolerances)


@pytest.mark.slow
@with_and_without_x
@pytest.mark.parametrize("name", SEVERAL_COLUMNS)
def test_several_columns_of_noise_give_the_far_tail_and_the_moments(name, x):
    *parts, law = SEVERAL_COLUMNS[name]
    tolerances = (0.03, 0.15, 3e-3) if x is None else (0.08, 0.35, 0.015)
    assert_has_law(model_of(*parts, x), law, x, TAILS[:2], *tolerances)


@with_and_without_x
def test_a_tail_that_comes_from_the_middle_of_the_noise_is_found(x):
    model = model_of(lambda z: z[:, 0] ** -2, x=x)
    expected = scales(x) * stats.levy.isf(TAILS[:2])
    np.testing.assert_allclose(model.quantile(1 - TAILS[:2], x), expected, rtol=0.06)


@with_and_without_x
@pytest.mark.parametrize("columns", [1, 6])
def test_each_output_has_both_of_its_own_tails(columns, x):
    model = model_of(lambda z: np.column_stack([z.sum(axis=1), 3 * z[:, 0]]), columns, None, x, 2)
    levels = np.array([1e-5, 1 - 1e-5])
    expected = np.outer(stats.norm.ppf(levels), [np.sqrt(columns), 3])
    found = model.quantile(levels, x)
    np.testing.assert_allclose(found, expected if x is None else X[:, None, None] * expected, 0.02)


def test_the_tail_is_sought_in_each_rows_own_direction():
    def generate(_theta, inputs):
        x, z = inputs[:, :1], inputs[:, 1:]
        return (x * z[:, :10] + (1 - x) * z[:, 10:]).sum(axis=1), None

    objective = fr.Objective(fr.CustomGenerator(generate, 1, 21), X, fr.EnergyScore(), x=X)
    model, x = fr.to_model(objective, [0]), np.array([0, 1, -2.0])
    found = model.quantile(1 - 1e-5, x)
    np.testing.assert_allclose(found, stats.norm.isf(1e-5) * 10**0.5 * np.hypot(x, 1 - x), 0.02)
    np.testing.assert_allclose(model.quantile(1 - 1e-5, x[2:]), found[2:])


@with_and_without_x
@pytest.mark.parametrize("columns", [1, 2])
def test_counts_stay_whole_and_keep_their_probabilities(columns, x):
    edges = special.ndtri(stats.poisson(3 / columns).cdf(np.arange(20)))
    model = model_of(lambda z: np.searchsorted(edges, z).sum(axis=1), columns, x=x)
    law, first, counts = stats.poisson(3), None if x is None else [1.0], np.arange(-1, 14)
    levels = [0.01, 0.3, 0.5, 0.9, 0.9999, 0.99999]
    assert np.array_equal(model.quantile(levels, first).ravel(), law.ppf(levels))
    np.testing.assert_allclose(model.cdf(counts, first).ravel(), law.cdf(counts), atol=0.006)
    np.testing.assert_allclose(model.sf(counts, first).ravel(), law.sf(counts), rtol=0.15)
    np.testing.assert_allclose([model.mean(first), model.var(first)], 3, rtol=0.01)


@with_and_without_x
@pytest.mark.parametrize("columns", [1, 2])
def test_a_point_mass_keeps_its_value_and_its_share(columns, x):
    model = model_of(lambda z: np.exp(z[:, -1]) * (z[:, 0] > special.ndtri(0.7)), columns, x=x)
    assert not model.quantile([0, 1e-9, 0.69], x).any()
    assert (model.quantile(0.71, x) > 0).all()
    np.testing.assert_allclose(model.sf(0, x), 0.3, atol=3e-3)
    assert (model.cdf([-1e-300, np.inf], x) == [0, 1]).all()
    assert (model.sf([-1e-300, np.inf], x) == [1, 0]).all()


def test_discrete_noise_gives_only_its_own_values():
    model, law = model_of(lambda z: z.sum(axis=1), 2, stats.binom(5, 0.1)), stats.binom(10, 0.1)
    levels = [0.2, 0.5, 0.99, 0.99999]
    assert np.array_equal(model.quantile(levels), law.ppf(levels))


@with_and_without_x
@pytest.mark.parametrize("columns", [1, 2])
def test_a_simulator_that_fails_only_on_very_rare_noise_still_has_summaries(columns, x):
    model = model_of(lambda z: np.sqrt(5 + z[:, 0]), columns, x=x)
    expected = scales(x) * np.sqrt(5 + stats.norm.ppf([0.001, 0.5, 0.999]))
    np.testing.assert_allclose(model.quantile([0.001, 0.5, 0.999], x), expected, rtol=0.01)
    with pytest.warns(fr.TrainingWarning, match="not finite"):
        failing = model_of(lambda z: np.sqrt(1 + z[:, 0]), columns, x=x)
    with pytest.raises(ValueError, match="overflow or are NaN"):
        failing.median(x)
