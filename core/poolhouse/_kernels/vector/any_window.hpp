// Reduces windows of any size. Lanes are adjacent values: channels, or a whole row where pixels are packed.
#pragma once

#include "reducer.hpp"

namespace {

// Four vectors are reduced together, which hides both the tap loops and the adder's latency.
template <class R> struct AnyWindow {
    using V = typename R::V;
    static constexpr i64 L = R::L, IN = sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    const ph_box &box;
    R reducer;
    const Epilogue<R> last_touch;

    INLINE explicit AnyWindow(const ph_box &b) : box(b), reducer(*b.how), last_touch(*b.how, b.clamp, b.divisor) {}

    // These are the offsets of the four vectors from the first, in bytes.
    struct Spread {
        i64 src[4], dst[4];
    };

    static INLINE Spread along_lanes(i64 last) {
        const i64 second = last < L ? last : L, third = last < 2 * L ? last : 2 * L;
        return {{0, second * IN, third * IN, last * IN}, {0, second * ACC, third * ACC, last * ACC}};
    }

    // Reduce U vectors of windows at once, and store `bytes` of each. The stores come last, so they may overlap.
    template <int U, bool Bounded = false> TUNED void reduce(const char *src, char *dst, const Spread &at, i64 bytes) {
        typename R::State state[U];
        V total[U] = {};
        UNROLL for (int u = 0; u < U; u++) {
            if constexpr (R::ARG) state[u] = reducer.first(reducer.template tap<Bounded>(src + at.src[u], box.limit));
            else state[u] = {box.carry ? read<V>(box.carry + (dst - box.grid.dst) + at.dst[u]) : reducer.seed, V{}};
        }
        for (i64 i = 0; i < box.taps[0]; i++) {
            for (i64 j = 0; j < box.taps[1]; j++) {
                const char *tap = src + i * box.tap_step[0] + j * box.tap_step[1];
                i64 index = i * box.index_step[0] + j * box.index_step[1];
                repeat(box.pace, box.taps[2], [&]() LAMBDA {
                    UNROLL for (int u = 0; u < U; u++)
                        R::take(state[u], reducer.template tap<Bounded>(tap + at.src[u], box.limit), index);
                    tap += box.tap_step[2], index += box.index_step[2];
                });
            }
            if (R::ROUNDS && box.by_columns) {
                UNROLL for (int u = 0; u < U; u++) total[u] += std::exchange(state[u].value, V{});
            }
        }
        UNROLL for (int u = 0; u < U; u++) {
            V value = reducer.result(state[u]);
            put(dst + at.dst[u], last_touch(R::ROUNDS && box.by_columns ? total[u] : value), bytes);
            if constexpr (R::ARG) put(dst + at.dst[u] + box.indices_offset, (V)state[u].index, bytes);
        }
    }

    static INLINE void put(char *to, V value, i64 bytes) {
        if (bytes == BYTES) write(to, value);
        else if (bytes == ACC) write(to, value[0]);
        else write_some_apart<Vec<u8>>(to, (Vec<u8>)value, bytes);
    }

    // Reduce the first `lanes` of one point, four neighbouring vectors at a time. The last of them may overlap.
    INLINE void reduce_within_point(const char *src, char *dst, i64 lanes) {
        Spread at = along_lanes(3 * L);
        for (i64 i = 0; i < lanes; i += 4 * L) {
            if (i + 4 * L > lanes) at = along_lanes(lanes - i - L);
            reduce<4>(src + i * IN, dst + i * ACC, at, BYTES);
        }
    }

    // Reduce one vector at each of up to four points. A window's loads go `reach` bytes, unless the limit is nearer.
    INLINE void reduce_across_points(const char *src, char *dst, i64 points, i64 bytes, i64 reach) {
        const i64 src_step = box.grid.src_step[2], dst_step = box.grid.dst_step[2];
        const Spread at = {{0, src_step, 2 * src_step, 3 * src_step}, {0, dst_step, 2 * dst_step, 3 * dst_step}};
        if (points == 4 && box.limit - src >= 3 * src_step + reach) return reduce<4>(src, dst, at, bytes);
        for (; points; points--, src += src_step, dst += dst_step) {
            if (box.limit - src >= reach) reduce<1>(src, dst, at, bytes);
            else reduce<1, true>(src, dst, at, bytes);
        }
    }

    INLINE int run() {
        const i64 lanes = box.grid.lanes, points = box.grid.n[2];
        const i64 src_step = box.grid.src_step[2], dst_step = box.grid.dst_step[2];
        // A vector or two that are left over are reduced with those of other points, if there are enough points.
        const i64 left_over = lanes % (4 * L);
        const i64 within = left_over > (points < 4 ? L : 2 * L) ? lanes : lanes - left_over;
        const bool may_overlap = lanes >= L && !box.carry;  // a carry must not be added twice
        i64 reach = L * IN;
        for (int axis = 0; axis < 3; axis++) reach += box.taps[axis] ? (box.taps[axis] - 1) * box.tap_step[axis] : 0;
        each_row(box.grid, [&](const char *src, char *dst) LAMBDA {
            for (i64 left = points; left > 0; left -= 4, src += 4 * src_step, dst += 4 * dst_step) {
                const i64 group = left < 4 ? left : 4;
                for (i64 point = 0; within && point < group; point++)
                    reduce_within_point(src + point * src_step, dst + point * dst_step, within);
                for (i64 i = within; i < lanes; i += L) {
                    const i64 at = may_overlap && i > lanes - L ? lanes - L : i;
                    const i64 bytes = at + L <= lanes || (box.slack && !box.carry) ? BYTES : (lanes - at) * ACC;
                    reduce_across_points(src + at * IN, dst + at * ACC, group, bytes, reach);
                }
            }
        });
        return reducer.saw_nan();
    }
};

template <class R> __attribute__((noinline)) int any_box(const ph_box *box) { return AnyWindow<R>(*box).run(); }

// This reduces windows that are one line of taps, over a long run of lanes. The input streams through in aligned loads.
template <class R> struct TallWindow {
    using V = typename R::V;
    static constexpr i64 L = R::L, IN = sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    const ph_box &box;
    R reducer;
    const Epilogue<R> last_touch;

    INLINE explicit TallWindow(const ph_box &b) : box(b), reducer(*b.how), last_touch(*b.how, b.clamp, b.divisor) {}

    // Reduce U vectors that lie `apart` lanes from each other.
    template <int U> INLINE void reduce(V (&values)[U], const char *src, const char *carry, i64 apart) {
        const i64 taps = box.taps[2], step = box.tap_step[2];
        typename R::State state[U];
        UNROLL for (int u = 0; u < U; u++) state[u] = {carry ? read<V>(carry + u * apart * ACC) : reducer.seed, V{}};
        auto take = [&]() LAMBDA {
            UNROLL for (int u = 0; u < U; u++) R::take(state[u], reducer.tap(src + u * apart * IN));
            src += step;
        };
        // The CPU prefetches for a load whose address moves evenly, so each row gets loads of its own.
        constexpr int UNROLLED = U > 2 ? PH_TALL_ROWS : 0;
        ph_spend(box.pace, UNROLLED);
        UNROLL for (int tap = 0; tap < UNROLLED; tap++) {
            if (tap == taps) break;
            take();
        }
        repeat(box.pace, taps - UNROLLED, take);
        UNROLL for (int u = 0; u < U; u++) values[u] = last_touch(reducer.result(state[u]));
    }

    INLINE int run() {
        const i64 lanes = box.grid.lanes;
        each_point(box.grid, [&](const char *src, char *dst) LAMBDA {
            const char *const carry = box.carry ? box.carry + (dst - box.grid.dst) : nullptr;
            i64 i = unaligned<L * IN, typename R::In>(src);
            auto advance = [&](auto &values) LAMBDA {
                for (constexpr i64 U = sizeof values / BYTES; i + U * L <= lanes; i += U * L) {
                    reduce(values, src + i * IN, carry ? carry + i * ACC : nullptr, L);
                    UNROLL for (int u = 0; u < U; u++) write(dst + (i + u * L) * ACC, values[u]);
                }
            };
            // The two ends overlap the rest. So they are reduced first, while the carry is untouched, and stored last.
            V ends[2], four[4], one[1];
            reduce(ends, src, carry, lanes - L);
            advance(four), advance(one);
            write(dst, ends[0]), write(dst + (lanes - L) * ACC, ends[1]);
        });
        return reducer.saw_nan();
    }
};

template <class R> __attribute__((noinline)) int tall_or_any_box(const ph_box *box) {
    const bool is_tall = box->taps[0] == 1 && box->taps[1] == 1 && box->grid.lanes >= PH_TALL_VECTORS * R::L;
    return is_tall ? TallWindow<R>(*box).run() : any_box<R>(box);
}

}  // namespace
