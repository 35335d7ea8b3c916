"""Peers for the classic regression sets. Each fits (x, y), and gives draws (len(new), count)."""

import numpy as np
from scipy import stats

from ..scores import LEVELS
from ..sizes import size


def engression(x, y, new, count):
    """Keeps the epoch that is best on a tenth of the rows."""
    import torch
    from engression import engression

    torch.manual_seed(0)
    cut = int(0.9 * len(y))
    tuned = {"num_layer": 3, "lr": 3e-3, "noise_dim": 10, "add_bn": False, "verbose": False}
    length = (
        {"num_epochs": size(1500, 10)} if len(y) < 2000 else {"num_epochs": 200, "batch_size": 256}
    )
    model = engression(x[:cut], y[:cut], x_val=x[cut:], y_val=y[cut:], **tuned, **length)
    return model.sample(new, count).numpy().reshape(len(new), count)


def ngboost(x, y, new, count):
    from ngboost import NGBRegressor

    law = NGBRegressor(random_state=0, verbose=False).fit(x, y).pred_dist(new)
    return np.random.default_rng(0).normal(law.loc, law.scale, (count, len(new))).T


def quantile_trees(x, y, new, count):
    from sklearn.ensemble import HistGradientBoostingRegressor

    models = (HistGradientBoostingRegressor("quantile", quantile=q) for q in LEVELS)
    quantiles = np.sort(np.column_stack([model.fit(x, y).predict(new) for model in models]))
    rng = np.random.default_rng(0)
    return np.array([np.interp(rng.random(count), LEVELS, row) for row in quantiles])


PEERS = {"engression": engression, "NGBoost": ngboost, "quantile trees": quantile_trees}


def least_squares(y, x, new):
    """Quantiles of the exact predictive t distribution."""
    design, new = (np.column_stack([np.ones(len(part)), part]) for part in (x, new))
    slopes, freedom = np.linalg.lstsq(design, y)[0], len(y) - design.shape[1]
    leverage = np.sum(new @ np.linalg.pinv(design.T @ design) * new, axis=1)
    scales = np.sqrt(np.sum((y - design @ slopes) ** 2) / freedom * (1 + leverage))
    return (new @ slopes)[:, None] + np.outer(scales, stats.t.ppf(LEVELS, freedom))
