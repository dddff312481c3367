// Adds weighted blocks a tile at a time, in float64 and in one order: first down each column of a block, in row-major
// order, and then across the columns. For the second step, several rows of blocks are transposed into a vector's lanes.
#pragma once

#include "lines.hpp"

namespace {

constexpr i64 MOST_SPANS = 2048, MOST_CHANNELS = 64;

// One thread's buffers. Those that come in threes are for the values, the weights and the counts.
struct alignas(64) Buffers {
    Line sums[3][ROWS];
    Doubles columns[PITCH], results[3][PITCH];
    Line cells[MOST_LINES], weights[MOST_LINES], ones, mask;
    char narrowed[PITCH * sizeof(double)];
    Span spans[MOST_SPANS];
};

// How a job is cut into items: some rows of blocks, by some blocks along them, by some channels.
struct Cuts {
    const ph_axis &lane;
    ph_axis channel{};
    i64 rows, item_rows, item_outputs, channels;

    Cuts(const ph_weighing &job, int threads) : lane(job.blocks.axes[job.blocks.lane_axis]) {
        const int packed = job.blocks.packed_axis;
        channel.size = 1;
        if (packed >= 0) channel = job.blocks.axes[packed];
        channels = std::min(channel.size, MOST_CHANNELS);
        rows = Cursor(job, job.blocks.lane_axis, packed).count();
        item_rows = ROWS * std::clamp<i64>(rows / (ROWS * 4 * threads), 1, 32);
        item_outputs = std::min(divided_up(lane.outputs, divided_up(threads, down())), MOST_SPANS);
    }
    i64 down() const { return divided_up(rows, item_rows); }
    i64 across() const { return divided_up(lane.outputs, item_outputs); }
    i64 deep() const { return divided_up(channel.size, channels); }
};

// This does one thread's part of the work.
class Tiler {
    using Adder = void (*)(const Batch &, Sums, i64, const ph_rule &);
    using Widener = void (*)(double *, const char *, i64, i64, const char *);

    // One of the job's inputs.
    struct Source {
        const char *data, *limit;
        i64 column_step, channel_step;
        Widener widen;
    };

    const ph_weighing &job;
    const ph_rule &rule;
    const Cuts &cuts;
    Buffers &room;
    ph_pace *const pace;
    const int planes;  // how many of the three kinds of sum are kept
    const i64 in_size, out_size;
    const double units;
    Cursor cursor;
    Source cells, mask, weights;
    Adder add_stored, add_widened;
    bool is_loadable;
    bool has_level_weights;  // whether each line has one weight, which can then join its share
    bool varies;             // whether the cells of a line can count differently
    void (*narrow)(char *, const double *, i64);
    Range channels;

    static int planes_of(const ph_weighing &job) {
        const ph_rule &rule = job.blocks.rule;
        return rule.min_valid > 1 || rule.output_validity == PH_COUNTS ? 3 : job.weights || skips(rule) ? 2 : 1;
    }

    Source source(const char *data, const char *limit, int type, i64 column_step, i64 channel_step) const {
        const Widener widen = with_type(type, [](auto value) -> Widener { return &widen_line<decltype(value)>; });
        return {data, limit, column_step, channel_step, widen};
    }

    bool is_even(const Source &from) const {
        return channels.size() == 1 || from.column_step == channels.size() * from.channel_step;
    }
    i64 step_of(const Source &from) const { return channels.size() == 1 ? from.column_step : from.channel_step; }

    // Copy so many pixels into a line.
    void fetch(double *to, const Source &from, i64 offset, i64 columns) const {
        const char *const start = from.data + offset;
        const i64 count = channels.size();
        if (is_even(from)) return from.widen(to, start, columns * count, step_of(from), from.limit);
        if (from.channel_step) {
            for (i64 at = 0; at < columns; at++)
                from.widen(to + at * count, start + at * from.column_step, count, from.channel_step, from.limit);
            return;
        }
        double *const shared = reinterpret_cast<double *>(room.narrowed);  // the channels of a pixel have one value
        from.widen(shared, start, columns, from.column_step, from.limit);
        for (i64 at = 0; at < columns; at++)
            for (i64 i = 0; i < count; i += ROWS) write(to + at * count + i, splat<Doubles>(shared[at]));
    }

    // Return the weights of a line, with 0 for its masked cells.
    const double *weights_of(const Tap<double> &tap, i64 columns, double *buffer) const {
        const double *found = room.ones;
        if (job.weights && !has_level_weights) fetch(buffer, weights, tap.weight, columns), found = buffer;
        if (!rule.input_validity) return found;
        fetch(room.mask, mask, tap.mask, columns);
        for (i64 at = 0; at < columns * channels.size(); at += ROWS)
            write(buffer + at, read<Longs>(found + at) & (read<Doubles>(room.mask + at) == Doubles{}));
        return buffer;
    }

    // Add these columns of the cursor's blocks into one of the rows of sums. Return the weight of a whole column.
    double add_down(Range columns, int row) {
        const i64 count = columns.size() * channels.size(), read_bytes = divided_up(count, UNIT) * UNIT * in_size;
        const bool is_packed = is_loadable && is_even(cells) && step_of(cells) == in_size;
        const Sums to{room.sums[0][row], room.sums[1][row], planes > 2 ? room.sums[2][row] : nullptr};
        Batch batch;
        batch.count = 0, batch.continues = false;
        bool is_stored = is_packed;
        double depth = 0;
        const auto flush = [&] {
            batch.ahead = is_stored ? MOST_LINES * cursor.first_step() : 0;
            (is_stored ? add_stored : add_widened)(batch, to, count, rule);
            batch.count = 0, batch.continues = true;
        };
        Tap<double> corner = Tap<double>{0, 0, 0, 1}.moved(job, job.blocks.lane_axis, columns.start);
        if (channels.start) corner = corner.moved(job, job.blocks.packed_axis, channels.start);
        cursor.each_tap(corner, [&](const Tap<double> &tap) {
            ph_spend(pace, count + 16);
            const double share =
                tap.share * (has_level_weights ? real_at(job.weights + tap.weight, job.weight_type) : 1);
            if (!share) return;
            const char *line = cells.data + tap.cell;
            const bool reads_stored = is_packed && cells.limit - line >= read_bytes;
            if (batch.count == MOST_LINES || (batch.count && reads_stored != is_stored)) flush();
            const int at = batch.count++;
            if (!(is_stored = reads_stored))
                fetch(room.cells[at], cells, tap.cell, columns.size()), line = reinterpret_cast<char *>(room.cells[at]);
            batch.cells[at] = line, batch.shares[at] = share, depth += share;
            if (varies) batch.weights[at] = weights_of(tap, columns.size(), room.weights[at]);
        });
        flush();
        return depth;
    }

    // Add the cells of `rows` rows of blocks to the results, which they complete if `ends`. Note where each row goes.
    void add(Across across, i64 rows, bool ends, Destination *destinations) {
        const Span &last = across.spans[across.outputs - 1];
        const Range columns{across.first, last.first + last.count};
        across.depths = splat<Doubles>(1);
        for (int row = 0; row < rows; row++, cursor.advance())
            across.depths[row] = add_down(columns, row), destinations[row] = cursor.destination();
        across.divides = ends && planes == 1 && rule.op == PH_MEAN;
        const auto weighted = across.channels == 1   ? add_across<1, false>
                              : across.channels == 3 ? add_across<3, false>
                              : across.channels == 4 ? add_across<4, false>
                                                     : add_across<0, false>;
        for (int plane = 0; plane < planes; plane++) {
            const i64 count = columns.size() * across.channels;
            if (plane && !varies) std::fill_n(room.columns, count, across.depths);
            else to_lanes(room.sums[plane], room.columns, count);
            (plane < 2 ? weighted : add_across<0, true>)(across, room.columns, room.results[plane]);
        }
    }

    Destination place_of(Destination first, i64 at) const {
        if (channels.size() == 1) return first.moved(cuts.lane, at);
        return first.moved(cuts.lane, at / channels.size()).moved(cuts.channel, at % channels.size());
    }

    // Call visit(place, at, count, steps) for each evenly spaced run of a row's results in one of the outputs.
    template <class Visit> void each_run(char *first, int array, i64 outputs, Visit visit) const {
        const i64 count = channels.size(), column_step = cuts.lane.step[array], step = cuts.channel.step[array];
        if (count == 1 || column_step == count * step)
            return visit(first, 0, outputs * count, count == 1 ? column_step : step);
        for (i64 at = 0; at < outputs; at++) visit(first + at * column_step, at * count, count, step);
    }

    // Store a row's results as if each were ordinary, and then mend those that are missing or too near nodata.
    void store(Destination first, int row, i64 outputs) const {
        const double *const values = room.sums[0][row], *const weight = room.sums[1][row],
                            *const valid = room.sums[2][row];
        const i64 count = outputs * channels.size();
        each_run(first.value, PH_OUTPUT, outputs, [&](char *to, i64 at, i64 length, i64 step) {
            const i64 direct = step == out_size ? length & -(BYTES / out_size) : 0;  // whole vectors go in place
            narrow(to, values + at, direct);
            narrow(room.narrowed, values + at + direct, length - direct);
            for (i64 i = direct; i < length; i++)
                ph_move(to + i * step, room.narrowed + (i - direct) * out_size, out_size);
        });
        if (rule.output_validity == PH_MASK) {
            each_run(first.validity, PH_OUTPUT_VALIDITY, outputs, [&](char *to, i64, i64 length, i64 step) {
                if (step == 1) std::memset(to, 0, length);
                else
                    for (i64 i = 0; i < length; i++) to[i * step] = 0;
            });
        }
        if (planes == 1) return;
        // An integer result is rounded and clamped, so one on either side of the type's end can be nodata too.
        const ph_detour &detour = rule.detour;
        const double fill = real_at(rule.fill, rule.out_type), lowest = detour.first == fill ? -INFINITY : detour.first;
        const Doubles lo = splat<Doubles>(detour.is_taken ? lowest : INFINITY);
        const Doubles hi = splat<Doubles>(!detour.is_taken ? -INFINITY : detour.last == fill ? INFINITY : detour.last);
        const Doubles fewest = splat<Doubles>(rule.output_validity == PH_COUNTS ? INFINITY : double(rule.min_valid));
        for (i64 start = 0; start < count; start += ROWS) {
            const Doubles x = read<Doubles>(values + start);
            const Longs lacks =
                planes > 2 ? read<Doubles>(valid + start) < fewest : read<Doubles>(weight + start) == Doubles{};
            if (!any(lacks | ~((x < lo) | (x > hi)))) continue;
            for (i64 at = start; at < std::min(start + ROWS, count); at++) {
                const Destination to = place_of(first, at);
                const i64 cells = planes > 2 ? i64(valid[at]) : weight[at] > 0;
                if (has_result(job, to, cells, weight[at])) put(to.value, rule, values[at]);
            }
        }
    }

    // Reduce some neighbouring blocks of `rows` rows. A block that is longer than a line goes alone, and in pieces.
    void take_tile(i64 top, i64 rows, i64 left, const Span *spans, i64 outputs) {
        const i64 count = outputs * channels.size(), most = LINE / channels.size();
        const double parts = cuts.lane.parts;
        Destination destinations[ROWS];
        for (i64 done = 0; done < spans->count; done += most) {
            const i64 cells = std::min(most, spans->count - done);
            const bool ends = done + cells == spans->count;
            const double tail = ends ? spans->tail : parts, head = !done ? spans->head : cells == 1 ? tail : parts;
            const Span piece{spans->first + done, cells, head, tail, spans->length};
            cursor.go_to(top);
            add({outputs > 1 ? spans : &piece, outputs, channels.size(), piece.first, parts, done > 0, false,
                 Doubles{}},
                rows, ends, destinations);
        }
        if (rule.op == PH_SUM && units != 1)
            for (i64 at = 0; at < count; at++) room.results[0][at] /= units;
        if (rule.op == PH_MEAN && planes > 1)
            for (i64 at = 0; at < count; at++) room.results[0][at] /= room.results[1][at];
        for (int plane = 0; plane < planes; plane++) to_lines(room.results[plane], room.sums[plane], count);
        for (int row = 0; row < rows; row++)
            store(destinations[row].moved(cuts.lane, left).moved(cuts.channel, channels.start), row, outputs);
    }

   public:
    Tiler(const ph_weighing &job, const Cuts &cuts, Buffers &room, ph_pace *pace)
        : job(job),
          rule(job.blocks.rule),
          cuts(cuts),
          room(room),
          pace(pace),
          planes(planes_of(job)),
          in_size(ph_size_of(rule.in_type)),
          out_size(ph_size_of(rule.out_type)),
          units(cell_units(job.blocks)),
          cursor(job, job.blocks.lane_axis, job.blocks.packed_axis) {
        const ph_gathering &blocks = job.blocks;
        const i64 *const column = cuts.lane.step, *const channel = cuts.channel.step;
        cells = source(blocks.data[0], blocks.limit[0], rule.in_type, column[0], channel[0]);
        mask = source(blocks.data[1], blocks.limit[1], PH_U8, column[1], channel[1]);
        weights = source(job.weights, job.weights_limit, job.weight_type, job.weight_step[blocks.lane_axis],
                         blocks.packed_axis < 0 ? 0 : job.weight_step[blocks.packed_axis]);
        has_level_weights = job.weights && !weights.column_step && !weights.channel_step;
        varies = planes > 2 || skips(rule) || (job.weights && !has_level_weights);
        const auto adder = [&](auto value) -> Adder {
            return varies ? &add_weighed_lines<decltype(value)> : &add_lines<decltype(value)>;
        };
        add_stored = with_loaded_type(rule.in_type, adder), add_widened = adder(double{});
        is_loadable = with_type(rule.in_type, [](auto value) { return is_loaded<decltype(value)>; });
        narrow = with_type(rule.out_type, [](auto value) { return &narrow_line<decltype(value)>; });
        std::fill_n(room.ones, PITCH, 1);
    }

    void take(i64 item) {
        const ph_axis &lane = cuts.lane;
        const i64 channel = item % cuts.deep() * cuts.channels;
        const i64 left = item / cuts.deep() % cuts.across() * cuts.item_outputs;
        const i64 top = item / cuts.deep() / cuts.across() * cuts.item_rows;
        const i64 outputs = std::min(cuts.item_outputs, lane.outputs - left),
                  end = std::min(top + cuts.item_rows, cuts.rows);
        channels = {channel, std::min(channel + cuts.channels, cuts.channel.size)};
        const Stepper stepper(lane);
        Cover cover = stepper.at(lane, left);
        for (i64 at = 0; at < outputs; at++, cover = stepper.after(cover))
            room.spans[at] = {cover.first, cover.count, double(cover.head), double(cover.tail),
                              length_of(cover, lane.parts)};
        const i64 at_once = std::max<i64>(i128(LINE / channels.size() - 2) * lane.parts / lane.whole, 1);
        for (i64 row = top; row < end; row += ROWS)
            for (i64 at = 0; at < outputs; at += at_once)
                take_tile(row, std::min<i64>(ROWS, end - row), left + at, room.spans + at,
                          std::min(at_once, outputs - at));
    }
};

}  // namespace
