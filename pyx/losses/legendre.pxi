# Sums of Legendre polynomials of ranks u (columns, K, n), and of products of them.
# With v = 2u: Q[0] = 1, Q[1] = v, Q[j + 1] = v Q[j] - c[j] Q[j - 1], and c[j] = 4j^2 / (4j^2 - 1).
# Basis in flatrank._backends.operands gives the order of the sums. Lanes run across rows.
# Needs: arrays, parallel, binomial.

cdef struct LegendreJob:
    Py_ssize_t columns, draws, rows, blocks
    Py_ssize_t orders, crossed, covariates, products, count  # count is of all the features
    bint with_squares
    const real* ranks
    const real* covariate_values  # (covariates, n)
    const real* weights  # (n,), or NULL
    const int64_t* factors  # (products, 2): places in a group's bank of factors
    const double* c
    double* partials
    const double* d_sums  # (1 + with_squares, count)
    const double* series  # (columns, orders): of the slope of sum_j d_sums[j] Q[j], from Q[0] up
    const real* slopes  # of the ranks
    real* d_values


cdef inline void read_rows(const real* source, Py_ssize_t row, Py_ssize_t rows,
                           vec* out) noexcept nogil:
    cdef Py_ssize_t v, first
    for v in range(GROUP):
        first = min(rows, row + v * LANES)
        out[v] = load(source + first, rows - first)


cdef inline void open_group(const LegendreJob* job, Py_ssize_t row, vec* weights,
                            vec* bank) noexcept nogil:
    """The weights of a group of rows, and its covariates, which follow the ranks in the bank."""
    cdef Py_ssize_t v, index
    for v in range(GROUP):
        weights[v] = row_weights(job.weights, min(job.rows, row + v * LANES), job.rows)
    for index in range(job.covariates):
        read_rows(job.covariate_values + index * job.rows, row, job.rows,
                  bank + (job.columns * job.crossed + index) * GROUP)


cdef inline void start_polynomials(const LegendreJob* job, Py_ssize_t column, Py_ssize_t draw,
                                   Py_ssize_t row, vec* twice, vec* q, vec* before) noexcept nogil:
    cdef Py_ssize_t v
    read_rows(job.ranks + (column * job.draws + draw) * job.rows, row, job.rows, twice)
    for v in range(GROUP):
        twice[v] += twice[v]
        q[v], before[v] = twice[v], splat(1)


cdef inline void raise_order(const vec* twice, vec* q, vec* before, vec c) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(GROUP):
        q[v], before[v] = twice[v] * q[v] - c * before[v], q[v]


cdef inline void add_feature(const LegendreJob* job, const vec* feature, const vec* weights,
                             vec* total) noexcept nogil:
    cdef Py_ssize_t v
    cdef vec part = weights[0] * feature[0]
    for v in range(1, GROUP):
        part += weights[v] * feature[v]
    total[0] += part
    if job.with_squares:
        for v in range(GROUP):
            total[job.count] += weights[v] * feature[v] * feature[v]


cdef void fill_bank(const LegendreJob* job, Py_ssize_t draw, Py_ssize_t row,
                    vec* bank) noexcept nogil:
    """Each column's first `crossed` polynomials."""
    cdef vec[GROUP] twice, q, before
    cdef Py_ssize_t column, j
    for column in range(job.columns if job.crossed else 0):
        start_polynomials(job, column, draw, row, twice, q, before)
        for j in range(job.crossed):
            memcpy(bank + (column * job.crossed + j) * GROUP, q, sizeof(q))
            raise_order(twice, q, before, splat(job.c[j]))


cdef void legendre_block(const void* data, Py_ssize_t block, vec* totals) noexcept nogil:
    cdef LegendreJob job = (<const LegendreJob*>data)[0]
    cdef Py_ssize_t groups = ceil_divide(job.rows, GROUP * LANES)
    cdef Py_ssize_t item, draw, row, column, j, v, size = (1 + job.with_squares) * job.count
    cdef vec* bank = totals + size
    cdef const vec* a
    cdef const vec* b
    cdef vec[GROUP] weights, twice, q, before
    memset(totals, 0, size * sizeof(vec))
    for item in range(block_start(block, job.blocks, job.draws * groups),
                      block_start(block + 1, job.blocks, job.draws * groups)):
        draw, row = item % job.draws, item // job.draws * GROUP * LANES
        open_group(&job, row, weights, bank)
        for column in range(job.columns):
            start_polynomials(&job, column, draw, row, twice, q, before)
            for j in range(job.orders):
                add_feature(&job, q, weights, totals + column * job.orders + j)
                raise_order(twice, q, before, splat(job.c[j]))
        fill_bank(&job, draw, row, bank)
        for j in range(job.products):
            a, b = bank + job.factors[2 * j] * GROUP, bank + job.factors[2 * j + 1] * GROUP
            for v in range(GROUP):
                q[v] = a[v] * b[v]
            add_feature(&job, q, weights, totals + job.columns * job.orders + j)
    for j in range(size):
        job.partials[block * padded(size) + j] = lane_sum(totals + j)


cdef void pull_products_back(const LegendreJob* job, const vec* bank, vec* d_bank) noexcept nogil:
    cdef Py_ssize_t j, v, a, b
    cdef const double* seeds = job.d_sums + job.columns * job.orders
    cdef vec seed
    memset(d_bank, 0, (job.columns * job.crossed + job.covariates) * GROUP * sizeof(vec))
    for j in range(job.products):
        a, b = job.factors[2 * j] * GROUP, job.factors[2 * j + 1] * GROUP
        for v in range(GROUP):
            seed = splat(seeds[j])
            if job.with_squares:
                seed += splat(2 * seeds[job.count + j]) * bank[a + v] * bank[b + v]
            d_bank[a + v] += seed * bank[b + v]
            d_bank[b + v] += seed * bank[a + v]


cdef void differentiate(const double* seeds, const double* c, Py_ssize_t orders,
                        double* series) noexcept nogil:
    """By Q'[j + 1] = (j + 1) (Q[j] + c[j] Q'[j - 1] / j), with slopes in v."""
    cdef Py_ssize_t j
    for j in range(orders, 0, -1):
        series[j - 1] = j * seeds[j - 1]
        if j + 2 <= orders:
            series[j - 1] += j * c[j] * series[j + 1] / (j + 1)


cdef inline void sum_series(const LegendreJob* job, const double* series, const vec* twice,
                            vec* total) noexcept nogil:
    """Clenshaw's recurrence."""
    cdef vec[GROUP] later
    cdef Py_ssize_t j, v
    for v in range(GROUP):
        total[v] = later[v] = splat(0)
    for j in range(job.orders - 1, -1, -1):
        for v in range(GROUP):
            total[v], later[v] = (
                splat(series[j]) - splat(job.c[j]) * later[v] + twice[v] * total[v], total[v])


cdef inline void add_varying_seeds(const LegendreJob* job, Py_ssize_t column, const vec* d_bank,
                                   const vec* twice, vec* q, vec* before,
                                   vec* total) noexcept nogil:
    """Those of the products and squares, by D[1] = 1, D[j + 1] = Q[j] + v D[j] - c[j] D[j - 1]."""
    cdef vec[GROUP] d, d_before
    cdef vec seed
    cdef Py_ssize_t j, v
    for v in range(GROUP):
        d[v], d_before[v] = splat(1), splat(0)
    for j in range(job.orders if job.with_squares else job.crossed):
        for v in range(GROUP):
            seed = d_bank[(column * job.crossed + j) * GROUP + v] if j < job.crossed else splat(0)
            if job.with_squares:
                seed += splat(2 * job.d_sums[job.count + column * job.orders + j]) * q[v]
            total[v] += seed * d[v]
            d[v], d_before[v] = q[v] - splat(job.c[j]) * d_before[v] + twice[v] * d[v], d[v]
        raise_order(twice, q, before, splat(job.c[j]))


cdef void legendre_backward_block(const void* data, Py_ssize_t block, vec* bank) noexcept nogil:
    cdef LegendreJob job = (<const LegendreJob*>data)[0]
    cdef Py_ssize_t groups = ceil_divide(job.rows, GROUP * LANES)
    cdef Py_ssize_t item, draw, row, column, v, first, at
    cdef vec* d_bank = bank + (job.columns * job.crossed + job.covariates) * GROUP
    cdef vec[GROUP] weights, twice, q, before, total
    for item in range(block_start(block, job.blocks, job.draws * groups),
                      block_start(block + 1, job.blocks, job.draws * groups)):
        draw, row = item % job.draws, item // job.draws * GROUP * LANES
        open_group(&job, row, weights, bank)
        if job.products:
            fill_bank(&job, draw, row, bank)
            pull_products_back(&job, bank, d_bank)
        for column in range(job.columns):
            start_polynomials(&job, column, draw, row, twice, q, before)
            sum_series(&job, job.series + column * job.orders, twice, total)
            add_varying_seeds(&job, column, d_bank, twice, q, before, total)
            for v in range(GROUP):
                first = min(job.rows, row + v * LANES)
                at = (column * job.draws + draw) * job.rows + first
                total[v] *= splat(2) * weights[v] * load(job.slopes + at, job.rows - first)
                store(job.d_values + at, total[v], job.rows - first)


cdef cnp.ndarray polynomials(cnp.ndarray ranks, Py_ssize_t orders):
    """Q[1], ..., Q[orders] of ranks (columns, n), as (orders * columns, n). See Basis."""
    cdef Py_ssize_t i, j, size = cnp.PyArray_SIZE(ranks)
    cdef const real* u = <real*>data_of(ranks, REAL, size)
    cdef cnp.ndarray result = new_matrix(orders * ranks.shape[0], ranks.shape[1], REAL)
    cdef real* q = <real*>result.data
    cdef real c
    for i in range(size):
        q[i] = 2 * u[i]
    for j in range(1, orders):
        c = 4.0 * j * j / (4.0 * j * j - 1)
        for i in range(j * size, (j + 1) * size):
            q[i] = q[i - j * size] * q[i - size] - c * (q[i - 2 * size] if j > 1 else 1)
    return result


cdef class Legendre:
    """The kernels for one Basis. Immutable, so threads may share it."""

    cdef LegendreJob blank
    cdef cnp.ndarray c, factors

    def __init__(self, Py_ssize_t orders, Py_ssize_t crossed, cnp.ndarray factors,
                 bint with_squares):
        cdef Py_ssize_t j
        self.c, self.factors = new_vector(orders, FLOAT64), factors
        cdef double* c = <double*>cnp.PyArray_DATA(self.c)
        for j in range(1, orders + 1):
            c[j - 1] = 4.0 * j * j / (4.0 * j * j - 1)
        self.blank.orders, self.blank.c, self.blank.with_squares = orders, c, with_squares
        if factors is not None:
            self.blank.crossed, self.blank.products = crossed, factors.shape[0]
            self.blank.factors = <int64_t*>data_of(factors, cnp.NPY_INT64, 2 * factors.shape[0])

    cdef LegendreJob plan(self, cnp.ndarray ranks, cnp.ndarray covariates,
                          cnp.ndarray weights) except *:
        cdef LegendreJob job = self.blank
        job.columns, job.rows = ranks.shape[0], ranks.shape[ranks.ndim - 1]
        job.draws = ranks.shape[1] if ranks.ndim == 3 else 1
        job.count = job.columns * job.orders + job.products
        job.covariates = 0 if covariates is None else covariates.shape[0]
        job.ranks = <real*>data_of(ranks, REAL, job.columns * job.draws * job.rows)
        job.covariate_values = optional_data(covariates, job.covariates * job.rows)
        job.weights = optional_data(weights, job.rows)
        job.blocks = count_blocks(job.draws * ceil_divide(job.rows, GROUP * LANES),
                                  ceil_divide(4096, job.count))
        return job

    cpdef cnp.ndarray sums(self, cnp.ndarray ranks, cnp.ndarray covariates, cnp.ndarray weights,
                           policy):
        """(1, count) in float64, or (1, 2 count) with the squares."""
        cdef LegendreJob job = self.plan(ranks, covariates, weights)
        cdef Py_ssize_t size = (1 + job.with_squares) * job.count
        cdef cnp.ndarray partials = new_matrix(job.blocks, padded(size), FLOAT64)
        job.partials = <double*>cnp.PyArray_DATA(partials)
        run_blocks(legendre_block, &job, job.blocks,
                   size + (job.columns * job.crossed + job.covariates) * GROUP, policy)
        return add_partials(job.partials, 1, job.blocks, size, policy)

    cpdef cnp.ndarray pull_back(self, cnp.ndarray ranks, cnp.ndarray slopes,
                                cnp.ndarray covariates, cnp.ndarray weights, cnp.ndarray d_sums,
                                policy):
        """The gradient in the values whose ranks have those slopes."""
        cdef LegendreJob job = self.plan(ranks, covariates, weights)
        cdef cnp.ndarray d_values = new_like(ranks)
        cdef cnp.ndarray coefficients = new_matrix(job.columns, job.orders, FLOAT64)
        cdef double* series = <double*>cnp.PyArray_DATA(coefficients)
        cdef Py_ssize_t column
        job.slopes = <real*>data_of(slopes, REAL, cnp.PyArray_SIZE(ranks))
        job.d_sums = <double*>data_of(d_sums, FLOAT64, (1 + job.with_squares) * job.count)
        job.series = series
        for column in range(job.columns):
            differentiate(job.d_sums + column * job.orders, job.c, job.orders,
                          series + column * job.orders)
        job.d_values = <real*>cnp.PyArray_DATA(d_values)
        run_blocks(legendre_backward_block, &job, job.blocks,
                   2 * (job.columns * job.crossed + job.covariates) * GROUP, policy)
        return d_values
