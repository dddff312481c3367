# Reduces whole windows to accumulators. The windows lie in the input, or in the column buffer (columns.pxi).

cdef inline void start_box(ph_box *box, const Worker *w, const Reducer *reducer, const char *limit) noexcept nogil:
    cdef int loop
    box.how, box.pace, box.limit, box.carry = &reducer.how, w.pace, limit, NULL
    box.by_columns = box.slack = box.clamp = box.indices_offset = 0
    box.divisor = 0
    for loop in range(3):
        set_taps(box, loop, 1, 0, 0)


cdef inline void set_taps(ph_box *box, int loop, int64_t n, int64_t step, int64_t index_step) noexcept nogil:
    box.taps[loop], box.tap_step[loop], box.index_step[loop] = n, step, index_step


cdef inline TapLoop taps_of(const Axis *axis, const Run *run, int64_t cell_step, int64_t index_step) noexcept nogil:
    return TapLoop(run.taps, axis.dilation, -run.first, axis.size - 1 - run.first, run.leads, run.trails,
                cell_step, index_step)


cdef inline void use_taps(ph_box *box, int loop, const TapLoop *taps) noexcept nogil:
    cdef int64_t apart = taps.dilation if taps.count > 1 else 0
    set_taps(box, loop, taps.count, apart * taps.cell_step, apart * taps.index_step)


cdef inline void order_taps(ph_box *box, const TapLoop *zyx, bint columns_first) noexcept nogil:
    """Set the box's tap loops. A loop of one tap goes in the middle, where the unrolled kernels expect it."""
    if columns_first and (zyx[0].count != 1 or zyx[1].count != 1):
        use_taps(box, 0, zyx + 2)
        use_taps(box, 1, zyx + (zyx[1].count == 1))
        use_taps(box, 2, zyx + (zyx[1].count != 1))
    else:
        use_taps(box, 0, zyx + (zyx[0].count == 1))
        use_taps(box, 1, zyx + (zyx[0].count != 1))
        use_taps(box, 2, zyx + 2)


cdef inline void run_box(Worker *w, const Reducer *reducer, ph_box *box) noexcept nogil:
    simplify(&box.grid, reducer.in_size, w.recipe.acc_size)
    w.saw_nan |= reducer.loops.box(box)


cdef inline void columns_outermost(ph_box *box, const TapLoop *zyx) noexcept nogil:
    use_taps(box, 0, zyx + 2)
    use_taps(box, 1, zyx)
    use_taps(box, 2, zyx + 1)


cdef void run_halving(Worker *w, const Reducer *reducer, ph_box *box, const TapLoop *zyx, const Run *x) noexcept nogil:
    """Call the halving kernel, whose lanes are the outputs of a row."""
    cdef const Axis *axis = w.s.axis + X
    columns_outermost(box, zyx)
    box.grid.lanes, box.grid.n[2] = box.grid.n[2], 1
    simplify(&box.grid, 0 if w.s.masks else 2 * reducer.in_size * w.n[LANE], w.recipe.acc_size * w.n[LANE])
    box.before = axis.before if w.s.masks and not w.start[X] else 0
    box.cells = w.x_end - x.first if w.s.masks else 2 * (box.grid.lanes - 1) + x.taps
    w.saw_nan |= reducer.loops.halving(box)


cdef void run_joined(Worker *w, const Reducer *reducer, ph_box *box) noexcept nogil:
    box.before, box.cells = w.s.axis[X].before * w.n[LANE], w.n[X] * w.n[LANE]
    box.divides_by_taps = w.s.method.fuses and w.x_alike.n > 1
    simplify(&box.grid, reducer.in_size, w.recipe.acc_size)
    reducer.loops.joined(box)


cdef void run_dense(Worker *w, const Reducer *reducer, ph_box *box, const Run *x) noexcept nogil:
    """Pool at stride 1, where lanes run along the row, and keep the pixels that the stride wants."""
    cdef ph_grid kept = box.grid
    cdef int64_t pixel = w.n[LANE] * w.recipe.acc_size, positions = (x.n - 1) * x.advance + 1
    cdef int64_t indices_offset = box.indices_offset
    kept.src = box.grid.dst = buffer_at(w, PING)
    kept.src_step[1] = box.grid.dst_step[1] = positions * pixel
    kept.src_step[0] = box.grid.dst_step[0] = positions * pixel * kept.n[1]
    kept.lanes, kept.n[2] = x.n, 1
    box.grid.lanes, box.grid.n[2] = positions * w.n[LANE], 1
    box.indices_offset = w.s.buffer[PONG] - w.s.buffer[PING]
    run_box(w, reducer, box)
    w.recipe.isa.compact(&kept, pixel, pixel * x.advance)
    if w.recipe.gives_indices:
        kept.src += box.indices_offset
        kept.dst += indices_offset
        w.recipe.isa.compact(&kept, pixel, pixel * x.advance)


cdef void run_rectangle(Worker *w, const Reducer *reducer, ph_box *box, const TapLoop *zyx,
                        const Run *x) noexcept nogil:
    """Use the method's kernel where it fits these windows; those on a border are often too narrow for it."""
    cdef Across across = w.s.method.across if zyx[0].count and zyx[1].count else PLAIN
    if zyx[0].leads or zyx[0].trails or zyx[1].leads or zyx[1].trails or x.leads or x.trails:
        w.saw_nan |= general_windows(box, zyx)
    elif across == HALVING and x.advance == 2 and (x.n > 1 or w.s.masks) and 2 <= x.taps <= 3:
        run_halving(w, reducer, box, zyx, x)
    elif across == JOINED:
        run_joined(w, reducer, box)
    elif across == TRANSPOSING or (across == HORIZONTAL and fills_a_vector(w, x.taps)):
        columns_outermost(box, zyx)
        simplify(&box.grid, 0, 0)
        w.saw_nan |= (reducer.loops.transposing if across == TRANSPOSING else reducer.loops.horizontal)(box)
    elif across == DENSE and x.advance == w.s.axis[X].stride and x.n > 2:
        run_dense(w, reducer, box, x)
    else:
        run_box(w, reducer, box)


cdef void reduce_windows(Worker *w, const Reducer *reducer, const View *src, const char *limit, const View *dst,
                         const Run *z, const Runs *ys, const Runs *xs) noexcept nogil:
    """Call a kernel for each rectangle of like windows, from left to right, so that each overwrites stray stores."""
    cdef const Schedule *s = w.s
    # A fast float sum must add in the order that the column buffer would give: each column, and then the columns.
    cdef bint columns_first = w.recipe.rounds and not w.recipe.ordered and s.method.down == WHOLE
    cdef const Run *y
    cdef const Run *x
    cdef TapLoop zyx[3]
    cdef ph_box box
    cdef int64_t i, j
    cdef Run row = Run(0, w.n[X], w.x_origin, s.axis[X].stride, s.axis[X].ksize, 1, False, False)
    cdef Runs one_run = Runs(&row, 1)
    if s.method.pads or s.masks:  # every window is whole, so a row is one run
        row.divisor, xs = xs.run[0].divisor if w.x_alike.n == 1 else 1, &one_run
    start_box(&box, w, reducer, limit)
    box.slack, box.clamp = not s.method.fuses, s.method.fuses and w.recipe.clamps
    zyx[0] = taps_of(s.axis + Z, z, src.z, s.index_step[Z])
    for i in range(ys.n):
        y = ys.run + i
        zyx[1] = taps_of(s.axis + Y, y, src.y, s.index_step[Y])
        box.by_columns = columns_first and (z.taps != 1 or y.taps != 1)
        for j in range(xs.n):
            x = xs.run + j
            zyx[2] = taps_of(s.axis + X, x, src.x, s.index_step[X])
            span_runs(&box.grid, w, src, dst, y, x)
            box.grid.src += z.first * src.z
            box.indices_offset = s.buffer[RESULT_INDICES] - s.buffer[RESULTS]
            if s.method.fuses and w.recipe.finishing[0].divides:
                box.divisor = z.divisor * y.divisor * x.divisor if w.recipe.counts_divisors else w.recipe.divisor
            order_taps(&box, zyx, columns_first)
            run_rectangle(w, reducer, &box, zyx, x)


cdef void run_square(Worker *w, const View *src, const char *limit, const View *dst) noexcept nogil:
    cdef const Recipe *r = w.recipe
    cdef ph_square job
    job.how, job.y, job.x = &r.of_input.how, w.s.axis + Y, w.s.axis + X
    job.src, job.start, job.limit, job.dst = src.at + w.z_run.first * src.z, w.call.src, limit, dst.at
    job.planes, job.first_row, job.rows, job.lanes = w.n[PLANE], w.start[Y], w.n[Y], w.n[LANE]
    job.src_step[:], job.dst_step[:] = [src.plane, src.y, src.x], [dst.plane, dst.y, dst.x]
    job.clamp, job.counts, job.divisor = r.clamps, r.counts_divisors, r.divisor
    job.bounds[0], job.bounds[1] = read_real(job.how.lo, PH_F32), read_real(job.how.hi, PH_F32)
    w.saw_nan |= r.of_input.loops.square(&job)


cdef inline View results_view(const Worker *w, int64_t slack) noexcept nogil:
    cdef int64_t pixel = w.n[LANE] * w.recipe.acc_size, row = w.n[X] * pixel + slack
    return View(buffer_at(w, RESULTS), w.n[Y] * row, 0, row, pixel)


cdef inline View target_view(const Worker *w, const View *dst, int64_t rectangles) noexcept nogil:
    """Return where accumulators go. Rows need gaps if one rectangle's stores could reach an earlier one."""
    if w.s.method.fuses:
        return dst[0]
    return results_view(w, 0 if rectangles == 1 or fills_a_vector(w, w.n[LANE]) else w.recipe.isa.vector_bytes)


cdef View reduce_slice(Worker *w, const View *src, const char *limit, const View *dst) noexcept nogil:
    """Reduce one z of a tile, and return where the accumulators are."""
    cdef int64_t pixel = w.n[LANE] * w.recipe.acc_size, pitch = w.s.column_pitch
    cdef View columns, target
    if w.s.method.across == SQUARE:
        run_square(w, src, limit, dst)
        return dst[0]
    if w.s.method.down == WHOLE:
        target = target_view(w, dst, w.y_runs.n * w.x_runs.n)
        reduce_windows(w, &w.recipe.of_input, src, limit, &target, &w.z_run, &w.y_runs, &w.x_runs)
        return target
    # The view begins before the buffer, so that it is addressed by the input's own column numbers.
    columns = View(buffer_at(w, COLUMN_BUFFER) - w.x_origin * pixel, w.n[Y] * pitch, 0, pitch, pixel)
    if w.x_end > w.x_begin:  # or the tile lies wholly in the padding
        reduce_down(w, src, limit, &columns)
    return reduce_across(w, &columns, dst)


cdef inline Run first_taps(Run run, const Axis *axis) noexcept nogil:
    run.first = 0 if run.leads else run.first if run.taps else axis.size - 1
    return run


cdef void restore_first_nans(Worker *w, const View *src, const char *limit, const View *results) noexcept nogil:
    """Compare each result with its window's first tap again, now letting NaN win. No other value can change it."""
    cdef Run z = first_taps(w.z_run, w.s.axis + Z), y, x
    cdef ph_box box
    cdef int64_t i, j
    start_box(&box, w, &w.recipe.of_first_taps, limit)
    for i in range(w.y_runs.n):
        for j in range(w.x_runs.n):
            y, x = first_taps(w.y_runs.run[i], w.s.axis + Y), first_taps(w.x_runs.run[j], w.s.axis + X)
            span_runs(&box.grid, w, src, results, &y, &x)
            box.grid.src += z.first * src.z
            box.carry = box.grid.dst
            run_box(w, &w.recipe.of_first_taps, &box)
