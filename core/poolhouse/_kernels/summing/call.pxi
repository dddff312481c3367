# Plans a job of the summing kernels. summing.h says what each field means.

cdef extern from "summing/summing.h" nogil:
    ctypedef struct ph_summing:
        int in_type
        int64_t taps[3]
        int64_t tap_step[3]
        int64_t count[2]
        int64_t src_step[2]
        int64_t dst_step[2]
        const char *src
        const char *limit
        char *dst
        ph_finish finish
        ph_finish_fn finisher


ctypedef int (*SummingKernel)(const ph_summing *, int, ph_checkpoint_fn) except -1 nogil

cdef double SUMMED_BYTES_PER_NANOSECOND = 50


cdef class SummingJob(Job):
    """A global sum or average of floats. It needs no schedule, as its layout leaves no choice of method."""

    cdef ph_summing summing
    cdef int64_t first_tap

    def __cinit__(self, Kernels kernels not None, reduction, tuple strides, tuple out_strides):
        cdef LetteredAxes t = lettered_axes(reduction, strides, out_strides)
        cdef const Recipe *r = &kernels.recipe
        cdef ph_summing *job = &self.summing
        cdef Axis spatial[3]
        cdef ph_reach reach
        cdef ph_grid window  # only so that its loops can be joined
        cdef int at
        self.kernels, self.schedule.recipe, spatial[:] = kernels, r, [t.d, t.h, t.w]
        job.in_type, job.finisher, job.finish.how = r.of_input.how.in_type, r.finisher[0], r.finishing
        job.finish.taps, job.finish.divisor = 1, r.divisor
        for at in range(3):
            reach = ph_reach_of(spatial + at, 0)
            set_loop(&window, at, reach.taps, spatial[at].dilation * spatial[at].step[SRC], 0)
            self.first_tap += reach.first * spatial[at].step[SRC]
            job.finish.divisor *= reach.divisor if r.counts_divisors else 1
        simplify(&window, 0, 0)
        job.taps, job.tap_step = window.n, window.src_step
        join_planes(&t.n, &t.c)
        job.count[:], job.src_step[:] = [t.n.size, t.c.size], [t.n.step[SRC], t.c.step[SRC]]
        job.dst_step[:] = [t.n.step[DST], t.c.step[DST]]
        self.nanoseconds = <double>t.n.size * t.c.size * window.n[0] * window.n[1] * window.n[2] * r.in_size
        self.nanoseconds /= SUMMED_BYTES_PER_NANOSECOND

    cpdef bint run(self, cnp.ndarray x, cnp.ndarray out, cnp.ndarray indices, int threads) except -1:
        cdef ph_summing job = self.summing
        cdef SummingKernel kernel = <SummingKernel>self.schedule.recipe.isa.global_sums
        cdef int failed
        job.src, job.limit, job.dst = cnp.PyArray_BYTES(x) + self.first_tap, end_of(x), cnp.PyArray_BYTES(out)
        with nogil:
            failed = kernel(&job, max(1, min(threads, <int>PH_MOST_THREADS)), checkpoint)
        if failed:
            raise MemoryError("no memory for the sums of a window's blocks")
        return False
