/* int8 of shape [2, 1, 2, 1, 3], row-major. The first axis is the cases. See manifest.json. */
#ifndef POOLHOUSE_OUTPUTS_H
#define POOLHOUSE_OUTPUTS_H

#include <math.h>
#include <stdint.h>

#define POOLHOUSE_OUTPUTS_CASES 2
#define POOLHOUSE_OUTPUTS_PER_CASE 6

static const int8_t poolhouse_outputs[12] = {
  126, 115, 115, -13, -29, -40, 58, 58, 66, 127, 127, 127,
};

#endif
