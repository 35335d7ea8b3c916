// Networks of moderate width: a warp takes a tile of 16 STRIPS rows through all the layers, in
// registers, on the tensor cores. The weights wait in shared memory in the order of their use.
//
// With lane = 4 g + t, a lane holds the rows g, g + 8, ... of the tile, and of every eight units
// the two numbered 2t and 2t + 1. That is how a product leaves its result; and since a sum may run
// in any order, it also serves as the next product's left operand, so nothing moves between layers.
// Only the weights' gradient, a sum over rows, needs the tile transposed, through shared memory.
//
// TEAM warps, one or all of a block's, pool their rows for that and share out the gradient's
// entries.

constexpr int LANE_ROWS = 2 * STRIPS, WARP_ROWS = 16 * STRIPS, TEAM_ROWS = TEAM * WARP_ROWS;

__device__ constexpr int ceil_divide(int a, int b) { return (a + b - 1) / b; }
__device__ constexpr int larger(int a, int b) { return a > b ? a : b; }

// Padding one or two inputs or outputs to eight would waste the tensor cores. Every lane holds such
// a thin level whole, and the layer next to it uses plain multiplications.
__device__ constexpr bool thin(int level) {
    return DEPTH > 1 && (level == 0 || level == DEPTH) && width(level) <= 2;
}
__device__ constexpr bool plain(int layer) { return thin(layer) || thin(layer + 1); }
__device__ constexpr int octets(int level) { return ceil_divide(width(level), 8); }
__device__ constexpr int held(int level) { return thin(level) ? width(level) : 2 * octets(level); }

DEVICE int lane_g() { return threadIdx.x % 32 / 4; }
DEVICE int lane_t() { return threadIdx.x % 4; }

template <int LEVEL>
struct Tile {
    static constexpr int UNITS = held(LEVEL);
    static constexpr bool THIN = thin(LEVEL);
    real at[LANE_ROWS][UNITS];

    static DEVICE int unit(int j, int t = lane_t()) { return THIN ? j : j / 2 * 8 + 2 * t + j % 2; }

    template <class M>
    DEVICE void read(const M& matrix, i64 first) {
        UNROLL for (int r = 0; r < LANE_ROWS; r++)
            UNROLL for (int j = 0; j < UNITS; j++)
                at[r][j] = matrix.read(unit(j), first + 8 * r + lane_g());
    }

    template <class M>
    DEVICE void write(const M& matrix, i64 first) const {
        UNROLL for (int r = 0; r < LANE_ROWS; r++)
            UNROLL for (int j = 0; j < UNITS; j++)
                if (!THIN || lane_t() == r % 4)
                    matrix.write(unit(j), first + 8 * r + lane_g(), at[r][j]);
    }
};

// Shared memory holds each layer's bias and weights; then, for pull_back, each layer's transposed
// weights and each team's stage. A short table has its entries in fours: (entries / 4, t, 4).

__device__ constexpr int short_size(int entries) { return 16 * ceil_divide(entries, 4); }
__device__ constexpr int table_size(int layer) {
    return plain(layer) ? short_size(held(layer) * held(layer + 1))
                        : 64 * octets(layer) * octets(layer + 1);
}
__device__ constexpr int bias_start(int layer) {
    return layer ? bias_start(layer - 1) + short_size(held(layer)) + table_size(layer - 1) : 0;
}
__device__ constexpr int transposed_start(int layer) {
    return layer ? transposed_start(layer - 1) + table_size(layer - 1) : bias_start(DEPTH);
}
__device__ constexpr int table_start(int from, int to) {
    return from < to ? bias_start(from) + short_size(held(to)) : transposed_start(to);
}
// An odd number of octets, so that no bank is hit twice
__device__ constexpr int stage_stride(int level) { return 8 * (octets(level) | 1); }
__device__ constexpr int stage_width(int layer = 0) {
    if (layer == DEPTH) return 0;
    int own = plain(layer) ? 0 : stage_stride(layer) + stage_stride(layer + 1);
    return larger(own, stage_width(layer + 1));
}

constexpr int STAGES_START = transposed_start(DEPTH), STAGE_SIZE = TEAM_ROWS * stage_width();
static_assert(bias_start(DEPTH) == FORWARD_SHARED, "the host has the size wrong");
static_assert(STAGES_START + WARPS / TEAM * STAGE_SIZE == BACKWARD_SHARED, "likewise");

struct alignas(2 * sizeof(real)) Pair {
    real first, second;
};

DEVICE real* shared_reals() { return (real*)shared_memory(); }
DEVICE real short_entry(int start, int j) {
    return shared_reals()[start + j / 4 * 16 + lane_t() * 4 + j % 4];
}

// The weights from level FROM to its neighbour TO, padded with zeros.
template <int FROM, int TO>
DEVICE void fill_table(const real* __restrict__ theta) {
    constexpr int L = FROM < TO ? FROM : TO, n_from = width(FROM), n_to = width(TO);
    constexpr int start = start_of(L), size = table_size(L), place = table_start(FROM, TO);
    constexpr int to_units = held(TO), to_octets = octets(TO);
    _Pragma("unroll 4") for (int index = threadIdx.x; index < size; index += THREADS) {
        int from, to;
        if constexpr (plain(L)) {
            int j = index / 16 * 4 + index % 4, t = index / 4 % 4;
            from = Tile<FROM>::unit(j / to_units, t), to = Tile<TO>::unit(j % to_units, t);
        } else {  // (FROM's octets, TO's octets, g, t, 2)
            from = index / 64 / to_octets * 8 + index % 8;
            to = index / 64 % to_octets * 8 + index / 8 % 8;
        }
        int source = start + (FROM < TO ? from * n_to + to : to * n_from + from);
        shared_reals()[place + index] = from < n_from && to < n_to ? theta[source] : 0;
    }
}

template <bool BOTH_WAYS, int L = 0>
DEVICE void fill_tables(const real* __restrict__ theta) {
    constexpr int n_out = width(L + 1), bias = start_of(L + 1) - n_out;
    constexpr int size = short_size(held(L + 1)), place = bias_start(L);
    for (int index = threadIdx.x; index < size; index += THREADS) {
        int unit = Tile<L + 1>::unit(index / 16 * 4 + index % 4, index / 4 % 4);
        shared_reals()[place + index] = unit < n_out ? theta[bias + unit] : 0;
    }
    fill_table<L, L + 1>(theta);
    if constexpr (BOTH_WAYS) fill_table<L + 1, L>(theta);
    if constexpr (L + 1 < DEPTH) fill_tables<BOTH_WAYS, L + 1>(theta);
}

// in W + b on the way up, in W^T on the way down.
template <int TO, int FROM>
DEVICE Tile<TO> product(const Tile<FROM>& in) {
    constexpr int L = FROM < TO ? FROM : TO, table = table_start(FROM, TO), biases = bias_start(L);
    constexpr int n_from = held(FROM), n_to = held(TO);
    Tile<TO> out;
    if constexpr (plain(L)) {
        UNROLL for (int o = 0; o < n_to; o++) {
            real bias = FROM < TO ? short_entry(biases, o) : 0;
            UNROLL for (int r = 0; r < LANE_ROWS; r++) {
                real sum = in.at[r][0] * short_entry(table, o);
                if (in.THIN && FROM < TO) sum += bias;
                UNROLL for (int i = 1; i < n_from; i++)
                    sum += in.at[r][i] * short_entry(table, i * n_to + o);
                out.at[r][o] = in.THIN ? sum : lane_sum<1, 4>(sum) + bias;
            }
        }
    } else {
        const Pair* weights = (const Pair*)(shared_reals() + table) + threadIdx.x % 32;
        real c[STRIPS][n_to / 2][4];
        UNROLL for (int r = 0; r < LANE_ROWS; r++)
            UNROLL for (int o = 0; o < n_to; o++)
                c[r / 2][o / 2][r % 2 * 2 + o % 2] = FROM < TO ? short_entry(biases, o) : 0;
        UNROLL for (int i = 0; i < n_from / 2; i++) {
            Operand<4> a[STRIPS];
            UNROLL for (int s = 0; s < STRIPS; s++)
                UNROLL for (int j = 0; j < 4; j++) a[s].set(j, in.at[2 * s + j % 2][2 * i + j / 2]);
            UNROLL for (int o = 0; o < n_to / 2; o++) {
                Pair pair = weights[32 * (i * n_to / 2 + o)];
                Operand<2> b;
                b.set(0, pair.first), b.set(1, pair.second);
                UNROLL for (int s = 0; s < STRIPS; s++) multiply_add(c[s][o], a[s], b);
            }
        }
        UNROLL for (int r = 0; r < LANE_ROWS; r++)
            UNROLL for (int o = 0; o < n_to; o++) out.at[r][o] = c[r / 2][o / 2][r % 2 * 2 + o % 2];
    }
    return out;
}

template <int L>
DEVICE Tile<L + 1> layer(const Tile<L>& in, Tile<L + 1>& saved) {
    constexpr int f = activation_of(L);
    Tile<L + 1> out = product<L + 1>(in);
    UNROLL for (int r = 0; r < LANE_ROWS; r++)
        UNROLL for (int o = 0; o < out.UNITS; o++)
            out.at[r][o] = activate(f, out.at[r][o], saved.at[r][o]);
    return out;
}

// A lane's share of a layer's gradient. `add` takes in a tile; `drain` adds the share to sums
// (n_in + 1, n_out), where the lanes of one warp touch different entries.
template <int L, bool PLAIN = plain(L)>
struct Share;

template <int L>
struct Share<L, true> {
    static constexpr int IN = held(L), OUT = held(L + 1), N_IN = width(L), N_OUT = width(L + 1);
    real weights[IN][OUT] = {}, bias[OUT] = {};

    DEVICE void add(const Tile<L>& in, const Tile<L + 1>& d) {
        UNROLL for (int r = 0; r < LANE_ROWS; r++)
            UNROLL for (int o = 0; o < OUT; o++) {
                bias[o] += d.at[r][o];
                UNROLL for (int i = 0; i < IN; i++) weights[i][o] += in.at[r][i] * d.at[r][o];
            }
    }

    DEVICE void drain(real* sums) const {
        UNROLL for (int o = 0; o < OUT; o++) {
            int to = Tile<L + 1>::unit(o);
            bool writes = lane_g() == 0 && to < N_OUT;
            real sum = lane_sum<4>(bias[o]);
            if (writes && (!Tile<L + 1>::THIN || lane_t() == 0)) sums[N_IN * N_OUT + to] += sum;
            UNROLL for (int i = 0; i < IN; i++) {
                int from = Tile<L>::unit(i);
                sum = lane_sum<4>(weights[i][o]);
                if (writes && from < N_IN) sums[from * N_OUT + to] += sum;
            }
        }
    }
};

DEVICE void sync_team() {
    if (TEAM == 1) __syncwarp();
    else __syncthreads();
}

// The gradient in^T d is cut into pieces (16, 8), which go to a grid of DOWN by ACROSS warps.
template <int L>
struct Share<L, false> {
    static constexpr int N_IN = width(L), N_OUT = width(L + 1);
    static constexpr int IN_OCTETS = octets(L), OUT_OCTETS = octets(L + 1);
    static constexpr int IN_STRIDE = stage_stride(L), OUT_STRIDE = stage_stride(L + 1);
    static constexpr int BANDS = ceil_divide(N_IN, 16);
    static constexpr int DOWN = TEAM == 1 || BANDS < 2 ? 1 : BANDS < 4 ? 2 : 4;
    static constexpr int ACROSS = TEAM / DOWN;
    static constexpr int IN = ceil_divide(BANDS, DOWN), OUT = ceil_divide(OUT_OCTETS, ACROSS);
    real weights[IN][OUT][4] = {}, bias[OUT] = {};

    static DEVICE int member() { return threadIdx.x / 32 % TEAM; }
    static DEVICE int from(int i) { return 16 * (member() / ACROSS * IN + i) + 2 * lane_g(); }
    static DEVICE int to(int o) { return 8 * (member() % ACROSS * OUT + o); }

    template <int LEVEL>
    static DEVICE void stage(const Tile<LEVEL>& tile, real* rows, int stride) {
        rows += (member() * WARP_ROWS + lane_g()) * stride + 2 * lane_t();
        UNROLL for (int r = 0; r < LANE_ROWS; r++)
            UNROLL for (int j = 0; j < tile.UNITS; j += 2)
                *(Pair*)(rows + 8 * r * stride + 4 * j) = {tile.at[r][j], tile.at[r][j + 1]};
    }

    DEVICE void add(const Tile<L>& in, const Tile<L + 1>& d) {
        real* ins = shared_reals() + STAGES_START + threadIdx.x / 32 / TEAM * STAGE_SIZE;
        real* ds = ins + TEAM_ROWS * IN_STRIDE;
        stage(in, ins, IN_STRIDE);
        stage(d, ds, OUT_STRIDE);
        sync_team();
        // The tensor cores round towards zero, which would bias a long sum: each tile starts anew.
        real fresh[IN][OUT][4] = {};
        _Pragma("unroll 2") for (int first = 0; first < TEAM_ROWS; first += 8) {
            Operand<4> a[IN];
            UNROLL for (int i = 0; i < IN; i++)
                UNROLL for (int k = 0; k < 2; k++) {
                    const real* entry = ins + (first + 4 * k + lane_t()) * IN_STRIDE + from(i);
                    bool inside = 2 * IN * DOWN == IN_OCTETS || from(i) < 8 * IN_OCTETS;
                    Pair pair = inside ? *(const Pair*)entry : Pair{};
                    a[i].set(2 * k, pair.first), a[i].set(2 * k + 1, pair.second);
                }
            UNROLL for (int o = 0; o < OUT; o++) {
                if (OUT * ACROSS > OUT_OCTETS && to(o) >= N_OUT) break;
                Operand<2> b;
                UNROLL for (int k = 0; k < 2; k++) {
                    real entry = ds[(first + 4 * k + lane_t()) * OUT_STRIDE + to(o) + lane_g()];
                    b.set(k, entry);
                    bias[o] += entry;
                }
                UNROLL for (int i = 0; i < IN; i++) multiply_add(fresh[i][o], a[i], b);
            }
        }
        UNROLL for (int i = 0; i < IN; i++)
            UNROLL for (int o = 0; o < OUT; o++)
                UNROLL for (int j = 0; j < 4; j++) weights[i][o][j] += fresh[i][o][j];
        sync_team();
    }

    DEVICE void drain(real* sums) const {
        UNROLL for (int o = 0; o < OUT; o++) {
            real sum = lane_sum<1, 4>(bias[o]);
            if (member() < ACROSS && lane_t() == 0 && to(o) + lane_g() < N_OUT)
                sums[N_IN * N_OUT + to(o) + lane_g()] += sum;
            UNROLL for (int i = 0; i < IN; i++)
                UNROLL for (int j = 0; j < 4; j++) {
                    int row = from(i) + j / 2, column = to(o) + 2 * lane_t() + j % 2;
                    if (row < N_IN && column < N_OUT)
                        sums[row * N_OUT + column] += weights[i][o][j];
                }
        }
    }
};

template <int L>
struct Gradient {
    Share<L> share;
    Gradient<L + 1> above;

    DEVICE void drain(real* sums) const {
        constexpr int start = start_of(L);
        share.drain(sums + start);
        if constexpr (L + 1 < DEPTH) above.drain(sums);
    }
};

template <>
struct Gradient<DEPTH> {};

template <int L>
DEVICE Tile<DEPTH> forward_from(const Tile<L>& in) {
    if constexpr (L == DEPTH) {
        return in;
    } else {
        Tile<L + 1> saved;
        return forward_from(layer(in, saved));
    }
}

// Runs the layers from L up and back again. Returns the gradient in layer L's sums.
template <int L>
DEVICE Tile<L + 1> pull_back_from(const Tile<L>& in, const OutputGradient& d_out, i64 first,
                                  Gradient<L>& gradient) {
    constexpr int f = activation_of(L);
    Tile<L + 1> d, saved = {};
    if constexpr (L + 1 < DEPTH) {
        d = product<L + 1>(pull_back_from(layer(in, saved), d_out, first, gradient.above));
    } else {
        d.read(d_out, first);
        if constexpr (f != IDENTITY) layer(in, saved);
    }
    UNROLL for (int r = 0; r < LANE_ROWS; r++)
        UNROLL for (int o = 0; o < d.UNITS; o++)
            d.at[r][o] = times_slope(f, d.at[r][o], saved.at[r][o]);
    gradient.share.add(in, d);
    return d;
}

// Calls work(first row, inputs) for each of this warp's tiles, equally often in all of a block's
// warps. Thin inputs are read a tile ahead, which hides the memory's latency.
template <class Work>
DEVICE void for_each_tile(const Inputs& inputs, Work work) {
    const i64 step = (i64)gridDim.x * WARPS * WARP_ROWS, own = threadIdx.x / 32 * WARP_ROWS;
    i64 first = (i64)blockIdx.x * WARPS * WARP_ROWS + own;
    Tile<0> in, next;
    if (in.THIN) next.read(inputs, first);
    for (; first - own < inputs.rows; first += step) {
        if (in.THIN) in = next, next.read(inputs, first + step);
        else in.read(inputs, first);
        work(first, in);
        __syncwarp();  // keeps the compiler from hoisting all the weights into registers
    }
}

KERNEL forward(const real* theta, const real* inputs, i64 inputs_transposed, real* out,
               i64 out_transposed, i64 rows, const i64* used) {
    if (used) rows = *used;
    fill_tables<false>(theta);
    __syncthreads();
    for_each_tile({inputs, rows, inputs_transposed}, [&](i64 first, const Tile<0>& in) {
        forward_from(in).write(Outputs{out, rows, out_transposed}, first);
    });
}

// partials is (blocks, PARAMS), and d_inputs may be null.
KERNEL pull_back(const real* theta, const real* inputs, i64 inputs_transposed, const real* d_out,
                 i64 d_out_transposed, real* d_inputs, i64 d_inputs_transposed, i64 rows,
                 const i64* used, real* partials) {
    if (used) rows = *used;
    fill_tables<true>(theta);
    __syncthreads();
    Gradient<0> gradient;
    for_each_tile({inputs, rows, inputs_transposed}, [&](i64 first, const Tile<0>& in) {
        Tile<1> d = pull_back_from(in, {d_out, rows, d_out_transposed}, first, gradient);
        if (d_inputs)
            product<0>(d).write(InputGradient{d_inputs, rows, d_inputs_transposed}, first);
    });
    __syncthreads();
    // The tables have served, and are no smaller than theta. The warps add to them in turn.
    real* sums = shared_reals();
    for (int j = threadIdx.x; j < PARAMS; j += THREADS) sums[j] = 0;
    _Pragma("unroll 1") for (int warp = 0; warp < WARPS; warp++) {
        __syncthreads();
        if (threadIdx.x / 32 == warp) gradient.drain(sums);
    }
    __syncthreads();
    for (int j = threadIdx.x; j < PARAMS; j += THREADS)
        partials[(i64)blockIdx.x * PARAMS + j] = sums[j];
}
