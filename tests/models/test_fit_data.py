"""Awkward data: units, ties, bounds, whole numbers, relations and outliers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import flatrank as fr
from support import mixture

RNG = np.random.default_rng(0)
NORMAL, EXPONENTIAL = RNG.standard_normal(2000), RNG.exponential(3, 2000)
COUNTS = RNG.poisson(2, 2000)


def draws_from(y, size=20_000, **options):
    return fr.fit(y, rng=0, **options).sample(size, rng=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e8), (1e-200, 0), (1e200, 0)]
)
@pytest.mark.parametrize("dimensions", [1, 2])
def test_other_units_give_the_same_fit(factor, shift, dimensions):
    y = mixture(1000).reshape(-1, dimensions) + 1.5
    moved = (draws_from(factor * y + shift, 2000) - shift) / factor
    np.testing.assert_allclose(moved, draws_from(y, 2000), atol=1e-4 if dimensions == 1 else 0.02)


def test_a_column_gives_the_same_fit_in_its_own_shape():
    column = draws_from(NORMAL[:, None], 50)
    assert column.shape == (50, 1)
    assert np.array_equal(column[:, 0], draws_from(NORMAL, 50))


@pytest.mark.parametrize("value", [0, 3, -2.7, 1e300])
@pytest.mark.parametrize("shape", [(1,), (2,), (100,), (50, 3)])
def test_constant_data_are_reproduced(value, shape):
    assert (draws_from(np.full(shape, value), 1000) == value).all()


def test_constant_and_related_columns_are_reproduced():
    a, b = NORMAL[:500], EXPONENTIAL[:500]
    draws = draws_from(np.column_stack([np.full(500, 0.1), a, 2 * a, b, 5 + a - 3 * b])).T
    assert (draws[0] == 0.1).all()
    np.testing.assert_allclose(draws[2], 2 * draws[1], atol=1e-9)
    np.testing.assert_allclose(draws[4], 5 + draws[1] - 3 * draws[3], atol=1e-9)
    assert stats.ks_2samp(draws[3], b).statistic < 0.04


def test_a_given_net_copes_with_constant_and_related_columns():
    y = np.column_stack([np.full(300, 0.1), NORMAL[:300], 2 * NORMAL[:300]])
    draws = draws_from(y, net=fr.MLP([3, 16, 3]), steps=300).T
    assert (draws[0] == 0.1).all()
    assert np.median(np.abs(draws[2] - 2 * draws[1])) < 1e-3


@pytest.mark.parametrize("share", [0.1, 0.6, 0.97])
@pytest.mark.parametrize(
    ("value", "rest"),
    [(0, EXPONENTIAL), (0.25, NORMAL), (9.5, NORMAL), (0, (100 * EXPONENTIAL).round() + 1)],
    ids=["at the bound", "inside", "outside", "among whole numbers"],
)
def test_a_point_mass_is_drawn_as_often_as_it_was_seen(value, rest, share):
    y = np.where(np.arange(len(rest)) < share * len(rest), value, rest)
    model = fr.fit(y, rng=0)
    draws = model.sample(50_000, rng=0)
    assert (draws == value).mean() == pytest.approx(share, abs=0.015)
    assert model.cdf(value) - model.cdf(value - 1e-9) == pytest.approx(share, abs=0.015)
    assert stats.ks_2samp(draws, y).statistic < 0.02
    assert draws.min() >= 0 or y.min() < 0


@pytest.mark.parametrize("values", [[0, 1], [0.1, 0.5, 7.25], [-3, 10, 1000]])
def test_data_with_few_values_give_only_those(values):
    y = np.random.default_rng(0).choice(values, 600)
    found, counts = np.unique(draws_from(y), return_counts=True)
    assert list(found) == values
    np.testing.assert_allclose(counts / counts.sum(), [(y == v).mean() for v in values], atol=0.025)


def test_counts_stay_counts_unless_told_otherwise():
    draws = draws_from(COUNTS)
    assert np.array_equal(draws, np.abs(draws).round())
    assert stats.ks_2samp(draws, COUNTS).statistic < 0.02
    smooth = draws_from(COUNTS + 5, whole_numbers=False)
    assert not (smooth == smooth.round()).any()
    assert smooth.mean() == pytest.approx(COUNTS.mean() + 5, abs=0.05)


def test_amounts_stay_non_negative_unless_told_otherwise():
    y = np.abs(NORMAL[:200] + 2.5)
    assert fr.fit(y, rng=0).cdf(-1e-300) == 0
    assert draws_from(y, 100_000).min() >= 0
    assert draws_from(y, 100_000, bounds=(None, None)).min() < 0


def test_bounds_hold_without_piling_draws_on_them():
    y = np.append(stats.beta(2, 3).rvs(300, random_state=0), [0, 1])
    draws = draws_from(y, 100_000, bounds=(0, 1))
    assert 0 <= draws.min() < draws.max() <= 1
    assert np.isin(draws, [0, 1]).mean() < 0.005


@pytest.mark.slow
def test_mixed_columns_keep_their_kinds_and_their_dependence():
    pd = pytest.importorskip("pandas")
    wet = NORMAL > 0
    table = pd.DataFrame(
        {"wet": wet, "rain": wet * EXPONENTIAL, "count": COUNTS, "share": stats.norm.cdf(NORMAL)}
    )
    models = [fr.fit(table, rng=seed, bounds={"share": (0, 1)}) for seed in range(3)]
    wet, rain, count, share = np.vstack([model.sample(20_000, rng=0) for model in models]).T
    assert models[0].columns == ("wet", "rain", "count", "share")
    assert set(wet) == {0, 1}
    assert ((rain > 0) == wet).mean() > 0.95
    assert np.array_equal(count, np.abs(count).round())
    assert 0 <= share.min() < share.max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("outlier", [1e12, -1e12, 1e300])
@pytest.mark.parametrize("dimensions", [1, 2])
def test_an_outlier_leaves_the_bulk_alone(outlier, dimensions):
    clean = NORMAL.reshape(-1, dimensions)
    draws = draws_from(np.vstack([clean, np.full(dimensions, outlier)]))
    for column, expected in zip(draws.T, clean.T, strict=True):
        assert stats.ks_2samp(column, expected).statistic < 0.03
        assert np.abs(np.quantile(column, [0.001, 0.999])).max() < 5


VALUES = st.one_of(
    st.integers(-3, 3), st.floats(-1e6, 1e6, width=32), st.sampled_from([0.1, 1e-30, 1e15, 1e100])
)


@pytest.mark.filterwarnings("ignore:the fit is poor")
@given(st.lists(VALUES, min_size=1, max_size=60), st.sampled_from([1, 1, 2]))
def test_any_small_sample_gives_a_sound_model(values, dimensions):
    y = np.resize(np.array(values, float), (len(values), dimensions))
    model = fr.fit(y, rng=0, steps=None if dimensions == 1 else 5)
    draws = model.sample(500, rng=0)
    assert np.isfinite(draws).all()
    assert ((draws.min(axis=0) >= 0) | (y.min(axis=0) < 0)).all()
    if dimensions == 1:
        levels = np.linspace(0.01, 0.99, 50)
        quantiles = model.quantile(levels)
        assert (np.diff(quantiles) >= 0).all()
        assert (np.diff(model.cdf(np.sort(draws[:, 0]))) >= 0).all()
        assert (model.pdf(quantiles) >= 0).all()


def test_the_cdf_rises_to_one_past_a_lone_far_value():
    model = fr.fit([0] * 8 + [1, 1, -1, -1, 145_981], rng=0)
    assert model.cdf([1, 2e5]) == pytest.approx([12 / 13, 1], abs=0.05)


@pytest.mark.parametrize("side", [1, -1])
def test_a_small_distant_mode_stays_where_it_is(side):
    y = side * np.append(NORMAL[:980], 100 + NORMAL[980:1000])
    draws = side * draws_from(y)
    assert np.median(draws[draws > 50]) == pytest.approx(100, abs=2)


def test_shares_still_sum_to_one():
    draws = draws_from(np.random.default_rng(0).dirichlet([0.5] * 3, 1000), steps=100)
    np.testing.assert_allclose(draws.sum(axis=1), 1, atol=1e-4)
    assert draws.min() >= 0
