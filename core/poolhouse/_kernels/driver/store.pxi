# Finishes accumulators, and stores results and indices in the caller's arrays.

cdef void finish_rectangles(Worker *w, View src, View dst, int which, int64_t skipped) noexcept nogil:
    """Finish all but the first `skipped` channels of the tile with one of the two finishings."""
    cdef const Recipe *recipe = w.recipe
    cdef const Schedule *s = w.s
    cdef bint tabulates = s.tabulates and w.x_alike.n > 1 and not skipped
    cdef Run z = as_finished(w.z_run, w.recipe.counts_taps, w.recipe.counts_divisors), x = each_of(w.n[X])
    cdef const Run *y
    cdef ph_finish call
    cdef int64_t i, j
    call.how = recipe.finishing + which
    call.tap_table = <int32_t *>buffer_at(w, TAP_TABLE) if tabulates else NULL
    call.divisor_table = <int32_t *>buffer_at(w, DIVISOR_TABLE) if tabulates else NULL
    src.at += skipped * (recipe.acc_size if s.channel_dimension == LANE else src.plane)
    dst.at += skipped * (recipe.out_size if s.channel_dimension == LANE else dst.plane)
    for i in range(w.y_alike.n):
        y = w.y_alike.run + i
        for j in range(1 if tabulates else w.x_alike.n):
            if not tabulates:
                x = w.x_alike.run[j]
            span_runs(&call.grid, w, &src, &dst, y, &x)
            if s.channel_dimension == LANE:
                call.grid.lanes -= skipped
            else:
                call.grid.n[0] -= skipped
            if tabulates:
                call.grid.lanes, call.grid.n[2] = call.grid.lanes * x.n, 1
            simplify(&call.grid, 0 if tabulates else recipe.acc_size, 0 if tabulates else recipe.out_size)
            call.length[0], call.length[1], call.length[2] = z.taps, y.taps, x.taps
            call.taps, call.divisor = z.taps * y.taps * x.taps, w.recipe.divisor * z.divisor * y.divisor * x.divisor
            recipe.finisher[which](&call)


cdef void finish_slice(Worker *w, const View *src, const View *dst) noexcept nogil:
    cdef int dimension = w.s.channel_dimension
    cdef int64_t grouped = w.recipe.grouped - w.start[dimension]
    cdef Run y = each_of(w.n[Y]), x = each_of(w.n[X])
    cdef ph_box box
    if w.recipe.copies:  # a window of one tap
        start_box(&box, w, &w.recipe.of_partials, buffer_at(w, END))
        span_runs(&box.grid, w, src, dst, &y, &x)
        box.clamp = w.recipe.clamps
        run_box(w, &w.recipe.of_partials, &box)
        return
    if grouped > 0:
        finish_rectangles(w, src[0], dst[0], 0, 0)
    if grouped < w.n[dimension]:
        finish_rectangles(w, src[0], dst[0], 1, max(grouped, 0))


cdef inline void store_index_line(char *dst, int64_t dst_step, const char *found, int found_size, int64_t n,
                                  int64_t first, int64_t step) noexcept nogil:
    cdef int64_t i
    if found_size == 4 and dst_step == 8:  # the usual case, in a form that the compiler vectorizes
        for i in range(n):
            (<int64_t *>dst)[i] = first + (<const int32_t *>found)[i]
            first += step
    else:
        for i in range(n):
            (<int64_t *>(dst + i * dst_step))[0] = first + i * step + (
                (<const int32_t *>found)[i] if found_size == 4 else (<const int64_t *>found)[i])


cdef void store_indices(Worker *w, const View *results, int64_t z) noexcept nogil:
    """Add the index of each window's first tap to what the kernels found."""
    cdef const Schedule *s = w.s
    cdef const int64_t *step = s.dst_indices_step
    cdef const int64_t *index_step = s.index_step
    cdef char *indices = w.call.indices + tile_offset(w, step, True) + z * step[Z]
    cdef const char *found = results.at + s.buffer[RESULT_INDICES] - s.buffer[RESULTS]
    cdef int64_t base = tile_offset(w, index_step, False) + w.z_run.first * index_step[Z]
    cdef int64_t plane, i, row, j, pixel, first
    cdef int size = w.recipe.acc_size
    cdef const Run *y
    cdef const Run *x
    cdef const char *src
    cdef char *dst
    for plane in range(w.n[PLANE]):
        for i in range(w.y_runs.n):
            y = w.y_runs.run + i
            for row in range(y.n):
                for j in range(w.x_runs.n):
                    x = w.x_runs.run + j
                    src = found + plane * results.plane + (y.at + row) * results.y + x.at * results.x
                    dst = indices + plane * step[PLANE] + (y.at + row) * step[Y] + x.at * step[X]
                    first = base + offset(index_step + PLANE, plane, 0, y.first + row * y.advance)
                    first += x.first * index_step[X]
                    if w.n[LANE] == 1:
                        store_index_line(dst, step[X], src, size, x.n, first, x.advance * index_step[X])
                        continue
                    for pixel in range(x.n):
                        store_index_line(dst + pixel * step[X], step[LANE], src + pixel * results.x, size, w.n[LANE],
                                         first + pixel * x.advance * index_step[X], index_step[LANE])


cdef inline int64_t tile_offset(const Worker *w, const int64_t *step, bint spatial) noexcept nogil:
    cdef int64_t total = w.start[OUTER] * step[OUTER] + w.start[PLANE] * step[PLANE] + w.start[LANE] * step[LANE]
    return total + offset(step + Z, w.start[Z], w.start[Y], w.start[X]) if spatial else total


cdef void scatter(const Worker *w, const View *staged, char *dst) noexcept nogil:
    """Copy a finished tile to an output whose lanes are not adjacent."""
    cdef const int64_t *step = w.s.dst_step
    cdef int size = w.recipe.out_size
    cdef int64_t pixels = w.n[X], rows = w.n[Y], slices = w.n[Z], plane, z, y, x, lane
    cdef int64_t x_step = size if pixels == 1 else step[X]
    cdef const char *source
    cdef char *to
    if x_step == size and (rows == 1 or step[Y] == pixels * size):
        pixels, rows = pixels * rows, 1
        if step[Z] == pixels * size:
            pixels, slices = pixels * slices, 1
    for plane in range(w.n[PLANE]):
        for z in range(slices):
            for y in range(rows):
                source = staged.at + plane * staged.plane + z * staged.z + y * staged.y
                to = dst + offset(step + PLANE, plane, z, y)
                if x_step == size:
                    w.recipe.isa.transpose(source, staged.x, to, step[LANE], pixels, w.n[LANE], size)
                    continue
                for x in range(pixels):
                    for lane in range(w.n[LANE]):
                        move(to + x * x_step + lane * step[LANE], source + x * staged.x + lane * size, size)
