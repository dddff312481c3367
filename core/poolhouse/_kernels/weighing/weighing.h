/* The weighing kernels reduce blocks whose cells count unequally: by their weights, or by the share of them that a
 * block covers. Every step is in bytes, and may be negative. */
#ifndef POOLHOUSE_WEIGHING_H
#define POOLHOUSE_WEIGHING_H

#include "../gathering/gathering.h"

typedef struct ph_weighing {
    /* Every axis is adaptive: a block is `whole` units long, and a cell `parts`, which is no more. `lane_axis` is the
     * axis that is added last, and `packed_axis` has a pixel's channels. No other arrangement is used. */
    ph_gathering blocks;
    const char *weights, *weights_limit; /* the first is NULL if every weight is 1 */
    int weight_type;
    int64_t weight_step[PH_MOST_AXES];
    int64_t weight_after_count; /* the bytes from a block's count to where its total weight is stored; or 0 */
} ph_weighing;

#endif
