"""Fitting a table's column on its own: its states, its numbers and its calendar effects."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._core import Floats, special
from ..._distributions.table.calendar_effects import CYCLES, CalendarEffects, calendar_places
from ..._distributions.table.marginal import Marginal
from ..._distributions.transforms.column import NormalScores
from ..._distributions.transforms.curve import Curve
from ..one_column import fit_normal_scores
from ..robust import mid_levels
from ..rows import Repeats
from ..transforms.grid import find_grid
from ..transforms.point_masses import Tally, tally_values

FEW_VALUES = 10  # a closed list of more numbers is better learned in its order
LIST_ROWS = 20  # for each value of a list, on average
FARTHEST_SCORE = 6.0
EXPECTED_DRAWS = 20_000


def fit_marginal(
    y: Floats,
    repeats: Repeats,
    bounds: tuple[float, float],
    rounded: bool | None,
    rng: np.random.Generator,
    *,
    labels: bool,
) -> Marginal:
    present, weights = ~np.isnan(y), repeats.counts
    if not present.any():
        return missing_or_not(y, weights)
    tally = tally_values(y[present], *repeats.take(present), rounded)
    count, is_state = len(tally.values), np.ones(len(tally.values), bool)
    if not labels and not (tally.is_atom.all() and count <= FEW_VALUES):
        is_state = tally.is_atom & np.isin(range(count), [0, count - 1]) & ~tally.is_atom.all()
        is_state |= (tally.counts > 1) & (rounded is not False and _is_a_list(tally))
        is_state |= np.count_nonzero(~is_state) == 1
    masses = [weights[~present].sum(), tally.weights[~is_state].sum(), *tally.weights[is_state]]
    marginal = _commonest_first(np.append([0, 0], tally.values[is_state]), np.array(masses))
    if is_state.all():
        return marginal
    inward = np.array([1, -1]) * tally.rounded
    lower, upper = np.where(is_state[[0, -1]], tally.values[[0, -1]] + inward, bounds).tolist()
    numbers = fit_normal_scores(tally.without(is_state), (lower, upper), rng)
    return replace(marginal, numbers=numbers, grid=find_grid(y, bounds, rounded))


def with_the_datas_spread(marginal: Marginal, y: Floats) -> Marginal:
    """A few values leave a column's tails in doubt, so its normal scores are stretched to suit."""
    if (numbers := marginal.numbers) is None or numbers.column.atoms:
        return marginal
    seen = y[marginal.states(y) == marginal.numeric]
    unit, factors = np.ptp(seen) or 1, np.geomspace(0.6, 1.3, 30)
    draws = numbers.decode(np.outer(factors, special.ndtri(mid_levels(400))))
    spreads = ((draws - seen[0]) / unit).std(axis=1)
    factor = factors[np.abs(spreads - ((seen - seen[0]) / unit).std(ddof=1)).argmin()]
    curve = Curve(numbers.curve.inputs / factor, numbers.curve.values)
    return replace(marginal, numbers=replace(numbers, curve=curve))


def _is_a_list(tally: Tally) -> bool:
    """Whether it has a few values that are unevenly spaced or common, as a menu's prices are."""
    counts, gaps = tally.counts[tally.counts > 1], np.diff(tally.values[tally.counts > 1])
    if not 0 < LIST_ROWS * len(gaps) < counts.sum() > 0.995 * tally.counts.sum():
        return False
    return bool(
        np.mean(gaps < 1.5 * gaps.min()) < 0.5 or np.median(np.abs(np.diff(np.log(counts)))) > 1
    )


def missing_or_not(y: Floats, weights: Floats) -> Marginal:
    """A marginal that says only whether there is a number."""
    return _commonest_first(np.zeros(2), np.bincount(~np.isnan(y), weights, 2).astype(np.float64))


def _commonest_first(values: Floats, masses: Floats) -> Marginal:
    """From the missing state, the numeric one and then the others."""
    order = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)].tolist()
    missing, numeric = (order.index(state) if masses[state] else -1 for state in (0, 1))
    shares = masses[order] / masses[order].sum()
    return Marginal(values[order], shares, missing, numeric, None, FARTHEST_SCORE)


def fit_calendar_effects(
    ticks: Floats, weights: Floats, tick: float, smooth: NormalScores, rng: np.random.Generator
) -> CalendarEffects | None:
    """A cycle gets factors only if a chi-square test rejects the density without them."""
    draws, factors = calendar_places(smooth.decode(rng.standard_normal(EXPECTED_DRAWS)) * tick), []
    rows, so_far = weights.sum() ** 2 / (weights @ weights), np.ones(EXPECTED_DRAWS)
    for size, seen, drawn in zip(
        CYCLES.values(), calendar_places(ticks * tick), draws, strict=True
    ):
        observed, expected = (
            np.bincount(seen, weights, size),
            np.bincount(drawn, so_far, size) + 0.5,
        )
        observed, expected = observed / observed.sum(), expected / expected.sum()
        misfit = ((observed - expected) ** 2 / expected).sum() / (1 / rows + 1 / EXPECTED_DRAWS)
        factors.append(
            observed / expected if special.chdtrc(size - 1, misfit) < 1e-4 else np.ones(size)
        )
        so_far *= factors[-1][drawn]
    effects = CalendarEffects(tick, tuple(factors))
    return effects if effects.cycles else None
