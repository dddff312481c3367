// Walks over the outputs, on threads. Whole windows go to the vector kernels in strips, and the others one by one.
#include "../sharing.hpp"
#include "gatherer.hpp"

namespace {

constexpr i64 FEWEST_LANES = 4;  // fewer are not worth a strip

void move(OneWindow &window, const ph_axis &axis, i64 cells, i64 outputs) {
    for (int array = 0; array < PH_ARRAYS; array++)
        window.at[array] += (array < PH_OUTPUT ? cells : outputs) * axis.step[array];
}

// This does one thread's part of the walk.
class Walker {
    const Partition &cuts;
    const ph_gathering &job;
    const WindowKernel one_window;
    ph_pace *const pace;
    char *const room;
    i64 place[PH_MOST_AXES] = {};  // the current output
    OneWindow window;
    Gatherer gatherer;

    void go_to(i64 row, i64 output) {
        if (job.row_axis >= 0) place[job.row_axis] = row;
        place[job.lane_axis] = output;
        std::copy_n(job.data, int(PH_ARRAYS), window.at);
        i64 divisor = window.taps = window.columns = 1;
        window.depth = 0;
        for (int at = 0; at < job.rank; at++) {
            const ph_axis &axis = job.axes[at];
            const ph_reach reach = ph_reach_of(&axis, place[at]);
            move(window, axis, reach.taps ? reach.first : 0, place[at]);
            window.taps *= reach.taps, divisor *= reach.divisor;
            if (at == cuts.column_axis && window.depth) window.columns = reach.taps;
            if (reach.taps > 1)
                window.loops[window.depth++] = {
                    reach.taps, {axis.dilation * axis.step[0], axis.dilation * axis.step[1]}, at};
        }
        if (!window.depth) window.loops[window.depth++] = {1, {0, 0}, -1};
        window.padding = divisor - window.taps;
    }

    void take_singly(Range rows, Range outputs) {
        for (i64 row = rows.start; row < rows.end; row++) {
            for (i64 output = outputs.start; output < outputs.end; output++) {
                go_to(row, output);
                for (i64 channel = cuts.packed.size; channel; channel--) {
                    ph_spend(pace, 4);
                    one_window(job.rule, window, room, pace);
                    if (channel > 1) move(window, cuts.packed, 1, 1);
                }
            }
        }
    }

    // Reduce these windows in strips of `at_once` to a row. Rows that the gatherer declines are cut in two.
    void take_strips(Range rows, Range outputs, i64 at_once) {
        for (i64 output = outputs.start; output < outputs.end; output += at_once) {
            const i64 count = std::min(at_once, outputs.end - output);
            go_to(rows.start, output);
            const Range some{output, output + count};
            if (!window.taps) {
                take_singly(rows, some);
            } else if (!gatherer.take(rows.size(), count)) {
                const i64 middle = rows.start + rows.size() / 2;
                take_strips({rows.start, middle}, some, at_once), take_strips({middle, rows.end}, some, at_once);
            }
        }
    }

    // Reduce rows whose windows are alike. A window that crosses an end of its row is taken alone, or is its own band.
    void take_rows(Range rows, Range outputs) {
        const Range whole = inner(cuts.lane, outputs);
        if (!job.is_banded && (!cuts.has_strips || rows.size() * whole.size() * cuts.packed.size < FEWEST_LANES))
            return take_singly(rows, outputs);
        const auto take_border = [&](Range some) {
            job.is_banded ? take_strips(rows, some, 1) : take_singly(rows, some);
        };
        take_border({outputs.start, whole.start});
        take_strips(rows, whole, cuts.strip_outputs);
        take_border({whole.end, outputs.end});
    }

   public:
    Walker(const Partition &cuts, const ph_isa &isa, char *scratch, ph_pace *pace)
        : cuts(cuts),
          job(cuts.job),
          one_window(window_kernel(job.rule)),
          pace(pace),
          room(scratch + cuts.strip_bytes()),
          gatherer(cuts, isa, window, scratch, pace) {}

    void take(i64 item) {
        const i64 left = item % cuts.across() * cuts.item_outputs;
        const i64 top = item / cuts.across() % cuts.down() * cuts.item_rows;
        const Range outputs{left, std::min(left + cuts.item_outputs, cuts.lane.outputs)};
        const Range rows{top, std::min(top + cuts.item_rows, cuts.row.outputs)}, alike = inner(cuts.row, rows);
        i64 sheet = item / cuts.across() / cuts.down();
        for (int i = 0; i < job.rank; i++) {
            const int at = job.nearest[i];
            if (cuts.is_outer(at)) place[at] = sheet % job.axes[at].outputs, sheet /= job.axes[at].outputs;
        }
        for (i64 row = rows.start; row < rows.end;) {
            const bool is_alike = alike.start <= row && row < alike.end;
            const Range some{row, is_alike ? std::min(row + cuts.strip_rows, alike.end) : row + 1};
            take_rows(some, outputs);
            row = some.end;
        }
    }
};

}  // namespace

int ph_reads_blocks_in_place(const ph_gathering *job, const ph_isa *isa) {
    return Partition(*job, *isa).reads_blocks_in_place;
}

int ph_gather(const ph_gathering *job, const ph_isa *isa, int threads, ph_checkpoint_fn checkpoint) {
    const Partition cuts(*job, *isa);
    Items items{cuts.items(), cuts.batch};
    return items.share(threads, cuts.scratch_bytes(), checkpoint, [&](char *scratch, ph_pace *pace) {
        Walker walker(cuts, *isa, scratch, pace);
        items.each([&](i64 item) { walker.take(item); });
    });
}
