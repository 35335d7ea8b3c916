"""What a generator that takes noise sees of x."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Backend
from .._core import LARGEST, Array, Floats, Record, checked_array, require
from .encoding import without_outliers

LINEAR_REACH = 40.0  # standard deviations, past which an input grows only logarithmically


@dataclass(frozen=True, eq=False)
class Features:
    """Each input standardised, then ramps that rise from -1/2 to 1/2 over one of its quantile bins.

    Only models of format 1 have ramps.
    """

    centres: Floats  # (inputs,)
    scales: Floats
    ramps: Floats  # (3, ramps): the input's index, the middle and the slope

    @property
    def width(self) -> int:
        return len(self.centres) + self.ramps.shape[1]

    def standardise(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return bend_far_values((x - self.centres[:, None]) / self.scales[:, None])

    @classmethod
    def from_record(cls, record: Record, inputs: int) -> Features:
        centres, scales = (checked_array(record[key], inputs) for key in ("centres", "scales"))
        ramps = checked_array(record["ramps"], 3, record["ramps"].shape[-1])
        require((scales > 0).all() and np.isin(ramps[0], range(inputs)).all())
        return cls(centres, scales, ramps)


def bend_far_values(scaled: Floats) -> Floats:
    """In place."""
    far = np.abs(scaled) > LINEAR_REACH
    excess = np.minimum(np.abs(scaled[far]), 1e9) - LINEAR_REACH
    scaled[far] = np.copysign(LINEAR_REACH + np.log1p(excess), scaled[far])
    return scaled


class Expander:
    """Standardised inputs (inputs, rows) -> features (width, rows), on a backend."""

    def __init__(self, features: Features, backend: Backend, dtype: str) -> None:
        self._xp = backend.xp
        self._sources = backend.asarray(features.ramps[0], "int64")
        self._middles, self._slopes = backend.asarray(features.ramps[1:, :, None], dtype)

    def __call__(self, scaled: Array) -> Array:
        ramps = (scaled[self._sources] - self._middles) * self._slopes
        return self._xp.concatenate([scaled, ramps.clip(-0.5, 0.5)])


def fit_features(sample: Floats) -> Features:
    """With no ramps."""
    centres, scales = np.transpose([centre_and_scale(column) for column in sample])
    return Features(centres, scales, np.empty((3, 0)))


def centre_and_scale(column: Floats) -> tuple[float, float]:
    bulk = without_outliers(column[None])[0]
    bulk = bulk if np.ptp(bulk) else column
    if not (reach := np.ptp(bulk)):
        return bulk[0], LARGEST  # nothing was learned of other values, so they change nothing
    # A rare indicator would be huge in units of its own deviation.
    return bulk.mean(), reach * max(((bulk - bulk[0]) / reach).std(), 0.15)
