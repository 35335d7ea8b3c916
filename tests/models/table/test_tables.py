"""Joint draws of tables: each column's own law, exact relations, and mixed frames."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree

import flatrank as fr

pd = pytest.importorskip("pandas")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draws_from(y, size=10_000, **options):
    return fr.fit(y, rng=0, **options).sample(size, rng=1)


def assert_own_laws(draws, y, distance=0.04):
    assert stats.ks_2samp(draws, y).statistic.max() < distance


@cache
def customers(n=1500):
    rng = np.random.default_rng(0)
    plan = rng.choice(["free", "team", "cost $ per $"], n, p=[0.6, 0.3, 0.1])
    joined = pd.Series(rng.choice(pd.bdate_range("2023", "2025"), n))
    return pd.DataFrame(
        {
            "plan": pd.Categorical(plan, ["team", "unused", "free", "cost $ per $"], ordered=True),
            "paid": np.where(plan == "free", 0, rng.gamma(5, 10, n)).astype("float32"),
            "seats": (1 + rng.poisson(8 * (plan == "team"))).astype("int16"),
            "active": rng.random(n) < 0.7,
            "joined": joined,
            "left": (joined + pd.to_timedelta(rng.poisson(3, n), "D")).mask(rng.random(n) < 0.5),
            "rating": np.where(plan == "team", np.nan, rng.normal(size=n)),
            "note": pd.Series(rng.choice(["01", "x", None], n), dtype=object),
        }
    )


@cache
def fitted():
    return fr.fit(customers(), rng=0)


def test_one_hot_columns_sum_to_one_and_keep_their_shares(rng):
    y = np.eye(5)[rng.choice(5, 1500, p=[0.02, 0.5, 0.3, 0.17, 0.01])]
    draws = draws_from(y)
    assert (draws.sum(axis=1) == 1).all()
    np.testing.assert_allclose(draws.mean(axis=0), y.mean(axis=0), rtol=0.1, atol=0.005)


@pytest.mark.parametrize("concentration", [0.5, 4])
def test_shares_add_up_and_keep_their_laws(rng, concentration):
    y = rng.dirichlet(concentration * np.array([1, 2, 1, 3]), 2000)
    draws = draws_from(y)
    np.testing.assert_allclose(draws.sum(axis=1), 1, atol=1e-9)
    assert draws.min() >= 0
    assert_own_laws(draws, y, 0.05)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
def test_a_total_follows_its_parts_wherever_it_stands(rng, order):
    price, tip = rng.lognormal(3, 1, 1500), rng.exponential(10, 1500) * (rng.random(1500) < 0.5)
    y = np.column_stack([price, tip, price + tip])
    draws = draws_from(y[:, order])[:, np.argsort(order)]
    np.testing.assert_allclose(draws[:, 0] + draws[:, 1], draws[:, 2], rtol=1e-9)
    assert_own_laws(draws, y)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_an_end_follows_its_start_by_as_much_as_in_the_data(rng, order):
    y = np.column_stack([rng.uniform(0, 365, 2000), rng.exponential(3, 2000)]).cumsum(axis=1)
    lengths = np.diff(draws_from(y[:, order])[:, order])
    assert lengths.min() >= 0
    assert_own_laws(lengths, np.diff(y), 0.06)


def test_a_part_stays_within_its_whole(rng):
    asked = 1 + rng.poisson(15, 1500)
    y = np.column_stack([rng.binomial(asked, 0.9), asked])
    draws = draws_from(y)
    assert (draws[:, 0] <= draws[:, 1]).all()
    assert np.mean(np.diff(draws) == 0) == pytest.approx(np.mean(np.diff(y) == 0), abs=0.06)


def test_a_column_that_another_decides_still_follows_it(rng):
    town = rng.integers(120, size=2000)
    table = pd.DataFrame({"land": town % 40, "town": town}).astype("category")
    draws = fr.fit(table, rng=0).sample_frame(3000, rng=0).astype(int)
    assert (draws.land == draws.town % 40).all()


@pytest.mark.parametrize("absent", [0, np.nan])
def test_a_row_that_is_common_is_not_taken_for_copies(rng, absent):
    flag = rng.random(400) < 0.5
    table = pd.DataFrame({"flag": flag, "value": np.where(flag, rng.gamma(5, 10, 400), absent)})
    draws = fr.fit(table, rng=0).sample_frame(2000, rng=0)
    assert np.mean(draws.flag == (draws.value > 0)) > 0.99


def test_a_few_far_values_give_no_wild_draws(rng):
    y = np.column_stack([np.append(rng.uniform(0.3, 0.7, 200), [1.5, 2.7, 6, 6.2]), range(204)])
    assert draws_from(y)[:, 0].max() < 20


@pytest.mark.slow
@pytest.mark.parametrize("step", ["MS", "QE", "YS", "W-WED"])
def test_dates_keep_to_their_calendar(rng, step):
    table = pd.DataFrame({"day": pd.date_range("1950", periods=90, freq=step), "z": range(90)})
    days = fr.fit(table.assign(z=rng.normal(size=90)), rng=0).sample_frame(300, rng=0).day
    assert days.map(pd.tseries.frequencies.to_offset(step).is_on_offset).mean() > 0.97


def test_large_ids_are_kept_as_a_category_or_refused(rng):
    table = pd.DataFrame({"id": 2**60 + rng.integers(3, size=99), "z": rng.normal(size=99)})
    draws = fr.fit(table.astype({"id": "category"}), rng=0).sample_frame(99, rng=0)
    assert set(draws.id) == set(table.id)
    with pytest.raises(ValueError, match="too close together for float64"):
        fr.fit(table, rng=0)


def test_codes_stay_the_codes_that_there_are(rng):
    codes = rng.choice([101, 102, 205, 999, 4000], 1000)
    y = np.column_stack([(codes == 205) + 0.1 * rng.normal(size=1000), codes])
    draws = draws_from(y)
    assert set(draws[:, 1]) == set(codes)
    assert np.mean((draws[:, 0] > 0.5) == (draws[:, 1] == 205)) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1000, 60), (40, 70)])
def test_independent_columns_stay_so(rng, shape):
    y = rng.normal(size=shape)
    draws = draws_from(y, 5000)
    assert np.median(draws.std(axis=0) / y.std(axis=0)) == pytest.approx(1, abs=0.12)
    assert np.abs(np.corrcoef(draws.T)[np.triu_indices(shape[1], 1)]).mean() < 0.025


@pytest.mark.slow
def test_one_pair_among_many_columns_is_found(rng):
    y = rng.normal(size=(1000, 50))
    y[:, 45] = y[:, 3] ** 2 + 0.3 * y[:, 45]
    draws = draws_from(y, 2000)
    assert np.corrcoef(draws[:, 3] ** 2, draws[:, 45])[0, 1] > 0.85


def test_tails_that_go_together_still_do(rng):
    y = rng.normal(size=(4000, 3)) / np.sqrt(rng.chisquare(3, (4000, 1)) / 3)

    def together(rows):
        far = np.abs(rows) > np.quantile(np.abs(y), 0.95)
        return np.mean(far[:, 0] & far[:, 2]) / 0.05

    draws = draws_from(y, 40_000)
    assert together(draws) == pytest.approx(together(y), abs=0.08)
    assert_own_laws(draws, y, 0.03)


def test_draws_are_no_nearer_to_the_training_rows_than_new_rows_are(rng):
    y = rng.normal(size=(8800, 4)).cumsum(axis=1) ** 3 / 10 + rng.normal(size=(8800, 4))
    tree, draws = KDTree(y[:800]), draws_from(y[:800], 8000)
    assert stats.ks_2samp(tree.query(draws)[0], tree.query(y[800:])[0]).statistic < 0.1
    assert_own_laws(draws, y[:800], 0.035)


def test_a_mixed_frame_keeps_its_dtypes_and_its_ways():
    draws = fitted().sample_frame(4000, rng=1)
    assert draws.dtypes.equals(customers().dtypes)
    assert np.mean((draws.plan == "free") == (draws.paid == 0)) > 0.99
    assert np.mean((draws.plan == "team") == draws.rating.isna()) > 0.99
    assert set(draws.joined.dt.day_name()) == set(customers().joined.dt.day_name())
    assert (draws.left - draws.joined).dropna().dt.days.between(0, 20).all()
    assert set(draws.note.fillna("gap")) == {"01", "x", "gap"}
    np.testing.assert_allclose(draws.isna().mean(), customers().isna().mean(), atol=0.04)
    for call in (lambda: fitted().sample(1), fitted().mean, lambda: fitted().quantile(0.5)):
        with pytest.raises(TypeError, match="use sample_frame"):
            call()


def odd_columns(rng, n=120):
    gaps, times = rng.random(n) < 0.2, pd.date_range("2024-03-20", periods=n, freq="7h")
    numbers = pd.Series(rng.integers(90, size=n))
    return pd.DataFrame(
        {
            "int": numbers.astype("Int32").mask(gaps),
            "byte": (numbers + 166).astype("uint8"),
            "bool": (numbers > 40).astype("boolean").mask(gaps),
            "text": numbers.mod(3).astype("string").mask(gaps),
            "zoned": pd.Series(times.tz_localize("UTC").tz_convert("Europe/Paris")).mask(gaps),
            "span": pd.to_timedelta(numbers, "min"),
            "date": times.date,
            "category": pd.Categorical(rng.choice(["a", "b"], n)),
            "empty": np.nan,
        }
    )


def test_pandas_dtypes_come_back_also_from_a_file(rng, tmp_path):
    table = odd_columns(rng)
    table["bins"], table[7] = pd.cut(table["byte"], 3), pd.Categorical(rng.choice([3, 10], 120))
    model = fr.fit(table, rng=0, steps=5)
    model.save(tmp_path / "model")
    draws = model.sample_frame(300, rng=0)
    assert draws.dtypes.equals(table.dtypes)
    assert type(draws["date"][0]) is type(table["date"][0])
    assert model.sample_frame(0).dtypes.equals(table.dtypes)
    assert np.isfinite(model.logpdf(draws)).mean() > 0.95
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.sample_frame(300, rng=0), draws)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_libraries_get_their_own_frames_back(rng, library):
    module, table = pytest.importorskip(library), odd_columns(rng)
    table = pytest.importorskip("pyarrow").Table.from_pandas(table, preserve_index=False)
    if library == "polars":
        table = module.from_arrow(table)
        table = table.with_columns(enum=table["category"].cast(str).cast(module.Enum(["b", "a"])))
    model = fr.fit(table, rng=0, steps=5)
    draws = model.sample_frame(300, rng=0)
    assert (type(draws), draws.schema) == (type(table), table.schema)
    assert np.isfinite(model.logpdf(draws)).mean() > 0.95


@pytest.mark.parametrize("x", [None, np.arange(60.0)])
def test_one_column_comes_back_as_a_frame(x):
    model = fr.fit(pd.Series(np.arange(60, dtype="int8"), name="n"), x, rng=0, steps=5)
    draws = model.sample_frame(4, None if x is None else x[:3], rng=0)
    assert (draws.dtypes.to_dict(), len(draws)) == ({"n": "int8"}, 4 if x is None else 12)


def test_one_label_given_x_has_the_right_chances(rng):
    x = rng.normal(size=(3000, 2))
    logits = np.column_stack([2 * x[:, 0], 0 * x[:, 0], -2 * x[:, 0], 2 * x[:, 1] - 4])
    chances, names = np.exp(logits) / np.exp(logits).sum(1, keepdims=True), np.array([*"abcd"])
    model = fr.fit(names[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)], x, rng=0)
    assert np.abs(model.pdf(names, x) - chances).mean() < 0.02
    assert model.pdf("new", x[:1]) == 0
    draws = model.sample_frame(2000, x[:1], rng=0)[0]
    assert np.mean(draws == "a") == pytest.approx(model.pdf("a", x[:1])[0], abs=0.04)


def test_logpdf_is_near_the_truth_and_finds_the_odd_row(rng):
    law = stats.multivariate_normal([0, 5, 9], [[1, 0.9, 0], [0.9, 1, 0.3], [0, 0.3, 2]])
    model, new = fr.fit(law.rvs(4000, rng), rng=0), law.rvs(4000, rng)
    assert (law.logpdf(new) - model.logpdf(new)).mean() == pytest.approx(0, abs=0.05)
    assert model.logpdf([1.5, 3.5, 9]) < model.logpdf(new).min()
    odd = customers()[:200].copy()
    odd.loc[odd.plan.eq("free").idxmax(), ["paid", "seats"]] = 50, 9
    assert fitted().logpdf(odd.iloc[:, ::-1]).argmin() == odd.plan.eq("free").idxmax()


@pytest.mark.slow
def test_pdf_sums_to_one_over_islands_orders_and_point_masses(rng):
    start = rng.normal(size=1500) + 12 * rng.integers(2, size=1500) - 6
    y = np.column_stack([start, start + rng.exponential(1, 1500), rng.random(1500) < 0.3])
    grid = np.arange(-12, 16, 0.1)
    rows = np.stack(np.meshgrid(grid, grid + 0.05, [0, 1]), axis=-1)
    assert fr.fit(y, rng=0).pdf(rows).sum() * 0.1**2 == pytest.approx(1, abs=0.02)


def test_an_order_that_a_few_rows_keep_by_chance_is_not_imposed(rng):
    y = rng.standard_normal((40, 2)) + np.array([0, 3.5])
    assert (y[:, 0] < y[:, 1]).all()
    assert np.mean(np.diff(draws_from(y)) < 0) > 0.001


@pytest.mark.slow
def test_weights_count_as_rows(rng):
    y = rng.normal(size=(3000, 2))
    weights = np.where(y.prod(axis=1) > 0, 9, 1)
    weighted, repeated = draws_from(y, weights=weights / 2), draws_from(y.repeat(weights, axis=0))
    shares = [np.mean(draws.prod(axis=1) > 0) for draws in (weighted, repeated)]
    assert shares[0] == pytest.approx(shares[1], abs=0.03)
    assert min(shares) > 0.8  # 0.5 without the weights


@pytest.mark.slow
def test_check_names_the_pair_that_is_wrong(rng):
    y = rng.normal(size=(2000, 12))
    model = fr.fit(y, rng=0)
    new = model.sample(1000, rng=1)
    new[:, 9] = 0.6 * new[:, 4] + 0.8 * new[:, 9]
    check = model.check(new, rng=0)
    assert check.pvalue < 1e-6
    assert check.names[check.counts.var(axis=1).argmax()] == "column 4 with column 9"
    assert fitted().check(fitted().sample_frame(500, rng=2), rng=0).pvalue > 1e-3


@pytest.mark.slow
def test_the_plot_names_every_column_and_has_a_legend():
    pytest.importorskip("matplotlib").use("Agg")
    figure = fitted().plot(customers(), rng=0)
    figure.canvas.draw()
    assert set(customers()) <= {axes.get_xlabel() for axes in figure.axes}
    assert [text.get_text() for text in figure.subfigs[1].legends[0].texts] == ["data", "model"]


def test_ctrl_c_leaves_a_whole_model(rng):
    def interrupt(_):
        raise KeyboardInterrupt

    y = rng.normal(size=(500, 4)).cumsum(axis=1)
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        assert_own_laws(draws_from(y, callback=interrupt), y, 0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.fit(customers(), net=fr.MLP([8, 8])), "a generator draws only numbers"),
        (lambda: fr.fit(customers(), bounds={"plan": (0, 1)}), "plan holds labels"),
        (lambda: fr.fit(customers().assign(paid=np.inf)), "'paid' has 1500 infinite"),
        (lambda: fitted().logpdf(customers().drop(columns="paid")), "has the columns"),
        (lambda: fitted().logpdf(customers().assign(joined="soon")), "must hold times"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
