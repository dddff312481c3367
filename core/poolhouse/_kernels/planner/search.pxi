# Tries every arrangement and method that is right for a layer, and keeps the cheapest.

cdef Caches CACHES = Caches(16 << 10, 256 << 10)
cdef int METHODS = 3 * 9 * 2 * 2  # Down, Across, pads and fuses


cdef bint try_method(Schedule *s, int method, Caches caches, double most_scratch) noexcept:
    """Give `s` this method, and return whether that is right and small enough. The first method always is."""
    s.method = Method(<Down>(method // 36), <Across>(method // 4 % 9), method // 2 % 2, method % 2)
    if not is_right(s):
        return False
    if s.by_planes:
        cut_tile_of_planes(s, caches)
    else:
        cut_tile(s, caches)
    return lay_out(s, caches) <= most_scratch or (method == 0 and not s.by_planes)


cdef Job job_of(Kernels kernels, const Schedule *s, Caches caches, double time):
    cdef Job job = Job.__new__(Job)
    job.kernels, job.schedule, job.caches, job.nanoseconds = kernels, s[0], caches, time
    job.items = <int64_t>count_tiles(&job.schedule)
    return job


def best_job(choices, reduction, tuple strides, tuple out_strides, double scratch_bytes):
    """Return the job that seems quickest. `choices` has the kernels of each instruction set that may be used."""
    cdef LetteredAxes axes = lettered_axes(reduction, strides, out_strides)
    cdef double most_scratch = FIXED_SCRATCH + scratch_bytes, least = INFINITY, time
    cdef Kernels kernels, best_kernels = None
    cdef Schedule s, best
    cdef Tally tally
    cdef int by_planes, method
    for kernels in choices:
        s.recipe = &kernels.recipe
        for by_planes in range(2):
            for method in range(METHODS if arrange(&s, axes, by_planes) else 0):
                if try_method(&s, method, CACHES, most_scratch):
                    time = nanoseconds(&s, &tally)
                    if time < least or best_kernels is None:
                        least, best, best_kernels = time, s, kernels
    return job_of(best_kernels, &best, CACHES, least)


def every_job(Kernels kernels, reduction, tuple strides, tuple out_strides, double scratch_bytes, Caches caches=CACHES):
    """Return each job that best_job weighs, with its description and counts, for tests and calibration."""
    cdef LetteredAxes axes = lettered_axes(reduction, strides, out_strides)
    cdef Schedule s
    cdef Tally tally
    s.recipe, found = &kernels.recipe, []
    for by_planes in range(2):
        for method in range(METHODS if arrange(&s, axes, by_planes) else 0):
            if try_method(&s, method, caches, FIXED_SCRATCH + scratch_bytes):
                time = nanoseconds(&s, &tally)
                flags = " pads" * s.method.pads + " fuses" * s.method.fuses + " by_planes" * by_planes
                counts = {Count(at).name.lower(): tally.count[at] for at in range(<int>COUNTS)}
                name = f"{Down(s.method.down).name} {Across(s.method.across).name}{flags} {s.tile}"
                found.append((job_of(kernels, &s, caches, time), name, counts))
    return found
