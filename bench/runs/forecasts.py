"""Forecasts against statsforecast, against statsmodels' AutoReg, and against true models."""

import argparse
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels import datasets
from statsmodels.tsa.ar_model import AutoReg

import flatrank as fr
from common import crps_and_coverage, median_seconds, print_header, print_row, read_csv, timed
from series import FRESH, FRESH_SHORT, PRICES, SHORT, SUITE, competition

DECILES = np.arange(1, 10) / 10
DECILE_KEYS = ["lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80"]
PEERS = ("AutoETS", "Theta", "MSTL")
PEER_VALUES = 3000  # the latest ones, that a peer is fitted to at each origin
PATHS = 200


def ar3(window, noise):
    return 0.6 * window[-1] - 0.3 * window[-2] + 0.4 * window[-3] + noise


def threshold(window, noise):
    """A cycle that climbs quietly, and falls noisily from the top."""
    last = window[-1]
    return np.where(last < 1.5, last + 0.5 + 0.1 * noise, -0.6 * last + 0.6 * noise)


def simulate(step, start, steps, paths, rng):
    values = [np.full(paths, value) for value in start]
    for _ in range(steps):
        values.append(step(values, rng.standard_normal(paths)))
    return np.array(values[len(start) :])


def autoreg(train, lags):
    fitted = AutoReg(train, lags).fit()
    intercept, weights = fitted.params[0], fitted.params[:0:-1]
    return lambda window, noise: intercept + weights @ window[-lags:] + fitted.sigma2**0.5 * noise


def score(draw, series, horizon):
    origins = range(int(0.8 * len(series)), len(series) - horizon + 1, horizon)
    paths = np.vstack([draw(series[:origin]) for origin in origins])
    return crps_and_coverage(paths, series[origins[0] :][: len(paths)])


def cases(folder):
    """(name, series, horizon, seasons, AutoReg's lags, the true step)"""
    if folder:
        yield "electricity", read_csv(folder, "electricity")[:, -1], 24, (48, 336), 384, None
    co2 = datasets.co2.load_pandas().data["co2"].interpolate()
    yield "CO2, weekly", co2.to_numpy(), 24, (52,), 104, None
    sea = datasets.elnino.load_pandas().data.iloc[:, 1:].to_numpy().ravel()
    yield "El Niño, monthly", sea, 12, (12,), 36, None
    yield "sunspots, yearly", datasets.sunspots.load_pandas().endog.to_numpy(), 6, (), 20, None
    gdp = datasets.macrodata.load_pandas().data["realgdp"].to_numpy()
    yield "US GDP, quarterly", gdp, 4, (), 12, None
    for name, step, horizon in (("AR(3)", ar3, 24), ("nonlinear", threshold, 6)):
        series = simulate(step, [0, 0, 0], 5000, 1, np.random.default_rng(0))[:, 0]
        yield name, series, horizon, (), 24, step


def compare(name, series, horizon, seasons, lags, truth):
    rng, train = np.random.default_rng(1), series[: int(0.8 * len(series))]
    forecaster, seconds = timed(fr.fit_forecaster, train, horizon, seasons, rng=0)

    def paths_of(step):
        return lambda past: simulate(step, past[-lags:], horizon, PATHS, rng)

    draws = [lambda past: forecaster.sample(PATHS, past, rng), paths_of(autoreg(train, lags))]
    scores = [score(draw, series, horizon) for draw in draws + ([paths_of(truth)] if truth else [])]
    cells = [f"{crps:.3g} / {coverage:.0%}" for crps, coverage in scores] + [""] * (not truth)
    print_row(name, horizon, lags, *cells, f"{seconds:.1f}")


def classics(folder):
    """One fit on the first 80% of each series, scored from origins a horizon apart."""
    print_header(
        "series", "horizon", "AutoReg's lags", "flatrank", "AutoReg", "the truth", "fit, s"
    )
    for case in cases(folder):
        compare(*case)


def peer_deciles(name, seasons, history, horizon):
    """ETS and Theta take one season, and ETS none longer than 24."""
    from statsforecast import models

    if name == "MSTL":
        model = models.MSTL(list(seasons)) if seasons[0] > 1 else models.AutoETS()
    else:
        model = getattr(models, name)(season_length=seasons[0])
    found = model.forecast(history[-PEER_VALUES:], horizon, level=[20, 40, 60, 80])
    return np.array([found[key] for key in DECILE_KEYS])


def scaled_crps(deciles, future, train, season):
    """From nine deciles, over the error of the seasonal naive forecast in training."""
    misses = future - deciles
    pinball = 2 * np.mean(misses * (DECILES[:, None] - (misses < 0)))
    return pinball / np.abs(train[season:] - train[:-season]).mean()


def everyday(sets):
    """flatrank is fitted once for each set, and a peer at each origin of each series."""
    print_header("set", "flatrank", *PEERS, "over the best", "coverage", "fit, s", "AutoETS, s")
    ratios = []
    for name, load in sets.items():
        train, origins, seasons = load()
        horizon, scores, inside, seconds = len(origins[0][1]), [], [], 0
        given = train if len(train) > 1 else train[0]
        forecaster, fitting = timed(fr.fit_forecaster, given, horizon, seasons, rng=0)
        for index, (history, future) in enumerate(origins):
            paths = forecaster.sample(1000, history, rng=1)
            inside.append(crps_and_coverage(paths, future)[1])
            theirs = [timed(peer_deciles, peer, seasons, history, horizon) for peer in PEERS]
            found = [np.quantile(paths, DECILES, axis=1), *(own for own, _ in theirs)]
            own_train, seconds = train[index % len(train)], seconds + theirs[0][1]
            scores.append([scaled_crps(own, future, own_train, seasons[0]) for own in found])
        means = np.mean(scores, axis=0)
        ratios.append(means[0] / means[1:].min())
        figures = (f"{figure:.3f}" for figure in (*means, ratios[-1]))
        print_row(name, *figures, f"{np.mean(inside):.0%}", f"{fitting:.1f}", f"{seconds:.1f}")
    print_row("geometric mean", *[""] * 4, f"{np.exp(np.log(ratios).mean()):.3f}", *[""] * 3)


def short(sets):
    """Each series is fitted alone. Times are medians, of a fit and its forecast."""
    print_header("set", "flatrank", *PEERS[:2], "over the best", "coverage", "ms", "AutoETS, ms")
    ratios = []

    def ours(history, horizon, seasons):
        return fr.fit_forecaster(history, horizon, seasons, rng=0).sample(1000, history, rng=1)

    for name, load in sets.items():
        (_, origins, seasons), scores, inside, seconds = load(), [], [], []
        for history, future in origins:
            paths, taken = timed(ours, history, len(future), seasons)
            theirs = [timed(peer_deciles, p, seasons, history, len(future)) for p in PEERS[:2]]
            found = [np.quantile(paths, DECILES, axis=1), *(own for own, _ in theirs)]
            scores.append([scaled_crps(own, future, history, seasons[0]) for own in found])
            inside.append(crps_and_coverage(paths, future)[1])
            seconds.append((taken, theirs[0][1]))
        means = np.mean(scores, axis=0)
        ratios.append(means[0] / means[1:].min())
        figures = (f"{figure:.3f}" for figure in (*means, ratios[-1]))
        times = (f"{1e3 * each:.1f}" for each in np.median(seconds, axis=0))
        print_row(name, *figures, f"{np.mean(inside):.0%}", *times)
    print_row("geometric mean", *[""] * 3, f"{np.exp(np.log(ratios).mean()):.3f}", *[""] * 3)


def arima_deciles(y, x, horizon):
    """A regression in logs of sales and price, with ARIMA errors."""
    from statsforecast.models import AutoARIMA

    x, n = np.column_stack([np.log(x[:, 0]), x[:, 1:]]), len(y)
    found = AutoARIMA().forecast(np.log(y), horizon, x[:n], x[n:], level=[20, 40, 60, 80])
    return np.exp([found[key] for key in DECILE_KEYS])


def prices():
    """flatrank is fitted once for each panel, and the peer at each origin of each series."""
    print_header("panel", "flatrank", "regression with ARIMA errors", "ratio", "coverage")
    for name, load in PRICES.items():
        (y, x, horizon, count), scores, inside = load(), [], []
        start = y.shape[1] - count * horizon
        forecaster = fr.fit_forecaster(list(y[:, :start]), horizon, x=list(x[:, :start]), rng=0)
        for at in range(start, y.shape[1], horizon):
            known = x[:, : at + horizon]
            paths = forecaster.sample(1000, list(y[:, :at]), rng=1, x=list(known))
            for own, row, inputs in zip(paths, y, known, strict=True):
                past, future = row[:at], row[at : at + horizon]
                found = np.quantile(own, DECILES, axis=1), arima_deciles(past, inputs, horizon)
                scores.append([scaled_crps(each, future, past, 1) for each in found])
                inside.append(crps_and_coverage(own, future)[1])
        ours, theirs = np.mean(scores, axis=0)
        figures = (f"{figure:.3f}" for figure in (ours, theirs, ours / theirs))
        print_row(name, *figures, f"{np.mean(inside):.0%}")


def speed():
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    panel = competition("M3", "monthly", 1000, 12)[0]
    frame = pd.concat(
        pd.DataFrame({"unique_id": k, "ds": np.arange(len(own)), "y": own})
        for k, own in enumerate(panel)
    )
    names = {"id_col": "unique_id", "time_col": "ds", "target_col": "y"}
    peer = StatsForecast([AutoETS(season_length=12)], freq=1, n_jobs=2)
    theirs = timed(peer.forecast, 18, frame, level=[90])[1]
    ours = timed(lambda: fr.fit_forecaster(frame, 18, 12, 0, **names).forecast(frame).to_frame())[1]
    print(f"1,000 monthly series: {ours:.1f} s, AutoETS {theirs:.1f} s, {theirs / ours:.1f} times")

    walk = np.random.default_rng(0).standard_normal(14_112).cumsum()
    for horizon in (100, 1000, 10_000):
        call = partial(fr.fit_forecaster(walk[:3000], horizon, rng=0).sample, 200, walk)
        print(f"200 paths of {horizon} steps: {median_seconds({0: call}, 3)[0]:.3f} s")
    for columns in (128, 1024, 8192):
        x = np.random.default_rng(1).standard_normal((1000, columns))
        seconds = timed(fr.fit_forecaster, walk[:1000] + x[:, 0], 12, x=x, rng=0)[1]
        print(f"1,000 values with {columns} columns of x: {seconds:.1f} s")
    tracemalloc.start()
    fr.fit_forecaster(walk + 5 * np.sin(np.arange(len(walk)) * np.pi / 1008), 288, 2016, rng=0)
    print(f"seven seasons of 2,016 steps: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "suite": partial(everyday, SUITE),
        "fresh": partial(everyday, FRESH),
        "short": partial(short, SHORT),
        "fresh-short": partial(short, FRESH_SHORT),
        "prices": prices,
        "classics": lambda: classics(arguments.data),
        "speed": speed,
    }
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder with electricity.csv")
    arguments = parser.parse_args()
    parts[arguments.part]()


if __name__ == "__main__":
    main()
