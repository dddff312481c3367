// Cuts a gradient into tiles of cells, and lays out the memory that a thread needs for one.
#pragma once

#include "access.hpp"

namespace {

constexpr i64 CACHED_BYTES = 160 << 10;    // a tile's buffers should stay in the second-level cache
constexpr i64 MOST_BYTES = 4 << 20;        // past this, lanes are taken one at a time; _layer/scratch.py counts on it
constexpr i64 MOST_PACKED_TAPS = 1 << 22;  // a larger window needs checkpoints within it, which single lanes have
constexpr i64 TABLE_COLUMNS = 256;

// What a rule and a way of access ask of a tiling.
struct Needs {
    int type, chunk, slots;  // the type of the arithmetic, the lanes taken at once, and the values noted per window
    bool reads_windows;
};

class Tiling {
    const ph_gradient &job;
    const Needs needs;

    // Halve one side while the tile is too large, but keep `least` cells, in whole units.
    void cut(i64 &side, i64 size, i64 least, i64 unit, i64 wanted) {
        const bool saves = &side != tile + 1 || stages[0] || stages[1] || stages[2];  // the notes hold a ring of rows
        while ((saves && bytes() > CACHED_BYTES) || items() < wanted) {
            const i64 half = divided_up(divided_up(size, 2 * divided_up(size, side)), unit) * unit;
            if (half >= side || half < least) return;
            side = half;
        }
    }

    // A window that two tiles touch is noted twice, so a side keeps some multiple of the cells that windows share.
    void cut_axis(int at, i64 multiple, i64 wanted) {
        const ph_axis &axis = job.axes[at];
        const i64 shared = axis.adaptive
                               ? axis.span
                               : divided_up(std::max<i64>(axis.span - axis.stride, 0), axis.stride) * axis.stride;
        const i64 overlap = axis.outputs > 1 ? std::min(shared, axis.size) : 0;
        const i64 least = needs.reads_windows ? std::max(multiple * overlap, std::min(axis.span, axis.size)) : overlap;
        const i64 unit = axis.outputs > 1 && axis.stride <= axis.span ? axis.stride : 1;
        cut(tile[at], axis.size, at == 2 ? std::max(least, 4 * multiple) : least, unit, wanted);
    }

   public:
    bool stages[3] = {};  // whether each array goes through a buffer
    i64 tile[3], lanes;

    Tiling(const ph_gradient &job, Needs needs, int threads) : job(job), needs(needs) {
        const i64 item = ph_size_of(job.type), wanted = threads > 1 ? 4 * threads : 1;
        for (int array = 0; array < 3 && needs.chunk > 1; array++)
            stages[array] = job.type != needs.type || job.lane.step[array] != item || job.lane.size < needs.chunk;
        stages[PH_X] &= needs.reads_windows;
        for (int at = 0; at < 3; at++) tile[at] = job.axes[at].size;
        const bool takes_many = needs.chunk > 1 && job.lane.step[PH_GRADIENT] == item;
        lanes = takes_many ? divided_up(job.lane.size, needs.chunk) * needs.chunk : needs.chunk;
        if (const i64 parts = divided_up(tile[2], TABLE_COLUMNS); job.axes[2].span < TABLE_COLUMNS / 8)
            tile[2] = divided_up(tile[2], parts);
        for (const i64 multiple : {8, 3, 1}) {
            cut_axis(0, multiple, wanted), cut_axis(1, multiple, wanted);
            cut(lanes, job.lane.size, needs.chunk * multiple, needs.chunk, wanted);
            cut_axis(2, multiple, wanted);
        }
    }

    // The last group of lanes takes a rest that is less than a chunk, unless it can be padded in the buffers.
    bool pads() const {
        return stages[PH_GRADIENT] && stages[PH_OUTPUT_GRADIENT] && stages[PH_X] == needs.reads_windows;
    }
    i64 groups() const { return divided_up(job.lane.size - (pads() ? 0 : needs.chunk - 1), lanes); }
    i64 most_lanes() const { return lanes + (!pads() && job.lane.size > groups() * lanes ? needs.chunk : 0); }
    i64 across(int at) const { return divided_up(job.axes[at].size, tile[at]); }
    i64 items() const { return job.outer.size * groups() * across(0) * across(1) * across(2); }

    // Return the size of an array's buffer, or with -1, that of the notes on the windows.
    i64 buffer_bytes(int array) const {
        if (array >= 0 && !stages[array]) return 0;
        double size = most_lanes() * ph_size_of(needs.type) * (array < 0 ? needs.slots : 1);
        for (int at = 0; at < 3; at++)
            size *= array == PH_GRADIENT ? tile[at]
                    : array == PH_X      ? widest_footprint(job.axes[at], tile[at])
                                         : most_touching(job.axes[at], array < 0 && at == 1 ? 1 : tile[at]);
        return divided_up(i64(std::min(size, 0x1p60)), 64) * 64;
    }
    i64 bytes() const { return buffer_bytes(-1) + buffer_bytes(0) + buffer_bytes(1) + buffer_bytes(2); }
};

}  // namespace
