// Chooses the square kernels. They are built for AVX2 and NEON.
#include "../vector/catalog.hpp"
#include "halved.hpp"
#include "marching.hpp"
#include "pixels.hpp"

namespace {

template <int Combine, bool Lowest> int square_of(const ph_square *job) {
    using R = Reducer<float, float, Combine, Lowest>;
    assert(job->x->before <= job->x->ksize - 2 && job->x->end <= job->x->size + 1 && job->y->end <= job->y->size + 1);
    if (job->lanes > 1) return job->x->stride == 1 ? PixelRows<R, 1>(*job).run() : PixelRows<R, 2>(*job).run();
    if (job->x->stride == 1) return MarchingStrips<R>(*job).run();
    if (job->x->ksize == 2) return HalvedRows<R, 2, 0>(*job).run();
    return job->x->before ? HalvedRows<R, 3, 1>(*job).run() : HalvedRows<R, 3, 0>(*job).run();
}

}  // namespace

ph_square_fn PH_SPACE::square(const ph_accumulation *how) {
    if (how->in_type != PH_F32 || how->acc_type != PH_F32 || how->load != PH_PLAIN) return nullptr;
    switch (how->combine) {
        case PH_ADD: return square_of<PH_ADD, false>;
        case PH_BEST: return how->lowest ? square_of<PH_BEST, true> : square_of<PH_BEST, false>;
        case PH_BEST_WATCH: return how->lowest ? square_of<PH_BEST_WATCH, true> : square_of<PH_BEST_WATCH, false>;
        default: return nullptr;
    }
}
