// The vector layer is the compiler's vector types, and the few operations that each instruction set spells its own way.
// Everything is in an unnamed namespace, so the linker never swaps one set's code for another's.
#pragma once

#include <cassert>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "../abi.h"

#ifdef PH_SANITIZE  // instrumenting every inlined copy takes many minutes
#define LAMBDA
#else
#define LAMBDA __attribute__((always_inline))
#endif
#define INLINE inline LAMBDA
// TUNED code is inlined, except in the baseline: few CPUs run that, and inlining takes most of a build's time.
#if defined(PH_AVX512) || defined(PH_AVX2) || defined(PH_NEON)
#define PH_TUNED
#define TUNED INLINE
#else
#define TUNED __attribute__((noinline))
#endif
#define UNROLL _Pragma("GCC unroll 16")

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(PH_NEON)
#include <arm_neon.h>
#endif

namespace {

#if defined(PH_AVX512)
constexpr int BYTES = 64;
#elif defined(PH_AVX2)
constexpr int BYTES = 32;
#else
constexpr int BYTES = 16;
#endif

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

template <class A, class B> constexpr bool same = std::is_same_v<A, B>;
template <class T> constexpr bool is_real = !std::is_integral_v<T>;
template <class T> constexpr int LANES = BYTES / sizeof(T);

template <class T, int N> struct VectorOf { typedef T type __attribute__((vector_size(N * sizeof(T)))); };
template <class T, int N = LANES<T>> using Vec = typename VectorOf<T, N>::type;
template <class V> using Lane = std::decay_t<decltype(V{}[0])>;
template <class V> constexpr int COUNT = sizeof(V) / sizeof(Lane<V>);
template <int Size> using Int =
    std::conditional_t<Size == 1, i8, std::conditional_t<Size == 2, i16, std::conditional_t<Size == 4, i32, i64>>>;

using Floats = Vec<float>;
using Doubles = Vec<double>;
using Ints = Vec<i32>;
using Block = Vec<u8, 16>;

struct Range {
    i64 start, end;
    i64 size() const { return end - start; }
};

// Divide and round up. `b` is positive, and `a` is above -b.
inline i64 divided_up(i64 a, i64 b) { return (a + b - 1) / b; }

template <class T> INLINE T read(const void *from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T> INLINE void write(void *to, T value) { std::memcpy(to, &value, sizeof value); }

// Write the first `bytes` of a vector, which are fewer than all, as two overlapping moves.
template <class V, int Size = sizeof(V) / 2> INLINE void write_some(char *to, const V &value, i64 bytes) {
#ifdef PH_AVX512
    if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_epi8(to, (1ull << bytes) - 1, (__m512i)value);
#endif
    if (bytes >= Size) {
        std::memcpy(to, &value, Size);
        const i64 rest = bytes & (Size - 1);
        if (rest) std::memcpy(to + rest, reinterpret_cast<const char *>(&value) + rest, Size);
    } else if constexpr (Size > 1) {
        write_some<V, Size / 2>(to, value, bytes);
    }
}

// This is `write_some` without inlining, for loops where that would only cost compile time.
template <class V> __attribute__((noinline)) void write_some_apart(char *to, V value, i64 bytes) {
    write_some(to, value, bytes);
}

template <int Bytes> INLINE void prefetch(const char *from) {
    UNROLL for (int line = 0; line < Bytes; line += 64) __builtin_prefetch(from + line);
}

template <class V, class T> INLINE V splat(T value) { return static_cast<Lane<V>>(value) - V{}; }

template <class Rule, class V, size_t... I> INLINE V shuffle_by(V a, V b, std::index_sequence<I...>) {
    constexpr int n = COUNT<V>, block = 16 / sizeof(Lane<V>);
#ifdef __clang__
    return __builtin_shufflevector(a, b, Rule::at(I, n, block)...);
#else
    return __builtin_shuffle(a, b, Vec<Int<sizeof(Lane<V>)>, n>{Rule::at(I, n, block)...});
#endif
}

// Lane i of the result is lane Rule::at(i, lanes, lanes per 16 bytes) of a followed by b.
template <class Rule, class V> INLINE V shuffle(V a, V b) {
    return shuffle_by<Rule>(a, b, std::make_index_sequence<COUNT<V>>{});
}

// Interleave the low or high halves of each 16-byte block.
template <int High> struct Zip {
    static constexpr int at(int i, int n, int block) {
        return i / block * block + High * block / 2 + i % block / 2 + i % 2 * n;
    }
};

// Pick the even or odd lanes of each 16-byte block: a's, then b's. `in_order` joins the blocks' results.
template <int Odd> struct Unzip {
    static constexpr int at(int i, int n, int block) {
        if (BYTES == 64) block = n;
        return i / block * block + i * 2 % block + Odd + (i % block >= block / 2) * n;
    }
};

// Pick the first or second 16-byte block of a, then that of b.
template <int High> struct Blocks {
    static constexpr int at(int i, int n, int block) { return i % block + High * block + i / block * n; }
};

// Pick the lanes from First on.
template <int First> struct From {
    static constexpr int at(int i, int, int) { return i + First; }
};

}  // namespace

#if defined(PH_AVX512)
#include "simd_avx512.hpp"
#elif defined(PH_AVX2)
#include "simd_avx2.hpp"
#else
#include "simd_128.hpp"
#endif

namespace {

// Load one vector of To from as many values of From.
template <class To, class From> INLINE Vec<To> load(const char *from) {
    if constexpr (same<To, From>) {
        return read<Vec<To>>(from);
    } else if constexpr (same<To, float> && same<From, f16>) {
        return load_halves(from);
    } else if constexpr (same<To, float> && same<From, bf16>) {
        return (Floats)((Vec<u32>)widen<i32, u16>(from) << 16);
    } else if constexpr (same<To, float>) {
        return __builtin_convertvector(load<i32, From>(from), Floats);
    } else if constexpr (same<To, double> && sizeof(From) == 4) {
        return doubles_of(read<Vec<From, LANES<double>>>(from));
    } else if constexpr (same<To, double>) {
        char padded[BYTES] = {};
        std::memcpy(padded, from, LANES<double> * sizeof(From));
        Floats narrow = load<float, From>(padded);
        return doubles_of(read<Vec<float, LANES<double>>>(&narrow));
    } else {
        return widen<To, From>(from);
    }
}

// Negate the lanes of `size` in which `sign` is negative. Where `sign` is 0, `size` must be 0 too.
template <class V> INLINE V with_sign(V size, V sign) {
#ifdef PH_AVX2
    if constexpr (same<V, Ints>) return (V)_mm256_sign_epi32((__m256i)size, (__m256i)sign);
#endif
    return sign < 0 ? V(-size) : size;
}

template <class T, class Signed = Int<2 * sizeof(T)>> using TwiceAsWide =
    std::conditional_t<std::is_signed_v<T>, Signed, std::make_unsigned_t<Signed>>;

// Add each even lane to the odd one after it, in lanes of twice the size.
template <class V> INLINE Vec<TwiceAsWide<Lane<V>>> sums_of_pairs(V v) {
    using Narrow = Lane<V>;
    using Pairs = Vec<TwiceAsWide<Narrow>>;
    constexpr int BITS = 8 * sizeof(Narrow);
#ifdef PH_AVX2
    if constexpr (same<Narrow, u8>) return (Pairs)_mm256_maddubs_epi16((__m256i)v, _mm256_set1_epi8(1));
    if constexpr (same<Narrow, i8>) return (Pairs)_mm256_maddubs_epi16(_mm256_set1_epi8(1), (__m256i)v);
    if constexpr (same<Narrow, i16>) return (Pairs)_mm256_madd_epi16((__m256i)v, _mm256_set1_epi16(1));
    if constexpr (same<Narrow, u16>) return (Pairs)sums_of_pairs((Vec<i16>)(v ^ 0x8000)) + 0x10000;
#endif
    if constexpr (std::is_signed_v<Narrow>) return ((Pairs)v >> BITS) + ((Pairs)v << BITS >> BITS);
    else return ((Pairs)v >> BITS) + ((Pairs)v & ((1 << BITS) - 1));
}

// Round each float to the bits of a bfloat16.
INLINE Ints brain_bits(Floats v) {
    Ints bits = (Ints)v;
    return v == v ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : splat<Ints>(0x7FC0);
}

// Load one value into every lane.
template <class To, class From> INLINE Vec<To> load_copies(const char *from) {
    using Bits = Int<sizeof(From)>;
    const auto copies = splat<Vec<Bits>>(read<Bits>(from));
    return load<To, From>(reinterpret_cast<const char *>(&copies));
}

// Load a vector as `load` does, but read nothing at or after `limit`.
template <class To, class From> __attribute__((noinline)) Vec<To> load_before(const char *from, const char *limit) {
    if (limit - from >= BYTES) return load<To, From>(from);
    char padded[BYTES] = {};
    if (from < limit) std::memcpy(padded, from, limit - from < BYTES ? limit - from : BYTES);
    return load<To, From>(padded);
}

// Transpose each square of 16 bytes a side, in as many lines as it is wide, by interleaving log2(side) times.
template <class V, int SIDE = 16 / sizeof(Lane<V>), template <int> class Zipped = Zip>
INLINE void transpose_in_blocks(V *line) {
    V mixed[SIDE];
    UNROLL for (int round = 1; round < SIDE; round *= 2) {
        UNROLL for (int i = 0; i < SIDE / 2; i++) {
            mixed[2 * i] = shuffle<Zipped<0>>(line[i], line[i + SIDE / 2]);
            mixed[2 * i + 1] = shuffle<Zipped<1>>(line[i], line[i + SIDE / 2]);
        }
        UNROLL for (int i = 0; i < SIDE; i++) line[i] = mixed[i];
    }
}

template <class V, size_t... I> INLINE V numbered(std::index_sequence<I...>) { return V{I...}; }
template <class V> INLINE V lane_numbers() { return numbered<V>(std::make_index_sequence<COUNT<V>>{}); }

// Return a mask of the first `count` lanes.
template <class Bits> INLINE Bits first_lanes(i64 count) {
    return lane_numbers<Bits>() < splat<Bits>(count < 0 ? 0 : count < COUNT<Bits> ? count : COUNT<Bits>);
}

// Return how many values come before the first that is aligned to `Bytes`. A load that straddles two cache lines costs
// as much as two, and NumPy does not align its arrays to them.
template <int Bytes, class T> INLINE i64 unaligned(const char *from) {
    return -reinterpret_cast<uintptr_t>(from) % Bytes / sizeof(T);
}

// Return whether a comparison holds in some lane.
template <class V> INLINE bool any(V holds) {
#if defined(PH_AVX512)
    return _mm512_test_epi64_mask((__m512i)holds, (__m512i)holds);
#elif defined(PH_AVX2)
    return _mm256_movemask_epi8((__m256i)holds);
#else
    return ((Vec<i64>)holds)[0] | ((Vec<i64>)holds)[1];
#endif
}

// Have a vector loaded here, and once. Otherwise the compiler may move the load, or repeat it for each use.
template <class V> INLINE V held(V loaded) {
#ifdef PH_AVX2
    asm volatile("" : "+x"(loaded));
#endif
    return loaded;
}

// Clamp each lane, and leave NaN as it is.
template <class V> INLINE V clamped(V value, V lo, V hi) { return lesser(hi, greater(lo, value)); }

// Call visit(src, dst) for every point of the grid's two outer loops.
template <class Visit> INLINE void each_row(const ph_grid &grid, Visit visit) {
    const i64 planes = grid.n[0], rows = grid.n[1], src_step = grid.src_step[1], dst_step = grid.dst_step[1];
    for (i64 plane = 0; plane < planes; plane++) {
        const char *src = grid.src + plane * grid.src_step[0];
        char *dst = grid.dst + plane * grid.dst_step[0];
        for (i64 row = rows; row; row--, src += src_step, dst += dst_step) visit(src, dst);
    }
}

// Call visit(src, dst) for every point of the grid.
template <class Visit> INLINE void each_point(const ph_grid &grid, Visit visit) {
    const i64 points = grid.n[2], src_step = grid.src_step[2], dst_step = grid.dst_step[2];
    each_row(grid, [&](const char *src, char *dst) LAMBDA {
        for (i64 point = points; point; point--, src += src_step, dst += dst_step) visit(src, dst);
    });
}

// Call visit() `count` times, a stretch at a time.
template <class Visit> INLINE void repeat(ph_pace *pace, i64 count, Visit visit) {
    while (count > 0) {
        i64 stretch = count < PH_STRETCH ? count : i64(PH_STRETCH);
        count -= stretch;
        ph_spend(pace, stretch);
        do visit();
        while (--stretch);
    }
}

// Call visit(i) every `step` lanes; the last call overlaps the one before it. `lanes` must be at least `step`.
template <class Visit> INLINE void each_vector(i64 lanes, i64 step, Visit visit) {
    const i64 last = lanes - step;
    for (i64 next = 0; next < lanes; next += step) visit(next < last ? next : last);
}

}  // namespace
