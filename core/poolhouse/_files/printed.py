"""Decimal numbers as programs print them: bare, in rows, or in the brackets of NumPy, PyTorch and TensorFlow."""

import re
from typing import Any

import numpy as np

from .._errors import PoolError, shown
from .._types import DTYPES, RANGES, Array, is_float

_WRAPPING = re.compile(
    r"""\#(?!N/A|[A-Z/0]+[!?])[^\n]*  # a comment, but not a spreadsheet's error
    | \b(?:dtype|device|grad_fn|requires_grad|shape|size|quantization_scheme|scale|zero_point)
      =(?:\([^()\n]*\)|<[^<>\n]*>|'[^'\n]*'|[\w.+-]+)
    | <tf\.Tensor: | \bnumpy= | \b(?:tf\.Tensor|tensor|(?:np\.)?array|np\.(?:float|u?int)\d+)\( | \)>?""",
    re.VERBOSE,
)
_QUOTED = re.compile(r'"([^",;\s]+)"')
_TOKEN = re.compile(r"[\[\]]|[^\s,;\[\]]+")
_EMPTY_FIELD = re.compile(r"^\s*[,;]|[,;]\s*[,;]")
_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,18})")
_REAL = re.compile(
    r"[+-]?(?:(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-][0-9]+)?|[0-9]\.[0-9]*e[0-9]+|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
"""Neither 05 nor 1e5: those are how hexadecimal looks."""
_FOUR_DECIMALS = re.compile(r"\.[0-9]{4}")
_NEARLY_FLOAT32 = re.compile(r"\.[0-9]{6,7}e", re.IGNORECASE)
"""As C's %e prints. It takes one more decimal to name every float32."""


def number_of(word: str) -> int | float:
    if _INTEGER.fullmatch(word) and word != "-0":
        return int(word)
    if _REAL.fullmatch(word):
        return float(word)
    if word in ("...", "\N{HORIZONTAL ELLIPSIS}"):
        raise PoolError("expected", "the printout leaves values out (...); print all of them, or save a .npy file.")
    if word.startswith("("):
        raise PoolError("expected", "it holds a tuple; give the values alone, and any indices with --expected-indices.")
    raise PoolError("expected", f"{shown(word)} is not a decimal number; hexadecimal goes in a .hex file.")


def in_type(numbers: list[Any], dtype: str) -> Array:
    """In `dtype`. What an integer type cannot hold stays as it is, to be judged as the wrong answer that it is."""
    try:
        array = np.array(numbers)
    except ValueError:
        raise PoolError("expected", "its brackets hold rows of different lengths.") from None
    if not is_float(dtype):
        fits = array.dtype.kind == "i" and RANGES[dtype][0] <= array.min() and array.max() <= RANGES[dtype][1]
        return array.astype(DTYPES[dtype]) if fits else array
    with np.errstate(over="ignore"):
        narrowed = array.astype(DTYPES[dtype])
    if (lost := array[np.isinf(narrowed) & np.isfinite(array)]).size:
        raise PoolError("expected", f"{lost[0]} is too large for {dtype}.")
    return narrowed


def _add_line(line: str, open_lists: list[list[Any]]) -> None:
    if ";" in line and "," in line:
        raise PoolError("expected", "it has both commas and semicolons; write decimals with a point.")
    if len(open_lists) == 1 and "[" not in line and line.strip(",; \t\r") and _EMPTY_FIELD.search(line):
        raise PoolError("expected", "a field is empty.")
    for token in _TOKEN.findall(line):
        if token == "[":
            open_lists.append([])
            open_lists[-2].append(open_lists[-1])
        elif token != "]":
            open_lists[-1].append(number_of(token))
        elif len(open_lists) > 1:
            open_lists.pop()
        else:
            raise PoolError("expected", "a ] closes nothing.")


def read_printed(text: str, dtype: str) -> Array:
    """Brackets give the shape; without them it is flat."""
    outermost: list[Any] = []
    open_lists = [outermost]
    bare = _WRAPPING.sub(" ", _QUOTED.sub(r"\1", text.replace("\N{MINUS SIGN}", "-")))
    for number, line in enumerate(bare.split("\n"), 1):
        try:
            _add_line(line, open_lists)
        except PoolError as error:
            raise PoolError("expected", f"line {number}: {error}") from None
    if len(open_lists) > 1:
        raise PoolError("expected", "it ends inside a bracket.")
    if dtype.endswith("float16") and len(_FOUR_DECIMALS.findall(bare)) == bare.count(".") > 0:
        dtype = "float32"  # fixed decimals may not name one 16-bit float, so compare must see the digits
    elif dtype == "float32" and len(_NEARLY_FLOAT32.findall(bare)) == bare.count(".") > 0:
        dtype = "float64"
    is_one_list = len(outermost) == 1 and isinstance(outermost[0], list)
    return in_type(outermost[0] if is_one_list else outermost, dtype)
