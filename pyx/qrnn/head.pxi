# The two heads: rising knots, with lanes across rows, and a softmax, with lanes across classes.
# Backend.qrnn_steps gives the formulas.
# Needs: arrays, vector_math.

cdef enum:
    KNOTS = 31
    MIDDLE = KNOTS // 2
    HEAD = KNOTS + 1  # outputs: the middle knot, the log scale, and each gap's own log factor


cdef enum:  # as backends.Outcome
    POINTS
    INTERVALS
    CLASSES


cdef struct Levels:
    # Each (KNOTS,)
    const real* logits
    const real* levels
    const real* weights


cdef inline void raise_knots(const vec* outputs, vec* gaps, vec* knots) noexcept nogil:
    cdef Exponential e
    cdef Py_ssize_t j
    for j in range(KNOTS - 1):
        e = exponential(reduce(clip(outputs[1] + outputs[2 + j], 20), 1))
        gaps[j] = e.scale * e.up / (e.up - e.gap)
    knots[MIDDLE] = outputs[0]
    for j in range(MIDDLE):
        knots[MIDDLE + j + 1] = knots[MIDDLE + j] + gaps[MIDDLE + j]
        knots[MIDDLE - j - 1] = knots[MIDDLE - j] - gaps[MIDDLE - j - 1]


cdef inline void raise_knots_backward(const vec* gaps, const vec* d_knots,
                                      vec* d_outputs) noexcept nogil:
    cdef vec above = splat(0), below = splat(0), d_scale = splat(0)
    cdef Py_ssize_t j
    for j in range(MIDDLE):
        below -= d_knots[j]
        above += d_knots[KNOTS - 1 - j]
        d_outputs[2 + j] = below * gaps[j]
        d_outputs[KNOTS - j] = above * gaps[KNOTS - 2 - j]
        d_scale += d_outputs[2 + j] + d_outputs[KNOTS - j]
    d_outputs[0], d_outputs[1] = above - below + d_knots[MIDDLE], d_scale


cdef inline void cdf_at_ends(const real* logits, const vec* gaps, const vec* knots,
                             vec* ends) noexcept nogil:
    """Replaces the two ends with the cdf there. Its logit is piecewise linear in the value."""
    cdef vec[2] totals
    cdef vec share, per_gap
    cdef Py_ssize_t j, side
    totals[0] = totals[1] = splat(logits[0])
    for j in range(KNOTS - 1):
        per_gap = splat(1) / gaps[j]
        for side in range(2):
            share = (ends[side] - knots[j]) * per_gap
            share = at_least(share, splat(0 if j else -100))
            share = at_most(share, splat(1 if j < KNOTS - 2 else 100))
            totals[side] += share * splat(logits[j + 1] - logits[j])
    for side in range(2):
        ends[side] = sigmoids_of(reduce_any(totals[side])).p


cdef vec score_head(Levels at, bint has_intervals, vec lower, vec upper, vec weight,
                    vec* outputs) noexcept nogil:
    """Returns the rows' weighted losses, and replaces outputs (HEAD,) with their gradient."""
    cdef vec[KNOTS] gaps, knots, d_knots
    cdef vec[2] ends = [lower, upper]
    cdef vec level, passed, per_mass = splat(0), zero = splat(0), one = splat(1), loss = splat(0)
    cdef Py_ssize_t j
    raise_knots(outputs, gaps, knots)
    if has_intervals:
        cdf_at_ends(at.logits, gaps, knots, ends)
        per_mass = one / at_least(ends[1] - ends[0], splat(1e-30))
    for j in range(KNOTS):
        level = splat(at.levels[j])
        passed = at_most(at_least((level - ends[0]) * per_mass, zero), one)
        passed = where_positive(knots[j] - lower, passed, zero)
        passed = where_positive(knots[j] - upper, one, passed)
        d_knots[j] = weight * splat(at.weights[j]) * (passed - level)
        loss += splat(at.weights[j]) * (level * at_least(lower - knots[j], zero)
                                        + (one - level) * at_least(knots[j] - upper, zero))
    raise_knots_backward(gaps, d_knots, outputs)
    return weight * loss


cdef void softmax(vec* row, Py_ssize_t vectors) noexcept nogil:
    """In place. No term is under exp(-40) times the greatest."""
    cdef Exponential e
    cdef vec most = row[0], total = splat(0)
    cdef Py_ssize_t v
    for v in range(1, vectors):
        most = at_least(most, row[v])
    cdef real greatest = (<real*>&most)[0]
    for v in range(1, LANES):
        greatest = max(greatest, (<real*>&most)[v])
    for v in range(vectors):
        e = exponential(reduce(clip(row[v] - splat(greatest), 40), 1))
        row[v] = e.scale * e.up / (e.up - e.gap)
        total += row[v]
    total = splat(1 / lane_sum(&total))
    for v in range(vectors):
        row[v] *= total


cdef double score_class(Py_ssize_t chosen, real weight, vec* row,
                        Py_ssize_t vectors) noexcept nogil:
    """Returns one row's weighted loss, and replaces its outputs with their gradient."""
    cdef Py_ssize_t v
    softmax(row, vectors)
    (<real*>row)[chosen] -= 1
    for v in range(vectors):
        row[v] *= splat(weight)
    return -(<real*>row)[chosen]
