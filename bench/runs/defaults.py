"""The plug-in with no settings: how well it fits known laws and real columns, and how fast."""

import numpy as np
from scipy import optimize, stats

import flatrank as fr

from ..datasets.laws import OTHER, STANDARD, mixture, mixture_cdf
from ..datasets.regression import SMALL, folds, target_and_inputs
from ..datasets.tables import COLUMNS, load_column
from ..peers.autodiff import LAYOUTS, jax_bump_training, jax_moments
from ..peers.regression import least_squares
from ..report import print_header, print_row
from ..scores import LEVELS, crps, ks_distance
from ..sizes import each, size
from ..timing import median_seconds, timed

NOISE = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
GIVEN_X_FORMATS = (".2f", ".0%", ".0%", ".1f")


def by_minimize(y, width, seed):
    net = fr.MLP([1, width, 1])
    result = fr.minimize(fr.Objective(net, y, rng=seed), net.init(seed))
    return net, result


def by_scipy(y, width, seed):
    net = fr.MLP([1, width, 1]).scaled_to(y)
    objective = fr.Objective(net, y, rng=seed)
    return net, optimize.minimize(objective, net.init(seed), jac=True, method="L-BFGS-B")


def fitted_draws(fit, y, width, seed):
    (net, result), seconds = timed(fit, y, width, seed)
    return np.sort(net(result.x, NOISE)[:, 0]), result.success, seconds


def trial(fit, width, law, seed):
    y = law.rvs(1000, random_state=np.random.default_rng(seed))
    draws, success, seconds = fitted_draws(fit, y, width, seed)
    ratio = ks_distance(draws, law.cdf) / ks_distance(np.sort(y), law.cdf)
    return ratio, stats.ks_2samp(y, draws, method="asymp").statistic > 0.05, success, seconds


def laws(_options):
    ways = {"1-10-1": (by_minimize, 10), "1-32-1": (by_minimize, 32), "SciPy": (by_scipy, 10)}
    print_header("target", *ways)
    runs = []
    for name, law in each(STANDARD | OTHER):
        runs.append(
            [[trial(*way, law, seed) for seed in range(size(20, 1))] for way in ways.values()]
        )
        print_row(name, *(f"{ratio:.2f}" for ratio in np.median(runs[-1], axis=1)[:, 0]))
    ratios, poor, success, seconds = np.concatenate(runs, axis=1).transpose(2, 0, 1)
    print_row("median of all", *(f"{ratio:.2f}" for ratio in np.median(ratios, axis=1)))
    print_row("median ms", *(f"{ms:.0f}" for ms in 1e3 * np.median(seconds, axis=1)))
    print_row("runs over 0.05 from the data", *poor.sum(axis=1).astype(int))
    print_row("of those, called a success", *(poor * success).sum(axis=1).astype(int))


def real(_options):
    print_header("column", "rows", "median", "minimize: worst KS of 5", "SciPy: worst KS of 5")
    for source, name in COLUMNS[: size(None, 1)]:
        y, worst = load_column(source, name), []
        for fit in (by_minimize, by_scipy):
            draws = (fitted_draws(fit, y, 10, seed)[0] for seed in range(5))
            worst.append(max(stats.ks_2samp(y, own, method="asymp").statistic for own in draws))
        print_row(f"{source}: {name}", len(y), f"{np.median(y):.3g}", *(f"{k:.3f}" for k in worst))


def given_x(_options):
    print_header("table", "rows", "CRPS over least squares'", "90% covers", "its 90%", "s")
    rows = []
    for name, source in each(SMALL):
        y, x = target_and_inputs(*source)
        x, quantiles, seconds = x.to_numpy(float), np.empty((2, len(y), len(LEVELS))), []
        for train, test in folds(len(y), size(5, 2)):
            net = fr.MLP([x.shape[1] + 1, 16, 1], dtype="float32")
            objective = fr.Objective(net, y[train], x=x[train], rng=0)
            result, taken = timed(fr.minimize, objective, net.init(0))
            quantiles[0, test] = fr.to_model(objective, result).quantile(LEVELS, x[test])
            quantiles[1, test] = least_squares(y[train], x[train], x[test])
            seconds.append(taken)
        covered = ((quantiles[..., 0] <= y) & (y <= quantiles[..., -1])).mean(axis=1)
        rows.append([crps(quantiles[0], y) / crps(quantiles[1], y), *covered, np.mean(seconds)])
        print_row(name, len(y), *map(format, rows[-1], GIVEN_X_FORMATS))
    ratios, *rest = np.transpose(rows)
    print_row("all", "", *map(format, (stats.gmean(ratios), *np.mean(rest, 1)), GIVEN_X_FORMATS))


def calls(_options):
    import jax

    jax.config.update("jax_enable_x64", True)
    print_header("network", "dtype", "rows", "pool", "flatrank, µs", "jax.jit, µs", "speed-up")
    networks = ((1, 10, 1), "float64"), ((1, 10, 1), "float32"), ((1, 32, 1), "float32")
    for widths, dtype in networks[: size(None, 1)]:
        for rows in size((10**4, 10**6), (100,)):
            net = fr.MLP(widths, dtype=dtype)
            objective = fr.Objective(net, mixture(rows, np.random.default_rng(0)), rng=0)
            theta = net.init(0).astype(dtype)
            rivals = {"flatrank": lambda objective=objective, theta=theta: objective(theta)}
            for variant in np.ndindex(size((2, 2, 3), (1, 1, 1))):
                layout, search = (
                    ("rows", "broadcast")[variant[0]],
                    ("scan_unrolled", "compare_all")[variant[1]],
                )
                peer = jax_moments(objective, widths, layout, search, (1, 4, True)[variant[2]])
                gradient = objective(theta)[1]
                np.testing.assert_allclose(
                    peer(theta)[1], gradient, atol=2e-3 * abs(gradient).max()
                )
                rivals[variant] = lambda peer=peer, theta=theta: peer(theta)
            ours, *theirs = median_seconds(rivals, rounds=3, seconds=0.1).values()
            times = (f"{1e6 * seconds:.0f}" for seconds in (ours, min(theirs)))
            name = "-".join(map(str, widths))
            print_row(
                name, dtype, f"{rows:,}", objective.draws, *times, f"{min(theirs) / ours:.1f}"
            )


def whole_fit(_options):
    samples = [
        mixture(size(10_000, 500), np.random.default_rng(seed)) for seed in range(size(20, 1))
    ]
    distances = [
        ks_distance(fitted_draws(by_minimize, y, 10, seed)[0], mixture_cdf)
        for seed, y in enumerate(samples)
    ]
    rivals = {layout: jax_bump_training(layout, samples[0].astype("float32")) for layout in LAYOUTS}
    every_fit = {"flatrank": lambda: [by_minimize(y, 10, seed) for seed, y in enumerate(samples)]}
    ours, *theirs = median_seconds(every_fit | rivals, rounds=3).values()
    ours, trained = ours / len(samples), rivals["broadcast"]()
    peer = ks_distance(np.sort(fr.MLP([1, 10, 1])(trained, NOISE)[:, 0]), mixture_cdf)
    print_header("fit", "median KS", "worst KS", "ms")
    print_row(
        "flatrank", f"{np.median(distances):.4f}", f"{max(distances):.4f}", f"{1e3 * ours:.1f}"
    )
    print_row("200 steps of BumpLoss in JAX", f"{peer:.3f}", "", f"{1e3 * min(theirs):.0f}")


PARTS = {"laws": laws, "real": real, "given-x": given_x, "calls": calls, "whole-fit": whole_fit}
