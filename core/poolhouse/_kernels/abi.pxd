# This declares abi.h, axis.h and scalars.h for Cython.
from libc.stdint cimport int32_t, int64_t


cdef extern from "abi.h" nogil:
    ctypedef long long int128 "__int128"

    enum:
        PH_F32, PH_F64, PH_F16, PH_BF16, PH_I8, PH_U8, PH_I16, PH_U16, PH_I32, PH_U32, PH_I64, PH_U64, PH_I128
        PH_ADD, PH_BEST, PH_BEST_WATCH, PH_BEST_NAN, PH_ARG, PH_ARG_NAN
        PH_MOST_THREADS, PH_TALL_VECTORS, PH_TALL_ROWS
        PH_PLAIN, PH_DEQUANTIZE, PH_SQUARE, PH_POWER
        PH_REAL, PH_NEAREST, PH_QUANTIZE, PH_HALF_UP, PH_FORMULA_COUNT

    ctypedef struct ph_pace:
        pass

    void ph_spend(ph_pace *, int64_t)

    ctypedef struct ph_grid:
        const char *src
        char *dst
        int64_t n[3]
        int64_t src_step[3]
        int64_t dst_step[3]
        int64_t lanes

    ctypedef struct ph_accumulation:
        int combine, load, lowest, in_type, acc_type, magnitude
        double power
        int64_t zero
        float scale
        char seed[16]
        char lo[8]
        char hi[8]

    ctypedef struct ph_box:
        ph_grid grid
        const ph_accumulation *how
        ph_pace *pace
        int64_t taps[3]
        int64_t tap_step[3]
        int by_columns
        const char *limit
        const char *carry
        int slack, clamp
        double divisor
        int64_t index_step[3]
        int64_t indices_offset, before, cells
        int divides_by_taps

    ctypedef struct ph_sweep:
        ph_grid grid
        const ph_accumulation *how
        ph_pace *pace
        const int64_t *first
        const int64_t *end
        int64_t outputs, cell_step, output_step, depth, depth_step
        int clamp

    ctypedef struct ph_finishing:
        int formula, acc_type, pooled_type, out_type, divides, bits, saturates
        int64_t in_zero, per_divisor
        float above, below, pre
        int64_t post
        float in_scale
        double gain, root, lo, hi
        float out_scale
        int64_t out_zero, q_lo, q_hi

    ctypedef struct ph_finish:
        ph_grid grid
        const ph_finishing *how
        int64_t taps, divisor
        int64_t length[3]
        const int32_t *tap_table
        const int32_t *divisor_table

    ctypedef int (*ph_box_fn)(const ph_box *) noexcept nogil
    ctypedef int (*ph_sweep_fn)(const ph_sweep *) noexcept nogil
    ctypedef void (*ph_finish_fn)(const ph_finish *) noexcept nogil

    ctypedef struct ph_reducers:
        ph_box_fn box
        ph_box_fn halving
        ph_box_fn joined
        ph_box_fn transposing
        ph_box_fn horizontal
        ph_sweep_fn sweep
        int (*square)(const void *) noexcept nogil

    ctypedef struct ph_isa:
        const char *name
        int vector_bytes, shuffles
        ph_reducers (*reducers)(const ph_accumulation *) noexcept nogil
        ph_finish_fn (*finisher)(const ph_finishing *) noexcept nogil
        void (*compact)(const ph_grid *, int, int) noexcept nogil
        int (*compacted)(int, int) noexcept nogil
        void (*transpose)(const char *, int64_t, char *, int64_t, int64_t, int64_t, int) noexcept nogil
        void *(*strips)(const void *, int64_t, int64_t) noexcept nogil
        void *gradient
        void *global_sums
        void *weigh

    const char **ph_formula_names
    int128 ph_saturated(double)
    int128 ph_integer_result(const ph_finish *, int128)
    const ph_isa *ph_isa_at(int)
    ctypedef void (*ph_work_fn)(void *, int, char *, ph_pace *) noexcept nogil
    ctypedef int (*ph_checkpoint_fn)() except -1 nogil
    bint ph_calls_are_close()
    int ph_parallel(ph_work_fn, void *, int, int64_t, ph_checkpoint_fn) except -1


cdef extern from "axis.h" nogil:
    ctypedef struct Axis "ph_axis":
        int64_t size, outputs, ksize, stride, dilation, before, after, adaptive, whole, parts, phase
        int64_t span, end, most_taps, edges
        bint replicates, counts_padding
        int64_t step[4]

    ctypedef struct ph_reach:
        int64_t first, taps, divisor

    ph_reach ph_reach_of(const Axis *, int64_t)


cdef extern from "square/square.h" nogil:
    ctypedef struct ph_square:
        const ph_accumulation *how
        const Axis *y
        const Axis *x
        const char *src
        const char *start
        const char *limit
        char *dst
        int64_t planes, first_row, rows, lanes
        int64_t src_step[3]
        int64_t dst_step[3]
        int clamp, counts
        float divisor
        float bounds[2]


cdef extern from "scalars.h" nogil:
    int size_of "ph_size_of"(int)
    void move "ph_move"(void *, const void *, int)
    int128 read_integer "ph_read_integer"(const char *, int)
    void write_integer "ph_write_integer"(char *, int, int128)
    double read_real "ph_read_real"(const char *, int)
    void write_real "ph_write_real"(char *, int, double)
    double rounded_to "ph_rounded_to"(double, int)


cdef extern from * nogil:
    int64_t __atomic_fetch_add(int64_t *, int64_t, int)
    enum: __ATOMIC_RELAXED
