// Networks of any size: the steps between cuBLAS's matrix products. Arrays are (units, rows), and
// each unit has `blocks` blocks.

// values = activation(values + bias), in place. `saved` is null unless the way back needs it.
KERNEL activate_layer(real* values, const real* bias, i64 activation, real* saved, i64 rows,
                      i64 blocks) {
    i64 unit = blockIdx.x / blocks;
    for (i64 row = thread_in_grid() % (blocks * THREADS); row < rows; row += blocks * THREADS) {
        i64 index = unit * rows + row;
        real kept;
        values[index] = activate(activation, values[index] + bias[unit], kept);
        if (saved) saved[index] = kept;
    }
}

// Takes d from the units' outputs to their sums, in place. partials (blocks, units) sums the rows.
KERNEL pull_back_layer(real* d, const real* saved, i64 activation, i64 rows, i64 blocks,
                       double* partials) {
    i64 unit = blockIdx.x / blocks, units = gridDim.x / blocks;
    double sum = 0;
    for (i64 row = thread_in_grid() % (blocks * THREADS); row < rows; row += blocks * THREADS) {
        i64 index = unit * rows + row;
        sum += d[index] = times_slope(activation, d[index], saved[index]);
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) partials[blockIdx.x % blocks * units + unit] = sum;
}
