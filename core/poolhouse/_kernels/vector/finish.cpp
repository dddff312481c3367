// Turns accumulators into results: it divides, scales, rounds, clamps and narrows. formulas.h lists the formulas.
// What is declined here goes to the general finisher, which gives the same answers.
#include "catalog.hpp"
#include "power.hpp"

namespace {

constexpr int N = LANES<float>;

template <class To, class V> INLINE To convert(V v) { return __builtin_convertvector(v, To); }

// These hold each lane's divisor, and the constants that follow from it and from the lane's number of taps.
struct Divisors {
    Ints bias, divisor;
    Floats real_divisor, multiplier, offset;
};

// Return t / D where float32 is too narrow for t. A nudge far below 1 / (2D) settles ties without moving anything else.
template <int Formula> INLINE Ints wide_quotient(Ints t, Ints divisor) {
    using Half = Vec<i32, N / 2>;
    Half parts[2], divisors[2];
    std::memcpy(parts, &t, sizeof t);
    std::memcpy(divisors, &divisor, sizeof divisor);
    UNROLL for (int i = 0; i < 2; i++) {
        Doubles q = Formula == PH_EVEN ? doubles_of(parts[i]) / doubles_of(divisors[i])
                                       : doubles_of(parts[i]) * ((1 + 0x1p-40) / doubles_of(divisors[i]));
        parts[i] = convert<Half>(Formula == PH_TRUNCATE ? q : q + SHIFTER - SHIFTER);
    }
    return read<Ints>(parts);
}

// Wide says that t may pass 2^18, beyond which the float32 forms of exact division are not exact.
template <class Acc, class Out, int Formula, bool Wide = false> struct Finisher {
    static constexpr int PARTS = 4 / sizeof(Out);  // vectors of floats in one vector of Out
    static constexpr bool FROM_REAL = Formula >= PH_REAL;
    const ph_finishing how;
    const Floats lo, hi, q_lo, q_hi;
    float above, below;
    ph_fixed_point fixed_point{};

    INLINE explicit Finisher(const ph_finish &call)
        : how(*call.how),
          lo(splat<Floats>(how.lo)),
          hi(splat<Floats>(how.hi)),
          q_lo(splat<Floats>(how.q_lo - how.post)),
          q_hi(splat<Floats>(how.q_hi - how.post)),
          above(how.above),
          below(how.below) {
        if (how.formula == PH_PER_AXIS) above = 1.0f / call.length[0] / call.length[1];
        if (Formula == PH_REQUANTIZE) fixed_point = ph_requantizer(call.how, call.divisor);
        assert(Formula != PH_REQUANTIZE || !call.tap_table);
        if (Formula == PH_AWAY || Formula == PH_TRUNCATE) above = 1 + 0x1p-20f, below = 1;
    }

    INLINE Divisors divisors_of(Ints taps, Ints divisor, Ints width) const {
        Floats real = convert<Floats>(divisor);
        Floats multiplier = above / (how.formula == PH_PER_AXIS ? convert<Floats>(width) : below * real);
        Floats offset = splat<Floats>(how.pre);
        if (Formula == PH_SCALE && how.formula == PH_AFFINE) {
            multiplier = 1 / real * above;
            offset -= below * real * multiplier;
        }
        return {divisor * i32(how.per_divisor) - taps * i32(how.in_zero), divisor, real, multiplier, offset};
    }

    // Apply PH_REQUANTIZE. The result is clamped, as it may not fit in 32 bits.
    INLINE Ints requantized(Ints t) const {
        using Longs = Vec<i64, N>;
        const Longs high = (convert<Longs>(t) * (fixed_point.multiplier << fixed_point.left) + (1 << 30)) >> 31;
        const int right = fixed_point.right;
        const Longs result = right ? (high + (i64(1) << (right - 1)) + (high >> 63)) >> right : high;
        return convert<Ints>(clamped(result, splat<Longs>(-(1 << 20)), splat<Longs>(1 << 20)));
    }

    INLINE Floats real_result(const char *src, const Divisors &w) const {
        Floats y;
        if constexpr (is_real<Acc>) {
            y = read<Floats>(src);
        } else {
            y = convert<Floats>(load<i32, Acc>(src) + w.bias);
            if (how.in_scale != 0) y *= how.in_scale;
        }
        if (how.divides) y /= w.real_divisor;
        if (how.root != 0) y = square_root(how.gain != 0 ? y * float(how.gain) : y);
        return clamped(y, lo, hi);
    }

    // Return the result before `post` is added.
    INLINE Ints integer_result(const char *src, const Divisors &w) const {
        Floats v;
        if constexpr (FROM_REAL) {
            v = real_result(src, w);
            v = v == v ? v : Floats{};
            v = Formula == PH_QUANTIZE ? v / how.out_scale + how.pre : v * (1 / how.out_scale) + 0.5f;
        } else {
            Ints t = load<i32, Acc>(src) + w.bias;
            if constexpr (Wide) t = wide_quotient<Formula>(t, w.divisor);
            if constexpr (Formula == PH_REQUANTIZE) t = requantized(t);
            if constexpr (Wide || Formula == PH_EXACT || Formula == PH_REQUANTIZE)
                return clamped(t, convert<Ints>(q_lo), convert<Ints>(q_hi));
            v = convert<Floats>(t);
            if constexpr (Formula == PH_SCALE) v = v * w.multiplier + w.offset;
            else if constexpr (Formula == PH_FUSED) v = fused(v, w.multiplier, splat<Floats>(how.pre));
            else if constexpr (Formula == PH_QUOTIENT) v /= w.real_divisor;
            else v *= w.multiplier;
        }
        if (how.saturates) v = clamped(v, q_lo, q_hi);
        if constexpr (Formula == PH_TRUNCATE) return convert<Ints>(v);
        Ints q = nearest(v);
        if constexpr (Formula == PH_HALF_UP) q += convert<Floats>(q) > v;
        return q;
    }

    // Return one vector of Out. Only its first Parts parts are worked out.
    template <int Parts, class At> INLINE auto vector(const char *src, i64 lane, At at) const {
        std::conditional_t<Formula == PH_REAL, Floats, Ints> part[PARTS];
        UNROLL for (int i = 0; i < PARTS; i++) {
            const char *from = src + (lane + i * N) * sizeof(Acc);
            if (i >= Parts) part[i] = part[0];
            else if constexpr (Formula == PH_REAL) part[i] = real_result(from, at(lane + i * N));
            else part[i] = integer_result(from, at(lane + i * N));
        }
        if constexpr (same<Out, float>) return part[0];
        else if constexpr (same<Out, f16>) return halves_of(part[0], part[1]);
        else if constexpr (same<Out, bf16>) return low_halves(brain_bits(part[0]), brain_bits(part[1]));
        else if constexpr (sizeof(Out) == 2) return low_halves(part[0], part[1]) + u16(how.post);
        else return low_bytes(part[0], part[1], part[2], part[3]) + u8(how.post);
    }

    template <class At> INLINE void run(const ph_grid &grid, At at) const {
        const i64 lanes = grid.lanes, last = lanes > LANES<Out> ? lanes - LANES<Out> : 0;
        each_point(grid, [&](const char *src, char *dst) LAMBDA {
            if (lanes <= N && PARTS > 1) return write_some(dst, vector<1>(src, 0, at), lanes * sizeof(Out));
            for (i64 next = 0; next < lanes; next += LANES<Out>) {
                const i64 i = next < last ? next : last;
                const auto result = vector<PARTS>(src, i, at);
                if (__builtin_expect(lanes >= LANES<Out>, 1)) write(dst + i * sizeof(Out), result);
                else write_some(dst, result, lanes * sizeof(Out));
            }
        });
    }
};

// A mean that can be taken in the accumulator's own lanes is far less work than a trip through floats.
template <class Acc> bool is_plain_mean(const ph_finish &call) {
    return !call.tap_table && !call.how->saturates && call.divisor >= 2 && call.grid.lanes >= 2 * LANES<Acc>;
}

// A mean of 2, 4, 8 ... cells is a shift.
template <class Acc> bool is_a_shift(const ph_finish &call) {
    const ph_finishing &how = *call.how;
    const float divisor = call.divisor;
    if (call.divisor > 256 || call.divisor & (call.divisor - 1) || how.bits > (sizeof(Acc) == 2 ? 14 : 22))
        return false;
    if (how.formula == PH_SCALE) return how.above / (how.below * divisor) == 1 / divisor;
    return how.formula == PH_AWAY || how.formula == PH_EVEN;
}

// A mean of a few bytes is a product, if ties go away from zero or there are none. An odd divisor keeps every quotient
// 1/126 or more from a tie, so all formulas that round to the nearest agree, whatever their float32 steps lose.
bool is_a_product(const ph_finish &call) {
    const ph_finishing &how = *call.how;
    if (call.divisor > 63) return false;
    if (how.formula == PH_AWAY) return true;
    if (call.divisor % 2 == 0) return false;
    if (how.formula != PH_SCALE && how.formula != PH_FUSED) return how.formula == PH_EVEN || how.formula == PH_QUOTIENT;
    return __builtin_fabs(how.above / (how.below * call.divisor) * call.divisor - 1) < 1e-6;
}

template <class Signed, class Mean> INLINE void finish_in_lanes(const ph_finish &call, i64 post, Mean mean) {
    using V = Vec<Signed>;
    const V bias = splat<V>(call.divisor * call.how->per_divisor - call.taps * call.how->in_zero);
    const i64 lanes = call.grid.lanes;
    each_point(call.grid, [&](const char *src, char *dst) LAMBDA {
        each_vector(lanes, 2 * LANES<Signed>, [&](i64 i) LAMBDA {
            const char *const from = src + i * sizeof(Signed);
            const V a = mean(read<V>(from) + bias), b = mean(read<V>(from + BYTES) + bias);
            if constexpr (sizeof(Signed) == 2) write(dst + i, low_bytes((Vec<u16>)a, (Vec<u16>)b) + u8(post));
            else write(dst + 2 * i, low_halves(a, b) + u16(post));
        });
    });
}

template <class Signed> void finish_by_shift(const ph_finish &call) {
    using V = Vec<Signed>;
    const int shift = __builtin_ctzll(call.divisor);
    const i64 pre = call.how->pre, post = call.how->post + pre;
    const V half = splat<V>(call.divisor / 2), odd_pre = splat<V>(pre & 1);
    if (call.how->formula == PH_AWAY)
        return finish_in_lanes<Signed>(
            call, post, [&](V t) LAMBDA { return (t + half + (t >> (8 * sizeof(Signed) - 1))) >> shift; });
    finish_in_lanes<Signed>(call, post,
                            [&](V t) LAMBDA { return (t + (half - 1) + ((t >> shift ^ odd_pre) & 1)) >> shift; });
}

// A mean is within 256 of zero. For a small divisor, a reciprocal that is a little too large then moves it by less than
// its distance from any tie, and takes a tie away from zero. For the others, t + 256 D is positive and under 2^15, and
// there a 16-bit reciprocal is exact.
void finish_by_product(const ph_finish &call) {
    using V = Vec<i16>;
    const int divisor = call.divisor, shift = 31 - __builtin_clz(divisor - 1), above = (1 << 15) / divisor + 1;
    const i64 post = call.how->post + i64(call.how->pre);
    if (divisor * (above * divisor - (1 << 15)) < (divisor % 2 ? 64 : 128))
        return finish_in_lanes<i16>(call, post, [&](V t) LAMBDA { return rounded_product(t, splat<V>(above)); });
    const V offset = splat<V>(256 * divisor + divisor / 2), is_even = splat<V>(divisor % 2 - 1);
    const auto reciprocal = splat<Vec<u16>>((1 << (16 + shift)) / divisor + 1);
    finish_in_lanes<i16>(call, post, [&](V t) LAMBDA {
        return (V)(high_half((Vec<u16>)(t + offset + (t >> 15 & is_even)), reciprocal) >> shift);  // only its low byte
    });
}

template <class Acc, class Out, int Formula, bool Wide = false> void finish(const ph_finish *call) {
    if constexpr (!is_real<Acc> && !is_real<Out> && sizeof(Acc) == 2 * sizeof(Out)) {
        if (sizeof(Out) == 1 && is_plain_mean<Acc>(*call) && is_a_product(*call)) return finish_by_product(*call);
        if (is_plain_mean<Acc>(*call) && is_a_shift<Acc>(*call)) return finish_by_shift<Int<sizeof(Acc)>>(*call);
    }
    const Finisher<Acc, Out, Formula, Wide> finisher(*call);
    const i32 taps = call->taps, divisor = call->divisor;
    if constexpr (sizeof(Acc) > 1) {
        if (const i32 *widths = call->tap_table, *divisors = call->divisor_table; widths) {
            return finisher.run(call->grid, [&](i64 lane) LAMBDA {
                const Ints width = read<Ints>(widths + lane);
                return finisher.divisors_of(width * taps, read<Ints>(divisors + lane) * divisor, width);
            });
        }
    }
    const Divisors alike = finisher.divisors_of(splat<Ints>(taps), splat<Ints>(divisor), splat<Ints>(call->length[2]));
    finisher.run(call->grid, [&](i64) LAMBDA -> const Divisors & { return alike; });
}

template <class Out> void finish_doubles(const ph_finish *call) {
    constexpr int L = LANES<double>;
    const ph_finishing how = *call->how;
    const Doubles lo = splat<Doubles>(how.lo), hi = splat<Doubles>(how.hi), divisor = splat<Doubles>(call->divisor);
    const i32 *const divisors = call->divisor_table;
    const i64 lanes = call->grid.lanes;
    each_point(call->grid, [&](const char *src, char *dst) LAMBDA {
        for (i64 i = 0; i < lanes; i += L) {
            Doubles y = read<Doubles>(src + i * sizeof(double));
            if (how.divides) y /= divisors ? divisor * doubles_of(read<Vec<i32, L>>(divisors + i)) : divisor;
            if (how.gain != 0) y *= how.gain;
            if (how.root == 2) y = square_root(y);
            else if (how.root != 0 && how.root != 1) y = any_power(y, 1 / how.root);
            const auto result = convert<Vec<Out, L>>(clamped(y, lo, hi));
            if (i + L <= lanes) write(dst + i * sizeof(Out), result);
            else write_some(dst + i * sizeof(Out), result, (lanes - i) * sizeof(Out));
        }
    });
}

template <class Acc, class Out> ph_finish_fn to_integers(const ph_finishing &how) {
    if (how.formula == PH_QUANTIZE) return finish<Acc, Out, PH_QUANTIZE>;
    if (how.formula == PH_HALF_UP) return finish<Acc, Out, PH_HALF_UP>;
    if constexpr (!is_real<Acc> && sizeof(Acc) >= sizeof(Out)) {
        if (how.formula == PH_EXACT) return finish<Acc, Out, PH_EXACT>;
        if (how.formula == PH_SCALE || how.formula == PH_PER_AXIS || how.formula == PH_AFFINE)
            return finish<Acc, Out, PH_SCALE>;
    }
    if constexpr (!is_real<Acc> && sizeof(Acc) > sizeof(Out)) {
        if (how.formula == PH_REQUANTIZE && how.bits + ph_requantizer(&how, 1).left <= 31)
            return finish<Acc, Out, PH_REQUANTIZE>;
        if (how.formula == PH_FUSED) return finish<Acc, Out, PH_FUSED>;
        if (how.formula == PH_QUOTIENT || (how.formula == PH_EVEN && how.bits <= 22))
            return finish<Acc, Out, PH_QUOTIENT>;
        if (how.formula == PH_AWAY && how.bits <= 18) return finish<Acc, Out, PH_AWAY>;
        if (how.formula == PH_TRUNCATE && how.bits <= 18) return finish<Acc, Out, PH_TRUNCATE>;
    }
    if constexpr (same<Acc, i32>) {
        if (how.formula == PH_EVEN) return finish<Acc, Out, PH_EVEN, true>;
        if (how.formula == PH_AWAY) return finish<Acc, Out, PH_AWAY, true>;
        if (how.formula == PH_TRUNCATE) return finish<Acc, Out, PH_TRUNCATE, true>;
    }
    return nullptr;
}

template <class Acc> ph_finish_fn finisher_of(const ph_finishing &how) {
    const bool direct = how.formula == PH_REAL && how.pooled_type == how.out_type;
    if constexpr (same<Acc, double>) {
        if (direct && how.out_type == PH_F32) return finish_doubles<float>;
        if (direct && how.out_type == PH_F64 && (how.root == 0 || how.root == 1 || how.root == 2))
            return finish_doubles<double>;
    } else if constexpr (same<Acc, float> || (!is_real<Acc> && sizeof(Acc) <= 4)) {
        if (how.root != 0 && how.root != 2) return nullptr;
        if (how.formula == PH_REAL) {
            // Below 2^24, a float32 quotient is the float64 quotient rounded to float32.
            const bool as_double = !is_real<Acc> && how.pooled_type == PH_F64 && how.bits <= 24;
            if (how.out_type == PH_F32 && (direct || as_double)) return finish<Acc, float, PH_REAL>;
            if constexpr (is_real<Acc>) {
                if (how.out_type == PH_F16 && (direct || how.pooled_type == PH_F32)) return finish<Acc, f16, PH_REAL>;
                if (how.out_type == PH_BF16 && (direct || how.pooled_type == PH_F32)) return finish<Acc, bf16, PH_REAL>;
            }
        } else if (how.formula < PH_REAL || how.pooled_type == PH_F32) {
            if (how.out_type == PH_I8 || how.out_type == PH_U8) return to_integers<Acc, u8>(how);
            if (how.out_type == PH_I16 || how.out_type == PH_U16) return to_integers<Acc, u16>(how);
        }
    }
    return nullptr;
}

}  // namespace

ph_finish_fn PH_SPACE::finisher(const ph_finishing *how) {
    if (how->bits > 31) return nullptr;
    return by_type(how->acc_type, [&](auto acc) { return finisher_of<decltype(acc)>(*how); });
}
