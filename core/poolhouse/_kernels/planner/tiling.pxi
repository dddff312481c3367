# Sizes the tiles and buffers of one method. Sizes could overflow, so they are doubles until they are known to be small.

cdef enum:
    SLACK = 256  # bytes after every buffer, as kernels read and write whole vectors
    FIXED_SCRATCH = 4 << 20  # bytes for each thread, beyond what wide windows need
    LONGEST_TILE = 8192


cdef int64_t evened(int64_t size, double most, int64_t unit) noexcept:
    """Return a tile length near `most`, in whole units, that cuts `size` into like parts."""
    cdef int64_t parts = 1 if most >= size else ceil_div(size, max(<int64_t>most, 1))
    return min(size, ceil_div(ceil_div(size, parts), unit) * unit)


cdef int64_t extent(const Axis *axis, int64_t outputs, bint padded) noexcept:
    """Return the most cells that so many neighbouring outputs read."""
    if axis.adaptive:
        return min(axis.size, <int64_t>(<int128>outputs * axis.whole // axis.parts) + 2)
    cdef int64_t cells = (outputs - 1) * axis.stride + axis.span
    return cells if padded else min(axis.size, cells)


cdef inline bint buffers_cells(const Schedule *s) noexcept:
    """Return whether the buffers have a pixel for each column of the input, and not just for each of the output."""
    return s.method.down != WHOLE or s.method.across == DENSE


cdef inline bint takes_whole_rows(const Schedule *s) noexcept:
    return s.method.across in (JOINED, SQUARE)


cdef double row_bytes(const Schedule *s, int64_t columns, int64_t lanes) noexcept:
    cdef double pixels = max(extent(s.axis + X, columns, s.method.pads), columns) if buffers_cells(s) else columns
    return pixels * lanes * s.recipe.acc_size


cdef int64_t least_rows(const Schedule *s) noexcept:
    cdef const Axis *y = s.axis + Y
    cdef int64_t rows = 1
    if s.method.down == SWEPT:  # a sweep gains only within a tile
        rows = min(max(ceil_div(y.ksize, y.stride), 8), 48)
    if s.method.across == SQUARE:  # it keeps rows in registers
        rows = 16
    if s.axis[X].adaptive or s.axis[X].edges > 2:  # many short runs, each of which is a call
        rows = max(rows, min(512 // pixel_bytes(s), 16))
    return min(rows, y.outputs)


cdef int64_t least_columns(const Schedule *s) noexcept:
    """Return the narrowest tile that shares at most a fifth of its columns with the next, which reduces them again.

    Under very wide windows that would take too much memory, so it may share a half.
    """
    cdef const Axis *x = s.axis + X
    cdef int64_t overlaps = 4 if x.span <= 8 * LONGEST_TILE else 1
    return min(x.outputs, max(1, overlaps * (x.span - x.stride) // x.stride)) if buffers_cells(s) else 1


cdef void cut_tile(Schedule *s, Caches caches) noexcept:
    """Grow a tile from its lanes outwards, for as long as its buffers stay in cache."""
    cdef const Axis *x = s.axis + X
    cdef int64_t acc = s.recipe.acc_size, lanes = s.axis[LANE].size, columns = x.outputs
    cdef int64_t fewest_rows = least_rows(s), fewest_columns = least_columns(s), rows, fit
    cdef bint buffered = s.method.down != WHOLE or not s.method.fuses or s.stages
    cdef int64_t room = caches.near if buffered else 4 * caches.near
    if lanes * acc > 256 and s.method.across != SQUARE:  # take only so many that the smallest useful tile fits the second cache
        lanes = evened(lanes, max(caches.far / (fewest_rows * row_bytes(s, fewest_columns, 1)), 128 // acc), 128 // acc)
        if 0 < s.axis[LANE].size % lanes * acc < s.recipe.isa.vector_bytes:  # a last tile that fills no vector is slow
            lanes = min(lanes + 128 // acc, s.axis[LANE].size)
    # A tile may be somewhat too large, if it then holds a whole row.
    if not takes_whole_rows(s) and (row_bytes(s, columns, lanes) > 2 * room or columns > LONGEST_TILE):
        fit = room // (lanes * acc) // (x.stride if buffers_cells(s) else 1)
        columns = evened(x.outputs, max(min(fit, LONGEST_TILE), fewest_columns), 1)
    # Two buffers have this many rows, and both must fit.
    fewest_rows = <int64_t>max(min(fewest_rows, 0.4 * FIXED_SCRATCH / row_bytes(s, columns, lanes)), 1)
    rows = evened(s.axis[Y].outputs, min(max(room / row_bytes(s, columns, lanes), fewest_rows), LONGEST_TILE), 1)
    planes = room / (rows * row_bytes(s, columns, lanes)) if rows == s.axis[Y].outputs else 1
    s.tile[:] = [1, evened(s.axis[PLANE].outputs, planes, 1), 1, rows, columns, lanes]


cdef void cut_tile_of_planes(Schedule *s, Caches caches) noexcept:
    """Give a tile whole planes: one, four or up to sixteen vectors of them, as the kernels take four at a time."""
    cdef double plane_vectors = s.recipe.isa.vector_bytes
    for dimension in range(Z, LANE):
        plane_vectors *= max(s.axis[dimension].size, s.axis[dimension].outputs)
    cdef int64_t fit = <int64_t>(2 * caches.near / plane_vectors)
    cdef int64_t vectors = min(fit // 4 * 4, 16) if fit >= 4 else 4 if fit >= 1 and s.recipe.in_size > 1 else 1
    cdef int64_t lanes = min(s.axis[LANE].size, vectors * s.recipe.isa.vector_bytes // s.recipe.in_size)
    s.tile[:] = [1, 1, s.axis[Z].outputs, s.axis[Y].outputs, s.axis[X].outputs, lanes]


cdef double count_tiles(Schedule *s) noexcept:
    cdef double total = 1
    for dimension in range(6):
        s.tiles[dimension] = ceil_div(s.axis[dimension].outputs, s.tile[dimension])
        total *= s.tiles[dimension]
    return total


cdef void split(Schedule *s, int threads) noexcept:
    """Shrink the tiles, from the outside in, until there are two for each thread."""
    cdef int64_t lane_unit = (s.recipe.isa.vector_bytes if s.by_planes else 512) // s.recipe.in_size, more, length
    for dimension in range(LANE if s.by_planes else PLANE, X if takes_whole_rows(s) else 6):
        more = <int64_t>ceil(threads * (1 if dimension == LANE else 2) / count_tiles(s))  # short lanes read slowly
        if more > 1:
            length = evened(s.axis[dimension].outputs, s.tile[dimension] // more, lane_unit if dimension == LANE else 1)
            s.tile[dimension] = min(s.tile[dimension], length)


cdef int64_t widening(Schedule *s, int64_t ksize, bint records) noexcept:
    """Return the cost of the cheapest passes that lead to a window of `ksize`, and record them if asked to."""
    cdef int64_t best = ksize + 2 + 2 * (ksize > 5), best_taps = ksize, taps, cost
    for taps in range(2, 6):
        # A long window is only ever cut in two or four, or this search would be slow.
        if ksize % taps <= 1 and ksize >= 2 * taps and (ksize <= 64 or taps == (4 if ksize % 4 <= 1 else 2)):
            cost = widening(s, ksize // taps, False) + taps + 2 + 2 * (ksize % taps)
            if cost < best:
                best, best_taps = cost, taps
    if records:
        if best_taps < ksize:
            widening(s, ksize // best_taps, True)
        s.pass_taps[s.passes], s.pass_carries[s.passes] = best_taps, ksize % best_taps
        s.passes += 1
    return best


cdef void choose_passes(Schedule *s) noexcept:
    s.passes = 0
    if s.method.across == FLAT and s.recipe.rounds:  # a float sum must keep its order, so it gets one pass
        s.passes, s.pass_taps[0], s.pass_carries[0] = 1, s.axis[X].ksize, False
    elif s.method.across == FLAT:
        widening(s, s.axis[X].ksize, True)


cdef inline double most_runs(const Schedule *s, int dimension) noexcept:
    cdef const Axis *axis = s.axis + dimension
    return s.tile[dimension] if axis.adaptive else min(s.tile[dimension], axis.edges + 1)


cdef double lay_out(Schedule *s, Caches caches) noexcept:
    """Settle all that follows from the tile, and return the bytes of scratch memory."""
    cdef const Recipe *r = s.recipe
    cdef Method m = s.method
    cdef double size[END]
    cdef double rows = <double>s.tile[PLANE] * s.tile[Y], pixel = s.tile[LANE] * r.acc_size, total = 0
    cdef double cells = extent(s.axis + X, s.tile[X], m.pads), pitch = cells * pixel, vector = r.isa.vector_bytes
    cdef bint packed_results = s.stages or (s.packed_dst and s.tile[LANE] == s.axis[LANE].size)
    cdef bint long_rows = <double>extent(s.axis + X, s.tile[X], False) * s.tile[LANE] * r.in_size >= 1024
    s.tabulates = varies(s, X) and r.vector_finish and packed_results and pixel <= 128 and not r.copies
    s.spills = cells * pixel_bytes(s) < vector and s.packed_src and not (m.pads or s.by_planes or m.across == JOINED)
    s.masks = m.across == JOINED or (m.across == HALVING and can_mask_halving(s))
    pitch = vector if s.spills else pitch if pitch < 256 else ceil(pitch / vector) * vector
    s.column_pitch = <int64_t>min(pitch, 1e18)
    s.flat_rows = <int64_t>min(rows, max(1, floor(caches.near / 2 / pitch)))
    s.rows_per_pass = PH_TALL_ROWS if long_rows and not s.by_planes else INT64_MAX
    choose_passes(s)

    size[Y_RUNS] = size[Y_ALIKE] = most_runs(s, Y) * sizeof(Run)
    size[X_RUNS] = size[X_ALIKE] = most_runs(s, X) * sizeof(Run)
    size[Y_BOUNDS], size[X_BOUNDS] = 16 * s.tile[Y] * (m.down == SWEPT), 16 * s.tile[X] * (m.across == SWEEP)
    size[TAP_TABLE] = size[DIVISOR_TABLE] = 4.0 * s.tile[X] * s.tile[LANE] * s.tabulates
    size[PLANES] = <double>s.axis[Z].size * s.axis[Y].size * s.axis[X].size * s.tile[LANE] * r.in_size * s.by_planes
    size[COLUMN_BUFFER] = rows * pitch * (m.down != WHOLE)
    size[PING] = size[PONG] = rows * s.tile[X] * s.axis[X].stride * pixel * (m.across == DENSE)
    if m.across == FLAT:
        size[PING], size[PONG] = 2 * (s.flat_rows * pitch + SLACK), rows * pitch
    size[RESULTS] = 0 if m.fuses else rows * (s.tile[X] * pixel + vector)
    size[RESULT_INDICES] = size[RESULTS] * r.gives_indices
    size[STAGED] = rows * s.tile[Z] * s.tile[X] * s.tile[LANE] * r.out_size * s.stages
    for buffer in range(END):
        s.buffer[buffer] = <int64_t>min(total, 1e18)
        total += ceil(size[buffer] / 64) * 64 + SLACK if size[buffer] else 0
        if s.by_planes and size[buffer] > 2 * caches.far:  # transposing pays only within the cache
            total = INFINITY
    s.buffer[END] = <int64_t>min(total, 1e18)
    return total
