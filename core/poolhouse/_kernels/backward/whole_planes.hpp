// The gradient of a global sum or average has one value for each plane, so a packed plane is simply filled.
#pragma once

#include "../sharing.hpp"
#include "tiling.hpp"

namespace {

constexpr i64 FILLED_AT_ONCE = 1 << 16;  // bytes

inline bool has_whole_planes(const ph_gradient &job) {
    i64 packed = ph_size_of(job.type);
    for (int at = 2; at >= 0; packed *= job.axes[at--].size) {
        const ph_axis &axis = job.axes[at];
        if (axis.outputs > 1 || ph_reach_of(&axis, 0).taps < axis.size) return false;
        if (axis.size > 1 && axis.step[PH_GRADIENT] != packed) return false;
    }
    return packed >= BYTES && packed <= FILLED_AT_ONCE;
}

template <class T> int fill_planes(const ph_gradient &job, int threads, ph_checkpoint_fn checkpoint) {
    i64 bytes = ph_size_of(job.type), divisor = 1;
    for (const ph_axis &axis : job.axes) bytes *= axis.size, divisor *= ph_reach_of(&axis, 0).divisor;
    const T by = !job.divides ? 1 : job.divisor ?: divisor;
    const i64 planes = FILLED_AT_ONCE / bytes, groups = divided_up(job.lane.size, planes);
    return share_items(job.outer.size * groups, threads, 0, checkpoint, [=, &job](i64 item, char *, ph_pace *pace) {
        const i64 outer = item / groups, first = item % groups * planes, last = bytes - BYTES;
        const i64 given_step = job.lane.step[PH_OUTPUT_GRADIENT], step = job.lane.step[PH_GRADIENT];
        const char *given = job.data[PH_OUTPUT_GRADIENT] + outer * job.outer.step[PH_OUTPUT_GRADIENT] + first * given_step;
        char *plane = job.data[PH_GRADIENT] + outer * job.outer.step[PH_GRADIENT] + first * step;
        const Single<T> access(job.type);
        ph_spend(pace, FILLED_AT_ONCE / BYTES);
        for (i64 lane = 0, lanes = std::min(planes, job.lane.size - first); lane < lanes; lane++) {
            Vec<T> value = splat<Vec<T>>(access.load(given + lane * given_step, 0)[0] / by + 0);  // as a sum, never -0
            if (access.type != TYPE_CODE<T>) value = (Vec<T>)splat<Vec<u16>>(ph_narrowed(value[0], access.type));
            char *const to = plane + lane * step;
            write(to, value);
            for (i64 at = unaligned<BYTES, T>(to) * sizeof(T); at < last; at += BYTES) write(to + at, value);
            write(to + last, value);
        }
    });
}

}  // namespace
