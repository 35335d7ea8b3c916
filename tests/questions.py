"""What the stored models of tests/storage/saved are asked. Their answers lie beside them."""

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
    return model.sample(9, rng=0), model.quantile(LEVELS), model.cdf(points), model.pdf(points)


def table(model):
    return model.sample(9, rng=0), model.theta[:9], model.history[:9]


def given(x):
    return lambda model: (
        model.sample(5, x, rng=0),
        model.mean(x),
        model.quantile(LEVELS, x),
        model.cdf(model.mean(x) + 0.1, x, paired=True),
    )


def dated_forecast(forecaster):
    forecast = forecaster.forecast(HISTORY, 0, x=AHEAD, size=5)
    return forecast.paths, (forecast.index - DAYS[0]).days


def regression(estimator):
    return (
        estimator.predict(ROWS),
        estimator.predict_quantiles(ROWS, LEVELS),
        estimator.sample(ROWS, 4, 0),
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
    "panel_forecaster": lambda forecaster: [forecaster.sample(5, PAIRS, 0)],
    "regressor": regression,
    "regressor_with_loss": regression,
    "network": lambda net: [net(net.init(0), ROWS)],
    "losses": losses,
}
