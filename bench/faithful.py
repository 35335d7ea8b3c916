"""Old Faithful's eruption times, fitted through scipy.optimize.minimize."""

import argparse
from pathlib import Path

import numpy as np
from scipy import optimize, stats

import flatrank as fr


def fit_and_sample(y, rng):
    centre, spread = y.mean(), y.std()
    net = fr.MLP([1, 16, 1])
    theta = net.init(rng)
    # Steep units, centred on the noise's quantiles, are ready to open a gap between modes.
    (weights, bias), (output_weights, _) = net.unpack(theta)
    weights[:] = rng.uniform(2, 8, 16)
    bias[:] = -weights[0] * stats.norm.ppf((np.arange(16) + 0.5) / 16)
    output_weights[:] = 0.1
    loss = fr.PooledRankLoss(k=256, temperature=0.03)
    objective = fr.Objective(net, (y - centre) / spread, loss, draws=4096, rng=rng)
    objective.scale = 1000  # a histogram of 257 bins has small values
    options = {"maxiter": 200}
    result = optimize.minimize(objective, theta, jac=True, method="L-BFGS-B", options=options)
    return centre + spread * net(result.x, rng.standard_normal(100_000))[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with faithful.csv")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    y = np.genfromtxt(arguments.data / "faithful.csv", delimiter=",", names=True)["eruptions"]
    draws = fit_and_sample(y, np.random.default_rng(arguments.seed))

    edges = np.arange(1.25, 5.8, 0.25)
    data, model = (np.histogram(values, edges)[0] / len(values) for values in (y, draws))
    print(f"minutes  {'data':36}model")
    for edge, *shares in zip(edges, data, model, strict=False):
        print(f"{edge:7.2f}  " + "".join(f"{'#' * round(200 * share):36}" for share in shares))
    print(f"two-sample KS distance: {stats.ks_2samp(y, draws).statistic:.3f}")


if __name__ == "__main__":
    main()
