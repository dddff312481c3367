// Which loops a reducer gets. Unrolled ones cost compile time and code size, so only common work has them,
// and only in the tuned instruction sets.
#pragma once

#include "box.hpp"
#include "catalog.hpp"
#include "sweep.hpp"
#include "turn.hpp"

namespace {

template <class R, bool Common = false> ph_reducers kit() {
    ph_reducers found{};
    found.box = any_box<R>;
    if constexpr (Common && SHUFFLES) {
        found.box = unrolled_box<R>;
        found.halve = halving_box<R>;
        if constexpr (same<typename R::Acc, float>) found.turn = turning_box<R>;
    }
    if constexpr (!R::ROUNDS && !R::ARG) found.sweep = sweep<R>;
    return found;
}

}  // namespace
