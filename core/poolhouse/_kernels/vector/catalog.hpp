// Declares the entry points of one instruction set. Each has its own source file, so that they compile side by side.
#pragma once

#include "simd.hpp"

#define PH_JOIN_(a, b) a##b
#define PH_JOIN(a, b) PH_JOIN_(a, b)
#define PH_SPACE PH_JOIN(poolhouse_, PH_ISA)

namespace PH_SPACE {
ph_reducers sums(const ph_accumulation *);
ph_reducers extremes(const ph_accumulation *);
ph_square_fn square(const ph_accumulation *);
ph_finish_fn finisher(const ph_finishing *);
void compact(const ph_grid *, int keep, int every);
int compacted(int keep, int every);
void transpose(const char *src, i64 src_step, char *dst, i64 dst_step, i64 rows, i64 columns, int item);
ph_strip_fn strips(const ph_rule *, i64 taps, i64 taps_per_line);
ph_deinterleave_fn deinterleaver(i64 item_bytes, i64 taps);
int gradient(const ph_gradient *, int threads, ph_checkpoint_fn checkpoint);
int global_sums(const ph_summing *, int threads, ph_checkpoint_fn checkpoint);
int weigh(const ph_weighing *, int threads, ph_checkpoint_fn checkpoint);
}  // namespace PH_SPACE

namespace {

// Return choose(T{}), where T is the C++ type with this code. Types left to the general kernels give an empty result.
template <class Choose> auto by_type(int code, Choose choose) -> decltype(choose(float{})) {
    switch (code) {
        case PH_F32: return choose(float{});
        case PH_F64: return choose(double{});
        case PH_F16: return choose(f16{});
        case PH_BF16: return choose(bf16{});
        case PH_I8: return choose(i8{});
        case PH_U8: return choose(u8{});
        case PH_I16: return choose(i16{});
        case PH_U16: return choose(u16{});
        case PH_I32: return choose(i32{});
        case PH_I64: return choose(i64{});
        default: return {};
    }
}

}  // namespace
