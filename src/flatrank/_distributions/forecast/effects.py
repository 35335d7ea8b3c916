"""The effects of known inputs and of the calendar on one variable."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import MAX_LAGS, Floats, require, stored
from ..._data import Schema

CALENDAR_EVENTS = (
    "day of the month",
    "last day of the month",
    "first weekday of the month",
    "last weekday of the month",
    "date",
    "weekday's turn in a month",
    "weekday's last turn in a month",
    "days from Easter",
)


@stored("effect", "source lag shape knots values mean variance between persistence spread")
@dataclass(frozen=True, eq=False)
class Effect:
    """A function of one input, so many steps later."""

    source: int | str  # a row of the known inputs, or one of CALENDAR_EVENTS
    lag: int
    shape: str  # "levels": 0 but at the knots. "line" or "log": linear between them, in x or log x
    knots: Floats  # ascending
    values: Floats
    # How it varied in training, for the times at which its input is not known.
    mean: float
    variance: float  # within a series
    between: float  # the variance of the series' own means
    persistence: float  # from one step to the next
    spread: float  # of a series' own multiple of it, around 1

    def __call__(self, x: Floats) -> Floats:
        x = delayed(x, self.lag)
        if self.shape == "levels":
            places = np.searchsorted(self.knots, x).clip(max=len(self.knots) - 1)
            return np.asarray(self.values[places] * (self.knots[places] == x) + 0 * x)
        if self.shape == "log":
            return np.interp(np.log(x.clip(self.knots[0])), np.log(self.knots), self.values)
        return np.interp(x, self.knots, self.values)

    def moments(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Its mean, less the usual one, and variance: as an AR(1), from the nearest known input.

        Also about how many steps share each one's error, and so together count as one.
        """
        values = self(x) - self.mean
        is_known, times = ~np.isnan(values), np.arange(len(x))
        span = min((1 + self.persistence) / max(1 - self.persistence, 1e-9), len(x))
        if is_known.all() or not is_known.any():
            return np.nan_to_num(values), self.variance * ~is_known, np.full(len(x), span)
        seen = times[is_known]
        nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, times)]
        evidence = len(seen) * self.between
        own = values[seen].mean() * evidence / (evidence + self.variance + 1e-300)
        kept = self.persistence ** np.abs(times - nearest)
        variance = (10 * self.variance + np.sum((values[seen] - own) ** 2)) / (10 + len(seen))
        variances, repeats = max(variance, self.variance) * (1 - kept**2), np.abs(times - nearest)
        return own + kept * (values[nearest] - own), variances, repeats.clip(1, span)

    def name(self, inputs: Schema | None) -> str:
        if isinstance(self.source, str) or inputs is None:
            return f"the {self.source}"
        label = str(np.repeat(inputs.labels, inputs.widths)[self.source])
        return label + f" at lag {self.lag}" * (self.lag > 0)

    def _check_record(self) -> None:
        require(isinstance(self.source, int) or self.source in CALENDAR_EVENTS)
        require(0 <= self.lag <= MAX_LAGS)
        require(self.knots.shape == self.values.shape == (len(self.knots),), len(self.knots))
        require(self.shape in ("levels", "line") or (self.shape == "log" and self.knots[0] > 0))
        require(min(self.variance, self.between, self.spread) >= 0, 0 <= self.persistence <= 1)


def delayed(x: Floats, lag: int) -> Floats:
    return np.append(np.full(lag, np.nan), x)[: len(x)] if lag else x


def source_values(source: int | str, known: Floats, days: Floats) -> Floats:
    return calendar_codes(source, days) if isinstance(source, str) else known[source]


def calendar_codes(event: str, days: Floats) -> Floats:
    """For dates counted from 1970, a code from 1 for each case of the event, or 0 for none."""
    if np.isnan(days).any():
        return days
    dates = days.astype(np.int64).view("M8[D]")
    months = dates.astype("M8[M]")
    first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
    day, month, weekday = (dates - first).astype(int), months.astype(int) % 12, days % 7
    match event:
        case "day of the month":
            codes = 1 + day
        case "last day of the month":
            codes = dates == last
        case "first weekday of the month":
            codes = dates == np.busday_offset(first, 0, "forward")
        case "last weekday of the month":
            codes = dates == np.busday_offset(last, 0, "backward")
        case "date":
            codes = 1 + 31 * month + day
        case "weekday's turn in a month":  # such as November's fourth Thursday
            codes = (1 + 28 * month + 7 * (day // 7) + weekday) * (day < 28)
        case "weekday's last turn in a month":
            codes = (1 + 7 * month + weekday) * ((last - dates).astype(int) < 7)
        case _:
            since = (dates - _easters(dates)).astype(int)
            codes = (since + 50) * np.isin(since, (-47, -3, -2, -1, 0, 1, 39, 49, 50))
    return np.asarray(codes, np.float64)


def _easters(dates: Floats) -> Floats:
    from dateutil.easter import easter  # which pandas brings

    years, places = np.unique(dates.astype("M8[Y]").astype(int) + 1970, return_inverse=True)
    return np.array([easter(year) for year in years.clip(1, 9999).tolist()], "M8[D]")[places]
