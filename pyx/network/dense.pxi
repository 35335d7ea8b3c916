# A dense layer and its adjoint on one tile. A tile is (features, TILE_VECTORS) vectors: lanes
# run across rows, so narrow layers waste none. The inline functions take their register block's
# size as constants, which lets the compiler unroll them and keep the sums in registers.
# Needs: arrays, transpose.

cdef inline void product_block(const real* matrix, const real* start, const vec* tile, vec* out,
                               Py_ssize_t depth, bint accumulate,
                               Py_ssize_t features, Py_ssize_t vectors) noexcept nogil:
    cdef vec[12] sums
    cdef vec[8] factors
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


cdef inline void fetch_features(uintptr_t* ahead, Py_ssize_t features) noexcept nogil:
    """Asks for a little more of the next tile's record, so that memory keeps pace with the sums."""
    cdef Py_ssize_t line, size = features * TILE_VECTORS * sizeof(vec)
    if ahead[0]:
        for line in range(size // 64):
            prefetch(<const void*>(ahead[0] + 64 * line))
        ahead[0] += size


cdef inline void tile_product(const real* matrix, const real* start, const vec* tile, vec* out,
                              Py_ssize_t features, Py_ssize_t depth,
                              uintptr_t* ahead) noexcept nogil:
    """out[f] = sum_k matrix[f, k] * tile[k], plus start[f] if given."""
    cdef Py_ssize_t done
    while features >= 2:
        if features == 2 or features == 4:
            product_block(matrix, start, tile, out, depth, False, 2, 4)
            product_block(matrix, start, tile + 4, out + 4, depth, False, 2, 4)
            done = 2
        else:
            fetch_features(ahead, 3)
            product_block(matrix, start, tile, out, depth, False, 3, 4)
            product_block(matrix, start, tile + 4, out + 4, depth, False, 3, 4)
            done = 3
        matrix += done * depth
        out += done * TILE_VECTORS
        features -= done
        if start != NULL:
            start += done
    if features == 1:
        product_block(matrix, start, tile, out, depth, False, 1, TILE_VECTORS)


cdef void dense_forward(const real* weights_t, const real* bias, const vec* inputs, vec* out,
                        Py_ssize_t n_in, Py_ssize_t n_out, uintptr_t* ahead) noexcept nogil:
    """out[o] = bias[o] + sum_i weights_t[o, i] * inputs[i]."""
    tile_product(weights_t, bias, inputs, out, n_out, n_in, ahead)


cdef void dense_backward(const real* weights, const vec* d_out, vec* d_in,
                         Py_ssize_t n_in, Py_ssize_t n_out, uintptr_t* ahead) noexcept nogil:
    """d_in[i] = sum_o weights[i, o] * d_out[o]. Overwrites d_in."""
    tile_product(weights, NULL, d_out, d_in, n_in, n_out, ahead)


# The parameters' gradient sums over rows, that is across lanes. A small layer keeps a vector of
# sums for each weight and adds its lanes up at the end. For a large layer those would crowd the
# cache, so it transposes d_out, in panels of TILE_ROWS outputs, and has lanes across outputs.

cdef inline bint is_large(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """Whether transposing, and filling whole vectors of outputs, cost under a third more."""
    return n_out >= 8 and 3 * round_up(n_out, LANES) * (n_in + 8) < 4 * n_out * n_in


cdef inline Py_ssize_t panel_vectors(Py_ssize_t n_in) noexcept nogil:
    return round_up(n_in, 8) * TILE_VECTORS


cdef inline Py_ssize_t gradient_vectors(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """A layer's running sums: n_out for the bias, then the weights', in whole cache lines."""
    if is_large(n_in, n_out):
        return round_up(n_out + ceil_divide(n_out, TILE_ROWS) * panel_vectors(n_in), 4)
    return round_up(n_out + n_in * n_out, 4)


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


cdef void transpose_panel(const real* source, real* panel, Py_ssize_t outputs) noexcept nogil:
    """panel[row, o] = source[o, row], and 0 from there to the end of the last vector."""
    cdef Py_ssize_t o, row
    transpose_into(source, TILE_ROWS, panel, TILE_ROWS, outputs, TILE_ROWS)
    for o in range(outputs, round_up(outputs, LANES)):
        for row in range(TILE_ROWS):
            panel[row * TILE_ROWS + o] = 0


cdef inline void panel_block(const vec* inputs, const vec* panel, vec* d_weights, Py_ssize_t i,
                             Py_ssize_t ins, Py_ssize_t vectors) noexcept nogil:
    product_block(<const real*>(inputs + i * TILE_VECTORS), NULL, panel,
                  d_weights + i * TILE_VECTORS, TILE_ROWS, True, ins, vectors)


cdef void add_panel_gradient(const vec* inputs, const vec* panel, vec* d_weights, Py_ssize_t n_in,
                             Py_ssize_t vectors, uintptr_t* ahead) noexcept nogil:
    """Blocks of 8 inputs run on into the layer's outputs, and leave sums that are never read."""
    cdef Py_ssize_t i = 0, v, ins
    while i < n_in and vectors >= 4:
        ins = 2 if n_in - i == 2 or n_in - i == 4 else 3
        fetch_features(ahead, 3)
        for v in range(vectors // 4):
            if ins == 3:
                panel_block(inputs, panel + 4 * v, d_weights + 4 * v, i, 3, 4)
            else:
                panel_block(inputs, panel + 4 * v, d_weights + 4 * v, i, 2, 4)
        i += ins
    for v in range(vectors - vectors % 4, vectors):
        for i in range(ceil_divide(n_in, 8)):
            panel_block(inputs, panel + v, d_weights + v, 8 * i, 8, 1)


cdef void add_weight_gradient(const vec* inputs, const vec* d_out, vec* d_weights, vec* panel,
                              Py_ssize_t n_in, Py_ssize_t n_out, uintptr_t* ahead) noexcept nogil:
    """d_weights[i, o] += sum_rows inputs[i] * d_out[o]. panel is scratch for TILE_ROWS features."""
    cdef Py_ssize_t index, outputs
    if not is_large(n_in, n_out):
        add_small_gradient(inputs, d_out, d_weights, n_in, n_out)
        return
    for index in range(ceil_divide(n_out, TILE_ROWS)):
        outputs = min(n_out - index * TILE_ROWS, TILE_ROWS)
        transpose_panel(<const real*>d_out + index * TILE_ROWS * TILE_ROWS, <real*>panel, outputs)
        add_panel_gradient(inputs, panel, d_weights + index * panel_vectors(n_in), n_in,
                           ceil_divide(outputs, LANES), ahead)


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
    for panel in range(ceil_divide(n_out, TILE_ROWS)):
        panel_row = <const real*>(sums + n_out + panel * panel_vectors(n_in))
        first = panel * TILE_ROWS
        for i in range(n_in):
            for o in range(min(n_out - first, TILE_ROWS)):
                gradient[i * n_out + first + o] += panel_row[o]
            panel_row += TILE_ROWS
