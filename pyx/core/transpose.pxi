# Transposing, in squares of 4 x 4.
# Needs: arrays.

cdef void transpose_into(const real* source, Py_ssize_t step, real* target, Py_ssize_t out_step,
                         Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """target[j * out_step + i] = source[i * step + j]. The last squares overlap the ones before."""
    cdef Py_ssize_t band, quad_row, quad_column, i, j
    if rows < 4 or columns < 4:
        for i in range(rows):
            for j in range(columns):
                target[j * out_step + i] = source[i * step + j]
        return
    for band in range(ceil_divide(rows, 32)):  # few enough lines to stay in cache
        for quad_column in range(ceil_divide(columns, 4)):
            j = min(4 * quad_column, columns - 4)
            for quad_row in range(8 * band, min(8 * band + 8, ceil_divide(rows, 4))):
                i = min(4 * quad_row, rows - 4)
                transpose_quads(source + i * step + j, step, target + j * out_step + i, out_step)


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
