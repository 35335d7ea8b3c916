// The QRNNs of a conditional model. backends.QRNN and Backend.qrnn_steps give the formulas.
// Arrays are (members, rows, width), and a thread takes one entry of the result. Member m's theta
// starts at theta + m * stride, and `at` is an offset within it.

// A row of the plan: the step's place in this run and its number; then Adam's numbers, whose
// STRIDE and EPSILON hold the corrections of the moments' bias.
enum { PLACE, STEP, STRIDE, KEPT, EPSILON, SHARE };

constexpr int KNOTS = 31, MIDDLE = KNOTS / 2, HEAD = KNOTS + 1, MASK_STARTS = 4096;

#define EACH(i, count) for (i64 i = thread_in_grid(); i < (count); i += threads_in_grid())

DEVICE real clamp(real x, real low, real high) { return x < low ? low : x > high ? high : x; }

// What multiplies each row of the linear weights and the tables, without the gates and with them.
// owners (terms, 4): the column, the row within its table or -1, the ramps, and all its rows.
// batch (members, rows) picks rows of x; with none, every member takes them in order.
KERNEL qrnn_terms(const real* x, const i64* batch, i64 members, i64 rows, i64 columns,
                  const i64* owners, i64 terms, const real* theta, i64 stride, i64 gates_at,
                  real* plain, real* gated) {
    EACH(i, members * rows * terms) {
        const i64 slot = i / terms, *owner = owners + 4 * (i % terms);
        const i64 c = owner[0], b = owner[1], ramps = owner[2];
        const real* row = x + (batch ? batch[slot] : slot % rows) * 2 * columns;
        real term = row[c];
        if (b >= 0) {
            const real place = row[columns + c];
            const i64 below = (i64)place < owner[3] - 2 ? (i64)place : owner[3] - 2;
            term = 0;
            for (i64 entry = below; entry < below + 2; entry++) {
                const real own = entry >= ramps ? entry == b : b < ramps ? (b <= entry) - 0.5f : 0;
                term += own * (1 - fabs(place - entry));
            }
        }
        if (plain) plain[i] = term;
        gated[i] = term * theta[slot / rows * stride + gates_at + c];
    }
}

KERNEL qrnn_dense(const real* inputs, i64 members, i64 rows, i64 n_in, i64 n_out,
                  const real* theta, i64 stride, i64 at, i64 bias_at, real* out) {
    EACH(i, members * rows * n_out) {
        const i64 slot = i / n_out, unit = i % n_out;
        const real* own = theta + slot / rows * stride;
        real sum = own[bias_at + unit];
        for (i64 k = 0; k < n_in; k++) sum += inputs[slot * n_in + k] * own[at + k * n_out + unit];
        out[i] = sum;
    }
}

// In place. Outside training, slopes, masks, batch and plan are null.
KERNEL qrnn_silu(real* values, i64 members, i64 rows, i64 width, real* slopes, const real* masks,
                 const i64* batch, const i64* plan) {
    EACH(i, members * rows * width) {
        const Odds odds = sigmoids(values[i]);
        const real out = values[i] * odds.p;
        real mask = 1;
        if (masks) {
            const i64 slot = i / width;
            u64 key = batch[slot] + (plan[STEP] * rows + slot % rows + 1) * 0x9E3779B97F4A7C15ull;
            key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9ull;
            key = (key ^ key >> 27) * 0x94D049BB133111EBull;
            mask = masks[(key ^ key >> 31) % MASK_STARTS + i % width];
            slopes[i] = mask * (odds.p + out * odds.q);
        }
        values[i] = mask * out;
    }
}

DEVICE real gap_of(const real* outputs, int j) {
    return exp(clamp(outputs[1] + outputs[2 + j], -20, 20));
}

DEVICE void raise_knots(const real* outputs, real* knots) {
    knots[MIDDLE] = outputs[0];
    for (int j = 0; j < MIDDLE; j++) {
        knots[MIDDLE + j + 1] = knots[MIDDLE + j] + gap_of(outputs, MIDDLE + j);
        knots[MIDDLE - j - 1] = knots[MIDDLE - j] - gap_of(outputs, MIDDLE - j - 1);
    }
}

KERNEL qrnn_knots(const real* outputs, i64 slots, real* knots) {
    EACH(slot, slots) raise_knots(outputs + slot * HEAD, knots + slot * KNOTS);
}

DEVICE real cdf_at(const real* logits, const real* outputs, const real* knots, real end) {
    real total = logits[0];
    for (int j = 0; j < KNOTS - 1; j++) {
        const real share = (end - knots[j]) / gap_of(outputs, j);
        total += clamp(share, j ? 0 : -100, j < KNOTS - 2 ? 1 : 100) * (logits[j + 1] - logits[j]);
    }
    return sigmoids(total).p;
}

// levels (3, KNOTS): the logits, the levels and their weights. Writes over the knots.
KERNEL qrnn_score(const real* outputs, real* all_knots, const real* targets, const i64* batch,
                  i64 members, i64 rows, const real* levels, real* d_outputs, double* losses,
                  const i64* plan) {
    losses += plan[PLACE] * members * rows;
    EACH(slot, members * rows) {
        const real *own = outputs + slot * HEAD, *target = targets + 3 * batch[slot];
        const real lower = target[0], upper = target[1], weight = target[2] / rows;
        real *knots = all_knots + slot * KNOTS, *d = d_outputs + slot * HEAD;
        const real low = cdf_at(levels, own, knots, lower);
        const real mass = cdf_at(levels, own, knots, upper) - low;
        real loss = 0, below = 0, above = 0, d_scale = 0;
        for (int j = 0; j < KNOTS; j++) {
            const real knot = knots[j], level = levels[KNOTS + j], share = levels[2 * KNOTS + j];
            const real within = clamp((level - low) / (mass > 1e-30f ? mass : 1e-30f), 0, 1);
            if (knot < lower) loss += share * level * (lower - knot);
            if (knot > upper) loss += share * (1 - level) * (knot - upper);
            knots[j] = weight * share * ((knot > upper ? 1 : knot > lower ? within : 0) - level);
        }
        for (int j = 0; j < MIDDLE; j++) {
            below -= knots[j], above += knots[KNOTS - 1 - j];
            d[2 + j] = below * gap_of(own, j), d[KNOTS - j] = above * gap_of(own, KNOTS - 2 - j);
            d_scale += d[2 + j] + d[KNOTS - j];
        }
        d[0] = above - below + knots[MIDDLE], d[1] = d_scale;
        losses[slot] = weight * loss;
    }
}

// In place. No term is under exp(-40) times the greatest.
KERNEL qrnn_softmax(real* outputs, i64 slots, i64 width) {
    EACH(slot, slots) {
        real *row = outputs + slot * width, greatest = row[0], total = 0;
        for (i64 j = 1; j < width; j++) greatest = row[j] > greatest ? row[j] : greatest;
        for (i64 j = 0; j < width; j++) total += row[j] = exp(clamp(row[j] - greatest, -40, 0));
        for (i64 j = 0; j < width; j++) row[j] /= total;
    }
}

// As qrnn_score.
KERNEL qrnn_classes(const real* chances, const real* targets, const i64* batch, i64 members,
                    i64 rows, i64 width, real* d_outputs, double* losses, const i64* plan) {
    losses += plan[PLACE] * members * rows;
    EACH(slot, members * rows) {
        const real *row = chances + slot * width, *target = targets + 3 * batch[slot];
        const real weight = target[2] / rows;
        const i64 chosen = (i64)target[0];
        for (i64 j = 0; j < width; j++)
            d_outputs[slot * width + j] = weight * (row[j] - (j == chosen));
        losses[slot] = weight * (1 - row[chosen]);
    }
}

// Turns a layer's slopes into the gradient in its sums.
KERNEL qrnn_dense_backward(const real* d_out, i64 members, i64 rows, i64 n_in, i64 n_out,
                           const real* theta, i64 stride, i64 at, real* slopes) {
    EACH(i, members * rows * n_in) {
        const i64 slot = i / n_in;
        const real* weights = theta + slot / rows * stride + at + i % n_in * n_out;
        real sum = 0;
        for (i64 o = 0; o < n_out; o++) sum += weights[o] * d_out[slot * n_out + o];
        slopes[i] *= sum;
    }
}

// The gradient in a layer's weights, and as if from one more input, in its bias.
KERNEL qrnn_outer(const real* inputs, const real* d_out, i64 members, i64 rows, i64 n_in,
                  i64 n_out, real* gradient, i64 size, i64 at, i64 bias_at) {
    EACH(i, members * (n_in + 1) * n_out) {
        const i64 unit = i % n_out, k = i / n_out % (n_in + 1), member = i / n_out / (n_in + 1);
        real sum = 0;
        for (i64 slot = member * rows; slot < (member + 1) * rows; slot++)
            sum += (k < n_in ? inputs[slot * n_in + k] : 1) * d_out[slot * n_out + unit];
        gradient[member * size + (k < n_in ? at + k * n_out : bias_at) + unit] = sum;
    }
}

// Column c's table is the terms from starts[c] to starts[c + 1]. A block takes a gate at a time.
KERNEL qrnn_gates(const real* theta, i64 stride, i64 members, i64 columns, const i64* starts,
                  i64 width, i64 gates_at, real* gradient, i64 size) {
    for (i64 i = blockIdx.x; i < members * columns; i += gridDim.x) {
        const i64 c = i % columns, entries = (1 + starts[c + 1] - starts[c]) * width;
        const real* own = theta + i / columns * stride;
        real* slopes = gradient + i / columns * size;
        double d_gate = 0;
        for (i64 entry = threadIdx.x; entry < entries; entry += THREADS) {
            const i64 j = (entry < width ? c : starts[c] - 1) * width + entry;
            d_gate += slopes[j] * own[j], slopes[j] *= own[gates_at + c];
        }
        d_gate = block_sum(d_gate);
        if (threadIdx.x == 0) slopes[gates_at + c] = d_gate;
    }
}

KERNEL qrnn_update(real* state, const real* gradient, i64 members, i64 size, i64 decayed,
                   i64 gates_at, double penalty, double beta1, double beta2, const i64* plan) {
    const double stride = planned(plan, STRIDE), kept = planned(plan, KEPT);
    const double epsilon = planned(plan, EPSILON), share = planned(plan, SHARE);
    EACH(i, members * size) {
        const i64 j = i % size;
        real* theta = state + i / size * 4 * size + j;
        const bool is_gate = j >= gates_at;
        const real slope = gradient[i] + (is_gate ? penalty : 0);
        const real mean = theta[size] = beta1 * theta[size] + (1 - beta1) * slope;
        const real square = theta[2 * size] = beta2 * theta[2 * size] + (1 - beta2) * slope * slope;
        const real move = stride * mean / (sqrt(square) + epsilon);
        const real moved = (j < decayed ? kept : 1) * theta[0] - move;
        theta[0] = is_gate && moved < 0 ? 0 : moved;
        theta[3 * size] += share * (theta[0] - theta[3 * size]);
    }
}
