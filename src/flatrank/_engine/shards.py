"""Rows spread over MPI ranks. Every method is collective; with no communicator, each is trivial."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._backends import Backend
from .._core import Array, Floats
from .._losses import Batch, Dataset, batch_scale

T = TypeVar("T")
_RELAYED = (StopIteration, KeyboardInterrupt, TypeError, ValueError, MemoryError)


class _Together:
    def __init__(self, comm: Any, alike: str) -> None:
        self._comm, self._alike = comm, alike
        self._shared: list[Any] = []

    def __enter__(self) -> list[Any]:
        return self._shared

    def __exit__(self, _kind: object, failure: BaseException | None, _trace: object) -> None:
        if self._comm is None:
            return
        from mpi4py import MPI

        checksum = zlib.crc32(b"".join(map(_as_bytes, self._shared)))
        flags = np.array([failure is not None, checksum, -checksum], np.int64)
        self._comm.Allreduce(MPI.IN_PLACE, flags, MPI.MAX)
        if flags[0]:
            kind = next((kind for kind in _RELAYED if isinstance(failure, kind)), RuntimeError)
            reports = self._comm.allgather(None if failure is None else (kind, str(failure)))
            if failure is None:
                rank, (kind, message) = next(pair for pair in enumerate(reports) if pair[1])
                raise kind(f"on rank {rank}: {message}")
        elif flags[1] != -flags[2]:
            raise ValueError(f"{self._alike} must be the same on every rank")


@dataclass(frozen=True)
class Shards:
    comm: Any = None  # an mpi4py communicator of several ranks
    first_row: int = 0  # of this rank's shard, among all the rows
    all_rows: int = 0

    def together(self, alike: str = "") -> _Together:
        """A context that raises on every rank if its block does on any, so none is left waiting.

        It gives a list. What the block adds must be the same on every rank; `alike` names it.
        """
        return _Together(self.comm, alike)

    def holding(self, rows: int) -> Shards:
        """These shards, once this rank has so many rows."""
        counts = [rows] if self.comm is None else self.comm.allgather(rows)
        rank = 0 if self.comm is None else self.comm.Get_rank()
        return replace(self, first_row=sum(counts[:rank]), all_rows=sum(counts))

    def from_first_rank(self, value: T) -> T:
        return value if self.comm is None else self.comm.bcast(value)

    def add(self, backend: Backend, part: Array) -> Array:
        if self.comm is None:
            return part
        return backend.asarray(self.add_on_host(backend.to_host(part)), "float64")

    def largest(self, value: float) -> float:
        return value if self.comm is None else max(self.comm.allgather(value))

    def add_on_host(self, part: Floats) -> Floats:
        if self.comm is None:
            return part
        # MPI does not promise every rank the same bits from Allreduce.
        total = np.empty(part.shape, part.dtype)
        self.comm.Reduce(np.ascontiguousarray(part), total)
        self.comm.Bcast(total)
        return total

    def dataset(
        self, backend: Backend, rows: Batch, key: int, n_params: int, pooled: bool
    ) -> Dataset:
        data = Dataset(backend, rows, key, n_params, pooled=pooled)
        if self.comm is not None:
            data = replace(data, gather=self.comm.allgather, rank=self.comm.Get_rank())
            _ = data.sample, data.size  # gathered now, so that one rank may read them alone
        return data

    def scale_of(self, backend: Backend, batch: Batch) -> float:
        """The robust scale of all the ranks' y."""
        return batch_scale(backend, batch, None if self.comm is None else self.add_on_host)


ALONE = Shards()


def _as_bytes(item: object) -> bytes:
    return item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode()


def open_shards(comm: Any) -> Shards:
    if comm is None:
        return ALONE
    if not all(hasattr(comm, name) for name in ("Get_size", "Allreduce", "allgather")):
        raise TypeError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    return Shards(comm if comm.Get_size() > 1 else None)
