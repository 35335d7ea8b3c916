# A dense layer and its adjoint on one tile. A tile is (features, TILE_VECTORS) vectors: lanes
# run across rows, so narrow layers waste none. The inline functions take their register block's
# size as constants, which lets the compiler unroll them and keep the sums in registers.

cdef inline void product_block(const real* matrix, const real* start, const vec* tile, vec* out,
                               Py_ssize_t depth, bint accumulate,
                               Py_ssize_t features, Py_ssize_t vectors) noexcept nogil:
    cdef vec[12] sums
    cdef vec[3] factors
    cdef vec value
    cdef Py_ssize_t f, v, k
    for f in range(features):
        value = splat(start[f] if start != NULL else 0)
        for v in range(vectors):
            sums[f * vectors + v] = out[f * TILE_VECTORS + v] if accumulate else value
    for k in range(depth):
        for f in range(features):
            factors[f] = splat(matrix[f * depth + k])
        for v in range(vectors):
            value = tile[k * TILE_VECTORS + v]
            for f in range(features):
                sums[f * vectors + v] += factors[f] * value
    for f in range(features):
        for v in range(vectors):
            out[f * TILE_VECTORS + v] = sums[f * vectors + v]


cdef inline void tile_product(const real* matrix, const real* start, const vec* tile, vec* out,
                              Py_ssize_t features, Py_ssize_t depth,
                              bint accumulate) noexcept nogil:
    """out[f] = sum_k matrix[f, k] * tile[k], plus out[f] if accumulating, or start[f] if given."""
    cdef Py_ssize_t done
    while features >= 2:
        if features == 2 or features == 4:
            product_block(matrix, start, tile, out, depth, accumulate, 2, 4)
            product_block(matrix, start, tile + 4, out + 4, depth, accumulate, 2, 4)
            done = 2
        else:
            product_block(matrix, start, tile, out, depth, accumulate, 3, 4)
            product_block(matrix, start, tile + 4, out + 4, depth, accumulate, 3, 4)
            done = 3
        matrix += done * depth
        out += done * TILE_VECTORS
        features -= done
        if start != NULL:
            start += done
    if features == 1:
        product_block(matrix, start, tile, out, depth, accumulate, 1, TILE_VECTORS)


cdef void dense_forward(const real* weights_t, const real* bias, const vec* inputs, vec* out,
                        Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """out[o] = bias[o] + sum_i weights_t[o, i] * inputs[i]."""
    tile_product(weights_t, bias, inputs, out, n_out, n_in, False)


cdef void dense_backward(const real* weights, const vec* d_out, vec* d_in,
                         Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """d_in[i] = sum_o weights[i, o] * d_out[o]. Overwrites d_in."""
    tile_product(weights, NULL, d_out, d_in, n_in, n_out, False)


# The parameters' gradient sums over rows, that is across lanes. A small layer keeps a vector of
# sums for each weight and adds its lanes up at the end. For a large layer those would not fit in
# cache, so it transposes d_out, in panels of TILE_ROWS outputs, and has lanes across outputs.

cdef inline bint is_large(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    return n_in * n_out > 4096 and 2 * n_out > TILE_ROWS


cdef inline Py_ssize_t gradient_vectors(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """The size of a layer's running sums: n_out for the bias, then the weights'."""
    if is_large(n_in, n_out):
        return n_out + ceil_divide(n_out, TILE_ROWS) * n_in * TILE_VECTORS
    return n_out + n_in * n_out


cdef inline void outer_block(const vec* inputs, const vec* d_out, vec* d_weights, Py_ssize_t n_out,
                             Py_ssize_t ins, Py_ssize_t outs) noexcept nogil:
    cdef vec[12] sums
    cdef vec[3] factors
    cdef vec value
    cdef Py_ssize_t i, o, v
    for i in range(ins):
        for o in range(outs):
            sums[i * outs + o] = d_weights[i * n_out + o]
    for v in range(TILE_VECTORS):
        for i in range(ins):
            factors[i] = inputs[i * TILE_VECTORS + v]
        for o in range(outs):
            value = d_out[o * TILE_VECTORS + v]
            for i in range(ins):
                sums[i * outs + o] += factors[i] * value
    for i in range(ins):
        for o in range(outs):
            d_weights[i * n_out + o] = sums[i * outs + o]


cdef inline void outer_rows(const vec* inputs, const vec* d_out, vec* d_weights, Py_ssize_t n_out,
                            Py_ssize_t ins) noexcept nogil:
    cdef Py_ssize_t o
    for o in range(n_out // 4):
        outer_block(inputs, d_out + 4 * o * TILE_VECTORS, d_weights + 4 * o, n_out, ins, 4)
    for o in range(n_out - n_out % 4, n_out):
        outer_block(inputs, d_out + o * TILE_VECTORS, d_weights + o, n_out, ins, 1)


cdef void add_small_gradient(const vec* inputs, const vec* d_out, vec* d_weights,
                             Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_in // 3):
        outer_rows(inputs + 3 * i * TILE_VECTORS, d_out, d_weights + 3 * i * n_out, n_out, 3)
    for i in range(n_in - n_in % 3, n_in):
        outer_rows(inputs + i * TILE_VECTORS, d_out, d_weights + i * n_out, n_out, 1)


cdef void add_large_gradient(const vec* inputs, const vec* d_out, vec* d_weights, vec* panel,
                             Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    cdef const real* source = <const real*>d_out
    cdef Py_ssize_t o, row
    while n_out > 0:
        if n_out < TILE_ROWS:
            memset(panel, 0, TILE_ROWS * TILE_ROWS * sizeof(real))
        for o in range(min(n_out, TILE_ROWS)):
            for row in range(TILE_ROWS):
                (<real*>panel)[row * TILE_ROWS + o] = source[o * TILE_ROWS + row]
        tile_product(<const real*>inputs, NULL, panel, d_weights, n_in, TILE_ROWS, True)
        source += TILE_ROWS * TILE_ROWS
        d_weights += n_in * TILE_VECTORS
        n_out -= TILE_ROWS


cdef void add_weight_gradient(const vec* inputs, const vec* d_out, vec* d_weights, vec* panel,
                              Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """d_weights[i, o] += sum_rows inputs[i] * d_out[o]. panel is scratch for TILE_ROWS features."""
    if is_large(n_in, n_out):
        add_large_gradient(inputs, d_out, d_weights, panel, n_in, n_out)
    else:
        add_small_gradient(inputs, d_out, d_weights, n_in, n_out)


cdef void drain_dense_gradient(const vec* sums, double* gradient,
                               Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """Adds a layer's running sums to its part of a gradient laid out like theta."""
    cdef const real* panel_row
    cdef Py_ssize_t i, o, panel, first
    for o in range(n_out):
        gradient[n_in * n_out + o] += lane_sum(sums + o)
    if not is_large(n_in, n_out):
        for i in range(n_in * n_out):
            gradient[i] += lane_sum(sums + n_out + i)
        return
    panel_row = <const real*>(sums + n_out)
    for panel in range(ceil_divide(n_out, TILE_ROWS)):
        first = panel * TILE_ROWS
        for i in range(n_in):
            for o in range(min(n_out - first, TILE_ROWS)):
                gradient[i * n_out + first + o] += panel_row[o]
            panel_row += TILE_ROWS
