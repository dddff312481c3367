// Reduce every window of a box. Lanes are adjacent values: channels, or a whole row where pixels are packed.
#pragma once

#include "reducer.hpp"

namespace {

// A window of any size. Four vectors go together, which hides both the tap loops and the adder's latency.
template <class R> struct AnyWindow {
    using V = typename R::V;
    static constexpr i64 L = R::L, IN = sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    const ph_box box;
    R reducer;
    const Epilogue<R> last_touch;

    INLINE explicit AnyWindow(const ph_box &b) : box(b), reducer(*b.how), last_touch(*b.how, b.clamp, b.divisor) {}

    template <int U, bool Bounded = false>
    INLINE void reduce(const char *src, i64 src_apart, char *dst, i64 dst_apart, i64 bytes) {
        typename R::State state[U];
        V total[U] = {};
        UNROLL for (int u = 0; u < U; u++) {
            if constexpr (R::ARG) state[u] = reducer.first(reducer.template tap<Bounded>(src + u * src_apart, box.limit));
            else state[u] = {box.carry ? read<V>(box.carry + (dst - box.grid.dst) + u * dst_apart) : reducer.seed, V{}};
        }
        for (i64 i = 0; i < box.taps[0]; i++) {
            for (i64 j = 0; j < box.taps[1]; j++) {
                const char *tap = src + i * box.tap_step[0] + j * box.tap_step[1];
                i64 mark = i * box.mark_step[0] + j * box.mark_step[1];
                for (i64 k = box.taps[2]; k; k--, tap += box.tap_step[2], mark += box.mark_step[2]) {
                    UNROLL for (int u = 0; u < U; u++)
                        R::take(state[u], reducer.template tap<Bounded>(tap + u * src_apart, box.limit), mark);
                }
            }
            if (R::ROUNDS && box.nested) {
                UNROLL for (int u = 0; u < U; u++) total[u] += std::exchange(state[u].value, V{});
            }
        }
        UNROLL for (int u = 0; u < U; u++) {
            V value = reducer.result(state[u]);
            put(dst + u * dst_apart, last_touch(R::ROUNDS && box.nested ? total[u] : value), bytes);
            if constexpr (R::ARG) put(dst + u * dst_apart + box.twin, state[u].aside, bytes);
        }
    }

    static INLINE void put(char *to, V value, i64 bytes) {
        if (bytes == BYTES) write(to, value);
        else write_some_apart<Vec<u8>>(to, (Vec<u8>)value, bytes);
    }

    INLINE int run() {
        const i64 lanes = box.grid.lanes, body = lanes / (4 * L) * (4 * L), points = box.grid.n[2];
        const i64 src_step = box.grid.src_step[2], dst_step = box.grid.dst_step[2];
        const bool overlaps = lanes >= L && !box.carry;  // a carry must not be added twice
        i64 reach = L * IN;
        for (int axis = 0; axis < 3; axis++) reach += box.taps[axis] ? (box.taps[axis] - 1) * box.tap_step[axis] : 0;
        each_row(box.grid, [&](const char *src, char *dst) LAMBDA {
            for (i64 left = points; left > 0; left -= 4, src += 4 * src_step, dst += 4 * dst_step) {
                const i64 group = left < 4 ? left : 4;
                for (i64 point = 0; body && point < group; point++)
                    for (i64 i = 0; i < body; i += 4 * L)
                        reduce<4>(src + point * src_step + i * IN, L * IN, dst + point * dst_step + i * ACC, BYTES, BYTES);
                for (i64 i = body; i < lanes; i += L) {
                    const i64 at = overlaps && i > lanes - L ? lanes - L : i;
                    const i64 bytes = at + L <= lanes || (box.slack && !box.carry) ? BYTES : (lanes - at) * ACC;
                    const char *from = src + at * IN;
                    char *to = dst + at * ACC;
                    if (group == 4 && box.limit - from >= 3 * src_step + reach) {
                        reduce<4>(from, src_step, to, dst_step, bytes);
                        continue;
                    }
                    for (i64 point = 0; point < group; point++, from += src_step, to += dst_step) {
                        if (box.limit - from >= reach) reduce<1>(from, 0, to, 0, bytes);
                        else reduce<1, true>(from, 0, to, 0, bytes);
                    }
                }
            }
        });
        return reducer.saw_nan();
    }
};

template <class R> __attribute__((noinline)) int any_box(const ph_box *box) { return AnyWindow<R>(*box).run(); }

// A window of Outer x Inner taps, unrolled.
template <class R, int Outer, int Inner, bool Nested = false> struct SmallWindow {
    static constexpr int SPREAD = 1;
    const i64 outer, inner;

    INLINE explicit SmallWindow(const ph_box &box) : outer(box.tap_step[0]), inner(box.tap_step[2]) {}
    INLINE i64 reach() const { return (Outer - 1) * outer + (Inner - 1) * inner + R::L * sizeof(typename R::In); }

    template <bool Bounded> INLINE typename R::V at(R &reducer, const char *src, const char *limit) const {
        auto tap = [&](int i, int j) LAMBDA { return reducer.template tap<Bounded>(src + i * outer + j * inner, limit); };
        auto state = reducer.first(tap(0, 0));
        UNROLL for (int i = 0; i < Outer; i++) {
            if (Nested && i) {
                auto share = tap(i, 0);
                UNROLL for (int j = 1; j < Inner; j++) share += tap(i, j);
                R::take(state, share);
            } else {
                UNROLL for (int j = !i; j < Inner; j++) R::take(state, tap(i, j));
            }
        }
        return reducer.result(state);
    }
};

// Stride 2 over single values: reduce the columns of two vectors, then pair even lanes with odd ones.
// Rows is 0 for any number of rows and slices.
template <class R, int Width, int Rows> struct HalvingWindow {
    using V = typename R::V;
    static constexpr int SPREAD = 2;
    static constexpr i64 IN = sizeof(typename R::In);
    const i64 slices, slice_step, rows, row_step;

    INLINE explicit HalvingWindow(const ph_box &box)
        : slices(Rows ? 1 : box.taps[1]), slice_step(box.tap_step[1]), rows(Rows ? Rows : box.taps[2]), row_step(box.tap_step[2]) {}
    INLINE i64 reach() const { return (slices - 1) * slice_step + (rows - 1) * row_step + (2 * R::L + Width - 2) * IN; }

    template <bool Bounded> INLINE V at(R &reducer, const char *src, const char *limit) const {
        constexpr int PARTS = 2 * (Width - 1);
        auto tap = [&](const char *row, int part) LAMBDA {
            return reducer.template tap<Bounded>(row + (part % 2 * R::L + part / 2) * IN, limit);
        };
        typename R::State state[PARTS];
        UNROLL for (int part = 0; part < PARTS; part++) state[part] = reducer.first(tap(src, part));
        for (i64 slice = 0; slice < (Rows ? 1 : slices); slice++)
            for (i64 row = !slice; row < (Rows ? Rows : rows); row++) {
                UNROLL for (int part = 0; part < PARTS; part++) R::take(state[part], tap(src + slice * slice_step + row * row_step, part));
            }
        V column[PARTS];
        UNROLL for (int part = 0; part < PARTS; part++) column[part] = reducer.result(state[part]);
        V value = R::combine(shuffle<Unzip<0>>(column[0], column[1]), shuffle<Unzip<1>>(column[0], column[1]));
        if constexpr (Width == 3) value = R::combine(value, shuffle<Unzip<1>>(column[2], column[3]));
        return in_order(value);
    }
};

template <class R, class Window> __attribute__((noinline)) int small_box(const ph_box *box) {
    constexpr i64 L = R::L, IN = Window::SPREAD * sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    R reducer(*box->how);
    const Window window(*box);
    const Epilogue<R> last_touch(*box->how, box->clamp, box->divisor);
    const i64 lanes = box->grid.lanes;
    if (lanes >= L) {
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            each_vector(lanes, L, [&](i64 i) LAMBDA {
                write(dst + i * ACC, last_touch(window.template at<false>(reducer, src + i * IN, nullptr)));
            });
        });
    } else {
        const char *const limit = box->limit;
        const i64 reach = window.reach();
        const bool slack = box->slack;
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            auto value = last_touch(__builtin_expect(limit - src >= reach, 1) ? window.template at<false>(reducer, src, nullptr)
                                                                             : window.template at<true>(reducer, src, limit));
            if (slack) write(dst, value);
            else write_some(dst, value, lanes * ACC);
        });
    }
    return reducer.saw_nan();
}

template <class R, int Side> INLINE int square_box(const ph_box *box) {
    if constexpr (R::ROUNDS) {
        if (box->nested) return small_box<R, SmallWindow<R, Side, Side, true>>(box);
    }
    return small_box<R, SmallWindow<R, Side, Side>>(box);
}

template <class R> int unrolled_box(const ph_box *box) {
    const i64 outer = box->taps[0], inner = box->taps[2];
    if (!box->carry && box->taps[1] == 1) {
        if (outer == 1 && inner == 1) return small_box<R, SmallWindow<R, 1, 1>>(box);
        if (outer == 1 && inner == 2) return small_box<R, SmallWindow<R, 1, 2>>(box);
        if (outer == 1 && inner == 3) return small_box<R, SmallWindow<R, 1, 3>>(box);
        if (outer == 1 && inner == 4) return small_box<R, SmallWindow<R, 1, 4>>(box);
        if (outer == 1 && inner == 5) return small_box<R, SmallWindow<R, 1, 5>>(box);
        if (outer == 2 && inner == 2) return square_box<R, 2>(box);
        if (outer == 3 && inner == 3) return square_box<R, 3>(box);
    }
    return any_box<R>(box);
}

template <class R> int halving_box(const ph_box *box) {
    const i64 rows = box->taps[1] == 1 ? box->taps[2] : 0;
    if (box->taps[0] == 2) return rows == 2 ? small_box<R, HalvingWindow<R, 2, 2>>(box) : small_box<R, HalvingWindow<R, 2, 0>>(box);
    return rows == 3 ? small_box<R, HalvingWindow<R, 3, 3>>(box) : small_box<R, HalvingWindow<R, 3, 0>>(box);
}

}  // namespace
