# One step of Adam (Kingma and Ba 2015). Backend.adam_step describes the arguments.
# Needs: arrays.

def adam_step(cnp.ndarray state not None, cnp.ndarray theta, cnp.ndarray gradient,
              cnp.ndarray log not None, double value, Py_ssize_t step, double learning_rate,
              double beta1, double beta2, double epsilon):
    cdef Py_ssize_t j, size = state.shape[1]
    cdef double* position = <double*>data_of(state, FLOAT64, 4 * size)
    cdef double* mean = position + size
    cdef double* square = mean + size
    cdef double* best = square + size
    cdef real* rounded = <real*>data_of(theta, REAL, size)
    cdef const double* slope = <double*>data_of(gradient, FLOAT64, size)
    cdef double* losses = <double*>data_of(log, FLOAT64, max(log.shape[0], step + 2))
    cdef double rate = learning_rate / (1 - beta1 ** <double>(step + 1))
    cdef double unbias = 1 / (1 - beta2 ** <double>(step + 1))
    cdef bint finite = isfinite(value)
    for j in range(size):
        finite &= isfinite(slope[j] * slope[j])
    losses[step + 1] = value if finite else INFINITY
    if not finite:
        return
    if value < losses[0]:
        losses[0] = value
        memcpy(best, position, size * sizeof(double))
    for j in range(size):  # in loops of few arrays each, which the compiler vectorises
        mean[j] = beta1 * mean[j] + (1 - beta1) * slope[j]
        square[j] = beta2 * square[j] + (1 - beta2) * slope[j] * slope[j]
    for j in range(size):
        position[j] -= rate * mean[j] / (sqrt(square[j] * unbias) + epsilon)
    for j in range(size):
        rounded[j] = <real>position[j]
