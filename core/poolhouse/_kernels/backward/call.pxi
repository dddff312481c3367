# Lets Python plan and run a job of the backward kernels. backward.h says what each field means.

cdef extern from "backward/backward.h" nogil:
    enum:
        PH_TO_ALL, PH_TO_FIRST, PH_TO_LAST_NAN, PH_TO_NEAR, PH_TO_EQUAL, PH_BY_POWER

    ctypedef struct ph_pattern:
        int64_t gcd, period, inverse

    ctypedef struct ph_gradient:
        int rule, type, lowest, by_columns, divides, magnitude
        int64_t divisor
        double tolerance, power, gain
        Axis outer, lane
        Axis axes[3]
        ph_pattern patterns[3]
        char *data[3]

    ctypedef struct ph_unpooling:
        int item_bytes, index_bytes, outer, digits, clears, saw_outside
        int64_t count[5]
        int64_t step[5][3]
        int64_t radix[5]
        int64_t digit_step[5]
        int64_t limit
        char *data[3]

    int ph_unpool(ph_unpooling *, int, ph_checkpoint_fn) except -1


ctypedef int (*GradientKernel)(const ph_gradient *, int, ph_checkpoint_fn) except -1 nogil

RULES = {
    "all": PH_TO_ALL, "first": PH_TO_FIRST, "last_nan": PH_TO_LAST_NAN, "near": PH_TO_NEAR, "equal": PH_TO_EQUAL,
    "power": PH_BY_POWER,
}


cdef class BackwardJob:
    """A job for arrays of one layout. Once it is set up, any number of threads may run it."""

    cdef int useful_threads
    cdef object default_threads
    cdef Signature first, second, output

    def set_threads(self, useful_threads, default_threads):
        self.useful_threads, self.default_threads = max(1, min(useful_threads, PH_MOST_THREADS)), default_threads

    cdef int thread_count(self, threads) except -1:
        return 1 if self.useful_threads < 2 else min(self.useful_threads, threads or self.default_threads())

    cdef bint fill(self, cnp.ndarray first, cnp.ndarray second, cnp.ndarray out, threads) except -1:
        raise NotImplementedError

    def __call__(self, cnp.ndarray first not None, cnp.ndarray second not None, cnp.ndarray out not None, threads):
        return self.fill(first, second, out, threads)


cdef class RecentJobs:
    """The fast path of `gradient` and `unpool`. A call with arrays like those of a recent one runs no Python code."""

    cdef tuple jobs

    def __cinit__(self):
        self.jobs = ()

    def remember(self, BackwardJob job not None, cnp.ndarray first, cnp.ndarray second, cnp.ndarray out):
        """The job has just been run on these arrays, of which the last was new."""
        if job.first is None:
            job.first, job.second = Signature(first.dtype, first), Signature(second.dtype, second)
            job.output = Signature(out.dtype, out)
        if job not in self.jobs:
            self.jobs = (job,) + self.jobs[:7]

    def __call__(self, first, second, threads):
        """Return the result, or None if no job fits or its input is at fault."""
        cdef BackwardJob job
        cdef cnp.ndarray out
        if cnp.PyArray_CheckExact(first) and cnp.PyArray_CheckExact(second) and is_plain_count(threads):
            for job in self.jobs:
                if job.first.fits(first) and job.second.fits(second):
                    out = job.output.allocate_aligned()
                    return out if job.fill(first, second, out, threads) else None


cdef class GradientJob(BackwardJob):
    cdef ph_gradient job
    cdef GradientKernel kernel

    def __cinit__(self, InstructionSet isa not None, rule, how, axes, steps, bint replicates):
        """`axes` are the outer axis, that of the lanes and three more. `steps` has those of each in the three arrays."""
        cdef ph_gradient *job = &self.job
        cdef Axis *axis
        cdef int at, array
        numbers = how.arithmetic
        self.kernel = <GradientKernel>isa.isa.gradient
        job.rule, job.type, job.lowest = RULES[rule], CODES[numbers.in_type], numbers.op == "min"
        job.by_columns, job.tolerance = how.ties == "first_by_columns", how.tolerance
        job.divides, job.divisor = numbers.divides, numbers.fixed_divisor or 0
        if numbers.power:
            job.power, job.gain, job.magnitude = numbers.power.p, numbers.power.gain, numbers.power.magnitude
        for at in range(5):
            axis = &job.outer if at == 0 else &job.lane if at == 1 else &job.axes[at - 2]
            fill_axis(axis, axes[at])
            axis.counts_padding, axis.replicates = numbers.counts_padding, replicates and axis.edges > 0
            for array in range(3):
                axis.step[array] = steps[at][array]
        for at in range(3):
            job.patterns[at] = pattern_of(job.axes[at].stride, job.axes[at].dilation)

    cdef bint fill(self, cnp.ndarray x, cnp.ndarray given, cnp.ndarray out, threads) except -1:
        cdef ph_gradient job = self.job
        cdef int failed, count = self.thread_count(threads)
        job.data[0], job.data[1], job.data[2] = cnp.PyArray_BYTES(x), cnp.PyArray_BYTES(given), cnp.PyArray_BYTES(out)
        with nogil:
            failed = self.kernel(&job, count, checkpoint)
        if failed:
            raise MemoryError("no memory for the windows of a gradient")
        return True


cdef ph_pattern pattern_of(stride, dilation) except *:
    gcd = math.gcd(stride, dilation)
    return ph_pattern(gcd, dilation // gcd, (stride // gcd).__pow__(-1, dilation // gcd))


cdef class UnpoolingJob(BackwardJob):
    cdef ph_unpooling job
    cdef object zero

    def __cinit__(self, item_bytes, index_bytes, loops, outer, digits, limit, clears, zero):
        """Each of the five `loops` is a count and three steps. Each of the `digits` is a radix and a step."""
        cdef ph_unpooling *job = &self.job
        cdef int at, array
        job.item_bytes, job.index_bytes, job.outer, job.limit = item_bytes, index_bytes, outer, limit
        job.digits = len(digits)
        job.clears, self.zero = clears, zero
        for at in range(5):
            job.count[at] = loops[at][0]
            for array in range(3):
                job.step[at][array] = loops[at][1][array]
        for at in range(job.digits):
            job.radix[at], job.digit_step[at] = digits[at]

    cdef bint fill(self, cnp.ndarray y, cnp.ndarray indices, cnp.ndarray out, threads) except -1:
        """Return whether every index was inside."""
        cdef ph_unpooling job = self.job
        cdef int failed, count = self.thread_count(threads)
        if not job.clears:
            out.fill(self.zero)
        job.data[0], job.data[1], job.data[2] = cnp.PyArray_BYTES(y), cnp.PyArray_BYTES(indices), cnp.PyArray_BYTES(out)
        with nogil:
            failed = ph_unpool(&job, count, checkpoint)
        if failed:
            raise MemoryError("no memory for unpooling")
        return not job.saw_outside
