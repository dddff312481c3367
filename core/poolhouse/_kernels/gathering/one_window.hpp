// Reduces one window at a time, of any size, type and rule. It takes the borders, and whatever no strip kernel does.
#pragma once

#include <algorithm>

#include "../summing/order.hpp"
#include "cells.hpp"

namespace {

struct Loop {
    i64 count, step[2];
    int axis;
};

// Nested loops, outermost first, that move the first two of these pointers.
struct LoopNest {
    char *at[PH_ARRAYS];
    int depth;
    Loop loops[PH_MOST_AXES + 1];
};

// The taps of one window that lie on the input, as loops in the order of the axes.
struct OneWindow : LoopNest {
    i64 taps, padding;
    i64 columns;  // the innermost loop's count if each of its places has a sum of its own, and else 1
    Range every_place() const { return {0, loops[depth - 1].count}; }
};

// Call visit(cell, validity) at the start of each pass of the loops from `depth` on, in row-major order.
template <class Visit> INLINE void each_start(const LoopNest &nest, int depth, Visit visit) {
    i64 done[PH_MOST_AXES];
    std::fill_n(done, depth, 0);
    const char *cell = nest.at[0], *validity = nest.at[1];
    for (int level = 0; level >= 0;) {
        visit(cell, validity);
        for (level = depth - 1; level >= 0; level--) {
            const Loop &loop = nest.loops[level];
            const i64 move = ++done[level] < loop.count ? 1 : 1 - loop.count;
            cell += move * loop.step[0], validity += move * loop.step[1];
            if (move == 1) break;
            done[level] = 0;
        }
    }
}

// Call take(cell, i) for each tap that is not masked and lies at the i-th of these places of the innermost loop.
// `take` says whether the cell was valid. Return the count of valid cells.
template <class Take>
INLINE i64 each_tap(const ph_rule &rule, const OneWindow &window, Range places, ph_pace *pace, Take take) {
    if (!window.taps) return 0;
    const Loop inner = window.loops[window.depth - 1];
    const int kind = rule.input_validity;
    i64 valid = 0;
    each_start(window, window.depth - 1, [&](const char *cell, const char *validity) LAMBDA {
        i64 i = 0;
        cell += places.start * inner.step[0], validity += places.start * inner.step[1];
        repeat(pace, places.size(), [&]() LAMBDA {
            i64 weight = 1;
            if (__builtin_expect(kind != PH_NOTHING, 0)) weight = kind == PH_MASK ? !*validity : read<i64>(validity);
            if (weight && take(cell, i)) valid += weight;
            cell += inner.step[0], validity += inner.step[1], i++;
        });
    });
    return valid;
}

// Convert any value to any type. An integer type takes the nearest value that it has, and 0 for NaN.
template <class Out, class Value> INLINE Out stored_as(Value value) {
    if constexpr (same<Out, f16> || same<Out, bf16>) {
        return {value != value ? u16(0x7FFF) : ph_narrowed(value, same<Out, f16> ? PH_F16 : PH_BF16)};
    } else if constexpr (!is_whole<Out> || same<Out, i128>) {
        return Out(value);
    } else {
        const i128 whole = is_whole<Value> ? i128(value) : ph_saturated(std::rint(double(value)));
        return Out(std::clamp<i128>(whole, std::numeric_limits<Out>::min(), std::numeric_limits<Out>::max()));
    }
}

// Store the result of enough valid cells. If it must take the detour, is_below(fill) says on which side.
template <class Value, class Side> INLINE void put(char *to, const ph_rule &rule, Value value, Side is_below) {
    const ph_detour &detour = rule.detour;
    with_type(rule.out_type, [&](auto out) LAMBDA {
        using Out = decltype(out);
        out = stored_as<Out>(value);
        bool is_near;
        if constexpr (is_whole<Out>) is_near = out == read<Out>(rule.fill);
        else is_near = (detour.first <= double(value)) & (double(value) <= detour.last);
        if (__builtin_expect(is_near & detour.is_taken, 0))
            out = read<Out>(is_below(widest<Out>(rule.fill)) ? detour.below : detour.above);
        write(to, out);
    });
}

template <class Value> void put(char *to, const ph_rule &rule, Value value) {
    put(to, rule, value, [&](auto fill) { return value < fill; });
}

inline void convert(char *to, const ph_rule &rule, const char *from) {
    with_type(rule.in_type, [&](auto in) { put(to, rule, widest<decltype(in)>(from)); });
}

inline void put_count(char *to, const ph_rule &rule, i64 valid) {
    if (rule.output_validity == PH_MASK) *to = valid < rule.min_valid;
    if (rule.output_validity == PH_COUNTS) write(to, valid);
}

// Store the window's validity, and return whether it has a result. If it has none, store the fill.
inline bool is_enough(const ph_rule &rule, const OneWindow &window, i64 valid) {
    put_count(window.at[PH_OUTPUT_VALIDITY], rule, valid);
    if (valid < rule.min_valid) std::memcpy(window.at[PH_OUTPUT], rule.fill, ph_size_of(rule.out_type));
    return valid >= rule.min_valid;
}

inline void put_total(char *to, const ph_rule &rule, double total, i64 divisor) {
    const double y = total / divisor;
    if (!rule.clamps) return put(to, rule, y);
    put(to, rule, std::clamp(y, real_at(rule.lo, rule.out_type), real_at(rule.hi, rule.out_type)));
}

inline void put_total(char *to, const ph_rule &rule, float total, i64 divisor) {
    put_total(to, rule, double(total / float(divisor)), 1);
}

inline void put_total(char *to, const ph_rule &rule, i128 total, i64 divisor) {
    if (ph_is_float(rule.out_type)) return put_total(to, rule, double(total), divisor);
    i128 result = total;
    if (rule.wraps) result = is_unsigned(rule.out_type) ? i128(u64(total)) : i128(i64(total));
    if (rule.op == PH_MEAN) {
        ph_finishing how{};
        ph_finish call{};
        how.formula = rule.formula, how.above = how.below = 1;
        call.how = &how, call.divisor = divisor;
        result = ph_integer_result(&call, total);
    }
    if (rule.clamps)
        result = std::clamp(result, ph_read_integer(rule.lo, rule.out_type), ph_read_integer(rule.hi, rule.out_type));
    put(to, rule, result, [&](i128 fill) { return total < fill * divisor; });
}

template <class In, class Acc> void sum_of(const ph_rule &rule, const OneWindow &window, char *, ph_pace *pace) {
    constexpr i64 COLUMNS_AT_ONCE = 2048;
    const auto value_at = [](const char *cell) LAMBDA {
        if constexpr (is_whole<In>) return read<In>(cell);
        else return Acc(widest<In>(cell));
    };
    auto nodata = value_at(rule.nodata);
    const bool skips_nan = rule.has_nodata && nodata != nodata, skips_equal = rule.has_nodata && !skips_nan;
    // Where no number is skipped, a rare one stands in for nodata. One comparison then passes nearly every cell.
    if (!skips_equal) nodata = decltype(nodata)(INT64_MAX - 2);
    const auto add = [=](const char *cell, Acc &sum) LAMBDA {
        const auto x = value_at(cell);
        if (__builtin_expect(!(x < nodata || x > nodata), 0) && (x != x ? skips_nan : skips_equal)) return false;
        sum += x;
        return true;
    };
    Acc total = 0;
    i64 valid = 0;
    if (!is_whole<In> && rule.interleaves) {
        InterleavedSum<std::conditional_t<same<In, double>, double, float>, Acc> sum;
        valid = each_tap(rule, window, window.every_place(), pace, [&](auto cell, i64) LAMBDA {
            Acc value = 0;  // a missing cell keeps its place
            const bool is_valid = add(cell, value);
            return sum.add(value), is_valid;
        });
        total = sum.result();
    } else if (is_whole<Acc> || window.columns == 1) {
        const Range all = window.every_place();
        valid = each_tap(rule, window, all, pace, [&](auto cell, i64) LAMBDA { return add(cell, total); });
    } else {
        for (i64 start = 0; start < window.columns; start += COLUMNS_AT_ONCE) {
            const Range some{start, std::min(start + COLUMNS_AT_ONCE, window.columns)};
            Acc sums[COLUMNS_AT_ONCE];
            std::fill_n(sums, some.size(), 0);
            valid += each_tap(rule, window, some, pace, [&](auto cell, i64 i) LAMBDA { return add(cell, sums[i]); });
            for (i64 i = 0; i < some.size(); i++) total += sums[i];
        }
    }
    const i64 divisor = rule.op == PH_SUM ? 1 : rule.divisor ? rule.divisor : valid + window.padding;
    if (!window.taps) valid = 1;  // it holds only padding, which is not missing
    if (is_enough(rule, window, valid)) put_total(window.at[PH_OUTPUT], rule, total, divisor);
}

template <class Key> Key most_common(const Key *sorted, i64 count, ph_pace *pace) {
    Key best = sorted[0];
    for (i64 i = 1, run = 1, longest = 1; i < count; i++) {
        ph_spend(pace, 1);
        run = sorted[i] == sorted[i - 1] ? run + 1 : 1;
        if (run > longest) longest = run, best = sorted[i];
    }
    return best;
}

// Store the window's extreme, mode or median. The last two sort its keys in `room`.
template <class Key, bool Real>
void choice_of(const ph_rule &rule, const OneWindow &window, char *room, ph_pace *pace) {
    const Order<Key, Real> order(rule);
    const bool has_nodata = rule.has_nodata, keeps = ranks(rule);
    const int nan = rule.nan;
    Key *const keys = reinterpret_cast<Key *>(room), *end = keys, best = order.LOWEST;
    const i64 valid = each_tap(rule, window, window.every_place(), pace, [&](const char *cell, i64) LAMBDA {
        const Key key = order.key(read<Key>(cell));
        if (has_nodata && key == order.nodata) return false;
        best = std::max(best, order.rival(key, best, nan));
        if (keeps) *end++ = key;
        return true;
    });
    if (!is_enough(rule, window, valid)) return;
    if (keeps && !(Real && best == order.HIGHEST)) {
        const auto before = [pace](Key a, Key b) { return ph_spend(pace, 1), a < b; };
        Key *const middle = keys + (end - keys - 1) / 2;
        rule.op == PH_MODE ? std::sort(keys, end, before) : std::nth_element(keys, middle, end, before);
        best = rule.op == PH_MODE ? most_common(keys, end - keys, pace) : *middle;
    }
    const Key bits = order.bits(best);
    if (rule.out_type == rule.in_type) return write(window.at[PH_OUTPUT], bits);
    convert(window.at[PH_OUTPUT], rule, reinterpret_cast<const char *>(&bits));
}

using WindowKernel = void (*)(const ph_rule &, const OneWindow &, char *room, ph_pace *);

inline WindowKernel window_kernel(const ph_rule &rule) {
    if (!adds(rule))
        return with_order(rule.in_type, [](auto key, auto real) { return &choice_of<decltype(key), real>; });
    return with_type(rule.in_type, [&](auto in) {
        using In = decltype(in);
        using Other = std::conditional_t<is_whole<In>, i128, float>;
        return rule.acc_type == PH_F64 ? &sum_of<In, double> : &sum_of<In, Other>;
    });
}

}  // namespace
