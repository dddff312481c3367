// The walk over the outputs, on threads. Whole windows go to the vector kernels in strips, and the others one by one.
#include "gatherer.hpp"

namespace {

constexpr i64 FEWEST_LANES = 4;  // that are worth a strip

struct Walk {
    const Course course;
    const ph_isa &isa;
    i64 taken, done;
};

void move(Window &window, const ph_axis &axis, i64 cells, i64 outputs) {
    for (int array = 0; array < PH_ARRAYS; array++)
        window.at[array] += (array < PH_OUTPUT ? cells : outputs) * axis.step[array];
}

// One thread's part.
class Walker {
    const Course &course;
    const ph_gathering &job;
    const WindowKernel one_window;
    ph_pace *const pace;
    char *const room;
    Gatherer gatherer;
    i64 place[PH_MOST_AXES] = {};  // the current output
    Window window;

    void go_to(i64 row, i64 output) {
        if (job.row_axis >= 0) place[job.row_axis] = row;
        place[job.lane_axis] = output;
        std::copy_n(job.data, int(PH_ARRAYS), window.at);
        i64 padded = window.taps = window.columns = 1;
        window.depth = 0;
        for (int at = 0; at < job.rank; at++) {
            const ph_axis &axis = job.axes[at];
            const Reach reach = reach_of(axis, place[at]);
            move(window, axis, reach.first, place[at]);
            window.taps *= reach.count, padded *= reach.padded;
            if (at == course.column_axis && window.depth) window.columns = reach.count;
            if (reach.count > 1)
                window.loops[window.depth++] = {
                    reach.count, {axis.dilation * axis.step[0], axis.dilation * axis.step[1]}, at};
        }
        if (!window.depth) window.loops[window.depth++] = {1, {0, 0}, -1};
        window.padding = job.rule.counts_padding ? padded - window.taps : 0;
    }

    void take_singly(Span rows, Span outputs) {
        for (i64 row = rows.start; row < rows.end; row++) {
            for (i64 output = outputs.start; output < outputs.end; output++) {
                go_to(row, output);
                for (i64 channel = course.packed.size; channel; channel--) {
                    ph_spend(pace, 4);
                    one_window(job.rule, window, room, pace);
                    if (channel > 1) move(window, course.packed, 1, 1);
                }
            }
        }
    }

    // The windows of these rows are alike.
    void take_rows(Span rows, Span outputs) {
        const Span whole = inner(course.lane, outputs);
        if (!course.has_strips || rows.size() * whole.size() * course.packed.size < FEWEST_LANES)
            return take_singly(rows, outputs);
        take_singly(rows, {outputs.start, whole.start});
        for (i64 output = whole.start; output < whole.end; output += course.strip_outputs) {
            const i64 count = std::min(course.strip_outputs, whole.end - output);
            go_to(rows.start, output);
            ph_spend(pace, window.taps * (1 + course.lanes / 8));
            if (!window.taps) take_singly(rows, {output, output + count});
            else gatherer.take(window, rows.size(), count);
        }
        take_singly(rows, {whole.end, outputs.end});
    }

   public:
    Walker(const Walk &walk, char *scratch, ph_pace *pace)
        : course(walk.course),
          job(course.job),
          one_window(window_kernel(job.rule)),
          pace(pace),
          room(scratch + course.strip_bytes()),
          gatherer(course, walk.isa, scratch) {}

    void take(i64 item) {
        const i64 left = item % course.across() * course.item_outputs;
        const i64 top = item / course.across() % course.down() * course.item_rows;
        const Span outputs{left, std::min(left + course.item_outputs, course.lane.outputs)};
        const Span rows{top, std::min(top + course.item_rows, course.row.outputs)}, alike = inner(course.row, rows);
        i64 sheet = item / course.across() / course.down();
        for (int i = 0; i < job.rank; i++) {
            const int at = job.nearest[i];
            if (course.is_outer(at)) place[at] = sheet % job.axes[at].outputs, sheet /= job.axes[at].outputs;
        }
        for (i64 row = rows.start; row < rows.end;) {
            const bool is_alike = alike.start <= row && row < alike.end;
            const Span some{row, is_alike ? std::min(row + course.strip_rows, alike.end) : row + 1};
            take_rows(some, outputs);
            row = some.end;
        }
    }
};

void work(void *context, int, char *scratch, ph_pace *pace) {
    Walk &walk = *static_cast<Walk *>(context);
    Walker walker(walk, scratch, pace);
    const i64 items = walk.course.items(), batch = walk.course.batch;
    for (i64 first; (first = __atomic_fetch_add(&walk.taken, batch, __ATOMIC_RELAXED)) < items;) {
        const i64 end = std::min(first + batch, items);
        for (i64 item = first; item < end; item++) walker.take(item);
        __atomic_fetch_add(&walk.done, end - first, __ATOMIC_RELAXED);
    }
}

}  // namespace

int ph_gather(const ph_gathering *job, const ph_isa *isa, int threads, ph_checkpoint_fn checkpoint) {
    Walk walk{Course(*job, *isa), *isa, 0, 0};
    threads = std::min<i64>(threads, ceil_div(walk.course.items(), walk.course.batch));
    if (ph_parallel(work, &walk, threads, walk.course.scratch_bytes(), checkpoint)) return -1;
    return walk.done < walk.course.items();
}
