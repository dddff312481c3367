# In these outermost loops, threads take tiles. No result depends on how they are cut.

cdef void prepare_rows(Worker *w) noexcept nogil:
    cdef const Schedule *s = w.s
    cdef int64_t *bounds = <int64_t *>buffer_at(w, Y_BOUNDS)
    find_runs(s.axis + Y, w.start[Y], w.n[Y], &w.y_runs)
    join_alike(&w.y_runs, w.recipe.counts_taps, w.recipe.counts_divisors, &w.y_alike)
    if s.method.down == SWEPT:
        list_bounds(&w.y_runs, bounds, bounds + w.n[Y])


cdef void prepare_columns(Worker *w) noexcept nogil:
    cdef const Schedule *s = w.s
    cdef const Axis *axis = s.axis + X
    cdef int64_t *bounds = <int64_t *>buffer_at(w, X_BOUNDS)
    cdef int32_t *taps = <int32_t *>buffer_at(w, TAP_TABLE)
    cdef int32_t *divisors = <int32_t *>buffer_at(w, DIVISOR_TABLE)
    cdef const Run *run
    cdef int64_t i, lane
    find_runs(axis, w.start[X], w.n[X], &w.x_runs)
    join_alike(&w.x_runs, w.recipe.counts_taps, w.recipe.counts_divisors, &w.x_alike)
    if s.method.across == SWEEP:
        list_bounds(&w.x_runs, bounds, bounds + w.n[X])
    w.x_begin, w.x_end = axis.size, 0
    for i in range(w.x_runs.n):
        run = w.x_runs.run + i
        if run.taps:
            w.x_begin = min(w.x_begin, run.first)
            w.x_end = max(w.x_end, run.first + (run.n - 1) * run.advance + (run.taps - 1) * axis.dilation + 1)
    w.x_origin = w.start[X] * axis.stride - axis.before if s.method.pads else w.x_begin
    if s.method.pads:
        fill(buffer_at(w, COLUMN_BUFFER), s.buffer[PING] - s.buffer[COLUMN_BUFFER],
             w.recipe.of_input.how.seed, w.recipe.acc_size)
    if s.tabulates and w.x_alike.n > 1:
        for i in range(w.x_alike.n):
            run = w.x_alike.run + i
            for lane in range(run.at * w.n[LANE], (run.at + run.n) * w.n[LANE]):
                taps[lane], divisors[lane] = run.taps, run.divisor


cdef void fill(char *buffer, int64_t size, const char *value, int value_size) noexcept nogil:
    cdef int64_t done = value_size
    memcpy(buffer, value, value_size)
    while done < size:
        memcpy(buffer + done, buffer, min(done, size - done))
        done *= 2


cdef inline View packed(char *at, int64_t slices, int64_t rows, int64_t columns, int64_t pixel) noexcept nogil:
    return View(at, slices * rows * columns * pixel, rows * columns * pixel, columns * pixel, pixel)


cdef void run_tile(Worker *w) noexcept nogil:
    cdef const Schedule *s = w.s
    cdef const Axis *axis = s.axis
    cdef const int64_t *step = s.src_step
    cdef const char *limit = w.call.limit
    cdef View src = View(<char *>w.call.src + tile_offset(w, step, False), step[PLANE], step[Z], step[Y], step[X])
    cdef char *output = w.call.dst + tile_offset(w, s.dst_step, True)
    cdef View dst = View(output, s.dst_step[PLANE], s.dst_step[Z], s.dst_step[Y], s.dst_step[X])
    cdef View planes, results, dst_slice
    cdef int in_size = w.recipe.in_size
    cdef int64_t z
    if s.by_planes:
        planes = packed(buffer_at(w, PLANES), axis[Z].size, axis[Y].size, axis[X].size,
                          w.n[LANE] * in_size)
        w.recipe.isa.transpose(src.at, step[LANE], planes.at, planes.x, w.n[LANE],
                                axis[Z].size * axis[Y].size * axis[X].size, in_size)
        src, limit = planes, buffer_at(w, END)
    if s.stages:
        dst = packed(buffer_at(w, STAGED), w.n[Z], w.n[Y], w.n[X], w.n[LANE] * w.recipe.out_size)
    dst_slice = dst
    for z in range(w.n[Z]):
        w.z_run = window_at(axis + Z, w.start[Z] + z)
        dst_slice.at = dst.at + z * dst.z
        ph_spend(w.pace, 64 + w.n[PLANE] * w.n[Y] * w.n[X] * w.n[LANE] // 4)  # for all the loops that a tile bounds
        results = reduce_slice(w, &src, limit, &dst_slice)
        if w.recipe.keeps_first_nan:
            restore_first_nans(w, &src, limit, &results)
        if not s.method.fuses:
            finish_slice(w, &results, &dst_slice)
        if w.recipe.gives_indices:
            store_indices(w, &results, z)
    if s.stages:
        scatter(w, &dst, output)


# The first dimension changes fastest. Rows follow each other to share input. x is last, as its tables cost the most.
cdef int[6] TILE_ORDER = [Y, Z, LANE, PLANE, OUTER, X]


cdef void run_item(Worker *w, int64_t item) noexcept nogil:
    cdef int64_t y = w.start[Y], x = w.start[X], lanes = w.n[LANE], tiles
    cdef int dimension
    for dimension in TILE_ORDER:
        tiles = w.s.tiles[dimension]
        w.start[dimension] = 0
        if tiles > 1:
            w.start[dimension], item = item % tiles * w.s.tile[dimension], item // tiles
        w.n[dimension] = min(w.s.tile[dimension], w.s.axis[dimension].outputs - w.start[dimension])
    if w.start[Y] != y:
        prepare_rows(w)
    if w.start[X] != x or w.n[LANE] != lanes:
        prepare_columns(w)
    run_tile(w)


cdef void take_tiles(void *context, int seat, char *scratch, ph_pace *pace) noexcept nogil:
    cdef Call *call = <Call *>context
    cdef int64_t first, item, end, done = 0
    cdef int later, owner
    cdef Worker w
    w.call, w.s, w.recipe, w.scratch, w.pace = call, call.schedule, call.schedule.recipe, scratch, pace
    w.y_runs.run, w.y_alike.run = <Run *>buffer_at(&w, Y_RUNS), <Run *>buffer_at(&w, Y_ALIKE)
    w.x_runs.run, w.x_alike.run = <Run *>buffer_at(&w, X_RUNS), <Run *>buffer_at(&w, X_ALIKE)
    w.start[Y] = w.start[X] = w.n[LANE] = -1
    w.saw_nan = 0
    for later in range(call.threads):  # it starts with its own range, which is still in its cache from the last call
        owner = (seat + later) % call.threads
        end = call.items * (owner + 1) // call.threads
        while True:
            first = call.items * owner // call.threads
            first += __atomic_fetch_add(call.taken[owner], call.batch, __ATOMIC_RELAXED)
            if first >= end:
                break
            for item in range(first, min(first + call.batch, end)):
                run_item(&w, item)
                done += 1
    __atomic_fetch_add(&call.done, done, __ATOMIC_RELAXED)
    __atomic_fetch_add(&call.saw_nan, w.saw_nan, __ATOMIC_RELAXED)
