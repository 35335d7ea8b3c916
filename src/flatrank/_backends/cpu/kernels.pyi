"""The interface of every build of pyx/kernels.pyx, such as avx2_float32."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from ..base import Descent
from ..kalman import KalmanSettings, Track
from ..operands import Fusion, Moments, MomentsGivenX, PooledRanking, Slices
from .threads import ThreadPolicy

_Array: TypeAlias = NDArray[Any]

class Network:
    def __init__(
        self, widths: Sequence[int], activations: Sequence[int], features: int
    ) -> None: ...
    def tape_size(self, rows: int) -> int: ...
    def forward(
        self,
        theta: _Array,
        inputs: _Array,
        x: _Array | None,
        draws: int,
        out: _Array,
        tape: _Array | None,
        policy: ThreadPolicy,
    ) -> None: ...
    def pull_back(
        self,
        theta: _Array,
        inputs: _Array,
        x: _Array | None,
        draws: int,
        d_out: _Array,
        d_inputs: _Array | None,
        tape: _Array | None,
        policy: ThreadPolicy,
    ) -> _Array: ...

class Table: ...

class Run:
    out: _Array
    def __init__(
        self,
        network: Network,
        theta: _Array,
        noise: _Array,
        x: _Array | None,
        draws: int,
        tape: _Array | None,
        table: Table | None,
        policy: ThreadPolicy,
    ) -> None: ...
    def pull_back(self, d_out: _Array) -> _Array: ...

class Batches:
    def __init__(self, rows: _Array, size: int, key: int) -> None: ...

class Comparisons:
    def counts(self, samples: _Array, policy: ThreadPolicy) -> _Array: ...
    def pull_back(self, samples: _Array, d_counts: _Array, policy: ThreadPolicy) -> _Array: ...

class Legendre:
    def __init__(
        self, orders: int, crossed: int, factors: _Array | None, with_squares: bool
    ) -> None: ...
    def sums(
        self,
        ranks: _Array,
        covariates: _Array | None,
        weights: _Array | None,
        policy: ThreadPolicy,
    ) -> _Array: ...
    def pull_back(
        self,
        ranks: _Array,
        slopes: _Array,
        covariates: _Array | None,
        weights: _Array | None,
        d_sums: _Array,
        policy: ThreadPolicy,
    ) -> _Array: ...

class FusedLoss: ...

class Fused:
    def __init__(
        self,
        fusion: Fusion,
        network: Network,
        losses: tuple[FusedLoss, ...],
        tape_size: int,
        may_tabulate: bool,
        policy: ThreadPolicy,
    ) -> None: ...
    def __call__(
        self, theta: _Array, scale: float, with_gradient: bool
    ) -> tuple[float, _Array | None]: ...

class SoftRanks:
    ranks: _Array
    def __init__(
        self,
        values: _Array,
        reference: _Array,
        weights: _Array | None,
        sharpness: float,
        policy: ThreadPolicy,
    ) -> None: ...
    def pull_back(self, d_ranks: _Array, policy: ThreadPolicy) -> tuple[_Array, _Array]: ...

_Batches: TypeAlias = Batches
_Fused: TypeAlias = Fused
_Network: TypeAlias = Network

class Kernels(Protocol):
    Batches: type[Batches]
    Fused: type[Fused]
    Legendre: type[Legendre]
    Run: type[Run]
    Network: type[Network]
    SoftRanks: type[SoftRanks]
    def find_table(
        self, network: _Network, theta: _Array, noise: _Array, draws: int, policy: ThreadPolicy
    ) -> Table | None: ...
    def FusedRanks(self, comparisons: Comparisons) -> FusedLoss: ...
    def FusedPooledRanks(self, given: PooledRanking, doubles: Kernels) -> FusedLoss: ...
    def FusedEnergy(self, y: _Array, weights: _Array | None, dimensions: int) -> FusedLoss: ...
    def FusedMoments(self, moments: Moments) -> FusedLoss: ...
    def FusedMomentsGivenX(self, given: MomentsGivenX) -> FusedLoss: ...
    def FusedSlices(self, given: Slices, inner: FusedLoss, layer: _Network) -> FusedLoss: ...
    def smooth_ranks(
        self, values: _Array, knots: _Array, pieces: _Array, policy: ThreadPolicy
    ) -> tuple[_Array, _Array]: ...
    def FusedDescent(
        self,
        fused: _Fused,
        batches: _Batches | None,
        y: _Array | None,
        x: _Array | None,
        weights: _Array | None,
        key: int,
        scale: float,
    ) -> Descent: ...
    def shuffled(self, rows: _Array, key: int) -> _Array: ...
    def transposed(self, matrix: _Array) -> _Array: ...
    def fill_pool(
        self, law: int, key: int, stream: int, steps: tuple[int, ...], out: _Array
    ) -> None: ...
    def fill_noise(
        self, law: int, key: int, stream: int, first_row: int, out: _Array, policy: ThreadPolicy
    ) -> None: ...
    def BumpComparisons(
        self, y: _Array, weights: _Array | None, draws: int, sharpness: float, width: float
    ) -> Comparisons: ...
    def RankComparisons(
        self, y: _Array, jitter: _Array | None, weights: _Array | None, draws: int, sharpness: float
    ) -> Comparisons: ...
    def binomial_counts(
        self, ranks: _Array, weights: _Array | None, k: int, policy: ThreadPolicy
    ) -> _Array: ...
    def binomial_pull_back(
        self, ranks: _Array, weights: _Array | None, d_counts: _Array, policy: ThreadPolicy
    ) -> _Array: ...
    def energy_total(
        self,
        samples: _Array,
        y: _Array,
        weights: _Array | None,
        dimensions: int,
        policy: ThreadPolicy,
    ) -> _Array: ...
    def energy_pull_back(
        self,
        samples: _Array,
        y: _Array,
        weights: _Array | None,
        dimensions: int,
        factor: float,
        policy: ThreadPolicy,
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
    def qrnn_predict(
        self,
        tables: _Array,
        width: int,
        outputs: int,
        has_classes: bool,
        thetas: _Array,
        x: _Array,
        policy: ThreadPolicy,
    ) -> _Array: ...
    def qrnn_steps(
        self,
        tables: _Array,
        width: int,
        outputs: int,
        levels: _Array,
        x: _Array,
        targets: _Array,
        outcome: int,
        masks: _Array,
        state: _Array,
        batches: _Array,
        first_step: int,
        pace: _Array,
        settings: tuple[float, ...],
        policy: ThreadPolicy,
    ) -> _Array: ...
    def kalman_filter(
        self, settings: KalmanSettings, tracks: list[Track], policy: ThreadPolicy
    ) -> list[tuple[_Array, _Array, _Array]]: ...
    def kalman_whiten(
        self, settings: KalmanSettings, setting: int, given: Track, terms: _Array
    ) -> None: ...
