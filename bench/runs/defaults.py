"""The plug-in with no settings: how well it fits known laws and real columns, and how fast."""

import argparse
import importlib

import numpy as np
from scipy import optimize, stats

import flatrank as fr
from common import CASES, median_seconds, mixture, mixture_cdf, print_header, print_row, timed
from peers import LAYOUTS, arrange, generate, jax_loss, unpack
from targets import OTHER, STANDARD, ks_distance

NOISE = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
COLUMNS = [  # from scikit-learn and statsmodels
    ("engel", "income"),
    ("statecrime", "murder"),
    ("co2", "co2"),
    ("sunspots", "SUNACTIVITY"),
    ("macrodata", "realgdp"),
    ("star98", "AVSALK"),
    ("breast_cancer", "worst area"),
    ("breast_cancer", "fractal dimension error"),
    ("diabetes", "target"),
]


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


def laws():
    ways = {"1-10-1": (by_minimize, 10), "1-32-1": (by_minimize, 32), "SciPy": (by_scipy, 10)}
    print_header("target", *ways)
    runs = []
    for name, law in (STANDARD | OTHER).items():
        runs.append([[trial(*way, law, seed) for seed in range(20)] for way in ways.values()])
        print_row(name, *(f"{ratio:.2f}" for ratio in np.median(runs[-1], axis=1)[:, 0]))
    ratios, poor, success, seconds = np.concatenate(runs, axis=1).transpose(2, 0, 1)
    print_row("median of all 320", *(f"{ratio:.2f}" for ratio in np.median(ratios, axis=1)))
    print_row("median ms", *(f"{ms:.0f}" for ms in 1e3 * np.median(seconds, axis=1)))
    print_row("runs over 0.05 from the data", *poor.sum(axis=1).astype(int))
    print_row("of those, called a success", *(poor * success).sum(axis=1).astype(int))


def load_column(source, name):
    if source in ("breast_cancer", "diabetes"):
        load = getattr(importlib.import_module("sklearn.datasets"), f"load_{source}")
        return load(as_frame=True).frame[name].to_numpy()
    frame = importlib.import_module(f"statsmodels.datasets.{source}").load_pandas().data
    return frame[name].dropna().to_numpy()


def real():
    print_header("column", "rows", "median", "minimize: worst KS of 5", "SciPy: worst KS of 5")
    for source, name in COLUMNS:
        y, worst = load_column(source, name), []
        for fit in (by_minimize, by_scipy):
            draws = (fitted_draws(fit, y, 10, seed)[0] for seed in range(5))
            worst.append(max(stats.ks_2samp(y, own, method="asymp").statistic for own in draws))
        print_row(f"{source}: {name}", len(y), f"{np.median(y):.3g}", *(f"{k:.3f}" for k in worst))


def jax_moments(objective, widths, layout, search, loop):
    """flatrank's algorithm on its own summary of the data and its own pool, as a jitted call."""
    import jax
    import jax.numpy as jnp

    problem = objective._problem
    (knots, pieces), basis, target, weights = problem.criterion.terms[0].summary.moments
    knots, pieces, pool = knots[0][np.isfinite(knots[0])], pieces[0], problem._pool_noise()
    j = np.arange(1, basis.orders + 1)
    c = (4.0 * j * j / (4 * j * j - 1)).astype(pool.dtype)

    def value(theta, noise):
        layers = unpack(theta, widths)
        draws = generate(layers, noise, jnp.tanh, layout, lambda c, a, b: a @ b + c).ravel()
        at = jnp.searchsorted(knots, draws, side="right", method=search)
        origin, rate, is_tail, _, c0, c1, c2, c3 = jnp.asarray(pieces)[at].T
        t = (draws - origin) * rate
        t = jnp.where(is_tail > 0, 1 - 1 / (1 + jnp.log1p(jnp.abs(t))), t)
        v = 2 * (((c3 * t + c2) * t + c1) * t + c0)

        def raise_order(pair, c):
            return (v * pair[0] - c * pair[1], pair[0]), pair[0].mean()

        means = jax.lax.scan(raise_order, (v, jnp.ones_like(v)), c, unroll=loop)[1]
        return (
            objective.scale
            * (weights.astype(v.dtype) * (means - target.astype(v.dtype)) ** 2).sum()
        )

    function = jax.jit(jax.value_and_grad(value))
    noise = jax.device_put(arrange(pool.T[:, None], layout))
    return lambda theta: jax.device_get(function(theta, noise))


def calls():
    import jax

    jax.config.update("jax_enable_x64", True)
    print_header("network", "dtype", "rows", "pool", "flatrank, µs", "jax.jit, µs", "speed-up")
    for widths, dtype in (
        ((1, 10, 1), "float64"),
        ((1, 10, 1), "float32"),
        ((1, 32, 1), "float32"),
    ):
        for rows in (10**4, 10**6):
            net = fr.MLP(widths, dtype=dtype)
            objective = fr.Objective(net, mixture(rows, np.random.default_rng(0)), rng=0)
            theta = net.init(0).astype(dtype)
            rivals = {"flatrank": lambda objective=objective, theta=theta: objective(theta)}
            for variant in np.ndindex(2, 2, 3):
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


def jax_bump_training(layout, y):
    """200 steps of Adam with fresh noise, as one compiled loop in float32."""
    import jax
    import jax.numpy as jnp

    case = CASES["tiny"]
    loss, shape = jax_loss(case, "bump", layout), arrange(np.empty((len(y), 10, 1)), layout).shape

    def step(state, turn):
        (theta, mean, square), (count, key) = state, turn
        gradient = jax.grad(loss)(theta, jax.random.normal(key, shape, "float32"), y)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return (theta - 0.01 * move, mean, square), None

    @jax.jit
    def train(theta):
        turns = jnp.arange(1, 201, dtype="float32"), jax.random.split(jax.random.key(0), 200)
        return jax.lax.scan(step, (theta, 0 * theta, 0 * theta), turns)[0][0]

    theta = fr.MLP(case.widths).init(0).astype("float32")
    return lambda: np.asarray(train(theta))


def whole_fit():
    samples = [mixture(10_000, np.random.default_rng(seed)) for seed in range(20)]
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
    print(f"\nspeed-up: {min(theirs) / ours:.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (laws, real, calls, whole_fit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    for name in parser.parse_args().parts or parts:
        parts[name]()
        print()
