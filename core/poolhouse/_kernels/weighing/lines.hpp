// The vector loops of a weighted sum. Each works on lines of float64, and may run on to the next multiple of UNIT.
#pragma once

#include "shares.hpp"

namespace {

constexpr int ROWS = LANES<double>, UNIT = 4 * ROWS;
constexpr int LINE = 512, PITCH = LINE + 2 * UNIT + 8;  // the values of a line, and the room for one
constexpr int MOST_LINES = 4;

using Line = double[PITCH];
using Longs = Vec<i64>;

// Load two vectors of float64 from as many values of T.
template <class T> INLINE void load_pair(const char *from, Doubles *to) {
    if constexpr (same<T, double> || same<T, float> || same<T, i32>) {
        to[0] = load<double, T>(from), to[1] = load<double, T>(from + ROWS * sizeof(T));
    } else {
        using Middle = std::conditional_t<is_whole<T>, i32, float>;
        const Vec<Middle> both = load<Middle, T>(from);
        UNROLL for (int half = 0; half < 2; half++) to[half] =
            doubles_of(read<Vec<Middle, ROWS>>(reinterpret_cast<const char *>(&both) + half * BYTES / 2));
    }
}

template <class T> constexpr bool is_loaded = !same<T, u32> && !same<T, i64> && !same<T, u64> && !same<T, i128>;

// Return choose(T{}) for a type that `load_pair` takes, and for any other type choose(double{}).
template <class Choose> auto with_loaded_type(int type, Choose choose) {
    return with_type(type, [&](auto value) {
        return choose(std::conditional_t<is_loaded<decltype(value)>, decltype(value), double>{});
    });
}

// Convert `count` values that lie `step` bytes apart.
template <class T> void widen_line(double *to, const char *from, i64 count, i64 step, const char *limit) {
    i64 at = 0;
    if (!step) {
        const Doubles copies = splat<Doubles>(double(widest<T>(from)));
        for (; at < count; at += ROWS) write(to + at, copies);
    }
    if constexpr (is_loaded<T>) {
        const i64 end = step == sizeof(T) ? std::min<i64>(count, (limit - from) / step - 2 * ROWS) : 0;
        for (Doubles pair[2]; at < end; at += 2 * ROWS)
            load_pair<T>(from + at * sizeof(T), pair), write(to + at, pair[0]), write(to + at + ROWS, pair[1]);
    }
    for (; at < count; at++) {
        if constexpr (is_whole<T>) to[at] = read<T>(from + at * step);
        else to[at] = widest<T>(from + at * step);
    }
}

// Some rows of one block row, which are added in this order.
struct Batch {
    int count;
    bool continues;  // whether the totals hold earlier rows
    i64 ahead;       // the bytes from a cell to one that is worth prefetching
    const char *cells[MOST_LINES];
    const double *weights[MOST_LINES];
    double shares[MOST_LINES];
};

// The sums of a line's values, weights and valid cells. The last two are kept only where they can vary.
struct Sums {
    double *values, *weights, *counts;
};

// Return an address that may lie outside the array.
INLINE const char *further(const char *from, i64 bytes) {
    return reinterpret_cast<const char *>(reinterpret_cast<uintptr_t>(from) + bytes);
}

template <class T> void add_lines(const Batch &batch, Sums to, i64 count, const ph_rule &) {
    const int lines = batch.count;
    for (i64 at = 0; at < count; at += UNIT) {
        Doubles total[4] = {}, x[4];
        if (batch.continues) UNROLL for (int i = 0; i < 4; i++) total[i] = read<Doubles>(to.values + at + i * ROWS);
        for (int line = 0; line < lines; line++) {
            const char *const from = batch.cells[line] + at * sizeof(T);
            const Doubles share = splat<Doubles>(batch.shares[line]);
            prefetch<UNIT * sizeof(T)>(further(from, batch.ahead));
            load_pair<T>(from, x), load_pair<T>(from + 2 * ROWS * sizeof(T), x + 2);
            UNROLL for (int i = 0; i < 4; i++) total[i] += share * x[i];
        }
        UNROLL for (int i = 0; i < 4; i++) write(to.values + at + i * ROWS, total[i]);
    }
}

// A cell that has no weight is skipped, so it may hold NaN.
template <class T> void add_weighed_lines(const Batch &batch, Sums to, i64 count, const ph_rule &rule) {
    const double stated = rule.has_nodata ? real_at(rule.nodata, rule.in_type) : NAN;
    const Doubles nodata = splat<Doubles>(stated), zero{};
    const Longs keeps_nan = splat<Longs>(rule.has_nodata && stated != stated ? 0 : -1);
    const int lines = batch.count;
    for (i64 at = 0; at < count; at += 2 * ROWS) {
        Doubles total[2] = {}, weight[2] = {}, x[2];
        Longs valid[2] = {};
        if (batch.continues) UNROLL for (int i = 0; i < 2; i++) {
                total[i] = read<Doubles>(to.values + at + i * ROWS);
                weight[i] = read<Doubles>(to.weights + at + i * ROWS);
            }
        for (int line = 0; line < lines; line++) {
            const Doubles share = splat<Doubles>(batch.shares[line]);
            const char *const from = batch.cells[line] + at * sizeof(T);
            __builtin_prefetch(further(from, batch.ahead));
            load_pair<T>(from, x);
            UNROLL for (int i = 0; i < 2; i++) {
                const Doubles w = share * read<Doubles>(batch.weights[line] + at + i * ROWS);
                Longs counts = (w > zero) & (x[i] != nodata);
                if constexpr (!is_whole<T>) counts &= keeps_nan | (x[i] == x[i]);
                total[i] += (Doubles)((Longs)(w * x[i]) & counts), weight[i] += (Doubles)((Longs)w & counts);
                valid[i] -= counts;
            }
        }
        UNROLL for (int i = 0; i < 2; i++) {
            write(to.values + at + i * ROWS, total[i]), write(to.weights + at + i * ROWS, weight[i]);
            if (!to.counts) continue;
            const Doubles more = (Doubles)(valid[i] | (Longs)splat<Doubles>(0x1p52)) - 0x1p52;
            write(to.counts + at + i * ROWS,
                  more + (batch.continues ? read<Doubles>(to.counts + at + i * ROWS) : zero));
        }
    }
}

// Transpose squares of ROWS values a side, until each of `count` places is done. Steps are in values.
template <int FromRow, int FromSquare, int ToRow, int ToSquare>
INLINE void transpose_squares(const double *from, double *to, i64 count) {
    for (i64 at = 0; at < count; at += ROWS, from += FromSquare, to += ToSquare) {
        UNROLL for (int column = 0; column < ROWS; column += 2) {
            const char *const corner = reinterpret_cast<const char *>(from + column);
            const Doubles even = read_blocks<Doubles>(corner, 16 * FromRow);
            const Doubles odd = read_blocks<Doubles>(corner + 8 * FromRow, 16 * FromRow);
            write(to + column * ToRow, shuffle<Zip<0>>(even, odd));
            write(to + (column + 1) * ToRow, shuffle<Zip<1>>(even, odd));
        }
    }
}

// Give each place of ROWS lines a vector, with a lane for each line.
inline void to_lanes(const Line *lines, Doubles *places, i64 count) {
    transpose_squares<PITCH, ROWS, ROWS, ROWS * ROWS>(*lines, reinterpret_cast<double *>(places), count);
}

inline void to_lines(const Doubles *places, Line *lines, i64 count) {
    transpose_squares<ROWS, ROWS * ROWS, PITCH, ROWS>(reinterpret_cast<const double *>(places), *lines, count);
}

// A Cover along the lane axis, in the form that `add_across` reads.
struct Span {
    i64 first, count;
    double head, tail, length;
};

// The sums along some neighbouring blocks.
struct Across {
    const Span *spans;
    i64 outputs, channels;
    i64 first;  // the cell that the first vector belongs to
    double parts;
    bool continues;  // whether the results hold the sums of earlier cells
    bool divides;    // whether each is divided by the span's length times `depths`
    Doubles depths;
};

// Add up each block's columns. Channels is their number, or 0 for any. A count takes each cell whole.
template <int Channels, bool Counts> void add_across(const Across &job, const Doubles *columns, Doubles *to) {
    constexpr int AT_ONCE = Channels ? Channels : 1;
    const i64 channels = Channels ? Channels : job.channels, first = job.first;
    const Doubles parts = splat<Doubles>(Counts ? 1 : job.parts), depths = job.depths;
    const bool continues = job.continues, divides = job.divides;
    for (const Span *span = job.spans, *end = span + job.outputs; span < end; span++) {
        const Doubles head = splat<Doubles>(Counts ? 1 : span->head), tail = splat<Doubles>(Counts ? 1 : span->tail);
        for (i64 channel = 0; channel < channels; channel += AT_ONCE, to += AT_ONCE) {
            const Doubles *column = columns + (span->first - first) * channels + channel;
            const Doubles *const last = column + (span->count - 1) * channels;
            Doubles total[AT_ONCE];
            UNROLL for (int i = 0; i < AT_ONCE; i++) total[i] = head * column[i];
            if (continues) UNROLL for (int i = 0; i < AT_ONCE; i++) total[i] += to[i];
            while ((column += channels) < last) UNROLL for (int i = 0; i < AT_ONCE; i++) total[i] += parts * column[i];
            if (column == last) UNROLL for (int i = 0; i < AT_ONCE; i++) total[i] += tail * column[i];
            if (divides) UNROLL for (int i = 0; i < AT_ONCE; i++) total[i] /= depths * span->length;
            UNROLL for (int i = 0; i < AT_ONCE; i++) to[i] = total[i];
        }
    }
}

// Round two vectors to integers of type T, as `stored_as` does, and return their low 32 bits.
template <class T> INLINE Ints nearest_integers(const double *from) {
    const Doubles lo = splat<Doubles>(std::numeric_limits<T>::min()),
                  hi = splat<Doubles>(std::numeric_limits<T>::max());
    Ints bits[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const Doubles x = read<Doubles>(from + i * ROWS);
        bits[i] = (Ints)(clamped((Doubles)((Longs)x & (x == x)), lo, hi) + 0x1.8p52);
    }
    return in_order(shuffle<Unzip<0>>(bits[0], bits[1]));
}

// Convert a line to the type T. It may run on to the end of a vector of T.
template <class T> void narrow_line(char *to, const double *from, i64 count) {
    if constexpr (is_whole<T> && sizeof(T) <= 4) {
        for (i64 at = 0; at < count; at += LANES<T>, to += BYTES) {
            const auto part = [&](int i) LAMBDA { return nearest_integers<T>(from + at + 2 * i * ROWS); };
            if constexpr (sizeof(T) == 4) write(to, part(0));
            else if constexpr (sizeof(T) == 2) write(to, low_halves(part(0), part(1)));
            else write(to, low_bytes(part(0), part(1), part(2), part(3)));
        }
    } else if constexpr (same<T, float>) {
        for (i64 at = 0; at < count; at += ROWS)
            write(to + at * sizeof(T), __builtin_convertvector(read<Doubles>(from + at), Vec<T, ROWS>));
    } else {
        for (i64 at = 0; at < count; at++) write(to + at * sizeof(T), stored_as<T>(from[at]));
    }
}

}  // namespace
