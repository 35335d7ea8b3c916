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


cdef inline Reduced exponent_for(int activation, vec x) noexcept nogil:
    """The first stage of the activations that take an exponential."""
    if activation == TANH:
        return reduce(clip(x, 20), 2)  # where tanh is exactly +-1, and so has no slope
    if activation == ELU:
        return reduce_nonpositive(at_most(x, splat(0)))
    if activation == SOFTPLUS:
        return reduce_nonpositive(minus_abs(x))
    return reduce_any(x)


cdef inline void apply_activation(int activation, vec x, Reduced exponent, vec* saved,
                                  Py_ssize_t count) noexcept nogil:
    """Writes the output to saved[0], and a slope that it does not determine to saved[count]."""
    cdef vec zero = splat(0)
    cdef Odds odds
    if activation == TANH:
        x = tanh_float32(x) if REAL_BYTES == 4 else tanh_of_half(exponent)
    elif activation == RELU:
        x = at_least(x, zero)
    elif activation == LEAKY_RELU:
        x = at_least(x, x * splat(0.01))
    elif activation == ELU:
        x = at_least(x, zero) + expm1_of(exponent)
    elif activation == SIGMOID:
        x = sigmoids_of(exponent).p
    elif activation == SOFTPLUS:
        x = at_least(x, zero) + log1p_exp_of(exponent)
    elif activation == SILU:
        odds = sigmoids_of(exponent)
        x *= odds.p
        saved[count] = odds.p + x * odds.q
    saved[0] = x


cdef struct Fan:
    # A layer with a single input is elementwise, so it joins its activation's sweep.
    const vec* inputs  # NULL if the layer is not one
    const real* weights  # the bias follows
    vec* d_weights


cdef inline void sweep_forward(int activation, vec* values, Py_ssize_t units,
                               Fan fan) noexcept nogil:
    cdef Py_ssize_t unit, v, count = units * TILE_VECTORS
    cdef vec[TILE_VECTORS] x
    cdef Reduced[TILE_VECTORS] exponents
    if fan.inputs == NULL and activation == IDENTITY:
        return
    for unit in range(units):
        if fan.inputs == NULL:
            for v in range(TILE_VECTORS):
                x[v] = values[v]
        else:
            for v in range(TILE_VECTORS):
                x[v] = splat(fan.weights[unit]) * fan.inputs[v] + splat(fan.weights[units + unit])
        for v in range(TILE_VECTORS):
            exponents[v] = exponent_for(activation, x[v])
        for v in range(TILE_VECTORS):
            apply_activation(activation, x[v], exponents[v], values + v, count)
        values += TILE_VECTORS


cdef void activate(int activation, vec* values, Py_ssize_t units, Fan fan) noexcept nogil:
    """In place, or from the fan if there is one. Each branch inlines its own function."""
    if activation == TANH:
        sweep_forward(TANH, values, units, fan)
    elif activation == RELU:
        sweep_forward(RELU, values, units, fan)
    elif activation == LEAKY_RELU:
        sweep_forward(LEAKY_RELU, values, units, fan)
    elif activation == ELU:
        sweep_forward(ELU, values, units, fan)
    elif activation == SIGMOID:
        sweep_forward(SIGMOID, values, units, fan)
    elif activation == SOFTPLUS:
        sweep_forward(SOFTPLUS, values, units, fan)
    elif activation == SILU:
        sweep_forward(SILU, values, units, fan)
    else:
        sweep_forward(IDENTITY, values, units, fan)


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
        return -d * expm1_of(reduce_nonpositive(-out))
    if activation == SILU:
        return d * saved[count]
    return d


cdef struct Funnel:
    # A layer above with a single output. Its adjoint is elementwise, so it joins the same sweep.
    const real* weights  # NULL if there is none
    const vec* d_out
    vec* d_weights


cdef inline void sweep_units(int activation, const vec* saved, vec* d, vec* d_bias,
                             Py_ssize_t units, Funnel above, bint below_funnel, Fan fan,
                             bint is_fan) noexcept nogil:
    cdef vec d_unit, weight = splat(0), bias_sum, funnel_sum = weight, fan_sum = weight
    cdef Py_ssize_t unit, v, count = units * TILE_VECTORS
    for unit in range(units):
        bias_sum = d_bias[unit]
        if below_funnel:
            weight, funnel_sum = splat(above.weights[unit]), above.d_weights[unit]
        if is_fan:
            fan_sum = fan.d_weights[unit]
        for v in range(TILE_VECTORS):
            if below_funnel:
                funnel_sum += saved[v] * above.d_out[v]
            d_unit = weight * above.d_out[v] if below_funnel else d[v]
            d_unit = times_slope(activation, d_unit, saved + v, count)
            bias_sum += d_unit
            if is_fan:
                fan_sum += d_unit * fan.inputs[v]
            else:
                d[v] = d_unit
        d_bias[unit] = bias_sum
        if below_funnel:
            above.d_weights[unit] = funnel_sum
        if is_fan:
            fan.d_weights[unit] = fan_sum
        saved += TILE_VECTORS
        d += TILE_VECTORS


cdef inline void sweep_backward(int activation, const vec* saved, vec* d, vec* d_bias,
                                Py_ssize_t units, Funnel above, Fan fan) noexcept nogil:
    if above.weights != NULL and fan.inputs != NULL:
        sweep_units(activation, saved, d, d_bias, units, above, True, fan, True)
    elif above.weights != NULL:
        sweep_units(activation, saved, d, d_bias, units, above, True, fan, False)
    elif fan.inputs != NULL:
        sweep_units(activation, saved, d, d_bias, units, above, False, fan, True)
    else:
        sweep_units(activation, saved, d, d_bias, units, above, False, fan, False)


cdef void activate_backward(int activation, const vec* saved, vec* d, vec* d_bias,
                            Py_ssize_t units, Funnel above, Fan fan) noexcept nogil:
    """Takes d from the units' outputs to their inputs, in place, and adds its rows to d_bias.

    Below a funnel, d comes from the funnel instead. In a fan, it goes to the fan's weights instead.
    """
    if activation == TANH:
        sweep_backward(TANH, saved, d, d_bias, units, above, fan)
    elif activation == RELU:
        sweep_backward(RELU, saved, d, d_bias, units, above, fan)
    elif activation == LEAKY_RELU:
        sweep_backward(LEAKY_RELU, saved, d, d_bias, units, above, fan)
    elif activation == ELU:
        sweep_backward(ELU, saved, d, d_bias, units, above, fan)
    elif activation == SIGMOID:
        sweep_backward(SIGMOID, saved, d, d_bias, units, above, fan)
    elif activation == SOFTPLUS:
        sweep_backward(SOFTPLUS, saved, d, d_bias, units, above, fan)
    elif activation == SILU:
        sweep_backward(SILU, saved, d, d_bias, units, above, fan)
    else:
        sweep_backward(IDENTITY, saved, d, d_bias, units, above, fan)
