// C (16, 8) += A (16, 8) B (8, 8) on the tensor cores, at the full precision of `real`.
// The whole warp takes part. With lane = 4 g + t, a lane holds
//     a = A[g][t], A[g + 8][t], A[g][t + 4], A[g + 8][t + 4]
//     b = B[t][g], B[t + 4][g]
//     c = C[g][2t], C[g][2t + 1], C[g + 8][2t], C[g + 8][2t + 1]

#ifdef __CUDACC__
// Reads only the top 19 bits of each entry of A and B.
DEVICE void mma_m16n8k8(float* c, const float* a, const float* b) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}

// A quarter of the above: a = A[g][t], b = B[t][g], c = C[g][2t], C[g][2t + 1].
DEVICE void mma_m8n8k4(double* c, double a, double b) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(c[0]), "+d"(c[1])
                 : "d"(a), "d"(b));
}
#endif

template <int N, class T = real>
struct Operand;

template <int N>
struct Operand<N, double> {
    double whole[N];
    DEVICE void set(int index, double value) { whole[index] = value; }
};

// Not a literal: the assembler would then feed the unmasked values, and copy them into place for
// it.
__constant__ unsigned tf32_bits = 0xFFFFE000u;

// TF32 has 11 significant bits, so a float32 goes in as two terms.
template <int N>
struct Operand<N, float> {
    float high[N], low[N];
    DEVICE void set(int index, float value) {
        high[index] = __uint_as_float(__float_as_uint(value) & tf32_bits);
        low[index] = value - high[index];
    }
};

DEVICE void multiply_add(double* c, const Operand<4, double>& a, const Operand<2, double>& b) {
    UNROLL for (int j = 0; j < 4; j++) mma_m8n8k4(c + j % 2 * 2, a.whole[j], b.whole[j / 2]);
}

// low * low, which is left out, is under 2^-20 of the product.
DEVICE void multiply_add(float* c, const Operand<4, float>& a, const Operand<2, float>& b) {
    mma_m16n8k8(c, a.low, b.high);
    mma_m16n8k8(c, a.high, b.low);
    mma_m16n8k8(c, a.high, b.high);
}
