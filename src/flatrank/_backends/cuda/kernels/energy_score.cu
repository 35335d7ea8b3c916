// A row's energy score: mean_k |g[k] - y| - sum_(k<l) |g[k] - g[l]| / (K (K - 1)). samples is
// (slices, dimensions, K, rows) and y (slices, dimensions, rows). A thread takes one draw at a
// time, of the slices * K * rows. weights is (rows,) or null.

struct Point {
    const real* first;
    i64 stride;
    DEVICE real operator[](int c) const { return first[c * stride]; }
};

struct Draw {
    Point point, observed;
    i64 rows;
    int k;

    DEVICE Draw(const real* samples, const real* y, i64 dimensions, i64 draws, i64 rows, i64 item)
        : rows(rows), k(item / rows % draws) {
        i64 axis = item / rows / draws * dimensions, row = item % rows;
        point = {samples + (axis * draws + k) * rows + row, draws * rows};
        observed = {y + axis * rows + row, rows};
    }
    DEVICE Point other(int l) const { return {point.first + (l - k) * rows, point.stride}; }
};

DEVICE real distance_between(Point a, Point b, int dimensions) {
    if (dimensions == 1) return fabs(a[0] - b[0]);
    real squares = 0;
    for (int c = 0; c < dimensions; c++) squares += (a[c] - b[c]) * (a[c] - b[c]);
    return sqrt(squares);
}

// partials is (blocks,).
KERNEL energy_total(const real* samples, const real* y, const real* weights, i64 dimensions,
                    i64 draws, i64 rows, i64 items, double* partials) {
    const real per_pair = reciprocal((real)(draws - 1));
    double total = 0;
    for (i64 item = thread_in_grid(); item < items; item += threads_in_grid()) {
        Draw draw(samples, y, dimensions, draws, rows, item);
        real spread = 0, weight = weights ? weights[item % rows] : 1;
        if (weight == 0) continue;  // a row left out may overflow
        for (int l = 0; l < draw.k; l++)
            spread += distance_between(draw.point, draw.other(l), dimensions);
        real error = distance_between(draw.point, draw.observed, dimensions);
        total += weight * (error - spread * per_pair);
    }
    total = block_sum(total);
    if (threadIdx.x == 0) partials[blockIdx.x] = total / draws;
}

// factor[0] times the gradient of the total. A distance of 0 has gradient 0.
KERNEL energy_pull_back(const real* samples, const real* y, const real* weights, i64 dimensions,
                        i64 draws, i64 rows, i64 items, const double* factor, real* d_samples) {
    const real pull = factor[0] / draws, push = -factor[0] / (draws * (draws - 1));
    for (i64 item = thread_in_grid(); item < items; item += threads_in_grid()) {
        Draw draw(samples, y, dimensions, draws, rows, item);
        real* d_point = d_samples + (draw.point.first - samples);
        const real row_weight = weights ? weights[item % rows] : 1;
        real d_first = 0;  // in a register, as it is often the only dimension
        for (int c = 1; c < dimensions; c++) d_point[c * draw.point.stride] = 0;
        for (int l = 0; l < draws; l++) {  // the observation takes the draw's own turn
            Point other = l == draw.k ? draw.observed : draw.other(l);
            real weight = row_weight * (l == draw.k ? pull : push);
            real distance = distance_between(draw.point, other, dimensions);
            if (!(distance > 0)) continue;
            if (dimensions == 1) {
                d_first += draw.point[0] > other[0] ? weight : -weight;
                continue;
            }
            weight /= distance;
            d_first += weight * (draw.point[0] - other[0]);
            for (int c = 1; c < dimensions; c++)
                d_point[c * draw.point.stride] += weight * (draw.point[c] - other[c]);
        }
        d_point[0] = d_first;
    }
}
