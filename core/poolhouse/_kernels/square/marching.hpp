// At stride 1, a strip of neighbouring windows, one to a lane, moves down a plane. Each row is loaded once, and stays
// in registers for the three windows that share it.
#pragma once

#include "borders.hpp"

namespace {

template <class R> class MarchingStrips {
    using V = Floats;
    static constexpr i64 L = LANES<float>, BAND_BYTES = 4096;  // the nearest cache holds a band for all of its strips

    // An extreme takes fewer steps if it goes across first, and then holds one vector. A sum must go down first.
    struct Row {
        V part[R::ADDS ? 3 : 1];
    };

    // All that depends on which windows of a row the lanes are.
    struct Strip {
        Ints left, right;
        V divisor;
    };

    const ph_square &job;
    const i64 width = job.x->outputs, last = std::max<i64>(width - L, 0);  // where the last strip starts
    const Strip strips[3] = {strip_at(0), strip_at(last > L ? L : 0), strip_at(last)};
    const uintptr_t dst_end = width >= L ? UINTPTR_MAX : end_of_packed(job);
    const i64 band_rows = divided_up(job.rows, std::max<i64>(job.rows / std::max<i64>(BAND_BYTES / 4 / width, 8), 1));

    Strip strip_at(i64 first) const {
        const Ints starts = lane_numbers<Ints>() + i32(first - job.x->before);
        return {Borders<R>::mask_of(starts >= 0), Borders<R>::mask_of(starts + 2 < i32(job.x->size)),
                divisors_from(job, first)};
    }

    static __attribute__((noinline)) V load_within(const char *from, const char *start, const char *limit) {
        if (from >= start) return load_before<float, float>(from, limit);
        return shuffle<From<L - 1>>(V{}, load_before<float, float>(start, limit));  // it is one cell early
    }

    // The careful pass takes just those strips that would read or write too far, and the other pass all the rest.
    template <bool Careful> __attribute__((noinline)) int march(Range planes, Range &left_out) const {
        const Borders<R> borders(job);
        const Counted down(job, job.y, {job.first_row, job.first_row + job.rows});
        const i64 step = job.src_step[1], dst_step = job.dst_step[1], last = this->last;
        V probe{};
        for (i64 plane = planes.start; plane < planes.end; plane++) {
            for (i64 row = 0; row < job.rows; row += band_rows) {
                const i64 rows = std::min(band_rows, job.rows - row), top_row = job.first_row + row - job.y->before;
                const bool starts_outside = top_row<0, ends_outside = top_row + rows + 2> job.y->size;
                const char *const band = job.src + plane * job.src_step[0] + top_row * step - 4 * job.x->before;
                const char *later = band + std::max<i64>((rows + 2) * step, 2048);
                char *const dst = job.dst + plane * job.dst_step[0] + row * dst_step;
                const Strip *strip = last ? strips : strips + 2;
                for (i64 column = 0;; column = std::min(column + L, last), strip = strips + 1 + (column == last)) {
                    const char *from = band + 4 * column;
                    char *to = dst + 4 * column;
                    const bool is_safe = from + starts_outside * step >= job.start &&
                                         job.limit - from - (rows + 1 - ends_outside) * step >= BYTES + 8 &&
                                         reinterpret_cast<uintptr_t>(to) + (rows - 1) * dst_step + BYTES <= dst_end;
                    if (!is_safe && !Careful) left_out = {plane ? std::min(left_out.start, plane) : left_out.start, 1};
                    const Ints left = strip->left, right = strip->right;
                    const auto across = [&](const V *part) LAMBDA {
                        return borders.joined(borders.kept(part[0], left), borders.first(part[1]),
                                              borders.kept(part[2], right));
                    };
                    const auto row_at = [&](const char *from) LAMBDA {
                        V part[3];
                        UNROLL for (int i = 0; i < 3; i++) part[i] =
                            Careful ? load_within(from + 4 * i, job.start, job.limit) : read<V>(from + 4 * i);
                        if (R::WATCHES) part[0] = held(part[0]), part[2] = held(part[2]);
                        borders.watch(probe, part[0], part[2]);
                        if constexpr (R::ADDS) return Row{{part[0], part[1], part[2]}};
                        else return Row{{across(part)}};
                    };
                    if (is_safe != Careful) {
                        Row outside;
                        UNROLL for (V &part : outside.part) part = borders.seed;
                        Row top = starts_outside ? outside : row_at(from), middle = row_at(from + step);
                        const auto take = [&](bool ends_outside, V divisor) LAMBDA {
                            __builtin_prefetch(later), later += BYTES;
                            const Row bottom = ends_outside ? outside : row_at(from + 2 * step);
                            V value;
                            if constexpr (R::ADDS) {
                                V columns[3];
                                UNROLL for (int i = 0; i < 3; i++) columns[i] =
                                    added_apart(top.part[i], middle.part[i]) + bottom.part[i];
                                value = across(columns);
                            } else {
                                value = borders.joined(top.part[0], middle.part[0], bottom.part[0]);
                            }
                            value = borders.finished(value, divisor);
                            if (Careful && width < L) write_some(to, value, 4 * width);
                            else write(to, value);
                            top = middle, middle = bottom, from += step, to += dst_step;
                        };
                        const V usual = strip->divisor * down.middle;
                        V divisor = row ? usual : strip->divisor * down.first;
                        for (i64 left = rows - 1; left; left--, divisor = usual) take(false, divisor);
                        take(ends_outside, row + rows == job.rows ? strip->divisor * down.last : divisor);
                    }
                    if (column == last) break;
                }
            }
        }
        return any(probe != probe);
    }

   public:
    explicit MarchingStrips(const ph_square &job) : job(job) {}

    int run() const {
        Range left_out{job.planes, 0};
        int saw_nan = march<false>({0, job.planes}, left_out);
        if (left_out.end)
            saw_nan |= march<true>({0, 1}, left_out) | march<true>({left_out.start, job.planes}, left_out);
        return saw_nan;
    }
};

}  // namespace
