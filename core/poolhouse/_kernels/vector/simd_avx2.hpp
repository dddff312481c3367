// This is the vector layer for AVX2 with FMA and F16C.
#pragma once

namespace {

constexpr bool SHUFFLES = true;

// Return a > b ? a : b, which is b when either is NaN.
template <class V> INLINE V greater(V a, V b) {
    if constexpr (same<V, Floats>) return _mm256_max_ps(a, b);
    else if constexpr (same<V, Doubles>) return _mm256_max_pd(a, b);
    else return a > b ? a : b;
}

template <class V> INLINE V lesser(V a, V b) {
    if constexpr (same<V, Floats>) return _mm256_min_ps(a, b);
    else if constexpr (same<V, Doubles>) return _mm256_min_pd(a, b);
    else return a < b ? a : b;
}

template <class To, class From> INLINE Vec<To> widen(const char *from) {
    constexpr int bytes = LANES<To> * sizeof(From);
    constexpr bool sign = std::is_signed_v<From>;
    __m128i v;
    if constexpr (bytes == 16) v = read<__m128i>(from);
    else v = _mm_cvtsi64_si128(read<Int<bytes>>(from));
    if constexpr (sizeof(From) == 4) return (Vec<To>)_mm256_cvtepi32_epi64(v);
    else if constexpr (sizeof(From) == 2 && sizeof(To) == 4)
        return (Vec<To>)(sign ? _mm256_cvtepi16_epi32(v) : _mm256_cvtepu16_epi32(v));
    else if constexpr (sizeof(From) == 2) return (Vec<To>)(sign ? _mm256_cvtepi16_epi64(v) : _mm256_cvtepu16_epi64(v));
    else if constexpr (sizeof(To) == 2) return (Vec<To>)(sign ? _mm256_cvtepi8_epi16(v) : _mm256_cvtepu8_epi16(v));
    else if constexpr (sizeof(To) == 4) return (Vec<To>)(sign ? _mm256_cvtepi8_epi32(v) : _mm256_cvtepu8_epi32(v));
    else return (Vec<To>)(sign ? _mm256_cvtepi8_epi64(v) : _mm256_cvtepu8_epi64(v));
}

INLINE Doubles doubles_of(Vec<float, 4> v) { return _mm256_cvtps_pd(v); }
INLINE Doubles doubles_of(Vec<i32, 4> v) { return _mm256_cvtepi32_pd((__m128i)v); }
INLINE Floats load_halves(const char *from) { return _mm256_cvtph_ps(read<__m128i>(from)); }

// Round two vectors of floats to one vector of float16 bits.
INLINE Vec<u16> halves_of(Floats a, Floats b) {
    return (Vec<u16>)_mm256_set_m128i(_mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT),
                                      _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

// Return the high 16 bits of each lane's product.
INLINE Vec<u16> high_half(Vec<u16> a, Vec<u16> b) { return (Vec<u16>)_mm256_mulhi_epu16((__m256i)a, (__m256i)b); }

// Return a * b / 2^15, with halves rounded up. `b` is positive.
INLINE Vec<i16> rounded_product(Vec<i16> a, Vec<i16> b) {
    return (Vec<i16>)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}

INLINE Ints nearest(Floats v) { return (Ints)_mm256_cvtps_epi32(v); }
INLINE Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats square_root(Floats v) { return _mm256_sqrt_ps(v); }
INLINE Doubles square_root(Doubles v) { return _mm256_sqrt_pd(v); }

template <class V> INLINE V in_order(V v) { return (V)_mm256_permute4x64_epi64((__m256i)v, 0xD8); }

INLINE Vec<u16> low_halves(Ints a, Ints b) {
    return (Vec<u16>)in_order(_mm256_packus_epi32((__m256i)(a & 0xFFFF), (__m256i)(b & 0xFFFF)));
}

INLINE Vec<u8> low_bytes(Vec<u16> a, Vec<u16> b) {
    return (Vec<u8>)in_order(_mm256_packus_epi16((__m256i)(a & 0xFF), (__m256i)(b & 0xFF)));
}

// Pack the low byte of every lane. The lanes must fit in 16 bits, signed.
INLINE Vec<u8> low_bytes(Ints a, Ints b, Ints c, Ints d) {
    auto pair = [](Ints x, Ints y)
                    LAMBDA { return (__m256i)((Vec<u16>)_mm256_packs_epi32((__m256i)x, (__m256i)y) & 0xFF); };
    return (Vec<u8>)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(pair(a, b), pair(c, d)),
                                                _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// Byte i is v[from[i]], or 0 where from[i] is 255.
INLINE Block pick(Block v, Block from) { return (Block)_mm_shuffle_epi8((__m128i)v, (__m128i)from); }

// Pick within each 16-byte block.
INLINE Vec<u8> pick(Vec<u8> v, Vec<u8> from) { return (Vec<u8>)_mm256_shuffle_epi8((__m256i)v, (__m256i)from); }

// Return the first or the second 16-byte block.
template <class V> INLINE Block block_of(V v, int which) {
    return (Block)(which ? _mm256_extracti128_si256((__m256i)v, 1) : _mm256_castsi256_si128((__m256i)v));
}

// Read a vector whose 16-byte blocks lie `apart` bytes from each other.
template <class V> INLINE V read_blocks(const char *from, i64 apart) {
    if constexpr (sizeof(V) == 16) return read<V>(from);
    else return (V)_mm256_set_m128i(read<__m128i>(from + apart), read<__m128i>(from));
}

}  // namespace
