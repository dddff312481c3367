// Chooses the reducers that find a maximum or a minimum.
#include "loops.hpp"

namespace {

template <class In, class Acc, bool Lowest> ph_reducers extremes_of(int combine) {
    using Wide = std::conditional_t<(sizeof(In) >= 4), In, std::conditional_t<is_real<In>, float, i32>>;
    if constexpr (same<Acc, Wide>) {
        if (combine == PH_ARG) return loops_for<Reducer<In, Acc, PH_ARG, Lowest>>();
        if constexpr (is_real<In>) {
            if (combine == PH_ARG_NAN) return loops_for<Reducer<In, Acc, PH_ARG_NAN, Lowest>>();
            if (combine == PH_BEST_NAN) return loops_for<Reducer<In, Acc, PH_BEST_NAN, Lowest>>();
            if (combine == PH_BEST_WATCH) return loops_for<Reducer<In, Acc, PH_BEST_WATCH, Lowest>>();
        }
    }
    if constexpr (same<Acc, std::conditional_t<is_real<In>, Wide, In>>) {
        if (combine == PH_BEST) return loops_for<Reducer<In, Acc, PH_BEST, Lowest>>();
    }
    return {};
}

}  // namespace

ph_reducers PH_SPACE::extremes(const ph_accumulation *how) {
    if (how->load != PH_PLAIN) return {};
    return by_type(how->in_type, [&](auto in) {
        return by_type(how->acc_type, [&](auto acc) {
            using In = decltype(in);
            using Acc = decltype(acc);
            return how->lowest ? extremes_of<In, Acc, true>(how->combine) : extremes_of<In, Acc, false>(how->combine);
        });
    });
}
