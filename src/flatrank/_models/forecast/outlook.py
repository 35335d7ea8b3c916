"""What is known of a step ahead, at its origin. Training and forecasting see it alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, Record, checked_array, finite_number, flag, require, whole_number
from ..._transforms import level_codes
from .autoregression import Autoregression
from .guesses import Guesses, changes_of
from .seasons import cycles_of

MOST_LEVELS = 32  # of a known category, that get a weight
INPUT_GAIN = 3.0  # so that the inputs that the user chose are shrunk less than the guesses
RECENT_VALUES = 3
RESTING_SPANS = (0.3, 4, 16, 200)
Index = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Variable:
    lower: float
    upper: float
    rounded: bool
    logged: bool
    resting: float | None  # a value that it often has, such as 0
    unit: float  # the size of a step; in a panel, that of a typical series
    usual: Floats  # for `clean`
    level: float | None  # where it is whenever the known inputs are at their means, if it has one

    @classmethod
    def from_record(cls, record: Record) -> Variable:
        lower, upper, unit = (float(record[key]) for key in ("lower", "upper", "unit"))
        resting = None if record["resting"] is None else float(record["resting"])
        require(lower < upper and 0 < unit < np.inf and np.isfinite(resting or 0))
        rounded, logged = (flag(key, record[key]) for key in ("rounded", "logged"))
        usual, level = checked_array(record["usual"], 2), record["level"]
        level = None if level is None else finite_number("level", level)
        return cls(lower, upper, rounded, logged, resting, unit, usual, level)


@dataclass(frozen=True, eq=False)
class KnownTerms:
    """The known inputs as a line sees them: centred, and about 1 from least to greatest."""

    sizes: tuple[int, ...]
    centres: Floats
    scales: Floats

    def __call__(self, known: Floats) -> Floats:
        """A gap counts as the mean."""
        terms = (expand(known, self.sizes).T - self.centres) / self.scales
        return np.nan_to_num(terms.T).clip(-10, 10)

    @classmethod
    def from_record(cls, record: Record, sizes: tuple[int, ...]) -> KnownTerms:
        count = len(expand(np.zeros((len(sizes), 1)), sizes))
        centres, scales = (checked_array(record[key], count) for key in ("centres", "scales"))
        require((scales > 0).all())
        return cls(sizes, centres, scales)


def expand(known: Floats, sizes: tuple[int, ...]) -> Floats:
    """With a row for each common level in a category's place."""
    parts = [known[:0]]
    for row, size in zip(known, sizes, strict=True):
        levels = (
            level_codes(row, size) == np.arange(min(size, MOST_LEVELS))[:, None] if size else None
        )
        parts.append(row[None] if levels is None else levels + 0 * row)
    return np.concatenate(parts)


class Outlook(NamedTuple):
    """Of one variable, for some rows. All but the first two are in units, from the latest value."""

    latest: Floats
    unit: Floats
    first: Floats  # the guess to start from
    terms: Floats  # (terms, rows): what may be added to it
    errors: Floats  # as `Guesses.errors`
    recent: Floats  # the values before the latest, and the window's mean
    rests: Floats  # how often it has been at its resting value
    known: Floats
    steps: Index

    def take(self, rows: NDArray[np.bool_] | slice) -> Outlook:
        return Outlook._make(part[..., rows] for part in self)


@dataclass(frozen=True, eq=False)
class Viewer:
    variables: tuple[Variable, ...]
    seasons: tuple[int, ...]  # ascending
    length: int  # of a window
    is_panel: bool  # then each window sets its own units
    known_terms: KnownTerms

    def windows(self, series: Sequence[Floats], ends: Sequence[Index]) -> Floats:
        """(rows, origins, length), from series (rows, n) and the places where their windows end."""
        padded = (np.pad(own, ((0, 0), (self.length, 0)), constant_values=np.nan) for own in series)
        pairs = zip(padded, ends, strict=True)
        return np.hstack([own[:, at[:, None] + np.arange(self.length)] for own, at in pairs])

    def look(
        self, windows: Floats, known: Floats, linear: Autoregression, origins: Index, steps: Index
    ) -> list[Outlook]:
        """windows has the cleaned variables, and then whether each rests. known is (inputs,
        origins, steps).
        """
        d, rows = len(self.variables), np.arange(windows.shape[1])
        last = self.length - 1 - np.isnan(windows[:d, :, ::-1]).argmin(axis=2)
        latest = np.nan_to_num([own[rows, at] for own, at in zip(windows, last, strict=False)])
        units = np.array(
            [self._units(*own) for own in zip(self.variables, windows, latest, strict=False)]
        )
        scaled = (windows[:d] - latest[..., None]) / units[..., None]
        guesses = [Guesses(own, self.seasons) for own in scaled]
        shape = known.shape[1:]
        inputs = self.known_terms(known.reshape(len(known), np.prod(shape))).reshape(-1, *shape)
        pushes = np.tensordot(linear.known, inputs, 1).swapaxes(1, 2)
        ahead = linear.run(np.array([own.steady.T for own in guesses]), pushes)
        outlooks, at = [], (slice(None), origins, steps - 1)
        # A history comes without its inputs, so the first step's stand in for the latest value's.
        pulls = INPUT_GAIN * np.array([inputs[at], inputs[at] - inputs[:, origins, 0]])
        for v, own in enumerate(guesses):
            first, *terms = own.at(origins, steps)
            line = own.mean[origins] + own.drift[origins] * steps
            terms.append(ahead[v, steps - 1, origins] + line - first)
            if (level := self.variables[v].level) is not None:
                terms.append(((level - latest[v]) / units[v])[origins] - first)
            back = np.maximum(-2 - np.arange(RECENT_VALUES - 1), -self.length)
            recent = np.vstack([own.steady[:, back].T - own.steady[:, -1], own.mean])[:, origins]
            rests = np.empty((0, len(steps)))
            if self.variables[v].resting is not None:
                rests, size = self._rests(windows[d + v], scaled[v], origins, steps)
                terms.append(size - first)
            outlooks.append(
                Outlook(
                    latest[v, origins],
                    units[v, origins],
                    first,
                    np.vstack([*terms, *pulls]),
                    own.errors(origins, steps),
                    recent,
                    rests,
                    known[at],
                    steps,
                )
            )
        return outlooks

    def _units(self, variable: Variable, windows: Floats, latest: Floats) -> Floats:
        if not self.is_panel:
            return np.full(len(windows), variable.unit)
        found = step_sizes(windows)
        still = np.where(
            latest != 0, np.minimum(variable.unit, np.abs(latest) / 100), variable.unit
        )
        return np.where(found > 0, found, still)

    def _rests(
        self, flags: Floats, values: Floats, origins: Index, steps: Index
    ) -> tuple[Floats, Floats]:
        """Shares of rest, lately and at the step's place in each cycle; the other values' mean."""
        present, rests = ~np.isnan(flags), np.nan_to_num(flags)
        decays = np.exp(np.arange(1 - self.length, 1)[:, None] / RESTING_SPANS)
        shares = [*(rests @ decays / (present @ decays + 1e-9))[origins].T]
        for season in self.seasons:
            cycles = [cycles_of(own, season, 0) for own in (rests, present * 1.0)]
            memory = 0.8 ** np.arange(cycles[0].shape[1])[::-1]
            shares.append(
                (memory @ cycles[0] / (memory @ cycles[1] + 1e-9))[origins, (steps - 1) % season]
            )
        active = flags == 0
        size = np.where(active, values, 0) @ decays[:, -1] / (active @ decays[:, -1] + 1e-9)
        return np.array(shares), size[origins]

    @classmethod
    def from_record(cls, record: Record, sizes: tuple[int, ...]) -> Viewer:
        return cls(
            tuple(map(Variable.from_record, record["variables"])),
            tuple(whole_number("a season", own, 2, 4096) for own in record["seasons"]),
            whole_number("length", record["length"], 2, 2**16),
            flag("is_panel", record["is_panel"]),
            KnownTerms.from_record(record["known_terms"], sizes),
        )


def step_sizes(windows: Floats) -> Floats:
    """The mean size of the changes that are not 0."""
    sizes = np.abs(changes_of(windows))
    return np.asarray(sizes.sum(axis=1) / np.count_nonzero(sizes, axis=1).clip(1))
