// Computes x ** p on vectors of doubles to about 3e-10, which is enough for any result that is rounded to float32.
#pragma once

#include "simd.hpp"

namespace {

constexpr double LN2 = 0.693147180559945309417, SHIFTER = 0x1.8p52;

// The terms of each series are grouped in pairs, as latency and not arithmetic limits their speed.
INLINE Doubles log_of(Doubles x) {
    using Bits = Vec<u64>;
    const Bits exponent = ((Bits)x + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)) >> 52;  // splits at sqrt(2)
    const Doubles mantissa = (Doubles)((Bits)x - ((exponent - 1023) << 52));
    const Doubles t = (mantissa - 1) / (mantissa + 1), t2 = t * t, t4 = t2 * t2;
    const Doubles series =
        (2 + t2 * (2.0 / 3)) + t4 * (2.0 / 5 + t2 * (2.0 / 7)) + t4 * t4 * (2.0 / 9 + t2 * (2.0 / 11));
    return ((Doubles)(exponent + (Bits)splat<Doubles>(SHIFTER)) - (SHIFTER + 1023)) * LN2 + t * series;
}

INLINE Doubles exp_of(Doubles x) {
    const Doubles shifted = x * (1 / LN2) + SHIFTER, r = x - (shifted - SHIFTER) * LN2, r2 = r * r, r4 = r2 * r2;
    const Doubles low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
    const Doubles high = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)) + r4 * (1.0 / 40320);
    return (Doubles)((Vec<u64>)(low + r4 * high) + ((Vec<u64>)shifted << 52));
}

__attribute__((noinline)) Doubles any_power(Doubles x, double p) {
    const Doubles infinity = splat<Doubles>(__builtin_inf()), exponent = log_of(x) * p, usual = exp_of(exponent);
    const auto vanishes = (exponent < -707) | (x < 0x1p-1022),
               overflows = (exponent > 709) | (x == infinity) | (x == -infinity);
    const Doubles unusual = (overflows & ((x > 0) | (x == -infinity))) ? infinity
                            : x >= 0                                   ? Doubles{}
                                                                       : splat<Doubles>(__builtin_nan(""));
    return (vanishes | overflows | (x != x)) ? unusual : usual;
}

// `whole` is p if that is a small integer, else 0.
INLINE Doubles power(Doubles x, double p, u32 whole) {
    if (!whole) return p == 0.5 ? square_root(x) : any_power(x, p);  // the two differ on -inf
    Doubles result = whole & 1 ? x : splat<Doubles>(1);
    while (whole >>= 1) {
        x *= x;
        if (whole & 1) result *= x;
    }
    return result;
}

}  // namespace
