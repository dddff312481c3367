// One strip: its taps are gathered, a vector kernel reduces them, and the results go to their places.
#pragma once

#include "course.hpp"

namespace {

constexpr i64 OVERREAD = 512;         // past a row's last value: the most that any vector kernel reads
constexpr int MOST_EXCHANGES = 1536;  // enough for PH_MOST_NARROW_TAPS

void copy_items(char *to, i64 to_step, const char *from, i64 from_step, i64 count, int size) {
    if (to_step == size && from_step == size) return void(std::memcpy(to, from, count * size));
    if (size > 8 || size & (size - 1)) {
        for (i64 i = 0; i < count; i++) std::memcpy(to + i * to_step, from + i * from_step, size);
        return;
    }
    with_size(size, [&](auto item) {
        for (i64 i = 0; i < count; i++) write(to + i * to_step, read<decltype(item)>(from + i * from_step));
    });
}

// Call move(grid) for the three innermost of these loops, whose second steps are those of the destination.
template <class Move> void each_grid(const Window &loops, i64 lanes, Move move) {
    ph_grid grid{nullptr, nullptr, {1, 1, 1}, {}, {}, lanes};
    int depth = loops.depth;
    for (int place = 2; place >= 0 && depth; place--) {
        const Loop &loop = loops.loops[--depth];
        grid.n[place] = loop.count, grid.src_step[place] = loop.step[0], grid.dst_step[place] = loop.step[1];
    }
    each_start(loops, depth, [&](const char *from, const char *to) {
        grid.src = from, grid.dst = const_cast<char *>(to);
        move(grid);
    });
}

class Gatherer {
    const Course &course;
    const ph_rule &rule;
    const ph_isa &isa;
    char *const values, *const counts, *const gathered;
    int network_taps = 0;
    u8 network[2 * MOST_EXCHANGES];
    const char *lines[2][PH_MOST_STRIP_TAPS];
    i64 rows = 0, outputs = 0;

    // From one window to the next: along a row, and from row to row.
    i64 step_of(int array) const { return course.lane.stride * course.lane.step[array]; }
    i64 row_step_of(int array) const { return rows > 1 ? course.row.stride * course.row.step[array] : 0; }

    // Whether a vector kernel may read past the strip's cells, which are `every` bytes apart.
    bool may_overread(int array, const Window &window, i64 every) const {
        i64 last = std::max<i64>((rows - 1) * row_step_of(array), 0) + outputs * every;
        for (int level = 0; level < window.depth; level++)
            last += std::max<i64>((window.loops[level].count - 1) * window.loops[level].step[array], 0);
        return course.job.limit[array] - window.at[array] > last + OVERREAD;
    }

    // The kernel that deals, if there is one for this strip. The lines are then those of the input.
    ph_strip_fn dealing_kernel(const Window &window) {
        if (!course.deals || !may_overread(PH_INPUT, window, step_of(PH_INPUT))) return nullptr;
        Window starts;
        starts.at[0] = starts.at[1] = window.at[PH_INPUT], starts.depth = 0;
        for (int level = 0; level < window.depth; level++)
            if (window.loops[level].axis != course.job.lane_axis) starts.loops[starts.depth++] = window.loops[level];
        const char **next = lines[PH_INPUT];
        each_start(starts, starts.depth, [&](const char *cell, const char *) { *next++ = cell; });
        return isa.strips(&rule, window.taps, course.lane.ksize);
    }

    // Point lines[array] at each tap's values: where they lie, if they are adjacent there.
    void gather(int array, const Window &window) {
        const ph_axis &lane = course.lane;
        const i64 keep = (array ? 1 : size_of(rule.in_type)) * course.packed.size, pitch = course.pitch[array];
        const i64 every = outputs > 1 ? step_of(array) : keep, row_step = row_step_of(array);
        const bool has_room = may_overread(array, window, every);
        const char **next = lines[array];
        if (has_room && every == keep && (rows == 1 || row_step == outputs * keep)) {
            return each_start(window, window.depth, [&](auto cell, auto beside) { *next++ = array ? beside : cell; });
        }

        Window moves;
        moves.at[0] = window.at[array], moves.at[1] = gathered + array * course.taps * course.pitch[0];
        moves.loops[0] = {rows, {row_step, outputs * keep}, -1}, moves.depth = 1;
        for (i64 tap = 0; tap < window.taps; tap++) next[tap] = moves.at[1] + tap * pitch;
        const bool is_block = is_of_blocks(lane) && every == lane.ksize * keep;
        const ph_deal_fn deal = has_room && is_block ? isa.dealer(keep, lane.ksize) : nullptr;
        const bool is_whole_item = keep <= 8 && !(keep & (keep - 1));
        const bool transposes = !deal && is_whole_item && lane.dilation * lane.step[array] == keep && lane.ksize > 1 &&
                                lane.ksize * keep >= 16;
        const i64 ahead = array ? course.ahead / size_of(rule.in_type) : course.ahead;
        i64 apart = window.taps * pitch, dealt_apart = 0;
        for (int level = 0; level < window.depth; level++) {
            const Loop &loop = window.loops[level];
            apart /= loop.count;
            if ((deal || transposes) && loop.axis == course.job.lane_axis) dealt_apart = apart;
            else moves.loops[moves.depth++] = {loop.count, {loop.step[array], apart}, loop.axis};
        }
        each_grid(moves, outputs, [&](const ph_grid &grid) {
            if (deal) return deal(&grid, dealt_apart, ahead);
            if (transposes) {
                return each_point(grid, [&](const char *from, char *to) {
                    for (i64 at = 0; at < outputs * lane.ksize * keep; at += 64) __builtin_prefetch(from + ahead + at);
                    isa.transpose(from, every, to, dealt_apart, outputs, lane.ksize, keep);
                });
            }
            if (has_room && keep <= 16 && keep < every && every <= 64) return isa.compact(&grid, keep, every);
            each_point(grid, [&](const char *from, char *to) { copy_items(to, keep, from, every, outputs, keep); });
        });
    }

    void prepare_network(int count) {
        u8 *next = network;
        each_exchange(network_taps = count, [&](int i, int j) { *next++ = i, *next++ = j; });
        next[0] = next[1] = 0;
    }

    // Call visit(to, lane) for each of the strip's outputs in one of the output arrays.
    template <class Visit> void each_output(int array, const Window &window, Visit visit) const {
        const i64 channels = course.packed.size, step = course.lane.step[array], count = outputs;
        for (i64 row = 0; row < rows; row++) {
            for (i64 channel = 0; channel < channels; channel++) {
                char *to = window.at[array] + row * course.row.step[array] + channel * course.packed.step[array];
                for (i64 i = 0; i < count; i++) visit(to + i * step, (row * count + i) * channels + channel);
            }
        }
    }

    void store_converted(const Window &window) const {
        const int apart = size_of(rule.in_type), size = size_of(rule.out_type);
        each_output(PH_OUTPUT, window, [&](char *to, i64 at) {
            const i64 valid =
                with_size(apart, [&](auto count) { return i64(read<decltype(count)>(counts + at * apart)); });
            valid < rule.min_valid ? void(std::memcpy(to, rule.fill, size)) : convert(to, rule, values + at * apart);
        });
    }

   public:
    Gatherer(const Course &course, const ph_isa &isa, char *scratch)
        : course(course),
          rule(course.job.rule),
          isa(isa),
          values(scratch),
          counts(values + course.results_bytes()),
          gathered(counts + course.results_bytes()) {}

    // `window` is the first of so many rows of so many outputs.
    void take(const Window &window, i64 strip_rows, i64 strip_outputs) {
        rows = strip_rows, outputs = strip_outputs;
        const ph_strip_fn dealing = dealing_kernel(window);
        if (!dealing) gather(PH_INPUT, window);
        if (rule.beside_input) gather(PH_BESIDE_INPUT, window);
        if (ranks(rule) && network_taps != window.taps) prepare_network(window.taps);

        const i64 channels = course.packed.size, lanes = rows * outputs * channels, size = size_of(rule.out_type);
        const i64 pixel = channels * size, step = course.lane.step[PH_OUTPUT], row_step = course.row.step[PH_OUTPUT];
        const bool converts = !adds(rule) && rule.out_type != rule.in_type;
        const bool is_packed = !converts && (channels == 1 || course.packed.step[PH_OUTPUT] == size);
        const bool is_run = is_packed && step == pixel && (rows == 1 || row_step == outputs * pixel);
        const i64 in_a_row = dealing ? outputs : lanes;
        char *const out = window.at[PH_OUTPUT], *const results = is_run && in_a_row % PH_STRIP_UNIT == 0 ? out : values;
        const ph_strip strip{&rule,
                             lines[0],
                             rule.beside_input ? lines[1] : nullptr,
                             int(window.taps),
                             int(window.columns),
                             rows,
                             row_step_of(PH_INPUT),
                             in_a_row,
                             dealing ? course.ahead : 0,
                             window.padding,
                             network,
                             results,
                             rule.beside_output || converts ? counts : nullptr};
        const int count_size = (dealing ? dealing : isa.strips(&rule, window.taps, 1))(&strip);

        if (converts) {
            store_converted(window);
        } else if (!is_packed) {
            each_output(PH_OUTPUT, window, [&](char *to, i64 at) { std::memcpy(to, values + at * size, size); });
        } else if (results != out) {
            for (i64 row = 0; row < rows; row++)
                copy_items(out + row * row_step, step, values + row * outputs * pixel, pixel, outputs, pixel);
        }
        if (!rule.beside_output) return;
        with_size(count_size, [&](auto count) {
            const ph_rule own = rule;  // which no store can change
            const char *const from = counts;
            each_output(PH_BESIDE_OUTPUT, window,
                        [&](char *to, i64 at) { put_count(to, own, read<decltype(count)>(from + at * sizeof count)); });
        });
    }
};

}  // namespace
