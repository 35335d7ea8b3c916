"""Pictures of a fit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import Floats, is_whole
from .._data import Layout
from .._engine import RankCheck
from .._plots import BAND, DATA, INK, MODEL, bulk_range, draw_histograms, draw_intervals, new_figure
from .transforms.column import rank_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_POINTS = 2000
SHOWN_COLUMNS = 8  # in pairs; of more, those whose ranks are least flat
NAMED_LEVELS = 8


def plot_model(
    layout: Layout,
    observed: Floats,
    by_row: Floats,
    check: RankCheck,
    history: Floats,
    conditional: bool,
    means: Floats | None,
) -> Figure:
    """observed is (d, n), and by_row (d, n, draws). `means` are expected and actual values."""
    in_pairs = layout.dimensions > 2 or (layout.mixed and layout.dimensions == 2)
    figure = new_figure(17, 8.5) if in_pairs else new_figure(9, 6)
    summary: Any = figure
    if in_pairs:
        summary, pairs = np.ravel(figure.subfigures(1, 2, squeeze=False, width_ratios=(4, 5)))
    (fit, qq), (ranks, loss) = summary.subplots(2, 2)
    missing = _place_of_missing(observed)[:, None]
    observed = np.where(np.isnan(observed), missing, observed)
    by_row = np.where(np.isnan(by_row), missing[:, None], by_row)
    draws = by_row.reshape(len(by_row), -1)
    if in_pairs:
        _draw_correlations(fit, observed, draws)
        _draw_pairs(pairs, layout, observed, draws, check, missing[:, 0])
    elif means is not None:
        _draw_means(fit, *means)
        fit.set_ylabel(f"actual mean of {layout.label(0)}", parse_math=False)
    elif conditional:
        draw_intervals(fit, observed[0], by_row[0])
        fit.set_ylabel(layout.label(0), parse_math=False)
    elif layout.dimensions == 1:
        draw_histograms(fit, observed[0], draws[0])
        fit.set(title="Fit against data", ylabel="density")
        fit.legend(frameon=False)
        fit.set_xlabel(layout.label(0), parse_math=False)
    else:
        _draw_scatter(fit, observed, draws)
        fit.set_xlabel(layout.label(0), parse_math=False)
        fit.set_ylabel(layout.label(1), parse_math=False)
    _draw_qq(qq, layout, observed, draws)
    draw_ranks(ranks, check)
    draw_loss(loss, history)
    return figure


def _place_of_missing(observed: Floats) -> Floats:
    """A little below each column's values."""
    least, most = (np.nan_to_num(keep.reduce(observed, 1)) for keep in (np.fmin, np.fmax))
    whole = [is_whole(np.nan_to_num(row)) for row in observed]
    return np.where(whole, least - 1 - (most - least) // 8, least - (most - least) / 8)


def _draw_means(axes: Axes, expected: Floats, actual: Floats) -> None:
    bins = np.array_split(expected.argsort(), min(10, len(expected)))
    across, up = ([values[rows].mean() for rows in bins] for values in (expected, actual))
    errors = [1.96 * actual[rows].std() / math.sqrt(len(rows)) for rows in bins]
    axes.axline((across[0], across[0]), slope=1, color=DATA, zorder=0)
    axes.errorbar(across, up, errors, fmt="o", color=MODEL, label="a tenth of the rows, 95%")
    axes.set(title="Actual against expected", xlabel="expected mean")
    axes.legend(frameon=False)


def _draw_correlations(axes: Axes, observed: Floats, draws: Floats) -> None:
    def correlations(columns: Floats) -> Floats:
        scores = rank_scores(columns[:, :: 1 + columns.shape[1] // 10_000])
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.corrcoef(scores))[np.triu_indices(len(scores), 1)]

    axes.axline((0, 0), slope=1, color=DATA, zorder=0)
    axes.plot(correlations(draws), correlations(observed), ".", color=MODEL, label="a pair")
    axes.set(title="Fit of correlations", xlabel="model's", ylabel="data's")
    axes.legend(frameon=False)


def _draw_pairs(
    figure: Any, layout: Layout, observed: Floats, draws: Floats, check: RankCheck, missing: Floats
) -> None:
    """Each column's histograms, and below those each pair's scatter."""
    shown = np.sort(np.argsort(-check.counts[: len(observed)].var(axis=1))[:SHOWN_COLUMNS]).tolist()
    rng, count = np.random.default_rng(0), min(observed.shape[1], SHOWN_POINTS // 4)
    points = [rows[:, rng.permutation(rows.shape[1])[:count]] for rows in (observed, draws)]
    for column in shown:  # whole numbers are spread over their cells
        if is_whole(observed[column]):
            for rows in points:
                rows[column] += rng.uniform(-0.3, 0.3, rows.shape[1])
    grid = figure.subplots(len(shown), len(shown), sharex="col")
    for (row, place), axes in np.ndenumerate(grid):
        across, up = shown[place], shown[row]
        axes.tick_params(labelsize="x-small", labelleft=place == 0 < row, left=place == 0 < row)
        if place > row:
            axes.remove()
        elif place == row:
            draw_histograms(axes, observed[across], draws[across])
        else:
            for rows, colour, name in zip(points, (INK, MODEL), ("data", "model"), strict=True):
                axes.plot(
                    *rows[[across, up]], ".", color=colour, markersize=2, alpha=0.5, label=name
                )
            _name_axis(axes, "y", layout, up, observed[up], missing[up], place == 0)
    for axes, column in zip(grid[-1], shown, strict=True):
        _name_axis(axes, "x", layout, column, observed[column], missing[column], True)
    figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="upper right", markerscale=6)


def _name_axis(
    axes: Any, side: str, layout: Layout, column: int, values: Floats, missing: float, named: bool
) -> None:
    axis, form, (low, high) = getattr(axes, f"{side}axis"), layout.form(column), bulk_range(values)
    names = {missing: "missing"} if (values == missing).any() else {}
    if form.kind == "label":
        low, high = values.min() - 0.6, values.max() + 0.6
        names |= dict(enumerate(map(str, form.levels))) if len(form.levels) <= NAMED_LEVELS else {}
    else:
        low = min(low, missing - (high - missing) / 20) if names else low
        ticks = axis.get_major_locator().tick_values(
            values[values != missing].min(initial=high), high
        )
        ticks = [tick for tick in ticks[1:-1][:: 1 + len(ticks) // 6] if tick > missing]
        names |= {tick: _tick_text(form, tick) for tick in ticks}
    slant = {"rotation": 45, "ha": "right"} if side == "x" else {}
    axis.set_ticks(list(names), [text[:12] for text in names.values()], parse_math=False, **slant)
    axes.set(**{f"{side}lim": (low, high)})
    axis.set_label_text(layout.label(column) if named else "", parse_math=False, fontsize="small")


def _tick_text(form: Any, tick: float) -> str:
    if form.kind == "time":
        return str(np.datetime64(int(tick * form.tick // 86400), "D"))
    return f"{tick * form.tick:g}" + " s" * (form.kind == "duration")


def _draw_scatter(axes: Axes, observed: Floats, draws: Floats) -> None:
    shown = observed[:2, :: 1 + observed.shape[1] // SHOWN_POINTS]
    axes.plot(*draws[:2, :SHOWN_POINTS], ".", color=MODEL, markersize=2, alpha=0.5, label="model")
    axes.plot(*shown, ".", color=INK, markersize=3, alpha=0.7, label="data")
    axes.set(title="Fit against data", xlim=bulk_range(shown[0]), ylim=bulk_range(shown[1]))
    axes.legend(frameon=False, markerscale=3)


def _draw_qq(axes: Axes, layout: Layout, observed: Floats, draws: Floats) -> None:
    count = min(observed.shape[1], 200)
    levels = (np.arange(count) + 0.5) / count
    lines = []
    for data, model in zip(observed, draws, strict=True):
        pair = np.array([np.quantile(model, levels), np.quantile(data, levels)])
        if layout.dimensions > 1:
            pair = (pair - np.median(pair[1])) / (pair[1].std() or 1)
        lines += axes.plot(*pair, ".", markersize=4, color=MODEL if len(draws) == 1 else None)
    middle = float(np.median(pair))
    axes.axline((middle, middle), slope=1, color=DATA, zorder=0)
    units = "" if layout.dimensions == 1 else ", standardised"
    axes.set(title="Q-Q", xlabel=f"model's quantiles{units}", ylabel=f"data's quantiles{units}")
    if 1 < layout.dimensions <= 10:
        legend = axes.legend(lines, ["name"] * len(lines), frameon=False, fontsize="small")
        for index, text in enumerate(legend.get_texts()):
            text.set(text=layout.label(index), parse_math=False)
    elif layout.dimensions > 10:
        axes.legend(lines[:1], ["a colour for each column"], frameon=False, fontsize="small")


def draw_ranks(axes: Axes, check: RankCheck) -> None:
    histograms = np.atleast_2d(check.counts)
    worst = histograms[histograms.var(axis=1).argmax()]
    axes.bar(np.arange(len(worst)), worst, color=DATA)
    axes.axhspan(*check.band, color=BAND, alpha=0.12, linewidth=0, label="95% band")
    axes.axhline(worst.mean(), color=BAND, linewidth=1)
    which = "" if len(histograms) == 1 else f", least flat of {len(histograms)}"
    axes.set(
        title=f"Ranks{which} (p = {check.pvalue:.2g})",
        xlabel=f"rank among {len(worst) - 1} draws",
        ylabel="observations",
        ylim=(0, 1.25 * max(worst.max(), check.band[1])),
    )
    if len(histograms) > 1 and check.names:
        axes.set_ylabel(check.names[histograms.var(axis=1).argmax()], parse_math=False)
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False, loc="upper right")


def draw_loss(axes: Axes, history: Floats) -> None:
    axes.plot(np.arange(1, len(history) + 1), history, color=MODEL, linewidth=0.8)
    if len(history) and 0 < 10 * history.min() < history.max():
        axes.set_yscale("log")
    axes.set(title="Training", xlabel="step", ylabel="loss")


def plot_fan(layout: Layout, times: Any, past_times: Any, past: Floats, paths: Floats) -> Figure:
    """past is (d, length) and paths (d, horizon, size)."""
    figure = new_figure(9, 1 + 2.5 * len(paths))
    panels = figure.subplots(len(paths), squeeze=False, sharex=True)
    for index, axes in enumerate(panels[:, 0]):
        axes.plot(past_times, past[index], color=INK, linewidth=1, label="history")
        for level in (0.9, 0.5):
            low, high = np.quantile(paths[index], [0.5 - level / 2, 0.5 + level / 2], axis=1)
            style: Any = {"color": MODEL, "alpha": 0.65 - level / 2, "linewidth": 0}
            axes.fill_between(times, low, high, label=f"{level:.0%}", **style)
        axes.plot(times, np.median(paths[index], axis=1), color=MODEL, label="median")
        axes.set_ylabel(layout.label(index), parse_math=False)
    panels[0, 0].legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    figure.autofmt_xdate()
    return figure
