"""Arrays as C99 source."""

import math
import re
from collections.abc import Iterator

from .._errors import PoolError, shown
from .._types import Array, is_float, type_name
from .hexadecimal import bits_of, from_bits, without_comments
from .printed import in_type, number_of
from .raw import view_flat

_FLOATS = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_ARRAY = re.compile(r"\]\s*(?:\w+\s*)?=?\s*\{([^;]*)\}")
_BYTES = re.compile(r"\b(?:char|u?int8_t)\b")
_BITS = re.compile(r"0x([0-9a-f]+)[ul]*", re.IGNORECASE)
_HEX_FLOAT = re.compile(r"([+-]?0x[0-9a-f]+\.?[0-9a-f]*p[+-]?[0-9]{1,4})[fl]?", re.IGNORECASE)
_SUFFIX = re.compile(r"(?<=[0-9.])(?:f|[ul]+)$", re.IGNORECASE)


def _literal(value: int | float, dtype: str) -> str:
    if dtype.endswith("float16"):
        return f"0x{value:04x}"
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else str(value)
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    digits, _, exponent = value.hex().partition("p")
    return f"{digits.rstrip('0')}p{exponent}{'f' * (dtype == 'float32')}"


def as_header(array: Array, name: str) -> Iterator[bytes]:
    """Floats are hexadecimal, which is exact. C99 has no 16-bit floats, so those are their bits."""
    dtype, macro = type_name(array.dtype), name.upper()
    flat = array.ravel().view("u2") if dtype.endswith("float16") else array.ravel()
    yield (
        f"/* {dtype} of shape {list(array.shape)}, row-major. The first axis is the cases. See manifest.json. */\n"
        f"#ifndef {macro}_H\n#define {macro}_H\n\n#include <math.h>\n#include <stdint.h>\n\n"
        f"#define {macro}_CASES {len(array)}\n#define {macro}_PER_CASE {array[0].size}\n\n"
        f"static const {_FLOATS.get(dtype, f'{dtype}_t')} {name}[{array.size}] = {{\n"
    ).encode()
    per_line = 4 if is_float(dtype) or array.itemsize > 2 else 16
    for start in range(0, flat.size, per_line):
        yield f"  {', '.join(_literal(one, dtype) for one in flat[start : start + per_line].tolist())},\n".encode()
    yield b"};\n\n#endif\n"


def _value(word: str) -> int | float:
    if word == "INT64_MIN":
        return -(2**63)
    if found := _HEX_FLOAT.fullmatch(word):
        try:
            return float.fromhex(found[1])
        except OverflowError:
            raise PoolError("expected", f"{shown(word)} is too large for a float.") from None
    return number_of(_SUFFIX.sub("", word))


def is_in_decimal(text: str) -> bool:
    """Bits and hexadecimal floats are exact."""
    return not any("0x" in found[1].lower() for found in _ARRAY.finditer(without_comments(text)))


def read_c_array(text: str, dtype: str) -> Array:
    """If every element is a 0x integer, they are bits: the bytes of the values if the array is of bytes, as xxd's."""
    source = _DIRECTIVE.sub("", without_comments(text))
    arrays = list(_ARRAY.finditer(source))
    if len(arrays) != 1:
        raise PoolError("expected", f"it must define one array, as in `int8_t y[] = {{1, 2}};`, and has {len(arrays)}.")
    words = re.findall(r"[^\s,{}]+", arrays[0][1])
    digits = [found[1] for word in words if (found := _BITS.fullmatch(word))]
    if not digits:
        return in_type([_value(word) for word in words], dtype)
    if len(digits) < len(words):
        raise PoolError("expected", "it mixes 0x integers, which are read as bits, with other numbers.")
    if _BYTES.search(source[: arrays[0].start()].rpartition(";")[2]):
        return view_flat(bytes(bits_of(one, "uint8") for one in digits), dtype, "expected")
    return from_bits([bits_of(one, dtype) for one in digits], dtype)
