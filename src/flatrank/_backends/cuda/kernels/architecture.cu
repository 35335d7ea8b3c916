// The network that a program is compiled for. The host defines DEPTH, WIDTHS and ACTIVATIONS.
// Layer l maps level l, of width(l) units, to level l + 1.

__device__ constexpr int width(int level) {
    constexpr int widths[] = {WIDTHS};
    return widths[level];
}

__device__ constexpr int activation_of(int layer) {
    constexpr int activations[] = {ACTIVATIONS};
    return activations[layer];
}

// Where a layer starts in theta: its weights (n_in, n_out), then its bias as one more row.
__device__ constexpr int start_of(int layer) {
    return layer ? start_of(layer - 1) + (width(layer - 1) + 1) * width(layer) : 0;
}

[[maybe_unused]] constexpr int PARAMS = start_of(DEPTH);

// (features, rows), in C order, or in Fortran order if `transposed`.
template <int FEATURES, class T>
struct Matrix {
    T* entries;
    i64 rows, transposed;

    DEVICE T& at(int feature, i64 row) const {
        bool by_rows = FEATURES > 1 && transposed;
        return entries[by_rows ? row * FEATURES + feature : feature * rows + row];
    }
    DEVICE real read(int feature, i64 row) const {
        return feature < FEATURES && row < rows ? at(feature, row) : 0;
    }
    DEVICE void write(int feature, i64 row, real value) const {
        if (feature < FEATURES && row < rows) at(feature, row) = value;
    }
};

typedef Matrix<width(0), const real> Inputs;
typedef Matrix<width(0), real> InputGradient;
typedef Matrix<width(DEPTH), real> Outputs;
typedef Matrix<width(DEPTH), const real> OutputGradient;
