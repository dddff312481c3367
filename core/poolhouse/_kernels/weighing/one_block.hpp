// Reduces one block at a time. It takes extremes, modes and medians, and the sums whose terms a float64 cannot hold.
#pragma once

#include "shares.hpp"

namespace {

// Call take(cell, weight) for each cell of the block that is not masked and has some weight. `take` says whether the
// cell was valid. Return the count of valid cells.
template <class Share, class Take>
INLINE i64 each_weighed(const ph_weighing &job, const Cursor &block, ph_pace *pace, Take take) {
    const char *const cells = job.blocks.data[PH_INPUT], *const mask = job.blocks.data[PH_INPUT_VALIDITY];
    const bool has_mask = job.blocks.rule.input_validity;
    i64 valid = 0;
    block.each_tap(Tap<Share>{0, 0, 0, 1}, [&](Tap<Share> tap) LAMBDA {
        ph_spend(pace, 4);
        if (job.weights) tap.share *= real_at(job.weights + tap.weight, job.weight_type);
        if (tap.share > 0 && !(has_mask && mask[tap.mask])) valid += take(cells + tap.cell, tap.share);
    });
    return valid;
}

// Store the sum or the mean of a block of integers. With i128 totals it is exact, and there are no weights.
template <class Total> void integer_sum_of(const ph_weighing &job, const Cursor &block, char *, ph_pace *pace) {
    using Share = std::conditional_t<same<Total, i128>, i64, double>;
    const ph_rule &rule = job.blocks.rule;
    const i128 nodata = ph_read_integer(rule.nodata, rule.in_type);
    Total total = 0;
    Share weight = 0;
    const i64 valid = each_weighed<Share>(job, block, pace, [&](const char *cell, Share share) LAMBDA {
        const i128 value = ph_read_integer(cell, rule.in_type);
        if (rule.has_nodata && value == nodata) return false;
        total += Total(value) * share, weight += share;
        return true;
    });
    const Destination to = block.destination();
    if (!has_result(job, to, valid, weight)) return;
    if constexpr (same<Total, i128>) put_total(to.value, rule, total, weight);
    else put(to.value, rule, total / (rule.op == PH_SUM ? cell_units(job.blocks) : weight));
}

// Neighbouring cells with one value, and their weight.
template <class Key> struct Run {
    Key key;
    double weight;
};

// Return the value with the most weight, and of several the least; or the first that has half of it at or below it.
template <class Key> Key ranked(int op, Run<Key> *runs, Run<Key> *end, ph_pace *pace) {
    std::sort(runs, end, [pace](const Run<Key> &a, const Run<Key> &b) {
        return ph_spend(pace, 1), a.key < b.key || (a.key == b.key && a.weight < b.weight);
    });
    double all = 0, weight = 0, most = 0;
    Key best = runs->key;
    for (const Run<Key> *run = runs; run < end; run++) all += run->weight;
    for (const Run<Key> *run = runs; run < end; run++) {
        ph_spend(pace, 1);
        weight = run->weight + (op == PH_MEDIAN || (run > runs && run->key == run[-1].key) ? weight : 0);
        if (op == PH_MEDIAN && 2 * weight >= all) return run->key;
        if (weight > most) most = weight, best = run->key;
    }
    return best;
}

// Store the block's extreme, mode or median. The last two sort its runs in `room`.
template <class Key, bool Real>
void weighed_choice_of(const ph_weighing &job, const Cursor &block, char *room, ph_pace *pace) {
    const ph_rule &rule = job.blocks.rule;
    const Order<Key, Real> order(rule);
    const bool has_nodata = rule.has_nodata, keeps = ranks(rule);
    Run<Key> *const runs = reinterpret_cast<Run<Key> *>(room), *end = runs;
    Key best = order.LOWEST;
    const i64 valid = each_weighed<double>(job, block, pace, [&](const char *cell, double weight) LAMBDA {
        const Key key = order.key(read<Key>(cell));
        if (has_nodata && key == order.nodata) return false;
        best = std::max(best, key);
        if (keeps && end > runs && end[-1].key == key) end[-1].weight += weight;
        else if (keeps) *end++ = {key, weight};
        return true;
    });
    const Destination to = block.destination();
    if (!has_result(job, to, valid, 0)) return;
    if (end - runs > 1 && !(Real && best == order.HIGHEST)) best = ranked(rule.op, runs, end, pace);
    const Key bits = order.bits(best);
    if (rule.out_type == rule.in_type) return write(to.value, bits);
    convert(to.value, rule, reinterpret_cast<const char *>(&bits));
}

using BlockKernel = void (*)(const ph_weighing &, const Cursor &, char *room, ph_pace *);

// Return the kernel for this rule, or NULL if its sums go in lines.
inline BlockKernel block_kernel(const ph_rule &rule) {
    if (!adds(rule))
        return with_order(rule.in_type, [](auto key, auto real) { return &weighed_choice_of<decltype(key), real>; });
    if (rule.acc_type == PH_I128) return &integer_sum_of<i128>;
    return rule.in_type == PH_I64 || rule.in_type == PH_U64 ? &integer_sum_of<double> : nullptr;
}

}  // namespace
