"""One column of noise, cut into cells that are fine where the outputs are extreme."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..._core import Floats, special
from .points import LEAST_TAIL, REACH, Run, tail_shares

PARTS = 8  # of a cell that is split; even, so that no middle is at a pole such as 1 / z's


def cell_points(run: Run, cells: int, rounds: int) -> tuple[Floats, Floats]:
    """The outputs (d, rows, points) at the cells' middles, and their masses (rows, points).

    The first cells are fine in the noise's tails. An output's tails may lie elsewhere, so each
    round splits the cells that hold the largest part of the probability beyond them.
    """
    edges = _first_edges(cells)[None]
    first = np.array([edges[:, :-1], edges[:, 1:], _masses(edges)])  # lower, upper and mass
    values = run(first[None, :2].mean(axis=1))
    table, count = np.broadcast_to(first, (3, *values.shape[1:])), cells // 64
    for _ in range(rounds):
        coarseness = table[2] / (tail_shares(values, table[2]).min(axis=(0, 1)) + LEAST_TAIL)
        chosen = coarseness.argpartition(-count)[None, :, -count:]
        lower, upper = np.take_along_axis(table[:2], chosen, 2)
        edges = np.linspace(lower, upper, PARTS + 1, axis=2)
        parts = np.array([edges[..., :-1], edges[..., 1:], _masses(edges)])
        outputs = run(parts[:2].mean(axis=0).reshape(1, len(edges), -1))
        table = _replaced(table, chosen, parts)
        values = _replaced(values, chosen, outputs.reshape(-1, *parts.shape[1:]))
    return values, table[2] / table[2].sum(axis=1, keepdims=True)


@cache
def _first_edges(cells: int) -> Floats:
    """In normal scores, symmetric about 0. Their density is half normal and half uniform."""
    z = np.linspace(0, REACH, 2**14)
    passed = special.erf(z / np.sqrt(2)) + z / REACH
    upper = np.interp(np.linspace(0, passed[-1], cells // 2 + 1), passed, z)
    return np.append(-upper[:0:-1], upper)


def _masses(edges: Floats) -> Floats:
    """From the nearer tail, which keeps their digits. No cell straddles 0."""
    return np.abs(np.diff(special.ndtr(-np.abs(edges))))


def _replaced(old: Floats, chosen: NDArray[np.intp], parts: Floats) -> Floats:
    """Of a split cell's parts (..., chosen, PARTS), one takes its place and the rest come last."""
    new = np.concatenate([old, parts[..., 1:].reshape(*old.shape[:2], -1)], axis=2)
    np.put_along_axis(new, chosen, parts[..., 0], 2)
    return new
