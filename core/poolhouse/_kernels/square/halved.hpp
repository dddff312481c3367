// At stride 2, a row of outputs is reduced down its columns, two vectors at a time, whose even and odd lanes are then
// paired. The third column of a window of three comes from the neighbouring pair.
#pragma once

#include "borders.hpp"

namespace {

// Move each pair's value to the next pair (By is -1) or to the one before (By is 1). The lanes are in the order that
// Unzip leaves them in.
template <int By> struct Neighbour {
    static constexpr int swapped(int i, int n) { return n == 8 ? i / 2 % 2 * 4 + i / 4 * 2 + i % 2 : i; }
    static constexpr int at(int i, int n, int) { return swapped((swapped(i, n) + By + n) % n, n); }
};

// Take one lane from b, and the others from a.
template <int Which> struct OneLane {
    static constexpr int at(int i, int n, int) { return i == Which ? i + n : i; }
};

template <class R, int K, int Before> class HalvedRows {
    using V = Floats;
    static constexpr i64 L = LANES<float>, PREFETCHED_ROW = 256;  // a CPU follows shorter rows by itself
    static constexpr bool LOOKS_AHEAD = K == 3 && !Before;

    const ph_square &job;
    const i64 width = job.x->outputs, last = (width - 1) / L;            // the number of a row's last vector
    const i64 cells = std::min(job.x->end, job.x->size) - 2 * L * last;  // that its windows read from its start on
    const uintptr_t dst_end = end_of_packed(job);
    const Counted down{job, job.y, {job.first_row, job.first_row + job.rows}};
    const V divisors[3] = {in_order(divisors_from(job, 0)), in_order(divisors_from(job, last > 1 ? L : 0)),
                           in_order(divisors_from(job, last *L))};
    i64 plane = 0, row = 0;

    // Go on from the current row. Unless it is careful, it stops where it would read or write too far.
    template <bool Careful, bool IsShort = false> __attribute__((noinline)) int resume() {
        const Borders<R> borders(job);
        const i64 step = job.src_step[1], dst_step = job.dst_step[1], rows = job.rows, last = IsShort ? 0 : this->last,
                  cells = this->cells;
        const i64 top_row = 2 * job.first_row - job.y->before, ahead = step < 1024 ? 2048 : 2 * step;
        const bool ends_outside = top_row + 2 * (rows - 1) + K > job.y->size;
        const char *const safe = job.limit - (K - 1) * step - 4 * (2 * L * last + divided_up(cells, L) * L);
        const uintptr_t dst_safe = dst_end ? dst_end - (last + 1) * BYTES : 0;
        const Ints right = in_order(borders.mask_of(2 * lane_numbers<Ints>() + (K - 1 - Before) < i32(cells)));
        V probes[2] = {};

        // A row that is outside the input is replaced by its neighbour, which an extreme does not mind and a sum masks.
        const auto take = [&](auto is_border, const char *top, char *to, bool starts_outside, bool ends_outside,
                              float counted) LAMBDA {
            const char *const middle = top + (K - 2) * step, *const bottom = ends_outside ? middle : middle + step;
            const Ints masks[] = {borders.mask_of(splat<Ints>(starts_outside - 1)),
                                  borders.mask_of(splat<Ints>(ends_outside - 1))};
            top = starts_outside ? middle : top;
            const auto column = [&](i64 at, V &probe) LAMBDA {
                const auto tap = [&](const char *row) LAMBDA {
                    return Careful ? load_before<float, float>(row + at, job.limit) : read<V>(row + at);
                };
                V upper = K == 3 ? tap(top) : V{}, centre = tap(middle), lower = tap(bottom);
                if (R::WATCHES) centre = held(centre), lower = held(lower);
                borders.watch(probe, centre, lower);
                if (is_border && K == 3) borders.watch(probe, upper, upper);
                if (is_border && R::ADDS) upper = borders.kept(upper, masks[0]), lower = borders.kept(lower, masks[1]);
                return K == 2 ? R::combine(borders.first(centre), lower)
                              : borders.joined(upper, borders.first(centre), lower);
            };
            const auto windows = [&](V a, V b, V beside, bool is_last, V divisor) LAMBDA {
                const V even = shuffle<Unzip<0>>(a, b), odd = shuffle<Unzip<1>>(a, b);
                const V moved = Before ? shuffle<OneLane<L - 1>>(odd, beside) : shuffle<OneLane<0>>(even, beside);
                const V third = shuffle<Neighbour<Before ? -1 : 1>>(moved, moved), end = LOOKS_AHEAD ? third : odd;
                const V kept = is_last ? borders.kept(end, right) : end;
                const V value = K == 2   ? R::combine(even, kept)
                                : Before ? borders.joined(third, even, kept)
                                         : borders.joined(even, odd, kept);
                return in_order(borders.finished(value, divisor * counted));
            };
            V a = column(0, probes[0]), earlier = borders.seed, divisor = divisors[0];
            i64 at = 0;
            for (i64 left = last; left; left--, at += 2 * BYTES, to += BYTES, divisor = divisors[1]) {
                if (!IsShort && step >= PREFETCHED_ROW) prefetch<4 * BYTES>(middle + 2 * at + ahead);
                const V b = column(at + BYTES, probes[1]), next = column(at + 2 * BYTES, probes[0]);
                write(to, windows(a, b, Before ? earlier : next, false, divisor));
                a = next, earlier = b;
            }
            if (!IsShort && step >= PREFETCHED_ROW) prefetch<4 * BYTES>(middle + 2 * at + ahead);
            V b = a, next = a;
            if (cells > L) b = column(at + BYTES, probes[1]);
            if (LOOKS_AHEAD && cells > 2 * L) next = column(at + 2 * BYTES, probes[0]);
            const V value = windows(a, b, Before ? earlier : next, true, divisors[2]);
            if (Careful && width % L) write_some(to, value, 4 * (width % L));
            else write(to, value);
        };
        const auto saw_nan = [&]() LAMBDA { return any((probes[0] != probes[0]) | (probes[1] != probes[1])); };
        for (i64 plane = this->plane, row = this->row; plane < job.planes; plane++, row = 0) {
            const char *top = job.src + plane * job.src_step[0] + (top_row + 2 * row) * step;
            char *to = job.dst + plane * job.dst_step[0] + row * dst_step;
            const auto is_safe = [&](i64 later) LAMBDA {
                return top + 2 * later * step <= safe && reinterpret_cast<uintptr_t>(to + later * dst_step) <= dst_safe;
            };
            i64 end = rows;
            while (!Careful && end > row && !is_safe(end - 1 - row)) end--;
            const auto take_border = [&]() LAMBDA {
                const float counted = !row ? down.first : row + 1 == rows ? down.last : down.middle;
                take(std::true_type{}, top, to, !row && top_row < 0, row + 1 == rows && ends_outside, counted);
            };
            const i64 inner_end = Careful ? 0 : std::min(end, rows - ends_outside);
            while (row < end) {
                if ((K == 3 && !row) || row >= inner_end) take_border(), row++, top += 2 * step, to += dst_step;
                for (; row < inner_end; row++, top += 2 * step, to += dst_step)
                    take(std::false_type{}, top, to, false, false, down.middle);
            }
            if (end < rows) return this->plane = plane, this->row = row, saw_nan();
        }
        return this->plane = job.planes, saw_nan();
    }

   public:
    explicit HalvedRows(const ph_square &job) : job(job) {}

    int run() {
        const int saw_nan = last ? resume<false>() : resume<false, true>();
        return saw_nan | (plane < job.planes && resume<true>());
    }
};

}  // namespace
