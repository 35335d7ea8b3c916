// The tabulated path, as in pyx/network/table.pxi, with every choice made on the device: the grid
// has a fixed number of nodes, and the number of strays never leaves the GPU. A block is one warp.
//
// The host defines CELLS, STENCIL, and BASIS_TERMS [j, k]: t^k in node j's Lagrange polynomial.
// Node j is at (first + j) step, and cell c lies in the middle of the STENCIL nodes from c on.
// `points` holds the nodes and then the strays, and `grid` holds 1 / step and cell 0's start.

constexpr int NODES = CELLS + STENCIL - 1, N_OUT = width(DEPTH);
__constant__ double BASIS[STENCIL * STENCIL] = {BASIS_TERMS};

__device__ constexpr int widest(int level = DEPTH) {
    return level && widest(level - 1) > width(level) ? widest(level - 1) : width(level);
}

// Up to rounding, an activation is linear below `low` and above `high`, and smooth to `kink`.
// The numbers are those of survey.pxi.
struct Shape {
    real low, high, kink, pace;
};

DEVICE Shape shape_of(int activation) {
    constexpr bool single = sizeof(real) == 4;
    const real far = single ? 20 : 41, pace = single ? 0.056 : 0.036;
    const real never = __uint_as_float(0x7f800000);
    if (activation == TANH) return {-far / 2, far / 2, never, (real)(single ? 0.04 : 0.02)};
    if (activation == RELU || activation == LEAKY_RELU) return {0, 0, -never, 0};
    if (activation == ELU) return {-far, 0, 0, pace};
    if (activation == IDENTITY) return {never, -never, never, 0};
    return {(real)(single ? -88 : -709), far, never, pace};
}

enum { UNRESOLVED = 1, OVERFLOWS = 2 };

// For a unit's input at a node and its two neighbours.
DEVICE int fault_of(const Shape& shape, real before, real here, real after) {
    real bend = fabs(before - here + (after - here));
    if (bend * 0 != 0) return UNRESOLVED | OVERFLOWS;
    real top = bend - fmin(fmin(-before, -after), -here);
    real bottom = fmin(fmin(before, after), here) - bend;
    bool rough = fabs(after - before) > 2 * shape.pace || bend > shape.pace * shape.pace;
    return (rough || top > shape.kink) && top > shape.low && bottom <= shape.high;
}

// `in` and `out` are (units, 3). Gives the faults of this lane's units.
template <int L>
DEVICE int survey_from(const real* theta, real* in, real* out, real* values) {
    constexpr int n_in = width(L), n_out = width(L + 1), start = start_of(L), f = activation_of(L);
    int faults = 0;
    __syncwarp();
    for (int o = threadIdx.x; o < n_out; o += 32) {
        real sums[3], saved;
        UNROLL for (int p = 0; p < 3; p++) sums[p] = theta[start + n_in * n_out + o];
        _Pragma("unroll 4") for (int i = 0; i < n_in; i++)
            UNROLL for (int p = 0; p < 3; p++)
                sums[p] += in[3 * i + p] * theta[start + i * n_out + o];
        faults |= fault_of(shape_of(f), sums[0], sums[1], sums[2]);
        UNROLL for (int p = 0; p < 3; p++) out[3 * o + p] = activate(f, sums[p], saved);
        if (L + 1 == DEPTH) values[o] = out[3 * o + 1];
    }
    if constexpr (L + 1 < DEPTH) faults |= survey_from<L + 1>(theta, out, in, values);
    return faults;
}

// The value with that rank among the lanes'.
DEVICE double ranked(double value, int own_rank, int rank) {
    return lane_sum(own_rank == rank ? value : 0);
}

// A block for each node. values is (NODES, N_OUT). Shared memory: (2, widest, 3).
KERNEL survey(const real* theta, const real* inputs, i64 rows, real* grid, real* points,
              real* values, real* faults) {
    // The grid reaches a little past a sample's extremes, but not far into heavy tails.
    const int lane = threadIdx.x, node = blockIdx.x;
    const real probe = inputs[(2 * lane + 1) * rows / 64];
    int rank = 0;
    for (int bits = 1; bits < 32; bits++) {
        real other = __shfl_xor_sync(~0u, probe, bits);
        rank += other < probe || (other == probe && (lane ^ bits) < lane);
    }
    const double lower = ranked(probe, rank, 8), upper = ranked(probe, rank, 24), gap = upper - lower;
    const double low = -fmin(0.75 * gap - ranked(probe, rank, 0), 6 * gap - lower);
    const double high = fmin(ranked(probe, rank, 31) + 0.75 * gap, upper + 6 * gap);
    // The next power of two. The nodes must be exact in float32, and far from its limits.
    const unsigned least = __float_as_uint((float)((high - low) / CELLS));
    const real step = __uint_as_float((least + 0x7fffff) & 0x7f800000);
    const bool placed = step > 1e-30 && step < 1e30 && fabs(low) + fabs(high) < step * 1048576;
    const real first = placed ? floor((low + high) / 2 / step) - NODES / 2 : 0;

    real* in = (real*)shared_memory();
    if (lane < 3) in[lane] = (first + (node + lane - 1)) * step;
    int found = survey_from<0>(theta, in, in + 3 * widest(), values + node * N_OUT);
    const bool overflows = __ballot_sync(~0u, found & OVERFLOWS) || !placed;
    const bool fails = __ballot_sync(~0u, found) || !placed;
    if (lane) return;
    faults[node] = fails;
    points[node] = overflows ? inputs[0] : (first + node) * step;  // 0 times infinity is not 0
    if (!node) grid[0] = placed ? 1 / step : 0, grid[1] = first + (STENCIL / 2 - 1);
}

// table is (N_OUT, CELLS, STENCIL). Taking a node's value out first keeps the rounding small.
KERNEL fill_table(const real* values, const real* faults, real* table, real* usable) {
    const int cell = thread_in_grid();
    bool passes = true;
    for (int j = 1; j < STENCIL - 1; j++) passes = passes && !faults[cell + j];
    for (int o = 0; o < N_OUT; o++) {
        const real* own = values + cell * N_OUT + o;
        const real middle = own[STENCIL / 2 * N_OUT];
        for (int k = 0; k < STENCIL; k++) {
            real term = 0;
            for (int j = 0; j < STENCIL; j++)
                term += (real)BASIS[j * STENCIL + k] * (own[j * N_OUT] - middle);
            table[(o * CELLS + cell) * STENCIL + k] = k ? term : term + middle;
            passes = passes && term * 0 == 0;
        }
    }
    usable[cell] = passes;
}

struct Place {
    int cell;  // -1 for a stray
    real t;    // from -1/2 to 1/2
};

DEVICE Place locate(real input, const real* grid, const real* usable) {
    const real steps = input * grid[0], whole = floor(steps), cell = whole - grid[1];
    return {cell >= 0 && cell < CELLS && usable[(int)cell] ? (int)cell : -1, steps - whole - 0.5f};
}

// Where a block's own run of rows starts.
DEVICE i64 share_start(i64 block, i64 blocks, i64 rows) {
    const i64 start = block * ((rows + 32 * blocks - 1) / (32 * blocks) * 32);
    return start < rows ? start : rows;
}

// out is (N_OUT, rows), and is left alone at the strays. counts gets each block's number of those.
KERNEL read_table(const real* inputs, i64 rows, const real* grid, const real* usable,
                  const real* table, real* out, i64* counts) {
    const i64 stop = share_start(blockIdx.x + 1, gridDim.x, rows);
    int strays = 0;
    for (i64 row = share_start(blockIdx.x, gridDim.x, rows) + threadIdx.x; row < stop; row += 32) {
        const Place place = locate(inputs[row], grid, usable);
        strays += place.cell < 0;
        for (int o = 0; o < N_OUT && place.cell >= 0; o++) {
            const real* terms = table + (o * CELLS + place.cell) * STENCIL;
            real value = 0;
            UNROLL for (int k = STENCIL - 1; k >= 0; k--) value = value * place.t + terms[k];
            out[o * rows + row] = value;
        }
    }
    strays = lane_sum(strays);
    if (threadIdx.x == 0) counts[blockIdx.x] = strays;
}

// In the order of their rows, with read_table's blocks. total gets the number of points.
KERNEL list_strays(const real* inputs, i64 rows, const real* grid, const real* usable,
                   const i64* counts, i64* strays, real* points, i64* total) {
    const bool is_last = blockIdx.x + 1 == gridDim.x;
    if (!counts[blockIdx.x] && !is_last) return;
    i64 found = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += 32) found += counts[block];
    found = lane_sum(found);
    const i64 stop = share_start(blockIdx.x + 1, gridDim.x, rows);
    for (i64 first = share_start(blockIdx.x, gridDim.x, rows); first < stop; first += 32) {
        const i64 row = first + threadIdx.x;
        const bool is_stray = row < stop && locate(inputs[row], grid, usable).cell < 0;
        const unsigned lanes = __ballot_sync(~0u, is_stray);
        const i64 place = found + __popc(lanes & ((1u << threadIdx.x) - 1));
        if (is_stray) strays[place] = row, points[NODES + place] = inputs[row];
        found += __popc(lanes);
    }
    if (is_last && threadIdx.x == 0) total[0] = NODES + found;
}

// direct is (points, N_OUT).
KERNEL place_strays(const real* direct, const i64* strays, const i64* total, i64 rows, real* out) {
    for (i64 j = thread_in_grid(); j < total[0] - NODES; j += threads_in_grid())
        for (int o = 0; o < N_OUT; o++)
            out[o * rows + strays[j]] = direct[(NODES + j) * N_OUT + o];
}

// The moments sum d_out t^k, as partials (N_OUT, blocks, STENCIL, CELLS). Lanes in one cell take
// turns in their order, so no sum depends on timing. Shared memory: (STENCIL, CELLS).
KERNEL spread(const real* inputs, i64 rows, const real* grid, const real* usable,
              const real* d_out, real* partials) {
    const i64 blocks = gridDim.x / N_OUT, block = blockIdx.x % blocks;
    const i64 stop = share_start(block + 1, blocks, rows);
    const real* seeds = d_out + blockIdx.x / blocks * rows;
    real* sums = (real*)shared_memory();
    for (int j = threadIdx.x; j < STENCIL * CELLS; j += 32) sums[j] = 0;
    __syncwarp();
    for (i64 first = share_start(block, blocks, rows); first < stop; first += 32) {
        const i64 row = first + threadIdx.x;
        real term = row < stop ? seeds[row] : 0;
        const Place place = row < stop ? locate(inputs[row], grid, usable) : Place{-1, 0};
        const unsigned earlier = __match_any_sync(~0u, place.cell) & ((1u << threadIdx.x) - 1);
        for (int wait = place.cell < 0 ? -1 : __popc(earlier); __ballot_sync(~0u, wait >= 0); wait--) {
            if (wait == 0)
                UNROLL for (int k = 0; k < STENCIL; k++)
                    sums[k * CELLS + place.cell] += term, term *= place.t;
            __syncwarp();
        }
    }
    for (int j = threadIdx.x; j < STENCIL * CELLS; j += 32)
        partials[(i64)blockIdx.x * STENCIL * CELLS + j] = sums[j];
}

// d_points is (points, N_OUT): the nodes' from the moments, and the strays' own.
KERNEL seed_points(const double* moments, const real* d_out, i64 rows, const i64* strays,
                   const i64* total, real* d_points) {
    for (i64 point = thread_in_grid(); point < total[0]; point += threads_in_grid()) {
        for (int o = 0; o < N_OUT; o++) {
            double sum = point < NODES ? 0 : d_out[o * rows + strays[point - NODES]];
            for (int j = 0; j < STENCIL && point < NODES; j++)
                for (int k = 0; k < STENCIL && point >= j && point - j < CELLS; k++)
                    sum += BASIS[j * STENCIL + k] * moments[(o * STENCIL + k) * CELLS + point - j];
            d_points[point * N_OUT + o] = sum;
        }
    }
}
