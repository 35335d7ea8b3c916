"""What the models stored by 0.2.0 are asked. The answers hold whatever a seed draws.

`facts(stored)` gives numbers and names that repeat. `draws(stored, size, rng)` gives arrays
(quantities, size), whose laws are compared within Monte Carlo error.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from stored_data import (
    Random,
    boxes,
    curves,
    desks,
    islands,
    orders,
    sales,
    shops,
    visits,
    with_crew,
)

LEVELS = [1e-6, 0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 1 - 1e-6]
ROWS, TARGETS = curves(6, 1)


class Questions(NamedTuple):
    facts: Callable
    draws: Callable = lambda *_: {}


def shares(draws, cuts):
    """How often each quantity is at or below its cuts (quantities, 5), and each pair below both of
    its middle ones. A gap is above all.
    """
    below = 1.0 * (draws <= cuts[:, 2:3])
    pairs = (below @ below.T)[np.triu_indices(len(draws), 1)] / draws.shape[1]
    return np.append([(draws <= cut[:, None]).mean(axis=1) for cut in cuts.T], pairs)


def assert_same_shares(draws, expected, expected_size, name):
    """Within 5.5 standard errors, which all 5,500 right shares are for 999 seeds in 1,000."""
    p, size = np.array(expected["shares"]), draws.shape[1]
    error = np.sqrt(p * (1 - p) * (1 / size + 1 / expected_size))
    misses = np.abs(shares(draws, np.array(expected["cuts"])) - p)
    # A count near 0 is skewed, and the stored shares are rounded.
    np.testing.assert_array_less(misses, 5.5 * error + 6 / size + 1e-4, err_msg=name)


def form(model, x=None):
    frame = model.sample_frame(2, x, rng=0)
    # pandas has changed its default unit of time and its dtype for text.
    kinds = [
        list(own.categories) if isinstance(own, pd.CategoricalDtype) else own.kind
        for own in frame.dtypes
    ]
    return {"columns": repr(model.columns), "frame": repr([*frame.columns, *kinds, len(frame)])}


def numbers(frame):
    """(columns, rows), with labels as their codes and dates in days."""

    def convert(column):
        if column.dtype == "category":
            return column.cat.codes
        return (
            (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
            if column.dtype.kind == "M"
            else column
        )

    return np.array([convert(frame[name]) for name in frame], float)


def drawn_rows(x=None):
    def draws(model, size, rng):
        columns = numbers(model.sample_frame(size, x, rng=rng))
        by_row = columns.reshape(len(columns), -1, size).swapaxes(0, 1)
        return {
            f"row {row}": np.vstack([own, np.diff(own, axis=0)]) for row, own in enumerate(by_row)
        }

    return draws


def by_draws(x=None):
    return Questions(lambda model: form(model, x), drawn_rows(x))


def one_column(points, x=None):
    def facts(model):
        return form(model, x) | {
            "quantile": model.quantile(LEVELS, x),
            "cdf": model.cdf(points, x),
            "logpdf": model.logpdf(points, x),
            "mean": model.mean(x),
        }

    return Questions(facts, drawn_rows(x))


def table(rows, x=None):
    def facts(model):
        return form(model, x) | {"logpdf": model.logpdf(rows, x, paired=True)}

    return Questions(facts, drawn_rows(x if x is None else x[:6]))


def odd_visits():
    """Also with a new town, and a price far outside the data."""
    x = visits(12, 1)[0]
    x.loc[0, "town"], x.loc[1, "price"] = "new", 100.0
    return x


def odd_orders():
    """The first row ends before it starts, the second has a wrong total, and the third is huge."""
    rows = orders(60, 1)
    rows.loc[0, "end"] = rows.loc[0, "start"] - pd.Timedelta(days=3)
    rows.loc[1, "total"] += 1
    rows.loc[2, ["goods", "total"]] += 5000
    return rows


def order_facts(model):
    drawn = model.sample_frame(2000, rng=0)
    rules = [
        drawn.solo + drawn.team == 1,
        np.isclose(drawn.total, drawn.goods + drawn.freight),
        drawn.end >= drawn.start,
        drawn.abroad == drawn.town.isin(["e", "f"]),
        drawn.start.dt.day_of_week < 5,
        drawn.start == drawn.start.dt.normalize(),
    ]
    return table(odd_orders()).facts(model) | {"rules": [np.mean(rule) for rule in rules]}


def troubled(values):
    """A history as it is, and with each trouble that a forecaster has a rule for."""
    n, size = len(values), np.abs(np.diff(values)).max()
    back = np.arange(n)[::-1]
    return {
        "plain": values,
        "gaps": np.where((back % 9 == 4) | (back < 2), np.nan, values),
        "spikes": values + 30 * size * np.isin(back, [1, 30]),
        "recurring spikes": values + 30 * size * np.isin(back, [1, 17, 30]),
        "mild spike": values + 3.6 * size * (back == 1),
        "spike": values + 5 * size * (back == 1),
        "break": values + size * (20 + back / 4) * (back < 14),
        "ramp": values + size * (40 - back).clip(0) / 4,
        "drift": values + size * back[::-1] / 60,
        "still": np.full(n, values.max()),
        "trembling": values.max() + 1e-6 * size * np.sin(back**2),
        "calm": np.where(back < 12, values.max(), values),
    }


@cache
def sales_histories():
    sold, known = sales(900, 1)
    ends = {f"day {end}": sold[:end] for end in range(200, 890, 115)}
    odd = {
        name: pd.Series(own, sold.index[:500]) for name, own in troubled(sold.values[:500]).items()
    }
    shut = sold[:500].where(np.arange(500) < 480, 0)
    return ends | odd | {"shut": shut}, with_crew(known)


def forecast_sales(forecaster, size, rng):
    histories, known = sales_histories()
    return forecaster.forecast(histories, rng, x=dict.fromkeys(histories, known), size=size)


@cache
def shop_histories():
    usual, long = shops(8, 60, 1), shops(1, 500, 2)
    first = usual[usual.shop == "s0"]
    odd = [first.assign(shop=name, sold=own) for name, own in troubled(first.sold.values).items()]
    spiked = first.assign(sold=first.sold * np.where(np.arange(60) == 58, 50, 1))
    short = [spiked[-n:].assign(shop=f"{n} months") for n in (19, 20)]
    return pd.concat([usual, long.assign(shop="old"), *odd, *short], ignore_index=True)


def forecaster(forecast):
    """forecast(stored, size, rng) gives a mapping from names to forecasts."""

    def facts(stored):
        forecasts = forecast(stored, 2, 0)
        times = {name: [str(time) for time in own.index] for name, own in forecasts.items()}
        frame = next(iter(forecasts.values())).to_frame()
        sizes = stored.horizon, stored.lags, stored.columns, list(frame.columns)
        return {"sizes": repr(sizes), "times": repr(times)}

    def draws(stored, size, rng):
        found = {}
        for name, own in forecast(stored, size, rng).items():
            # (variables, horizon, size): each step, the first change and the total
            paths = np.moveaxis(np.atleast_3d(own.paths), 2, 0)
            extra = [paths[:, 1] - paths[:, 0], paths.sum(axis=1)]
            found[name] = np.vstack([*paths, *extra])
        return found

    return Questions(facts, draws)


def desk_forecaster():
    questions = forecaster(
        lambda stored, size, rng: {"desks": stored.forecast(desks(400, 1), rng, size=size)}
    )

    def facts(stored):
        paths = stored.sample(200, desks(400, 1), 0)
        rules = [paths[..., 0] + paths[..., 1] == paths[..., 2], paths == np.abs(paths).round()]
        return questions.facts(stored) | {"rules": [rule.mean() for rule in rules]}

    return questions._replace(facts=facts)


def trading_forecast(stored, size, rng):
    prices = 100 + Random(1).randn(300).cumsum()
    days = pd.bdate_range(end="2025-01-29", periods=300)
    return {"price": stored.forecast(pd.Series(prices, days), rng, size=size)}


def regressor_facts(estimator):
    return {
        "settings": repr([estimator.get_params()[name] for name in ("bounds", "random_state")]),
        "inputs": estimator.n_features_in_,
        "predict": estimator.predict(ROWS),
        "quantiles": estimator.predict_quantiles(ROWS, LEVELS),
    }


def regressor_draws(estimator, size, rng):
    return {"rows": estimator.sample(ROWS, size, rng)}


def loss_facts(losses):
    """The last two draw jitter and directions, so only their settings are asked."""
    pooled, *by_row, jittered, sliced = losses
    samples = np.sin(np.arange(24.0)).reshape(6, 4)
    return {
        "values": [
            pooled(samples.ravel(), ROWS[:, 0]),
            *(own(samples, ROWS[:, 0]) for own in by_row),
        ],
        "settings": repr([jittered.temperature, jittered.jitter, sliced.slices, sliced.loss.k]),
    }


def network_facts(net):
    return {
        "form": repr([net.widths, net.activations, str(net.dtype)]),
        "outputs": net(np.sin(np.arange(net.n_params)), ROWS),
    }


QUESTIONS = {
    "rain": one_column([-1, 0, 0.5, 5, 20, 60]),
    "claims": one_column([-1e4, -30, 0, 2, 50, 1e4]),
    "counts": one_column([0, 1, 2.5, 4, 12, 40]),
    "own_column": one_column([-9, -1, 0, 0.5, 9]),
    "own_pair": by_draws(),
    "own_given_x": by_draws(np.vstack([ROWS, [0, 500]])),
    "generator": by_draws(),
    "generator_given_x": by_draws(ROWS),
    "spent": one_column([0, 0.5, 2, 8, 100], odd_visits()),
    "paid": table(visits(12, 1)[2], odd_visits()),
    "orders": Questions(order_facts, drawn_rows()),
    "islands": table(islands(30, 1)),
    "boxes": table(boxes(30, 1)),
    "targets": table(TARGETS, ROWS),
    "sales": forecaster(forecast_sales),
    "long_sales": forecaster(forecast_sales),
    "shops": forecaster(
        lambda stored, size, rng: stored.forecast(shop_histories(), rng, size=size)
    ),
    "desks": desk_forecaster(),
    "trading": forecaster(trading_forecast),
    "regressor": Questions(regressor_facts, regressor_draws),
    "regressor_with_loss": Questions(
        lambda estimator: {"loss": estimator.loss(np.cos(ROWS), ROWS[:, 0])}, regressor_draws
    ),
    "network": Questions(network_facts),
    "losses": Questions(loss_facts),
}
