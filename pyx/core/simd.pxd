from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    # Cython takes these for scalars and emits their operators as written; C sees the true types.
    ctypedef double real
    ctypedef double vec
    ctypedef uint64_t wide  # a vector of 64-bit integers

    enum:
        REAL_BYTES
        EXPONENT_BIAS
        LANES
        TILE_VECTORS
        TILE_ROWS
        TILE_WIDES
        REGISTERS

    const real ROUNDER

    vec splat(real x)
    vec where_positive(vec x, vec if_positive, vec otherwise)
    vec at_most(vec x, vec limit)
    vec at_least(vec x, vec limit)
    vec vsqrt(vec x)
    vec pow2(vec n_plus_rounder)
    vec floor_log2(vec x)
    void prefetch(const void* line)
    void prefetch_near(const void* line)
    bint has_nan(vec x)
    void transpose_quads(const real* source, Py_ssize_t step, real* target, Py_ssize_t out_step)
    vec zip_halves(vec a, vec b, int half)
    void gather_quads(const real* table, const int32_t* at, vec* four)
    void scatter_quads(double* sums, const int32_t* at, vec* four)
    void add_lane_sums(double* sums, vec* four)
    wide multiply_low_words(wide a, uint32_t b)
    unsigned flush_subnormals()
    void restore_subnormals(unsigned flags)
