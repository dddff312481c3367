// The gradient of a global sum or average has one value for each plane, so a packed result is simply filled.
#pragma once

#include "../sharing.hpp"
#include "tiling.hpp"

namespace {

constexpr i64 FILLED_AT_ONCE = 1 << 18;  // bytes
constexpr i64 LEAST_PERIOD = 1 << 10;    // a pixel is repeated up to so many bytes, and that is copied
constexpr i64 WIDEST_PIXEL = 1 << 16;

// Return whether one window holds every cell, and the cells lie `step` apart without a gap.
inline bool is_one_run(const ph_gradient &job, i64 step) {
    for (int at = 2; at >= 0; step *= job.axes[at--].size) {
        const ph_axis &axis = job.axes[at];
        if (axis.outputs > 1 || ph_reach_of(&axis, 0).taps < axis.size) return false;
        if (axis.size > 1 && axis.step[PH_GRADIENT] != step) return false;
    }
    return true;
}

template <class T> class Filler {
    const ph_gradient &job;
    const Single<T> access{job.type};
    const i64 item_bytes = ph_size_of(job.type), lanes = job.lane.size, pixel = lanes * item_bytes;
    i64 cells = 1;
    T divisor;

    const char *given(i64 outer) const {
        return job.data[PH_OUTPUT_GRADIENT] + outer * job.outer.step[PH_OUTPUT_GRADIENT];
    }
    char *result(i64 outer) const { return job.data[PH_GRADIENT] + outer * job.outer.step[PH_GRADIENT]; }

    // Return a vector full of a lane's share, in the result's type. Like a sum that starts from 0, it is never -0.
    INLINE Vec<T> share(const char *given) const {
        const T value = access.load(given, 0)[0] / divisor + 0;
        return access.type == TYPE_CODE<T> ? splat<Vec<T>>(value)
                                           : (Vec<T>)splat<Vec<u16>>(ph_narrowed(value, job.type));
    }

    void fill_planes(i64 outer, Range planes, Range bytes) const {
        const i64 given_step = job.lane.step[PH_OUTPUT_GRADIENT], step = job.lane.step[PH_GRADIENT];
        const i64 last = bytes.size() - BYTES;
        const char *from = given(outer) + planes.start * given_step;
        char *to = result(outer) + planes.start * step + bytes.start;
        for (i64 left = planes.size(); left; left--, from += given_step, to += step) {
            const Vec<T> value = share(from);
            write(to, value);
            for (i64 at = unaligned<BYTES, T>(to) * sizeof(T); at < last; at += BYTES) write(to + at, value);
            write(to + last, value);
        }
    }

    void fill_pixels(i64 outer, Range pixels, char *pattern) const {
        const i64 step = job.lane.step[PH_OUTPUT_GRADIENT], period = divided_up(LEAST_PERIOD, pixel) * pixel;
        const char *const from = given(outer);
        i64 lane = 0;
        if (job.type == TYPE_CODE<T> && step == sizeof(T))
            for (const Vec<T> by = splat<Vec<T>>(divisor); lane + LANES<T> <= lanes; lane += LANES<T>)
                write(pattern + lane * step, read<Vec<T>>(from + lane * step) / by + 0);
        for (; lane < lanes; lane++) write(pattern + lane * item_bytes, share(from + lane * step));
        for (i64 known = pixel; known < period + BYTES; known *= 2)
            std::memcpy(pattern + known, pattern, std::min(known, period + BYTES - known));

        char *to = result(outer) + pixels.start * pixel, *const last = to + pixels.size() * pixel - BYTES;
        write(to, read<Vec<T>>(pattern));
        write(last, read<Vec<T>>(pattern + (last - to) % period));
        i64 phase = unaligned<BYTES, u8>(to);
        for (to += phase; to < last; phase -= period)
            for (const i64 end = std::min(period, phase + (last - to)); phase < end; phase += BYTES, to += BYTES)
                write(to, read<Vec<T>>(pattern + phase));
    }

    // Return the part with this number, of a length that is cut into so many even parts.
    static Range part_of(i64 length, i64 parts, i64 part) {
        return {i64(__int128(length) * part / parts), i64(__int128(length) * (part + 1) / parts)};
    }

   public:
    explicit Filler(const ph_gradient &job) : job(job) {
        i64 counted = 1;
        for (const ph_axis &axis : job.axes) cells *= axis.size, counted *= ph_reach_of(&axis, 0).divisor;
        divisor = !job.divides ? 1 : job.divisor ?: counted;
    }

    bool has_planes() const { return cells * item_bytes >= BYTES && is_one_run(job, item_bytes); }
    bool has_pixels() const {
        const bool is_packed = job.lane.step[PH_GRADIENT] == item_bytes && is_one_run(job, pixel);
        return is_packed && pixel <= WIDEST_PIXEL && cells * pixel >= BYTES;
    }

    int run(int threads, ph_checkpoint_fn checkpoint) const {
        const bool by_planes = has_planes();
        const i64 pieces = divided_up(cells * (by_planes ? item_bytes : pixel), FILLED_AT_ONCE);
        const i64 groups = by_planes ? std::min(divided_up(cells * pixel, FILLED_AT_ONCE), lanes) : 1;
        auto take = [&](i64 item, char *scratch, ph_pace *pace) {
            const i64 outer = item / pieces / groups;
            const Range some = part_of(cells, pieces, item % pieces);
            ph_spend(pace, std::min(cells * pixel, FILLED_AT_ONCE) / BYTES);
            if (!by_planes) return fill_pixels(outer, some, scratch);
            fill_planes(outer, part_of(lanes, groups, item / pieces % groups),
                        {some.start * item_bytes, some.end * item_bytes});
        };
        const i64 scratch_bytes = by_planes ? 0 : pixel + LEAST_PERIOD + BYTES;
        return share_items(job.outer.size * groups * pieces, threads, scratch_bytes, checkpoint, take);
    }
};

}  // namespace
