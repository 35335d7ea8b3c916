# BumpLoss: rank = sum_k sigmoid(logit[k]), and bin m gets exp(-((rank - m) / width)^2 / 2).
# Needs: arrays, vector_math, comparisons.

cdef inline Py_ssize_t bump_window(Py_ssize_t draws, double width) noexcept nogil:
    """How many bins around a rank get more than exp(-37), or 1e-16, of the nearest bin's share."""
    return <Py_ssize_t>min(draws + 1.0, 2 * ceil(sqrt(0.25 + 2 * 37 * width * width)))


cdef inline vec first_bin(vec rank, Py_ssize_t draws, Py_ssize_t window) noexcept nogil:
    """Where the window starts: always within the bins, also for a NaN."""
    cdef vec start = (rank - splat(0.5 * (window - 1)) + splat(ROUNDER)) - splat(ROUNDER)
    return at_most(where_positive(start, start, splat(0)), splat(draws + 1 - window))


cdef inline void find_windows(Group group, Py_ssize_t window, vec* ranks,
                              vec* starts) noexcept nogil:
    cdef Py_ssize_t k, v
    cdef vec rank
    for v in range(group.vectors):
        rank = splat(0)
        for k in range(group.draws):
            rank += group.odds[v * (group.draws + 1) + k].p
        ranks[v], starts[v] = rank, first_bin(rank, group.draws, window)


cdef inline vec bump(vec distance) noexcept nogil:
    return exp_nonpositive(splat(-0.5) * distance * distance)


cdef void bump_count(Group group, real width, vec* counts) noexcept nogil:
    cdef vec[GROUP_VECTORS] ranks, starts, shares
    cdef int32_t[GROUP_VECTORS * LANES] bins
    cdef Py_ssize_t v, row, offset, window = bump_window(group.draws, width)
    cdef Py_ssize_t rows = min(group.rows, group.vectors * LANES)
    find_windows(group, window, ranks, starts)
    for row in range(rows):  # a lane of its own keeps neighbours from waiting for one address
        bins[row] = <int32_t>(<real*>starts)[row] * LANES + (row & (LANES - 1))
    for offset in range(window):
        for v in range(group.vectors):
            shares[v] = bump((ranks[v] - (starts[v] + splat(offset))) * splat(1 / width))
            if group.weights != NULL:
                shares[v] *= row_weights(group.weights, v * LANES, group.rows)
        for row in range(rows):
            (<real*>(counts + offset))[bins[row]] += (<real*>shares)[row]


cdef void bump_count_backward(Group group, real width, const vec* d_counts) noexcept nogil:
    cdef vec[GROUP_VECTORS] ranks, starts, d_shares, d_ranks
    cdef int32_t[GROUP_VECTORS * LANES] bins
    cdef vec distance, per_width = splat(1 / width)
    cdef Odds* odds
    cdef Py_ssize_t k, v, row, offset, window = bump_window(group.draws, width)
    find_windows(group, window, ranks, starts)
    for row in range(group.vectors * LANES):
        bins[row] = <int32_t>(<real*>starts)[row] * LANES
    for v in range(GROUP_VECTORS):
        d_ranks[v] = splat(0)
    for offset in range(window):
        for row in range(group.vectors * LANES):
            (<real*>d_shares)[row] = (<const real*>(d_counts + offset))[bins[row]]
        for v in range(group.vectors):
            distance = (ranks[v] - (starts[v] + splat(offset))) * per_width
            d_ranks[v] -= d_shares[v] * distance * bump(distance)
    for v in range(group.vectors):
        odds = group.odds + v * (group.draws + 1)
        for k in range(group.draws):
            odds[k].p = odds[k].p * odds[k].q * (d_ranks[v] * per_width)


cdef class BumpComparisons(Comparisons):
    def __init__(self, cnp.ndarray y not None, cnp.ndarray weights, Py_ssize_t draws,
                 double sharpness, double width):
        self.observe(y, None, weights, draws, sharpness)
        self.blank.width = width
        self.blank.count, self.blank.count_backward = bump_count, bump_count_backward
