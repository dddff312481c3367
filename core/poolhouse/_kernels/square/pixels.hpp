// With channels last, two rows of 3x3 windows are reduced together, pixel after pixel, so that each row of the input
// is read in its own order. The reduced columns that later windows share wait in a buffer.
#pragma once

#include "borders.hpp"

namespace {

template <class R, int S> class PixelRows {
    using V = Floats;
    static constexpr i64 L = LANES<float>, MOST_LANES = 2048, ALIGNED_LANES = 8 * L;

    const ph_square &job;
    V buffers[2][2 * (MOST_LANES / L + 1)];

    // Reduce so many rows of windows. A row outside the input is replaced by its neighbour, which an extreme does not
    // mind and a sum masks.
    template <int Rows> __attribute__((noinline)) int take(const char *image, char *dst, i64 row, i64 lanes) {
        constexpr int READ = 3 + (Rows - 1) * S;
        const Borders<R> borders(job);
        const ph_axis &x = *job.x;
        const i64 top = row * S - job.y->before, pixel = job.src_step[2], below = job.dst_step[1],
                  last = 4 * (lanes - L);
        const i64 head = lanes >= ALIGNED_LANES && pixel % BYTES == 0 ? 4 * unaligned<BYTES, float>(image) : 0;
        const Ints masks[] = {borders.mask_of(splat<Ints>((top < 0) - 1)),
                              borders.mask_of(splat<Ints>((top + READ > job.y->size) - 1))};
        const Counted across(job, job.x, {0, x.outputs});
        const Counted down(job, job.y, {row, row + Rows});
        const char *rows[READ];
        UNROLL for (int i = 0; i < READ; i++) rows[i] =
            image + std::clamp<i64>(top + i, 0, job.y->size - 1) * job.src_step[1];
        V probes[2] = {}, *left = buffers[0], *middle = buffers[1];

        struct Columns {
            V of[Rows];
        };
        const auto columns = [&](i64 at) LAMBDA {
            V taps[READ];
            UNROLL for (int i = 0; i < READ; i++) taps[i] = held(read<V>(rows[i] + at));
            UNROLL for (int i = 0; i < READ; i += 2)
                borders.watch(probes[i / 2 % 2], taps[i], taps[std::min(i + 1, READ - 1)]);
            if (R::ADDS)
                taps[0] = borders.kept(taps[0], masks[0]), taps[READ - 1] = borders.kept(taps[READ - 1], masks[1]);
            Columns found;
            UNROLL for (int i = 0; i < Rows; i++) found.of[i] =
                borders.joined(taps[i * S], borders.first(taps[i * S + 1]), taps[i * S + 2]);
            return found;
        };
        // Call visit(at, slot) for each vector of a pixel. The first and the last may overlap their neighbours.
        const auto each_vector = [&](auto visit) LAMBDA {
            for (i64 at = 0, next = head ?: BYTES, slot = 0;; at = std::min(next, last), next += BYTES, slot += Rows) {
                visit(at, slot);
                if (at == last) break;
            }
        };
        for (i64 cell = -x.before; cell < 3 - S - x.before; cell++) {
            each_vector([&](i64 at, i64 slot) LAMBDA {
                const Columns found = columns(std::max<i64>(cell, 0) * pixel + at);
                UNROLL for (int i = 0; i < Rows; i++) buffers[cell + x.before][slot + i] =
                    cell < 0 ? borders.seed : found.of[i];
            });
        }
        const auto window = [&](i64 output, bool ends_outside, float counted) LAMBDA {
            const V divisors[] = {splat<V>(job.divisor * counted * down.first),
                                  splat<V>(job.divisor * counted * down.last)};
            const i64 third = (output * S - x.before + 2) * pixel;
            char *const to = dst + output * job.dst_step[2];
            each_vector([&](i64 at, i64 slot) LAMBDA {
                Columns centre, right;
                if (S == 2) centre = columns(third - pixel + at);
                if (!ends_outside) right = columns(third + at);
                UNROLL for (int i = 0; i < Rows; i++) {
                    V value = R::combine(left[slot + i], S == 2 ? centre.of[i] : middle[slot + i]);
                    if (!ends_outside) value = R::combine(value, left[slot + i] = right.of[i]);
                    write(to + i * below + at, borders.finished(value, divisors[i]));
                }
            });
            if (S == 1) std::swap(left, middle);
        };
        const i64 whole = x.outputs - (x.end > x.size);
        for (i64 output = 0; output < whole; output++) window(output, false, output ? across.middle : across.first);
        if (whole < x.outputs) window(whole, true, across.last);
        return any((probes[0] != probes[0]) | (probes[1] != probes[1]));
    }

   public:
    explicit PixelRows(const ph_square &job) : job(job) {}

    int run() {
        const i64 parts = divided_up(job.lanes, MOST_LANES);
        int saw_nan = 0;
        for (i64 plane = 0; plane < job.planes; plane++) {
            for (i64 part = 0; part < parts; part++) {
                const i64 lane = job.lanes * part / parts, lanes = job.lanes * (part + 1) / parts - lane;
                const char *const image = job.src + plane * job.src_step[0] + 4 * lane;
                char *dst = job.dst + plane * job.dst_step[0] + 4 * lane;
                i64 row = job.first_row, left = job.rows;
                for (; left >= 2; left -= 2, row += 2, dst += 2 * job.dst_step[1])
                    saw_nan |= take<2>(image, dst, row, lanes);
                if (left) saw_nan |= take<1>(image, dst, row, lanes);
            }
        }
        return saw_nan;
    }
};

}  // namespace
