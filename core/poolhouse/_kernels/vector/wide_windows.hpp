// Reduces wide windows over single values, where lanes run along each window's rows.
#pragma once

#include "reducer.hpp"

namespace {

// Interleave the low or high halves of two whole vectors.
template <int High> struct ZipWhole {
    static constexpr int at(int i, int n, int) { return Zip<High>::at(i, n, n); }
};

template <class V> INLINE void transpose_square(V (&line)[COUNT<V>]) {
    constexpr int SIDE = 16 / sizeof(Lane<V>);
    if constexpr (sizeof(V) == 32) {  // AVX2 shuffles within blocks, so transpose those, and then exchange them
        transpose_in_blocks(line);
        transpose_in_blocks(line + SIDE);
        UNROLL for (int i = 0; i < SIDE; i++) {
            const V upper = line[i], lower = line[i + SIDE];
            line[i] = shuffle<Blocks<0>>(upper, lower);
            line[i + SIDE] = shuffle<Blocks<1>>(upper, lower);
        }
    } else {
        transpose_in_blocks<V, COUNT<V>, ZipWhole>(line);
    }
}

// This takes as many windows as a vector has lanes. It reduces their columns, transposes, and combines the columns in
// their usual order.
template <class R> struct TransposedWindows {
    using V = typename R::V;
    static constexpr i64 L = R::L, IN = sizeof(typename R::In);
    const ph_box &box;
    R reducer;
    const char *const safe;  // the last place from which a whole vector of columns can be read

    INLINE explicit TransposedWindows(const ph_box &b)
        : box(b),
          reducer(*b.how),
          safe(b.limit - (b.taps[1] - 1) * b.tap_step[1] - (b.taps[2] - 1) * b.tap_step[2] - L * IN) {}

    // Reduce U vectors of columns.
    template <int U, bool Bounded> INLINE void reduce(const char *const *top, V *columns) {
        const i64 row_step = box.tap_step[2];
        V value[U];
        UNROLL for (int u = 0; u < U; u++) value[u] = reducer.seed;
        for (i64 slice = 0; slice < box.taps[1]; slice++) {
            i64 offset = slice * box.tap_step[1];
            repeat(box.pace, box.taps[2], [&]() LAMBDA {
                V seen{};
                UNROLL for (int u = 0; u < U; u++) {
                    const V x = reducer.template tap<Bounded>(top[u] + offset, box.limit);
                    value[u] = R::combine(value[u], x);
                    seen = u ? seen + x : x;
                }
                reducer.watch(seen);
                offset += row_step;
            });
        }
        UNROLL for (int u = 0; u < U; u++) columns[u] = value[u];
    }

    static INLINE V joined(V total, V (&line)[L], i64 columns) {
        transpose_square(line);
        UNROLL for (int i = 0; i < L; i++) if (i < columns) total = R::combine(total, line[i]);
        return total;
    }

    // Wide windows are taken four vectors at a time and one after the other, so that the input is read in its order.
    INLINE V of(const char *const *src, const char *furthest) {
        constexpr i64 MOST = 8, U = L < 4 ? L : 4;
        const i64 width = box.taps[0];
        V total = reducer.seed, line[L], columns[L * MOST];
        if (width <= L && furthest <= safe) return reduce<L, false>(src, line), joined(total, line, width);
        for (i64 start = 0; start < width; start += MOST * L) {
            const i64 vectors = width - start < MOST * L ? (width - start + L - 1) / L : MOST;
            for (i64 next = 0, point = 0, vector = 0; next < L * vectors; next += U) {
                const char *top[U];
                bool is_safe = true;
                UNROLL for (int u = 0; u < U; u++) {
                    top[u] = src[point] + (start + vector * L) * IN;
                    is_safe &= top[u] <= safe;
                    if (++vector == vectors) vector = 0, point++;
                }
                if (__builtin_expect(is_safe, 1)) reduce<U, false>(top, columns + next);
                else reduce<U, true>(top, columns + next);
            }
            for (i64 vector = 0; vector < vectors; vector++) {
                UNROLL for (int point = 0; point < L; point++) line[point] = columns[point * vectors + vector];
                total = joined(total, line, width - start - vector * L);
            }
        }
        return total;
    }
};

template <class R> int transposing_box(const ph_box *box) {
    constexpr i64 L = R::L, ACC = sizeof(typename R::Acc);
    TransposedWindows<R> windows(*box);
    const Epilogue<R> last_touch(*box->how, box->clamp, box->divisor);
    const ph_grid &grid = box->grid;
    assert(grid.lanes == 1 && box->taps[1] && box->taps[2] && !box->carry);
    const char *src[L], *furthest = grid.src;
    char *dst[L];
    i64 held = 0, left = grid.n[0] * grid.n[1] * grid.n[2];
    each_row(grid, [&](const char *from, char *to) LAMBDA {
        const i64 src_step = grid.src_step[2], dst_step = grid.dst_step[2];
        for (i64 points = grid.n[2]; points;) {
            const i64 taken = points < L - held ? points : L - held;
            for (const i64 stop = held + taken; held < stop; from += src_step, to += dst_step)
                src[held] = from, dst[held++] = to;
            points -= taken, left -= taken;
            furthest = src[held - 1] > furthest ? src[held - 1] : furthest;
            if (left && held < L) return;
            for (; held < L; held++) src[held] = src[0], dst[held] = dst[0];
            const auto values = last_touch(windows.of(src, furthest));
            if (taken == L && dst_step == ACC) write(dst[0], values);
            else UNROLL for (int point = 0; point < L; point++) write(dst[point], values[point]);
            held = 0, furthest = grid.src;
        }
    });
    return windows.reducer.saw_nan();
}

template <int By> struct Rotate {
    static constexpr int at(int i, int n, int) { return (i + By) % n; }
};

template <class R, int By = R::L / 2> INLINE typename R::V across_lanes(typename R::V v) {
    if constexpr (By == 0) return v;
    else return across_lanes<R, By / 2>(R::combine(v, shuffle<Rotate<By>>(v, v)));
}

// Where the order does not matter, one window at a time will do: along its rows, and then across the lanes.
template <class R> int horizontal_box(const ph_box *box) {
    using V = typename R::V;
    constexpr i64 L = R::L, IN = sizeof(typename R::In);
    R reducer(*box->how);
    const Epilogue<R> last_touch(*box->how, box->clamp, box->divisor);
    const i64 width = box->taps[0];
    assert(width >= L && box->grid.lanes == 1 && !box->carry);
    typename R::Bits is_new;  // the lanes of a row's last vector that the one before did not have
    for (int lane = 0; lane < L; lane++) is_new[lane] = -(lane >= (L - width % L) % L);
    each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
        typename R::State state[4];
        UNROLL for (auto &one : state) one = {reducer.seed, V{}};
        for (i64 slice = 0; slice < box->taps[1]; slice++)
            for (i64 row = 0; row < box->taps[2]; row++) {
                const char *const from = src + slice * box->tap_step[1] + row * box->tap_step[2];
                i64 i = 0;
                ph_spend(box->pace, 1);
                repeat(box->pace, (width - 1) / (4 * L), [&]() LAMBDA {
                    UNROLL for (int u = 0; u < 4; u++) R::take(state[u], reducer.tap(from + (i + u * L) * IN));
                    i += 4 * L;
                });
                for (; i + L < width; i += L) R::take(state[0], reducer.tap(from + i * IN));
                const V last = reducer.tap(from + (width - L) * IN);
                R::take(state[1], R::ADDS ? (V)((typename R::Bits)last & is_new) : last);
            }
        V total = reducer.result(state[0]);
        UNROLL for (int u = 1; u < 4; u++) total = R::combine(total, reducer.result(state[u]));
        write(dst, last_touch(across_lanes<R>(total))[0]);
    });
    return reducer.saw_nan();
}

// Add one row of narrower floats in float64, with the result of adding them from left to right.
// Every value is a multiple of the smallest one's last place, which is 2^-24 of it or more. While the sums stay within
// 2^53 of those places nothing is rounded, and any order will do. A stretch that may pass that is added one by one.
template <class R> int exact_row_box(const ph_box *box) {
    constexpr i64 L = R::L, IN = sizeof(typename R::In), STRETCH = 512;
    const R reducer(*box->how);
    const i64 width = box->taps[0], whole = width / L * L;
    const Doubles infinity = splat<Doubles>(__builtin_inf());
    assert(width >= L && box->grid.lanes == 1 && box->taps[1] * box->taps[2] == 1 && !box->clamp && !box->divisor);
    each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
        double total = 0, least = __builtin_inf();
        for (i64 start = 0; start < whole; start += STRETCH) {
            const i64 stop = start + STRETCH < whole ? start + STRETCH : whole;
            Doubles sums{}, sizes{}, smallest = infinity;
            ph_spend(box->pace, STRETCH / L);
            for (i64 i = start; i < stop; i += L) {
                const Doubles x = reducer.tap(src + i * IN), size = (Doubles)((Vec<i64>)x & INT64_MAX);
                sums += x, sizes += size;
                smallest = lesser(size == 0 ? infinity : size, smallest);
            }
            UNROLL for (int lane = 0; lane < L; lane++) least = smallest[lane] < least ? smallest[lane] : least;
            if (__builtin_fabs(total) + across_lanes<R>(sizes)[0] < least * 0x1p28) {
                total += across_lanes<R>(sums)[0];
                continue;
            }
            for (i64 i = start; i < stop; i += L) {
                const Doubles x = reducer.tap(src + i * IN);
                UNROLL for (int lane = 0; lane < L; lane++) total += x[lane];
            }
        }
        const Doubles last = reducer.tap(src + (width - L) * IN);
        for (i64 lane = L - (width - whole); lane < L; lane++) total += last[lane];
        write(dst, total);
    });
    return 0;
}

}  // namespace
