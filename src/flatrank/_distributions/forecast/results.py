"""What a forecaster's methods return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..._core import Floats, whole_number
from ..._data import Panel, Series, from_pandas
from ..arguments import read_levels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Forecast:
    """Joint paths, and their summaries at each step. For a pandas history those are pandas too.

    Examples
    --------
    >>> walk = rng.normal(size=200).cumsum()
    >>> forecast = fr.fit_forecaster(walk, horizon=5, rng=0).forecast(walk, rng=0)
    >>> forecast.paths.shape, forecast.quantile([0.1, 0.9]).shape
    ((5, 1000), (5, 2))
    """

    def __init__(self, past: Series, paths: Floats, source: Any = None) -> None:
        self._past, self._paths, self._source = past, paths, source  # (d, horizon, size)

    def __repr__(self) -> str:
        (_, horizon, size), layout = self._paths.shape, self._past.layout
        names = ", ".join(map(layout.label, range(layout.dimensions)))
        return (
            f"<flatrank Forecast of {names}: {size} paths of {horizon} steps from {self.index[0]}>"
        )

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
        """(horizon,), with a last axis for several variables."""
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
        """The central interval's two ends, each shaped like `mean`'s result."""
        half = read_levels("level", level) / 2
        return self.quantile(0.5 - half), self.quantile(0.5 + half)

    def to_frame(self, q: ArrayLike = (0.05, 0.5, 0.95)) -> Any:
        """A row for each step: its time, "mean", and a column for each of q, named as in "0.05".

        Several variables have a row each, and a column "variable". It is in the library of a long
        frame that was the history, and else in pandas.
        """
        return _as_frame([self._columns(q)], self._source)

    def _columns(self, q: ArrayLike) -> dict[Any, Any]:
        import pandas as pd

        levels, (d, horizon, _) = read_levels("q", q).ravel(), self._paths.shape
        times, layout = pd.Index(self.index), self._past.layout
        columns = {"time" if times.name is None else times.name: times.repeat(d)}
        if d > 1:
            columns["variable"] = pd.Index(list(layout.names or range(d)) * horizon)
        quantiles = np.quantile(self._paths, levels, axis=2, method="inverted_cdf")
        pairs = zip(
            ["mean", *map(str, levels)], [self._paths.mean(axis=2), *quantiles], strict=True
        )
        return columns | {name: pd.Index(values.T.ravel()) for name, values in pairs}

    def plot(self, past: int | None = None) -> Figure:
        """A fan chart after the last `past` values, or four horizons. Needs the plot extra."""
        from ..plots import plot_fan

        length, horizon = self._past.values.shape[1], self._paths.shape[1]
        start = max(0, length - (4 * horizon if past is None else whole_number("past", past, 0)))
        times = self._past.times(start, length + horizon)
        times = times.to_timestamp() if hasattr(times, "to_timestamp") else times
        shown = self._past.values[:, start:]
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


class PanelForecast(Mapping[Any, Forecast]):
    """A `Forecast` for each series' id. Paths of the same number go together, so they may be added.

    Examples
    --------
    >>> walks = {name: rng.normal(size=100).cumsum() for name in ("a", "b")}
    >>> list(fr.fit_forecaster(walks, horizon=5, rng=0).forecast(walks, rng=0))
    ['a', 'b']
    """

    def __init__(self, panel: Panel, forecasts: Sequence[Forecast]) -> None:
        self._id_names, self._source = panel.id_names, panel.source
        self._forecasts = dict(zip(panel.parts, forecasts, strict=True))

    def __getitem__(self, key: Any) -> Forecast:
        return self._forecasts[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._forecasts)

    def __len__(self) -> int:
        return len(self._forecasts)

    def __repr__(self) -> str:
        horizon, size = next(iter(self.values())).paths.shape[:2]
        return f"<flatrank PanelForecast of {len(self)} series: {size} paths of {horizon} steps>"

    @property
    def paths(self) -> Floats:
        """(series, horizon, size), with a last axis for several variables."""
        return np.array([forecast.paths for forecast in self.values()])

    def to_frame(self, q: ArrayLike = (0.05, 0.5, 0.95)) -> Any:
        """As a `Forecast`'s, after a column of the ids."""
        import pandas as pd

        parts = []
        for key, forecast in self.items():
            columns, keys = forecast._columns(q), key if len(self._id_names) > 1 else [key]
            pairs, rows = zip(self._id_names, keys, strict=True), len(columns["mean"])
            parts.append(
                {name: pd.Index([at] * rows, tupleize_cols=False) for name, at in pairs} | columns
            )
        return _as_frame(parts, self._source)


def _as_frame(parts: list[dict[Any, Any]], source: Any) -> Any:
    import pandas as pd

    joined = zip(parts[0], zip(*(part.values() for part in parts), strict=True), strict=True)
    columns = {name: first.append(others) for name, (first, *others) in joined}
    return from_pandas(pd.DataFrame(columns), source)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Forecasts from many origins, scored against what came.

    Attributes
    ----------
    origins : index or array
        The time of each forecast's first step.
    scores : array (origins, horizon), with a last axis for several variables
        The fair CRPS, in the series' units. NaN where the series is missing.
    inside : bool array, shaped like scores
        Whether the value fell in the central interval.
    ids : list or None
        For several series, the id of each origin's.

    Examples
    --------
    >>> walk = rng.normal(size=300).cumsum()
    >>> fr.fit_forecaster(walk[:200], horizon=10, rng=0).backtest(walk, start=200).scores.shape
    (10, 10)
    """

    origins: Any
    scores: Floats
    inside: Any
    ids: list[Any] | None = None

    def __repr__(self) -> str:
        crps, coverage = (np.array2string(v, precision=3) for v in (self.crps, self.coverage))
        origins, horizon = self.scores.shape[:2]
        scores = f"CRPS {crps}, coverage {coverage}"
        return f"<flatrank Backtest of {origins} origins, {horizon} steps: {scores}>"

    @property
    def crps(self) -> Any:
        """The mean score, for each variable if there are several."""
        return self._mean(self.scores)

    @property
    def coverage(self) -> Any:
        """The share of values that were inside, for each variable if there are several."""
        return self._mean(self.inside)

    def _mean(self, values: Floats) -> Any:
        """Over the values that came; NaN for a variable that had none."""
        with np.errstate(invalid="ignore"):
            return np.nansum(values, axis=(0, 1)) / (~np.isnan(self.scores)).sum(axis=(0, 1))


def fair_crps(samples: Floats, observed: Floats) -> Floats:
    """For each entry of observed, from the draws along samples' last axis."""
    draws = samples.shape[-1]
    errors = np.sort(samples - observed[..., None])
    spread = errors @ (2 * np.arange(draws) - draws + 1) / (draws * (draws - 1))
    return np.abs(errors).mean(axis=-1) - spread
