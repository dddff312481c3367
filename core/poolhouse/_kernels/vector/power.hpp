// x ** p on vectors of doubles, good to about 1e-13: enough for any result that is rounded to float32.
#pragma once

#include "simd.hpp"

namespace {

constexpr double LN2 = 0.693147180559945309417, SHIFTER = 0x1.8p52;

INLINE Doubles log_of(Doubles x) {
    using Bits = Vec<u64>;
    Bits exponent = ((Bits)x + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)) >> 52;  // splits at sqrt(2)
    Doubles mantissa = (Doubles)((Bits)x - ((exponent - 1023) << 52));
    Doubles t = (mantissa - 1) / (mantissa + 1), square = t * t, series = splat<Doubles>(1.0 / 17);
    UNROLL for (int odd = 15; odd > 0; odd -= 2) series = series * square + 1.0 / odd;
    return ((Doubles)(exponent + (Bits)splat<Doubles>(SHIFTER)) - (SHIFTER + 1023)) * LN2 + 2 * t * series;
}

INLINE Doubles exp_of(Doubles x) {
    Doubles shifted = x * (1 / LN2) + SHIFTER, rest = x - (shifted - SHIFTER) * LN2;
    double term = 1.0 / 39916800;
    Doubles series = splat<Doubles>(term);
    UNROLL for (int order = 11; order > 0; order--) series = series * rest + (term *= order);
    Doubles result = (Doubles)((Vec<u64>)series + ((Vec<u64>)shifted << 52));
    return x > 709 ? splat<Doubles>(__builtin_inf()) : x < -707 ? Doubles{} : result;
}

__attribute__((noinline)) Doubles any_power(Doubles x, double p) {
    const Doubles infinity = splat<Doubles>(__builtin_inf());
    Doubles result = exp_of(log_of(x) * p);
    result = x < 0x1p-1022 ? Doubles{} : result;
    result = x >= 0 ? result : splat<Doubles>(__builtin_nan(""));
    return (x == infinity) | (x == -infinity) ? infinity : result;
}

// `whole` is p if that is a small integer, else 0.
INLINE Doubles power(Doubles x, double p, u32 whole) {
    if (!whole) return any_power(x, p);
    Doubles result = whole & 1 ? x : splat<Doubles>(1);
    while (whole >>= 1) {
        x *= x;
        if (whole & 1) result *= x;
    }
    return result;
}

}  // namespace
