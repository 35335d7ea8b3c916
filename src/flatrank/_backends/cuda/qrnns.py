"""A conditional model's QRNNs, a layer at a time, with all the members in each launch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Array
from ..qrnn import (
    BATCH,
    HEAD,
    LEVEL_WEIGHTS,
    LEVELS,
    LOGITS,
    QRNN,
    Outcome,
    QRNNData,
    QRNNSettings,
)
from .launch import THREADS, Device, Program
from .loop import Loop, plan_of

CHUNK_VALUES = 2**26


class _Pass:
    """The buffers for so many rows. Member m's theta starts at entry m * stride of `thetas`."""

    def __init__(self, device: Device, qrnn: QRNN, thetas: Array, rows: int) -> None:
        self._device, self._program = device, Program(("qrnn",), thetas.dtype.name)
        self.members, self.rows, self.columns = len(thetas), rows, len(qrnn.tables)
        self.theta = thetas, thetas.size // len(thetas)
        at = [0, *np.cumsum([math.prod(shape) for shape in qrnn.shapes]).tolist()]
        self.decayed, self.gates_at, sizes = at[4], at[7], qrnn.tables.sum(axis=1)
        self.starts = device.cupy.asarray(self.columns + np.append(0, sizes.cumsum()), "int64")
        owners = [(c, -1, 0, 0) for c in range(self.columns)]
        owners += [(c, b, qrnn.tables[c, 0], n) for c, n in enumerate(sizes) for b in range(n)]
        self._owners = device.cupy.asarray(np.array(owners, np.int64))
        widths = len(owners), qrnn.width, qrnn.width, qrnn.outputs
        # (n_in, n_out, the weights' offset, the bias's)
        self.layers = list(zip(widths, widths[1:], (0, at[2], at[3]), at[4:7], strict=False))
        self.values = [self.new(width) for width in widths]
        self.classes = qrnn.classes  # whose chances take the place of the outputs
        self.predicted = self.values[3] if self.classes else self.new(HEAD - 1)

    def new(self, width: int) -> Array:
        return self._device.cupy.empty((self.members, self.rows, width), self.theta[0].dtype)

    def launch(self, name: str, items: int, *arguments: Any, shared: int = 0) -> None:
        kernel = self._device.kernel(self._program, f"qrnn_{name}")
        kernel(kernel.blocks(items), *arguments, shared=shared)

    def forward(
        self, x: Array, batch: Array, saved: list[Array], masks: Array, plan: Array
    ) -> None:
        """saved gets the terms without their gates, and each layer's slopes; it may hold None."""
        shape, terms = (self.members, self.rows), self.values[0]
        owners = self.columns, self._owners, terms.shape[2], *self.theta, self.gates_at
        self.launch("terms", terms.size, x, batch, *shape, *owners, saved[0], terms)
        for index, (n_in, n_out, *at) in enumerate(self.layers):
            inputs, out = self.values[index : index + 2]
            self.launch("dense", out.size, inputs, *shape, n_in, n_out, *self.theta, *at, out)
            if index < 2:
                own = None if masks is None else masks[index * n_out :]
                self.launch(
                    "silu", out.size, out, *shape, n_out, saved[index + 1], own, batch, plan
                )
        slots, outputs = math.prod(shape), self.values[3]
        if self.classes:
            self.launch("softmax", slots, outputs, slots, outputs.shape[2])
        else:
            self.launch("knots", slots, outputs, slots, self.predicted)


def predict(device: Device, qrnn: QRNN, thetas: Array, x: Array) -> Array:
    out = device.cupy.empty((qrnn.classes or HEAD - 1, len(x)), x.dtype)
    step = max(1, CHUNK_VALUES * qrnn.width // (len(thetas) * qrnn.size))
    for start in range(0, len(x), step):
        part = x[start : start + step]
        run = _Pass(device, qrnn, thetas, len(part))
        run.forward(part, None, [None] * 3, None, None)
        out[:, start : start + step] = run.predicted.mean(axis=0).T[: len(out)]
    return out


def train(
    device: Device,
    qrnn: QRNN,
    data: QRNNData,
    state: Array,
    batches: NDArray[np.intp],
    first_step: int,
    pace: NDArray[np.float64],
    settings: QRNNSettings,
) -> Array:
    cupy, run, size = device.cupy, _Pass(device, qrnn, state, BATCH), qrnn.size
    members, shape, slots = run.members, (run.members, BATCH), run.members * BATCH
    levels = cupy.asarray(np.array([LOGITS, LEVELS, LEVEL_WEIGHTS], state.dtype))
    losses = cupy.empty((len(pace), *shape), "float64")
    saved = [run.new(values.shape[2]) for values in run.values]  # the last is d_outputs
    gradient = cupy.zeros((members, size), state.dtype)
    beta1, beta2, epsilon, decay, penalty = map(float, settings)

    def step(plan: Array) -> None:
        batch = plan[6:]
        run.forward(data.x, batch, saved, data.masks, plan)
        scored, results = (data.targets, batch, *shape), (saved[3], losses, plan)
        if data.outcome == Outcome.CLASSES:
            run.launch("classes", slots, run.predicted, *scored, qrnn.outputs, *results)
        else:
            run.launch("score", slots, run.values[3], run.predicted, *scored, levels, *results)
        for layer in (2, 1, 0):
            n_in, n_out, at, bias_at = run.layers[layer]
            inputs, sizes = run.values[layer] if layer else saved[0], (*shape, n_in, n_out)
            into = gradient, size, at, bias_at
            run.launch(
                "outer", members * (n_in + 1) * n_out, inputs, saved[layer + 1], *sizes, *into
            )
            if layer:
                back = *run.theta, at, saved[layer]
                run.launch("dense_backward", slots * n_in, saved[layer + 1], *sizes, *back)
        gates = run.columns, run.starts, qrnn.width, run.gates_at
        gated = *run.theta, members, *gates, gradient, size
        run.launch("gates", members * run.columns * THREADS, *gated, shared=THREADS // 4)
        parts = members, size, run.decayed, run.gates_at
        run.launch("update", members * size, state, gradient, *parts, penalty, beta1, beta2, plan)

    (rates, shares), places = pace.T, np.arange(len(pace))
    counts = first_step + places + 1
    roots = np.sqrt(1 - beta2**counts)
    adam = rates * roots / (1 - beta1**counts), 1 - rates * decay, epsilon * roots, shares.copy()
    plan = plan_of(places, counts - 1, *adam, batches.swapaxes(0, 1).reshape(len(pace), -1))
    Loop(device, plan.shape[1], step).run(plan)
    return losses.sum(axis=2).T
