// The walk over the outputs, on threads. Along the lane axis, whole windows are gathered into strips for the vector
// kernels, and the others are taken one at a time.
#include <numeric>

#include "windows.hpp"

namespace {

constexpr i64 STRIP_BYTES = 16 << 10;  // of all its taps, so that they stay in the nearest cache
constexpr i64 ITEM_TAPS = 1 << 16;     // about what a thread takes at once
constexpr i64 OVERREAD = 512;          // past a row's last value: the most that `compact` or a strip kernel reads
constexpr int MOST_EXCHANGES = 1536;   // enough for PH_MOST_NARROW_TAPS
constexpr i64 FEWEST_LANES = 4;        // that are worth a strip

i64 ceil_div(i64 a, i64 b) { return a > 0 ? (a - 1) / b + 1 : a / b; }
i64 most_taps(const ph_axis &axis) { return std::min(axis.ksize, ceil_div(axis.size, axis.dilation)); }

// One output's taps on one axis: the first cell, how many are on the input, and how many on it or its padding.
struct Reach {
    i64 first, count, padded;
};

Reach reach_of(const ph_axis &axis, i64 output) {
    if (axis.parts) {
        const i128 start = axis.phase + i128(output) * axis.whole;
        const i64 first = start / axis.parts, count = (start + axis.whole + axis.parts - 1) / axis.parts - first;
        return {first, count, count};
    }
    const i64 start = output * axis.stride - axis.before;
    if (start >= 0 && start + (axis.ksize - 1) * axis.dilation < axis.size) return {start, axis.ksize, axis.ksize};
    const auto below = [&](i64 cell) { return std::clamp<i64>(ceil_div(cell - start, axis.dilation), 0, axis.ksize); };
    const i64 count = below(axis.size) - below(0);
    return {count ? start + below(0) * axis.dilation : 0, count, below(axis.size + axis.after)};
}

struct Walk {
    const ph_gathering &job;
    const ph_rule &rule;
    const ph_isa &isa;
    const ph_axis &lane;
    const ph_axis packed;
    const WindowKernel one_window;
    bool has_strips;
    i64 taps = 1;                        // the most of any window
    i64 inner_start, inner_end;          // the outputs of the lane axis whose windows lie wholly on the input
    i64 strip, pitch[2];                 // the outputs of a strip, and the bytes from one of its rows to the next
    i64 piece, pieces, rows = 1, batch;  // an item is one piece of one row of outputs
    i64 taken = 0, done = 0;

    Walk(const ph_gathering &job, const ph_isa &isa)
        : job(job),
          rule(job.rule),
          isa(isa),
          lane(job.axes[job.lane_axis]),
          packed(job.packed_axis < 0 ? ph_axis{1, 1, 1, 1, 1, 0, 0, 0, 0, 0, {}} : job.axes[job.packed_axis]),
          one_window(window_kernel(rule)) {
        i64 cells = 1;  // the most that a divisor counts
        for (int at = 0; at < job.rank; at++) {
            cells *= rule.counts_padding ? job.axes[at].ksize : most_taps(job.axes[at]);
            taps *= most_taps(job.axes[at]);
            if (at != job.lane_axis && at != job.packed_axis) rows *= job.axes[at].outputs;
        }
        has_strips = !lane.parts && cells <= PH_MOST_STRIP_TAPS && isa.strips && isa.strips(&rule, taps);
        const i64 room = lane.size + lane.before - (lane.ksize - 1) * lane.dilation;
        inner_start = ceil_div(lane.before, lane.stride), inner_end = ceil_div(room, lane.stride);
        const i64 unit = PH_STRIP_UNIT / std::gcd<i64, i64>(packed.size, PH_STRIP_UNIT), cell = size_of(rule.in_type);
        strip = std::max<i64>(STRIP_BYTES / taps / (cell * packed.size * unit), 1) * unit;
        strip = std::min(strip, ceil_div(lane.outputs, unit) * unit);
        pitch[0] = lanes() * cell + 64, pitch[1] = rule.beside_input ? lanes() + 64 : 0;
        const i64 outputs = std::max<i64>(ITEM_TAPS / taps / packed.size, 1);
        piece = has_strips ? ceil_div(outputs, strip) * strip : outputs;
        pieces = ceil_div(lane.outputs, piece), batch = std::max<i64>(outputs / lane.outputs, 1);
    }
    i64 lanes() const { return strip * packed.size; }
    i64 items() const { return rows * pieces; }
    i64 strip_bytes() const { return has_strips ? taps * (pitch[0] + pitch[1]) + 2 * 8 * lanes() : 0; }
    i64 scratch_bytes() const { return strip_bytes() + (ranks(rule) ? taps * size_of(rule.in_type) : 0); }
};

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

// One thread's part.
class Walker {
    const Walk &walk;
    const ph_rule &rule;
    ph_pace *const pace;
    char *const scratch;
    Window row;  // of the current row, less what the lane axis adds
    i64 row_padded;
    int lane_loop = 0;
    int network_taps = 0;
    u8 network[2 * MOST_EXCHANGES];
    const char *rows[2][PH_MOST_STRIP_TAPS];

    void enter_row(i64 index) {
        const ph_gathering &job = walk.job;
        i64 outputs[PH_MOST_AXES];
        for (int at = job.rank - 1; at >= 0; at--) {
            const i64 count = at == job.lane_axis || at == job.packed_axis ? 1 : job.axes[at].outputs;
            outputs[at] = index % count, index /= count;
        }
        std::copy_n(job.data, int(PH_ARRAYS), row.at);
        row.taps = row_padded = 1, row.depth = 0;
        for (int at = 0; at < job.rank; at++) {
            const ph_axis &axis = job.axes[at];
            const Reach reach = at == job.lane_axis ? Reach{0, 1, 1} : reach_of(axis, outputs[at]);
            move(row, axis, reach.first, outputs[at]);
            row.taps *= reach.count, row_padded *= reach.padded;
            if (at == job.lane_axis) lane_loop = row.depth;
            const i64 apart = most_taps(axis) > 1 ? axis.dilation : 0;
            if (at == job.lane_axis || reach.count > 1)
                row.loops[row.depth++] = {reach.count, {apart * axis.step[0], apart * axis.step[1]}};
        }
    }

    static void move(Window &window, const ph_axis &axis, i64 cells, i64 outputs) {
        for (int array = 0; array < PH_ARRAYS; array++)
            window.at[array] += (array < PH_OUTPUT ? cells : outputs) * axis.step[array];
    }

    void window_at(i64 output, Window &window) const {
        const Reach reach = reach_of(walk.lane, output);
        std::copy_n(row.at, int(PH_ARRAYS), window.at);
        move(window, walk.lane, reach.first, output);
        window.taps = row.taps * reach.count, window.depth = 0;
        window.padding = rule.counts_padding ? row_padded * reach.padded - window.taps : 0;
        for (int level = 0; level < row.depth; level++) {
            Loop loop = row.loops[level];
            if (level == lane_loop) loop.count = reach.count;
            if (loop.count > 1 || row.depth == 1) window.loops[window.depth++] = loop;
        }
    }

    void take_singly(i64 start, i64 end) const {
        Window window;
        for (i64 output = start; output < end; output++) {
            window_at(output, window);
            for (i64 channel = walk.packed.size; channel; channel--) {
                ph_spend(pace, 4);
                walk.one_window(rule, window, scratch + walk.strip_bytes(), pace);
                if (channel > 1) move(window, walk.packed, 1, 1);
            }
        }
    }

    // Point rows[array] at each tap's values for so many outputs: where they lie, if they are adjacent there.
    void gather(int array, const Window &window, i64 outputs, char *to) {
        const i64 keep = (array ? 1 : size_of(rule.in_type)) * walk.packed.size, pitch = walk.pitch[array];
        const i64 every = outputs > 1 ? walk.lane.stride * walk.lane.step[array] : keep;
        const char **const from = rows[array], **next = from;
        each_start(window, window.depth,
                   [&](const char *cell, const char *beside) { *next++ = array ? beside : cell; });
        const bool has_room = walk.job.limit[array] - *std::max_element(from, next) > outputs * every + OVERREAD;
        if (every == keep && has_room) return;
        if (has_room && keep <= 16 && keep < every && every <= 64) {
            ph_grid grid{nullptr, to, {1, 1, 1}, {}, {}, outputs};
            i64 taps = 1;  // of one call, which takes up to three of the loops
            for (int level = window.depth - 1, place = 2; level >= 0 && place >= 0; level--, place--) {
                grid.n[place] = window.loops[level].count, grid.src_step[place] = window.loops[level].step[array];
                grid.dst_step[place] = taps * pitch, taps *= grid.n[place];
            }
            for (i64 tap = 0; tap < window.taps; tap += taps) {
                grid.src = from[tap], grid.dst = to + tap * pitch;
                walk.isa.compact(&grid, keep, every);
            }
        } else {
            for (i64 tap = 0; tap < window.taps; tap++)
                copy_items(to + tap * pitch, keep, from[tap], every, outputs, keep);
        }
        for (i64 tap = 0; tap < window.taps; tap++) from[tap] = to + tap * pitch;
    }

    void prepare_network(int taps) {
        u8 *next = network;
        each_exchange(network_taps = taps, [&](int i, int j) { *next++ = i, *next++ = j; });
        next[0] = next[1] = 0;
    }

    // Call visit(to, lane) for each output of a strip in one of the output arrays.
    template <class Visit> void each_output(int array, const Window &window, i64 outputs, Visit visit) const {
        const i64 channels = walk.packed.size, step = walk.lane.step[array];
        for (i64 channel = 0; channel < channels; channel++) {
            char *to = window.at[array] + channel * walk.packed.step[array];
            for (i64 i = 0; i < outputs; i++) visit(to + i * step, i * channels + channel);
        }
    }

    void take_strip(i64 start, i64 outputs) {
        Window window;
        window_at(start, window);
        const i64 channels = walk.packed.size, lanes = outputs * channels, size = size_of(rule.out_type);
        const ph_axis &lane = walk.lane;
        ph_spend(pace, window.taps * (1 + lanes / 8));
        char *const values = scratch, *const counts = values + 8 * walk.lanes(),
                    *const taps = counts + 8 * walk.lanes();
        gather(PH_INPUT, window, outputs, taps);
        if (rule.beside_input) gather(PH_BESIDE_INPUT, window, outputs, taps + walk.taps * walk.pitch[0]);
        if (ranks(rule) && network_taps != window.taps) prepare_network(window.taps);

        const bool converts = !adds(rule) && rule.out_type != rule.in_type;
        const bool is_packed = !converts && (channels == 1 || walk.packed.step[PH_OUTPUT] == size);
        const bool in_place = is_packed && lane.step[PH_OUTPUT] == channels * size && lanes % PH_STRIP_UNIT == 0;
        const ph_strip strip{&rule,
                             rows[0],
                             rule.beside_input ? rows[1] : nullptr,
                             int(window.taps),
                             lanes,
                             window.padding,
                             network,
                             in_place ? window.at[PH_OUTPUT] : values,
                             rule.beside_output || converts ? counts : nullptr};
        const int count_size = walk.isa.strips(&rule, window.taps)(&strip);

        if (converts) {
            const int apart = size_of(rule.in_type);
            each_output(PH_OUTPUT, window, outputs, [&](char *to, i64 at) {
                const i64 valid =
                    with_size(apart, [&](auto count) { return i64(read<decltype(count)>(counts + at * apart)); });
                valid < rule.min_valid ? void(std::memcpy(to, rule.fill, size))
                                       : convert(to, rule, values + at * apart);
            });
        } else if (!is_packed) {
            each_output(PH_OUTPUT, window, outputs,
                        [&](char *to, i64 at) { std::memcpy(to, values + at * size, size); });
        } else if (!in_place) {
            copy_items(window.at[PH_OUTPUT], lane.step[PH_OUTPUT], values, channels * size, outputs, channels * size);
        }
        if (!rule.beside_output) return;
        with_size(count_size, [&](auto count) {
            const ph_rule own = rule;  // which no store can change
            each_output(PH_BESIDE_OUTPUT, window, outputs, [&](char *to, i64 at) {
                put_count(to, own, read<decltype(count)>(counts + at * sizeof count));
            });
        });
    }

   public:
    Walker(const Walk &walk, char *scratch, ph_pace *pace)
        : walk(walk), rule(walk.rule), pace(pace), scratch(scratch) {}

    void take(i64 item) {
        enter_row(item / walk.pieces);
        const i64 start = item % walk.pieces * walk.piece, end = std::min(start + walk.piece, walk.lane.outputs);
        const i64 first = std::max(start, walk.inner_start), last = std::min(end, walk.inner_end);
        if (!walk.has_strips || !row.taps || (last - first) * walk.packed.size < FEWEST_LANES)
            return take_singly(start, end);
        take_singly(start, first);
        for (i64 output = first; output < last;) {
            i64 outputs = std::min(walk.strip, last - output);
            if (outputs > 4 * PH_STRIP_UNIT) outputs -= outputs % PH_STRIP_UNIT;  // so that most are written in place
            take_strip(output, outputs);
            output += outputs;
        }
        take_singly(last, end);
    }
};

void work(void *context, int, char *scratch, ph_pace *pace) {
    Walk &walk = *static_cast<Walk *>(context);
    Walker walker(walk, scratch, pace);
    for (i64 first; (first = __atomic_fetch_add(&walk.taken, walk.batch, __ATOMIC_RELAXED)) < walk.items();) {
        const i64 end = std::min(first + walk.batch, walk.items());
        for (i64 item = first; item < end; item++) walker.take(item);
        __atomic_fetch_add(&walk.done, end - first, __ATOMIC_RELAXED);
    }
}

}  // namespace

int ph_gather(const ph_gathering *job, const ph_isa *isa, int threads, ph_checkpoint_fn checkpoint) {
    Walk walk(*job, *isa);
    threads = std::min<i64>(threads, ceil_div(walk.items(), walk.batch));
    if (ph_parallel(work, &walk, threads, walk.scratch_bytes(), checkpoint)) return -1;
    return walk.done < walk.items();
}
