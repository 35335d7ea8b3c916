// What CUDA gives a kernel, for an ordinary C++ compiler. It goes before a program's unchanged
// text. No system header is included: NVRTC has none, and they would triple the time to compile.

#define __global__
#define __device__
#define __constant__ static
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)

struct Axis {
    unsigned x;
};

typedef void (*Entry)(const unsigned long long* arguments);

extern "C" {
extern Axis threadIdx, blockIdx, gridDim;
void* shared_memory();
void __syncthreads();
void __syncwarp();
// Runs the blocks from first up to stop. Returns what went wrong, or null.
const char* launch(Entry entry, const unsigned long long* arguments, unsigned blocks,
                   unsigned threads, unsigned shared_bytes, unsigned first, unsigned stop);
void mma_m16n8k8(float* c, const float* a, const float* b);
void mma_m8n8k4(double* c, double a, double b);
// Replaces value with that lane's.
void read_lane(void* value, unsigned bytes, unsigned lane);
unsigned __match_any_sync(unsigned, int value);
}

#ifndef RUNTIME
template <class T>
T __shfl_xor_sync(unsigned, T value, int bits) {
    read_lane(&value, sizeof value, threadIdx.x % 32 ^ bits);
    return value;
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    unsigned alike = __match_any_sync(mask, vote != 0);
    return vote ? alike : ~alike;
}
inline int __popc(unsigned bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}

#define BOTH(name)                                           \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
BOTH(fabs) BOTH(floor) BOTH(sqrt) BOTH(exp) BOTH(expm1) BOTH(log) BOTH(log1p) BOTH(tanh)
inline double lgamma(double x) { int sign; return __builtin_lgamma_r(x, &sign); }
inline float fmin(float x, float y) { return __builtin_fminf(x, y); }
inline double fmin(double x, double y) { return __builtin_fmin(x, y); }
inline float exp2f(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }  // as under -ftz
inline float fmaf(float x, float y, float z) { return (double)x * y + z; }
inline float __fdividef(float x, float y) { return x / y; }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

// As on a GPU, nothing is converted: each argument is eight bytes, read as the parameter's type.
template <unsigned... Places>
struct Sequence {};

template <class... Types, unsigned... Places>
void unpack(void (*kernel)(Types...), const unsigned long long* words, Sequence<Places...>) {
    kernel(__builtin_bit_cast(Types, words[Places])...);
}

template <class... Types>
void unpack(void (*kernel)(Types...), const unsigned long long* words) {
    unpack(kernel, words, Sequence<__integer_pack(sizeof...(Types))...>());
}

#define EXPORT(name) \
    extern "C" void enter_##name(const unsigned long long* words) { unpack(name, words); }
#endif
