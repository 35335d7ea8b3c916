"""A monotone network, fitted to a sample's quantile function by least squares."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import Floats, special
from ..._engine import MLP, mid_ranks

FIRST_UNITS = 5
MAX_UNITS = 128
MAX_JUMPS = 64
STEEPNESS = 1.2  # times 1 / a unit's span: smooth together, yet mostly within its own span
TOLERANCE = 0.55  # times 1 / sqrt(n); the truth itself is typically 0.87 from the sample's cdf
FINEST_TOLERANCE = 5e-4


def fit_monotone_network(
    ordered: Floats, tail_share: float, noise: Any
) -> tuple[MLP, Floats, Floats]:
    """For sorted values: a tanh layer that rises with its noise, its theta, each round's error.

    Each unit is a soft step over one span of the noise. Spans are halved where the network's cdf
    is further from the sample's than sampling error explains, so smooth data get a few units and
    their noise is not learned. The outer tail_share on each side is left to the tails.
    Spans are laid out on a normal scale; noise is a continuous distribution, or None for that.
    """

    def as_noise(normal: Floats) -> Floats:
        return normal if noise is None else noise.ppf(special.ndtr(normal))

    n = len(ordered)
    if ordered[0] == ordered[-1]:
        return MLP([1, 1, 1]), np.array([1, 0, 1, ordered[0]]), np.zeros(1)
    ppf = special.ndtri if noise is None else noise.ppf
    ordered, jump_units, jump_ranks = _without_jumps(ordered, ppf)
    share = min(0.25, max(1 / n, tail_share / 2))
    reach = -special.ndtri(share)
    evenly = np.linspace(share, 1 - share, min(1000, 8 * math.isqrt(n)))
    levels = np.append(evenly, special.ndtr(np.linspace(-reach, reach, 41)))
    targets = np.unique(ordered[(levels * n).astype(int)])
    if len(targets) < 2:
        targets = ordered[[0, -1]]
    ranks = mid_ranks(ordered, targets)
    z = special.ndtri(ranks)
    # Errors are measured in probability, and count for more toward the tails.
    tolerance = max(TOLERANCE / math.sqrt(n), FINEST_TOLERANCE)
    emphasis = (4 * ranks * (1 - ranks)) ** -0.25
    # The density's window stops at jumps, or a small island between them would count for nothing.
    islands = np.searchsorted(jump_ranks / n, ranks)
    first = ranks[np.searchsorted(islands, islands)]
    last = ranks[np.searchsorted(islands, islands, "right") - 1]
    first, last = np.where(first < last, [first, last], ranks[[0, -1], None])
    low, high = np.clip([ranks - 2 * tolerance, ranks + 2 * tolerance], first, last)
    density = (high - low) / (np.interp(high, ranks, targets) - np.interp(low, ranks, targets))

    knots = np.linspace(-1.3 * reach, 1.3 * reach, FIRST_UNITS + 1)
    grid = np.sort(np.concatenate([z, (z[1:] + z[:-1]) / 2, [z[0] - 0.5, z[-1] + 0.5]]))
    tried = []
    while True:
        steepness = STEEPNESS / np.diff(as_noise(knots))
        offsets = -steepness * as_noise((knots[1:] + knots[:-1]) / 2)
        hidden = np.tanh(np.outer(as_noise(z), steepness) + offsets)
        heights, bias = _fit_heights(hidden, targets, density * emphasis)
        outputs = np.tanh(np.outer(as_noise(grid), steepness) + offsets) @ heights + bias
        errors = np.abs(np.interp(targets, outputs, special.ndtr(grid)) - ranks) * emphasis
        tried.append((errors.max(), np.array([steepness, offsets, heights]), bias))
        # Split the spans that the worst errors lie in, and the units that reach into them.
        # A shape that needs many units is limited by bias, not noise, so it is held closer.
        allowed = tolerance * max(0.6, (FIRST_UNITS / len(heights)) ** 0.25)
        worst = np.flatnonzero(errors > max(allowed, 0.7 * errors.max()))
        spans = np.clip(np.searchsorted(knots, z[worst]) - 1, 0, len(heights) - 1)
        reaching = ((1 - hidden[worst] ** 2) * steepness * heights).argmax(axis=1)
        split = np.union1d(spans, reaching)
        split = split[np.diff(special.ndtr(knots))[split] > tolerance / 8]
        if not len(split) or len(heights) >= MAX_UNITS:
            break
        knots = np.union1d(knots, (knots[split] + knots[split + 1]) / 2)
    _, units, bias = min(tried, key=lambda attempt: attempt[0])
    units = np.hstack([units[:, units[2] > 0], jump_units])
    theta, history = np.append(units, bias + jump_units[2].sum()), [error for error, *_ in tried]
    return MLP([1, units.shape[1], 1]), theta, np.array(history)


def _without_jumps(ordered: Floats, ppf: Callable[[Floats], Floats]) -> tuple[Floats, Floats, Any]:
    """The values with their empty stretches removed, steep units that put those back, and how many
    values lie below each.

    A spacing is empty if it exceeds the six on either side by more than chance gives to one sample
    in a hundred. The units are (steepness, offset, height) rows.
    """
    n, distinct = len(ordered), ordered[np.append(True, ordered[1:] > ordered[:-1])]
    spacings = np.diff(distinct)[6:-6]
    wide = np.flatnonzero(
        spacings > (1 - (100 * n) ** (-1 / 12)) * (distinct[13:] - distinct[:-13])
    )
    wide = np.sort(wide[np.argsort(spacings[wide])[-MAX_JUMPS:]])
    below = np.searchsorted(ordered, distinct[wide + 7])
    closed = ordered - np.repeat(np.append(0, spacings[wide].cumsum()), np.diff([0, *below, n]))
    centres = ppf(below / n)
    steepness = 2.5 / (ppf((below + 1) / n) - centres)  # the step takes about one value's share
    units = np.array([steepness, -steepness * centres, spacings[wide] / 2])
    return np.maximum.accumulate(closed), units, below


def _fit_heights(hidden: Floats, targets: Floats, weights: Floats) -> tuple[Floats, float]:
    """Weighted least squares for heights of at least 0, and a bias."""
    from scipy.optimize import nnls

    shares = weights**2 / (weights**2).sum()
    mean_hidden, mean_target = shares @ hidden, shares @ targets
    design = (hidden - mean_hidden) * weights[:, None]
    heights = nnls(design, (targets - mean_target) * weights, maxiter=100 * hidden.shape[1])[0]
    return heights, mean_target - mean_hidden @ heights
