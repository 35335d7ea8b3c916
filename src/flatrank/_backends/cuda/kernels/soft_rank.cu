// Sums of w[l] d(v, g[l]) over the points g on either side of v, with d(a, b) = exp(-sharpness |a -
// b|). The soft ranks are such sums over the reference, with weights of 1. Their adjoint is the
// same with the roles swapped and d_ranks as the weights, which spares it a scatter and so atomics.
//
// Since d(v, g[l]) = d(v, g[j]) d(g[j], g[l]) for g[l] <= g[j] <= v, scans along the sorted points
// give every sum. A table (slices, 3, size) has the points and the scans from below and from above,
// each within tiles of THREADS points. carries (slices, 2, tiles) has the whole sums at each tile's
// far end.

DEVICE double decay(double gap, double sharpness) { return exp(-fabs(gap) * sharpness); }

// The sum of weight d(point, own point) over the threads whose `place` is at most this one's.
// Shared memory: (2, THREADS).
DEVICE double scan(int place, double point, double weight, double sharpness) {
    double *points = (double*)shared_memory(), *sums = points + THREADS;
    points[place] = point;
    for (int reach = 1; reach < THREADS; reach *= 2) {
        sums[place] = weight;
        __syncthreads();
        if (place >= reach)
            weight += sums[place - reach] * decay(point - points[place - reach], sharpness);
        __syncthreads();
    }
    return weight;
}

DEVICE i64 tiles_of(i64 size) { return (size + THREADS - 1) / THREADS; }
DEVICE i64 at_most(i64 a, i64 b) { return a < b ? a : b; }

// Where a tile ends for the scan from below (side 0) or from above (side 1).
DEVICE i64 far_end(i64 tile, int side, i64 size) {
    return side ? tile * THREADS : at_most((tile + 1) * THREADS, size) - 1;
}

// A block for each tile of each slice. `order` sorts points (slices, size); null weights are 1.
KERNEL scan_tiles(const double* points, const i64* order, const double* weights, i64 size,
                  double sharpness, double* tables) {
    i64 slice = blockIdx.x / tiles_of(size);
    i64 j = blockIdx.x % tiles_of(size) * THREADS + threadIdx.x;
    i64 source = slice * size + order[slice * size + at_most(j, size - 1)];
    double point = points[source], weight = j >= size ? 0 : weights ? weights[source] : 1;
    double below = scan(threadIdx.x, point, weight, sharpness);
    double above = scan(THREADS - 1 - threadIdx.x, point, weight, sharpness);
    double* table = tables + slice * 3 * size;
    if (j < size) table[j] = point, table[size + j] = below, table[2 * size + j] = above;
}

// A block for each side of each slice. It takes THREADS tiles at a time.
KERNEL scan_carries(const double* tables, i64 size, double sharpness, double* carries) {
    const int side = blockIdx.x % 2;
    const i64 tiles = tiles_of(size);
    const double* table = tables + blockIdx.x / 2 * 3 * size;
    carries += blockIdx.x * tiles;
    for (i64 first = 0; first < tiles; first += THREADS) {
        i64 turn = at_most(first + threadIdx.x, tiles - 1), tile = side ? tiles - 1 - turn : turn;
        i64 end = far_end(tile, side, size), before = side ? tile + 1 : tile - 1;
        double weight = table[(1 + side) * size + end];
        if (first && threadIdx.x == 0) {
            double gap = table[end] - table[far_end(before, side, size)];
            weight += carries[before] * decay(gap, sharpness);
        }
        weight = scan(threadIdx.x, table[end], weight, sharpness);
        if (first + threadIdx.x < tiles) carries[tile] = weight;
        __syncthreads();
    }
}

// For values (slices, rows): densities = below_factor (the sum from below) + above_factor (the sum
// from above), and unless null, ranks = mean_l w[l] LaplaceCdf(sharpness (v - g[l])). For those,
// weight_passed is the weight at or below each value, or null for weights of 1. carries is null if
// there is one tile.
KERNEL look_up(const double* tables, const double* carries, i64 size, const double* values,
               i64 rows, i64 items, double sharpness, double below_factor, double above_factor,
               const double* weight_passed, double* densities, double* ranks) {
    const i64 tiles = tiles_of(size);
    for (i64 item = thread_in_grid(); item < items; item += threads_in_grid()) {
        const i64 slice = item / rows;
        const double *table = tables + slice * 3 * size, value = values[item];
        i64 passed = 0;  // the points at or below the value
        for (i64 span = size + 1; span > 1; span -= span / 2)
            if (table[passed + span / 2 - 1] <= value) passed += span / 2;
        double sums[2] = {};
        UNROLL for (int side = 0; side < 2; side++) {
            i64 nearest = passed - 1 + side, before = nearest / THREADS + 2 * side - 1;
            if (nearest < 0 || nearest == size) continue;
            double gap = value - table[nearest];
            sums[side] = table[(1 + side) * size + nearest] * decay(gap, sharpness);
            if (before < 0 || before == tiles) continue;
            gap = value - table[far_end(before, side, size)];
            sums[side] += carries[(2 * slice + side) * tiles + before] * decay(gap, sharpness);
        }
        densities[item] = below_factor * sums[0] + above_factor * sums[1];
        double weight = weight_passed ? weight_passed[item] : passed;
        double rank = (2 * weight - sums[0] + sums[1]) * (0.5 / size);
        if (ranks) ranks[item] = rank > 1 ? 1 : rank < 0 ? 0 : rank;
    }
}
