"""A series' units: log or not, then centred and scaled."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core import Floats


class Scaling(NamedTuple):
    """Arrays have the variables first."""

    logs: tuple[bool, ...]
    centres: Floats
    scales: Floats

    def apply(self, values: Floats) -> Floats:
        return ((_logged(values, self.logs).T - self.centres) / self.scales).T

    def undo(self, scaled: Floats) -> Floats:
        values = (scaled.T * self.scales + self.centres).T
        values[list(self.logs)] = np.exp(np.minimum(values[list(self.logs)], 700))
        return values


def _logged(values: Floats, logs: tuple[bool, ...]) -> Floats:
    values = values.copy()
    values[list(logs)] = np.log(values[list(logs)])
    return values


def fit_scaling(
    values: Floats, logs: tuple[bool, ...], floors: tuple[float | None, ...]
) -> Scaling:
    """values is (d, length), with NaN in gaps. The scale is the mean size of a step.

    The centre is the mean, or a point mass that the values rest on, which so scales to exactly 0.
    """
    present = _logged(values[:, ~np.isnan(values[0])], logs)
    steps = np.abs(np.diff(present)).sum(axis=1) / max(1, present.shape[1] - 1)
    means = present[:, 0] + (present - present[:, :1]).mean(axis=1)  # exact for a constant
    centres = [mean if at is None else at for mean, at in zip(means, floors, strict=True)]
    return Scaling(logs, np.array(centres), np.where(steps > 0, steps, 1))


def grows_in_proportion(values: list[Floats]) -> bool:
    """Whether one variable's series are positive, and their steps clearly scale with the level."""
    if not all(np.nanmin(series) > 0 for series in values):
        return False
    gain = 0.0
    for series in values:
        present = series[~np.isnan(series)]
        plain, logged = (np.abs(np.diff(v)).sum() for v in (present, np.log(present)))
        if plain > 0 and logged > 0:  # the log-likelihood ratio for Laplace steps
            gain += (len(present) - 1) * np.log(plain / logged) - np.log(present[1:]).sum()
    return bool(gain > 5 + 0.02 * sum(map(len, values)))
