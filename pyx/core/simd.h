/* Vector primitives that Cython cannot spell. Compile with -DREAL_BYTES=4 or 8. */
#pragma once
#include <math.h>
#include <stdint.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(op, type) _mm512_##op##_##type
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(op, type) _mm256_##op##_##type
#else
#define VECTOR_BYTES 16
#define X86(op, type) _mm_##op##_##type
#endif

#if REAL_BYTES == 4
typedef float real;
typedef uint32_t real_bits;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define INTRINSIC(op) X86(op, ps)
#define AVX512_COMPARE _mm512_cmp_ps_mask
#else
typedef double real;
typedef uint64_t real_bits;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define INTRINSIC(op) X86(op, pd)
#define AVX512_COMPARE _mm512_cmp_pd_mask
#endif

/* A tile has 256 bytes of each feature at most, so that 64 features fill half of an L1 cache. */
enum { LANES = VECTOR_BYTES / REAL_BYTES, TILE_VECTORS = VECTOR_BYTES == 64 ? 4 : 8 };
enum { TILE_ROWS = TILE_VECTORS * LANES };
#if defined(__AVX512F__) || defined(__aarch64__)
enum { REGISTERS = 32 };
#else
enum { REGISTERS = 16 };
#endif
enum { WIDE_LANES = VECTOR_BYTES / 8, TILE_WIDES = TILE_ROWS / WIDE_LANES };
/* Aligned like a scalar, so that any real* may be read as a vec*. */
typedef real vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t wide __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* Adding ROUNDER to x leaves round(x) + EXPONENT_BIAS in the low bits of the sum. */
#define INTEGER_ULP ((real)((real_bits)1 << MANTISSA_BITS))
#define ROUNDER ((real)1.5 * INTEGER_ULP + EXPONENT_BIAS)

static inline vec splat(real x) { return x - (vec){0}; }
static inline vec blend(bits mask, vec a, vec b) { return (vec)((mask & (bits)a) | (~mask & (bits)b)); }
static inline vec where_positive(vec x, vec a, vec b) {
#ifdef __AVX512F__
    return INTRINSIC(mask_blend)(AVX512_COMPARE(x, splat(0), _CMP_GT_OQ), b, a);
#else
    return blend((bits)(x > 0), a, b);
#endif
}
static inline int has_nan(vec x) {
    wide unequal = (wide)(x != x);
    uint64_t any = 0;
    for (int i = 0; i < WIDE_LANES; i++) any |= unequal[i];
    return any != 0;
}
static inline vec pow2(vec n_plus_rounder) { return (vec)((bits)n_plus_rounder << MANTISSA_BITS); }
static inline vec floor_log2(vec x) {
    return (vec)((bits)x >> MANTISSA_BITS | (bits)splat(INTEGER_ULP)) - (INTEGER_ULP + EXPONENT_BIAS);
}

static inline void prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }
static inline void prefetch_near(const void* line) { __builtin_prefetch(line, 0, 3); }

/* target[j * out + i] = source[i * in + j] for i, j < 4. */
typedef real quad __attribute__((vector_size(4 * REAL_BYTES), aligned(REAL_BYTES), may_alias));
typedef real_bits quad_lanes __attribute__((vector_size(4 * REAL_BYTES)));
#ifdef __clang__
#define ZIP(a, b, i) __builtin_shufflevector(a, b, i, i + 4, i + 1, i + 5)
#else
#define ZIP(a, b, i) __builtin_shuffle(a, b, (quad_lanes){i, i + 4, i + 1, i + 5})
#endif
#define QUAD(address) (*(quad*)(address))
static inline void transpose_quads(const real* source, intptr_t in, real* target, intptr_t out) {
    quad a = QUAD(source), b = QUAD(source + in), c = QUAD(source + 2 * in), d = QUAD(source + 3 * in);
    quad e = ZIP(a, c, 0), f = ZIP(b, d, 0), g = ZIP(a, c, 2), h = ZIP(b, d, 2);
    QUAD(target) = ZIP(e, f, 0), QUAD(target + out) = ZIP(e, f, 2);
    QUAD(target + 2 * out) = ZIP(g, h, 0), QUAD(target + 3 * out) = ZIP(g, h, 2);
}

/* The lower (0) or the upper (1) halves of a and b, interleaved. */
#define EACH_LANE _Pragma("GCC unroll 16") for (int i = 0; i < LANES; i++)
static inline vec zip_halves(vec a, vec b, int half) {
#ifdef __AVX512F__
    bits from = {0};
    EACH_LANE from[i] = i % 2 * LANES + (half * LANES + i) / 2;
    return INTRINSIC(permutex2var)(a, (__m512i)from, b);
#else
    vec out = a;
    EACH_LANE out[i] = (i % 2 ? b : a)[(half * LANES + i) / 2];
    return out;
#endif
}

/* For each lane i and k < 4, gather_quads sets four[k][i] = table[at[i] + k], and scatter_quads adds
   four[k][i] to sums[at[i] + k]. The processors' own gathers are slower. add_lane_sums adds all
   the lanes of four[k] to sums[k]. */
#if defined(__SSE2__) && REAL_BYTES == 4
static inline void transpose_within_quads(vec* four) {
    vec e = INTRINSIC(unpacklo)(four[0], four[2]), f = INTRINSIC(unpacklo)(four[1], four[3]);
    vec g = INTRINSIC(unpackhi)(four[0], four[2]), h = INTRINSIC(unpackhi)(four[1], four[3]);
    four[0] = INTRINSIC(unpacklo)(e, f), four[1] = INTRINSIC(unpackhi)(e, f);
    four[2] = INTRINSIC(unpacklo)(g, h), four[3] = INTRINSIC(unpackhi)(g, h);
}
static inline void gather_quads(const real* table, const int32_t* at, vec* four) {
    for (int k = 0; k < 4; k++) {
#if VECTOR_BYTES == 64
        four[k] = _mm512_broadcast_f32x4(QUAD(table + at[k]));
        for (int q = 4; q < 16; q += 4)
            four[k] = _mm512_mask_broadcast_f32x4(four[k], 15 << q, QUAD(table + at[q + k]));
#elif VECTOR_BYTES == 32
        four[k] = _mm256_set_m128(QUAD(table + at[4 + k]), QUAD(table + at[k]));
#else
        four[k] = QUAD(table + at[k]);
#endif
    }
    transpose_within_quads(four);
}
static inline void scatter_quads(double* sums, const int32_t* at, vec* four) {
    transpose_within_quads(four);
    __asm__("" : "+m"(*(vec(*)[4])four)); /* reading memory is cheaper than picking out lanes */
    EACH_LANE {
        const real* terms = (real*)(four + i % 4) + i / 4 * 4;
#if VECTOR_BYTES > 16
        _mm256_storeu_pd(sums + at[i], _mm256_cvtps_pd(QUAD(terms)) + _mm256_loadu_pd(sums + at[i]));
#else
        for (int k = 0; k < 4; k++) sums[at[i] + k] += terms[k];
#endif
    }
}
static inline void add_lane_sums(double* sums, vec* four) {
    transpose_within_quads(four);
    vec quads = (four[0] + four[1]) + (four[2] + four[3]);
    quad total = QUAD(&quads);
    for (int q = 4; q < LANES; q += 4) total += QUAD((real*)&quads + q);
    for (int k = 0; k < 4; k++) sums[k] += total[k];
}
#else
static inline void add_lane_sums(double* restrict sums, vec* restrict four) {
    for (int k = 0; k < 4; k++) {
        real lanes[LANES];
        EACH_LANE lanes[i] = four[k][i];
        _Pragma("GCC unroll 4") for (int half = LANES / 2; half; half /= 2)
            for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
        sums[k] += lanes[0];
    }
}
static inline void gather_quads(const real* table, const int32_t* at, vec* four) {
    for (int k = 0; k < 4; k++) {
        vec terms = {0};
        EACH_LANE terms[i] = table[at[i] + k];
        four[k] = terms;
    }
}
static inline void scatter_quads(double* restrict sums, const int32_t* at, vec* restrict four) {
    for (int i = 0; i < LANES; i++)
        for (int k = 0; k < 4; k++) sums[at[i] + k] += ((real*)(four + k))[i];
}
#endif

/* at_most and at_least keep a NaN in x. */
#ifdef __SSE2__
static inline vec at_most(vec x, vec limit) { return INTRINSIC(min)(limit, x); }
static inline vec at_least(vec x, vec limit) { return INTRINSIC(max)(limit, x); }
static inline vec vsqrt(vec x) { return INTRINSIC(sqrt)(x); }
#define multiply_low_words(a, b) ((wide)X86(mul, epu32)((INTEGERS)(a), (INTEGERS)((wide){0} + (b))))
typedef long long INTEGERS __attribute__((vector_size(VECTOR_BYTES)));
static inline unsigned flush_subnormals(void) { unsigned old = _mm_getcsr(); _mm_setcsr(old | 0x8040); return old; }
static inline void restore_subnormals(unsigned old) { _mm_setcsr(old); }
#else
static inline vec at_most(vec x, vec limit) { return blend((bits)(x > limit), limit, x); }
static inline vec at_least(vec x, vec limit) { return blend((bits)(x < limit), limit, x); }
static inline vec vsqrt(vec x) { for (int i = 0; i < LANES; i++) x[i] = sqrt(x[i]); return x; }
#define multiply_low_words(a, b) (((a) & 0xFFFFFFFFu) * (uint64_t)(b))
static inline unsigned flush_subnormals(void) { return 0; }
static inline void restore_subnormals(unsigned old) { (void)old; }
#endif
