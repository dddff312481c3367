// Reduces windows two pixels wide at stride 2, where a pixel is a few channels in at most 16 bytes, as in a photograph.
// Each 16-byte block of a vector takes as many whole windows as it holds, and a byte shuffle sorts their channels.
#pragma once

#include "reducer.hpp"

namespace {

// Two neighbours of a narrow integer can be added as the halves of one accumulator.
template <class R> constexpr bool adds_halves =
    R::ADDS && !R::ROUNDS && 2 * sizeof(typename R::In) == sizeof(typename R::Acc);

#ifndef PH_AVX512  // its shuffles are not held to blocks, and the planner takes these kernels from AVX2

// Rows is 0 for any number of rows and slices.
template <class R, int Rows> struct PixelPairs {
    using V = typename R::V;
    using In = typename R::In;
    using Bytes = Vec<u8>;
    static constexpr i64 BLOCKS = BYTES / 16, IN = sizeof(In), ACC = sizeof(typename R::Acc);

    R reducer;
    const Epilogue<R> last_touch;
    const i64 slices, slice_step, rows, row_step, pixel;
    const i64 windows, consumed, produced;  // in one block; the last two are bytes
    Bytes order;

    INLINE explicit PixelPairs(const ph_box &box)
        : reducer(*box.how),
          last_touch(*box.how, box.clamp, box.divisor),
          slices(box.taps[1]),
          slice_step(box.tap_step[1]),
          rows(box.taps[2]),
          row_step(box.tap_step[2]),
          pixel(box.tap_step[0]),
          windows(adds_halves<R> ? 8 / int(pixel) : (16 + int(pixel)) / int(2 * pixel)),
          consumed(2 * windows * pixel),
          produced(windows * pixel / IN * ACC) {
        // A sum of halves needs each value beside its partner. Any other result is found where the left pixel lies.
        u8 places[16] = {}, *place = places;
        for (int left = 0; left < consumed; left += 2 * pixel)
            for (int value = left; value < left + pixel; value += IN)
                for (int byte = 0; byte < ACC; byte++) *place++ = value + byte / IN * pixel + byte % IN;
        order = read_blocks<Bytes>(reinterpret_cast<const char *>(places), 0);
    }

    // Return how many bytes one step reads, from its first.
    INLINE i64 reach() const {
        return (slices - 1) * slice_step + (rows - 1) * row_step + (BLOCKS - 1) * consumed + pixel + 16;
    }

    template <class Load> INLINE V columns(const char *top, Load load) {
        auto state = reducer.first(load(top));
        UNROLL for (int row = 1; row < Rows; row++) R::take(state, load(top + row * row_step));
        for (i64 slice = 0; !Rows && slice < slices; slice++)
            for (i64 row = !slice; row < rows; row++) R::take(state, load(top + slice * slice_step + row * row_step));
        return reducer.result(state);
    }

    // Return the results of one step, at the start of each block. load(from) gives the bytes of its blocks.
    template <class Load> INLINE V step(const char *src, Load load) {
        if constexpr (adds_halves<R>) {
            return columns(src,
                           [&](const char *from) LAMBDA { return (V)sums_of_pairs((Vec<In>)pick(load(from), order)); });
        } else {
            const auto values = [&](const char *from) LAMBDA { return (V)load(from); };
            return last_touch((V)pick((Bytes)R::combine(columns(src, values), columns(src + pixel, values)), order));
        }
    }

    // Store the results of one step, but nothing at or after `end`.
    INLINE void store_before(char *dst, const char *end, V results) const {
        UNROLL for (int i = 0; i < BLOCKS; i++, dst += produced) {
            if (end - dst >= 16) write(dst, block_of(results, i));
            else if (dst < end) write_some(dst, block_of(results, i), end - dst);
        }
    }
};

// This takes the last windows of the input, where a whole block would pass its end.
template <class R>
__attribute__((noinline, cold)) int last_pixel_pairs(const ph_box *box, const char *src, char *dst, const char *end) {
    PixelPairs<R, 0> row(*box);
    const auto load = [&](const char *from) {
        Block blocks[row.BLOCKS];
        for (int i = 0; i < row.BLOCKS; i++) {
            const Vec<u8> bytes = load_before<u8, u8>(from + i * row.consumed, box->limit);
            blocks[i] = read<Block>(&bytes);
        }
        return read<Vec<u8>>(blocks);
    };
    for (; dst < end; src += row.BLOCKS * row.consumed, dst += row.BLOCKS * row.produced)
        row.store_before(dst, end, row.step(src, load));
    return row.reducer.saw_nan();
}

template <class R, int Rows> __attribute__((noinline)) int pixel_pairs(const ph_box *box) {
    PixelPairs<R, Rows> row(*box);
    constexpr i64 BLOCKS = row.BLOCKS;
    const i64 bytes = box->grid.lanes * row.pixel / row.IN * row.ACC, steps = divided_up(bytes, BLOCKS * row.produced);
    const i64 stored = (BLOCKS - 1) * row.produced + 16, ahead = row.row_step < 2048 ? 4096 : 2 * row.row_step;
    const char *const safe = box->limit - row.reach() - (steps - 1) * BLOCKS * row.consumed;
    const auto load = [&](const char *from) LAMBDA { return read_blocks<Vec<u8>>(from, row.consumed); };
    bool is_cut_short = false;
    const i64 count = box->grid.n[2], src_step = box->grid.src_step[2], dst_step = box->grid.dst_step[2];
    each_row(box->grid, [&](const char *first, char *start) LAMBDA {
        for (i64 left = count; left; left--, first += src_step, start += dst_step) {
            if (__builtin_expect(first > safe, 0)) {
                is_cut_short = true;
                continue;
            }
            // A store may reach into the rows that follow this one without a gap, as they are written later.
            const char *src = first, *const end = start + bytes,
                       *const room = dst_step == bytes ? start + left * bytes : end;
            char *dst = start;
            for (const char *const stop = room - stored < end ? room - stored : end; dst < stop;
                 src += BLOCKS * row.consumed, dst += BLOCKS * row.produced) {
                UNROLL for (int i = 0; i < Rows; i++) __builtin_prefetch(src + i * row.row_step + ahead);
                const typename R::V results = row.step(src, load);
                UNROLL for (int i = 0; i < BLOCKS; i++) write(dst + i * row.produced, block_of(results, i));
            }
            for (; dst < end; src += BLOCKS * row.consumed, dst += BLOCKS * row.produced)
                row.store_before(dst, end, row.step(src, load));
        }
    });
    int saw_nan = row.reducer.saw_nan();
    if (is_cut_short)
        each_point(box->grid, [&](const char *src, char *dst) LAMBDA {
            if (src > safe) saw_nan |= last_pixel_pairs<R>(box, src, dst, dst + bytes);
        });
    return saw_nan;
}

#endif

}  // namespace
