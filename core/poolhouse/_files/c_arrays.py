"""Arrays as C99 source: how one is written, and what the reader of numbers must know of C."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from .._errors import PoolError
from .._types import Array, is_float, type_name

BITS = re.compile(r"0x[0-9a-f]++[ul]*", re.IGNORECASE)
_FLOATS = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}
_INITIALIZER = re.compile(r"\]\s*+\w*+\s*+=?\s*+(\{[^;]*+)(;?)")
_SIZE = re.compile(r"\[([^\[\]]*+)\]")
_BYTES = re.compile(r"\b(?:char|u?int8_t)\b")
_HEX_FLOAT = re.compile(r"([+-]?0x[0-9a-f]++\.?[0-9a-f]*+p[+-]?[0-9]{1,4})[fl]?", re.IGNORECASE)
_SUFFIX = re.compile(r"(?<=[0-9])[ul]{1,3}$|((?:\.|e[+-])[0-9]*+)f$", re.IGNORECASE)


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
    """Yield a header file. Floats are hexadecimal, which is exact; 16-bit ones, which C99 lacks, are their bits."""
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


def special_value(word: str) -> int | float | None:
    """Return the value of a hexadecimal float or of INT64_MIN, or None for any other word."""
    if found := _HEX_FLOAT.fullmatch(word):
        try:
            return float.fromhex(found[1])
        except OverflowError:
            raise PoolError("text", "is too large for a float.") from None
    return -(2**63) if word == "INT64_MIN" else None


def without_suffix(word: str) -> str:
    """Return a literal such as 1.5f or 7UL without the letters that give its type."""
    return _SUFFIX.sub(r"\1", word)


class DeclaredArray(NamedTuple):
    """The array that a piece of C source defines."""

    initializer: str
    """Its braces and what they hold, on the lines that they have in the source."""
    sizes: list[int]
    """Its sizes, or none unless all are given as numbers."""
    is_of_bytes: bool


def declared_in(source: str) -> DeclaredArray | None:
    """Return the one array that this source defines, or None if it defines none. It must have no comments."""
    arrays = list(_INITIALIZER.finditer(source)) if "{" in source else []
    if not arrays:
        return None
    if arrays[1:]:
        raise PoolError("text", f"it must define one array, as in `int8_t y[] = {{1, 2}};`, and has {len(arrays)}.")
    before, (braces, semicolon) = source[: arrays[0].start(1)], arrays[0].groups()
    declaration = before.rpartition(";")[2]
    sizes = [size.strip() for size in _SIZE.findall(declaration)]
    are_numbers = all(re.fullmatch("[0-9]{1,9}", size) for size in sizes)
    if semicolon and "}" in braces:  # the statement may go on to define other things
        braces = braces[: braces.rindex("}") + 1]
    initializer = "\n" * before.count("\n") + braces
    return DeclaredArray(initializer, list(map(int, sizes)) if are_numbers else [], bool(_BYTES.search(declaration)))
