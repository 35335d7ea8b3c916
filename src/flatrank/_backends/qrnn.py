"""The shape of a conditional model's network, which every backend's kernels share."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Array

BATCH = 128
MASK_STARTS = 4096
# The knots' levels are 0.04 apart from 0.1 to 0.9, so that few draws fall between two branches.
_CENTRAL = np.linspace(0.54, 0.9, 10)
_UPPER = np.append(np.log(_CENTRAL / (1 - _CENTRAL)), [2.7, 3.3, 4.1, 5.2, 6.6])
LOGITS = np.concatenate([-_UPPER[::-1], [0], _UPPER])
LEVELS = 1 / (1 + np.exp(-LOGITS))
LEVEL_WEIGHTS = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, 1])
HEAD = len(LOGITS) + 1


class Outcome(IntEnum):
    """What a QRNN's targets are."""

    POINTS = 0
    INTERVALS = 1  # some rows' ends differ
    CLASSES = 2  # both ends are a class's number


class QRNNParts(NamedTuple):
    """Views of theta, in its order. The gates are followed by padding, to a multiple of 16."""

    linear: Array  # (columns, width)
    table: Array  # (all the tables' rows, width)
    hidden: Array  # (width, width)
    head: Array  # (width, outputs)
    first_bias: Array
    hidden_bias: Array
    head_bias: Array
    gates: Array  # (columns,)


@dataclass(frozen=True, eq=False)
class QRNN:
    """A quantile regression neural network: two SiLU layers from a row of x to its quantiles.

    Column c comes as a value v and a place p among the rows W of its table. It adds
    gates[c] (v linear[c] + T(p)) to the first layer, where T is linear between whole places. For
    the first tables[c, 0] rows, which are ramps, T(p) = sum_(b <= p) W[b] - sum_b W[b] / 2. For the
    other tables[c, 1], T(p) = W[p]. A table has no rows, or at least two.

    Of the outputs o, o[0] is the middle knot, and gap j between knots is exp(o[1] + o[2 + j]).
    With `classes` the outputs are instead a softmax's logits, padded by classes that never come.
    """

    tables: NDArray[np.int32]  # (columns, 2)
    classes: int = 0
    width: ClassVar[int] = 64

    @property
    def outputs(self) -> int:
        return HEAD * max(1, -(-self.classes // HEAD))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        columns, width = len(self.tables), self.width
        matrices = [
            (columns, width),
            (int(self.tables.sum()), width),
            (width, width),
            (width, self.outputs),
        ]
        return [*matrices, (width,), (width,), (self.outputs,), (columns,)]

    @property
    def size(self) -> int:
        return -(-sum(int(np.prod(shape)) for shape in self.shapes) // 16) * 16

    def unpack(self, theta: Array) -> QRNNParts:
        parts, start = [], 0
        for shape in self.shapes:
            stop = start + int(np.prod(shape))
            parts.append(theta[start:stop].reshape(shape))
            start = stop
        return QRNNParts(*parts)


class QRNNData(NamedTuple):
    """Arrays on a backend. Here the rows come first, since batches pick them at random."""

    x: Array  # (n, 2, columns): the values, then the places
    targets: Array  # (n, 3): the interval's lower end, its upper end, and the row's weight
    outcome: Outcome
    masks: Array  # (MASK_STARTS + 2 width,): dropout's factors


class QRNNSettings(NamedTuple):
    beta1: float
    beta2: float
    epsilon: float
    decay: float  # AdamW's, for all but the biases and the gates
    penalty: float  # on the gates' sum
