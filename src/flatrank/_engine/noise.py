"""The network's noise: what users may pass as `noise=`, and drawing it on a backend."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .._backends import Backend, Law, Stream
from .._core import Array, Record, finite_array

_EXTREMES = np.array([0.5**33, 0.25, 0.5, 0.75, 1 - 0.5**33])  # the keyed uniforms' range


class NewStyleNoise:
    """Gives SciPy's newer distribution classes a `ppf`."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    def ppf(self, probabilities: Array) -> Array:
        return self.distribution.icdf(probabilities)

    def __deepcopy__(self, _memo: object) -> NewStyleNoise:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return NewStyleNoise, (self.for_pickle(),)

    def for_pickle(self) -> Any:
        """SciPy cannot pickle what `make_distribution` makes, and `Normal` comes back standard."""
        try:
            restored = pickle.loads(pickle.dumps(self.distribution))
            survives = np.array_equal(restored.icdf(_EXTREMES), self.ppf(_EXTREMES))
        except (pickle.PicklingError, AttributeError, TypeError):
            survives = False
        if not survives:
            raise TypeError(
                f"noise={self.distribution} does not survive pickling; "
                "use a frozen distribution, such as scipy.stats.gamma(2)"
            )
        return self.distribution


def as_distribution(noise: Any, dtype: str) -> Any:
    """An object with a checked `ppf`, or None if noise is not a distribution."""
    if not hasattr(noise, "ppf") and not hasattr(noise, "icdf"):
        return None
    distribution = noise if hasattr(noise, "ppf") else NewStyleNoise(noise)
    try:
        quantiles = distribution.ppf(_EXTREMES)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"noise must be a distribution of one number with its parameters set, "
            f"such as scipy.stats.t(3): {error}"
        ) from None
    if np.shape(quantiles) != _EXTREMES.shape or not np.all(abs(quantiles) <= np.finfo(dtype).max):
        raise ValueError(
            f"noise must be a distribution of one number whose quantiles are finite in {dtype}; "
            "check its parameters"
        )
    return distribution


def as_noise_array(
    noise: object, dtype: str, rows: int | None, columns: int, draws: int | None
) -> Array:
    """noise (rows, draws, columns), or (draws, columns) for a pool, whose rows are None.

    With one column that axis may be left out.
    """
    given = finite_array("noise", noise, dtype)
    leading = () if rows is None else (rows,)
    array = given[0] if rows is None and given.ndim == 3 and len(given) == 1 else given
    array = array[..., None] if array.ndim == len(leading) + 1 else array
    if array.ndim < 2 or array.shape != (*leading, draws or array.shape[-2], columns):
        axes = "draws, columns" if rows is None else "rows, draws, columns"
        sizes = ", ".join(map(str, (*leading, draws or "any", columns)))
        raise ValueError(
            f"noise must be a scipy.stats distribution or have shape ({axes}) = ({sizes}), "
            f"not {given.shape}"
        )
    return array


def draw_noise(backend: Backend, out: Array, distribution: Any, key: int, first_row: int) -> None:
    """Fill out (slots, rows) with independent draws; None is the standard normal."""

    def fill(target: Array, law: Law) -> None:
        backend.fill_noise(target, law, key, Stream.INPUTS, first_row)

    _fill_from(backend, out, distribution, fill)


def draw_pool(backend: Backend, out: Array, distribution: Any, key: int) -> None:
    """Fill out (columns, m) with evenly spread draws: independent ones bias a pooled loss."""

    def fill(target: Array, law: Law) -> None:
        backend.fill_pool(target, law, key, lattice_steps(len(out) - 1))

    _fill_from(backend, out, distribution, fill)


def spread_noise(backend: Backend, out: Array, distribution: Any) -> None:
    """Fill out (columns, m), the same at every call: a pool, with its strata's midpoints first."""
    from scipy.special import ndtri

    if len(out) > 1:
        draw_pool(backend, out, distribution, 0)
    quantile, size = ndtri if distribution is None else distribution.ppf, out.shape[1]
    out[0] = backend.asarray(quantile((np.arange(size) + 0.5) / size), out.dtype)


@cache
def lattice_steps(count: int) -> tuple[int, ...]:
    """2^32 / phi^c for c = 1..count, where phi^(count + 1) = phi + 1 (Roberts's sequence)."""
    phi = 2.0
    for _ in range(64 if count else 0):
        phi = (1 + phi) ** (1 / (count + 1))
    return tuple(int(2**32 / phi ** (column + 1)) for column in range(count))


def _fill_from(
    backend: Backend, out: Array, distribution: Any, fill: Callable[[Array, Law], None]
) -> None:
    if distribution is None:
        fill(out, Law.NORMAL)
        return
    uniforms = backend.xp.empty(out.shape, "float64")
    fill(uniforms, Law.UNIFORM)
    out[:] = backend.asarray(distribution.ppf(backend.to_host(uniforms)), out.dtype)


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
