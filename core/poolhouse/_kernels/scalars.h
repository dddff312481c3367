/* Reading, rounding and writing one value of any type, at any alignment. Both families of kernels use these. */
#ifndef POOLHOUSE_SCALARS_H
#define POOLHOUSE_SCALARS_H

#include <string.h>

#include "abi.h"

typedef union {
    float f32;
    double f64;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    __int128 i128;
} ph_cell;

static inline int ph_is_float(int type) { return type < PH_I8; }

static inline int ph_size_of(int type) {
    if (type == PH_I8 || type == PH_U8) return 1;
    if (type == PH_F16 || type == PH_BF16 || type == PH_I16 || type == PH_U16) return 2;
    return type == PH_F32 || type == PH_I32 || type == PH_U32 ? 4 : type == PH_I128 ? 16 : 8;
}

/* Copy one value. The constant sizes let the compiler inline each memcpy. */
static inline void ph_move(void *to, const void *from, int size) {
    if (size == 4) memcpy(to, from, 4);
    else if (size == 1) memcpy(to, from, 1);
    else if (size == 2) memcpy(to, from, 2);
    else if (size == 8) memcpy(to, from, 8);
    else memcpy(to, from, 16);
}

static inline __int128 ph_read_integer(const char *from, int type) {
    ph_cell cell = {.i128 = 0};
    ph_move(&cell, from, ph_size_of(type));
    if (type == PH_I8) return cell.i8;
    if (type == PH_I16) return cell.i16;
    if (type == PH_I32) return cell.i32;
    return type == PH_I64 ? cell.i64 : cell.i128;
}

static inline void ph_write_integer(char *to, int type, __int128 value) { ph_move(to, &value, ph_size_of(type)); }

/* Return the value of a float16 or a bfloat16 with these bits. */
static inline double ph_widened(uint32_t bits, int type) {
    ph_cell cell = {.u32 = bits << 16};
    if (type == PH_BF16) return cell.f32;
    cell.u32 = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
    if ((bits & 0x7C00) != 0x7C00) return cell.f32 * 0x1p112;
    cell.u32 |= 0x7F800000; /* it is infinite or NaN */
    return cell.f32;
}

/* Return the bits of the nearest float16 or bfloat16, in one rounding. NaN keeps its sign and its leading bits. */
static inline uint16_t ph_narrowed(double value, int type) {
    if (value != value) {
        const ph_cell cell = {.f32 = (float)value};
        return type == PH_BF16 ? cell.u32 >> 16 : (cell.u32 >> 16 & 0x8000) | (cell.u32 >> 13 & 0x7FFF);
    }
    const int fraction = type == PH_F16 ? 10 : 7, bias = type == PH_F16 ? 15 : 127;
    const int sign = signbit(value) ? 0x8000 : 0, infinity = 0x7FFF >> fraction << fraction;
    const ph_cell size = {.f64 = fabs(value)};
    int exponent = (size.i64 >> 52) - 1023;
    if (exponent > bias) return sign | infinity;
    if (exponent < 1 - bias) exponent = 1 - bias; /* subnormal numbers share the lowest exponent */
    const ph_cell per_unit = {.i64 = (int64_t)(1023 + fraction - exponent) << 52};
    /* A carry out of the fraction raises the exponent, up to that of infinity. */
    return sign | ((int)rint(size.f64 * per_unit.f64) + ((exponent + bias - 1) << fraction));
}

static inline double ph_read_real(const char *from, int type) {
    ph_cell cell = {.i128 = 0};
    ph_move(&cell, from, ph_size_of(type));
    return type == PH_F64 ? cell.f64 : type == PH_F32 ? cell.f32 : ph_widened(cell.u32, type);
}

static inline void ph_write_real(char *to, int type, double value) {
    ph_cell cell = {.f64 = value};
    if (type == PH_F32) cell.f32 = value;
    else if (type != PH_F64) cell.u32 = ph_narrowed(value, type);
    ph_move(to, &cell, ph_size_of(type));
}

/* Return the nearest value of a float type, in one rounding. */
static inline double ph_rounded_to(double value, int type) {
    if (type == PH_F32) return (float)value;
    return type == PH_F64 || value != value ? value : ph_widened(ph_narrowed(value, type), type);
}
#endif
