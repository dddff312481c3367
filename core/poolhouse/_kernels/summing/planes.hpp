// Adds blocks whose cells are adjacent, as they are with channels first. The kernels read whole rows of eight cells.
#pragma once

#include "order.hpp"

namespace {

template <class In, class T> class PlaneSums {
    using V = Vec<T>;
    using Bits = Vec<Int<sizeof(T)>>;
    static constexpr i64 L = LANES<T>, PARTS = ROW / L, IN = sizeof(In), GROUP_BYTES = GROUP_CELLS * IN;
    static constexpr i64 AHEAD = 2048;  // bytes

    // Eight values: the cells of a row, or a sum for each of eight planes or groups.
    struct Eight {
        V part[PARTS];
        INLINE Eight operator+(const Eight &other) const {
            Eight sum;
            UNROLL for (int i = 0; i < PARTS; i++) sum.part[i] = part[i] + other.part[i];
            return sum;
        }
        INLINE Eight only(const Eight &mask) const {
            Eight kept;
            UNROLL for (int i = 0; i < PARTS; i++) kept.part[i] = (V)((Bits)part[i] & (Bits)mask.part[i]);
            return kept;
        }
    };

    static INLINE Eight row_at(const char *group, int row) {
        Eight cells;
        UNROLL for (int i = 0; i < PARTS; i++) cells.part[i] =
            in_turn(load<T, In>(group + (row * ROW + i * L) * IN), row);
        return cells;
    }

    // Return the mask of a last row, given how many cells there are in all.
    static INLINE Eight last_row_of(i64 cells) {
        Eight mask;
        UNROLL for (int i = 0; i < PARTS; i++) mask.part[i] = (V)first_lanes<Bits>((cells - 1) % ROW + 1 - i * L);
        return mask;
    }

    static INLINE Eight columns_of(const char *group, i64 ahead) {
        prefetch<GROUP_BYTES>(group + ahead);
        return tree<8>([&](int row) LAMBDA { return row_at(group, row); });
    }

    // Add each pair of neighbours, of a followed by b. If a row is one vector, all rounds but the last keep within its
    // halves, as those shuffles are the quick ones.
    template <bool IsLast = false> static INLINE Eight pairs(const Eight &a, const Eight &b) {
        const auto part = [&](int i) LAMBDA { return i < PARTS ? a.part[i] : b.part[i - PARTS]; };
        Eight sums;
        UNROLL for (int i = 0; i < PARTS; i++) {
            const V low = part(2 * i), high = part(2 * i + 1);
            const V within = shuffle<Unzip<0>>(low, high) + shuffle<Unzip<1>>(low, high);
            if constexpr (PARTS > 1) sums.part[i] = in_order(within);
            else sums.part[i] = IsLast ? shuffle<Blocks<0>>(low, high) + shuffle<Blocks<1>>(low, high) : within;
        }
        return sums;
    }

    // Return the sums of eight groups. columns(i) gives the sums of the columns of each.
    template <int First = 0, int Count = 8, class Columns> static INLINE Eight groups(Columns columns) {
        if constexpr (Count == 1) {
            return columns(First);
        } else {
            const Eight left = groups<First, Count / 2>(columns);
            return pairs<Count == 8>(left, groups<First + Count / 2, Count / 2>(columns));
        }
    }

    static INLINE T total_of(const Eight &sums) {
        return groups([&](int) LAMBDA { return sums; }).part[0][0];  // each round is then the same for all eight
    }

    static __attribute__((noinline)) void whole_groups(const char *from, i64 step, i64 count, Eight *sums) {
        for (; count; count--, from += GROUP_BYTES)
            *sums++ = groups([&](int plane) LAMBDA { return columns_of(from + plane * step, 8 * step); });
    }

    template <int Rows> static void small_planes_of(const char *from, i64 step, i64 cells, i64 batches, char *to) {
        const i64 whole = (cells - 1) / GROUP_CELLS;
        const Eight mask = last_row_of(cells);
        Eight sums[8] = {};
        for (; batches; batches--, from += 8 * step, to += sizeof(Eight)) {
            if (whole) whole_groups(from, step, whole, sums);
            Eight sum = groups([&](int plane) LAMBDA {
                const char *const group = from + plane * step + whole * GROUP_BYTES;
                prefetch<(Rows * ROW * IN - 1) / 64 * 64>(group + (whole ? 8 * step : AHEAD));
                return tree<Rows>([&](int row) LAMBDA {
                    return row + 1 < Rows ? row_at(group, row) : row_at(group, row).only(mask);
                });
            });
            if (whole) sums[whole] = sum, sum = tree<8>([&](int group) LAMBDA { return sums[group]; });
            UNROLL for (int i = 0; i < PARTS; i++) write(to + i * BYTES, sum.part[i] + 0);
        }
    }

   public:
    // Return the bytes that are read of so many cells.
    static i64 reach(i64 cells) { return divided_up(cells, ROW) * ROW * IN; }

    // Write the float64 sum of the blocks of each of some planes. Any pause in the loads is lost time, as the cache
    // delivers no faster afterwards, so all the loops are here.
    static __attribute__((noinline)) void large_planes(const char *plane, i64 step, i64 cells, i64 planes, double *to) {
        const i64 blocks = cells / BLOCK_CELLS, rest = cells % BLOCK_CELLS;
        const i64 whole = (rest - 1) / GROUP_CELLS, last = (rest - 1) % GROUP_CELLS / ROW;
        const Eight mask = last_row_of(cells);
        for (; planes; planes--, plane += step) {
            const char *from = plane;
            double total = 0;
            for (i64 left = blocks; left; left--, from += BLOCK_CELLS * IN)
                total +=
                    total_of(groups([&](int group) LAMBDA { return columns_of(from + group * GROUP_BYTES, AHEAD); }));
            if (rest) {
                const char *const end = from + whole * GROUP_BYTES;
                const Eight cut = tree<8>([&](int row) LAMBDA {
                    if (row <= last && row % 2 == 0) __builtin_prefetch(end + row * ROW * IN + AHEAD);
                    return row < last ? row_at(end, row) : row == last ? row_at(end, row).only(mask) : Eight{};
                });
                const auto columns = [&](int group) LAMBDA {
                    return group < whole    ? columns_of(from + group * GROUP_BYTES, AHEAD)
                           : group == whole ? cut
                                            : Eight{};
                };
                total += total_of(groups(columns));
            }
            *to++ = total;
        }
    }

    // Write the sums of so many times eight planes, each of which is at most a block.
    static void small_planes(const char *from, i64 step, i64 cells, i64 batches, char *to) {
        static constexpr decltype(&small_planes) KERNELS[] = {
            small_planes_of<1>, small_planes_of<2>, small_planes_of<3>, small_planes_of<4>,
            small_planes_of<5>, small_planes_of<6>, small_planes_of<7>, small_planes_of<8>};
        KERNELS[(cells - 1) % GROUP_CELLS / ROW](from, step, cells, batches, to);
    }
};

}  // namespace
