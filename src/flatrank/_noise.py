"""What users may pass as `noise=`."""

from typing import Any

import numpy as np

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


def as_noise_array(noise: object, dtype: str, rows: int, columns: int, draws: int | None) -> Array:
    """noise (rows, draws, columns), checked. With one column that axis may be left out."""
    given = finite_array("noise", noise, dtype)
    array = given[..., None] if given.ndim == 2 else given
    if array.ndim != 3 or array.shape != (rows, draws or array.shape[1], columns):
        raise ValueError(
            f"noise must be a scipy.stats distribution or have shape (rows, draws, columns) = "
            f"({rows}, {draws or 'any'}, {columns}), not {given.shape}"
        )
    return array
