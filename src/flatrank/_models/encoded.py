"""What the models from `fit` share: their networks work on encoded columns."""

from __future__ import annotations

import numpy as np

from .._core import Floats, Record
from .._data import Layout
from .._transforms import Encoding


def read_common(record: Record, outputs: int) -> tuple[Layout, Encoding, Floats]:
    """The layout, encoding and history."""
    layout = Layout.from_record(record["layout"])
    encoding = Encoding.from_record(record["encoding"], layout.dimensions, outputs)
    return layout, encoding, np.asarray(record["history"], np.float64).ravel()
