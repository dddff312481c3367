/* These formulas turn an exact sum into an integer. A new one is a line of the list and a case of the function. The
 * frameworks name it by its text, and it runs on the general finisher until vector/finish.cpp chooses to take it. */
#ifndef POOLHOUSE_FORMULAS_H
#define POOLHOUSE_FORMULAS_H

/* `t` is the biased integer sum, `y` a real result, D the divisor, and rne rounds half to even. */
#define PH_FORMULAS(F)                                                                           \
    F(PH_EXACT, "exact")           /* t */                                                       \
    F(PH_AWAY, "away")             /* t / D, half away from zero */                              \
    F(PH_EVEN, "even")             /* t / D, half to even */                                     \
    F(PH_TRUNCATE, "truncate")     /* t / D, toward zero */                                      \
    F(PH_SCALE, "scale")           /* rne(t * m + pre), m = above / (below * D) */               \
    F(PH_FUSED, "fused")           /* rne(fma(t, m, pre)) */                                     \
    F(PH_PER_AXIS, "per_axis")     /* rne(t * r), r = 1 / depth / height / width */              \
    F(PH_QUOTIENT, "quotient")     /* rne(t / D) in float32 */                                   \
    F(PH_AFFINE, "affine")         /* rne(t * m + (pre - below * D * m)), m = 1 / D * above */   \
    F(PH_RECIPROCAL, "reciprocal") /* t times a 31-bit 1 / D that is rounded up; halves go up */ \
    F(PH_REQUANTIZE, "requantize") /* t times a 31-bit above / below / D, rounded twice */       \
    F(PH_REAL, "real")             /* y, cast. From here on a formula takes y, and not t */      \
    F(PH_NEAREST, "nearest")       /* rne(y) */                                                  \
    F(PH_QUANTIZE, "quantize")     /* rne(y / out_scale + pre) */                                \
    F(PH_HALF_UP, "half_up")       /* floor(y * (1 / out_scale) + 0.5) */

#define PH_CODE(code, name) code,
#define PH_NAME(code, name) name,
enum { PH_FORMULAS(PH_CODE) PH_FORMULA_COUNT };

/* above / below / D is about multiplier * 2^(left - right - 31). */
typedef struct {
    int64_t multiplier;
    int left, right;
} ph_fixed_point;

static inline ph_fixed_point ph_requantizer(const ph_finishing *how, int64_t divisor) {
    int exponent, extra = 63 - __builtin_clzll(divisor);
    int64_t multiplier = __builtin_round(__builtin_frexp((double)how->above / how->below, &exponent) * 0x1p31);
    if (multiplier >> 31) multiplier /= 2, exponent++;
    if (exponent < -31) multiplier = exponent = 0;
    extra = extra < 32 ? extra : 32;
    extra = extra < 31 + exponent ? extra : 31 + exponent;
    exponent -= extra;
    const ph_fixed_point made = {(multiplier << extra) / divisor, exponent > 0 ? exponent : 0,
                                 exponent < 0 ? -exponent : 0};
    return made;
}

static const char *const ph_formula_names[] = {PH_FORMULAS(PH_NAME)};

/* Convert an integral value to an integer that is wide enough to be clamped afterwards. NaN gives 0. */
static inline __int128 ph_saturated(double value) {
    if (fabs(value) < 9e18) return (int64_t)value;
    return value != value ? 0 : (__int128)fmin(fmax(value, -1e30), 1e30);
}

/* Return t / D rounded toward zero, or one further if twice the remainder, plus `nudge`, passes D. */
static inline __int128 ph_quotient(__int128 t, int64_t divisor, int formula) {
    const __int128 size = t < 0 ? -t : t;
    __int128 q = size <= INT64_MAX ? (int64_t)size / divisor : size / divisor; /* 64 bits are far faster */
    const int nudge = formula == PH_AWAY || (q & 1);
    q += formula != PH_TRUNCATE && 2 * (size - q * divisor) + nudge > divisor;
    return t < 0 ? -q : q;
}

/* Return t * multiplier / 2^shift, with halves rounded up. abs(t) must be below 2^105, and the shift 30 or more. */
static inline __int128 ph_scaled(__int128 t, int64_t multiplier, int shift) {
    const __int128 high = (t >> 29) * multiplier + (((t & 0x1FFFFFFF) * multiplier) >> 29); /* in two parts, to fit */
    return ((high >> (shift - 30)) + 1) >> 1;
}

static inline __int128 ph_by_reciprocal(__int128 t, int64_t divisor) {
    const int bits = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    return ph_scaled(t, ((__int128)((1 << 30) + 1) << bits) / divisor, 30 + bits);
}

static inline __int128 ph_requantized(__int128 t, ph_fixed_point by) {
    const double size = ldexp((double)t, by.left);
    if (!t || fabs(size) > 0x1p104) return ph_saturated(size);
    const __int128 high = ph_scaled(t * ((__int128)1 << by.left), by.multiplier, 31);
    return ph_quotient(high, (int64_t)1 << by.right, PH_AWAY);
}

static inline __int128 ph_integer_result(const ph_finish *call, __int128 t) {
    const ph_finishing *how = call->how;
    const float real = t == (int64_t)t ? (float)(int64_t)t : (float)t, divisor = call->divisor;
    const int64_t *side = call->length;
    switch (how->formula) {
        case PH_EXACT: return t;
        case PH_SCALE: return ph_saturated(rintf(real * (how->above / (how->below * divisor)) + how->pre));
        case PH_FUSED: return ph_saturated(rintf(fmaf(real, how->above / (how->below * divisor), how->pre)));
        case PH_PER_AXIS: return ph_saturated(rintf(real * (1.0f / side[0] / side[1] / side[2]) + how->pre));
        case PH_QUOTIENT: return ph_saturated(rintf(real / divisor));
        case PH_AFFINE: {
            const float m = 1 / divisor * how->above;
            return ph_saturated(rintf(real * m + (how->pre - how->below * divisor * m)));
        }
        case PH_RECIPROCAL: return ph_by_reciprocal(t, call->divisor);
        case PH_REQUANTIZE: return ph_requantized(t, ph_requantizer(how, call->divisor));
        case PH_AWAY:
        case PH_EVEN:
        case PH_TRUNCATE: return ph_quotient(t, call->divisor, how->formula);
    }
    __builtin_trap(); /* a formula without a case */
}
#endif
