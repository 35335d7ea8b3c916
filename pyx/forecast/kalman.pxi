# Kalman filters of one structural model under many settings, and their weighted mixture.
# flatrank._backends.kalman gives the model and the arrays' shapes. All of it is in float64.
# Needs: arrays, parallel.

cdef enum:
    LEVEL, SLOPE, CYCLE, REGRESSION  # the state's entries; the coefficients come last

cdef struct Dynamics:
    double log_prior, noise, level, slope, damping, cycle, persistence, pull

cdef struct KalmanRules:
    double discount, forgetting, tempering, outlier, shift, shift_run, least_weight, prior_count

cdef struct Track:
    Py_ssize_t length, origins, steps, size, settled
    const double* y
    const double* design  # (length + steps, columns)
    const double* extra
    const Py_ssize_t* ends
    const double* picks  # (origins, size)
    double early_floor, floor, prior_variance
    double* likelihoods
    double* one_step  # (3, length)
    double* moments  # (origins, 2, steps)
    double* paths  # (origins, steps, size)

cdef struct KalmanJob:
    Py_ssize_t settings, m, count, blocks
    const Dynamics* dynamics
    const double* priors  # (settings, columns)
    const double* wanders
    KalmanRules rules
    const Track* tracks

cdef struct Filter:
    # The state's mean a (m) and covariance P (m, m), which is in units of the unknown variance.
    double* a
    double* P
    double squares, log_squares, score, weight, run

cdef double LEAST_SQUARES = 1e-14


cdef inline void add_scaled(double* target, const double* source, double factor,
                            Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        target[j] += factor * source[j]


cdef inline Py_ssize_t moved_by_slope(const Dynamics* d) noexcept nogil:
    return CYCLE if d.pull > 0 else LEVEL


cdef inline void advance(const Dynamics* d, double* v, Py_ssize_t step) noexcept nogil:
    """v = T v, for entries that lie `step` apart."""
    v[SLOPE * step] = d.damping * v[SLOPE * step] - d.pull * v[CYCLE * step]
    v[CYCLE * step] *= d.persistence
    v[moved_by_slope(d) * step] += v[SLOPE * step]


cdef inline void advance_state(const Dynamics* d, Filter* f, Py_ssize_t m) noexcept nogil:
    """a = T a and P = T P T' + Q, but for the coefficients' own shocks."""
    cdef Py_ssize_t j, moved = moved_by_slope(d)
    advance(d, f.a, 1)
    for j in range(m):
        advance(d, f.P + j, m)
    for j in range(m):
        advance(d, f.P + j * m, 1)
    f.P[LEVEL] += d.level
    f.P[CYCLE * (m + 1)] += d.cycle
    f.P[SLOPE * (m + 1)] += d.slope
    f.P[moved * (m + 1)] += d.slope
    f.P[moved * m + SLOPE] += d.slope
    f.P[SLOPE * m + moved] += d.slope


cdef void predict(const KalmanJob* job, Py_ssize_t setting, Filter* f) noexcept nogil:
    cdef Py_ssize_t j, m = job.m
    cdef const double* wanders = job.wanders + setting * (m - REGRESSION)
    advance_state(job.dynamics + setting, f, m)
    for j in range(REGRESSION, m):
        f.P[j * (m + 1)] += wanders[j - REGRESSION]


cdef void settle(const Dynamics* d, double* P, Py_ssize_t m) noexcept nogil:
    """Gives the slope and the cycle their stationary covariance."""
    cdef double[REGRESSION * (REGRESSION + 1)] memory
    cdef Filter f
    cdef Py_ssize_t i, j
    if d.pull == 0:
        P[SLOPE * (m + 1)] = d.slope / (1 - d.damping * d.damping)
        P[CYCLE * (m + 1)] = d.cycle / (1 - d.persistence * d.persistence)
        return
    memset(memory, 0, sizeof(memory))
    f.a, f.P = &memory[0], &memory[REGRESSION]
    for i in range(<Py_ssize_t>min(12 / (1 - d.damping), 400.0)):
        advance_state(d, &f, REGRESSION)
    for i in range(SLOPE, REGRESSION):
        for j in range(SLOPE, REGRESSION):
            P[i * m + j] = f.P[i * REGRESSION + j]


cdef inline double measure(const double* v, const double* row, Py_ssize_t m) noexcept nogil:
    """z'v, where z is (1, 0, 1, row)."""
    cdef double total = v[LEVEL] + v[CYCLE]
    cdef Py_ssize_t j
    for j in range(REGRESSION, m):
        total += row[j - REGRESSION] * v[j]
    return total


cdef inline double project(const double* P, const double* row, Py_ssize_t m,
                           double* gain) noexcept nogil:
    """Sets gain = P z, and returns z'P z."""
    cdef Py_ssize_t j
    for j in range(m):
        gain[j] = P[j] + P[CYCLE * m + j]
    for j in range(REGRESSION, m):
        add_scaled(gain, P + j * m, row[j - REGRESSION], m)
    return max(measure(gain, row, m), 0.0)


cdef inline void condition(double* P, double* gain, double F, Py_ssize_t m) noexcept nogil:
    """gain /= sqrt(F), and then P -= gain gain', which keeps P exactly symmetric."""
    cdef double factor = 1 / sqrt(F)
    cdef Py_ssize_t j
    for j in range(m):
        gain[j] *= factor
    for j in range(m):
        add_scaled(P + j * m, gain, -gain[j], m)


cdef void start(const KalmanJob* job, Py_ssize_t setting, Filter* f, const Track* track,
                Py_ssize_t t, double* gain) noexcept nogil:
    """The state after the first value, from a flat prior on the level."""
    cdef const Dynamics* d = job.dynamics + setting
    cdef Py_ssize_t j, m = job.m
    memset(f.a, 0, m * (m + 1) * sizeof(double))
    settle(d, f.P, m)
    for j in range(REGRESSION, m):
        f.P[j * (m + 1)] = job.priors[setting * (m - REGRESSION) + j - REGRESSION]
    # The level is y less all the other terms.
    f.P[0] = project(f.P, track.design + t * (m - REGRESSION), m, gain) + d.noise + track.extra[t]
    for j in range(1, m):
        f.P[j] = f.P[j * m] = -gain[j]
    f.a[LEVEL] = track.y[t]
    f.squares, f.log_squares, f.score, f.run = LEAST_SQUARES, log(LEAST_SQUARES), 0, 0


cdef double widen_for_outlier(const KalmanRules* rules, Filter* f, double* gain, double F,
                              double error, double limit) noexcept nogil:
    """The F under which the squared error is at its limit; or infinity after a level shift.

    Page's CUSUM of the standardised errors finds shifts. After a lone outlier, a part of what is
    added goes to the level, so the next value decides if that has moved.
    """
    cdef double ratio = error * error / limit, added, share
    cdef double z = copysign(min(sqrt(ratio * rules.outlier), 3.0), error)
    f.run = f.run + z if f.run * (f.run + z) > 0 else z
    f.run = copysign(max(fabs(f.run) - 1, 0.0), f.run)
    if fabs(f.run) >= rules.shift_run:  # a new level, taken as the first value was
        f.a[LEVEL] += error
        f.P[0] += F
        f.run = 0
        return INFINITY
    if ratio <= 1:
        return F
    added, share = F * (ratio - 1), 0.5 / (1 + ratio / rules.shift) ** 2
    f.P[0] += share * added
    gain[LEVEL] += share * added
    return F + added


cdef inline double worth_of(const Track* track, Py_ssize_t t) noexcept nogil:
    """An error that is mostly an unknown input's says little of the variance and the settings."""
    return 1 / (1 + track.extra[t])


cdef void update(const KalmanJob* job, Py_ssize_t setting, Filter* f, const Track* track,
                 Py_ssize_t t, double count, double floor, double* gain) noexcept nogil:
    """Adds its share to the one-step forecast, and then takes in y[t]."""
    cdef const KalmanRules* rules = &job.rules
    cdef Py_ssize_t m = job.m
    cdef const double* row = track.design + t * (m - REGRESSION)
    cdef double F = project(f.P, row, m, gain) + job.dynamics[setting].noise + track.extra[t]
    cdef double mean = measure(f.a, row, m), error = track.y[t] - mean
    cdef double variance = f.squares / max(count, 1.0), limit, wide, before, likelihood
    cdef double worth = worth_of(track, t), kept = 1 - worth * (1 - rules.discount)
    track.one_step[t] += f.weight * mean
    track.one_step[track.length + t] += f.weight * F
    track.one_step[2 * track.length + t] += f.weight * F * variance
    limit = max(rules.outlier * (1 + 8 / max(count, 1.0)) * F * variance, floor * floor)
    wide = widen_for_outlier(rules, f, gain, F, error, limit)
    if wide < INFINITY:
        condition(f.P, gain, wide, m)
        add_scaled(f.a, gain, error / sqrt(wide), m)
    # Student's t, from integrating out a variance whose evidence is discounted.
    before = count * kept * (f.log_squares + log(kept))
    f.squares = kept * f.squares + worth * min(error * error, limit) / F + LEAST_SQUARES
    f.log_squares = log(f.squares)
    likelihood = (before - (count * kept + worth) * f.log_squares
                  - worth * log(F * max(error * error / limit, 1.0))) / 2
    f.score = rules.forgetting * f.score + likelihood
    track.likelihoods[setting] += likelihood


cdef void weigh(const KalmanJob* job, Filter* filters, double least) noexcept nogil:
    """The tempered posterior, without the settings that have under `least` of the best's weight."""
    cdef double best = -INFINITY, total = 0
    cdef Py_ssize_t s
    for s in range(job.settings):
        filters[s].weight = job.dynamics[s].log_prior + job.rules.tempering * filters[s].score
        best = max(best, filters[s].weight)
    for s in range(job.settings):
        filters[s].weight = exp(filters[s].weight - best)
        filters[s].weight *= filters[s].weight >= least
        total += filters[s].weight
    for s in range(job.settings):
        filters[s].weight /= total


cdef void look_ahead(const KalmanJob* job, Filter* filters, const Track* track, Py_ssize_t origin,
                     double count, double* spare) noexcept nogil:
    """The mixture's moments at each step, and paths, each under the setting that it picks."""
    cdef Py_ssize_t s, h, path, m = job.m, steps = track.steps, t = track.ends[origin]
    cdef double* means = track.moments + 2 * steps * origin
    cdef double* variances = means + steps
    cdef double* gains = spare + m * (m + 1)  # (steps, m + 1), the last of each being sqrt(F)
    cdef const double* design = track.design + t * (m - REGRESSION)
    cdef double lacking = max(job.rules.prior_count - count, 0.0), passed = 0
    cdef double scale = 0, F, change, pick
    cdef Filter f
    f.a, f.P = spare, spare + m
    weigh(job, filters, job.rules.least_weight)
    for s in range(job.settings):
        if not filters[s].weight > 0:
            continue
        passed += filters[s].weight
        memcpy(f.a, filters[s].a, m * (m + 1) * sizeof(double))
        for h in range(steps):
            predict(job, s, &f)
            F = project(f.P, design + h * (m - REGRESSION), m, gains + h * (m + 1))
            F += job.dynamics[s].noise
            if h == 0:  # the prior is of a first step's variance, unless unknown inputs hid that
                scale = track.prior_variance / (1 if track.extra[t - 1] else max(F, 1.0))
                scale = (filters[s].squares + lacking * scale) / (count + lacking)
            F += track.extra[t + h]
            if track.size:  # a path's later steps are drawn given its earlier ones
                condition(f.P, gains + h * (m + 1), F, m)
                gains[h * (m + 1) + m] = sqrt(F)
                continue
            change = measure(f.a, design + h * (m - REGRESSION), m) - means[h]  # as Welford does
            means[h] += filters[s].weight / passed * change
            variances[h] += filters[s].weight * (
                scale * F + (1 - filters[s].weight / passed) * change * change)
        for path in range(track.size):
            pick = track.picks[origin * track.size + path] * (1 - 1e-12)
            if passed - filters[s].weight <= pick < passed:
                memcpy(f.a, filters[s].a, m * sizeof(double))
                draw_path(job.dynamics + s, f.a, m, design, gains, sqrt(scale), steps,
                          track.paths + origin * steps * track.size + path, track.size)


cdef void draw_path(const Dynamics* d, double* a, Py_ssize_t m, const double* design,
                    const double* gains, double scale, Py_ssize_t steps, double* path,
                    Py_ssize_t stride) noexcept nogil:
    """Turns standardised innovations into values, in place."""
    cdef Py_ssize_t h
    cdef double shock
    for h in range(steps):
        advance(d, a, 1)
        shock = scale * path[h * stride]
        path[h * stride] = (measure(a, design + h * (m - REGRESSION), m)
                            + gains[h * (m + 1) + m] * shock)
        add_scaled(a, gains + h * (m + 1), shock, m)


cdef void filter_track(const KalmanJob* job, const Track* track, double* scratch) noexcept nogil:
    cdef Py_ssize_t s, t, m = job.m, origin = 0, seen = 0
    cdef Filter* filters = <Filter*>scratch
    cdef double* states = <double*>(filters + job.settings)
    cdef double* spare = states + job.settings * m * (m + 1)
    cdef double count = 0  # of errors, discounted
    for s in range(job.settings):
        filters[s].a = states + s * m * (m + 1)
        filters[s].P = filters[s].a + m
    for t in range(track.length):
        for s in range(job.settings if seen else 0):
            predict(job, s, filters + s)
        if not isnan(track.y[t]):
            if seen:
                weigh(job, filters, 0)
            for s in range(job.settings):
                if seen:
                    update(job, s, filters + s, track, t, count,
                           track.floor if seen > track.settled else track.early_floor, spare)
                else:
                    start(job, s, filters + s, track, t, spare)
            count += (seen > 0) * worth_of(track, t) * (1 - (1 - job.rules.discount) * count)
            seen += 1
        while origin < track.origins and track.ends[origin] == t + 1:
            if seen:
                look_ahead(job, filters, track, origin, count, spare)
            origin += 1


cdef void kalman_block(const void* data, Py_ssize_t block, vec* scratch) noexcept nogil:
    cdef const KalmanJob* job = <const KalmanJob*>data
    cdef Py_ssize_t k
    for k in range(block_start(block, job.blocks, job.count),
                   block_start(block + 1, job.blocks, job.count)):
        filter_track(job, job.tracks + k, <double*>scratch)


cdef void whiten(const KalmanJob* job, Py_ssize_t setting, const Track* track, double* terms,
                 Py_ssize_t width, double* scratch) noexcept nogil:
    """Turns terms (length, width) into their standardised innovations. They share the gains."""
    cdef const Dynamics* d = job.dynamics + setting
    cdef Py_ssize_t t, j, m = job.m
    cdef double* gain = scratch + m * (m + 1)
    cdef double* states = gain + m  # (m, width), zeros at first
    cdef double* row
    cdef const double* design
    cdef double F, factor
    cdef bint has_started = False
    cdef Filter f
    f.a, f.P = scratch, scratch + m
    for t in range(track.length):
        row, design = terms + t * width, track.design + t * (m - REGRESSION)
        if has_started:
            predict(job, setting, &f)
            for j in range(width):
                advance(d, states + j, width)
        if isnan(track.y[t]):
            memset(row, 0, width * sizeof(double))
        elif not has_started:
            start(job, setting, &f, track, t, gain)
            memcpy(states, row, width * sizeof(double))
            memset(row, 0, width * sizeof(double))
            has_started = True
        else:
            F = project(f.P, design, m, gain) + d.noise + track.extra[t]
            condition(f.P, gain, F, m)
            add_scaled(row, states + LEVEL * width, -1, width)
            add_scaled(row, states + CYCLE * width, -1, width)
            for j in range(REGRESSION, m):
                add_scaled(row, states + j * width, -design[j - REGRESSION], width)
            factor = 1 / sqrt(F)
            for j in range(width):
                row[j] *= factor
            for j in range(m):
                add_scaled(states + j * width, row, gain[j], width)


cdef double* doubles(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <double*>data_of(array, FLOAT64, size)


cdef tuple read_track(Track* track, given, Py_ssize_t settings, Py_ssize_t columns):
    """Points the track at what is given, and at new arrays for its results, which it returns."""
    track.length, track.origins, track.steps = len(given.y), len(given.ends), given.steps
    track.size, track.settled = given.picks.shape[1], given.settled
    track.early_floor, track.floor = given.early_floor, given.floor
    track.prior_variance = given.prior_variance
    track.y = doubles(given.y, track.length)
    track.design = doubles(given.design, (track.length + track.steps) * columns)
    track.extra = doubles(given.extra, track.length + track.steps)
    track.ends = <Py_ssize_t*>data_of(given.ends, cnp.NPY_INTP, track.origins)
    track.picks = doubles(given.picks, track.origins * track.size)
    track.paths = doubles(given.paths, track.origins * track.steps * track.size)
    results = (new_vector(settings, FLOAT64), new_matrix(3, track.length, FLOAT64),
               new_matrix(2 * track.origins, track.steps, FLOAT64))
    for array in results:
        array.fill(0)
    track.likelihoods = doubles(results[0], settings)
    track.one_step = doubles(results[1], 3 * track.length)
    track.moments = doubles(results[2], 2 * track.origins * track.steps)
    return results


cdef KalmanJob read_settings(given) except *:
    cdef KalmanJob job
    cdef Py_ssize_t columns = given.priors.shape[1]
    job.settings, job.m = len(given.dynamics), REGRESSION + columns
    job.dynamics = <Dynamics*>doubles(given.dynamics, job.settings * sizeof(Dynamics) // 8)
    job.priors = doubles(given.priors, job.settings * columns)
    job.wanders = doubles(given.wanders, job.settings * columns)
    job.rules = (<KalmanRules*>doubles(given.rules, sizeof(KalmanRules) // 8))[0]
    return job


def kalman_filter(settings, list tracks, policy):
    """For each track, its likelihoods, one-step forecasts and moments. Series run in parallel."""
    cdef KalmanJob job = read_settings(settings)
    cdef Py_ssize_t k, steps = 1
    cdef cnp.ndarray memory = new_vector(len(tracks) * sizeof(Track), cnp.NPY_UINT8)
    cdef Track* pointers = <Track*>cnp.PyArray_DATA(memory)
    job.count, job.blocks, job.tracks = len(tracks), count_blocks(len(tracks), 1), pointers
    results = []
    for k in range(job.count):
        results.append(read_track(pointers + k, tracks[k], job.settings, job.m - REGRESSION))
        steps = max(steps, pointers[k].steps)
    scratch = job.settings * sizeof(Filter) + 8 * (job.m + 1) * ((job.settings + 1) * job.m + steps)
    run_blocks(kalman_block, &job, job.blocks, ceil_divide(scratch, sizeof(vec)), policy, True)
    return results


def kalman_whiten(settings, Py_ssize_t setting, given, cnp.ndarray terms):
    cdef KalmanJob job = read_settings(settings)
    cdef Track track
    read_track(&track, given, job.settings, job.m - REGRESSION)
    cdef Py_ssize_t width = terms.shape[1]
    cdef cnp.ndarray memory = new_vector(job.m * (job.m + 2 + width), FLOAT64)
    cdef double* values = doubles(terms, track.length * width)
    cdef double* scratch = doubles(memory, len(memory))
    memory.fill(0)
    with nogil:
        whiten(&job, setting % job.settings, &track, values, width, scratch)
