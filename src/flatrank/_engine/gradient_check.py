"""Checking a hand-written gradient against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._backends import CPU, deliver
from .._core import Array, Seed, finite_array, random_generator, read_pair, to_numpy

DIRECTIONS = 16
STEPS = np.geomspace(1e-2, 1e-7, 6)


def check_gradient(
    function: Callable[[Array], tuple[Any, Array]], point: ArrayLike, rng: Seed = 0
) -> float:
    """The relative error of the gradient from `function(point) -> (value, gradient)`.

    It compares the gradient with central differences along random directions, at the step size
    that agrees best, so it suits any dtype and units. A right gradient gives under about 1e-6 in
    float64 and 1e-2 in float32; one that is all zero, or has the wrong sign, gives 1 or more.

    Parameters
    ----------
    function : callable
        An objective, a `CustomObjective`'s function, or anything else of that form. It must give
        the same value for the same point.
    point : array, of any shape
    rng : seed or numpy.random.Generator, optional
        For the directions.

    Examples
    --------
    >>> fr.check_gradient(lambda v: (v @ v, 2 * v), [1.0, 2.0]) < 1e-6
    True
    """
    given, generator = to_numpy(finite_array("point", point)), random_generator(rng)
    dtype = np.float32 if given.dtype.name == "float32" else np.float64
    centre = given.astype(dtype)

    def call(at: NDArray[Any]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = read_pair(function(deliver(CPU, at.copy(), point)), at.shape, "gradient")
        return float(value), to_numpy(gradient).astype(np.float64)

    gradient = finite_array("the gradient", call(centre)[1])
    directions = generator.standard_normal((DIRECTIONS, *centre.shape))
    size, errors = float(np.abs(centre).mean()) or 1.0, []
    for step in size * STEPS:
        seen, claimed = np.zeros((2, DIRECTIONS))
        for index, direction in enumerate(directions):
            ahead, behind = (np.asarray(centre + h * direction, dtype) for h in (step, -step))
            seen[index] = call(ahead)[0] - call(behind)[0]
            claimed[index] = np.vdot(gradient, np.subtract(ahead, behind, dtype=np.float64))
        # A step too small to change the value says nothing, unless all of them are.
        if np.isfinite(seen).all() and (largest := max(map(np.linalg.norm, (seen, claimed)))):
            errors.append(float(np.linalg.norm(seen - claimed) / largest))
        elif not np.isfinite(seen).all():
            errors.append(np.inf)
    return min(errors, default=0.0)
