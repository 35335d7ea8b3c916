// RankMoments' kernels. RankMap and Basis in _backends/operands.py give the formulas and the layouts.
// ranks is (columns, size) with size = K * rows. weights is (rows,) or null, and covariates
// (covariates, rows) or null.

KERNEL smooth_ranks(const real* values, i64 size, i64 items, const real* knots, const real* pieces,
                    i64 places, real* ranks, real* slopes) {
    for (i64 item = thread_in_grid(); item < items; item += threads_in_grid()) {
        const real value = values[item];
        i64 at = item / size * places;
        for (i64 step = places / 2; step; step /= 2) at += knots[at + step - 1] <= value ? step : 0;
        const real *piece = pieces + 8 * at, *cubic = piece + 4;
        real rate = piece[1], t = (value - piece[0]) * rate;
        if (t > (real)1e30) t = (real)1e30;
        if (piece[2] > 0) {
            real left_over = 1 / (1 + log1p(t));
            rate *= left_over * left_over / (1 + t);
            t = 1 - left_over;
        }
        t += value - value;  // NaN for an infinite value, which must not pass for a large one
        ranks[item] = ((cubic[3] * t + cubic[2]) * t + cubic[1]) * t + cubic[0];
        slopes[item] = rate * ((3 * cubic[3] * t + 2 * cubic[2]) * t + cubic[1]);
    }
}

// Q[j](u), and its slope in v = 2u, from j = 1 up.
struct Polynomial {
    real v, q, q_before = 1, d = 1, d_before = 0;
    int j = 1;

    DEVICE Polynomial(real u) : v(2 * u), q(2 * u) {}
    DEVICE void raise() {
        const real c = 1 + reciprocal((real)(4 * j * j - 1));
        const real next_q = v * q - c * q_before, next_d = q + v * d - c * d_before;
        q_before = q, d_before = d, q = next_q, d = next_d, j++;
    }
};

struct Factors {
    const real *ranks, *covariates;
    i64 columns, size, rows, crossed;

    DEVICE real operator()(i64 place, i64 item) const {
        if (place >= columns * crossed)
            return covariates[(place - columns * crossed) * rows + item % rows];
        Polynomial p(ranks[place / crossed * size + item]);
        while (p.j <= place % crossed) p.raise();
        return p.q;
    }
};

// Each feature has `blocks` blocks. partials is (1 + with_squares, features, blocks).
KERNEL legendre_sums(const real* ranks, const real* covariates, const real* weights, i64 columns,
                     i64 size, i64 rows, i64 orders, i64 crossed, const i64* products, i64 blocks,
                     i64 with_squares, double* partials) {
    const Factors own = {ranks, covariates, columns, size, rows, orders};
    const Factors factor = {ranks, covariates, columns, size, rows, crossed};
    const i64 feature = blockIdx.x / blocks, product = feature - columns * orders;
    double sum = 0, squares = 0;
    for (i64 item = thread_in_grid() % (blocks * THREADS); item < size; item += blocks * THREADS) {
        const real value = product < 0 ? own(feature, item)
                                       : factor(products[2 * product], item) *
                                             factor(products[2 * product + 1], item);
        const real weighted = weights ? weights[item % rows] * value : value;
        sum += weighted, squares += weighted * value;
    }
    sum = block_sum(sum), squares = block_sum(squares);
    if (threadIdx.x == 0) {
        partials[blockIdx.x] = sum;
        if (with_squares) partials[gridDim.x + blockIdx.x] = squares;
    }
}

// A thread takes one column of one draw. d_sums is (1 + with_squares, count).
KERNEL legendre_pull_back(const real* ranks, const real* covariates, const real* weights,
                          i64 columns, i64 size, i64 rows, i64 orders, i64 crossed,
                          const i64* products, i64 count, i64 with_squares, const double* d_sums,
                          const real* slopes, real* d_values) {
    const Factors factor = {ranks, covariates, columns, size, rows, crossed};
    for (i64 at = thread_in_grid(); at < columns * size; at += threads_in_grid()) {
        const i64 column = at / size, item = at % size;
        const auto seed = [&](i64 feature, real value) {
            return (real)d_sums[feature] +
                   (with_squares ? 2 * (real)d_sums[count + feature] * value : 0);
        };
        real total = 0;
        for (Polynomial p(ranks[at]); p.j <= orders; p.raise())
            total += seed(column * orders + p.j - 1, p.q) * p.d;
        for (i64 side = 0; side < 2 * (count - columns * orders); side++) {
            const i64 order = products[side] - column * crossed + 1;
            if (order < 1 || order > crossed) continue;
            Polynomial p(ranks[at]);
            while (p.j < order) p.raise();
            const real other = factor(products[side ^ 1], item);
            total += seed(columns * orders + side / 2, p.q * other) * other * p.d;
        }
        d_values[at] = 2 * total * slopes[at] * (weights ? weights[item % rows] : 1);
    }
}
