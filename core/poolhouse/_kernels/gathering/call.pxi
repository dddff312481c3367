# The gathering kernels, as Python calls them. gathering.h says what each field means.

cdef extern from "gathering/gathering.h" nogil:
    enum:
        PH_SUM, PH_MEAN, PH_MAX, PH_MIN, PH_MODE, PH_MEDIAN
        PH_PROPAGATES, PH_SKIPPED, PH_KEPT_IF_FIRST
        PH_NOTHING, PH_MASK, PH_COUNTS
        PH_INPUT, PH_BESIDE_INPUT, PH_OUTPUT, PH_BESIDE_OUTPUT, PH_ARRAYS, PH_MOST_AXES

    ctypedef struct ph_detour:
        int is_taken
        double first, last
        char below[16]
        char above[16]

    ctypedef struct ph_rule:
        int op, in_type, out_type, formula, nan, beside_input, beside_output, has_nodata, counts_padding, wraps, clamps
        int acc_type, by_columns
        int64_t min_valid, divisor
        char nodata[16]
        char fill[16]
        char lo[16]
        char hi[16]
        char raised[16]
        char lowered[16]
        ph_detour detour

    ctypedef struct ph_axis:
        int64_t size, outputs, ksize, stride, dilation, before, after, whole, parts, phase
        int64_t step[4]

    ctypedef struct ph_gathering:
        ph_rule rule
        int rank, lane_axis, row_axis, packed_axis
        int nearest[64]
        ph_axis axes[64]
        char *data[4]
        const char *limit[2]

    int ph_gather(const ph_gathering *, const ph_isa *, int, ph_checkpoint_fn) except -1


OPS = {"sum": PH_SUM, "avg": PH_MEAN, "max": PH_MAX, "min": PH_MIN, "mode": PH_MODE, "median": PH_MEDIAN}
NAN_RULES = {"propagates": PH_PROPAGATES, "skipped": PH_SKIPPED, "kept_if_first": PH_KEPT_IF_FIRST}


cdef int kind_beside(cnp.ndarray array) noexcept:
    return PH_NOTHING if array is None else PH_MASK if cnp.PyArray_ITEMSIZE(array) == 1 else PH_COUNTS


cdef int fill_rule(ph_rule *to, rule) except -1:
    to.op, to.in_type, to.out_type = OPS[rule.op], CODES[rule.in_type], CODES[rule.out_type]
    to.formula, to.nan, to.has_nodata = CODES[rule.formula], NAN_RULES[rule.nan], rule.nodata is not None
    to.counts_padding, to.wraps, to.clamps = rule.counts_padding, rule.wraps, rule.clamp is not None
    to.min_valid, to.divisor = rule.min_valid, rule.divisor
    put_bound(to.nodata, to.in_type, rule.nodata or 0)
    put_bound(to.fill, to.out_type, rule.fill)
    to.acc_type = CODES[rule.acc_type] if rule.acc_type else PH_F64 if to.in_type < PH_I8 else PH_I128
    to.by_columns = rule.by_columns
    (lo, hi), detour = rule.bounds, rule.detour
    put_bound(to.lo, to.out_type if to.op <= PH_MEAN else to.in_type, lo)
    put_bound(to.hi, to.out_type if to.op <= PH_MEAN else to.in_type, hi)
    memcpy(to.raised, to.lo, sizeof(to.lo))
    memcpy(to.lowered, to.hi, sizeof(to.hi))
    if detour is None:
        return 0
    to.detour.is_taken, to.detour.first, to.detour.last = True, detour.first, detour.last
    put_bound(to.detour.below, to.out_type, detour.below)
    put_bound(to.detour.above, to.out_type, detour.above)
    if to.clamps:
        put_bound(to.raised, to.out_type, detour.moved(lo))
        put_bound(to.lowered, to.out_type, detour.moved(hi))
    return 0


def run_gathering(InstructionSet isa not None, rule, axes, arrangement, arrays, int threads):
    """`arrays` are the input, what is beside it, the output, and what is beside that. None of them is empty."""
    cdef ph_gathering job
    cdef ph_axis *to
    cdef cnp.ndarray array
    cdef int at, which, failed
    memset(&job, 0, sizeof(job))
    fill_rule(&job.rule, rule)
    job.rule.beside_input, job.rule.beside_output = kind_beside(arrays[1]), kind_beside(arrays[3])
    job.rank = len(axes)
    job.lane_axis, job.row_axis, job.packed_axis, nearest = arrangement
    for at, axis in enumerate(axes):
        to, job.nearest[at] = &job.axes[at], nearest[at]
        to.size, to.outputs, to.ksize, to.stride, to.dilation, to.before, to.after, _, to.whole, to.parts, to.phase = axis
    for which, array in enumerate(arrays):
        if array is None:
            array = arrays[which - 1]  # never read; but a pointer that moves must not be NULL
        else:
            for at in range(job.rank):
                job.axes[at].step[which] = cnp.PyArray_STRIDE(array, at)
        job.data[which] = cnp.PyArray_BYTES(array)
        if which < PH_OUTPUT:
            job.limit[which] = end_of(array)
    with nogil:
        failed = ph_gather(&job, isa.isa, max(1, min(threads, <int>PH_MOST_THREADS)), checkpoint)
    if failed:
        raise MemoryError("no memory for the cells of a window")
