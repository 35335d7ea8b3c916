# Transposing, in squares.
# Needs: arrays.

cdef inline void transpose_vectors(const real* source, Py_ssize_t step, real* target,
                                   Py_ssize_t out_step) noexcept nogil:
    """A square of LANES x LANES, by log2(LANES) perfect shuffles."""
    cdef vec[LANES] rows, shuffled
    cdef Py_ssize_t i, _round
    for i in range(LANES):
        rows[i] = (<const vec*>(source + i * step))[0]
    for _round in range((LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8)):
        for i in range(LANES // 2):
            shuffled[2 * i] = zip_halves(rows[i], rows[i + LANES // 2], 0)
            shuffled[2 * i + 1] = zip_halves(rows[i], rows[i + LANES // 2], 1)
        for i in range(LANES):
            rows[i] = shuffled[i]
    for i in range(LANES):
        (<vec*>(target + i * out_step))[0] = rows[i]


cdef inline void transpose_squares(const real* source, Py_ssize_t step, real* target,
                                   Py_ssize_t out_step, Py_ssize_t rows, Py_ssize_t columns,
                                   Py_ssize_t side) noexcept nogil:
    """The last squares overlap the ones before."""
    cdef Py_ssize_t band, down, across, i, j, per_band = 32 // side
    cdef const real* corner
    for band in range(ceil_divide(rows, 32)):  # few enough lines to stay in cache
        for across in range(ceil_divide(columns, side)):
            j = min(side * across, columns - side)
            for down in range(per_band * band, min(per_band * (band + 1), ceil_divide(rows, side))):
                i = min(side * down, rows - side)
                corner = source + i * step + j
                if side == 4:
                    transpose_quads(corner, step, target + j * out_step + i, out_step)
                else:
                    transpose_vectors(corner, step, target + j * out_step + i, out_step)


cdef void transpose_into(const real* source, Py_ssize_t step, real* target, Py_ssize_t out_step,
                         Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """target[j * out_step + i] = source[i * step + j]."""
    cdef Py_ssize_t i, j
    if sizeof(vec) == 64 and min(rows, columns) >= LANES:  # narrower vectors have no quick zip
        transpose_squares(source, step, target, out_step, rows, columns, LANES)
    elif min(rows, columns) >= 4:
        transpose_squares(source, step, target, out_step, rows, columns, 4)
    else:
        for i in range(rows):
            for j in range(columns):
                target[j * out_step + i] = source[i * step + j]


def transposed(cnp.ndarray matrix not None):
    """matrix.T, C-contiguous."""
    cdef Py_ssize_t rows, columns
    rows, columns = (<object>matrix).shape
    cdef const real* source = <real*>data_of(matrix, REAL, rows * columns)
    cdef cnp.ndarray result = new_matrix(columns, rows, REAL)
    cdef real* target = <real*>cnp.PyArray_DATA(result)
    with nogil:
        transpose_into(source, columns, target, rows, rows, columns)
    return result
