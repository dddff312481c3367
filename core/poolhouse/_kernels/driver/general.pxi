# The general kernels take one value at a time, of any type and formula. They do the steps of a schedule for which the
# instruction set has no vector kernel.

ctypedef struct TapLoop:
    # Taps are counted in cells from the first regular one. A replicated border may add one at either end.
    int64_t count, dilation, lead, trail
    bint leads, trails
    int64_t cell_step, index_step


cdef inline int64_t cell_of(const TapLoop *taps, int64_t index) noexcept nogil:
    return taps.lead if index < 0 else taps.trail if index == taps.count else index * taps.dilation


cdef inline double real_tap(const char *source, const ph_accumulation *how) noexcept nogil:
    cdef double x
    if how.in_type < PH_I8:
        x = read_real(source, how.in_type)
    elif how.scale:
        x = <float>(read_integer(source, how.in_type) - how.zero) * how.scale
    elif how.in_type == PH_U64:
        x = <uint64_t>read_integer(source, how.in_type)
    else:
        x = <int64_t>read_integer(source, how.in_type)
    if how.load == PH_SQUARE:
        return x * x
    if how.load == PH_POWER:
        x = fabs(x) if how.magnitude else x
        return sqrt(x) if how.power == 0.5 else pow(x, how.power)  # the two differ on -inf
    return x


cdef inline bint real_wins(double x, double best, const ph_accumulation *how) noexcept nogil:
    if x != x:
        return how.combine == PH_BEST_NAN or how.combine == PH_ARG_NAN
    return x < best if how.lowest else x > best


cdef int general_window(const ph_box *box, const TapLoop *taps, const char *src, char *dst) noexcept nogil:
    cdef const ph_accumulation *how = box.how
    cdef bint real = how.acc_type < PH_I8, gives_indices = how.combine >= PH_ARG, untouched = gives_indices, wins
    cdef const char *start = box.carry + (dst - box.grid.dst) if box.carry else how.seed
    cdef double x, value = read_real(start, how.acc_type) if real else 0, total = 0
    cdef int128 q, exact = 0 if real else read_integer(start, how.acc_type)
    cdef int64_t i, j, k, a, b, c, index = 0
    cdef const char *tap
    cdef int saw_nan = 0
    for i in range(-taps[0].leads, taps[0].count + taps[0].trails):
        for j in range(-taps[1].leads, taps[1].count + taps[1].trails):
            for k in range(-taps[2].leads, taps[2].count + taps[2].trails):
                ph_spend(box.pace, 1)
                a, b, c = cell_of(taps, i), cell_of(taps + 1, j), cell_of(taps + 2, k)
                tap = src + a * taps[0].cell_step + b * taps[1].cell_step + c * taps[2].cell_step
                if real:
                    x = real_tap(tap, how)
                    if how.combine == PH_ADD:
                        value = <float>value + <float>x if how.acc_type == PH_F32 else value + x
                        continue
                    saw_nan |= x != x
                    wins = untouched or real_wins(x, value, how)
                    value = x if wins else value
                else:
                    q = read_integer(tap, how.in_type)
                    if how.combine == PH_ADD:
                        exact += q
                        continue
                    wins = untouched or (q < exact if how.lowest else q > exact)
                    exact = q if wins else exact
                untouched = False
                if wins:
                    index = a * taps[0].index_step + b * taps[1].index_step + c * taps[2].index_step
        if box.by_columns:
            total, value = rounded_to(total + value, how.acc_type), 0
    if real:
        write_real(dst, how.acc_type, total if box.by_columns else value)
    else:
        write_integer(dst, how.acc_type, exact)
    if gives_indices:
        move(dst + box.indices_offset, &index, size_of(how.acc_type))
    return saw_nan and how.combine == PH_BEST_WATCH


cdef int general_windows(const ph_box *box, const TapLoop *taps) noexcept nogil:
    cdef const ph_grid *grid = &box.grid
    cdef int in_size = size_of(box.how.in_type), acc_size = size_of(box.how.acc_type), saw_nan = 0
    cdef int64_t a, b, c, lane
    for a in range(grid.n[0]):
        for b in range(grid.n[1]):
            for c in range(grid.n[2]):
                for lane in range(grid.lanes):
                    saw_nan |= general_window(box, taps, grid.src + offset(grid.src_step, a, b, c) + lane * in_size,
                                              grid.dst + offset(grid.dst_step, a, b, c) + lane * acc_size)
    return saw_nan


cdef int general_box(const ph_box *box) noexcept nogil:
    cdef TapLoop taps[3]
    cdef int i
    for i in range(3):
        taps[i] = TapLoop(box.taps[i], 1, 0, 0, False, False, box.tap_step[i], box.index_step[i])
    return general_windows(box, taps)


cdef inline int64_t offset(const int64_t *step, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a * step[0] + b * step[1] + c * step[2]


cdef inline double real_result(const ph_finish *call, double y) noexcept nogil:
    cdef const ph_finishing *how = call.how
    cdef int working = PH_F32 if how.acc_type == PH_F32 else PH_F64
    if how.divides:
        y = rounded_to(y / rounded_to(call.divisor, working), working)
    if how.gain:
        y = rounded_to(y * rounded_to(how.gain, working), working)
    if how.root and how.root != 1:
        y = rounded_to(sqrt(y) if how.root == 2 else root_of(y, how.root), working)
    y = rounded_to(y, how.pooled_type)
    return how.lo if y < how.lo else how.hi if y > how.hi else y


cdef inline double root_of(double y, double p) noexcept nogil:
    """Return the p-th root, exactly if it is whole. pow alone gives 3.9999999999999996 as the cube root of 64."""
    cdef double root = pow(y, 1 / p), whole = rint(root)
    return whole if fabs(root - whole) < 1e-14 * whole and pow(whole, p) == y else root


cdef inline void finish_one(const ph_finish *call, const char *src, char *dst) noexcept nogil:
    cdef const ph_finishing *how = call.how
    cdef int128 q = 0, lo = how.q_lo, hi = how.q_hi
    cdef double y
    cdef float one = 1, half = 0.5
    if how.acc_type >= PH_I8:
        q = read_integer(src, how.acc_type) - <int128>how.in_zero * call.taps + <int128>how.per_divisor * call.divisor
    if how.formula < PH_REAL:
        q = ph_integer_result(call, q)
    else:
        if how.acc_type < PH_I8:
            y = real_result(call, read_real(src, how.acc_type))
        else:
            y = real_result(call, <float>q * how.in_scale if how.in_scale else <double>q)
        if how.formula == PH_REAL and how.out_type < PH_I8:
            write_real(dst, how.out_type, y)
            return
        if how.formula == PH_QUANTIZE:
            y = rintf(<float>y / how.out_scale + how.pre)
        elif how.formula == PH_HALF_UP:
            y = floorf(<float>y * (one / how.out_scale) + half)
        q = ph_saturated(rint(y) if how.formula == PH_NEAREST else trunc(y))
    q += how.post
    if how.out_type == PH_U64:
        lo, hi = <uint64_t>how.q_lo, <uint64_t>how.q_hi
    q = lo if q < lo else hi if q > hi else q
    if how.out_type < PH_I8:
        write_real(dst, how.out_type, <float>(q - how.out_zero) * how.out_scale)
    else:
        write_integer(dst, how.out_type, q)


cdef void general_finish(const ph_finish *call) noexcept nogil:
    cdef const ph_grid *grid = &call.grid
    cdef int acc_size = size_of(call.how.acc_type), out_size = size_of(call.how.out_type)
    cdef int64_t a, b, c, lane
    for a in range(grid.n[0]):
        for b in range(grid.n[1]):
            for c in range(grid.n[2]):
                for lane in range(grid.lanes):
                    finish_one(call, grid.src + offset(grid.src_step, a, b, c) + lane * acc_size,
                               grid.dst + offset(grid.dst_step, a, b, c) + lane * out_size)
