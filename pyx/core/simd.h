/* Vector primitives that Cython cannot spell. Compile with -DREAL_BYTES=4 or 8. */
#pragma once
#include <math.h>
#include <stdint.h>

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
#else
typedef double real;
typedef uint64_t real_bits;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define INTRINSIC(op) X86(op, pd)
#endif

enum { LANES = VECTOR_BYTES / REAL_BYTES, TILE_VECTORS = 8, TILE_ROWS = TILE_VECTORS * LANES };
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
static inline vec where_positive(vec x, vec a, vec b) { return blend((bits)(x > 0), a, b); }
static inline vec pow2(vec n_plus_rounder) { return (vec)((bits)n_plus_rounder << MANTISSA_BITS); }
static inline vec floor_log2(vec x) {
    return (vec)((bits)x >> MANTISSA_BITS | (bits)splat(INTEGER_ULP)) - (INTEGER_ULP + EXPONENT_BIAS);
}

static inline void prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }

/* target[j * out + i] = source[i * in + j] for i, j < 4. */
typedef real quad __attribute__((vector_size(4 * REAL_BYTES), aligned(REAL_BYTES), may_alias));
#define ZIP(a, b, i) ((quad){a[i], b[i], a[i + 1], b[i + 1]})
#define QUAD(address) (*(quad*)(address))
static inline void transpose_quads(const real* source, intptr_t in, real* target, intptr_t out) {
    quad a = QUAD(source), b = QUAD(source + in), c = QUAD(source + 2 * in), d = QUAD(source + 3 * in);
    quad e = ZIP(a, c, 0), f = ZIP(b, d, 0), g = ZIP(a, c, 2), h = ZIP(b, d, 2);
    QUAD(target) = ZIP(e, f, 0), QUAD(target + out) = ZIP(e, f, 2);
    QUAD(target + 2 * out) = ZIP(g, h, 0), QUAD(target + 3 * out) = ZIP(g, h, 2);
}

/* at_most and at_least keep a NaN in x. */
#ifdef __SSE2__
#include <immintrin.h>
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
