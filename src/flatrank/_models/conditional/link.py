"""One column given some inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._backends import Backend, Trunk
from ..._core import Floats, Record, checked_array, finite_number, positive_number, require
from ..._transforms import Coding, Column
from ..law import Curve
from .laws import Laws
from .line import Line

MAX_MEMBERS = 64


@dataclass(frozen=True, eq=False)
class Link:
    """On y's axis, a row's knots are line(x) + centre + spread * the members' mean knots."""

    axis: Column
    coding: Coding
    line: Line | None
    centre: float
    spread: float
    thetas: NDArray[np.float32]  # (members, size)
    ranks: Curve
    edges: Curve

    def laws(self, backend: Backend, x: Floats) -> Laws:
        scaled = self.coding.standardise(x)
        encoded = self.coding.encode(x, scaled)
        with backend.active():
            given = (backend.asarray(array, "float32") for array in (self.thetas, encoded))
            knots = backend.to_host(backend.trunk_knots(Trunk(self.coding.tables), *given))
        line = 0 if self.line is None else self.line(self.coding, scaled, encoded)
        knots = self.spread * knots.astype(np.float64) + (line + self.centre)
        return Laws(knots, self.axis, self.ranks, self.edges)

    @classmethod
    def from_record(cls, record: Record, sizes: tuple[int, ...]) -> Link:
        coding, members = Coding.from_record(record["coding"], sizes), len(record["thetas"])
        require(0 < members <= MAX_MEMBERS)
        thetas = checked_array(
            record["thetas"], members, Trunk(coding.tables).size, dtype="float32"
        )
        return cls(
            Column.from_record(record["axis"]),
            coding,
            None if record["line"] is None else Line.from_record(record["line"], coding),
            finite_number("centre", record["centre"]),
            positive_number("spread", record["spread"]),
            thetas.astype(np.float32),
            *(Curve.from_record(record[key]) for key in ("ranks", "edges")),
        )
