# An objective's kernels in one call: on small data, Python's steps between them would cost more.
# Needs: arrays, network, comparisons, flatness.

cdef class Fused:
    """A network on inputs (n_in, K * n), and a rank loss on its output. Threads may share it."""

    cdef Network network
    cdef Comparisons comparisons
    cdef cnp.ndarray inputs
    cdef double weight
    cdef object policy
    cdef list idle_tapes  # a call takes one for itself

    def __init__(self, Network network not None, cnp.ndarray inputs not None,
                 Comparisons comparisons not None, double weight, policy):
        self.network, self.inputs, self.comparisons = network, inputs, comparisons
        self.weight, self.policy, self.idle_tapes = weight, policy, []

    def __call__(self, cnp.ndarray theta, double scale, bint with_gradient):
        """scale * weight * loss at a float64 theta, and its gradient or None."""
        cdef Py_ssize_t j, size = self.network.blank.n_params, rows = self.inputs.shape[1]
        cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(theta, FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const double* precise = <double*>data_of(given, FLOAT64, size)
        cdef cnp.ndarray rounded = new_vector(size, REAL), samples = new_matrix(1, rows, REAL)
        cdef cnp.ndarray tape = self.borrow_tape() if with_gradient else None
        for j in range(size):
            (<real*>cnp.PyArray_DATA(rounded))[j] = <real>precise[j]
        self.network.forward(rounded, self.inputs, samples, tape, self.policy)
        counts = self.comparisons.counts(samples, self.policy)
        value, d_counts = flatness(counts, scale * self.weight)
        if not with_gradient:
            return value, None
        d_samples = self.comparisons.pull_back(samples, d_counts, self.policy)
        gradient = self.network.pull_back(rounded, self.inputs, d_samples, None, tape, self.policy)
        self.idle_tapes.append(tape)
        return value, gradient

    cdef cnp.ndarray borrow_tape(self):
        try:
            return self.idle_tapes.pop()
        except IndexError:
            return new_vector(self.network.tape_size(self.inputs.shape[1]), REAL)
