# Counter-based noise: Philox4x32-10 (Salmon et al. 2011), then the law's quantile function.
# Slot s of row r is word s % 4 of philox(counter=(r mod 2^32, r >> 32, s // 4, stream), key).
# Needs: arrays, parallel, vector_math.

cdef enum:  # the order of flatrank._backends.operands.Law
    UNIFORM
    NORMAL
    LOGISTIC
    LAPLACE


cdef enum:  # and of Stream
    INPUT_STREAM
    JITTER_STREAM


cdef struct NoiseJob:
    int law
    uint64_t key, first_row
    uint32_t stream
    Py_ssize_t slots, rows, blocks
    real* out  # (slots, rows)


cdef void philox_tile(uint64_t key, uint64_t first_row, uint32_t group, uint32_t stream,
                      uint32_t* words) noexcept nogil:
    """Fills words (4, TILE_ROWS). Each 64-bit lane holds one word, with rubbish above it."""
    cdef wide[4][TILE_WIDES] state
    cdef uint64_t* lanes = <uint64_t*>state
    cdef wide a, b, c, d, left, right
    cdef uint64_t key_low, key_high
    cdef Py_ssize_t row, v, _round
    for row in range(TILE_ROWS):
        lanes[row], lanes[TILE_ROWS + row] = first_row + row, (first_row + row) >> 32
        lanes[2 * TILE_ROWS + row], lanes[3 * TILE_ROWS + row] = group, stream
    for v in range(TILE_WIDES):
        a, b, c, d = state[0][v], state[1][v], state[2][v], state[3][v]
        key_low, key_high = key, key >> 32
        for _round in range(10):
            left, right = multiply_low_words(a, 0xD2511F53U), multiply_low_words(c, 0xCD9E8D57U)
            a = (right >> 32) ^ (b ^ key_low)
            c = (left >> 32) ^ (d ^ key_high)
            b, d = right, left
            key_low += 0x9E3779B9U
            key_high += 0xBB67AE85U
        state[0][v], state[1][v], state[2][v], state[3][v] = a, b, c, d
    for row in range(4 * TILE_ROWS):
        words[row] = <uint32_t>lanes[row]


cdef inline void polynomial(const double* coefficients, const vec* x, vec* out) noexcept nogil:
    """Degree 8, highest power first. A tile at a time, so the multiplications overlap."""
    cdef Py_ssize_t i, v
    for v in range(TILE_VECTORS):
        out[v] = splat(coefficients[0])
    for i in range(1, 9):
        for v in range(TILE_VECTORS):
            out[v] = out[v] * x[v] + splat(coefficients[i])


cdef inline void normal_magnitudes(const vec* tails, vec* out) noexcept nogil:
    """-ndtri(tail) = (1 - 2 tail) R(w), with w = -log(4 tail (1 - tail)).

    R is a rational minimax fit on 0 <= w <= 22, with relative error 5e-11.
    """
    cdef double[9] top = [
        1.2327244026738649e-09, 3.041356359031837e-07, 3.226280965348389e-06,
        5.508458671539237e-05, 0.0008547546568716225, 0.009343542763921457,
        0.07061405764969622, 0.37426309939667185, 1.2533141372621994]
    cdef double[9] bottom = [
        8.374027688350846e-12, 2.0606172542308012e-08, 1.1237462032895975e-06,
        2.502216301124226e-06, 0.00027663910774945754, 0.0007951217843273041,
        0.033670562922164825, 0.03681935865317438, 1.0]
    cdef vec[TILE_VECTORS] w, numerators, denominators
    cdef Py_ssize_t v
    for v in range(TILE_VECTORS):
        w[v] = -vlog(splat(4) * tails[v] * (splat(1) - tails[v]))
    polynomial(top, w, numerators)
    polynomial(bottom, w, denominators)
    for v in range(TILE_VECTORS):
        out[v] = (splat(1) - splat(2) * tails[v]) * numerators[v] / denominators[v]


cdef void words_to_noise(int law, const uint32_t* words, real* out,
                         Py_ssize_t count) noexcept nogil:
    """out[r] = quantile((words[r] + 1/2) / 2^32) for the first count rows of a tile.

    Working from the nearer tail's probability gives float32 both tails in full.
    """
    cdef vec[TILE_VECTORS] sides, tails, upper  # sides is the tail, negative below the median
    cdef Py_ssize_t row, v
    for row in range(TILE_ROWS):
        (<real*>sides)[row] = (<real>(~<int32_t>words[row]) + <real>0.5) * <real>(0.5 ** 32)
    for v in range(TILE_VECTORS):
        tails[v] = -minus_abs(sides[v])
    if law == NORMAL:
        normal_magnitudes(tails, upper)
    elif law == LOGISTIC:
        for v in range(TILE_VECTORS):
            upper[v] = vlog((splat(1) - tails[v]) / tails[v])
    elif law == LAPLACE:
        for v in range(TILE_VECTORS):
            upper[v] = -vlog(splat(2) * tails[v])
    else:
        for v in range(TILE_VECTORS):
            upper[v] = splat(1) - tails[v]
    for v in range(min(TILE_VECTORS, ceil_divide(count, LANES))):
        store(out + v * LANES,
              where_positive(sides[v], upper[v], tails[v] if law == UNIFORM else -upper[v]),
              count - v * LANES)


cdef void noise_block(const void* data, Py_ssize_t block, vec* _scratch) noexcept nogil:
    cdef const NoiseJob* job = <const NoiseJob*>data
    cdef uint32_t[4 * TILE_ROWS] words
    cdef Py_ssize_t tile, row, slot, tiles = ceil_divide(job.rows, TILE_ROWS)
    for tile in range(block_start(block, job.blocks, tiles),
                      block_start(block + 1, job.blocks, tiles)):
        row = tile * TILE_ROWS
        for slot in range(job.slots):
            if slot % 4 == 0:
                philox_tile(job.key, job.first_row + row, slot // 4, job.stream, words)
            words_to_noise(job.law, words + slot % 4 * TILE_ROWS,
                           job.out + slot * job.rows + row, job.rows - row)


cdef int draw_into(int law, uint64_t key, uint32_t stream, uint64_t first_row, real* out,
                   Py_ssize_t slots, Py_ssize_t rows, policy) except -1:
    cdef NoiseJob job = NoiseJob(law, key, first_row, stream, slots, rows, 0, out)
    job.blocks = count_blocks(ceil_divide(rows, TILE_ROWS),
                              ceil_divide(256 // TILE_VECTORS, max(1, slots)))
    return run_blocks(noise_block, &job, job.blocks, 0, policy)


def fill_noise(int law, uint64_t key, uint32_t stream, uint64_t first_row,
               cnp.ndarray out not None, policy):
    """Fills out (slots, rows) with the noise of the rows from first_row on."""
    cdef Py_ssize_t slots = out.shape[0], rows = out.shape[1]
    draw_into(law, key, stream, first_row, <real*>data_of(out, REAL, slots * rows), slots, rows,
              policy)


def fill_pool(int law, uint64_t key, uint32_t stream, tuple steps, cnp.ndarray out not None):
    """Fills out (columns, m) with evenly spread noise. Backend.fill_pool gives the formula."""
    cdef Py_ssize_t column, tile, first, row, size = out.shape[1]
    cdef real* noise = <real*>data_of(out, REAL, (1 + len(steps)) * size)
    cdef uint32_t[4 * TILE_ROWS] words
    cdef uint32_t step = 0, shift = 0
    for column in range(1 + len(steps)):
        if column:
            philox_tile(key, 0, column // 4, stream, words)
            step, shift = steps[column - 1], words[column % 4 * TILE_ROWS]
        with nogil:
            for tile in range(ceil_divide(size, TILE_ROWS)):
                first = tile * TILE_ROWS
                if column:
                    for row in range(TILE_ROWS):
                        words[row] = shift + step * <uint32_t>(first + row)
                else:
                    philox_tile(key, first, 0, stream, words)
                    for row in range(TILE_ROWS):
                        words[row] = ((<uint64_t>(first + row) << 32) + words[row]) // size
                words_to_noise(law, words, noise + column * size + first, size - first)
