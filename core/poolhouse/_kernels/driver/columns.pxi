# Reduces windows in two steps: down each column of the input into the column buffer, and then across that.

cdef void run_sweep(Worker *w, const Reducer *reducer, ph_sweep *sweep, int dimension) noexcept nogil:
    sweep.how, sweep.pace, sweep.outputs = &reducer.how, w.pace, w.n[dimension]
    sweep.first = <int64_t *>buffer_at(w, Y_BOUNDS if dimension == Y else X_BOUNDS)
    sweep.end = sweep.first + sweep.outputs
    w.saw_nan |= reducer.loops.sweep(sweep)


cdef void reduce_rows_in_passes(Worker *w, ph_box *box, int64_t rows, int64_t y_step, int64_t z_step) noexcept nogil:
    """Reduce a few rows at a time. Each pass goes on from the results of the last."""
    cdef const char *top = box.grid.src
    cdef int64_t depth, done, per_pass = ceil_div(rows, ceil_div(rows, w.s.rows_per_pass))
    set_taps(box, 1, 1, 0, 0)
    for depth in range(w.z_run.taps):
        done = 0
        while done < rows:
            box.grid.src = top + depth * z_step + done * y_step
            set_taps(box, 2, min(per_pass, rows - done), y_step, 0)
            w.saw_nan |= w.recipe.of_input.loops.box(box)
            box.carry = box.grid.dst
            done += box.taps[2]
    box.carry = NULL


cdef void reduce_down(Worker *w, const View *src, const char *limit, const View *columns) noexcept nogil:
    """Reduce along z and y, for every column that the tile reads."""
    cdef const Reducer *reducer = &w.recipe.of_input
    cdef const Run *z = &w.z_run
    cdef Run x = Run(w.x_begin, w.x_end - w.x_begin, w.x_begin, 1, 1, 1, False, False), row = each_of(1)
    cdef int64_t z_step = src.z * w.s.axis[Z].dilation, y_step = src.y * w.s.axis[Y].dilation, i
    cdef const Run *y
    cdef ph_sweep sweep
    cdef ph_box box
    if w.s.method.down == SWEPT and z.taps:
        span_runs(&sweep.grid, w, src, columns, &row, &x)
        sweep.grid.src += z.first * src.z
        simplify(&sweep.grid, reducer.in_size, w.recipe.acc_size)
        if fills_a_vector(w, sweep.grid.lanes):
            sweep.cell_step, sweep.output_step, sweep.clamp = src.y, columns.y, False
            sweep.depth, sweep.depth_step = z.taps, z_step
            run_sweep(w, reducer, &sweep, Y)
            return
    start_box(&box, w, reducer, limit)
    box.slack = w.s.spills
    for i in range(w.y_runs.n):
        y = w.y_runs.run + i
        span_runs(&box.grid, w, src, columns, y, &x)
        simplify(&box.grid, reducer.in_size, w.recipe.acc_size)
        box.grid.src += z.first * src.z
        if y.taps > w.s.rows_per_pass and z.taps:
            reduce_rows_in_passes(w, &box, y.taps, y_step, z_step)
        else:  # a loop of one tap goes in the middle, as in order_taps
            set_taps(&box, 1 + (y.taps == 1), z.taps, z_step, 0)
            set_taps(&box, 2 - (y.taps == 1), y.taps, y_step, 0)
            w.saw_nan |= reducer.loops.box(&box)


cdef void widen_rows(Worker *w, const char *cells, int64_t used, int64_t apart, char *result) noexcept nogil:
    """Widen the windows in passes, which take turns in the two halves of PING. The last fills `used` bytes."""
    cdef const Schedule *s = w.s
    cdef int64_t width = 1, half = (s.buffer[PONG] - s.buffer[PING]) // 128 * 64  # in whole cache lines
    cdef ph_box box
    cdef int index, loop
    start_box(&box, w, &w.recipe.of_partials, buffer_at(w, END))
    for loop in range(3):
        set_loop(&box.grid, loop, 1, 0, 0)
    box.grid.src = cells
    for index in range(s.passes):
        box.grid.dst = result if index == s.passes - 1 else buffer_at(w, PING) + index % 2 * half
        set_taps(&box, 2, s.pass_taps[index], width * apart, 0)
        width *= s.pass_taps[index]
        box.carry = cells + width * apart if s.pass_carries[index] else NULL
        width += s.pass_carries[index]
        box.grid.lanes = (used + (s.axis[X].ksize - width) * apart) // w.recipe.acc_size
        w.recipe.of_partials.loops.box(&box)
        box.grid.src = box.grid.dst


cdef View reduce_flat(Worker *w, const View *columns) noexcept nogil:
    """Reduce padded rows along x, as many as the cache holds at once, as if they were one long row."""
    cdef const Schedule *s = w.s
    cdef const Axis *axis = s.axis + X
    cdef int64_t rows = w.n[PLANE] * w.n[Y], row = 0, last_row = ((w.n[X] - 1) * axis.stride + 1) * columns.x
    cdef View result = View(buffer_at(w, PONG), columns.plane, 0, columns.y, columns.x)
    cdef ph_grid kept
    while row < rows:
        widen_rows(w, buffer_at(w, COLUMN_BUFFER) + row * columns.y,
                   (min(s.flat_rows, rows - row) - 1) * columns.y + last_row, axis.dilation * columns.x,
                   result.at + row * columns.y)
        row += s.flat_rows
    if axis.stride > 1:
        kept.src, kept.lanes = result.at, w.n[X]
        result = results_view(w, 0)
        kept.dst = result.at
        set_loop(&kept, 0, 1, 0, 0)
        set_loop(&kept, 1, 1, 0, 0)
        set_loop(&kept, 2, rows, columns.y, result.y)
        w.recipe.isa.compact(&kept, columns.x, columns.x * axis.stride)
    return result


cdef View reduce_across(Worker *w, const View *columns, const View *dst) noexcept nogil:
    """Reduce the column buffer along x. Each row of outputs reads one row of it."""
    cdef const Schedule *s = w.s
    cdef Run z = each_of(1), rows = each_of(w.n[Y]), x = each_of(1)
    cdef Runs ys = Runs(&rows, 1)
    cdef ph_sweep sweep
    cdef View target
    if s.method.across == FLAT:
        return reduce_flat(w, columns)
    if s.method.across == SWEEP and fills_a_vector(w, w.n[LANE]):
        target = target_view(w, dst, 1)
        span_runs(&sweep.grid, w, columns, &target, &rows, &x)
        sweep.cell_step, sweep.output_step, sweep.clamp = columns.x, target.x, s.method.fuses and w.recipe.clamps
        sweep.depth, sweep.depth_step = 1, 0
        run_sweep(w, &w.recipe.of_partials, &sweep, X)
        return target
    if s.method.fuses:  # the divisor must be that of the input's rows; no formula counts taps here, so these read one
        ys, z.divisor = w.y_alike, w.z_run.divisor
    target = target_view(w, dst, ys.n * (1 if s.method.pads or s.masks else w.x_runs.n))
    reduce_windows(w, &w.recipe.of_partials, columns, buffer_at(w, END), &target, &z, &ys, &w.x_runs)
    return target
