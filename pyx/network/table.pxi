# The tabulated path. A network with one input is a function of one number: it runs on a grid, and
# each draw is read from the polynomial through the nearest nodes. Strays take the direct path. The
# way back is one direct pass over the nodes and the strays. All choices follow from theta and the
# inputs alone.
# Needs: arrays, transpose, parallel, network, survey, lookup.

cdef enum:
    FIRST_CELLS = 48 * STENCIL  # at most, in the first grid that is tried
    MAX_NODES = 16384
    QUARTER = 8  # of the inputs that place the grid
    PROBES = 128  # inputs that tell how many would be strays

cdef double[STENCIL][STENCIL] BASIS  # [j, k]: t^k in the Lagrange polynomial of node j


cdef void fill_basis() noexcept:
    cdef Py_ssize_t j, other, k
    for j in range(STENCIL):
        BASIS[j][0] = 1
        for other in range(STENCIL):
            if other != j:
                for k in range(STENCIL - 1, -1, -1):
                    BASIS[j][k] = ((BASIS[j][k - 1] if k else 0)
                                   - (other - 0.5 * (STENCIL - 1)) * BASIS[j][k]) / (j - other)


fill_basis()


cdef struct Range:
    double low, high


cdef Range bulk_of(const real* inputs, Py_ssize_t count) noexcept nogil:
    """A little past a sample's extremes, but not far into heavy tails."""
    cdef double[4 * QUARTER] ordered
    cdef double value, spread
    cdef Py_ssize_t i, j
    for i in range(4 * QUARTER):
        value, j = inputs[(2 * i + 1) * count // (8 * QUARTER)], i
        while j and ordered[j - 1] > value:
            ordered[j] = ordered[j - 1]
            j -= 1
        ordered[j] = value
    spread = ordered[3 * QUARTER] - ordered[QUARTER]
    return Range(max(ordered[0] - 0.75 * spread, ordered[QUARTER] - 6 * spread),
                 min(ordered[4 * QUARTER - 1] + 0.75 * spread, ordered[3 * QUARTER] + 6 * spread))


cdef inline vec worst_fault(const SurveyJob* grid, Py_ssize_t cell) noexcept nogil:
    """For a vector of cells. Each lies in the middle of the STENCIL nodes from its number on."""
    cdef vec worst = splat(0)
    cdef Py_ssize_t j
    for j in range(1, STENCIL - 1):
        worst = at_least(worst, (<const vec*>(grid.faults + cell + j))[0])
    return worst


cdef double unresolved_share(const SurveyJob* grid, const real* inputs,
                             Py_ssize_t count) noexcept nogil:
    """Of the inputs, those on the grid in cells that failed. NaN if a unit overflowed."""
    cdef Py_ssize_t j, failed = 0
    cdef double cell, per_step = 1 / <double>grid.step
    cdef vec probe = splat(0)
    for j in range(ceil_divide(grid.nodes, LANES)):
        probe += load(grid.faults + j * LANES, grid.nodes - j * LANES)
    if has_nan(probe):
        return NAN
    for j in range(PROBES):
        cell = inputs[j * count // PROBES] * per_step - (grid.first + STENCIL // 2 - 1)
        if 0 <= cell < grid.nodes - STENCIL + 1:
            probe = worst_fault(grid, <Py_ssize_t>cell)
            failed += (<real*>&probe)[0] > 0
    return failed / <double>PROBES


cdef void fill_table(const SurveyJob* grid, const real* values, real* table) noexcept nogil:
    """For one output. Taking a node's value out first keeps the rounding small."""
    cdef Py_ssize_t v, j, k, cells = grid.nodes - STENCIL + 1
    cdef vec[STENCIL] terms
    cdef vec middle, rise
    for v in range(ceil_divide(cells, LANES)):
        middle = (<const vec*>(values + v * LANES + STENCIL // 2))[0]
        for k in range(STENCIL):
            terms[k] = splat(0)
        for j in range(STENCIL):
            rise = (<const vec*>(values + v * LANES + j))[0] - middle
            for k in range(STENCIL):
                terms[k] += splat(BASIS[j][k]) * rise
        terms[0] = where_positive(worst_fault(grid, v * LANES), splat(NAN), terms[0] + middle)
        transpose_into(<real*>terms, LANES, table + (1 + v * LANES) * STENCIL, STENCIL, STENCIL,
                       min(LANES, cells - v * LANES))
    for k in range(STENCIL):
        table[k] = table[(cells + 1) * STENCIL + k] = NAN


cdef void fill_table_backward(const SurveyJob* grid, const double* moments, real* scratch,
                              real* d_values) noexcept nogil:
    """scratch has room for STENCIL rows of nodes + LANES."""
    cdef Py_ssize_t v, j, k, count, cells = grid.nodes - STENCIL + 1, step = grid.nodes + LANES
    cdef vec[STENCIL] rounded, terms
    cdef vec total, fault
    memset(scratch, 0, STENCIL * step * REAL_BYTES)
    memset(terms, 0, sizeof(terms))
    for v in range(ceil_divide(cells, LANES)):
        count, fault = min(LANES, cells - v * LANES), worst_fault(grid, v * LANES)
        for k in range(count * STENCIL):
            (<real*>rounded)[k] = <real>moments[(1 + v * LANES) * STENCIL + k]
        transpose_into(<real*>rounded, STENCIL, <real*>terms, LANES, count, STENCIL)
        for j in range(STENCIL):
            total = splat(0)
            for k in range(STENCIL):
                total += splat(BASIS[j][k]) * terms[k]
            store(scratch + j * step + v * LANES + j, where_positive(fault, splat(0), total), count)
    for k in range(grid.nodes):
        d_values[k] = 0
        for j in range(STENCIL):
            d_values[k] += scratch[j * step + k]


cdef class Table:
    """One evaluation on the tabulated path."""

    cdef Network network
    cdef cnp.ndarray theta, inputs, surveyed, strays, points
    cdef SurveyJob grid
    cdef LookupJob job
    cdef object policy

    def __init__(self, Network network, cnp.ndarray theta, cnp.ndarray inputs, Py_ssize_t draws,
                 policy):
        self.network, self.theta, self.inputs, self.policy = network, theta, inputs, policy
        self.job.rows, self.job.draws = inputs.shape[1] // draws, draws
        self.job.inputs = <real*>data_of(inputs, REAL, self.job.rows * draws)
        self.job.n_out = network.blank.layers[network.blank.depth - 1].n_out
        self.grid.network = network.blank
        self.grid.network.theta = <real*>data_of(theta, REAL, network.blank.n_params)

    cdef int find_grid(self) except -1:
        """Halves the step while that saves more strays than it costs. Returns whether it pays."""
        cdef Py_ssize_t count = self.job.rows * self.job.draws
        cdef Range bulk = bulk_of(self.job.inputs, count)
        cdef double step = 2 ** ceil(log2((bulk.high - bulk.low) / FIRST_CELLS)), share = NAN
        _theta_t = self.network.transpose_weights(&self.grid.network)
        # The nodes must be exact in float32, and far from where it overflows or underflows.
        while 1e-30 < step < 1e30 and max(-bulk.low, bulk.high) < step * 2**20:
            self.survey(bulk, step)
            share = unresolved_share(&self.grid, self.job.inputs, count)
            if not (share * count > 4 * self.grid.nodes and 2 * self.grid.nodes <= MAX_NODES):
                break
            step /= 2
        return share < 0.5

    cdef int survey(self, Range bulk, double step) except -1:
        cdef SurveyJob* grid = &self.grid
        cdef Py_ssize_t tiles = ceil_divide(<Py_ssize_t>((bulk.high - bulk.low) / step) + STENCIL,
                                            SURVEYED)
        grid.step, grid.nodes = step, tiles * SURVEYED
        grid.first = <Py_ssize_t>((bulk.low + bulk.high) / 2 / step) - grid.nodes // 2
        cdef Py_ssize_t size = (1 + self.job.n_out) * grid.nodes
        self.surveyed = new_vector(size + LANES, REAL)  # whole vectors read past the last node
        grid.faults = <real*>cnp.PyArray_DATA(self.surveyed)
        memset(grid.faults + size, 0, sizeof(vec))
        grid.values, grid.blocks = grid.faults + grid.nodes, forward_blocks(&grid.network, tiles)
        return run_blocks(survey_block, grid, grid.blocks, grid.network.record_vectors, self.policy)

    cdef cnp.ndarray tabulate(self):
        """Once the grid is found. Returns the array that holds the table."""
        cdef LookupJob* job = &self.job
        cdef Py_ssize_t o
        job.origin, job.entries = self.grid.first + STENCIL // 2 - 2, self.grid.nodes - STENCIL + 3
        cdef cnp.ndarray table = new_matrix(job.n_out, job.entries * STENCIL, REAL)
        job.per_step, job.table = 1 / self.grid.step, <real*>table.data
        for o in range(job.n_out):
            fill_table(&self.grid, self.grid.values + o * self.grid.nodes,
                       <real*>job.table + o * job.entries * STENCIL)
        return table

    cdef real* make_points(self, Py_ssize_t strays) except NULL:
        """`points` are the nodes and then the strays' inputs. Returns where those go."""
        cdef Py_ssize_t j
        self.points = new_matrix(1, self.grid.nodes + strays, REAL)
        cdef real* points = <real*>self.points.data
        for j in range(self.grid.nodes):
            points[j] = <int32_t>(self.grid.first + j) * self.grid.step
        return points + self.grid.nodes

    cdef cnp.ndarray stray_outputs(self):
        cdef cnp.ndarray out = new_matrix(self.job.n_out, self.points.shape[1] - self.grid.nodes,
                                          REAL)
        if out.shape[1]:
            self.network.forward(self.theta, self.points[:, self.grid.nodes:], None, 1, out, None,
                                 self.policy)
        return out

    cdef cnp.ndarray pull_points_back(self, const double* partials, Py_ssize_t blocks,
                                      cnp.ndarray d_points):
        """d_theta, from the blocks' moments and d_points (n_out, points) with its strays' part."""
        cdef Py_ssize_t o, size = self.job.entries * STENCIL
        cdef cnp.ndarray moments = add_partials(partials, 1, blocks, self.job.n_out * size,
                                                self.policy)
        cdef cnp.ndarray scratch = new_matrix(STENCIL, self.grid.nodes + LANES, REAL)
        for o in range(self.job.n_out):
            fill_table_backward(&self.grid, <double*>moments.data + o * size, <real*>scratch.data,
                                <real*>d_points.data + o * d_points.shape[1])
        return self.network.pull_back(self.theta, self.points, None, 1, d_points, None, None,
                                      self.policy)

    cdef int read(self, cnp.ndarray out) except -1:
        cdef LookupJob* job = &self.job
        cdef Py_ssize_t o, j, count = job.rows * job.draws
        _table = self.tabulate()
        job.outputs = <real*>data_of(out, REAL, job.n_out * count)
        job.blocks = count_blocks(ceil_divide(job.rows, TILE_ROWS),
                                  ceil_divide(4096, TILE_ROWS * job.draws))
        cdef cnp.ndarray lists = new_vector(job.blocks + count, cnp.NPY_INTP)
        job.stray_counts = <Py_ssize_t*>lists.data
        job.strays = job.stray_counts + job.blocks
        run_blocks(look_up_block, job, job.blocks, 0, self.policy)
        cdef Py_ssize_t found = self.join_strays()
        cdef real* points = self.make_points(found)
        for j in range(found):
            points[j] = job.inputs[job.strays[j]]
        cdef cnp.ndarray direct = self.stray_outputs()
        for o in range(job.n_out):
            for j in range(found):
                job.outputs[o * count + job.strays[j]] = (<real*>direct.data)[o * found + j]
        return 0

    cdef Py_ssize_t join_strays(self) except -1:
        """Makes one list of the blocks', and returns its length."""
        cdef LookupJob* job = &self.job
        cdef Py_ssize_t block, found = 0
        for block in range(job.blocks):
            memmove(job.strays + found, job.strays + block_rows(job, block).first * job.draws,
                    job.stray_counts[block] * sizeof(Py_ssize_t))
            found += job.stray_counts[block]
        self.strays = new_vector(found, cnp.NPY_INTP)
        memcpy(self.strays.data, job.strays, found * sizeof(Py_ssize_t))
        job.strays = <Py_ssize_t*>self.strays.data
        return found

    cdef cnp.ndarray pull_back(self, cnp.ndarray d_out):
        cdef LookupJob job = self.job
        cdef Py_ssize_t o, j, nodes = self.grid.nodes, found = self.strays.shape[0]
        cdef Py_ssize_t size = job.n_out * job.entries * STENCIL, count = job.rows * job.draws
        job.outputs = <real*>data_of(d_out, REAL, job.n_out * count)
        job.blocks = min(job.blocks, max(2, count_blocks(count, 32 * nodes)))  # each has its sums
        cdef cnp.ndarray partials = new_matrix(job.blocks, padded(size), FLOAT64)
        job.partials = <double*>partials.data
        run_blocks(spread_block, &job, job.blocks, ceil_divide(8 * size, sizeof(vec)), self.policy)
        cdef cnp.ndarray d_points = new_matrix(job.n_out, nodes + found, REAL)
        for o in range(job.n_out):
            for j in range(found):
                (<real*>d_points.data)[o * (nodes + found) + nodes + j] = (
                    job.outputs[o * count + job.strays[j]])
        return self.pull_points_back(job.partials, job.blocks, d_points)
