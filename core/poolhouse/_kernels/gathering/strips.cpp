// The vector kernels of a strip: each lane is one window. Built for each tuned instruction set.
#include "../vector/catalog.hpp"
#include "cells.hpp"

namespace {

// As many bytes of a mask as V has lanes: all ones where they are set.
template <class V> INLINE V masked(const char *mask) {
    if constexpr (sizeof(Lane<V>) == 1) return (V)(read<V>(mask) != 0);
#ifdef PH_AVX512
    else if constexpr (sizeof(Lane<V>) == 8) return (V)_mm512_cvtepu8_epi64(_mm_cvtsi64_si128(read<i64>(mask))) != 0;
#endif
    else return (V)(widen<Lane<V>, u8>(mask) != 0);
}

// What a kernel needs of its strip, apart from memory that its stores might change.
template <class Count, bool Skips> struct Taps {
    using Counts = Vec<Count>;
    const char *const *const rows, *const *const masks, *const *const ahead;
    char *const values, *const counts;
    const int count;
    const i64 lanes;
    const Count has_nodata, too_few;

    explicit Taps(const ph_strip &s)
        : rows(s.taps),
          masks(s.masks), ahead(s.ahead),
          values(s.values),
          counts(s.counts),
          count(s.count),
          lanes(s.lanes),
          has_nodata(-s.rule->has_nodata),
          too_few(s.rule->min_valid > s.count ? s.count : s.rule->min_valid - 1) {}

    INLINE const char *at(int tap, i64 offset) const {
        __builtin_prefetch(ahead[tap] + offset, 0, 2);
        return rows[tap] + offset;
    }
    INLINE Counts missing(Counts is_nodata, int tap, i64 lane) const {
        return masks ? (is_nodata & has_nodata) | masked<Counts>(masks[tap] + lane) : is_nodata;
    }
    // Stores the counts, and gives the lanes that get the fill.
    INLINE Counts lacking(Counts valid, i64 lane) const {
        if (counts) write(counts + lane * sizeof(Count), valid);
        return valid <= too_few;
    }
};

// An extreme, a mode or a median, by the keys. It is stored in the input's type.
template <class Key, bool Real, bool Skips> struct Choosing : Taps<Key, Skips> {
    using V = Vec<Key>;
    const Order<Key, Real> order;
    const Key fill;  // the walk replaces it if the output has another type

    explicit Choosing(const ph_strip &s) : Taps<Key, Skips>(s), order(*s.rule), fill(read<Key>(s.rule->fill)) {}

    INLINE V key(int tap, i64 lane) const { return order.key(read<V>(this->at(tap, lane * sizeof(Key)))); }
    INLINE V unless_missing(V key, V instead, V &valid, int tap, i64 lane, V kept) const {
        if constexpr (!Skips) return kept;
        const V missing = this->missing(key == order.nodata, tap, lane);
        valid += missing;
        return missing ? instead : kept;
    }
    INLINE void store(V best, V valid, i64 lane) const {
        write(this->values + lane * sizeof(Key), this->lacking(valid, lane) ? splat<V>(fill) : order.bits(best));
    }
};

template <class Key, bool Real, bool Skips> int extremes(const ph_strip *strip) {
    using V = Vec<Key>;
    const Choosing<Key, Real, Skips> taps(*strip);
    const int nan = strip->rule->nan;
    for (i64 lane = 0; lane < taps.lanes; lane += COUNT<V>) {
        V best = splat<V>(taps.order.LOWEST), valid = splat<V>(taps.count);
        for (int tap = 0; tap < taps.count; tap++) {
            const V key = taps.key(tap, lane);
            best = taps.unless_missing(key, best, valid, tap, lane, greater(best, taps.order.rival(key, best, nan)));
        }
        taps.store(best, valid, lane);
    }
    return sizeof(Key);
}

template <class V> INLINE void put_in_order(V &low, V &high) {
    const V least = lesser(low, high);
    high = greater(low, high), low = least;
}

template <int N> struct Network {
    int count = 0, low[N * N] = {}, high[N * N] = {};
    constexpr Network() {
        each_exchange(N, [this](int i, int j) { low[count] = i, high[count++] = j; });
    }
};
template <int N> constexpr Network<N> NETWORK;

template <int N, class V, size_t... I> INLINE void sort_unrolled(V *keys, std::index_sequence<I...>) {
    (put_in_order(keys[NETWORK<N>.low[I]], keys[NETWORK<N>.high[I]]), ...);
}

// Call visit(i) for i below N, unrolled; or below `count`, if N is 0.
template <int N, class Visit> INLINE void each_of(int count, Visit visit) {
    if constexpr (N) {
        UNROLL for (int i = 0; i < N; i++) visit(i);
    } else {
        for (int i = 0; i < count; i++) visit(i);
    }
}

// The keys are sorted, with the missing ones last.
template <class Key, bool Real, bool Skips, int Op, int N> int ranked(const ph_strip *strip) {
    using V = Vec<Key>;
    const Choosing<Key, Real, Skips> taps(*strip);
    const int count = N ? N : taps.count;
    const V highest = splat<V>(taps.order.HIGHEST);
    for (i64 lane = 0; lane < taps.lanes; lane += COUNT<V>) {
        V keys[N ? N : PH_MOST_NARROW_TAPS], valid = splat<V>(count), of_nan{};
        each_of<N>(count, [&](int tap) LAMBDA {
            const V key = taps.key(tap, lane), before = valid;
            keys[tap] = taps.unless_missing(key, highest, valid, tap, lane, key);
            if constexpr (Real) of_nan = valid == before ? greater(of_nan, key) : of_nan;
        });
        if constexpr (N) sort_unrolled<N>(keys, std::make_index_sequence<NETWORK<N>.count>{});
        else
            for (const u8 *pair = strip->network; pair[1]; pair += 2) put_in_order(keys[pair[0]], keys[pair[1]]);

        V best = keys[Op == PH_MEDIAN && !Skips ? (count - 1) / 2 : 0], run{}, longest{};
        if constexpr (Op == PH_MODE) {
            each_of<N ? N - 1 : 0>(count - 1, [&](int i) LAMBDA {
                run = keys[i + 1] == keys[i] ? run + 1 : V{};
                if constexpr (Skips) run = valid > Key(i + 1) ? run : V{};
                best = run > longest ? keys[i] : best;
                longest = greater(longest, run);
            });
        } else if constexpr (Skips) {
            each_of<N / 2>((count - 1) / 2, [&](int i) LAMBDA { best = valid > Key(2 * i + 2) ? keys[i + 1] : best; });
        }
        taps.store(Real ? (of_nan == highest ? highest : best) : best, valid, lane);
    }
    return sizeof(Key);
}

// The mean of 8- or 16-bit integers, halves to even. Signed ones are shifted to be unsigned, by an even amount.
// Neighbouring lanes are parted by masks and shifts, and so come back in their places. Within PH_MOST_NARROW_TAPS,
// float32 is too exact to make or break a tie.
template <class Cell, bool Skips> int narrow_means(const ph_strip *strip) {
    using V = Vec<Cell>;
    using Sums = Vec<std::make_unsigned_t<Int<2 * sizeof(Cell)>>>;
    using Words = Vec<u32>;
    constexpr int BITS = 8 * sizeof(Cell), ONES = (1 << BITS) - 1;
    const Taps<Cell, Skips> taps(*strip);
    const Cell flip = is_unsigned(strip->rule->in_type) ? 0 : -(1 << (BITS - 1));
    const Cell nodata = read<Cell>(strip->rule->nodata), fill = read<Cell>(strip->rule->fill);
    for (i64 lane = 0; lane < taps.lanes; lane += COUNT<V>) {
        Sums both{}, odd{};
        V valid = splat<V>(taps.count);
        for (int tap = 0; tap < taps.count; tap++) {
            const V stored = read<V>(taps.at(tap, lane * sizeof(Cell)));
            V x = stored ^ flip;
            if constexpr (Skips) {
                const V missing = taps.missing(stored == nodata, tap, lane);
                valid += missing, x &= ~missing;
            }
            both += (Sums)x, odd += (Sums)x >> BITS;
        }
        const Sums even = both - (odd << BITS);
        Words means{};
        UNROLL for (int part = 0; part < 32 / BITS; part++) {
            Words sum = (Words)(part % 2 ? odd : even);
            if (BITS == 8) sum = part / 2 ? sum >> 16 : sum & 0xFFFF;
            const Words divisor = (Words)greater(valid, splat<V>(1)) >> BITS * part & ONES;
            const Floats mean =
                __builtin_convertvector((Ints)sum, Floats) / __builtin_convertvector((Ints)divisor, Floats);
            means |= (Words)nearest(mean) << BITS * part;
        }
        write(taps.values + lane * sizeof(Cell), taps.lacking(valid, lane) ? splat<V>(fill) : (V)means ^ flip);
    }
    return sizeof(Cell);
}

using Longs = Vec<i64>;

template <class In> INLINE Doubles reals(const char *from) {
    using Few = Vec<i32, LANES<double>>;
    if constexpr (same<In, u32>) {
        return doubles_of(read<Few>(from) ^ INT32_MIN) + 0x1p31;
    } else if constexpr (sizeof(In) >= 4) {
        return load<double, In>(from);
    } else {
        const Ints wide = widen<i32, In>(from);
        return doubles_of(read<Few>(&wide));
    }
}

template <class T, class V> INLINE void write_as(char *to, i64 lane, V values) {
    write(to + lane * sizeof(T), __builtin_convertvector(values, Vec<T, COUNT<V>>));
}

// A sum or a mean in float64, which is exact for integers of up to 32 bits.
template <class In, bool Skips> int wide_sums(const ph_strip *strip) {
    constexpr double WHOLE = 0x1.8p52;  // a sum with it is rounded to an integer, which is then in its low bits
    constexpr int WIDE = 4;  // vectors at a time
    constexpr double OFF_A_TIE = 0.25 / PH_MOST_STRIP_TAPS;
    const ph_rule &rule = *strip->rule;
    const Taps<i64, Skips> taps(*strip);
    const int type = rule.out_type, size = size_of(type);
    const bool divides = rule.op == PH_MEAN, clamps = rule.clamps || !is_float(type);
    const double nodata = real_at(rule.nodata, rule.in_type), padding = strip->padding;
    const bool skips_nan = nodata != nodata;
    // An integer result is held as its bits.
    const Doubles fill = is_float(type) ? splat<Doubles>(real_at(rule.fill, type)) : (Doubles)splat<Longs>(read<i64>(rule.fill));
    const Doubles lo = splat<Doubles>(real_at(rule.lo, type)), hi = splat<Doubles>(real_at(rule.hi, type));
    const double nudge = !divides || rule.formula == PH_EVEN ? 0 : OFF_A_TIE - (rule.formula == PH_TRUNCATE) * 0.5;
    const bool is_halving = !Skips && !strip->padding && !(taps.count & (taps.count - 1));  // a product is then exact
    const double reciprocal = 1.0 / taps.count;
    for (i64 first = 0; first < taps.lanes; first += WIDE * LANES<double>) {
        Doubles y[WIDE] = {};
        Longs valid[WIDE];
        const auto each = [&](auto visit) LAMBDA {
            UNROLL for (int i = 0; i < WIDE; i++) visit(y[i], valid[i], first + i * LANES<double>);
        };
        each([&](Doubles &, Longs &valid, i64) LAMBDA { valid = splat<Longs>(taps.count); });
        for (int tap = 0; tap < taps.count; tap++) {
            each([&](Doubles &y, Longs &valid, i64 lane) LAMBDA {
                const i64 offset = lane * sizeof(In);
                const bool starts_line = (lane - first) * sizeof(In) % 64 == 0;
                Doubles x = reals<In>(starts_line ? taps.at(tap, offset) : taps.rows[tap] + offset);
                if constexpr (Skips) {
                    const Longs missing = taps.missing(skips_nan ? x != x : x == nodata, tap, lane);
                    valid += missing, x = (Doubles)((Longs)x & ~missing);
                }
                y += x;
            });
        }
        each([&](Doubles &y, Longs &valid, i64 lane) LAMBDA {
            if (divides) y = is_halving ? y * reciprocal : y / ((Doubles)(valid + (Longs)splat<Doubles>(WHOLE)) - (WHOLE - padding));
            if (clamps) y = clamped(y, lo, hi);
            if (!is_float(type)) y = (Doubles)((Longs)((y < 0 ? y - nudge : y + nudge) + WHOLE) - (Longs)splat<Doubles>(WHOLE));
            y = taps.lacking(valid, lane) ? fill : y;
        });
        if (type == PH_F32) {
            each([&](Doubles &y, Longs &, i64 lane) LAMBDA { write_as<float>(taps.values, lane, y); });
        } else {
            with_size(size, [&](auto out) LAMBDA {
                each([&](Doubles &y, Longs &, i64 lane) LAMBDA { write_as<decltype(out)>(taps.values, lane, (Longs)y); });
            });
        }
    }
    return sizeof(i64);
}

template <bool Skips> ph_strip_fn adding(const ph_rule &rule, i64 taps) {
    const int in = rule.in_type, out = rule.out_type;
    const bool rounds = rule.op == PH_MEAN && !is_float(out);
    if (rule.divisor || out == PH_F16 || out == PH_BF16 || out == PH_I128 || (is_float(in) && !is_float(out)))
        return nullptr;
    if (rule.clamps && (out == PH_I64 || out == PH_U64)) return nullptr;  // float64 may not hold the bounds
    if (rounds && rule.formula != PH_EVEN && rule.formula != PH_AWAY && rule.formula != PH_TRUNCATE) return nullptr;
    const bool is_plain = rule.formula == PH_EVEN && in == out && !rule.clamps && !rule.counts_padding;
    if (rounds && is_plain && taps <= PH_MOST_NARROW_TAPS && size_of(in) <= 2)
        return size_of(in) == 1 ? narrow_means<i8, Skips> : narrow_means<i16, Skips>;
    return with_type(in, [](auto value) -> ph_strip_fn {
        using In = decltype(value);
        if constexpr (std::is_floating_point_v<In> || (is_whole<In> && sizeof(In) <= 4)) return wide_sums<In, Skips>;
        return nullptr;
    });
}

template <class Key, bool Real, bool Skips> ph_strip_fn choosing(int op, i64 taps) {
    if (taps > PH_MOST_NARROW_TAPS && (op >= PH_MODE || sizeof(Key) == 1)) return nullptr;
    if (op == PH_MEDIAN)
        return taps == 9 ? ranked<Key, Real, Skips, PH_MEDIAN, 9> : ranked<Key, Real, Skips, PH_MEDIAN, 0>;
    if (op != PH_MODE) return extremes<Key, Real, Skips>;
    if constexpr (!Real) {  // labels
        if (taps == 4) return ranked<Key, Real, Skips, PH_MODE, 4>;
        if (taps == 8) return ranked<Key, Real, Skips, PH_MODE, 8>;
        if (taps == 16) return ranked<Key, Real, Skips, PH_MODE, 16>;
    }
    return ranked<Key, Real, Skips, PH_MODE, 0>;
}

}  // namespace

ph_strip_fn PH_SPACE::strips(const ph_rule *given, i64 taps) {
    const ph_rule &rule = *given;
    if (rule.beside_input == PH_COUNTS) return nullptr;
    if (adds(rule)) return skips(rule) ? adding<true>(rule, taps) : adding<false>(rule, taps);
    return with_order(rule.in_type, [&](auto key, auto real) {
        using Key = decltype(key);
        return skips(rule) ? choosing<Key, real, true>(rule.op, taps) : choosing<Key, real, false>(rule.op, taps);
    });
}
