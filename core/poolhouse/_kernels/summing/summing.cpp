// Cuts a global sum into items for the threads, and gives their blocks to the kernel that suits the layout.
#include "summing.h"

#include <cstdlib>

#include "../scalars.h"
#include "../sharing.hpp"
#include "../vector/catalog.hpp"
#include "pixels.hpp"
#include "planes.hpp"

namespace {

const i64 MOST_LANES = getenv("ML") ? atoi(getenv("ML")) : 1024;  // their columns should stay in the nearest cache
constexpr i64 COPIED_LANES = 32;        // so many are copied at once, if a window's pixels lie unevenly
constexpr i64 LEAST_SHARED_BYTES = 512;  // of a pixel; threads that read less of each are slower than one

template <class In, class T> class Summing {
    using Planes = PlaneSums<In, T>;
    using Pixels = PixelSums<In, T>;
    static constexpr i64 IN = sizeof(In), ACC = sizeof(T);

    const ph_summing &job;
    const i64 cells = job.taps[0] * job.taps[1] * job.taps[2], blocks = divided_up(cells, BLOCK_CELLS);
    const i64 lane_step = job.src_step[1], tap_step = job.tap_step[2];
    const bool by_pixels = job.count[1] > 1 && lane_step == IN && tap_step != IN;
    const bool copies = job.taps[2] < cells || !(by_pixels || tap_step == IN);
    i64 lanes;  // of one item

    // A thread's memory.
    struct Buffers {
        char *totals, *sums, *kernel, *copies;
    };
    i64 line_bytes() const { return divided_up((lanes + ROW) * sizeof(double), 64) * 64; }
    i64 kernel_bytes() const { return by_pixels ? divided_up(Pixels::buffer_bytes(lanes), 64) * 64 : 0; }
    i64 copied_bytes() const { return by_pixels ? copies * lanes * BLOCK_CELLS * IN : 8 * divided_up(std::min(cells, BLOCK_CELLS), ROW) * ROW * IN; }
    i64 scratch_bytes() const { return 2 * line_bytes() + kernel_bytes() + copied_bytes(); }
    Buffers buffers_in(char *scratch) const {
        return {scratch, scratch + line_bytes(), scratch + 2 * line_bytes(), scratch + 2 * line_bytes() + kernel_bytes()};
    }
    i64 cells_of(i64 block) const { return std::min(BLOCK_CELLS, cells - block * BLOCK_CELLS); }

    // Copy the cells of a block, so many bytes of each, so that they follow each other.
    void copy_block(const char *plane, i64 block, i64 bytes, char *to) const {
        for (i64 cell = block * BLOCK_CELLS, left = cells_of(block); left;) {
            const i64 row = cell / job.taps[2], column = cell % job.taps[2], count = std::min(left, job.taps[2] - column);
            const char *from = plane + row / job.taps[1] * job.tap_step[0] + row % job.taps[1] * job.tap_step[1] + column * tap_step;
            if (tap_step == bytes) std::memcpy(to, from, count * bytes);
            for (i64 at = 0; tap_step != bytes && at < count; at++, from += tap_step) {
                if (bytes == IN) write(to + at * IN, read<In>(from));
                else std::memcpy(to + at * bytes, from, bytes);
            }
            cell += count, left -= count, to += count * bytes;
        }
    }

    void add_pixels(const char *src, i64 count, i64 block, const Buffers &in, char *sums) const {
        if (!copies)
            return Pixels::block(src + block * BLOCK_CELLS * tap_step, tap_step, cells_of(block), count, job.limit, in.kernel, sums);
        copy_block(src, block, count * IN, in.copies);
        Pixels::block(in.copies, count * IN, cells_of(block), count, in.copies + copied_bytes(), in.kernel, sums);
    }

    INLINE T whole_block(const char *plane, i64 block, const Buffers &in) const {
        if (copies) copy_block(plane, block, IN, in.copies);
        return Planes::block(copies ? in.copies : plane + block * BLOCK_CELLS * IN);
    }

    // Write the sums of the last block of up to eight planes. Those at the very end are copied, as the kernel reads on.
    INLINE void add_rests(const typename Planes::Rest &rest, const char *src, i64 count, const Buffers &in, char *sums) const {
        const char *const from = src + (blocks - 1) * BLOCK_CELLS * IN;
        if (!copies && job.limit - from >= 7 * lane_step + rest.reach()) return write(sums, rest.sums(from, lane_step));
        for (i64 plane = 0; plane < count; plane++) copy_block(src + plane * lane_step, blocks - 1, IN, in.copies + plane * rest.reach());
        write(sums, rest.sums(in.copies, rest.reach()));
    }

    // Call take(block, lane, count) once `in.sums` holds that block's sums for so many lanes, from that one on.
    // The blocks of each lane come in their order.
    template <class Take> INLINE void each_sum(const char *src, i64 count, i64 first, i64 end, const Buffers &in, ph_pace *pace, Take take) const {
        for (i64 block = first; by_pixels && block < end; block++) {
            ph_spend(pace, divided_up(count * cells_of(block), LANES<T>));
            add_pixels(src, count, block, in, in.sums), take(block, 0, count, in.sums);
        }
        if (by_pixels) return;
        const i64 whole = std::min(end, cells / BLOCK_CELLS);
        const typename Planes::Rest rest(cells_of(blocks - 1));
        for (i64 lane = 0; lane < count; lane += 8) {
            const i64 some = std::min<i64>(8, count - lane);
            for (i64 plane = lane; first < whole && plane < lane + some; plane++) {
                for (i64 block = first; block < whole; block++) {
                    const T sum = whole_block(src + plane * lane_step, block, in) + 0;
                    ph_spend(pace, BLOCK_CELLS / LANES<T>), take(block, plane, 1, reinterpret_cast<const char *>(&sum));
                }
            }
            if (whole == end) continue;
            add_rests(rest, src + lane * lane_step, some, in, in.sums);
            ph_spend(pace, cells_of(whole)), take(whole, lane, some, in.sums);
        }
    }

    static INLINE void add_to(char *totals, const char *sums, i64 count) {
        i64 at = 0;
        for (; at + LANES<double> <= count; at += LANES<double>)
            write(totals + 8 * at, read<Doubles>(totals + 8 * at) + load<double, T>(sums + at * ACC));
        for (; at < count; at++) write(totals + 8 * at, read<double>(totals + 8 * at) + read<T>(sums + at * ACC));
    }

    void finish(const char *totals, i64 outer, i64 lane, i64 count) const {
        ph_finish call = job.finish;
        const i64 step = job.dst_step[1], size = ph_size_of(call.how->acc_type);
        const bool is_run = step == ph_size_of(call.how->out_type);
        call.grid = {totals, job.dst + outer * job.dst_step[0] + lane * step, {1, 1, is_run ? 1 : count}, {0, 0, size}, {0, 0, step}, is_run ? count : 1};
        job.finisher(&call);
    }

    const char *src_of(i64 outer, i64 lane) const { return job.src + outer * job.src_step[0] + lane * lane_step; }

    // Add every block of some planes, and store their results. One block alone is finished in its own type.
    void take_whole(i64 outer, i64 lane, const Buffers &in, ph_pace *pace) const {
        const i64 count = std::min(lanes, job.count[1] - lane);
        if (blocks > 1) std::memset(in.totals, 0, count * sizeof(double));
        each_sum(src_of(outer, lane), count, 0, blocks, in, pace, [&](i64, i64 at, i64 some, const char *sums) LAMBDA {
            if (blocks > 1) return add_to(in.totals + at * sizeof(double), sums, some);
            if (some == 1) return write(in.totals + at * ACC, read<T>(sums) + 0);
            for (i64 i = 0; i < some; i += LANES<T>) write(in.totals + (at + i) * ACC, read<Vec<T>>(sums + i * ACC) + 0);
        });
        finish(in.totals, outer, lane, count);
    }

    // Few planes leave threads idle, so they share the blocks. Each block's sums are kept, and added in order at the end.
    int share_blocks(int threads, ph_checkpoint_fn checkpoint) const {
        const i64 planes = job.count[1], groups = divided_up(planes, lanes), parts = std::min<i64>(blocks, threads * (1 + 3 * (blocks * planes > 4096 * threads)));
        const i64 kept_bytes = job.count[0] * blocks * planes * ACC;
        char *const kept = static_cast<char *>(std::malloc(kept_bytes + (planes + 2 * ROW) * sizeof(double)));
        if (!kept) return 1;
        const auto part_start = [&](i64 part) { return divided_up(cells * part / parts - BLOCK_CELLS / 2, BLOCK_CELLS); };
        const auto take = [&](i64 item, char *scratch, ph_pace *pace) {
            const i64 part = item / groups % parts, outer = item / groups / parts, lane = item % groups * lanes;
            const i64 first = part ? part_start(part) : 0, end = part + 1 < parts ? part_start(part + 1) : blocks;
            if (first == end) return;
            each_sum(src_of(outer, lane), std::min(lanes, planes - lane), first, end, buffers_in(scratch), pace,
                     [&](i64 block, i64 at, i64 some, const char *sums) LAMBDA {
                         std::memcpy(kept + ((outer * blocks + block) * planes + lane + at) * ACC, sums, some * ACC);
                     });
        };
        const int failed = share_items(job.count[0] * parts * groups, threads, scratch_bytes(), checkpoint, take);
        for (i64 outer = 0; !failed && outer < job.count[0]; outer++) {
            char *const totals = static_cast<char *>(std::memset(kept + kept_bytes, 0, (planes + 2 * ROW) * sizeof(double)));
            for (i64 block = 0; block < blocks; block++) add_to(totals, kept + (outer * blocks + block) * planes * ACC, planes);
            finish(totals, outer, 0, planes);
        }
        return std::free(kept), failed;
    }

    void cut_lanes(i64 parts) {
        const i64 unit = by_pixels ? 16 : 8;
        lanes = std::min(divided_up(divided_up(job.count[1], parts), unit) * unit, job.count[1]);
    }

   public:
    explicit Summing(const ph_summing &job) : job(job) {}

    int run(int threads, ph_checkpoint_fn checkpoint) {
        const i64 planes = job.count[1], parts = divided_up(planes, by_pixels && copies ? COPIED_LANES : MOST_LANES);
        const i64 wanted = job.count[0] >= 4 * threads || job.count[0] % threads == 0 ? 1 : threads;
        const i64 most = by_pixels ? planes * IN / LEAST_SHARED_BYTES : planes / 8;  // parts of the lanes
        cut_lanes(parts);
        if (wanted > 1 && blocks > 1 && (most < wanted || (by_pixels && blocks >= 3 * wanted))) return share_blocks(threads, checkpoint);
        cut_lanes(std::max(parts, std::min(divided_up(parts, wanted) * wanted, most)));
        const i64 groups = divided_up(planes, lanes);
        return share_items(job.count[0] * groups, threads, scratch_bytes(), checkpoint, [&](i64 item, char *scratch, ph_pace *pace) {
            take_whole(item / groups, item % groups * lanes, buffers_in(scratch), pace);
        });
    }
};

}  // namespace

int PH_SPACE::global_sums(const ph_summing *job, int threads, ph_checkpoint_fn checkpoint) {
    switch (job->in_type) {
        case PH_F32: return Summing<float, float>(*job).run(threads, checkpoint);
        case PH_F16: return Summing<f16, float>(*job).run(threads, checkpoint);
        case PH_BF16: return Summing<bf16, float>(*job).run(threads, checkpoint);
        default: return Summing<double, double>(*job).run(threads, checkpoint);
    }
}
