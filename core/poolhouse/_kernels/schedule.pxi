# The planner describes a job to the driver with these types.

cdef enum:
    OUTER, PLANE, Z, Y, X, LANE  # the six dimensions of every job; a vector's lanes run along the last


ctypedef struct Reducer:
    ph_accumulation how
    ph_reducers loops
    int in_size


ctypedef struct Recipe:  # a recipe of planner/recipe.py, with the kernels that one instruction set has for it
    const ph_isa *isa
    const double *weights  # what each count of planner/cost.pxi costs
    Reducer of_input, of_partials, of_first_taps
    ph_finishing finishing[2]
    ph_finish_fn finisher[2]
    int in_size, acc_size, out_size
    int64_t grouped  # the channels from here on get the second finishing
    int64_t divisor  # the fixed divisor, or 1
    bint ordered, trivial, clamps, counts_taps, counts_divisors
    bint keeps_first_nan, rounds, gives_indices, vector_finish, can_fuse
    bint copies  # finishing is a copy with a clamp, which a window of one tap does


cpdef enum Down:  # how a window's rows and slices are reduced
    WHOLE    # each window is visited whole, so its rows are reduced together with its columns
    COLUMNS  # they are reduced first, into the column buffer, which is then reduced across
    SWEPT    # as COLUMNS, but overlapping windows share their work (vector/sweep.hpp)


cpdef enum Across:  # how a window's columns are reduced
    PLAIN        # each tap is a vector of lanes
    HALVING      # at stride 2, even values or narrow pixels are combined with odd ones
    TRANSPOSING  # for single values under wide windows, each window gets a lane (vector/wide_windows.hpp)
    HORIZONTAL   # such windows are taken one at a time, where the order cannot change the result
    DENSE        # a row is pooled at stride 1, with lanes along it, and what the stride skips is dropped
    FLAT         # as DENSE, but on the padded column buffer as one long row, in passes that widen the windows
    SWEEP        # overlapping windows share their work
    JOINED       # short rows of the column buffer lie end to end, at stride 1; taps in another row are masked
    SQUARE       # the commonest windows of float32 have kernels that take their borders too (square/)


ctypedef struct Method:  # planner/methods.pxi says which are right for a layer
    Down down
    Across across
    bint pads   # the column buffer holds the padding, so that no window is special
    bint fuses  # accumulators are stored straight into the output


cdef enum:  # the buffers in a thread's scratch memory, in order
    Y_RUNS, Y_ALIKE, X_RUNS, X_ALIKE, Y_BOUNDS, X_BOUNDS, TAP_TABLE, DIVISOR_TABLE
    PLANES, COLUMN_BUFFER, PING, PONG, RESULTS, RESULT_INDICES, STAGED, END


ctypedef struct Caches:
    int64_t near  # a buffer of this size stays in the first-level cache, beside the input that streams through it
    int64_t far   # and one of this size in the second


ctypedef struct Schedule:
    const Recipe *recipe

    # This is the arrangement, by dimension. Steps are in bytes, except that index_step is what a step adds to an index.
    Axis axis[6]
    int64_t src_step[6]
    int64_t dst_step[6]
    int64_t dst_indices_step[6]
    int64_t index_step[6]
    int channel_dimension
    bint by_planes  # the lanes are planes of the input, so each tile is first transposed into a buffer
    bint stages   # the output's lanes are not adjacent, so each tile is finished in a buffer and then scattered
    bint packed_src, packed_dst  # pixels are adjacent

    Method method
    int64_t tile[6]
    int64_t tiles[6]  # how many there are
    int64_t buffer[END + 1]  # where each starts
    bint tabulates  # whole rows are finished at once, with a divisor for each lane
    bint masks      # the kernel masks a row's borders, so that no window is special
    bint spills     # a row of the column buffer is less than a vector, and gets the room of one
    int64_t column_pitch, rows_per_pass, flat_rows
    int passes      # in each pass of FLAT, a window joins some of the last pass, and one more cell if it carries
    int64_t pass_taps[64]
    bint pass_carries[64]


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b
