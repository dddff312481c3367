// Chooses a reducer's loops. Unrolled ones cost compile time and code size, so only common work has them,
// and only in the tuned instruction sets.
#pragma once

#include "catalog.hpp"
#include "rows.hpp"
#include "small_windows.hpp"
#include "sweep.hpp"
#include "wide_windows.hpp"

namespace {

// Common work is a max, min, sum or average of the types that real models and images have, loaded as they are.
template <class R> constexpr bool is_common() {
    using In = typename R::In;
    using Acc = typename R::Acc;
    if (R::ARG || !R::PLAIN) return false;
    if (same<Acc, float>) return R::ADDS || same<In, float>;
    if (R::ADDS) return !is_real<Acc> && sizeof(Acc) <= 4 && 2 * sizeof(In) >= sizeof(Acc);
    return !is_real<Acc> && sizeof(Acc) <= 2;
}

template <class R> ph_reducers loops_for() {
    using Acc = typename R::Acc;
    constexpr bool is_long_sum = R::ADDS && R::PLAIN && same<Acc, double> && is_real<typename R::In>;
    constexpr bool is_double_sum = is_long_sum && same<typename R::In, double>;
    constexpr bool is_wide_sum = R::ADDS && same<Acc, i32>;
    constexpr bool is_costly = (R::POWERS && same<typename R::In, float>) || (R::DEQUANTIZES && same<Acc, float>);
    ph_reducers found{};
    // AVX-512 leaves the rest to AVX2, and the planner chooses between the two.
    if constexpr (BYTES < 64 || is_common<R>() || is_long_sum || is_wide_sum || is_costly) {
        found.box = any_box<R>;
        if constexpr (is_common<R>() && SHUFFLES) {
            found.box = unrolled_box<R>;
            found.halving = halving_box<R>;
            if constexpr (same<typename R::In, Acc> && !R::WATCHES) found.joined = joined_box<R>;
        }
        if constexpr (is_long_sum && SHUFFLES) found.box = tall_or_any_box<R>;
        if constexpr (SHUFFLES && ((is_common<R>() && same<Acc, float>) || is_double_sum))
            found.transposing = transposing_box<R>;
        // These two take the taps in an order of their own, which would show in a float sum.
        if constexpr (!R::ROUNDS && !R::ARG) found.sweep = sweep<R>;
        if constexpr (!R::ROUNDS && !R::ARG && SHUFFLES) found.horizontal = horizontal_box<R>;
        if constexpr (is_long_sum && !is_double_sum) found.horizontal = exact_row_box<R>;
    }
    return found;
}

}  // namespace
