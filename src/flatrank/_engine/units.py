"""A network's fixed units, which keep its parameters near 1 whatever the data's units are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._backends import Backend
from .._core import Array, Floats, column_scale

UNIT_ROWS = 2**16  # enough for a centre and a spread


class Units(NamedTuple):
    """y = y_centres + y_scales * layers([(x - x_centres) / x_scales, noise])"""

    y_centres: tuple[float, ...]
    y_scales: tuple[float, ...]
    x_centres: tuple[float, ...] = ()
    x_scales: tuple[float, ...] = ()

    def columns(self, backend: Backend, dtype: DTypeLike) -> list[Array]:
        """The four, each (columns, 1)."""
        return [backend.asarray(np.array(own, float).reshape(-1, 1), dtype) for own in self]


def units_of(y: Floats, x: Floats | None, output_activation: str) -> Units:
    """For y (d, n) and x (features, n). A bounded output keeps its bounds."""
    centres, scales = centres_and_scales(y)
    if output_activation == "identity":  # a constant column stays so, whatever theta is
        pairs = zip(scales, np.ptp(y, axis=1), strict=True)
        scales = tuple(scale if spread else 1e-12 * scale for scale, spread in pairs)
    else:
        if output_activation in ("tanh", "sigmoid"):
            scales = (1.0,) * len(y)
        else:
            scales = tuple(max(abs(c), s) for c, s in zip(centres, scales, strict=True))
        centres = (0.0,) * len(y)
    return Units(centres, scales, *(() if x is None else centres_and_scales(x)))


def centres_and_scales(columns: Floats) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Medians and robust scales. The scale of a flag that is rarely set is its jump."""
    centres, scales = [], []
    for column in columns:
        centres.append(centre := float(np.median(column)))
        others = np.abs(column[column != centre] - centre)
        if 0 < len(others) < len(column) / 2:
            scales.append(float(np.median(others)))
        else:
            scales.append(column_scale(np, column) or abs(centre) or 1.0)
    return tuple(centres), tuple(scales)
