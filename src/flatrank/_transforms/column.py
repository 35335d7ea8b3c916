"""One column's map to a continuous variable that a network can learn, and back."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._core import LARGEST, Floats, Record, checked_array, flag, is_whole, require, robust_scale
from .warp import Warp, fit_warp

MAX_ATOMS = 16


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

    def limits(self) -> Floats:
        """The t of the lower and upper bounds, where a conditional model clips."""
        if self.closed_below or self.closed_above:
            return np.array([-math.inf, math.inf])
        return self._continuous(np.array([self.lower, self.upper]))

    def slope(self, y: Floats) -> Floats:
        """dt / dy of the continuous part, and 0 where it has no support."""
        warp, slope = self.warp, np.zeros_like(y)
        inside = (y > max(warp.lower, self.lower)) & (y < min(warp.upper, self.upper))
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
    conditional: bool,
) -> Column:
    """rounded=None rounds the draws if y holds whole numbers.

    A conditional model does not take the values' own edges for the support's, since another x may
    lead past them. A point mass at either end becomes a bound, and its draws are clipped to the
    bounds that values touch.
    """
    (lower, upper), rest = bounds, np.sort(y)
    # From 2^52 on, every float is whole.
    whole = is_whole(y) and bool(np.abs(rest[[len(y) // 4, 3 * len(y) // 4]]).max() < 2**52)
    rounded = whole if rounded is None else rounded
    atoms, counts = _find_atoms(rest)
    in_a_row = whole and len(atoms) > 1 and np.ptp(atoms) == len(atoms) - 1
    if conditional and len(atoms) and (counts.sum() < len(y) or in_a_row) and rounded == whole:
        lower = float(rest[0]) if atoms[0] == rest[0] else lower
        upper = float(rest[-1]) if atoms[-1] == rest[-1] else upper
        inner = (atoms > rest[0]) & (atoms < rest[-1])
        atoms, counts = atoms[inner], counts[inner]
    if len(atoms):
        others = rest[~np.isin(rest, atoms)]
        # A whole number's cell is a gap already, unless the other values dwarf it.
        if whole and rest[0] < rest[-1] and (not rounded or _is_fine(others)):
            atoms, counts = atoms[:0], counts[:0]
        else:
            rest = others
    warp, positions, closed = Warp(), np.zeros(len(atoms)), (True, True)
    if len(rest):
        closed = (bool((atoms < rest[0]).any()), bool((atoms > rest[-1]).any()))
        if whole:
            rest += rng.uniform(-0.5, 0.5, len(rest))
            rest.sort()
        edges = (np.ceil(lower) - 0.5, np.floor(upper) + 0.5) if whole else bounds
        if conditional:
            edges = (
                lower if lower < rest[0] and not whole else -math.inf,
                upper if upper > rest[-1] and not whole else math.inf,
            )
        warp = fit_warp(rest, *_outside(rest, *edges), hard_edges=not conditional)
        positions = warp.forward(np.clip(atoms, rest[0], rest[-1]))
    widths = 3 * counts / max(len(rest), len(y) / 3)  # about as dense as the rest
    return Column(
        warp,
        lower,
        upper,
        whole,
        rounded,
        tuple(atoms.tolist()),
        tuple(positions.tolist()),
        tuple(widths.tolist()),
        *closed,
    )


def _is_fine(others: Floats) -> bool:
    return len(others) > 0 and robust_scale(np, others[None]) <= 4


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


def _find_atoms(ordered: Floats) -> tuple[Floats, Floats]:
    """Values whose share, over 1 / sqrt(n), is more than sampling error in the cdf would hide.

    Where many pass that, the data are rounded, and only those that stand out count.
    """
    n = len(ordered)
    least = min(max(4, math.ceil(math.sqrt(n))), n // 2 + 1)
    atoms = np.unique(ordered[least - 1 :][ordered[least - 1 :] == ordered[: n - least + 1]])
    counts = np.searchsorted(ordered, atoms, "right") - np.searchsorted(ordered, atoms)
    if len(atoms) > MAX_ATOMS:
        standing_out = counts > 2 * np.sort(counts)[-MAX_ATOMS - 1]
        atoms, counts = atoms[standing_out], counts[standing_out]
    others = ordered[~np.isin(ordered, atoms)] if len(atoms) else ordered
    if len(others) and others[0] == others[-1]:  # one value has no spread to learn
        atoms, counts = np.unique(ordered, return_counts=True)
    return atoms, counts.astype(float)
