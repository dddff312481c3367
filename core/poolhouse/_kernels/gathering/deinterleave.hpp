// Separates the taps of adjacent blocks of K cells in registers, so that cell i goes to vector i % K.
#pragma once

#include "../vector/simd.hpp"

namespace {

template <int Odd, class V> INLINE V every_other(V a, V b) { return in_order(shuffle<Unzip<Odd>>(a, b)); }

// Two shuffles pick every third lane of three vectors. Below AVX-512, a shuffle is quick only within 16 bytes.
constexpr int GROUP = BYTES == 64 ? 64 : 16;

template <int First, bool Last> struct Thirds {
    static constexpr int at(int i, int n, int block) {
        const int group = block * GROUP / 16, start = i / group * group, from = i % group * 3 + First;
        if (Last) return from < 2 * group ? i : n + start + from % group;
        return from < 2 * group ? from / group * n + start + from % group : i;
    }
};

template <int First, class V> INLINE V every_third(V a, V b, V c) {
    return shuffle<Thirds<First, true>>(shuffle<Thirds<First, false>>(a, b), c);
}

// Read K vectors and separate their taps. Also prefetch the bytes that lie `ahead` of them.
template <int K, class V> INLINE void read_deinterleaved(const char *from, i64 ahead, V (&taps)[K]) {
    prefetch<K * BYTES>(from + ahead);
    V v[K];
    UNROLL for (int i = 0; i < K; i++) {
        v[i] = K == 3 && GROUP < BYTES ? read_blocks<V>(from + i * GROUP, 3 * GROUP) : read<V>(from + i * BYTES);
    }
    if constexpr (K == 1) {
        taps[0] = v[0];
    } else if constexpr (K == 2) {
        taps[0] = every_other<0>(v[0], v[1]), taps[1] = every_other<1>(v[0], v[1]);
    } else if constexpr (K == 3) {
        taps[0] = every_third<0>(v[0], v[1], v[2]);
        taps[1] = every_third<1>(v[0], v[1], v[2]);
        taps[2] = every_third<2>(v[0], v[1], v[2]);
    } else {
        const V even[] = {every_other<0>(v[0], v[1]), every_other<0>(v[2], v[3])};
        const V odd[] = {every_other<1>(v[0], v[1]), every_other<1>(v[2], v[3])};
        taps[0] = every_other<0>(even[0], even[1]), taps[2] = every_other<1>(even[0], even[1]);
        taps[1] = every_other<0>(odd[0], odd[1]), taps[3] = every_other<1>(odd[0], odd[1]);
    }
}

}  // namespace
