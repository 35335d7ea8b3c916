# The loops that BumpLoss and RankLoss share. Both see an observation only through its K logits
#     logit[k] = sharpness * (y - samples[k]) + jitter,
# and lanes run across observations. samples is (slices, K, n); y and jitter are (slices, n).

cdef enum:
    VECTORS_PER_DRAIN = 64  # float32 counts move to float64 this often

# counts[m] += live * (an observation's share of bin m), for m = 0..K
ctypedef void (*Count)(const vec* logits, Py_ssize_t draws, real width, vec live, vec* counts,
                       vec* scratch) noexcept nogil
# Replaces logits with the gradient of sum_m d_counts[m] * (the share of bin m)
ctypedef void (*CountBackward)(vec* logits, Py_ssize_t draws, real width, const vec* d_counts,
                               vec* scratch) noexcept nogil


cdef struct ComparisonJob:
    Py_ssize_t slices, draws, rows, blocks  # blocks in each slice
    const real* samples
    const real* y
    const real* jitter  # or NULL
    real sharpness, width
    Count count
    double* partials
    CountBackward count_backward
    const double* d_counts  # (slices, K + 1)
    real* d_samples


cdef inline void read_logits(const ComparisonJob* job, Py_ssize_t slice_, Py_ssize_t row,
                             vec* logits) noexcept nogil:
    cdef Py_ssize_t k, left = job.rows - row
    cdef const real* samples = job.samples + slice_ * job.draws * job.rows + row
    cdef vec y = load(job.y + slice_ * job.rows + row, left)
    cdef vec sharpness = splat(job.sharpness), jitter = splat(0)
    if job.jitter != NULL:
        jitter = load(job.jitter + slice_ * job.rows + row, left)
    for k in range(job.draws):
        logits[k] = sharpness * (y - load(samples + k * job.rows, left)) + jitter


cdef void count_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const ComparisonJob* job = <const ComparisonJob*>data
    cdef Py_ssize_t m, v, bins = job.draws + 1, vectors = ceil_divide(job.rows, LANES)
    cdef Py_ssize_t first = block_start(block % job.blocks, job.blocks, vectors)
    cdef Py_ssize_t stop = block_start(block % job.blocks + 1, job.blocks, vectors)
    cdef double* totals = job.partials + block * padded(bins)
    cdef vec* counts = scratch
    cdef vec* logits = scratch + bins
    memset(totals, 0, bins * sizeof(double))
    while first < stop:
        memset(counts, 0, bins * sizeof(vec))
        for v in range(first, min(stop, first + VECTORS_PER_DRAIN)):
            read_logits(job, block // job.blocks, v * LANES, logits)
            job.count(logits, job.draws, job.width, live_lanes(job.rows - v * LANES), counts,
                      logits + bins)
        for m in range(bins):
            totals[m] += lane_sum(counts + m)
        first += VECTORS_PER_DRAIN


cdef void count_backward_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const ComparisonJob* job = <const ComparisonJob*>data
    cdef Py_ssize_t k, v, bins = job.draws + 1, vectors = ceil_divide(job.rows, LANES)
    cdef Py_ssize_t slice_ = block // job.blocks
    cdef real* d_samples = job.d_samples + slice_ * job.draws * job.rows
    cdef vec* d_counts = scratch
    cdef vec* logits = scratch + bins
    cdef vec slope = splat(-job.sharpness)
    for k in range(bins):
        d_counts[k] = splat(job.d_counts[slice_ * bins + k])
    for v in range(block_start(block % job.blocks, job.blocks, vectors),
                   block_start(block % job.blocks + 1, job.blocks, vectors)):
        read_logits(job, slice_, v * LANES, logits)
        job.count_backward(logits, job.draws, job.width, d_counts, logits + bins)
        for k in range(job.draws):
            store(d_samples + k * job.rows + v * LANES, slope * logits[k], job.rows - v * LANES)


cdef ComparisonJob plan_comparisons(cnp.ndarray samples, cnp.ndarray y, cnp.ndarray jitter,
                                    double sharpness, double width) except *:
    cdef ComparisonJob job
    job.slices, job.draws, job.rows = (<object>samples).shape
    job.samples = <real*>data_of(samples, REAL, job.slices * job.draws * job.rows)
    job.y = <real*>data_of(y, REAL, job.slices * job.rows)
    job.jitter = NULL if jitter is None else <real*>data_of(jitter, REAL, job.slices * job.rows)
    job.sharpness, job.width = sharpness, width
    job.blocks = count_blocks(ceil_divide(job.rows, LANES), ceil_divide(512, job.draws))
    return job


cdef cnp.ndarray run_count(ComparisonJob job, Count count, Py_ssize_t scratch, int threads):
    cdef Py_ssize_t bins = job.draws + 1
    cdef cnp.ndarray partials = new_matrix(job.slices * job.blocks, padded(bins), FLOAT64)
    job.count, job.partials = count, <double*>cnp.PyArray_DATA(partials)
    run_blocks(count_block, &job, job.slices * job.blocks, 2 * bins + scratch, threads)
    return add_partials(job.partials, job.slices, job.blocks, bins)


cdef cnp.ndarray run_count_backward(ComparisonJob job, CountBackward count_backward,
                                    cnp.ndarray samples, cnp.ndarray d_counts, Py_ssize_t scratch,
                                    int threads):
    cdef Py_ssize_t bins = job.draws + 1
    cdef cnp.ndarray d_samples = new_like(samples)
    job.count_backward, job.d_samples = count_backward, <real*>cnp.PyArray_DATA(d_samples)
    job.d_counts = <double*>data_of(d_counts, FLOAT64, job.slices * bins)
    run_blocks(count_backward_block, &job, job.slices * job.blocks, 2 * bins + scratch, threads)
    return d_samples
