// Reduces one strip of windows, in three steps:
//   1. Find or make a line for each tap. A line holds that tap's cell of every window, side by side.
//   2. Call a vector kernel, which combines the lines lane by lane.
//   3. Move the results to their places in the output, unless the kernel could write them there.
#pragma once

#include "partition.hpp"

namespace {

constexpr i64 OVERREAD = 512;         // the most bytes that a vector kernel reads past a row's last value
constexpr int MOST_EXCHANGES = 1536;  // a sorting network for PH_MOST_NARROW_TAPS has no more

bool is_a_word(i64 bytes) { return bytes <= 8 && !(bytes & (bytes - 1)); }

void copy_items(char *to, i64 to_step, const char *from, i64 from_step, i64 count, int size) {
    if (to_step == size && from_step == size) return void(std::memcpy(to, from, count * size));
    if (!is_a_word(size)) {
        for (i64 i = 0; i < count; i++) std::memcpy(to + i * to_step, from + i * from_step, size);
        return;
    }
    with_size(size, [&](auto item) {
        for (i64 i = 0; i < count; i++) write(to + i * to_step, read<decltype(item)>(from + i * from_step));
    });
}

// Run these loops, which walk a source and a destination. The three innermost are left to copy(grid).
template <class Copy> void each_grid(const LoopNest &nest, i64 lanes, Copy copy) {
    ph_grid grid{nullptr, nullptr, {1, 1, 1}, {}, {}, lanes};
    int depth = nest.depth;
    for (int place = 2; place >= 0 && depth; place--) {
        const Loop &loop = nest.loops[--depth];
        grid.n[place] = loop.count, grid.src_step[place] = loop.step[0], grid.dst_step[place] = loop.step[1];
    }
    each_start(nest, depth, [&](const char *from, const char *to) {
        grid.src = from, grid.dst = const_cast<char *>(to);
        copy(grid);
    });
}

// Cut the window's taps into pieces of at most `most`, and call visit(piece) for each, in row-major order.
template <class Visit> void each_piece(const OneWindow &window, i64 most, Visit visit) {
    int level = window.depth - 1;
    i64 inner = 1;
    for (; level && inner * window.loops[level].count <= most; level--) inner *= window.loops[level].count;
    const Loop cut = window.loops[level];
    const i64 at_once = ceil_div(cut.count, ceil_div(cut.count, most / inner));
    OneWindow piece;
    std::copy_n(window.loops + level, piece.depth = window.depth - level, piece.loops);
    each_start(window, level, [&](const char *cell, const char *validity) {
        for (i64 start = 0; start < cut.count; start += at_once) {
            piece.at[PH_INPUT] = const_cast<char *>(cell) + start * cut.step[PH_INPUT];
            piece.at[PH_INPUT_VALIDITY] = const_cast<char *>(validity) + start * cut.step[PH_INPUT_VALIDITY];
            piece.loops[0].count = std::min(at_once, cut.count - start), piece.taps = piece.loops[0].count * inner;
            visit(piece);
        }
    });
}

class Gatherer {
    const Partition &cuts;
    const ph_rule &rule;
    const ph_isa &isa;
    const ph_axis &lane;
    const OneWindow &window;    // the strip's first window
    i64 rows = 0, outputs = 0;  // the strip has so many rows of so many windows
    ph_pace *const pace;
    char *const carried;                               // a buffer for what a kernel keeps between pieces
    char *const values, *const counts, *const copies;  // buffers for results, their counts of valid cells, and lines
    const char *lines[2][PH_MOST_STRIP_TAPS];          // of the input, and of its validity
    int network_taps = 0;
    u8 network[2 * MOST_EXCHANGES];

    // Return the bytes from one window to the next: along a row, and from row to row.
    i64 step_of(int array) const { return lane.stride * lane.step[array]; }
    i64 row_step_of(int array) const { return rows > 1 ? cuts.row.stride * cuts.row.step[array] : 0; }

    // Return how many taps these have along the lane axis.
    i64 width_of(const OneWindow &taps) const {
        for (int level = 0; level < taps.depth; level++)
            if (taps.loops[level].axis == cuts.job.lane_axis) return taps.loops[level].count;
        return 1;
    }

    // Return whether the array goes on for long enough after the strip for a kernel to read whole vectors.
    bool may_overread(int array, i64 step) const {
        i64 last = std::max<i64>((rows - 1) * row_step_of(array), 0) + outputs * step;
        for (int level = 0; level < window.depth; level++)
            last += std::max<i64>((window.loops[level].count - 1) * window.loops[level].step[array], 0);
        return cuts.job.limit[array] - window.at[array] > last + OVERREAD;
    }

    // A strip on a border has fewer taps than the others, and there may be no such kernel for that number.
    bool can_read_in_place() const {
        return cuts.reads_blocks_in_place && may_overread(PH_INPUT, step_of(PH_INPUT)) &&
               cuts.can_deinterleave(isa, window.taps);
    }

    // Return a window of one tap at the start of each of this one's rows, which run along the lane axis.
    OneWindow rows_of_window() const {
        OneWindow starts;
        starts.at[0] = starts.at[1] = window.at[PH_INPUT], starts.depth = 0,
        starts.taps = window.taps / width_of(window);
        for (int level = 0; level < window.depth; level++)
            if (window.loops[level].axis != cuts.job.lane_axis) starts.loops[starts.depth++] = window.loops[level];
        return starts;
    }

    // Step 1 where nothing is copied: each of these taps starts a line, which is the array itself.
    void point_at(const OneWindow &taps, int array) {
        const char **next = lines[array];
        each_start(taps, taps.depth, [&](auto cell, auto validity) { *next++ = array ? validity : cell; });
    }

    // Step 1 for a kernel that wants a line for each tap. Where neighbouring windows are one pixel apart, the lines lie
    // in the array already.
    void find_lines(const OneWindow &taps, int array) {
        const i64 pixel = cuts.cell_bytes[array] * cuts.packed.size, step = outputs > 1 ? step_of(array) : pixel;
        const bool has_room = may_overread(array, step);
        const bool are_adjacent = step == pixel && (rows == 1 || row_step_of(array) == outputs * pixel);
        if (has_room && are_adjacent) point_at(taps, array);
        else copy_lines(taps, array, pixel, step, has_room);
    }

    // Copy each tap's pixels, which lie `step` bytes apart, into a line. The first of four ways that applies is taken:
    // deinterleaving and transposing fill the lines of all taps along the lane axis from one reading of a row;
    // compacting shuffles one tap's pixels together; and a plain copy is the only one that reads nothing extra.
    void copy_lines(const OneWindow &taps, int array, i64 pixel, i64 step, bool has_room) {
        const i64 width = width_of(taps);
        const bool is_block = is_of_blocks(lane) && step == width * pixel;
        const ph_deinterleave_fn deinterleave = has_room && is_block ? isa.deinterleaver(pixel, width) : nullptr;
        const bool are_taps_adjacent = width > 1 && lane.dilation * lane.step[array] == pixel;
        const bool transposes = !deinterleave && is_a_word(pixel) && are_taps_adjacent && width * pixel >= 16;
        const bool compacts = has_room && pixel <= 16 && pixel < step && step <= 64;

        // The lines follow each other in the order of the taps, which is the order of a float sum.
        LoopNest nest;
        nest.at[0] = taps.at[array], nest.at[1] = copies + array * cuts.piece_taps * cuts.pitch[PH_INPUT];
        nest.loops[0] = {rows, {row_step_of(array), outputs * pixel}, -1}, nest.depth = 1;
        for (i64 tap = 0; tap < taps.taps; tap++) lines[array][tap] = nest.at[1] + tap * cuts.pitch[array];
        i64 line_step = taps.taps * cuts.pitch[array], lane_line_step = 0;
        for (int level = 0; level < taps.depth; level++) {
            const Loop &loop = taps.loops[level];
            line_step /= loop.count;
            if ((deinterleave || transposes) && loop.axis == cuts.job.lane_axis) lane_line_step = line_step;
            else nest.loops[nest.depth++] = {loop.count, {loop.step[array], line_step}, loop.axis};
        }

        const i64 ahead = cuts.ahead * cuts.cell_bytes[array] / cuts.cell_bytes[PH_INPUT];
        each_grid(nest, outputs, [&](const ph_grid &grid) {
            if (deinterleave) return deinterleave(&grid, lane_line_step, ahead);
            if (transposes) {
                return each_point(grid, [&](const char *from, char *to) {
                    for (i64 at = 0; at < outputs * width * pixel; at += 64) __builtin_prefetch(from + ahead + at);
                    isa.transpose(from, step, to, lane_line_step, outputs, width, pixel);
                });
            }
            if (compacts) return isa.compact(&grid, pixel, step);
            each_point(grid, [&](const char *from, char *to) { copy_items(to, pixel, from, step, outputs, pixel); });
        });
    }

    // List the exchanges that sort the window's taps. The list is kept, as most strips have as many taps as the last.
    void prepare_network() {
        u8 *next = network;
        each_exchange(network_taps = window.taps, [&](int i, int j) { *next++ = i, *next++ = j; });
        next[0] = next[1] = 0;
    }

    // A kernel gives an extreme, a mode or a median in the input's type, which may not be the output's.
    bool converts() const { return !adds(rule) && rule.out_type != rule.in_type; }
    bool are_channels_adjacent() const {
        return cuts.packed.size == 1 || cuts.packed.step[PH_OUTPUT] == ph_size_of(rule.out_type);
    }
    i64 output_pixel() const { return cuts.packed.size * ph_size_of(rule.out_type); }

    // A kernel writes its results end to end, and up to a multiple of PH_STRIP_UNIT. Return whether the output suits.
    bool can_write_in_place(i64 lanes) const {
        const i64 pixel = output_pixel();
        const bool is_run = lane.step[PH_OUTPUT] == pixel && (rows == 1 || cuts.row.step[PH_OUTPUT] == outputs * pixel);
        return !converts() && are_channels_adjacent() && is_run && lanes % PH_STRIP_UNIT == 0;
    }

    // Steps 1 and 2, for a kernel that reads the input or one that does not. Return the bytes of each count it wrote.
    int reduce_lines(bool reads_input, i64 lanes, char *results) {
        if (ranks(rule) && network_taps != window.taps) prepare_network();
        const bool is_band = cuts.job.is_banded;
        const ph_strip_fn kernel = isa.strips(&rule, window.taps,
                                              is_band       ? i64(PH_BAND)
                                              : reads_input ? lane.ksize
                                                            : 1);
        ph_strip strip{.rule = &rule,
                       .lines = lines[PH_INPUT],
                       .validity = rule.input_validity ? lines[PH_INPUT_VALIDITY] : nullptr,
                       .count = 0,
                       .continues = false,
                       .pauses = false,
                       .carried = carried,
                       .limit = cuts.job.limit[PH_INPUT],
                       .window_taps = window.taps,
                       .width = reads_input ? width_of(window) : 1,
                       .channels = cuts.packed.size,
                       .columns = int(window.columns),
                       .rows = rows,
                       .row_step = row_step_of(PH_INPUT),
                       .lanes = lanes,
                       .ahead = reads_input ? cuts.ahead : 0,
                       .padding = window.padding,
                       .network = network,
                       .values = results,
                       .counts = rule.output_validity || converts() ? counts : nullptr};
        i64 left = window.taps;
        int count_size = 0;
        const auto take_piece = [&](const OneWindow &piece) {
            if (reads_input) point_at(piece, PH_INPUT);
            else find_lines(piece, PH_INPUT);
            if (rule.input_validity) find_lines(piece, PH_INPUT_VALIDITY);
            const i64 taps = piece.taps * strip.width;
            ph_spend(pace, taps * (1 + cuts.lanes / 8));
            strip.count = is_band ? piece.taps : taps, strip.pauses = (left -= taps) > 0;
            count_size = kernel(&strip), strip.continues = true;
        };
        const auto take_all = [&](const OneWindow &taps, i64 most) {
            taps.taps <= most ? take_piece(taps) : each_piece(taps, most, take_piece);
        };
        reads_input ? take_all(rows_of_window(), PH_MOST_STRIP_TAPS) : take_all(window, cuts.piece_taps);
        return count_size;
    }

    // Call visit(to, lane) for each of the strip's places in one of the output arrays.
    template <class Visit> void each_output(int array, Visit visit) const {
        const i64 channels = cuts.packed.size, step = lane.step[array], count = outputs;
        for (i64 row = 0; row < rows; row++) {
            for (i64 channel = 0; channel < channels; channel++) {
                char *to = window.at[array] + row * cuts.row.step[array] + channel * cuts.packed.step[array];
                for (i64 i = 0; i < count; i++) visit(to + i * step, (row * count + i) * channels + channel);
            }
        }
    }

    // Step 3 for the results: whole pixels are copied where that is possible, and single values otherwise.
    void store_values() const {
        const i64 size = ph_size_of(rule.out_type), in_size = cuts.cell_bytes[PH_INPUT], pixel = output_pixel();
        if (converts()) {
            each_output(PH_OUTPUT, [&](char *to, i64 at) {
                const i64 valid =
                    with_size(in_size, [&](auto count) { return i64(read<decltype(count)>(counts + at * in_size)); });
                if (valid < rule.min_valid) std::memcpy(to, rule.fill, size);
                else convert(to, rule, values + at * in_size);
            });
        } else if (!are_channels_adjacent()) {
            each_output(PH_OUTPUT, [&](char *to, i64 at) { std::memcpy(to, values + at * size, size); });
        } else {
            for (i64 row = 0; row < rows; row++) {
                char *const to = window.at[PH_OUTPUT] + row * cuts.row.step[PH_OUTPUT];
                copy_items(to, lane.step[PH_OUTPUT], values + row * outputs * pixel, pixel, outputs, pixel);
            }
        }
    }

    // Step 3 for the output's mask or counts.
    void store_validity(int count_size) const {
        with_size(count_size, [&](auto count) {
            const ph_rule own = rule;  // no store can change a local copy, so its fields stay in registers
            const char *const from = counts;
            each_output(PH_OUTPUT_VALIDITY,
                        [&](char *to, i64 at) { put_count(to, own, read<decltype(count)>(from + at * sizeof count)); });
        });
    }

   public:
    Gatherer(const Partition &cuts, const ph_isa &isa, const OneWindow &window, char *scratch, ph_pace *pace)
        : cuts(cuts),
          rule(cuts.job.rule),
          isa(isa),
          lane(cuts.lane),
          window(window),
          pace(pace),
          carried(scratch),
          values(carried + cuts.carried_bytes()),
          counts(values + cuts.results_bytes()),
          copies(counts + cuts.results_bytes()) {}

    // Reduce so many rows of so many windows, of which the current window is the first. Decline, and return false,
    // if they end so near the input's end that they need a plain copy, which fewer rows could be spared.
    bool take(i64 strip_rows, i64 strip_outputs) {
        rows = strip_rows, outputs = strip_outputs;
        const bool is_long = rows > 1 && rows * outputs * step_of(PH_INPUT) > 8 * OVERREAD;
        if (is_long && cuts.reads_blocks_in_place && !may_overread(PH_INPUT, step_of(PH_INPUT))) return false;
        const bool reads_input = cuts.job.is_banded || can_read_in_place();

        // A kernel that reads the input goes row by row. Other lines hold all the rows, end to end.
        const i64 lanes = (reads_input ? 1 : rows) * outputs * cuts.packed.size;
        const bool writes_in_place = can_write_in_place(lanes);
        const int count_size = reduce_lines(reads_input, lanes, writes_in_place ? window.at[PH_OUTPUT] : values);

        if (!writes_in_place) store_values();
        if (rule.output_validity) store_validity(count_size);
        return true;
    }
};

}  // namespace
