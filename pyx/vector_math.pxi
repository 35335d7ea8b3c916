# Elementary functions on whole vectors, good to a few units in the last place. NaN stays NaN.

cdef struct Exponential:
    # exp(x) = scale * up / down, where up - down = gap is known without cancellation.
    vec scale, up, gap


cdef inline Exponential exponential(vec x, real rate) noexcept nogil:
    """exp(rate x) = 2^n exp(r) with |r| <= log(2) / 2, and a Pade ratio for exp(r).

    Leaving the ratio undivided lets tanh and the sigmoid do with one division. The caller keeps
    n within +-EXPONENT_BIAS; at the low end the scale is exactly 0.
    """
    cdef Exponential e
    cdef vec per_octave = splat(rate * M_LOG2E)
    cdef vec shifted = x * per_octave + splat(ROUNDER)
    cdef vec f = x * per_octave - (shifted - splat(ROUNDER))  # r = f log(2)
    cdef vec f2 = f * f
    cdef vec even
    cdef double c = M_LN2, c2 = M_LN2 * M_LN2
    if REAL_BYTES == 4:  # order (3, 3), times 10 / c2
        even = f2 + splat(10 / c2)
        e.gap = f * (f2 * splat(c / 6) + splat(10 / c))
    else:  # order (6, 6), times 665280 / c2^3
        even = f2 + splat(840 / c2)
        even = (even * f2 + splat(75600 / (c2 * c2))) * f2 + splat(665280 / (c2 * c2 * c2))
        e.gap = f2 * splat(84 / c) + splat(20160 / (c * c2))
        e.gap = f * (e.gap * f2 + splat(665280 / (c * c2 * c2)))
    e.up = e.gap * splat(0.5) + even
    e.scale = pow2(shifted)
    return e


cdef inline Exponential decay(vec x) noexcept nogil:
    """exp(x) for x <= 0."""
    return exponential(at_least(x, splat(-EXPONENT_BIAS * M_LN2)), 1)


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    cdef Exponential e = decay(x)
    return e.scale * e.up / (e.up - e.gap)


cdef inline vec expm1_nonpositive(vec x) noexcept nogil:
    cdef Exponential e = decay(x)
    return ((e.scale - splat(1)) * e.up + e.gap) / (e.up - e.gap)


cdef inline vec minus_abs(vec x) noexcept nogil:
    return at_most(x, -x)


cdef inline vec vtanh(vec x) noexcept nogil:
    """Exactly +-1 far out, so that a saturated unit has no slope."""
    cdef Exponential e
    cdef vec x2, top, bottom, limit = splat(7.890337944030762 if REAL_BYTES == 4 else 20)
    x = at_most(at_least(x, -limit), limit)
    if REAL_BYTES == 8:  # (exp(2x) - 1) / (exp(2x) + 1)
        e = exponential(x, 2)
        return ((e.scale - splat(1)) * e.up + e.gap) / ((e.scale + splat(1)) * e.up - e.gap)
    # A rational minimax fit, which has a shorter chain of operations. It rounds to 1 at the limit.
    x2 = x * x
    top = (x2 * splat(0.017172953113913536) + splat(26.501571655273438)) * x2
    top = ((top + splat(4495.0419921875)) * x2 + splat(172069.203125)) * x2
    bottom = ((x2 + splat(422.5057067871094)) * x2 + splat(33275.70703125)) * x2
    bottom = (bottom + splat(600708.8125)) * x2
    return x * (top + splat(1285919.625)) / (bottom + splat(1285919.625))


cdef struct Odds:
    vec p, q  # sigmoid(x) and sigmoid(-x), each with a small relative error


cdef inline Odds sigmoids(vec x) noexcept nogil:
    cdef Exponential e = decay(minus_abs(x))
    cdef vec large = e.up - e.gap, small = e.scale * e.up
    cdef vec inverse = splat(1) / (large + small)
    return Odds(where_positive(x, large, small) * inverse,
                where_positive(x, small, large) * inverse)


cdef inline vec vlog(vec x) noexcept nogil:
    """For positive normal x = 2^n m: n log(2) + 2 atanh((m - 1) / (m + 1)), as a series."""
    cdef vec n = floor_log2(x * splat(M_SQRT2))
    cdef vec m = x * pow2(splat(ROUNDER) - n)
    cdef vec z = (m - splat(1)) / (m + splat(1))
    cdef Py_ssize_t term, last = 4 if REAL_BYTES == 4 else 10
    cdef vec series = splat(2.0 / (2 * last + 1))
    for term in range(last - 1, -1, -1):
        series = series * (z * z) + splat(2.0 / (2 * term + 1))
    return n * splat(M_LN2) + z * series


cdef inline vec log1p_unit(vec x) noexcept nogil:
    """log(1 + x) for 0 <= x <= 1. The second term restores what rounding 1 + x lost."""
    cdef vec rounded = splat(1) + x
    return vlog(rounded) + (x - (rounded - splat(1))) / rounded
