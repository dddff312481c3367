/* The backward kernels: the gradient of a layer, and unpooling. Every step is in bytes, and may be negative. */
#ifndef POOLHOUSE_BACKWARD_H
#define POOLHOUSE_BACKWARD_H

#include "../abi.h"
#include "../axis.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These say how a window hands its gradient to its cells. rules.hpp has a class for each. */
enum { PH_TO_ALL, PH_TO_FIRST, PH_TO_LAST_NAN, PH_TO_NEAR, PH_TO_EQUAL, PH_BY_POWER };

/* These number the arrays of a gradient, and the steps of its axes. */
enum { PH_X, PH_OUTPUT_GRADIENT, PH_GRADIENT };

/* A dilated axis repeats its pattern of windows. A cell is a tap only if its distance from the first window's start is
 * a multiple of `gcd`. Its windows then lie `period` apart, and `inverse` finds the first. */
typedef struct {
    int64_t gcd, period, inverse;
} ph_pattern;

typedef struct ph_gradient {
    int rule, type;
    int lowest;     /* whether the extreme is a minimum */
    int by_columns; /* whether ties are settled column by column, and not row by row */
    int divides, magnitude;
    int64_t divisor; /* it is 0 unless it is fixed */
    double tolerance, power, gain;
    ph_axis outer, lane; /* neither is pooled */
    ph_axis axes[3];     /* outermost first */
    ph_pattern patterns[3];
    char *data[3];
} ph_gradient;

/* Unpooling visits the values in a nest of loops. The first `outer` loops lead to parts of the output that share no
 * cell. An index has up to five digits, least significant first, and each moves along the output by its own step. */
enum { PH_VALUES, PH_INDICES, PH_UNPOOLED };
typedef struct {
    int item_bytes, index_bytes, outer, digits;
    int64_t count[5], step[5][3];
    int64_t radix[5], digit_step[5];
    int64_t limit; /* an index that is negative, or not below this, is never written through */
    int clears;    /* whether to zero the output too; an index then has one digit, and each part is packed */
    int saw_outside; /* the kernel sets it if there was such an index */
    char *data[3];
} ph_unpooling;

/* Run the job. Return -1 if it was stopped, 1 if there was no memory for it, and else 0. */
int ph_unpool(ph_unpooling *, int threads, ph_checkpoint_fn checkpoint);

#ifdef __cplusplus
}
#endif
#endif
