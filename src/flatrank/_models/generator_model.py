"""A generator that the user trained, as a model."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import CPU, Backend
from .._core import (
    Array,
    Floats,
    Record,
    TrainingWarning,
    as_result,
    checked_array,
    draw_key,
    finite_array,
    flag,
    require,
    to_numpy,
)
from .._data import Inputs, Layout
from .._engine import (
    MLP,
    CustomGenerator,
    Objective,
    as_generator,
    blueprint_of,
    draw_noise,
    generate,
    misfit_of,
    net_record,
    read_net,
    read_theta,
)
from .._storage import register_kind
from .cubature.cells import cell_points
from .cubature.importance import importance_points, sobol_scores
from .cubature.law import REACH, WeightedLaws
from .law import RowLaws
from .model import CHUNK_VALUES, ChunkedModel, read_given_x, read_no_x, refuse_overflow

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

CELLS, POINTS = 2**11, 2**13  # for each row of x: with one column of noise, and with several
FINER = 32  # times as many without x, since then there is one law, which is kept
MOST_SCORES = 2**22  # in the points of one law, unless that leaves fewer than POINTS
ROUNDS = 4  # of splitting cells
REACHES = (REACH, 5.3, 4.3, 3.3)  # in normal scores


def to_model(objective: Objective, theta: ArrayLike | OptimizeResult) -> GeneratorModel:
    """The objective's generator at `theta`, as a model to sample, check, plot and save.

    Parameters
    ----------
    objective : Objective
        Gives the generator, the law of its noise, and the form of `y` and `x`. No data are kept.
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
    plan = blueprint_of(objective)
    result = as_result(theta)
    generator = as_generator(plan.net)
    parameters = np.array(to_numpy(read_theta(generator, result["x"])), np.float64)
    if (misfit := misfit_of(objective, parameters)) is not None:
        warnings.warn(misfit, TrainingWarning, stacklevel=2)
    layout = Layout(generator.n_outputs, plan.form.flat, plan.y_names)
    inputs = Inputs(plan.x_names, (None,) * plan.x_columns) if plan.x_columns else None
    history = np.array(result.get("history", ()), np.float64)
    return GeneratorModel(
        layout, inputs, plan.net, parameters, plan.noise, history, plan.form.on_device
    )


class GeneratorModel(ChunkedModel):
    """y = generator(theta, [x, noise]). `to_model` makes one.

    The summaries are those of each column of y on its own. They come from weighted points of the
    noise, which reach far into the tails and are the same at every call.
    """

    def __init__(
        self,
        layout: Layout,
        inputs: Inputs | None,
        net: MLP | CustomGenerator,
        theta: Floats,
        noise: Any,
        history: Floats,
        on_device: bool,
    ) -> None:
        self._layout, self._inputs, self._net, self._theta = layout, inputs, net, theta
        self._noise, self._history, self._on_device = noise, history, on_device
        self._generator = as_generator(net, on_device)
        self._row_values = self._generator.n_inputs
        self._columns = self._generator.n_inputs - (inputs.width if inputs else 0)  # of noise
        points = CELLS if self._columns == 1 else POINTS
        room = 2 ** int(math.log2(MOST_SCORES / (self._columns + layout.dimensions)))
        self._points = points if inputs else max(points, min(FINER * points, room))

    @property
    def net(self) -> Any:
        """The generator."""
        return self._net

    @property
    def theta(self) -> Floats:
        """A copy of the generator's parameters."""
        return self._theta.copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `flatrank.load` reads. A failure leaves an earlier file intact."""
        if isinstance(self._net, CustomGenerator):
            raise TypeError(
                "a file holds no code, so it cannot hold this model's CustomGenerator; "
                "pickle the model instead, or keep model.theta"
            )
        super().save(path)

    def _read_x(self, x: Any) -> Floats:
        if self._inputs is None:
            return read_no_x(x)
        columns = read_given_x(self._inputs, x)
        return finite_array("x", columns.T, self._generator.dtype).T

    @refuse_overflow
    def _draw_chunk(
        self, backend: Backend, x: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        key = draw_key(rng)
        return self._run(
            backend, x, size, lambda out, at: draw_noise(backend, out, self._noise, key, at)
        )

    @property
    def _law_values(self) -> int:
        return self._points * (self._columns + 2)

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        return self._weighted_laws(x, 0 if for_mean else ROUNDS) if len(x) else self._only_laws

    @cached_property
    def _only_laws(self) -> list[WeightedLaws]:
        return self._weighted_laws(read_no_x(None), ROUNDS)

    @cached_property
    def _base_scores(self) -> Floats:
        return sobol_scores(self._columns, self._points)

    def _weighted_laws(self, x: Floats, rounds: int) -> list[WeightedLaws]:
        run = partial(self._outputs_at, x)
        if self._columns == 1:
            values, masses = cell_points(run, self._points, rounds)
        else:
            values, masses = importance_points(run, self._base_scores)
        return [WeightedLaws.of(own, masses) for own in values]

    @refuse_overflow
    def _outputs_at(self, x: Floats, scores: Floats) -> Floats:
        """A `Run`. A simulator may fail on noise too rare to be drawn, which is then brought in."""
        for reach in REACHES:
            noise = _noise_at(self._noise, scores.clip(-reach, reach))
            shape = (len(noise), x.shape[1], noise.shape[2])
            fill = partial(_copy_from, np.broadcast_to(noise, shape).reshape(len(noise), -1))
            if np.isfinite(outputs := self._run(CPU, x, shape[2], fill)).all():
                break
        return outputs

    def _run(
        self, backend: Backend, x: Floats, size: int, fill: Callable[[Array, int], None]
    ) -> Floats:
        """(d, rows, size). fill(out, first) gives the noise of the draws from number `first` on."""
        generator = self._generator
        out = np.empty((generator.n_outputs, x.shape[1] * size))
        step = max(1, 4 * CHUNK_VALUES // generator.n_inputs)
        with backend.active():
            for first in range(0, out.shape[1], step):
                rows = np.arange(first, min(first + step, out.shape[1])) // size
                inputs = backend.xp.empty((generator.n_inputs, len(rows)), generator.dtype)
                inputs[: len(x)] = backend.asarray(x[:, rows], generator.dtype)
                fill(inputs[len(x) :], first)
                draws = generate(backend, generator, self._theta, inputs)
                out[:, first : first + step] = backend.to_host(draws)
        return out.reshape(len(out), x.shape[1], size)

    def _record(self) -> Record:
        net = self._net
        return {
            "kind": "generator",
            **super()._record(),
            "inputs": self._inputs and asdict(self._inputs),
            "net": net_record(net) if isinstance(net, MLP) else self._function_record(net),
            "theta": self._theta,
        }

    def _function_record(self, net: CustomGenerator) -> Record:
        described = {field.name: getattr(net, field.name) for field in fields(CustomGenerator)}
        return described | {"on_device": self._on_device}

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> GeneratorModel:
        described = dict(record["net"])
        on_device = flag("on_device", described.pop("on_device", False))
        net = CustomGenerator(**described) if "function" in described else read_net(described)
        generator, layout = as_generator(net), Layout.from_record(record["layout"])
        inputs = None if record["inputs"] is None else Inputs.from_record(record["inputs"])
        require(layout.dimensions == generator.n_outputs)
        require(inputs is None or 0 < inputs.width < generator.n_inputs)
        theta = checked_array(record["theta"], generator.n_params, dtype=generator.dtype)
        history = np.asarray(record["history"], np.float64).ravel()
        return cls(layout, inputs, net, theta, noise, history, on_device)


def _noise_at(distribution: Any, scores: Floats) -> Floats:
    """Its quantiles at normal scores. A ppf may be slow, and rows share most of them."""
    from scipy.special import ndtr

    if distribution is None:
        return scores
    distinct, places = np.unique(scores, return_inverse=True)
    return np.asarray(distribution.ppf(ndtr(distinct)), np.float64)[places].reshape(scores.shape)


def _copy_from(noise: Floats, out: Array, first: int) -> None:
    out[:] = noise[:, first : first + out.shape[1]]


register_kind("generator", GeneratorModel._from_record)
