# Single values of every type, at any alignment.

cdef union Cell:
    float f32
    double f64
    int8_t i8
    uint8_t u8
    int16_t i16
    uint16_t u16
    int32_t i32
    uint32_t u32
    int64_t i64
    int128 i128


cdef inline int size_of(int kind) noexcept nogil:
    if kind == PH_I8 or kind == PH_U8:
        return 1
    if kind == PH_F16 or kind == PH_BF16 or kind == PH_I16 or kind == PH_U16:
        return 2
    return 4 if kind == PH_F32 or kind == PH_I32 or kind == PH_U32 else 16 if kind == PH_I128 else 8


cdef inline void move(void *to, const void *source, int size) noexcept nogil:
    """memcpy of one value; the constant sizes let the compiler inline it."""
    if size == 4:
        memcpy(to, source, 4)
    elif size == 1:
        memcpy(to, source, 1)
    elif size == 2:
        memcpy(to, source, 2)
    elif size == 8:
        memcpy(to, source, 8)
    else:
        memcpy(to, source, 16)


cdef inline int128 read_integer(const char *source, int kind) noexcept nogil:
    cdef Cell cell
    cell.i128 = 0
    move(&cell, source, size_of(kind))
    if kind == PH_I8:
        return cell.i8
    if kind == PH_I16:
        return cell.i16
    if kind == PH_I32:
        return cell.i32
    return cell.i64 if kind == PH_I64 else cell.i128


cdef inline void write_integer(char *to, int kind, int128 value) noexcept nogil:
    move(to, &value, size_of(kind))


cdef inline double read_real(const char *source, int kind) noexcept nogil:
    cdef Cell cell
    cdef uint32_t half
    cell.i64 = 0
    move(&cell, source, size_of(kind))
    if kind == PH_F64:
        return cell.f64
    if kind == PH_BF16:
        cell.u32 <<= 16
    elif kind == PH_F16:
        half = cell.u32
        cell.u32 = (half & 0x8000) << 16 | (half & 0x7FFF) << 13
        if half & 0x7C00 == 0x7C00:
            cell.u32 |= 0x7F800000
        else:
            return cell.f32 * 2.0 ** 112
    return cell.f32


cdef inline double rounded_to(double value, int kind) noexcept nogil:
    """The nearest value of a float type, in one rounding."""
    cdef int exponent, unit
    if kind == PH_F32:
        return <float>value
    if kind == PH_F64 or not isfinite(value):
        return value
    frexp(value, &exponent)
    unit = max(exponent - 11, -24) if kind == PH_F16 else max(exponent - 8, -133)
    value = ldexp(rint(ldexp(value, -unit)), unit)
    return value * INFINITY if fabs(value) >= (65536.0 if kind == PH_F16 else 2.0 ** 128) else value


cdef inline void write_real(char *to, int kind, double value) noexcept nogil:
    cdef Cell cell
    value = rounded_to(value, kind)
    if kind == PH_F64:
        cell.f64 = value
    elif kind == PH_F16:
        cell.f32 = <float>(value * 2.0 ** -112)
        cell.u32 = cell.u32 >> 16 & 0x8000 | cell.u32 >> 13 & 0x7FFF
    else:
        cell.f32 = <float>value
        if kind == PH_BF16:
            cell.u32 >>= 16
    move(to, &cell, size_of(kind))
