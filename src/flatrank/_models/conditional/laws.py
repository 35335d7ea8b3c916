"""The distributions of one column, for some rows of x, in closed form."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends import LOGITS
from ..._core import Floats
from ..._transforms import Axis, Curve, column_of, interval_of
from ..law import NUDGE, QUADRATURE, log_logistic_density, log_mass

FEW_ATOMS = 64  # with more, each is small, and plain quadrature will do
UNCHANGED = Curve(np.array([0.0, 1]), np.array([0.0, 1]))


@dataclass(frozen=True, eq=False)
class Laws:
    """A level's logit goes through `ranks`, the line between the knots, `edges` and the axis to y.

    Arguments and results are (rows, points); an argument may have one row that serves for all.
    """

    knots: Floats  # (len(LOGITS), rows)
    axis: Axis
    ranks: Curve
    edges: Curve

    def quantile(self, logits: Floats) -> Floats:
        t = self.edges.at(self.head_values(logits - NUDGE))
        return self.axis.decode(t.ravel()).reshape(t.shape)

    def cdf(self, y: Floats) -> Floats:
        from scipy.special import expit

        return expit(self._cdf_logits(y))

    def sf(self, y: Floats) -> Floats:
        from scipy.special import expit

        return expit(-self._cdf_logits(y))

    def logpdf(self, y: Floats, *, atoms: bool = True) -> Floats:
        lower, upper = (end.reshape(y.shape) for end in interval_of(self.axis, y.ravel()))
        logits, slopes = self.logits_at(upper)
        found = log_mass(self.logits_at(lower)[0], logits)
        if column_of(self.axis).rounded:
            return found
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes *= self.axis.slope(y.ravel()).reshape(y.shape)
            density = log_logistic_density(logits) + np.log(slopes)
        density = np.where(np.isfinite(logits), density, -math.inf)
        return np.where(lower < upper, found, density) if atoms else density

    def support(self) -> tuple[Floats, Floats]:
        """The middles of cells of probability, which end where the atoms do."""
        from scipy.special import logit

        logits, masses = QUADRATURE[0][None], QUADRATURE[1][None]
        if 0 < len(column_of(self.axis).atoms) <= FEW_ATOMS:
            atoms = np.array([column_of(self.axis).atoms])
            ends = self.cdf(np.hstack([np.nextafter(atoms, -math.inf), atoms]))
            even = np.broadcast_to(np.append(0, masses.cumsum()), (len(ends), masses.size + 1))
            edges = np.sort(np.hstack([even, ends]))
            masses = np.diff(edges)
            logits = logit((edges[:, 1:] - masses / 2).clip(1e-12, 1 - 1e-12))
        return self.quantile(logits), masses

    def head_values(self, logits: Floats) -> Floats:
        inner = self.ranks.at(logits)
        below = (np.searchsorted(LOGITS, inner) - 1).clip(0, len(LOGITS) - 2)
        low, gap = self._segments(below)
        return low + gap * ((inner - LOGITS[below]) / np.diff(LOGITS)[below])

    def logits_at(self, t: Floats) -> tuple[Floats, Floats]:
        """The cdf's logits at places on the axis, and their slopes."""
        values = self.edges.inverse(t)
        below = np.zeros((self.knots.shape[1], t.shape[1]), np.int8)
        for knot in self.knots[1:-1]:
            below += knot[:, None] <= values
        low, gap = self._segments(below)
        slopes = np.diff(LOGITS)[below] / gap
        with np.errstate(over="ignore"):
            logits = self.ranks.inverse(LOGITS[below] + (values - low) * slopes)
        return logits, slopes / (self.ranks.slope(logits) * self.edges.slope(values))

    def _cdf_logits(self, y: Floats) -> Floats:
        return self.logits_at(self.axis.threshold(y.ravel()).reshape(y.shape))[0]

    def _segments(self, below: Any) -> tuple[Floats, Floats]:
        if len(below) == 1:
            low, high = self.knots[below[0]].T, self.knots[below[0] + 1].T
        else:
            low, high = (np.take_along_axis(self.knots.T, below + h, 1) for h in (0, 1))
        return low, np.maximum(high - low, 1e-100)
