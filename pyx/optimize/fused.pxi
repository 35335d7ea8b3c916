# An objective's kernels in one call: on small data, Python's steps between them would cost more.
# Needs: arrays, network, run, comparisons, flatness, smooth_rank, legendre.

cdef class Fused:
    """A network on noise (columns, K * n) and x, and a subclass's loss. Threads may share it."""

    cdef Network network
    cdef cnp.ndarray noise, x
    cdef double weight
    cdef bint may_tabulate
    cdef Py_ssize_t draws, tape_size
    cdef object policy
    cdef list idle_tapes  # a call takes one for itself

    def __init__(self, Network network not None, cnp.ndarray noise not None, cnp.ndarray x,
                 Py_ssize_t draws, double weight, Py_ssize_t tape_size, bint may_tabulate, policy):
        self.network, self.noise, self.x, self.draws = network, noise, x, draws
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
        cdef cnp.ndarray tape = self.borrow_tape() if with_gradient and self.tape_size else None
        cdef Run run = Run(self.network, theta, self.noise, self.x, self.draws, tape,
                           self.may_tabulate, self.policy)
        value, d_out = self.loss(run.out, scale * self.weight, with_gradient)
        if not with_gradient:
            return value, None
        gradient = run.pull_back(d_out)
        if tape is not None:
            self.idle_tapes.append(tape)
        return value, gradient

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        """factor times the loss of the network's outputs, and its gradient in them or None."""
        raise NotImplementedError

    cdef cnp.ndarray borrow_tape(self):
        try:
            return self.idle_tapes.pop()
        except IndexError:
            return new_vector(self.tape_size, REAL)


cdef class FusedRanks(Fused):
    """The flatness of a rank histogram."""

    cdef Comparisons comparisons

    def __init__(self, Comparisons comparisons not None, *common):
        Fused.__init__(self, *common)
        self.comparisons = comparisons

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        value, d_counts = flatness(self.comparisons.counts(out, self.policy), factor)
        if not with_gradient:
            return value, None
        return value, self.comparisons.pull_back(out, d_counts, self.policy)


cdef class FusedMoments(Fused):
    """sum_q weights[q] (mean feature q of a pool - target[q])^2."""

    cdef Legendre legendre
    cdef cnp.ndarray knots, pieces, target, weights

    def __init__(self, cnp.ndarray knots not None, cnp.ndarray pieces not None,
                 Legendre legendre not None, cnp.ndarray target not None,
                 cnp.ndarray weights not None, *common):
        Fused.__init__(self, *common)
        self.knots, self.pieces, self.legendre = knots, pieces, legendre
        self.target, self.weights = target, weights

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        ranks, slopes = smooth_ranks(out, self.knots, self.pieces, self.policy)
        cdef cnp.ndarray sums = self.legendre.sums(ranks, None, None, self.policy)
        cdef Py_ssize_t q, count = sums.shape[1]
        cdef const double* target = <double*>data_of(self.target, FLOAT64, count)
        cdef const double* weight = <double*>data_of(self.weights, FLOAT64, count)
        cdef double* total = <double*>cnp.PyArray_DATA(sums)  # and then the gradient in it
        cdef double gap, value = 0, pool = out.shape[1]
        for q in range(count):
            gap = total[q] / pool - target[q]
            value += weight[q] * gap * gap
            total[q] = 2 * factor * weight[q] * gap / pool
        if not with_gradient:
            return factor * value, None
        return factor * value, self.legendre.pull_back(ranks, slopes, None, None, sums, self.policy)
