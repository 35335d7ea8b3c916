"""The seam between the library and its kernels.

Behind the seam the rows are the last axis, so that neighbouring vector lanes and GPU threads read
neighbouring memory: network inputs are (features, rows), samples (slices, K, n), observations
(slices, n), and their weights (n,) or None. Arrays are C-contiguous, on the backend and in one
dtype unless a method says otherwise. Sums over rows come back in float64. No method waits for a
device, except `to_host`, `settle` and an evaluator's calls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._core import Array, finite_array
from .kalman import Filtered, KalmanSettings, Track
from .operands import (
    AdamSettings,
    Architecture,
    Basis,
    Epochs,
    Feed,
    Fusion,
    Law,
    Ranking,
    RankMap,
    Stream,
)
from .qrnn import QRNN, QRNNData, QRNNSettings

Scalar: TypeAlias = Any  # a float, or a 0-d float64 array on a device
# (theta, scale) -> (value, gradient or None), all on a backend
Function: TypeAlias = Callable[[Array, float], tuple[Scalar, Array | None]]
# (theta, scale, with_gradient) -> (value, gradient or None), all on the host
HostFunction: TypeAlias = Callable[[NDArray[np.float64], float, bool], tuple[float, Any]]

# (theta, the noise's key (1,), the batch's rows) -> (value, gradient), all on a backend
StepFunction: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
# (the first step, the count) -> their keys (count,) and their batches (count, rows), on the host
StepPlan: TypeAlias = Callable[[int, int], tuple[NDArray[np.uint64], NDArray[np.intp]]]

# d_out (n_outputs, rows) -> d_theta, in a new float64 array
Pullback: TypeAlias = Callable[[Array], Array]


class Descent(Protocol):
    """Many of `Backend.adam_step`, each with its own value and gradient, in one call."""

    @property
    def reached(self) -> int:
        """The step that is next, also after an interrupt."""

    def run(
        self,
        state: Array,
        theta: Array,
        log: Array,
        first: int,
        rates: NDArray[np.float64],
        beta1: float,
        beta2: float,
        epsilon: float,
    ) -> None: ...


class Evaluator:
    """Calls a function on the backend for an optimiser on the host, and waits for the answer."""

    def __init__(self, backend: Backend, dtype: str) -> None:
        self._backend, self._dtype = backend, dtype

    def __call__(
        self, function: Function, theta: NDArray[np.float64], scale: float
    ) -> tuple[float, Any]:
        backend = self._backend
        with backend.active():
            value, gradient = function(backend.asarray(theta, self._dtype), scale)
            return float(value), None if gradient is None else backend.to_host(gradient)


class Backend(ABC):
    name: str
    xp: Any  # the array module
    chunk_rows: int  # the most network rows to work on at a time
    chunk_bytes: int  # the most memory for one chunk
    kept_bytes: int  # the most memory for chunks kept between a loss's two passes

    @abstractmethod
    def active(self) -> AbstractContextManager[object]:
        """The context in which to call `xp` and the kernels."""

    @abstractmethod
    def asarray(self, array: Array, dtype: DTypeLike, *, copy: bool = False) -> Array:
        """A host or device array as a C-contiguous one here, copied only if needed or asked."""

    @abstractmethod
    def to_host(self, array: Array) -> NDArray[Any]: ...

    def settle(self) -> None:  # noqa: B027
        """Wait for the work so far, so that another stream may use its results."""

    def evaluator(self, dtype: str, *, repeats: bool) -> Evaluator:
        """For one function, to be passed at every call.

        `repeats` promises that after its first call the function runs the same kernels on the same
        arrays, and moves nothing to or from the host, so that the backend may replay a recording.
        """
        return Evaluator(self, dtype)

    def fuse(self, fusion: Fusion) -> HostFunction | None:
        """`generate`, the loss and the way back as one call; None if the backend has no such thing.

        For a ranking with no units or table it has the bits of `rank_counts` and `flatness`.
        """
        return None

    def descent(
        self, fused: HostFunction, y: Array, epochs: Epochs | None, key: int, scale: float
    ) -> Descent | None:
        """Adam on what `fuse` gave, whose arrays each step refills with noise and a batch."""
        return None

    def replayed_descent(self, function: StepFunction, plan: StepPlan) -> Descent | None:
        """Adam on a function that `repeats`, as for `evaluator`, if the backend can record that.

        The function hands its key on to `fill_noise` and `fill_pool`, as an array.
        """
        return None

    def checking(self, checks: list[tuple[str, Array]], dtype: str) -> Backend:
        """Raises unless the named arrays are finite: at once, or by the result's `checked`.

        A device's answer comes along with the next array that goes `to_host`, which saves a wait.
        """
        for name, array in checks:
            finite_array(name, array, dtype)
        return self

    def checked(self) -> None:  # noqa: B027
        """Finishes what `checking` began."""

    def generate(
        self, net: Architecture, theta: Array, feed: Feed, tape: Array | None
    ) -> tuple[Array, Pullback]:
        """`forward` and `pull_back` for theta's gradient alone, by any path that is as exact."""
        inputs = feed.joined(self.xp)
        out = self.xp.empty((net.widths[-1], inputs.shape[1]), net.dtype)
        self.forward(net, theta, inputs, out, tape)
        return out, lambda d_out: self.pull_back(net, theta, inputs, d_out, None, tape)

    def generator_tape_size(self, net: Architecture, features: int, rows: int) -> int:
        """As `tape_size`, for `generate` with so many columns of x. 0 asks for none."""
        return self.tape_size(net, rows)

    @abstractmethod
    def fill_noise(self, out: Array, law: Law, key: int, stream: Stream, first_row: int) -> None:
        """Fill out (slots, rows) with noise that depends on key, stream, row and slot alone."""

    @abstractmethod
    def fill_pool(self, out: Array, law: Law, key: int, steps: tuple[int, ...]) -> None:
        """Fill out (1 + len(steps), m) with noise that is spread evenly.

        With w[c, r] the 32-bit words behind `fill_noise` for Stream.INPUTS, column 0 uses the
        words (2^32 r + w[0, r]) // m, one in each stratum, and column c the shifted lattice
        (w[c, 0] + r steps[c - 1]) mod 2^32.
        """

    @abstractmethod
    def tape_size(self, net: Architecture, rows: int) -> int:
        """The entries of a tape, where `forward` saves what `pull_back` would recompute."""

    @abstractmethod
    def forward(
        self, net: Architecture, theta: Array, inputs: Array, out: Array, tape: Array | None
    ) -> None:
        """Map inputs (n_in, rows) to out (n_out, rows). Both may be in Fortran order."""

    @abstractmethod
    def pull_back(
        self,
        net: Architecture,
        theta: Array,
        inputs: Array,
        d_out: Array,
        d_inputs: Array | None,
        tape: Array | None,
    ) -> Array:
        """Return d_theta, and fill d_inputs if given. Layouts are as for `forward`."""

    @abstractmethod
    def rank_counts(self, samples: Array, ranking: Ranking) -> Array:
        """The soft counts (slices, K + 1)."""

    @abstractmethod
    def rank_pull_back(self, samples: Array, ranking: Ranking, d_counts: Array) -> Array: ...

    @abstractmethod
    def soft_ranks(
        self, values: Array, reference: Array, weights: Array | None, sharpness: float
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """mean_j LaplaceCdf(sharpness (values[s, i] - reference[s, j])), all in float64.

        weights (m,) belong to the reference, and have a mean of 1.
        Also returns the pullback, from d_ranks to (d_values, d_reference).
        """

    @abstractmethod
    def binomial_counts(self, ranks: Array, weights: Array | None, k: int) -> Array:
        """counts[s, r] = sum_i weights[i] Binomial(r; k, ranks[s, i]), all in float64."""

    @abstractmethod
    def binomial_pull_back(self, ranks: Array, weights: Array | None, d_counts: Array) -> Array: ...

    @abstractmethod
    def smooth_ranks(self, values: Array, ranks: RankMap) -> tuple[Array, Array]:
        """The map at values (columns, ...), and its slopes there. An infinite value gives NaN."""

    @abstractmethod
    def legendre_sums(
        self, ranks: Array, basis: Basis, covariates: Array | None, weights: Array | None
    ) -> Array:
        """The features' weighted sums (1, features), over ranks (columns, K, n) or (columns, n).

        covariates is (covariates, n).
        """

    @abstractmethod
    def legendre_pull_back(
        self,
        ranks: Array,
        slopes: Array,
        basis: Basis,
        covariates: Array | None,
        weights: Array | None,
        d_sums: Array,
    ) -> Array:
        """The gradient in the values that `smooth_ranks` took to these ranks and slopes."""

    @abstractmethod
    def energy_total(
        self, samples: Array, y: Array, weights: Array | None, dimensions: int
    ) -> Array:
        """The scores' weighted sum (1,). Each `dimensions` slices in turn are one space."""

    @abstractmethod
    def energy_pull_back(
        self, samples: Array, y: Array, weights: Array | None, dimensions: int, factor: Scalar
    ) -> Array:
        """factor times the gradient of `energy_total`. A distance of 0 has gradient 0."""

    @abstractmethod
    def flatness(self, counts: Array, weight: float) -> tuple[Scalar, Array]:
        """weight times the mean over slices of sum_m (share_m - 1 / bins)^2, and its gradient."""

    @abstractmethod
    def adam_step(
        self,
        state: Array,
        theta: Array,
        gradient: Array,
        log: Array,
        value: Scalar,
        step: int,
        settings: AdamSettings,
    ) -> None:
        """Take step number `step`, counted from 0, in place.

        state is (4, n_params) in float64: the parameters, the two moments, and the parameters
        that had the lowest value. theta gets the new parameters in its own dtype. log[0] is the
        lowest value and log[1 + step] this one. If the value or the gradient's square is not
        finite, the log gets infinity and nothing else changes.
        """

    @abstractmethod
    def qrnn_predict(self, qrnn: QRNN, thetas: Array, x: Array) -> Array:
        """The knots (len(LEVELS), n) or the classes' chances (classes, n), for x (n, 2, columns).

        They are the mean over the rows of thetas.
        """

    @abstractmethod
    def qrnn_steps(
        self,
        qrnn: QRNN,
        data: QRNNData,
        state: Array,
        batches: NDArray[np.intp],
        first_step: int,
        pace: NDArray[np.float64],
        settings: QRNNSettings,
    ) -> Array:
        """Train each member on its own batches (members, steps, BATCH), and give the losses.

        state is (members, 4, size): theta, Adam's two moments, and theta's running average. pace
        (steps, 2) has each step's learning rate and its share in that average. The gates
        stay at 0 or above. Row i, at place r in the batch of step s, has the
        masks from SplitMix64(i, s BATCH + r) mod MASK_STARTS on.

        The gradient is that of the pinball loss at the knots: LEVEL_WEIGHTS[j] (P - LEVELS[j]) for
        knot j, where P is the chance that the outcome lies below it. An outcome that is known only
        to lie in an interval is taken to follow the row's distribution within it, as in EM, so P is
        (LEVELS[j] - F(lower)) / (F(upper) - F(lower)), clipped to [0, 1]. The truth is then
        a fixed point, however wide the interval. The loss that is reported measures to the
        interval's nearer end.

        For classes the gradient is that of -log p, and the loss that is reported is 1 - p.
        """

    @abstractmethod
    def kalman_filter(self, settings: KalmanSettings, tracks: list[Track]) -> list[Filtered]:
        """Filter each series under all the settings. Its arrays are on the host, in float64."""

    @abstractmethod
    def kalman_whiten(
        self, settings: KalmanSettings, setting: int, track: Track, terms: NDArray[np.float64]
    ) -> None:
        """Replace terms (n, width) by their standardised innovations under one setting.

        Least squares on those is generalised least squares. A row is 0 where the track's value is
        missing, and at its first value.
        """
