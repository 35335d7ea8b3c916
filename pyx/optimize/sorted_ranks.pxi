# The table's look-up fused with the comparisons, on sorted draws. Each pass is one parallel loop,
# the samples and their gradient never leave the cache, and the sigmoids are kept between the two.
# Needs: arrays, parallel, vector_math, lookup, table, comparisons, sorted_draws.

cdef struct SortedJob:
    Pieces pieces
    LookupJob grid
    ComparisonJob comparisons
    Py_ssize_t blocks
    real scale, centre  # the outputs' units
    const uint16_t* runs
    const Py_ssize_t* first_strays  # (pieces,)
    real* strays  # their outputs; on the way back, the gradient in those
    vec* odds  # each group's, or NULL if there is no way back


cdef struct Piece:
    Py_ssize_t first, stop  # rows
    const real* inputs
    const uint16_t* starts  # of its runs
    real* strays


cdef inline Piece piece_of(const SortedJob* job, Py_ssize_t piece) noexcept nogil:
    cdef Py_ssize_t first = first_row(&job.pieces, piece)
    return Piece(first, first_row(&job.pieces, piece + 1),
                 job.pieces.inputs + first * job.pieces.draws,
                 job.runs + piece * (job.grid.entries + 1), job.strays + job.first_strays[piece])


cdef void read_piece(const SortedJob* job, Piece piece, real* out) noexcept nogil:
    cdef vec per_step = splat(job.grid.per_step), middle = splat(job.grid.origin - 0.5)
    cdef vec scale = splat(job.scale), centre = splat(job.centre)
    cdef const real* table = job.grid.table
    cdef Py_ssize_t entry, j, start, count
    for entry in range(job.grid.entries):
        start, count = piece.starts[entry], piece.starts[entry + 1] - piece.starts[entry]
        middle += splat(1)
        if isnan(table[entry * STENCIL]):
            for j in range(count):
                out[start + j] = piece.strays[j] * job.scale + job.centre
            piece.strays += count
        else:
            read_run(table + entry * STENCIL, per_step, middle, scale, centre,
                     piece.inputs + start, out + start, count)
    out[job.pieces.spare] = 0


cdef void spread_piece(const SortedJob* job, Piece piece, const real* d_out,
                       double* moments) noexcept nogil:
    cdef vec per_step = splat(job.grid.per_step), middle = splat(job.grid.origin - 0.5), lanes
    cdef Py_ssize_t entry, start, count
    for entry in range(LANES):
        (<real*>&lanes)[entry] = entry
    for entry in range(job.grid.entries):
        start, count = piece.starts[entry], piece.starts[entry + 1] - piece.starts[entry]
        middle += splat(1)
        if not count:
            continue
        if isnan(job.grid.table[entry * STENCIL]):
            memcpy(piece.strays, d_out + start, count * REAL_BYTES)
            piece.strays += count
        else:
            spread_run(moments + entry * STENCIL, per_step, middle, lanes, piece.inputs + start,
                       d_out + start, count)


cdef inline Py_ssize_t piece_vectors(const Pieces* pieces) noexcept nogil:
    return pieces.spare // LANES + 1


cdef void sorted_count_block(const void* data, Py_ssize_t block, vec* counts) noexcept nogil:
    cdef const SortedJob* job = <const SortedJob*>data
    cdef const ComparisonJob* own = &job.comparisons
    cdef Py_ssize_t index, g, bins = own.draws + 1, size = own.draws * GROUP_ROWS
    cdef vec* values = counts + bins
    cdef vec* samples = values + piece_vectors(&job.pieces)
    cdef vec* scratch = samples + piece_vectors(&job.pieces)
    cdef double* totals = own.partials + block * padded(bins)
    cdef Piece piece
    cdef Group group
    memset(totals, 0, bins * sizeof(double))
    memset(counts, 0, bins * sizeof(vec))
    for index in range(block_start(block, job.blocks, job.pieces.count),
                       block_start(block + 1, job.blocks, job.pieces.count)):
        piece = piece_of(job, index)
        read_piece(job, piece, <real*>values)
        for g in range(piece.first // GROUP_ROWS, ceil_divide(piece.stop, GROUP_ROWS)):
            take(<real*>values, job.pieces.places + g * size, <real*>samples, size)
            group = group_at(own, g * GROUP_VECTORS, ceil_divide(own.rows, LANES), scratch)
            if job.odds != NULL:
                group.odds = <Odds*>(job.odds + g * odds_vectors(own.draws))
            compare(own, group, g * GROUP_ROWS, <real*>samples, GROUP_ROWS)
            own.count(group, own.width, counts)
            if g % GROUPS_PER_DRAIN == GROUPS_PER_DRAIN - 1:
                drain_counts(counts, totals, bins)
    drain_counts(counts, totals, bins)


cdef void sorted_backward_block(const void* data, Py_ssize_t block, vec* d_counts) noexcept nogil:
    cdef const SortedJob* job = <const SortedJob*>data
    cdef const ComparisonJob* own = &job.comparisons
    cdef Py_ssize_t index, g, bins = own.draws + 1, size = own.draws * GROUP_ROWS
    cdef vec* d_values = d_counts + bins
    cdef vec* d_samples = d_values + piece_vectors(&job.pieces)
    cdef vec* scratch = d_samples + piece_vectors(&job.pieces)
    cdef double* moments = job.grid.partials + block * padded(job.grid.entries * STENCIL)
    cdef Piece piece
    cdef Group group
    memset(moments, 0, job.grid.entries * STENCIL * sizeof(double))
    for index in range(bins):
        d_counts[index] = splat(own.d_counts[index])
    for index in range(block_start(block, job.blocks, job.pieces.count),
                       block_start(block + 1, job.blocks, job.pieces.count)):
        piece = piece_of(job, index)
        for g in range(piece.first // GROUP_ROWS, ceil_divide(piece.stop, GROUP_ROWS)):
            group = group_at(own, g * GROUP_VECTORS, ceil_divide(own.rows, LANES), scratch)
            group.odds = <Odds*>(job.odds + g * odds_vectors(own.draws))
            own.count_backward(group, own.width, d_counts)
            write_slopes(group, -own.sharpness * job.scale,
                         <real*>d_samples + g * size - piece.first * own.draws, GROUP_ROWS)
        take(<real*>d_samples, job.pieces.sources + piece.first * own.draws, <real*>d_values,
             (piece.stop - piece.first) * own.draws)
        spread_piece(job, piece, <real*>d_values, moments)


cdef class SortedPass:
    """One evaluation, for a table of one output whose grid has been found."""

    cdef SortedJob job
    cdef Table table
    cdef list arrays  # that the job points into

    def __init__(self, Table table not None, SortedDraws draws not None,
                 Comparisons comparisons not None, double scale, double centre):
        cdef SortedJob* job = &self.job
        self.table, self.arrays = table, [draws, comparisons, table.tabulate()]
        job.pieces, job.grid, job.comparisons = draws.pieces, table.job, comparisons.blank
        job.scale, job.centre, job.runs = scale, centre, <uint16_t*>draws.runs(&job.grid).data
        job.blocks = count_blocks(job.pieces.count, 1)
        self.list_strays()
        job.strays = <real*>self.hold(table.stray_outputs())

    cdef void* hold(self, cnp.ndarray array) except? NULL:
        self.arrays.append(array)
        return array.data

    cdef int list_strays(self) except -1:
        """Sets the table's points, and where each piece's are among them."""
        cdef SortedJob* job = &self.job
        cdef Py_ssize_t index, j, count, found = 0, failed = 0
        cdef Py_ssize_t* firsts = <Py_ssize_t*>self.hold(
            new_vector(job.pieces.count + job.grid.entries, cnp.NPY_INTP))
        cdef Py_ssize_t* entries = firsts + job.pieces.count
        cdef const uint16_t* starts
        for j in range(job.grid.entries):
            entries[failed] = j
            failed += isnan(job.grid.table[j * STENCIL]) != 0
        for index in range(job.pieces.count):
            firsts[index], starts = found, job.runs + index * (job.grid.entries + 1)
            for j in range(failed):
                found += starts[entries[j] + 1] - starts[entries[j]]
        job.first_strays, job.strays = firsts, self.table.make_points(found)
        cdef Piece piece
        for index in range(job.pieces.count):
            piece = piece_of(job, index)
            for j in range(failed):
                count = piece.starts[entries[j] + 1] - piece.starts[entries[j]]
                memcpy(piece.strays, piece.inputs + piece.starts[entries[j]], count * REAL_BYTES)
                piece.strays += count
        return 0

    cdef int run(self, Worker worker, Py_ssize_t scratch) except -1:
        cdef const Pieces* pieces = &self.job.pieces
        scratch += pieces.draws + 1 + 2 * piece_vectors(pieces) + odds_vectors(pieces.draws)
        return run_blocks(worker, &self.job, self.job.blocks, scratch, self.table.policy)

    cdef cnp.ndarray counts(self, bint keeps_odds):
        cdef SortedJob* job = &self.job
        cdef Py_ssize_t bins = job.pieces.draws + 1
        cdef Py_ssize_t odds = ceil_divide(job.pieces.rows, GROUP_ROWS) * odds_vectors(bins - 1)
        if keeps_odds:
            job.odds = <vec*>align_to_cache_line(self.hold(new_vector((odds + 4) * LANES, REAL)))
        job.comparisons.partials = <double*>self.hold(new_matrix(job.blocks, padded(bins), FLOAT64))
        self.run(sorted_count_block, job.comparisons.count_scratch)
        return add_partials(job.comparisons.partials, 1, job.blocks, bins, self.table.policy)

    cdef cnp.ndarray pull_back(self, cnp.ndarray d_counts):
        """d_theta, once."""
        cdef SortedJob* job = &self.job
        cdef Py_ssize_t size = job.grid.entries * STENCIL
        cdef cnp.ndarray d_points = new_like(self.table.points)
        job.comparisons.d_counts = <double*>data_of(d_counts, FLOAT64, job.pieces.draws + 1)
        job.strays = <real*>d_points.data + self.table.grid.nodes
        job.grid.partials = <double*>self.hold(new_matrix(job.blocks, padded(size), FLOAT64))
        self.run(sorted_backward_block, job.comparisons.backward_scratch)
        return self.table.pull_points_back(job.grid.partials, job.blocks, d_points)
