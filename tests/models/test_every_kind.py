"""Awkward data, labels, threads and Ctrl-C, for the models with x and for forecasters too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flatrank as fr
from entries import PAIRS, SERIES, Y, conditional, fit_series, forecaster, model, regressor
from support import assert_same_bits

RNG = np.random.default_rng(0)
X, NOISE, UNIFORM = RNG.uniform(-2, 2, 300), RNG.standard_normal(300), RNG.random(300)
LONG = RNG.standard_normal(2000)
QUICK = {"rng": 0, "steps": 8}


def given_x(y, x=X, **options):
    return fr.fit(y, x, **QUICK | options).sample(40, x[:100], rng=0)


def ahead(y, x=X, **options):
    fitted = fr.fit_forecaster(y, 4, x=x, lags=3, **QUICK | options)
    return fitted.sample(1000, y, rng=0, x=x[:4])


kinds = pytest.mark.parametrize("draws_from", [given_x, ahead])


@pytest.mark.slow
@kinds
def test_other_units_of_y_and_x_give_the_same_fit(draws_from):
    expected = draws_from(X + NOISE, bounds=(None, None))
    for factor, shift in [(1e-6, 0), (1e6, 0), (1, 1e8), (1e-200, 0), (1e200, 0)]:
        draws = draws_from(factor * (X + NOISE) + shift, factor * X + shift, bounds=(None, None))
        np.testing.assert_allclose((draws - shift) / factor, expected, atol=1e-4)


@kinds
def test_a_column_gives_the_same_fit_in_its_own_shape(draws_from):
    assert_same_bits([draws_from(NOISE[:, None], X[:, None])], [draws_from(NOISE)[..., None]])


@kinds
@pytest.mark.parametrize("value", [0.1, 1e300])
def test_constant_and_related_columns_are_reproduced(draws_from, value):
    draws = draws_from(np.column_stack([NOISE, 2 * NOISE, np.full(300, value)]))
    np.testing.assert_allclose(draws[..., 1], 2 * draws[..., 0], atol=1e-9)
    assert (draws[..., 2] == value).all()


@pytest.mark.slow
@kinds
@pytest.mark.parametrize(
    ("value", "rest"),
    [(0.25, LONG), (9.5, np.exp(LONG / 2)), (0, (100 * LONG).round())],
    ids=["inside", "outside", "among whole numbers"],
)
def test_a_value_that_most_rows_have_is_drawn_as_often(draws_from, value, rest):
    x, chance = np.random.default_rng(1).random((2, len(rest)))
    y = np.where(chance < 0.6, value, rest)
    assert (draws_from(y, x, steps=100) == value).mean() == pytest.approx(
        (y == value).mean(), abs=0.1
    )


@kinds
def test_counts_stay_counts_unless_told_otherwise(draws_from):
    counts = np.random.default_rng(0).poisson(1, 300)
    draws, free = draws_from(counts), draws_from(counts, whole_numbers=False, bounds=(None, None))
    assert np.array_equal(draws, np.abs(draws).round())
    assert free.min() < 0
    assert not (free == free.round()).any()


@pytest.mark.parametrize("loss", [fr.RankLoss(), fr.PooledRankLoss(4)], ids=["rank", "pooled"])
def test_a_loss_ignores_units_and_how_far_out_an_outlier_is(loss):
    samples = NOISE if loss._criterion().traits.pooled else np.column_stack([NOISE, X])
    expected = loss(samples, np.append(X[1:], 100), 0)
    for factor, shift, outlier in [(1e-6, 0, 100), (1e6, 0, 100), (1, 1e8, 100), (1, 0, 1e12)]:
        y = factor * np.append(X[1:], outlier) + shift
        assert loss(factor * samples + shift, y, 0) == pytest.approx(expected, rel=1e-5)


@pytest.fixture
def table():
    pd = pytest.importorskip("pandas")
    return pd.DataFrame({"a": NOISE, "cost $ per $": 10 + X, "x": UNIFORM})


def test_rows_in_another_order_are_refused_everywhere(table):
    y, x = table["a"], table[["x"]]
    fitted, shuffled = fr.fit(y, x, **QUICK), x[::-1]
    for call in (
        lambda: fitted.check(y, shuffled),
        lambda: fitted.cdf(y, shuffled, paired=True),
        lambda: fit_series(y, shuffled),
        lambda: fit_series({"shop": y}, {"shop": shuffled}),
        lambda: fit_series(y, x).backtest(y, 200, x=shuffled),
    ):
        with pytest.raises(ValueError, match="same index in different orders"):
            call()


@pytest.mark.slow
def test_columns_in_another_order_are_matched_and_other_names_refused(table):
    y, x, options = table[["a", "cost $ per $"]], table[["x"]], {"bounds": {"a": (-9, 9)}}
    fitted, lagged, estimator = fr.fit(y, x, **QUICK), fit_series(y, y), regressor(**options)
    estimator.fit(x, y)
    from flatrank.sklearn import crps_scorer

    for call in (
        lambda t: fitted.cdf(t.iloc[0], x[:2]),
        lambda t: fitted.cdf(t[:2], x[:2], paired=True),
        lambda t: fitted.check(t, x, rng=0).counts,
        lambda t: lagged.sample(2, y, 0, x=t[: len(Y)]),
        lambda t: lagged.backtest(t + 1, 290, 0, x=y, size=2).scores,
        lambda t: crps_scorer(estimator, x[:9], t[:9]),
    ):
        assert np.array_equal(call(y.iloc[:, ::-1]), call(y))
        with pytest.raises(ValueError, match=r"has the columns \['b'"):
            call(y.rename(columns={"a": "b"}))
    with pytest.raises(ValueError, match="feature names should match"):
        regressor().fit(y, UNIFORM).predict(y.iloc[:, ::-1])


def test_several_series_may_mix_tables_and_arrays_but_a_cell_cannot_hold_a_list(table):
    x = table[["x"]]
    mixed, plain = (fit_series([NOISE, X], tables) for tables in ([x, UNIFORM], [UNIFORM] * 2))
    assert np.array_equal(mixed.sample(2, X, 0, x=Y), plain.sample(2, X, 0, x=Y))
    with pytest.raises(TypeError, match="x column 'x' must hold numbers or labels"):
        fr.fit(NOISE, x.map(lambda value: [value]))


def test_python_threads_get_the_serial_results():
    def results(seed):
        return (
            model().quantile(seed / 16),
            conditional().quantile(seed / 16, PAIRS),
            conditional().check(Y, PAIRS, seed).counts,
            forecaster().sample(20, SERIES, seed, x=Y),
        )

    with ThreadPoolExecutor(8) as pool:
        for seed, found in enumerate(list(pool.map(results, range(16)))):
            assert_same_bits(found, results(seed))


def test_a_forecaster_has_the_same_bits_on_any_number_of_threads():
    serial, *others = (ahead(NOISE, threads=threads) for threads in (1, 2, 7))
    assert_same_bits(others, [serial] * 2)


def interrupt(*_):
    raise KeyboardInterrupt


@kinds
@pytest.mark.parametrize("when", ["in training", "after it"])
def test_ctrl_c_keeps_what_was_learned(draws_from, when, monkeypatch):
    if when == "after it":
        monkeypatch.setattr("flatrank._fitting.regression.ensemble.Ensemble._check", interrupt)
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        draws = draws_from(X + 0.1 * NOISE, callback=interrupt if when == "in training" else None)
    np.testing.assert_allclose(draws.mean(axis=1), X[: len(draws)], atol=0.2)


def test_ctrl_c_while_a_fit_is_judged_keeps_it(monkeypatch):
    expected = fr.fit(NOISE, **QUICK).theta
    monkeypatch.setattr("flatrank._fitting.generator.fitting._distance", interrupt)
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        assert np.array_equal(fr.fit(NOISE, **QUICK).theta, expected)
