// Cuts a job into pieces. Its outputs lie in sheets, each made of rows along the lane axis. An item is a rectangle of
// one sheet, which a thread takes at once. A strip is a rectangle of like windows, which a vector kernel takes at once.
#pragma once

#include <numeric>

#include "one_window.hpp"

namespace {

constexpr i64 STRIP_BYTES = 16 << 10;            // all the lines of a strip must stay in the nearest cache
constexpr i64 IN_PLACE_STRIP_BYTES = 128 << 10;  // lines that are not copied are read only once
constexpr i64 LEAST_AHEAD = 6 << 10, FURTHEST_AHEAD = 256 << 10;  // in bytes
constexpr i64 BAND_CELLS = 4096;                                  // so many columns' tallies stay in the nearest cache
constexpr i64 SMALL_PIECE_TAPS = 64;                              // the lines of so many taps do too
constexpr i64 ITEM_TAPS = 1 << 17;
constexpr ph_axis ONE_CELL{1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, {}};

i64 ceil_div(i64 a, i64 b) { return a > 0 ? (a - 1) / b + 1 : a / b; }
bool is_of_blocks(const ph_axis &axis) { return axis.ksize > 1 && axis.ksize == axis.stride && axis.dilation == 1; }

// Return those of the outputs whose windows lie wholly on the input.
Range inner(const ph_axis &axis, Range outputs) {
    if (axis.adaptive) return {outputs.start, outputs.start};
    const i64 room = axis.size + axis.before - (axis.ksize - 1) * axis.dilation;
    const i64 start = std::clamp(ceil_div(axis.before, axis.stride), outputs.start, outputs.end);
    return {start, std::clamp(ceil_div(room, axis.stride), start, outputs.end)};
}

struct Partition {
    const ph_gathering &job;
    const ph_axis &lane, &row, &packed;
    i64 cell_bytes[2];              // of the input, and of its mask; no strip has counts
    i64 taps = 1;                   // the most that any window has
    i64 piece_taps;                 // the most that are copied into lines at once
    int column_axis = -1;           // the last pooled axis, if the sum goes by columns
    bool has_strips;                // whether there is a vector kernel for the job
    bool reads_blocks_in_place;     // whether there is one that deinterleaves adjacent blocks straight from the input
    i64 strip_rows, strip_outputs;  // the sides of a strip
    i64 lanes, pitch[2];            // the most lanes of a strip, and the bytes from one copied line to the next
    i64 ahead;                      // how many bytes ahead to prefetch
    i64 item_rows, item_outputs, sheets = 1, batch;

    Partition(const ph_gathering &job, const ph_isa &isa)
        : job(job),
          lane(job.axes[job.lane_axis]),
          row(job.row_axis < 0 ? ONE_CELL : job.axes[job.row_axis]),
          packed(job.packed_axis < 0 ? ONE_CELL : job.axes[job.packed_axis]),
          cell_bytes{ph_size_of(job.rule.in_type), 1} {
        for (int at = 0; at < job.rank; at++) {
            taps *= job.axes[at].most_taps;
            if (job.rule.by_columns && job.axes[at].most_taps > 1) column_axis = at;
            if (is_outer(at)) sheets *= job.axes[at].outputs;
        }
        find_kernels(isa);
        job.is_banded ? size_bands() : size_strips();
        size_items();
        // Prefetch the same cells of a later row, as a CPU does not foresee where that row starts.
        const i64 row_step = row.stride * row.step[PH_INPUT];
        ahead = 0 < row_step && row_step <= FURTHEST_AHEAD ? ceil_div(LEAST_AHEAD, row_step) * row_step : LEAST_AHEAD;
    }

    void find_kernels(const ph_isa &isa) {
        const ph_rule &rule = job.rule;
        i64 divisor = 1;
        for (int at = 0; at < job.rank; at++)
            divisor *= rule.counts_padding ? job.axes[at].ksize : job.axes[at].most_taps;
        // A kernel that deinterleaves takes the lane axis innermost, which must not change a result of floats.
        bool is_in_order = true;
        for (int at = job.lane_axis + 1; at < job.rank; at++) is_in_order &= job.axes[at].most_taps == 1;
        const bool is_row_major = !rule.by_columns && !rule.interleaves;
        const bool can_pause = adds(rule) && ph_is_float(rule.in_type) && rule.acc_type == PH_F64 && is_row_major;
        // A small piece stays in the nearest cache, but only a large one has whole rows of an outer lane axis.
        const i64 most_taps = is_in_order ? SMALL_PIECE_TAPS : i64(PH_MOST_STRIP_TAPS);
        piece_taps = can_pause && taps > PH_MOST_STRIP_TAPS ? most_taps : taps;
        const bool is_small = divisor <= PH_MOST_STRIP_TAPS;
        has_strips = job.is_banded || ((is_small || can_pause) && isa.strips && isa.strips(&rule, piece_taps, 1));
        const bool keeps_result = is_in_order || !ph_is_float(rule.in_type) || ranks(rule);
        const bool are_adjacent = is_of_blocks(lane) && lane.step[PH_INPUT] == packed.size * cell_bytes[PH_INPUT];
        const bool is_whole = has_strips && !job.is_banded && taps == piece_taps;
        reads_blocks_in_place = is_whole && are_adjacent && keeps_result && can_deinterleave(isa, taps);
    }

    // Return whether a kernel reads adjacent blocks of so many taps. Only the unsigned mean of 2x2 takes channels.
    bool can_deinterleave(const ph_isa &isa, i64 count) const {
        const bool is_small = count == 4 && lane.ksize == 2 && packed.size * cell_bytes[PH_INPUT] <= 8;
        const bool takes_pixels =
            is_small && is_plain_narrow_mean(job.rule) && is_unsigned(job.rule.in_type) && !job.rule.output_validity;
        return (packed.size == 1 || takes_pixels) && isa.strips(&job.rule, count, lane.ksize);
    }

    // Cut a long row into even strips that fit the cache, or join as many short rows as fit.
    void size_strips() {
        const i64 unit = PH_STRIP_UNIT / std::gcd<i64, i64>(packed.size, PH_STRIP_UNIT);
        const i64 bytes = reads_blocks_in_place ? IN_PLACE_STRIP_BYTES : STRIP_BYTES;
        const i64 fitting = std::max<i64>(bytes / piece_taps / (cell_bytes[PH_INPUT] * packed.size * unit), 1) * unit;
        strip_outputs = ceil_div(ceil_div(lane.outputs, ceil_div(lane.outputs, fitting)), unit) * unit;
        strip_rows = std::clamp<i64>(fitting / lane.outputs, 1, row.outputs);
        lanes = ceil_div(strip_rows * std::min(strip_outputs, lane.outputs), unit) * unit * packed.size;
        pitch[PH_INPUT] = lanes * cell_bytes[PH_INPUT] + 64;
        pitch[PH_INPUT_VALIDITY] = job.rule.input_validity ? lanes * cell_bytes[PH_INPUT_VALIDITY] + 64 : 0;
    }

    // Cut a long row into even bands, or join short rows if each is a single piece. No line is copied.
    void size_bands() {
        const i64 fitting = std::max<i64>(BAND_CELLS / (lane.ksize * packed.size), 1);
        strip_outputs = ceil_div(lane.outputs, ceil_div(lane.outputs, fitting));
        if (strip_outputs > PH_STRIP_UNIT) strip_outputs = ceil_div(strip_outputs, PH_STRIP_UNIT) * PH_STRIP_UNIT;
        const bool is_one_piece = taps / lane.most_taps <= PH_MOST_STRIP_TAPS;
        strip_rows = is_one_piece ? std::clamp<i64>(fitting / lane.outputs, 1, row.outputs) : 1;
        lanes = strip_rows * strip_outputs * packed.size;
        piece_taps = pitch[PH_INPUT] = pitch[PH_INPUT_VALIDITY] = 0;
    }

    // Give a thread about ITEM_TAPS at once: an item of whole strips, or a batch of small sheets.
    void size_items() {
        const i64 outputs = std::max<i64>(ITEM_TAPS / taps / packed.size, 1);
        item_outputs = has_strips ? ceil_div(outputs, strip_outputs) * strip_outputs : outputs;
        item_rows = std::max<i64>(outputs / lane.outputs / strip_rows, 1) * strip_rows;
        batch = std::max<i64>(outputs / lane.outputs / row.outputs, 1);
    }

    bool is_outer(int at) const { return at != job.lane_axis && at != job.row_axis && at != job.packed_axis; }
    i64 across() const { return ceil_div(lane.outputs, item_outputs); }
    i64 down() const { return ceil_div(row.outputs, item_rows); }
    i64 items() const { return sheets * down() * across(); }
    i64 results_bytes() const { return 8 * (lanes + PH_STRIP_UNIT); }
    i64 carried_bytes() const {
        const i64 tally_bytes = adds(job.rule) ? (taps > UINT16_MAX ? 8 : 4) : cell_bytes[PH_INPUT];
        if (job.is_banded) return 4 * ph_band_pitch(strip_outputs * lane.ksize * packed.size, tally_bytes);
        return piece_taps < taps ? 2 * results_bytes() : 0;
    }
    i64 strip_bytes() const {
        return has_strips ? carried_bytes() + 2 * results_bytes() + piece_taps * (pitch[0] + pitch[1]) : 0;
    }
    i64 scratch_bytes() const { return strip_bytes() + (ranks(job.rule) ? taps * cell_bytes[PH_INPUT] : 0); }
};

}  // namespace
