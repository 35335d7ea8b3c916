# Many steps of Adam in one call.
# Needs: arrays, fused, adam, batches.

cdef class Descent:
    """What Adam follows. It serves one run."""

    cdef readonly Py_ssize_t reached  # the step that is next, also after an interrupt

    cdef tuple evaluate(self, Py_ssize_t step, cnp.ndarray theta):
        """The value, and the gradient in float64."""
        raise NotImplementedError

    def run(self, cnp.ndarray state not None, cnp.ndarray theta, cnp.ndarray log not None,
            Py_ssize_t first, cnp.ndarray rates not None, double beta1, double beta2,
            double epsilon):
        """Takes a step at each rate, as Backend.adam_step does, from step number `first` on."""
        cdef Py_ssize_t step, count = rates.shape[0]
        cdef const double* rate = <double*>data_of(rates, FLOAT64, count)
        cdef Adam adam = open_adam(state, theta, log, first + count, beta1, beta2, epsilon)
        self.reached = first
        for step in range(first, first + count):
            value, gradient = self.evaluate(step, theta)
            take_step(adam, <double*>data_of(gradient, FLOAT64, adam.size), value, step,
                      rate[step - first])
            self.reached = step + 1


cdef class FusedDescent(Descent):
    """Refills a Fused's own arrays for each step: fresh noise, and the next batch."""

    cdef Fused fused
    cdef Batches batches  # None for all the rows
    cdef list copies  # (all the rows, the batch's array) for y, x and the weights
    cdef uint64_t key
    cdef double scale

    def __init__(self, Fused fused not None, Batches batches, y, x, weights, uint64_t key,
                 double scale):
        self.fused, self.batches, self.key, self.scale = fused, batches, key, scale
        pairs = [(y, fused.y), (x, fused.x), (weights, fused.weights)]
        self.copies = [pair for pair in pairs if pair[0] is not None]

    cdef tuple evaluate(self, Py_ssize_t step, cnp.ndarray theta):
        cdef cnp.ndarray whole, part
        cdef Matrix source
        if self.batches is not None:
            for whole, part in self.copies:
                source = matrix_of(whole, whole.shape[0], whole.shape[1])
                take_rows(&source, self.batches.of_step(step), self.batches.size,
                          <real*>data_of(part, REAL, source.features * self.batches.size))
            self.fused.observe()
        self.fused.redraw(derive_key(self.key, step))
        return self.fused.evaluate(theta, self.scale, True)
