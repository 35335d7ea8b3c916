# A network's two passes on the direct path: their plans, and how they are shared among threads.
# Needs: arrays, transpose, parallel, dense, activations, tiles.

cdef enum:
    MAX_PARTIAL_BYTES = 64 * 1024 * 1024
    MANY_PARAMS = 32768
    RAGGED = 8  # tiles follow the rows of each draw if that adds at most 1 / RAGGED to them
    LEAST_BLOCK_COST = 32768  # some 10 microseconds, which pays for waking a thread


cdef inline Py_ssize_t tile_cost(const NetworkJob* job) noexcept nogil:
    """The vector operations of a tile's forward pass."""
    return (job.n_params + 12 * job.units) * TILE_VECTORS


cdef inline Py_ssize_t forward_blocks(const NetworkJob* job, Py_ssize_t tiles) noexcept nogil:
    return count_blocks(tiles, ceil_divide(LEAST_BLOCK_COST, tile_cost(job)))


cdef inline bint is_long(const NetworkJob* job) noexcept nogil:
    """Whether a pass takes about a millisecond or more."""
    return job.tiles * tile_cost(job) > 2**23


cdef class Network:
    """The kernels for one architecture, whose first `features` inputs come apart, as x.

    Immutable, so threads may share it.
    """

    cdef cnp.ndarray layer_memory
    cdef NetworkJob blank  # the fields that depend on the architecture alone

    def __init__(self, widths, activations, Py_ssize_t features):
        cdef Py_ssize_t index, depth = len(activations), inputs = 0
        cdef NetworkJob* job = &self.blank
        self.layer_memory = new_vector(depth * sizeof(Layer), cnp.NPY_UINT8)
        cdef Layer* layer = <Layer*>cnp.PyArray_DATA(self.layer_memory)
        widths = (widths[0] - features, *widths[1:])
        job.layers, job.depth, job.widest = layer, depth, max(widths)
        job.units, job.record_vectors = sum(widths[1:]), widths[0] * TILE_VECTORS
        if features:
            job.x_layer = Layer(features, widths[1], 0, 0, features * TILE_VECTORS, 0, IDENTITY)
            job.n_params = features * widths[1]
            job.sum_vectors = gradient_vectors(features, widths[1])
            job.share_vectors = (features + 2 * widths[1]) * TILE_VECTORS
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
        """The entries of a tape for so many rows, with room to align it and for ragged tiles."""
        cdef Py_ssize_t tiles = ceil_divide(rows + rows // RAGGED, TILE_ROWS)
        return tiles * self.blank.record_vectors * LANES + 64 // REAL_BYTES

    cdef NetworkJob plan(self, cnp.ndarray theta, cnp.ndarray inputs, cnp.ndarray x,
                         Py_ssize_t draws, cnp.ndarray outputs, cnp.ndarray tape) except *:
        cdef NetworkJob job = self.blank
        cdef Py_ssize_t total = (<object>inputs).shape[1]
        job.rows, job.draws = total // draws, draws
        job.theta = <real*>data_of(theta, REAL, job.n_params)
        job.inputs = matrix_of(inputs, job.layers[0].n_in, job.rows * draws)
        job.outputs = matrix_of(outputs, job.layers[job.depth - 1].n_out, total)
        if job.x_layer.n_in:
            job.x = matrix_of(x, job.x_layer.n_in, job.rows)
        job.tiles = ceil_divide(job.rows, TILE_ROWS) * draws
        if tape is not None:
            job.tape = <vec*>align_to_cache_line(data_of(tape, REAL, max(
                tape.shape[0], job.tiles * job.record_vectors * LANES + 64 // REAL_BYTES)))
        return job

    cdef cnp.ndarray transpose_weights(self, NetworkJob* job):
        """Sets job.theta_t, and returns the array that holds it."""
        cdef cnp.ndarray memory = new_vector(job.n_params, REAL)
        cdef real* theta_t = <real*>cnp.PyArray_DATA(memory)
        cdef Layer layer
        cdef Py_ssize_t index
        for index in range(job.depth + 1):
            layer = job.layers[index] if index < job.depth else job.x_layer
            transpose_into(job.theta + layer.weights, layer.n_out, theta_t + layer.weights,
                           layer.n_in, layer.n_in, layer.n_out)
        job.theta_t = theta_t
        return memory

    cpdef forward(self, cnp.ndarray theta, cnp.ndarray inputs, cnp.ndarray x, Py_ssize_t draws,
                  cnp.ndarray out, cnp.ndarray tape, policy):
        """Maps inputs (n_in, draws * n) and x (features, n) to out, and fills a given tape."""
        cdef NetworkJob job = self.plan(theta, inputs, x, draws, out, tape)
        _theta_t = self.transpose_weights(&job)
        job.blocks = forward_blocks(&job, job.tiles)
        if x is not None:  # each block works out x's share anew
            job.blocks = min(job.blocks, max(2, count_blocks(job.tiles, draws)))
        run_blocks(forward_block, &job, job.blocks, job.record_vectors + job.share_vectors, policy,
                   is_long(&job))

    cpdef pull_back(self, cnp.ndarray theta, cnp.ndarray inputs, cnp.ndarray x, Py_ssize_t draws,
                    cnp.ndarray d_out, cnp.ndarray d_inputs, cnp.ndarray tape, policy):
        """Returns d_theta in float64 and fills d_inputs if given. With no tape, recomputes."""
        cdef NetworkJob job = self.plan(theta, inputs, x, draws, d_out, tape)
        if tape is None:
            _theta_t = self.transpose_weights(&job)
        if d_inputs is not None:
            job.d_inputs = matrix_of(d_inputs, job.inputs.features, job.inputs.rows)
        # A block pays for its own gradient, about as much as for two tiles. So only few are small.
        job.blocks = max(count_blocks(job.tiles, 32), min(4, count_blocks(job.tiles, 8)),
                         min(2, count_blocks(job.tiles, 2)))
        job.blocks = min(job.blocks, forward_blocks(&job, job.tiles))
        while job.blocks > 2 and job.blocks * job.n_params * 8 > MAX_PARTIAL_BYTES:
            job.blocks //= 2
        if job.n_params > MANY_PARAMS and job.tiles <= job.blocks * TILES_PER_DRAIN:
            return self.pull_few_tiles_back(job, policy)
        cdef cnp.ndarray partials = new_matrix(job.blocks, padded(job.n_params), FLOAT64)
        job.partials = <double*>cnp.PyArray_DATA(partials)
        run_blocks(backward_block, &job, job.blocks, job.sum_vectors + backward_vectors(&job),
                   policy, is_long(&job))
        return add_partials(job.partials, 1, job.blocks, job.n_params, policy)[0]

    cdef cnp.ndarray pull_few_tiles_back(self, NetworkJob job, policy):
        """The same sums, without a float64 copy for each block, which would not fit the cache."""
        cdef cnp.ndarray sums = new_vector((job.blocks * job.sum_vectors + 4) * LANES, REAL)
        cdef cnp.ndarray gradient = cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&job.n_params, FLOAT64, 0)
        job.kept_sums, job.partials = <vec*>align_to_cache_line(sums.data), <double*>gradient.data
        job.parts = count_blocks(job.n_params, MANY_PARAMS // 2)
        run_blocks(short_backward_block, &job, job.blocks, backward_vectors(&job), policy,
                   is_long(&job))
        run_blocks(drain_part, &job, job.parts, 0, policy)
        return gradient
