// The vector kernels for a band, which is a row of adjacent blocks of any size in which nodata is skipped. They first
// go down its columns, a vector of the input at a time, and then across the columns of each block. That changes the
// order of the taps, so they find only extremes, and means of 8- and 16-bit integers.
#pragma once

#include <algorithm>

#include "cells.hpp"
#include "deinterleave.hpp"

namespace {

static_assert(BYTES <= 32, "`in_order` must part the halves of a vector, so that Zip keeps its lanes in order");

template <class Signed> using Unsigned = std::make_unsigned_t<Signed>;

// Finds the extreme of the valid cells. A column keeps its rank, which is 0 if it has no valid cell. Other ranks are
// the keys made unsigned, and those below nodata's move up by one to make room.
template <class Key, bool Real> struct BandExtreme {
    using Cell = Key;
    using Acc = Unsigned<Key>;
    using V = Vec<Key>;
    using Ranks = Vec<Acc>;
    static constexpr int TALLIES = 1;
    const Order<Key, Real> order;
    const Key fill;

    INLINE explicit BandExtreme(const ph_strip &s) : order(*s.rule), fill(read<Key>(s.rule->fill)) {}

    // Subtracting nodata's key makes it 0, and wraps the keys below it to the top. So if no key is above nodata's,
    // the greatest difference belongs to the best valid cell.
    struct State {
        V best = splat<V>(std::numeric_limits<Key>::min());
        Ranks wrapped{};
    };
    INLINE void take(State &state, V cells) const {
        const V key = order.key(cells);
        state.best = greater(state.best, key), state.wrapped = greater(state.wrapped, (Ranks)(key - order.nodata));
    }
    INLINE void columns(const State &state, Ranks (&to)[TALLIES][1]) const {
        const V below = (((V)state.wrapped + Key(order.nodata + 1)) ^ order.LOWEST) & (state.wrapped != 0);
        to[0][0] = (Ranks)(state.best > order.nodata ? state.best ^ order.LOWEST : below);
    }
    static INLINE Ranks combine(Ranks a, Ranks b) { return greater(a, b); }

    INLINE V results(const char *ranks, i64) const {
        const V rank = read<V>(ranks), key = rank ^ order.LOWEST;
        return rank == 0 ? splat<V>(fill) : order.bits(V(key + (key <= order.nodata)));
    }
};

// Finds the mean of the valid cells, with halves to even. A column keeps the sum of all its cells, shifted to be
// unsigned, and the count of the missing ones, which are taken off each block's sum at the end.
template <class Signed, class Total> struct BandMean {
    using Cell = Signed;
    using Acc = Total;
    using V = Vec<Cell>;
    using Wide = TwiceAsWide<Unsigned<Cell>>;
    using Sums = Vec<Wide>;
    static constexpr int TALLIES = 2, BITS = 8 * sizeof(Cell), PARTS = sizeof(Acc) / sizeof(Cell);
    const Cell flip, nodata;
    const i64 taps, too_few;
    const i32 fill, below, above;

    i32 shifted(const char *cell) const { return Unsigned<Cell>(read<Cell>(cell) ^ flip); }

    explicit BandMean(const ph_strip &s)
        : flip(is_unsigned(s.rule->in_type) ? 0 : std::numeric_limits<Cell>::min()),
          nodata(read<Cell>(s.rule->nodata)),
          taps(s.window_taps),
          too_few(std::min<i64>(s.rule->min_valid - 1, taps)),
          fill(shifted(s.rule->fill)),
          below(s.rule->detour.is_taken ? shifted(s.rule->detour.below) : fill),
          above(s.rule->detour.is_taken ? shifted(s.rule->detour.above) : fill) {}

    struct State {
        Sums both{}, odd{};  // as in `narrow_means`
        V missing{};
    };
    INLINE void take(State &state, V cells) const {
        const Sums pairs = (Sums)(cells ^ flip);
        state.both += pairs, state.odd += pairs >> BITS, state.missing -= cells == nodata;
    }
    template <class W> static INLINE void interleave(W even, W odd, Vec<Acc> *to) {
        even = in_order(even), odd = in_order(odd);
        const Sums halves[] = {(Sums)shuffle<Zip<0>>(even, odd), (Sums)shuffle<Zip<1>>(even, odd)};
        UNROLL for (int i = 0; i < PARTS; i++) to[i] = load<Acc, Wide>((const char *)halves + i * 2 * BYTES / PARTS);
    }
    INLINE void columns(const State &state, Vec<Acc> (&to)[TALLIES][PARTS]) const {
        interleave(state.both - (state.odd << BITS), state.odd, to[0]);
        interleave(state.missing, V{}, to[1]);
    }
    static INLINE Vec<Acc> combine(Vec<Acc> a, Vec<Acc> b) { return a + b; }

    INLINE Ints quotients(Vec<u32> sums, Ints counts) const {
        if constexpr (sizeof(Acc) == 2)  // these are too small for float32 to make or break a tie
            return nearest(__builtin_convertvector((Ints)sums, Floats) / __builtin_convertvector(counts, Floats));
        using Half = Vec<i32, LANES<double>>;
        const Ints lowered = (Ints)sums ^ INT32_MIN;
        Doubles means[2];
        UNROLL for (int i = 0; i < 2; i++) {
            const Doubles sum = doubles_of(read<Half>((const Half *)&lowered + i)) + 0x1p31;
            means[i] =
                sum / doubles_of(read<Half>((const Half *)&counts + i)) + 0x1p52;  // the low bits are its integer
        }
        return every_other<0>((Ints)means[0], (Ints)means[1]);
    }
    // Blocks whose sums need 64 bits are so few that they are finished one by one.
    V results_singly(const char *sums, i64 pitch) const {
        V means;
        for (int i = 0; i < COUNT<V>; i++, sums += sizeof(Acc)) {
            const i64 missing = read<Acc>(sums + pitch), valid = taps - missing;
            const i64 sum = read<Acc>(sums) - missing * Unsigned<Cell>(nodata ^ flip);
            const i64 mean = valid > too_few ? ph_quotient(sum, valid, PH_EVEN) : -1;
            means[i] = mean < 0 ? fill : mean != fill ? mean : sum < valid * fill ? below : above;
        }
        return means ^ flip;
    }
    INLINE V results_at_once(const char *sums, i64 pitch) const {
        Ints means[4 / sizeof(Cell)];
        UNROLL for (Ints &mean : means) {
            const Vec<u32> missing = load<u32, Acc>(sums + pitch);
            const Vec<u32> sum = load<u32, Acc>(sums) - missing * Unsigned<Cell>(nodata ^ flip);
            const Ints valid = i32(taps) - (Ints)missing;
            mean = quotients(sum, greater(valid, splat<Ints>(1)));
            mean = mean == fill ? (sum < (Vec<u32>)valid * fill ? splat<Ints>(below) : splat<Ints>(above)) : mean;
            mean = valid > i32(too_few) ? mean : splat<Ints>(fill);
            sums += LANES<i32> * sizeof(Acc);
        }
        if constexpr (sizeof(Cell) == 1) return (V)low_bytes(means[0], means[1], means[2], means[3]) ^ flip;
        else return (V)low_halves(means[0], means[1]) ^ flip;
    }
    INLINE V results(const char *sums, i64 pitch) const {
        if constexpr (sizeof(Acc) == 8) return results_singly(sums, pitch);
        else return results_at_once(sums, pitch);
    }
};

// Reduce a few lines of `cells` cells, which fill two vectors or more, down their columns. Each tally has a row of
// `columns`, and these are `pitch` bytes apart. If `continues`, they hold the tallies of earlier lines.
template <class Band> INLINE void go_down(const Band &band, const char *const *lines, int count, i64 cells, i64 ahead,
                                          char *columns, i64 pitch, bool continues) {
    using Acc = typename Band::Acc;
    using Cell = typename Band::Cell;
    constexpr int PARTS = sizeof(Acc) / sizeof(Cell), STEP = 2 * LANES<Cell>;
    using Tallies = Vec<Acc>[2][Band::TALLIES][PARTS];
    const auto each = [&](Tallies &tallies, i64 at, auto visit) LAMBDA {
        UNROLL for (int tally = 0; tally < Band::TALLIES; tally++) {
            UNROLL for (int i = 0; i < 2 * PARTS; i++)
                visit(tallies[i / PARTS][tally][i % PARTS], columns + tally * pitch + at * sizeof(Acc) + i * BYTES);
        }
    };
    const auto find = [&](Tallies &tallies, i64 at) LAMBDA {
        typename Band::State first, second;
        for (int line = 0; line < count; line++) {
            const char *const from = lines[line] + at * sizeof(Cell);
            __builtin_prefetch(from + ahead);
            band.take(first, held(read<Vec<Cell>>(from))), band.take(second, held(read<Vec<Cell>>(from + BYTES)));
        }
        band.columns(first, tallies[0]), band.columns(second, tallies[1]);
        if (continues)
            each(tallies, at, [](Vec<Acc> &v, char *place) LAMBDA { v = Band::combine(v, read<Vec<Acc>>(place)); });
    };
    const auto store = [](Vec<Acc> &v, char *place) LAMBDA { write(place, v); };
    // The last step overlaps the one before it, so it is worked out before that is stored.
    Tallies last;
    find(last, cells - STEP);
    for (i64 at = 0; at < cells - STEP; at += STEP) {
        Tallies tallies;
        find(tallies, at), each(tallies, at, store);
    }
    each(last, cells - STEP, store);
}

template <class Band, int K> INLINE void join_few_columns(const char *from, char *to, i64 blocks) {
    using V = Vec<typename Band::Acc>;
    for (; blocks > 0; blocks -= COUNT<V>, from += K * BYTES, to += BYTES) {
        V columns[K];
        read_deinterleaved(from, 0, columns);
        UNROLL for (int i = 1; i < K; i++) columns[0] = Band::combine(columns[0], columns[i]);
        write(to, columns[0]);
    }
}

// Each block is first reduced to 16 bytes. These are folded in pairs, until a vector has a block in each lane.
template <class Band> INLINE void join_many_columns(const char *from, char *to, i64 blocks, i64 width) {
    using V = Vec<typename Band::Acc>;
    constexpr int SIDE = 16 / sizeof(Lane<V>);
    const i64 bytes = width * sizeof(Lane<V>), last = (bytes - 1) / 16 * 16;
    const V is_inside = (V)((lane_numbers<Vec<i8>>() & 15) < i8(bytes - last));
    const auto fold = [&](auto are_all_there) LAMBDA {
        V folded[SIDE] = {};
        UNROLL for (int i = 0; i < SIDE; i++) {
            if (!are_all_there && i >= blocks) continue;
            const i64 apart = are_all_there || i + SIDE < blocks ? SIDE * bytes : 0;
            folded[i] = read_blocks<V>(from + i * bytes + last, apart) & is_inside;
            for (i64 at = 0; at < last; at += 16)
                folded[i] = Band::combine(folded[i], read_blocks<V>(from + i * bytes + at, apart));
        }
        UNROLL for (int round = 1; round <= __builtin_ctz(SIDE); round++) {
            UNROLL for (int i = 0; i < SIDE >> round; i++) {
                const V a = folded[i], b = folded[i + (SIDE >> round)];
                folded[i] = Band::combine(shuffle<Zip<0>>(a, b), shuffle<Zip<1>>(a, b));
            }
        }
        write(to, folded[0]);
    };
    for (; blocks >= COUNT<V>; blocks -= COUNT<V>, from += COUNT<V> * bytes, to += BYTES) fold(std::true_type{});
    if (blocks) fold(std::false_type{});
}

// Combine the `width` pixels of each block. This may read four vectors too many, and write one.
template <class Band>
__attribute__((noinline)) void go_across(const char *from, char *to, i64 blocks, i64 width, i64 channels) {
    using V = Vec<typename Band::Acc>;
    if (channels == 1) {
        if (width == 2) return join_few_columns<Band, 2>(from, to, blocks);
        if (width == 3) return join_few_columns<Band, 3>(from, to, blocks);
        if (width == 4) return join_few_columns<Band, 4>(from, to, blocks);
        return join_many_columns<Band>(from, to, blocks, width);
    }
    const i64 pixel = channels * sizeof(Lane<V>);
    for (; blocks; blocks--, from += width * pixel, to += pixel) {
        for (i64 at = 0; at < pixel; at += BYTES) {
            V joined = read<V>(from + at);
            for (i64 i = 1; i < width; i++) joined = Band::combine(joined, read<V>(from + i * pixel + at));
            write(to + at, joined);
        }
    }
}

template <class Band> int banded(const ph_strip *strip) {
    using Cell = typename Band::Cell;
    constexpr int MOST_LINES = 8;  // a CPU's nearest cache holds no more rows if they are a power of two apart
    const ph_strip s = *strip;
    const Band band(s);
    const i64 cells = s.lanes * s.width, pitch = ph_band_pitch(cells, sizeof(typename Band::Acc));
    const int at_once = divided_up(s.count, divided_up(s.count, MOST_LINES));
    char *const columns = s.carried, *const blocks = s.width > 1 ? columns + Band::TALLIES * pitch : columns;
    for (i64 row = 0; row < s.rows; row++) {
        for (int first = 0; first < s.count; first += at_once) {
            const int count = std::min(at_once, s.count - first);
            const char *lines[MOST_LINES];
            char padded[MOST_LINES][2 * BYTES];  // for lines that are shorter than a step, and end the input
            for (int i = 0; i < count; i++) {
                lines[i] = s.lines[first + i] + row * s.row_step;
                if (s.limit - lines[i] < 2 * BYTES)
                    lines[i] = (char *)std::memcpy(padded[i], lines[i], s.limit - lines[i]);
            }
            const char *const next = first + count < s.count ? s.lines[first + count] : s.lines[0] + s.ahead;
            go_down(band, lines, count, std::max<i64>(cells, 2 * LANES<Cell>), next - s.lines[first], columns, pitch,
                    first || s.continues);
        }
        if (s.pauses) break;
        for (int tally = 0; tally < Band::TALLIES && s.width > 1; tally++)
            go_across<Band>(columns + tally * pitch, blocks + tally * pitch, s.lanes / s.channels, s.width, s.channels);
        for (i64 lane = 0; lane < s.lanes; lane += LANES<Cell>) {
            const auto results = band.results(blocks + lane * sizeof(typename Band::Acc), pitch);
            write(s.values + (row * s.lanes + lane) * sizeof(Cell), results);
        }
    }
    return 0;
}

inline ph_strip_fn band_kernel(const ph_rule &rule, i64 taps) {
    if (!rule.has_nodata || rule.input_validity || rule.output_validity || rule.in_type != rule.out_type)
        return nullptr;
    if (rule.op == PH_MAX || rule.op == PH_MIN) {
        if (rule.min_valid != 1 || (ph_is_float(rule.in_type) && rule.nan != PH_PROPAGATES)) return nullptr;
        return with_order(rule.in_type, [](auto key, auto real) { return &banded<BandExtreme<decltype(key), real>>; });
    }
    if (!is_plain_narrow_mean(rule)) return nullptr;
    if (ph_size_of(rule.in_type) == 2)
        return taps <= UINT32_MAX / UINT16_MAX ? banded<BandMean<i16, u32>> : banded<BandMean<i16, u64>>;
    if (taps <= UINT16_MAX / UINT8_MAX) return banded<BandMean<i8, u16>>;
    return taps <= UINT32_MAX / UINT8_MAX ? banded<BandMean<i8, u32>> : nullptr;
}

}  // namespace
