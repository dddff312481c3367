// Writes each value where its index points. Of two values with one index, the later wins on any number of threads:
// a thread owns a range of the indices, and passes over the values that point elsewhere.
#include <cstring>

#include "../sharing.hpp"
#include "backward.h"

namespace {

using i64 = int64_t;
using u64 = uint64_t;

constexpr i64 CLEARED_AHEAD = 1 << 14;  // bytes; what is zeroed just before it is written to is still in the cache

template <class Item, class Index> class Part {
    ph_unpooling &job;
    char *const output;
    const u64 first, size;  // the indices that it owns
    u64 ready;              // how many of them can be written through

    void clear_up_to(u64 end) {
        std::memset(output + (first + ready) * job.digit_step[0], 0, (end - ready) * job.digit_step[0]);
        ready = end;
    }

    i64 offset_of(u64 index) const {
        i64 offset = 0;
        for (int digit = 0; digit + 1 < job.digits; index /= job.radix[digit++])
            offset += i64(index % job.radix[digit]) * job.digit_step[digit];
        return offset + i64(index) * job.digit_step[job.digits - 1];
    }

    template <bool HAS_ONE_DIGIT> void write_row(const char *value, const char *index, char *to, i64 count) {
        const i64 value_step = job.step[4][PH_VALUES], index_step = job.step[4][PH_INDICES];
        const i64 to_step = job.step[4][PH_UNPOOLED], digit_step = job.digit_step[0];
        const u64 first = this->first;
        for (u64 ready = this->ready; count; count--, value += value_step, index += index_step, to += to_step) {
            Index place;
            std::memcpy(&place, index, sizeof place);
            if (__builtin_expect(place - first >= ready, 0)) {
                if (u64(place) >= u64(job.limit)) __atomic_store_n(&job.saw_outside, 1, __ATOMIC_RELAXED);
                if (place - first >= size) continue;
                clear_up_to(std::min(size, place - first + 1 + CLEARED_AHEAD / digit_step));
                ready = this->ready;
            }
            std::memcpy(to + (HAS_ONE_DIGIT ? place * digit_step : offset_of(place)), value, sizeof(Item));
        }
    }

    void write_from(int loop, const char *value, const char *index, char *to, ph_pace *pace) {
        const i64 stride = loop == 4 ? i64(PH_STRETCH) : 1, *const step = job.step[loop];
        for (i64 at = 0; at < job.count[loop]; at += stride) {
            const char *const values = value + at * step[PH_VALUES], *const indices = index + at * step[PH_INDICES];
            const i64 count = std::min(stride, job.count[loop] - at);
            ph_spend(pace, count);
            if (loop < 4) write_from(loop + 1, values, indices, to + at * step[PH_UNPOOLED], pace);
            else if (job.digits == 1) write_row<true>(values, indices, to + at * step[PH_UNPOOLED], count);
            else write_row<false>(values, indices, to + at * step[PH_UNPOOLED], count);
        }
    }

   public:
    Part(ph_unpooling &job, char *output, u64 first, u64 end)
        : job(job), output(output), first(first), size(end - first), ready(job.clears ? 0 : size) {}

    void write(const char *values, const char *indices, ph_pace *pace) {
        write_from(job.outer, values, indices, output, pace);
        if (ready < size) clear_up_to(size);
    }
};

template <class Item, class Index> int unpool(ph_unpooling &job, int threads, ph_checkpoint_fn checkpoint) {
    i64 scopes = 1;
    for (int loop = 0; loop < job.outer; loop++) scopes *= job.count[loop];
    const i64 parts = (threads + scopes - 1) / scopes, owned = (job.limit + parts - 1) / parts;
    return share_items(scopes * parts, threads, 0, checkpoint, [&](i64 item, char *, ph_pace *pace) {
        char *at[3] = {job.data[0], job.data[1], job.data[2]};
        const i64 first = std::min(item % parts * owned, job.limit);
        item /= parts;
        for (int loop = job.outer - 1; loop >= 0; item /= job.count[loop--])
            for (int array = 0; array < 3; array++) at[array] += item % job.count[loop] * job.step[loop][array];
        Part<Item, Index> part(job, at[PH_UNPOOLED], first, std::min(first + owned, job.limit));
        part.write(at[PH_VALUES], at[PH_INDICES], pace);
    });
}

template <class Index> auto unpooler(int item_bytes) {
    return item_bytes == 1   ? unpool<int8_t, Index>
           : item_bytes == 2 ? unpool<int16_t, Index>
           : item_bytes == 4 ? unpool<int32_t, Index>
                             : unpool<i64, Index>;
}

}  // namespace

int ph_unpool(ph_unpooling *job, int threads, ph_checkpoint_fn checkpoint) {
    const auto run = job->index_bytes == 4 ? unpooler<int32_t>(job->item_bytes) : unpooler<i64>(job->item_bytes);
    return run(*job, threads, checkpoint);
}
