# An objective's kernels in one call: on small data, Python's steps between them would cost more.
# Needs: arrays, network, run, comparisons, flatness.

cdef class Fused:
    """A network on noise (columns, K * n) and x, and a rank loss. Threads may share it."""

    cdef Network network
    cdef Comparisons comparisons
    cdef cnp.ndarray noise, x
    cdef double weight
    cdef bint may_tabulate
    cdef Py_ssize_t tape_size
    cdef object policy
    cdef list idle_tapes  # a call takes one for itself

    def __init__(self, Network network not None, cnp.ndarray noise not None, cnp.ndarray x,
                 Comparisons comparisons not None, double weight, Py_ssize_t tape_size,
                 bint may_tabulate, policy):
        self.network, self.noise, self.x, self.comparisons = network, noise, x, comparisons
        self.weight, self.tape_size, self.may_tabulate = weight, tape_size, may_tabulate
        self.policy, self.idle_tapes = policy, []

    def __call__(self, cnp.ndarray theta, double scale, bint with_gradient):
        """scale * weight * loss at a float64 theta, and its gradient or None."""
        cdef Py_ssize_t j, size = self.network.blank.n_params
        cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(theta, FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const double* precise = <double*>data_of(given, FLOAT64, size)
        cdef cnp.ndarray rounded = new_vector(size, REAL)
        cdef real* entries = <real*>rounded.data
        for j in range(size):
            entries[j] = <real>precise[j]
        return self.evaluate(rounded, scale, with_gradient)

    cdef tuple evaluate(self, cnp.ndarray theta, double scale, bint with_gradient):
        cdef Comparisons comparisons = self.comparisons
        cdef cnp.ndarray tape = self.borrow_tape() if with_gradient and self.tape_size else None
        cdef Run run = Run(self.network, theta, self.noise, self.x, comparisons.blank.draws, tape,
                           self.may_tabulate, self.policy)
        value, d_counts = flatness(comparisons.counts(run.out, self.policy), scale * self.weight)
        if not with_gradient:
            return value, None
        gradient = run.pull_back(comparisons.pull_back(run.out, d_counts, self.policy))
        if tape is not None:
            self.idle_tapes.append(tape)
        return value, gradient

    cdef cnp.ndarray borrow_tape(self):
        try:
            return self.idle_tapes.pop()
        except IndexError:
            return new_vector(self.tape_size, REAL)
