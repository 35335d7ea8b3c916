"""What the stored models of tests/storage/saved are asked. Their answers lie beside them.

None stands for an answer that holds a seed's draws. `DRAWS` asks for those as distributions.
"""

import numpy as np
import pandas as pd

ROWS = np.array([[0.1, -1.0], [0.5, 0.3], [0.9, 2.0]])
SHOPS = pd.DataFrame({"price": [0.2, 0.8, 0.5], "shop": ["north", "süd", "north"]})
LEVELS = [0.01, 0.3, 0.5, 0.95]
DAYS = pd.date_range("2024-01-01", periods=67, freq="D")
HISTORY = pd.Series(20 + 3 * np.sin(np.arange(60) * 2 * np.pi / 7), DAYS[:60], name="sold")
AHEAD = pd.DataFrame({"offer": np.arange(7.0) % 2}, DAYS[60:])
PAIRS = np.column_stack([np.sin(np.arange(40) / 3), np.arange(40) % 3])


class Logistic:
    """Noise in SciPy's newer style, whose pickle does not depend on SciPy's version."""

    def icdf(self, p):
        return np.log(p / (1 - p))


def one_column(model):
    points = [-1.0, 0.0, 0.7, 3.0]
    is_atom = model.cdf(points) - model.cdf(np.subtract(points, 1e-9)) > 1e-3
    slopes = model.pdf(points) * (~is_atom | (model.pdf(0.7) == 0))  # as 0.1.0's pdf was
    return None, model.quantile(LEVELS), model.cdf(points), slopes


def table(model):
    return None, model.theta[:9], model.history[:9]


def given(x):
    return lambda model: (
        None,
        model.mean(x),
        model.quantile(LEVELS, x),
        model.cdf(model.mean(x) + 0.1, x, paired=True),
    )


def dated_forecast(forecaster):
    forecast = forecaster.forecast(HISTORY, 0, x=AHEAD, size=5)
    return None, (forecast.index - DAYS[0]).days


def regression(estimator):
    return (
        estimator.predict(ROWS),
        estimator.predict_quantiles(ROWS, LEVELS),
        None,
    )


def losses(stored):
    samples = np.sin(np.arange(12.0)).reshape(3, 4)
    return [[loss(samples[0] if loss is stored[0] else samples, ROWS[:, 0], 0)] for loss in stored]


QUESTIONS = {
    "rain": one_column,
    "counts": one_column,
    "named_noise": one_column,
    "own_noise": one_column,
    "related_columns": table,
    "given_categories": given(SHOPS),
    "two_targets": given(ROWS),
    "dated_forecaster": dated_forecast,
    "panel_forecaster": lambda forecaster: [None],
    "regressor": regression,
    "regressor_with_loss": regression,
    "network": lambda net: [net(net.init(0), ROWS)],
    "losses": losses,
}

# name: draws(stored, size), with the draws on the axis of that length
WITHOUT_X = "rain counts named_noise own_noise related_columns v1_one_column v1_table"
DRAWS = dict.fromkeys(WITHOUT_X.split(), lambda model, size: model.sample(size, rng=0)) | {
    "given_categories": lambda model, size: model.sample(size, SHOPS, rng=0),
    "two_targets": lambda model, size: model.sample(size, ROWS, rng=0),
    "v1_conditional": lambda model, size: model.sample(size, ROWS, rng=0),
    "dated_forecaster": lambda forecaster, size: forecaster.sample(size, HISTORY, 0, x=AHEAD),
    "panel_forecaster": lambda forecaster, size: forecaster.sample(size, PAIRS, 0),
    "v1_forecaster": lambda forecaster, size: forecaster.sample(size, PAIRS[:, 0], 0),
    "regressor": lambda estimator, size: estimator.sample(ROWS, size, 0),
    "regressor_with_loss": lambda estimator, size: estimator.sample(ROWS, size, 0),
}


def quantities(name, stored, size):
    """(quantities, size)"""
    draws = DRAWS[name](stored, size)
    return np.moveaxis(draws, draws.shape.index(size), -1).reshape(-1, size)
