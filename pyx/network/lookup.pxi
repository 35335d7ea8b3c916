# Reading draws from a table of polynomials, and the adjoint of that.
#
# Entry e holds the coefficients, in t from -1/2 to 1/2, for inputs (origin + e + 1/2 + t) step.
# The step is a power of two, so t is exact. An entry that must not be used holds NaN, as do the
# first and the last, which take all inputs off the grid. The draws that meet one are strays.
# Needs: arrays, parallel, tiles.

cdef enum:
    STENCIL = REAL_BYTES  # the nodes that a polynomial goes through: 4 in float32, 8 in float64


cdef struct LookupJob:
    Py_ssize_t origin, entries, n_out
    Py_ssize_t rows, draws, blocks  # a block takes all the draws of some rows, as a loss's does
    real per_step
    const real* inputs  # (draws, rows)
    const real* table  # (n_out, entries, STENCIL)
    real* outputs  # (n_out, draws, rows); d_out on the way back
    Py_ssize_t* strays  # each block lists its own from (its first row) * draws on
    Py_ssize_t* stray_counts  # (blocks,)
    double* partials  # of the moments sum d_out t^k, laid out like the table


cdef struct Axis:
    vec per_step, lowest, highest  # the limits are the middles of the first and the last entry
    int32_t origin


cdef inline Axis axis_of(const LookupJob* job) noexcept nogil:
    return Axis(splat(job.per_step), splat(job.origin + 0.5),
                splat(job.origin + job.entries - 0.5), job.origin)


cdef inline void locate_tile(Axis axis, const real* inputs, Py_ssize_t count, vec* t,
                             int32_t* offsets) noexcept nogil:
    cdef vec[TILE_VECTORS] wholes
    cdef vec steps, half = splat(0.5)
    cdef Py_ssize_t v, row
    for v in range(TILE_VECTORS):
        steps = load(inputs + min(count, v * LANES), max(0, count - v * LANES)) * axis.per_step
        steps = at_most(where_positive(steps - axis.lowest, steps, axis.lowest), axis.highest)
        wholes[v] = (steps - half + splat(ROUNDER)) - splat(ROUNDER)
        t[v] = steps - wholes[v] - half
    for row in range(TILE_ROWS):
        offsets[row] = (<int32_t>(<real*>wholes)[row] - axis.origin) * STENCIL


cdef inline bint read_polynomials(const real* table, const int32_t* offsets, const vec* t,
                                  real* out, Py_ssize_t count) noexcept nogil:
    """Returns whether any of the tile's values may be NaN."""
    cdef vec[STENCIL] terms
    cdef vec value, probe = splat(0)
    cdef Py_ssize_t k, v
    for v in range(ceil_divide(count, LANES)):
        for k in range(STENCIL // 4):
            gather_quads(table + 4 * k, offsets + v * LANES, terms + 4 * k)
        value = terms[STENCIL - 1]
        for k in range(STENCIL - 2, -1, -1):
            value = value * t[v] + terms[k]
        probe += value
        store(out + v * LANES, value, count - v * LANES)
    return has_nan(probe)


cdef inline Py_ssize_t look_up_tile(const LookupJob* job, Axis axis, Py_ssize_t first,
                                    Py_ssize_t count, Py_ssize_t* strays) noexcept nogil:
    """Lists the tile's strays, and returns their number."""
    cdef vec[TILE_VECTORS] t
    cdef int32_t[TILE_ROWS] offsets
    cdef real* out = job.outputs + first
    cdef bint has_strays = False
    cdef Py_ssize_t o, row, found = 0
    locate_tile(axis, job.inputs + first, count, t, offsets)
    for o in range(job.n_out):
        has_strays = read_polynomials(job.table + o * job.entries * STENCIL, offsets, t,
                                      out + o * job.draws * job.rows, count)
    for row in range(count if has_strays else 0):
        strays[found] = first + row
        found += isnan(out[row]) != 0
    return found


cdef inline Span block_rows(const LookupJob* job, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t tiles = ceil_divide(job.rows, TILE_ROWS)
    cdef Py_ssize_t first = block_start(block, job.blocks, tiles) * TILE_ROWS
    return Span(first, min(job.rows, block_start(block + 1, job.blocks, tiles) * TILE_ROWS) - first)


cdef void look_up_block(const void* data, Py_ssize_t block, vec* _scratch) noexcept nogil:
    cdef const LookupJob* job = <const LookupJob*>data
    cdef Span span = block_rows(job, block)
    cdef Axis axis = axis_of(job)
    cdef Py_ssize_t* strays = job.strays + span.first * job.draws
    cdef Py_ssize_t k, tile, first, found = 0, whole_tiles = span.count // TILE_ROWS
    for k in range(job.draws):
        first = k * job.rows + span.first
        for tile in range(whole_tiles):
            found += look_up_tile(job, axis, first + tile * TILE_ROWS, TILE_ROWS, strays + found)
        if span.count % TILE_ROWS:
            found += look_up_tile(job, axis, first + whole_tiles * TILE_ROWS,
                                  span.count % TILE_ROWS, strays + found)
    job.stray_counts[block] = found


cdef inline void spread_tile(const LookupJob* job, Axis axis, Py_ssize_t first, Py_ssize_t count,
                             double* moments) noexcept nogil:
    cdef vec[TILE_VECTORS] t
    cdef vec[STENCIL] terms
    cdef int32_t[TILE_ROWS] offsets
    cdef const real* d_out = job.outputs + first
    cdef Py_ssize_t _o, k, v
    locate_tile(axis, job.inputs + first, count, t, offsets)
    for _o in range(job.n_out):
        for v in range(ceil_divide(count, LANES)):
            terms[0] = load(d_out + v * LANES, count - v * LANES)
            for k in range(1, STENCIL):
                terms[k] = terms[k - 1] * t[v]
            for k in range(STENCIL // 4):
                scatter_quads(moments + 4 * k, offsets + v * LANES, terms + 4 * k)
        moments += job.entries * STENCIL
        d_out += job.draws * job.rows


cdef void spread_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    """The sums are made in scratch, where no entry straddles two cache lines."""
    cdef const LookupJob* job = <const LookupJob*>data
    cdef Span span = block_rows(job, block)
    cdef Axis axis = axis_of(job)
    cdef Py_ssize_t k, tile, first, size = job.n_out * job.entries * STENCIL
    cdef Py_ssize_t whole_tiles = span.count // TILE_ROWS
    cdef double* moments = <double*>scratch
    memset(moments, 0, size * sizeof(double))
    for k in range(job.draws):
        first = k * job.rows + span.first
        for tile in range(whole_tiles):
            spread_tile(job, axis, first + tile * TILE_ROWS, TILE_ROWS, moments)
        if span.count % TILE_ROWS:
            spread_tile(job, axis, first + whole_tiles * TILE_ROWS, span.count % TILE_ROWS, moments)
    memcpy(job.partials + block * padded(size), moments, size * sizeof(double))
