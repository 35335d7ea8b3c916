"""Several series, in each form that they come in."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import flatrank as fr

DAYS = pd.date_range("2024-01-01", periods=123, name="day")
LEVELS = {"east": 10, "north": 1000, "west": 100}
NOISE = np.random.default_rng(0).standard_normal((3, 120))
SHOPS = {
    shop: pd.Series(level * (1 + noise / 20), DAYS[:120], name="sold")
    for (shop, level), noise in zip(LEVELS.items(), NOISE, strict=True)
}
STACKED = pd.concat(SHOPS, names=["shop"]).sample(frac=1, random_state=0)
LONG = STACKED.reset_index()
NAMES = {"id_col": "shop", "time_col": "day", "target_col": "sold"}
QUICK = {"rng": 0, "steps": 0}


@cache
def from_dict():
    return fr.fit_forecaster(SHOPS, 3, **QUICK).forecast(SHOPS, 0, size=50)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("series", "names"),
    [
        (STACKED, {}),
        (STACKED.swaplevel(), {}),
        (LONG, NAMES),
        (LONG.astype({"shop": "category", "day": str}), NAMES),
        (pl.from_pandas(LONG), NAMES),
        (pa.Table.from_pandas(LONG), NAMES),
    ],
)
def test_each_form_gives_one_series_for_each_id(series, names):
    forecast = fr.fit_forecaster(series, 3, **names, **QUICK).forecast(series, 0, size=50)
    assert list(forecast) == list(LEVELS)
    assert np.array_equal(forecast.paths, from_dict().paths)
    assert forecast["north"].mean().to_numpy() == pytest.approx(1000, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_to_frame_is_long_and_in_the_callers_library(convert, tmp_path):
    frame = convert(LONG)
    fr.fit_forecaster(frame, 3, **NAMES, **QUICK).save(tmp_path / "model")
    found = fr.load(tmp_path / "model").forecast(frame, 0, size=50).to_frame([0.05, 0.95])
    assert type(found) is type(frame)
    found = found if isinstance(found, pd.DataFrame) else found.to_pandas()
    assert list(found) == ["shop", "day", "mean", "0.05", "0.95"]
    assert list(zip(found.shop, found.day, strict=True)) == [
        (shop, day) for shop in LEVELS for day in DAYS[120:]
    ]
    np.testing.assert_allclose(found["mean"], from_dict().paths.mean(axis=2).ravel())


def test_a_whole_panel_is_backtested_from_a_date():
    forecaster = fr.fit_forecaster(LONG[LONG.day < "2024-04"], 3, **NAMES, **QUICK)
    result = forecaster.backtest(LONG, "2024-04-01", rng=0)
    assert result.ids == [shop for shop in LEVELS for _ in range(9)]
    assert list(result.origins[:9]) == list(DAYS[91:118:3])
    by_shop = result.scores.reshape(3, -1).mean(axis=1) / list(LEVELS.values())
    np.testing.assert_allclose(by_shop, 0.05 / np.pi**0.5, rtol=0.35)  # a normal's CRPS
    assert "27 origins, 3 steps" in repr(result)


def test_a_backtest_with_nothing_to_score_says_so():
    walk = np.random.default_rng(0).normal(size=60).cumsum()
    forecaster = fr.fit_forecaster(walk, 3, **QUICK)
    with pytest.raises(ValueError, match="only missing values to score"):
        forecaster.backtest(np.append(walk, [np.nan] * 9), 60)


def test_a_long_x_is_matched_by_id_and_date():
    index = pd.MultiIndex.from_product([list(LEVELS), DAYS], names=["shop", "day"])
    x = pd.DataFrame({"offer": np.random.default_rng(1).integers(2, size=369)}, index)
    frame = (STACKED * (1 + x.offer[STACKED.index])).rename("sold").reset_index()
    known = x.reset_index().sample(frac=1, random_state=0)
    forecaster = fr.fit_forecaster(frame, 3, x=known, **NAMES, **QUICK)
    found = forecaster.forecast(frame, 0, x=known).to_frame().merge(known)
    np.testing.assert_allclose(found["mean"], found.shop.map(LEVELS) * (1 + found.offer), rtol=0.1)


@pytest.mark.parametrize(
    ("frame", "names", "message"),
    [
        (pd.concat([LONG, LONG[:1]]), NAMES, "repeated times"),
        (LONG, {"time_col": "day", "target_col": "sold"}, "give id_col"),
        (LONG, NAMES | {"id_col": "store"}, "no column 'store'"),
        (LONG.assign(shop=LONG.shop.where(LONG.index > 0)), NAMES, "rows with no id"),
    ],
)
def test_a_frame_that_is_no_panel_is_refused(frame, names, message):
    with pytest.raises(ValueError, match=message):
        fr.fit_forecaster(frame, 3, **names, **QUICK)


def test_a_column_of_times_among_the_variables_is_named():
    frame = pd.DataFrame({"sold": np.arange(50.0), "day": pd.date_range("2024", periods=50)})
    with pytest.raises(TypeError, match=r"column 'day'.*time_col"):
        fr.fit_forecaster(frame, 3)


@pytest.mark.slow
def test_x_may_name_a_long_frames_own_columns():
    rng, frame = np.random.default_rng(2), pd.concat(SHOPS, names=["shop"]).reset_index()
    frame["offer"] = rng.integers(2, size=len(frame))
    frame["sold"] *= 1 + frame["offer"]
    is_past, names = frame["day"] < DAYS[117], {"id_col": "shop", "time_col": "day"}
    forecaster = fr.fit_forecaster(frame[frame["day"] < DAYS[90]], 3, x=["offer"], **names, **QUICK)
    apart = forecaster.forecast(frame[is_past], 0, x=frame[~is_past].drop(columns="sold"))
    together = forecaster.forecast(frame.assign(sold=frame["sold"].where(is_past)), 0, x=["offer"])
    assert np.array_equal(apart.paths, together.paths)
    expected = frame["shop"].map(LEVELS) * (1 + frame["offer"])
    np.testing.assert_allclose(apart.to_frame()["mean"], expected[~is_past], rtol=0.05)
    assert forecaster.backtest(frame, DAYS[90], 0, x=["offer"]).coverage > 0.8
    with pytest.raises(ValueError, match="must end with a row for each of the 3 steps"):
        forecaster.forecast(frame, x=["offer"])
    with pytest.raises(ValueError, match="x names 'price'"):
        fr.fit_forecaster(frame, 3, x=["offer", "price"], **names)


@pytest.mark.slow
def test_a_log_of_sales_needs_to_be_told_what_its_absent_days_mean():
    rng = np.random.default_rng(0)
    frame = LONG.assign(sold=rng.poisson(0.4, len(LONG)))
    log = frame[frame["sold"] > 0]
    with pytest.raises(ValueError, match='missing="zero"'):
        fr.fit_forecaster(log, 3, **NAMES)
    forecast = fr.fit_forecaster(log, 3, missing="zero", **NAMES, **QUICK).forecast(log, 0)
    assert {each.index[0] for each in forecast.values()} == {log["day"].max() + DAYS.freq}
    assert forecast.paths.mean() == pytest.approx(0.4, abs=0.15)
    unknown = fr.fit_forecaster(log, 3, missing="unknown", **NAMES, **QUICK).forecast(log, 0)
    assert unknown.paths.mean() > 1
