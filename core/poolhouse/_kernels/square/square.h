/* The square kernels reduce the commonest windows of float32 straight into the output, borders included: 3x3 at stride
 * 1 or 2, and with channels first also 2x2 at stride 2. At most one row and one column of a window lie outside the
 * input on each side. */
#ifndef POOLHOUSE_SQUARE_H
#define POOLHOUSE_SQUARE_H

#include "../abi.h"
#include "../axis.h"

/* Some whole rows of the output, in each of some planes or images. */
typedef struct ph_square {
    const ph_accumulation *how;
    const ph_axis *y, *x;
    const char *src, *start, *limit; /* the first plane's first cell, and the bytes that may be read */
    char *dst;                       /* the first plane's first output in these rows */
    int64_t planes, first_row, rows, lanes; /* there is one lane, or at least a vector of them */
    int64_t src_step[3], dst_step[3]; /* between planes, rows and columns */
    int clamp, counts;                /* `counts` says that each window's own divisor applies */
    float divisor, bounds[2];         /* a sum is also divided by the first */
} ph_square;

#endif
