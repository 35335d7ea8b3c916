"""A model says which kind it is and why, what it found, and which inputs matter."""

import re

import numpy as np
import pytest

import flatrank as fr

pd = pytest.importorskip("pandas")
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "noise": RNG.normal(size=800),
        "cost $ per $": RNG.normal(size=800),
        "shop": RNG.choice(["north", "south"], 800),
        "day": pd.Timestamp("2024") + pd.to_timedelta(RNG.integers(700, size=800), "D"),
    }
)
Y = 3 * X["cost $ per $"] + 2 * (X["shop"] == "north") + RNG.normal(size=800)
PAIRS = RNG.normal(size=(100, 2))


@pytest.mark.parametrize(
    ("given", "kind", "reason"),
    [
        ({"y": Y}, "column", "one column of numbers"),
        ({"y": Y, "draws": 256}, "column", "one column of numbers"),
        ({"y": Y, "x": X}, "conditional", "given x"),
        ({"y": PAIRS}, "table", "several columns"),
        ({"y": X["shop"]}, "table", "labels"),
        ({"y": Y, "x": X["noise"], "draws": 4}, "generator", "fit was given draws"),
        ({"y": PAIRS, "loss": fr.EnergyScore(), "draws": 4}, "generator", "given loss and draws"),
    ],
)
@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_the_kind_and_its_reason_are_shown_and_stored(given, kind, reason, tmp_path):
    fr.fit(**given, steps=5, rng=0).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    assert model.kind == kind
    assert re.match(f"A {kind} model, since .*{reason}", model.summary())
    assert repr(model).startswith(f"<flatrank {kind} model of ")
    assert hasattr(model, "theta") == (kind in ("column", "generator"))


def test_a_columns_bounds_point_masses_and_tails():
    claims = np.where(np.arange(2000) % 4, 0, RNG.pareto(1.5, 2000))
    text = repr(fr.fit(claims, rng=0))
    assert all(part in text for part in ("at least 0", "point mass at 0 (75%)", "heavy upper tail"))
    assert repr(fr.fit(RNG.normal(size=500), rng=0)) == "<flatrank column model of y>"


@pytest.mark.parametrize("y", [Y, pd.DataFrame({"a": Y, "b": Y + RNG.normal(size=800)})])
def test_the_inputs_are_ranked_by_their_effect(y):
    model = fr.fit(y, X, rng=0)
    values = dict(re.findall(r"^(.+?) +(\d\.\d\d)$", model.summary(), re.MULTILINE))
    assert list(values)[:2] == ["cost $ per $", "shop"]
    assert float(values["cost $ per $"]) > 0.7 > float(values["shop"]) > 0.15
    assert all(float(values.get(name, 0)) < 0.06 for name in ("noise", "day"))
    assert "given 4 inputs (most of all cost $ per $, shop" in repr(model)


def test_a_tables_relations():
    goods, tax, start = RNG.gamma(3, size=(3, 400))
    town = RNG.choice(["Oslo", "Bergen", "Lund"], 400)
    table = {"goods": goods, "tax": tax, "total": goods + tax, "start": start}
    table |= {"end": start + RNG.exponential(0.2, 400), "town": town, "abroad": town == "Lund"}
    table["day"] = RNG.choice(pd.bdate_range("2024", "2025"), 400)
    table["rating"] = np.where(np.arange(400) % 5, RNG.normal(size=400), np.nan)
    summary = fr.fit(pd.DataFrame(table), rng=0, steps=20).summary()
    for line in (
        r"total .*equals (goods \+ tax|tax \+ goods)",
        "end .*never below start",
        "town +3 labels",
        "abroad .*follows from town",
        "day .*varies with the weekday",
        "rating .*20% missing",
    ):
        assert re.search(f"^{line}", summary, re.MULTILINE), summary


def test_a_forecasters_seasons_and_point_mass():
    sold = pd.Series(RNG.poisson(np.tile([0.1, 3, 5], 80)), name="sold")
    forecaster = fr.fit_forecaster(sold, 3, 3, rng=0, steps=5)
    assert re.search("sold +whole numbers.*seasons of 3.*point mass at 0", forecaster.summary())
    assert repr(forecaster).startswith("<flatrank Forecaster of sold: 3 steps")


def test_importance_follows_how_often_each_value_occurs():
    v, is_rare, is_missing = RNG.normal(size=1000), RNG.random(1000) < 0.02, RNG.random(1000) < 0.5
    x = pd.DataFrame({"g": np.where(is_rare, "rare", "usual"), "v": v})
    x["u"] = np.where(is_missing, np.nan, RNG.normal(size=1000))
    model = fr.fit(5 * is_rare + v + 10 * is_missing + 0.3 * RNG.normal(size=1000), x, rng=0)
    assert "most of all u, v" in repr(model)


def test_relations_are_told_in_the_datas_own_units():
    a = RNG.uniform(1, 2, 400)
    b, start = a * RNG.uniform(0.5, 1.99, 400), X["day"][:400]
    lasted = pd.to_timedelta(RNG.integers(1, 90, 400), "h")
    table = {
        "a": a,
        "b": b,
        "c": 2 * a - b,
        "start": start,
        "lasted": lasted,
        "end": start + lasted,
    }
    summary = fr.fit(pd.DataFrame(table), rng=0, steps=0).summary()
    assert re.search(r"equals 2 a - [bc]$", summary, re.MULTILINE)
    assert re.search(r"equals (start \+ lasted|lasted \+ start)$", summary, re.MULTILINE)
    assert "never below b" not in summary
    assert "1 (100%)" in repr(fr.fit(np.ones(50)))
