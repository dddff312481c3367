// The vector kernels that reduce a strip, with one window in each lane. They are built for each tuned instruction set.
#include <algorithm>

#include "../summing/order.hpp"
#include "../vector/catalog.hpp"
#include "cells.hpp"
#include "deinterleave.hpp"

#ifdef PH_AVX512  // Memory limits the kernels for bands, so those of AVX2 serve here too.
namespace poolhouse_avx2 {
ph_strip_fn strips(const ph_rule *, i64 taps, i64 taps_per_line);
}
#else
#include "bands.hpp"
#endif

namespace {

// Read one byte of a mask for each lane of V, and return all ones in the lanes whose byte is set.
template <class V> INLINE V masked(const char *mask) {
    if constexpr (sizeof(Lane<V>) == 1) return (V)(read<V>(mask) != 0);
#ifdef PH_AVX512
    else if constexpr (sizeof(Lane<V>) == 8) return (V)_mm512_cvtepu8_epi64(_mm_cvtsi64_si128(read<i64>(mask))) != 0;
#endif
    else return (V)(widen<Lane<V>, u8>(mask) != 0);
}

// Call visit(i) for each i below N, unrolled. If N is 0, loop up to `count` instead.
template <int N, class Visit> INLINE void each_of(int count, Visit visit) {
    if constexpr (N) {
        UNROLL for (int i = 0; i < N; i++) visit(i);
    } else {
        for (int i = 0; i < count; i++) visit(i);
    }
}

// A kernel copies what it needs of its strip, so that its stores cannot change it. K taps share each line.
template <class Count, int K> struct StripTaps {
    using Counts = Vec<Count>;
    const char *const *const lines, *const *const validity;
    char *const values, *const counts;
    const int count;
    const i64 rows, row_step, lanes, ahead;
    const Count has_nodata, too_few;

    INLINE explicit StripTaps(const ph_strip &s)
        : lines(s.lines),
          validity(K == 1 ? s.validity : nullptr),
          values(s.values),
          counts(s.counts),
          count(s.count),
          rows(K == 1 ? 1 : s.rows),
          row_step(s.row_step),
          lanes(s.lanes),
          ahead(s.ahead),
          has_nodata(-s.rule->has_nodata),
          too_few(std::min<i64>(s.rule->min_valid - 1, std::numeric_limits<Count>::max())) {}

    // Call visit(offset, lane) every `step` lanes, with the place of their cells in a line and of their results.
    template <class Cell, class Visit> INLINE void each_place(int step, Visit visit) const {
        for (i64 row = 0; row < rows; row++)
            for (i64 i = 0; i < lanes; i += step) visit(row * row_step + i * K * i64(sizeof(Cell)), row * lanes + i);
    }
    // Call visit(tap, cells) for N taps, unrolled. If N is 0, loop over all the taps instead.
    template <class V, int N = 0, class Visit> INLINE void each_tap(i64 offset, Visit visit) const {
        each_of<N / K>(unsigned(count) / K, [&](int line) LAMBDA {
            V taps[K];
            read_deinterleaved(lines[line] + offset, ahead, taps);
            each_of<K>(K, [&](int i) LAMBDA { visit(line * K + i, taps[i]); });
        });
    }
    INLINE Counts missing(Counts is_nodata, int tap, i64 lane) const {
        return validity ? (is_nodata & has_nodata) | masked<Counts>(validity[tap] + lane) : is_nodata;
    }
    // Store the counts, and return the lanes that get the fill.
    INLINE Counts lacking(Counts valid, i64 lane) const {
        if (counts) write(counts + lane * sizeof(Count), valid);
        return valid <= too_few;
    }
};

// The kernels for an extreme, a mode or a median compare keys, and store the result in the input's type.
template <class Key, bool Real, bool Skips, int K> struct Choosing : StripTaps<Key, K> {
    using V = Vec<Key>;
    const Order<Key, Real> order;
    const Key fill;  // the gatherer replaces it if the output has another type

    INLINE explicit Choosing(const ph_strip &s) : StripTaps<Key, K>(s), order(*s.rule), fill(read<Key>(s.rule->fill)) {}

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

template <class Key, bool Real, bool Skips, int K, int N = 0> int extremes(const ph_strip *strip) {
    using V = Vec<Key>;
    const Choosing<Key, Real, Skips, K> taps(*strip);
    const int nan = strip->rule->nan;
    taps.template each_place<Key>(COUNT<V>, [&](i64 offset, i64 lane) LAMBDA {
        V best = splat<V>(taps.order.LOWEST), valid = splat<V>(N ? N : taps.count);
        taps.template each_tap<V, N>(offset, [&](int tap, V cells) LAMBDA {
            const V key = taps.order.key(cells);
            best = taps.unless_missing(key, best, valid, tap, lane, greater(best, taps.order.rival(key, best, nan)));
        });
        taps.store(best, valid, lane);
    });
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

// Find modes or medians by sorting each window's keys, with the missing ones last.
template <class Key, bool Real, bool Skips, int Op, int N, int K> int ranked(const ph_strip *strip) {
    using V = Vec<Key>;
    const Choosing<Key, Real, Skips, K> taps(*strip);
    const int count = N ? N : taps.count;
    const V highest = splat<V>(taps.order.HIGHEST);
    taps.template each_place<Key>(COUNT<V>, [&](i64 offset, i64 lane) LAMBDA {
        V keys[N ? N : PH_MOST_NARROW_TAPS], valid = splat<V>(count), of_nan{};
        taps.template each_tap<V, N>(offset, [&](int tap, V cells) LAMBDA {
            const V key = taps.order.key(cells), before = valid;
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
    });
    return sizeof(Key);
}

// Pick the even lanes of each 16-byte block, and then its odd ones. `in_order` joins the blocks' results.
struct EvenThenOdd {
    static constexpr int at(int i, int n, int block) {
        const int from = Unzip<0>::at(i, n, block);
        return from < n ? from : from - n + 1;
    }
};

// The shuffles for blocks of two pixels of a few channels. Each 16 bytes of a vector hold as many whole blocks as fit.
template <class Cell> struct PixelShuffles {
    using Bytes = Vec<u8>;
    static constexpr int BLOCKS = BYTES / 16, SIZE = sizeof(Cell);
    const i64 used;  // of each 16 bytes
    Bytes pairs, order;

    explicit PixelShuffles(int channels) : used(8 / (channels * SIZE) * 2 * channels * SIZE) {
        const int pixel = channels * SIZE, half = used / 2;
        u8 places[2][16] = {};
        for (int byte = 0; byte < half; byte++) {
            for (int side = 0; side < 2; side++) {
                const int lane = 2 * byte - byte % SIZE + side * SIZE;
                places[0][lane] = byte + (byte / pixel + side) * pixel, places[1][byte + side * half] = lane;
            }
        }
        pairs = read_blocks<Bytes>((const char *)places[0], 0), order = read_blocks<Bytes>((const char *)places[1], 0);
    }

    // Return the bytes of results that two vectors of each line give.
    INLINE i64 step() const { return BLOCKS * used; }
    // Read the first or the second of them, with each cell beside the same channel of its block's other pixel.
    INLINE Vec<Cell> paired(const char *from, int half) const {
        return (Vec<Cell>)pick(read_blocks<Bytes>(from + half * used, 2 * used), pairs);
    }
    // Store the interleaved results of both, in at most `room` bytes.
    INLINE void store(char *to, Vec<Cell> results, i64 room) const {
        const Bytes ordered = pick((Bytes)results, order);
        if (__builtin_expect(room >= BYTES, 1)) {
            UNROLL for (int i = 0; i < BLOCKS; i++) write(to + i * used, block_of(ordered, i));
        } else {
            char all[BYTES];
            UNROLL for (int i = 0; i < BLOCKS; i++) write(all + i * used, block_of(ordered, i));
            write_some(to, read<Bytes>(all), std::min(room, step()));
        }
    }
};

// Average 8- or 16-bit integers, rounding halves to even. Signed ones are shifted by an even amount to be unsigned.
// Even and odd lanes are widened by masks and shifts, so no shuffle is needed to put them back. With at most
// PH_MOST_NARROW_TAPS, the error of a float32 quotient is too small to make or break a tie. N is 4 for 2x2 blocks
// of unsigned cells, and else 0.
template <class Cell, bool Skips, int K, int N = 0> int narrow_means(const ph_strip *strip) {
    using V = Vec<Cell>;
    using Sums = Vec<std::make_unsigned_t<Int<2 * sizeof(Cell)>>>;
    using Words = Vec<u32>;
    constexpr int BITS = 8 * sizeof(Cell), ONES = (1 << BITS) - 1;
    const StripTaps<Cell, K> taps(*strip);
    const Cell flip = N || is_unsigned(strip->rule->in_type) ? 0 : -(1 << (BITS - 1));
    const Cell nodata = read<Cell>(strip->rule->nodata), fill = read<Cell>(strip->rule->fill);
    const int count = N ? N : taps.count, shift = __builtin_ctz(count);
    const bool is_halving = !Skips && shift && count == 1 << shift;
    const auto halved = [](Sums sum, int shift)
                            LAMBDA { return (sum + splat<Sums>((1 << shift) / 2 - 1) + (sum >> shift & 1)) >> shift; };
    // The mean of up to four bytes is a product, which is right to a sixteenth, and exact at a tie.
    const auto multiplied = [&](Sums sum, Sums valid) LAMBDA {
        static constexpr u16 RECIPROCALS[8] = {0, 32768, 16384, 10923, 8192};
        const auto table = read_blocks<Vec<u8>>(reinterpret_cast<const char *>(RECIPROCALS), 0);
        const auto reciprocals = (Vec<u16>)pick(table, (Vec<u8>)(valid * 0x0202 + 0x0100));
        return halved((Sums)high_half((Vec<u16>)sum << 5, reciprocals), 4);
    };
    const auto divided = [&](Sums even, Sums odd, V valid) LAMBDA {
        if constexpr (BITS == 8 && N == 4)
            return (V)(multiplied(even, (Sums)valid & ONES) | multiplied(odd, (Sums)valid >> BITS) << BITS);
        Words means{};
        UNROLL for (int part = 0; part < 32 / BITS; part++) {
            Words sum = (Words)(part % 2 ? odd : even);
            if (BITS == 8) sum = part / 2 ? sum >> 16 : sum & 0xFFFF;
            const Words divisor = (Words)greater(valid, splat<V>(1)) >> BITS * part & ONES;
            const Floats mean =
                __builtin_convertvector((Ints)sum, Floats) / __builtin_convertvector((Ints)divisor, Floats);
            means |= (Words)nearest(mean) << BITS * part;
        }
        return (V)means;
    };
    // A mean can only land on a fill that has values on both sides. Its sum is then so near to a multiple of the fill
    // that the low bits of their difference give the side.
    const ph_detour &detour = strip->rule->detour;
    const Cell below = read<Cell>(detour.below), above = read<Cell>(detour.above);
    const bool detours = Skips && detour.is_taken && below != above;
    const Sums shifted_fill = splat<Sums>((fill ^ flip) & ONES);
    const auto detoured = [&](V means, Sums even, Sums odd, V valid) LAMBDA {
        even -= (Sums)valid * shifted_fill, odd -= ((Sums)valid >> BITS) * shifted_fill;
        const V excess = (V)((even & ONES) | odd << BITS);
        return means == fill ? (excess < 0 ? splat<V>(below) : splat<V>(above)) : means;
    };
    const auto means_of = [&](Sums even, Sums odd, V valid) LAMBDA {
        const V means =
            (is_halving ? (V)(halved(even, shift) | halved(odd, shift) << BITS) : divided(even, odd, valid)) ^ flip;
        return detours && any(means == fill) ? detoured(means, even, odd, valid) : means;
    };
    const auto kept = [&](V stored, V &valid, int tap, i64 lane) LAMBDA {
        if constexpr (!Skips) return stored ^ flip;
        const V missing = held(taps.missing(stored == nodata, tap, lane));
        valid += missing;
        return (stored ^ flip) & ~missing;
    };
    if constexpr (K == 2) {
        // Neighbours are added where they lie. load(line, half) gives a first and a second vector of each line. Their
        // windows stand in the even and the odd lanes, until one shuffle puts the means in order.
        using Cells = Vec<std::make_unsigned_t<Cell>>;
        const char *lines[N ? N / 2 : PH_MOST_NARROW_TAPS / 2];
        each_of<N / 2>(count / 2, [&](int line) LAMBDA { lines[line] = taps.lines[line]; });
        const auto interleaved_means = [&](i64 offset, V &valid, auto load) LAMBDA {
            Sums even{}, odd{};
            V first = splat<V>(count / 2), second = first;  // the valid cells of each column
            each_of<N / 2>(count / 2, [&](int line) LAMBDA {
                prefetch<2 * BYTES>(lines[line] + offset + taps.ahead);
                even += sums_of_pairs((Cells)kept(load(lines[line] + offset, 0), first, 0, 0));
                odd += sums_of_pairs((Cells)kept(load(lines[line] + offset, 1), second, 0, 0));
            });
            valid = Skips ? (V)(sums_of_pairs((Cells)first) | sums_of_pairs((Cells)second) << BITS) : splat<V>(count);
            const V means = means_of(even, odd, valid);
            if constexpr (Skips) return valid <= taps.too_few ? splat<V>(fill) : means;
            else return means;
        };
        V valid;
        if (N == 4 && strip->channels > 1) {
            const PixelShuffles<Cell> pixels(strip->channels);
            const auto load = [&](const char *from, int half) LAMBDA { return pixels.paired(from, half); };
            for (i64 row = 0, bytes = taps.lanes * sizeof(Cell); row < taps.rows; row++) {
                char *const to = taps.values + row * bytes;
                for (i64 at = 0; at < bytes; at += pixels.step())
                    pixels.store(to + at, interleaved_means(row * taps.row_step + 2 * at, valid, load), bytes - at);
            }
            return sizeof(Cell);
        }
        const auto load = [](const char *from, int half) LAMBDA { return read<V>(from + half * BYTES); };
        const auto ordered = [](V v) LAMBDA { return in_order(shuffle<EvenThenOdd>(v, v)); };
        taps.template each_place<Cell>(COUNT<V>, [&](i64 offset, i64 lane) LAMBDA {
            write(taps.values + lane * sizeof(Cell), ordered(interleaved_means(offset, valid, load)));
            if (taps.counts) write(taps.counts + lane * sizeof(Cell), ordered(valid));
        });
    } else {
        taps.template each_place<Cell>(COUNT<V>, [&](i64 offset, i64 lane) LAMBDA {
            Sums both{}, odd{};
            V valid = splat<V>(count);
            taps.template each_tap<V>(offset, [&](int tap, V stored) LAMBDA {
                const Sums pairs = (Sums)kept(stored, valid, tap, lane);
                both += pairs, odd += pairs >> BITS;
            });
            const V means = means_of(both - (odd << BITS), odd, valid);
            write(taps.values + lane * sizeof(Cell), taps.lacking(valid, lane) ? splat<V>(fill) : means);
        });
    }
    return sizeof(Cell);
}

template <class Acc, class In> INLINE Vec<Acc> reals(const char *from) {
    using Few = Vec<i32, LANES<double>>;
    if constexpr (same<In, u32>) {
        return doubles_of(read<Few>(from) ^ INT32_MIN) + 0x1p31;
    } else if constexpr (sizeof(In) >= 4) {
        return load<Acc, In>(from);
    } else {
        const Ints wide = widen<i32, In>(from);
        return doubles_of(read<Few>(&wide));
    }
}

template <class T, class V> INLINE void write_as(char *to, i64 lane, V values) {
    write(to + lane * sizeof(T), __builtin_convertvector(values, Vec<T, COUNT<V>>));
}

// Add or average in float64, which is exact for integers of up to 32 bits, or add float32 in its own type.
// A sum by columns keeps K sums at once if K taps share a line, and else takes one column after another.
template <class In, class Acc, bool Skips, int K, bool ByColumns = false> int real_sums(const ph_strip *strip) {
    using V = Vec<Acc>;
    using Count = Int<sizeof(Acc)>;
    using Counts = Vec<Count>;
    // Adding this rounds a value to an integer, and leaves that integer in the low bits of the sum.
    constexpr Acc WHOLE = same<Acc, float> ? 0x1.8p23 : 0x1.8p52;
    constexpr int WIDE = 2 * LANES<float> / COUNT<V>;  // so many vectors are taken at a time
    constexpr int PARTS = ByColumns ? K : 1;
    constexpr double OFF_A_TIE = 0.25 / PH_MOST_STRIP_TAPS;
    const ph_rule &rule = *strip->rule;
    const StripTaps<Count, K> taps(*strip);
    const int type = same<Acc, float> ? PH_F32 : rule.out_type, size = ph_size_of(type);
    const int columns = ByColumns && K == 1 ? strip->columns : 1;
    const bool divides = rule.op == PH_MEAN, clamps = rule.clamps || !ph_is_float(type);
    const bool detours = Skips && rule.detour.is_taken;
    const Acc nodata = real_at(rule.nodata, rule.in_type), padding = strip->padding;
    const bool skips_nan = nodata != nodata;
    const auto everywhere = [&](const char *value) { return splat<V>(real_at(value, type)); };
    const V real_fill = everywhere(rule.fill), lo = everywhere(rule.lo), hi = everywhere(rule.hi);
    const V fill =
        ph_is_float(type) ? real_fill : (V)splat<Counts>(read<Count>(rule.fill));  // an integer keeps its bits
    const V below = everywhere(rule.detour.below), above = everywhere(rule.detour.above);
    const V first = splat<V>(rule.detour.first), last = splat<V>(rule.detour.last);
    const auto is_near = [&](V y) LAMBDA { return (Counts)((first <= y) & (y <= last)); };
    const Acc nudge = !divides || rule.formula == PH_EVEN ? 0 : OFF_A_TIE - (rule.formula == PH_TRUNCATE) * 0.5;
    const i64 all_taps = strip->window_taps;
    const bool is_halving = !Skips && !strip->padding && !(all_taps & (all_taps - 1));  // a product is then exact
    const Acc reciprocal = 1.0 / all_taps;
    constexpr bool CARRIES = K == 1 && !ByColumns && is_real<In> && same<Acc, double>;
    const bool continues = CARRIES && strip->continues, pauses = CARRIES && strip->pauses;
    const auto carried = [to = strip->carried](i64 lane) LAMBDA { return to + 2 * lane * sizeof(Acc); };
    taps.template each_place<In>(WIDE * COUNT<V>, [&](i64 offset, i64 start) LAMBDA {
        V y[WIDE] = {};
        Counts valid[WIDE];
        const auto each = [&](V *y, auto visit) LAMBDA {
            UNROLL for (int i = 0; i < WIDE; i++) visit(y[i], valid[i], start + i * COUNT<V>);
        };
        each(y, [&](V &, Counts &valid, i64) LAMBDA { valid = splat<Counts>(all_taps); });
        const auto add = [&](V *sums, int tap, const char *cells) LAMBDA {
            each(sums, [&](V &sum, Counts &valid, i64 lane) LAMBDA {
                V x = reals<Acc, In>(cells + (lane - start) * sizeof(In));
                if constexpr (Skips) {
                    const Counts missing = taps.missing(skips_nan ? x != x : x == nodata, tap, lane);
                    valid += missing, x = (V)((Counts)x & ~missing);  // a sum is never -0, so 0 leaves it as it is
                }
                sum += x;
            });
        };
        if (K == 1 && ByColumns && rule.interleaves) {
            InterleavedSum<V> totals[WIDE];
            for (int line = 0; line < taps.count; line++) {
                V values[WIDE] = {};  // a missing cell keeps its place
                add(values, line, taps.lines[line] + offset);
                UNROLL for (int i = 0; i < WIDE; i++) totals[i].add(values[i]);
            }
            UNROLL for (int i = 0; i < WIDE; i++) y[i] = totals[i].result();
        }
        for (int column = 0; column < columns && !(K == 1 && ByColumns && rule.interleaves); column++) {
            V sums[PARTS][WIDE] = {};
            if (continues) {
                each(sums[0], [&](V &sum, Counts &valid, i64 lane) LAMBDA {
                    sum = read<V>(carried(lane)), valid = read<Counts>(carried(lane) + BYTES);
                });
            }
            for (int line = column; line * K < taps.count; line += columns) {
                const char *const from = taps.lines[line] + offset;
                if constexpr (K == 1) {
                    add(sums[0], line, from);
                } else {
                    Vec<In> low[K], high[K];
                    read_deinterleaved(from, taps.ahead, low), read_deinterleaved(from + K * BYTES, taps.ahead, high);
                    each_of<K>(K, [&](int i) LAMBDA {
                        const Vec<In> cells[] = {low[i], high[i]};
                        static_assert(same<In, float>);
                        add(sums[i % PARTS], line * K + i, reinterpret_cast<const char *>(cells));
                    });
                }
            }
            UNROLL for (int part = 0; part < PARTS; part++) {
                UNROLL for (int i = 0; i < WIDE; i++) y[i] = column || part ? y[i] + sums[part][i] : sums[part][i];
            }
        }
        if (pauses) {
            return each(y, [&](V &sum, Counts &valid, i64 lane)
                               LAMBDA { write(carried(lane), sum), write(carried(lane) + BYTES, valid); });
        }
        each(y, [&](V &y, Counts &valid, i64) LAMBDA {
            if (divides)
                y = is_halving ? y * reciprocal : y / ((V)(valid + (Counts)splat<V>(WHOLE)) - (WHOLE - padding));
            if (clamps) y = clamped(y, lo, hi);
        });
        if (detours) {
            Counts any_near{};
            each(y, [&](V &y, Counts &, i64) LAMBDA { any_near |= is_near(y); });
            if (any(any_near))
                each(y, [&](V &y, Counts &, i64) LAMBDA { y = is_near(y) ? (y < real_fill ? below : above) : y; });
        }
        each(y, [&](V &y, Counts &valid, i64 lane) LAMBDA {
            if (!ph_is_float(type))
                y = (V)((Counts)((y < 0 ? y - nudge : y + nudge) + WHOLE) - (Counts)splat<V>(WHOLE));
            y = taps.lacking(valid, lane) ? fill : y;
        });
        if (type == PH_F32) {
            each(y, [&](V &y, Counts &, i64 lane) LAMBDA { write_as<float>(taps.values, lane, y); });
        } else {
            with_size(size, [&](auto out) LAMBDA {
                using Out = decltype(out);
                each(y, [&](V &y, Counts &, i64 lane) LAMBDA { write_as<Out>(taps.values, lane, (Counts)y); });
            });
        }
    });
    return sizeof(Count);
}

// Return a kernel that adds floats in the order and precision of the pooling kernels. It is needed only where cells
// may be missing, as the pooling kernels take all other such sums.
template <int K> ph_strip_fn as_pooled(const ph_rule &rule) {
    const int in = rule.in_type;
    if (rule.out_type != in || ph_size_of(in) < 4) return nullptr;
    if (rule.interleaves && (K > 1 || rule.acc_type != in)) return nullptr;
    if (rule.acc_type == PH_F32)
        return rule.by_columns || rule.interleaves ? real_sums<float, float, true, K, true>
                                                   : real_sums<float, float, true, K>;
    if constexpr (K == 1)
        return in == PH_F32 ? real_sums<float, double, true, K, true> : real_sums<double, double, true, K, true>;
    return nullptr;
}

template <bool Skips, int K> ph_strip_fn adding(const ph_rule &rule, i64 taps) {
    const int in = rule.in_type, out = rule.out_type;
    const bool rounds = rule.op == PH_MEAN && !ph_is_float(out);
    if (rule.divisor || out == PH_F16 || out == PH_BF16 || out == PH_I128 || (ph_is_float(in) && !ph_is_float(out)))
        return nullptr;
    if (rule.clamps && (out == PH_I64 || out == PH_U64)) return nullptr;  // float64 may not hold the bounds
    if (rounds && rule.formula != PH_EVEN && rule.formula != PH_AWAY && rule.formula != PH_TRUNCATE) return nullptr;
    if (is_plain_narrow_mean(rule) && taps <= PH_MOST_NARROW_TAPS) {
        if constexpr (K == 2) {
            if (!Skips && taps < rule.min_valid) return nullptr;  // it would have to give the fill
            if (taps == 4 && is_unsigned(in))
                return ph_size_of(in) == 1 ? narrow_means<i8, Skips, K, 4> : narrow_means<i16, Skips, K, 4>;
        }
        return ph_size_of(in) == 1 ? narrow_means<i8, Skips, K> : narrow_means<i16, Skips, K>;
    }
    if (rule.acc_type == PH_F32 || ((rule.by_columns || rule.interleaves) && ph_is_float(in)))
        return Skips ? as_pooled<K>(rule) : nullptr;
    return with_type(in, [](auto value) -> ph_strip_fn {
        using In = decltype(value);
        constexpr bool is_held = std::is_floating_point_v<In> || (is_whole<In> && sizeof(In) <= 4);
        if constexpr (K == 1 ? is_held : same<In, float>) return real_sums<In, double, Skips, K>;
        return nullptr;
    });
}

// Return a kernel for an extreme, a mode or a median. Sorting networks are unrolled for the usual blocks: 2x2, 4x4 and
// 2x2x2 for modes of labels, and 3x3 for medians.
template <class Key, bool Real, bool Skips, int K> ph_strip_fn choosing(int op, i64 taps) {
    if (taps > PH_MOST_NARROW_TAPS && (op >= PH_MODE || sizeof(Key) == 1)) return nullptr;
    if constexpr (K == 1 || K == 3) {
        if (op == PH_MEDIAN && taps == 9) return ranked<Key, Real, Skips, PH_MEDIAN, 9, K>;
    } else if constexpr (!Real) {
        if (op == PH_MODE && taps == K * K) return ranked<Key, Real, Skips, PH_MODE, K * K, K>;
        if constexpr (K == 2) {
            if (op == PH_MODE && taps == 8) return ranked<Key, Real, Skips, PH_MODE, 8, K>;
        }
    }
    if constexpr (K == 1) {
        if (op == PH_MEDIAN) return ranked<Key, Real, Skips, PH_MEDIAN, 0, K>;
        if (op == PH_MODE) return ranked<Key, Real, Skips, PH_MODE, 0, K>;
    }
    if constexpr (K == 2 && Skips) {
        if (op < PH_MODE && taps == 4) return extremes<Key, Real, Skips, K, 4>;
    }
    if constexpr (K <= 2) return op < PH_MODE ? extremes<Key, Real, Skips, K> : nullptr;
    return nullptr;
}

template <int K> ph_strip_fn kernel_for(const ph_rule &rule, i64 taps) {
    if (adds(rule)) return skips(rule) ? adding<true, K>(rule, taps) : adding<false, K>(rule, taps);
    return with_order(rule.in_type, [&](auto key, auto real) {
        using Key = decltype(key);
        return skips(rule) ? choosing<Key, real, true, K>(rule.op, taps) : choosing<Key, real, false, K>(rule.op, taps);
    });
}

}  // namespace

ph_strip_fn PH_SPACE::strips(const ph_rule *rule, i64 taps, i64 taps_per_line) {
    if (rule->input_validity == PH_COUNTS || (rule->input_validity && taps_per_line > 1)) return nullptr;
    switch (taps_per_line) {
#ifdef PH_AVX512
        case PH_BAND: return poolhouse_avx2::strips(rule, taps, PH_BAND);
#else
        case PH_BAND: return band_kernel(*rule, taps);
#endif
        case 1: return kernel_for<1>(*rule, taps);
        case 2: return kernel_for<2>(*rule, taps);
        case 3: return kernel_for<3>(*rule, taps);
        case 4: return kernel_for<4>(*rule, taps);
        default: return nullptr;
    }
}
