// Copies the taps of adjacent blocks into a row each. Built for each tuned instruction set.
#include "deal.hpp"

#include "../vector/catalog.hpp"

namespace {

template <class T, int K> void deal(const ph_grid *grid, i64 apart, i64 ahead) {
    const i64 bytes = grid->lanes * sizeof(T);
    each_point(*grid, [&](const char *src, char *dst) LAMBDA {
        for (char *const end = dst + bytes; dst < end; src += K * BYTES, dst += BYTES) {
            Vec<T> hands[K];
            read_dealt(src, ahead, hands);
            UNROLL for (int i = 0; i < K; i++) write(dst + i * apart, hands[i]);
        }
    });
}

template <class T> ph_deal_fn dealer_of(i64 rows) {
    return rows == 2 ? deal<T, 2> : rows == 3 ? deal<T, 3> : rows == 4 ? deal<T, 4> : nullptr;
}

}  // namespace

ph_deal_fn PH_SPACE::dealer(i64 item_bytes, i64 rows) {
    switch (item_bytes) {
        case 1: return dealer_of<u8>(rows);
        case 2: return dealer_of<u16>(rows);
        case 4: return dealer_of<float>(rows);
        case 8: return dealer_of<double>(rows);
        default: return nullptr;
    }
}
