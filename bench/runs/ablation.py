"""What some of the models' rules and tuned constants are worth.

Each in turn is set to a value that switches it off, and its suite is scored again, as a ratio to
the usual score: above 1, it helps. If no set is 1% worse, the tests of known laws have their say.
"""

import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import numpy as np

import flatrank as fr

from ..datasets import regression, series, tables
from ..report import print_header, print_row
from ..scores import DECILES, LEVELS, as_numbers, auc, crps, scaled_crps
from ..sizes import each, size

# suite: {a name within flatrank._fitting, or a field of one: the value that switches it off}
ABLATIONS = {
    "conditional": {
        "regression.ensemble.DROPOUT": 0.0,
        "regression.ensemble.GATE_PENALTY": 0.0,
        "regression.ensemble.WEIGHT_DECAY": 0.0,
        "regression.ensemble.AVERAGED_STEPS": 1,
        "transforms.inputs.MANY_LEVELS": 10**9,
        "regression.calibration.PRIOR_ROWS": 1e-3,
        "regression.calibration.TRUSTED_RANGES": 1e6,
        "rows.COMMON": inf,
    },
    "tables": {
        "table.chain.SCORES_CREDIT": 0.0,
        "table.parents.FEW_COLUMNS": 0,
        "clusters.MOST_COLUMNS": 0,
        "table.marginals.FEW_VALUES": 2,
        "table.relations.EVIDENCE": 0.0,
    },
    "forecasts": {
        "forecast.autoregression.UNIT_ROOT_T": -inf,
        "forecast.combination.HUBER": 1e9,
        "forecast.combination.NEAR": 0.0,
        "forecast.combination.PRIOR_ORIGINS": 1e-3,
        "forecast.direct.TRAINED_SHARE": 0.7,
        "forecast.predictive._chance_offset": lambda *_: 0.0,
        "forecast.variables.OUTLIERS:ratio": 1e99,
        "forecast.variables.SMOOTHING:drift_evidence": 0.0,
        "forecast.variables.SMOOTHING:error_spans": (),
        "forecast.variables.SMOOTHING:leads": (),
        "forecast.variables.SMOOTHING:memories": (0.9,),
        "forecast.variables.SMOOTHING:slope_spans": (),
        "forecast.variables.SMOOTHING:edge_weight": 1.0,
        "forecast.variables.BEND": inf,
        "forecast.predictive.OPTIMISM": 0.0,
        "forecast.corrections.LEAST_ORIGINS": inf,
        "forecast.structural.LOG_PRIOR": -inf,
        "forecast.structural.SEARCH_ROUNDS": 0,
        "forecast.structural.RULES:tempering": 1.0,
        "forecast.structural.RULES:discount": 1.0,
    },
}
LAWS = {"conditional": "conditional", "tables": "table", "forecasts": "forecast"}  # folders


def conditional_scores():
    for _, load in each(regression.SUITE):
        (x, y), (new, truth) = regression.split_table(*load())
        yield crps(fr.fit(y, x, rng=0).quantile(LEVELS, new), truth)


def table_scores():
    for _, load in each(tables.SUITE):
        own, held = tables.halves(frame := load())
        draws = fr.fit(own, rng=0).sample_frame(3 * len(held), rng=1)
        yield auc(*(as_numbers(rows, frame) for rows in (draws, own, held)))


def forecast_scores():
    for _, load in each(series.SUITE):
        train, origins, seasons = load()
        given, scores = train if len(train) > 1 else train[0], []
        forecaster = fr.fit_forecaster(given, len(origins[0][1]), seasons, rng=0)
        for history, future in origins:
            deciles = np.quantile(forecaster.sample(500, history, 1), DECILES, axis=1)
            scores.append(scaled_crps(deciles, future, history, seasons[0]))
        yield np.mean(scores)
    for _, values, horizon, seasons, *_ in islice(series.classics(), size(None, 1)):
        start = int(0.8 * len(values))
        forecaster = fr.fit_forecaster(values[:start], horizon, seasons, rng=0)
        yield forecaster.backtest(values, start, rng=0).crps
    yield np.mean([promotions(np.random.default_rng(seed)) for seed in range(size(6, 1))])


def promotions(rng):
    flagged = 1.0 * (rng.random(400) < 0.03)
    sales = 100 + 0.3 * rng.standard_normal(400).cumsum() + rng.standard_normal(400) + 15 * flagged
    forecaster = fr.fit_forecaster(sales[:280], 8, x=flagged[:280], rng=0)
    return forecaster.backtest(sales, 280, x=flagged, rng=0, stride=2).crps


SCORES = {"conditional": conditional_scores, "tables": table_scores, "forecasts": forecast_scores}


def first_failure(suite):
    import pytest

    class Witness:
        failed = "none"

        def pytest_runtest_logreport(self, report):
            self.failed = report.nodeid.partition("::")[2] if report.failed else self.failed

    folder, witness = Path(__file__).parents[2] / "tests" / "models", Witness()
    with redirect_stdout(sys.stderr):
        pytest.main(["-xq", "-m", "", str(folder / LAWS[suite])], [witness])
    return witness.failed


def switched_off(name, value):
    target, _, field = f"flatrank._fitting.{name}".partition(":")
    return mock.patch(target, replace(resolve_name(target), **{field: value}) if field else value)


def trial(suite, name, usual):
    """The sets' scores over the usual ones, and a test that fails."""
    warnings.simplefilter("ignore")
    with switched_off(name, ABLATIONS[suite][name]) if name else nullcontext():
        ratios = np.array(list(SCORES[suite]())) / usual
        return ratios, first_failure(suite) if name and ratios.max() < size(1.01, 0) else ""


def add_options(parser):
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to try")


def report(suite, options):
    print_header("switched off", "geometric mean", "worst set", "a test that then fails")
    names = [name for name, _ in each(ABLATIONS[suite]) if any(s in name for s in options.only)]
    # The trials run side by side, each in a fresh process on one thread.
    with (
        mock.patch.dict(os.environ, OMP_NUM_THREADS="1"),
        ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        submit = partial(pool.submit, trial, suite)
        usual = submit(None, 1).result()[0] if names else None
        for name, job in [(name, submit(name, usual)) for name in names]:
            ratios, failed = job.result()
            mean = np.exp(np.log(ratios).mean())
            print_row(f"`{name}`", f"{mean:.3f}", f"{ratios.max():.3f}", failed)


PARTS = {suite: partial(report, suite) for suite in ABLATIONS}
