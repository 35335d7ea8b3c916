# An objective's kernels in one call: on small data, Python's steps between them would cost more.
# Needs: arrays, noise, network, table, run, comparisons, flatness, sorted_draws, sorted_ranks,
# fused_losses.

cdef class Fused:
    """An `operands.Fusion`, with a FusedLoss for each term. Threads may share it."""

    cdef Network network
    cdef cnp.ndarray noise, y, x, weights, inputs  # inputs is x in the network's units
    cdef object units, policy
    cdef tuple losses, factors, lattice
    cdef bint may_tabulate
    cdef Py_ssize_t draws, tape_size
    cdef list idle_tapes  # a call takes one for itself
    cdef Comparisons comparisons  # the only loss's, while the table may be read in sorted order
    cdef SortedDraws sorted_draws  # from the first call that needs them

    def __init__(self, fusion, Network network not None, tuple losses, Py_ssize_t tape_size,
                 bint may_tabulate, policy):
        self.noise, self.x, self.draws = fusion.feed
        self.y, self.weights, self.units = fusion.y, fusion.weights, fusion.units
        self.network, self.losses, self.factors = network, losses, fusion.factors
        self.lattice, self.tape_size, self.may_tabulate = fusion.lattice, tape_size, may_tabulate
        self.policy, self.idle_tapes = policy, []
        self.observe()
        if may_tabulate and len(losses) == 1 and self.draws <= MOST_SORTED_DRAWS:
            if isinstance(losses[0], FusedRanks):
                self.comparisons = (<FusedRanks>losses[0]).comparisons

    cdef int observe(self) except -1:
        """Works out what follows from y, x and the weights, whenever those have been filled."""
        cdef FusedLoss loss
        self.inputs = self.x
        if self.units is not None and len(self.units[2]):
            self.inputs = (self.x - self.units[2]) / self.units[3]
        for loss in self.losses:
            loss.observe(self.x, self.policy)
        return 0

    cdef int redraw(self, uint64_t key) except -1:
        """Fills the noise anew, with the standard normal's. A sort would then not pay."""
        cdef FusedLoss loss
        self.comparisons = None
        for loss in self.losses:
            loss.redraw(key, self.policy)
        if self.lattice is not None:
            fill_pool(NORMAL, key, INPUT_STREAM, self.lattice, self.noise)
            return 0
        return draw_into(NORMAL, key, INPUT_STREAM, 0, <real*>self.noise.data,
                         self.noise.shape[0] * self.draws, self.noise.shape[1] // self.draws,
                         self.policy)

    def __call__(self, cnp.ndarray theta, double scale, bint with_gradient):
        """scale times the loss at a float64 theta, and its gradient or None."""
        cdef Py_ssize_t j, size = self.network.blank.n_params
        cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(theta, FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const double* precise = <double*>data_of(given, FLOAT64, size)
        cdef cnp.ndarray rounded = new_vector(size, REAL)
        cdef real* entries = <real*>rounded.data
        for j in range(size):
            entries[j] = <real>precise[j]
        return self.evaluate(rounded, scale, with_gradient)

    cdef tuple evaluate(self, cnp.ndarray theta, double scale, bint with_gradient):
        cdef Table table = None
        if self.may_tabulate:
            table = find_table(self.network, theta, self.noise, self.draws, self.policy)
        if self.comparisons is not None and table is not None:
            if table.grid.nodes <= MOST_SORTED_NODES:
                return self.evaluate_sorted(table, scale, with_gradient)
        cdef cnp.ndarray tape = self.borrow_tape() if with_gradient and self.tape_size else None
        cdef Run run = Run(self.network, theta, self.noise, self.inputs, self.draws, tape, table,
                           self.policy)
        if self.units is not None:
            rescale(run.out, self.units[1], self.units[0])
        value, d_out = self.add_losses(run.out, scale, with_gradient)
        if not with_gradient:
            return value, None
        if self.units is not None:
            rescale(d_out, self.units[1], None)
        gradient = run.pull_back(d_out)
        if tape is not None:
            self.idle_tapes.append(tape)
        return value, gradient

    cdef tuple evaluate_sorted(self, Table table, double scale, bint with_gradient):
        if self.sorted_draws is None:
            self.sorted_draws = SortedDraws(self.noise, self.draws)
        centre, unit = 0, 1
        if self.units is not None:
            centre, unit = self.units[0].item(), self.units[1].item()
        cdef SortedPass run = SortedPass(table, self.sorted_draws, self.comparisons, unit, centre)
        value, d_counts = flatness(run.counts(with_gradient), scale * self.factors[0])
        return value, run.pull_back(d_counts) if with_gradient else None

    cdef tuple add_losses(self, cnp.ndarray out, double scale, bint with_gradient):
        """Their sum, and its gradient in the network's outputs or None."""
        samples = out.reshape(len(out), self.draws, -1) if self.lattice is None else out
        cdef double value = 0
        cdef Py_ssize_t index
        d_out = None
        for index in range(len(self.losses)):
            part, d_part = (<FusedLoss?>self.losses[index]).evaluate(
                samples, scale * self.factors[index], with_gradient, self.policy)
            value += part
            if d_out is None:
                d_out = d_part
            else:
                d_out += d_part
        return value, d_out.reshape(len(out), -1) if with_gradient else None

    cdef cnp.ndarray borrow_tape(self):
        try:
            return self.idle_tapes.pop()
        except IndexError:
            return new_vector(self.tape_size, REAL)
