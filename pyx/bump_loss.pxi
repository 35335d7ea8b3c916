# BumpLoss: rank = sum_k sigmoid(logit[k]), and bin m gets exp(-((rank - m) / width)^2 / 2).

cdef inline Py_ssize_t bump_window(Py_ssize_t draws, double width) noexcept nogil:
    """How many bins around a rank get more than exp(-37), or 1e-16, of the nearest bin's share."""
    return <Py_ssize_t>min(draws + 1.0, 2 * ceil(sqrt(0.25 + 2 * 37 * width * width)))


cdef inline vec first_bin(vec rank, Py_ssize_t draws, Py_ssize_t window) noexcept nogil:
    """Where the window starts: always within the bins, also for a NaN."""
    cdef vec start = (rank - splat(0.5 * (window - 1)) + splat(ROUNDER)) - splat(ROUNDER)
    return at_most(where_positive(start, start, splat(0)), splat(draws + 1 - window))


cdef void bump_count(const vec* logits, Py_ssize_t draws, real width, vec live, vec* counts,
                     vec* _scratch) noexcept nogil:
    cdef vec start, distance, share, rank = splat(0), per_width = splat(1 / width)
    cdef Py_ssize_t k, offset, lane, window = bump_window(draws, width)
    for k in range(draws):
        rank += sigmoids(logits[k]).p
    start = first_bin(rank, draws, window)
    for offset in range(window):
        distance = (rank - (start + splat(offset))) * per_width
        share = live * exp_nonpositive(splat(-0.5) * distance * distance)
        for lane in range(LANES):
            k = <int32_t>(<real*>&start)[lane] + offset
            (<real*>(counts + k))[lane] += (<real*>&share)[lane]


cdef void bump_count_backward(vec* logits, Py_ssize_t draws, real width, const vec* d_counts,
                              vec* _scratch) noexcept nogil:
    cdef vec start, distance, rank = splat(0), d_rank = splat(0), d_share = splat(0)
    cdef vec per_width = splat(1 / width)
    cdef Odds odds
    cdef Py_ssize_t k, offset, lane, window = bump_window(draws, width)
    for k in range(draws):
        odds = sigmoids(logits[k])
        rank += odds.p
        logits[k] = odds.p * odds.q
    start = first_bin(rank, draws, window)
    for offset in range(window):
        for lane in range(LANES):
            k = <int32_t>(<real*>&start)[lane] + offset
            (<real*>&d_share)[lane] = (<const real*>(d_counts + k))[0]
        distance = (rank - (start + splat(offset))) * per_width
        d_rank -= d_share * distance * exp_nonpositive(splat(-0.5) * distance * distance)
    d_rank *= per_width
    for k in range(draws):
        logits[k] *= d_rank


def bump_counts(cnp.ndarray samples not None, cnp.ndarray y, double sharpness, double width,
                int threads):
    """The soft counts (slices, K + 1), in float64."""
    return run_count(plan_comparisons(samples, y, None, sharpness, width), bump_count, 0, threads)


def bump_pull_back(cnp.ndarray samples not None, cnp.ndarray y, double sharpness, double width,
                   cnp.ndarray d_counts, int threads):
    return run_count_backward(plan_comparisons(samples, y, None, sharpness, width),
                              bump_count_backward, samples, d_counts, 0, threads)
