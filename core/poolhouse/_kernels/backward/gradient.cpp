// The gradient of a layer is a gather. A tile of cells is taken row by row: first the windows that the row needs are
// noted, in a ring of rows, and then each cell's shares are added up, in the row-major order of the windows. So no two
// threads write to one cell, and neither the tiles nor the layout can change a result.
#include "filling.hpp"
#include "rules.hpp"
#include "tiling.hpp"

namespace {

// Few channels get chunks of one vector. That costs compile time, so only common work has them.
template <class T> constexpr bool HAS_NARROW_CHUNKS = SHUFFLES &&same<T, float>;

// One of the three loops over a window's taps.
struct TapLoop {
    i64 first, count, dilation, last_cell, step, tag_step;
};

// The taps of one window. Only single lanes serve an axis that reads its border for the padding.
template <class A> struct Taps {
    const char *origin;
    i64 shift;  // from the origin to where cell 0 of each axis would be
    TapLoop loops[3];
    ph_pace *pace;

    INLINE i64 cell(int at, i64 tap) const {
        const i64 place = loops[at].first + tap * loops[at].dilation;
        return A::IS_SINGLE ? std::clamp<i64>(place, 0, loops[at].last_cell) : place;
    }
    INLINE const char *first() const {
        return origin + (shift + cell(0, 0) * loops[0].step + cell(1, 0) * loops[1].step + cell(2, 0) * loops[2].step);
    }
    INLINE i64 first_tag() const {
        return cell(0, 0) * loops[0].tag_step + cell(1, 0) * loops[1].tag_step + cell(2, 0) * loops[2].tag_step;
    }
    template <class Visit> INLINE void each(Visit visit) const {
        for (i64 i = 0; i < loops[0].count; i++) {
            for (i64 j = 0; j < loops[1].count; j++) {
                const i64 row = shift + cell(0, i) * loops[0].step + cell(1, j) * loops[1].step;
                const i64 tag = cell(0, i) * loops[0].tag_step + cell(1, j) * loops[1].tag_step;
                for (i64 k = 0; k < loops[2].count; k++) {
                    if (A::IS_SINGLE) ph_spend(pace, 1);
                    visit(origin + (row + cell(2, k) * loops[2].step), tag + cell(2, k) * loops[2].tag_step);
                }
            }
        }
    }
};

// What is known of each column holds for all the rows of a tile, so it is kept, if the tile is not too wide.
template <class Entry> class ColumnTable {
    Entry entries[TABLE_COLUMNS];
    i64 held = -1;

   public:
    // Call visit(columns, entries) for one part of the columns after another.
    template <class Make, class Visit> INLINE void each(Range all, Make entry_of, Visit visit) {
        for (i64 start = all.start; start < all.end; start += TABLE_COLUMNS) {
            const Range columns{start, std::min(start + TABLE_COLUMNS, all.end)};
            for (i64 at = 0; held != start && at < columns.size(); at++) entries[at] = entry_of(start + at);
            held = start;
            visit(columns, entries);
        }
    }
};

// This works on one tile.
template <class R> class Tile {
    using A = typename R::Access;
    using V = typename R::V;
    using T = typename R::T;
    static constexpr i64 NOTE = R::SLOTS * A::SLOT;

    const ph_gradient &job;
    const R rule;
    ph_pace *const pace;
    Range cells[3], windows[3], read[3];
    i64 chunks, last_offset, tag_step[3], ring_rows;
    View x, given, gradient, notes;

    // Return the bytes from a cell's first lane to a chunk. The last chunk may overlap the one before it.
    INLINE i64 offset_of(i64 chunk) const { return std::min<i64>(chunk * A::SLOT, last_offset); }

    // Where the axis reads its border, one tap on each side stands for all those that lie outside.
    INLINE ph_reach reach_of(int at, i64 window) const {
        const ph_axis &axis = job.axes[at];
        ph_reach reach = ph_reach_of(&axis, window);
        if (A::IS_SINGLE && axis.replicates) {
            const i64 start = window * axis.stride - axis.before, skipped = ph_taps_before(&axis, start, 0);
            reach.first = start + (skipped ? skipped - 1 : 0) * axis.dilation;
            reach.taps += (skipped > 0) + (start + axis.span > axis.size);
        }
        return reach;
    }

    INLINE TapLoop loop_of(int at, const ph_reach &reach) const {
        return {reach.first, reach.taps, job.axes[at].dilation, job.axes[at].size - 1, x.step[at], tag_step[at]};
    }

    __attribute__((noinline)) void note_row(i64 z, i64 y, Range columns, const ph_reach *across) const {
        const R rule = this->rule;
        const ph_reach deep = reach_of(0, z), down = reach_of(1, y);
        const i64 shift = x.offset(0, 0) + x.offset(1, 0) + x.offset(2, 0);
        const char *its_given = given.at(z, y, columns.start);
        char *note = notes.at(z, y % ring_rows, columns.start);
        for (i64 left = columns.size(); left; left--, across++, its_given += given.step[2], note += notes.step[2]) {
            const i64 count = deep.taps * down.taps * across->taps;
            if (!count) continue;
            const i64 divisor = !job.divides ? 1 : job.divisor ?: deep.divisor * down.divisor * across->divisor;
            Taps<A> taps{x.origin, shift, {loop_of(0, deep), loop_of(1, down), loop_of(2, *across)}, pace};
            if (job.by_columns) std::swap(taps.loops[1], taps.loops[2]);
            ph_spend(pace, (R::READS_WINDOWS ? count : 1) * chunks);
            for (i64 chunk = 0; chunk < chunks; chunk++) {
                if (R::READS_WINDOWS) taps.origin = x.origin + offset_of(chunk);
                rule.note(taps, its_given + offset_of(chunk), divisor, note + chunk * NOTE);
            }
        }
    }

    // A run of windows along one axis, as bytes within the notes.
    struct Run {
        i64 offset, count, step;
    };
    Run run_of(int at, i64 cell) const {
        const Cover cover = cover_of(job.axes[at], job.patterns[at], cell);
        return {notes.offset(at, at == 1 ? cover.first % ring_rows : cover.first), cover.count,
                cover.step * notes.step[at]};
    }

    __attribute__((noinline)) void gather_row(i64 z, i64 y, Range columns, const Run *across) const {
        const R rule = this->rule;
        const Run deep = run_of(0, z), down = run_of(1, y);
        const i64 chunks = this->chunks, row_tag = z * tag_step[0] + y * tag_step[1], ring = ring_rows * notes.step[1];
        char *to = gradient.at(z, y, columns.start);
        // While this row is written, the input is fetched that the next windows will read.
        const char *cell = R::READS_WINDOWS ? x.at(z, y, columns.start) : to;
        const i64 cell_step = R::READS_WINDOWS ? x.step[2] : 0,
                  ahead = std::min(job.axes[1].span, read[1].end - 1 - y) * x.step[1];
        for (i64 column = columns.start; column < columns.end;
             column++, across++, to += gradient.step[2], cell += cell_step) {
            const Run run = *across;
            const auto tag = splat<typename R::Tags>(row_tag + column);
            ph_spend(pace, (1 + deep.count * down.count * run.count) * chunks);
            for (i64 chunk = 0; chunk < chunks; chunk++) {
                const i64 offset = offset_of(chunk), first = deep.offset + run.offset + chunk * NOTE;
                V total[A::WIDTH] = {}, value[A::WIDTH] = {};
                if (R::READS_WINDOWS && !A::IS_SINGLE) prefetch<A::SLOT>(cell + ahead + offset);
                if constexpr (R::READS_CELL) EACH_PART value[part] = rule.access.load(cell + offset, part);
                for (i64 i = 0; i < deep.count; i++) {
                    for (i64 j = down.count, row = down.offset; j;
                         j--, row += down.step - (row + down.step >= ring) * ring) {
                        i64 at = first + i * deep.step + row;
                        for (i64 k = run.count; k; k--, at += run.step)
                            EACH_PART total[part] += rule.share(notes.origin + at, part, value[part], tag);
                    }
                }
                EACH_PART rule.access.store(to + offset, part, rule.finish(total[part], value[part]));
            }
        }
    }

    void take_rows() {
        ColumnTable<ph_reach> reaches;
        ColumnTable<Run> runs;
        for (i64 y = cells[1].start, noted = 0; y < cells[1].end; y++) {
            const Range needed = touching(job.axes[1], {y, y + 1});
            for (noted = std::max(noted, needed.start); noted < needed.end; noted++) {
                reaches.each(
                    windows[2], [&](i64 window) { return reach_of(2, window); },
                    [&](auto... columns) {
                        for (i64 z = windows[0].start; z < windows[0].end; z++) note_row(z, noted, columns...);
                    });
            }
            runs.each(
                cells[2], [&](i64 cell) { return run_of(2, cell); },
                [&](auto... columns) {
                    for (i64 z = cells[0].start; z < cells[0].end; z++) gather_row(z, y, columns...);
                });
        }
    }

   public:
    Tile(const ph_gradient &job, ph_pace *pace) : job(job), rule(job), pace(pace) {
        for (i64 at = 2, step = 1; at >= 0; step *= std::min(job.axes[at].span, job.axes[at].size), at--)
            tag_step[at] = step;
    }

    void take(const Tiling &tiling, i64 item, char *scratch) {
        for (int at = 2; at >= 0; item /= tiling.across(at), at--) {
            const i64 start = item % tiling.across(at) * tiling.tile[at];
            cells[at] = {start, std::min(start + tiling.tile[at], job.axes[at].size)};
            windows[at] = touching(job.axes[at], cells[at]);
            read[at] = footprint(job.axes[at], cells[at], windows[at]);
        }
        const i64 group = item % tiling.groups(), outer = item / tiling.groups(), lane = group * tiling.lanes;
        const i64 lanes = group + 1 < tiling.groups() ? tiling.lanes : job.lane.size - lane;
        chunks = divided_up(lanes, A::CHUNK), last_offset = std::max<i64>(lanes - A::CHUNK, 0) * sizeof(T);
        ring_rows = most_touching(job.axes[1], 1);
        const i64 row = windows[2].size() * chunks * NOTE;
        notes = {scratch, {windows[0].start, 0, windows[2].start}, {ring_rows * row, row, chunks * NOTE}};
        scratch += tiling.buffer_bytes(-1);

        Stage<T> stages[3];
        View *const views[3] = {&x, &given, &gradient};
        const Range *const blocks[3] = {read, windows, cells};
        for (int array = 0; array < 3; scratch += tiling.buffer_bytes(array), array++) {
            char *const origin = job.data[array] + outer * job.outer.step[array] + lane * job.lane.step[array];
            const View whole{origin, {}, {job.axes[0].step[array], job.axes[1].step[array], job.axes[2].step[array]}};
            stages[array] = {whole, job.lane.step[array], lanes, chunks * A::CHUNK, blocks[array], job.type, scratch};
            *views[array] = tiling.stages[array] ? stages[array].view() : whole;
            if (tiling.stages[array] && array != PH_GRADIENT) stages[array].fetch();
        }
        take_rows();
        if (tiling.stages[PH_GRADIENT]) stages[PH_GRADIENT].deliver();
    }
};

template <class R> Tiling tiling_for(const ph_gradient &job, int threads) {
    return {job, {TYPE_CODE<typename R::T>, R::Access::CHUNK, R::SLOTS, R::READS_WINDOWS}, threads};
}

template <class R>
int run_tiles(const ph_gradient &job, const Tiling &tiling, int threads, ph_checkpoint_fn checkpoint) {
    return share_items(tiling.items(), threads, tiling.bytes(), checkpoint,
                       [&](i64 item, char *scratch, ph_pace *pace) { Tile<R>(job, pace).take(tiling, item, scratch); });
}

bool can_pack(const ph_gradient &job) {
    double taps = 1;
    for (const ph_axis &axis : job.axes) {
        if (axis.replicates) return false;
        taps *= axis.most_taps;
    }
    return job.lane.size > 1 && (job.rule == PH_TO_ALL || taps <= MOST_PACKED_TAPS);
}

template <class T, template <class> class R>
int run_rule(const ph_gradient &job, int threads, ph_checkpoint_fn checkpoint) {
    if (can_pack(job)) {
        using Narrow = R<Packed<T, HAS_NARROW_CHUNKS<T> ? 1 : 4>>;
        const bool is_narrow = job.lane.size < Packed<T>::CHUNK;
        const Tiling packed = (is_narrow ? tiling_for<Narrow> : tiling_for<R<Packed<T>>>)(job, threads);
        const auto run = is_narrow ? run_tiles<Narrow> : run_tiles<R<Packed<T>>>;
        if (packed.bytes() <= MOST_BYTES) return run(job, packed, threads, checkpoint);
    }
    return run_tiles<R<Single<T>>>(job, tiling_for<R<Single<T>>>(job, threads), threads, checkpoint);
}

template <class A> using ToFirst = ToOne<A, false>;
template <class A> using ToLastNan = ToOne<A, true>;

template <class T> int run_as(const ph_gradient &job, int threads, ph_checkpoint_fn checkpoint) {
    switch (job.rule) {
        case PH_TO_FIRST: return run_rule<T, ToFirst>(job, threads, checkpoint);
        case PH_TO_LAST_NAN: return run_rule<T, ToLastNan>(job, threads, checkpoint);
        case PH_TO_NEAR: return run_rule<T, ToNear>(job, threads, checkpoint);
        case PH_TO_EQUAL: return run_rule<T, ToEqual>(job, threads, checkpoint);
    }
    if (const Filler<T> filler(job); filler.has_planes() || filler.has_pixels()) return filler.run(threads, checkpoint);
    return run_rule<T, ToAll>(job, threads, checkpoint);
}

}  // namespace

int PH_SPACE::gradient(const ph_gradient *job, int threads, ph_checkpoint_fn checkpoint) {
    if (job->rule == PH_BY_POWER) return run_rule<double, ByPower>(*job, threads, checkpoint);
    return job->type == PH_F64 ? run_as<double>(*job, threads, checkpoint) : run_as<float>(*job, threads, checkpoint);
}
