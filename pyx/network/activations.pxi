# Activations and their adjoints, in place on a tile.
# Needs: vector_math, dense.

cdef enum:  # the order of flatrank._backends.operands.ACTIVATIONS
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


cdef inline void fetch_unit(int activation, const vec* saved, Py_ssize_t count,
                            Py_ssize_t ahead) noexcept nogil:
    """Asks for what the unit saves in the record that is `ahead` bytes on, unless that is 0."""
    cdef Py_ssize_t part
    cdef uintptr_t address
    for part in range(saved_per_unit(activation) if ahead else 0):
        address = <uintptr_t>(saved + part * count) + ahead
        fetch_features(&address, 1)


cdef struct SingleInput:
    # A layer with a single input is elementwise, so it joins its activation's sweep.
    const vec* inputs  # NULL if the layer is not one
    const real* weights  # the bias follows
    vec* d_weights


cdef inline void sweep_forward(int activation, vec* values, Py_ssize_t units,
                               SingleInput own, Py_ssize_t ahead) noexcept nogil:
    cdef Py_ssize_t unit, v, count = units * TILE_VECTORS
    cdef vec[TILE_VECTORS] x
    cdef Reduced[TILE_VECTORS] exponents
    if own.inputs == NULL and activation == IDENTITY:
        return
    for unit in range(units):
        fetch_unit(activation, values, count, ahead)
        if own.inputs == NULL:
            for v in range(TILE_VECTORS):
                x[v] = values[v]
        else:
            for v in range(TILE_VECTORS):
                x[v] = splat(own.weights[unit]) * own.inputs[v] + splat(own.weights[units + unit])
        for v in range(TILE_VECTORS):
            exponents[v] = exponent_for(activation, x[v])
        for v in range(TILE_VECTORS):
            apply_activation(activation, x[v], exponents[v], values + v, count)
        values += TILE_VECTORS


cdef void activate(int activation, vec* values, Py_ssize_t units, SingleInput own,
                   Py_ssize_t ahead) noexcept nogil:
    """In place, or from the single input if there is one. Each branch inlines its own function."""
    if activation == TANH:
        sweep_forward(TANH, values, units, own, ahead)
    elif activation == RELU:
        sweep_forward(RELU, values, units, own, ahead)
    elif activation == LEAKY_RELU:
        sweep_forward(LEAKY_RELU, values, units, own, ahead)
    elif activation == ELU:
        sweep_forward(ELU, values, units, own, ahead)
    elif activation == SIGMOID:
        sweep_forward(SIGMOID, values, units, own, ahead)
    elif activation == SOFTPLUS:
        sweep_forward(SOFTPLUS, values, units, own, ahead)
    elif activation == SILU:
        sweep_forward(SILU, values, units, own, ahead)
    else:
        sweep_forward(IDENTITY, values, units, own, ahead)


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


cdef struct SingleOutput:
    # A layer above with a single output. Its adjoint is elementwise, so it joins the same sweep.
    const real* weights  # NULL if there is none
    const vec* d_out
    vec* d_weights


cdef inline void sweep_units(int activation, const vec* saved, vec* d, vec* d_bias,
                             Py_ssize_t units, SingleOutput above, bint feeds_one_output,
                             SingleInput own, bint has_one_input, Py_ssize_t ahead) noexcept nogil:
    cdef vec d_unit, weight = splat(0), bias_sum, above_sum = weight, own_sum = weight
    cdef Py_ssize_t unit, v, count = units * TILE_VECTORS
    for unit in range(units):
        fetch_unit(activation, saved, count, ahead)
        bias_sum = d_bias[unit]
        if feeds_one_output:
            weight, above_sum = splat(above.weights[unit]), above.d_weights[unit]
        if has_one_input:
            own_sum = own.d_weights[unit]
        for v in range(TILE_VECTORS):
            if feeds_one_output:
                above_sum += saved[v] * above.d_out[v]
            d_unit = weight * above.d_out[v] if feeds_one_output else d[v]
            d_unit = times_slope(activation, d_unit, saved + v, count)
            bias_sum += d_unit
            if has_one_input:
                own_sum += d_unit * own.inputs[v]
            else:
                d[v] = d_unit
        d_bias[unit] = bias_sum
        if feeds_one_output:
            above.d_weights[unit] = above_sum
        if has_one_input:
            own.d_weights[unit] = own_sum
        saved += TILE_VECTORS
        d += TILE_VECTORS


cdef inline void sweep_backward(int activation, const vec* saved, vec* d, vec* d_bias,
                                Py_ssize_t units, SingleOutput above,
                                SingleInput own, Py_ssize_t ahead) noexcept nogil:
    if above.weights != NULL and own.inputs != NULL:
        sweep_units(activation, saved, d, d_bias, units, above, True, own, True, ahead)
    elif above.weights != NULL:
        sweep_units(activation, saved, d, d_bias, units, above, True, own, False, ahead)
    elif own.inputs != NULL:
        sweep_units(activation, saved, d, d_bias, units, above, False, own, True, ahead)
    else:
        sweep_units(activation, saved, d, d_bias, units, above, False, own, False, ahead)


cdef void activate_backward(int activation, const vec* saved, vec* d, vec* d_bias,
                            Py_ssize_t units, SingleOutput above, SingleInput own,
                            Py_ssize_t ahead) noexcept nogil:
    """Takes d from the units' outputs to their inputs, in place, and adds its rows to d_bias.

    Below a single output, d comes from that. With a single input, it goes to the weights.
    """
    if activation == TANH:
        sweep_backward(TANH, saved, d, d_bias, units, above, own, ahead)
    elif activation == RELU:
        sweep_backward(RELU, saved, d, d_bias, units, above, own, ahead)
    elif activation == LEAKY_RELU:
        sweep_backward(LEAKY_RELU, saved, d, d_bias, units, above, own, ahead)
    elif activation == ELU:
        sweep_backward(ELU, saved, d, d_bias, units, above, own, ahead)
    elif activation == SIGMOID:
        sweep_backward(SIGMOID, saved, d, d_bias, units, above, own, ahead)
    elif activation == SOFTPLUS:
        sweep_backward(SOFTPLUS, saved, d, d_bias, units, above, own, ahead)
    elif activation == SILU:
        sweep_backward(SILU, saved, d, d_bias, units, above, own, ahead)
    else:
        sweep_backward(IDENTITY, saved, d, d_bias, units, above, own, ahead)
