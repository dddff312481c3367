// Defines this instruction set's table of entry points, which driver/isa.c offers if the CPU can run it.
#include "catalog.hpp"

#define PH_QUOTE_(name) #name
#define PH_QUOTE(name) PH_QUOTE_(name)

using namespace PH_SPACE;

static ph_reducers reducers(const ph_accumulation *how) {
    ph_reducers found = how->combine == PH_ADD ? sums(how) : extremes(how);
#if defined(PH_AVX2) || defined(PH_NEON)
    found.square = square(how);
#endif
    return found;
}

#ifdef PH_TUNED
#define GATHERING strips, deinterleaver
#else
#define GATHERING nullptr, nullptr
#endif

#ifdef PH_AVX512
#define WHOLE_JOBS nullptr, nullptr, nullptr
#else
#define WHOLE_JOBS gradient, global_sums, weigh
#endif

extern "C" const ph_isa PH_JOIN(ph_, PH_ISA) = {PH_QUOTE(PH_ISA), BYTES,     SHUFFLES,  reducers,  finisher,
                                                compact,          compacted, transpose, GATHERING, WHOLE_JOBS};
