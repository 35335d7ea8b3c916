# Frozen noise of one column, sorted once. The draws in a table's cell are then a run, which shares
# its coefficients: reading it needs no gather, and its adjoint no scatter.
#
# The rows are cut into pieces of whole groups, which fit the cache, and each is sorted on its own.
# Needs: arrays, parallel, lookup, comparisons.

cdef enum:
    PIECE_DRAWS = 12288  # about; a piece has at most three times as many, which 16 bits can count
    MOST_SORTED_DRAWS = PIECE_DRAWS // GROUP_ROWS  # for each row: a group must be a piece or less
    MOST_SORTED_NODES = 3072  # with more, the runs are too short to pay


cdef struct Pieces:
    Py_ssize_t count, rows, draws
    Py_ssize_t spare  # a place past any piece's draws, for the rows that fill up the last group
    const real* inputs  # each piece's in turn, sorted, and a vector more
    const uint16_t* places  # (groups, draws, GROUP_ROWS): among their piece's inputs
    const uint16_t* sources  # the inverse, laid out like the inputs


cdef inline Py_ssize_t first_row(const Pieces* pieces, Py_ssize_t piece) noexcept nogil:
    cdef Py_ssize_t groups = ceil_divide(pieces.rows, GROUP_ROWS)
    return min(pieces.rows, GROUP_ROWS * block_start(piece, pieces.count, groups))


cdef class SortedDraws:
    """For noise (draws * rows,). Threads may share it."""

    cdef Pieces pieces
    cdef cnp.ndarray inputs, places, sources
    cdef dict runs_by_step

    def __init__(self, cnp.ndarray noise not None, Py_ssize_t draws):
        cdef Pieces* pieces = &self.pieces
        cdef Py_ssize_t piece, rows = cnp.PyArray_SIZE(noise) // draws
        cdef Py_ssize_t groups = ceil_divide(rows, GROUP_ROWS)
        cdef Py_ssize_t each = max(1, PIECE_DRAWS // (GROUP_ROWS * draws))
        pieces.rows, pieces.draws, pieces.count = rows, draws, count_blocks(groups, each)
        pieces.count *= max(1, groups // (each * pieces.count))
        pieces.count = max(pieces.count, min(2, count_blocks(groups, ceil_divide(each, 3))))
        pieces.spare = ceil_divide(groups, pieces.count) * GROUP_ROWS * draws + LANES
        self.inputs, self.runs_by_step = new_vector(rows * draws + LANES, REAL), {}
        self.places = new_vector(groups * draws * GROUP_ROWS, cnp.NPY_UINT16)
        self.sources = new_vector(rows * draws, cnp.NPY_UINT16)
        self.inputs.fill(0)
        self.places.fill(pieces.spare)
        pieces.inputs, pieces.places = <real*>self.inputs.data, <uint16_t*>self.places.data
        pieces.sources = <uint16_t*>self.sources.data
        for piece in range(pieces.count):
            self.sort(noise.reshape(draws, rows), first_row(pieces, piece),
                      first_row(pieces, piece + 1))

    cdef int sort(self, cnp.ndarray noise, Py_ssize_t first, Py_ssize_t stop) except -1:
        cdef cnp.ndarray values = noise[:, first:stop].ravel(), order = values.argsort()
        cdef uint16_t* places = <uint16_t*>self.places.data + first * self.pieces.draws
        cdef uint16_t* sources = <uint16_t*>self.sources.data + first * self.pieces.draws
        cdef real* inputs = <real*>self.inputs.data + first * self.pieces.draws
        cdef uint32_t k, row, width = stop - first
        cdef Py_ssize_t j, source
        for j in range(order.shape[0]):
            source = (<Py_ssize_t*>order.data)[j]
            inputs[j] = (<real*>values.data)[source]
            k, row = <uint32_t>source // width, <uint32_t>source % width
            sources[j] = (row // GROUP_ROWS * self.pieces.draws + k) * GROUP_ROWS + row % GROUP_ROWS
            places[sources[j]] = j
        return 0

    cdef cnp.ndarray runs(self, const LookupJob* grid):
        """(pieces, entries + 1): where each entry's draws start. A grid is known by its step."""
        if grid.per_step in self.runs_by_step:
            return self.runs_by_step[grid.per_step]
        cdef const Pieces* pieces = &self.pieces
        cdef cnp.ndarray runs = new_matrix(pieces.count, grid.entries + 1, cnp.NPY_UINT16)
        cdef uint16_t* starts = <uint16_t*>runs.data
        cdef const real* inputs = pieces.inputs
        cdef Py_ssize_t piece, entry, j, count
        for piece in range(pieces.count):
            count = (first_row(pieces, piece + 1) - first_row(pieces, piece)) * pieces.draws
            starts[0], starts[grid.entries], j = 0, count, 0
            for entry in range(1, grid.entries):
                while j < count and inputs[j] * grid.per_step < grid.origin + entry:
                    j += 1
                starts[entry] = j
            starts += grid.entries + 1
            inputs += count
        return self.runs_by_step.setdefault(grid.per_step, runs)


cdef inline void take(const real* values, const uint16_t* at, real* out,
                      Py_ssize_t count) noexcept nogil:
    """out[j] = values[at[j]]. Reading at random is quicker than writing so, or a vector gather."""
    cdef real[4] four
    cdef Py_ssize_t j, i
    for j in range(count // 4):
        for i in range(4):
            four[i] = values[at[4 * j + i]]
        memcpy(out + 4 * j, four, sizeof(four))
    for j in range(count - count % 4, count):
        out[j] = values[at[j]]


cdef inline void read_run(const real* entry, vec per_step, vec middle, vec scale, vec centre,
                          const real* inputs, real* out, Py_ssize_t count) noexcept nogil:
    """centre + scale * the entry's polynomial. It writes on to the end of a vector."""
    cdef vec[STENCIL] terms
    cdef vec t, value
    cdef Py_ssize_t k, v
    for k in range(STENCIL):
        terms[k] = splat(entry[k])
    for v in range(ceil_divide(count, LANES)):
        t, value = (<const vec*>inputs)[v] * per_step - middle, terms[STENCIL - 1]
        for k in range(STENCIL - 2, -1, -1):
            value = value * t + terms[k]
        (<vec*>out)[v] = value * scale + centre


cdef inline void add_powers(vec* sums, vec term, vec t) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(STENCIL):
        sums[k] += term
        term *= t


cdef inline void spread_run(double* moments, vec per_step, vec middle, vec lanes,
                            const real* inputs, const real* d_out, Py_ssize_t count) noexcept nogil:
    """moments[k] += sum d_out t^k. `lanes` is 0, 1, 2, ... It reads on to the end of a vector."""
    cdef vec[STENCIL] sums
    cdef vec zero = splat(0)
    cdef Py_ssize_t k, v, whole = (count - 1) // LANES
    cdef vec left = splat(count - whole * LANES) - lanes
    for k in range(STENCIL):
        sums[k] = zero
    add_powers(sums, where_positive(left, (<const vec*>d_out)[whole], zero),
               where_positive(left, (<const vec*>inputs)[whole] * per_step - middle, zero))
    for v in range(whole):
        add_powers(sums, (<const vec*>d_out)[v], (<const vec*>inputs)[v] * per_step - middle)
    for k in range(STENCIL // 4):
        add_lane_sums(moments + 4 * k, sums + 4 * k)
