# Decides which methods are right for a layer. All that are give the same result, to the last bit.

cdef enum:
    MOST_HALVED_ROWS = 256   # the halving kernel never pauses
    MOST_UNROLLED = 5        # so few taps are quicker in an unrolled loop than in a sweep
    LONGEST_SWEEP = 1 << 20  # taps; a sweep pauses only between windows
    LONGEST_SQUARE_ROW = 1 << 20  # values; the square kernels never pause


cdef inline int64_t pixel_bytes(const Schedule *s) noexcept:
    """Return the bytes of one pixel's accumulators."""
    return s.axis[LANE].size * s.recipe.acc_size


cdef inline double window_rows(const Schedule *s) noexcept:
    return <double>s.axis[Z].ksize * s.axis[Y].ksize


cdef bint varies(const Schedule *s, int dimension) noexcept:
    """Return whether the windows of an axis differ in how they are finished."""
    cdef const Axis *axis = s.axis + dimension
    if axis.adaptive or (axis.edges and not axis.counts_padding):
        return s.recipe.counts_taps or s.recipe.counts_divisors
    return (s.recipe.counts_taps and axis.edges) or (s.recipe.counts_divisors and axis.end > axis.size + axis.after)


cdef bint is_irregular(const Schedule *s) noexcept:
    """Return whether a replicated border with dilation adds uneven taps, which only the general kernel reads."""
    for dimension in range(Z, LANE):
        if s.axis[dimension].replicates and s.axis[dimension].dilation > 1 and s.axis[dimension].edges:
            return True
    return False


cdef bint can_sweep(const Axis *axis, double taps, const Reducer *reducer) noexcept:
    cdef bint overlaps = axis.dilation == 1 and axis.outputs > 2 and axis.ksize > max(2 * axis.stride + 2, MOST_UNROLLED)
    return overlaps and taps <= LONGEST_SWEEP and reducer.loops.sweep != NULL


cdef bint can_compact(const Schedule *s) noexcept:
    cdef int64_t pixel = pixel_bytes(s), stride = s.axis[X].stride
    cdef bint shuffles = s.recipe.isa.shuffles or (stride == 2 and pixel in (1, 2, 4, 8))
    cdef bint is_narrow = pixel <= 16 and pixel < s.recipe.isa.vector_bytes
    return shuffles and is_narrow and not s.axis[X].adaptive and stride * pixel <= 64


cdef bint can_pad(const Schedule *s) noexcept:
    """Return whether rows may be padded with the seed. A window wholly in a replicated border would read nothing."""
    cdef const Axis *x = s.axis + X
    cdef bint has_empty_window = x.span <= x.before or x.end - x.span >= x.size
    return not x.adaptive and x.span <= 2 * x.size + 64 and not (x.replicates and has_empty_window)


cdef bint can_mask_halving(const Schedule *s) noexcept:
    cdef const Axis *x = s.axis + X
    cdef bint is_narrow = x.before <= x.ksize - 2 and x.end - x.span < x.size
    cdef bint is_single = s.axis[LANE].size == 1
    return x.edges and is_single and is_narrow and not is_irregular(s) and not (s.method.fuses and varies(s, X))


cdef int paired_windows(const Schedule *s) noexcept:
    """Return how many windows one step of vector/pixel_pairs.hpp takes, or 0 if it cannot take this layer's pixels."""
    cdef const Recipe *r = s.recipe
    cdef const Axis *x = s.axis + X
    cdef int64_t channels = s.axis[LANE].size, blocks = r.isa.vector_bytes // 16
    cdef bint reads_pixels = s.method.down == WHOLE and s.packed_src and not s.by_planes
    if not (reads_pixels and x.ksize == 2 and x.dilation == 1 and 1 < channels <= 16 // r.in_size and blocks <= 2):
        return 0
    if r.of_input.how.in_type == r.of_input.how.acc_type:
        return blocks * ((16 + channels * r.in_size) // (2 * channels * r.in_size))
    cdef bint adds_halves = r.of_input.how.combine == PH_ADD and not r.rounds and r.acc_size == 2 * r.in_size
    return blocks * (8 // (channels * r.in_size)) * adds_halves


cdef bint can_join(const Schedule *s) noexcept:
    """Return whether rows suit `joined_rows`, whose lanes count their place in a row in as little as a byte."""
    cdef const Axis *x = s.axis + X
    cdef bint keeps_size = x.stride == x.dilation == 1 and x.outputs == x.size and not x.adaptive
    cdef bint has_overhang = x.end > x.size + x.after  # which a divisor tells from padding, and the kernel does not
    cdef bint is_short = <double>x.size * s.axis[LANE].size <= 64 and <double>x.ksize * pixel_bytes(s) <= 128
    return (keeps_size and is_short and 0 <= x.before < x.ksize and s.recipe.of_partials.loops.joined != NULL
            and not (s.by_planes or has_overhang) and (s.packed_dst or not s.method.fuses))


cdef bint suits_square(const Axis *axis, const Axis *x) noexcept:
    cdef bint is_usual = (x.ksize == 3 and x.stride <= 2) or x.ksize == x.stride == 2
    cdef bint is_alike = axis.ksize == x.ksize and axis.stride == x.stride and axis.dilation == 1 and not axis.adaptive
    return is_usual and is_alike and 0 <= axis.before <= axis.ksize - 2 and axis.end <= axis.size + 1


cdef bint can_square(const Schedule *s) noexcept:
    cdef const Axis *x = s.axis + X
    cdef bint is_flat = s.axis[Z].ksize == 1 and not (s.axis[Z].edges or s.axis[Z].adaptive)
    cdef bint has_rows = s.axis[LANE].size == 1 and s.packed_src and s.packed_dst
    cdef bint has_pixels = pixel_bytes(s) >= s.recipe.isa.vector_bytes and x.ksize == 3 and not s.stages
    return (s.recipe.of_input.loops.square != NULL and is_flat and (has_rows or has_pixels)
            and not (s.recipe.ordered or s.by_planes) and <double>x.outputs * s.axis[LANE].size <= LONGEST_SQUARE_ROW
            and suits_square(x, x) and suits_square(s.axis + Y, x))


cdef bint down_is_right(const Schedule *s) noexcept:
    if s.method.down == WHOLE:
        return not s.method.pads
    if s.recipe.ordered or is_irregular(s):
        return False
    return s.method.down == COLUMNS or can_sweep(s.axis + Y, window_rows(s), &s.recipe.of_input)


cdef bint across_is_right(const Schedule *s) noexcept:
    cdef Method m = s.method
    cdef const Axis *x = s.axis + X
    cdef bint whole = m.down == WHOLE
    cdef const Reducer *reducer = &s.recipe.of_input if whole else &s.recipe.of_partials
    cdef int64_t pixel = pixel_bytes(s), vector = s.recipe.isa.vector_bytes
    # These kernels read single values that are adjacent, and reduce each column before the next.
    cdef bint by_values = s.axis[LANE].size == 1 and x.dilation == 1 and (s.packed_src or not whole)
    cdef bint in_order = not s.recipe.ordered or window_rows(s) == 1
    if m.across == FLAT:
        return m.pads and can_pad(s) and not m.fuses and pixel < 2 * vector and (x.stride == 1 or can_compact(s))
    if m.pads and not (m.across == PLAIN and can_pad(s) and x.edges and not (m.fuses and varies(s, X))):
        return False
    if m.across in (PLAIN, HALVING):
        halves = (x.stride == 2 and x.ksize in (2, 3) and (by_values or paired_windows(s) > 0) and in_order
                  and reducer.loops.halving != NULL and (s.packed_dst or not m.fuses)
                  and (window_rows(s) <= MOST_HALVED_ROWS or not whole))
        return halves if m.across == HALVING else whole or not halves  # over the column buffer, halving always wins
    if m.across == SQUARE:
        return whole and m.fuses and can_square(s)
    if m.across == JOINED:
        return not whole and can_join(s)
    if m.across == TRANSPOSING:
        return (by_values and in_order and reducer.loops.transposing != NULL and x.ksize >= 4
                and (whole or s.axis[Y].ksize > s.axis[Y].stride))
    if m.across == HORIZONTAL:
        return (by_values and whole and reducer.loops.horizontal != NULL and x.ksize >= max(4, vector // pixel)
                and not (s.recipe.rounds and (window_rows(s) > 1 or m.fuses)))
    if m.across == DENSE:
        return whole and not m.fuses and x.stride > 1 and can_compact(s) and s.packed_src and not s.by_planes
    return not whole and pixel >= vector and can_sweep(x, x.ksize, reducer)  # SWEEP


cdef bint is_right(const Schedule *s) noexcept:
    """Return whether the method suits the layer. WHOLE with PLAIN always does, unless it fuses."""
    if s.method.fuses and (not s.recipe.can_fuse or is_irregular(s)):
        return False
    return down_is_right(s) and across_is_right(s)
