# The losses that are fused with their network. flatrank._backends.operands describes each.
# Needs: arrays, noise, comparisons, energy_score, flatness, smooth_rank, legendre, fused.

cdef class FusedRanks(Fused):
    """The flatness of a rank histogram."""

    cdef Comparisons comparisons

    def __init__(self, Comparisons comparisons not None, *common):
        self.comparisons, self.y, self.weights = comparisons, comparisons.y, comparisons.weights
        Fused.__init__(self, *common)

    cdef int redraw(self, uint64_t key) except -1:
        cdef const ComparisonJob* job = &self.comparisons.blank
        if job.jitter != NULL:
            draw_into(LOGISTIC, key, JITTER_STREAM, 0, <real*>job.jitter, 1, job.rows, self.policy)
        return Fused.redraw(self, key)

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        value, d_counts = flatness(self.comparisons.counts(out, self.policy), factor)
        if not with_gradient:
            return value, None
        return value, self.comparisons.pull_back(out, d_counts, self.policy)


cdef class FusedEnergy(Fused):
    """The mean energy score."""

    cdef double total

    def __init__(self, cnp.ndarray y not None, cnp.ndarray weights, *common):
        self.y, self.weights = y, weights
        Fused.__init__(self, *common)

    cdef int observe(self) except -1:
        self.total = self.total_weight()
        return Fused.observe(self)

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        given = out.reshape(len(out), self.draws, -1), self.y, self.weights, len(out)
        factor /= self.total
        cdef double value = energy_total(*given, self.policy)[0]
        if not with_gradient:
            return factor * value, None
        return factor * value, energy_pull_back(*given, factor, self.policy).reshape(len(out), -1)


cdef double weigh_gaps(cnp.ndarray sums, double count, cnp.ndarray targets, cnp.ndarray weights,
                       double factor) except? -1:
    """factor sum_q weights[q] (sums[q] / count - targets[q])^2. Leaves its gradient in sums."""
    cdef Py_ssize_t q, size = cnp.PyArray_SIZE(sums)
    cdef const double* target = <double*>data_of(targets, FLOAT64, size)
    cdef const double* weight = <double*>data_of(weights, FLOAT64, size)
    cdef double* total = <double*>data_of(sums, FLOAT64, size)
    cdef double gap, value = 0
    for q in range(size):
        gap = total[q] / count - target[q]
        value += weight[q] * gap * gap
        total[q] = 2 * factor * weight[q] * gap / count
    return factor * value


cdef class FusedMoments(Fused):
    """The gaps between a pool's mean features and the data's. `steps` is the pool's lattice."""

    cdef Legendre legendre
    cdef object moments
    cdef tuple steps

    def __init__(self, moments, tuple steps, *common):
        self.moments, self.legendre, self.steps = moments, Legendre(*moments.basis), steps
        Fused.__init__(self, *common)

    cdef int redraw(self, uint64_t key) except -1:
        fill_pool(NORMAL, key, INPUT_STREAM, self.steps, self.noise)
        return 0

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        (knots, pieces), _, target, weights = self.moments
        ranks, slopes = smooth_ranks(out, knots, pieces, self.policy)
        cdef cnp.ndarray sums = self.legendre.sums(ranks, None, None, self.policy)
        cdef double value = weigh_gaps(sums, out.shape[1], target, weights, factor)
        if not with_gradient:
            return value, None
        return value, self.legendre.pull_back(ranks, slopes, None, None, sums, self.policy)


cdef class FusedMomentsGivenX(Fused):
    """The gaps between the draws' and the rows' mean features, plus the energy score of scores."""

    cdef Legendre legendre
    cdef object given
    cdef cnp.ndarray covariates, target, scores
    cdef double total

    def __init__(self, given, *common):
        self.given, self.legendre = given, Legendre(*given.moments.basis)
        self.y, self.weights = given.y, given.weights
        Fused.__init__(self, *common)

    cdef int observe(self) except -1:
        given, policy = self.given, self.policy
        self.total = self.total_weight()
        self.covariates = polynomials(smooth_ranks(self.x, *given.x_ranks, policy)[0],
                                      given.x_orders)
        ranks = smooth_ranks(self.y, *given.moments.ranks, policy)[0]
        self.target = self.legendre.sums(ranks, self.covariates, self.weights, policy) / self.total
        self.scores = smooth_ranks(self.y, *given.scores, policy)[0]
        return Fused.observe(self)

    cdef tuple loss(self, cnp.ndarray out, double factor, bint with_gradient):
        samples, given, policy = out.reshape(len(out), self.draws, -1), self.given, self.policy
        ranks, slopes = smooth_ranks(samples, *given.moments.ranks, policy)
        scores, score_slopes = smooth_ranks(samples, *given.scores, policy)
        energy = scores, self.scores, self.weights, len(out)
        cdef cnp.ndarray sums = self.legendre.sums(ranks, self.covariates, self.weights, policy)
        cdef double value = weigh_gaps(sums, self.draws * self.total, self.target,
                                       given.moments.weights, factor)
        value += factor / self.total * <double>energy_total(*energy, policy)[0]
        if not with_gradient:
            return value, None
        cdef cnp.ndarray d_out = self.legendre.pull_back(ranks, slopes, self.covariates,
                                                         self.weights, sums, policy)
        add_product(d_out, energy_pull_back(*energy, factor / self.total, policy), score_slopes)
        return value, d_out.reshape(len(out), -1)
