// Which loops a reducer gets. Unrolled ones cost compile time and code size, so only common work has them,
// and only in the tuned instruction sets.
#pragma once

#include "box.hpp"
#include "catalog.hpp"
#include "sweep.hpp"

namespace {

template <class R, bool Common = false> ph_reducers kit() {
    ph_reducers found{any_box<R>, nullptr, nullptr};
    if constexpr (Common && SHUFFLES) found = {unrolled_box<R>, halving_box<R>, nullptr};
    if constexpr (!R::ROUNDS && !R::ARG) found.sweep = sweep<R>;
    return found;
}

}  // namespace
