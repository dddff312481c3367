# Groups the windows of an axis into runs of like windows. The inside of an image is one run.

ctypedef struct Run:
    int64_t at, n           # outputs, counted from the start of the tile
    int64_t first, advance  # the first input cell that is read, and how far each next output moves it
    int64_t taps, divisor   # taps on input, and this axis's factor of the divisor
    bint leads, trails      # the first or last input cell is read too


ctypedef struct Runs:
    Run *run
    int64_t n


cdef Run window_at(const Axis *axis, int64_t index) noexcept nogil:
    """Return one output's window, as a run of one."""
    cdef ph_reach reach = ph_reach_of(axis, index)
    cdef Run run = Run(0, 1, reach.first, 0, reach.taps, reach.divisor, False, False)
    cdef int64_t start = index * axis.stride - axis.before
    if axis.replicates and axis.dilation > 1 and axis.ksize > 1:
        run.leads, run.trails = start < 0, start + axis.span > axis.size
    elif axis.replicates and not run.taps:
        run.first, run.taps = 0 if start < 0 else axis.size - 1, 1
    return run


cdef void find_runs(const Axis *axis, int64_t begin, int64_t count, Runs *runs) noexcept nogil:
    cdef int64_t at = 0, step
    cdef Run run
    cdef Run *last
    runs.n = 0
    while at < count:
        run = window_at(axis, begin + at)
        run.at = at
        if not axis.adaptive and run.taps == axis.ksize and run.first == (begin + at) * axis.stride - axis.before:
            run.n = min(count - at, (axis.size - 1 - run.first - (axis.ksize - 1) * axis.dilation) // axis.stride + 1)
            run.advance = axis.stride
        at += run.n
        if runs.n and run.n == 1 and not (run.leads or run.trails):
            last = runs.run + runs.n - 1
            step = run.first - last.first - (last.n - 1) * last.advance
            if (last.taps == run.taps and last.divisor == run.divisor and not (last.leads or last.trails)
                    and (step >= 0 if last.n == 1 else step == last.advance)):
                last.n, last.advance = last.n + 1, step
                continue
        runs.run[runs.n] = run
        runs.n += 1


cdef inline Run as_finished(Run run, bint counts_taps, bint counts_divisors) noexcept nogil:
    """Return the run as the finisher sees it: one cell per output, and 1 for what the formula does not use."""
    cdef int64_t taps = run.taps if counts_taps else 1, divisor = run.divisor if counts_divisors else 1
    return Run(run.at, run.n, run.at, 1, taps, divisor, False, False)


cdef void join_alike(const Runs *runs, bint counts_taps, bint counts_divisors, Runs *joined) noexcept nogil:
    """Join the neighbouring runs that finish alike."""
    cdef Run run
    cdef int64_t i
    joined.n = 0
    for i in range(runs.n):
        run = as_finished(runs.run[i], counts_taps, counts_divisors)
        if i and joined.run[joined.n - 1].taps == run.taps and joined.run[joined.n - 1].divisor == run.divisor:
            joined.run[joined.n - 1].n += run.n
        else:
            joined.run[joined.n] = run
            joined.n += 1


cdef void list_bounds(const Runs *runs, int64_t *first, int64_t *end) noexcept nogil:
    cdef const Run *run
    cdef int64_t i, j
    for i in range(runs.n):
        run = runs.run + i
        for j in range(run.n):
            first[run.at + j] = run.first + j * run.advance
            end[run.at + j] = first[run.at + j] + run.taps
