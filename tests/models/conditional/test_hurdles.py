"""Point masses, separate branches and many labels are classes, whose chances follow x."""

import numpy as np
import pytest
from scipy import stats

import flatrank as fr

pd = pytest.importorskip("pandas")
R = np.random.default_rng
X = R(0).uniform(size=3000)


@pytest.mark.slow
def test_rare_claims_have_the_right_mean_and_sizes():
    x = R(1).uniform(size=(12_000, 2))
    y = (R(2).random(len(x)) < 0.08 * x[:, 0]) * R(3).lognormal(7, 1.3, len(x))
    model = fr.fit(y, x, rng=0)
    means, draws = model.mean(x[:2000]), model.sample(200, x[:2000], rng=0)
    assert means.mean() == pytest.approx(y.mean(), rel=0.12)
    assert means[x[:2000, 0] > 0.7].mean() > 3 * means[x[:2000, 0] < 0.3].mean()
    levels = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(*(np.quantile(v[v > 0], levels) for v in (draws, y)), rtol=0.15)


@pytest.mark.slow
def test_a_rate_weighted_by_its_exposure_keeps_its_risk_factor():
    x, exposure = R(1).uniform(size=(12_000, 2)), R(2).uniform(0.05, 1, 12_000)
    is_risky = x[:, 0] < 0.2
    rates = R(3).poisson(np.where(is_risky, 0.3, 0.1) * exposure) / exposure
    means = fr.fit(rates, x, weights=exposure, rng=0).mean(x[:3000])
    found = means[is_risky[:3000]].mean(), means[~is_risky[:3000]].mean()
    assert found == pytest.approx((0.3, 0.1), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("atom", [0, 3.0, 99])
def test_the_chance_of_a_point_mass_follows_x(atom):
    x = X[:1500]
    y = np.where(R(1).random(1500) < 0.1 + 0.4 * x, atom, R(2).gamma(3, size=1500))
    np.testing.assert_allclose(fr.fit(y, x, rng=0).pdf(atom, [0.0, 1]), [0.1, 0.5], atol=0.06)


NOISE, COIN = R(1).normal(size=3000), R(2).random(3000)
BRANCHES = {  # y, and whether a draw is between its branches
    "level": (10 * (COIN < 0.2 + 0.6 * X) + NOISE / 2, lambda d, x: abs(d - 5) < 3),
    "nearly decided": (
        20 * (1 / (1 + np.exp(12 - 24 * X)) > COIN) + 3 * X + NOISE / 3,
        lambda d, x: abs(d - 11.5) < 6,
    ),
    "rare": (100 * (COIN < 0.05) + NOISE, lambda d, x: abs(d - 50) < 44),
    "parallel": (30 * X + 8 * (COIN < 0.4) + NOISE / 2, lambda d, x: abs(d - 30 * x - 4) < 2),
    "three": (10 * np.floor(3 * COIN) + NOISE / 2, lambda d, x: abs(d % 10 - 5) < 3),
    "angle": ((20 * X + 15 * NOISE) % 360, lambda d, x: abs(d - 180) < 100),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BRANCHES)
def test_few_draws_fall_between_branches(name):
    y, is_between = BRANCHES[name]
    draws = fr.fit(y, X, rng=0).sample(20, X, rng=0)
    assert is_between(draws, X[:, None]).mean() < 0.005
    assert stats.ks_2samp(draws.ravel(), y).statistic < 0.02


MIXED = {
    "branches and zeros": np.where(COIN > 0.8, 0, 3 + BRANCHES["level"][0]),
    "mostly no change": R(3).integers(-9, 9, 3000) * (COIN < 0.3 * X),
    "a sentinel among counts": np.where(COIN < 0.1, -999, R(3).poisson(1 + 5 * X)),
    "yes or no": COIN < X,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXED)
def test_the_summaries_are_those_of_the_draws(name, tmp_path):
    y, x, levels = MIXED[name], [0.2, 0.9], np.linspace(0.01, 0.99, 30)
    fr.fit(y, X, rng=0, steps=300).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    draws, quantiles = model.sample(200_000, x, rng=0), model.quantile(levels, x)
    for row, own, values in zip(x, draws, quantiles, strict=True):
        below, through = (
            np.searchsorted(np.sort(own), values, s) / len(own) for s in ("left", "right")
        )
        assert (below < levels + 0.005).all()
        assert (through > levels - 0.005).all()
        np.testing.assert_allclose(model.cdf(values, [row])[0], through, atol=0.005)
        np.testing.assert_allclose(model.sf(values, [row])[0], 1 - through, atol=0.005)
        assert model.pdf(0, [row]) == pytest.approx(np.mean(own == 0), abs=0.005)
    np.testing.assert_allclose(model.mean(x), draws.mean(axis=1), atol=0.01 * np.std(y))
    assert model.check(y, X, rng=0).pvalue > 1e-3
    again = fr.fit(y, X, rng=0, steps=0, warm_start=model)
    np.testing.assert_allclose(again.mean(x), model.mean(x), atol=0.15 * np.std(y))


@pytest.mark.slow
def test_hundreds_of_classes_follow_x():
    kind = R(1).integers(200, size=4000)
    x = R(2).normal(size=(200, 6))[kind] + 0.1 * R(3).normal(size=(4000, 6))
    y = pd.Series([f"k{k}" for k in kind])
    drawn = fr.fit(y[:3000], x[:3000], rng=0).sample_frame(1, x[3000:], rng=0)
    assert np.mean(drawn.iloc[:, 0].to_numpy() == y[3000:].to_numpy()) > 0.9


@pytest.mark.parametrize("n", [20, 60])
def test_a_small_skewed_sample_has_a_sane_mean(n):
    for seed in range(12):
        y = R(seed).lognormal(0, 1.5, n)
        assert np.median(y) < fr.fit(y, rng=0).mean() < 1.6 * y.mean()


def test_mostly_zeros_are_plotted_as_actual_against_expected():
    pytest.importorskip("matplotlib")
    y = (COIN < 0.2 * X) * np.exp(NOISE)
    axes = fr.fit(y, X, rng=0).plot(y, X, rng=0).axes[0]
    assert axes.get_title() == "Actual against expected"
    assert np.mean(axes.containers[0].lines[0].get_ydata()) == pytest.approx(y.mean())
