# A smooth rank in (-1, 1): a cubic spline through the data's quantiles. RankMap in
# flatrank._backends.operands gives the formulas and the tables' layout.
# Needs: arrays, parallel, vector_math.

cdef struct SmoothRankJob:
    Py_ssize_t size, places, blocks  # blocks in each column
    const real* knots  # (columns, places)
    const real* pieces  # (columns, places, 8)
    const real* values  # (columns, size)
    real* ranks
    real* slopes


cdef inline void find_pieces(const real* knots, Py_ssize_t places, const real* values,
                             int32_t* at) noexcept nogil:
    """at = 8 * the number of knots at or below each lane's value, by bisection with no branch."""
    cdef Py_ssize_t[LANES] below
    cdef Py_ssize_t lane, step = places // 2
    for lane in range(LANES):
        below[lane] = 0
    while step:
        for lane in range(LANES):
            below[lane] += step * (knots[below[lane] + step - 1] <= values[lane])
        step >>= 1
    for lane in range(LANES):
        at[lane] = <int32_t>(8 * below[lane])


cdef void smooth_rank_block(const void* data, Py_ssize_t block, vec* _scratch) noexcept nogil:
    cdef const SmoothRankJob* job = <const SmoothRankJob*>data
    cdef Py_ssize_t v, first, left, column = block // job.blocks
    cdef Py_ssize_t vectors = ceil_divide(job.size, LANES)
    cdef const real* pieces = job.pieces + 8 * column * job.places
    cdef int32_t[LANES] at
    cdef vec[4] span, cubic  # span is (origin, rate, is a tail, 0)
    cdef vec value, t, rate, beyond, left_over, one = splat(1)
    for v in range(block_start(block % job.blocks, job.blocks, vectors),
                   block_start(block % job.blocks + 1, job.blocks, vectors)):
        first, left = column * job.size + v * LANES, job.size - v * LANES
        value = load(job.values + first, left)
        find_pieces(job.knots + column * job.places, job.places, <const real*>&value, at)
        gather_quads(pieces, at, span)
        gather_quads(pieces + 4, at, cubic)
        rate = span[1]
        t = at_most((value - span[0]) * rate, splat(1e30))
        if lane_sum(span + 2) > 0:
            beyond = one + t
            left_over = one / (one + vlog(beyond))
            t = where_positive(span[2], one - left_over, t)
            rate = where_positive(span[2], rate * left_over * left_over / beyond, rate)
        t += value - value  # NaN for an infinite value, which must not pass for a large one
        store(job.ranks + first, ((cubic[3] * t + cubic[2]) * t + cubic[1]) * t + cubic[0], left)
        store(job.slopes + first,
              rate * ((splat(3) * cubic[3] * t + splat(2) * cubic[2]) * t + cubic[1]), left)


def smooth_ranks(cnp.ndarray values not None, cnp.ndarray knots not None, cnp.ndarray pieces,
                 policy):
    """The ranks of values (columns, ...), and their slopes."""
    cdef SmoothRankJob job
    cdef Py_ssize_t columns = knots.shape[0]
    job.size, job.places = cnp.PyArray_SIZE(values) // columns, knots.shape[1]
    job.knots = <real*>data_of(knots, REAL, columns * job.places)
    job.pieces = <real*>data_of(pieces, REAL, 8 * columns * job.places)
    job.values = <real*>data_of(values, REAL, columns * job.size)
    cdef cnp.ndarray ranks = new_like(values), slopes = new_like(values)
    job.ranks, job.slopes = <real*>cnp.PyArray_DATA(ranks), <real*>cnp.PyArray_DATA(slopes)
    job.blocks = count_blocks(job.size, 4096)
    run_blocks(smooth_rank_block, &job, columns * job.blocks, 0, policy)
    return ranks, slopes
