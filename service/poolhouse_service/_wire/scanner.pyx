"""Read the bulk of a JSON body without the GIL, and without a Python object per number."""

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t
from libc.stdlib cimport strtod
from libc.string cimport memchr, memcmp, memcpy, strlen, strncasecmp

from poolhouse._internal import checkpoint

cdef enum:
    STRETCH = 1 << 16  # values or brackets between checkpoints
    MOST_SPANS = 16
    MOST_AXES = 32
    SYNTAX, RANGE, RAGGED  # faults

ctypedef const unsigned char *Text


class ScanError(ValueError):
    """The arguments are a reason, a byte offset, and how many values came before."""


cdef inline Text skip_space(Text at, Text end) noexcept nogil:
    while at < end and (at[0] == c' ' or at[0] == c'\n' or at[0] == c'\r' or at[0] == c'\t'):
        at += 1
    return at


cdef inline Text find(Text at, Text end, char wanted) noexcept nogil:
    cdef Text found = <Text>memchr(at, wanted, end - at)
    return found if found else end


cdef inline int step(int64_t *steps) except -1 nogil:
    steps[0] += 1
    if steps[0] % STRETCH == 0:
        with gil:
            checkpoint()
    return 0


cdef Text string_end(Text start, Text end) except NULL nogil:
    """Return the closing quote, or `end`."""
    cdef Text at = start, slash
    cdef int64_t steps = 0
    while True:
        step(&steps)
        at = slash = find(at + 1, end, c'"')
        while (slash - 1)[0] == c'\\':
            slash -= 1
        if at == end or (at - slash) % 2 == 0:
            return at


cdef Text array_end(Text at, Text end, int room) except? NULL nogil:
    """Return the closing bracket, or `end`, or NULL if it nests past `room`. No valid tensor has one in a string."""
    cdef Text close
    cdef int depth = 0
    cdef int64_t steps = 0
    while True:
        step(&steps)
        close = find(at, end, c']')
        at = find(at, close, c'[')
        while at < close:
            depth += 1
            if depth > room:
                return NULL
            at = find(at + 1, close, c'[')
        depth -= 1
        if depth == 0 or close == end:
            return close
        at = close + 1


cdef inline bint is_key(Text name, Text close, const char *wanted) noexcept nogil:
    return <size_t>(close - name) == strlen(wanted) and memcmp(name, wanted, close - name) == 0


def skim(const unsigned char[::1] body, int most_depth, int64_t most_rest):
    """Return the (start, stop) of each tensor's array or base64 string. Check the depth, and the size of the rest."""
    cdef Text start = &body[0], end = start + body.shape[0], at = start, close, value
    cdef int64_t spans[MOST_SPANS][2]
    cdef int64_t skipped = 0
    cdef int depth = 0, count = 0
    with nogil:
        while at < end and depth <= most_depth and at - start - skipped <= most_rest:
            if at[0] == c'[' or at[0] == c'{':
                depth += 1
            elif (at[0] == c']' or at[0] == c'}') and depth:
                depth -= 1
            elif at[0] == c'"':
                close = string_end(at, end)
                value = skip_space(min(close + 1, end), end)
                value = skip_space(value + 1, end) if value < end and value[0] == c':' and count < MOST_SPANS else end
                if value < end and value[0] == c'"' and is_key(at + 1, close, b"b64"):
                    close = string_end(value, end)
                elif value < end and value[0] == c'[' and (
                    is_key(at + 1, close, b"data") or is_key(at + 1, close, b"input")
                    or is_key(at + 1, close, b"expected")
                ):
                    close = array_end(value, end, most_depth - depth)
                else:
                    value = end
                if not close:
                    depth = most_depth + 1
                    break
                if value < end and close == end:
                    skipped, count = -1, 0
                    break
                if value < end:
                    spans[count][0], spans[count][1] = value - start, close + 1 - start
                    skipped += close - value
                    count += 1
                at = close
            at += 1
    if depth > most_depth:
        raise ScanError("deep", at - start, 0)
    if skipped < 0:
        raise ScanError("unclosed", at - start, 0)
    if body.shape[0] - skipped > most_rest:
        raise ScanError("long", 0, 0)
    return [(spans[depth][0], spans[depth][1]) for depth in range(count)]


def most_values(const unsigned char[::1] text):
    cdef int64_t commas = 0, start = 0, i
    cdef unsigned char few  # a byte, so that the compiler counts a vector at a time
    with nogil:
        while start < text.shape[0]:
            few = 0
            for i in range(start, min(start + 240, text.shape[0])):
                few += text[i] == c','
            commas, start = commas + few, start + 240
    return commas + 1


def unescape(unsigned char[::1] text):
    """Undo, in place, the escapes that JSON writers put into base64, and drop line breaks. Return the new length."""
    cdef int64_t size = text.shape[0], read = 0, kept = 0
    cdef unsigned char *at = &text[0]
    with nogil:
        read = kept = find(at, at + size, c'\\') - at
        while read < size:
            at[kept] = at[read]
            if at[read] == c'\\' and read + 1 < size:
                if at[read + 1] == c'/' or at[read + 1] == c'n' or at[read + 1] == c'r':
                    read += 1
                    at[kept] = c'/'
                    kept -= at[read] != c'/'
                elif read + 5 < size and memcmp(at + read + 1, b"u00", 3) == 0:
                    at[kept] = hex_digit(at[read + 4]) << 4 | hex_digit(at[read + 5])
                    read += 5
            read += 1
            kept += 1
    return kept


cdef inline int hex_digit(unsigned char c) noexcept nogil:
    return c - c'0' if c'0' <= c <= c'9' else (c | 32) - c'a' + 10 if c'a' <= c | 32 <= c'f' else 255


ctypedef struct Decimal:  # digits * 10 ** exponent, give or take what did not fit
    Text start
    uint64_t digits
    int64_t exponent
    bint negative, cut


cdef inline bint is_digit(unsigned char c) noexcept nogil:
    return <unsigned char>(c - c'0') < 10


cdef inline Text read_digits(Text at, Text end, Decimal *number, int step) noexcept nogil:
    """`step` is what a digit that is kept does to the exponent: 0 before the point, -1 after it."""
    cdef Text start = at
    cdef uint64_t digits = number.digits, eight, each = 0x0101010101010101
    while step and end - at > 8 and digits < 100000000000ULL:  # eight digits at once, while they are sure to fit
        memcpy(&eight, at, 8)
        eight ^= 0x30 * each
        if (eight | (eight + 0x06 * each)) & (0xF0 * each):
            break
        eight = (eight * 10 + (eight >> 8)) & 0x00FF00FF00FF00FFULL
        eight = (eight * 100 + (eight >> 16)) & 0x0000FFFF0000FFFFULL
        digits = digits * 100000000 + <uint32_t>(eight * 10000 + (eight >> 32))
        at += 8
    while is_digit(at[0]) and digits < 1000000000000000000ULL:
        digits = digits * 10 + (at[0] - c'0')
        at += 1
    if is_digit(at[0]) and digits <= (UINT64_MAX - (at[0] - c'0')) // 10:  # the twentieth digit of a uint64
        digits = digits * 10 + (at[0] - c'0')
        at += 1
    number.digits = digits
    number.exponent += step * (at - start)
    while is_digit(at[0]):
        number.cut |= at[0] != c'0'
        number.exponent += step + 1
        at += 1
    return at if at > start else NULL


cdef inline Text read_decimal(Text at, Text end, Decimal *number) noexcept nogil:
    """Read a number, and return its end, or NULL if there is none. The text's closing bracket stops every loop."""
    cdef int64_t power = 0
    cdef bint down
    number[0] = Decimal(at, 0, 0, at[0] == c'-', False)
    at += number.negative
    if at[0] == c'0' and is_digit(at[1]):
        return NULL
    at = read_digits(at, end, number, 0)
    if at and at[0] == c'.':
        at = read_digits(at + 1, end, number, -1)
    if at and at[0] | 32 == c'e':
        down = at[1] == c'-'
        at += 1 + (down or at[1] == c'+')
        if not is_digit(at[0]):
            return NULL
        while is_digit(at[0]):
            power = min(power * 10 + (at[0] - c'0'), 1000000000000LL)
            at += 1
        number.exponent += -power if down else power
    return at


cdef inline Text read_word(Text at, Text end, double *value) noexcept nogil:
    """Read NaN or an infinity, bare or quoted."""
    cdef bint quoted = at[0] == c'"', negative = at[quoted] == c'-'
    at += quoted + negative
    if end - at > 3 and strncasecmp(<const char *>at, b"nan", 3) == 0:
        value[0], at = NAN, at + 3
    elif end - at > 3 and strncasecmp(<const char *>at, b"inf", 3) == 0:
        value[0] = -INFINITY if negative else INFINITY
        at += 8 if end - at > 8 and strncasecmp(<const char *>at, b"infinity", 8) == 0 else 3
    else:
        return NULL
    return at + quoted if not quoted or at[0] == c'"' else NULL


cdef inline Text read_truth(Text at, Text end, int64_t *value) noexcept nogil:
    value[0] = end - at > 4 and memcmp(at, b"true", 4) == 0
    return at + 4 if value[0] else at + 5 if end - at > 5 and memcmp(at, b"false", 5) == 0 else NULL


cdef double[64] TENS = [float(f"1e{power}") for power in range(64)]


cdef inline double as_double(const Decimal *number, int size) noexcept nogil:
    """Return the nearest double; or, for a narrower type, one that rounds to it the same way."""
    cdef double value
    cdef uint64_t bits, low = 0x1FFFFFFF
    if -64 < number.exponent < 64:
        value = number.digits / TENS[-number.exponent] if number.exponent < 0 else number.digits * TENS[number.exponent]
        memcpy(&bits, &value, 8)
        # One operation on exact operands is exact. Otherwise it is a few units off, which matters only near a tie.
        if (number.digits <= 9007199254740992ULL and -22 <= number.exponent <= 22) or (
            size < 8 and value > 2e-38 and (bits + (8 if size == 2 else 0x10000008)) & low > 16
        ):
            return -value if number.negative else value
    return strtod(<const char *>number.start, NULL)


cdef inline bint as_integer(Decimal *number, int64_t lowest, uint64_t highest, int64_t *value) noexcept nogil:
    while number.digits and number.exponent:
        if (number.digits % 10 != 0) if number.exponent < 0 else (number.digits > UINT64_MAX // 10):
            return False
        number.digits = number.digits // 10 if number.exponent < 0 else number.digits * 10
        number.exponent += 1 if number.exponent < 0 else -1
    value[0] = <int64_t>(-number.digits if number.negative else number.digits)
    return not number.cut and number.digits <= (-<uint64_t>lowest if number.negative else highest)


cdef inline void put_real(unsigned char *to, double value, int size) noexcept nogil:
    """A 16-bit type is stored as float32, rounded to odd, so that rounding it again is as good as rounding once."""
    cdef float narrow = <float>value
    cdef uint32_t bits
    if size == 8:
        memcpy(to, &value, 8)
        return
    memcpy(&bits, &narrow, 4)
    if size == 2 and value == value and narrow != value:
        bits = (bits - (fabs(narrow) > fabs(value))) | 1
    memcpy(to, &bits, 4)


def read_values(const unsigned char[::1] text, unsigned char[::1] out, int size, double overflow, int64_t lowest,
                uint64_t highest):
    """Read a flat or nested array into `out`, and return its shape.

    The values are floats of `size` bytes that must stay below `overflow`; or, if that is 0, integers within the bounds.
    If those are 0 and 1, they may be written false and true.
    """
    cdef Text start = &text[0], end = start + text.shape[0], at = start, token = start
    cdef int64_t shape[MOST_AXES]
    cdef int64_t seen[MOST_AXES]
    cdef int64_t count = 0, whole = 0, steps = 0
    cdef int depth = 0, rank = 0, stored = 4 if overflow and size == 2 else size
    cdef bint opened
    cdef double real = 0
    cdef Decimal number
    cdef int fault = 0
    if start[0] != c'[' or (end - 1)[0] != c']':
        raise ScanError("syntax", 0, 0)
    for depth in range(MOST_AXES):
        shape[depth] = -1
    depth = 0
    with nogil:
        while not fault:
            step(&steps)
            opened = False
            while at[0] == c'[' and depth < (rank or MOST_AXES):
                seen[depth], opened = 0, True
                depth += 1
                at = skip_space(at + 1, end)
            rank, token = rank or depth, at
            if depth != rank or at[0] == c'[':
                fault = RAGGED
            elif not (opened and at[0] == c']'):
                at = read_decimal(token, end, &number)
                if at and overflow:
                    real = as_double(&number, size)
                    fault = RANGE if fabs(real) >= overflow else 0
                elif at:
                    fault = 0 if as_integer(&number, lowest, highest, &whole) else RANGE
                elif highest == 1:
                    at = read_truth(token, end, &whole)
                    fault = 0 if at else SYNTAX
                else:
                    at = read_word(token, end, &real)
                    fault = SYNTAX if not at else 0 if overflow else RANGE
                if not fault and (count + 1) * stored > out.shape[0]:
                    fault = SYNTAX
                if fault:
                    break
                if overflow:
                    put_real(&out[count * stored], real, size)
                else:
                    memcpy(&out[count * stored], &whole, stored)
                count += 1
                seen[depth - 1] += 1
                at = skip_space(at, end)
            while not fault and depth and at < end and at[0] == c']':
                depth -= 1
                if shape[depth] not in (-1, seen[depth]):
                    fault = RAGGED
                shape[depth] = seen[depth]
                if depth:
                    seen[depth - 1] += 1
                at = skip_space(at + 1, end)
            if fault or (depth == 0 and at == end):
                break
            if depth == 0 or at == end or at[0] != c',':
                fault, token = SYNTAX, min(at, end - 1)
            else:
                at = skip_space(at + 1, end)
    if fault:
        raise ScanError(["syntax", "range", "ragged"][fault - SYNTAX], token - start, count)
    return [shape[depth] for depth in range(rank)]
