/* Finds which of the compiled instruction sets this CPU can run. */
#include <stddef.h>

#include "abi.h"

extern const ph_isa ph_baseline, ph_avx2, ph_avx512, ph_neon;

#if defined(__x86_64__)
#include <cpuid.h>
#define HAS __builtin_cpu_supports

static const ph_isa *tuned(int index) {
    unsigned a, b, c, d;
    if (!(__get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C) && HAS("avx2") && HAS("fma"))) return NULL;
    if (index == 1) return &ph_avx2;
    return index == 2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512vbmi") ? &ph_avx512 : NULL;
}
#elif defined(__aarch64__)
static const ph_isa *tuned(int index) { return index == 1 ? &ph_neon : NULL; }
#else
static const ph_isa *tuned(int index) { return NULL; }
#endif

const ph_isa *ph_isa_at(int index) { return index == 0 ? &ph_baseline : tuned(index); }
