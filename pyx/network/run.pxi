# A network as a generator: noise to draws by the quickest path, and the way back to theta.
# Needs: arrays, network, table.

cdef inline Py_ssize_t tiled_draws(Py_ssize_t total, Py_ssize_t draws) noexcept nogil:
    """The draws for each row, or 1 if so few rows would leave their tiles too empty."""
    return 1 if round_up(total // draws, TILE_ROWS) * draws > total + total // RAGGED else draws


cpdef Table find_table(Network network, cnp.ndarray theta, cnp.ndarray noise, Py_ssize_t draws,
                       policy):
    """With its grid; or None if none pays."""
    cdef Table table = Table(network, theta, noise, tiled_draws(noise.shape[1], draws), policy)
    return table if table.find_grid() else None


cdef class Run:
    """`out` (n_out, K * n) for noise (columns, K * n) and x (features, n) or None."""

    cdef readonly cnp.ndarray out
    cdef readonly Table table  # None on the direct path
    cdef Network network
    cdef cnp.ndarray theta, noise, x, tape
    cdef Py_ssize_t draws
    cdef object policy

    def __init__(self, Network network not None, cnp.ndarray theta, cnp.ndarray noise not None,
                 cnp.ndarray x, Py_ssize_t draws, cnp.ndarray tape, Table table, policy):
        cdef Py_ssize_t total = noise.shape[1]
        if tiled_draws(total, draws) < draws:
            x, draws = None if x is None else x[:, None].repeat(draws, 1).reshape(len(x), -1), 1
        self.network, self.theta, self.noise, self.x = network, theta, noise, x
        self.draws, self.tape, self.policy = draws, tape, policy
        self.out = new_matrix(network.blank.layers[network.blank.depth - 1].n_out, total, REAL)
        self.table = table
        if table is not None:
            table.read(self.out)
        else:
            network.forward(theta, noise, x, draws, self.out, tape, policy)

    cpdef cnp.ndarray pull_back(self, cnp.ndarray d_out):
        """d_theta, in float64."""
        if self.table is not None:
            return self.table.pull_back(cnp.PyArray_GETCONTIGUOUS(d_out))
        return self.network.pull_back(self.theta, self.noise, self.x, self.draws, d_out, None,
                                      self.tape, self.policy)
