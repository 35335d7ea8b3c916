"""A model in words: what was found in the data, and which inputs matter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from .._backends import CPU
from .._core import Floats
from .._data import Inputs, Layout, Schema
from .._engine import mid_ranks
from .base import Distribution

LISTED = 5  # names or values in a phrase
SHUFFLED_VALUES = 2**24  # of x, over all its inputs' turns
NEGLIGIBLE = 0.02  # an input's importance
REPR_INPUTS = 40  # with more, finding their importance takes too long for a repr


class Text(str):
    """It shows as it prints."""

    def __repr__(self) -> str:
        return str(self)


def listed(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:LISTED]) + f" and {len(texts) - LISTED} more" * (len(texts) > LISTED)


def percent(share: float) -> str:
    return f"{100 * share:.{2 if share < 0.99 else 4}g}%"


def support_phrases(lower: float, upper: float, rounded: bool) -> list[str]:
    bounds = (("at least", lower), ("at most", upper))
    phrases = [f"{side} {end:.12g}" for side, end in bounds if math.isfinite(end)]
    return ["whole numbers"] * rounded + phrases


def atom_phrases(atoms: Sequence[float] | Floats, shares: Floats | None = None) -> list[str]:
    texts = [f"{atom:.12g}" for atom in atoms]
    if shares is not None:
        texts = [f"{texts[at]} ({percent(shares[at])})" for at in np.argsort(-shares)]
    return [f"point mass{'es' * (len(texts) > 1)} at {listed(texts)}"] if texts else []


def model_repr(layout: Layout, inputs: Schema | Inputs | None, distribution: Distribution) -> str:
    text = f"{distribution.kind} model of {listed(layout.labels)}"
    if inputs is not None:
        ranked = importances(inputs, distribution) if len(inputs.widths) <= REPR_INPUTS else []
        leading = [name for name, value in ranked[:3] if value > NEGLIGIBLE]
        text += f" given {len(inputs.widths)} input{'s' * (len(inputs.widths) > 1)}"
        text += f" (most of all {', '.join(leading)})" * (len(ranked) > 1 and bool(leading))
    if layout.dimensions == 1 and (phrases := distribution.findings(layout)[0]):
        text += f": {', '.join(phrases)}"
    return f"<flatrank {text}>"


def model_summary(
    layout: Layout,
    inputs: Schema | Inputs | None,
    distribution: Distribution,
    reason: str,
    more: list[str],
) -> Text:
    lines = [f"A {distribution.kind} model, since {reason}.", ""]
    lines += phrase_table(layout.labels, [each + more for each in distribution.findings(layout)])
    if inputs is not None and (ranked := importances(inputs, distribution)):
        used = [pair for pair in ranked if pair[1] > NEGLIGIBLE]
        lines += ["", "Importance of the inputs, from 0 (ignored) to 1 (decides a draw alone):"]
        lines += phrase_table([name for name, _ in used], [[f"{value:.2f}"] for _, value in used])
        if unused := [name for name, _ in ranked[len(used) :]]:
            lines.append(f"Little or none: {listed(unused)}")
    elif inputs is not None:
        lines += ["", f"Inputs: {listed(inputs.labels)}"]
    return Text("\n".join(lines))


def phrase_table(names: list[str], phrases: list[list[str]]) -> list[str]:
    width = max(map(len, names), default=0)
    pairs = zip(names, phrases, strict=True)
    return [f"{name:{width}}  {'; '.join(texts) or 'any number'}" for name, texts in pairs]


def importances(inputs: Schema | Inputs, distribution: Distribution) -> list[tuple[str, float]]:
    """Permutation importance, the greatest first; none if x's spread is not known.

    It is how far a draw's rank moves when one input is shuffled and the noise is kept, as a share
    of the distance between independent ranks. Of several columns, the one that moves most counts.
    """
    rng, starts = np.random.default_rng(0), np.cumsum([0, *inputs.widths])
    rows = int(np.clip(SHUFFLED_VALUES // (starts[-1] * len(inputs.widths)), 8, 500))
    if (x := distribution.example_x(rows, rng)) is None:
        return []

    def draws(x: Floats) -> Floats:
        values = distribution.draw(CPU, x, 4, np.random.default_rng(1))
        return np.nan_to_num(values, nan=-math.inf).reshape(len(values), -1)

    usual = draws(x)

    def ranks(values: Floats) -> Floats:
        pairs = zip(np.sort(usual), values, strict=True)
        return np.array([mid_ranks(ordered, column) for ordered, column in pairs])

    before, changes = ranks(usual), []
    apart = np.abs(before - rng.permuted(before, axis=1)).mean(axis=1).clip(1e-9)
    for start, stop in pairwise(starts):
        shuffled = x.copy()
        shuffled[start:stop] = np.roll(x[start:stop], 1, axis=1)
        changes.append(min((np.abs(ranks(draws(shuffled)) - before).mean(axis=1) / apart).max(), 1))
    return sorted(zip(inputs.labels, changes, strict=True), key=lambda pair: -pair[1])
