"""A model's parts as plain values and arrays, and back. Reading trusts nothing."""

from __future__ import annotations

from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from .._network import MLP
from .._noise import as_distribution
from .._validation import flag, whole_number
from .column import Column
from .encoding import Encoding
from .table import Layout
from .warp import Floats, Warp

Record = dict[str, Any]


def require(condition: object) -> None:
    if not condition:
        raise ValueError("its parts do not fit together")


def checked_array(value: Any, *shape: int, dtype: Any = np.float64) -> Floats:
    """An array of that shape, which is finite in that dtype."""
    require(isinstance(value, np.ndarray) and value.shape == shape)
    require((np.abs(value) <= np.finfo(dtype).max).all())
    return value


def read_common(record: Record, outputs: int) -> tuple[Layout, Encoding, Floats]:
    """The layout, encoding and history, which every model has."""
    layout = read_layout(record["layout"])
    encoding = read_encoding(record["encoding"], layout.dimensions, outputs)
    return layout, encoding, np.asarray(record["history"], np.float64).ravel()


def layout_record(layout: Layout) -> Record:
    return asdict(layout)


def read_layout(record: Record) -> Layout:
    dimensions, names = whole_number("dimensions", record["dimensions"]), record["names"]
    require(dimensions == 1 or not record["flat"])
    if names is not None:
        names = tuple(names)
        require(len(names) == dimensions and all(isinstance(name, str | int) for name in names))
    return Layout(dimensions, flag("flat", record["flat"]), names)


def net_record(net: MLP) -> Record:
    return {"widths": net.widths, "activations": net.activations, "dtype": net.dtype.name}


def read_net(record: Record) -> MLP:
    *hidden, output = record["activations"]
    return MLP(record["widths"], hidden, output, record["dtype"])


def encoding_record(encoding: Encoding) -> Record:
    return asdict(encoding)


def read_encoding(record: Record, dimensions: int, outputs: int) -> Encoding:
    columns = tuple(map(_read_column, record["columns"]))
    free = tuple(whole_number("free", index, 0, dimensions - 1) for index in record["free"])
    require(len(columns) == dimensions and len(set(free)) == len(free) == outputs)
    whitening = checked_array(record["whitening"], outputs, outputs)
    require(np.linalg.eigvalsh(whitening)[0] > 0)
    return Encoding(
        columns,
        free,
        checked_array(record["relations"], dimensions, outputs),
        checked_array(record["offsets"], dimensions),
        checked_array(record["centre"], outputs),
        whitening,
    )


def _read_column(record: Record) -> Column:
    warp = Warp(**{name: float(record["warp"][name]) for name in asdict(Warp())})
    require(np.isfinite([warp.centre, warp.scale, warp.middle, warp.spread]).all())
    require(all(size > 0 for size in (warp.scale, warp.spread, warp.lower_knee, warp.upper_knee)))
    gaps = {name: tuple(map(float, record[name])) for name in ("atoms", "positions", "widths")}
    flags = ("whole", "rounded", "closed_below", "closed_above")
    fields: Record = {**gaps, **{name: flag(name, record[name]) for name in flags}}
    column = Column(warp, float(record["lower"]), float(record["upper"]), **fields)
    checked_array(np.array(list(gaps.values())), 3, len(column.atoms))
    require(warp.lower < warp.upper and column.lower < column.upper)
    require(all(a < b for a, b in pairwise(column.atoms)) and all(w > 0 for w in column.widths))
    require(column.atoms or not (column.closed_below or column.closed_above))
    return column


def noise_record(noise: Any) -> Record | None:
    """A scipy.stats distribution by its name and parameters."""
    if noise is None:
        return None
    from scipy import stats

    family = getattr(noise, "dist", noise)
    name = str(getattr(family, "name", ""))
    if type(getattr(stats, name, None)) is not type(family):
        raise ValueError(
            "this model's noise is not one of the named distributions in scipy.stats, such as "
            "t(3), so a file cannot hold it; pickle the model instead"
        )
    return {
        "name": name,
        "args": [float(value) for value in getattr(noise, "args", ())],
        "keywords": {key: float(value) for key, value in getattr(noise, "kwds", {}).items()},
    }


def read_noise(record: Record | None) -> Any:
    if record is None:
        return None
    from scipy import stats

    family = vars(stats).get(record["name"])
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"scipy.stats has no distribution {record['name']!r}")
    keywords = {key: float(value) for key, value in record["keywords"].items()}
    return as_distribution(family(*map(float, record["args"]), **keywords), "float64")
