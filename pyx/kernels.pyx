"""The CPU kernels. setup.py compiles this module once per dtype and instruction set."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_SQRT2, ceil, isfinite, sqrt
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from simd cimport *  # no-cython-lint

cnp.import_array()

include "arrays.pxi"
include "transpose.pxi"
include "parallel.pxi"
include "vector_math.pxi"
include "noise.pxi"
include "dense.pxi"
include "activations.pxi"
include "network.pxi"
include "comparisons.pxi"
include "bump_loss.pxi"
include "rank_loss.pxi"
include "soft_rank.pxi"
include "binomial.pxi"
include "energy_score.pxi"
include "flatness.pxi"
include "fused.pxi"
include "adam.pxi"
