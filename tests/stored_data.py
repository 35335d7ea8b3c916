"""The synthetic data that the models of tests/storage/saved/release_0.2.0 were fitted to.

Other seeds give the rows and histories that they are asked about, so none of this may change.
"""

import numpy as np
import pandas as pd

Random = np.random.RandomState  # whose streams NumPy has frozen
WEEK = np.array([0.7, 0.8, 0.9, 1.0, 1.2, 1.9, 1.4])


def visits(n, seed):
    """x with categories, dates and gaps; an amount with zeros; and a label."""
    rng = Random(seed)
    shop, town = rng.choice(["north", "süd", "west"], n), rng.randint(40, size=n)
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.randint(700 * 24, size=n), "h")
    price = np.where(rng.rand(n) < 0.15, np.nan, rng.lognormal(0, 0.5, n))
    x = pd.DataFrame({"shop": shop, "town": [f"t{k}" for k in town], "price": price})
    x["day"] = day.tz_localize("UTC").tz_convert("Europe/Berlin")
    pull = np.nan_to_num(np.sin(3 * price), nan=1.5) + (shop == "süd") + 0.5 * np.sin(town)
    spent = WEEK[day.day_of_week] * np.exp(pull + np.where(shop == "west", 0.6, 0.2) * rng.randn(n))
    spent *= rng.rand(n) > np.where(shop == "north", 0.4, 0.05)
    paid = np.array(["cash", "card", "app"])[np.digitize(pull + 0.5 * rng.randn(n), [0, 1.2])]
    return x, pd.Series(spent, name="spent"), pd.Series(pd.Categorical(paid), name="paid")


def orders(n, seed):
    """One-hot columns, a total beside its parts, an end after its start, working days and gaps."""
    rng = Random(seed)
    team, town = rng.rand(n) < 0.4, rng.randint(6, size=n)
    goods = rng.lognormal(3 + team, 0.6)
    freight = np.where(rng.rand(n) < np.where(team, 0.7, 0.1), 0, goods**0.5 * rng.gamma(9, size=n))
    start = pd.DatetimeIndex(rng.choice(pd.bdate_range("2023-01-01", "2024-12-31"), n))
    return pd.DataFrame(
        {
            "solo": 1 - team,
            "team": 1 * team,
            "town": pd.Categorical(np.array(list("abcdef"))[town]),
            "abroad": town > 3,
            "goods": goods,
            "freight": freight,
            "total": goods + freight,
            "items": rng.poisson(goods / 8),
            "start": start,
            "end": start + pd.to_timedelta(rng.geometric(0.01, n), "D"),
            "rating": np.where(rng.rand(n) < 0.3, np.nan, rng.randn(n)),
        }
    )


def islands(n, seed):
    rng = Random(seed)
    return np.array([[0, 0], [9, 1], [3, 12]])[rng.randint(3, size=n)] + rng.randn(n, 2)


def boxes(n, seed):
    """The last column is nearly a product of the others, which is a line in their logs."""
    rng = Random(seed)
    sides = rng.uniform(0.2, 9, (n, 2))
    return np.column_stack([sides, sides.prod(axis=1) * rng.lognormal(0, 0.02, n)])


def curves(n, seed):
    """x, and two targets whose errors go together."""
    rng = Random(seed)
    x, z = rng.uniform(-2, 2, (n, 2)), rng.randn(2, n)
    first = np.sin(2 * x[:, 0]) + (0.1 + 0.2 * np.abs(x[:, 1])) * z[0]
    return x, pd.DataFrame({"u": first, "v": x[:, 1] + first + 0.3 * z[1]})


def sales(n, seed):
    """Daily amounts with a week, spells of zeros and a wandering level; and the known inputs."""
    rng, days = Random(seed), pd.date_range("2019-01-01", periods=n)
    offer, weather = 1.0 * (rng.rand(n) < 0.25), rng.choice(["dry", "rain", "snow"], n)
    sold, level, slope, wild, shut = np.zeros(n), 0, 0, 0, False
    for t in range(n):
        slope, wild = 0.93 * slope + 0.006 * rng.randn(), 0.92 * wild + 0.25 * rng.randn()
        level = 0.98 * level + slope
        shut = rng.rand() < (0.55 if shut else 0.05) + 0.3 * (weather[t] == "snow")
        noise = (0.3 if offer[t] else 0.06) * np.exp(wild) * (rng.exponential() - 1)
        sold[t] = (not shut) * 40 * max(WEEK[t % 7] + 1 + level + offer[t] + noise, 0.05)
    return pd.Series(sold, days, name="sold"), pd.DataFrame({"offer": offer, "sky": weather}, days)


def with_crew(known):
    """With a category of more levels than a forecaster gives weights to."""
    return known.assign(crew=[f"c{day % 40}" for day in range(len(known))])


def shops(count, n, seed):
    """A long frame of months. Each shop has its own size, growth, season and calm spells."""
    rng, frames = Random(seed), []
    for shop in range(count):
        slope, wild, level, logs = 0, 0, rng.uniform(3, 8), []
        trend, swing, noise = rng.normal(0, 0.008), rng.uniform(0, 0.2), rng.uniform(0.005, 0.05)
        for t in range(n):
            slope, wild = 0.9 * slope + 0.005 * rng.randn(), 0.9 * wild + 0.3 * rng.randn()
            level += trend + slope + 0.01 * np.exp(wild) * rng.randn()
            season = swing * np.sin(t * np.pi / 6 + shop)
            logs.append(level + season + noise * np.exp(wild) * rng.randn())
        months = pd.date_range(end="2024-12-31", periods=n, freq="ME")
        frames.append(pd.DataFrame({"shop": f"s{shop}", "month": months, "sold": np.exp(logs)}))
    return pd.concat(frames, ignore_index=True)


def desks(n, seed):
    """Two counts that move together and their total, hourly, up to a change of the clocks."""
    rng = Random(seed)
    hours = pd.date_range(end="2025-03-29 23:00", periods=n, freq="h", tz="Europe/Berlin")
    busy = np.convolve(rng.randn(n + 19), 0.8 ** np.arange(20), "valid")
    rate = 30 + 12 * np.sin(hours.hour.to_numpy() * np.pi / 12) + 3 * busy
    calls, mails = rng.poisson(rate.clip(1)), rng.poisson(2 * rate.clip(1))
    return pd.DataFrame({"calls": calls, "mails": mails, "both": calls + mails}, hours)
