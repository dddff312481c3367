// Shares a weighing job among threads.
#include "../sharing.hpp"
#include "../vector/catalog.hpp"
#include "one_block.hpp"
#include "tiles.hpp"

namespace {

int one_by_one(const ph_weighing &job, BlockKernel kernel, int threads, ph_checkpoint_fn checkpoint) {
    const i64 blocks = Cursor(job, -1, -1).count(), at_once = std::min<i64>(divided_up(blocks, 8 * threads), 4096);
    i64 room = ranks(job.blocks.rule) ? sizeof(Run<i64>) : 0;
    for (int at = 0; at < job.blocks.rank; at++) room *= job.blocks.axes[at].most_taps;
    Items items{divided_up(blocks, at_once), 1};
    return items.share(threads, room, checkpoint, [&](char *scratch, ph_pace *pace) {
        Cursor block(job, -1, -1);
        items.each([&](i64 item) {
            block.go_to(item * at_once);
            for (i64 left = std::min(at_once, blocks - item * at_once); left; left--, block.advance())
                kernel(job, block, scratch, pace);
        });
    });
}

}  // namespace

int PH_SPACE::weigh(const ph_weighing *job, int threads, ph_checkpoint_fn checkpoint) {
    if (const BlockKernel kernel = block_kernel(job->blocks.rule)) return one_by_one(*job, kernel, threads, checkpoint);
    const Cuts cuts(*job, threads);
    Items items{cuts.down() * cuts.across() * cuts.deep(), 1};
    return items.share(threads, sizeof(Buffers), checkpoint, [&](char *scratch, ph_pace *pace) {
        Tiler tiler(*job, cuts, *reinterpret_cast<Buffers *>(scratch), pace);
        items.each([&](i64 item) { tiler.take(item); });
    });
}
