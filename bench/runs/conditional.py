"""`fit(y, x)` against tuned trees on everyday tables: the CRPS from 19 quantiles, and the time.

The boosted peers stop early on a fifth of the training rows, and take a skewed target to logs.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import flatrank as fr
from common import median_seconds, print_header, print_row, timed
from everyday import FRESH, SUITE, split_table

LEVELS = np.arange(1, 20) / 20
TABLES = SUITE | FRESH


def as_categories(x, new):
    kinds = {name: pd.CategoricalDtype(x[name].unique()) for name in x.select_dtypes(object)}
    known = {name: new[name].where(new[name].isin(kind.categories)) for name, kind in kinds.items()}
    return x.astype(kinds), new.assign(**known).astype(kinds)


def lightgbm(x, y, new):
    import lightgbm as lgb

    (x, new), cut = as_categories(x, new), int(0.8 * len(y))
    stop = {"eval_set": [(x[cut:], y[cut:])], "callbacks": [lgb.early_stopping(30, verbose=False)]}
    options = {"objective": "quantile", "n_estimators": 1000, "learning_rate": 0.05, "verbose": -1}
    fits = (lgb.LGBMRegressor(alpha=q, **options).fit(x[:cut], y[:cut], **stop) for q in LEVELS)
    return np.column_stack([model.predict(new) for model in fits])


def catboost(x, y, new, seconds=20):
    import time

    from catboost import CatBoostRegressor

    class Deadline:
        end = time.perf_counter() + seconds

        def after_iteration(self, _info):
            return time.perf_counter() < self.end

    loss, cut = "MultiQuantile:alpha=" + ",".join(map(str, LEVELS)), int(0.8 * len(y))
    model = CatBoostRegressor(2000, 0.1, loss_function=loss, verbose=0, allow_writing_files=False)
    stop = {"eval_set": (x[cut:], y[cut:]), "early_stopping_rounds": 50, "callbacks": [Deadline()]}
    return model.fit(x[:cut], y[:cut], list(x.select_dtypes(object)), **stop).predict(new)


def forest(x, y, new):
    from quantile_forest import RandomForestQuantileRegressor
    from sklearn.preprocessing import TargetEncoder

    text, x, new = list(x.select_dtypes(object)), x.copy(), new.copy()
    if text:
        encoder = TargetEncoder(target_type="continuous")
        x[text], new[text] = encoder.fit_transform(x[text], y), encoder.transform(new[text])
    options = {"min_samples_leaf": 5, "max_features": 0.33, "max_samples_leaf": None}
    model = RandomForestQuantileRegressor(200, n_jobs=-1, random_state=0, **options)
    return model.fit(x.fillna(x.median()), y).predict(new.fillna(x.median()), list(LEVELS))


PEERS = {"LightGBM": lightgbm, "CatBoost": catboost, "forest": forest}


def peer_quantiles(name, x, y, new):
    if name != "forest" and y.min() >= 0 and stats.skew(y) > 1:
        return np.sort(np.expm1(PEERS[name](x, np.log1p(y), new)))
    return np.sort(PEERS[name](x, y, new))


def crps(quantiles, y):
    misses = y[:, None] - quantiles
    return 2 * (misses * (LEVELS - (misses < 0))).mean()


def report_scores(names, peers):
    print_header("table", "flatrank", *peers, "ratio to the best", "coverage", "fit, s")
    ratios = []
    for name in names:
        (x, y), (new, truth) = split_table(*TABLES[name]())
        model, seconds = timed(fr.fit, y, x, rng=0)
        own = model.quantile(LEVELS, new)
        scores = [crps(own, truth), *(crps(peer_quantiles(p, x, y, new), truth) for p in peers)]
        ratios.append(scores[0] / min(scores[1:]))
        inside = np.mean((own[:, 0] <= truth) & (truth <= own[:, -1]))
        figures = f"{ratios[-1]:.3f}", f"{inside:.1%}", f"{seconds:.1f}"
        print_row(name, *(f"{score:.4g}" for score in scores), *figures)
    print(f"geometric mean: {stats.gmean(ratios):.3f}")


def report_speed(names):
    import lightgbm as lgb

    print_header(
        "table", "fit, s", "LightGBM's", "speed-up", "predict, ms", "LightGBM's", "speed-up"
    )
    for name in names:
        (x, y), (new, _) = split_table(*TABLES[name]())
        if len(y) < 10_000:
            continue
        (own_x, own_new), options = as_categories(x, new), {"n_estimators": 300, "verbose": -1}
        peers = [lgb.LGBMRegressor(objective="quantile", alpha=q, **options) for q in LEVELS]
        fr.fit(y[:100], x[:100], steps=0)  # imports
        model, ours = timed(fr.fit, y, x, rng=0)
        theirs = sum(timed(peer.fit, own_x, y)[1] for peer in peers)
        calls = {
            "ours": lambda model=model, new=new: model.quantile(LEVELS, new),
            "theirs": lambda peers=peers, new=own_new: [peer.predict(new) for peer in peers],
        }
        quick, slow = median_seconds(calls, rounds=3, seconds=0.1).values()
        fits = (f"{figure:.1f}" for figure in (ours, theirs, theirs / ours))
        print_row(name, *fits, f"{1e3 * quick:.0f}", f"{1e3 * slow:.0f}", f"{slow / quick:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["suite", "fresh", "speed"])
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=list(PEERS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.report == "speed":
        report_speed(SUITE)
    else:
        report_scores(SUITE if arguments.report == "suite" else FRESH, arguments.peers)


if __name__ == "__main__":
    main()
