// How a job is cut up. Its outputs lie in sheets, each of rows along the lane axis. An item, which a thread takes at
// once, is a rectangle of one sheet; and a strip is a rectangle of like windows, which a vector kernel takes.
#pragma once

#include <numeric>

#include "windows.hpp"

namespace {

constexpr i64 STRIP_BYTES = 16 << 10;         // of all its taps, so that they stay in the nearest cache
constexpr i64 DEALT_STRIP_BYTES = 128 << 10;  // these are read where they lie
constexpr i64 LEAST_AHEAD = 6 << 10, FURTHEST_AHEAD = 256 << 10;  // bytes
constexpr i64 ITEM_TAPS = 1 << 17;
constexpr ph_axis ONE_CELL{1, 1, 1, 1, 1, 0, 0, 0, 0, 0, {}};

i64 ceil_div(i64 a, i64 b) { return a > 0 ? (a - 1) / b + 1 : a / b; }
i64 most_taps(const ph_axis &axis) { return std::min(axis.ksize, ceil_div(axis.size, axis.dilation)); }

bool is_of_blocks(const ph_axis &axis) { return axis.ksize > 1 && axis.ksize == axis.stride && axis.dilation == 1; }

// One output's taps on one axis: the first cell, how many are on the input, and how many on it or its padding.
struct Reach {
    i64 first, count, padded;
};

Reach reach_of(const ph_axis &axis, i64 output) {
    if (axis.parts) {
        const i128 start = axis.phase + i128(output) * axis.whole;
        const i64 first = start / axis.parts, count = (start + axis.whole + axis.parts - 1) / axis.parts - first;
        return {first, count, count};
    }
    const i64 start = output * axis.stride - axis.before;
    if (start >= 0 && start + (axis.ksize - 1) * axis.dilation < axis.size) return {start, axis.ksize, axis.ksize};
    const auto below = [&](i64 cell) { return std::clamp<i64>(ceil_div(cell - start, axis.dilation), 0, axis.ksize); };
    const i64 count = below(axis.size) - below(0);
    return {count ? start + below(0) * axis.dilation : 0, count, below(axis.size + axis.after)};
}

// Those of the outputs whose windows lie wholly on the input.
Span inner(const ph_axis &axis, Span outputs) {
    if (axis.parts) return {outputs.start, outputs.start};
    const i64 room = axis.size + axis.before - (axis.ksize - 1) * axis.dilation;
    const i64 start = std::clamp(ceil_div(axis.before, axis.stride), outputs.start, outputs.end);
    return {start, std::clamp(ceil_div(room, axis.stride), start, outputs.end)};
}

struct Course {
    const ph_gathering &job;
    const ph_axis &lane, &row, &packed;
    bool has_strips;
    bool deals;                     // whether a kernel may read the input itself, as its windows are adjacent blocks
    i64 taps = 1;                   // the most of any window
    int column_axis = -1;           // of a sum by columns
    i64 strip_rows, strip_outputs;  // the sides of a strip
    i64 lanes, pitch[2];            // the most of a strip, and the bytes from one of its taps to the next
    i64 ahead;  // how far: the same cells of a later row, as a CPU does not foresee where that starts
    i64 item_rows, item_outputs, sheets = 1, batch;

    Course(const ph_gathering &job, const ph_isa &isa)
        : job(job),
          lane(job.axes[job.lane_axis]),
          row(job.row_axis < 0 ? ONE_CELL : job.axes[job.row_axis]),
          packed(job.packed_axis < 0 ? ONE_CELL : job.axes[job.packed_axis]) {
        const ph_rule &rule = job.rule;
        i64 cells = 1;  // the most that a divisor counts
        for (int at = 0; at < job.rank; at++) {
            cells *= rule.counts_padding ? job.axes[at].ksize : most_taps(job.axes[at]);
            taps *= most_taps(job.axes[at]);
            if (rule.by_columns && most_taps(job.axes[at]) > 1) column_axis = at;
            if (is_outer(at)) sheets *= job.axes[at].outputs;
        }
        has_strips = cells <= PH_MOST_STRIP_TAPS && isa.strips && isa.strips(&rule, taps, 1);
        bool is_in_order = true;  // such a kernel takes the lane axis innermost
        for (int at = job.lane_axis + 1; at < job.rank; at++) is_in_order &= most_taps(job.axes[at]) == 1;
        deals = has_strips && packed.size == 1 && is_of_blocks(lane) && lane.step[PH_INPUT] == size_of(rule.in_type) &&
                (is_in_order || !is_float(rule.in_type) || ranks(rule)) && isa.strips(&rule, taps, lane.ksize);
        const i64 unit = PH_STRIP_UNIT / std::gcd<i64, i64>(packed.size, PH_STRIP_UNIT), cell = size_of(rule.in_type);
        const i64 bytes = deals ? DEALT_STRIP_BYTES : STRIP_BYTES;
        const i64 fitting = std::max<i64>(bytes / taps / (cell * packed.size * unit), 1) * unit;
        strip_outputs = ceil_div(ceil_div(lane.outputs, ceil_div(lane.outputs, fitting)), unit) * unit;
        strip_rows = std::clamp<i64>(fitting / lane.outputs, 1, row.outputs);
        lanes = ceil_div(strip_rows * std::min(strip_outputs, lane.outputs), unit) * unit * packed.size;
        pitch[0] = lanes * cell + 64, pitch[1] = rule.beside_input ? lanes + 64 : 0;

        const i64 row_step = row.stride * row.step[PH_INPUT];
        ahead = 0 < row_step && row_step <= FURTHEST_AHEAD ? ceil_div(LEAST_AHEAD, row_step) * row_step : LEAST_AHEAD;

        const i64 outputs = std::max<i64>(ITEM_TAPS / taps / packed.size, 1);
        item_outputs = has_strips ? ceil_div(outputs, strip_outputs) * strip_outputs : outputs;
        item_rows = std::max<i64>(outputs / lane.outputs / strip_rows, 1) * strip_rows;
        batch = std::max<i64>(outputs / lane.outputs / row.outputs, 1);
    }
    bool is_outer(int at) const { return at != job.lane_axis && at != job.row_axis && at != job.packed_axis; }
    i64 across() const { return ceil_div(lane.outputs, item_outputs); }
    i64 down() const { return ceil_div(row.outputs, item_rows); }
    i64 items() const { return sheets * down() * across(); }
    i64 results_bytes() const { return 8 * (lanes + PH_STRIP_UNIT); }
    i64 strip_bytes() const { return has_strips ? taps * (pitch[0] + pitch[1]) + 2 * results_bytes() : 0; }
    i64 scratch_bytes() const { return strip_bytes() + (ranks(job.rule) ? taps * size_of(job.rule.in_type) : 0); }
};

}  // namespace
