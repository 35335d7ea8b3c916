# rank[i] = mean_j L((values[i] - reference[j]) / temperature), with L the Laplace cdf.
#
# Let g be the sorted reference, j the number of its entries up to the value v, and
# d(a, b) = exp(-|a - b| / temperature). Since d(v, g[l]) = d(v, g[j-1]) d(g[j-1], g[l]) for l < j,
#     m rank = j - d(v, g[j-1]) below[j-1] / 2 + d(v, g[j]) above[j] / 2,
# where below[j] = sum_(l<=j) d(g[j], g[l]) and above[j] = sum_(l>=j) d(g[j], g[l]) are two scans.
# The adjoint gathers each row's weight at its two neighbours and runs the same scans on those.
# A reference with weights, whose mean is 1, has them in those sums, and their total in place of j.
# Tables have an extra entry at each end, which holds zeros.
# Needs: arrays, parallel, vector_math.

cdef enum:
    TABLES = 5


cdef struct SoftRankJob:
    Py_ssize_t rows, size, blocks  # size is m; blocks in each slice
    real sharpness
    const real* values  # (slices, rows)
    const real* reference  # (slices, m)
    const real* weights  # (m,), or NULL
    const Py_ssize_t* order  # (slices, m): sorts the reference
    real* tables  # (slices, TABLES, m + 2): g, d(g[j-1], g[j]), below, above, weight passed
    Py_ssize_t* places  # (slices, rows): j
    real* saved  # (slices, 3, rows): d(v, g[j-1]), d(v, g[j]), d rank / d v
    real* ranks  # d_ranks on the way back
    real* d_values
    real* d_reference


cdef void scan(const real* decays, real* below, real* above, Py_ssize_t size) noexcept nogil:
    """Turns weights at 1..size into their decayed sums from below and from above, in place."""
    cdef real rising = 0, falling = 0
    cdef Py_ssize_t j, mirror
    for j in range(1, size + 1):
        mirror = size + 1 - j
        rising = rising * decays[j] + below[j]
        falling = falling * decays[mirror + 1] + above[mirror]
        below[j], above[mirror] = rising, falling


cdef void tabulate_slice(const void* data, Py_ssize_t slice_, vec* _scratch) noexcept nogil:
    cdef const SoftRankJob* job = <const SoftRankJob*>data
    cdef Py_ssize_t j, v, source, size = job.size, stride = size + 2
    cdef real* points = job.tables + slice_ * TABLES * stride
    cdef real* decays = points + stride
    cdef real* below = decays + stride
    cdef real* above = below + stride
    cdef real* passed = above + stride
    cdef vec gap
    passed[0] = 0
    for j in range(size):
        source = job.order[slice_ * size + j]
        points[j + 1] = job.reference[slice_ * size + source]
        below[j + 1] = above[j + 1] = 1 if job.weights == NULL else job.weights[source]
        passed[j + 1] = passed[j] + below[j + 1]
    points[0], points[size + 1] = -INFINITY, INFINITY
    below[0] = above[size + 1] = 0
    for v in range(ceil_divide(size + 1, LANES)):
        j = v * LANES
        gap = load(points + j, size + 1 - j) - load(points + j + 1, size + 1 - j)
        store(decays + j + 1, exp_nonpositive(gap * splat(job.sharpness)), size + 1 - j)
    scan(decays, below, above, size)


cdef inline void locate(const real* points, Py_ssize_t size, const real* values,
                        Py_ssize_t* places) noexcept nogil:
    """How many of points[1..size] lie at or below each value of a tile. The searches overlap."""
    cdef Py_ssize_t row, half
    for row in range(TILE_ROWS):
        places[row] = 0
    size += 1
    while size > 1:
        half = size // 2
        for row in range(TILE_ROWS):
            places[row] += half * (points[places[row] + half] <= values[row])
        size -= half


cdef void soft_rank_block(const void* data, Py_ssize_t block, vec* _scratch) noexcept nogil:
    cdef const SoftRankJob* job = <const SoftRankJob*>data
    cdef Py_ssize_t slice_ = block // job.blocks, stride = job.size + 2, rows = job.rows
    cdef const real* points = job.tables + slice_ * TABLES * stride
    cdef real* saved = job.saved + slice_ * 3 * rows
    cdef Py_ssize_t[TILE_ROWS] places
    cdef vec[TILE_VECTORS] values, passed, lower, upper, below, above
    cdef vec left, right, sharpness = splat(job.sharpness), half_share = splat(0.5 / job.size)
    cdef Py_ssize_t tile, first, count, row, j, v, tiles = ceil_divide(rows, TILE_ROWS)
    for tile in range(block_start(block % job.blocks, job.blocks, tiles),
                      block_start(block % job.blocks + 1, job.blocks, tiles)):
        first = tile * TILE_ROWS
        count = min(TILE_ROWS, rows - first)
        memset(values, 0, sizeof(values))
        memcpy(values, job.values + slice_ * rows + first, count * sizeof(real))
        locate(points, job.size, <real*>values, places)
        memcpy(job.places + slice_ * rows + first, places, count * sizeof(Py_ssize_t))
        for row in range(TILE_ROWS):
            j = places[row]
            (<real*>passed)[row] = 2 * points[4 * stride + j]
            (<real*>lower)[row] = points[j]
            (<real*>upper)[row] = points[j + 1]
            (<real*>below)[row] = points[2 * stride + j]
            (<real*>above)[row] = points[3 * stride + j + 1]
        for v in range(ceil_divide(count, LANES)):
            row = first + v * LANES
            left = exp_nonpositive((lower[v] - values[v]) * sharpness)
            right = exp_nonpositive((values[v] - upper[v]) * sharpness)
            store(saved + row, left, rows - row)
            store(saved + rows + row, right, rows - row)
            left *= below[v]
            right *= above[v]
            store(saved + 2 * rows + row, (left + right) * half_share * sharpness, rows - row)
            store(job.ranks + slice_ * rows + row,
                  at_least(at_most((passed[v] - left + right) * half_share, splat(1)), splat(0)),
                  rows - row)


cdef void soft_rank_backward_slice(const void* data, Py_ssize_t slice_,
                                   vec* scratch) noexcept nogil:
    cdef const SoftRankJob* job = <const SoftRankJob*>data
    cdef Py_ssize_t row, j, source, rows = job.rows, size = job.size, stride = size + 2
    cdef const real* saved = job.saved + slice_ * 3 * rows
    cdef const real* d_ranks = job.ranks + slice_ * rows
    cdef real* from_below = <real*>scratch
    cdef real* from_above = from_below + stride
    memset(scratch, 0, 2 * stride * sizeof(real))
    for row in range(rows):
        j = job.places[slice_ * rows + row]
        from_above[j] += d_ranks[row] * saved[row]
        from_below[j + 1] += d_ranks[row] * saved[rows + row]
        job.d_values[slice_ * rows + row] = d_ranks[row] * saved[2 * rows + row]
    scan(job.tables + (slice_ * TABLES + 1) * stride, from_below, from_above, size)
    for j in range(size):
        source = job.order[slice_ * size + j]
        job.d_reference[slice_ * size + source] = (
            (from_below[j + 1] + from_above[j + 1]) * (-0.5 * job.sharpness / size)
            * (1 if job.weights == NULL else job.weights[source]))


cdef class SoftRanks:
    """Computes `ranks` for values (slices, n) and reference (slices, m), ready to pull back."""

    cdef readonly cnp.ndarray ranks
    cdef tuple memory  # keeps the job's pointers alive
    cdef SoftRankJob job
    cdef Py_ssize_t slices

    def __init__(self, cnp.ndarray values not None, cnp.ndarray reference not None,
                 cnp.ndarray weights, double sharpness, policy):
        cdef SoftRankJob* job = &self.job
        self.slices, job.rows = (<object>values).shape
        job.size, job.sharpness = reference.shape[reference.ndim - 1], sharpness
        job.values = <real*>data_of(values, REAL, self.slices * job.rows)
        job.reference = <real*>data_of(reference, REAL, self.slices * job.size)
        job.weights = optional_data(weights, job.size)
        cdef cnp.ndarray order = reference.argsort(axis=-1)
        cdef cnp.ndarray tables = new_matrix(self.slices, TABLES * (job.size + 2), REAL)
        cdef cnp.ndarray places = new_matrix(self.slices, job.rows, cnp.NPY_INTP)
        cdef cnp.ndarray saved = new_matrix(self.slices, 3 * job.rows, REAL)
        self.memory, self.ranks = (weights, order, tables, places, saved), new_like(values)
        job.order = <Py_ssize_t*>data_of(order, cnp.NPY_INTP, self.slices * job.size)
        job.tables, job.saved = <real*>cnp.PyArray_DATA(tables), <real*>cnp.PyArray_DATA(saved)
        job.places = <Py_ssize_t*>cnp.PyArray_DATA(places)
        job.ranks = <real*>cnp.PyArray_DATA(self.ranks)
        job.blocks = count_blocks(ceil_divide(job.rows, TILE_ROWS), 1024 // TILE_ROWS)
        run_blocks(tabulate_slice, job, self.slices, 0, policy)
        run_blocks(soft_rank_block, job, self.slices * job.blocks, 0, policy)

    def pull_back(self, cnp.ndarray d_ranks, policy):
        """Returns d_values and d_reference."""
        cdef SoftRankJob job = self.job
        cdef cnp.ndarray d_values = new_matrix(self.slices, job.rows, REAL)
        cdef cnp.ndarray d_reference = new_matrix(self.slices, job.size, REAL)
        job.ranks = <real*>data_of(d_ranks, REAL, self.slices * job.rows)
        job.d_values = <real*>cnp.PyArray_DATA(d_values)
        job.d_reference = <real*>cnp.PyArray_DATA(d_reference)
        run_blocks(soft_rank_backward_slice, &job, self.slices,
                   ceil_divide(2 * (job.size + 2), LANES), policy)
        return d_values, d_reference
