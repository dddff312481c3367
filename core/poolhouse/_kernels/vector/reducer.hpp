// A reducer loads and combines the taps of a window. The files that loops.hpp includes have the loops over the taps.
#pragma once

#include "power.hpp"

namespace {

template <class In_, class Acc_, int Combine, bool Lowest = false, int Load = PH_PLAIN> struct Reducer {
    using In = In_;
    using Acc = Acc_;
    using V = Vec<Acc>;
    using Bits = Vec<Int<sizeof(Acc)>>;
    static constexpr int L = LANES<Acc>;
    static constexpr bool ARG = Combine == PH_ARG || Combine == PH_ARG_NAN;
    static constexpr bool PLAIN = Load == PH_PLAIN && Combine != PH_BEST_NAN;
    static constexpr bool WATCHES = Combine == PH_BEST_WATCH, POWERS = Load == PH_POWER,
                          DEQUANTIZES = Load == PH_DEQUANTIZE;
    static constexpr bool ADDS = Combine == PH_ADD, ROUNDS = ADDS && is_real<Acc>;

    struct Watched {
        V value, probe;  // for PH_BEST_WATCH the probe is a sum of the taps, which any NaN poisons
    };
    struct Indexed {
        V value;
        Bits index;  // where the best tap is
    };
    using State = std::conditional_t<ARG, Indexed, Watched>;

    const ph_accumulation &how;
    const V seed;
    V watched{};
    V zero{}, scale{};
    u32 whole = 0;

    INLINE explicit Reducer(const ph_accumulation &reduction)
        : how(reduction), seed(splat<V>(read<Acc>(reduction.seed))) {
        if constexpr (Load != PH_PLAIN) {
            zero = splat<V>(how.zero);
            scale = splat<V>(how.scale);
            whole = how.power < 1e9 && how.power == u32(how.power) ? u32(how.power) : 0;
        }
    }

    INLINE V prepared(V x) const {
        if constexpr (Load != PH_PLAIN && !is_real<In>) {
            if (Load == PH_DEQUANTIZE || how.scale != 0) x = (x - zero) * scale;
            if constexpr (same<Acc, double>) x = doubles_of(__builtin_convertvector(x, Vec<float, L>));
        }
        if constexpr (Load == PH_SQUARE) return x * x;
        else if constexpr (Load == PH_POWER) return power(how.magnitude ? greater(-x, x) : x, how.power, whole);
        else return x;
    }

    template <bool Bounded = false> INLINE V tap(const char *from, const char *limit = nullptr) const {
        return prepared(Bounded ? load_before<Acc, In>(from, limit) : load<Acc, In>(from));
    }

    static INLINE V combine(V so_far, V x) {
        if constexpr (ADDS) {
            return so_far + x;
        } else {
            V best = Lowest ? lesser(x, so_far) : greater(x, so_far);
            if constexpr (Combine == PH_BEST_NAN) return (V)((Bits)best | (x != x));
            else return best;
        }
    }

    // Return the state after the first tap. Comparing that with the seed skips NaN, and may clamp.
    INLINE State first(V x) const {
        if constexpr (ARG) return {x, Bits{}};
        else if constexpr (is_real<Acc> && Combine != PH_BEST_WATCH) return {combine(seed, x), x};
        else return {x, x};
    }

    static INLINE void take(State &state, V x, i64 index = 0) {
        if constexpr (ARG) {
            auto wins = Lowest ? x < state.value : x > state.value;
            if constexpr (Combine == PH_ARG_NAN) wins |= x != x;
            state.index = wins ? splat<Bits>(index) : state.index;
            state.value = Combine == PH_ARG ? combine(state.value, x) : wins ? x : state.value;
        } else {
            state.value = combine(state.value, x);
            if constexpr (Combine == PH_BEST_WATCH) state.probe += x;
        }
    }

    INLINE void watch(V sum) {
        if constexpr (Combine == PH_BEST_WATCH) watched += sum;
    }

    INLINE V result(const State &state) {
        if constexpr (!ARG) watch(state.probe);
        return state.value;
    }

    INLINE int saw_nan() const {
        int any = 0;
        if constexpr (Combine == PH_BEST_WATCH) {
            UNROLL for (int i = 0; i < BYTES / 8; i++) any |= ((Vec<i64>)(watched != watched))[i] != 0;
        }
        return any;
    }
};

// This divides and clamps an accumulator that already has the output's type, just before it is stored.
template <class R> struct Epilogue {
    using V = typename R::V;
    const bool clamps, divides;
    const V lo, hi, divisor;

    INLINE Epilogue(const ph_accumulation &how, bool clamp, double by)
        : clamps(clamp),
          divides(R::ROUNDS && read<i64>(&by)),
          lo(splat<V>(read<typename R::Acc>(how.lo))),
          hi(splat<V>(read<typename R::Acc>(how.hi))),
          divisor(R::ROUNDS ? splat<V>(by) : V{}) {}

    INLINE V operator()(V value) const {
        if constexpr (R::ROUNDS) {
            if (divides) value /= divisor;
        }
        return __builtin_expect(clamps, 0) ? clamped(value, lo, hi) : value;
    }
};

}  // namespace
