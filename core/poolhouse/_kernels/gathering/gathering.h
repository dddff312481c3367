/* The gathering kernels reduce any windows over any number of axes. They can skip missing cells, and rank cells. */
#ifndef POOLHOUSE_GATHERING_H
#define POOLHOUSE_GATHERING_H

#include "../abi.h"
#include "../axis.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PH_SUM, PH_MEAN, PH_MAX, PH_MIN, PH_MODE, PH_MEDIAN };
enum { PH_PROPAGATES, PH_SKIPPED, PH_KEPT_IF_FIRST };

/* The input and the output may each have a second array, which gives the validity of their cells. A mask is true where
 * a cell is missing. Counts are int64, and say how many valid cells of some earlier input each cell stands for. */
enum { PH_NOTHING, PH_MASK, PH_COUNTS };
/* These number the arrays of a job, and the steps of an axis. Steps are in bytes, and may be negative. */
enum { PH_INPUT, PH_INPUT_VALIDITY, PH_OUTPUT, PH_OUTPUT_VALIDITY, PH_ARRAYS };
enum { PH_MOST_AXES = 64 };

/* This keeps the result of enough valid cells apart from the fill. See Detour in _layer/missing.py. */
typedef struct {
    int is_taken;
    double first, last;        /* a float is moved if it is one of these or between them, before it is rounded */
    char below[16], above[16]; /* where it moves to from either side of the fill, in the output's type */
} ph_detour;

/* An Arithmetic of _layer/arithmetic.py, in the form that these kernels read. */
typedef struct ph_rule {
    int op, in_type, out_type;
    int formula; /* how a mean of integers is rounded; see formulas.h */
    int nan;     /* what NaN does to an extreme; in any other result it propagates */
    int input_validity, output_validity;
    int has_nodata, counts_padding;
    int acc_type;               /* the type of a sum: a float type, or PH_I128 if it is exact */
    int by_columns;             /* the taps at each place of the last pooled axis are added, and then those sums */
    int interleaves;            /* they are added in the order of summing/order.hpp instead */
    int wraps;                  /* a sum keeps its low bits, and is not clamped */
    int clamps;                 /* whether lo and hi are narrower than their type */
    int64_t min_valid, divisor; /* the divisor is 0 unless it is fixed */
    char nodata[16];            /* in the input's type */
    char fill[16];              /* what too few valid cells give, in the output's type */
    char lo[16], hi[16];        /* in the output's type for a sum or a mean, and else in the input's */
    char raised[16];            /* what a chosen cell below lo becomes: lo, after the detour */
    char lowered[16];           /* what a chosen cell above hi becomes */
    ph_detour detour;
} ph_rule;

typedef struct {
    ph_rule rule;
    int rank;
    ph_axis axes[PH_MOST_AXES];
    int lane_axis;             /* the axis whose outputs are the lanes of a vector */
    int row_axis;              /* the axis along which short rows of lanes are joined; or -1 */
    int packed_axis;           /* an axis of adjacent channels, which are taken as one pixel; or -1 */
    int is_banded;             /* whether the strips go to a kernel for bands */
    int nearest[PH_MOST_AXES]; /* the axes, from the one whose cells lie closest */
    char *data[PH_ARRAYS];
    const char *limit[2]; /* the first byte that must not be read, of the input and of its validity */
} ph_gathering;

/* A strip is a rectangle of neighbouring windows of one shape. Each tap has a line of adjacent values, one for each
 * window. For a kernel that deinterleaves, K taps share a line instead, which is the input itself. Every line may be
 * read, and every result written, up to the next multiple of PH_STRIP_UNIT lanes.
 *
 * In a band, the windows are adjacent blocks of any width. Each of their rows is a line, which is the input itself, and
 * nothing is read past the input's end. To get such a kernel, ask `strips` for PH_BAND taps per line.
 *
 * A band, and a row-major sum of floats, may have any number of lines. These then come in pieces, one to a call. */
enum { PH_BAND = 0, PH_STRIP_UNIT = 64, PH_MOST_STRIP_TAPS = 1024, PH_MOST_NARROW_TAPS = 127 };
typedef struct ph_strip {
    const ph_rule *rule;
    const char *const *lines, *const *validity; /* the second may be NULL */
    int count;                                  /* the number of taps in this call; for a band, of lines */
    int continues, pauses;                      /* whether a piece came before this one, and whether one follows */
    char *carried;           /* what a kernel keeps between pieces: 16 bytes a lane, or four rows of a band's pitch */
    const char *limit;       /* the first byte after the input */
    int64_t window_taps;     /* the taps of all pieces */
    int64_t width, channels; /* where lines are the input: the pixels in a row of a block, and the lanes of a pixel */
    int columns;             /* tap i is added to the sum of column i % columns */
    int64_t rows, row_step, lanes; /* so many rows of so many lanes; their results follow each other */
    int64_t ahead;                 /* the bytes from a cell to one that is worth prefetching */
    int64_t padding;               /* the cells of padding that each divisor counts */
    const uint8_t *network;        /* the pairs of places that a mode or a median puts in order, ending with 0, 0 */
    char *values;                  /* in the output's type for a sum or a mean, and else in the input's */
    char *counts; /* each window's valid cells, as integers of the size that the kernel returns; or NULL */
} ph_strip;

/* Return the bytes from one row of a band's tallies to the next. */
static inline int64_t ph_band_pitch(int64_t cells, int64_t tally_bytes) { return cells * tally_bytes / 64 * 64 + 320; }

/* Return whether a vector kernel separates the taps of the job's blocks in registers, straight from the input. */
int ph_reads_blocks_in_place(const ph_gathering *, const ph_isa *);

/* Run the job. Return -1 if it was stopped, 1 if there was no memory for it, and else 0. */
int ph_gather(const ph_gathering *, const ph_isa *, int threads, ph_checkpoint_fn checkpoint);

#ifdef __cplusplus
}
#endif
#endif
