"""The covariance of the data's moments: from the simulator, and from the sampling design."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._core import Floats
from .features import Features
from .observations import Observations

RIDGE = 4.0  # over the rows: it damps features that only a few rows would have
DATA_SHARE = 0.1  # in the weights' covariance, so that no surprising row can outweigh the rest


class Covariance(NamedTuple):
    """Each is the data's size times a covariance of their moments."""

    simulated: Floats  # as if the rows were drawn as the simulator draws them
    actual: Floats
    for_weights: Floats
    deviations: Floats | None  # (features, rows) of some simulated rows, for their kurtosis
    freedom: float = math.inf  # the runs or groups, less one, that `actual` rests on


def whitener(covariance: Floats, size: float) -> Floats:
    """Takes a difference of moments to units of its sampling error."""
    variances, axes = np.linalg.eigh(covariance)
    typical = variances.mean()  # if none varies, a feature's usual variance
    ridge = RIDGE / size * (min(typical, 1) if typical > 0.1 / size else 1)
    return (axes * np.sqrt(size / (variances.clip(0) + ridge))).T


def rows_for_a_covariance(features: Features) -> int:
    return max(2**14, 200 * len(features))


def of_sample(features: Features, sample: Floats) -> tuple[Floats, Floats]:
    """Of independent rows (d, n); and the first rows' deviations from the mean."""
    mean, found, first = features.moments(sample), np.zeros((len(features),) * 2), None
    for rows in features.chunks(sample.shape[1], _chunk_rows(features)):
        deviations = features.of_rows(sample, rows) - mean[:, None]
        found, first = found + deviations @ deviations.T, deviations if first is None else first
    return found / sample.shape[1], np.asarray(first)


def of_runs(
    features: Features, data: Observations, moments: Floats, runs: list[Floats]
) -> Covariance:
    """From the moments (count, features) of runs at one point, and the draws of some."""
    if data.is_series:
        covariance, (count, width) = data.size * np.cov(moments.T), moments.shape
        share = width / count / 8 if count < 10 * width else 0  # few runs are shrunk
        shrunk = (1 - share) * covariance + share * np.diag(np.diag(covariance))
        return Covariance(covariance, covariance, shrunk, None, count - 1)
    if data.has_fixed_rows:
        simulated, seen, deviations = _given_inputs(features, data, runs)
    else:
        simulated, deviations = of_sample(features, np.hstack(runs))
        seen, runs = of_sample(features, data.dataset.sample.y)[0], []
    for_weights = (1 - DATA_SHARE) * simulated + DATA_SHARE * seen
    found = Covariance(simulated, simulated, for_weights, deviations)
    return _with_design(found, features, data, runs) if data.has_sampling_design else found


def _chunk_rows(features: Features) -> int:
    return max(256, 2**20 // len(features))


def _given_inputs(
    features: Features, data: Observations, runs: list[Floats]
) -> tuple[Floats, Floats, Floats]:
    """Of the runs' features and of the data's, each about its row's mean over the runs.

    Also gives some of the runs' deviations.
    """
    n, count = data.y.shape[1], len(runs)
    step = max(1, n * count // (4 * rows_for_a_covariance(features)))
    weights = np.ones(n) if data.weights is None else data.weights
    sums, total, most = (
        np.zeros((2, len(features), len(features))),
        0.0,
        _chunk_rows(features) * step,
    )
    for start in range(0, n, most):
        rows = slice(start, start + most, step)
        found = np.array([features.of_rows(run, rows) for run in (*runs, data.y)])
        found -= found[:count].mean(axis=0)
        if start == 0:
            first = np.hstack(list(found[:count])) * math.sqrt(count / (count - 1))
        for index, deviations in enumerate(found):
            sums[index // count] += (deviations * weights[rows]) @ deviations.T
        total += weights[rows].sum()
    simulated, seen = sums / max(total, 1e-300)
    return simulated / (count - 1), seen / (1 + 1 / count), first


def _with_design(
    covariance: Covariance, features: Features, data: Observations, runs: list[Floats]
) -> Covariance:
    """With groups or sampling weights, the sandwich's filling: the groups' sums of deviations.

    With x, a row deviates from its mean over `runs`.
    """
    y, groups, n = data.y, data.groups, data.y.shape[1]
    weights = np.ones(n) if data.weights is None else data.weights
    shares, count = weights / weights.sum(), 0 if groups is None else int(groups.max()) + 1
    sums, filling = np.zeros((count, len(features))), np.zeros_like(covariance.simulated)
    mean = features.moments(y, data.weights) - sum(
        features.moments(run) / len(runs) for run in runs
    )
    for rows in features.chunks(n, _chunk_rows(features)):
        expected = sum(features.of_rows(run, rows) / len(runs) for run in runs)
        deviations = (features.of_rows(y, rows) - expected - mean[:, None]) * shares[rows]
        if groups is None:
            filling += deviations @ deviations.T
        else:
            np.add.at(sums, groups[rows], deviations.T)
    masses = shares if groups is None else np.bincount(groups, shares)
    freedom = max(1 / float(masses @ masses) - 1, 1)
    actual = data.size * (filling + sums.T @ sums) * (1 + 1 / freedom)
    return covariance._replace(actual=actual, freedom=freedom)
