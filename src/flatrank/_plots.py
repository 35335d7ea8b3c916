"""What the pictures share. The only module that imports Matplotlib."""

from __future__ import annotations

import numpy as np

from ._core import Floats, is_whole

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plots need Matplotlib: install flatrank's `plot` extra") from error

__all__ = [
    "BAND",
    "DATA",
    "INK",
    "MODEL",
    "bulk_range",
    "draw_histograms",
    "draw_intervals",
    "new_figure",
]

DATA, MODEL, BAND, INK = "#9aa5b1", "#c2410c", "#2563eb", "#334155"


def new_figure(width: float, height: float) -> Figure:
    return pyplot.figure(figsize=(width, height), layout="constrained")


def bulk_range(values: Floats) -> tuple[float, float]:
    """The values' range, but for a heavy tail or outliers."""
    low, high = np.quantile(values, [0.05, 0.95])
    reach = (high - low) or np.ptp(values) or max(1, abs(low))
    low, high = max(values.min(), low - reach / 2), min(values.max(), high + reach / 2)
    return low - 0.08 * reach, high + 0.08 * reach


def draw_histograms(axes: Axes, observed: Floats, draws: Floats) -> None:
    low, high = bulk_range(observed)
    bins = int(np.clip(2 * np.sqrt(len(observed)), 10, 80))
    edges = np.linspace(low, high, bins + 1)
    if is_whole(draws) and high - low < 1e6:
        step = np.ceil((high - low) / bins)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    data, model = (np.histogram(v, edges)[0] / len(v) / np.diff(edges) for v in (observed, draws))
    axes.stairs(data, edges, fill=True, color=DATA, label="data")
    axes.stairs(model, edges, color=MODEL, linewidth=1.8, label="model")


def draw_intervals(axes: Axes, observed: Floats, draws: Floats) -> None:
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=1)
    axes.vlines(median, low, high, color=MODEL, alpha=0.25, label="90% interval")
    axes.plot(median, observed, ".", color=INK, markersize=3, label="data")
    axes.set(title="Fit against data", xlabel="model's median")
    axes.legend(frameon=False)
