// Heads every program. The host defines REAL, the dtype, and THREADS, a block's size.
//
// A kernel takes pointers, i64 and double only: the launcher reads these signatures and checks each
// argument against them. Grids have one axis. Nothing is atomic: a block writes partial sums of its
// own, and add_partials adds them in a fixed order.

typedef REAL real;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr int WARPS = THREADS / 32;
constexpr double LOG2_E = 1.4426950408889634;

#ifdef __CUDACC__
DEVICE void* shared_memory() {
    extern __shared__ __align__(16) unsigned char memory[];
    return memory;
}
#endif

DEVICE i64 thread_in_grid() { return (i64)blockIdx.x * THREADS + threadIdx.x; }
DEVICE i64 threads_in_grid() { return (i64)gridDim.x * THREADS; }

// A row of a plan holds the bits of some doubles among its integers.
DEVICE double planned(const i64* row, int place) { return ((const double*)row)[place]; }

// The sum over the lanes whose numbers differ only in the bits from FIRST up to, not with, STOP.
template <int FIRST = 1, int STOP = 32, class T>
DEVICE T lane_sum(T value) {
    UNROLL for (int bit = FIRST; bit < STOP; bit *= 2) value += __shfl_xor_sync(~0u, value, bit);
    return value;
}

// The block's sum, in every thread. Uses WARPS doubles of shared memory.
DEVICE double block_sum(double value) {
    double* sums = (double*)shared_memory();
    value = lane_sum(value);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    double total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += sums[warp];
    __syncthreads();
    return total;
}

// exp(rate x) and 1 / x. In float32 the special function unit does each in one step, to 2 ulp.
DEVICE float exponential(float x, double rate = 1) { return exp2f(x * (float)(rate * LOG2_E)); }
DEVICE double exponential(double x, double rate = 1) { return exp(x * rate); }
DEVICE float reciprocal(float x) { return __fdividef(1.0f, x); }
DEVICE double reciprocal(double x) { return 1 / x; }

struct Odds {
    real p, q;            // sigmoid(x) and sigmoid(-x), each with a small relative error
    real smaller, ratio;  // min(p, q), and that over max(p, q)
};

DEVICE Odds sigmoids(real x) {
    real ratio = exponential(fabs(x), -1), larger = reciprocal(1 + ratio), smaller = ratio * larger;
    return {x > 0 ? larger : smaller, x > 0 ? smaller : larger, smaller, ratio};
}
