"""The CPU kernels. setup.py compiles this module once per dtype and instruction set."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.math cimport (INFINITY, M_LN2, M_LOG2E, M_SQRT2, NAN, ceil, copysign, exp, fabs, isfinite,
                        isnan, log, log2, sqrt)
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memmove, memset

from simd cimport *  # no-cython-lint

cnp.import_array()

# Each part names those that it needs, which come before it.
include "core/arrays.pxi"
include "core/transpose.pxi"
include "core/parallel.pxi"
include "core/vector_math.pxi"
include "core/noise.pxi"

include "network/dense.pxi"
include "network/activations.pxi"
include "network/tiles.pxi"
include "network/network.pxi"
include "network/survey.pxi"
include "network/lookup.pxi"
include "network/table.pxi"
include "network/run.pxi"

include "losses/comparisons.pxi"
include "losses/bump_loss.pxi"
include "losses/rank_loss.pxi"
include "losses/soft_rank.pxi"
include "losses/binomial.pxi"
include "losses/energy_score.pxi"
include "losses/flatness.pxi"
include "losses/smooth_rank.pxi"
include "losses/legendre.pxi"

include "optimize/sorted_draws.pxi"
include "optimize/sorted_ranks.pxi"
include "optimize/fused_losses.pxi"
include "optimize/fused.pxi"
include "optimize/adam.pxi"
include "optimize/batches.pxi"
include "optimize/descent.pxi"

include "qrnn/products.pxi"
include "qrnn/head.pxi"
include "qrnn/layers.pxi"
include "qrnn/members.pxi"

include "forecast/kalman.pxi"
