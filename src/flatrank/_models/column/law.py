"""One column's law: point masses, each as likely as in the data, and a smooth law for the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core import Floats
from ..._transforms import Column, Curve, interval_of
from ..law import NUDGE, log_logistic_density, log_mass, quadrature
from ..unconditional.marginal import Tail

TAIL_STEPS = np.append(np.linspace(0, 3, 61)[1:], 40)  # in logits, past where a tail begins
BLEND = 0.5  # the logits over which the body's slope gives way to the tail's


def quantile_curve(outputs: Floats, tails: tuple[Tail, Tail], stride: int) -> Curve:
    """From the sorted outputs for evenly spread noise. `stride` thins noisy ones.

    A rank loss hardly sees the outermost draws, so past its tail's share each side is exponential.
    """
    from scipy.special import logit

    levels = (np.arange(len(outputs)) + 0.5) / len(outputs)
    levels, values = levels[stride // 2 :: stride], outputs[stride // 2 :: stride]
    inner = (levels >= tails[0].share) & (levels <= 1 - tails[1].share)
    inner[[len(inner) // 2 - 1, len(inner) // 2]] = True
    logits = logit(levels[inner])
    values = values[inner] + 1e-12 * logits  # so that it rises everywhere
    parts = [(logits, values)]
    for tail, sign, end, before in zip(tails, (-1, 1), (0, -1), (1, -2), strict=True):
        if tail.share:
            slope = (values[end] - values[before]) / (logits[end] - logits[before])
            excess = np.clip(slope, tail.scale / 4, 4 * tail.scale) - tail.scale
            rises = tail.scale * TAIL_STEPS - excess * BLEND * np.expm1(-TAIL_STEPS / BLEND)
            part = (logits[end] + sign * TAIL_STEPS)[::sign], (values[end] + sign * rises)[::sign]
            parts.insert(0 if sign < 0 else len(parts), part)
    return Curve(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class MixedLaw:
    """Arrays are (1, points)."""

    atoms: Floats  # ascending
    shares: Floats  # theirs, and then the rest's
    column: Column  # of the rest
    curve: Curve

    @cached_property
    def _passed(self) -> Floats:
        """The share of the first j atoms."""
        return np.append(0, self.shares[:-1].cumsum())

    def quantile(self, logits: Floats) -> Floats:
        from scipy.special import expit, logit

        logits, rest = logits[0] - NUDGE, self.shares[-1]
        if not len(self.atoms):
            return self.column.decode(self.curve.at(logits))[None]
        levels, tops = expit(logits), self.cdf(self.atoms[None])[0]
        before = np.searchsorted(tops, levels)
        nearest = np.minimum(before, len(tops) - 1)
        values = self.atoms[nearest]
        if rest:
            bottoms = tops - self.shares[:-1]
            lowest = self.column.decode(np.array([-math.inf]))[0] >= self.atoms[0]
            bottoms[0] = -1 if lowest else bottoms[0]
            other = (before == len(tops)) | (levels <= bottoms[nearest])
            own = ((levels[other] - self._passed[before[other]]) / rest).clip(0, 1)
            own[logits[other] == math.inf] = 1
            values[other] = self.column.decode(self.curve.at(logit(own)))
        return values[None]

    def cdf(self, y: Floats) -> Floats:
        from scipy.special import expit

        passed = np.searchsorted(self.atoms, y, "right")
        rest = expit(self.curve.inverse(self.column.threshold(y[0]))) if self.shares[-1] else 1.0
        total = np.minimum(self._passed[passed] + self.shares[-1] * rest, 1)
        return np.where((passed == len(self.atoms)) & (rest == 1), 1.0, total)

    def sf(self, y: Floats) -> Floats:
        from scipy.special import expit

        passed = np.searchsorted(self.atoms, y, "right")
        left = np.append(self.shares[:-1][::-1].cumsum()[::-1], 0)[passed]
        rest = expit(-self.curve.inverse(self.column.threshold(y[0]))) if self.shares[-1] else 1.0
        total = np.minimum(left + self.shares[-1] * rest, 1)
        return np.where((passed == 0) & (rest == 1), 1.0, total)

    def logpdf(self, y: Floats, *, atoms: bool = True) -> Floats:
        lower, upper = map(self.curve.inverse, interval_of(self.column, y[0]))
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.column.rounded:
                rest = log_mass(lower, upper)
            else:
                stretch = self.column.slope(y[0]) / self.curve.slope(upper)
                rest = np.where(
                    np.isfinite(upper), log_logistic_density(upper) + np.log(stretch), -math.inf
                )
            found = np.log(self.shares[-1]) + rest
        at = np.isin(y[0], self.atoms) & (atoms or self.column.rounded)
        own = np.log(self.shares[np.searchsorted(self.atoms, y[0, at])])
        found[at] = np.logaddexp(own, found[at]) if self.column.rounded else own
        return found[None]

    def support(self) -> tuple[Floats, Floats]:
        logits, masses = quadrature(4000 if self.shares[-1] else 1)
        values = np.append(self.atoms, self.column.decode(self.curve.at(logits)))
        order, masses = values.argsort(), np.append(self.shares[:-1], self.shares[-1] * masses)
        return values[None, order], masses[None, order]
