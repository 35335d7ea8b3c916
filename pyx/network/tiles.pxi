# The network, one tile of rows at a time through all its layers. A tile's record is its inputs
# followed by what each layer saves; a tape is the records of all tiles.
#
# The inputs may be K draws for each of n rows, with the draws the outer axis. Then K tiles in turn
# have the same rows, and x's share of the first layer is worked out once for them all.
# Needs: arrays, parallel, dense, activations.

cdef enum:
    TILES_PER_DRAIN = 512 // TILE_VECTORS  # float32 sums move to float64 this often


cdef struct Layer:
    Py_ssize_t n_in, n_out
    Py_ssize_t weights  # offset in theta; the bias follows
    Py_ssize_t inputs, outputs  # offsets in a record, in vectors
    Py_ssize_t sums  # offset in the running gradient sums, in vectors
    int activation


cdef struct NetworkJob:
    const Layer* layers  # the first has the weights of the noise alone
    Layer x_layer  # the rest of the first, with offsets in a Share; all 0 if there is no x
    Py_ssize_t depth, n_params, units, record_vectors, share_vectors, sum_vectors, widest
    Py_ssize_t rows, draws, tiles, blocks
    const real* theta
    const real* theta_t  # theta with each weight matrix transposed
    vec* tape  # or NULL
    Matrix x, inputs, outputs, d_inputs  # outputs holds d_out on the way back
    double* partials  # a gradient for each block; or one for all, if the blocks keep their sums
    vec* kept_sums  # (blocks, sum_vectors), or NULL
    Py_ssize_t parts  # in which those are added up


cdef struct Span:
    Py_ssize_t first, count


cdef inline Span rows_of(const NetworkJob* job, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t first = tile // job.draws * TILE_ROWS
    return Span(first, min(TILE_ROWS, job.rows - first))


cdef inline Span draws_of(const NetworkJob* job, Py_ssize_t tile) noexcept nogil:
    cdef Span span = rows_of(job, tile)
    span.first += tile % job.draws * job.rows
    return span


cdef void read_tile(const Matrix* source, Span span, vec* target) noexcept nogil:
    """Rows past the last are 0."""
    cdef Py_ssize_t f, row
    cdef const real* entries
    if span.count < TILE_ROWS:
        memset(target, 0, source.features * FEATURE_BYTES)
    for f in range(source.features):
        entries = source.data + f * source.feature_step + span.first * source.row_step
        if source.row_step == 1 and span.count == TILE_ROWS:
            for row in range(TILE_VECTORS):
                target[row] = (<const vec*>entries)[row]
        else:
            for row in range(span.count):
                (<real*>target)[row] = entries[row * source.row_step]
        target += TILE_VECTORS


cdef void write_tile(const vec* source, const Matrix* target, Span span) noexcept nogil:
    cdef Py_ssize_t f, row
    cdef real* entries
    for f in range(target.features):
        entries = target.data + f * target.feature_step + span.first * target.row_step
        if target.row_step == 1 and span.count == TILE_ROWS:
            for row in range(TILE_VECTORS):
                (<vec*>entries)[row] = source[row]
        else:
            for row in range(span.count):
                entries[row * target.row_step] = (<const real*>source)[row]
        source += TILE_VECTORS


cdef inline void fetch_tile(const Matrix* matrix, Span span) noexcept nogil:
    """The processor does not foresee the jump from one draw's tile to the next's."""
    cdef Py_ssize_t f
    cdef uintptr_t ahead
    if matrix.row_step == 1:
        for f in range(matrix.features):
            ahead = <uintptr_t>matrix.data + REAL_BYTES * (f * matrix.feature_step + span.first)
            fetch_features(&ahead, 1)


cdef struct Lookahead:
    # Who prefetches the next tile's record: whichever loops take most of the time. 0 means not.
    uintptr_t in_products  # its address, as a number since it may lie past the tape's end
    Py_ssize_t in_sweeps  # its distance


cdef inline Lookahead lookahead(const NetworkJob* job, const vec* record) noexcept nogil:
    cdef Py_ssize_t size = job.record_vectors * sizeof(vec)
    if job.tape == NULL or size > 262144:  # which would push the tile in hand out of the cache
        return Lookahead(0, 0)
    if job.n_params < 24 * job.units:
        return Lookahead(0, size)
    return Lookahead(<uintptr_t>record + size, 0)


cdef struct Share:
    # Scratch for x's part of the first layer, for one tile of rows.
    vec* x
    vec* values  # with the bias
    vec* d_values  # summed over the draws


cdef inline Share share_at(const NetworkJob* job, vec* scratch) noexcept nogil:
    cdef vec* values = scratch + job.x_layer.outputs
    return Share(scratch, values, values + job.x_layer.n_out * TILE_VECTORS)


cdef void begin_share(const NetworkJob* job, Py_ssize_t tile, Share share,
                      bint forward) noexcept nogil:
    cdef const Layer* layer = &job.x_layer
    cdef uintptr_t ahead = 0
    read_tile(&job.x, rows_of(job, tile), share.x)
    memset(share.d_values, 0, layer.n_out * FEATURE_BYTES)
    if forward:
        dense_forward(job.theta_t, job.theta + (layer.n_in + job.layers[0].n_in) * layer.n_out,
                      share.x, share.values, layer.n_in, layer.n_out, &ahead)


cdef void forward_tile(const NetworkJob* job, Py_ssize_t tile, vec* record,
                       Share share) noexcept nogil:
    cdef const Layer* layer
    cdef Lookahead fetch = lookahead(job, record)
    cdef uintptr_t ahead = fetch.in_products
    cdef SingleInput own
    cdef Py_ssize_t index
    read_tile(&job.inputs, draws_of(job, tile), record)
    fetch_tile(&job.inputs, draws_of(job, tile + 1))
    for index in range(job.depth):
        layer = job.layers + index
        own = SingleInput(NULL, job.theta + layer.weights, NULL)
        if index == 0 and job.x_layer.n_in:
            tile_product(job.theta_t + layer.weights, NULL, share.values, record,
                         record + layer.outputs, layer.n_out, layer.n_in, &ahead)
        elif layer.n_in == 1:
            own.inputs = record + layer.inputs
            ahead += (ahead != 0) * layer.n_out * FEATURE_BYTES
        else:
            dense_forward(job.theta_t + layer.weights, own.weights + layer.n_in * layer.n_out,
                          record + layer.inputs, record + layer.outputs, layer.n_in, layer.n_out,
                          &ahead)
        activate(layer.activation, record + layer.outputs, layer.n_out, own, fetch.in_sweeps)


cdef void backward_tile(const NetworkJob* job, Py_ssize_t tile, const vec* record, Share share,
                        vec* sums, vec* panel) noexcept nogil:
    """panel is scratch, followed by room for two of the widest layer and LANES features more."""
    cdef vec* d_out = panel + TILE_ROWS * TILE_VECTORS
    cdef vec* d_in = d_out + job.widest * TILE_VECTORS
    cdef Lookahead fetch = lookahead(job, record)
    cdef uintptr_t ahead = fetch.in_products
    cdef SingleOutput above = SingleOutput(NULL, NULL, NULL)
    cdef const Layer* layer
    cdef vec* d_weights
    cdef SingleInput own
    cdef bint is_last
    cdef Py_ssize_t index, v
    read_tile(&job.outputs, draws_of(job, tile), d_out)
    fetch_tile(&job.outputs, draws_of(job, tile + 1))
    for index in range(job.depth - 1, -1, -1):
        layer = job.layers + index
        d_weights = sums + layer.sums + layer.n_out
        is_last = index == 0 and job.d_inputs.data == NULL
        own = SingleInput(NULL, NULL, d_weights)
        if is_last and layer.n_in == 1 and not job.x_layer.n_in:
            own.inputs = record
        activate_backward(layer.activation, record + layer.outputs, d_out, sums + layer.sums,
                          layer.n_out, above, own, fetch.in_sweeps)
        if layer.n_out == 1 and index > 0:
            above = SingleOutput(job.theta + layer.weights, d_out, d_weights)
        else:
            above.weights = NULL
            if own.inputs == NULL:
                add_weight_gradient(record + layer.inputs, d_out, d_weights, panel,
                                    layer.n_in, layer.n_out, &ahead)
            if is_last:
                for v in range(job.x_layer.n_out * TILE_VECTORS):
                    share.d_values[v] += d_out[v]
                return
            dense_backward(job.theta + layer.weights, d_out, d_in, layer.n_in, layer.n_out, &ahead)
        d_out, d_in = d_in, d_out
    write_tile(d_out, &job.d_inputs, draws_of(job, tile))


cdef void forward_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const NetworkJob* job = <const NetworkJob*>data
    cdef Share share = share_at(job, scratch + job.record_vectors)
    cdef vec* record
    cdef Py_ssize_t tile, first = block_start(block, job.blocks, job.tiles)
    for tile in range(first, block_start(block + 1, job.blocks, job.tiles)):
        if job.x_layer.n_in and (tile == first or tile % job.draws == 0):
            begin_share(job, tile, share, True)
        record = scratch if job.tape == NULL else job.tape + tile * job.record_vectors
        forward_tile(job, tile, record, share)
        write_tile(record + job.layers[job.depth - 1].outputs, &job.outputs, draws_of(job, tile))


cdef void add_tiles(const NetworkJob* job, Py_ssize_t first, Py_ssize_t stop, vec* sums,
                    vec* scratch) noexcept nogil:
    cdef const Layer* layer = &job.x_layer
    cdef Share share = share_at(job, scratch + job.record_vectors)
    cdef vec* panel = scratch + job.record_vectors + job.share_vectors
    cdef vec* record = scratch
    cdef uintptr_t ahead = 0
    cdef Py_ssize_t tile
    for tile in range(first, stop):
        if layer.n_in and (tile == first or tile % job.draws == 0):
            begin_share(job, tile, share, job.tape == NULL)
        if job.tape == NULL:
            forward_tile(job, tile, record, share)
        else:
            record = job.tape + tile * job.record_vectors
        backward_tile(job, tile, record, share, sums, panel)
        if layer.n_in and (tile + 1 == stop or (tile + 1) % job.draws == 0):
            add_weight_gradient(share.x, share.d_values, sums + layer.sums + layer.n_out, panel,
                                layer.n_in, layer.n_out, &ahead)


cdef inline Py_ssize_t backward_vectors(const NetworkJob* job) noexcept nogil:
    return job.record_vectors + job.share_vectors + (
        TILE_ROWS + 2 * job.widest + LANES) * TILE_VECTORS


cdef void drain_gradient(const NetworkJob* job, const vec* sums, double* gradient, Py_ssize_t part,
                         Py_ssize_t parts) noexcept nogil:
    cdef const Layer* layer
    cdef Py_ssize_t index
    for index in range(job.depth):
        layer = job.layers + index
        drain_dense_gradient(sums + layer.sums, gradient + layer.weights, layer.n_in, layer.n_out,
                             part, parts, True)
    layer = &job.x_layer  # whose bias is the first layer's
    drain_dense_gradient(sums, gradient, layer.n_in, layer.n_out, part, parts, False)


cdef void backward_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const NetworkJob* job = <const NetworkJob*>data
    cdef double* gradient = job.partials + block * padded(job.n_params)
    cdef Py_ssize_t first = block_start(block, job.blocks, job.tiles)
    cdef Py_ssize_t stop = block_start(block + 1, job.blocks, job.tiles)
    memset(gradient, 0, job.n_params * sizeof(double))
    while first < stop:
        memset(scratch, 0, job.sum_vectors * sizeof(vec))
        add_tiles(job, first, min(stop, first + TILES_PER_DRAIN), scratch,
                  scratch + job.sum_vectors)
        drain_gradient(job, scratch, gradient, 0, 1)
        first += TILES_PER_DRAIN


cdef void short_backward_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    """With too few tiles to need a drain, a block leaves its sums for drain_part."""
    cdef const NetworkJob* job = <const NetworkJob*>data
    cdef vec* sums = job.kept_sums + block * job.sum_vectors
    memset(sums, 0, job.sum_vectors * sizeof(vec))
    add_tiles(job, block_start(block, job.blocks, job.tiles),
              block_start(block + 1, job.blocks, job.tiles), sums, scratch)


cdef void drain_part(const void* data, Py_ssize_t part, vec* _scratch) noexcept nogil:
    cdef const NetworkJob* job = <const NetworkJob*>data
    cdef Py_ssize_t block
    for block in range(job.blocks):
        drain_gradient(job, job.kept_sums + block * job.sum_vectors, job.partials, part, job.parts)
