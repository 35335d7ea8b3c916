"""`to_model`: a generator that the user trained, as a model."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import ArrayLike

from .._core import TrainingWarning, as_result, to_numpy
from .._data import Inputs, Layout
from .._distributions.generator import Generator
from .._distributions.model import Model
from .._engine import Objective, as_generator, blueprint_of, misfit_of, read_theta
from .._optimize import Result


def to_model(objective: Objective, theta: ArrayLike | Result) -> Model:
    """The objective's generator at `theta`, as a model to sample, check, plot and save.

    Parameters
    ----------
    objective : Objective
        Gives the generator, the distribution of its noise, and the form of `y` and `x`. No data
        are kept.
    theta : array (n_params,), or an optimiser's result
        A result from `minimize` also gives the model its `history`.

    Returns
    -------
    Model
        Its draws are the generator's outputs, untouched. With a `CustomGenerator` it cannot be
        saved, but it pickles if the function does. With a `TrainingWarning` if the fit is poor.

    Examples
    --------
    >>> net = fr.MLP([1, 10, 1])
    >>> objective = fr.Objective(net, rng.normal(size=500), rng=0)
    >>> result = fr.minimize(objective, net.init(rng=0))
    >>> fr.to_model(objective, result).sample(7).shape
    (7,)
    """
    plan, result = blueprint_of(objective), as_result(theta)
    engine = as_generator(plan.net)
    thetas = np.array([to_numpy(read_theta(engine, result["x"]))], np.float64)
    if (misfit := misfit_of(objective, thetas[0])) is not None:
        warnings.warn(misfit, TrainingWarning, stacklevel=2)
    return Model(
        Layout(engine.n_outputs, plan.form.flat, plan.y_names),
        Inputs(plan.x_names, (None,) * plan.x_columns) if plan.x_columns else None,
        Generator(plan.net, thetas, plan.noise, plan.x_columns, on_device=plan.form.on_device),
        np.array(result.get("history", ()), np.float64),
        "it came from to_model",
    )
