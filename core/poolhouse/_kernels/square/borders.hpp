// What the square kernels share: how taps outside the input are left out, and how a window is finished.
#pragma once

#include <algorithm>

#include "../vector/reducer.hpp"
#include "square.h"

namespace {

// Return a + b from the multipliers, which would otherwise idle while the adders limit a kernel.
INLINE Floats added_apart(Floats a, Floats b) { return fused(a, splat<Floats>(1), b); }

template <class R> struct Borders {
    using V = Floats;
    const V seed;
    const float *const bounds;  // NULL unless the results are clamped

    INLINE explicit Borders(const ph_square &job)
        : seed(splat<V>(read<float>(job.how->seed))), bounds(job.clamp ? job.bounds : nullptr) {}

    // Return a mask with which `kept` leaves these lanes as they are, and makes the others count for nothing.
    static INLINE Ints mask_of(Ints is_inside) { return R::ADDS ? is_inside : ~is_inside; }
    // A tap that is left out becomes 0 in a sum, and otherwise NaN, which `combine` skips as its second argument.
    static INLINE V kept(V taps, Ints mask) { return (V)(R::ADDS ? (Ints)taps & mask : (Ints)taps | mask); }

    // Combine a tap that is on the input with those before and after it. A sum keeps its order.
    static INLINE V joined(V before, V middle, V after) { return R::combine(R::combine(middle, before), after); }
    // Return an input value that may be the first argument of `combine`.
    INLINE V first(V taps) const { return R::ADDS || R::WATCHES ? taps : R::combine(seed, taps); }

    // Any NaN among the taps poisons the probe.
    static INLINE void watch(V &probe, V a, V b) {
        if constexpr (R::WATCHES) probe = fused(a, b, probe);
    }

    INLINE V finished(V value, V divisor) const {
        if constexpr (R::ADDS) value = added_apart(value, V{}) / divisor;  // a sum is never -0
        return __builtin_expect(!bounds, 1) ? value : clamped(value, splat<V>(bounds[0]), splat<V>(bounds[1]));
    }
};

// Return one axis's factor of a window's divisor.
inline float counted(const ph_square &job, const ph_axis *axis, i64 output) {
    return job.counts ? ph_reach_of(axis, output).divisor : 1;
}

// The factors of the first of some windows, of the last, and of those between.
struct Counted {
    float first, middle, last;

    Counted(const ph_square &job, const ph_axis *axis, Range some)
        : first(counted(job, axis, some.start)),
          middle(job.counts ? axis->ksize : 1),
          last(counted(job, axis, some.end - 1)) {}
};

// Return the divisors of a vector of windows in a row, but for the factor of their rows.
inline Floats divisors_from(const ph_square &job, i64 first) {
    const Counted across(job, job.x, {0, job.x->outputs});
    const Ints outputs = lane_numbers<Ints>() + i32(first);
    const Floats inner = outputs >= i32(job.x->outputs - 1) ? splat<Floats>(across.last) : splat<Floats>(across.middle);
    return (outputs == 0 ? splat<Floats>(across.first) : inner) * job.divisor;
}

// Return where the output ends if its rows follow each other, so that a store may spill into a later row; or else 0.
inline uintptr_t end_of_packed(const ph_square &job) {
    const i64 row = 4 * job.x->outputs;
    const bool is_packed = job.dst_step[1] == row && (job.planes == 1 || job.dst_step[0] == job.rows * row);
    return is_packed ? reinterpret_cast<uintptr_t>(job.dst) + job.planes * job.rows * row : 0;
}

}  // namespace
