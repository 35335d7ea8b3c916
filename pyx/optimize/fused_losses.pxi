# The losses as `Fused` calls them. flatrank._backends.operands describes each.
# Needs: arrays, noise, network, comparisons, energy_score, flatness, smooth_rank, legendre.

cdef class FusedLoss:
    """It reads the arrays of y and the weights that it was given, which a descent refills."""

    cdef int observe(self, cnp.ndarray x, policy) except -1:
        """Works out what follows from y, x and the weights, whenever those have been filled."""
        return 0

    cdef int redraw(self, uint64_t key, policy) except -1:
        """Draws its own noise anew. It comes after `observe`."""
        return 0

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        """factor times the loss of samples (d, K, n) or a pool (d, m), and its gradient or None."""
        raise NotImplementedError


cdef double total_weight(cnp.ndarray weights, Py_ssize_t rows) except? -1:
    return rows if weights is None else weights.sum(dtype="float64")


cdef class FusedRanks(FusedLoss):
    """The flatness of a rank histogram."""

    cdef Comparisons comparisons

    def __init__(self, Comparisons comparisons not None):
        self.comparisons = comparisons

    cdef int redraw(self, uint64_t key, policy) except -1:
        cdef const ComparisonJob* job = &self.comparisons.blank
        if job.jitter != NULL:
            draw_into(LOGISTIC, key, JITTER_STREAM, 0, <real*>job.jitter, job.slices, job.rows,
                      policy)
        return 0

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        value, d_counts = flatness(self.comparisons.counts(samples, policy), factor)
        if not with_gradient:
            return value, None
        return value, self.comparisons.pull_back(samples, d_counts, policy)


cdef class FusedPooledRanks(FusedLoss):
    """Its soft ranks are in float64 for any samples, so `doubles` is that build of this module."""

    cdef object given, doubles, y, weights
    cdef uint64_t key

    def __init__(self, given, doubles):
        self.given, self.doubles, self.key = given, doubles, given.key

    cdef jittered(self, cnp.ndarray values, policy):
        if not self.given.jitter:
            return values.astype("float64", copy=False)
        jitter = new_matrix(values.shape[0], values.shape[1], FLOAT64)
        self.doubles.fill_noise(LAPLACE, self.key, JITTER_STREAM, 0, jitter, policy)
        jitter *= self.given.jitter
        jitter += values
        return jitter

    cdef int observe(self, cnp.ndarray x, policy) except -1:
        weights = self.given.weights
        self.weights = None if weights is None else weights.astype("float64")
        if self.given.dual and weights is not None:
            self.weights /= self.weights.mean()
        return self.redraw(self.key, policy)

    cdef int redraw(self, uint64_t key, policy) except -1:
        y, self.key = self.given.y, key
        self.y = y.astype("float64", copy=False) if self.given.dual else self.jittered(y, policy)
        return 0

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        doubles, given, counted = self.doubles, self.given, None
        if given.dual:
            compared = self.jittered(samples, policy), self.y, self.weights
        else:
            compared, counted = (self.y, samples.astype("float64", copy=False), None), self.weights
        soft = doubles.SoftRanks(*compared, given.sharpness, policy)
        counts = doubles.binomial_counts(soft.ranks, counted, given.k, policy)
        value, d_counts = flatness(counts, factor)
        if not with_gradient:
            return value, None
        d_ranks = doubles.binomial_pull_back(soft.ranks, counted, d_counts, policy)
        d_samples = soft.pull_back(d_ranks, policy)[0 if given.dual else 1]
        return value, d_samples.astype(samples.dtype, copy=False)


cdef class FusedEnergy(FusedLoss):
    """The mean energy score."""

    cdef cnp.ndarray y, weights
    cdef Py_ssize_t dimensions
    cdef double total

    def __init__(self, cnp.ndarray y not None, cnp.ndarray weights, Py_ssize_t dimensions):
        self.y, self.weights, self.dimensions = y, weights, dimensions

    cdef int observe(self, cnp.ndarray x, policy) except -1:
        self.total = total_weight(self.weights, self.y.shape[1]) * (len(self.y) // self.dimensions)
        return 0

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        given = samples, self.y, self.weights, self.dimensions
        factor /= self.total
        cdef double value = energy_total(*given, policy)[0]
        return factor * value, energy_pull_back(*given, factor, policy) if with_gradient else None


cdef double weigh_gaps(cnp.ndarray sums, double count, cnp.ndarray targets, cnp.ndarray weights,
                       double factor) except? -1:
    """factor gaps' W gaps, for gaps = sums / count - targets. Leaves its gradient in sums.

    `weights` is W, which is symmetric, or its diagonal.
    """
    cdef Py_ssize_t q, r, size = cnp.PyArray_SIZE(sums), width = size if weights.ndim == 2 else 1
    cdef const double* target = <double*>data_of(targets, FLOAT64, size)
    cdef const double* weight = <double*>data_of(weights, FLOAT64, size * width)
    cdef double* total = <double*>data_of(sums, FLOAT64, size)
    cdef cnp.ndarray memory = new_vector(size, FLOAT64)
    cdef double* gaps = <double*>memory.data
    cdef double pull, value = 0
    for q in range(size):
        gaps[q] = total[q] / count - target[q]
    for q in range(size):
        pull = 0
        for r in range(width):
            pull += weight[q * width + r] * gaps[r if width > 1 else q]
        value += pull * gaps[q]
        total[q] = 2 * factor * pull / count
    return factor * value


cdef class FusedMoments(FusedLoss):
    """The gaps between the draws' mean features and the data's."""

    cdef Legendre legendre
    cdef object moments
    cdef cnp.ndarray weights, covariates, target
    cdef double mean_weight

    def __init__(self, moments):
        self.moments, self.legendre = moments, Legendre(*moments.basis)
        self.weights, self.target = moments.row_weights, moments.target

    cdef int observe(self, cnp.ndarray x, policy) except -1:
        self.mean_weight = 1 if self.weights is None else self.weights.mean(dtype="float64")
        return 0

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        ranks, slopes = smooth_ranks(samples, *self.moments.ranks, policy)
        cdef cnp.ndarray sums = self.legendre.sums(ranks, self.covariates, self.weights, policy)
        cdef double count = cnp.PyArray_SIZE(samples) // len(samples) * self.mean_weight
        cdef double value = weigh_gaps(sums, count, self.target, self.moments.weights, factor)
        if not with_gradient:
            return value, None
        return value, self.legendre.pull_back(ranks, slopes, self.covariates, self.weights, sums,
                                              policy)


cdef class FusedMomentsGivenX(FusedMoments):
    """The gaps between the draws' and the rows' mean features, plus the energy score of scores."""

    cdef object given
    cdef FusedEnergy energy

    def __init__(self, given):
        FusedMoments.__init__(self, given.moments)
        self.given, self.energy = given, FusedEnergy(given.y, self.weights, given.dimensions)

    cdef int observe(self, cnp.ndarray x, policy) except -1:
        given = self.given
        self.covariates = polynomials(smooth_ranks(x, *given.x_ranks, policy)[0], given.x_orders)
        ranks = smooth_ranks(given.y, *given.moments.ranks, policy)[0]
        self.target = self.legendre.sums(ranks, self.covariates, self.weights, policy)
        self.target /= total_weight(self.weights, x.shape[1])
        self.energy.y = smooth_ranks(given.y, *given.scores, policy)[0]
        self.energy.observe(x, policy)
        return FusedMoments.observe(self, x, policy)

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        value, d_samples = FusedMoments.evaluate(self, samples, factor, with_gradient, policy)
        if samples.shape[1] == 1:  # one draw has no energy score
            return value, d_samples
        scores, slopes = smooth_ranks(samples, *self.given.scores, policy)
        energy, d_scores = self.energy.evaluate(scores, factor, with_gradient, policy)
        if with_gradient:
            add_product(d_samples, d_scores, slopes)
        return value + energy, d_samples


cdef class FusedSlices(FusedLoss):
    """`inner` on projections, which are the one linear `layer`."""

    cdef FusedLoss inner
    cdef Network layer
    cdef object given
    cdef cnp.ndarray x

    def __init__(self, given, FusedLoss inner not None, Network layer not None):
        self.given, self.inner, self.layer = given, inner, layer

    cdef int observe(self, cnp.ndarray x, policy) except -1:
        given, self.x = self.given, x
        if given.projected is not None:
            self.layer.forward(given.theta, given.y, None, 1, given.projected, None, policy)
        return self.inner.observe(x, policy)

    cdef int redraw(self, uint64_t key, policy) except -1:
        if self.given.matrix is not None:
            matrix = self.given.matrix(key)
            self.given.theta[:matrix.size] = matrix.ravel()
            self.observe(self.x, policy)
        return self.inner.redraw(key, policy)

    cdef tuple evaluate(self, cnp.ndarray samples, double factor, bint with_gradient, policy):
        theta, points = self.given.theta, samples.reshape(len(samples), -1)
        out = new_matrix(self.given.layer.widths[1], points.shape[1], REAL)
        self.layer.forward(theta, points, None, 1, out, None, policy)
        value, d_out = self.inner.evaluate(out.reshape(-1, *(<object>samples).shape[1:]), factor,
                                           with_gradient, policy)
        if not with_gradient:
            return value, None
        d_samples = new_like(samples)
        self.layer.pull_back(theta, points, None, 1, d_out.reshape(len(out), -1),
                             d_samples.reshape(len(samples), -1), None, policy)
        return value, d_samples
