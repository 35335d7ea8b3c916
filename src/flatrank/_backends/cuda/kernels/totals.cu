// From the blocks' partial sums to totals, and from soft counts to the loss.

constexpr int DEPTHS = THREADS / COLUMNS;

// totals (groups, width) sums partials (groups, count, width) in float64, in an order that the
// shape fixes. A block takes COLUMNS columns of one group. Shared memory: (WARPS, COLUMNS) doubles.
KERNEL add_partials(const real* partials, i64 count, i64 width, double* totals) {
    const unsigned blocks = (width + COLUMNS - 1) / COLUMNS;
    const i64 group = blockIdx.x / blocks;
    const i64 column = blockIdx.x % blocks * COLUMNS + threadIdx.x % COLUMNS;
    double *sums = (double*)shared_memory(), sum = 0;
    if (column < width) {
        _Pragma("unroll 8") for (i64 j = threadIdx.x / COLUMNS; j < count; j += DEPTHS)
            sum += partials[(group * count + j) * width + column];
    }
    sum = lane_sum<COLUMNS>(sum);
    if (threadIdx.x % 32 < COLUMNS) sums[threadIdx.x / 32 * COLUMNS + threadIdx.x % 32] = sum;
    __syncthreads();
    if (threadIdx.x >= COLUMNS || column >= width) return;
    for (int warp = 1; warp < WARPS; warp++) sum += sums[warp * COLUMNS + threadIdx.x];
    totals[group * width + column] = sum;
}

// value = weight sum_slices sum_m (counts[m] / total - 1 / bins)^2, and its gradient, for counts
// (slices, bins). One block; a warp takes whole slices. Counts that all underflowed have shares of
// 0.
KERNEL flatness(const double* counts, i64 slices, i64 bins, double weight, double* value,
                double* d_counts) {
    const int lane = threadIdx.x % 32;
    const double flat = 1.0 / bins;
    double sum = 0;
    for (i64 slice = threadIdx.x / 32; slice < slices; slice += WARPS) {
        const double* count = counts + slice * bins;
        double total = 0, squares = 0;
        for (int m = lane; m < bins; m += 32) total += count[m];
        total = lane_sum(total);
        double per_count = total < 1e-300 ? 0 : 1 / total;
        for (int m = lane; m < bins; m += 32) {
            double gap = count[m] * per_count - flat;
            squares += gap * gap;
        }
        sum += squares;
        squares = lane_sum(squares);  // the gaps sum to 0, so this is also sum_m gap[m] share[m]
        for (int m = lane; m < bins; m += 32)
            d_counts[slice * bins + m] =
                2 * weight * (count[m] * per_count - flat - squares) * per_count;
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) value[0] = weight * sum;
}
