# Several QRNNs: training each on a thread of its own, and their mean predictions.
# Needs: arrays, transpose, parallel, batches, head, layers.

cdef struct TrainingJob:
    QRNN net
    Levels levels
    Py_ssize_t first_step, steps
    int outcome
    const real* x  # (n, 2, columns)
    const real* targets  # (n, 3): the lower end, the upper end and the weight
    const real* masks  # (MASK_STARTS + 2 width,)
    const Py_ssize_t* batches  # (members, steps, BATCH)
    const double* pace  # (steps, 2): the learning rate, and the step's share in the average
    double beta1, beta2, epsilon, decay, penalty
    real* state  # (members, 4, size): theta, its two moments and its average
    double* losses  # (members, steps)


cdef double score_batch(const TrainingJob* job, const Py_ssize_t* batch,
                        const Work* work) noexcept nogil:
    """The mean loss. Replaces work.outputs with its gradient."""
    cdef vec[HEAD] outputs
    cdef vec[3] targets
    cdef vec total = splat(0), weight
    cdef real* rows
    cdef Py_ssize_t v, lane, k
    for v in range(BATCH // LANES):
        for lane in range(LANES):
            for k in range(3):
                (<real*>(targets + k))[lane] = job.targets[3 * batch[v * LANES + lane] + k]
        rows = <real*>work.outputs + v * LANES * HEAD
        transpose_into(rows, HEAD, <real*>outputs, LANES, LANES, HEAD)
        weight = targets[2] * splat(1.0 / BATCH)
        total += score_head(job.levels, job.outcome == INTERVALS, targets[0], targets[1], weight,
                            outputs)
        transpose_into(<real*>outputs, LANES, rows, HEAD, HEAD, LANES)
    return lane_sum(&total)


cdef double score_classes(const TrainingJob* job, const Py_ssize_t* batch,
                          const Work* work) noexcept nogil:
    """As score_batch."""
    cdef Py_ssize_t r, vectors = job.net.outputs // LANES
    cdef const real* target
    cdef double total = 0
    for r in range(BATCH):
        target = job.targets + 3 * batch[r]
        total += score_class(<Py_ssize_t>target[0], target[2] / BATCH, work.outputs + r * vectors,
                             vectors)
    return total


cdef void update_range(const TrainingJob* job, Py_ssize_t step, vec* theta, const vec* gradient,
                       Py_ssize_t first, Py_ssize_t stop, double decay, real penalty,
                       real least) noexcept nogil:
    """AdamW, and then the running average, on theta[first:stop]."""
    cdef double count = job.first_step + step + 1, rate = job.pace[2 * step]
    cdef double root = sqrt(1 - job.beta2 ** count)
    cdef vec beta1 = splat(job.beta1), beta2 = splat(job.beta2), one = splat(1)
    cdef vec stride = splat(rate * root / (1 - job.beta1 ** count)), kept = splat(1 - rate * decay)
    cdef vec epsilon = splat(job.epsilon * root), share = splat(job.pace[2 * step + 1])
    cdef vec slope, mean, square, moved
    cdef Py_ssize_t v, size = theta_size(&job.net) // LANES
    for v in range(first // LANES, stop // LANES):
        slope = gradient[v] + splat(penalty)
        mean = beta1 * theta[size + v] + (one - beta1) * slope
        square = beta2 * theta[2 * size + v] + (one - beta2) * slope * slope
        moved = at_least(kept * theta[v] - stride * mean / (vsqrt(square) + epsilon), splat(least))
        theta[v], theta[size + v], theta[2 * size + v] = moved, mean, square
        theta[3 * size + v] += share * (moved - theta[3 * size + v])


cdef void train_member(const void* data, Py_ssize_t member, vec* gradient) noexcept nogil:
    cdef const TrainingJob* job = <const TrainingJob*>data
    cdef const QRNN* net = &job.net
    cdef Py_ssize_t step, r, size = theta_size(net), gates = size - round_up(net.columns, 16)
    cdef vec* state = <vec*>(job.state + member * 4 * size)
    cdef Parts theta = parts_of(net, state)
    cdef Work work = work_at(net, gradient + size // LANES)
    cdef const Py_ssize_t* batch
    cdef Py_ssize_t[BATCH] starts
    for step in range(job.steps):
        batch = job.batches + (member * job.steps + step) * BATCH
        for r in range(BATCH):
            memcpy(work.rows + 2 * r * net.columns, job.x + 2 * batch[r] * net.columns,
                   2 * net.columns * REAL_BYTES)
            starts[r] = derive_key(batch[r], (job.first_step + step) * BATCH + r) % MASK_STARTS
        apply_gates(net, theta, work.gated)
        qrnn_forward(net, theta, &work, job.masks, starts)
        if job.outcome == CLASSES:
            job.losses[member * job.steps + step] = score_classes(job, batch, &work)
        else:
            job.losses[member * job.steps + step] = score_batch(job, batch, &work)
        qrnn_backward(net, theta, &work, parts_of(net, gradient))
        update_range(job, step, state, gradient, 0, decayed_size(net), job.decay, 0, -INFINITY)
        update_range(job, step, state, gradient, decayed_size(net), gates, 0, 0, -INFINITY)
        update_range(job, step, state, gradient, gates, size, 0, job.penalty, 0)


cdef QRNN qrnn_of(cnp.ndarray tables, Py_ssize_t width, Py_ssize_t outputs) except *:
    return QRNN(len(tables), tables.sum(), width, width // LANES, outputs,
                <int32_t*>data_of(tables, cnp.NPY_INT32, 2 * len(tables)))


def qrnn_steps(cnp.ndarray tables not None, Py_ssize_t width, Py_ssize_t outputs,
               cnp.ndarray levels, cnp.ndarray x not None, cnp.ndarray targets, int outcome,
               cnp.ndarray masks, cnp.ndarray state not None, cnp.ndarray batches,
               Py_ssize_t first_step, cnp.ndarray pace not None, tuple settings, policy):
    """Backend.qrnn_steps describes the arguments."""
    cdef TrainingJob job
    cdef Py_ssize_t members = len(state), n = len(x)
    cdef const real* at = <real*>data_of(levels, REAL, 3 * KNOTS)
    job.net = qrnn_of(tables, width, outputs)
    job.levels = Levels(at, at + KNOTS, at + 2 * KNOTS)
    job.first_step, job.steps, job.outcome = first_step, len(pace), outcome
    job.x = <real*>data_of(x, REAL, n * 2 * job.net.columns)
    job.targets = <real*>data_of(targets, REAL, 3 * n)
    job.masks = <real*>data_of(masks, REAL, MASK_STARTS + 2 * width)
    job.batches = <Py_ssize_t*>data_of(batches, cnp.NPY_INTP, members * job.steps * BATCH)
    job.pace = <double*>data_of(pace, FLOAT64, 2 * job.steps)
    job.beta1, job.beta2, job.epsilon, job.decay, job.penalty = settings
    job.state = <real*>data_of(state, REAL, members * 4 * theta_size(&job.net))
    cdef cnp.ndarray losses = new_matrix(members, job.steps, FLOAT64)
    job.losses = <double*>losses.data
    run_blocks(train_member, &job, members, theta_size(&job.net) // LANES + work_vectors(&job.net),
               policy)
    return losses


cdef struct PredictionJob:
    QRNN net
    Py_ssize_t members, rows, blocks
    bint has_classes
    const real* thetas
    const real* x
    real* means  # (KNOTS, rows), or for classes (rows, outputs)


cdef void add_knots(const PredictionJob* job, const Work* work, Py_ssize_t first, Py_ssize_t count,
                    bint adds) noexcept nogil:
    cdef vec[HEAD] outputs, gaps, knots
    cdef vec total
    cdef real* target
    cdef Py_ssize_t v, j
    for v in range(ceil_divide(count, LANES)):
        transpose_into(<real*>work.outputs + v * LANES * HEAD, HEAD, <real*>outputs, LANES, LANES,
                       HEAD)
        raise_knots(outputs, gaps, knots)
        for j in range(KNOTS):
            target = job.means + j * job.rows + first + v * LANES
            total = load(target, count - v * LANES) if adds else splat(0)
            store(target, total + knots[j] * splat(1.0 / job.members), count - v * LANES)


cdef void add_chances(const PredictionJob* job, const Work* work, Py_ssize_t first,
                      Py_ssize_t count, bint adds) noexcept nogil:
    cdef Py_ssize_t r, v, vectors = job.net.outputs // LANES
    cdef real* target = job.means + first * job.net.outputs
    cdef vec total
    for r in range(count):
        softmax(work.outputs + r * vectors, vectors)
    for v in range(count * vectors):
        total = load(target + v * LANES, LANES) if adds else splat(0)
        store(target + v * LANES, total + work.outputs[v] * splat(1.0 / job.members), LANES)


cdef void predict_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const PredictionJob* job = <const PredictionJob*>data
    cdef const QRNN* net = &job.net
    cdef Work work = work_at(net, scratch)
    cdef Parts theta
    cdef Py_ssize_t member, batch, left, batches = ceil_divide(job.rows, BATCH)
    memset(work.rows, 0, BATCH * 2 * net.columns * REAL_BYTES)
    for member in range(job.members):
        theta = parts_of(net, job.thetas + member * theta_size(net))
        apply_gates(net, theta, work.gated)
        for batch in range(block_start(block, job.blocks, batches),
                           block_start(block + 1, job.blocks, batches)):
            left = min(BATCH, job.rows - batch * BATCH)
            memcpy(work.rows, job.x + batch * BATCH * 2 * net.columns,
                   left * 2 * net.columns * REAL_BYTES)
            qrnn_forward(net, theta, &work, NULL, NULL)
            if job.has_classes:
                add_chances(job, &work, batch * BATCH, left, member > 0)
            else:
                add_knots(job, &work, batch * BATCH, left, member > 0)


def qrnn_predict(cnp.ndarray tables not None, Py_ssize_t width, Py_ssize_t outputs,
                 bint has_classes, cnp.ndarray thetas not None, cnp.ndarray x not None, policy):
    """The members' mean knots (KNOTS, n), or their mean chances (outputs, n)."""
    cdef PredictionJob job
    job.net, job.members, job.rows = qrnn_of(tables, width, outputs), len(thetas), len(x)
    job.thetas = <real*>data_of(thetas, REAL, job.members * theta_size(&job.net))
    job.x = <real*>data_of(x, REAL, job.rows * 2 * job.net.columns)
    job.blocks, job.has_classes = count_blocks(ceil_divide(job.rows, BATCH), 2), has_classes
    cdef cnp.ndarray means = (new_matrix(job.rows, outputs, REAL) if has_classes
                              else new_matrix(KNOTS, job.rows, REAL))
    job.means = <real*>means.data
    run_blocks(predict_block, &job, job.blocks, work_vectors(&job.net), policy)
    return means.T if has_classes else means
