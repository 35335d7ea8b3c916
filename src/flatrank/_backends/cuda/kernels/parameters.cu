// What happens to the parameter vector: Adam's step, and the trips to and from the host.

DEVICE bool is_finite(double x) { return fabs(x) <= 1.7976931348623157e308; }

// How many of this block's entries have a square that is not finite.
DEVICE double count_faults(const double* gradient, i64 size) {
    double faults = 0;
    for (i64 j = thread_in_grid(); j < size; j += threads_in_grid())
        faults += !is_finite(gradient[j] * gradient[j]);
    return block_sum(faults);
}

// Blocks cannot wait for each other, so a step in several blocks follows this kernel, on the same
// grid. survey (1 + blocks,) gets the lowest value so far, then each block's faults.
KERNEL adam_survey(const double* gradient, i64 size, const double* log, double* survey) {
    double faults = count_faults(gradient, size);
    if (threadIdx.x == 0) survey[1 + blockIdx.x] = faults;
    if (thread_in_grid() == 0) survey[0] = log[0];
}

// Backend.adam_step describes the arguments. survey is null for one block. pace is the entry of the
// log, which is infinity unless the step is taken, and the corrections of the two moments' bias.
KERNEL adam_step(double* state, real* theta, const double* gradient, i64 size, double* log,
                 const double* value, const i64* pace, const double* survey, double beta1,
                 double beta2, double epsilon, double infinity) {
    const i64 entry = pace[0];
    const double rate = planned(pace, 1), unbias = planned(pace, 2);
    const double lowest = survey ? survey[0] : log[0];
    double faults = 0;
    if (survey) {
        for (int block = threadIdx.x; block < gridDim.x; block += THREADS)
            faults += survey[1 + block];
    }
    faults = survey ? block_sum(faults) : count_faults(gradient, size);
    const bool finite = faults == 0 && is_finite(value[0]), improved = finite && value[0] < lowest;
    if (thread_in_grid() == 0) {
        log[entry] = finite ? value[0] : infinity;
        if (improved) log[0] = value[0];
    }
    if (!finite) return;
    double *position = state, *mean = state + size, *square = mean + size, *best = square + size;
    for (i64 j = thread_in_grid(); j < size; j += threads_in_grid()) {
        double slope = gradient[j], here = position[j];
        double first = beta1 * mean[j] + (1 - beta1) * slope;
        double second = beta2 * square[j] + (1 - beta2) * slope * slope;
        if (improved) best[j] = here;
        mean[j] = first, square[j] = second;
        theta[j] = position[j] = here - rate * first / (sqrt(second * unbias) + epsilon);
    }
}

// In one block. plan is the number of the next row, and then the rows.
KERNEL next_row(i64* plan, i64 width, i64* row) {
    const i64 number = plan[0];
    for (i64 j = threadIdx.x; j < width; j += THREADS) row[j] = plan[1 + number * width + j];
    __syncthreads();
    if (threadIdx.x == 0) plan[0] = number + 1;
}

// `mailbox` is pinned host memory (size + 1,). For a few numbers a kernel is quicker than a copy.
KERNEL receive(const double* mailbox, i64 size, real* theta) {
    for (i64 j = thread_in_grid(); j < size; j += threads_in_grid()) theta[j] = mailbox[j];
}

// Leaves the gradient, unless it is null, and then the value.
KERNEL send(const double* value, const double* gradient, i64 size, double* mailbox) {
    if (thread_in_grid() == 0) mailbox[size] = value[0];
    if (!gradient) return;
    for (i64 j = thread_in_grid(); j < size; j += threads_in_grid()) mailbox[j] = gradient[j];
}
