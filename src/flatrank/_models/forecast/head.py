"""One variable's law at a step ahead: its resting value, or a centre plus a spread times a draw."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..._backends import Backend
from ..._core import Floats, Record, finite_number, require
from ..._transforms import restrict
from ..conditional.classes import STRAIGHT, Classifier, fit_classifier
from ..conditional.fitting import fit_simplest_link
from ..conditional.folds import FOLDS
from ..conditional.link import Link
from ..conditional.members import Effort
from ..conditional.rows import Rows
from ..conditional.start import lay_groundwork
from .blend import ByStep, fit_centre, fit_mixture, fit_spread
from .outlook import Outlook, Variable

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

FARTHEST = 1e3  # spreads
SPREAD_REACH = 5.0  # in logs: how far the fitted spread may be from the plain one
LEAST_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Head:
    centre: ByStep
    spread: ByStep
    farthest: float  # the last step that it was trained on
    link: Link | None  # none if the variable always rests
    share: float  # of rests
    mixture: ByStep  # of that share and recent ones, for when no classifier shows a gain
    classifier: Classifier | None

    def draw(
        self, backend: Backend, variable: Variable, outlook: Outlook, growth: Floats, levels: Floats
    ) -> Floats:
        """The quantiles at levels (rows, size). growth is the autoregression's spread."""
        from scipy.special import logit

        if self.link is None:
            return np.full(levels.shape, variable.resting)
        centre, spread = _locate(self.centre, self.spread, outlook, growth)
        features = _features(outlook, centre, spread, self.farthest)
        laws, rest = self.link.laws(backend, features), variable.resting
        shift = (outlook.latest + outlook.unit * centre)[:, None]
        scale = (outlook.unit * spread)[:, None]

        def cdf(y: float) -> Floats:
            y = (math.log(y) if y > 0 else -math.inf) if variable.logged else y
            return laws.cdf((y - shift) / scale)

        # The law is cut at the bounds, and short of a resting value that is one of them.
        half = 0.5 * variable.rounded
        lower = variable.lower + (half if rest == variable.lower else -half)
        upper = variable.upper - (half if rest == variable.upper else -half)
        low, high = cdf(lower), cdf(upper)
        low, high = np.where(high - low > LEAST_CHANCE, [low, high], [0 * low, 0 * low + 1])
        resting = np.zeros(levels.shape, bool)
        if rest is not None:
            chance = self.mixture(_rest_terms(outlook, self.share), outlook.steps)[:, None]
            if self.classifier:
                chance[:, 0] = self.classifier.chances(backend, features)[1]
            below = (1 - chance) * ((cdf(rest) - low) / (high - low)).clip(0, 1)
            resting = (levels >= below) & (levels < below + chance)
            levels = np.where(levels < below, levels, levels - chance) / (1 - chance)
        y = shift + scale * laws.quantile(
            logit((low + (high - low) * levels).clip(1e-12, 1 - 1e-12))
        )
        y = np.exp(y.clip(-700, 700)) if variable.logged else y
        y = restrict(y, variable.lower, variable.upper, variable.rounded)
        return np.where(resting, rest or 0.0, y)

    @classmethod
    def from_record(
        cls, record: Record, variable: Variable, example: Outlook, sizes: tuple[int, ...]
    ) -> Head:
        centre = ByStep.from_record(record["centre"], len(example.terms))
        spread = ByStep.from_record(record["spread"], len(example.errors))
        mixture = ByStep.from_record(record["mixture"], 1 + len(example.rests))
        own = (0,) * (len(_features(example, example.unit, example.unit, 1)) - len(sizes)) + sizes
        link, chooser = record["link"], record["classifier"]
        farthest, share = (finite_number(key, record[key]) for key in ("farthest", "share"))
        require(
            farthest >= 1 and 0 <= share <= 1 and (link is not None or variable.resting is not None)
        )
        link = None if link is None else Link.from_record(link, own)
        chooser = None if chooser is None else Classifier.from_record(chooser, own, 2)
        return cls(centre, spread, farthest, link, share, mixture, chooser)


def fit_head(
    variable: Variable,
    outlook: Outlook,
    growth: Floats,
    targets: Floats,
    rests: NDArray[np.bool_],
    blocks: NDArray[np.intp],
    length: int,
    sizes: tuple[int, ...],
    effort: Effort,
) -> tuple[Head, list[OptimizeResult]]:
    farthest, active = float(outlook.steps.max()), ~rests
    share = float(rests.mean())
    mixture = fit_mixture(_rest_terms(outlook, share), rests, outlook.steps)
    if not active.any():
        still, even = (ByStep(np.zeros((1, len(own)))) for own in (outlook.terms, outlook.errors))
        return Head(still, even, farthest, None, share, mixture, None), []
    own, folds = outlook.take(active), blocks % FOLDS
    y = (targets[active] - own.latest) / own.unit
    plain, misses = np.exp(own.errors[0]) * growth[active], y - own.first
    spreads = plain
    for _ in range(2):  # each needs the other
        scaled = ((y - own.first) / spreads).clip(-FARTHEST, FARTHEST)
        by_step = fit_centre(own.terms / spreads, scaled, own.steps, blocks[active], folds[active])
        misses = y - own.first - by_step(own.terms, own.steps)
        worth = round(length * active.mean())
        widths = fit_spread(_spread_terms(own), misses / plain, own.steps, max(1, worth))
        spreads = _locate(by_step, widths, own, growth[active])[1]
    centre, spread = _locate(by_step, widths, outlook, growth)
    features = _features(outlook, centre, spread, farthest)
    kinds = (0,) * (len(features) - len(sizes)) + sizes

    def rows_of(chosen: NDArray[np.bool_], y: Floats) -> Rows:
        parts = blocks[chosen] if np.ptp(folds[chosen]) else np.arange(len(y))
        return Rows(
            x=features[:, chosen],
            sizes=kinds,
            y=y,
            weights=np.ones(len(y)),
            folds=parts % FOLDS,
            blocks=parts,
        )

    residuals = (misses / spreads).clip(-FARTHEST, FARTHEST)
    rows = rows_of(active, residuals - _chance_offset(residuals, blocks[active]))
    link, result = fit_simplest_link(
        rows, lay_groundwork(rows, [STRAIGHT], None, effort.rng), effort, with_line=False
    )
    classifier, results = None, [result]
    if rests.any() and result.success:
        classifier, result = fit_classifier(
            rows_of(active | rests, rests.astype(np.float64)), effort
        )
        results.append(result)
    return Head(by_step, widths, farthest, link, share, mixture, classifier), results


def _chance_offset(residuals: Floats, blocks: NDArray[np.intp]) -> float:
    """Their mean, as far as the blocks disagree on it. A law that kept it would invent a drift."""
    near, codes = residuals.clip(-2, 2), np.unique(blocks, return_inverse=True)[1]
    noise = np.sum(np.bincount(codes, near - near.mean()) ** 2) / len(near) ** 2
    return float(near.mean() * min(1, 6 * noise / (near.mean() ** 2 + 1e-300)))


def _rest_terms(outlook: Outlook, share: float) -> Floats:
    return np.vstack([np.full(len(outlook.steps), share), outlook.rests])


def _spread_terms(outlook: Outlook) -> Floats:
    return np.vstack([np.ones(len(outlook.steps)), outlook.errors[1:]])


def _locate(
    centre: ByStep, spread: ByStep, outlook: Outlook, growth: Floats
) -> tuple[Floats, Floats]:
    factor = spread(_spread_terms(outlook), outlook.steps).clip(-SPREAD_REACH, SPREAD_REACH)
    middle = outlook.first + centre(outlook.terms, outlook.steps)
    return middle, np.exp(outlook.errors[0] + factor) * growth


def _features(outlook: Outlook, centre: Floats, spread: Floats, farthest: float) -> Floats:
    guesses = np.vstack([outlook.terms, outlook.first - centre, -centre]) / spread
    step = np.log(np.minimum(outlook.steps, farthest))
    return np.vstack(
        [
            step,
            np.arcsinh(guesses),
            outlook.errors,
            np.arcsinh(outlook.recent),
            outlook.rests,
            outlook.known,
        ]
    )
