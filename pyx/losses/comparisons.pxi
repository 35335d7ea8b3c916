# The loops that BumpLoss and RankLoss share. Both see an observation only through its K logits
#     logit[k] = sharpness * (y - samples[k]) + jitter,
# and lanes run across observations. samples is (slices, K, n); y and jitter are (slices, n).
# An observation's shares of the bins count as many times as its weight.
# Needs: arrays, parallel, vector_math.

cdef enum:
    GROUP_VECTORS = 8  # of observations, whose sigmoids are worked out together
    GROUP_ROWS = GROUP_VECTORS * LANES
    GROUPS_PER_DRAIN = 8  # float32 counts move to float64 this often


cdef struct Group:
    Py_ssize_t rows, vectors, draws
    const real* weights  # (rows,), or NULL
    Odds* odds  # (vectors, K + 1), of the logits; the last of each is spare
    vec* scratch


# counts[m] += the observations' shares of bin m, for m = 0..K
ctypedef void (*Count)(Group group, real width, vec* counts) noexcept nogil
# Replaces each odds.p with the gradient in its logit of sum_m d_counts[m] * (the share of bin m)
ctypedef void (*CountBackward)(Group group, real width, const vec* d_counts) noexcept nogil


cdef struct ComparisonJob:
    Py_ssize_t slices, draws, rows, blocks  # blocks in each slice
    const real* samples
    const real* y
    const real* jitter  # or NULL
    const real* weights  # (n,), or NULL
    real sharpness, width
    Count count
    CountBackward count_backward
    Py_ssize_t count_scratch, backward_scratch  # the vectors that each needs
    double* partials
    const double* d_counts  # (slices, K + 1)
    real* d_samples


cdef inline Py_ssize_t odds_vectors(Py_ssize_t draws) noexcept nogil:
    return 2 * GROUP_VECTORS * (draws + 1)


cdef inline void read_odds(const real* samples, Py_ssize_t rows, Py_ssize_t draws, vec y,
                           vec jitter, vec sharpness, Py_ssize_t left, Odds* odds) noexcept nogil:
    cdef Reduced logit
    cdef Py_ssize_t k
    for k in range(draws):
        logit = reduce_any(sharpness * (y - load(samples + k * rows, left)) + jitter)
        odds[k] = Odds(logit.n_plus_rounder, logit.f)  # parked here between the stages
    for k in range(draws):
        odds[k] = sigmoids_of(Reduced(odds[k].p, odds[k].q))


cdef inline Group group_at(const ComparisonJob* job, Py_ssize_t first, Py_ssize_t stop,
                           vec* scratch) noexcept nogil:
    """The group that starts at vector `first`, and ends by vector `stop`."""
    cdef const real* weights = job.weights
    if weights != NULL:
        weights += first * LANES
    return Group(job.rows - first * LANES, min(GROUP_VECTORS, stop - first), job.draws, weights,
                 <Odds*>scratch, scratch + odds_vectors(job.draws))


cdef void compare(const ComparisonJob* job, Group group, Py_ssize_t first, const real* samples,
                  Py_ssize_t step) noexcept nogil:
    """Fills in its odds. It starts at y[first], and a row's samples are `step` apart."""
    cdef Py_ssize_t v, left, draws = job.draws
    cdef vec y, sharpness = splat(job.sharpness), jitter = splat(0)
    cdef Odds* odds = group.odds
    for v in range(group.vectors):
        left = group.rows - v * LANES
        y = load(job.y + first + v * LANES, left)
        if job.jitter != NULL:
            jitter = load(job.jitter + first + v * LANES, left)
        if left >= LANES:
            read_odds(samples + v * LANES, step, draws, y, jitter, sharpness, LANES, odds)
        else:
            read_odds(samples + v * LANES, step, draws, y, jitter, sharpness, left, odds)
        odds += draws + 1


cdef inline Group compare_group(const ComparisonJob* job, Py_ssize_t slice_, Py_ssize_t first,
                                Py_ssize_t stop, vec* scratch) noexcept nogil:
    cdef Group group = group_at(job, first, stop, scratch)
    compare(job, group, slice_ * job.rows + first * LANES,
            job.samples + slice_ * job.draws * job.rows + first * LANES, job.rows)
    return group


cdef inline void drain_counts(vec* counts, double* totals, Py_ssize_t bins) noexcept nogil:
    cdef Py_ssize_t m
    for m in range(bins):
        totals[m] += lane_sum(counts + m)
        counts[m] = splat(0)


cdef void write_slopes(Group group, real factor, real* d_samples, Py_ssize_t step) noexcept nogil:
    """After a CountBackward: factor times the weighted gradient in the logits."""
    cdef vec[GROUP_VECTORS] slopes
    cdef Py_ssize_t k, v, bins = group.draws + 1
    for v in range(group.vectors):
        slopes[v] = splat(factor) * row_weights(group.weights, v * LANES, group.rows)
    for k in range(group.draws):
        if group.rows >= GROUP_ROWS and group.vectors == GROUP_VECTORS:
            for v in range(GROUP_VECTORS):
                (<vec*>d_samples)[v] = slopes[v] * group.odds[v * bins + k].p
        else:
            for v in range(group.vectors):
                store(d_samples + v * LANES, slopes[v] * group.odds[v * bins + k].p,
                      group.rows - v * LANES)
        d_samples += step


cdef void count_block(const void* data, Py_ssize_t block, vec* counts) noexcept nogil:
    cdef const ComparisonJob* job = <const ComparisonJob*>data
    cdef Py_ssize_t _group, bins = job.draws + 1, vectors = ceil_divide(job.rows, LANES)
    cdef Py_ssize_t first = block_start(block % job.blocks, job.blocks, vectors)
    cdef Py_ssize_t stop = block_start(block % job.blocks + 1, job.blocks, vectors)
    cdef double* totals = job.partials + block * padded(bins)
    memset(totals, 0, bins * sizeof(double))
    memset(counts, 0, bins * sizeof(vec))
    while first < stop:
        for _group in range(min(GROUPS_PER_DRAIN, ceil_divide(stop - first, GROUP_VECTORS))):
            job.count(compare_group(job, block // job.blocks, first, stop, counts + bins),
                      job.width, counts)
            first += GROUP_VECTORS
        drain_counts(counts, totals, bins)


cdef void count_backward_block(const void* data, Py_ssize_t block, vec* d_counts) noexcept nogil:
    cdef const ComparisonJob* job = <const ComparisonJob*>data
    cdef Py_ssize_t k, bins = job.draws + 1, vectors = ceil_divide(job.rows, LANES)
    cdef Py_ssize_t first = block_start(block % job.blocks, job.blocks, vectors)
    cdef Py_ssize_t stop = block_start(block % job.blocks + 1, job.blocks, vectors)
    cdef Py_ssize_t slice_ = block // job.blocks
    cdef real* d_samples = job.d_samples + slice_ * job.draws * job.rows
    cdef Group group
    for k in range(bins):
        d_counts[k] = splat(job.d_counts[slice_ * bins + k])
    while first < stop:
        group = compare_group(job, slice_, first, stop, d_counts + bins)
        job.count_backward(group, job.width, d_counts)
        write_slopes(group, -job.sharpness, d_samples + first * LANES, job.rows)
        first += GROUP_VECTORS


cdef class Comparisons:
    """A loss's two passes against given observations. Immutable, so threads may share it."""

    cdef ComparisonJob blank  # the fields that do not depend on the samples
    cdef cnp.ndarray y, jitter, weights

    cdef int observe(self, cnp.ndarray y, cnp.ndarray jitter, cnp.ndarray weights,
                     Py_ssize_t draws, double sharpness) except -1:
        cdef ComparisonJob* job = &self.blank
        self.y, self.jitter, self.weights = y, jitter, weights
        job.slices, job.rows = (<object>y).shape
        job.y = <real*>data_of(y, REAL, job.slices * job.rows)
        job.jitter = optional_data(jitter, job.slices * job.rows)
        job.weights = optional_data(weights, job.rows)
        job.draws, job.sharpness = draws, sharpness
        job.blocks = count_blocks(ceil_divide(job.rows, LANES), ceil_divide(512, draws))
        return 0

    cpdef cnp.ndarray counts(self, cnp.ndarray samples, policy):
        """The soft counts (slices, K + 1), in float64."""
        cdef ComparisonJob job = self.blank
        cdef Py_ssize_t bins = job.draws + 1
        cdef cnp.ndarray partials = new_matrix(job.slices * job.blocks, padded(bins), FLOAT64)
        job.samples = <real*>data_of(samples, REAL, job.slices * job.draws * job.rows)
        job.partials = <double*>cnp.PyArray_DATA(partials)
        run_blocks(count_block, &job, job.slices * job.blocks,
                   bins + odds_vectors(job.draws) + job.count_scratch, policy)
        return add_partials(job.partials, job.slices, job.blocks, bins, policy)

    cpdef cnp.ndarray pull_back(self, cnp.ndarray samples, cnp.ndarray d_counts, policy):
        cdef ComparisonJob job = self.blank
        cdef Py_ssize_t bins = job.draws + 1
        job.samples = <real*>data_of(samples, REAL, job.slices * job.draws * job.rows)
        job.d_counts = <double*>data_of(d_counts, FLOAT64, job.slices * bins)
        cdef cnp.ndarray d_samples = new_like(samples)
        job.d_samples = <real*>cnp.PyArray_DATA(d_samples)
        run_blocks(count_backward_block, &job, job.slices * job.blocks,
                   bins + odds_vectors(job.draws) + job.backward_scratch, policy)
        return d_samples
