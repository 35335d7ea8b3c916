"""Point masses, densities, means and scores of one column, with and without x."""

import numpy as np
import pytest
from scipy import stats

import flatrank as fr

RNG = np.random.default_rng(0)
N = 4000
X, NORMAL, CHANCE = RNG.standard_normal(N), RNG.standard_normal(N), RNG.random(N)
AMOUNTS = np.exp(3 + 0.3 * X + 0.5 * NORMAL)
PRICES = np.sort(RNG.uniform(1, 500, 150)).round(2)
# name: (y, its point masses)
DATA = {
    "smooth": (X + NORMAL, []),
    "timeout": (np.where(CHANCE < 0.01, 30_000, AMOUNTS), [30_000]),
    "code for a gap": (np.where(CHANCE < 0.004, -999, X + NORMAL), [-999]),
    "in the middle": (np.where(CHANCE < 0.02, 0.25, X + NORMAL), [0.25]),
    "zeros and a cap": (np.minimum(AMOUNTS, 60.5) * (CHANCE > 0.3), [0, 60.5]),
    "prices": (RNG.choice(PRICES, N), np.unique(PRICES)),
    "prices and others": (np.where(CHANCE < 0.7, RNG.choice(PRICES[:9], N), AMOUNTS), PRICES[:9]),
}


@pytest.fixture(scope="module", params=DATA)
def case(request):
    return DATA[request.param]


@pytest.fixture(scope="module", params=["alone", "given x"])
def fitted(request, case):
    """The model, its x for one row, and its x for many."""
    if request.param == "alone":
        return fr.fit(case[0], rng=0), None, None
    return fr.fit(case[0], X, rng=0, steps=300), [0.5], X[:1000]


@pytest.mark.slow
def test_repeated_values_are_drawn_as_often_and_the_rest_stays_sane(case, fitted):
    (y, atoms), (model, _, x) = case, fitted
    draws = model.sample(200_000 if x is None else 200, x, rng=0).ravel()
    for atom in atoms:
        share = np.mean(y == atom)
        assert np.mean(draws == atom) == pytest.approx(share, rel=0.15 if x is None else 0.25)
    if len(others := y[~np.isin(y, atoms)]):
        ends = np.quantile(draws[~np.isin(draws, atoms)], [1e-4, 1 - 1e-4])
        assert np.abs(ends - np.median(others)).max() < 2 * np.ptp(others)
    else:
        assert np.isin(draws, atoms).all()


def test_the_density_and_the_point_masses_add_up_to_one(case, fitted):
    (_, atoms), (model, x, _) = case, fitted
    edges = np.unique(model.quantile(stats.norm.cdf(np.linspace(-5, 5, 20_001)), x))
    density = model.pdf((edges[1:] + edges[:-1]) / 2, x).ravel()
    masses = np.exp(model.logpdf(atoms, x)).sum() if len(atoms) else 0
    assert density @ np.diff(edges) + masses == pytest.approx(1, abs=2e-3)


@pytest.mark.slow
def test_the_mean_and_the_crps_are_those_of_the_draws(case, fitted):
    (y, _), (model, x, _) = case, fitted
    draws = np.sort(model.sample(400_000, x, rng=0).ravel())
    assert np.ravel(model.mean(x))[0] == pytest.approx(draws.mean(), abs=0.012 * draws.std())
    spread = draws @ np.linspace(-1, 1, len(draws)) / len(draws)
    expected = np.abs(draws[:, None] - y[:5]).mean(axis=0) - spread
    np.testing.assert_allclose(model.crps(y[:5], x and 5 * x), expected, rtol=0.03)


def test_quantile_inverts_the_cdf_also_at_its_jumps(case, fitted):
    (y, _), (model, x, _) = case, fitted
    found = model.quantile(np.ravel(model.cdf(y[:200], x)), x)
    np.testing.assert_allclose(np.ravel(found), y[:200], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.gamma(3), stats.t(4)], ids=lambda d: d.dist.name
)
def test_a_smooth_laws_density_is_close_and_has_no_notches(law):
    y, new = law.rvs((2, N), random_state=1)
    model, grid = fr.fit(y, rng=0), law.ppf(np.linspace(0.005, 0.995, 5000))
    assert model.logpdf(new).mean() > law.logpdf(new).mean() - 0.01
    assert np.abs(model.logpdf(grid) - law.logpdf(grid)).max() < 0.5
    assert np.abs(np.diff(model.logpdf(grid) - law.logpdf(grid))).max() < 0.05


def test_the_likelihood_given_x_is_near_the_truths():
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, (2 * N, 3))
    law = stats.norm(np.sin(2 * x[:, 0]) + x[:, 1], 0.5 + 0.2 * np.abs(x[:, 2]))
    y = law.rvs(random_state=rng)
    found = fr.fit(y[:N], x[:N], rng=0).logpdf(y[N:], x[N:], paired=True)
    assert found.mean() > law.logpdf(y)[N:].mean() - 0.03


@pytest.mark.parametrize("x", [None, X], ids=["alone", "given x"])
def test_rounded_measurements_and_copied_rows_are_no_point_masses(x):
    in_feet = (X + NORMAL).round(2) / 0.3048  # which hides their step
    for y, rows in ((in_feet, np.arange(N)), (NORMAL, np.arange(N) % 1000)):
        model = fr.fit(y[rows], None if x is None else x[rows], rng=0, steps=20)
        assert np.isin(model.sample(5000, None if x is None else [0], rng=0), y).mean() < 0.02


def test_a_frequency_table_is_its_rows():
    values, counts = np.array([0.5, 1.25, 7, 9.5]), np.array([400, 30, 5, 65])
    model = fr.fit(values, weights=counts, rng=0)
    np.testing.assert_allclose(np.exp(model.logpdf(values)), counts / 500)
    assert np.array_equal(model.ppf(model.cdf(values)), values)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("x", [None, CHANCE], ids=["alone", "given x"])
def test_weights_tilt_the_law(x, columns):
    y = np.column_stack([NORMAL, X][:columns])
    model = fr.fit(y, x, weights=np.exp(0.5 * NORMAL), rng=0, steps=200)
    assert np.ravel(model.mean(x if x is None else [0.5]))[0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("values", [[0, 1, 7], [1.5, 2.5, 7.25]])
def test_a_table_of_probabilities_is_followed(values):
    shares = [0.9, 0.09, 0.01]
    assert fr.fit(values, weights=shares).mean() == pytest.approx(np.dot(values, shares))


def test_no_draw_passes_a_timeout():
    y = np.minimum(np.random.default_rng(1).lognormal(0, 1.5, 3000), 30)
    model = fr.fit(y, rng=0)
    assert model.cdf(30) == 1
    assert model.quantile(0.9999) == 30
