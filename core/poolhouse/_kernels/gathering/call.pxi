# Lets Python plan and run a job of the gathering kernels. gathering.h says what each field means.

cdef extern from "gathering/gathering.h" nogil:
    enum:
        PH_SUM, PH_MEAN, PH_MAX, PH_MIN, PH_MODE, PH_MEDIAN
        PH_PROPAGATES, PH_SKIPPED, PH_KEPT_IF_FIRST
        PH_NOTHING, PH_MASK, PH_COUNTS
        PH_INPUT, PH_INPUT_VALIDITY, PH_OUTPUT, PH_OUTPUT_VALIDITY, PH_ARRAYS
        PH_BAND

    ctypedef struct ph_detour:
        int is_taken
        double first, last
        char below[16]
        char above[16]

    ctypedef struct ph_rule:
        int op, in_type, out_type, formula, nan, input_validity, output_validity, has_nodata, counts_padding
        int wraps, clamps, acc_type, by_columns, interleaves
        int64_t min_valid, divisor
        char nodata[16]
        char fill[16]
        char lo[16]
        char hi[16]
        char raised[16]
        char lowered[16]
        ph_detour detour

    ctypedef struct ph_gathering:
        ph_rule rule
        int rank, lane_axis, row_axis, packed_axis, is_banded
        int nearest[64]
        Axis axes[64]
        char *data[4]
        const char *limit[2]

    bint ph_reads_blocks_in_place(const ph_gathering *, const ph_isa *)
    int ph_gather(const ph_gathering *, const ph_isa *, int, ph_checkpoint_fn) except -1


OPS = {"sum": PH_SUM, "avg": PH_MEAN, "max": PH_MAX, "min": PH_MIN, "mode": PH_MODE, "median": PH_MEDIAN}
NAN_RULES = {"propagates": PH_PROPAGATES, "skipped": PH_SKIPPED, "kept_if_first": PH_KEPT_IF_FIRST}


cdef int kind_of_validity(layout) except -1:
    return PH_NOTHING if layout is None else PH_MASK if layout[1] == 1 else PH_COUNTS


cdef class Gathering:
    """A job for arrays of one layout. Once its rule and then its axes are set, any number of threads may run it."""

    cdef ph_gathering job
    cdef const ph_isa *isa
    cdef int useful_threads
    cdef object default_threads

    def __cinit__(self, InstructionSet isa not None, useful_threads, default_threads):
        self.isa, self.default_threads = isa.isa, default_threads
        self.useful_threads = max(1, min(useful_threads, PH_MOST_THREADS))

    def set_rule(self, numbers, layouts, acc_type, order, clamps, bounds, detour):
        cdef ph_rule *to = &self.job.rule
        to.input_validity = kind_of_validity(layouts[PH_INPUT_VALIDITY])
        to.output_validity = kind_of_validity(layouts[PH_OUTPUT_VALIDITY])
        to.op, to.in_type, to.out_type = OPS[numbers.op], CODES[numbers.in_type], CODES[numbers.out_type]
        to.formula = CODES[numbers.roundings.rest.formula if numbers.roundings else "even"]
        to.acc_type, to.nan = CODES[acc_type], NAN_RULES[numbers.nan]
        to.by_columns, to.interleaves = order == "by_columns", order == "interleaved"
        to.counts_padding, to.divisor = numbers.counts_padding, numbers.fixed_divisor or 0
        to.has_nodata, to.min_valid = numbers.nodata is not None, numbers.missing.min_valid if numbers.missing else 0
        to.wraps, to.clamps = numbers.wraps, clamps
        put_bound(to.nodata, to.in_type, numbers.nodata or 0)
        put_bound(to.fill, to.out_type, numbers.fill)
        put_bound(to.lo, to.out_type if to.op <= PH_MEAN else to.in_type, bounds[0])
        put_bound(to.hi, to.out_type if to.op <= PH_MEAN else to.in_type, bounds[1])
        memcpy(to.raised, to.lo, sizeof(to.lo))
        memcpy(to.lowered, to.hi, sizeof(to.hi))
        if detour is None:
            return
        to.detour.is_taken, to.detour.first, to.detour.last = True, detour.first, detour.last
        put_bound(to.detour.below, to.out_type, detour.below)
        put_bound(to.detour.above, to.out_type, detour.above)
        if clamps:
            put_bound(to.raised, to.out_type, detour.moved(bounds[0]))
            put_bound(to.lowered, to.out_type, detour.moved(bounds[1]))

    def set_axes(self, axes, layouts, arrangement):
        cdef ph_gathering *job = &self.job
        cdef int at, array
        job.rule.counts_padding &= any([axis.before or axis.after for axis in axes])  # more kernels apply without it
        job.rank = len(axes)
        job.lane_axis, job.row_axis, job.packed_axis, job.is_banded, nearest = arrangement
        for at in range(job.rank):
            fill_axis(job.axes + at, axes[at])
            job.nearest[at], job.axes[at].counts_padding = nearest[at], job.rule.counts_padding
            for array in range(PH_ARRAYS):
                job.axes[at].step[array] = layouts[array][0][at] if layouts[array] else 0

    def reads_blocks_in_place(self):
        """Return whether a vector kernel separates the taps of this job's blocks in registers."""
        return ph_reads_blocks_in_place(&self.job, self.isa)

    def has_band_kernel(self, int64_t taps):
        """Return whether a kernel for bands takes this job's rule, for so many taps."""
        return self.isa.strips != NULL and self.isa.strips(&self.job.rule, taps, PH_BAND) != NULL

    cdef int thread_count(self, threads) except -1:
        return min(self.useful_threads, threads or self.default_threads()) if self.useful_threads > 1 else 1

    cdef int bind(self, ph_gathering *job, arrays) except -1:
        """Copy the job, and point the copy at these arrays."""
        cdef cnp.ndarray array
        cdef int which
        job[0] = self.job
        for which in range(PH_ARRAYS):
            # An absent validity is never read, but a pointer that moves must not be NULL.
            array = arrays[which - 1] if arrays[which] is None else arrays[which]
            job.data[which] = cnp.PyArray_BYTES(array)
            if which < PH_OUTPUT:
                job.limit[which] = end_of(array)
        return 0

    def __call__(self, arrays, threads):
        cdef ph_gathering job
        cdef int failed, count = self.thread_count(threads)
        self.bind(&job, arrays)
        with nogil:
            failed = ph_gather(&job, self.isa, count, checkpoint)
        if failed:
            raise MemoryError("no memory for the cells of a window")
