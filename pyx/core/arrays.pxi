# Moving between NumPy arrays, pointers and vectors.

cdef int REAL = cnp.NPY_FLOAT32 if REAL_BYTES == 4 else cnp.NPY_FLOAT64
cdef int FLOAT64 = cnp.NPY_FLOAT64


cdef struct Matrix:
    # Entry (feature, row) is data[feature * feature_step + row * row_step].
    real* data
    Py_ssize_t features, rows, feature_step, row_step


cdef void* data_of(cnp.ndarray array, int dtype, Py_ssize_t size) except? NULL:
    """The memory of a C-contiguous array of that dtype and size."""
    if (array is None or cnp.PyArray_TYPE(array) != dtype or not cnp.PyArray_ISCARRAY_RO(array)
            or cnp.PyArray_SIZE(array) != size):
        raise TypeError(f"a kernel needs a C-contiguous array of {size} entries in its dtype")
    return cnp.PyArray_DATA(array)


cdef const real* optional_data(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return NULL if array is None else <real*>data_of(array, REAL, size)


cdef Matrix matrix_of(cnp.ndarray array, Py_ssize_t features, Py_ssize_t rows) except *:
    """A (features, rows) array with any strides."""
    if (array is None or cnp.PyArray_TYPE(array) != REAL or not cnp.PyArray_ISBEHAVED_RO(array)
            or array.ndim != 2 or array.shape[0] != features or array.shape[1] != rows):
        raise TypeError(f"a kernel needs an aligned ({features}, {rows}) array in its dtype")
    return Matrix(<real*>cnp.PyArray_DATA(array), features, rows,
                  array.strides[0] // REAL_BYTES, array.strides[1] // REAL_BYTES)


cdef cnp.ndarray new_vector(Py_ssize_t size, int dtype):
    return cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&size, dtype, 0)


cdef cnp.ndarray new_matrix(Py_ssize_t rows, Py_ssize_t columns, int dtype):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, dtype, 0)


cdef cnp.ndarray new_like(cnp.ndarray array):
    return cnp.PyArray_EMPTY(array.ndim, array.shape, cnp.PyArray_TYPE(array), 0)


cdef inline Py_ssize_t ceil_divide(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t multiple) noexcept nogil:
    return ceil_divide(a, multiple) * multiple


cdef inline void* align_to_cache_line(void* pointer) noexcept nogil:
    return <void*>((<uintptr_t>pointer + 63) & ~<uintptr_t>63)


cdef inline vec load(const real* source, Py_ssize_t count) noexcept nogil:
    """The first min(count, LANES) values at source; lanes past them are 0."""
    cdef vec padded
    if count >= LANES:
        return (<const vec*>source)[0]
    padded = splat(0)
    memcpy(&padded, source, count * sizeof(real))
    return padded


cdef inline void store(real* target, vec values, Py_ssize_t count) noexcept nogil:
    """Writes the first min(count, LANES) lanes."""
    cdef vec copy
    if count >= LANES:
        (<vec*>target)[0] = values
    else:
        copy = values
        memcpy(target, &copy, count * sizeof(real))


cdef inline vec live_lanes(Py_ssize_t count) noexcept nogil:
    """1 in the first count lanes, 0 in the rest."""
    cdef vec live = splat(1)
    cdef Py_ssize_t lane
    for lane in range(count, LANES):
        (<real*>&live)[lane] = 0
    return live


cdef inline vec row_weights(const real* weights, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    """The weights of a vector of rows from `row` on: 1 if weights is NULL, and 0 past the end."""
    return live_lanes(rows - row) if weights == NULL else load(weights + row, rows - row)


cdef inline double lane_sum(const vec* values) noexcept nogil:
    cdef const real* lanes = <const real*>values
    cdef double even = 0, odd = 0
    cdef Py_ssize_t pair
    for pair in range(LANES // 2):
        even += lanes[2 * pair]
        odd += lanes[2 * pair + 1]
    return even + odd


cdef void rescale(cnp.ndarray columns, cnp.ndarray scales, cnp.ndarray centres) except *:
    """In place, columns[c] * scales[c] + centres[c]. centres may be None."""
    cdef Py_ssize_t c, j, count = scales.shape[0], size = cnp.PyArray_SIZE(columns) // count
    cdef real* values = <real*>data_of(columns, REAL, count * size)
    cdef const real* scale = <real*>data_of(scales, REAL, count)
    cdef const real* centre = optional_data(centres, count)
    cdef real factor, offset
    for c in range(count):
        factor, offset = scale[c], centre[c] if centre != NULL else 0
        for j in range(c * size, (c + 1) * size):
            values[j] = values[j] * factor + offset


cdef void add_product(cnp.ndarray totals, cnp.ndarray first, cnp.ndarray second) except *:
    cdef Py_ssize_t j, size = cnp.PyArray_SIZE(totals)
    cdef real* total = <real*>data_of(totals, REAL, size)
    cdef const real* a = <real*>data_of(first, REAL, size)
    cdef const real* b = <real*>data_of(second, REAL, size)
    for j in range(size):
        total[j] += a[j] * b[j]
