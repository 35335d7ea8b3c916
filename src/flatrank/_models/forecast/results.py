"""What a forecaster's methods return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..._core import Floats, whole_number
from ..._data import Series
from ..model import read_levels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Forecast:
    """Joint paths, and their summaries at each step. For a pandas history those are pandas too."""

    def __init__(self, past: Series, paths: Floats) -> None:
        self._past, self._paths = past, paths  # (d, horizon, size)

    @property
    def paths(self) -> Floats:
        """(horizon, size), with a last axis for several variables."""
        return self._past.layout.arrange(self._paths)

    @property
    def index(self) -> Any:
        """The times ahead: the history's index carried on, or else positions."""
        length = self._past.values.shape[1]
        return self._past.times(length, length + self._paths.shape[1])

    def mean(self) -> Any:
        return self._table(self._paths.mean(axis=2), None)

    def quantile(self, q: ArrayLike) -> Any:
        """A row for each step; then, for a list, a column for each of q."""
        levels = read_levels("q", q)
        if levels.ndim > 1:
            raise ValueError(f"q must be a number or a list of them, not shape {levels.shape}")
        values = np.quantile(self._paths, levels, axis=2, method="inverted_cdf")
        return (
            self._table(np.moveaxis(values, 0, 2), levels)
            if levels.ndim
            else self._table(values, None)
        )

    def interval(self, level: float = 0.9) -> tuple[Any, Any]:
        half = read_levels("level", level) / 2
        return self.quantile(0.5 - half), self.quantile(0.5 + half)

    def plot(self, past: int | None = None) -> Figure:
        """A fan chart after the last `past` values, or four horizons. Needs the plot extra."""
        from ..plots import plot_fan

        length, horizon = self._past.values.shape[1], self._paths.shape[1]
        start = max(0, length - (4 * horizon if past is None else whole_number("past", past, 0)))
        times = self._past.times(start, length + horizon)
        times = times.to_timestamp() if hasattr(times, "to_timestamp") else times
        shown = self._past.observed[:, start:]
        return plot_fan(self._past.layout, times[-horizon:], times[:-horizon], shown, self._paths)

    def _table(self, values: Floats, levels: Floats | None) -> Any:
        layout = self._past.layout
        array = layout.arrange(values)
        if self._past.index is None:
            return array
        import pandas as pd

        if array.ndim == 1:
            return pd.Series(array, self.index, name=layout.names and layout.names[0])
        names = layout.names or range(layout.dimensions)
        columns = names if levels is None else levels
        if array.ndim == 3:
            columns = pd.MultiIndex.from_product([levels, names])
        return pd.DataFrame(array.reshape(len(array), -1), self.index, columns)


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from many origins, scored against what came.

    Attributes
    ----------
    origins : index or array
        The time of each forecast's first step.
    scores : array (origins, horizon), with a last axis for several variables
        The fair CRPS, in the series' units.
    inside : bool array, shaped like scores
        Whether the value fell in the central interval.
    """

    origins: Any
    scores: Floats
    inside: Any

    @property
    def crps(self) -> Any:
        """The mean score, for each variable if there are several."""
        return self.scores.mean(axis=(0, 1))

    @property
    def coverage(self) -> Any:
        return self.inside.mean(axis=(0, 1))


def fair_crps(samples: Floats, observed: Floats) -> Floats:
    """For each entry of observed, from the draws along samples' last axis."""
    draws = samples.shape[-1]
    errors = np.sort(samples - observed[..., None])
    spread = errors @ (2 * np.arange(draws) - draws + 1) / (draws * (draws - 1))
    return np.abs(errors).mean(axis=-1) - spread
