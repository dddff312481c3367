# Estimates a schedule's time from counts of what it does. It only ranks schedules; it never changes a result.
# weights.py has what each count costs.

cpdef enum Count:
    TILE, CALL, POINT, LOOPED_POINT, NARROW_POINT
    UNROLLED_TAP, UNROLLED_STORE, LOOPED_TAP, LOOPED_STORE, TAP_LOOP, LONE_TAP, SHIFTED_TAP, FAR_TAP, COLD_TAP
    HALVING_ROW, HALVING_STORE, TALL_TAP, TALL_STORE, JOINED_TAP, JOINED_STORE, SQUARE_ROW, SQUARE_STORE
    TRANSPOSING_POINT, TRANSPOSING_VECTOR, WIDE_TAP, HORIZONTAL_POINT, HORIZONTAL_ROW, SWEEP_STEP, LONE_SWEEP_STEP
    DIVISION, COMPACT_STEP, TRANSPOSED, TRANSPOSED_BYTES
    FINISH_POINT, FINISH_FLOAT, FINISH_INTEGER, FINISH_TABLE, FAR_BUFFER, COSTLY_TAP, SCALAR
    COUNTS


ctypedef struct Tally:  # the counts for one slice of one tile
    const Schedule *s
    double count[<int>COUNTS]
    double width  # accumulators in a vector
    double rows, columns, lanes
    bint whole    # the tile has all lanes
    bint is_large  # the input comes from beyond the second cache, where loops over taps defeat the prefetcher


cdef double GENERAL = 4  # the general kernels' time for one value, in units of SCALAR
cdef double[6] EXTRA_FOR_COMBINE = [0, 0, 0.4, 1, 1, 2]  # in the order of abi.h
cdef double[4] EXTRA_FOR_LOAD = [0, 2, 0.3, 20]


cdef inline void add(Tally *t, Count what, double amount) noexcept:
    t.count[<int>what] += amount


cdef double mean_taps(const Axis *axis) noexcept:
    if axis.adaptive:
        return <double>axis.size / axis.outputs + 1
    return max(axis.most_taps * (1 - <double>axis.edges / axis.outputs / 4), 1)


cdef double mean_runs(const Schedule *s, int dimension) noexcept:
    cdef const Axis *axis = s.axis + dimension
    if axis.adaptive:
        return s.tile[dimension] / 2.0 + 0.5
    return min(s.tile[dimension], 1 + <double>axis.edges / axis.dilation / s.tiles[dimension])


cdef void count_taps(Tally *t, const Reducer *reducer, double taps) noexcept:
    """Count what these taps cost beyond a plain load."""
    if reducer.loops.box == general_box:
        add(t, SCALAR, GENERAL * taps * min(t.width, t.lanes * t.columns))
    add(t, COSTLY_TAP, taps * (EXTRA_FOR_COMBINE[reducer.how.combine] + EXTRA_FOR_LOAD[reducer.how.load]))


cdef double count_box(Tally *t, const Reducer *reducer, double points, double lanes, double outer, double inner,
                      bint carries) noexcept:
    """Count the work of one box, and return how many vectors it stores."""
    cdef double vectors = points * ceil(lanes / t.width), rest = lanes % (4 * t.width)
    cdef bint is_small = (outer == 1 and inner <= 5) or (outer in (2, 3) and inner in (2, 3))
    add(t, NARROW_POINT if lanes < t.width else POINT, points)
    if reducer.loops.halving and is_small and not carries:  # a reducer that can halve is unrolled too
        slides = outer == inner == 3 and lanes >= 4 * t.lanes >= 4 * t.width
        add(t, UNROLLED_TAP, vectors * (4 if slides else outer * inner))
        add(t, UNROLLED_STORE, vectors)
    elif reducer.loops.halving and outer == 1 and lanes >= PH_TALL_VECTORS * t.width:
        add(t, TALL_TAP, (vectors + 2 * points) * (inner + carries))
        add(t, TALL_STORE, vectors)
    else:
        add(t, LOOPED_TAP, vectors * (outer * inner + carries))
        add(t, COLD_TAP, vectors * outer * inner * (t.is_large and reducer == &t.s.recipe.of_input))
        add(t, LOOPED_POINT, points * (lanes > t.width))
        add(t, LOOPED_STORE, vectors)
        add(t, TAP_LOOP, vectors * outer)
        if t.rows * t.columns < 4 and 0 < rest <= t.width:  # no other vector hides the adder's latency
            add(t, LONE_TAP, points * outer * inner)
    count_taps(t, reducer, vectors * outer * inner)
    return vectors


cdef void count_sweep(Tally *t, const Reducer *reducer, double points, double lanes, int dimension,
                      double depth) noexcept:
    cdef const Axis *axis = t.s.axis + dimension
    cdef double outputs = t.s.tile[dimension], vectors = points * ceil(lanes / t.width)
    cdef double pivots = ceil(outputs / (axis.ksize // axis.stride + 1))
    cdef double loads = (outputs * axis.stride + pivots * mean_taps(axis)) * depth
    add(t, SWEEP_STEP if lanes >= 4 * t.width else LONE_SWEEP_STEP, vectors * (loads + 3 * outputs))
    add(t, CALL, 1)
    count_taps(t, reducer, vectors * loads)


cdef void count_compact(Tally *t) noexcept:
    cdef int pixel = t.s.tile[LANE] * t.s.recipe.acc_size
    add(t, COMPACT_STEP, t.rows * ceil(t.columns / t.s.recipe.isa.compacted(pixel, pixel * t.s.axis[X].stride)))
    add(t, POINT, t.rows)
    add(t, CALL, 1)


cdef void count_wide_windows(Tally *t, const Reducer *reducer, double height) noexcept:
    cdef double points = t.rows * t.columns, vectors = points * ceil(t.s.axis[X].most_taps / t.width)
    if t.s.method.across == HORIZONTAL:
        add(t, HORIZONTAL_POINT, points)
        add(t, HORIZONTAL_ROW, points * height)
    else:
        add(t, TRANSPOSING_POINT, points)
        add(t, TRANSPOSING_VECTOR, vectors)
    add(t, WIDE_TAP, vectors * height)
    count_taps(t, reducer, vectors * height)


cdef void count_windows(Tally *t, const Reducer *reducer, double height, double calls) noexcept:
    """Count the work of reduce_windows in driver/reduce.pxi."""
    cdef const Schedule *s = t.s
    cdef const Axis *x = s.axis + X
    cdef Method m = s.method
    cdef bint of_input = m.down == WHOLE
    cdef double edges = 0 if m.pads or s.masks else t.columns if x.adaptive else <double>x.edges / s.tiles[X]
    cdef double inside = max(t.columns - edges, 0), stored, halved, loads
    cdef double outer = 1 if height == 1 else x.ksize, inner = x.ksize if height == 1 else height
    cdef bint packed = t.whole and (s.packed_src or not of_input) and (s.packed_dst or not m.fuses)
    add(t, CALL, calls * (1 if m.pads or s.masks else mean_runs(s, X)))
    if m.across in (TRANSPOSING, HORIZONTAL):
        count_wide_windows(t, reducer, height)
        return
    stored = count_box(t, reducer, t.rows * edges, t.lanes, 1 if height == 1 else mean_taps(x),
                       mean_taps(x) if height == 1 else height, False)
    if m.across == HALVING:
        halved = t.rows * ceil(inside / (paired_windows(s) or t.width))
        stored += halved
        add(t, HALVING_ROW, t.rows)
        add(t, HALVING_STORE, halved * (x.ksize - 1))
        loads = halved * height * min(x.ksize, ceil(2 * inside * t.lanes / t.width))
        add(t, UNROLLED_TAP, loads)
        count_taps(t, reducer, loads)
    elif m.across == JOINED:
        stored += ceil(t.rows * t.columns * t.lanes / t.width) + (calls - 1) * s.tile[PLANE] / 2
        add(t, JOINED_TAP, stored * x.ksize)
        add(t, JOINED_STORE, stored)
    elif m.across == DENSE or (x.stride == 1 and packed):  # a row is one run of lanes
        stored += count_box(t, reducer, t.rows * (inside > 0), inside * x.stride * t.lanes, outer, inner, False)
    else:
        stored += count_box(t, reducer, t.rows * inside, t.lanes, outer, inner, False)
    if m.across == DENSE:
        count_compact(t)
    add(t, SHIFTED_TAP, stored * outer * inner * (t.lanes % t.width != 0))
    add(t, DIVISION, stored * (m.fuses and s.recipe.finishing[0].divides))
    if of_input and height * extent(x, 1, False) * t.lanes * s.recipe.in_size > 16 << 10:  # a window outgrows the cache
        add(t, FAR_TAP, stored * outer * inner)


cdef void count_square(Tally *t) noexcept:
    cdef const Axis *x = t.s.axis + X
    cdef double vectors = t.rows * (t.columns * ceil(t.lanes / t.width) if t.lanes > 1 else ceil(t.columns / t.width))
    if t.lanes > 1:  # each loop starts anew: over a pixel, along a row, or down a strip
        add(t, SQUARE_ROW, t.rows * (t.columns + 20))
    else:
        add(t, SQUARE_ROW, t.rows * (1 if x.stride == 2 else 4 * vectors / t.rows / t.s.tile[Y]) * 1.3)
    add(t, SQUARE_STORE, vectors * (1.5 if x.ksize == 3 and x.stride == 2 else 1))
    add(t, DIVISION, vectors * t.s.recipe.rounds)


cdef void count_columns_and_across(Tally *t) noexcept:
    cdef const Schedule *s = t.s
    cdef const Reducer *of_input = &s.recipe.of_input
    cdef const Reducer *of_partials = &s.recipe.of_partials
    cdef double cells = extent(s.axis + X, s.tile[X], False), depth = mean_taps(s.axis + Z), stored
    cdef double points = 1 if t.whole and s.packed_src else cells, lanes = cells * t.lanes / points, joined = 1
    if s.method.down == SWEPT:
        count_sweep(t, of_input, s.tile[PLANE] * points, lanes, Y, depth)
    else:
        add(t, CALL, mean_runs(s, Y))
        if points == 1 and s.axis[Y].stride == 1 and s.column_pitch == lanes * s.recipe.acc_size:  # the rows join too
            joined = s.tile[Y] / mean_runs(s, Y)
        count_box(t, of_input, t.rows * points / joined, lanes * joined, 1, s.axis[Y].most_taps * depth, False)
    if s.method.across == FLAT:
        for at in range(s.passes):
            stored = count_box(t, of_partials, 1, t.rows * s.column_pitch / s.recipe.acc_size, 1, s.pass_taps[at],
                               s.pass_carries[at])
            add(t, CALL, 1)
            add(t, SHIFTED_TAP, stored * s.pass_taps[at])
        if s.axis[X].stride > 1:
            count_compact(t)
    elif s.method.across == SWEEP:
        count_sweep(t, of_partials, t.rows, t.lanes, X, 1)
    else:
        count_windows(t, of_partials, 1, mean_runs(s, Y) if s.method.fuses and varies(s, Y) else 1)


cdef void count_finish(Tally *t) noexcept:
    cdef const Schedule *s = t.s
    cdef const Recipe *r = s.recipe
    cdef double across = mean_runs(s, X) if varies(s, X) and not s.tabulates else 1
    cdef double values = t.rows * t.columns * t.lanes
    cdef double points = t.rows * (across if s.stages or (s.packed_dst and t.whole) else t.columns)
    cdef double vectors = points * ceil(values / points * r.out_size / r.isa.vector_bytes)
    cdef double parts = max(1, 4 // r.out_size)  # vectors of floats in each
    add(t, CALL, across * (mean_runs(s, Y) if varies(s, Y) else 1))
    if not (r.vector_finish or r.copies):
        add(t, SCALAR, GENERAL * values)
        return
    add(t, FINISH_POINT, points)
    add(t, FINISH_FLOAT if r.trivial else FINISH_INTEGER, vectors * (1 if r.trivial else parts))
    add(t, FINISH_TABLE, vectors * parts * s.tabulates)
    add(t, DIVISION, vectors * (r.trivial and r.finishing[0].divides))


cdef void count_transpose(Tally *t, double rows, double columns, int item) noexcept:
    cdef double side = 16 // item, slices = t.s.tile[Z]
    cdef double vectors = ceil(rows * item / t.s.recipe.isa.vector_bytes) * ceil(columns / side) * side / slices
    if min(rows, columns) < side:
        add(t, SCALAR, rows * columns / slices)
    else:
        add(t, TRANSPOSED, vectors)
        add(t, TRANSPOSED_BYTES, vectors * (item < 4))


cdef double nanoseconds(Schedule *s, Tally *t) noexcept:
    """Return the estimated time, and leave the whole job's counts in the tally."""
    cdef double slices = count_tiles(s) * s.tile[Z], in_bytes = s.recipe.in_size, total = 0
    memset(t, 0, sizeof(Tally))
    t.s, t.width = s, s.recipe.isa.vector_bytes // s.recipe.acc_size
    t.rows, t.columns, t.lanes = <double>s.tile[PLANE] * s.tile[Y], s.tile[X], s.tile[LANE]
    t.whole = s.by_planes or s.tile[LANE] == s.axis[LANE].size
    for at in range(6):
        in_bytes *= s.axis[at].size
    t.is_large = in_bytes > 1 << 20 and not s.by_planes
    if s.method.across == SQUARE:
        count_square(t)
    elif s.method.down == WHOLE:
        count_windows(t, &s.recipe.of_input, s.axis[Y].most_taps * mean_taps(s.axis + Z), mean_runs(s, Y))
    else:
        count_columns_and_across(t)
    if not s.method.fuses:
        count_finish(t)
    if s.by_planes:
        count_transpose(t, t.lanes, <double>s.axis[Z].size * s.axis[Y].size * s.axis[X].size, s.recipe.in_size)
    if s.stages:
        count_transpose(t, t.rows * t.columns * s.tile[Z], t.lanes, s.recipe.out_size)
    add(t, FAR_BUFFER, s.buffer[END] / 32.0 / s.tile[Z] * (s.buffer[END] > 48 << 10))
    add(t, TILE, 1.0 / s.tile[Z])
    for at in range(<int>COUNTS):
        t.count[at] *= slices
        total += t.count[at] * s.recipe.weights[at]
    return total
