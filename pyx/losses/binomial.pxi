# PooledRankLoss's counts: bin r gets C(k, r) u^r (1 - u)^(k - r) from a soft rank u.
# The loops form only the powers, of 1.5 u and 1.5 (1 - u), and the rest is a factor for each bin.
# The 1.5 keeps both within float64 up to k = 1024; there is no float32 version.
# Needs: arrays, parallel.

cdef enum:
    GROUP = 4  # vectors whose chains of multiplications overlap


cdef struct BinomialJob:
    Py_ssize_t rows, k, blocks  # blocks in each slice
    const real* ranks  # (slices, rows)
    const real* weights  # (rows,), or NULL
    double* partials
    const double* slopes  # (slices, k): the coefficients of the gradient's polynomial
    real* d_ranks


cdef void scale_by_binomials(double* values, Py_ssize_t k) noexcept nogil:
    """values[r] *= C(k, r) / 1.5^k, for r = 0..k."""
    cdef double factor = 1.5 ** <double>-k
    cdef Py_ssize_t r
    for r in range(k + 1):
        values[r] *= factor
        factor *= (k - r) / (r + 1.0)


cdef inline void read_group(const BinomialJob* job, Py_ssize_t slice_, Py_ssize_t group,
                            vec* p, vec* q, vec* weights) noexcept nogil:
    cdef Py_ssize_t v, row
    cdef vec rank
    for v in range(GROUP):
        row = min(job.rows, (group * GROUP + v) * LANES)
        rank = load(job.ranks + slice_ * job.rows + row, job.rows - row)
        p[v] = splat(1.5) * rank
        q[v] = splat(1.5) * (splat(1) - rank)
        weights[v] = row_weights(job.weights, row, job.rows)


cdef void binomial_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const BinomialJob* job = <const BinomialJob*>data
    cdef Py_ssize_t group, r, v, k = job.k, groups = ceil_divide(job.rows, GROUP * LANES)
    cdef vec* counts = scratch
    cdef vec* q_powers = scratch + k + 1  # (k + 1, GROUP)
    cdef vec[GROUP] p, q, power
    cdef vec total
    memset(counts, 0, (k + 1) * sizeof(vec))
    for group in range(block_start(block % job.blocks, job.blocks, groups),
                       block_start(block % job.blocks + 1, job.blocks, groups)):
        read_group(job, block // job.blocks, group, p, q, power)
        for r in range(k + 1):
            for v in range(GROUP):
                q_powers[r * GROUP + v] = power[v]
                power[v] *= q[v]
        for v in range(GROUP):
            power[v] = splat(1)
        for r in range(k + 1):
            total = counts[r]
            for v in range(GROUP):
                total += power[v] * q_powers[(k - r) * GROUP + v]
                power[v] *= p[v]
            counts[r] = total
    for r in range(k + 1):
        job.partials[block * padded(k + 1) + r] = lane_sum(counts + r)
    scale_by_binomials(job.partials + block * padded(k + 1), k)


cdef inline void times_power(vec* values, const vec* bases, Py_ssize_t exponent) noexcept nogil:
    """values *= bases^exponent for a group, by squaring."""
    cdef vec[GROUP] squares
    cdef Py_ssize_t v
    memcpy(squares, bases, sizeof(squares))
    while exponent:
        for v in range(GROUP):
            if exponent & 1:
                values[v] *= squares[v]
            squares[v] *= squares[v]
        exponent >>= 1


cdef void binomial_backward_block(const void* data, Py_ssize_t block, vec* _scratch) noexcept nogil:
    """d_u = k sum_r (d_counts[r + 1] - d_counts[r]) Binomial(r; k - 1, u), by Horner's rule.

    It skips zeros at either end: a row of a Jacobian has just two terms.
    """
    cdef const BinomialJob* job = <const BinomialJob*>data
    cdef Py_ssize_t group, r, v, row, groups = ceil_divide(job.rows, GROUP * LANES)
    cdef Py_ssize_t slice_ = block // job.blocks, first = 0, stop = job.k
    cdef const double* slopes = job.slopes + slice_ * job.k
    cdef vec[GROUP] p, q, power, total
    while first < stop and slopes[first] == 0:
        first += 1
    while first < stop and slopes[stop - 1] == 0:
        stop -= 1
    for group in range(block_start(block % job.blocks, job.blocks, groups),
                       block_start(block % job.blocks + 1, job.blocks, groups)):
        read_group(job, slice_, group, p, q, power)
        times_power(power, p, first)
        for v in range(GROUP):
            total[v] = splat(0)
        for r in range(first, stop):
            for v in range(GROUP):
                total[v] = total[v] * q[v] + splat(slopes[r]) * power[v]
                power[v] *= p[v]
        times_power(total, q, job.k - stop)
        for v in range(GROUP):
            row = min(job.rows, (group * GROUP + v) * LANES)
            store(job.d_ranks + slice_ * job.rows + row, total[v], job.rows - row)


cdef BinomialJob plan_binomial(cnp.ndarray ranks, cnp.ndarray weights, Py_ssize_t k) except *:
    cdef BinomialJob job
    job.rows, job.k = ranks.shape[1], k
    job.ranks = <real*>data_of(ranks, REAL, ranks.shape[0] * job.rows)
    job.weights = optional_data(weights, job.rows)
    job.blocks = count_blocks(ceil_divide(job.rows, GROUP * LANES), ceil_divide(4096, k))
    return job


def binomial_counts(cnp.ndarray ranks not None, cnp.ndarray weights, Py_ssize_t k, policy):
    """The soft counts (slices, k + 1) of ranks (slices, n)."""
    cdef BinomialJob job = plan_binomial(ranks, weights, k)
    cdef Py_ssize_t slices = ranks.shape[0]
    cdef cnp.ndarray partials = new_matrix(slices * job.blocks, padded(k + 1), FLOAT64)
    job.partials = <double*>cnp.PyArray_DATA(partials)
    run_blocks(binomial_block, &job, slices * job.blocks, (1 + GROUP) * (k + 1), policy)
    return add_partials(job.partials, slices, job.blocks, k + 1, policy)


def binomial_pull_back(cnp.ndarray ranks not None, cnp.ndarray weights,
                       cnp.ndarray d_counts not None, policy):
    cdef Py_ssize_t _slice, r, slices = ranks.shape[0], k = d_counts.shape[1] - 1
    cdef BinomialJob job = plan_binomial(ranks, weights, k)
    cdef const double* d_count = <double*>data_of(d_counts, FLOAT64, slices * (k + 1))
    cdef cnp.ndarray d_ranks = new_like(ranks), slopes = new_matrix(slices, k, FLOAT64)
    cdef double* slope = <double*>cnp.PyArray_DATA(slopes)
    job.slopes, job.d_ranks = slope, <real*>cnp.PyArray_DATA(d_ranks)
    for _slice in range(slices):
        for r in range(k):
            slope[r] = k * (d_count[r + 1] - d_count[r])
        scale_by_binomials(slope, k - 1)
        slope += k
        d_count += k + 1
    run_blocks(binomial_backward_block, &job, slices * job.blocks, 0, policy)
    return d_ranks
