# A dense layer and its adjoint on one tile. A tile is (features, TILE_VECTORS) vectors: lanes
# run across rows, so narrow layers waste none. The inline functions take their register block's
# size as constants, which lets the compiler unroll them and keep the sums in registers.
# Needs: arrays, transpose, parallel.

cdef enum:
    BLOCK = 3 * REGISTERS // 16  # features; their sums for 4 vectors fill 3/4 of the registers
    FEATURE_BYTES = TILE_ROWS * REAL_BYTES
    CACHED_DEPTH = 96  # a deeper tile does not stay in the L1 cache


cdef inline void product_block(const real* matrix, const real* start, const vec* tile, vec* out,
                               Py_ssize_t depth, const vec* onto, Py_ssize_t features,
                               Py_ssize_t vectors, bint streams) noexcept nogil:
    cdef vec[4 * BLOCK] sums
    cdef vec[8] factors
    cdef vec value
    cdef Py_ssize_t f, v, k
    if onto != NULL:
        for f in range(features):
            for v in range(vectors):
                sums[f * vectors + v] = onto[f * TILE_VECTORS + v]
    else:
        for f in range(features):
            value = splat(start[f] if start != NULL else 0)
            for v in range(vectors):
                sums[f * vectors + v] = value
    for k in range(depth):
        if streams:
            for v in range(vectors * FEATURE_BYTES // TILE_VECTORS // 64):
                prefetch_near(<void*>(<uintptr_t>tile + (k + 6) * FEATURE_BYTES + 64 * v))
        if features < vectors:  # the fewer of the two kinds of factor stay in registers
            for f in range(features):
                factors[f] = splat(matrix[f * depth + k])
            for v in range(vectors):
                value = tile[k * TILE_VECTORS + v]
                for f in range(features):
                    sums[f * vectors + v] += factors[f] * value
        else:
            for v in range(vectors):
                factors[v] = tile[k * TILE_VECTORS + v]
            for f in range(features):
                value = splat(matrix[f * depth + k])
                for v in range(vectors):
                    sums[f * vectors + v] += factors[v] * value
    for f in range(features):
        for v in range(vectors):
            out[f * TILE_VECTORS + v] = sums[f * vectors + v]


cdef inline void fetch_features(uintptr_t* ahead, Py_ssize_t features) noexcept nogil:
    """Asks for a little more of the next tile's record, so that memory keeps pace with the sums."""
    cdef Py_ssize_t line
    if ahead[0]:
        for line in range(features * FEATURE_BYTES // 64):
            prefetch(<const void*>(ahead[0] + 64 * line))
        ahead[0] += features * FEATURE_BYTES


cdef inline Py_ssize_t next_block(Py_ssize_t left) noexcept nogil:
    """The features to take next. Four go before a small rest, whose block would be slow."""
    if left == BLOCK + 1 or left == BLOCK + 2 and BLOCK > 4:
        return BLOCK * 2 // 3
    return BLOCK if left >= BLOCK else 4 if left >= 4 else left


cdef inline void product_across(const real* matrix, const real* start, const vec* tile, vec* out,
                                Py_ssize_t depth, const vec* onto, Py_ssize_t features,
                                bint streams) noexcept nogil:
    cdef Py_ssize_t part
    for part in range(TILE_VECTORS // 4):
        product_block(matrix, start, tile + 4 * part, out + 4 * part, depth,
                      onto if onto == NULL else onto + 4 * part, features, 4, streams)


cdef void tile_product(const real* matrix, const real* start, const vec* onto, const vec* tile,
                       vec* out, Py_ssize_t features, Py_ssize_t depth,
                       uintptr_t* ahead) noexcept nogil:
    """out[f] = sum_k matrix[f, k] * tile[k], plus onto[f] if given, or else start[f] if given."""
    cdef Py_ssize_t done
    while features:
        done = next_block(features)
        fetch_features(ahead, done)
        if done == BLOCK and depth > CACHED_DEPTH:
            product_across(matrix, start, tile, out, depth, onto, BLOCK, True)
        elif done == BLOCK:
            product_across(matrix, start, tile, out, depth, onto, BLOCK, False)
        elif done == 4 and BLOCK > 4:
            product_across(matrix, start, tile, out, depth, onto, 2 * BLOCK // 3, False)
        elif done == 3:
            product_across(matrix, start, tile, out, depth, onto, 3, False)
        elif done == 2:
            product_across(matrix, start, tile, out, depth, onto, 2, False)
        else:
            product_block(matrix, start, tile, out, depth, onto, 1, TILE_VECTORS, False)
        matrix += done * depth
        out += done * TILE_VECTORS
        features -= done
        if start != NULL:
            start += done
        if onto != NULL:
            onto += done * TILE_VECTORS


cdef inline void dense_forward(const real* weights_t, const real* bias, const vec* inputs, vec* out,
                               Py_ssize_t n_in, Py_ssize_t n_out, uintptr_t* ahead) noexcept nogil:
    """out[o] = bias[o] + sum_i weights_t[o, i] * inputs[i]."""
    tile_product(weights_t, bias, NULL, inputs, out, n_out, n_in, ahead)


cdef inline void dense_backward(const real* weights, const vec* d_out, vec* d_in,
                                Py_ssize_t n_in, Py_ssize_t n_out, uintptr_t* ahead) noexcept nogil:
    """d_in[i] = sum_o weights[i, o] * d_out[o]. Overwrites d_in."""
    tile_product(weights, NULL, NULL, d_out, d_in, n_in, n_out, ahead)


# The parameters' gradient sums over rows, that is across lanes. A small layer keeps a vector of
# sums for each weight and adds its lanes up at the end. For a large layer those would crowd the
# cache, so it transposes d_out, in panels of TILE_ROWS outputs, and has lanes across outputs.

cdef inline bint is_large(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """Whether transposing, and filling whole vectors of outputs, cost less than the sums' trips."""
    cdef Py_ssize_t transposed = round_up(n_out, LANES) * (n_in + 8)
    return n_out >= 8 and transposed * TILE_VECTORS < n_out * n_in * (TILE_VECTORS + 3)


cdef inline Py_ssize_t panel_vectors(Py_ssize_t n_in) noexcept nogil:
    return round_up(n_in, 8) * TILE_VECTORS


cdef inline Py_ssize_t gradient_vectors(Py_ssize_t n_in, Py_ssize_t n_out) noexcept nogil:
    """A layer's running sums: n_out for the bias, then the weights', in whole cache lines."""
    if is_large(n_in, n_out):
        return round_up(n_out + ceil_divide(n_out, TILE_ROWS) * panel_vectors(n_in), 4)
    return round_up(n_out + n_in * n_out, 4)


cdef inline void outer_block(const vec* inputs, const vec* d_out, vec* d_weights, Py_ssize_t n_out,
                             Py_ssize_t ins, Py_ssize_t outs) noexcept nogil:
    cdef vec[4 * BLOCK] sums
    cdef vec[BLOCK] factors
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
    cdef Py_ssize_t ins
    while n_in:
        ins = next_block(n_in)
        if ins == BLOCK:
            outer_rows(inputs, d_out, d_weights, n_out, BLOCK)
        elif ins == 4:
            outer_rows(inputs, d_out, d_weights, n_out, 2 * BLOCK // 3)
        elif ins >= 2:
            ins = 2
            outer_rows(inputs, d_out, d_weights, n_out, 2)
        else:
            outer_rows(inputs, d_out, d_weights, n_out, 1)
        inputs += ins * TILE_VECTORS
        d_weights += ins * n_out
        n_in -= ins


cdef void transpose_panel(const real* source, real* panel, Py_ssize_t outputs) noexcept nogil:
    """panel[row, o] = source[o, row]. It fills up the last vector with whatever follows source.

    Whole squares are far quicker to turn, and the sums in those lanes are never read.
    """
    transpose_into(source, TILE_ROWS, panel, TILE_ROWS, round_up(outputs, LANES), TILE_ROWS)


cdef inline void panel_block(const vec* inputs, const vec* panel, vec* d_weights, Py_ssize_t i,
                             Py_ssize_t ins, Py_ssize_t vectors) noexcept nogil:
    d_weights += i * TILE_VECTORS
    product_block(<const real*>(inputs + i * TILE_VECTORS), NULL, panel, d_weights, TILE_ROWS,
                  d_weights, ins, vectors, False)


cdef void add_panel_gradient(const vec* inputs, const vec* panel, vec* d_weights, Py_ssize_t n_in,
                             Py_ssize_t vectors, uintptr_t* ahead) noexcept nogil:
    """Blocks of 8 inputs run on into the layer's outputs, and leave sums that are never read."""
    cdef Py_ssize_t i = 0, v, ins
    cdef uintptr_t next_sums = <uintptr_t>d_weights + 2 * BLOCK * FEATURE_BYTES
    if n_in > CACHED_DEPTH:  # then these are further from the processor than the tape
        ahead = &next_sums
    while i < n_in and vectors >= 4:
        ins = next_block(n_in - i)
        fetch_features(ahead, ins)
        for v in range(vectors // 4):
            if ins == BLOCK:
                panel_block(inputs, panel + 4 * v, d_weights + 4 * v, i, BLOCK, 4)
            elif ins == 2 * BLOCK // 3:
                panel_block(inputs, panel + 4 * v, d_weights + 4 * v, i, 2 * BLOCK // 3, 4)
            else:
                ins = 1
                panel_block(inputs, panel + 4 * v, d_weights + 4 * v, i, 1, 4)
        i += ins
    v = vectors - vectors % 4
    for i in range(ceil_divide(n_in, 8)):
        if REGISTERS == 32 and vectors - v == 3:
            panel_block(inputs, panel + v, d_weights + v, 8 * i, REGISTERS // 4, 3)
        elif REGISTERS == 32 and vectors - v == 2:
            panel_block(inputs, panel + v, d_weights + v, 8 * i, REGISTERS // 4, 2)
        else:
            for ins in range(v, vectors):
                panel_block(inputs, panel + ins, d_weights + ins, 8 * i, 8, 1)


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


cdef void drain_dense_gradient(const vec* sums, double* gradient, Py_ssize_t n_in, Py_ssize_t n_out,
                               Py_ssize_t part, Py_ssize_t parts, bint has_bias) noexcept nogil:
    """Adds one part of a layer's running sums to the layer's gradient, laid out like theta."""
    cdef const real* panel_row
    cdef Py_ssize_t i, o, panel, first, start = block_start(part, parts, n_in)
    cdef Py_ssize_t stop = block_start(part + 1, parts, n_in)
    for o in range(n_out if has_bias and part == 0 else 0):
        gradient[n_in * n_out + o] += lane_sum(sums + o)
    if not is_large(n_in, n_out):
        for i in range(start * n_out, stop * n_out):
            gradient[i] += lane_sum(sums + n_out + i)
        return
    for panel in range(ceil_divide(n_out, TILE_ROWS)):
        panel_row = <const real*>(sums + n_out + panel * panel_vectors(n_in) + start * TILE_VECTORS)
        first = panel * TILE_ROWS
        for i in range(start, stop):
            for o in range(min(n_out - first, TILE_ROWS)):
                gradient[i * n_out + first + o] += panel_row[o]
            panel_row += TILE_ROWS
