"""Finding formulas that give a column: copies, sums and products, and bins of a number or date."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._core import Floats
from ..._data import ColumnType
from ..._distributions.table.formulas import DATE_PARTS, Bins, Formula, date_part
from ..._distributions.table.marginal import Marginal
from ..robust import some_rows
from ..rows import FEW_ROWS, Repeats
from .relations import EVIDENCE, FIRST_ROWS

MOST_NUMBERS = 40  # columns, among which sums and products are sought
SEARCHED_ROWS = 1000
NEARLY_ALL = 0.8  # of the rows, in which a sum or a product must hold
LEAST_COPIES = 0.02  # likewise for a copy
FINE = 10  # steps, which a column's spread must exceed for a match to be no chance


def find_formulas(
    y: Floats,
    marginals: Sequence[Marginal],
    forms: Sequence[ColumnType],
    repeats: Repeats,
    rng: np.random.Generator,
) -> dict[int, Formula | Bins]:
    """For each column that has one. None depends on itself, by way of others."""
    found: dict[int, Formula | Bins] = {}
    numbers = [j for j, marginal in enumerate(marginals) if marginal.numbers]
    times = [j for j in numbers if forms[j].kind == "time"]
    for column in (j for j, marginal in enumerate(marginals) if marginal.sizes and j not in times):
        options = [(source, part) for source in times for part in DATE_PARTS]
        if marginals[column].numeric < 0 and len(numbers) <= 10 * MOST_NUMBERS:
            options += [(source, "") for source in numbers if source not in found]
        matches = (_find_bins(y, column, j, part, forms[j].tick, repeats) for j, part in options)
        if column not in {j for each in found.values() for j in each.terms} and (
            bins := next(filter(None, matches), None)
        ):
            found[column] = bins
    terms = [j for j, marginal in enumerate(marginals) if marginal.sizes and j not in found]
    terms = [
        j
        for j in terms
        if forms[j].kind != "label" and (marginals[j].numbers or marginals[j].numeric < 0)
    ]
    terms = [j for j in terms if 1e-100 < np.nanmax(np.abs(y[j])) < 1e100]  # for their squares
    some = some_rows(y, rng, SEARCHED_ROWS)
    while 1 < len(terms) <= MOST_NUMBERS:
        fits = [
            (*fit, column)
            for column in terms
            if marginals[column].numbers and column not in found
            for free in [[j for j in terms if not _depends(j, column, found)]]
            for is_product in (False, True)
            if (fit := _fit_formula(some, column, free, marginals[column], is_product=is_product))
        ]
        if not fits:
            break
        _, formula, column = max(fits, key=lambda fit: (fit[0], fit[2]))
        found[column] = formula
    return found


def _depends(column: int, on: int, formulas: dict[int, Formula | Bins]) -> bool:
    terms = formulas[column].terms if column in formulas else ()
    return column == on or any(_depends(term, on, formulas) for term in terms)


def find_copy(y: Floats, column: int, marginal: Marginal, sources: list[int]) -> Formula | None:
    """The source that it most often equals, if that is far more often than it nearly does."""
    own = np.where(marginal.states(y[column]) == marginal.numeric, y[column], np.nan)
    equal = [np.count_nonzero(own == y[source]) for source in sources]
    if not equal or max(equal) < max(10, LEAST_COPIES * len(own)):
        return None
    source = sources[int(np.argmax(equal))]
    differences = own - y[source]
    counts = np.unique(differences[np.abs(differences) > 0].astype(np.float32), return_counts=True)[
        1
    ]
    by_chance = max(
        counts.max(initial=0), np.count_nonzero(own == np.roll(y[source], len(own) // 2))
    )
    return Formula((source,), np.ones(1), 0.0, False, 0.0) if max(equal) > 3 * by_chance else None


def _find_bins(
    y: Floats, column: int, source: int, part: str, tick: float, repeats: Repeats
) -> Bins | None:
    present = ~np.isnan(y[column] + y[source])
    keys, values = y[source, present], y[column, present]
    few = values[:FIRST_ROWS][keys[:FIRST_ROWS].argsort()]
    if len(keys) < FEW_ROWS or (
        not part and np.count_nonzero(np.diff(few)) > 2 * len(np.unique(few))
    ):
        return None
    keys, firsts, places = np.unique(date_part(keys * tick, part) if part else keys, True, True)
    table = values[firsts]
    ends = np.flatnonzero(np.diff(table))
    if (table[places] != values).any():
        return None
    # One person's rows agree anyway, and their own values must not be stored.
    values = y[column, present & repeats.are_first(y[column], y[source])]
    shares = np.unique(values, return_counts=True)[1] / len(values)
    surprise = -(len(values) - len(ends)) * math.log(shares @ shares) - len(ends) * math.log(
        len(keys)
    )
    if surprise < EVIDENCE:
        return None
    if part == "year" and np.ptp(table - keys) == 0:  # also for a year just past the data
        years = np.arange(keys[0] - 100, keys[-1] + 100)
        return Bins(source, part, tick, years[1:] - 0.5, years + table[0] - keys[0])
    # Between clusters there is no threshold, and the label is better drawn first.
    before, after = (
        keys[ends] - keys[(ends - 10).clip(0)],
        keys[(ends + 11).clip(max=len(keys) - 1)] - keys[ends + 1],
    )
    if not part and (np.diff(keys)[ends] > np.minimum(before, after)).any():
        return None
    return Bins(source, part, tick, (keys[ends] + keys[ends + 1]) / 2, table[np.append(ends, -1)])


def _fit_formula(
    y: Floats, column: int, terms: list[int], marginal: Marginal, *, is_product: bool
) -> tuple[tuple[float, ...], Formula] | None:
    """By trimmed least squares, dropping terms that add nothing. Also gives its rank among rivals.

    Of a product's three forms, the true one holds most often, and its errors fill its own step.
    """
    assert marginal.numbers is not None
    step = marginal.grid.step if marginal.grid else 1.0 * marginal.numbers.column.rounded
    y = y[:, marginal.states(y[column]) == marginal.numeric]
    with np.errstate(all="ignore"):
        scaled = np.log(y) if is_product else y
    terms = [j for j in terms if j != column and np.isfinite(scaled[j]).sum() > y.shape[1] / 2]
    rows = np.isfinite(scaled[[column, *terms]]).all(axis=0)
    if not terms or rows.sum() < FEW_ROWS + 2 * len(terms) or y[column].std() < FINE * step:
        return None
    own, target, design = y[column, rows], scaled[column, rows], scaled[terms][:, rows]
    room = (step / 2 + 1e-9 * np.median(np.abs(own))) / (own if is_product else np.ones(len(own)))
    slopes, _, errors = _trimmed_fit(design, target, room)
    if (error := np.median(errors)) > 1:
        return None
    needed = np.ones(len(terms), bool)
    for place in np.argsort(np.abs(slopes) * design.std(axis=1)):  # backward elimination
        needed[place] = False
        needed[place] = np.median(_trimmed_fit(design[needed], target, room)[2]) > max(
            1.5 * error, 0.6
        )
    if not needed.any():
        return None
    design, kept = design[needed], tuple(np.compress(needed, terms).tolist())
    slopes = _trimmed_fit(design, target, room)[0]
    options = []
    for decimals in (1, 2, 4, 12):  # round numbers win a tie
        simple = slopes.round(decimals)
        offset = _trimmed_fit(design[:0], target - simple @ design, room)[1]
        factor = math.exp(min(offset, 700)) if is_product else offset
        for rounded in (round(factor), float(f"{factor:.3g}"), factor):
            if rounded > 0 or not is_product:
                constant = math.log(rounded) if is_product else float(rounded)
                options.append(Formula(kept, simple, constant, is_product, step))
    formula = max(options, key=lambda each: each.holds(y[:, rows], column).sum())
    holds = formula.holds(y[:, rows], column)
    is_copy = len(kept) == 1 and formula.slopes[0] == 1 and not formula.offset
    if holds.mean() < NEARLY_ALL or is_copy or len(np.unique(own[holds])) < FEW_ROWS + len(kept):
        return None
    filled = np.abs(formula.of(y[:, rows]) - own)[holds].max() / (step or math.inf)
    return (
        round(holds.mean(), 2),
        round(filled, 1),
        -int(np.sum(formula.slopes < 0)),
    ), formula


def _trimmed_fit(design: Floats, target: Floats, room: Floats) -> tuple[Floats, float, Floats]:
    """Slopes, offset and absolute errors in units of `room`, by concentration steps."""
    centres, scales = np.median(design, axis=1), design.std(axis=1).clip(1e-300)
    terms = np.vstack([(design - centres[:, None]) / scales[:, None], np.ones(len(target))]) / room
    kept, middle = np.ones(len(target), bool), np.median(target)
    for _ in range(6):
        weights = np.linalg.lstsq(terms[:, kept].T, ((target - middle) / room)[kept])[0]
        errors = np.abs(weights @ terms - (target - middle) / room)
        kept = errors <= max(np.quantile(errors, 0.7), 1.2)
    slopes = weights[:-1] / scales
    return slopes, float(middle + weights[-1] - slopes @ centres), errors
