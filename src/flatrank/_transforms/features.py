"""What the network sees of x."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._backends import Backend
from .._core import Array, Floats, Record, checked_array, require
from .encoding import without_outliers

LINEAR_REACH = 40.0  # standard deviations, past which an input grows only logarithmically
MAX_BINS = 32
MAX_RAMPS = 256


@dataclass(frozen=True, eq=False)
class Features:
    """Each input standardised, then ramps that rise from -1/2 to 1/2 over one of its quantile bins.

    A plain network is slow to learn sharp turns in one input, which is where trees beat it on
    tables. The ramps hand it those turns (Gorishniy et al. 2022, piecewise linear encoding).
    """

    centres: Floats  # (inputs,)
    scales: Floats
    ramps: Floats  # (3, ramps): the input's index, the middle and the slope

    @property
    def width(self) -> int:
        return len(self.centres) + self.ramps.shape[1]

    def standardise(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = (x - self.centres[:, None]) / self.scales[:, None]
        far = np.abs(scaled) > LINEAR_REACH
        excess = np.minimum(np.abs(scaled[far]), 1e9) - LINEAR_REACH
        scaled[far] = np.copysign(LINEAR_REACH + np.log1p(excess), scaled[far])
        return scaled

    @classmethod
    def from_record(cls, record: Record, inputs: int) -> Features:
        centres, scales = (checked_array(record[key], inputs) for key in ("centres", "scales"))
        ramps = checked_array(record["ramps"], 3, record["ramps"].shape[-1])
        require((scales > 0).all() and np.isin(ramps[0], range(inputs)).all())
        return cls(centres, scales, ramps)


class Expander:
    """Standardised inputs (inputs, rows) -> features (width, rows), on a backend."""

    def __init__(self, features: Features, backend: Backend, dtype: str) -> None:
        self._xp = backend.xp
        self._sources = backend.asarray(features.ramps[0], "int64")
        self._middles, self._slopes = backend.asarray(features.ramps[1:, :, None], dtype)

    def __call__(self, scaled: Array) -> Array:
        ramps = (scaled[self._sources] - self._middles) * self._slopes
        return self._xp.concatenate([scaled, ramps.clip(-0.5, 0.5)])


def fit_features(sample: Floats, n: int, *, ramps: bool) -> Features:
    """From some of the n rows."""
    bulks = [_bulk(column) for column in sample]
    centres = np.array([bulk.mean() for bulk in bulks])
    reaches = np.array([np.ptp(bulk) or 1 for bulk in bulks])
    scales = np.array([(bulk / reach).std() for bulk, reach in zip(bulks, reaches, strict=True)])
    # A rare indicator would be huge in units of its own deviation.
    plain = Features(centres, reaches * np.maximum(scales, 0.15), np.empty((3, 0)))
    scaled = plain.standardise(sample)
    graded = [index for index, column in enumerate(scaled) if len(np.unique(column)) > 2]
    bins = min(round(math.sqrt(n) / 2.5), MAX_BINS, MAX_RAMPS // max(1, len(graded)))
    parts = [plain.ramps]
    for index in graded if ramps and bins > 1 else ():
        knots = np.unique(np.quantile(scaled[index], np.linspace(0, 1, bins + 1)).round(5))
        widths = np.diff(knots)
        parts.append(np.array([np.full(len(widths), index), knots[1:] - widths / 2, 1 / widths]))
    return Features(plain.centres, plain.scales, np.hstack(parts))


def _bulk(column: Floats) -> Floats:
    bulk = without_outliers(column[None])[0]
    return bulk if np.ptp(bulk) else column
