from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from support import mixture, run_python

RNG = np.random.default_rng(0)
CONTINUOUS = {
    "mixture": (mixture(2000), {}),
    "cauchy": (RNG.standard_cauchy(2000), {}),
    "bounded": (RNG.beta(0.5, 2, 2000), {"bounds": (0, 1)}),
    "two noises": (mixture(2000), {"net": fr.MLP([2, 8, 1]), "steps": 300}),
    "own noise": (mixture(2000), {"noise": stats.t(3), "steps": 300}),
}
DATA = {
    **CONTINUOUS,
    "counts": (RNG.poisson(4, 2000), {}),
    "rain": (RNG.exponential(size=2000) * RNG.integers(2, size=2000), {}),
    "pairs": (RNG.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000), {}),
}
ONE_COLUMN = [name for name in DATA if name != "pairs"]
LEVELS = np.concatenate([[1e-4], np.linspace(0.005, 0.995, 100), [1 - 1e-4]])


@cache
def fitted(name):
    y, options = DATA[name]
    return fr.fit(y, rng=0, **options)


@pytest.mark.parametrize("name", ONE_COLUMN)
def test_cdf_is_that_of_the_draws_tails_included(name):
    model, n = fitted(name), 400_000
    points = model.quantile(LEVELS)
    seen = np.searchsorted(np.sort(model.sample(n, rng=0)), points, "right") / n
    expected = model.cdf(points)
    assert (np.abs(seen - expected) < 4.5 * np.sqrt(expected * (1 - expected) / n) + 3e-5).all()


@pytest.mark.parametrize("name", ONE_COLUMN)
def test_quantile_inverts_the_cdf(name):
    model = fitted(name)
    points = model.quantile(LEVELS)
    assert (model.cdf(points) >= LEVELS - 1e-9).all()
    assert (model.cdf(points - 1e-7) <= LEVELS + 1e-9).all()
    assert model.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert model.pdf([-np.inf, np.inf]).tolist() == [0, 0]
    assert model.interval(0.9) == pytest.approx(tuple(model.quantile([0.05, 0.95])))
    assert np.array_equal(model.ppf(LEVELS), points)


@pytest.mark.parametrize("name", [*CONTINUOUS, "rain"])
def test_pdf_is_the_slope_of_the_cdf(name):
    model = fitted(name)
    points = model.quantile(LEVELS[LEVELS > 0.55] if name == "rain" else LEVELS[1:-1] + 1e-6)
    step = 1e-8 * np.abs(points)
    slopes = (model.cdf(points + step) - model.cdf(points - step)) / (2 * step)
    np.testing.assert_allclose(model.pdf(points), slopes, rtol=1e-3)


def test_pdf_of_counts_is_their_probability():
    model, values = fitted("counts"), np.arange(-1, 60)
    np.testing.assert_allclose(model.pdf(values).cumsum(), model.cdf(values), atol=1e-12)
    np.testing.assert_allclose(model.pdf(values), stats.poisson(4).pmf(values), atol=0.025)
    assert model.pdf(2.5) == 0


def test_extreme_quantiles_are_the_ends_of_the_support():
    assert fitted("cauchy").quantile([0, 1]).tolist() == [-np.inf, np.inf]
    assert fitted("rain").quantile([0, 1]).tolist() == [0, np.inf]


def test_results_take_the_shape_of_their_arguments():
    model, pairs = fitted("mixture"), fitted("pairs")
    for method in (model.quantile, model.cdf, model.pdf):
        assert isinstance(method(0.5), float)
        assert method(np.full((2, 3), 0.5)).shape == (2, 3)
    assert (model.sample(0).shape, pairs.sample(3).shape) == ((0,), (3, 2))
    assert isinstance(model.rvs(), float)
    assert (model.rvs((2, 3)).shape, pairs.rvs().shape, pairs.rvs(4).shape) == (
        (2, 3),
        (2,),
        (4, 2),
    )


def test_seeds_repeat_and_none_draws_anew():
    model = fitted("mixture")
    assert np.array_equal(model.rvs(size=5, random_state=1), model.sample(5, rng=1))
    legacy = [model.rvs(5, np.random.RandomState(0)) for _ in range(2)]
    assert np.array_equal(*legacy)
    assert not np.array_equal(model.sample(5), model.sample(5))
    assert len(np.unique(model.sample(600_000, rng=0))) > 599_000  # chunks do not repeat


def test_python_threads_get_the_serial_draws():
    model = fr.fit(mixture(500), rng=0)
    with ThreadPoolExecutor(8) as pool:
        draws = list(pool.map(lambda seed: model.sample(5000, rng=seed), range(16)))
    assert all(np.array_equal(d, model.sample(5000, rng=seed)) for seed, d in enumerate(draws))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mixture", "counts", "rain", "pairs"])
def test_check_rejects_the_models_own_draws_no_more_often_than_it_should(name):
    model = fitted(name)
    checks = [model.check(model.sample(400, rng=seed), rng=1000 + seed) for seed in range(100)]
    assert np.mean([check.pvalue < 0.05 for check in checks]) < 0.12
    low, high = checks[0].band
    inside = [((c.counts >= low) & (c.counts <= high)).all(axis=-1) for c in checks]
    assert np.mean(inside) > 0.9
    assert (checks[0].counts.sum(axis=-1) == 400).all()
    assert checks[0].counts.shape[-1] == 20


def test_check_notices_a_wrong_spread_and_a_wrong_dependence():
    assert fitted("mixture").check(1.5 * mixture(1000, 1) + 0.75, rng=0).pvalue < 1e-6
    independent = np.random.default_rng(1).standard_normal((1000, 2))
    assert fitted("pairs").check(independent, rng=0).pvalue < 1e-6
    assert fitted("rain").check([-1] * 50, draws=4).counts.tolist() == [50, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted("mixture").sample(2.5), "size must be"),
        (lambda: fitted("mixture").sample(5, x=[1]), "fitted without x"),
        (lambda: fitted("mixture").quantile(1.5), "q must be from 0 to 1"),
        (lambda: fitted("mixture").interval(90), "level must be from 0 to 1"),
        (lambda: fitted("mixture").cdf([np.nan]), "v has 1 NaN"),
        (lambda: fitted("mixture").pdf("1"), "v must hold real numbers"),
        (lambda: fitted("mixture").check(np.ones((5, 2))), "y has 2 columns"),
        (lambda: fitted("pairs").cdf(0), "v must have a last axis of 2"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cauchy", "counts", "pairs"])
def test_plot_shows_four_panels_and_names_as_typed(name):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    y = pd.DataFrame(DATA[name][0][:300])
    y.columns = ["cost $ per $", r"_$\oops$"][: y.shape[1]]
    figure = fr.fit(y, rng=0).plot(y, rng=0)
    figure.canvas.draw()
    pyplot.close(figure)
    titles = [axes.get_title().split()[0].rstrip(",") for axes in figure.axes]
    assert titles == ["Fit", "Q-Q", "Ranks", "Training"]
    label = figure.axes[0].xaxis.label
    assert (label.get_text(), label.get_parse_math()) == ("cost $ per $", False)


@pytest.mark.slow
def test_extras_are_not_imported_until_needed():
    code = """
        import sys, flatrank
        flatrank.fit([0.1, 0.5, 0.7]).sample(3)
        extras = {"matplotlib", "pandas", "sklearn", "cupy", "torch", "jax"}
        print(sorted(extras & set(sys.modules)))
    """
    assert run_python(code) == "[]"
