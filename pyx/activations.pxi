# Activations and their adjoints, in place on a tile.

cdef enum:  # the order of flatrank._backends.base.ACTIVATIONS
    IDENTITY
    TANH
    RELU
    LEAKY_RELU
    ELU
    SIGMOID
    SOFTPLUS
    SILU


cdef inline Py_ssize_t saved_per_unit(int activation) noexcept nogil:
    """SiLU's output does not determine its slope, so the slopes are saved after the outputs."""
    return 2 if activation == SILU else 1


cdef void activate(int activation, vec* values, Py_ssize_t count) noexcept nogil:
    cdef vec x, zero = splat(0)
    cdef Odds odds
    cdef Py_ssize_t j
    if activation == TANH:
        for j in range(count):
            values[j] = vtanh(values[j])
    elif activation == RELU:
        for j in range(count):
            values[j] = at_least(values[j], zero)
    elif activation == LEAKY_RELU:
        for j in range(count):
            values[j] = at_least(values[j], values[j] * splat(0.01))
    elif activation == ELU:
        for j in range(count):
            x = values[j]
            values[j] = at_least(x, zero) + expm1_nonpositive(at_most(x, zero))
    elif activation == SIGMOID:
        for j in range(count):
            values[j] = sigmoids(values[j]).p
    elif activation == SOFTPLUS:
        for j in range(count):
            x = values[j]
            values[j] = at_least(x, zero) + log1p_unit(exp_nonpositive(minus_abs(x)))
    elif activation == SILU:
        for j in range(count):
            x = values[j]
            odds = sigmoids(x)
            values[j] = x * odds.p
            values[count + j] = odds.p + values[j] * odds.q


cdef inline vec times_slope(int activation, vec d, const vec* saved,
                            Py_ssize_t count) noexcept nogil:
    """d times the slope, worked out from what activate left at saved."""
    cdef vec out = saved[0], zero = splat(0), one = splat(1)
    if activation == TANH:
        return d * (one - out * out)
    if activation == RELU:
        return where_positive(out, d, zero)
    if activation == LEAKY_RELU:
        return d * where_positive(out, one, splat(0.01))
    if activation == ELU:
        return d * at_most(out, zero) + d
    if activation == SIGMOID:
        return d * out * (one - out)
    if activation == SOFTPLUS:
        return -d * expm1_nonpositive(-out)
    if activation == SILU:
        return d * saved[count]
    return d


cdef struct Funnel:
    # A layer above with a single output. Its adjoint is elementwise, so it joins the same sweep.
    const real* weights  # NULL if there is none
    const vec* d_out
    vec* d_weights


cdef inline void sweep_backward(int activation, const vec* saved, vec* d, vec* d_bias,
                                Py_ssize_t units, Funnel above) noexcept nogil:
    cdef vec[TILE_VECTORS] d_above
    cdef vec weight, bias_sum, weight_sum
    cdef Py_ssize_t unit, v, count = units * TILE_VECTORS
    if above.weights != NULL:
        for v in range(TILE_VECTORS):
            d_above[v] = above.d_out[v]
    for unit in range(units):
        bias_sum = d_bias[unit]
        if above.weights == NULL:
            for v in range(TILE_VECTORS):
                d[v] = times_slope(activation, d[v], saved + v, count)
                bias_sum += d[v]
        else:
            weight, weight_sum = splat(above.weights[unit]), above.d_weights[unit]
            for v in range(TILE_VECTORS):
                weight_sum += saved[v] * d_above[v]
                d[v] = times_slope(activation, weight * d_above[v], saved + v, count)
                bias_sum += d[v]
            above.d_weights[unit] = weight_sum
        d_bias[unit] = bias_sum
        saved += TILE_VECTORS
        d += TILE_VECTORS


cdef void activate_backward(int activation, const vec* saved, vec* d, vec* d_bias,
                            Py_ssize_t units, Funnel above) noexcept nogil:
    """Takes d from the units' outputs to their inputs, in place, and adds its rows to d_bias.

    Below a funnel, d comes from the funnel instead. Each branch inlines its own slope.
    """
    if activation == TANH:
        sweep_backward(TANH, saved, d, d_bias, units, above)
    elif activation == RELU:
        sweep_backward(RELU, saved, d, d_bias, units, above)
    elif activation == LEAKY_RELU:
        sweep_backward(LEAKY_RELU, saved, d, d_bias, units, above)
    elif activation == ELU:
        sweep_backward(ELU, saved, d, d_bias, units, above)
    elif activation == SIGMOID:
        sweep_backward(SIGMOID, saved, d, d_bias, units, above)
    elif activation == SOFTPLUS:
        sweep_backward(SOFTPLUS, saved, d, d_bias, units, above)
    elif activation == SILU:
        sweep_backward(SILU, saved, d, d_bias, units, above)
    else:
        sweep_backward(IDENTITY, saved, d, d_bias, units, above)
