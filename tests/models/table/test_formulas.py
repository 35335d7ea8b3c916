"""Steps, copies, products, bins and orders are kept about as often as in the data."""

from decimal import Decimal

import numpy as np
import pytest

import flatrank as fr

pd = pytest.importorskip("pandas")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def redraw(size=4000, **columns):
    return fr.fit(pd.DataFrame(columns), rng=0).sample_frame(size, rng=1)


@pytest.mark.slow
@pytest.mark.parametrize("step", [0.01, 0.25, 50])
@pytest.mark.parametrize("given", ["nothing", "x", "another column"])
def test_a_number_keeps_its_step(rng, step, given):
    x = rng.normal(size=600)
    y = (rng.lognormal(6 + 0.3 * x, 0.5).round() * step).round(2)
    draws = {
        "nothing": lambda: fr.fit(y, rng=0).sample(3000, rng=1),
        "x": lambda: fr.fit(y, x, rng=0).sample(5, x, rng=1).ravel(),
        "another column": lambda: redraw(x=x, y=y).y.to_numpy(),
    }[given]()
    np.testing.assert_allclose(draws / step, (draws / step).round(), atol=1e-6)
    assert draws.mean() == pytest.approx(y.mean(), rel=0.05)
    assert np.mean(np.isin(draws, y)) < 0.7


def test_a_few_half_steps_with_rare_ends_stay_half_steps(rng):
    baths = np.append(1 + rng.binomial(4, 0.3, 500) / 2, [0.5, 4, 4.5])
    assert (redraw(baths=baths, z=rng.normal(size=503)).baths % 0.5 == 0).all()


def test_whole_numbers_false_turns_the_step_off(rng):
    draws = fr.fit(rng.normal(size=300).round(2), whole_numbers=False, rng=0).sample(99, rng=1)
    assert not np.isin(draws, draws.round(2)).any()


@pytest.mark.parametrize("order", [1, -1])
def test_a_bill_is_paid_in_full_as_often(rng, order):
    due = rng.lognormal(4, 0.8, 1200).round(2)
    paid = np.where(rng.random(1200) < 0.65, due, (due * rng.random(1200)).round(2))
    draws = redraw(**dict([("due", due), ("paid", paid)][::order]))
    assert np.mean(draws.due == draws.paid) == pytest.approx(0.65, abs=0.05)
    assert (draws.paid <= draws.due).all()


def test_a_rounded_product_holds_wherever_it_stands(rng):
    hours, rate = rng.uniform(1, 40, 800).round(1), rng.lognormal(3, 0.3, 800).round(2)
    draws = redraw(pay=(1.19 * hours * rate).round(2), hours=hours, rate=rate)
    np.testing.assert_allclose(draws.pay, 1.19 * draws.hours * draws.rate, atol=0.0051)


def test_a_dates_own_parts_and_a_threshold_follow_it(rng):
    day = pd.Series(rng.choice(pd.date_range("2019", "2024"), 900))
    age = rng.uniform(0, 80, 900)
    draws = redraw(month=day.dt.month, year=day.dt.year, day=day, adult=age >= 18, age=age)
    assert (draws.month == draws.day.dt.month).all()
    assert (draws.year == draws.day.dt.year).all()
    assert np.mean(draws.adult == (draws.age >= 18)) > 0.995


def test_an_order_is_broken_about_as_often(rng):
    born = rng.uniform(0, 100, 2000)
    draws = redraw(
        20_000, born=born, died=born + rng.gamma(1, 3, 2000) * np.repeat([-1, 1], [20, 1980])
    )
    assert np.mean(draws.died < draws.born) == pytest.approx(0.01, abs=0.006)


def test_many_labels_follow_one_another(rng):
    home = rng.integers(70, size=5000)
    work = np.where(rng.random(5000) < 0.9, home, rng.integers(70, size=5000))
    draws = redraw(home=[f"t{k}" for k in home], work=[f"t{k}" for k in work])
    assert np.mean(draws.home.to_numpy() == draws.work.to_numpy()) == pytest.approx(0.9, abs=0.05)


def test_few_rows_and_many_columns_keep_their_spreads(rng):
    y = rng.normal(size=(8, 20))
    ratios = fr.fit(y, rng=0).sample(5000, rng=1).std(axis=0) / y.std(axis=0, ddof=1)
    assert 0.75 < ratios.min() < ratios.max() < 1.25


def test_arrow_dtypes_and_tuples_as_names_come_back(rng):
    pa, codes = pytest.importorskip("pyarrow"), rng.integers(40, size=200)
    table = pd.DataFrame(
        {
            ("sum", 1): pd.Series(
                [Decimal(int(k)) / 20 for k in codes], dtype=pd.ArrowDtype(pa.decimal128(6, 2))
            ),
            ("sum", 2): pd.Series(np.array(list("abc"))[codes % 3]).astype(
                pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
            ),
        }
    )
    draws = fr.fit(table, rng=0).sample_frame(50, rng=1)
    assert draws.dtypes.equals(table.dtypes)
    assert draws.columns.equals(table.columns)


def test_integers_that_floats_would_merge_are_refused(rng):
    with pytest.raises(ValueError, match="'serial'"):
        redraw(serial=2**60 + np.arange(200), w=rng.normal(size=200))


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
def test_a_products_own_dependants_do_not_break_it(step):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"count": rng.integers(1, 9, 800), "price": rng.gamma(4, 9, 800).round(2)})
    table["total"] = (table["count"] * table["price"]).round(2)
    table["tax"] = (0.08 * table["total"]).round(2)
    table["shipping"] = np.where(table["total"] < 100, 4.5, 0)
    draws = fr.fit(table.iloc[:, ::step], rng=0, steps=0).sample_frame(2000, rng=1)
    assert np.mean(np.abs(draws["total"] - draws["count"] * draws["price"]) < 0.006) > 0.99
    assert np.mean(np.abs(draws["tax"] - 0.08 * draws["total"]) < 0.006) > 0.99
    assert np.mean((draws["total"] < 100) == (draws["shipping"] > 0)) > 0.99


def test_a_year_and_month_follow_their_date():
    days = pd.Series(np.random.default_rng(0).choice(pd.date_range("2020", "2023"), 400))
    table = pd.DataFrame({"day": days, "period": days.dt.strftime("%Y M%m")})
    draws = fr.fit(table, rng=0, steps=0).sample_frame(2000, rng=1)
    draws = draws[draws["day"].between(days.min(), days.max())]
    assert (draws["day"].dt.strftime("%Y M%m") == draws["period"]).all()


def test_prices_keep_their_ending(rng):
    prices = np.round(rng.lognormal(4, 0.7, 800).round() + 0.99, 2)
    table = pd.DataFrame({"price": prices, "weight": prices * rng.lognormal(0, 0.3, 800)})
    alone = fr.fit(prices, rng=0)
    for draws in (alone.sample(2000, rng=1), fr.fit(table, rng=0).sample_frame(2000, rng=1).price):
        assert set(np.rint(100 * draws) % 100) == {99}
        assert np.median(draws) == pytest.approx(np.median(prices), rel=0.06)
    assert alone.cdf(49.99) == alone.cdf(50.98) < alone.cdf(50.99)


def test_free_items_do_not_hide_the_ending_of_prices(rng):
    prices = np.round(rng.integers(3, 200, 500) + 0.99, 2) * (rng.random(500) < 0.8)
    model = fr.fit(prices, rng=0)
    assert model.cdf(0) == pytest.approx(0.2, abs=0.04)
    for draws in (model.sample(2000, rng=1), redraw(price=prices, other=rng.random(500)).price):
        assert set(np.rint(100 * draws[draws > 0]) % 100) == {99}
        assert np.mean(draws == 0) == pytest.approx(0.2, abs=0.05)


def test_a_strict_order_gains_no_ties(rng):
    arrival = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(700, size=600), "D")
    nights = pd.to_timedelta(1 + rng.negative_binomial(1, 0.2, 600), "D")
    model = fr.fit(pd.DataFrame({"arrival": arrival, "departure": arrival + nights}), rng=0)
    draws = model.sample_frame(5000, rng=1)
    drawn = (draws.departure - draws.arrival).dt.days
    assert drawn.min() == 1
    assert np.mean(drawn == 1) == pytest.approx(0.2, abs=0.1)
    assert "never at or below arrival" in model.summary()
