"""The network's noise: what users may pass as `noise=`, and drawing it on a backend."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ._backends.base import Backend, Law, Stream
from ._validation import Array, finite_array


class _NewStyle:
    """Gives SciPy's newer distribution classes a `ppf`."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    def ppf(self, probabilities: Array) -> Array:
        return self.distribution.icdf(probabilities)


def as_distribution(noise: Any, dtype: str) -> Any:
    """An object with a checked `ppf`, or None if noise is not a distribution."""
    if not hasattr(noise, "ppf") and not hasattr(noise, "icdf"):
        return None
    distribution = noise if hasattr(noise, "ppf") else _NewStyle(noise)
    extremes = np.array([0.5**33, 0.25, 0.5, 0.75, 1 - 0.5**33])  # the keyed uniforms' range
    try:
        quantiles = distribution.ppf(extremes)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"noise must be a distribution of one number with its parameters set, "
            f"such as scipy.stats.t(3): {error}"
        ) from None
    if np.shape(quantiles) != extremes.shape or not np.all(abs(quantiles) <= np.finfo(dtype).max):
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
