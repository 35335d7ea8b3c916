"""The model of one column."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..._backends import Backend
from ..._core import Floats, Record, checked_array, require
from ..._data import Layout
from ..._storage import register_kind
from ..._transforms import Encoding
from ..law import RowLaws
from ..model import CHUNK_VALUES, Model, refuse_overflow
from ..unconditional.marginal import Tail
from ..unconditional.model import UnconditionalModel, read_parts
from ..unconditional.sampler import Sampler
from .law import MixedLaw, quantile_curve


class ColumnModel(UnconditionalModel):
    """Its network is the law of the values that are no point masses. Draws and summaries alike
    come from the network's quantiles, so they agree exactly.
    """

    def __init__(
        self,
        layout: Layout,
        encoding: Encoding,
        sampler: Sampler,
        tails: tuple[tuple[Tail, Tail], ...],
        history: Floats,
        atoms: Floats,
        shares: Floats,
    ) -> None:
        super().__init__(layout, encoding, sampler, tails, history)
        self._atoms, self._shares = atoms, shares

    @cached_property
    def _law(self) -> MixedLaw:
        """Worked out from the network when first needed; never saved."""
        stride = 128 if self.net.widths[0] > 1 else 16 if self.net.dtype == np.float32 else 1
        curve = quantile_curve(np.sort(self._even_outputs()[0]), self._tails[0], stride)
        return MixedLaw(self._atoms, self._shares, self._encoding.columns[0], curve)

    def _laws(self, x: Floats, *, for_mean: bool = False) -> Sequence[RowLaws]:
        return [self._law]

    @refuse_overflow
    def _draw(self, backend: Backend, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((1, x.shape[1] * size))
        for start in range(0, draws.size, CHUNK_VALUES):
            chunk = draws[:, start : start + CHUNK_VALUES]
            chunk[:] = self._law.quantile(rng.logistic(size=chunk.shape))
        return draws.reshape(1, x.shape[1], size)

    def _record(self) -> Record:
        return {**super()._record(), "kind": "column", "atoms": self._atoms, "shares": self._shares}

    @classmethod
    def _from_record(cls, record: Record, noise: Any) -> Model:
        parts, count = read_parts(record, noise), len(record["atoms"])
        atoms = checked_array(record["atoms"], count)
        shares = checked_array(record["shares"], count + 1)
        require(parts[0].dimensions == 1 and (np.diff(atoms) > 0).all())
        require((shares[:-1] > 0).all() and shares[-1] >= 0 and abs(shares.sum() - 1) < 1e-6)
        return cls(*parts, atoms, shares)


register_kind("column", ColumnModel._from_record)
