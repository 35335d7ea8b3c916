// Networks with few parameters: a thread takes whole rows, and holds theta and its share of the
// gradient in registers. It loads BATCH rows before it works on any, to hide the memory's latency.

constexpr int N_IN = width(0), N_OUT = width(DEPTH);

// out = activation(in W + b)
template <int L>
DEVICE void layer(const real* theta, const real* in, real* out, real* saved) {
    constexpr int n_in = width(L), n_out = width(L + 1), start = start_of(L), f = activation_of(L);
    UNROLL for (int o = 0; o < n_out; o++) {
        real sum = theta[start + n_in * n_out + o];
        UNROLL for (int i = 0; i < n_in; i++) sum += in[i] * theta[start + i * n_out + o];
        out[o] = activate(f, sum, saved[o]);
    }
}

template <int L>
DEVICE void forward_from(const real* theta, const real* in, const Outputs& outputs, i64 row) {
    real out[width(L + 1)], saved[width(L + 1)];
    layer<L>(theta, in, out, saved);
    if constexpr (L + 1 < DEPTH) {
        forward_from<L + 1>(theta, out, outputs, row);
    } else {
        UNROLL for (int o = 0; o < N_OUT; o++) outputs.write(o, row, out[o]);
    }
}

// Runs the layers from L up and back again. Adds to d_theta and overwrites d_in.
template <int L>
DEVICE void pull_back_from(const real* theta, const real* in, const real* d_out, real* d_theta,
                           real* d_in) {
    constexpr int n_in = width(L), n_out = width(L + 1), start = start_of(L), f = activation_of(L);
    real out[n_out], saved[n_out], d[n_out];
    layer<L>(theta, in, out, saved);
    if constexpr (L + 1 < DEPTH) pull_back_from<L + 1>(theta, out, d_out, d_theta, d);
    UNROLL for (int o = 0; o < n_out; o++) {
        d[o] = times_slope(f, L + 1 < DEPTH ? d[o] : d_out[o], saved[o]);
        d_theta[start + n_in * n_out + o] += d[o];
    }
    UNROLL for (int i = 0; i < n_in; i++) {
        d_in[i] = theta[start + i * n_out] * d[0];
        UNROLL for (int o = 0; o < n_out; o++) {
            d_theta[start + i * n_out + o] += in[i] * d[o];
            if (o) d_in[i] += theta[start + i * n_out + o] * d[o];
        }
    }
}

template <int FEATURES>
DEVICE void read_batch(const Matrix<FEATURES, const real>& matrix, i64 first,
                       real (&batch)[BATCH][FEATURES]) {
    UNROLL for (int b = 0; b < BATCH; b++)
        UNROLL for (int f = 0; f < FEATURES; f++) batch[b][f] = matrix.read(f, first + b * THREADS);
}

DEVICE i64 first_row() { return (i64)blockIdx.x * BATCH * THREADS + threadIdx.x; }

KERNEL forward(const real* parameters, const real* inputs, i64 inputs_transposed, real* out,
               i64 out_transposed, i64 rows, const i64* used) {
    if (used) rows = *used;
    real theta[PARAMS], in[BATCH][N_IN];
    UNROLL for (int j = 0; j < PARAMS; j++) theta[j] = parameters[j];
    for (i64 first = first_row(); first < rows; first += BATCH * threads_in_grid()) {
        read_batch(Inputs{inputs, rows, inputs_transposed}, first, in);
        UNROLL for (int b = 0; b < BATCH; b++)
            forward_from<0>(theta, in[b], {out, rows, out_transposed}, first + b * THREADS);
    }
}

// partials is (blocks, PARAMS), and d_inputs may be null. Shared memory: (WARPS, PARAMS).
KERNEL pull_back(const real* parameters, const real* inputs, i64 inputs_transposed,
                 const real* d_out, i64 d_out_transposed, real* d_inputs, i64 d_inputs_transposed,
                 i64 rows, const i64* used, real* partials) {
    if (used) rows = *used;
    real theta[PARAMS], d_theta[PARAMS], in[BATCH][N_IN], seeds[BATCH][N_OUT], d_in[N_IN];
    UNROLL for (int j = 0; j < PARAMS; j++) theta[j] = parameters[j], d_theta[j] = 0;
    InputGradient input_gradient{d_inputs, rows, d_inputs_transposed};
    for (i64 first = first_row(); first < rows; first += BATCH * threads_in_grid()) {
        read_batch(Inputs{inputs, rows, inputs_transposed}, first, in);
        read_batch(OutputGradient{d_out, rows, d_out_transposed}, first, seeds);
        UNROLL for (int b = 0; b < BATCH; b++) {
            i64 row = first + b * THREADS;
            if (row >= rows) break;
            pull_back_from<0>(theta, in[b], seeds[b], d_theta, d_in);
            if (d_inputs) UNROLL for (int i = 0; i < N_IN; i++) input_gradient.at(i, row) = d_in[i];
        }
    }
    real* sums = (real*)shared_memory();
    UNROLL for (int j = 0; j < PARAMS; j++) {
        real sum = lane_sum(d_theta[j]);
        if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32 * PARAMS + j] = sum;
    }
    __syncthreads();
    for (int j = threadIdx.x; j < PARAMS; j += THREADS) {
        real total = 0;
        for (int warp = 0; warp < WARPS; warp++) total += sums[warp * PARAMS + j];
        partials[(i64)blockIdx.x * PARAMS + j] = total;
    }
}
