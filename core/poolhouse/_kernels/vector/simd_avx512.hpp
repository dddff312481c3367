// This is the vector layer for AVX-512 with VBMI: Ice Lake, Zen 4 and later.
// simd_avx2.hpp says what each operation does.
#pragma once

namespace {

constexpr bool SHUFFLES = true;

template <class V> INLINE V greater(V a, V b) {
    if constexpr (same<V, Floats>) return _mm512_max_ps(a, b);
    else if constexpr (same<V, Doubles>) return _mm512_max_pd(a, b);
    else return a > b ? a : b;
}

template <class V> INLINE V lesser(V a, V b) {
    if constexpr (same<V, Floats>) return _mm512_min_ps(a, b);
    else if constexpr (same<V, Doubles>) return _mm512_min_pd(a, b);
    else return a < b ? a : b;
}

template <class To, class From> INLINE Vec<To> widen(const char *from) {
    static_assert(sizeof(To) <= 4, "64-bit integers are left to AVX2");
    constexpr bool sign = std::is_signed_v<From>;
    if constexpr (sizeof(To) == 4 * sizeof(From)) {
        return (Vec<To>)(sign ? _mm512_cvtepi8_epi32(read<__m128i>(from)) : _mm512_cvtepu8_epi32(read<__m128i>(from)));
    } else {
        const __m256i v = read<__m256i>(from);
        if constexpr (sizeof(To) == 4) return (Vec<To>)(sign ? _mm512_cvtepi16_epi32(v) : _mm512_cvtepu16_epi32(v));
        else return (Vec<To>)(sign ? _mm512_cvtepi8_epi16(v) : _mm512_cvtepu8_epi16(v));
    }
}

INLINE Doubles doubles_of(Vec<float, 8> v) { return _mm512_cvtps_pd(v); }
INLINE Doubles doubles_of(Vec<i32, 8> v) { return _mm512_cvtepi32_pd((__m256i)v); }
INLINE Floats load_halves(const char *from) { return _mm512_cvtph_ps(read<__m256i>(from)); }

INLINE Vec<u16> halves_of(Floats a, Floats b) {
    const __m512i low = _mm512_castsi256_si512(_mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
    return (Vec<u16>)_mm512_inserti64x4(low, _mm512_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT), 1);
}

INLINE Vec<u16> high_half(Vec<u16> a, Vec<u16> b) { return (Vec<u16>)_mm512_mulhi_epu16((__m512i)a, (__m512i)b); }
INLINE Vec<i16> rounded_product(Vec<i16> a, Vec<i16> b) {
    return (Vec<i16>)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}
INLINE Ints nearest(Floats v) { return (Ints)_mm512_cvtps_epi32(v); }
INLINE Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats square_root(Floats v) { return _mm512_sqrt_ps(v); }
INLINE Doubles square_root(Doubles v) { return _mm512_sqrt_pd(v); }

// Any shuffle of two vectors is one instruction here, so Unzip spans them whole and leaves nothing to join.
template <class V> INLINE V in_order(V v) { return v; }

INLINE Vec<u16> low_halves(Ints a, Ints b) { return shuffle<Unzip<0>>((Vec<u16>)a, (Vec<u16>)b); }
INLINE Vec<u8> low_bytes(Vec<u16> a, Vec<u16> b) { return shuffle<Unzip<0>>((Vec<u8>)a, (Vec<u8>)b); }
INLINE Vec<u8> low_bytes(Ints a, Ints b, Ints c, Ints d) { return low_bytes(low_halves(a, b), low_halves(c, d)); }

// Byte i is byte from[i] of a followed by b.
INLINE Vec<u8> pick(Vec<u8> a, Vec<u8> b, Vec<u8> from) {
    return (Vec<u8>)_mm512_permutex2var_epi8((__m512i)a, (__m512i)from, (__m512i)b);
}

INLINE Vec<u8> pick(Vec<u8> v, Vec<u8> from) { return (Vec<u8>)_mm512_shuffle_epi8((__m512i)v, (__m512i)from); }

template <class V> INLINE Block block_of(V v, int which) { return read<Block>((const char *)&v + 16 * which); }

template <class V> INLINE V read_blocks(const char *from, i64 apart) {
    if constexpr (sizeof(V) == 16) {
        return read<V>(from);
    } else {
        __m512i v = _mm512_castsi128_si512(read<__m128i>(from));
        v = _mm512_inserti32x4(v, read<__m128i>(from + apart), 1);
        v = _mm512_inserti32x4(v, read<__m128i>(from + 2 * apart), 2);
        return (V)_mm512_inserti32x4(v, read<__m128i>(from + 3 * apart), 3);
    }
}

}  // namespace
