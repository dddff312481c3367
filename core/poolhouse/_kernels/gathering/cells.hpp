// Chooses C++ types by their codes, and turns cells into keys that put them in order.
#pragma once

#include <cmath>
#include <limits>

#include "../scalars.h"
#include "../vector/simd.hpp"
#include "gathering.h"

namespace {

using i128 = __int128;

inline bool is_unsigned(int type) { return type == PH_U8 || type == PH_U16 || type == PH_U32 || type == PH_U64; }
inline bool adds(const ph_rule &rule) { return rule.op <= PH_MEAN; }
inline bool ranks(const ph_rule &rule) { return rule.op >= PH_MODE; }
inline bool skips(const ph_rule &rule) { return rule.has_nodata || rule.input_validity; }

// Return whether the rule is a mean of 8- or 16-bit integers in their own type, with halves to even and nothing else.
inline bool is_plain_narrow_mean(const ph_rule &rule) {
    const bool is_narrow = rule.in_type == rule.out_type && !ph_is_float(rule.in_type) && ph_size_of(rule.in_type) <= 2;
    const bool is_plain = rule.formula == PH_EVEN && !rule.divisor && !rule.clamps && !rule.counts_padding;
    return rule.op == PH_MEAN && is_narrow && is_plain;
}

// Return choose(T{}), where T is the C++ type with this code.
template <class Choose> INLINE auto with_type(int type, Choose choose) {
    switch (type) {
        case PH_F32: return choose(float{});
        case PH_F64: return choose(double{});
        case PH_F16: return choose(f16{});
        case PH_BF16: return choose(bf16{});
        case PH_I8: return choose(i8{});
        case PH_U8: return choose(u8{});
        case PH_I16: return choose(i16{});
        case PH_U16: return choose(u16{});
        case PH_I32: return choose(i32{});
        case PH_U32: return choose(u32{});
        case PH_I64: return choose(i64{});
        case PH_U64: return choose(u64{});
        default: return choose(i128{});
    }
}

template <class Choose> INLINE auto with_size(int size, Choose choose) {
    return size == 1 ? choose(i8{}) : size == 2 ? choose(i16{}) : size == 4 ? choose(i32{}) : choose(i64{});
}

template <class T> constexpr bool is_whole = std::is_integral_v<T> || same<T, i128>;

// Read a value as an i128 or a double, either of which holds it exactly.
template <class T> INLINE auto widest(const char *from) {
    if constexpr (is_whole<T>) return i128(read<T>(from));
    else if constexpr (sizeof(T) == 2) return double(load_copies<float, T>(from)[0]);
    else return double(read<T>(from));
}

inline double real_at(const char *from, int type) {
    return with_type(type, [&](auto value) { return double(widest<decltype(value)>(from)); });
}

// Keys are signed integers that rise as the values do, or as the values fall for a minimum. K is a key or a vector of
// keys. The two zeros of a float share a key, and every NaN has the highest.
template <class Key, bool Real> struct Order {
    static constexpr Key HIGHEST = std::numeric_limits<Key>::max(), LOWEST = std::numeric_limits<Key>::min();
    Key flip, infinity, nodata, lo, hi, raised, lowered;

    INLINE explicit Order(const ph_rule &rule) {
        const int type = rule.in_type, fraction = type == PH_F64 ? 52 : type == PH_F32 ? 23 : type == PH_F16 ? 10 : 7;
        const bool falls = rule.op == PH_MIN;
        flip = Real ? (falls ? LOWEST : 0) : (is_unsigned(type) ? LOWEST : 0) ^ (falls ? -1 : 0);
        infinity = HIGHEST >> fraction << fraction;
        nodata = key(read<Key>(rule.nodata));
        lo = key(read<Key>(falls ? rule.hi : rule.lo));
        hi = key(read<Key>(falls ? rule.lo : rule.hi));
        raised = key(read<Key>(falls ? rule.lowered : rule.raised));
        lowered = key(read<Key>(falls ? rule.raised : rule.lowered));
        if constexpr (!Real) lo = raised, hi = lowered;  // a detour moves an integer by one, so these clamp alike
    }
    template <class K> INLINE K key(K bits) const {
        bits ^= flip;
        if constexpr (!Real) return bits;
        const K size = bits & HIGHEST;
        return size > infinity ? K(K{} + HIGHEST) : with_sign(size, bits);
    }
    // Return the bits of the result that has this key. It is clamped, unless it is NaN.
    template <class K> INLINE K bits(K key) const {
        if constexpr (!Real) {
            const K kept = key < lo ? K(K{} + lo) : key;
            return (kept > hi ? K(K{} + hi) : kept) ^ flip;
        }
        const K kept = key < lo ? K(K{} + raised) : key > hi ? K(K{} + lowered) : key;
        const K size = kept < 0 ? K(-kept) : kept, sign = (kept ^ flip) & LOWEST;
        return key == HIGHEST ? key : size == 0 ? size : K(size | sign);
    }
    // Return the key with which a tap competes for an extreme. For floats, `best` is LOWEST until a tap was valid.
    template <class K> INLINE K rival(K key, K best, int nan) const {
        if (!Real || nan == PH_PROPAGATES) return key;
        const K loser = K{} + Key(LOWEST + 1), of_nan = nan == PH_SKIPPED ? loser : best == LOWEST ? key : loser;
        return key == HIGHEST ? of_nan : key;
    }
};

// Return choose(Key{}, is_real), where Key is the type of this type's keys.
template <class Choose> INLINE auto with_order(int type, Choose choose) {
    return with_size(ph_size_of(type), [&](auto key) {
        if constexpr (sizeof key > 1) {
            if (ph_is_float(type)) return choose(key, std::true_type{});
        }
        return choose(key, std::false_type{});
    });
}

// Call visit(i, j) for the pairs of places that sort `count` values if put in order (Batcher's merge exchange).
template <class Visit> constexpr void each_exchange(int count, Visit visit) {
    for (int run = 1; run < count; run *= 2)
        for (int gap = run; gap; gap /= 2)
            for (int start = gap % run; start + gap < count; start += 2 * gap)
                for (int i = start; i < start + gap && i + gap < count; i++)
                    if (i / (2 * run) == (i + gap) / (2 * run)) visit(i, i + gap);
}

}  // namespace
