# Elementary functions on whole vectors, good to a few units in the last place. NaN stays NaN.
#
# Those built on exp come in two stages, so that a loop can take many vectors through the first
# before the second: the processor overlaps short chains of operations better than long ones.

cdef struct Reduced:
    # exp(x) = 2^n 2^f, with n whole and |f| <= 1/2
    vec n_plus_rounder, f


cdef inline Reduced reduce(vec x, real rate) noexcept nogil:
    """For exp(rate x). The caller keeps n within +-EXPONENT_BIAS; at the low end 2^n is 0."""
    cdef vec per_octave = splat(rate * M_LOG2E)
    cdef vec shifted = x * per_octave + splat(ROUNDER)
    return Reduced(shifted, x * per_octave - (shifted - splat(ROUNDER)))


cdef inline vec minus_abs(vec x) noexcept nogil:
    return at_most(x, -x)


cdef inline vec clip(vec x, real limit) noexcept nogil:
    return at_most(at_least(x, splat(-limit)), splat(limit))


cdef inline Reduced reduce_any(vec x) noexcept nogil:
    return reduce(clip(x, EXPONENT_BIAS * M_LN2), 1)


cdef inline Reduced reduce_nonpositive(vec x) noexcept nogil:
    return reduce(at_least(x, splat(-EXPONENT_BIAS * M_LN2)), 1)


cdef struct Exponential:
    # exp(x) = scale * up / down, where up - down = gap is known without cancellation.
    vec scale, up, gap


cdef inline Exponential exponential(Reduced x) noexcept nogil:
    """A Pade ratio for 2^f. Left undivided, it lets each function below do with one division."""
    cdef Exponential e
    cdef vec f = x.f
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
    e.scale = pow2(x.n_plus_rounder)
    return e


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    cdef Exponential e = exponential(reduce_nonpositive(x))
    return e.scale * e.up / (e.up - e.gap)


cdef inline vec expm1_of(Reduced x) noexcept nogil:
    cdef Exponential e = exponential(x)
    return ((e.scale - splat(1)) * e.up + e.gap) / (e.up - e.gap)


cdef inline vec tanh_of_half(Reduced x) noexcept nogil:
    """tanh(x / 2) = (exp(x) - 1) / (exp(x) + 1)"""
    cdef Exponential e = exponential(x)
    return ((e.scale - splat(1)) * e.up + e.gap) / ((e.scale + splat(1)) * e.up - e.gap)


cdef inline vec tanh_float32(vec x) noexcept nogil:
    """A rational minimax fit, which is shorter than going through exp. Exactly +-1 far out."""
    cdef vec x2, top, bottom
    x = clip(x, 7.890337944030762)
    x2 = x * x
    top = (x2 * splat(0.017172953113913536) + splat(26.501571655273438)) * x2
    top = ((top + splat(4495.0419921875)) * x2 + splat(172069.203125)) * x2
    bottom = ((x2 + splat(422.5057067871094)) * x2 + splat(33275.70703125)) * x2
    bottom = (bottom + splat(600708.8125)) * x2
    return x * (top + splat(1285919.625)) / (bottom + splat(1285919.625))


cdef struct Odds:
    vec p, q  # sigmoid(x) and sigmoid(-x), each with a small relative error


cdef inline Odds sigmoids_of(Reduced x) noexcept nogil:
    """p : q = 2^n up : down, with the power on the side where it is small and cannot overflow."""
    cdef Exponential e = exponential(x)
    cdef vec p = e.up * pow2(at_most(x.n_plus_rounder, splat(ROUNDER)))
    cdef vec q = (e.up - e.gap) * pow2(
        at_most(splat(2 * ROUNDER) - x.n_plus_rounder, splat(ROUNDER)))
    cdef vec inverse = splat(1) / (p + q)
    return Odds(p * inverse, q * inverse)


cdef inline vec twice_atanh(vec z, Py_ssize_t terms) noexcept nogil:
    """log((1 + z) / (1 - z)), as a series in two chains, which the processor runs side by side."""
    cdef vec z2 = z * z, z4 = z2 * z2
    cdef vec even = splat(2.0 / (2 * terms - 3)), odd = splat(2.0 / (2 * terms - 1))
    cdef Py_ssize_t pair
    for pair in range(terms // 2 - 2, -1, -1):
        even = even * z4 + splat(2.0 / (4 * pair + 1))
        odd = odd * z4 + splat(2.0 / (4 * pair + 3))
    return z * (even + z2 * odd)


cdef inline vec vlog(vec x) noexcept nogil:
    """For positive normal x = 2^n m: n log(2) + 2 atanh((m - 1) / (m + 1))."""
    cdef vec n = floor_log2(x * splat(M_SQRT2))
    cdef vec m = x * pow2(splat(ROUNDER) - n)
    cdef vec z = (m - splat(1)) / (m + splat(1))
    return n * splat(M_LN2) + twice_atanh(z, 4 if REAL_BYTES == 4 else 10)


cdef inline vec log1p_exp_of(Reduced x) noexcept nogil:
    """log(1 + t) = 2 atanh(t / (2 + t)), with t = exp(x) <= 1."""
    cdef Exponential e = exponential(x)
    cdef vec top = e.scale * e.up
    return twice_atanh(top / (splat(2) * (e.up - e.gap) + top), 6 if REAL_BYTES == 4 else 16)
