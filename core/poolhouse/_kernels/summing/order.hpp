// The order in which the cells of a global window are added, whatever the layout, the instruction set and the threads.
//
// The cells are taken in row-major order and cut into blocks of 512, where the last is filled up with zeros. A block is
// 8 groups, and a group is 8 rows of 8 cells. Each column of a group is added as a tree of pairs, then the columns, and
// then the groups. The blocks' sums are added one after another, in float64.
//
// With channels first, a row is one vector. With channels last, it is eight neighbouring pixels.
#pragma once

#include "../vector/simd.hpp"

namespace {

constexpr i64 ROW = 8, GROUP_CELLS = 64, BLOCK_CELLS = 512;

// Return the sum of term(First) and the terms after it, up to Count, as a tree of pairs. Zeros would not change it.
template <int Count, int First = 0, int Width = 8, class Term> INLINE auto tree(Term term) {
    if constexpr (Width == 1) {
        return term(First);
    } else {
        const auto left = tree<Count, First, Width / 2>(term);
        if constexpr (First + Width / 2 >= Count) return left;
        else return left + tree<Count, First + Width / 2, Width / 2>(term);
    }
}

// Keep the loads of a tree in their order, as a CPU prefetches only for that. It is enough to fix one of each pair.
template <class V> INLINE V in_turn(V loaded, int term) { return term % 2 ? loaded : held(loaded); }

// Adds values that come one at a time. V is a float, a double or a vector of them.
template <class V, class Total = V> class InterleavedSum {
    V cells[GROUP_CELLS], groups[8] = {};
    Total total{};
    int held = 0, group = 0;

    __attribute__((noinline)) void end_group() {
        while (held < GROUP_CELLS) cells[held++] = V{};
        groups[group++] = tree<8>(
            [&](int column) LAMBDA { return tree<8>([&](int row) LAMBDA { return cells[row * ROW + column]; }); });
        held = 0;
        if (group == 8) end_block();
    }
    void end_block() {
        total += tree<8>([&](int at) LAMBDA { return std::exchange(groups[at], V{}); });
        group = 0;
    }

   public:
    INLINE void add(V value) {
        cells[held++] = value;
        if (held == GROUP_CELLS) end_group();
    }
    Total result() {
        if (held) end_group();
        return end_block(), total;
    }
};

}  // namespace
