# The rows of each step. They follow from the step's number, so a run can go on from any step.
# Needs: arrays.

cdef inline uint64_t derive_key(uint64_t key, uint64_t index) noexcept nogil:
    """As flatrank._engine.problem.derive_key: SplitMix64."""
    key += (index + 1) * 0x9E3779B97F4A7C15ULL
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ key >> 27) * 0x94D049BB133111EBULL
    return key ^ key >> 31


cpdef cnp.ndarray shuffled(cnp.ndarray rows, uint64_t key):
    """A copy in random order (Fisher and Yates)."""
    cdef Py_ssize_t i, j, count = len(rows)
    cdef const Py_ssize_t* given = <Py_ssize_t*>data_of(rows, cnp.NPY_INTP, count)
    cdef cnp.ndarray result = new_like(rows)
    cdef Py_ssize_t* order = <Py_ssize_t*>result.data
    with nogil:
        for i in range(count):
            j = <Py_ssize_t>(<Py_ssize_t>(derive_key(key, i) >> 12) * 0.5 ** 52 * (i + 1))
            order[i] = given[i]
            order[i], order[j] = order[j], order[i]
    return result


cdef class Batches:
    """Batches of `size` from `rows`, shuffled for each epoch. A short last batch is left out."""

    cdef cnp.ndarray rows, order
    cdef Py_ssize_t size, epoch_start
    cdef uint64_t key

    def __init__(self, cnp.ndarray rows not None, Py_ssize_t size, uint64_t key):
        self.rows, self.size, self.key, self.epoch_start = rows, min(size, len(rows)), key, -1

    cdef const Py_ssize_t* of_step(self, Py_ssize_t step) except NULL:
        cdef Py_ssize_t position = step % (self.rows.shape[0] // self.size)
        if self.epoch_start != step - position:
            self.order = shuffled(self.rows, derive_key(self.key, step - position))
            self.epoch_start = step - position
        return <Py_ssize_t*>self.order.data + position * self.size


cdef void take_rows(const Matrix* source, const Py_ssize_t* rows, Py_ssize_t count,
                    real* target) noexcept nogil:
    """target (features, count) = source[:, rows]"""
    cdef Py_ssize_t f, j
    for f in range(source.features):
        for j in range(count):
            target[f * count + j] = source.data[f * source.feature_step + rows[j] * source.row_step]
