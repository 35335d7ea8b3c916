"""Trees for y given x. The boosted ones stop early on a fifth of the training rows."""

import time

import numpy as np
import pandas as pd
from scipy import stats

from ..datasets.regression import folds
from ..scores import LEVELS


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
    """The boosted peers take a skewed target to logs."""
    if name != "forest" and y.min() >= 0 and stats.skew(y) > 1:
        return np.sort(np.expm1(PEERS[name](x, np.log1p(y), new)))
    return np.sort(PEERS[name](x, y, new))


def boosted_mean(y, x, new):
    """Tweedie's objective, or Poisson's for counts, stopped early on a fifth of the rows."""
    import lightgbm

    objective = "l2" if y.min() < 0 else "poisson" if (y == y.round()).all() else "tweedie"
    train, test = folds(len(y), 5)[0]
    booster = lightgbm.train(
        {"objective": objective, "learning_rate": 0.03, "num_leaves": 15, "verbose": -1},
        lightgbm.Dataset(x.iloc[train], y[train]),
        2000,
        [lightgbm.Dataset(x.iloc[test], y[test])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return booster.predict(new)
