# Wraps a schedule for Python, and runs it on threads.

cdef enum:  # the least work that is worth giving to a thread that sleeps, and to one that is awake
    WAKING_NANOSECONDS = 15000
    SHARING_NANOSECONDS = 3500


cdef int checkpoint() except -1 with gil:
    """Check for Ctrl-C, run the caller's hook, and return the milliseconds until the next checkpoint.

    Without a hook they are rare, as each may have to wait for the GIL.
    """
    PyErr_CheckSignals()
    hook = HOOK.get()
    if hook is None:
        return 200
    hook()
    return 10


cdef class Job:
    """A schedule bound to its kernels. It never changes, so any number of threads may run it."""

    cdef Schedule schedule
    cdef object kernels  # owns the schedule's recipe
    cdef Caches caches
    cdef int64_t items
    cdef double nanoseconds  # the planner's estimate

    cdef int useful_threads(self) noexcept:
        cdef double threads = self.nanoseconds / WAKING_NANOSECONDS
        if threads < 2 and self.nanoseconds >= 2 * SHARING_NANOSECONDS and ph_calls_are_close():
            return 2
        return <int>max(1, min(threads, PH_MOST_THREADS))

    cpdef bint run(self, cnp.ndarray x, cnp.ndarray out, cnp.ndarray indices, int threads) except -1:
        """Fill arrays of the shapes and strides that were scheduled. Return whether a NaN may have been skipped."""
        cdef Call call
        cdef Schedule shared
        cdef int seat
        threads = max(1, min(threads, <int>PH_MOST_THREADS))
        call.schedule, call.items, call.src, call.limit = &self.schedule, self.items, cnp.PyArray_BYTES(x), end_of(x)
        if 1 < threads and self.items < 2 * threads:  # smaller tiles cost something, so one thread never gets them
            shared = self.schedule
            split(&shared, threads)
            lay_out(&shared, self.caches)
            call.schedule, call.items = &shared, <int64_t>count_tiles(&shared)
            threads = min(threads, call.items)
        call.dst, call.indices = cnp.PyArray_BYTES(out), NULL if indices is None else cnp.PyArray_BYTES(indices)
        call.threads, call.done, call.saw_nan = threads, 0, 0
        for seat in range(threads):
            call.taken[seat][0] = 0
        call.batch = call.items if threads == 1 else max(1, call.items // (16 * threads))
        with nogil:
            ph_parallel(take_tiles, &call, threads, call.schedule.buffer[END], checkpoint)
        if call.done < call.items:
            raise MemoryError("no memory for the pooling kernels' row buffers")
        return call.saw_nan != 0


cdef inline const char *end_of(cnp.ndarray array) noexcept:
    cdef const char *end = cnp.PyArray_BYTES(array) + cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        end += (cnp.PyArray_DIM(array, axis) - 1) * max(cnp.PyArray_STRIDE(array, axis), 0)
    return end
