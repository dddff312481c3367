/* The gathering kernels: any windows over any number of axes, where cells may be missing or must be ranked. */
#ifndef POOLHOUSE_GATHERING_H
#define POOLHOUSE_GATHERING_H

#include "../abi.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PH_SUM, PH_MEAN, PH_MAX, PH_MIN, PH_MODE, PH_MEDIAN };
enum { PH_PROPAGATES, PH_SKIPPED, PH_KEPT_IF_FIRST };

/* A second array, beside the input or the output. A mask is true where a cell is missing. Counts are int64, and say
 * how many valid cells of some earlier input each cell stands for. */
enum { PH_NOTHING, PH_MASK, PH_COUNTS };
enum { PH_INPUT, PH_BESIDE_INPUT, PH_OUTPUT, PH_BESIDE_OUTPUT, PH_ARRAYS };
enum { PH_MOST_AXES = 64 };

/* As Detour in _layer/missing.py: how the result of enough valid cells is kept apart from the fill. */
typedef struct {
    int is_taken;
    double first, last;        /* a float is moved if it is one of these or between them, before it is rounded */
    char below[16], above[16]; /* of the output's type: where it is moved to, by its side of the fill */
} ph_detour;

typedef struct ph_rule {
    int op, in_type, out_type;
    int formula; /* of formulas.h: how a mean of integers is rounded */
    int nan;     /* for an extreme; anywhere else it propagates */
    int beside_input, beside_output;
    int has_nodata, counts_padding;
    int acc_type;               /* of a sum: a float type, or PH_I128 if it is exact */
    int by_columns;             /* the taps at each place of the last pooled axis are added, and then those sums */
    int wraps;                  /* a sum keeps its low bits, and is not clamped */
    int clamps;                 /* whether lo and hi are narrower than their type */
    int64_t min_valid, divisor; /* the divisor is 0 unless it is fixed */
    char nodata[16];            /* of the input's type */
    char fill[16];              /* of the output's: what too few valid cells give */
    char lo[16], hi[16];        /* of the output's for a sum or a mean, and else of the input's */
    char raised[16];            /* what a chosen cell below lo becomes: lo, after the detour */
    char lowered[16];           /* and one above hi */
    ph_detour detour;
} ph_rule;

/* As Axis in _layer/windows.py; `parts` is 0 unless it is adaptive. Steps may be negative. */
typedef struct {
    int64_t size, outputs, ksize, stride, dilation, before, after, whole, parts, phase;
    int64_t step[PH_ARRAYS];
} ph_axis;

typedef struct {
    ph_rule rule;
    int rank;
    ph_axis axes[PH_MOST_AXES];
    int lane_axis;             /* its outputs are the lanes of a vector */
    int row_axis;              /* short rows of those are joined along this one; or -1 */
    int packed_axis;           /* a few adjacent channels, which travel with each of them; or -1 */
    int nearest[PH_MOST_AXES]; /* the axes, from the one whose cells lie closest */
    char *data[PH_ARRAYS];
    const char *limit[2]; /* the first byte that must not be read, of the input and of the array beside it */
} ph_gathering;

/* Neighbouring windows of one shape. Each tap has been gathered into a line of adjacent values; or, for a kernel that
 * deals, K taps share a line of the input itself. Every line may be read, and every result written, up to the next
 * multiple of PH_STRIP_UNIT lanes. */
enum { PH_STRIP_UNIT = 64, PH_MOST_STRIP_TAPS = 1024, PH_MOST_NARROW_TAPS = 127 };
typedef struct ph_strip {
    const ph_rule *rule;
    const char *const *lines, *const *masks; /* masks may be NULL */
    int count;                               /* of taps */
    int columns;                             /* tap i is added to the sum of column i % columns */
    int64_t rows, row_step, lanes;           /* so many rows of so many lanes; their results follow each other */
    int64_t ahead;                           /* from a cell to one that will be needed soon */
    int64_t padding;                         /* the cells of padding that each divisor counts */
    const uint8_t *network; /* mode and median: the pairs of places to put in order, ending with 0, 0 */
    char *values;           /* of the output's type for a sum or a mean, and else of the input's */
    char *counts;           /* or NULL; integers of the size that the kernel returns */
} ph_strip;

/* Returns -1 if it was stopped, 1 if there was no memory for it, and else 0. */
int ph_gather(const ph_gathering *, const ph_isa *, int threads, ph_checkpoint_fn checkpoint);

#ifdef __cplusplus
}
#endif
#endif
