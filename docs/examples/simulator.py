"""Fit two simulators to the quarterly growth of US GDP, from 1959 to 2009.

The first has shocks of one size. In the second their size drifts (stochastic volatility), which
leaves no likelihood in closed form. The data are the Federal Reserve's, in statsmodels.
"""

import numpy as np
from scipy import signal

import flatrank as fr

BURN_IN = 100
STEADY = {"mean": (-5, 5), "momentum": (-0.9, 0.9), "shock": (0.05, 5), "drift": (0, 0)}
DRIFTING = STEADY | {"drift": (0, 2)}


def autoregression(memory, shocks):
    return signal.lfilter([1], [1, -memory], shocks)


def simulate(params, size, rng):
    """Growth in percent. `drift` is the standard deviation of the log of the shocks' size."""
    noise, slow_noise = rng.standard_normal((2, BURN_IN + size))
    log_size = params["drift"] * autoregression(0.95, (1 - 0.95**2) ** 0.5 * slow_noise)
    shocks = params["shock"] * np.exp(log_size) * noise
    return params["mean"] + autoregression(params["momentum"], shocks)[BURN_IN:]


def main():
    from statsmodels.datasets import macrodata

    growth = 100 * np.diff(np.log(macrodata.load_pandas().data["realgdp"]))
    results = [
        fr.fit_simulator(simulate, growth, bounds, rng=0, series=True)
        for bounds in (STEADY, DRIFTING)
    ]
    print(*results, sep="\n\n")
    return growth, *results


if __name__ == "__main__":
    main()
