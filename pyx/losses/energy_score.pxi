# A row's energy score: mean_k |g[k] - y| - sum_(k<l) |g[k] - g[l]| / (K (K - 1)).
# samples is (slices * dimensions, K, n) and y (slices * dimensions, n); lanes run across rows.
# A distance of 0 has gradient 0.
# Needs: arrays, parallel, vector_math.

cdef struct EnergyJob:
    Py_ssize_t slices, dimensions, draws, rows, blocks  # blocks in each slice
    const real* samples
    const real* y
    const real* weights  # (n,), or NULL
    double* partials
    real factor
    real* d_samples


cdef inline void read_points(const EnergyJob* job, Py_ssize_t slice_, Py_ssize_t row,
                             vec* points) noexcept nogil:
    """points is (K + 1, dimensions): the draws, then the observation."""
    cdef Py_ssize_t c, k, axis, left = job.rows - row
    for c in range(job.dimensions):
        axis = slice_ * job.dimensions + c
        points[job.draws * job.dimensions + c] = load(job.y + axis * job.rows + row, left)
        for k in range(job.draws):
            points[k * job.dimensions + c] = load(
                job.samples + (axis * job.draws + k) * job.rows + row, left)


cdef inline vec distance_between(const vec* a, const vec* b, Py_ssize_t dimensions) noexcept nogil:
    cdef vec squares = splat(0)
    cdef Py_ssize_t c
    if dimensions == 1:
        return -minus_abs(a[0] - b[0])
    for c in range(dimensions):
        squares += (a[c] - b[c]) * (a[c] - b[c])
    return vsqrt(squares)


cdef inline void add_distance_gradient(const vec* a, const vec* b, vec* d_a, vec* d_b, vec weight,
                                       Py_ssize_t dimensions) noexcept nogil:
    cdef vec distance, step, zero = splat(0)
    cdef Py_ssize_t c
    if dimensions == 1:
        step = where_positive(a[0] - b[0], weight, where_positive(b[0] - a[0], -weight, zero))
        d_a[0] += step
        d_b[0] -= step
        return
    distance = distance_between(a, b, dimensions)
    weight = where_positive(distance, weight / distance, zero)
    for c in range(dimensions):
        step = weight * (a[c] - b[c])
        d_a[c] += step
        d_b[c] -= step


cdef void energy_block(const void* data, Py_ssize_t block, vec* points) noexcept nogil:
    cdef const EnergyJob* job = <const EnergyJob*>data
    cdef Py_ssize_t v, k, other, d = job.dimensions, draws = job.draws
    cdef Py_ssize_t vectors = ceil_divide(job.rows, LANES)
    cdef vec score, spread, weight, per_pair = splat(1.0 / (draws - 1))
    cdef double total = 0
    for v in range(block_start(block % job.blocks, job.blocks, vectors),
                   block_start(block % job.blocks + 1, job.blocks, vectors)):
        read_points(job, block // job.blocks, v * LANES, points)
        score = splat(0)
        for k in range(draws):
            spread = splat(0)
            for other in range(k):
                spread += distance_between(points + k * d, points + other * d, d)
            score += distance_between(points + k * d, points + draws * d, d) - spread * per_pair
        weight = row_weights(job.weights, v * LANES, job.rows)
        score = where_positive(weight, weight * score, splat(0))  # a row left out may overflow
        total += lane_sum(&score)
    job.partials[block * padded(1)] = total / draws


cdef void energy_backward_block(const void* data, Py_ssize_t block, vec* points) noexcept nogil:
    cdef const EnergyJob* job = <const EnergyJob*>data
    cdef Py_ssize_t v, c, k, other, d = job.dimensions, draws = job.draws
    cdef Py_ssize_t slice_ = block // job.blocks, vectors = ceil_divide(job.rows, LANES)
    cdef real* d_samples = job.d_samples + slice_ * d * draws * job.rows
    cdef vec* d_points = points + (draws + 1) * d
    cdef vec pull, push
    for v in range(block_start(block % job.blocks, job.blocks, vectors),
                   block_start(block % job.blocks + 1, job.blocks, vectors)):
        read_points(job, slice_, v * LANES, points)
        pull = splat(job.factor / draws) * row_weights(job.weights, v * LANES, job.rows)
        push = pull * splat(-1.0 / (draws - 1))
        memset(d_points, 0, (draws + 1) * d * sizeof(vec))
        for k in range(draws):
            add_distance_gradient(points + k * d, points + draws * d, d_points + k * d,
                                  d_points + draws * d, pull, d)
            for other in range(k):
                add_distance_gradient(points + k * d, points + other * d, d_points + k * d,
                                      d_points + other * d, push, d)
        for c in range(d):
            for k in range(draws):
                store(d_samples + (c * draws + k) * job.rows + v * LANES, d_points[k * d + c],
                      job.rows - v * LANES)


cdef EnergyJob plan_energy(cnp.ndarray samples, cnp.ndarray y, cnp.ndarray weights,
                           Py_ssize_t dimensions) except *:
    cdef EnergyJob job
    cdef Py_ssize_t axes
    axes, job.draws, job.rows = (<object>samples).shape
    job.slices, job.dimensions = axes // dimensions, dimensions
    job.samples = <real*>data_of(samples, REAL, job.slices * dimensions * job.draws * job.rows)
    job.y = <real*>data_of(y, REAL, axes * job.rows)
    job.weights = optional_data(weights, job.rows)
    job.blocks = count_blocks(ceil_divide(job.rows, LANES),
                              ceil_divide(16384, dimensions * job.draws * job.draws))
    return job


def energy_total(cnp.ndarray samples not None, cnp.ndarray y, cnp.ndarray weights,
                 Py_ssize_t dimensions, policy):
    """The weighted sum of the scores over slices and rows, as an array (1,) in float64."""
    cdef EnergyJob job = plan_energy(samples, y, weights, dimensions)
    cdef cnp.ndarray partials = new_matrix(job.slices * job.blocks, padded(1), FLOAT64)
    job.partials = <double*>cnp.PyArray_DATA(partials)
    run_blocks(energy_block, &job, job.slices * job.blocks, (job.draws + 1) * dimensions, policy)
    return add_partials(job.partials, 1, job.slices * job.blocks, 1, policy)[0]


def energy_pull_back(cnp.ndarray samples not None, cnp.ndarray y, cnp.ndarray weights,
                     Py_ssize_t dimensions, double factor, policy):
    """factor times the gradient of energy_total."""
    cdef EnergyJob job = plan_energy(samples, y, weights, dimensions)
    cdef cnp.ndarray d_samples = new_like(samples)
    job.factor, job.d_samples = factor, <real*>cnp.PyArray_DATA(d_samples)
    run_blocks(energy_backward_block, &job, job.slices * job.blocks,
               2 * (job.draws + 1) * dimensions, policy)
    return d_samples
