// Adds blocks whose lanes are adjacent, as they are with channels last.
#pragma once

#include "order.hpp"

namespace {

// Add Count runs of values that lie `step` apart, as a tree. A run of less than a vector still writes a whole one.
template <class In, class T, int Count>
__attribute__((noinline)) void add_runs(const char *from, i64 step, i64 values, char *to, const char *limit) {
    constexpr i64 L = LANES<T>, IN = sizeof(In);
    const auto take = [&](i64 at) LAMBDA {
        write(to + at * sizeof(T), tree<Count>([&](int run) LAMBDA { return load<T, In>(from + run * step + at * IN); }));
    };
    if (values < L)
        return write(to, tree<Count>([&](int run) LAMBDA { return load_before<T, In>(from + run * step, limit); }));
    const i64 head = unaligned<L * IN, In>(from), last = values - L;
    if (head) take(0);
    for (i64 at = head; at < last; at += L) take(at);
    take(last);
}

template <class In, class T> INLINE void add_runs(i64 count, const char *from, i64 step, i64 values, char *to, const char *limit) {
    static constexpr decltype(&add_runs<In, T, 1>) KERNELS[] = {
        add_runs<In, T, 1>, add_runs<In, T, 2>, add_runs<In, T, 3>, add_runs<In, T, 4>,
        add_runs<In, T, 5>, add_runs<In, T, 6>, add_runs<In, T, 7>, add_runs<In, T, 8>};
    KERNELS[count - 1](from, step, values, to, limit);
}

template <class In, class T> struct PixelSums {
    static constexpr i64 IN = sizeof(In), ACC = sizeof(T);
    static i64 buffer_bytes(i64 lanes) { return 16 * lanes * ACC + 4 * BYTES; }

    // Write the sum of a block for each lane. Its pixels lie `step` apart.
    static void block(const char *from, i64 step, i64 cells, i64 lanes, const char *limit, char *buffer, char *to) {
        const i64 pixel = lanes * ACC, count = (cells + GROUP_CELLS - 1) / GROUP_CELLS;
        const char *const end = buffer + buffer_bytes(lanes);
        char *const columns = buffer + (IN == ACC ? reinterpret_cast<uintptr_t>(from) % BYTES : 0);  // aligned alike
        char *const groups = columns + ROW * pixel + BYTES;
        for (i64 group = 0; group < count; group++, from += GROUP_CELLS * step, cells -= GROUP_CELLS) {
            const i64 held = cells < GROUP_CELLS ? cells : GROUP_CELLS, width = held < ROW ? held : ROW;
            for (i64 column = 0, next; column < width; column = next) {  // packed columns of one height are one run
                next = step != lanes * IN ? column + 1 : column < held % ROW ? held % ROW : width;
                add_runs<In, T>((held - column + ROW - 1) / ROW, from + column * step, ROW * step, (next - column) * lanes,
                                columns + column * pixel, limit);
            }
            add_runs<T, T>(width, columns, pixel, lanes, count > 1 ? groups + group * pixel : to, end);
        }
        if (count > 1) add_runs<T, T>(count, groups, pixel, lanes, to, end);
    }
};

}  // namespace
