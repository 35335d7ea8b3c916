// PooledRankLoss's counts: bin r gets C(k, r) u^r (1 - u)^(k - r) from a soft rank u.
// ranks is (slices, rows), weights (rows,) or null, and each slice has `blocks` blocks.

DEVICE double log_choose(int k, int r) {
    return lgamma(k + 1.0) - lgamma(r + 1.0) - lgamma(k - r + 1.0);
}

// Finite, so that 0 log(0) is 0, and low enough that any other multiple's exponential is.
DEVICE double floored(double logarithm) { return logarithm < -1e4 ? -1e4 : logarithm; }

// A thread takes whole bins, and reads the logarithms of a tile of rows from shared memory
// (3, THREADS), with their weights. partials is (slices, blocks, k + 1).
KERNEL binomial_counts(const double* ranks, const double* weights, i64 rows, i64 k, i64 tile_rows,
                       i64 blocks, double* partials) {
    double *log_p = (double*)shared_memory(), *log_q = log_p + THREADS, *weight = log_q + THREADS;
    const i64 step = blocks * tile_rows;
    ranks += blockIdx.x / blocks * rows;
    for (int r = threadIdx.x; r - (int)threadIdx.x <= k; r += THREADS) {
        double count = 0, constant = r <= k ? log_choose(k, r) : 0, hits = r, misses = k - r;
        for (i64 first = blockIdx.x % blocks * tile_rows; first < rows; first += step) {
            int size = rows - first < tile_rows ? rows - first : tile_rows;
            if (threadIdx.x < size) {
                double u = ranks[first + threadIdx.x];
                log_p[threadIdx.x] = floored(log(u)), log_q[threadIdx.x] = floored(log1p(-u));
                weight[threadIdx.x] = weights ? weights[first + threadIdx.x] : 1;
            }
            __syncthreads();
            for (int j = 0; j < size && r <= k; j++)
                count += weight[j] * exp(constant + hits * log_p[j] + misses * log_q[j]);
            __syncthreads();
        }
        if (r <= k) partials[blockIdx.x * (k + 1) + r] = count;
    }
}

// d_u = k sum_r (d_counts[r + 1] - d_counts[r]) Binomial(r; k - 1, u), by Horner's rule in 1.5 u
// and 1.5 (1 - u): the 1.5 keeps powers and coefficients within float64. Shared memory: (k,).
KERNEL binomial_pull_back(const double* ranks, const double* weights, i64 rows, i64 k, i64 blocks,
                          const double* d_counts, double* d_ranks) {
    double* slopes = (double*)shared_memory();
    const i64 slice = blockIdx.x / blocks;
    d_counts += slice * (k + 1);
    for (int r = threadIdx.x; r < k; r += THREADS) {
        double scale = exp(log_choose(k - 1, r) - (k - 1) * log(1.5));
        slopes[r] = k * (d_counts[r + 1] - d_counts[r]) * scale;
    }
    __syncthreads();
    for (i64 row = thread_in_grid() % (blocks * THREADS); row < rows; row += blocks * THREADS) {
        double u = ranks[slice * rows + row], p = 1.5 * u, q = 1.5 * (1 - u), power = 1, total = 0;
        for (int r = 0; r < k; r++) total = total * q + slopes[r] * power, power *= p;
        d_ranks[slice * rows + row] = weights ? weights[row] * total : total;
    }
}
