# The loops that BumpLoss and RankLoss share. Both see an observation only through its K logits
#     logit[k] = sharpness * (y - samples[k]) + jitter,
# and lanes run across observations. samples is (slices, K, n); y and jitter are (slices, n).
# An observation's shares of the bins count as many times as its weight.
# Needs: arrays, parallel, vector_math.

cdef enum:
    GROUP_VECTORS = 8  # of observations, whose sigmoids are worked out together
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


cdef Group compare_group(const ComparisonJob* job, Py_ssize_t slice_, Py_ssize_t first,
                         Py_ssize_t stop, vec* scratch) noexcept nogil:
    """The group that starts at vector `first`, and ends by vector `stop`."""
    cdef Py_ssize_t v, row, left, vectors = min(GROUP_VECTORS, stop - first), draws = job.draws
    cdef Odds* odds = <Odds*>scratch
    cdef const real* samples
    cdef vec y, sharpness = splat(job.sharpness), jitter = splat(0)
    for v in range(vectors):
        row = (first + v) * LANES
        left = job.rows - row
        samples = job.samples + slice_ * draws * job.rows + row
        y = load(job.y + slice_ * job.rows + row, left)
        if job.jitter != NULL:
            jitter = load(job.jitter + slice_ * job.rows + row, left)
        if left >= LANES:
            read_odds(samples, job.rows, draws, y, jitter, sharpness, LANES, odds + v * (draws + 1))
        else:
            read_odds(samples, job.rows, draws, y, jitter, sharpness, left, odds + v * (draws + 1))
    cdef const real* weights = job.weights
    if weights != NULL:
        weights += first * LANES
    return Group(job.rows - first * LANES, vectors, draws, weights, odds,
                 scratch + odds_vectors(draws))


cdef void count_block(const void* data, Py_ssize_t block, vec* counts) noexcept nogil:
    cdef const ComparisonJob* job = <const ComparisonJob*>data
    cdef Py_ssize_t m, _group, bins = job.draws + 1, vectors = ceil_divide(job.rows, LANES)
    cdef Py_ssize_t first = block_start(block % job.blocks, job.blocks, vectors)
    cdef Py_ssize_t stop = block_start(block % job.blocks + 1, job.blocks, vectors)
    cdef double* totals = job.partials + block * padded(bins)
    memset(totals, 0, bins * sizeof(double))
    while first < stop:
        memset(counts, 0, bins * sizeof(vec))
        for _group in range(min(GROUPS_PER_DRAIN, ceil_divide(stop - first, GROUP_VECTORS))):
            job.count(compare_group(job, block // job.blocks, first, stop, counts + bins),
                      job.width, counts)
            first += GROUP_VECTORS
        for m in range(bins):
            totals[m] += lane_sum(counts + m)


cdef void count_backward_block(const void* data, Py_ssize_t block, vec* d_counts) noexcept nogil:
    cdef const ComparisonJob* job = <const ComparisonJob*>data
    cdef Py_ssize_t k, v, bins = job.draws + 1, vectors = ceil_divide(job.rows, LANES)
    cdef Py_ssize_t first = block_start(block % job.blocks, job.blocks, vectors)
    cdef Py_ssize_t stop = block_start(block % job.blocks + 1, job.blocks, vectors)
    cdef Py_ssize_t slice_ = block // job.blocks
    cdef real* d_samples
    cdef Group group
    cdef vec[GROUP_VECTORS] slopes
    for k in range(bins):
        d_counts[k] = splat(job.d_counts[slice_ * bins + k])
    while first < stop:
        group = compare_group(job, slice_, first, stop, d_counts + bins)
        job.count_backward(group, job.width, d_counts)
        for v in range(group.vectors):
            slopes[v] = splat(-job.sharpness) * row_weights(group.weights, v * LANES, group.rows)
        for k in range(job.draws):
            d_samples = job.d_samples + (slice_ * job.draws + k) * job.rows + first * LANES
            if group.rows >= GROUP_VECTORS * LANES and group.vectors == GROUP_VECTORS:
                for v in range(GROUP_VECTORS):
                    (<vec*>d_samples)[v] = slopes[v] * group.odds[v * bins + k].p
            else:
                for v in range(group.vectors):
                    store(d_samples + v * LANES, slopes[v] * group.odds[v * bins + k].p,
                          group.rows - v * LANES)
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
