// Shares numbered items of work among threads.
#pragma once

#include <algorithm>

#include "abi.h"

namespace {

struct Items {
    const int64_t count, batch;  // a thread takes a batch at once
    int64_t taken = 0, done = 0;

    // Call take(item) for as many items as this thread gets.
    template <class Take> void each(Take take) {
        for (int64_t first; (first = __atomic_fetch_add(&taken, batch, __ATOMIC_RELAXED)) < count;) {
            const int64_t end = std::min(first + batch, count);
            for (int64_t item = first; item < end; item++) take(item);
            __atomic_fetch_add(&done, end - first, __ATOMIC_RELAXED);
        }
    }

    // Call work(scratch, pace) on each thread. Return -1 if that was stopped, 1 if there was no memory, and else 0.
    template <class Work> int share(int threads, int64_t scratch_bytes, ph_checkpoint_fn checkpoint, Work work) {
        auto call = [](void *work, int, char *scratch, ph_pace *pace) { (*static_cast<Work *>(work))(scratch, pace); };
        threads = std::min<int64_t>(threads, (count + batch - 1) / batch);
        return ph_parallel(call, &work, threads, scratch_bytes, checkpoint) ? -1 : done < count;
    }
};

// Call take(item, scratch, pace) for every item, and return what `share` does.
template <class Take>
int share_items(int64_t count, int threads, int64_t scratch_bytes, ph_checkpoint_fn checkpoint, Take take) {
    Items items{count, std::max<int64_t>(count / (8 * threads), 1)};
    return items.share(threads, scratch_bytes, checkpoint, [&](char *scratch, ph_pace *pace) {
        items.each([&](int64_t item) { take(item, scratch, pace); });
    });
}

}  // namespace
