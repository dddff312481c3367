// Adds blocks whose cells are adjacent, as they are with channels first.
#pragma once

#include "order.hpp"

namespace {

template <class In, class T> struct PlaneSums {
    using V = Vec<T>;
    using Bits = Vec<Int<sizeof(T)>>;
    static constexpr i64 L = LANES<T>, PARTS = ROW / L, IN = sizeof(In);

    // Eight values: the cells of a row, or a sum for each of eight planes or groups.
    struct Eight {
        V part[PARTS];
        INLINE Eight operator+(const Eight &other) const {
            Eight sum;
            UNROLL for (int i = 0; i < PARTS; i++) sum.part[i] = part[i] + other.part[i];
            return sum;
        }
    };

    // Add each pair of neighbours, of a followed by b.
    static INLINE Eight pairs(const Eight &a, const Eight &b) {
        const auto part = [&](int i) LAMBDA { return i < PARTS ? a.part[i] : b.part[i - PARTS]; };
        Eight sums;
        UNROLL for (int i = 0; i < PARTS; i++) {
            const V low = part(2 * i), high = part(2 * i + 1);
            sums.part[i] = in_order(shuffle<Unzip<0>>(low, high) + shuffle<Unzip<1>>(low, high));
        }
        return sums;
    }

    // Return the sums of eight groups that lie `step` apart. Each has so many rows, and the last row keeps these lanes.
    template <int Rows, bool Masks> static INLINE Eight groups(const char *from, i64 step, const Eight &kept, i64 ahead) {
        const auto columns = [&]() LAMBDA {
            const char *const group = std::exchange(from, from + step);
            prefetch<Rows * ROW * IN>(group + ahead);
            return tree<Rows>([&](int row) LAMBDA {
                Eight cells;
                UNROLL for (int i = 0; i < PARTS; i++) {
                    cells.part[i] = load<T, In>(group + (row * ROW + i * L) * IN);
                    if (Masks && row == Rows - 1) cells.part[i] = (V)((Bits)cells.part[i] & (Bits)kept.part[i]);
                }
                return cells;
            });
        };
        const auto two = [&]() LAMBDA {
            const Eight first = columns();
            return pairs(first, columns());
        };
        const auto four = [&]() LAMBDA {
            const Eight first = two();
            return pairs(first, two());
        };
        const Eight first = four();
        return pairs(first, four());
    }

    template <int Rows> static __attribute__((noinline)) void some_rows(const char *from, i64 step, const Eight &kept, i64 ahead, Eight &sums) {
        sums = groups<Rows, true>(from, step, kept, ahead);
    }

    static INLINE T block(const char *from) {
        const Eight sums = groups<8, false>(from, GROUP_CELLS * IN, {}, 2 * BLOCK_CELLS * IN);
        return tree<8>([&](int group) LAMBDA { return sums.part[group / L][group % L]; });
    }

    // This adds a last block that is not full, for eight planes at once.
    class Rest {
        static constexpr void (*KERNELS[])(const char *, i64, const Eight &, i64, Eight &) = {
            some_rows<1>, some_rows<2>, some_rows<3>, some_rows<4>, some_rows<5>, some_rows<6>, some_rows<7>, some_rows<8>};
        const i64 whole, last;  // so many full groups, and then one of 1 to 64 cells
        Eight all, kept;

       public:
        explicit Rest(i64 cells) : whole((cells - 1) / GROUP_CELLS), last(cells - whole * GROUP_CELLS) {
            for (int i = 0; i < PARTS; i++)
                all.part[i] = (V)~Bits{}, kept.part[i] = (V)first_lanes<Bits>((last - 1) % ROW + 1 - i * L);
        }
        // Return the bytes that are read of each plane.
        i64 reach() const { return (whole * GROUP_CELLS + (last + ROW - 1) / ROW * ROW) * IN; }

        INLINE Eight sums(const char *from, i64 step) const {
            const i64 ahead = 8 * step < 2048 ? 16 * step : 8 * step;
            Eight sums[8];
            for (i64 group = 0; group < whole; group++) some_rows<8>(from + group * GROUP_CELLS * IN, step, all, ahead, sums[group]);
            KERNELS[(last - 1) / ROW](from + whole * GROUP_CELLS * IN, step, kept, ahead, sums[whole]);
            if (!whole) return sums[0] + Eight{};
            return tree<8>([&](int group) LAMBDA { return group <= whole ? sums[group] : Eight{}; }) + Eight{};
        }
    };
};

}  // namespace
