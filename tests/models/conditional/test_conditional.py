import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import stats

import flatrank as fr

RNG = np.random.default_rng(0)
X, NEW_X = RNG.uniform(-2, 2, 1500), RNG.uniform(-2, 2, 2000)
QUICK = {"rng": 0, "steps": 150}


def changing_spread(x, rng):
    return np.sin(2 * x) + (0.1 + 0.25 * np.abs(x)) * rng.standard_normal(x.shape)


def two_branches(x, rng):
    return rng.choice([-1, 1], x.shape) * (1.5 + 0.5 * x) + 0.15 * rng.standard_normal(x.shape)


def pair(x, rng):
    """The two targets' correlation has the sign of x."""
    a, b = rng.standard_normal((2, *x.shape))
    return np.stack([x + a, 100 * (np.sign(x) * a + 0.3 * b)], axis=-1)


@cache
def fitted(law):
    return fr.fit(law(X, np.random.default_rng(1)), X, rng=0)


@pytest.mark.parametrize("law", [changing_spread, two_branches])
def test_draws_use_x_and_score_nearly_as_well_as_the_truth(law):
    rng, score = np.random.default_rng(2), fr.EnergyScore()
    y, draws = law(NEW_X, rng), fitted(law).sample(200, NEW_X, rng=0)
    truth = score(law(np.repeat(NEW_X[:, None], 200, axis=1), rng), y)
    assert score(draws, y) < 1.05 * truth
    assert score(rng.permutation(draws), y) > 1.1 * truth  # what ignoring x would score
    low, high = fitted(law).interval(0.9, NEW_X)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)


def test_two_branches_have_few_draws_between_them():
    draws = fitted(two_branches).sample(5000, [1], rng=0)
    assert (np.abs(draws) < 1).mean() < 0.08  # a normal: 0.38


@pytest.mark.slow
def test_several_targets_depend_on_each_other_as_x_says():
    model = fitted(pair)
    draws = model.sample(3000, [-1, 1], rng=0)
    assert [np.corrcoef(row.T)[0, 1] for row in draws] == pytest.approx([-0.96, 0.96], abs=0.1)
    np.testing.assert_allclose(model.mean([-1, 1])[:, 0], [-1, 1], atol=0.2)
    assert model.quantile([0.1, 0.5, 0.9], [0, 1]).shape == (2, 3, 2)
    medians = model.quantile(0.5, [0, 1])
    np.testing.assert_allclose(model.cdf(medians, [0, 1], paired=True), 0.5, atol=0.002)
    np.testing.assert_allclose(model.cdf(medians, [0, 1])[[0, 1], [0, 1]], 0.5, atol=0.002)


def test_summaries_agree_with_the_draws_and_quantiles_never_cross():
    model, x, levels = fitted(changing_spread), [-1.5, 0, 1, 50], np.linspace(0, 1, 201)
    quantiles, draws = model.quantile(levels, x), model.sample(40_000, x, rng=0)
    assert (np.diff(quantiles) >= 0).all()
    seen = (draws[:3, None] <= quantiles[:3, :, None]).mean(axis=2)
    np.testing.assert_allclose(seen, np.tile(levels, (3, 1)), atol=0.015)
    np.testing.assert_allclose(model.cdf(quantiles[1], x)[1], levels, atol=0.002)
    np.testing.assert_allclose(model.mean(x[:3]), draws[:3].mean(axis=1), atol=0.02)
    shapes = [model.quantile(0.5, x), model.cdf(0, x), model.interval(0.5, x)[0], model.mean(x)]
    assert [array.shape for array in shapes] == [(4,)] * 4


def test_check_tells_the_right_x_from_the_wrong():
    model, y = fitted(changing_spread), changing_spread(NEW_X[:500], np.random.default_rng(3))
    assert model.check(y, NEW_X[:500], rng=0).pvalue > 0.001
    assert model.check(y, -NEW_X[:500], rng=0).pvalue < 1e-9


def test_a_hundred_noisy_rows_do_as_well_as_a_straight_line():
    x = np.random.default_rng(0).standard_normal((1100, 8))
    y = x[:, :3].sum(axis=1) + np.random.default_rng(1).standard_normal(1100)
    draws = fr.fit(y[:100], x[:100], rng=0).sample(200, x[100:], rng=0)
    assert fr.EnergyScore()(draws, y[100:]) < 1.15 / np.sqrt(np.pi)  # the truth scores 1 / sqrt(pi)


def test_a_line_carries_on_past_the_data():
    y = 3 * X + 0.1 * np.random.default_rng(0).standard_normal(len(X))
    assert fr.fit(y, X, **QUICK).mean([4])[0] == pytest.approx(12, abs=0.5)


def test_point_masses_bounds_and_whole_numbers_follow_x():
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=len(X)) * (rng.random(len(X)) < stats.norm.cdf(X))
    draws = fr.fit(rain, X, rng=0).sample(5000, [-1, 1], rng=0)
    np.testing.assert_allclose((draws == 0).mean(axis=1), stats.norm.sf([-1, 1]), atol=0.08)
    assert draws.min() == 0
    counts = fr.fit(rng.binomial(9, stats.norm.cdf(X)), X, bounds=(0, 9), **QUICK)
    assert set(counts.sample(500, [-9, 0, 9], rng=0).ravel()) <= set(range(10))
    assert set(counts.quantile(np.linspace(0, 1, 99), [0]).ravel()) <= set(range(10))


def test_units_outliers_and_constant_columns_do_no_harm():
    y = changing_spread(X, np.random.default_rng(0))
    x = np.column_stack([1e9 + 1e-3 * X, np.full(len(X), 7.0)])
    x[0, 0], y[1] = 1e200, 1e12
    means = fr.fit(1e6 * y, x, rng=0, steps=400).mean(x[2:]) / 1e6
    assert np.abs(means - np.sin(2 * X[2:])).mean() < 0.08


@pytest.mark.parametrize("rows", [2, 3, 10])
def test_tiny_and_constant_data_give_a_model(rows):
    with pytest.warns(UserWarning, match="too few for intervals"):
        cubes, constant = (fr.fit(y, X[:rows], **QUICK) for y in (X[:rows] ** 3, rows * [2.5]))
    assert np.isfinite(cubes.sample(9, X[:4], rng=0)).all()
    assert (constant.sample(9, X[:4], rng=0) == 2.5).all()


@pytest.fixture(scope="module")
def shops():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    kind = rng.choice(["$a$", "b", "c"], 600)
    x = pd.DataFrame(
        {"size": X[:600], "kind": kind, "floor": pd.Categorical(rng.integers(3, size=600))}
    )
    y = x["size"] + 5 * (kind == "b") + 3 * (x["floor"] == 1) + 0.1 * rng.standard_normal(600)
    return fr.fit(y.rename("sales"), x, **QUICK), x, y


def test_categories_are_learned_and_matched_by_label(shops):
    model, x, y = shops
    assert np.abs(model.mean(x) - y).mean() < 0.12
    one = x[x["kind"] == "b"].head(1)
    recoded = one.astype({"kind": "category", "floor": float})[["floor", "size", "kind"]]
    assert model.mean(recoded) == pytest.approx(model.mean(x)[one.index[0]], abs=1e-5)


def test_wrong_columns_and_levels_are_never_silent(shops):
    model, x, _ = shops
    with pytest.raises(ValueError, match=r"x has the columns \['area'"):
        model.mean(x.rename(columns={"size": "area"}))
    with pytest.raises(TypeError, match="x must be a DataFrame"):
        model.mean(np.ones((2, 3)))
    with pytest.raises(TypeError, match="'size' must hold real numbers, not text"):
        model.mean(x.assign(size="1"))
    with pytest.warns(UserWarning, match="did not see, such as 'z'"):
        assert np.isfinite(model.mean(x.assign(kind="z"))).all()


def test_a_saved_or_pickled_model_is_the_same_model(shops, tmp_path):
    model, x, _ = shops
    model.save(tmp_path / "model")
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.sample(5, x, rng=0), model.sample(5, x, rng=0))
        assert copy.columns == ("sales",)


def test_plot_shows_intervals_against_the_data(shops):
    pytest.importorskip("matplotlib").use("Agg")
    model, x, y = shops
    axes = model.plot(y, x, rng=0).axes[0]
    assert (axes.get_ylabel(), len(axes.collections[0].get_segments())) == ("sales", len(y))


def test_threads_change_nothing():
    y = changing_spread(X, np.random.default_rng(4))
    one, other = (fr.fit(y, X, rng=0, steps=20, threads=threads) for threads in (1, 7))
    with ThreadPoolExecutor(8) as pool:
        draws = list(pool.map(lambda seed: other.sample(9, X, rng=seed), range(8)))
    assert all(np.array_equal(d, one.sample(9, X, rng=seed)) for seed, d in enumerate(draws))


def test_training_stops_early_when_x_tells_nothing():
    assert (
        len(fr.fit(np.random.default_rng(4).standard_normal(len(X)), X, rng=0, steps=5000).history)
        < 2500
    )


@pytest.mark.slow
def test_overrides_warm_starts_and_ctrl_c_keep_what_was_learned():
    y, truth = changing_spread(X, np.random.default_rng(4)), np.sin(2 * NEW_X)

    def interrupt(so_far):
        if so_far.nit == 100:
            raise KeyboardInterrupt

    own = fr.fit(
        y, X, net=fr.MLP([3, 32, 1]), loss=fr.EnergyScore(), draws=4, noise=stats.t(5), rng=0
    )
    warm = fr.fit(y, X, rng=0, warm_start=fitted(changing_spread), steps=0)
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        cut_short = fr.fit(y, X, rng=0, callback=interrupt)
    for model in (own, warm, cut_short):
        assert np.abs(model.mean(NEW_X) - truth).mean() < 0.12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.fit(X, X[1:]), "x has 1499 rows, but y has 1500"),
        (lambda: fr.fit([1], [1]), "at least 2"),
        (lambda: fr.fit(X, np.where(X > 0, np.inf, X)), r"x has \d+ infinite"),
        (lambda: fr.fit(X, np.where(X > 0, np.nan, X), draws=3), r"x has \d+ NaN"),
        (lambda: fr.fit(X, X, weights=X), r"weights has \d+ negative"),
        (lambda: fr.fit(X, X, groups=[1, 2]), r"groups must have shape \(1500,\)"),
        (lambda: fr.fit(X, X, groups=0 * X), "y has 1 group"),
        (lambda: fr.fit(X, X, net=fr.MLP([1, 1])), "one for noise"),
        (lambda: fr.fit(X, X, loss=fr.PooledRankLoss()), "pooled"),
        (lambda: fr.fit(X, X, grow_k=True), "grow_k cannot go with x"),
        (lambda: fr.fit(X, warm_start=fitted(changing_spread)), "warm_start needs x"),
        (lambda: fitted(changing_spread).sample(5), "needs x"),
        (lambda: fitted(changing_spread).mean(np.ones((3, 2))), "x has 2 columns"),
        (lambda: fitted(changing_spread).check(X, X[1:]), "x has 1499 rows"),
        (lambda: fitted(changing_spread).cdf([0], X, paired=True), "but v has 1"),
        (lambda: fitted(pair).cdf(0, X), "last axis of 2"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("kind", ["amounts", "counts", "rare events"])
@pytest.mark.slow
def test_zero_inflated_data_keep_their_share_of_zeros_and_their_mean(kind):
    rng = np.random.default_rng(0)
    wet, x = rng.random(len(X)) < 0.3, np.column_stack([X, rng.random(len(X))])
    y = {
        "amounts": wet * rng.exponential(np.exp(X / 2)),
        "counts": wet * rng.poisson(np.exp(1 + X / 2)),
        "rare events": rng.logistic(X - 3.5) > 0,
    }[kind]
    draws = fr.fit(y, x, rng=0).sample(100, x, rng=0)
    assert (draws == 0).mean() == pytest.approx((y == 0).mean(), abs=0.04)
    assert draws.mean() == pytest.approx(y.mean(), rel=0.2, abs=0.02)


def test_a_line_through_skewed_inputs_stays_straight():
    x = np.random.default_rng(1).lognormal(0, 1.5, 400)
    model = fr.fit(3 * x + np.random.default_rng(2).standard_normal(400), x, **QUICK)
    far = x.max() * np.array([1, 1.5])
    np.testing.assert_allclose(model.mean(far), 3 * far, rtol=0.1)


@pytest.mark.slow
def test_heavy_tailed_noise_keeps_its_tails():
    x = np.random.default_rng(0).standard_normal(8000)
    model = fr.fit(x + stats.t(2).rvs(8000, random_state=0), x, rng=0, steps=500)
    ratios = model.quantile([0.99, 0.999], [0])[0] / stats.t(2).ppf([0.99, 0.999])
    assert (np.abs(np.log2(ratios)) < [0.5, 1]).all()


def test_a_diverging_fit_warns():
    with pytest.warns(fr.TrainingWarning, match="the fit is poor"):
        fr.fit(changing_spread(X, np.random.default_rng(4)), X, learning_rate=1e3, **QUICK)


def test_tables_are_never_silently_misread():
    pd = pytest.importorskip("pandas")
    y = pd.DataFrame(pair(X, np.random.default_rng(4)), columns=["a", "b"])
    x = pd.DataFrame({"x": X})
    model, v = fr.fit(y, x, rng=0, steps=1), y[:3]
    assert np.array_equal(model.cdf(v, x[:2]), model.cdf(v[["b", "a"]], x[:2]))
    with pytest.raises(ValueError, match="same index in different orders"):
        fr.fit(y.sort_values("a"), x)
    with pytest.raises(TypeError, match="mixes numbers with text such as '\\?'"):
        fr.fit(y, x.astype(object).where(x < 1.9, "?"))
    with pytest.raises(TypeError, match="holds numbers as text"):
        fr.fit(y, x.astype(str), steps=0)
