# The one parallel loop. Work is cut into blocks by its size alone; each block fills its own row
# of partial sums and the rows are added in order, so no result depends on the number of threads.
# Needs: arrays.

cdef enum:
    MAX_BLOCKS = 64

cdef extern from * nogil:
    """
    #ifndef _OPENMP
    #define omp_get_wtime() 0.0
    #endif
    """
    double clock "omp_get_wtime"()  # Cython includes omp.h

ctypedef void (*Worker)(const void* job, Py_ssize_t block, vec* scratch) noexcept nogil


cdef inline Py_ssize_t count_blocks(Py_ssize_t items, Py_ssize_t least_per_block) noexcept nogil:
    """A power of two, which common thread counts share evenly. Small work is one block."""
    cdef Py_ssize_t blocks = 1
    while blocks < MAX_BLOCKS and 2 * blocks * least_per_block <= items:
        blocks *= 2
    return blocks


cdef inline Py_ssize_t block_start(Py_ssize_t block, Py_ssize_t blocks,
                                   Py_ssize_t items) noexcept nogil:
    return block * items // blocks


cdef void run_block(Worker worker, const void* job, Py_ssize_t block, vec* scratch) noexcept nogil:
    # Saturated sigmoids breed subnormal numbers, which are slow.
    cdef unsigned flags = flush_subnormals()
    worker(job, block, scratch)
    restore_subnormals(flags)


cdef double timed_block(Worker worker, const void* job, Py_ssize_t block,
                        vec* scratch) noexcept nogil:
    cdef double started = clock()
    run_block(worker, job, block, scratch)
    return clock() - started


cdef double serial_seconds(const double* seconds, Py_ssize_t blocks) noexcept nogil:
    """What one thread would have taken. Blocks are alike, so a far slower one was interrupted."""
    cdef double fastest = INFINITY, total = 0
    cdef Py_ssize_t block
    for block in range(blocks):
        fastest = min(fastest, seconds[block])
    for block in range(blocks):
        total += min(seconds[block], 3 * fastest)
    return total


# GNU OpenMP ends the threads that a smaller team leaves out, and the next loop must start new ones.
cdef Py_ssize_t most_blocks = 1


cdef int run_blocks(Worker worker, const void* job, Py_ssize_t blocks,
                    Py_ssize_t scratch_vectors, policy, bint is_long=False) except -1:
    """Calls worker on every block without the GIL, with uninitialised scratch for each thread.

    policy is a ThreadPolicy. In a short loop each thread takes the same blocks every time, so that
    it finds their data in its own cache. In a long one it matters more that none waits for another.
    """
    global most_blocks
    most_blocks = max(most_blocks, blocks)
    cdef Py_ssize_t block, threads = 1 if blocks == 1 else min(policy.size(), most_blocks)
    cdef Py_ssize_t stride = round_up(scratch_vectors + 8, 4)  # no two threads share a cache line
    cdef cnp.ndarray memory = new_vector(min(threads, blocks) * stride * LANES, REAL)
    cdef vec* scratch = <vec*>align_to_cache_line(cnp.PyArray_DATA(memory))
    if threads == 1:  # stays clear of the OpenMP runtime, which a forked child must not enter
        with nogil:
            for block in range(blocks):
                run_block(worker, job, block, scratch)
        return 0
    cdef cnp.ndarray times = new_vector(blocks, FLOAT64)
    cdef double* seconds = <double*>cnp.PyArray_DATA(times)
    cdef double elapsed
    with nogil:
        elapsed = -clock()
        if threads > blocks:
            for block in prange(blocks, schedule="static", num_threads=threads):
                seconds[block] = timed_block(worker, job, block, scratch + block * stride)
        elif is_long:
            for block in prange(blocks, schedule="dynamic", num_threads=threads):
                seconds[block] = timed_block(worker, job, block, scratch + threadid() * stride)
        else:
            for block in prange(blocks, schedule="static", num_threads=threads):
                seconds[block] = timed_block(worker, job, block, scratch + threadid() * stride)
        elapsed += clock()
    policy.record(serial_seconds(seconds, blocks) - elapsed)
    return 0


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    """The distance between rows of partial sums: a spare cache line keeps blocks apart."""
    return size + 8


cdef struct SumJob:
    const double* partials
    double* totals
    Py_ssize_t groups, blocks, size, parts  # parts of the columns


cdef void add_columns(const void* data, Py_ssize_t part, vec* _scratch) noexcept nogil:
    cdef const SumJob* job = <const SumJob*>data
    cdef Py_ssize_t _group, _block, j, first = block_start(part, job.parts, job.size)
    cdef Py_ssize_t count = block_start(part + 1, job.parts, job.size) - first
    cdef const double* partials = job.partials + first
    cdef double* totals = job.totals + first
    for _group in range(job.groups):
        memset(totals, 0, count * sizeof(double))
        for _block in range(job.blocks):
            for j in range(count):
                totals[j] += partials[j]
            partials += padded(job.size)
        totals += job.size


cdef cnp.ndarray add_partials(const double* partials, Py_ssize_t groups, Py_ssize_t blocks,
                              Py_ssize_t size, policy):
    """totals[g, j] = sum_b partials[g, b, j], in the order of b."""
    cdef cnp.ndarray result = new_matrix(groups, size, FLOAT64)
    cdef SumJob job = SumJob(partials, <double*>cnp.PyArray_DATA(result), groups, blocks, size,
                             count_blocks(size, ceil_divide(2**16, groups * blocks)))
    if groups * blocks * size < 2**12:  # less work than getting the GIL back may be
        add_columns(&job, 0, NULL)
    else:
        run_blocks(add_columns, &job, job.parts, 0, policy)
    return result
