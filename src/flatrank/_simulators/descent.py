"""Gauss-Newton steps on noisy moments, with slopes from differences that size themselves.

A stencil has a column for each direction in the unit cube. Each is long enough for the moments'
change to stand out from their noise, and short enough for that change to be linear.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core import Floats
from .runner import Runner

LONGEST = 0.3  # of a stencil's step, in the unit cube
DAMPINGS = (0.002, 0.05, 0.7)  # of the trial steps, against slopes of the wanted size


@dataclass(frozen=True, eq=False)
class Metric:
    """Moments as residuals, in units of their noise."""

    target: Floats
    root: Floats  # (residuals, features)
    rows: int  # in a run
    count: int  # runs for each point
    signal: float  # the change that a stencil's step should make
    bend: float  # the most by which it should differ from a line's
    negligible: float  # a gain in the loss
    held: tuple[int, float] | None = None  # a coordinate that keeps this value, for a profile

    def residuals(self, runner: Runner, points: Sequence[Floats] | Floats, seed: int) -> Floats:
        """(runs, points, residuals); NaN where the simulator failed."""
        if self.held is not None:
            points = np.array(points)
            points[:, self.held[0]] = self.held[1]
        found = runner.run(points, self.rows, self.count, seed)
        return (np.array([own.moments for own in found]).swapaxes(0, 1) - self.target) @ self.root.T

    def losses(self, runner: Runner, points: Sequence[Floats] | Floats, seed: int) -> Floats:
        return _squares(self.residuals(runner, points, seed).mean(axis=0))


def _squares(residuals: Floats) -> Floats:
    """Infinite where the simulator failed."""
    return np.fmin((residuals**2).sum(axis=1), math.inf)


class Place(NamedTuple):
    loss: float
    point: Floats
    stencil: Floats


def by_loss(place: Place) -> float:
    return place.loss


def is_near(point: Floats, places: Sequence[Place], steps: float) -> bool:
    """Whether it is within so many of a place's own steps."""
    moves = (np.linalg.solve(place.stencil, point - place.point) for place in places)
    return any(move @ move < steps**2 for move in moves)


class Slopes(NamedTuple):
    changes: Floats  # (residuals, directions), for one step along each
    noise: Floats  # (directions,): the changes' squared error, added over the residuals
    bends: Floats  # (directions,): the length of half the second difference, beyond its noise
    failed: Floats  # (directions,): the sides on which the simulator failed


class Arms(NamedTuple):
    """The points on both sides of a centre, cut short at the cube's faces."""

    points: Floats  # (2 directions, p)
    lengths: Floats  # (2, directions), in steps
    stencil: Floats

    @classmethod
    def around(cls, point: Floats, stencil: Floats) -> Arms:
        steps = np.vstack([stencil.T, -stencil.T])
        room = np.where(steps > 0, 1 - point, point) / np.maximum(np.abs(steps), 1e-300)
        lengths = np.minimum(room.min(axis=1), 1).reshape(2, -1)
        lengths[:, lengths.sum(axis=0) < 0.5] = 1  # in a corner, they slide along its faces
        lengths = np.minimum(lengths, np.maximum(lengths[::-1], 0.4))  # even arms cancel a bend
        return cls((point + lengths.reshape(-1, 1) * steps).clip(0, 1), lengths, stencil)

    def slopes(self, point: Floats, centre: Floats, runs: Floats) -> Slopes:
        """From residuals (runs, arms, residuals). The centre's stand in for an arm that failed."""
        (count, _, width), p = runs.shape, len(point)
        bad = np.isnan(runs[..., :1]).any(axis=0)
        ahead, behind = np.where(bad, centre, runs).reshape(count, 2, p, width).swapaxes(0, 1)
        ends = np.where(bad, point, self.points)
        spans = np.linalg.solve(self.stencil, (ends[:p] - ends[p:]).T)
        changes = np.linalg.solve(spans @ spans.T + 1e-9 * np.eye(p), spans) @ (ahead - behind)
        forward, backward = self.lengths[..., None] * ~bad.reshape(2, p, 1)
        on_line = (backward * ahead + forward * behind) / np.maximum(forward + backward, 1e-9)
        bends = (on_line - centre) * (forward * backward > 0.1) / (forward * backward).clip(0.1)
        squares = (bends.mean(axis=0) ** 2).sum(axis=1) - (1 + 3 / width**0.5) * _noise(bends)
        failed = bad.reshape(2, p).sum(axis=0, dtype=float)
        return Slopes(changes.mean(axis=0).T, _noise(changes), np.sqrt(squares.clip(0)), failed)


def _noise(runs: Floats) -> Floats:
    """The squared error of their mean over the first axis, added over the last."""
    count = len(runs)
    return ((runs - runs.mean(axis=0)) ** 2).sum(axis=(0, 2)) / (count * max(count - 1, 1))


def resized(stencil: Floats, slopes: Slopes, signal: float, bend: float) -> Floats:
    """The nearest stencil whose steps would have that signal, or else that bend, or be LONGEST."""
    excess = slopes.bends / bend
    metric = (slopes.changes.T @ slopes.changes - np.diag(slopes.noise)) / signal**2
    metric += stencil.T @ stencil / LONGEST**2
    metric += np.diag(np.minimum(excess, excess**2) + 3 * slopes.failed**3)
    sizes, axes = np.linalg.eigh(metric)
    return stencil @ (axes / np.sqrt(sizes.clip(1 / 9, 25))) @ axes.T


def gauss_newton(
    point: Floats, stencil: Floats, changes: Floats, residuals: Floats, damping: float
) -> Floats:
    """The point in the cube that minimises |residuals + changes @ step|^2 + damping |step|^2."""
    p = len(point)
    step = np.linalg.solve(changes.T @ changes + damping * np.eye(p), -residuals @ changes)
    found = point + stencil @ step
    if found.min() >= 0 and found.max() <= 1:
        return found
    from scipy.optimize import lsq_linear

    design = np.vstack([changes, math.sqrt(damping) * np.eye(p)]) @ np.linalg.inv(stencil)
    limits = -point, 1 - point
    move = lsq_linear(design, np.append(-residuals, np.zeros(p)), limits, "bvls").x
    return (point + move).clip(0, 1)


def descend(
    runner: Runner,
    metric: Metric,
    start: Place,
    steps: int,
    is_known: Callable[[Floats], bool] = lambda _point: False,
) -> Place:
    """Levenberg-Marquardt, with new random numbers for each step, until the gains are noise."""
    loss, point, stencil, idle = math.inf, start.point, start.stencil, 0
    for _ in range(steps):
        seed, arms = runner.new_seed(), Arms.around(point, stencil)
        runs = metric.residuals(runner, [point, *arms.points], seed)
        found = runs.mean(axis=0)
        level = float(found[0] @ found[0])
        points, losses = arms.points, _squares(found[1:])
        if math.isnan(level):  # the simulator fails only now and then here
            point, idle = points[losses.argmin()] if losses.min() < math.inf else point, 0
            continue
        slopes = arms.slopes(point, runs[:, :1], runs[:, 1:])
        signal = max(metric.signal, 0.4 * math.sqrt(level))
        trials = [
            gauss_newton(point, stencil, slopes.changes, found[0], damping * signal**2)
            for damping in DAMPINGS
        ]
        # What the slopes promise. With little to gain, trials would only pick out noise.
        move = slopes.changes @ np.linalg.solve(stencil, trials[1] - point)
        promised = level - float((found[0] + move) @ (found[0] + move))
        small = metric.negligible + 0.03 * level
        before = stencil
        stencil = resized(stencil, slopes, signal, metric.bend * signal / metric.signal)
        is_settled = abs(np.linalg.slogdet(np.linalg.solve(before, stencil))[1]) < 0.5 * len(point)
        if slopes.failed.max() == 2:  # only shorter steps can tell whether anything is left to gain
            idle, is_settled = 0, False
        if promised < small and losses.min() > level - small:
            loss, point, idle = level - max(promised, 0), trials[1], idle + 1
            if is_settled or idle > 2:
                break
            continue
        points = np.vstack([points, trials, point])
        losses = np.concatenate([losses, metric.losses(runner, trials, seed), [level]])
        loss, point = float(losses.min()), points[losses.argmin()]
        if loss > level - small:
            stencil, idle = stencil / 2 if losses.argmin() == len(points) - 1 else stencil, idle + 1
        else:
            idle = 0
        if idle > 2 or is_known(point):
            break
    return Place(loss, point, stencil)
