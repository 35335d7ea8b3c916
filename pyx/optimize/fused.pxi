# An objective's kernels in one call: on small data, Python's steps between them would cost more.
# Needs: arrays, noise, network, run.

cdef class Fused:
    """A network on noise (columns, K * n) and x, and a subclass's loss. Threads may share it.

    units is None, or the centres and scales of y and then of x, as in flatrank._engine.units.
    """

    cdef Network network
    cdef cnp.ndarray noise, y, x, weights, inputs  # inputs is x in the network's units
    cdef object units, policy
    cdef double weight
    cdef bint may_tabulate
    cdef Py_ssize_t draws, tape_size
    cdef list idle_tapes  # a call takes one for itself

    def __init__(self, Network network not None, cnp.ndarray noise not None, cnp.ndarray x,
                 Py_ssize_t draws, units, double weight, Py_ssize_t tape_size, bint may_tabulate,
                 policy):
        self.network, self.noise, self.x, self.draws, self.units = network, noise, x, draws, units
        self.weight, self.tape_size, self.may_tabulate = weight, tape_size, may_tabulate
        self.policy, self.idle_tapes = policy, []
        self.observe()

    cdef int observe(self) except -1:
        """Works out what follows from y, x and the weights, whenever those have been filled."""
        self.inputs = self.x
        if self.units is not None and len(self.units[2]):
            self.inputs = (self.x - self.units[2]) / self.units[3]
        return 0

    cdef int redraw(self, uint64_t key) except -1:
        """Fills the noise anew, with the standard normal's."""
        return draw_into(NORMAL, key, INPUT_STREAM, 0, <real*>self.noise.data,
                         self.noise.shape[0] * self.draws, self.noise.shape[1] // self.draws,
                         self.policy)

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
        cdef cnp.ndarray tape = self.borrow_tape() if with_gradient and self.tape_size else None
        cdef Run run = Run(self.network, theta, self.noise, self.inputs, self.draws, tape,
                           self.may_tabulate, self.policy)
        if self.units is not None:
            rescale(run.out, self.units[1], self.units[0])
        value, d_out = self.loss(run.out, scale * self.weight, with_gradient)
        if not with_gradient:
            return value, None
        if self.units is not None:
            rescale(d_out, self.units[1], None)
        gradient = run.pull_back(d_out)
        if tape is not None:
            self.idle_tapes.append(tape)
        return value, gradient

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        """factor times the loss of the network's outputs, and its gradient in them or None."""
        raise NotImplementedError

    cdef double total_weight(self) except? -1:
        return self.y.shape[1] if self.weights is None else self.weights.sum(dtype="float64")

    cdef cnp.ndarray borrow_tape(self):
        try:
            return self.idle_tapes.pop()
        except IndexError:
            return new_vector(self.tape_size, REAL)
