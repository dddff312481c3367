/* int64 of shape [2, 1, 2, 1, 3], row-major. The first axis is the cases. See manifest.json. */
#ifndef POOLHOUSE_INDICES_H
#define POOLHOUSE_INDICES_H

#include <math.h>
#include <stdint.h>

#define POOLHOUSE_INDICES_CASES 2
#define POOLHOUSE_INDICES_PER_CASE 6

static const int64_t poolhouse_indices[12] = {
  4, 2, 2, 12,
  9, 10, 5, 5,
  3, 8, 9, 10,
};

#endif
