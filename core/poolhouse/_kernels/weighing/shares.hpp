// Finds the cells that a block covers, and its share of each. Shares are whole numbers of units, so they are exact.
#pragma once

#include "../gathering/one_window.hpp"
#include "weighing.h"

namespace {

// The cells of one block along one axis. It has all of each, but for the first and the last.
struct Cover {
    i64 first, count, head, tail;
};

// Steps from block to block along an axis, without dividing.
class Stepper {
    i64 size, whole, parts, cells, rest;

    INLINE Cover from(i64 first, i64 phase) const {
        const i64 count = cells + (phase + rest > 0) + (phase + rest > parts);
        if (count > size - first) return {first, size - first, parts - phase, parts};
        return {first, count, parts - phase, phase + whole - (count - 1) * parts};
    }

   public:
    Stepper() = default;
    explicit Stepper(const ph_axis &axis)
        : size(axis.size), whole(axis.whole), parts(axis.parts), cells(whole / parts), rest(whole % parts) {}

    Cover at(const ph_axis &axis, i64 output) const {
        const i128 start = axis.phase + i128(output) * whole;
        return from(start / parts, start % parts);
    }
    INLINE Cover after(const Cover &cover) const {
        const i64 phase = parts - cover.head + rest, carry = phase >= parts;
        return from(cover.first + cells + carry, phase - carry * parts);
    }
};

// Return the units that a block covers along an axis.
INLINE double length_of(const Cover &cover, i64 parts) {
    return cover.count == 1 ? cover.head : cover.head + cover.tail + double(cover.count - 2) * parts;
}

// Return the units in one cell, by which a sum is divided.
inline double cell_units(const ph_gathering &blocks) {
    double units = 1;
    for (int at = 0; at < blocks.rank; at++) units *= blocks.axes[at].parts;
    return units;
}

// A cell, its mask and its weight, as distances from the first of each; and a block's share of it.
template <class Share> struct Tap {
    i64 cell, mask, weight;
    Share share;

    INLINE Tap moved(const ph_weighing &job, int axis, i64 cells, i64 part = 1) const {
        const i64 *step = job.blocks.axes[axis].step;
        return {cell + cells * step[PH_INPUT], mask + cells * step[PH_INPUT_VALIDITY],
                weight + cells * job.weight_step[axis], share * part};
    }
};

// Where a block's result and its validity go.
struct Destination {
    char *value, *validity;

    INLINE Destination moved(const ph_axis &axis, i64 outputs) const {
        return {value + outputs * axis.step[PH_OUTPUT], validity + outputs * axis.step[PH_OUTPUT_VALIDITY]};
    }
};

// Walks over the blocks of all axes but two, in the order of memory.
class Cursor {
    const ph_weighing &job;
    const ph_axis *const axes;
    int walked[PH_MOST_AXES], depth = 0;
    int reduced[PH_MOST_AXES], nested = 0;  // those whose blocks are more than a cell, in their own order
    Stepper steppers[PH_MOST_AXES];
    Cover starts[PH_MOST_AXES], covers[PH_MOST_AXES];
    i64 outputs[PH_MOST_AXES];

    template <class Share, class Visit> void descend(int level, Tap<Share> corner, Visit &visit) const {
        const int axis = reduced[level];
        const Cover cover = covers[axis];
        for (i64 at = 0; at < cover.count; at++) {
            const i64 share = !at ? cover.head : at == cover.count - 1 ? cover.tail : axes[axis].parts;
            const Tap<Share> tap = corner.moved(job, axis, at, share);
            level + 1 < nested ? descend(level + 1, tap, visit) : visit(tap);
        }
    }

   public:
    // Either of the axes to leave out may be -1.
    Cursor(const ph_weighing &job, int lane, int channel) : job(job), axes(job.blocks.axes) {
        for (int at = 0; at < job.blocks.rank; at++) {
            const int next = job.blocks.nearest[at];
            if (next != lane && next != channel) walked[depth++] = next;
            if (at != lane && axes[at].whole > 1) reduced[nested++] = at;
            steppers[at] = Stepper(axes[at]), starts[at] = steppers[at].at(axes[at], 0);
        }
    }

    i64 count() const {
        i64 blocks = 1;
        for (int level = 0; level < depth; level++) blocks *= axes[walked[level]].outputs;
        return blocks;
    }

    // Return the bytes from a cell to the next, along the first axis that is walked.
    i64 first_step() const { return depth ? axes[walked[0]].step[PH_INPUT] : 0; }

    void go_to(i64 block) {
        for (int level = 0; level < depth; level++) {
            const int at = walked[level];
            outputs[at] = block % axes[at].outputs, block /= axes[at].outputs;
            covers[at] = steppers[at].at(axes[at], outputs[at]);
        }
    }

    // After the last block comes the first.
    INLINE void advance() {
        for (int level = 0; level < depth; level++) {
            const int at = walked[level];
            if (++outputs[at] < axes[at].outputs) return void(covers[at] = steppers[at].after(covers[at]));
            outputs[at] = 0, covers[at] = starts[at];
        }
    }

    INLINE Destination destination() const {
        Destination to{job.blocks.data[PH_OUTPUT], job.blocks.data[PH_OUTPUT_VALIDITY]};
        for (int level = 0; level < depth; level++) to = to.moved(axes[walked[level]], outputs[walked[level]]);
        return to;
    }

    // Call visit(tap) for each cell of the block in row-major order, starting from `corner` on the other two axes.
    template <class Share, class Visit> INLINE void each_tap(Tap<Share> corner, Visit visit) const {
        for (int level = 0; level < depth; level++)
            corner = corner.moved(job, walked[level], covers[walked[level]].first);
        nested ? descend(0, corner, visit) : visit(corner);
    }
};

// Store a block's validity, and return whether it has a result. If it has none, store the fill.
INLINE bool has_result(const ph_weighing &job, Destination to, i64 valid, double weight) {
    const ph_rule &rule = job.blocks.rule;
    put_count(to.validity, rule, valid);
    if (job.weight_after_count) write(to.validity + job.weight_after_count, weight);
    if (valid < rule.min_valid) ph_move(to.value, rule.fill, ph_size_of(rule.out_type));
    return valid >= rule.min_valid;
}

}  // namespace
