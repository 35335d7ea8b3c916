"""statsforecast's models, and statsmodels' autoregression."""

import numpy as np

DECILE_KEYS = ["lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80"]
PEERS = ("AutoETS", "Theta", "MSTL")
PEER_VALUES = 3000  # the latest ones, that a peer is fitted to at each origin


def autoreg(train, lags):
    from statsmodels.tsa.ar_model import AutoReg

    fitted = AutoReg(train, lags).fit()
    intercept, weights = fitted.params[0], fitted.params[:0:-1]
    return lambda window, noise: intercept + weights @ window[-lags:] + fitted.sigma2**0.5 * noise


def peer_deciles(name, seasons, history, horizon):
    """ETS and Theta take one season, and ETS none longer than 24."""
    from statsforecast import models

    if name == "MSTL":
        model = models.MSTL(list(seasons)) if seasons[0] > 1 else models.AutoETS()
    else:
        model = getattr(models, name)(season_length=seasons[0])
    found = model.forecast(history[-PEER_VALUES:], horizon, level=[20, 40, 60, 80])
    return np.array([found[key] for key in DECILE_KEYS])


def arima_deciles(y, x, horizon):
    """A regression in logs of sales and price, with ARIMA errors."""
    from statsforecast.models import AutoARIMA

    x, n = np.column_stack([np.log(x[:, 0]), x[:, 1:]]), len(y)
    found = AutoARIMA().forecast(np.log(y), horizon, x[:n], x[n:], level=[20, 40, 60, 80])
    return np.exp([found[key] for key in DECILE_KEYS])
