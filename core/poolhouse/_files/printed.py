"""The one reader of tensors that are written as numbers: in rows, in a library's printout, or as a C array.

It removes what surrounds the numbers, refuses separators that could be misread, takes the shape from the brackets,
and then converts each word. A client of the service may send any text, so every pattern here takes linear time.
"""

import itertools
import math
import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

import numpy as np

from .._checkpoint import checkpoint
from .._errors import PoolError, shown
from .._types import DTYPES, RANGES, Array, is_float, type_name
from . import c_arrays
from .hexadecimal import bits_of, from_bits
from .raw import view_flat
from .text import blank, decoded, without_comments

_MOST_GRID_CELLS = 100_000
_MOST_AXES = 8
_WORDS_AT_ONCE = 4096

_REMARK = re.compile(r"#(?!N/A|[A-Z/0]+[!?])[^\n]*|```\w*")
"""A comment, a directive of C or a Markdown fence is ignored, but a spreadsheet's error such as #DIV/0! is not."""
_QUOTED = re.compile(r'"([^",;\s]*)"')
_LABEL = re.compile(r"\A\s*+(?:Out\s*\[\d+\]:|Parameter containing:|[A-Za-z_][\w ]*+(?:\[\d*\]){0,8}\s*=)")
"""A notebook or an assignment puts this before a tensor."""
_WRAPPING = re.compile(
    r"""(?:,\s*+)? \b(?:
        (?:dtype|device|grad_fn|requires_grad|shape|size|quantization_scheme|scale|zero_point)
        =(?:\([^()]*\)|<[^<>]*>|'[^']*'|[\w.+-]+)
        | numpy= )
    | <tf\.Tensor: | \b(?:tf\.Tensor|(?:torch\.)?tensor|(?:np\.)?array|Array|np\.(?:float|u?int)\d+)\( | \)>?""",
    re.VERBOSE,
)
"""NumPy, PyTorch, TensorFlow and JAX print this around the numbers."""

_EMPTY_ROW = re.compile(r"^[ \t]*+[,;][,; \t]*+$", re.MULTILINE)
_EMPTY_IN_BRACKETS = re.compile(r"[\[{,]\s*+(?=,)")
_EMPTY_IN_ROWS = re.compile(r"(?:^|[,;])[ \t]*+(?=[,;])", re.MULTILINE)
_EMPTY_BETWEEN_TABS = re.compile(r"(?:^|\t) *+(?=\t)", re.MULTILINE)
_BLANK_LINE = re.compile(r"\S *+\n(?= *+\n\s*+\S)")
_COMMA_IN_DIGITS = re.compile(r",(?<=\d,)\d")
_OTHER_SEPARATOR = re.compile(r'(?:[\d.]|nan|inf)[ \t]++(?:[\d.+-]|nan|inf)|"', re.IGNORECASE)
_MATLAB = re.compile(r"\s*+\[[^\[\];]*+;[^\[\]]*+\][\s;]*")

_WORD = re.compile(r"[^\s,;\[\]{}]+")
_BRACKET_OR_RUN = re.compile(r"[\[\]{}]|[^\[\]{}]+")
_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,18})")
_REAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]++)(?:e[+-]?[0-9]++)?", re.IGNORECASE)
"""A leading zero, as in 05, is left out, because that is how hexadecimal and octal look."""
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE)
_ZERO_FRACTION = re.compile(r"(?<=[0-9])\.0*+$")
_MAY_BE_HEXADECIMAL = re.compile(r"[\s\d]*+e[\s\de]*", re.IGNORECASE)
_FOUR_DECIMALS = re.compile(r"\.[0-9]{4}")
_NEARLY_FLOAT32 = re.compile(r"\.[0-9]{6,7}e", re.IGNORECASE)
"""C's %e prints this. It takes one more decimal to name every float32."""

_T = TypeVar("_T")


def _refuse(detail: str) -> NoReturn:
    raise PoolError("text", detail)


def _number(word: str) -> int | float:
    """Return the value of a word. A refusal's text goes on from the word, which the caller puts before it."""
    if _INTEGER.fullmatch(word) and word != "-0":
        return int(word)
    if _REAL.fullmatch(word):
        value = float(word)
        return value if math.isfinite(value) else _refuse("is too large for a float.")
    if (literal := c_arrays.special_value(word)) is not None:
        return literal
    if _NOT_FINITE.fullmatch(word):
        return float(word)
    if (bare := c_arrays.without_suffix(word)) != word:
        return _number(bare)
    if re.fullmatch("(?i)(0x)?[0-9a-f]+", word):
        _refuse("is not a decimal number; `poolhouse compare` reads hexadecimal from a .hex file.")
    _refuse("is not a decimal number.")


def _integer(word: str, dtype: str) -> int:
    """Return the integer that a word such as 3, 3.0 or 3e2 names, which must fit the type."""
    value, (lowest, highest) = _number(_ZERO_FRACTION.sub("", word)), RANGES[dtype]
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        _refuse(f"is not an integer with all its digits, as dtype {dtype} needs.")
    return int(value) if lowest <= value <= highest else _refuse(f"does not fit dtype {dtype}, {lowest} to {highest}.")


def _is_table_with_holes(text: str) -> bool:
    """Return whether the lines all have the same number of tabs, but not the same number of values."""
    lines = [line for line in text.split("\n") if line.strip()] if "\t" in text else []
    return len({line.count("\t") for line in lines}) == 1 < len({len(line.split()) for line in lines})


class Printout:
    """A text that holds one tensor.

    A dump is judged against a layer that gives it a shape, so only its square brackets count, and it is otherwise
    flat. A grid must supply its own shape, so its lines, tabs and braces count too.
    """

    def __init__(self, text: str, is_grid: bool) -> None:
        self._is_grid = is_grid
        text = _REMARK.sub("", without_comments(text))
        text = _QUOTED.sub(r"\1", text.replace("\N{MINUS SIGN}", "-").replace("\N{BYTE ORDER MARK}", ""))
        self._array = c_arrays.declared_in(text)
        text = self._array.initializer if self._array else _LABEL.sub(blank, text)
        self._text = _WRAPPING.sub(blank, text) if "(" in text and not self._array else text
        if "..." in self._text or "\N{HORIZONTAL ELLIPSIS}" in self._text:
            _refuse("the printout leaves values out (...); print all, as after np.set_printoptions(threshold=10**9).")
        if self._text.lstrip().startswith("("):
            _refuse("it holds a tuple; give the values alone. `poolhouse compare` takes indices by --expected-indices.")
        self._has_brackets = "[" in self._text or "{" in self._text
        self._check_separators()
        self._words, self._shape = self._words_and_shape()
        self.is_decimal = not (self._array and "0x" in self._text.lower())
        """This is false for bits and hexadecimal floats, which no printing has rounded."""

    def _refuse_at(self, position: int, detail: str) -> NoReturn:
        start = self._text.rfind("\n", 0, position) + 1
        line, before = self._text.count("\n", 0, start) + 1, self._text[start:position]
        _refuse(f"line {line}, value {len(_WORD.findall(before)) + 1}: {detail}")

    def _refuse_word(self, number: int, detail: str) -> NoReturn:
        found = next(itertools.islice(_WORD.finditer(self._text), number, None))
        self._refuse_at(found.start(), f"{shown(found[0])} {detail}")

    def _check_separators(self) -> None:
        """Refuse a comma that may be part of a number, and an empty cell, which would shift the values after it."""
        checkpoint()
        if not self._has_brackets:
            self._text = _EMPTY_ROW.sub("", self._text)
        text = self._text
        mixes = not self._has_brackets and ";" in text and "," in text
        comma = _COMMA_IN_DIGITS.search(text)
        if mixes or (comma and _OTHER_SEPARATOR.search(text)):
            number = len(_WORD.findall(text, 0, comma.start() if comma else text.index(",")))
            detail = "is followed by a comma, and commas are not the only separator; write decimals with a point"
            self._refuse_word(max(number - 1, 0), f"{detail}, and no thousands separator.")
        patterns = [_EMPTY_IN_BRACKETS if self._has_brackets else _EMPTY_IN_ROWS]
        if not self._has_brackets and (self._is_grid or _is_table_with_holes(text)):
            is_one_column = not (_OTHER_SEPARATOR.search(text) or "," in text or ";" in text)
            patterns += [_EMPTY_BETWEEN_TABS, _BLANK_LINE] if is_one_column else [_EMPTY_BETWEEN_TABS]
        for pattern in patterns:
            checkpoint()
            if empty := pattern.search(text):
                self._refuse_at(empty.end(), "the cell is empty.")

    def _bracketed(self) -> str:
        """Return the text with each row in brackets, and with only white space between its words."""
        text = self._text
        if _MATLAB.fullmatch(text):
            text = "[" + text.strip().rstrip(";")[:-1].rstrip().rstrip(";").replace(";", "][") + "]]"
        elif self._is_grid and self._has_brackets and ";" in text.rstrip("; \t\n"):
            self._refuse_at(text.index(";"), "a semicolon can end a row only in a single pair of square brackets.")
        text = text.replace(",", " ").replace(";", " ")
        if self._is_grid and not self._has_brackets:
            return "[" + "".join(f"[{line}]" for line in text.split("\n") if line.strip()) + "]"
        return text

    def _words_and_shape(self) -> tuple[list[str], list[int]]:
        """Return the words in their order, and the length that the lists have at each depth of brackets."""
        words: list[str] = []
        counts = [0]  # how many items each open list has so far, beginning with the text itself
        lengths: dict[int, int] = {}
        first_words: dict[int, int] = {}
        for found in _BRACKET_OR_RUN.finditer(self._bracketed()):
            checkpoint()
            depth, part = len(counts) - 1, found[0]
            if part in "[{":
                if depth == _MOST_AXES:
                    _refuse("the brackets are nested too deeply.")
                counts[-1] += 1
                counts.append(0)
            elif part in "]}":
                length = counts.pop() if depth else _refuse("a bracket closes that was never opened.")
                if not length:
                    _refuse("it has a list with no values." if words else "it holds no values.")
                if lengths.setdefault(depth, length) != length:
                    detail = f"ends a row or a block of {length}, and the first has {lengths[depth]}"
                    self._refuse_word(len(words) - 1, f"{detail}: they have different lengths.")
            elif run := part.split():
                first_words.setdefault(depth, len(words))
                counts[-1] += len(run)
                words += run
                if self._is_grid and len(words) > _MOST_GRID_CELLS:
                    _refuse(f"it has over {_MOST_GRID_CELLS} cells.")
        if counts[1:]:
            _refuse("it ends inside a bracket: is some of it missing?")
        if not words:
            _refuse("it holds no values.")
        if (depth := min(first_words)) < len(lengths):
            self._refuse_word(first_words[depth], "lies outside a row's brackets.")
        inner = [lengths[depth] for depth in sorted(lengths)]
        return words, self._final_shape(inner if inner and counts == [1] else counts + inner)

    def _final_shape(self, shape: list[int]) -> list[int]:
        """A C array has the sizes that it declares, and may list all its values in one pair of braces."""
        declared = (self._array and self._array.sizes) or shape
        if shape not in (declared, [math.prod(declared)]):
            _refuse(f"it is declared with the sizes {declared}, but its values have the shape {shape}.")
        is_flat = not self._is_grid and ("{" in self._text or _MATLAB.fullmatch(self._text))
        return [-1] if is_flat else declared

    def _converted(self, convert: Callable[[str], _T]) -> list[_T]:
        values: list[_T] = []
        try:
            while words := self._words[len(values) : len(values) + _WORDS_AT_ONCE]:
                checkpoint()
                for word in words:
                    values.append(convert(word))
        except PoolError as error:
            self._refuse_word(len(values), str(error))
        return values

    def _has_bits(self) -> bool:
        return not self.is_decimal and any(map(c_arrays.BITS.fullmatch, self._words))

    def _from_bits(self, dtype: str) -> Array:
        """In an array of bytes, as xxd writes one, the bits are the little-endian bytes of wider values."""
        assert self._array
        if not all(map(c_arrays.BITS.fullmatch, self._words)):
            _refuse("it mixes 0x integers, which are read as bits, with other numbers.")
        unit = "uint8" if self._array.is_of_bytes else dtype
        bits = from_bits([bits_of(word[2:].rstrip("uUlL"), unit) for word in self._words], unit)
        values = view_flat(bits.tobytes(), dtype, "text")
        return values.reshape(self._shape) if values.size == bits.size else values

    def _floats(self, dtype: str) -> Array:
        numbers = np.array(self._converted(_number))
        with np.errstate(over="ignore"):
            narrowed = numbers.astype(DTYPES[dtype])
        if (is_lost := np.isinf(narrowed) & np.isfinite(numbers)).any():
            self._refuse_word(int(is_lost.argmax()), f"is too large for {dtype}.")
        return narrowed.reshape(self._shape)

    def exactly(self, dtype: str | None) -> Array:
        """Return the tensor in `dtype`, which must hold it. The default is int64 for integers, and else float64."""
        if self._has_bits():
            return self._from_bits(dtype or _refuse("its 0x integers are bits, which cannot be read without a type."))
        dtype = dtype or ("int64" if all(word.lstrip("+-").isdigit() for word in self._words) else "float64")
        if is_float(dtype):
            return self._floats(dtype)
        return np.array(self._converted(lambda word: _integer(word, dtype)), DTYPES[dtype]).reshape(self._shape)

    def as_output(self, dtype: str) -> Array:
        """Return a port's output. What an integer `dtype` cannot hold stays as it is, to be judged as wrong."""
        text = self._text
        if self._has_bits():
            return self._from_bits(dtype)
        if _MAY_BE_HEXADECIMAL.fullmatch(text):
            number = next(at for at, word in enumerate(self._words) if not word.isdigit())
            self._refuse_word(number, "is not a decimal number for sure; hexadecimal goes in a .hex file.")
        if not is_float(dtype):
            array, (lowest, highest) = np.array(self._converted(_number)).reshape(self._shape), RANGES[dtype]
            fits = array.dtype.kind == "i" and lowest <= array.min() and array.max() <= highest
            return array.astype(DTYPES[dtype]) if fits else array
        # These digits may not name one value of the type, so `compare` must see them in a wider one.
        digits, wider = (_NEARLY_FLOAT32, "float64") if dtype == "float32" else (_FOUR_DECIMALS, "float32")
        is_widened = dtype != "float64" and self.is_decimal and len(digits.findall(text)) == text.count(".") > 0
        return self._floats(wider if is_widened else dtype)


def read_grid(data: bytes, dtype: str | None) -> Array:
    """Return the tensor that a pasted text holds, in the shape that its rows and brackets give."""
    dtype = None if dtype is None else type_name(dtype, "dtype")
    return Printout(decoded(data), is_grid=True).exactly(dtype)
