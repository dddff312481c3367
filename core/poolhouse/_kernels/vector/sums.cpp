// Chooses the reducers that add.
#include "loops.hpp"

namespace {

template <class In, class Acc> ph_reducers sums_of(int load) {
    constexpr bool small_integer = !is_real<In> && sizeof(In) <= 2;
    if constexpr (same<Acc, float> || same<Acc, double>) {
        if constexpr (sizeof(In) <= sizeof(Acc) && (is_real<In> || small_integer)) {
            if (load == PH_SQUARE) return loops_for<Reducer<In, Acc, PH_ADD, false, PH_SQUARE>>();
            if constexpr (same<Acc, double> && !same<In, double>) {
                if (load == PH_POWER) return loops_for<Reducer<In, Acc, PH_ADD, false, PH_POWER>>();
            }
            if constexpr (small_integer) {
                if (load == PH_DEQUANTIZE) return loops_for<Reducer<In, Acc, PH_ADD, false, PH_DEQUANTIZE>>();
            } else {
                if (load == PH_PLAIN) return loops_for<Reducer<In, Acc, PH_ADD>>();
            }
        }
    } else if constexpr (!is_real<In> && !is_real<Acc> && sizeof(Acc) > 1) {
        constexpr bool holds = sizeof(Acc) > 2 ? sizeof(In) < sizeof(Acc)
                                               : sizeof(In) == 1 && std::is_signed_v<In> == std::is_signed_v<Acc>;
        if constexpr (holds || same<In, Acc>) return loops_for<Reducer<In, Acc, PH_ADD>>();
    }
    return {};
}

}  // namespace

ph_reducers PH_SPACE::sums(const ph_accumulation *how) {
    return by_type(how->in_type, [&](auto in) {
        return by_type(how->acc_type, [&](auto acc) { return sums_of<decltype(in), decltype(acc)>(how->load); });
    });
}
