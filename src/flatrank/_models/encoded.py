"""What the models from `fit` share: their networks work on encoded columns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import Floats, Record
from .._data import Layout
from .._transforms import Encoding
from .model import check_directions


def encoded_views(encoding: Encoding, rng: np.random.Generator) -> Callable[[Floats], Floats]:
    onto = check_directions(len(encoding.free), rng)
    if len(encoding.free) == 1:
        return lambda columns: columns
    return lambda columns: np.vstack(
        [columns, onto @ encoding.whiten(encoding.encode(columns, rng))]
    )


def read_common(record: Record, outputs: int) -> tuple[Layout, Encoding, Floats]:
    """The layout, encoding and history."""
    layout = Layout.from_record(record["layout"])
    encoding = Encoding.from_record(record["encoding"], layout.dimensions, outputs)
    return layout, encoding, np.asarray(record["history"], np.float64).ravel()
