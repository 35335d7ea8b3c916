// The CPU's counter-based noise: Philox4x32-10 (Salmon et al. 2011), then the law's quantile
// function. Slot s of row r is word s % 4 of philox(counter=(r mod 2^32, r >> 32, s / 4, stream),
// key).

enum { UNIFORM, NORMAL, LOGISTIC, LAPLACE };  // the order of flatrank._backends.operands.Law

struct Words {
    unsigned a, b, c, d;
    DEVICE unsigned operator[](int j) const { return j == 0 ? a : j == 1 ? b : j == 2 ? c : d; }
};

DEVICE Words philox(u64 key, u64 row, unsigned group, unsigned stream) {
    Words w{(unsigned)row, (unsigned)(row >> 32), group, stream};
    unsigned key_low = key, key_high = key >> 32;
    UNROLL for (int round = 0; round < 10; round++) {
        u64 left = (u64)w.a * 0xD2511F53u, right = (u64)w.c * 0xCD9E8D57u;
        w = {(unsigned)(right >> 32) ^ w.b ^ key_low, (unsigned)right,
             (unsigned)(left >> 32) ^ w.d ^ key_high, (unsigned)left};
        key_low += 0x9E3779B9u, key_high += 0xBB67AE85u;
    }
    return w;
}

// -ndtri(tail), by the rational fit of pyx/noise.pxi, so that both backends draw the same numbers.
DEVICE real normal_magnitude(real tail) {
    constexpr real top[] = {
        1.2327244026738649e-09, 3.041356359031837e-07, 3.226280965348389e-06,
        5.508458671539237e-05,  0.0008547546568716225, 0.009343542763921457,
        0.07061405764969622,    0.37426309939667185,   1.2533141372621994};
    constexpr real bottom[] = {
        8.374027688350846e-12, 2.0606172542308012e-08, 1.1237462032895975e-06,
        2.502216301124226e-06, 0.00027663910774945754, 0.0007951217843273041,
        0.033670562922164825,  0.03681935865317438,    1.0};
    real w = -log(4 * tail * (1 - tail)), numerator = top[0], denominator = bottom[0];
    UNROLL for (int j = 1; j < 9; j++)
        numerator = numerator * w + top[j], denominator = denominator * w + bottom[j];
    return (1 - 2 * tail) * numerator / denominator;
}

// quantile((word + 1/2) / 2^32). Working from the nearer tail gives float32 both tails in full.
DEVICE real to_noise(int law, unsigned word) {
    real side = ((real)(int)~word + (real)0.5) * (real)(1.0 / 4294967296.0), tail = fabs(side);
    if (law == UNIFORM) return side > 0 ? 1 - tail : tail;
    real upper = law == NORMAL     ? normal_magnitude(tail)
                 : law == LOGISTIC ? log((1 - tail) / tail)
            : -log(2 * tail);
    return side > 0 ? upper : -upper;
}

// out is (slots, rows). A thread takes four slots of a row at a time. In a graph, the key is
// planned_key[0].
KERNEL fill_noise(real* out, i64 slots, i64 rows, i64 law, i64 key, const i64* planned_key,
                  i64 stream, i64 first_row) {
    if (planned_key) key = planned_key[0];
    for (i64 item = thread_in_grid(); item < (slots + 3) / 4 * rows; item += threads_in_grid()) {
        i64 group = item / rows, row = item - group * rows;
        Words words = philox(key, first_row + row, group, stream);
        UNROLL for (int j = 0; j < 4; j++)
            if (4 * group + j < slots) out[(4 * group + j) * rows + row] = to_noise(law, words[j]);
    }
}

// Fills one column of out (columns, size). Backend.fill_pool gives the formula.
KERNEL fill_pool(real* out, i64 column, i64 size, i64 law, i64 key, const i64* planned_key,
                 i64 stream, i64 step) {
    if (planned_key) key = planned_key[0];
    for (i64 row = thread_in_grid(); row < size; row += threads_in_grid()) {
        u64 word = philox(key, column ? 0 : row, column / 4, stream)[column % 4];
        word = column ? word + (u64)row * step : (((u64)row << 32) + word) / size;
        out[column * size + row] = to_noise(law, word);
    }
}
