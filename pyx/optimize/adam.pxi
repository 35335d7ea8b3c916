# Adam (Kingma and Ba 2015). Backend.adam_step describes the arguments.
# Needs: arrays.

cdef struct Adam:
    Py_ssize_t size
    double* state  # (4, size)
    real* theta
    double* log
    double beta1, beta2, epsilon


cdef Adam open_adam(cnp.ndarray state, cnp.ndarray theta, cnp.ndarray log, Py_ssize_t steps,
                    double beta1, double beta2, double epsilon) except *:
    cdef Py_ssize_t size = state.shape[1]
    return Adam(size, <double*>data_of(state, FLOAT64, 4 * size), <real*>data_of(theta, REAL, size),
                <double*>data_of(log, FLOAT64, max(log.shape[0], steps + 1)), beta1, beta2, epsilon)


cdef void take_step(Adam adam, const double* slope, double value, Py_ssize_t step,
                    double learning_rate) noexcept nogil:
    cdef Py_ssize_t j, size = adam.size
    cdef double* position = adam.state
    cdef double* mean = position + size
    cdef double* square = mean + size
    cdef double rate = learning_rate / (1 - adam.beta1 ** <double>(step + 1))
    cdef double unbias = 1 / (1 - adam.beta2 ** <double>(step + 1))
    cdef Py_ssize_t overflows = not isfinite(value)
    for j in range(size):
        overflows += not slope[j] * slope[j] < INFINITY
    adam.log[step + 1] = INFINITY if overflows else value
    if overflows:
        return
    if value < adam.log[0]:
        adam.log[0] = value
        memcpy(square + size, position, size * sizeof(double))
    for j in range(size):  # in loops of few arrays each, which the compiler vectorises
        mean[j] = adam.beta1 * mean[j] + (1 - adam.beta1) * slope[j]
        square[j] = adam.beta2 * square[j] + (1 - adam.beta2) * slope[j] * slope[j]
    for j in range(size):
        position[j] -= rate * mean[j] / (sqrt(square[j] * unbias) + adam.epsilon)
    for j in range(size):
        adam.theta[j] = <real>position[j]


def adam_step(cnp.ndarray state not None, cnp.ndarray theta, cnp.ndarray gradient,
              cnp.ndarray log not None, double value, Py_ssize_t step, double learning_rate,
              double beta1, double beta2, double epsilon):
    cdef Adam adam = open_adam(state, theta, log, step + 1, beta1, beta2, epsilon)
    take_step(adam, <double*>data_of(gradient, FLOAT64, adam.size), value, step, learning_rate)
