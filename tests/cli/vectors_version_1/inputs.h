/* int8 of shape [2, 1, 2, 2, 4], row-major. The first axis is the cases. See manifest.json. */
#ifndef POOLHOUSE_INPUTS_H
#define POOLHOUSE_INPUTS_H

#include <math.h>
#include <stdint.h>

#define POOLHOUSE_INPUTS_CASES 2
#define POOLHOUSE_INPUTS_PER_CASE 16

static const int8_t poolhouse_inputs[32] = {
  -13, 80, 115, 69, 126, -49, 47, 64, -46, -29, -40, -79, -13, -99, -109, -109,
  15, 40, 33, 66, 10, 58, 33, 32, 127, 127, 127, 127, 127, 127, 127, 127,
};

#endif
