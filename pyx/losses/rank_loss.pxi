# RankLoss: bin m gets P(sum_k Bernoulli(p[k]) = m), with p = sigmoid(logit) and q = 1 - p.
# No recurrence divides by p or q, so saturated comparisons are exact.
# They take the trials in pairs, which halves the passes over memory.
# Needs: arrays, vector_math, comparisons.

cdef struct Pair:
    vec none, one, both  # the chances of 0, 1 and 2 successes


cdef inline Pair pair_of(const Odds* odds) noexcept nogil:
    return Pair(odds[0].q * odds[1].q, odds[0].p * odds[1].q + odds[0].q * odds[1].p,
                odds[0].p * odds[1].p)


cdef inline Odds* trials_of(Group group, Py_ssize_t v) noexcept nogil:
    """A trial that always fails makes up an odd pair."""
    cdef Odds* odds = group.odds + v * (group.draws + 1)
    odds[group.draws] = Odds(splat(0), splat(1))
    return odds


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


cdef void rank_count(Group group, real _width, vec* counts) noexcept nogil:
    cdef Odds* odds
    cdef vec* law = group.scratch
    cdef Py_ssize_t j, m, v
    for v in range(group.vectors):
        odds = trials_of(group, v)
        law[0] = row_weights(group.weights, v * LANES, group.rows)
        for j in range((group.draws + 1) // 2):
            add_pair(law, law, 2 * j, pair_of(odds + 2 * j))
        for m in range(group.draws + 1):
            counts[m] += law[m]


cdef inline void trials_backward(Odds* odds, Py_ssize_t draws, const vec* d_counts,
                                 vec* gain) noexcept nogil:
    """d_p = sum_m law[m] (q' gain[m] + p' gain[m + 1]), where p' and q' are its partner's.

    law is that of the successes before the pair. gain[m] is what one more success adds to the
    expected d_counts[rank], given m others up to the pair's end.
    """
    cdef vec* law = gain + draws + 1  # one for each pair, end to end
    cdef Pair pair
    cdef Odds first, second
    cdef vec level, raised, here, above, further
    cdef Py_ssize_t j, m, pairs = (draws + 1) // 2
    for m in range(draws):
        gain[m] = d_counts[m + 1] - d_counts[m]
    gain[draws] = splat(0)
    law[0] = splat(1)
    for j in range(pairs - 1):
        add_pair(law, law + 2 * j + 1, 2 * j, pair_of(odds + 2 * j))
        law += 2 * j + 1
    for j in range(pairs - 1, -1, -1):
        pair = pair_of(odds + 2 * j)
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
        first, second = odds[2 * j], odds[2 * j + 1]
        odds[2 * j].p = (second.q * level + second.p * raised) * (first.p * first.q)
        odds[2 * j + 1].p = (first.q * level + first.p * raised) * (second.p * second.q)
        law -= 2 * j - 1


cdef void rank_count_backward(Group group, real _width, const vec* d_counts) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(group.vectors):
        trials_backward(trials_of(group, v), group.draws, d_counts, group.scratch)


cdef class RankComparisons(Comparisons):
    def __init__(self, cnp.ndarray y not None, cnp.ndarray jitter, cnp.ndarray weights,
                 Py_ssize_t draws, double sharpness):
        self.observe(y, jitter, weights, draws, sharpness)
        self.blank.count, self.blank.count_backward = rank_count, rank_count_backward
        self.blank.count_scratch = draws + 2
        self.blank.backward_scratch = draws + 1 + (draws + 1) * (draws + 1) // 4
