/* The summing kernels add floats where one window is all that a plane has, as in a global average. order.hpp defines
 * the order. Every step is in bytes, and none is negative. */
#ifndef POOLHOUSE_SUMMING_H
#define POOLHOUSE_SUMMING_H

#include "../abi.h"

typedef struct ph_summing {
    int in_type;
    int64_t taps[3], tap_step[3];   /* the window's cells on the input, outermost first */
    int64_t count[2];               /* the planes: an outer loop, and then the lanes */
    int64_t src_step[2], dst_step[2];
    const char *src, *limit; /* the first plane's first tap, and the first byte that must not be read */
    char *dst;
    ph_finish finish; /* all but its grid */
    ph_finish_fn finisher;
} ph_summing;

#endif
