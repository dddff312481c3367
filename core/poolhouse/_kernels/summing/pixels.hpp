// Adds blocks whose lanes are adjacent, as they are with channels last.
#pragma once

#include <algorithm>

#include "order.hpp"

namespace {

struct Readable {
    const char *start, *limit;
};

// One pass adds up to eight runs of values as a tree, and then the sums that wait for that on a stack.
struct Pass {
    const char *from;
    i64 step, values;  // from one run to the next, and in each
    Readable readable;
    char *to;          // the first waiting sum, which the result replaces
    i64 pitch, joins;  // from one waiting sum to the next, and how many there are
    bool prefetches;   // whether later passes read on from the end of the last run
};

// A step takes two vectors, and starts on a cache line where that pays. So it also adds some neighbouring values, and
// the sums have this much room on either side for theirs.
constexpr i64 MARGIN = 2 * BYTES;

template <class In, class T, int Count, class Load>
INLINE void add_step(const Pass &pass, const char *from, char *to, Load load) {
    const auto sum = [&](const char *from) LAMBDA {
        return tree<Count>([&](int run) LAMBDA { return in_turn(load(from + run * pass.step), run); });
    };
    Vec<T> low = sum(from), high = sum(from + LANES<T> * sizeof(In));
    for (const char *waiting = to + pass.joins * pass.pitch; waiting != to;)
        waiting -= pass.pitch, low += read<Vec<T>>(waiting), high += read<Vec<T>>(waiting + BYTES);
    write(to, low + 0), write(to + BYTES, high + 0);  // a sum is never -0
}

// Take a step that would pass the end of the input. It has eight runs, of which only so many are not zeros.
template <class In, class T>
__attribute__((noinline, cold)) void add_last_step(Pass pass, int count, const char *from, char *to) {
    int loads = 0;
    add_step<In, T, 8>(pass, from, to, [&](const char *at) LAMBDA {
        return loads++ % 8 < count ? load_before<T, In>(at, pass.readable.limit) : Vec<T>{};
    });
}

template <class In, class T, int Count> INLINE void add_runs(const Pass pass) {
    constexpr i64 STEP = 2 * LANES<T> * sizeof(In);
    const i64 misplaced = reinterpret_cast<uintptr_t>(pass.from) % STEP / sizeof(In);
    const bool aligns = pass.values >= 4 * STEP / i64(sizeof(In)) && pass.from - pass.readable.start >= STEP;
    const char *from = pass.from - aligns * misplaced * sizeof(In), *const end = pass.from + pass.values * sizeof(In);
    char *to = pass.to - aligns * misplaced * sizeof(T);
    const char *later = from + std::max<i64>(Count * pass.step, 2048);
    const i64 safe = pass.readable.limit - from - (Count - 1) * pass.step;
    for (i64 steps = std::min(divided_up(end - from, STEP), safe / STEP); steps;
         steps--, from += STEP, to += 2 * BYTES) {
        if (Count == 8 && pass.prefetches) prefetch<Count * STEP>(later), later += Count * STEP;
        add_step<In, T, Count>(pass, from, to, [](const char *at) LAMBDA { return load<T, In>(at); });
    }
    if (__builtin_expect(from < end, 0)) add_last_step<In, T>(pass, Count, from, to);
}

template <class In, class T, int Count> __attribute__((noinline)) void add_runs_apart(const Pass &pass) {
    add_runs<In, T, Count>(pass);
}

template <class In, class T> INLINE void run_pass(i64 count, const Pass &pass) {
    static constexpr void (*KERNELS[])(const Pass &) = {
        add_runs_apart<In, T, 1>, add_runs_apart<In, T, 2>, add_runs_apart<In, T, 3>, add_runs_apart<In, T, 4>,
        add_runs_apart<In, T, 5>, add_runs_apart<In, T, 6>, add_runs_apart<In, T, 7>};
    if (count == 8) return add_runs<In, T, 8>(pass);
    const Pass copy = pass;  // so that the usual pass need not be put in memory
    KERNELS[count - 1](copy);
}

// A block is a tree of 64 columns, and each column is a pass. Narrow pixels that are packed would make short passes, so
// there one pass adds the rows of all eight columns, and a second adds those.
template <class In, class T> struct PixelSums {
    static constexpr i64 IN = sizeof(In), ACC = sizeof(T), NARROW = 128, PREFETCHED = 256;
    static i64 pitch_of(i64 lanes) { return divided_up(lanes * ACC + 2 * MARGIN, 64) * 64; }
    static i64 buffer_bytes(i64 lanes, i64 cells) {
        return 128 + (cells > GROUP_CELLS ? 6 : 3) * pitch_of(lanes) + pitch_of(ROW * std::min(lanes, NARROW));
    }

    // Return where the sums of a block are, within the buffer. Its pixels lie `step` apart.
    static const char *block(const char *from, i64 step, i64 cells, i64 lanes, Readable readable, char *buffer,
                             i64 buffer_bytes) {
        const i64 pitch = pitch_of(lanes), phase = IN == ACC ? reinterpret_cast<uintptr_t>(from) % 64 : 0;
        const bool is_narrow = lanes <= NARROW && step == lanes * IN;
        char *const columns = buffer + 64 + phase, *const stack = columns + (is_narrow ? pitch_of(ROW * lanes) : 0);
        i64 depth = 0;
        // Return a pass whose sum is the leaf with this number. It joins the subtrees that it completes.
        const auto leaf = [&](i64 number, bool is_last, const char *from, i64 step, Readable readable) LAMBDA {
            const i64 joins = is_last ? depth : __builtin_ctz(~number);
            depth += 1 - joins;
            return Pass{from, step, lanes, readable, stack + (depth - 1) * pitch, pitch, joins, false};
        };
        for (i64 group = 0; cells > 0; group++, from += GROUP_CELLS * step, cells -= GROUP_CELLS) {
            const i64 held = std::min(cells, GROUP_CELLS), width = std::min(held, ROW), taller = held % ROW;
            for (i64 column = 0; !is_narrow && column < width; column++) {
                const bool is_last = cells == held && column + 1 == width;
                run_pass<In, T>(held / ROW + (column < taller),
                                leaf(group * ROW + column, is_last, from + column * step, ROW * step, readable));
            }
            if (!is_narrow) continue;
            if (taller)
                run_pass<In, T>(held / ROW + 1, {from, ROW * step, taller * lanes, readable, columns, 0, 0, false});
            const char *const rest = from + taller * step;  // its pass must not write before its own columns
            if (held >= ROW)
                run_pass<In, T>(held / ROW, {rest,
                                             ROW * step,
                                             (ROW - taller) * lanes,
                                             {taller ? rest : readable.start, readable.limit},
                                             columns + taller * lanes * ACC,
                                             0,
                                             0,
                                             step <= PREFETCHED});
            run_pass<T, T>(width, leaf(group, cells == held, columns, lanes * ACC, {columns, buffer + buffer_bytes}));
        }
        return stack;
    }
};

}  // namespace
