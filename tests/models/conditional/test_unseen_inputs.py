"""Intervals hold for what the fit never saw, and text is never mistaken for labels."""

import numpy as np
import pytest

import flatrank as fr

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:x column .* has levels")
R = np.random.default_rng


def covered(model, y, x):
    low, high = model.interval(0.9, x)
    return np.mean((low <= y) & (y <= high), axis=0), np.mean(high - low)


@pytest.mark.slow
@pytest.mark.parametrize("known", [12, 200])
def test_a_new_level(known):
    shop = np.append(R(1).integers(known, size=2000), R(2).integers(known, 900, 2000))
    x = pd.DataFrame({"shop": [f"s{k}" for k in shop], "z": R(3).normal(size=4000)})
    y = (R(4).normal(0, 2, 900)[shop] + x.z + R(5).normal(0, 0.5, 4000)).to_numpy()
    model = fr.fit(y[:2000], x[:2000], rng=0)
    assert 0.82 < covered(model, y[2000:], x[2000:])[0] < 0.97
    assert covered(model, y[:2000], x[:2000])[1] < 2.5


@pytest.mark.slow
@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("seen", [0, 3])
def test_a_missing_value(seen, targets):
    x = R(0).normal(size=(2300, 2))
    y = (x @ [3, 1])[:, None] + R(1).normal(0, 0.5, (2300, targets))
    x[2000 - seen :, 0] = np.nan
    draws = fr.fit(y[:2000], x[:2000], rng=0).sample(2000, x[2000:2002], rng=0)
    truth = 3 * R(2).normal(size=4000) + R(3).normal(0, 0.5, 4000) + x[2000, 1]
    low, high = np.quantile(draws[0], [0.05, 0.95])
    share = np.mean((low < truth) & (truth < high))
    assert share == pytest.approx(0.9, abs=0.06)


@pytest.mark.slow
def test_a_missing_value_leaves_a_class_in_doubt():
    x = R(0).normal(size=1000)
    model = fr.fit(pd.Series(np.where(x > 0.5, "high", "low")), x, rng=0)
    assert model.pdf("high", [2, np.nan]) == pytest.approx([1, 0.31], abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slope", "season", "days"), [(0.05, 10, 1095), (0, 10, 800), (-0.1, 0, 200)]
)
def test_later_and_earlier_dates(slope, season, days):
    t = np.arange(-days // 4, days + days // 3)
    x, inside = pd.DataFrame({"day": pd.date_range("2020", periods=len(t))}), (t >= 0) & (t < days)
    y = 100 + slope * t + season * np.sin(t / 58.13) + R(0).normal(0, 2, len(t))
    model = fr.fit(y[inside], x[inside], rng=0)
    for rows in (t < 0, t >= days):
        share, width = covered(model, y[rows], x[rows])
        assert share > 0.8
        assert width < 16


@pytest.mark.slow
def test_a_number_past_its_range():
    x = R(0).uniform(0, 3, 3000)
    y = np.sin(6 * x) + 2 * x + R(1).normal(0, 0.2, 3000)
    model = fr.fit(y[x < 2], x[x < 2], rng=0)
    assert covered(model, y[x > 2], x[x > 2])[0] > 0.85


@pytest.mark.parametrize(
    ("least", "most", "law"),
    [
        (1, 3, lambda x, rng: x * rng.lognormal(0, 0.15, len(x))),
        pytest.param(0.1, 10, lambda x, rng: x * rng.gamma(9, size=len(x)), marks=pytest.mark.slow),
        pytest.param(1, 50, lambda x, rng: rng.normal(np.log(x), 0.2), marks=pytest.mark.slow),
        pytest.param(1, 50, lambda x, rng: rng.poisson(x), marks=pytest.mark.slow),
    ],
    ids=["proportional", "from near zero", "logarithmic", "counts"],
)
def test_an_effect_that_is_straight_or_flattens_does_not_explode_past_its_range(least, most, law):
    x = R(0).uniform(least, most, 2000)
    model, far = fr.fit(law(x, R(1)), x, rng=0), np.full(1000, 2.0 * most)
    truth = law(far, R(2))
    assert model.median(far[:1]) == pytest.approx(np.median(truth), rel=0.3)
    assert covered(model, truth, far)[0] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "tolerance", "law"),
    [
        (1000, 0.1, lambda x, z: 400 - 3 * x + 10 * z),
        (1000, 0.15, lambda x, z: x**2 * np.exp(0.2 * z)),
        (1000, 0.05, lambda x, z: 100 - 100 * np.exp(-x / 12) + 3 * z),
        (80, 0.15, lambda x, z: 100 * x / (15 + x) + 3 * z),
        (80, 0.3, lambda x, z: 1000 / x * np.exp(0.15 * z)),
        (80, 0.3, lambda x, z: x * np.exp(0.3 * z)),
    ],
    ids=["falling to near zero", "square", "plateau", "saturating", "inverse", "proportional"],
)
def test_common_laws_go_on_for_a_whole_range_past_the_data(rows, tolerance, law):
    far, errors, shares = np.full(1000, 110.0), [], []
    for seed in range(3):
        x = (rng := R(seed)).uniform(10, 60, rows)
        model = fr.fit(law(x, rng.normal(size=rows)), x, rng=0)
        errors.append(model.median(far[:1])[0] / law(110, 0) - 1)
        shares.append(covered(model, law(far, rng.normal(size=1000)), far)[0])
    assert np.median(np.abs(errors)) < tolerance
    assert np.mean(shares) > 0.75


def test_a_line_through_few_rows_does_not_explode_past_them():
    medians = []
    for seed in range(8):
        x = 10 + 10 * (rng := R(seed)).random(40)
        medians.append(fr.fit(3 * x - 10 + rng.normal(0, 3, 40), x, rng=0).median([30.0])[0])
    np.testing.assert_allclose(medians, 80, rtol=0.35)


def test_a_line_that_meets_zero_settles_near_it_and_stays_in_doubt():
    x = (rng := R(1)).uniform(0, 2000, 300)
    y, far = 20 - 0.0065 * x + rng.normal(size=300), [4000.0]
    model = fr.fit(y, x, rng=0)
    low, high = model.interval(0.9, far)
    assert 0 < low < model.mean(far) < high
    assert 0.5 < high < y.min()
    assert fr.fit(y, x, bounds=(None, None), rng=0).median(far) == pytest.approx(-6, abs=1.5)


VALUES = R(0).uniform(0, 100, 600).round(1)
TEXT = {
    "one dirty cell": (["?", *map(str, VALUES[1:])], "to_numeric"),
    "fractions": (list(map(str, VALUES.round() / 2)), "to_numeric"),
    "dirty counts": (["n/a", *(f"{v:.0f}" for v in VALUES[1:])], "to_numeric"),
    "thousands": ([f"${100 * v:,.0f}" for v in VALUES], "to_numeric"),
    "dates": (list(pd.date_range("2024", periods=60).repeat(10).astype(str)), "to_datetime"),
}


@pytest.mark.parametrize("name", TEXT)
def test_numbers_and_dates_left_as_text_are_refused(name):
    column, call = TEXT[name]
    table = pd.DataFrame({"weight": column, "v": VALUES})
    for arguments in ((VALUES, table), (table,), (table["weight"], VALUES)):
        with pytest.raises(TypeError, match=f"'weight' holds .* as text.*{call}"):
            fr.fit(*arguments)
    assert fr.fit(VALUES, table.astype({"weight": "category"}), steps=0).kind == "conditional"


@pytest.mark.slow
def test_whole_numbers_as_text_keep_their_order():
    v = R(0).integers(3000, size=3000)
    model = fr.fit(v / 10 + R(1).normal(size=3000), pd.DataFrame({"v": v.astype(str)}), rng=0)
    for new in (["100", "1501", "2900"], [100, 1501, 2900]):
        np.testing.assert_allclose(model.mean(pd.DataFrame({"v": new})), [10, 150, 290], atol=2)


DAYS = pd.DataFrame({"day": pd.date_range("2018", periods=1500)})


def test_the_chance_of_a_point_mass_stays_at_its_last_level():
    y = (R(0).random(1200) > np.where(np.arange(1200) < 1100, 0.05, 0.8)) * R(1).gamma(3, size=1200)
    assert fr.fit(y, DAYS[:1200], rng=0).pdf(0, DAYS[1200::50]).min() > 0.55


@pytest.mark.slow
def test_a_date_that_does_not_matter_gives_no_drift():
    for seed in range(4):
        y = R(seed).lognormal(0, 1.5, 100)
        means = fr.fit(y, DAYS[:100], rng=0).mean(DAYS.iloc[[99, 200]])
        assert means[1] == pytest.approx(means[0], rel=0.5)
