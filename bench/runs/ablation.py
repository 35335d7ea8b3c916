"""What each rule and tuned constant of the models is worth.

Each in turn is set to a value that switches it off, and its suite is scored again, as a ratio to
the usual score: above 1, it helps. If no set is 1% worse, the tests of known laws have their say.
"""

import argparse
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import numpy as np

import conditional
import everyday
import flatrank as fr
import forecasting
import joint
import series
from common import print_header, print_row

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
    "joint": {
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
LAWS = {"conditional": "conditional", "joint": "table", "forecasts": "forecast"}  # folders


def conditional_scores(_folder):
    for load in everyday.SUITE.values():
        (x, y), (new, truth) = everyday.split_table(*load())
        yield conditional.crps(fr.fit(y, x, rng=0).quantile(conditional.LEVELS, new), truth)


def joint_scores(_folder):
    for load in joint.SUITE.values():
        own, held = joint.halves(frame := load())
        draws = fr.fit(own, rng=0).sample_frame(3 * len(held), rng=1)
        yield joint.auc(*(joint.as_numbers(rows, frame) for rows in (draws, own, held)))


def forecast_scores(folder):
    for load in series.SUITE.values():
        train, origins, seasons = load()
        given, scores = train if len(train) > 1 else train[0], []
        forecaster = fr.fit_forecaster(given, len(origins[0][1]), seasons, rng=0)
        for history, future in origins:
            deciles = np.quantile(forecaster.sample(500, history, 1), forecasting.DECILES, axis=1)
            scores.append(forecasting.scaled_crps(deciles, future, history, seasons[0]))
        yield np.mean(scores)
    for _, values, horizon, seasons, *_ in forecasting.cases(folder):
        start = int(0.8 * len(values))
        forecaster = fr.fit_forecaster(values[:start], horizon, seasons, rng=0)
        yield forecaster.backtest(values, start, rng=0).crps
    yield np.mean([promotions(np.random.default_rng(seed)) for seed in range(6)])


def promotions(rng):
    flagged = 1.0 * (rng.random(400) < 0.03)
    sales = 100 + 0.3 * rng.standard_normal(400).cumsum() + rng.standard_normal(400) + 15 * flagged
    forecaster = fr.fit_forecaster(sales[:280], 8, x=flagged[:280], rng=0)
    return forecaster.backtest(sales, 280, x=flagged, rng=0, stride=2).crps


SCORES = {"conditional": conditional_scores, "joint": joint_scores, "forecasts": forecast_scores}


def first_failure(suite):
    import pytest

    class Witness:
        failed = "none"

        def pytest_runtest_logreport(self, report):
            self.failed = report.nodeid.partition("::")[2] if report.failed else self.failed

    folder, witness = Path(__file__).parents[1] / "tests" / "models", Witness()
    with redirect_stdout(sys.stderr):
        pytest.main(["-xq", "-m", "", str(folder / LAWS[suite])], [witness])
    return witness.failed


def switched_off(name, value):
    target, _, field = f"flatrank._fitting.{name}".partition(":")
    return mock.patch(target, replace(resolve_name(target), **{field: value}) if field else value)


def trial(folder, suite, name, usual):
    """The sets' scores over the usual ones, and a test that fails."""
    warnings.simplefilter("ignore")
    with switched_off(name, ABLATIONS[suite][name]) if name else nullcontext():
        ratios = np.array(list(SCORES[suite](folder))) / usual
        return ratios, first_failure(suite) if name and ratios.max() < 1.01 else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to try")
    parser.add_argument("--data", type=Path, required=True, help="the folder with electricity.csv")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # the trials run side by side, each in a fresh process
    print_header("switched off", "geometric mean", "worst set", "a test that then fails")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, max_tasks_per_child=1) as pool:
        for suite, rules in ABLATIONS.items():
            names = [name for name in rules if any(part in name for part in arguments.only)]
            submit = partial(pool.submit, trial, arguments.data, suite)
            usual = submit(None, 1).result()[0] if names else None
            for name, job in [(name, submit(name, usual)) for name in names]:
                ratios, failed = job.result()
                mean = np.exp(np.log(ratios).mean())
                print_row(f"`{name}`", f"{mean:.3f}", f"{ratios.max():.3f}", failed)


if __name__ == "__main__":
    main()
