"""Peers for the classic regression sets. Each fits (x, y), and gives draws (len(new), count)."""

import numpy as np

from conditional import LEVELS


def engression(x, y, new, count):
    """Keeps the epoch that is best on a tenth of the rows."""
    import torch
    from engression import engression

    torch.manual_seed(0)
    cut = int(0.9 * len(y))
    tuned = {"num_layer": 3, "lr": 3e-3, "noise_dim": 10, "add_bn": False, "verbose": False}
    length = {"num_epochs": 1500} if len(y) < 2000 else {"num_epochs": 200, "batch_size": 256}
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
