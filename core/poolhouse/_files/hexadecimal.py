"""Verilog's memory files: what `$readmemh` reads and `$writememh` writes."""

import re

import numpy as np

from .._errors import PoolError, shown
from .._types import DTYPES, RANGES, Array, is_float
from .text import without_comments

_WORD = re.compile(r"(@?)(?:0x)?([0-9a-f][0-9a-f_]*)", re.IGNORECASE)
_UNDEFINED = re.compile(r"[0-9a-fxz?_]*[xz?][0-9a-fxz?_]*", re.IGNORECASE)


def as_hex(array: Array) -> bytes:
    """Return a memory file with one value on each line, at its full width."""
    words = array.ravel().view(f"u{array.itemsize}").astype(f">u{array.itemsize}")
    return words.tobytes().hex("\n", array.itemsize).encode() + b"\n"


def bits_of(digits: str, dtype: str) -> int:
    """Return a word's bits. A word that is wider than the type must be one extended number, and not packed values."""
    bits, width = int(digits, 16), 8 * DTYPES[dtype].itemsize
    if 4 * len(digits) <= width:
        return bits
    is_negative = RANGES[dtype][0] < 0 and digits[0] not in "01234567"
    value = bits - (is_negative << 4 * len(digits))
    if is_float(dtype) or not RANGES[dtype][0] <= value <= RANGES[dtype][1]:
        raise PoolError("expected", f"{shown(digits)} is too wide for one {dtype}.")
    return value % (1 << width)


def from_bits(words: list[int], dtype: str) -> Array:
    return np.array(words, f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype])


def _not_a_word(word: str, address: int) -> PoolError:
    if _UNDEFINED.fullmatch(word):
        return PoolError("expected", f"cell {address} is {shown(word)}: the block left it unknown (x) or undriven (z).")
    return PoolError("expected", f"{shown(word)} is not a hexadecimal word; decimal numbers go in a .txt file.")


def read_hex(text: str, dtype: str) -> Array:
    """Addresses count cells from the lowest one, and may come in any order, but must name each cell once."""
    cells: dict[int, int] = {}
    address = 0
    for number, line in enumerate(without_comments(text).split("\n"), 1):
        try:
            for word in line.split():
                if not (found := _WORD.fullmatch(word)):
                    raise _not_a_word(word, address)
                if found[1]:
                    address = int(found[2].replace("_", ""), 16)
                elif address in cells:
                    raise PoolError("expected", f"cell @{address:x} is given twice.")
                else:
                    cells[address] = bits_of(found[2].replace("_", ""), dtype)
                    address += 1
        except PoolError as error:
            raise PoolError("expected", f"line {number}: {error}") from None
    first = min(cells, default=0)
    try:
        return from_bits([cells[at] for at in range(first, first + len(cells))], dtype)
    except KeyError as gap:
        raise PoolError("expected", f"its addresses skip cell @{gap.args[0]:x}.") from None
