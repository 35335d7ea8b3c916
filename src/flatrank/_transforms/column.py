"""One column's map to a continuous variable that a network can learn, and back."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._core import LARGEST, Floats, Record, checked_array, flag, require
from .atoms import survey_values
from .warp import Warp, fit_warp


@dataclass(frozen=True)
class Column:
    """y -> t: spread whole numbers over their cells, warp, and open a gap for each point mass.

    Observations of a point mass (an atom) are spread over its gap, and any draw that lands there
    becomes the atom. So the network learns how often each occurs.
    """

    warp: Warp
    lower: float  # bounds, which draws may touch
    upper: float
    whole: bool  # whether the observations are whole numbers
    rounded: bool  # whether the draws are
    atoms: tuple[float, ...] = ()  # ascending
    positions: tuple[float, ...] = ()  # where each gap opens on the warp's axis
    widths: tuple[float, ...] = ()
    # Whether the first atom is the least value and the last the greatest. Then all beyond are it.
    closed_below: bool = False
    closed_above: bool = False

    @cached_property
    def _opened(self) -> Floats:
        """The total width of the first j gaps, for j = 0..atoms."""
        return np.cumsum([0.0, *self.widths])

    def with_gaps(
        self, atoms: Floats, positions: Floats, widths: Floats, below: bool, above: bool
    ) -> Column:
        gaps = {"atoms": atoms, "positions": positions, "widths": widths}
        fields: Record = {name: tuple(values.tolist()) for name, values in gaps.items()}
        return replace(self, **fields, closed_below=below, closed_above=above)

    def encode(self, y: Floats, rng: np.random.Generator) -> Floats:
        t = self._continuous(y + rng.uniform(-0.5, 0.5, y.shape) if self.whole else y)
        for index, atom in enumerate(self.atoms):
            at = y == atom
            # Evenly, so that the spreading adds no noise of its own.
            count = np.count_nonzero(at)
            within = (rng.permutation(count) + 0.5) / max(count, 1)
            t[at] = self.positions[index] + self._opened[index] + self.widths[index] * within
        return t

    def decode(self, t: Floats) -> Floats:
        if self.atoms:
            starts = self.positions + self._opened[:-1]
            passed = np.searchsorted(starts, t, "right")
            y = self.warp.inverse(t - self._opened[passed])
            gap = np.maximum(passed - 1, 0)
            inside = np.where(passed > 0, t <= (starts + self.widths)[gap], self.closed_below)
            if self.closed_above:
                inside |= passed == len(self.atoms)
            y[inside] = np.take(self.atoms, gap[inside])
        else:
            y = self.warp.inverse(t)
        return self.restrict(y)

    def restrict(self, y: Floats) -> Floats:
        return restrict(y, self.lower, self.upper, self.rounded)

    def threshold(self, y: Floats) -> Floats:
        """The t at or below which a draw decodes to at most y."""
        t = self._continuous(np.floor(y) + 0.5 if self.rounded else y)
        t[y < self.lower] = -math.inf
        t[y >= self.upper] = math.inf
        return t

    def slope(self, y: Floats) -> Floats:
        """dt / dy of the continuous part, and 0 where it has no support."""
        warp, slope = self.warp, np.zeros_like(y)
        inside = (y > warp.lower) & (y < min(warp.upper, self.upper))
        inside &= y > self.lower if self.atoms else y >= self.lower
        unclipped = warp.forward(y)
        inside &= unclipped == self._clip(unclipped)
        slope[inside] = warp.slope(y[inside])
        return slope

    def _clip(self, t: Floats) -> Floats:
        return np.clip(
            t,
            self.positions[0] if self.closed_below else -math.inf,
            self.positions[-1] if self.closed_above else math.inf,
        )

    def _continuous(self, y: Floats) -> Floats:
        t = self.warp.forward(y)
        if self.atoms:
            passed = np.searchsorted(self.atoms, y, "right")
            t = self._clip(t) + self._opened[passed]
            if self.closed_below:
                t[passed == 0] = -math.inf
            if self.closed_above:
                t[passed == len(self.atoms)] = math.inf
        return t

    @classmethod
    def from_record(cls, record: Record) -> Column:
        warp = Warp(**{name: float(record["warp"][name]) for name in asdict(Warp())})
        require(np.isfinite([warp.centre, warp.scale, warp.middle, warp.spread]).all())
        require(
            all(size > 0 for size in (warp.scale, warp.spread, warp.lower_knee, warp.upper_knee))
        )
        gaps = {name: tuple(map(float, record[name])) for name in ("atoms", "positions", "widths")}
        flags = ("whole", "rounded", "closed_below", "closed_above")
        fields: Record = {**gaps, **{name: flag(name, record[name]) for name in flags}}
        column = cls(warp, float(record["lower"]), float(record["upper"]), **fields)
        checked_array(np.array(list(gaps.values())), 3, len(column.atoms))
        require(warp.lower < warp.upper and column.lower < column.upper)
        require(all(a < b for a, b in pairwise(column.atoms)) and all(w > 0 for w in column.widths))
        require(column.atoms or not (column.closed_below or column.closed_above))
        return column


def restrict(y: Floats, lower: float, upper: float, rounded: bool) -> Floats:
    if rounded:
        return np.clip(np.rint(y), np.ceil(lower), np.floor(upper)) + 0.0  # no negative zero
    return np.clip(y, lower, upper)


def fit_column(
    y: Floats,
    bounds: tuple[float, float],
    rounded: bool | None,
    rng: np.random.Generator,
    *,
    hard_edges: bool,
) -> Column:
    """For a generator of noise. hard_edges takes the values' own edges for the support's."""
    found = survey_values(y, None, rounded)
    atoms, counts = found.values[found.is_atom], found.weights[found.is_atom]
    rest = found.values[~found.is_atom].repeat(found.weights[~found.is_atom].astype(int))
    column = Column(Warp(), *bounds, found.whole, found.rounded)
    positions, closed = np.zeros(len(atoms)), (True, True)
    if len(rest):
        closed = (bool((atoms < rest[0]).any()), bool((atoms > rest[-1]).any()))
        column, spread = fit_plain_column(rest, column, rng, hard_edges=hard_edges)
        positions = column.warp.forward(np.clip(atoms, spread[0], spread[-1]))
    widths = 3 * counts / max(len(rest), len(y) / 3)  # about as dense as the rest
    return column.with_gaps(atoms, positions, widths, *closed)


def fit_plain_column(
    ordered: Floats, support: Column, rng: np.random.Generator, *, hard_edges: bool
) -> tuple[Column, Floats]:
    """`support` with a warp for sorted values, and those values spread over their cells."""
    edges = support.lower, support.upper
    if support.whole:
        ordered = np.sort(ordered + rng.uniform(-0.5, 0.5, len(ordered)))
        edges = np.ceil(edges[0]) - 0.5, np.floor(edges[1]) + 0.5
    warp = fit_warp(ordered, *_outside(ordered, *edges), hard_edges=hard_edges)
    return replace(support, warp=warp), ordered


def _outside(ordered: Floats, lower: float, upper: float) -> tuple[float, float]:
    """The bounds, each moved out a little if a value touches it and would be warped to infinity."""
    least, greatest = ordered[0], ordered[-1]
    if least <= lower:
        step = ordered[np.searchsorted(ordered, least, "right")] - least
        lower = min(least - step / 2, np.nextafter(least, -LARGEST))
    if greatest >= upper:
        step = greatest - ordered[np.searchsorted(ordered, greatest) - 1]
        upper = max(greatest + step / 2, np.nextafter(greatest, LARGEST))
    return float(lower), float(upper)
