"""One of a few classes, given some inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..._backends import CLASSES, LOGITS, Backend, Outcome, Trunk
from ..._core import Floats, Record, checked_array, require
from ..._transforms import Coding, Column, Warp
from .link import mean_knots, read_thetas
from .members import Effort, Members, Score, default_steps, first_theta, split_folds
from .rows import Rows
from .start import lay_groundwork

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

LEAST = 1e-7  # chance, below which a difference of float32 knots says nothing
STRAIGHT = Column(Warp(), -np.inf, np.inf, whole=False, rounded=False)


@dataclass(frozen=True, eq=False)
class Classifier:
    """The members' mean chances, times factors that make each class as common as in the data."""

    coding: Coding
    thetas: NDArray[np.float32]
    factors: Floats  # (classes,)

    def chances(self, backend: Backend, x: Floats) -> Floats:
        """(classes, rows)"""
        encoded = self.coding.encode(x, self.coding.standardise(x))
        knots = (mean_knots(backend, self.coding, theta[None], encoded) for theta in self.thetas)
        total = np.sum([_chances(own, len(self.factors)) for own in knots], axis=0)
        return _normalised(total * self.factors[:, None])

    @classmethod
    def from_record(cls, record: Record, sizes: tuple[int, ...], classes: int) -> Classifier:
        coding = Coding.from_record(record["coding"], sizes)
        thetas, factors = read_thetas(record["thetas"], coding), record["factors"]
        require(len(thetas) and (checked_array(factors, classes) > 0).all())
        return cls(coding, thetas, factors)


def fit_classifier(rows: Rows, effort: Effort) -> tuple[Classifier | None, OptimizeResult]:
    """y holds 0, 1, ... There is none unless it beats the classes' shares on held-out rows."""
    codes, rng = rows.y.astype(np.intp), effort.rng
    shares = np.bincount(codes, rows.weights) / rows.weights.sum()
    ground, folds = lay_groundwork(rows, [STRAIGHT], None, rng), split_folds(rows.folds, rng)
    trunk, held = Trunk(ground.coding.tables), np.concatenate([fold.held_out for fold in folds])
    weights, chosen = rows.weights[held], (codes[held], np.arange(len(held)))

    def losses(knots: Floats) -> Floats:
        return -weights * np.log(_chances(knots, len(shares))[chosen])

    thetas = np.array([first_theta(trunk, LOGITS, rng) for _ in folds])
    for parts in map(trunk.unpack, thetas):
        parts.head[:] = 0
        parts.head_bias[2:] = np.log(np.append(shares, np.full(CLASSES - len(shares), LEAST**2)))
    # The loss has a floor, since so many rows cannot show that a class is rarer than that.
    members = Members(
        effort,
        trunk,
        effort.backend.asarray(ground.encoded, "float32"),
        np.column_stack([codes, codes, rows.weights]),
        Outcome.CLASSES,
        folds,
        thetas,
        lambda knots: Score(*[max(float(losses(knots).mean()), 0.2 / len(held))] * 2),
    )
    result = members.train(default_steps(len(codes)))
    gains = losses(members.first_knots) - losses(members.best_knots)
    if not rows.shows_gain(gains, held):
        return None, result
    chances, factors = _chances(members.best_knots, len(shares)), np.ones(len(shares))
    seen = np.bincount(chosen[0], weights, len(shares)) + 1
    for _ in range(10):  # proportional fitting
        factors *= seen / (_normalised(chances * factors[:, None]) @ weights + 1)
    return Classifier(ground.coding, effort.backend.to_host(members.best), factors), result


def _chances(knots: Floats, classes: int) -> Floats:
    return _normalised(np.diff(knots[: classes + 1], axis=0).clip(1e-30)).clip(LEAST)


def _normalised(chances: Floats) -> Floats:
    return chances / chances.sum(axis=0)
