// Parts the taps of adjacent blocks: item i of a row goes to row i % K. Built for each tuned instruction set.
#include "../vector/catalog.hpp"

namespace {

template <int Odd, class V> INLINE V every_other(V a, V b) { return in_order(shuffle<Unzip<Odd>>(a, b)); }

// Every third lane of three vectors, in two shuffles. Below 64 bytes, a shuffle is quick only within a block.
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

template <class T, int K> void deal(const ph_grid *grid, i64 apart) {
    using V = Vec<T>;
    const i64 bytes = grid->lanes * sizeof(T);
    each_point(*grid, [&](const char *src, char *dst) LAMBDA {
        for (char *const end = dst + bytes; dst < end; src += K * BYTES, dst += BYTES) {
            V v[K];
            UNROLL for (int i = 0; i < K; i++) v[i] = K == 3 && GROUP < BYTES ? read_blocks<V>(src + i * GROUP, 3 * GROUP) : read<V>(src + i * BYTES);
            if constexpr (K == 2) {
                write(dst, every_other<0>(v[0], v[1])), write(dst + apart, every_other<1>(v[0], v[1]));
            } else if constexpr (K == 3) {
                write(dst, every_third<0>(v[0], v[1], v[2]));
                write(dst + apart, every_third<1>(v[0], v[1], v[2]));
                write(dst + 2 * apart, every_third<2>(v[0], v[1], v[2]));
            } else {
                const V even[] = {every_other<0>(v[0], v[1]), every_other<0>(v[2], v[3])};
                const V odd[] = {every_other<1>(v[0], v[1]), every_other<1>(v[2], v[3])};
                write(dst, every_other<0>(even[0], even[1])), write(dst + 2 * apart, every_other<1>(even[0], even[1]));
                write(dst + apart, every_other<0>(odd[0], odd[1])), write(dst + 3 * apart, every_other<1>(odd[0], odd[1]));
            }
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
