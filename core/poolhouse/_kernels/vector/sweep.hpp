// Reduces overlapping windows at a cost that does not grow with their length (after van Herk, Gil and Werman).
// Neighbouring windows that all touch one pivot are a part before it and a part after it, and each part
// extends its neighbour's. Floats would be summed in another order, so only extremes and integers come here.
#pragma once

#include "reducer.hpp"

namespace {

template <class R, int U>
INLINE void sweep_lanes(const ph_sweep &sweep, R &reducer, const Epilogue<R> &last_touch, const char *src, char *dst) {
    using V = typename R::V;
    typename R::State state[U];
    auto restart = [&]() LAMBDA { UNROLL for (int u = 0; u < U; u++) state[u] = {reducer.seed, V{}}; };
    auto take = [&](i64 cell) LAMBDA {
        const char *tap = src + cell * sweep.cell_step;
        i64 left = sweep.depth;
        do {
            if constexpr (U > 1) prefetch<U * R::L * sizeof(typename R::In)>(tap + 256);  // what a later call takes
            UNROLL for (int u = 0; u < U; u++) R::take(state[u], reducer.tap(tap + u * R::L * sizeof(typename R::In)));
            tap += sweep.depth_step;
        } while (__builtin_expect(--left, 0));
    };
    for (i64 begin = 0, stop; begin < sweep.outputs; begin = stop) {
        const i64 pivot = sweep.end[begin];
        ph_spend(sweep.pace, 2 * (pivot - sweep.first[begin]) * sweep.depth);
        for (stop = begin + 1; stop < sweep.outputs && sweep.first[stop] <= pivot;) stop++;
        restart();
        for (i64 output = stop - 1, cell = pivot; output >= begin; output--) {
            for (const i64 first = sweep.first[output]; cell > first;) take(--cell);
            UNROLL for (int u = 0; u < U; u++) write(dst + output * sweep.output_step + u * BYTES, state[u].value);
        }
        UNROLL for (int u = 0; u < U; u++) reducer.result(state[u]);
        restart();
        for (i64 output = begin, cell = pivot; output < stop; output++) {
            for (const i64 end = sweep.end[output]; cell < end;) take(cell++);
            UNROLL for (int u = 0; u < U; u++) {
                char *to = dst + output * sweep.output_step + u * BYTES;
                write(to, last_touch(R::combine(state[u].value, read<V>(to))));
            }
        }
        UNROLL for (int u = 0; u < U; u++) reducer.result(state[u]);
    }
}

template <class R> int sweep(const ph_sweep *call) {
    const ph_sweep &sweep = *call;
    R reducer(*sweep.how);
    const Epilogue<R> last_touch(*sweep.how, sweep.clamp, 0);
    constexpr i64 L = R::L, IN = sizeof(typename R::In), ACC = sizeof(typename R::Acc);
    const i64 lanes = sweep.grid.lanes;
    assert(lanes >= L && sweep.depth >= 1);
    each_point(sweep.grid, [&](const char *src, char *dst) LAMBDA {
        for (i64 i = 0; i < lanes;) {
            if (lanes >= 4 * L && lanes - i > L) {
                const i64 at = i + 4 * L > lanes ? lanes - 4 * L : i;
                sweep_lanes<R, 4>(sweep, reducer, last_touch, src + at * IN, dst + at * ACC);
                i += 4 * L;
            } else {
                const i64 at = i + L > lanes ? lanes - L : i;
                sweep_lanes<R, 1>(sweep, reducer, last_touch, src + at * IN, dst + at * ACC);
                i += L;
            }
        }
    });
    return reducer.saw_nan();
}

}  // namespace
