"""One column's distribution, for some rows of x, from the knots of its quantile function."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends import LOGITS
from .._core import Floats, special
from .base import NUDGE, log_logistic_density, log_mass, quadrature
from .transforms.column import TargetTransform, interval_of
from .transforms.curve import IDENTITY, Curve

NODES = 400  # for expectations
FEW_ATOMS = 64  # with more, each is small, and plain quadrature will do


@dataclass(frozen=True, eq=False)
class QuantileSplines:
    """A `Univariate` in closed form.

    A level's logit goes through `recalibration`, the linear spline through the row's knots,
    `correction`, and the inverse of the target transform.
    """

    knots: Floats  # (len(LOGITS), rows)
    transform: TargetTransform
    recalibration: Curve = IDENTITY  # makes the out-of-fold PIT values uniform
    correction: Curve = IDENTITY  # gives point masses their rates, and straightens far tails

    def quantile(self, logits: Floats) -> Floats:
        t = self.correction.at(self.spline(logits - NUDGE))
        return self.transform.decode(t.ravel()).reshape(t.shape)

    def cdf(self, y: Floats) -> Floats:
        return special.expit(self._cdf_logits(y))

    def sf(self, y: Floats) -> Floats:
        return special.expit(-self._cdf_logits(y))

    def logpdf(self, y: Floats) -> Floats:
        lower, upper = (end.reshape(y.shape) for end in interval_of(self.transform, y.ravel()))
        logits, slopes = self.logits_at(upper)
        mass = log_mass(self.logits_at(lower)[0], logits)
        if self.transform.column.rounded:
            return mass
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes *= self.transform.slope(y.ravel()).reshape(y.shape)
            density = log_logistic_density(logits) + np.log(slopes)
        density = np.where(np.isfinite(logits), density, -math.inf)
        return np.where(lower < upper, mass, density)

    def nodes(self) -> tuple[Floats, Floats]:
        """The middles of cells of probability, which end where the atoms do."""
        logits, masses = (part[None] for part in quadrature(NODES))
        atoms = np.array([self.transform.column.atoms])
        if 0 < atoms.size <= FEW_ATOMS:
            ends = self.cdf(np.hstack([np.nextafter(atoms, -math.inf), atoms]))
            even = np.broadcast_to(np.append(0, masses.cumsum()), (len(ends), masses.size + 1))
            edges = np.sort(np.hstack([even, ends]))
            masses = np.diff(edges)
            logits = special.logit((edges[:, 1:] - masses / 2).clip(1e-12, 1 - 1e-12))
        return self.quantile(logits), masses

    def spline(self, logits: Floats) -> Floats:
        """The quantiles before `correction`."""
        inner = self.recalibration.at(logits)
        below = (np.searchsorted(LOGITS, inner) - 1).clip(0, len(LOGITS) - 2)
        low, rise = self._segments(below)
        return low + rise * ((inner - LOGITS[below]) / np.diff(LOGITS)[below])

    def logits_at(self, t: Floats) -> tuple[Floats, Floats]:
        """The cdf's logits at values of t, and their slopes."""
        values = self.correction.inverse(t)
        below = np.zeros((self.knots.shape[1], t.shape[1]), np.int8)
        for knot in self.knots[1:-1]:
            below += knot[:, None] <= values
        low, rise = self._segments(below)
        slopes = np.diff(LOGITS)[below] / rise
        with np.errstate(over="ignore"):
            logits = self.recalibration.inverse(LOGITS[below] + (values - low) * slopes)
        return logits, slopes / (self.recalibration.slope(logits) * self.correction.slope(values))

    def _cdf_logits(self, y: Floats) -> Floats:
        return self.logits_at(self.transform.threshold(y.ravel()).reshape(y.shape))[0]

    def _segments(self, below: Any) -> tuple[Floats, Floats]:
        """Those knots, and the rise to the next."""
        if len(below) == 1:
            low, high = self.knots[below[0]].T, self.knots[below[0] + 1].T
        else:
            low, high = (np.take_along_axis(self.knots.T, below + h, 1) for h in (0, 1))
        return low, np.maximum(high - low, 1e-100)
