# The QRNN's layers on one batch. backends.QRNN gives the formulas and theta's layout.
#
# A column's ramps add up to a piecewise linear function, so the first layer reads two rows of their
# running sums, whatever the number of ramps. A category's level is one row.
# Needs: arrays, transpose, vector_math, products.

cdef enum:
    BATCH = 128
    MASK_STARTS = 4096  # dropout reads each row's mask from some place in one list of factors


cdef struct QRNN:
    Py_ssize_t columns, table_rows, width, vectors  # vectors in a layer's width
    Py_ssize_t outputs  # HEAD, or for classes a multiple of it
    const int32_t* tables  # (columns, 2): the rows that add up, and the rows that stand alone


cdef struct Parts:
    # Of theta, or of its gradient
    vec* linear  # (columns, width)
    vec* table  # (table_rows, width)
    vec* hidden  # (width, width)
    vec* head  # (width, outputs)
    vec* biases  # (2 width + outputs,)
    real* gates  # (columns,)


cdef struct Work:
    Parts gated  # linear and table as the rows read them; hidden and head transposed
    real* rows  # (BATCH, 2, columns): each column's linear value, then its place in its table
    vec* values[2]  # (BATCH, width) for each layer
    vec* slopes[2]
    vec* outputs  # (BATCH, outputs)
    vec* d_values


cdef inline Py_ssize_t decayed_size(const QRNN* net) noexcept nogil:
    return (net.columns + net.table_rows + net.width + net.outputs) * net.width


cdef inline Py_ssize_t theta_size(const QRNN* net) noexcept nogil:
    return decayed_size(net) + 2 * net.width + net.outputs + round_up(net.columns, 16)


cdef inline Parts parts_of(const QRNN* net, const void* theta) noexcept nogil:
    cdef Parts parts
    parts.linear = <vec*>theta
    parts.table = parts.linear + net.columns * net.vectors
    parts.hidden = parts.table + net.table_rows * net.vectors
    parts.head = parts.hidden + net.width * net.vectors
    parts.biases = parts.head + net.outputs * net.vectors
    parts.gates = <real*>parts.biases + 2 * net.width + net.outputs
    return parts


cdef inline Py_ssize_t work_vectors(const QRNN* net) noexcept nogil:
    return (theta_size(net) + BATCH * (5 * net.width + net.outputs + 2 * net.columns)) // LANES


cdef inline Work work_at(const QRNN* net, vec* scratch) noexcept nogil:
    cdef Work work
    cdef Py_ssize_t layer = BATCH * net.vectors
    work.gated = parts_of(net, scratch)
    scratch += theta_size(net) // LANES
    work.values[0], work.values[1] = scratch, scratch + layer
    work.slopes[0], work.slopes[1] = scratch + 2 * layer, scratch + 3 * layer
    work.d_values, work.outputs = scratch + 4 * layer, scratch + 5 * layer
    work.rows = <real*>work.outputs + BATCH * net.outputs
    return work


cdef void apply_gates(const QRNN* net, Parts theta, Parts gated) noexcept nogil:
    cdef Py_ssize_t c, v, row, summed, first = 0, step = net.vectors
    cdef vec gate, running
    for c in range(net.columns):
        gate, summed = splat(theta.gates[c]), net.tables[2 * c]
        for v in range(step):
            gated.linear[c * step + v] = gate * theta.linear[c * step + v]
            running = splat(0)
            for row in range(first, first + summed):
                running -= splat(0.5) * theta.table[row * step + v]
            for row in range(first, first + summed):
                running += theta.table[row * step + v]
                gated.table[row * step + v] = gate * running
            for row in range(first + summed, first + summed + net.tables[2 * c + 1]):
                gated.table[row * step + v] = gate * theta.table[row * step + v]
        first += summed + net.tables[2 * c + 1]


cdef void apply_gates_backward(const QRNN* net, Parts theta, Parts gradient) noexcept nogil:
    """Turns the gradient in the gated linear and table into that in theta's, and in the gates."""
    cdef Py_ssize_t c, v, row, summed, stop, first = 0, step = net.vectors
    cdef vec gate, running, own, d_gate
    for c in range(net.columns):
        gate, summed, d_gate = splat(theta.gates[c]), net.tables[2 * c], splat(0)
        stop = first + summed + net.tables[2 * c + 1]
        for v in range(step):
            d_gate += gradient.linear[c * step + v] * theta.linear[c * step + v]
            gradient.linear[c * step + v] *= gate
            running = splat(0)
            for row in range(first, first + summed):
                running += splat(0.5) * gradient.table[row * step + v]
            for row in range(first, stop):
                own = gradient.table[row * step + v]
                if row < first + summed:
                    own, running = running, running - own
                d_gate += own * theta.table[row * step + v]
                gradient.table[row * step + v] = gate * own
        gradient.gates[c], first = lane_sum(&d_gate), stop
    for c in range(net.columns, round_up(net.columns, 16)):
        gradient.gates[c] = 0


cdef inline void visit_tables(const QRNN* net, const real* rows, vec* table, vec* values,
                              bint backward) noexcept nogil:
    """Adds each column's place in its table to the rows' values, or the adjoint of that."""
    cdef Py_ssize_t c, r, part, v, size, below, first, step = net.vectors
    cdef vec[4] held
    cdef vec* entry
    cdef vec share
    cdef real place
    for r in range(BATCH):
        for part in range(step // 4):
            for v in range(4):
                held[v] = values[r * step + 4 * part + v]
            first = 0
            for c in range(net.columns):
                size = net.tables[2 * c] + net.tables[2 * c + 1]
                if not size:
                    continue
                place = rows[(2 * r + 1) * net.columns + c]
                below = min(<Py_ssize_t>place, size - 2)
                share, entry = splat(place - below), table + (first + below) * step + 4 * part
                first += size
                for v in range(4):
                    if backward:
                        entry[v] += (splat(1) - share) * held[v]
                        entry[step + v] += share * held[v]
                    else:
                        held[v] += (splat(1) - share) * entry[v] + share * entry[step + v]
            for v in range(0 if backward else 4):
                values[r * step + 4 * part + v] = held[v]


cdef void silu_with_dropout(const QRNN* net, const Work* work, Py_ssize_t layer, const real* masks,
                            const Py_ssize_t* starts) noexcept nogil:
    """In place, and saves the slopes. masks is NULL outside training."""
    cdef vec* values = work.values[layer]
    cdef vec* slopes = work.slopes[layer]
    cdef vec mask = splat(1), out
    cdef Odds odds
    cdef Py_ssize_t r, v
    for r in range(BATCH):
        for v in range(net.vectors):
            if masks != NULL:
                mask = (<const vec*>(masks + starts[r] + layer * net.width))[v]
            odds = sigmoids_of(reduce_any(values[v]))
            out = values[v] * odds.p
            values[v], slopes[v] = mask * out, mask * (odds.p + out * odds.q)
        values += net.vectors
        slopes += net.vectors


cdef void qrnn_forward(const QRNN* net, Parts theta, const Work* work, const real* masks,
                       const Py_ssize_t* starts) noexcept nogil:
    """From work.rows and work.gated to work.outputs."""
    multiply(Strided(work.rows, 2 * net.columns, 1), work.gated.linear, theta.biases,
             work.values[0], BATCH, net.columns, net.vectors)
    if net.table_rows:
        visit_tables(net, work.rows, work.gated.table, work.values[0], False)
    silu_with_dropout(net, work, 0, masks, starts)
    multiply(Strided(<real*>work.values[0], net.width, 1), theta.hidden, theta.biases + net.vectors,
             work.values[1], BATCH, net.width, net.vectors)
    silu_with_dropout(net, work, 1, masks, starts)
    multiply(Strided(<real*>work.values[1], net.width, 1), theta.head,
             theta.biases + 2 * net.vectors, work.outputs, BATCH, net.width,
             net.outputs // LANES)


cdef void layer_backward(const QRNN* net, const Work* work, Py_ssize_t layer, const vec* weights,
                         vec* transposed, const vec* d_out, Py_ssize_t n_out, vec* d_weights,
                         vec* d_bias) noexcept nogil:
    """For the weights above a layer. Leaves the gradient in its sums in place of its slopes."""
    cdef Py_ssize_t v
    multiply(Strided(<real*>work.values[layer], 1, net.width), d_out, NULL, d_weights, net.width,
             BATCH, n_out // LANES)
    add_rows(d_out, d_bias, BATCH, n_out // LANES)
    transpose_into(<real*>weights, n_out, <real*>transposed, net.width, net.width, n_out)
    multiply(Strided(<real*>d_out, n_out, 1), transposed, NULL, work.d_values, BATCH, n_out,
             net.vectors)
    for v in range(BATCH * net.vectors):
        work.slopes[layer][v] *= work.d_values[v]


cdef void qrnn_backward(const QRNN* net, Parts theta, const Work* work,
                        Parts gradient) noexcept nogil:
    """From the gradient in work.outputs."""
    layer_backward(net, work, 1, theta.head, work.gated.head, work.outputs, net.outputs,
                   gradient.head, gradient.biases + 2 * net.vectors)
    layer_backward(net, work, 0, theta.hidden, work.gated.hidden, work.slopes[1], net.width,
                   gradient.hidden, gradient.biases + net.vectors)
    add_rows(work.slopes[0], gradient.biases, BATCH, net.vectors)
    multiply(Strided(work.rows, 1, 2 * net.columns), work.slopes[0], NULL, gradient.linear,
             net.columns, BATCH, net.vectors)
    memset(gradient.table, 0, net.table_rows * net.vectors * sizeof(vec))
    if net.table_rows:
        visit_tables(net, work.rows, gradient.table, work.slopes[0], True)
    apply_gates_backward(net, theta, gradient)
