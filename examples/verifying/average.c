/* An int8 3x3 average with stride 2 and SAME padding on 1x8x8x4 (NHWC), which should match TFLite Micro.
   It prints its outputs for the cases in inputs.h. */
#include <stdio.h>

#include "inputs.h"

enum { SIDE = 8, CHANNELS = 4, OUT = 4 };

static int8_t divide(int32_t sum, int32_t count) {
#ifdef FAULT
  /* floor(sum / count + 1/2), which takes a negative half up, toward zero */
  return (int8_t)((sum + 128 * count + count / 2) / count - 128);
#else
  return (int8_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count);
#endif
}

static int8_t average(const int8_t *image, int top, int left, int channel) {
  int32_t sum = 0, count = 0;
  for (int y = top; y < top + 3 && y < SIDE; y++)
    for (int x = left; x < left + 3 && x < SIDE; x++, count++) sum += image[(y * SIDE + x) * CHANNELS + channel];
  return divide(sum, count);
}

int main(void) {
  for (int n = 0; n < POOLHOUSE_INPUTS_CASES; n++)
    for (int y = 0; y < OUT; y++)
      for (int x = 0; x < OUT; x++)
        for (int c = 0; c < CHANNELS; c++)
          printf("%d\n", average(poolhouse_inputs + n * POOLHOUSE_INPUTS_PER_CASE, 2 * y, 2 * x, c));
  return 0;
}
