// This is the vector layer for 16 bytes: NEON, or the baseline, which any little-endian 64-bit CPU runs.
// simd_avx2.hpp says what each operation does.
#pragma once

namespace {

template <class V> INLINE V greater(V a, V b) {
#ifdef __x86_64__
    if constexpr (same<V, Floats>) return _mm_max_ps(a, b);
#endif
    return a > b ? a : b;
}

template <class V> INLINE V lesser(V a, V b) {
#ifdef __x86_64__
    if constexpr (same<V, Floats>) return _mm_min_ps(a, b);
#endif
    return a < b ? a : b;
}

template <class To, class From> INLINE Vec<To> widen_low(Vec<From> v) {
    if constexpr (sizeof(To) == sizeof(From)) {
        return (Vec<To>)v;
    } else {
        using Twice = Int<2 * sizeof(From)>;
        Vec<From> high{};
        if constexpr (std::is_signed_v<From>) high = (Vec<From>)(v < 0);
        return widen_low<To, Twice>((Vec<Twice>)shuffle<Zip<0>>(v, high));
    }
}

template <class To, class From> INLINE Vec<To> widen(const char *from) {
    return widen_low<To, From>((Vec<From>)Vec<i64>{read<Int<LANES<To> * sizeof(From)>>(from), 0});
}

template <class V> INLINE Doubles doubles_of(V v) { return __builtin_convertvector(v, Doubles); }
template <class V> INLINE V in_order(V v) { return v; }
template <class V> INLINE Block block_of(V v, int) { return (Block)v; }
template <class V> INLINE V read_blocks(const char *from, i64) { return read<V>(from); }
INLINE Vec<u16> low_halves(Ints a, Ints b) { return shuffle<Unzip<0>>((Vec<u16>)a, (Vec<u16>)b); }
INLINE Vec<u8> low_bytes(Vec<u16> a, Vec<u16> b) { return shuffle<Unzip<0>>((Vec<u8>)a, (Vec<u8>)b); }
INLINE Vec<u8> low_bytes(Ints a, Ints b, Ints c, Ints d) { return low_bytes(low_halves(a, b), low_halves(c, d)); }

INLINE Vec<u16> high_half(Vec<u16> a, Vec<u16> b) {
    using Products = Vec<u32, 8>;
    const Products products = __builtin_convertvector(a, Products) * __builtin_convertvector(b, Products);
    return __builtin_convertvector(products >> 16, Vec<u16>);
}

#ifdef PH_NEON

constexpr bool SHUFFLES = true;

INLINE Floats load_halves(const char *from) { return (Floats)vcvt_f32_f16(read<float16x4_t>(from)); }
INLINE Vec<u16> halves_of(Floats a, Floats b) {
    return (Vec<u16>)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)a), (float32x4_t)b);
}
INLINE Vec<i16> rounded_product(Vec<i16> a, Vec<i16> b) { return (Vec<i16>)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b); }
INLINE Ints nearest(Floats v) { return (Ints)vcvtnq_s32_f32((float32x4_t)v); }
INLINE Floats fused(Floats a, Floats b, Floats c) {
    return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
INLINE Floats square_root(Floats v) { return (Floats)vsqrtq_f32((float32x4_t)v); }
INLINE Doubles square_root(Doubles v) { return (Doubles)vsqrtq_f64((float64x2_t)v); }
INLINE Block pick(Block v, Block from) { return (Block)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)from); }

#else

constexpr bool SHUFFLES = false;

INLINE Floats load_halves(const char *from) {
    Ints half = widen<i32, u16>(from), size = half & 0x7FFF;
    Ints normal = (size << 13) + (size >= 0x7C00 ? splat<Ints>(224 << 23) : splat<Ints>(112 << 23));
    Ints subnormal = (Ints)(__builtin_convertvector(size, Floats) * 0x1p-24f);
    return (Floats)((size < 0x400 ? subnormal : normal) | (Ints)((Vec<u32>)(half & 0x8000) << 16));
}

INLINE Vec<u16> halves_of(Floats a, Floats b) {
    auto bits = [](Floats v) LAMBDA {
        Ints size = (Ints)v & 0x7FFFFFFF;
        Ints normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
        Ints subnormal = (Ints)((Floats)size + 0.5f) - (126 << 23);  // the sum's last place is float16's
        Ints finite = lesser(size < 113 << 23 ? subnormal : normal, splat<Ints>(0x7C00));
        return (size > 255 << 23 ? splat<Ints>(0x7E00) : finite) | ((Ints)v >> 16 & 0x8000);
    };
    return low_halves(bits(a), bits(b));
}

INLINE Vec<i16> rounded_product(Vec<i16> a, Vec<i16> b) {
    using Products = Vec<i32, 8>;
    const Products products = __builtin_convertvector(a, Products) * __builtin_convertvector(b, Products);
    return __builtin_convertvector((products + (1 << 14)) >> 15, Vec<i16>);
}

// Round to the nearest integer, with halves to even. abs(v) must be below 2^22.
INLINE Ints nearest(Floats v) { return (Ints)(v + 0x1.8p23f) - (Ints)splat<Floats>(0x1.8p23f); }

INLINE Floats fused(Floats a, Floats b, Floats c) {
    for (int i = 0; i < COUNT<Floats>; i++) a[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return a;
}

template <class V> INLINE V square_root(V v) {
    for (int i = 0; i < COUNT<V>; i++) v[i] = static_cast<Lane<V>>(__builtin_sqrt(v[i]));
    return v;
}

INLINE Block pick(Block v, Block from) {
    Block picked{};
    for (int i = 0; i < 16; i++) picked[i] = from[i] < 16 ? v[from[i]] : 0;
    return picked;
}

#endif

}  // namespace
