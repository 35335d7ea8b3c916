# From soft counts to the loss.
# Needs: arrays.

cpdef tuple flatness(cnp.ndarray counts, double weight):
    """weight * mean over slices of sum_m (counts[m] / total - 1 / bins)^2, and its gradient.

    counts is (slices, bins), in float64. A slice whose counts all underflowed has shares of 0.
    """
    cdef Py_ssize_t _slice, m, slices, bins
    slices, bins = (<object>counts).shape
    cdef const double* count = <double*>data_of(counts, FLOAT64, slices * bins)
    cdef cnp.ndarray d_counts = new_like(counts)
    cdef double* d_count = <double*>cnp.PyArray_DATA(d_counts)
    cdef double total, per_count, gap, squares, value = 0
    weight /= slices
    for _slice in range(slices):
        total = squares = 0
        for m in range(bins):
            total += count[m]
        per_count = 0 if total < 1e-300 else 1 / total
        for m in range(bins):
            gap = count[m] * per_count - 1.0 / bins
            squares += gap * gap
            d_count[m] = gap
        for m in range(bins):  # the gaps sum to 0, so sum_m gap[m] share[m] = squares
            d_count[m] = 2 * weight * (d_count[m] - squares) * per_count
        value += weight * squares
        count += bins
        d_count += bins
    return value, d_counts
