// Finds the windows that hold a cell. `ph_reach_of` answers the opposite question.
#pragma once

#include <algorithm>

#include "../vector/simd.hpp"
#include "backward.h"

namespace {

// A cover is the windows of one axis that hold a cell: `count` of them, from `first`, `step` apart.
struct Cover {
    i64 first, count, step;
};

// Return the windows whose spans meet these cells.
inline Range touching(const ph_axis &axis, Range cells) {
    if (axis.adaptive)
        return {i64(__int128(cells.start) * axis.parts / axis.whole),
                i64((__int128(cells.end) * axis.parts + axis.whole - 1) / axis.whole)};
    const i64 early = cells.start + axis.before - axis.span;  // the last start whose span ends before the cells
    i64 start = early < 0 ? 0 : early / axis.stride + 1;
    i64 end = std::min((cells.end - 1 + axis.before) / axis.stride + 1, axis.outputs);
    if (axis.replicates && cells.start == 0) start = 0;
    if (axis.replicates && cells.end == axis.size) end = axis.outputs;
    return {std::min(start, end), end};
}

inline Cover cover_of(const ph_axis &axis, const ph_pattern &pattern, i64 cell) {
    const Range near = touching(axis, {cell, cell + 1});
    if (axis.dilation == 1 || (axis.replicates && (cell == 0 || cell == axis.size - 1)))
        return {near.start, near.size(), 1};
    const i64 distance = cell + axis.before - near.start * axis.stride;
    if (!near.size() || distance % pattern.gcd) return {near.start, 0, 1};
    const i64 first = near.start + i64(__int128(distance / pattern.gcd) * pattern.inverse % pattern.period);
    if (first >= near.end) return {near.start, 0, 1};
    const i64 count = (near.end - 1 - first) / pattern.period + 1;
    return {first, count, count > 1 ? pattern.period : 1};
}

// Return these cells, and all that these windows read.
inline Range footprint(const ph_axis &axis, Range cells, Range windows) {
    if (!windows.size()) return cells;
    i64 start = windows.start * axis.stride - axis.before;
    i64 end = (windows.end - 1) * axis.stride - axis.before + axis.span;
    if (axis.adaptive) {
        const ph_reach last = ph_reach_of(&axis, windows.end - 1);
        start = ph_reach_of(&axis, windows.start).first, end = last.first + last.taps;
    }
    return {std::clamp<i64>(start, 0, cells.start), std::clamp(end, cells.end, axis.size)};
}

// Return the most windows that so many neighbouring cells can touch.
inline i64 most_touching(const ph_axis &axis, i64 cells) {
    if (axis.replicates) return axis.outputs;
    const i64 most =
        axis.adaptive ? i64(__int128(cells) * axis.parts / axis.whole) + 2 : (cells + axis.span - 2) / axis.stride + 1;
    return std::min(most, axis.outputs);
}

inline i64 widest_footprint(const ph_axis &axis, i64 cells) { return std::min(cells + 2 * (axis.span - 1), axis.size); }

}  // namespace
