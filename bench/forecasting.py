"""Forecasts against statsmodels' AutoReg, and against the true model where it is known.

Each is fitted once on the first 80% of a series, and scored from origins a horizon apart.
"""

import argparse
from pathlib import Path

import numpy as np
from statsmodels import datasets
from statsmodels.tsa.ar_model import AutoReg

import flatrank as fr
from common import crps_and_coverage, print_header, print_row, read_csv, timed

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
    yield (
        "US GDP, quarterly",
        datasets.macrodata.load_pandas().data["realgdp"].to_numpy(),
        4,
        (),
        12,
        None,
    )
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with electricity.csv")
    folder = parser.parse_args().data
    print_header(
        "series", "horizon", "AutoReg's lags", "flatrank", "AutoReg", "the truth", "fit, s"
    )
    for case in cases(folder):
        compare(*case)


if __name__ == "__main__":
    main()
