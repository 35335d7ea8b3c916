"""The interface of every build of pyx/kernels.pyx, such as avx2_float32."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

class Network:
    def __init__(self, widths: Sequence[int], activations: Sequence[int]) -> None: ...
    def tape_size(self, rows: int) -> int: ...
    def forward(
        self, theta: _Array, inputs: _Array, out: _Array, tape: _Array | None, threads: int
    ) -> None: ...
    def pull_back(
        self,
        theta: _Array,
        inputs: _Array,
        d_out: _Array,
        d_inputs: _Array | None,
        tape: _Array | None,
        threads: int,
    ) -> _Array: ...

class SoftRanks:
    ranks: _Array
    def __init__(
        self, values: _Array, reference: _Array, sharpness: float, threads: int
    ) -> None: ...
    def pull_back(self, d_ranks: _Array, threads: int) -> tuple[_Array, _Array]: ...

class Kernels(Protocol):
    Network: type[Network]
    SoftRanks: type[SoftRanks]
    def fill_pool(
        self, law: int, key: int, stream: int, steps: tuple[int, ...], out: _Array
    ) -> None: ...
    def fill_noise(
        self, law: int, key: int, stream: int, first_row: int, out: _Array, threads: int
    ) -> None: ...
    def bump_counts(
        self, samples: _Array, y: _Array, sharpness: float, width: float, threads: int
    ) -> _Array: ...
    def bump_pull_back(
        self,
        samples: _Array,
        y: _Array,
        sharpness: float,
        width: float,
        d_counts: _Array,
        threads: int,
    ) -> _Array: ...
    def rank_counts(
        self, samples: _Array, y: _Array, jitter: _Array | None, sharpness: float, threads: int
    ) -> _Array: ...
    def rank_pull_back(
        self,
        samples: _Array,
        y: _Array,
        jitter: _Array | None,
        sharpness: float,
        d_counts: _Array,
        threads: int,
    ) -> _Array: ...
    def binomial_counts(self, ranks: _Array, k: int, threads: int) -> _Array: ...
    def binomial_pull_back(self, ranks: _Array, d_counts: _Array, threads: int) -> _Array: ...
    def energy_total(self, samples: _Array, y: _Array, dimensions: int, threads: int) -> _Array: ...
    def energy_pull_back(
        self, samples: _Array, y: _Array, dimensions: int, factor: float, threads: int
    ) -> _Array: ...
    def flatness(self, counts: _Array, weight: float) -> tuple[float, _Array]: ...
    def adam_step(
        self,
        state: _Array,
        theta: _Array,
        gradient: _Array,
        log: _Array,
        value: float,
        step: int,
        learning_rate: float,
        beta1: float,
        beta2: float,
        epsilon: float,
    ) -> None: ...
