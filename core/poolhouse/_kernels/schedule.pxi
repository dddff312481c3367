# What the planner hands to the driver.

cdef enum:
    OUTER, PLANE, Z, Y, X, LANE  # the six dimensions of every job; a vector's lanes run along the last


ctypedef struct Axis:  # as in _layer/windows.py
    int64_t size, outputs, ksize, stride, dilation, before, after
    bint adaptive
    int64_t whole, parts, phase
    int64_t span, end, most_taps, edges
    bint replicates      # a tap outside the input reads the nearest cell
    bint counts_padding  # in the divisor


ctypedef struct Reducer:
    ph_reduction how
    ph_reducers loops
    int in_size


ctypedef struct Recipe:  # planner/recipe.py, and the kernels that one instruction set has for it
    const ph_isa *isa
    const double *weights  # for planner/cost.pxi
    Reducer of_input, of_partials, of_first_taps
    ph_finishing finishing[2]
    ph_finish_fn finisher[2]
    int in_size, acc_size, out_size
    int64_t grouped  # the channels from here on get the second finishing
    int64_t divisor  # a fixed one, or 1
    bint ordered, trivial, clamps, counts_taps, counts_divisors
    bint keeps_first_nan, rounds, gives_indices, vector_finish, can_fuse
    bint copies  # finishing is a copy with a clamp, which a window of one tap does


cpdef enum Down:  # how a window's rows and slices are reduced
    WHOLE    # together with its columns: each window is visited whole
    COLUMNS  # first, into the column buffer, which is then reduced across
    SWEPT    # the same, and overlapping windows pool their work (vector/sweep.hpp)


cpdef enum Across:  # how its columns are
    PLAIN        # a vector of lanes at each tap
    HALVING      # single values at stride 2: even lanes meet odd ones
    TRANSPOSING  # single values under wide windows: a lane for each window (vector/wide_windows.hpp)
    HORIZONTAL   # the same, one window at a time, where the order cannot show
    DENSE        # at stride 1, where lanes run along the row; then drop what the stride skips
    FLAT         # the same for the padded column buffer as one long row, in passes that widen the windows
    SWEEP        # overlapping windows pool their work
    JOINED       # short rows of the column buffer, end to end, at stride 1; taps that cross into another are masked


ctypedef struct Method:  # planner/methods.pxi says which are right for a layer
    Down down
    Across across
    bint pads   # the column buffer holds the padding, so that no window is special
    bint fuses  # accumulators are stored straight into the output


cdef enum:  # the buffers in a thread's scratch memory, in order
    Y_RUNS, Y_ALIKE, X_RUNS, X_ALIKE, Y_BOUNDS, X_BOUNDS, TAP_TABLE, DIVISOR_TABLE
    GATHERED, COLUMN_BUFFER, PING, PONG, RESULTS, RESULT_INDICES, STAGED, END


ctypedef struct Caches:
    int64_t near  # a buffer of this size stays in the first-level cache, beside the input that streams through it
    int64_t far   # and one of this size in the second


ctypedef struct Schedule:
    const Recipe *recipe

    # The arrangement, by dimension. Steps are in bytes, but for index_step: what a step adds to an index.
    Axis axis[6]
    int64_t src_step[6]
    int64_t dst_step[6]
    int64_t dst_indices_step[6]
    int64_t index_step[6]
    int channel_dimension
    bint gathers  # the lanes are planes of the input, so each tile is first transposed into a buffer
    bint stages   # the output's lanes are not adjacent, so each tile is finished in a buffer and then scattered
    bint packed_src, packed_dst  # pixels are adjacent

    Method method
    int64_t tile[6]
    int64_t tiles[6]  # how many there are
    int64_t buffer[END + 1]  # where each starts
    bint tabulates  # whole rows are finished at once, with a divisor for each lane
    bint masks      # the kernel sees to a row's borders, so that no window is special
    bint spills     # a row of the column buffer is less than a vector, and gets the room of one
    int64_t column_pitch, rows_per_pass, flat_rows
    int passes      # of FLAT: each joins some windows of the last, and if it carries, one more cell
    int64_t pass_taps[64]
    bint pass_carries[64]


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b
