// These kernels only move bytes.
#include "catalog.hpp"

namespace {

int least(int a, int b) { return a < b ? a : b; }

template <class T> void keep_every_other(const ph_grid &grid) {
    const i64 bytes = grid.lanes * sizeof(T);
    each_point(grid, [&](const char *src, char *dst) LAMBDA {
        for (i64 i = 0; i < bytes; i += BYTES)
            write(dst + i, in_order(shuffle<Unzip<0>>(read<Vec<T>>(src + 2 * i), read<Vec<T>>(src + 2 * i + BYTES))));
    });
}

#ifdef PH_AVX512
// This picks `pixels` pixels from two vectors of the source.
struct Picker {
    Vec<u8> order{};

    Picker(int keep, int every, int pixels) {
        for (int pixel = 0; pixel < pixels; pixel++)
            for (int byte = 0; byte < keep; byte++) order[pixel * keep + byte] = pixel * every + byte;
    }
    INLINE Vec<u8> operator()(const char *src) const {
        return pick(read<Vec<u8>>(src), read<Vec<u8>>(src + BYTES), order);
    }
};
#else
// This picks `pixels` pixels from two blocks of the source, as a byte shuffle reaches no further than its block.
struct Picker {
    Block order[2] = {~Block{}, ~Block{}};
    int apart;

    Picker(int keep, int every, int pixels) {
        const int fit = (16 - keep) / every + 1;
        apart = fit * every;
        for (int pixel = 0; pixel < pixels; pixel++)
            for (int byte = 0; byte < keep; byte++)
                order[pixel >= fit][pixel * keep + byte] = pixel % fit * every + byte;
    }
    INLINE Block operator()(const char *src) const {
        return pick(read<Block>(src), order[0]) | pick(read<Block>(src + apart), order[1]);
    }
};
#endif

// Transpose squares of 16 bytes a side. V holds several of them, which lie one below the other.
template <class V>
void transpose_blocks(const char *src, i64 src_step, char *dst, i64 dst_step, i64 rows, i64 columns) {
    constexpr int ITEM = sizeof(Lane<V>), SIDE = 16 / ITEM;
    each_vector(rows, COUNT<V>, [&](i64 row) LAMBDA {
        for (i64 next = 0; next < columns; next += SIDE) {
            const i64 column = next + SIDE > columns ? columns - SIDE : next;
            V line[SIDE];
            UNROLL for (int i = 0; i < SIDE; i++) line[i] =
                read_blocks<V>(src + (row + i) * src_step + column * ITEM, SIDE * src_step);
            transpose_in_blocks(line);
            UNROLL for (int i = 0; i < SIDE; i++) write(dst + (column + i) * dst_step + row * ITEM, line[i]);
        }
    });
}

template <class T> void transpose_items(const char *src, i64 src_step, char *dst, i64 dst_step, i64 rows, i64 columns) {
    constexpr int SIDE = 16 / sizeof(T);
    if (columns >= SIDE && rows >= LANES<T>)
        return transpose_blocks<Vec<T>>(src, src_step, dst, dst_step, rows, columns);
    if (columns >= SIDE && rows >= SIDE)
        return transpose_blocks<Vec<T, SIDE>>(src, src_step, dst, dst_step, rows, columns);
    for (i64 column = 0; column < columns; column++)
        for (i64 row = 0; row < rows; row++)
            write(dst + column * dst_step + row * sizeof(T), read<T>(src + row * src_step + column * sizeof(T)));
}

}  // namespace

int PH_SPACE::compacted(int keep, int every) {
    if (every == 2 * keep && 8 % keep == 0) return BYTES / keep;
    if (BYTES == 64) return least((128 - keep) / every + 1, 64 / keep);
    return least(2 * ((16 - keep) / every + 1), 16 / keep);
}

void PH_SPACE::compact(const ph_grid *grid, int keep, int every) {
    if (every == 2 * keep) {
        if (keep == 1) return keep_every_other<u8>(*grid);
        if (keep == 2) return keep_every_other<u16>(*grid);
        if (keep == 4) return keep_every_other<float>(*grid);
        if (keep == 8) return keep_every_other<double>(*grid);
    }
    const int pixels = compacted(keep, every);
    const Picker picker(keep, every, pixels);
    const i64 lanes = grid->lanes, src_step = pixels * every, dst_step = pixels * keep;
    each_point(*grid, [&](const char *src, char *dst) LAMBDA {
        for (i64 left = lanes; left > 0; left -= pixels, src += src_step, dst += dst_step) write(dst, picker(src));
    });
}

void PH_SPACE::transpose(const char *src, i64 src_step, char *dst, i64 dst_step, i64 rows, i64 columns, int item) {
    auto move = item == 1   ? transpose_items<u8>
                : item == 2 ? transpose_items<u16>
                : item == 4 ? transpose_items<u32>
                            : transpose_items<u64>;
    move(src, src_step, dst, dst_step, rows, columns);
}
