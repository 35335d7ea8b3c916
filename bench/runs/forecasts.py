"""Forecasts against statsforecast, against statsmodels' AutoReg, and against true models."""

from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

import flatrank as fr

from ..datasets import series as sets
from ..peers.forecasts import PEERS, arima_deciles, autoreg, peer_deciles
from ..report import print_header, print_row
from ..scores import DECILES, crps_and_coverage, scaled_crps
from ..sizes import each, size
from ..timing import in_fresh_process, median_seconds, peak_megabytes, timed

PATHS = 200


def score(draw, series, horizon):
    origins = range(int(0.8 * len(series)), len(series) - horizon + 1, horizon)
    paths = np.vstack([draw(series[:origin]) for origin in origins])
    return crps_and_coverage(paths, series[origins[0] :][: len(paths)])


def compare(name, series, horizon, seasons, lags, truth):
    rng, train = np.random.default_rng(1), series[: int(0.8 * len(series))]
    forecaster, seconds = timed(fr.fit_forecaster, train, horizon, seasons, rng=0)

    def paths_of(step):
        return lambda past: sets.simulate(step, past[-lags:], horizon, PATHS, rng)

    draws = [lambda past: forecaster.sample(PATHS, past, rng), paths_of(autoreg(train, lags))]
    scores = [score(draw, series, horizon) for draw in draws + ([paths_of(truth)] if truth else [])]
    cells = [f"{crps:.3g} / {coverage:.0%}" for crps, coverage in scores] + [""] * (not truth)
    print_row(name, horizon, lags, *cells, f"{seconds:.1f}")


def classics(_options):
    """One fit on the first 80% of each series, scored from origins a horizon apart."""
    print_header(
        "series", "horizon", "AutoReg's lags", "flatrank", "AutoReg", "the truth", "fit, s"
    )
    for case in islice(sets.classics(), size(None, 1)):
        compare(*case)


def everyday(chosen):
    """flatrank is fitted once for each set, and a peer at each origin of each series."""
    print_header("set", "flatrank", *PEERS, "over the best", "coverage", "fit, s", "AutoETS, s")
    ratios = []
    for name, load in each(chosen):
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


def short(chosen):
    """Each series is fitted alone. Times are medians, of a fit and its forecast."""
    print_header("set", "flatrank", *PEERS[:2], "over the best", "coverage", "ms", "AutoETS, ms")
    ratios = []

    def ours(history, horizon, seasons):
        return fr.fit_forecaster(history, horizon, seasons, rng=0).sample(1000, history, rng=1)

    for name, load in each(chosen):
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


def prices(_options):
    """flatrank is fitted once for each panel, and the peer at each origin of each series."""
    print_header("panel", "flatrank", "regression with ARIMA errors", "ratio", "coverage")
    for name, load in each(sets.PRICES):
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


def speed(_options):
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    panel = sets.competition("M3", "monthly", 1000, 12)[0]
    frame = pd.concat(
        pd.DataFrame({"unique_id": k, "ds": np.arange(len(own)), "y": own})
        for k, own in enumerate(panel)
    )
    names = {"id_col": "unique_id", "time_col": "ds", "target_col": "y"}
    peer = StatsForecast([AutoETS(season_length=12)], freq=1, n_jobs=2)
    theirs = timed(peer.forecast, 18, frame, level=[90])[1]
    ours = timed(lambda: fr.fit_forecaster(frame, 18, 12, 0, **names).forecast(frame).to_frame())[1]
    print_header("monthly series", "flatrank, s", "AutoETS, s", "speed-up")
    print_row(f"{len(panel):,}", *(f"{figure:.1f}" for figure in (ours, theirs, theirs / ours)))


def scaling(_options):
    print_header("what", "seconds")
    walk = np.random.default_rng(0).standard_normal(3000).cumsum()
    for horizon in size((100, 1000, 10_000), (10,)):
        call = partial(fr.fit_forecaster(walk, horizon, rng=0).sample, 200, walk)
        print_row(f"200 paths of {horizon:,} steps", f"{median_seconds({0: call}, 3)[0]:.3f}")
    for columns in size((128, 1024, 8192), (4,)):
        x = np.random.default_rng(1).standard_normal((1000, columns))
        seconds = timed(fr.fit_forecaster, walk[:1000] + x[:, 0], 12, x=x, rng=0)[1]
        print_row(f"a fit to 1,000 values with {columns:,} columns of x", f"{seconds:.1f}")
    period = size(2016, 48)
    seconds, peak = in_fresh_process(fit_long_seasons, period)
    print_row(f"a fit to seven seasons of {period:,} steps, in {peak:.0f} MB", f"{seconds:.1f}")


def fit_long_seasons(period):
    walk = np.random.default_rng(0).standard_normal(7 * period).cumsum()
    y = walk + 5 * np.sin(np.arange(len(walk)) * 2 * np.pi / period)
    return timed(fr.fit_forecaster, y, period // 7, period, rng=0)[1], peak_megabytes()


PARTS = {
    "short": lambda _: short(sets.SHORT),
    "fresh-short": lambda _: short(sets.FRESH_SHORT),
    "suite": lambda _: everyday(sets.SUITE),
    "fresh": lambda _: everyday(sets.FRESH),
    "prices": prices,
    "classics": classics,
    "speed": speed,
    "scaling": scaling,
}
