"""Maximum likelihood, optimagic's simulated moments and pyABC, on the cases of simulator_cases."""

import logging
import tempfile
import warnings

import numpy as np
from scipy import optimize, stats

LEVELS = np.array([0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98])


def likelihood(case, y, x):
    """From the truth, in units of 1% of each parameter's range."""
    start, (low, high) = np.array([*case.truth.values()]), np.transpose([*case.bounds.values()])
    unit = (high - low) / 100

    def loss(moves):
        params = dict(zip(case.truth, start + unit * moves, strict=True))
        return -case.log_likelihood(params, y, x).sum()

    bounds = np.transpose([low - start, high - start] / unit)
    with np.errstate(all="ignore"):
        return start + unit * optimize.minimize(loss, 0 * start, method="SLSQP", bounds=bounds).x


def summaries(case, y, x):
    """Quantiles, and what a careful user would add for several columns, for x or for a series."""
    if np.all(y % 1 == 0):  # spread out, or their quantiles would be steps
        y = y + np.random.default_rng(0).random(y.shape)
    found = [np.quantile(y, LEVELS, axis=0).ravel()]
    if y.ndim == 2:
        found.append(np.corrcoef(stats.rankdata(y, axis=0).T)[np.triu_indices(y.shape[1], 1)])
    if x is not None:
        design = np.column_stack([np.ones(len(x)), x])
        line = np.linalg.lstsq(design, y)[0]
        found += [line, np.linalg.lstsq(design, np.abs(y - design @ line))[0]]
    for own in (y, np.abs(y)) if case.series else ():
        own = (own - own.mean()) / own.std()
        found.append([own[lag:] @ own[:-lag] / len(own) for lag in (1, 2, 3, 5, 10)])
    return np.concatenate(found)


def simulated(case, params, y, x, rng):
    return summaries(case, case.simulate(params, len(y) if x is None else x, rng), x)


def simulated_moments(case, y, x, seed):
    """It gets the summaries' true covariance for its weights, and a start near the truth.

    From the truth itself, a search that stalls would look better than any estimator can be.
    """
    import estimagic  # part of optimagic
    import optimagic

    rng = np.random.default_rng([seed, 1])
    covariance = np.cov([simulated(case, case.truth, y, x, rng) for _ in range(1000)], rowvar=False)
    scales = np.sqrt(np.diag(covariance))
    varies, (low, high) = scales > 1e-9, np.transpose([*case.bounds.values()])
    covariance = (covariance / np.outer(scales, scales).clip(1e-300))[np.ix_(varies, varies)]

    truth = np.array([*case.truth.values()], float)
    start = truth + 0.1 * np.where(truth, truth, 1) * rng.choice([-1, 1], len(truth))

    def moments(values):
        params, rng = dict(zip(case.truth, values, strict=True)), np.random.default_rng([seed, 2])
        found = np.mean([simulated(case, params, y, x, rng) for _ in range(10)], axis=0)
        return found[varies] / scales[varies]

    with warnings.catch_warnings(action="ignore"):
        return estimagic.estimate_msm(
            moments,
            summaries(case, y, x)[varies] / scales[varies],
            covariance + 1e-6 * np.eye(len(covariance)),
            start.clip(low, high),
            {"algorithm": "scipy_neldermead", "algo_options": {"stopping_maxfun": 200 * len(low)}},
            bounds=optimagic.Bounds(low.astype(float), high.astype(float)),
            weights="optimal",
            jacobian=lambda _: np.eye(len(covariance), len(low)),  # only for errors, unused here
        ).params


def abc(case, y, x, seed, simulations):
    """ABC-SMC from uniform priors on the bounds; the posterior mean."""
    import pyabc

    logging.getLogger("ABC").setLevel(logging.ERROR)
    np.random.seed(seed)  # noqa: NPY002 (pyABC's own draws)
    rng = np.random.default_rng([seed, 3])
    priors = {name: pyabc.RV("uniform", a, b - a) for name, (a, b) in case.bounds.items()}
    sampler = pyabc.ABCSMC(
        lambda params: {"summaries": simulated(case, params, y, x, rng)},
        pyabc.Distribution(**priors),
        pyabc.AdaptivePNormDistance(p=1, scale_function=pyabc.distance.mad),
        population_size=max(simulations // 16, 3 * len(priors) + 4),
        sampler=pyabc.SingleCoreSampler(),
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        sampler.new(f"sqlite:///{folder}/abc.db", {"summaries": summaries(case, y, x)})
        draws, weights = sampler.run(max_total_nr_simulations=simulations).get_distribution()
    return weights @ draws[list(case.truth)].to_numpy()
