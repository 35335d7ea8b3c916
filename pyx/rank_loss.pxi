# RankLoss: bin m gets P(sum_k Bernoulli(p[k]) = m), with p = sigmoid(logit) and q = 1 - p.
# No recurrence divides by p or q, so saturated comparisons are exact.
# They take the trials in pairs, which halves the passes over memory.

cdef struct Pair:
    vec none, one, both  # the chances of 0, 1 and 2 successes


cdef inline Pair pair_of(const Odds* odds) noexcept nogil:
    return Pair(odds[0].q * odds[1].q, odds[0].p * odds[1].q + odds[0].q * odds[1].p,
                odds[0].p * odds[1].p)


cdef inline Py_ssize_t read_trials(const vec* logits, Py_ssize_t draws, Odds* odds) noexcept nogil:
    """Returns the number of pairs. A trial that always fails makes up an odd one."""
    cdef Py_ssize_t k
    for k in range(draws):
        odds[k] = sigmoids(logits[k])
    odds[draws] = Odds(splat(0), splat(1))
    return (draws + 1) // 2


cdef inline void add_pair(const vec* law, vec* next_law, Py_ssize_t trials,
                          Pair pair) noexcept nogil:
    """The law of the successes, 0..trials, after two more trials. May work in place."""
    cdef vec here, carried = splat(0), carried_further = splat(0)
    cdef Py_ssize_t m
    for m in range(trials + 1):
        here = law[m]
        next_law[m] = pair.none * here + carried
        carried = pair.one * here + carried_further
        carried_further = pair.both * here
    next_law[trials + 1] = carried
    next_law[trials + 2] = carried_further


cdef void rank_count(const vec* logits, Py_ssize_t draws, real _width, vec live, vec* counts,
                     vec* scratch) noexcept nogil:
    cdef Odds* odds = <Odds*>scratch
    cdef vec* law = scratch + 2 * (draws + 1)
    cdef Py_ssize_t j, m, pairs = read_trials(logits, draws, odds)
    law[0] = live
    for j in range(pairs):
        add_pair(law, law, 2 * j, pair_of(odds + 2 * j))
    for m in range(draws + 1):
        counts[m] += law[m]


cdef void rank_count_backward(vec* logits, Py_ssize_t draws, real _width, const vec* d_counts,
                              vec* scratch) noexcept nogil:
    """d_p = sum_m law[m] (q' gain[m] + p' gain[m + 1]), where p' and q' are its partner's.

    law is that of the successes before the pair. gain[m] is what one more success adds to the
    expected d_counts[rank], given m others up to the pair's end. Writes logits[draws] too.
    """
    cdef Odds* odds = <Odds*>scratch
    cdef vec* gain = scratch + 2 * (draws + 1)
    cdef vec* law = gain + draws + 1  # one for each pair, end to end
    cdef Pair pair
    cdef Odds* trial
    cdef vec level, raised, here, above, further
    cdef Py_ssize_t j, m, pairs = read_trials(logits, draws, odds)
    for m in range(draws):
        gain[m] = d_counts[m + 1] - d_counts[m]
    gain[draws] = splat(0)
    law[0] = splat(1)
    for j in range(pairs - 1):
        add_pair(law, law + 2 * j + 1, 2 * j, pair_of(odds + 2 * j))
        law += 2 * j + 1
    for j in range(pairs - 1, -1, -1):
        trial = odds + 2 * j
        pair = pair_of(trial)
        here = gain[0]
        above = gain[1]
        level = law[0] * here
        raised = law[0] * above
        for m in range(2 * j):
            further = gain[m + 2]
            level += law[m + 1] * above
            raised += law[m + 1] * further
            gain[m] = pair.none * here + pair.one * above + pair.both * further
            here = above
            above = further
        logits[2 * j] = (trial[1].q * level + trial[1].p * raised) * (trial[0].p * trial[0].q)
        logits[2 * j + 1] = (trial[0].q * level + trial[0].p * raised) * (trial[1].p * trial[1].q)
        law -= 2 * j - 1


def rank_counts(cnp.ndarray samples not None, cnp.ndarray y, cnp.ndarray jitter, double sharpness,
                int threads):
    """The soft counts (slices, K + 1), in float64."""
    cdef ComparisonJob job = plan_comparisons(samples, y, jitter, sharpness, 0)
    return run_count(job, rank_count, 3 * job.draws + 4, threads)


def rank_pull_back(cnp.ndarray samples not None, cnp.ndarray y, cnp.ndarray jitter,
                   double sharpness, cnp.ndarray d_counts, int threads):
    cdef ComparisonJob job = plan_comparisons(samples, y, jitter, sharpness, 0)
    return run_count_backward(job, rank_count_backward, samples, d_counts,
                              3 * (job.draws + 1) + (job.draws + 1) * (job.draws + 1) // 4, threads)
