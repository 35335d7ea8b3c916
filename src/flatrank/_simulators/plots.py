"""The data against a simulator's draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import Floats
from .._plots import DATA, INK, MODEL, draw_histograms, draw_intervals, new_figure
from .result import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_COLUMNS = 6


def plot_fit(picture: Picture, pvalue: float) -> Figure:
    """A row of panels for each column: histograms, quantiles, and the rows given x or in time."""
    labels, observed, runs, kind = picture
    shown, panels = min(len(labels), SHOWN_COLUMNS), 2 if kind == "rows" else 3
    figure = new_figure(4.2 * panels, 0.4 + 3 * shown)
    figure.suptitle(f"The simulator at its estimate (p = {pvalue:.2g})")
    grid = figure.subplots(shown, panels, squeeze=False)
    for (fit, qq, *rest), label, data, draws in zip(
        grid, labels, observed, runs.swapaxes(0, 1), strict=False
    ):
        draw_histograms(fit, data, draws.ravel())
        fit.set_xlabel(label, parse_math=False)
        fit.set(ylabel="density")
        fit.legend(frameon=False)
        _draw_quantiles(qq, data, draws.ravel())
        if kind == "given x":
            draw_intervals(rest[0], data, draws.T)
        elif kind == "series":
            rest[0].plot(draws[0], color=MODEL, linewidth=0.7, alpha=0.7, label="a simulated run")
            rest[0].plot(data, color=INK, linewidth=0.7, label="data")
            rest[0].set(xlabel="step")
            rest[0].legend(frameon=False)
    return figure


def _draw_quantiles(axes: Any, data: Floats, draws: Floats) -> None:
    count = min(len(data), 200)
    model, seen = (np.quantile(own, (np.arange(count) + 0.5) / count) for own in (draws, data))
    axes.axline((np.median(seen),) * 2, slope=1, color=DATA, zorder=0)
    axes.plot(model, seen, ".", color=MODEL, markersize=4)
    axes.set(xlabel="model's quantiles", ylabel="data's quantiles")
