"""What the kernels are given: networks, noise, losses and batches, in the layout of `base.py`."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core import Array

ACTIVATIONS = ("identity", "tanh", "relu", "leaky_relu", "elu", "sigmoid", "softplus", "silu")
SAVE_SLOPES = ("silu",)  # whose output does not determine their slope


class Law(IntEnum):
    """The standard distributions that the kernels draw from."""

    UNIFORM = 0
    NORMAL = 1
    LOGISTIC = 2
    LAPLACE = 3


class Stream(IntEnum):
    """Independent noise under one key."""

    INPUTS = 0
    JITTER = 1


class Architecture(NamedTuple):
    widths: tuple[int, ...]
    activations: tuple[str, ...]  # one for each layer
    dtype: str


class Feed(NamedTuple):
    """A generator's inputs: `draws` of the noise for each of n rows, which share that row's x."""

    noise: Array  # (columns, draws * n), with the draws the outer axis
    x: Array | None = None  # (features, n)
    draws: int = 1

    def joined(self, xp: Any) -> Array:
        """(features + columns, draws * n)"""
        if self.x is None:
            return self.noise
        features, rows = self.x.shape
        inputs = xp.empty((features + len(self.noise), self.draws, rows), self.noise.dtype)
        inputs[:features] = self.x[:, None]
        inputs[features:] = self.noise.reshape(-1, self.draws, rows)
        return inputs.reshape(len(inputs), -1)


class Ranking(NamedTuple):
    """What samples are ranked against: the logits are sharpness (y - samples) + jitter."""

    y: Array
    jitter: Array | None
    weights: Array | None
    sharpness: float
    bump_width: float | None = None  # for BumpLoss; None means RankLoss


class RankMap(NamedTuple):
    """A smooth rising map of each column: a cubic spline, with tails that never go flat.

    A value v belongs to piece k if k knots are at or below it. The piece is (origin, rate, is a
    tail, 0, c0, c1, c2, c3), and maps v to c0 + c1 t + c2 t^2 + c3 t^3, with t = rate (v - origin).
    In a tail, t is then replaced by 1 - 1 / (1 + log(1 + t)).
    """

    knots: Array  # (columns, places): places is a power of two, and NaN fills those past the knots
    pieces: Array  # (columns, places, 8)

    def in_units(self, centres: Array, scales: Array) -> RankMap:
        """The same map of (v - centres) / scales, for host arrays (columns, 1)."""
        knots, pieces = (self.knots - centres) / scales, self.pieces.copy()
        pieces[..., 0] = (pieces[..., 0] - centres) / scales
        pieces[..., 1] *= scales
        return RankMap(knots.astype(self.knots.dtype), pieces)


class Basis(NamedTuple):
    """Features of ranks u in (-1, 1): each column's Q[1], ..., Q[orders], and then some products.

    Q[0] = 1, Q[1] = 2u and Q[j + 1] = 2u Q[j] - 4j^2 / (4j^2 - 1) Q[j - 1] are the Legendre
    polynomials, at a scale that spares the recurrence a multiplication. A product's two factors
    are places in the list of each column's first `crossed` polynomials and then the covariates.
    """

    orders: int
    crossed: int = 0
    products: Array | None = None  # (count, 2), int64
    with_squares: bool = False  # whether the features' squares follow them


class Moments(NamedTuple):
    """The loss gaps' W gaps, for the gaps between the draws' mean features and the target."""

    ranks: RankMap
    basis: Basis
    target: Array  # float64, like the weights
    weights: Array  # W's diagonal; for `Fusion`, W itself will also do
    row_weights: Array | None = None  # of draws (d, K, n)


class MomentsGivenX(NamedTuple):
    """`Moments` whose target is the rows' own mean features, plus the energy score of `scores`.

    The covariates are the first `x_orders` polynomials of x's ranks.
    """

    moments: Moments
    x_ranks: RankMap
    x_orders: int
    scores: RankMap
    y: Array
    dimensions: int  # as for `Energy`


class Energy(NamedTuple):
    """The rows' mean energy score."""

    y: Array
    weights: Array | None
    dimensions: int  # of each space, over which it is averaged


class PooledRanking(NamedTuple):
    """The flatness of y's ranks among k draws from a pool; if dual, of the pool's among y."""

    y: Array
    weights: Array | None
    k: int
    dual: bool
    sharpness: float
    jitter: float  # the scale of the Laplace noise that is added to what is ranked
    key: int  # of that noise


class Slices(NamedTuple):
    """A loss of the outputs of a linear layer, whose weights `matrix` may draw anew for a key."""

    loss: FusableLoss
    layer: Architecture
    theta: Array
    matrix: Callable[[int], NDArray[np.float64]] | None
    y: Array
    projected: Array | None  # the array that is the loss's y, if it reads one


class Fusion(NamedTuple):
    """A network and a weighted sum of losses, which a backend may run as one call."""

    net: Architecture
    feed: Feed
    y: Array  # the very arrays that the losses read, so that a descent can refill them
    weights: Array | None
    units: list[Array] | None  # the centres and scales of y, and then of x, each (columns, 1)
    losses: tuple[FusableLoss, ...]
    factors: tuple[float, ...]
    lattice: tuple[int, ...] | None  # for a pool: the steps with which `fill_pool` refills it


FusableLoss: TypeAlias = Ranking | PooledRanking | Moments | MomentsGivenX | Energy | Slices


class AdamSettings(NamedTuple):
    learning_rate: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


class Epochs(NamedTuple):
    """Where minibatches come from: `size` at a time of `rows`, shuffled under `key`."""

    rows: NDArray[np.intp]
    size: int
    key: int
    x: Array | None  # of all the rows, like the weights
    weights: Array | None
