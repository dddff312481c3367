// Wide windows over single values. Lanes run along each window's rows while its columns are reduced; then the
// columns of as many windows as a vector has lanes are transposed, and combined in their usual order.
#pragma once

#include "reducer.hpp"

namespace {

// The first or second 16-byte block of a, then that of b.
template <int High> struct Blocks {
    static constexpr int at(int i, int n, int block) { return i % block + High * block + i / block * n; }
};

template <class V> INLINE void transpose_square(V (&line)[COUNT<V>]) {
    constexpr int SIDE = 16 / sizeof(Lane<V>);
    transpose_in_blocks(line);
    if constexpr (sizeof(V) == 32) {
        transpose_in_blocks(line + SIDE);
        UNROLL for (int i = 0; i < SIDE; i++) {
            const V upper = line[i], lower = line[i + SIDE];
            line[i] = shuffle<Blocks<0>>(upper, lower);
            line[i + SIDE] = shuffle<Blocks<1>>(upper, lower);
        }
    }
}

template <class R, bool Bounded> INLINE typename R::V turned_windows(const ph_box &box, R &reducer, const char *const *src) {
    using V = typename R::V;
    constexpr i64 L = R::L, IN = sizeof(typename R::In);
    V total = reducer.seed;
    for (i64 column = 0; column < box.taps[0]; column += L) {
        V line[L];
        UNROLL for (int point = 0; point < L; point++) line[point] = reducer.seed;
        for (i64 slice = 0; slice < box.taps[1]; slice++) {
            i64 offset = column * IN + slice * box.tap_step[1];
            for (i64 row = box.taps[2]; row; row--, offset += box.tap_step[2]) {
                V seen{};
                UNROLL for (int point = 0; point < L; point++) {
                    const V x = reducer.template tap<Bounded>(src[point] + offset, box.limit);
                    line[point] = R::combine(line[point], x);
                    seen = point ? seen + x : x;
                }
                reducer.watch(seen);
            }
        }
        transpose_square(line);
        UNROLL for (int i = 0; i < L; i++)
            if (column + i < box.taps[0]) total = R::combine(total, line[i]);
    }
    return total;
}

template <class R> int turning_box(const ph_box *box) {
    constexpr i64 L = R::L, IN = sizeof(typename R::In);
    R reducer(*box->how);
    const Epilogue<R> last_touch(*box->how, box->clamp, box->divisor);
    const i64 reach = (box->taps[0] + L - 1) * IN + (box->taps[1] - 1) * box->tap_step[1] + (box->taps[2] - 1) * box->tap_step[2];
    const char *src[L], *furthest = box->grid.src;
    char *dst[L];
    i64 held = 0, left = box->grid.n[0] * box->grid.n[1] * box->grid.n[2];
    each_point(box->grid, [&](const char *from, char *to) LAMBDA {
        furthest = from > furthest ? from : furthest;
        src[held] = from;
        dst[held++] = to;
        if (--left && held < L) return;
        for (; held < L; held++) src[held] = from, dst[held] = to;
        const auto values = last_touch(box->limit - furthest >= reach ? turned_windows<R, false>(*box, reducer, src)
                                                                      : turned_windows<R, true>(*box, reducer, src));
        UNROLL for (int point = 0; point < L; point++) write(dst[point], values[point]);
        held = 0;
        furthest = box->grid.src;
    });
    return reducer.saw_nan();
}

}  // namespace
