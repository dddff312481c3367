/* The gathering kernels reduce any windows over any number of axes. They can skip missing cells, and rank cells. */
#ifndef POOLHOUSE_GATHERING_H
#define POOLHOUSE_GATHERING_H

#include "../abi.h"
#include "../axis.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PH_SUM, PH_MEAN, PH_MAX, PH_MIN, PH_MODE, PH_MEDIAN };
enum { PH_PROPAGATES, PH_SKIPPED, PH_KEPT_IF_FIRST };

/* The input and the output may each have a second array, which gives the validity of their cells. A mask is true where
 * a cell is missing. Counts are int64, and say how many valid cells of some earlier input each cell stands for. */
enum { PH_NOTHING, PH_MASK, PH_COUNTS };
/* These number the arrays of a job, and the steps of an axis. Steps are in bytes, and may be negative. */
enum { PH_INPUT, PH_INPUT_VALIDITY, PH_OUTPUT, PH_OUTPUT_VALIDITY, PH_ARRAYS };
enum { PH_MOST_AXES = 64 };

/* This keeps the result of enough valid cells apart from the fill. See Detour in _layer/missing.py. */
typedef struct {
    int is_taken;
    double first, last;        /* a float is moved if it is one of these or between them, before it is rounded */
    char below[16], above[16]; /* where it moves to from either side of the fill, in the output's type */
} ph_detour;

/* An Arithmetic of _layer/arithmetic.py, in the form that these kernels read. */
typedef struct ph_rule {
    int op, in_type, out_type;
    int formula; /* how a mean of integers is rounded; see formulas.h */
    int nan;     /* what NaN does to an extreme; in any other result it propagates */
    int input_validity, output_validity;
    int has_nodata, counts_padding;
    int acc_type;               /* the type of a sum: a float type, or PH_I128 if it is exact */
    int by_columns;             /* the taps at each place of the last pooled axis are added, and then those sums */
    int interleaves;            /* they are added in the order of summing/order.hpp instead */
    int wraps;                  /* a sum keeps its low bits, and is not clamped */
    int clamps;                 /* whether lo and hi are narrower than their type */
    int64_t min_valid, divisor; /* the divisor is 0 unless it is fixed */
    char nodata[16];            /* in the input's type */
    char fill[16];              /* what too few valid cells give, in the output's type */
    char lo[16], hi[16];        /* in the output's type for a sum or a mean, and else in the input's */
    char raised[16];            /* what a chosen cell below lo becomes: lo, after the detour */
    char lowered[16];           /* what a chosen cell above hi becomes */
    ph_detour detour;
} ph_rule;

typedef struct {
    ph_rule rule;
    int rank;
    ph_axis axes[PH_MOST_AXES];
    int lane_axis;             /* the axis whose outputs are the lanes of a vector */
    int row_axis;              /* the axis along which short rows of lanes are joined; or -1 */
    int packed_axis;           /* an axis of a few adjacent channels, which are copied as one pixel; or -1 */
    int nearest[PH_MOST_AXES]; /* the axes, from the one whose cells lie closest */
    char *data[PH_ARRAYS];
    const char *limit[2]; /* the first byte that must not be read, of the input and of its validity */
} ph_gathering;

/* A strip is a rectangle of neighbouring windows of one shape. Each tap has a line of adjacent values, one for each
 * window. For a kernel that deinterleaves, K taps share a line instead, which is the input itself. Every line may be
 * read, and every result written, up to the next multiple of PH_STRIP_UNIT lanes. */
enum { PH_STRIP_UNIT = 64, PH_MOST_STRIP_TAPS = 1024, PH_MOST_NARROW_TAPS = 127 };
typedef struct ph_strip {
    const ph_rule *rule;
    const char *const *lines, *const *validity; /* the second may be NULL */
    int count;                                  /* the number of taps */
    int columns;                                /* tap i is added to the sum of column i % columns */
    int64_t rows, row_step, lanes;              /* so many rows of so many lanes; their results follow each other */
    int64_t ahead;                              /* the bytes from a cell to one that is worth prefetching */
    int64_t padding;                            /* the cells of padding that each divisor counts */
    const uint8_t *network; /* the pairs of places that a mode or a median puts in order, ending with 0, 0 */
    char *values;           /* in the output's type for a sum or a mean, and else in the input's */
    char *counts;           /* each window's valid cells, as integers of the size that the kernel returns; or NULL */
} ph_strip;

/* Run the job. Return -1 if it was stopped, 1 if there was no memory for it, and else 0. */
int ph_gather(const ph_gathering *, const ph_isa *, int threads, ph_checkpoint_fn checkpoint);

#ifdef __cplusplus
}
#endif
#endif
