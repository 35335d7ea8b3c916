"""The base forecast, corrected by what was learned from the training series' own past."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._backends import Backend
from ..._core import Floats, Indices
from .features import StepFeatures
from .structural import Signal, StructuralModel

MEAN_SIZE = 0.8  # of a normal error, in standard deviations


class BaseMoments(NamedTuple):
    """Of one variable. Each is (origins, steps)."""

    means: Floats
    deviations: Floats  # standard ones, as if every input were known
    effects: Floats  # their part in the means
    doubts: Floats  # likewise, of what unknown inputs add


def base_moments(
    backend: Backend, model: StructuralModel, signals: Sequence[Signal], steps: int
) -> tuple[Sequence[Signal], BaseMoments]:
    """And the signals, with the effects of unknown inputs taken out as far as they can be told."""
    if any(signal.extra.any() for signal in signals):
        signals, outlooks = model.completed(backend, signals, steps)
        certain = model.filter(backend, signals, steps)
    else:
        outlooks = certain = model.filter(backend, signals, steps)
    known, whole = (np.vstack([each.deviations for each in run]) for run in (certain, outlooks))
    return signals, BaseMoments(
        np.vstack([outlook.means for outlook in outlooks]),
        known,
        np.vstack([signal.effects[signal.ends[:, None] + np.arange(steps)] for signal in signals]),
        np.sqrt((whole - known).clip(0)) * np.sqrt(whole + known),
    )


def with_base(
    features: StepFeatures, moments: BaseMoments, origins: Indices, growth: Floats
) -> StepFeatures:
    """With a last term and a last error, which are the base's less the smoothers'."""
    means, deviations, effects, doubts = (each[origins, features.steps - 1] for each in moments)
    latest, unit = features.latest + effects, features.unit
    size = (MEAN_SIZE * deviations / unit).clip(1e-3)
    ratios = (np.log(size / growth) - features.errors[0]).clip(-2, 2)
    return features._replace(
        latest=latest,
        terms=np.vstack([features.terms, (means - latest) / unit - features.base]),
        errors=np.vstack([features.errors, ratios]),
        doubt=doubts / unit,
    )


def blended(features: StepFeatures, shares: tuple[float, float]) -> StepFeatures:
    """With the centre and the spread moved from the smoothers' toward the base's."""
    errors = features.errors.copy()
    errors[0] += shares[1] * errors[-1]
    return features._replace(base=features.base + shares[0] * features.terms[-1], errors=errors)


def tethered(
    features: StepFeatures, centre: Floats, spread: Floats, base: BaseMoments, trained: int
) -> StepFeatures:
    """Past the steps that were trained on, a correction keeps within the range that it had on them.

    A chance slope would grow without end. As far as the base drifts on, the spread grows as its own
    does, since it knows how unsure a drift is. `centre` and `spread` are `Predictive.locate`'s.
    """
    shape = base.means.shape
    corrections = (features.latest + features.unit * centre).reshape(shape) - base.means
    known, spread = corrections[:, :trained], spread.reshape(shape)
    kept = corrections.clip(known.min(axis=1, keepdims=True), known.max(axis=1, keepdims=True))
    ratios = base.deviations / spread
    ratios[:, :trained] = ratios[:, [known.shape[1] - 1]]
    lacking = spread * np.sqrt((ratios - ratios[:, :1]).clip(0)) * np.sqrt(ratios + ratios[:, :1])
    lacking = np.minimum(lacking, np.abs(base.means - base.means[:, [known.shape[1] - 1]]))
    # The base takes a point mass for noise, so its spread says little of the other values'.
    lacking = lacking.ravel() * (not len(features.point_mass_rates)) / features.unit
    return features._replace(
        base=features.base + (kept - corrections).ravel() / features.unit,
        doubt=np.hypot(features.doubt, lacking),
    )
