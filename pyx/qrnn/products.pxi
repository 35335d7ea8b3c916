# Matrix products with lanes across units. A QRNN's batch is small and its layers are whole vectors
# wide, so one routine with free strides serves all three products of a layer, with no tiles.
# Needs: arrays, dense.

cdef struct Strided:
    # Entry (row, k) is data[row * row_step + k * step].
    const real* data
    Py_ssize_t row_step, step


cdef inline void multiply_block(Strided left, const vec* right, const vec* bias, vec* out,
                                Py_ssize_t depth, Py_ssize_t width, Py_ssize_t rows,
                                Py_ssize_t vectors) noexcept nogil:
    cdef vec[4 * BLOCK] sums
    cdef vec factor
    cdef Py_ssize_t r, v, k
    for v in range(vectors):
        factor = splat(0) if bias == NULL else bias[v]
        for r in range(rows):
            sums[r * vectors + v] = factor
    for k in range(depth):
        for r in range(rows):
            factor = splat(left.data[r * left.row_step + k * left.step])
            for v in range(vectors):
                sums[r * vectors + v] += factor * right[k * width + v]
    for r in range(rows):
        for v in range(vectors):
            out[r * width + v] = sums[r * vectors + v]


cdef inline void multiply_columns(Strided left, const vec* right, const vec* bias, vec* out,
                                  Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t width,
                                  Py_ssize_t vectors) noexcept nogil:
    """The last block overlaps the one before."""
    cdef Py_ssize_t block, first
    cdef Strided part = left
    for block in range(rows if rows < BLOCK else ceil_divide(rows, BLOCK)):
        first = block if rows < BLOCK else min(block * BLOCK, rows - BLOCK)
        part.data = left.data + first * left.row_step
        if rows < BLOCK:
            multiply_block(part, right, bias, out + first * width, depth, width, 1, vectors)
        else:
            multiply_block(part, right, bias, out + first * width, depth, width, BLOCK, vectors)


cdef void multiply(Strided left, const vec* right, const vec* bias, vec* out, Py_ssize_t rows,
                   Py_ssize_t depth, Py_ssize_t width) noexcept nogil:
    """out (rows, width) = left (rows, depth) @ right (depth, width), plus bias if given.

    width is in vectors, and even.
    """
    cdef Py_ssize_t v = 0
    cdef const vec* own_bias
    while v < width:
        own_bias = bias if bias == NULL else bias + v
        if width - v >= 4:
            multiply_columns(left, right + v, own_bias, out + v, rows, depth, width, 4)
        else:
            multiply_columns(left, right + v, own_bias, out + v, rows, depth, width, 2)
        v += 4


cdef void add_rows(const vec* values, vec* total, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    """total = the sum of the rows of values (rows, width)."""
    cdef Py_ssize_t r, v
    memset(total, 0, width * sizeof(vec))
    for r in range(rows):
        for v in range(width):
            total[v] += values[r * width + v]
