"""Whether an objective's generator matches its data, whatever loss trained it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._backends import Feed
from .._core import Floats
from .._losses import Dataset
from .problem import Problem
from .rank_check import RankTally, Views

POOL = 2**13  # with one column of noise; several need more
ROWS_WITH_X, DRAWS_WITH_X = 4096, 19


def find_misfit(
    problem: Problem, data: Dataset, labels: Sequence[str], theta: Floats
) -> str | None:
    """Ranks a sample of the observations among fresh draws, and describes where they are far."""
    (y, x), rng, generator = data.sample[:2], np.random.default_rng(0), problem.generator
    if x is None:
        x, y = np.empty((0, y.shape[1])), np.sort(y) if len(y) == 1 else y  # for a quick search
        draws, bins, leeway = POOL * (1 if generator.n_inputs == 1 else 4) - 1, 1024, 0.0
    else:
        kept = rng.permutation(y.shape[1])[:ROWS_WITH_X]
        x, y, draws, bins = x[:, kept], y[:, kept], DRAWS_WITH_X, None
        # A generator with many parameters lies closer to these rows than to new ones.
        leeway = 0.15 * min(1, generator.n_params / data.size) ** 0.5
    with np.errstate(all="ignore"):
        samples = fresh_draws(problem, theta, x, draws, rng)
    if not np.isfinite(samples).all():
        return "the draws are not finite"
    for drawn, observed in zip(samples, y, strict=True):
        round_to_ties(drawn, observed)
    tally = RankTally(Views(labels, y, rng), x, draws, rng, bins)
    tally.add(samples, y)
    return tally.misfit(min(1.0, data.size / y.shape[1]), leeway)


def fresh_draws(
    problem: Problem, theta: Floats, x: Floats, draws: int, rng: np.random.Generator
) -> Floats:
    """(d, K), or (d, n, K) with x."""
    backend, generator, (features, n) = problem.backend, problem.generator, x.shape
    shape = generator.n_inputs - features, draws * (n if features else 1)
    noise = problem.fresh_noise(shape, rng, stratified=not features)
    feed = Feed(noise, backend.asarray(x, generator.dtype), draws) if features else Feed(noise)
    out = generator.run(backend, backend.asarray(theta, generator.dtype), feed, None)[0]
    samples = backend.to_host(out).astype(np.float64)
    return samples.reshape(-1, draws, n).transpose(0, 2, 1) if features else samples


def round_to_ties(drawn: Floats, observed: Floats) -> None:
    """In place. A value that repeats, as in rounded data, stands for all that is nearest to it."""
    values, counts = np.unique(observed, return_counts=True)
    if len(values) == len(observed):
        return
    halves = np.diff(values / 2) if len(values) > 1 else np.array([1e-6 * (abs(values[0]) or 1)])
    edges = np.append(values[0] - halves[0], values + np.append(halves, halves[-1])[: len(values)])
    cells = edges.searchsorted(drawn)
    tied = np.concatenate([[False], counts > 1, [False]])[cells]
    drawn[tied] = values[cells[tied] - 1]
