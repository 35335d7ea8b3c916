# Where a grid resolves a network of one input: its values at the nodes, and a verdict on each.
#
# The outputs' smoothness would not do: a bump can hide between two nodes, and a unit that adds
# nothing to the outputs still has a gradient. So every unit's input a is tested, at each node and
# its two neighbours. It passes if it stays where its activation is linear, or if it moves by at
# most `pace` a step and bends by at most pace^2. The first layer's a is a line, and a layer that
# passes gives the next one polynomials up to rounding, so nothing can hide from the test.
# Needs: parallel, dense, activations, tiles.

cdef enum:
    SURVEYED = TILE_ROWS - 2  # nodes in a tile; the two at its ends are only neighbours


cdef struct Shape:
    # Up to rounding, an activation is linear below `low` and above `high`, and smooth to `kink`.
    real low, high, kink, pace


cdef inline Shape shape_of(int activation) noexcept nogil:
    """At its pace, interpolation errs by 2e-7 through 4 nodes, and by 6e-14 through 8."""
    cdef real far = 20 if REAL_BYTES == 4 else 41, underflow = -EXPONENT_BIAS * M_LN2
    cdef real pace = 0.056 if REAL_BYTES == 4 else 0.036
    if activation == TANH:
        return Shape(-far / 2, far / 2, INFINITY, 0.04 if REAL_BYTES == 4 else 0.02)
    if activation == RELU or activation == LEAKY_RELU:
        return Shape(0, 0, -INFINITY, 0)
    if activation == ELU:
        return Shape(-far, 0, 0, pace)
    if activation == IDENTITY:
        return Shape(INFINITY, -INFINITY, INFINITY, 0)
    return Shape(underflow, far, INFINITY, pace)  # a large weight may lift an exponential tail


cdef struct SurveyJob:
    NetworkJob network
    real step
    Py_ssize_t first, nodes, blocks  # node j is at (first + j) step
    real* values  # (n_out, nodes)
    real* faults  # (nodes,): above 0 where the test fails, and NaN where a unit overflows


cdef inline vec magnitude(vec x) noexcept nogil:
    return at_least(x, -x)


cdef void find_faults(Shape shape, const vec* sums, Py_ssize_t units, vec* faults) noexcept nogil:
    """Reads one entry before the sums and one after."""
    cdef vec before, here, after, bend, top, bottom, rough, fault
    cdef vec pace = splat(shape.pace), zero = splat(0)
    cdef Py_ssize_t _unit, v
    for _unit in range(units):
        for v in range(TILE_VECTORS):
            here = sums[v]
            before = (<const vec*>(<const real*>(sums + v) - 1))[0]
            after = (<const vec*>(<const real*>(sums + v) + 1))[0]
            bend = magnitude(before - here + (after - here))
            top = at_least(at_least(before, after), here) + bend
            bottom = at_most(at_most(before, after), here) - bend
            rough = at_least(magnitude(after - before) - (pace + pace), bend - pace * pace)
            fault = at_most(at_least(rough, top - splat(shape.kink)), top - splat(shape.low))
            fault = where_positive(bottom - splat(shape.high), zero, fault)
            faults[v] = at_least(faults[v], fault) + bend * zero  # NaN if a sum is not finite
        sums += TILE_VECTORS


cdef void survey_block(const void* data, Py_ssize_t block, vec* record) noexcept nogil:
    cdef const SurveyJob* job = <const SurveyJob*>data
    cdef const NetworkJob* net = &job.network
    cdef const Layer* layer = net.layers
    cdef vec[TILE_VECTORS] faults
    cdef uintptr_t ahead = 0
    cdef Py_ssize_t tile, row, index, first, tiles = job.nodes // SURVEYED
    for tile in range(block_start(block, job.blocks, tiles),
                      block_start(block + 1, job.blocks, tiles)):
        first = tile * SURVEYED
        for row in range(TILE_ROWS):
            (<real*>record)[row] = <int32_t>(job.first + first + row - 1) * job.step
        memset(faults, 0, sizeof(faults))
        for index in range(net.depth):
            layer = net.layers + index
            dense_forward(net.theta_t + layer.weights,
                          net.theta + layer.weights + layer.n_in * layer.n_out,
                          record + layer.inputs, record + layer.outputs, layer.n_in, layer.n_out,
                          &ahead)
            find_faults(shape_of(layer.activation), record + layer.outputs, layer.n_out, faults)
            activate(layer.activation, record + layer.outputs, layer.n_out,
                     SingleInput(NULL, NULL, NULL), 0)
        memcpy(job.faults + first, <real*>faults + 1, SURVEYED * REAL_BYTES)
        for index in range(layer.n_out):
            memcpy(job.values + index * job.nodes + first,
                   <real*>(record + layer.outputs) + index * TILE_ROWS + 1, SURVEYED * REAL_BYTES)
