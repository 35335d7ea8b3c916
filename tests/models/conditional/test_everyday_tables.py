"""x as people really have it, and what a conditional model must get right on it."""

import datetime
import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import flatrank as fr
from support import run_python

pytestmark = pytest.mark.slow
pd = pytest.importorskip("pandas")
QUICK = {"rng": 0, "steps": 300}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def mixed():
    rng, n = np.random.default_rng(0), 900
    x = pd.DataFrame(
        {
            "when": pd.date_range("2024-01-01", periods=n, freq="7h", tz="Europe/Paris"),
            "size": np.where(rng.random(n) < 0.2, np.nan, rng.standard_normal(n)),
            "kind": rng.choice(np.array(["a", "$b$", None], object), n),
            "flag": pd.array(rng.choice([True, False, None], n), "boolean"),
        }
    )
    signal = 2.0 * (x["when"].dt.day_of_week == 2) + x["size"].fillna(4) + 3 * x["kind"].isna()
    signal += 2.0 * x["flag"].fillna(False).to_numpy(float)
    return fr.fit(signal + 0.2 * rng.standard_normal(n), x, **QUICK), x, signal.to_numpy()


def test_dates_gaps_text_and_bool_are_all_used(mixed):
    model, x, signal = mixed
    assert np.std(model.mean(x) - signal) < 0.12


@pytest.mark.parametrize("library", ["polars", "pyarrow", "pandas"])
def test_every_library_is_read_by_name_with_spare_columns_and_other_zones(mixed, library):
    model, x, _ = mixed
    pytest.importorskip("pyarrow")
    moved = x.assign(when=x["when"].dt.tz_convert("Asia/Tokyo"), note=[[1]] * len(x)).iloc[:, ::-1]
    module = pytest.importorskip(library)
    convert = {"polars": "from_pandas", "pyarrow": "table", "pandas": "DataFrame"}[library]
    assert np.array_equal(model.mean(getattr(module, convert)(moved)), model.mean(x))


def test_a_model_of_a_mixed_table_survives_a_file_and_a_pickle(mixed, tmp_path):
    model, x, _ = mixed
    model.save(tmp_path / "model")
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.sample(3, x, rng=0), model.sample(3, x, rng=0))


def test_a_column_of_another_kind_is_named(mixed):
    model, x, _ = mixed
    with pytest.raises(TypeError, match="'when' must hold dates"):
        model.mean(x.assign(when="2024-01-01"))
    with pytest.raises(TypeError, match="'size' must hold real numbers, not dates"):
        model.mean(x.assign(size=datetime.date(2024, 1, 1)))


def test_any_kind_of_gap_in_an_array_is_the_same_gap(rng):
    x, y = rng.standard_normal((50, 2)), rng.standard_normal(50)
    forms = [
        np.ma.masked_greater(x, 1),
        *(np.where(x > 1, gap, x) for gap in (np.nan, None, pd.NA)),
    ]
    first, *others = (fr.fit(y, form, rng=0, steps=5).mean(form) for form in forms)
    assert all(np.array_equal(first, other) for other in others)


def test_thousands_of_levels_each_get_their_effect(rng):
    effects, codes = rng.standard_normal(2000), rng.integers(2000, size=10_000)
    x = pd.DataFrame({"id": codes.astype(str)})
    model = fr.fit(effects[codes] + rng.standard_normal(len(x)), x, **QUICK)
    assert np.std(model.mean(x[:2000]) - effects[codes[:2000]]) < 0.45  # the best is 0.41
    assert abs(model.mean(pd.DataFrame({"id": ["new"]}))[0]) < 0.15


def test_a_rare_outcome_has_its_rate_and_follows_x(rng):
    x = rng.standard_normal((6000, 2))
    y = rng.random(6000) < expit(1.2 * x[:, 1] - 5)
    model = fr.fit(y, x, rng=0)
    low, high = model.mean([[0, -1.5], [0, 1.5]])
    assert model.mean(x).mean() == pytest.approx(y.mean(), rel=0.2)
    assert high > 5 * low


def test_only_a_bound_that_rows_touch_has_mass(rng):
    y = rng.uniform(0, 1, 2000)
    y[:20] = 0
    x = y + 0.2 * rng.standard_normal(2000)
    draws = fr.fit(y, x, bounds=(0, 1), **QUICK).sample(100, x, rng=0)
    assert (draws.max() < 1, 0.005 < np.mean(draws == 0) < 0.02) == (True, True)


def test_heavy_tailed_amounts_keep_their_mean_and_their_far_quantiles(rng):
    x, levels = rng.standard_normal(8000), np.array([0.99, 0.9999])
    y = np.exp(0.5 * x + 1.5 * rng.standard_normal(8000))
    model = fr.fit(y, x, rng=0)
    assert model.mean([0])[0] == pytest.approx(np.exp(1.5**2 / 2), rel=0.15)
    ratios = model.quantile(levels, [0])[0] / stats.lognorm(1.5).ppf(levels)
    assert (np.abs(np.log(ratios)) < np.log([1.3, 2.5])).all()


@pytest.mark.parametrize("kind", ["copies", "groups"])
def test_intervals_hold_for_new_subjects(rng, kind):
    x, subjects = rng.standard_normal((2200, 6)), np.arange(200).repeat(3)
    y = x[:, 0] + rng.standard_normal(2200)
    options = {"groups": [f"no. {s}" for s in subjects]} if kind == "groups" else {}
    blur = 0.01 * rng.standard_normal(600) * (kind == "groups")
    low, high = fr.fit(y[subjects] + blur, x[subjects], rng=0, **options).interval(0.9, x[200:])
    assert 0.85 < np.mean((low < y[200:]) & (y[200:] < high)) < 0.96


def test_columns_that_do_not_matter_do_little_harm(rng):
    x = rng.standard_normal((2500, 150))
    signal = x[:, 7] * x[:, 90] + np.abs(x[:, 40])
    model = fr.fit(signal[:1500] + 0.3 * rng.standard_normal(1500), x[:1500], rng=0)
    assert np.std(model.mean(x[1500:]) - signal[1500:]) < 0.25


def test_a_faint_signal_in_collinear_columns_is_found(rng):
    sources = rng.standard_normal((400, 6)) * np.geomspace(1, 1e-3, 6)
    x, signal = sources @ rng.standard_normal((6, 60)), 1e3 * sources[:, -1]
    model = fr.fit(signal[:200] + 0.05 * rng.standard_normal(200), x[:200], **QUICK)
    assert np.std(model.mean(x[200:]) - signal[200:]) < 0.03


def test_the_regressor_takes_text_gaps_weights_and_sparse_input(mixed):
    pytest.importorskip("sklearn")
    from scipy.sparse import csr_array

    from flatrank.sklearn import RankRegressor

    _, x, signal = mixed
    estimator = RankRegressor(steps=200, random_state=0)
    assert estimator.fit(x, signal, sample_weight=1 + x.index % 2).score(x, signal) > 0.98
    numbers = np.maximum(x[["size"]].fillna(0).to_numpy(), 0)
    dense, sparse = (estimator.fit(a, signal).predict(a) for a in (numbers, csr_array(numbers)))
    assert np.array_equal(dense, sparse)


def test_a_million_rows_need_under_a_gigabyte():
    output = run_python("""
        import resource, sys, numpy as np, flatrank as fr
        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        x = np.random.default_rng(0).standard_normal((1_000_000, 20))
        y = x[:, 0] + np.random.default_rng(1).standard_normal(len(x))
        before = peak()
        print(fr.fit(y, x, rng=0, steps=50).mean(np.ones((1, 20)))[0], peak() - before)
    """)
    mean, growth = map(float, output.split())
    assert (mean, growth < 1e9) == (pytest.approx(1, abs=0.1), True)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_large_amounts_among_zeros_give_no_wild_mean(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.5, (3000, 10))
    y = np.where(rng.random(3000) < 0.007, rng.gamma(4, 5, 3000), 0)
    means = fr.fit(y, x, rng=0).mean(x)
    assert means.max() < y.max()
    assert means.mean() == pytest.approx(y.mean(), rel=0.6)


def test_a_whole_number_at_a_bound_is_as_rare_as_in_the_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    early = (x > 0.5) & (rng.random(3000) < 0.5)
    y = np.where(early, rng.uniform(0, 4000, 3000), rng.normal(4500, 300, 3000)).round()
    y[x.argmax()] = 0
    assert fr.fit(y, x, rng=0).cdf(0, x).mean() < 0.001


def test_values_between_zero_and_the_least_amount_have_a_density():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    y = (rng.random(800) < 0.7) * rng.gamma(1.5, 100, 800)
    assert np.isfinite(fr.fit(y, x, rng=0).logpdf(y[y > 0].min() / 3, x[:5])).all()


def test_one_row_that_fills_half_of_the_table_is_learned_and_not_held_out_whole(rng):
    x = rng.standard_normal((1500, 3))
    y = x[:, 0] + rng.standard_normal(1500) + 3
    x[:700], y[:700] = 0, 0
    zeros = fr.fit(y, x, rng=0).sample(200, x, rng=1) == 0
    assert zeros[:700].mean() > 0.9
    assert zeros[700:].mean() < 0.05


def test_a_skewed_targets_density_and_crps_are_near_the_truths(rng):
    x = rng.uniform(0, 2, 5000)
    y = 50 * np.exp(x + 0.5 * rng.standard_normal(5000))
    model, truth = fr.fit(y[:4000], x[:4000], rng=0), stats.lognorm(0.5, 0, 50 * np.exp(x[4000:]))
    found = model.logpdf(y[4000:], x[4000:], paired=True).mean()
    assert found == pytest.approx(truth.logpdf(y[4000:]).mean(), abs=0.03)
    one, other = truth.rvs((2, 200, 1000), rng)
    expected = np.abs(one - y[4000:]).mean() - np.abs(one - other).mean() / 2
    assert model.crps(y[4000:], x[4000:]).mean() == pytest.approx(expected, rel=0.03)


def test_weights_decide_between_two_trends(rng):
    x, rises = rng.uniform(-1, 1, 3000), rng.random(3000) < 0.5
    y = np.where(rises, x, -x) + 0.1 * rng.standard_normal(3000)
    model = fr.fit(y, x, weights=np.where(rises, 9.5, 0.5), rng=0)
    np.testing.assert_allclose(model.mean([-0.8, 0.8]), [-0.72, 0.72], atol=0.08)


def test_a_dict_is_named_as_the_cause(rng):
    with pytest.raises(TypeError, match="dict"):
        fr.fit(rng.random(50), {"a": rng.random(50)})
