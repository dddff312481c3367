// Reduces small windows with unrolled loops. All other windows go to any_window.hpp.
#pragma once

#include "any_window.hpp"

namespace {

// This reduces a window of Outer x Inner taps.
template <class R, int Outer, int Inner, bool ByColumns = false> struct SmallWindow {
    const i64 outer, inner;

    INLINE explicit SmallWindow(const ph_box &box) : outer(box.tap_step[0]), inner(box.tap_step[2]) {}
    INLINE i64 reach() const { return (Outer - 1) * outer + (Inner - 1) * inner + R::L * sizeof(typename R::In); }

    template <bool Bounded> INLINE typename R::V at(R &reducer, const char *src, const char *limit) const {
        auto tap = [&](int i, int j)
                       LAMBDA { return reducer.template tap<Bounded>(src + i * outer + j * inner, limit); };
        auto state = reducer.first(tap(0, 0));
        UNROLL for (int i = 0; i < Outer; i++) {
            if (ByColumns && i) {
                auto column = tap(i, 0);
                UNROLL for (int j = 1; j < Inner; j++) column += tap(i, j);
                R::take(state, column);
            } else {
                UNROLL for (int j = !i; j < Inner; j++) R::take(state, tap(i, j));
            }
        }
        return reducer.result(state);
    }
};

// If there are too few lanes to fill a vector, a whole one is reduced. The extra lanes are stored only into slack.
template <class R, class Unrolled> __attribute__((noinline)) int small_box(const ph_box *box) {
    assert(!box->carry);
    constexpr i64 L = R::L, IN = sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    R reducer(*box->how);
    const Unrolled window(*box);
    const Epilogue<R> last_touch(*box->how, box->clamp, box->divisor);
    const i64 lanes = box->grid.lanes;
    if (lanes >= L) {
        const bool aligns = lanes >= 8 * L && (window.outer | window.inner) % (L * IN) == 0;
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            // The first vector overlaps the second, so that the rest are aligned; and the last overlaps too.
            const i64 head = aligns ? unaligned<L * IN, typename R::In>(src) : 0, last = lanes - L;
            for (i64 i = 0, next = head ? head : L;; i = next < last ? next : last, next += L) {
                write(dst + i * ACC, last_touch(window.template at<false>(reducer, src + i * IN, nullptr)));
                if (i == last) break;
            }
        });
    } else {
        const char *const limit = box->limit;
        const i64 reach = window.reach();
        const bool slack = box->slack;
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            auto value =
                last_touch(__builtin_expect(limit - src >= reach, 1) ? window.template at<false>(reducer, src, nullptr)
                                                                     : window.template at<true>(reducer, src, limit));
            if (slack) write(dst, value);
            else write_some(dst, value, lanes * ACC);
        });
    }
    return reducer.saw_nan();
}

// Reduce 3x3 windows that are one tap apart along a long run of lanes, so that each column serves three windows.
template <class R> __attribute__((noinline)) int sliding_box(const ph_box *box, i64 across, i64 down) {
    constexpr i64 L = R::L, IN = sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    R reducer(*box->how);
    const Epilogue<R> last_touch(*box->how, box->clamp, box->divisor);
    const i64 lanes = box->grid.lanes, pixel = across / IN, stretch = 8 * pixel;
    assert(pixel >= L && lanes >= L);
    auto column = [&](const char *top) LAMBDA {
        auto state = reducer.first(reducer.tap(top));
        R::take(state, reducer.tap(top + down));
        R::take(state, reducer.tap(top + 2 * down));
        return reducer.result(state);
    };
    each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
        // Reduce one vector of each pixel, from lane `at` on, for as long as it starts before lane `stop`.
        auto slide = [&](i64 at, i64 stop) LAMBDA {
            auto left = column(src + at * IN), middle = column(src + at * IN + across);
            for (; at < stop; at += pixel) {
                const auto right = column(src + at * IN + 2 * across);
                write(dst + at * ACC, last_touch(R::combine(R::combine(left, middle), right)));
                left = middle, middle = right;
            }
        };
        const i64 head = pixel % L ? 0 : unaligned<L * IN, typename R::In>(src), last = lanes - L;
        for (i64 first = head; first <= last; first += stretch) {
            const i64 stop = first + stretch <= last ? first + stretch : last + 1;
            each_vector(pixel, L, [&](i64 i) LAMBDA {
                if (first + i < stop) slide(first + i, stop);
            });
        }
        for (i64 at = 0; at <= last; at += last) slide(at, at + 1);
    });
    return reducer.saw_nan();
}

template <class R, int Outer, int Inner> INLINE int planar_box(const ph_box *box) {
    if constexpr (Outer == 3 && Inner == 3) {
        constexpr i64 IN = sizeof(typename R::In);
        // A float sum has its columns outermost, and all else its rows (order_taps of driver/reduce.pxi).
        const i64 across = box->tap_step[R::ROUNDS ? 0 : 2], down = box->tap_step[R::ROUNDS ? 2 : 0];
        if ((box->by_columns || !R::ROUNDS) && across >= R::L * IN && across % IN == 0 &&
            box->grid.lanes * IN >= 4 * across)
            return sliding_box<R>(box, across, down);
    }
    if constexpr (R::ROUNDS) {
        if (box->by_columns) return small_box<R, SmallWindow<R, Outer, Inner, true>>(box);
    }
    return small_box<R, SmallWindow<R, Outer, Inner>>(box);
}

template <class R> int unrolled_box(const ph_box *box) {
    const i64 outer = box->taps[0], inner = box->taps[2];
    if (!box->carry && box->taps[1] == 1) {
        if (outer == 1 && inner == 1) return small_box<R, SmallWindow<R, 1, 1>>(box);
        if (outer == 1 && inner == 2) return small_box<R, SmallWindow<R, 1, 2>>(box);
        if (outer == 1 && inner == 3) return small_box<R, SmallWindow<R, 1, 3>>(box);
        if (outer == 1 && inner == 4) return small_box<R, SmallWindow<R, 1, 4>>(box);
        if (outer == 1 && inner == 5) return small_box<R, SmallWindow<R, 1, 5>>(box);
        if (outer == 2 && inner == 2) return planar_box<R, 2, 2>(box);
        if (outer == 2 && inner == 3) return planar_box<R, 2, 3>(box);
        if (outer == 3 && inner == 2) return planar_box<R, 3, 2>(box);
        if (outer == 3 && inner == 3) return planar_box<R, 3, 3>(box);
    }
    return tall_or_any_box<R>(box);
}

}  // namespace
