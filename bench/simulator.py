"""docs/examples/simulator.py: how well it recovers known parameters, and its speed beside JAX."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, special
from threadpoolctl import threadpool_limits

import flatrank as fr
from common import median_seconds, print_header, print_row

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "docs/examples/simulator.py"))
TRUTH, YEARS, START = np.array([0.4, -0.7, 0.5]), EXAMPLE["YEARS"], np.array(EXAMPLE["START"])
K, TEMPERATURE = 16, 0.04


def incomes(n, seed):
    return EXAMPLE["simulate"](TRUTH, np.random.default_rng(seed).standard_normal((n, YEARS)))[0]


def recovery(n=2000, sets=40):
    objectives = (EXAMPLE["make_objective"](incomes(n, seed)) for seed in range(sets))
    found = np.array([EXAMPLE["calibrate"](objective) for objective in objectives])
    print_header("parameter", "truth", "mean estimate", "spread between data sets")
    for name, truth, own in zip(("wage", "drift", "volatility"), TRUTH, found.T, strict=True):
        print_row(name, truth, f"{own.mean():.3f}", f"{own.std(ddof=1):.3f}")


def soft_ranks(y, pool):
    """flatrank's own algorithm, which in JAX too is far faster than comparing all pairs."""
    points, y = jnp.sort(pool) / TEMPERATURE, y / TEMPERATURE
    edge, place = jnp.array([-jnp.inf]), jnp.searchsorted(points, y, side="right")
    below = jnp.concatenate([edge, jax.lax.cumlogsumexp(points)])[place]
    above = jnp.concatenate([jax.lax.cumlogsumexp(-points, reverse=True), edge])[place]
    return (place - jnp.exp(below - y) / 2 + jnp.exp(above + y) / 2) / len(pool)


def residuals(theta, noise, y):
    income, bins = 0.0, np.arange(K + 1)
    for z in noise:
        income = theta[0] + jnp.exp(theta[1] + theta[2] * z) * income
    u = jnp.clip(soft_ranks(y, income), 1e-15, 1 - 1e-15)[:, None]
    shares = special.comb(K, bins) * jnp.exp(bins * jnp.log(u) + (K - bins) * jnp.log1p(-u))
    return 10**0.5 * (shares.mean(0) - 1 / (K + 1))


def speed(n):
    y, noise = incomes(n, 0), np.random.default_rng(1).standard_normal((8192, YEARS))
    generator = fr.CustomGenerator(EXAMPLE["simulate"], 3, YEARS)
    loss = fr.PooledRankLoss(K, TEMPERATURE, jitter=False)
    objective, data = fr.Objective(generator, y, loss, noise=noise), jax.device_put((noise.T, y))
    both = jax.value_and_grad(lambda *given: (residuals(*given) ** 2).sum())
    steps = {
        "flatrank": (objective, objective.residuals, objective.jacobian),
        "jax": [
            lambda theta, compiled=compiled: jax.device_get(compiled(theta, *data))
            for compiled in map(jax.jit, (both, residuals, jax.jacfwd(residuals)))
        ],
    }
    np.testing.assert_allclose(steps["jax"][0](START)[1], objective(START)[1], rtol=1e-7)
    for what, run in (
        ("value and gradient", lambda both, *_: both(START)),
        ("least_squares", lambda _, r, jacobian: optimize.least_squares(r, START, jacobian)),
    ):
        calls = {name: lambda own=own, run=run: run(*own) for name, own in steps.items()}
        ours, theirs = median_seconds(calls, rounds=3).values()
        times = (f"{1e3 * seconds:.3g}" for seconds in (ours, theirs))
        print_row(what, n, *times, f"{theirs / ours:.1f}")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    with threadpool_limits(1, "blas"):
        recovery()
        print_header("what", "n", "flatrank, ms", "jax.jit, ms", "speed-up")
        for n in (235, 2000):
            speed(n)
