// Copies the taps of adjacent blocks into a line each. It is built for each tuned instruction set.
#include "deinterleave.hpp"

#include "../vector/catalog.hpp"

namespace {

template <class T, int K> void deinterleave(const ph_grid *grid, i64 apart, i64 ahead) {
    const i64 bytes = grid->lanes * sizeof(T);
    each_point(*grid, [&](const char *src, char *dst) LAMBDA {
        for (char *const end = dst + bytes; dst < end; src += K * BYTES, dst += BYTES) {
            Vec<T> taps[K];
            read_deinterleaved(src, ahead, taps);
            UNROLL for (int i = 0; i < K; i++) write(dst + i * apart, taps[i]);
        }
    });
}

template <class T> ph_deinterleave_fn deinterleaver_of(i64 taps) {
    return taps == 2 ? deinterleave<T, 2> : taps == 3 ? deinterleave<T, 3> : taps == 4 ? deinterleave<T, 4> : nullptr;
}

}  // namespace

ph_deinterleave_fn PH_SPACE::deinterleaver(i64 item_bytes, i64 taps) {
    switch (item_bytes) {
        case 1: return deinterleaver_of<u8>(taps);
        case 2: return deinterleaver_of<u16>(taps);
        case 4: return deinterleaver_of<float>(taps);
        case 8: return deinterleaver_of<double>(taps);
        default: return nullptr;
    }
}
