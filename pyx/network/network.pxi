# The network, one tile of rows at a time through all its layers. A tile's record is its inputs
# followed by what each layer saves; a tape is the records of all tiles.
# Needs: arrays, transpose, parallel, dense, activations.

cdef enum:
    TILES_PER_DRAIN = 64  # float32 sums move to float64 this often
    MAX_PARTIAL_BYTES = 64 * 1024 * 1024


cdef struct Layer:
    Py_ssize_t n_in, n_out
    Py_ssize_t weights  # offset in theta; the bias follows
    Py_ssize_t inputs, outputs  # offsets in a record, in vectors
    Py_ssize_t sums  # offset in the running gradient sums, in vectors
    int activation


cdef struct NetworkJob:
    const Layer* layers
    Py_ssize_t depth, n_params, record_vectors, sum_vectors, widest
    Py_ssize_t tiles, blocks
    const real* theta
    const real* theta_t  # theta with each weight matrix transposed
    vec* tape  # or NULL
    Matrix inputs, outputs, d_inputs  # outputs holds d_out on the way back
    double* partials


cdef void read_tile(const Matrix* source, Py_ssize_t tile, vec* target) noexcept nogil:
    """Rows past the last are 0."""
    cdef Py_ssize_t f, row, count = min(TILE_ROWS, source.rows - tile * TILE_ROWS)
    cdef const real* entries
    if count < TILE_ROWS:
        memset(target, 0, source.features * TILE_ROWS * sizeof(real))
    for f in range(source.features):
        entries = source.data + f * source.feature_step + tile * TILE_ROWS * source.row_step
        if source.row_step == 1 and count == TILE_ROWS:
            for row in range(TILE_VECTORS):
                target[row] = (<const vec*>entries)[row]
        else:
            for row in range(count):
                (<real*>target)[row] = entries[row * source.row_step]
        target += TILE_VECTORS


cdef void write_tile(const vec* source, const Matrix* target, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t f, row, count = min(TILE_ROWS, target.rows - tile * TILE_ROWS)
    cdef real* entries
    for f in range(target.features):
        entries = target.data + f * target.feature_step + tile * TILE_ROWS * target.row_step
        if target.row_step == 1 and count == TILE_ROWS:
            for row in range(TILE_VECTORS):
                (<vec*>entries)[row] = source[row]
        else:
            for row in range(count):
                entries[row * target.row_step] = (<const real*>source)[row]
        source += TILE_VECTORS


cdef inline uintptr_t next_record(const NetworkJob* job, const vec* record) noexcept nogil:
    """As a number, since prefetching may run past the tape's end; 0 if there is no tape."""
    return 0 if job.tape == NULL else <uintptr_t>(record + job.record_vectors)


cdef void forward_tile(const NetworkJob* job, Py_ssize_t tile, vec* record) noexcept nogil:
    cdef const Layer* layer
    cdef uintptr_t ahead = next_record(job, record)
    cdef SingleInput own
    cdef Py_ssize_t index
    read_tile(&job.inputs, tile, record)
    for index in range(job.depth):
        layer = job.layers + index
        own = SingleInput(NULL, job.theta + layer.weights, NULL)
        if layer.n_in == 1:
            own.inputs = record + layer.inputs
            ahead += (ahead != 0) * layer.n_out * TILE_VECTORS * sizeof(vec)
        else:
            dense_forward(job.theta_t + layer.weights, own.weights + layer.n_in * layer.n_out,
                          record + layer.inputs, record + layer.outputs, layer.n_in, layer.n_out,
                          &ahead)
        activate(layer.activation, record + layer.outputs, layer.n_out, own)


cdef void backward_tile(const NetworkJob* job, Py_ssize_t tile, const vec* record, vec* sums,
                        vec* scratch) noexcept nogil:
    cdef vec* d_out = scratch
    cdef vec* d_in = d_out + job.widest * TILE_VECTORS
    cdef vec* panel = d_in + job.widest * TILE_VECTORS
    cdef uintptr_t ahead = next_record(job, record)
    cdef SingleOutput above = SingleOutput(NULL, NULL, NULL)
    cdef const Layer* layer
    cdef vec* d_weights
    cdef SingleInput own
    cdef bint is_last
    cdef Py_ssize_t index
    read_tile(&job.outputs, tile, d_out)
    for index in range(job.depth - 1, -1, -1):
        layer = job.layers + index
        d_weights = sums + layer.sums + layer.n_out
        is_last = index == 0 and job.d_inputs.data == NULL
        own = SingleInput(NULL, NULL, d_weights)
        if is_last and layer.n_in == 1:
            own.inputs = record
        activate_backward(layer.activation, record + layer.outputs, d_out, sums + layer.sums,
                          layer.n_out, above, own)
        if layer.n_out == 1 and index > 0:
            above = SingleOutput(job.theta + layer.weights, d_out, d_weights)
        else:
            above.weights = NULL
            if own.inputs == NULL:
                add_weight_gradient(record + layer.inputs, d_out, d_weights, panel,
                                    layer.n_in, layer.n_out, &ahead)
            if is_last:
                return
            dense_backward(job.theta + layer.weights, d_out, d_in, layer.n_in, layer.n_out, &ahead)
        d_out, d_in = d_in, d_out
    write_tile(d_out, &job.d_inputs, tile)


cdef void forward_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const NetworkJob* job = <const NetworkJob*>data
    cdef vec* record
    cdef Py_ssize_t tile
    for tile in range(block_start(block, job.blocks, job.tiles),
                      block_start(block + 1, job.blocks, job.tiles)):
        record = scratch if job.tape == NULL else job.tape + tile * job.record_vectors
        forward_tile(job, tile, record)
        write_tile(record + job.layers[job.depth - 1].outputs, &job.outputs, tile)


cdef void backward_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const NetworkJob* job = <const NetworkJob*>data
    cdef vec* record = scratch
    cdef vec* sums = scratch + job.record_vectors
    cdef double* gradient = job.partials + block * padded(job.n_params)
    cdef const Layer* layer
    cdef Py_ssize_t index, tile
    cdef Py_ssize_t first = block_start(block, job.blocks, job.tiles)
    cdef Py_ssize_t stop = block_start(block + 1, job.blocks, job.tiles)
    memset(gradient, 0, job.n_params * sizeof(double))
    while first < stop:
        memset(sums, 0, job.sum_vectors * sizeof(vec))
        for tile in range(first, min(stop, first + TILES_PER_DRAIN)):
            if job.tape == NULL:
                forward_tile(job, tile, record)
            else:
                record = job.tape + tile * job.record_vectors
            backward_tile(job, tile, record, sums, sums + job.sum_vectors)
        for index in range(job.depth):
            layer = job.layers + index
            drain_dense_gradient(sums + layer.sums, gradient + layer.weights,
                                 layer.n_in, layer.n_out)
        first += TILES_PER_DRAIN


cdef inline bint is_long(const NetworkJob* job) noexcept nogil:
    """Whether a pass takes about a millisecond or more."""
    return job.tiles * job.n_params > 2**19


cdef class Network:
    """The kernels for one architecture. Immutable, so threads may share it."""

    cdef cnp.ndarray layer_memory
    cdef NetworkJob blank  # the fields that depend on the architecture alone

    def __init__(self, widths, activations):
        cdef Py_ssize_t index, depth = len(activations), inputs = 0
        cdef NetworkJob* job = &self.blank
        self.layer_memory = new_vector(depth * sizeof(Layer), cnp.NPY_UINT8)
        cdef Layer* layer = <Layer*>cnp.PyArray_DATA(self.layer_memory)
        job.layers, job.depth, job.widest = layer, depth, max(widths)
        job.record_vectors = widths[0] * TILE_VECTORS
        for index in range(depth):
            layer.n_in, layer.n_out = widths[index], widths[index + 1]
            layer.activation = activations[index]
            layer.weights, layer.sums = job.n_params, job.sum_vectors
            layer.inputs, layer.outputs = inputs, job.record_vectors
            inputs = layer.outputs
            job.n_params += (layer.n_in + 1) * layer.n_out
            job.sum_vectors += gradient_vectors(layer.n_in, layer.n_out)
            job.record_vectors += saved_per_unit(layer.activation) * layer.n_out * TILE_VECTORS
            layer += 1

    cpdef Py_ssize_t tape_size(self, Py_ssize_t rows):
        """The entries that a tape for so many rows needs, with room to align it."""
        return ceil_divide(rows, TILE_ROWS) * self.blank.record_vectors * LANES + 64 // REAL_BYTES

    cdef NetworkJob plan(self, cnp.ndarray theta, cnp.ndarray inputs, cnp.ndarray outputs,
                         cnp.ndarray tape) except *:
        cdef NetworkJob job = self.blank
        cdef Py_ssize_t rows = (<object>inputs).shape[1]
        job.theta = <real*>data_of(theta, REAL, job.n_params)
        job.inputs = matrix_of(inputs, job.layers[0].n_in, rows)
        job.outputs = matrix_of(outputs, job.layers[job.depth - 1].n_out, rows)
        job.tiles = ceil_divide(rows, TILE_ROWS)
        if tape is not None:
            job.tape = <vec*>align_to_cache_line(
                data_of(tape, REAL, max(tape.shape[0], self.tape_size(rows))))
        return job

    cdef cnp.ndarray transpose_weights(self, NetworkJob* job):
        """Sets job.theta_t, and returns the array that holds it."""
        cdef cnp.ndarray memory = new_vector(job.n_params, REAL)
        cdef real* theta_t = <real*>cnp.PyArray_DATA(memory)
        cdef Layer layer
        cdef Py_ssize_t index
        for index in range(job.depth):
            layer = job.layers[index]
            transpose_into(job.theta + layer.weights, layer.n_out, theta_t + layer.weights,
                           layer.n_in, layer.n_in, layer.n_out)
        job.theta_t = theta_t
        return memory

    cpdef forward(self, cnp.ndarray theta, cnp.ndarray inputs, cnp.ndarray out, cnp.ndarray tape,
                  policy):
        """Maps inputs (n_in, rows) to out (n_out, rows), and fills the tape if there is one."""
        cdef NetworkJob job = self.plan(theta, inputs, out, tape)
        _theta_t = self.transpose_weights(&job)
        # A minibatch's few tiles stay on one thread unless the network is huge: on a busy machine,
        # waiting for a second thread costs far more than it could save.
        cdef Py_ssize_t cost = job.n_params + job.record_vectors
        job.blocks = count_blocks(
            job.tiles, max(ceil_divide(4096, cost), min(16, ceil_divide(2**20, cost))))
        run_blocks(forward_block, &job, job.blocks, job.record_vectors, policy, is_long(&job))

    cpdef pull_back(self, cnp.ndarray theta, cnp.ndarray inputs, cnp.ndarray d_out,
                    cnp.ndarray d_inputs, cnp.ndarray tape, policy):
        """Returns d_theta in float64 and fills d_inputs if given. With no tape, recomputes."""
        cdef NetworkJob job = self.plan(theta, inputs, d_out, tape)
        if tape is None:
            _theta_t = self.transpose_weights(&job)
        if d_inputs is not None:
            job.d_inputs = matrix_of(d_inputs, job.inputs.features, job.inputs.rows)
        # A block pays for its own gradient: one drain costs about as much as a tile or two. Only
        # a huge network, which has few tiles to share out, gains by smaller blocks.
        job.blocks = count_blocks(job.tiles, 16)
        if job.n_params >= 2**16:
            job.blocks = max(job.blocks, min(4, count_blocks(job.tiles, 4)))
        while job.blocks > 2 and job.blocks * job.n_params * 8 > MAX_PARTIAL_BYTES:
            job.blocks //= 2
        cdef cnp.ndarray partials = new_matrix(job.blocks, padded(job.n_params), FLOAT64)
        job.partials = <double*>cnp.PyArray_DATA(partials)
        run_blocks(backward_block, &job, job.blocks,
                   job.record_vectors + job.sum_vectors
                   + (2 * job.widest + TILE_ROWS) * TILE_VECTORS, policy, is_long(&job))
        return add_partials(job.partials, 1, job.blocks, job.n_params, policy)[0]
