/* The interface between the Cython driver and the vector kernels. Every stride is in bytes and none is negative. */
#ifndef POOLHOUSE_ABI_H
#define POOLHOUSE_ABI_H

#include <math.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PH_F32, PH_F64, PH_F16, PH_BF16, PH_I8, PH_U8, PH_I16, PH_U16, PH_I32, PH_U32, PH_I64, PH_U64, PH_I128 };

/* These say how the taps of a window combine. */
enum {
    PH_ADD,
    PH_BEST,       /* the extreme; NaN is skipped */
    PH_BEST_WATCH, /* the extreme if there is no NaN; the kernel returns 1 if there may be one */
    PH_BEST_NAN,   /* the extreme; any NaN gives NaN */
    PH_ARG,        /* the extreme and its place; NaN survives only as the first tap */
    PH_ARG_NAN     /* the extreme and its place; the last NaN wins */
};

/* These say what a tap becomes before it is combined. */
enum { PH_PLAIN, PH_DEQUANTIZE, PH_SQUARE, PH_POWER };

/* Every loop that has no small bound takes its steps from `left`, and calls `pause` when they run out. That may wait,
 * and if the job is stopped it never returns: so a kernel owns nothing that would have to be released. */
enum { PH_STRETCH = 1 << 14 };
typedef struct ph_pace {
    int64_t left;
    void (*pause)(struct ph_pace *);
} ph_pace;

static inline void ph_spend(ph_pace *pace, int64_t steps) {
    if (__builtin_expect((pace->left -= steps) < 0, 0)) pace->pause(pace);
}

/* A grid is three nested loops, outermost first, around a run of `lanes` adjacent values. */
typedef struct {
    const char *src;
    char *dst;
    int64_t n[3], src_step[3], dst_step[3];
    int64_t lanes;
} ph_grid;

/* This says how taps are loaded, and combined in an accumulator. */
typedef struct {
    int combine, load, lowest, in_type, acc_type;
    int magnitude; /* PH_POWER takes abs() first */
    double power;
    int64_t zero; /* real = (stored - zero) * scale, in float32; scale 0 means not quantized */
    float scale;
    char seed[16], lo[8], hi[8]; /* values of the accumulator's type */
} ph_accumulation;

/* A box holds windows of one shape. Each point of its grid is the first tap of a window. */
typedef struct {
    ph_grid grid;
    const ph_accumulation *how;
    ph_pace *pace;
    int64_t taps[3], tap_step[3]; /* outermost first */
    int by_columns;               /* whether each step of the outer loop has its own sum, added in at its end */
    const char *limit;            /* the first byte that must not be read */
    const char *carry;            /* partial results to start from, laid out like dst; or NULL */
    int slack;                    /* a whole vector may be stored where fewer lanes are due */
    int clamp;                    /* whether to clamp to how->lo and how->hi */
    double divisor;               /* what a sum of floats is divided by; 0 for none */
    int64_t index_step[3];        /* PH_ARG: what each tap loop adds to the index */
    int64_t indices_offset;       /* PH_ARG: indices, less the first tap's, are stored this far after the values */
    int64_t before, cells;        /* halving and joined: how many values of a row are leading padding, and input */
    int divides_by_taps;          /* joined: the divisor is further multiplied by a window's taps on input */
} ph_box;

/* Aligning the loads pays in a run of at least PH_TALL_VECTORS vectors. A CPU's prefetcher follows at most
 * PH_TALL_ROWS rows at once. */
enum { PH_TALL_VECTORS = 16, PH_TALL_ROWS = 12 };

/* A sweep holds overlapping windows along one axis. Output i covers cells first[i] up to end[i], and both only rise. */
typedef struct {
    ph_grid grid;
    const ph_accumulation *how;
    ph_pace *pace;
    const int64_t *first, *end;
    int64_t outputs, cell_step, output_step;
    int64_t depth, depth_step; /* each cell is this many taps */
    int clamp;
} ph_sweep;

/* This says how an accumulator becomes a result. formulas.h defines t, y and D. */
typedef struct {
    int formula;
    int acc_type, pooled_type, out_type;
    int divides;                  /* whether D applies; if not, it is 1 */
    int bits;                     /* abs(t) is below 2 ** bits */
    int saturates;                /* whether a result can fall outside [q_lo, q_hi] */
    int64_t in_zero, per_divisor; /* t = sum - in_zero * taps + per_divisor * D */
    float above, below, pre;
    int64_t post;      /* added to every rounded integer */
    float in_scale;    /* y = t * in_scale for an integer accumulator; 0 for none */
    double gain, root; /* y = (sum / D * gain) ** (1 / root); 0 for none */
    double lo, hi;     /* clamp of y */
    float out_scale;
    int64_t out_zero, q_lo, q_hi; /* the last two are unsigned if the output is uint64 */
} ph_finishing;

/* These are accumulators to finish. With tables, lane i has taps * tap_table[i] taps and D = divisor *
 * divisor_table[i]. */
typedef struct {
    ph_grid grid;
    const ph_finishing *how;
    int64_t taps, divisor;
    int64_t length[3]; /* PH_PER_AXIS: the window's sides; with tables the last is tap_table[i] */
    const int32_t *tap_table, *divisor_table;
} ph_finish;

#include "formulas.h"

typedef int (*ph_box_fn)(const ph_box *);
typedef int (*ph_sweep_fn)(const ph_sweep *);
typedef void (*ph_finish_fn)(const ph_finish *);

struct ph_rule; /* these two are in gathering/gathering.h */
struct ph_strip;
typedef int (*ph_strip_fn)(const struct ph_strip *);
typedef void (*ph_deinterleave_fn)(const ph_grid *, int64_t apart, int64_t ahead);

struct ph_square; /* it is in square/square.h */
typedef int (*ph_square_fn)(const struct ph_square *);

struct ph_gradient;                    /* it is in backward/backward.h */
struct ph_summing;                     /* it is in summing/summing.h */
struct ph_weighing;                    /* it is in weighing/weighing.h */
typedef int (*ph_checkpoint_fn)(void); /* gives the milliseconds until the next, or -1 to stop the job */

/* A NULL member means that the instruction set declines. */
typedef struct {
    ph_box_fn box;
    ph_box_fn halving;     /* lanes are windows at stride 2, of taps[0] adjacent values or pixels; few rows */
    ph_box_fn joined;      /* lanes are short rows, end to end; reads up to 128 bytes on either side of them */
    ph_box_fn transposing; /* one lane, and taps[0] is any number of adjacent values */
    ph_box_fn horizontal;  /* the same, for at least a vector of them; a float sum takes one row */
    ph_sweep_fn sweep;
    ph_square_fn square;
} ph_reducers;

typedef struct {
    const char *name;
    int vector_bytes;
    int shuffles; /* whether `compact` has a byte shuffle to work with */
    ph_reducers (*reducers)(const ph_accumulation *);
    ph_finish_fn (*finisher)(const ph_finishing *);
    /* In each row, keep the first `keep` bytes of every `every`, `lanes` times. It may write one vector too many. */
    void (*compact)(const ph_grid *, int keep, int every);
    int (*compacted)(int keep, int every); /* how many of those one step of `compact` moves */
    void (*transpose)(const char *src, int64_t src_step, char *dst, int64_t dst_step, int64_t rows, int64_t columns,
                      int item);
    /* The next two serve the gathering kernels. The baseline has neither, and each may return NULL to decline.
     * This returns a kernel for strips with so many taps. If it has one for a tap per line, it has one for fewer taps.
     */
    ph_strip_fn (*strips)(const struct ph_rule *, int64_t taps, int64_t taps_per_line);
    /* This returns a function that copies item i of a row to line i % taps, and prefetches `ahead`. The lines are
     * `apart` bytes from each other, and it may write one vector too many to each. */
    ph_deinterleave_fn (*deinterleaver)(int64_t item_bytes, int64_t taps);
    /* These run a whole job, and return -1 if it was stopped, 1 if there was no memory for it, and else 0. Memory
     * limits them, so AVX-512 has none, and takes those of AVX2. */
    int (*gradient)(const struct ph_gradient *, int threads, ph_checkpoint_fn checkpoint);
    int (*global_sums)(const struct ph_summing *, int threads, ph_checkpoint_fn checkpoint);
    int (*weigh)(const struct ph_weighing *, int threads, ph_checkpoint_fn checkpoint);
} ph_isa;

/* Return one of this CPU's instruction sets, which are numbered from the lowest, or NULL after the last. */
const ph_isa *ph_isa_at(int index);

enum { PH_MOST_THREADS = 256 };

typedef void (*ph_work_fn)(void *context, int seat, char *scratch, ph_pace *pace);

/* Return whether the last call of this was so recent that a worker, once woken, would stay awake between calls. */
int ph_calls_are_close(void);

/* Call `work` on this thread, in seat 0, and on up to threads - 1 others, each with scratch memory of its own; a thread
 * that gets none stays out. Checkpoints run on this thread. Return once all have ended: -1 if stopped, else 0. */
int ph_parallel(ph_work_fn work, void *context, int threads, int64_t scratch_bytes, ph_checkpoint_fn checkpoint);

#ifdef __cplusplus
}
#endif
#endif
