# Maps the axes N, C, D, H and W onto the driver's six dimensions.

cdef enum:  # the steps of an Axis, which have the meanings that they have in Schedule
    SRC, DST, DST_INDICES, INDEX


ctypedef struct LetteredAxes:
    Axis n, c, d, h, w


cdef void complete(Axis *axis) noexcept:
    """Set a stride or a dilation that nothing steps by to 1, and work out the properties of _layer/windows.py."""
    axis.stride = axis.stride if axis.outputs > 1 else 1
    axis.dilation = axis.dilation if axis.ksize > 1 else 1
    axis.span = (axis.ksize - 1) * axis.dilation + 1
    axis.end = axis.size if axis.adaptive else (axis.outputs - 1) * axis.stride - axis.before + axis.span
    axis.most_taps = min(axis.ksize, ceil_div(axis.size, axis.dilation))
    axis.edges = ceil_div(max(axis.before, 0), axis.stride) + ceil_div(max(axis.end - axis.size, 0), axis.stride)
    axis.edges = min(axis.edges, axis.outputs)


cdef int fill_axis(Axis *a, axis) except -1:
    """Copy an Axis of _layer/windows.py."""
    a.size, a.outputs, a.ksize, a.stride, a.dilation, a.before, a.after, a.adaptive, a.whole, a.parts, a.phase = axis
    complete(a)
    return 0


cdef Axis one_cell() noexcept:
    cdef Axis made
    memset(&made, 0, sizeof(made))
    made.size = made.outputs = made.ksize = 1
    complete(&made)
    return made


cdef LetteredAxes lettered_axes(reduction, tuple strides, tuple out_strides) except *:
    cdef LetteredAxes t
    cdef Axis *by_letter[5]
    cdef Axis *a
    cdef int64_t packed = sizeof(int64_t)
    cdef bint replicates = reduction.arithmetic.replicates_border, counts_padding = reduction.arithmetic.counts_padding
    cdef str letters = reduction.letters, output_letters = reduction.output_letters
    cdef tuple axes = reduction.axes, index_steps = reduction.index_steps
    cdef int at
    by_letter[:] = [&t.n, &t.c, &t.d, &t.h, &t.w]
    t.n = t.c = t.d = t.h = t.w = one_cell()
    for at in range(len(letters)):
        a = by_letter[<int>"NCDHW".find(letters[at])]
        fill_axis(a, axes[at])
        a.replicates, a.counts_padding = replicates, counts_padding
        a.step[SRC], a.step[INDEX] = strides[at], index_steps[at] if index_steps else 0
    for at in reversed(range(len(letters))):
        a = by_letter[<int>"NCDHW".find(output_letters[at])]
        a.step[DST], a.step[DST_INDICES] = out_strides[at], packed if index_steps else 0
        packed *= a.outputs
    return t


cdef void join_planes(Axis *n, Axis *c) noexcept:
    """Let `c` walk the batch too, if their steps line up."""
    cdef bint line_up = True
    for array in range(4):
        line_up &= n.step[array] == c.size * c.step[array]
    if c.size == 1:
        c[0] = n[0]
    elif n.size == 1 or line_up:
        c.size = c.outputs = n.size * c.size
        c.stride = 1
        complete(c)
    else:
        return
    n[0] = one_cell()


cdef bint has_packed_planes(const LetteredAxes *t, int64_t item) noexcept:
    return ((t.w.size == 1 or t.w.step[SRC] == item) and (t.h.size == 1 or t.h.step[SRC] == t.w.size * item)
            and (t.d.size == 1 or t.d.step[SRC] == t.h.size * t.w.size * item))


cdef bint arrange(Schedule *s, LetteredAxes t, bint by_planes) noexcept:
    """Arrange the axes, and return whether that was possible. It always is, unless the lanes are to be planes."""
    cdef const Recipe *r = s.recipe
    cdef Axis order[6]
    cdef Axis none = one_cell()
    cdef bint channels_last = t.c.size > 1 and t.c.step[SRC] == r.in_size, pools_channels = t.c.ksize > 1
    cdef int at
    s.by_planes, s.channel_dimension = by_planes, LANE
    if pools_channels or channels_last:
        if by_planes:
            return False
        if not pools_channels:
            order[:] = [none, t.n, t.d, t.h, t.w, t.c]
        elif channels_last:
            order[:] = [t.n, t.d, t.h, t.w, t.c, none]
        else:
            order[:] = [t.n, t.d, t.c, t.h, t.w, none]
    else:
        if not r.grouped:  # or some channels round another way, and must stay apart from the batch
            join_planes(&t.n, &t.c)
        if not by_planes:
            order[:] = [t.n, t.c, t.d, t.h, t.w, none]
            s.channel_dimension = PLANE
        elif t.c.size > 1 and has_packed_planes(&t, r.in_size):
            order[:] = [t.n, none, t.d, t.h, t.w, t.c]
        else:
            return False
    for at in range(6):
        s.axis[at], s.src_step[at], s.dst_step[at] = order[at], order[at].step[SRC], order[at].step[DST]
        s.dst_indices_step[at], s.index_step[at] = order[at].step[DST_INDICES], order[at].step[INDEX]
    s.stages = s.axis[LANE].size > 1 and s.dst_step[LANE] != r.out_size
    s.packed_src = by_planes or s.src_step[X] == s.axis[LANE].size * r.in_size
    s.packed_dst = s.stages or s.dst_step[X] == s.axis[LANE].size * r.out_size
    return True
