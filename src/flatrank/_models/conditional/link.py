"""One column given some inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._backends import LOGITS, Backend, Trunk
from ..._core import Floats, Record, checked_array, finite_number, positive_number, require
from ..._transforms import Axis, Coding, Curve, read_axis
from .laws import Laws
from .line import Line

MAX_MEMBERS = 64


@dataclass(frozen=True, eq=False)
class Link:
    """On y's axis, a row's knots are line(x) + centre + spread * the members' mean knots.

    With no members, `shape` stands for those.
    """

    axis: Axis
    coding: Coding
    line: Line | None
    centre: float
    spread: float
    shape: Floats  # (len(LOGITS),)
    thetas: NDArray[np.float32]  # (members, size)
    ranks: Curve
    edges: Curve

    def laws(self, backend: Backend, x: Floats) -> Laws:
        scaled = self.coding.standardise(x)
        encoded = self.coding.encode(x, scaled)
        knots = np.broadcast_to(self.shape[:, None], (len(LOGITS), x.shape[1]))
        if len(self.thetas):
            knots = mean_knots(backend, self.coding, self.thetas, encoded)
        line = 0 if self.line is None else self.line(self.coding, scaled, encoded)
        knots = self.spread * knots + (line + self.centre)
        return Laws(knots, self.axis, self.ranks, self.edges)

    @classmethod
    def from_record(cls, record: Record, sizes: tuple[int, ...]) -> Link:
        coding, shape = Coding.from_record(record["coding"], sizes), record["shape"]
        require((np.diff(checked_array(shape, len(LOGITS))) > 0).all())
        return cls(
            read_axis(record["axis"]),
            coding,
            None if record["line"] is None else Line.from_record(record["line"], coding),
            finite_number("centre", record["centre"]),
            positive_number("spread", record["spread"]),
            shape,
            read_thetas(record["thetas"], coding),
            *(Curve.from_record(record[key]) for key in ("ranks", "edges")),
        )


def mean_knots(
    backend: Backend, coding: Coding, thetas: NDArray[np.float32], encoded: NDArray[np.float32]
) -> Floats:
    with backend.active():
        given = (backend.asarray(array, "float32") for array in (thetas, encoded))
        return np.asarray(backend.to_host(backend.trunk_knots(Trunk(coding.tables), *given)), float)


def read_thetas(thetas: Floats, coding: Coding) -> NDArray[np.float32]:
    require(len(thetas) <= MAX_MEMBERS)
    size = Trunk(coding.tables).size
    return checked_array(thetas, len(thetas), size, dtype="float32").astype(np.float32)
