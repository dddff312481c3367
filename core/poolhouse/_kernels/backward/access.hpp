// The two ways in which a gradient kernel reaches its values, and the buffers that let most layouts take the quick one.
#pragma once

#include "../scalars.h"
#include "../vector/catalog.hpp"
#include "covering.hpp"

namespace {

template <class T> constexpr int TYPE_CODE = same<T, float> ? PH_F32 : PH_F64;

// A view is a block of cells in an array or in a buffer. `at` takes the array's own coordinates.
struct View {
    char *origin;
    i64 first[3], step[3];

    INLINE i64 offset(int axis, i64 place) const { return (place - first[axis]) * step[axis]; }
    INLINE char *at(i64 z, i64 y, i64 x) const { return origin + offset(0, z) + offset(1, y) + offset(2, x); }
};

// The lanes are adjacent values of type T, and a kernel takes WIDTH vectors of them at once.
template <class T, int Width = 4> struct Packed {
    using V = Vec<T>;
    static constexpr bool IS_SINGLE = false;
    static constexpr int WIDTH = Width, CHUNK = WIDTH * LANES<T>, SLOT = WIDTH * BYTES;

    explicit Packed(int) {}
    INLINE V load(const char *from, int part) const { return read<V>(from + part * BYTES); }
    INLINE void store(char *to, int part, V value) const { write(to + part * BYTES, value); }
    INLINE V recall(const char *note, int slot, int part) const { return load(note + slot * SLOT, part); }
    INLINE void keep(char *note, int slot, int part, V value) const { store(note + slot * SLOT, part, value); }
};

// There is one lane, of any float type. Its value fills a vector, so that the arithmetic is the very same.
template <class T> struct Single {
    using V = Vec<T>;
    using Bits = Int<sizeof(T)>;
    static constexpr bool IS_SINGLE = true;
    static constexpr int WIDTH = 1, CHUNK = 1, SLOT = sizeof(T);
    const int type;

    explicit Single(int type) : type(type) {}
    INLINE V load(const char *from, int) const {
        return splat<V>(type == TYPE_CODE<T> ? read<T>(from) : converted(from));
    }
    INLINE void store(char *to, int, V value) const {
        if (type == TYPE_CODE<T>) write<T>(to, value[0]);
        else ph_write_real(to, type, value[0]);
    }
    INLINE V recall(const char *note, int slot, int) const {
        return (V)splat<Vec<Bits>>(read<Bits>(note + slot * SLOT));
    }
    INLINE void keep(char *note, int slot, int, V value) const {
        write<Bits>(note + slot * SLOT, ((Vec<Bits>)value)[0]);
    }

   private:
    __attribute__((noinline)) T converted(const char *from) const { return ph_read_real(from, type); }
};

// Turn so many values of a narrower float type into T, in place. The count is a whole number of chunks.
template <class T> void widen_in_place(char *values, i64 count, int type) {
    auto widen_from = [&](auto from) {
        using From = decltype(from);
        for (i64 at = count - LANES<T>; at >= 0; at -= LANES<T>)
            write(values + at * sizeof(T), load<T, From>(values + at * sizeof(From)));
    };
    if (type == PH_F16) widen_from(f16{});
    else if (type == PH_BF16) widen_from(bf16{});
    else if (type != TYPE_CODE<T>) widen_from(float{});
}

template <class T> void narrow_in_place(char *values, i64 count, int type) {
    if (type == TYPE_CODE<T>) return;
    if constexpr (same<T, float>) {
        for (i64 at = 0; at < count; at += 2 * LANES<float>) {
            const Floats low = read<Floats>(values + 4 * at), high = read<Floats>(values + 4 * at + BYTES);
            write(values + 2 * at,
                  type == PH_F16 ? halves_of(low, high) : low_halves(brain_bits(low), brain_bits(high)));
        }
    } else if (type == PH_F32) {
        for (i64 at = 0; at < count; at += LANES<T>)
            write(values + 4 * at, __builtin_convertvector(read<Doubles>(values + 8 * at), Vec<float, LANES<T>>));
    } else {
        for (i64 at = 0; at < count; at++) ph_write_real(values + 2 * at, type, read<T>(values + 8 * at));
    }
}

// A stage holds a block of an array in a buffer, with its lanes adjacent and in the type T.
template <class T> struct Stage {
    View array;
    i64 lane_step, lanes, pitch;  // each cell has room for `pitch` lanes in the buffer
    const Range *block;
    int type;
    char *buffer;

    View view() const {
        const i64 cell = pitch * sizeof(T), row = block[2].size() * cell;
        return {buffer, {block[0].start, block[1].start, block[2].start}, {block[1].size() * row, row, cell}};
    }
    void fetch() const { move(true), widen_in_place<T>(buffer, values(), type); }
    void deliver() const { narrow_in_place<T>(buffer, values(), type), move(false); }

   private:
    i64 values() const { return block[0].size() * block[1].size() * block[2].size() * pitch; }

    void move(bool inward) const {
        const int item = ph_size_of(type);
        i64 rows = block[1].size(), cells = block[2].size();
        if (array.step[1] == cells * array.step[2]) cells *= rows, rows = std::min<i64>(rows, 1);
        char *staged = buffer;
        for (i64 z = block[0].start; z < block[0].end && cells; z++)
            for (i64 row = 0; row < rows; row++, staged += cells * pitch * item)
                move_row(array.at(z, block[1].start + row, block[2].start), staged, cells, item, inward);
    }

    void move_row(char *row, char *staged, i64 cells, int item, bool inward) const {
        const i64 step = array.step[2], cell_bytes = pitch * item;
        if (lane_step != item && step == item) {
            if (inward) PH_SPACE::transpose(row, lane_step, staged, cell_bytes, lanes, cells, item);
            else PH_SPACE::transpose(staged, cell_bytes, row, lane_step, cells, lanes, item);
            return;
        }
        for (; cells; cells--, row += step, staged += cell_bytes) {
            if (lane_step == item) std::memcpy(inward ? staged : row, inward ? row : staged, lanes * item);
            else
                for (i64 lane = 0; lane < lanes; lane++) {
                    char *const ours = staged + lane * item, *const theirs = row + lane * lane_step;
                    ph_move(inward ? ours : theirs, inward ? theirs : ours, item);
                }
        }
    }
};

}  // namespace
