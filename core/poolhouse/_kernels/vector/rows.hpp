// Reduces small windows along rows of single values or narrow pixels. Taps past a row's ends are masked, so that its
// borders need no calls of their own.
#pragma once

#include "pixel_pairs.hpp"

namespace {

// At stride 2, reduce the columns of two vectors, and pair even lanes with odd ones. A window of three also takes the
// pair before or after it, and so the vector's first or last window needs one outer column.
// Rows is 0 for any number of rows and slices.
template <class R, int Width, int Rows> struct HalvingRow {
    using V = typename R::V;
    using In = typename R::In;
    using Bits = typename R::Bits;
    static constexpr i64 L = R::L, IN = sizeof(In), ACC = sizeof(typename R::Acc);
    static constexpr bool PAIRS = Width == 2 && adds_halves<R>;  // their sum then needs no shuffle

    R reducer;
    const Epilogue<R> last_touch;
    const char *const limit;
    const i64 slices, slice_step, rows, row_step, lanes, cells, last, ahead;
    const bool starts_outside, ends_outside, slack;
    const Bits inside[2];  // which lanes of a row's last two vectors lie on the input

    INLINE explicit HalvingRow(const ph_box &box)
        : reducer(*box.how),
          last_touch(*box.how, box.clamp, box.divisor),
          limit(box.limit),
          slices(box.taps[1]),
          slice_step(box.tap_step[1]),
          rows(box.taps[2]),
          row_step(box.tap_step[2]),
          lanes(box.grid.lanes),
          cells(box.cells),
          last(lanes > L ? lanes - L : 0),
          ahead(row_step < 2048 ? 4096 : 2 * row_step),
          starts_outside(Width == 3 && box.before),
          ends_outside(cells + box.before < 2 * (lanes - 1) + Width),
          slack(box.slack),
          inside{first_lanes<Bits>(cells - 2 * last), first_lanes<Bits>(cells - 2 * last - L)} {}

    INLINE i64 reach() const { return (slices - 1) * slice_step + (rows - 1) * row_step + 2 * (last + L) * IN; }

    // Call visit(row) for all rows but the first.
    template <class Visit> INLINE void each_later_row(const char *top, Visit visit) const {
        UNROLL for (int row = 1; row < Rows; row++) visit(top + row * row_step);
        for (i64 slice = 0; !Rows && slice < slices; slice++)
            for (i64 row = !slice; row < rows; row++) visit(top + slice * slice_step + row * row_step);
    }

    template <class Load> INLINE V columns(const char *top, Load load) {
        auto state = reducer.first(load(top));
        each_later_row(top, [&](const char *row) LAMBDA { R::take(state, load(row)); });
        return reducer.result(state);
    }

    INLINE V added_halves(const char *top) const {
        V total{};
        auto take = [&](const char *row) LAMBDA { total += (V)sums_of_pairs(read<Vec<In>>(row)); };
        take(top);
        each_later_row(top, take);
        return total;
    }

    // Return one vector of windows, from output `at` on.
    template <bool Bounded> INLINE V windows(const char *src, i64 at, bool masks) {
        if constexpr (PAIRS && !Bounded) {
            if (!masks) return added_halves(src + 2 * at * IN);
        }
        auto vector = [&](const char *from) LAMBDA { return reducer.template tap<Bounded>(from, limit); };
        V a = columns(src + 2 * at * IN, vector), b = reducer.seed, outer = reducer.seed;
        if (cells > L) b = columns(src + (2 * at + L) * IN, vector);
        if (masks) a = inside[0] ? a : reducer.seed, b = inside[1] ? b : reducer.seed;
        const V even = in_order(shuffle<Unzip<0>>(a, b)), odd = in_order(shuffle<Unzip<1>>(a, b));
        if (Width == 2) return R::combine(even, odd);
        const i64 beyond = starts_outside ? 2 * at - 1 : 2 * (at + L);
        if (u64(beyond) < u64(cells))
            outer = columns(src + beyond * IN, [](const char *from) LAMBDA { return load_copies<Lane<V>, In>(from); });
        if (starts_outside) return R::combine(R::combine(shuffle<From<L - 1>>(outer, odd), even), odd);
        return R::combine(R::combine(even, odd), shuffle<From<1>>(even, outer));
    }

    template <bool Bounded> INLINE void run_short(const char *src, char *dst) {
        const V value = last_touch(windows<Bounded>(src, 0, ends_outside));
        if (slack && !Bounded) write(dst, value);
        else write_some(dst, value, lanes * ACC);
    }

    template <bool Bounded> INLINE void run_long(const char *src, char *dst) {
        each_vector(lanes, L, [&](i64 at) LAMBDA {
            // Rows that are read by turns defeat the CPU's own prefetcher, so later ones are fetched in memory's order.
            if constexpr (Rows) prefetch<4 * L * IN>(src + 4 * at * IN + ahead);
            write(dst + at * ACC, last_touch(windows<Bounded>(src, at, ends_outside && at == last)));
        });
    }
};

// This takes the last rows of the input, where a whole vector would pass its end.
template <class R, int Width>
__attribute__((noinline, cold)) int last_row(const ph_box *box, const char *src, char *dst) {
    HalvingRow<R, Width, 0> row(*box);
    if (row.lanes < R::L) row.template run_short<true>(src, dst);
    else row.template run_long<true>(src, dst);
    return row.reducer.saw_nan();
}

template <class R, int Width, int Rows> __attribute__((noinline)) int halving_rows(const ph_box *box) {
    HalvingRow<R, Width, Rows> row(*box);
    const char *const safe = box->limit - row.reach();
    bool is_cut_short = false;
    auto each_safe_row = [&](auto run) LAMBDA {
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            if (__builtin_expect(src <= safe, 1)) run(src, dst);
            else is_cut_short = true;
        });
    };
    if (row.lanes < R::L)
        each_safe_row([&](const char *src, char *dst) LAMBDA { row.template run_short<false>(src, dst); });
    else each_safe_row([&](const char *src, char *dst) LAMBDA { row.template run_long<false>(src, dst); });
    int saw_nan = row.reducer.saw_nan();
    if (is_cut_short)
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            if (src > safe) saw_nan |= last_row<R, Width>(box, src, dst);
        });
    return saw_nan;
}

template <class R> int halving_box(const ph_box *box) {
    assert((box->taps[0] == 2 || box->taps[0] == 3) && box->taps[1] && box->taps[2] && !box->carry);
    const i64 rows = box->taps[1] == 1 ? box->taps[2] : 0;
#ifndef PH_AVX512
    if constexpr (adds_halves<R> || same<typename R::In, typename R::Acc>) {
        if (box->tap_step[0] > i64(sizeof(typename R::In)))
            return rows == 2 ? pixel_pairs<R, 2>(box) : pixel_pairs<R, 0>(box);
    }
#endif
    if (box->taps[0] == 2) return rows == 2 ? halving_rows<R, 2, 2>(box) : halving_rows<R, 2, 0>(box);
    return rows == 3 ? halving_rows<R, 3, 3>(box) : halving_rows<R, 3, 0>(box);
}

// Reduce short rows at stride 1. They lie end to end, so that every vector is full. The usual window has three taps, of
// which the middle one is always on the input.
template <class R, bool Usual> __attribute__((noinline)) int joined_rows(const ph_box *box) {
    using V = typename R::V;
    using Place = std::make_unsigned_t<Int<sizeof(Lane<V>)>>;
    constexpr i64 L = R::L, ACC = sizeof(Lane<V>);
    const R reducer(*box->how);
    const Epilogue<R> last_touch(*box->how, box->clamp, 0);
    const i64 lanes = box->grid.lanes, taps = box->taps[2], pixel = box->tap_step[2] / ACC, before = box->before;
    const Place cells = box->cells, advance = L % cells;
    const bool divides = read<i64>(&box->divisor), counts = box->divides_by_taps;
    const V divisor = R::ROUNDS ? splat<V>(box->divisor) : V{};
    auto wrapped = [&](Vec<Place> place) LAMBDA { return lesser(place, place - cells); };
    auto first = lane_numbers<Vec<Place>>();  // becomes each lane's place in its row
    for (i64 row = cells; row < L; row += cells) first = wrapped(first);
    auto windows = [&](const char *src, Vec<Place> place) LAMBDA {
        V value = reducer.seed, by = counts ? V{} : divisor;
        auto take = [&](i64 apart, auto inside) LAMBDA {
            value = inside ? R::combine(value, reducer.tap(src + apart * ACC)) : value;
            if (R::ROUNDS && counts) by = inside ? by + divisor : by;
        };
        if constexpr (Usual)
            take(-pixel, place >= Place(pixel)), take(0, true), take(pixel, place < Place(cells - pixel));
        for (i64 tap = 0, apart = -before; !Usual && tap < taps; tap++, apart += pixel)
            take(apart, place + Place(apart) < cells);
        if constexpr (R::ROUNDS) value = divides ? value / by : value;
        return last_touch(value);
    };
    each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
        Vec<Place> place = first;
        i64 i = 0;
        for (; i + L <= lanes; i += L, place = wrapped(place + advance))
            write(dst + i * ACC, windows(src + i * ACC, place));
        if (i < lanes) write_some(dst + i * ACC, windows(src + i * ACC, place), (lanes - i) * ACC);
    });
    return 0;
}

template <class R> int joined_box(const ph_box *box) {
    assert(box->taps[0] == 1 && box->taps[1] == 1 && box->cells <= 64 && !box->carry);
    const bool is_usual = box->taps[2] == 3 && box->before * i64(sizeof(typename R::Acc)) == box->tap_step[2];
    return is_usual ? joined_rows<R, true>(box) : joined_rows<R, false>(box);
}

}  // namespace
