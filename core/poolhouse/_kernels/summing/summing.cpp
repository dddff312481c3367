// Cuts a global sum into items for the threads, and gives their blocks to the kernel that suits the layout.
#include "summing.h"

#include <cstdlib>

#include "../scalars.h"
#include "../sharing.hpp"
#include "../vector/catalog.hpp"
#include "pixels.hpp"
#include "planes.hpp"

namespace {

constexpr i64 MOST_LANES = 4096;          // of one item, which bounds its buffers
constexpr i64 COPIED_LANES = 32;          // so many are copied at once, if a window's pixels lie unevenly
constexpr i64 OVERREAD_BYTES = 512;       // what a CPU prefetches in vain, when a thread reads a part of each pixel
constexpr i64 CELLS_PER_KEPT = 6;         // so many are added in the time that it takes to hand one sum to a thread
constexpr i64 LONGEST_STRETCH = 1 << 22;  // cells
constexpr i64 MOST_KEPT = 1 << 20;        // sums of blocks; _layer/scratch.py counts on it
constexpr i64 STACK_BYTES = 48 << 10;

template <class In, class T> class Summing {
    using Planes = PlaneSums<In, T>;
    using Pixels = PixelSums<In, T>;
    static constexpr i64 IN = sizeof(In), ACC = sizeof(T);

    const ph_summing &job;
    const i64 cells = job.taps[0] * job.taps[1] * job.taps[2];
    const i64 lane_step = job.src_step[1], tap_step = job.tap_step[2];
    const bool by_pixels = job.count[1] > 1 && lane_step == IN &&tap_step != IN;
    const bool copies = job.taps[2] < cells || !(by_pixels || tap_step == IN);
    i64 lanes;  // of one item
    // Threads that share a small window take halves, quarters or eighths of its blocks, and those are called blocks
    // here.
    i64 block_cells = BLOCK_CELLS, blocks = divided_up(cells, BLOCK_CELLS);

    // A thread's memory.
    struct Buffers {
        char *totals, *sums, *copies;
    };
    static i64 lines(i64 bytes) { return divided_up(bytes, 64) * 64; }
    i64 totals_bytes() const { return blocks == 1 ? 0 : lines((lanes + ROW) * sizeof(double)); }
    i64 sums_bytes() const { return lines(by_pixels ? Pixels::buffer_bytes(lanes, cells) : (lanes + ROW) * ACC); }
    i64 copied_bytes() const { return by_pixels ? copies * lanes * BLOCK_CELLS * IN : Planes::reach(cells_of(0)); }
    i64 scratch_bytes() const { return totals_bytes() + sums_bytes() + copied_bytes(); }
    Buffers buffers_in(char *at) const { return {at, at + totals_bytes(), at + totals_bytes() + sums_bytes()}; }
    i64 cells_of(i64 block) const { return std::min(block_cells, cells - block * block_cells); }

    // Copy the cells of a block, so many bytes of each, so that they follow each other.
    void copy_block(const char *plane, i64 block, i64 bytes, char *to) const {
        for (i64 cell = block * BLOCK_CELLS, left = cells_of(block); left;) {
            const i64 row = cell / job.taps[2], column = cell % job.taps[2],
                      count = std::min(left, job.taps[2] - column);
            const char *from =
                plane + row / job.taps[1] * job.tap_step[0] + row % job.taps[1] * job.tap_step[1] + column * tap_step;
            if (tap_step == bytes) std::memcpy(to, from, count * bytes);
            for (i64 at = 0; tap_step != bytes && at < count; at++, from += tap_step) {
                if (bytes == IN) write(to + at * IN, read<In>(from));
                else std::memcpy(to + at * bytes, from, bytes);
            }
            cell += count, left -= count, to += count * bytes;
        }
    }

    const char *add_pixels(const char *src, i64 count, i64 block, const Buffers &in) const {
        const char *from = src + block * block_cells * tap_step;
        Readable readable{job.src, job.limit};
        if (copies)
            copy_block(src, block, count * IN, in.copies), from = in.copies, readable = {from, from + copied_bytes()};
        return Pixels::block(from, copies ? count * IN : tap_step, cells_of(block), count, readable, in.sums,
                             sums_bytes());
    }

    // The kernels read a little past a plane's end, so the input's very last cells are copied too.
    INLINE T add_plane(const char *plane, i64 block, const Buffers &in) const {
        const char *from = plane + block * BLOCK_CELLS * IN;
        const i64 count = cells_of(block);
        if (copies || job.limit - from < Planes::reach(count))
            copy_block(plane, block, IN, in.copies), from = in.copies;
        double sum;
        return Planes::large_planes(from, 0, count, 1, &sum), sum;
    }

    const char *add_small_planes(const char *src, i64 count, const Buffers &in) const {
        const i64 room = job.limit - src - Planes::reach(cells);
        const i64 safe = copies || room < 0 ? 0 : lane_step ? (room / lane_step + 1) / 8 : count;
        const i64 batches = std::min(safe, divided_up(count, 8));
        Planes::small_planes(src, lane_step, cells, batches, in.sums);
        for (i64 plane = 8 * batches; plane < count; plane++)
            write(in.sums + plane * ACC, add_plane(src + plane * lane_step, 0, in));
        return in.sums;
    }

    // Add all the blocks of as many planes as can be read in place between two checkpoints, and return their number.
    i64 add_large_planes(const char *src, i64 count, double *totals, ph_pace *pace) const {
        if (by_pixels || copies || cells > LONGEST_STRETCH) return 0;
        while (count && job.limit - src < (count - 1) * lane_step + Planes::reach(cells)) count--;
        for (i64 lane = 0, some; lane < count; lane += some) {
            some = std::min(count - lane, LONGEST_STRETCH / cells);
            ph_spend(pace, some * cells / LANES<T>);
            Planes::large_planes(src + lane * lane_step, lane_step, cells, some, totals + lane);
        }
        return count;
    }

    // Call take(block, lane, count, sums) with the sums of that block for so many lanes, from that one on.
    // The blocks of each lane come in their order.
    template <class Take> INLINE void each_sum(const char *src, i64 count, i64 first, i64 end, const Buffers &in,
                                               ph_pace *pace, Take take) const {
        for (i64 block = first; by_pixels && block < end; block++) {
            ph_spend(pace, divided_up(count * cells_of(block), LANES<T>));
            take(block, 0, count, add_pixels(src, count, block, in));
        }
        for (i64 lane = 0; !by_pixels && lane < count; lane++) {
            for (i64 block = first; block < end; block++) {
                const T sum = add_plane(src + lane * lane_step, block, in);
                ph_spend(pace, BLOCK_CELLS / LANES<T>), take(block, lane, 1, reinterpret_cast<const char *>(&sum));
            }
        }
    }

    template <class Total = double> static INLINE void add_to(char *totals, const char *sums, i64 count) {
        for (; count >= LANES<Total>; count -= LANES<Total>, totals += BYTES, sums += LANES<Total> * ACC)
            write(totals, read<Vec<Total>>(totals) + load<Total, T>(sums));
        for (; count; count--, totals += sizeof(Total), sums += ACC) write(totals, read<Total>(totals) + read<T>(sums));
    }

    void finish(const char *totals, i64 outer, i64 lane, i64 count) const {
        ph_finish call = job.finish;
        const i64 step = job.dst_step[1], size = ph_size_of(call.how->acc_type);
        const bool is_run = step == ph_size_of(call.how->out_type);
        call.grid = {totals,
                     job.dst + outer * job.dst_step[0] + lane * step,
                     {1, 1, is_run ? 1 : count},
                     {0, 0, size},
                     {0, 0, step},
                     is_run ? count : 1};
        job.finisher(&call);
    }

    const char *src_of(i64 outer, i64 lane) const { return job.src + outer * job.src_step[0] + lane * lane_step; }

    // Add every block of some planes, and store their results. One block alone is finished in its own type.
    void take_whole(i64 outer, i64 lane, const Buffers &in, ph_pace *pace) const {
        const i64 count = std::min(lanes, job.count[1] - lane);
        const char *const src = src_of(outer, lane);
        if (blocks == 1) {
            ph_spend(pace, divided_up(count * cells, LANES<T>));
            return finish(by_pixels ? add_pixels(src, count, 0, in) : add_small_planes(src, count, in), outer, lane,
                          count);
        }
        std::memset(in.totals, 0, count * sizeof(double));
        const i64 direct = add_large_planes(src, count, reinterpret_cast<double *>(in.totals), pace);
        each_sum(src + direct * lane_step, count - direct, 0, blocks, in, pace,
                 [&](i64, i64 at, i64 some, const char *sums)
                     LAMBDA { add_to(in.totals + (direct + at) * sizeof(double), sums, some); });
        finish(in.totals, outer, lane, count);
    }

    // Have the threads write the sums of these blocks of one image, block after block.
    int share_round(i64 outer, Range some, char *kept, int threads, ph_checkpoint_fn checkpoint) const {
        const i64 planes = job.count[1], groups = divided_up(planes, lanes);
        const i64 parts = std::min<i64>(some.size(), some.size() * planes > 4096 * threads ? 4 * threads : threads);
        const i64 length = std::min(cells, some.end * block_cells) - some.start * block_cells;
        const auto start_of = [&](i64 part) {  // the last block may be short
            return part < parts ? some.start + (length * part / parts + block_cells / 2) / block_cells : some.end;
        };
        return share_items(
            parts * groups, threads, scratch_bytes(), checkpoint, [&](i64 item, char *scratch, ph_pace *pace) {
                const i64 part = item / groups, lane = item % groups * lanes, count = std::min(lanes, planes - lane);
                const auto keep = [&](i64 block, i64 at, i64 count, const char *sums) LAMBDA {
                    std::memcpy(kept + ((block - some.start) * planes + lane + at) * ACC, sums, count * ACC);
                };
                each_sum(src_of(outer, lane), count, start_of(part), start_of(part + 1), buffers_in(scratch), pace,
                         keep);
            });
    }

    // Add the sums of a block's parts as the top of its tree. The first is replaced by the result.
    static void join(char *sums, i64 parts, i64 planes) {
        for (i64 width = 1; width < parts; width *= 2) {
            for (i64 part = 0; part + width < parts; part += 2 * width) {
                char *const left = sums + part * planes * ACC;
                add_to<T>(left, left + width * planes * ACC, planes);
            }
        }
    }

    // Few planes would leave threads idle, so they share the blocks, whose sums are then added in their order.
    int share_blocks(int threads, ph_checkpoint_fn checkpoint) const {
        const i64 planes = job.count[1], round = std::clamp<i64>(MOST_KEPT / planes, 1, blocks);
        const i64 totals_bytes = (planes + 2 * ROW) * sizeof(double);
        const i64 parts = BLOCK_CELLS / block_cells;
        char *const totals = static_cast<char *>(std::malloc(totals_bytes + (round * planes + 2 * ROW) * ACC));
        int failed = !totals;
        for (i64 outer = 0; !failed && outer < job.count[0]; outer++) {
            char *const kept = static_cast<char *>(std::memset(totals, 0, totals_bytes)) + totals_bytes;
            for (i64 first = 0; !failed && first < blocks; first += round) {
                const Range some{first, std::min(first + round, blocks)};
                failed = share_round(outer, some, kept, threads, checkpoint);
                for (i64 block = 0; !failed && block < some.size(); block += parts) {
                    join(kept + block * planes * ACC, std::min(parts, some.size() - block), planes);
                    if (cells > BLOCK_CELLS) add_to(totals, kept + block * planes * ACC, planes);
                }
            }
            if (!failed) finish(cells > BLOCK_CELLS ? totals : kept, outer, 0, planes);
        }
        return std::free(totals), failed;
    }

    void cut_lanes(i64 parts) {
        const i64 unit = by_pixels ? 16 : 8;
        lanes = std::min(divided_up(divided_up(job.count[1], parts), unit) * unit, job.count[1]);
    }

    // Return whether threads should share the blocks of pixels rather than their lanes, and if so cut those blocks.
    // Each way is weighed by the cells that its slowest thread could add meanwhile.
    bool cuts_pixels(i64 threads) {
        const i64 planes = job.count[1];
        i64 least = cells / threads + cells * OVERREAD_BYTES / (planes * IN), best = 0;
        for (i64 size = BLOCK_CELLS; size >= (copies ? BLOCK_CELLS : GROUP_CELLS); size /= 2) {
            const i64 count = divided_up(cells, size), share = cells / threads;
            const i64 time = share + std::abs(share - (share + size / 2) / size * size) + count * CELLS_PER_KEPT;
            const bool fits_a_round = size == BLOCK_CELLS || count * planes <= MOST_KEPT;
            if (count > 1 && fits_a_round && time < least) least = time, best = size;
        }
        if (best) block_cells = best, blocks = divided_up(cells, best);
        return best;
    }

   public:
    explicit Summing(const ph_summing &job) : job(job) {}

    int run(int threads, ph_checkpoint_fn checkpoint) {
        const i64 planes = job.count[1], parts = divided_up(planes, by_pixels && copies ? COPIED_LANES : MOST_LANES);
        const i64 wanted = job.count[0] >= 4 * threads || job.count[0] % threads == 0 ? 1 : threads;
        const i64 most = by_pixels ? planes * IN / OVERREAD_BYTES : planes / 8;  // parts of the lanes
        cut_lanes(parts);
        if (wanted > 1 && (by_pixels ? cuts_pixels(wanted) : blocks > 1 && most < wanted))
            return share_blocks(threads, checkpoint);
        cut_lanes(std::max(parts, std::min(divided_up(parts, wanted) * wanted, most)));
        const i64 groups = divided_up(planes, lanes);
        // Clearing a thread's memory would take a tenth of a small layer's time, and no result depends on what it
        // holds.
        const bool fits_stack = scratch_bytes() <= STACK_BYTES;
        const auto take = [&](i64 item, char *scratch, ph_pace *pace) {
            alignas(64) char on_stack[STACK_BYTES];
            take_whole(item / groups, item % groups * lanes, buffers_in(fits_stack ? on_stack : scratch), pace);
        };
        return share_items(job.count[0] * groups, threads, fits_stack ? 0 : scratch_bytes(), checkpoint, take);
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
