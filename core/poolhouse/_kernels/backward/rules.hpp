// A rule says how a window hands its gradient to its cells. `note` looks at a window once, and keeps SLOTS values
// about it. `share` then gives what one of its cells receives, and `finish` turns a cell's total into its gradient.
#pragma once

#include <cmath>
#include <limits>

#include "../vector/power.hpp"
#include "access.hpp"

namespace {

#define EACH_PART UNROLL for (int part = 0; part < A::WIDTH; part++)

// A is a way of access. A cell's tag is a number that no other cell of any one window has.
template <class A> struct Rule {
    using Access = A;
    using V = typename A::V;
    using T = Lane<V>;
    using Tags = Vec<Int<sizeof(T)>>;
    static constexpr T INFINITE = std::numeric_limits<T>::infinity();
    static constexpr bool READS_WINDOWS = true, READS_CELL = false;

    const A access;
    const ph_gradient &job;
    const Tags sign;

    explicit Rule(const ph_gradient &job)
        : access(job.type), job(job), sign(splat<Tags>(job.lowest ? std::numeric_limits<Lane<Tags>>::min() : 0)) {}
    // Negate the values if the layer takes a minimum, which is then a maximum.
    INLINE V oriented(V value) const { return (V)((Tags)value ^ sign); }
    INLINE V finish(V total, V) const { return total; }
};

// Every cell of a sum gets the window's gradient, and every cell of an average gets it over the divisor.
template <class A> struct ToAll : Rule<A> {
    using Rule<A>::Rule, Rule<A>::access, typename Rule<A>::V, typename Rule<A>::Tags;
    static constexpr int SLOTS = 1;
    static constexpr bool READS_WINDOWS = false;

    template <class Taps> INLINE void note(const Taps &, const char *given, i64 divisor, char *note) const {
        const V by = splat<V>(divisor);
        EACH_PART access.keep(note, 0, part, access.load(given, part) / by);
    }
    INLINE V share(const char *note, int part, V, Tags) const { return access.recall(note, 0, part); }
};

// One cell gets all of it: the first that holds the extreme. A NaN wins as the first tap, or with LAST_NAN anywhere.
template <class A, bool LAST_NAN> struct ToOne : Rule<A> {
    using Rule<A>::Rule, Rule<A>::access, Rule<A>::oriented, typename Rule<A>::V, typename Rule<A>::Tags;
    static constexpr int SLOTS = 2;

    template <class Taps> INLINE void note(const Taps &taps, const char *given, i64, char *note) const {
        const V infinity = splat<V>(Rule<A>::INFINITE);  // it stands for a NaN that has won, as nothing is above it
        V best[A::WIDTH];
        Tags winner[A::WIDTH];
        EACH_PART {
            best[part] = LAST_NAN ? -infinity : lesser(oriented(access.load(taps.first(), part)), infinity);
            winner[part] = splat<Tags>(taps.first_tag());
        }
        taps.each([&](const char *tap, i64 tag) LAMBDA {
            const Tags tags = splat<Tags>(tag);
            EACH_PART {
                const V value = oriented(access.load(tap, part));
                if constexpr (LAST_NAN) winner[part] = value <= best[part] ? winner[part] : tags;
                else winner[part] = value > best[part] ? tags : winner[part];
                best[part] = greater(LAST_NAN ? lesser(value, infinity) : value, best[part]);
            }
        });
        EACH_PART {
            access.keep(note, 0, part, (V)winner[part]);
            access.keep(note, 1, part, access.load(given, part));
        }
    }
    INLINE V share(const char *note, int part, V, Tags tag) const {
        return (V)(((Tags)access.recall(note, 0, part) == tag) & (Tags)access.recall(note, 1, part));
    }
};

// Every cell within the tolerance of the extreme gets all of it. NaN is skipped, and no cell is near an infinity.
template <class A> struct ToNear : Rule<A> {
    using Rule<A>::Rule, Rule<A>::access, Rule<A>::oriented, typename Rule<A>::V, typename Rule<A>::Tags;
    static constexpr int SLOTS = 2;
    static constexpr bool READS_CELL = true;
    const V tolerance = splat<V>(this->job.tolerance);

    template <class Taps> INLINE void note(const Taps &taps, const char *given, i64, char *note) const {
        V best[A::WIDTH];
        EACH_PART best[part] = splat<V>(-Rule<A>::INFINITE);
        taps.each([&](const char *tap, i64)
                      LAMBDA { EACH_PART best[part] = greater(oriented(access.load(tap, part)), best[part]); });
        EACH_PART {
            access.keep(note, 0, part, best[part]);
            access.keep(note, 1, part, access.load(given, part));
        }
    }
    INLINE V share(const char *note, int part, V cell, Tags) const {
        return (V)((access.recall(note, 0, part) - oriented(cell) < tolerance) & (Tags)access.recall(note, 1, part));
    }
};

// The cells that equal the extreme get equal parts, and the others 0 times a part. A NaN makes every part NaN.
template <class A> struct ToEqual : Rule<A> {
    using Rule<A>::Rule, Rule<A>::access, Rule<A>::oriented, typename Rule<A>::V, typename Rule<A>::Tags;
    static constexpr int SLOTS = 2;
    static constexpr bool READS_CELL = true;

    template <class Taps> INLINE void note(const Taps &taps, const char *given, i64, char *note) const {
        V best[A::WIDTH];
        Tags ties[A::WIDTH], has_nan[A::WIDTH];
        EACH_PART best[part] = splat<V>(-Rule<A>::INFINITE), ties[part] = has_nan[part] = Tags{};
        taps.each([&](const char *tap, i64) LAMBDA {
            EACH_PART {
                const V value = oriented(access.load(tap, part));
                ties[part] = (ties[part] & ~(value > best[part])) - (value >= best[part]);
                has_nan[part] |= value != value;
                best[part] = greater(value, best[part]);
            }
        });
        EACH_PART {
            const V count = __builtin_convertvector(ties[part] & ~has_nan[part], V);
            access.keep(note, 0, part, oriented(best[part]));
            access.keep(note, 1, part, (V)((Tags)(1 / count * access.load(given, part)) | has_nan[part]));
        }
    }
    INLINE V share(const char *note, int part, V cell, Tags) const {
        return (V)((cell == access.recall(note, 0, part)) & (Tags)splat<V>(1)) * access.recall(note, 1, part);
    }
};

// Raises doubles to one power, precisely enough for a result of the job's type.
struct Raiser {
    const double exponent;
    const u32 whole = exponent >= 1 && exponent <= 64 && exponent == std::floor(exponent) ? u32(exponent) : 0;
    const bool needs_library;

    Raiser(double exponent, int type)
        : exponent(exponent),
          needs_library(!whole && exponent != 0.5 &&
                        (type == PH_F64 || exponent <= 0 || exponent == std::floor(exponent))) {}
    INLINE Doubles operator()(Doubles base) const {
        return whole == 1 ? base : whole == 2 ? base * base : in_general(base);
    }

   private:
    __attribute__((noinline)) Doubles in_general(Doubles base) const {
        if (exponent == 0) return splat<Doubles>(1);
        if (!needs_library) return power(base, exponent, whole);
        for (int lane = 0; lane < LANES<double>; lane++) base[lane] = std::pow(base[lane], exponent);
        return base;
    }
};

// A window of Lp has the value y = (S * gain / D) ** (1 / p), where S is the sum of its cells to the power p.
// A cell x gets y / S * x ** (p - 1) of the gradient, or nothing if S is 0. If S is infinite, y / S is its limit.
// Without abs and with p = 1, y / S counts as 0 where S is NaN, as in PyTorch.
template <class A> struct ByPower : Rule<A> {
    using Rule<A>::Rule, Rule<A>::access, Rule<A>::job, typename Rule<A>::V, typename Rule<A>::Tags;
    static constexpr int SLOTS = 1;
    static constexpr bool READS_CELL = true;
    const Raiser raised{job.power, job.type}, root{1 / job.power, job.type}, slope{job.power - 1, job.type};
    const Tags dropped_sign = splat<Tags>(job.magnitude ? std::numeric_limits<i64>::min() : 0);

    template <class Taps> INLINE void note(const Taps &taps, const char *given, i64 divisor, char *note) const {
        V sum[A::WIDTH] = {};
        taps.each([&](const char *tap, i64) LAMBDA { EACH_PART sum[part] += raised(base(access.load(tap, part))); });
        const V gain = splat<V>(job.gain / divisor);
        EACH_PART {
            const V size = greater(-sum[part], sum[part]), limit = splat<V>(job.power > 1 ? 0 : Rule<A>::INFINITE);
            const V weight = job.power == 1              ? (job.magnitude ? gain
                                                            : size > 0    ? gain
                                                                          : V{})
                             : size == Rule<A>::INFINITE ? limit
                                                         : root(sum[part] * gain) / sum[part];
            access.keep(note, 0, part, size == 0 ? V{} : weight * access.load(given, part));
        }
    }
    INLINE V share(const char *note, int part, V, Tags) const { return access.recall(note, 0, part); }
    INLINE V finish(V total, V cell) const {
        const V gradient = total * (V)((Tags)slope(base(cell)) ^ ((Tags)cell & dropped_sign));
        return job.magnitude ? (((cell == 0) | (total == 0)) ? V{} : gradient) : gradient;
    }

   private:
    INLINE V base(V value) const { return (V)((Tags)value & ~dropped_sign); }
};

}  // namespace
