# RankLoss: bin m gets P(sum_k Bernoulli(p[k]) = m), with p = sigmoid(logit) and q = 1 - p.
# No recurrence divides by p or q, so saturated comparisons are exact.

cdef inline void add_trial(const vec* law, vec* next_law, Py_ssize_t trials,
                           Odds odds) noexcept nogil:
    """The law of the successes, 0..trials, after one more trial. May work in place."""
    cdef vec here, carried = splat(0)
    cdef Py_ssize_t m
    for m in range(trials + 1):
        here = law[m]
        next_law[m] = odds.q * here + carried
        carried = odds.p * here
    next_law[trials + 1] = carried


cdef void rank_count(const vec* logits, Py_ssize_t draws, real _width, vec live, vec* counts,
                     vec* scratch) noexcept nogil:
    cdef Odds* odds = <Odds*>scratch
    cdef vec* law = scratch + 2 * draws
    cdef Py_ssize_t k, m
    for k in range(draws):
        odds[k] = sigmoids(logits[k])
    law[0] = live
    for k in range(draws):
        add_trial(law, law, k, odds[k])
    for m in range(draws + 1):
        counts[m] += law[m]


cdef void rank_count_backward(vec* logits, Py_ssize_t draws, real _width, const vec* d_counts,
                              vec* scratch) noexcept nogil:
    """d_p[k] = sum_m law_k[m] gain_k[m].

    law_k is the law of the successes before trial k. gain_k[m] is what a success at trial k adds
    to the expected d_counts[rank], given m before it: gain_(k-1)[m] = q gain_k[m] + p gain_k[m+1].
    """
    cdef Odds* odds = <Odds*>scratch
    cdef vec* gain = scratch + 2 * draws
    cdef vec* law = gain + draws  # law_0, law_1, ... end to end
    cdef vec d_p, here, above, p, q
    cdef Py_ssize_t k, m
    for k in range(draws):
        odds[k] = sigmoids(logits[k])
        gain[k] = d_counts[k + 1] - d_counts[k]
    law[0] = splat(1)
    for k in range(draws - 1):
        add_trial(law, law + k + 1, k, odds[k])
        law += k + 1
    for k in range(draws - 1, -1, -1):
        p, q, here = odds[k].p, odds[k].q, gain[0]
        d_p = law[0] * here
        for m in range(k):
            above = gain[m + 1]
            d_p += law[m + 1] * above
            gain[m] = q * here + p * above
            here = above
        logits[k] = d_p * (p * q)
        law -= k


def rank_counts(cnp.ndarray samples not None, cnp.ndarray y, cnp.ndarray jitter, double sharpness,
                int threads):
    """The soft counts (slices, K + 1), in float64."""
    cdef ComparisonJob job = plan_comparisons(samples, y, jitter, sharpness, 0)
    return run_count(job, rank_count, 3 * job.draws + 1, threads)


def rank_pull_back(cnp.ndarray samples not None, cnp.ndarray y, cnp.ndarray jitter,
                   double sharpness, cnp.ndarray d_counts, int threads):
    cdef ComparisonJob job = plan_comparisons(samples, y, jitter, sharpness, 0)
    return run_count_backward(job, rank_count_backward, samples, d_counts,
                              3 * job.draws + job.draws * (job.draws + 1) // 2, threads)
