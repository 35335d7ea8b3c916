// BumpLoss and RankLoss. A thread takes whole observations, and sees each through its K logits
//     logit[k] = sharpness (y - samples[k]) + jitter.
// samples is (slices, K, rows); y and jitter, which may be null, are (slices, rows). Each slice has
// `blocks` blocks. weights is (rows,) or null.
// partials is (slices, blocks * WARPS, K + 1), and d_counts (slices, K + 1).
//
// The host defines DRAWS as K where K + 1 numbers fit in registers. Otherwise it is 0, and each
// thread's two vectors lie in scratch (2, K + 1, the grid's threads).

#if DRAWS
#define EACH UNROLL for
struct Vector {
    real entries[DRAWS + 1];
    DEVICE Vector(real*, int, int) {}
    DEVICE real& operator[](int m) { return entries[m]; }
};
#else
#define EACH for
struct Vector {
    real* entries;
    DEVICE Vector(real* scratch, int which, int draws)
        : entries(scratch + which * (draws + 1) * threads_in_grid() + thread_in_grid()) {}
    DEVICE real& operator[](int m) { return entries[m * threads_in_grid()]; }
};
#endif

// Steps through a thread's observations.
struct Observations {
    const real *samples, *y, *jitter, *weights;
    real sharpness;
    i64 given_draws, rows, blocks;
    i64 slice = blockIdx.x / (unsigned)blocks;
    i64 row = thread_in_grid() - (slice + 1) * blocks * THREADS;
    real value = 0, shift = 0, weight = 1;

    DEVICE int draws() const { return DRAWS ? DRAWS : given_draws; }
    DEVICE i64 index(int k) const { return (slice * draws() + k) * rows + row; }
    DEVICE real logit(int k) const { return sharpness * (value - samples[index(k)]) + shift; }

    DEVICE bool next() {
        row += blocks * THREADS;
        if (row >= rows) return false;
        value = y[slice * rows + row];
        if (jitter) shift = jitter[slice * rows + row];
        if (weights) weight = weights[row];
        return true;
    }
};

DEVICE void write_counts(Vector& counts, int K, double* partials) {
    EACH (int m = 0; m <= K; m++) {
        real sum = lane_sum(counts[m]);
        if (threadIdx.x % 32 == 0) partials[thread_in_grid() / 32 * (K + 1) + m] = sum;
    }
}

// rank = sum_k sigmoid(logit[k]), and bin m gets exp(-((rank - m) / width)^2 / 2).
KERNEL bump_counts(const real* samples, const real* y, const real* jitter, const real* weights,
                   double sharpness, i64 draws, i64 rows, i64 blocks, real* scratch,
                   double* partials, double width) {
    Observations each{samples, y, jitter, weights, (real)sharpness, draws, rows, blocks};
    const int K = each.draws();
    const real per_width = reciprocal((real)width);
    Vector counts(scratch, 0, K);
    EACH (int m = 0; m <= K; m++) counts[m] = 0;
    while (each.next()) {
        real rank = 0;
        EACH (int k = 0; k < K; k++) rank += sigmoids(each.logit(k)).p;
        EACH (int m = 0; m <= K; m++) {
            real distance = (rank - m) * per_width;
            counts[m] += each.weight * exponential(distance * distance, -0.5);
        }
    }
    write_counts(counts, K, partials);
}

KERNEL bump_pull_back(const real* samples, const real* y, const real* jitter, const real* weights,
                      double sharpness, i64 draws, i64 rows, i64 blocks, real* scratch,
                      const double* d_counts, real* d_samples, double width) {
    Observations each{samples, y, jitter, weights, (real)sharpness, draws, rows, blocks};
    const int K = each.draws();
    const real per_width = reciprocal((real)width);
    Vector d_count(scratch, 0, K), slopes(scratch, 1, K);
    EACH (int m = 0; m <= K; m++) d_count[m] = d_counts[each.slice * (K + 1) + m];
    while (each.next()) {
        real rank = 0, d_rank = 0;
        EACH (int k = 0; k < K; k++) {
            Odds odds = sigmoids(each.logit(k));
            rank += odds.p;
            slopes[k] = odds.p * odds.q;
        }
        EACH (int m = 0; m <= K; m++) {
            real distance = (rank - m) * per_width;
            d_rank -= d_count[m] * distance * exponential(distance * distance, -0.5);
        }
        d_rank *= per_width * each.weight;
        EACH (int k = 0; k < K; k++)
            d_samples[each.index(k)] = slopes[k] * d_rank * -each.sharpness;
    }
}

// law[m] = weight P(sum_k Bernoulli(sigmoid(logit[k])) = m), a trial at a time.
DEVICE void rank_law(const Observations& each, Vector& law) {
    law[0] = each.weight;
    EACH (int k = 0; k < each.draws(); k++) {
        Odds odds = sigmoids(each.logit(k));
        law[k + 1] = odds.p * law[k];
        EACH (int m = k; m > 0; m--) law[m] = odds.q * law[m] + odds.p * law[m - 1];
        law[0] *= odds.q;
    }
}

KERNEL rank_counts(const real* samples, const real* y, const real* jitter, const real* weights,
                   double sharpness, i64 draws, i64 rows, i64 blocks, real* scratch,
                   double* partials) {
    Observations each{samples, y, jitter, weights, (real)sharpness, draws, rows, blocks};
    const int K = each.draws();
    Vector counts(scratch, 0, K), law(scratch, 1, K);
    EACH (int m = 0; m <= K; m++) counts[m] = 0;
    while (each.next()) {
        rank_law(each, law);
        EACH (int m = 0; m <= K; m++) counts[m] += law[m];
    }
    write_counts(counts, K, partials);
}

// d_p[k] = sum_m others[m] (d_counts[m + 1] - d_counts[m]), with `others` the law without trial k:
// law[m] = q others[m] + p others[m - 1]. Solving that upwards if q >= p, else downwards, divides
// only by the larger of the two, so errors do not grow. It needs O(K) memory, where the CPU takes
// O(K^2).
KERNEL rank_pull_back(const real* samples, const real* y, const real* jitter, const real* weights,
                      double sharpness, i64 draws, i64 rows, i64 blocks, real* scratch,
                      const double* d_counts, real* d_samples) {
    Observations each{samples, y, jitter, weights, (real)sharpness, draws, rows, blocks};
    const int K = each.draws();
    Vector gain(scratch, 0, K), law(scratch, 1, K);
    d_counts += each.slice * (K + 1);
    EACH (int m = 0; m < K; m++) gain[m] = d_counts[m + 1] - d_counts[m];
    while (each.next()) {
        rank_law(each, law);
        _Pragma("unroll 2") for (int k = 0; k < K; k++) {
            real logit = each.logit(k), up = 0, down = 0, sum_up = 0, sum_down = 0;
            Odds odds = sigmoids(logit);
            EACH (int m = 0; m < K; m++) {  // up and down are max(p, q) others
                up = law[m] - odds.ratio * up;
                down = law[K - m] - odds.ratio * down;
                sum_up += up * gain[m];
                sum_down += down * gain[K - 1 - m];
            }
            real d_logit = (logit > 0 ? sum_down : sum_up) * odds.smaller;
            d_samples[each.index(k)] = d_logit * -each.sharpness;
        }
    }
}
