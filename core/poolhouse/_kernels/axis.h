/* Where the windows of one axis lie. Both families of kernels use this. */
#ifndef POOLHOUSE_AXIS_H
#define POOLHOUSE_AXIS_H

#include <stdint.h>

typedef struct {
    /* These are the fields and the properties of Axis in _layer/windows.py. */
    int64_t size, outputs, ksize, stride, dilation, before, after, adaptive, whole, parts, phase;
    int64_t span, end, most_taps, edges;
    int replicates;     /* whether a tap outside the input reads the nearest cell */
    int counts_padding; /* whether the divisor counts padding */
    int64_t step[4];    /* from one cell to the next, in each array of the job */
} ph_axis;

/* The taps of one window along one axis. */
typedef struct {
    int64_t first;   /* the first cell that it reads */
    int64_t taps;    /* how many lie on the input */
    int64_t divisor; /* how many the divisor counts */
} ph_reach;

/* Return how many taps of the window that begins at `start` lie before this cell. */
static inline int64_t ph_taps_before(const ph_axis *axis, int64_t start, int64_t cell) {
    if (cell <= start) return 0;
    const int64_t taps = axis->dilation == 1 ? cell - start : (cell - start - 1) / axis->dilation + 1;
    return taps < axis->ksize ? taps : axis->ksize;
}

static inline ph_reach ph_reach_of(const ph_axis *axis, int64_t output) {
    const int64_t start = output * axis->stride - axis->before;
    ph_reach reach = {start, axis->ksize, axis->ksize};
    if (axis->adaptive) {
        const __int128 position = axis->phase + (__int128)output * axis->whole;
        reach.first = position / axis->parts;
        reach.taps = reach.divisor = (position + axis->whole + axis->parts - 1) / axis->parts - reach.first;
    } else if (start < 0 || start + axis->span > axis->size) {
        const int64_t skipped = ph_taps_before(axis, start, 0), first = start + skipped * axis->dilation;
        reach.first = first < 0 ? 0 : first < axis->size ? first : axis->size;
        reach.taps = ph_taps_before(axis, start, axis->size) - skipped;
        reach.divisor = axis->counts_padding ? ph_taps_before(axis, start, axis->size + axis->after) : reach.taps;
    }
    return reach;
}
#endif
