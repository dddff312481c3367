"""JSON bodies. The tensors' bulk is cut out and read by the scanner; the standard parser gets the rest."""

import functools
import itertools
import json
import math
import re
import secrets
from typing import Any

import ml_dtypes
import numpy as np
import pybase64

from poolhouse import PoolError
from poolhouse._internal import DTYPES, RANGES, Array, files, is_float, shown, type_name

from .._admission import Share
from .._problems import malformed, too_large
from . import binary, scanner
from .keywords import read_float, with_exact_nodata

_LONGEST_REST = 64 << 10
_MARK = f"x{secrets.token_hex(8)}:"  # stands in for what is cut out; no request can write it, as none knows it
_NUMBER = re.compile(rb'"?-?(?:\d[\d.eE+-]*|nan|inf(?:inity)?)', re.IGNORECASE)


def _overflow(name: str) -> float:
    """Return the least value that rounds to infinity."""
    about = ml_dtypes.finfo(DTYPES[name])
    return math.inf if name == "float64" else float(about.max) + 2.0 ** (about.maxexp - about.nmant - 2)


_OVERFLOWS = {name: _overflow(name) for name in DTYPES if is_float(name)}


class _Bulk:
    """An array or a base64 string that was cut out. It prints as a gap, as it may turn up in any message."""

    def __init__(self, text: memoryview) -> None:
        self.text = text

    def __repr__(self) -> str:
        return "[...]" if self.text[0] == ord("[") else "'...'"


def _object(bulk: dict[str, _Bulk], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {name: bulk.get(value, value) if type(value) is str else value for name, value in pairs}
    if len(found) < len(pairs):
        names = sorted(name for name, _ in pairs)
        twice = next(a for a, b in itertools.pairwise(names) if a == b)
        raise malformed(f"body gives {shown(twice)} twice.", twice[:60].encode(errors="replace").decode())
    return with_exact_nodata(found)


class Document:
    """`fields` is the body's object, with a _Bulk in place of each tensor's array or base64 string."""

    def __init__(self, body: memoryview, share: Share) -> None:
        self._share = share
        bulk: dict[str, _Bulk] = {}
        rest: list[binary.Piece] = []
        done = 0
        for start, stop in self._skim(body):
            mark = f"{_MARK}{len(bulk)}"
            bulk[mark] = _Bulk(body[start:stop])
            rest += [body[done:start], f'"{mark}"'.encode()]
            done = stop
        text = b"".join([*rest, body[done:]])
        try:
            decoded = text.decode(json.detect_encoding(text))
            self.fields = json.loads(
                decoded, parse_float=read_float, object_pairs_hook=functools.partial(_object, bulk)
            )
        except PoolError:
            raise
        except json.JSONDecodeError as error:
            near = re.sub(rf'"?{_MARK}\d+"?', "[...]", error.doc[error.pos :])[:12]
            raise malformed(f"body is not valid JSON: {error.msg} (at {shown(near) if near else 'the end'}).") from None
        except (ValueError, RecursionError) as error:
            cause = "it is not UTF-8" if isinstance(error, UnicodeError) else "a number or a nesting is far too large"
            raise malformed(f"body is not valid JSON: {cause}.") from None
        if not isinstance(self.fields, dict):
            raise malformed("body must be a JSON object.")

    def _skim(self, body: memoryview) -> list[tuple[int, int]]:
        if not body:
            raise malformed("body is empty; it must be a JSON object.")
        depth = self._share.settings.max_json_depth
        try:
            return scanner.skim(body, depth, _LONGEST_REST)
        except scanner.ScanError as error:
            reason = error.args[0]
        if reason == "deep":
            raise malformed(f"body must nest at most {depth} deep (max_json_depth).")
        if reason == "unclosed":
            raise malformed("body is not valid JSON: it ends inside a tensor.")
        raise too_large("body", "it is long outside its tensors' data, or not UTF-8", _LONGEST_REST, "fixed")

    def _span(self, value: Any) -> memoryview:
        """Return the text of a value, whether or not it was cut out."""
        if isinstance(value, _Bulk):
            return value.text
        return memoryview(bytearray(json.dumps(value, default=repr).encode()))

    def described(
        self, parameter: str, tensor: Any, names: tuple[str, ...], default: str = "float32"
    ) -> tuple[dict[str, Any], str]:
        """Return a tensor's fields that are set, and its type, which is `default` if it states none."""
        if not isinstance(tensor, dict):
            needed = "is required:" if tensor is None else "must be"
            raise PoolError(parameter, f"{parameter} {needed} an object with {', '.join(names)}.")
        for name in tensor:
            if name not in names:
                raise PoolError(parameter, f"{parameter} has {shown(name)}; its fields are {', '.join(names)}.")
        dtype = default if tensor.get("dtype") is None else tensor["dtype"]
        if not isinstance(dtype, str) or dtype.lower() not in DTYPES:
            raise PoolError(parameter, f"{parameter}.dtype must be one of {', '.join(DTYPES)}; got {shown(dtype)}.")
        return {name: value for name, value in tensor.items() if value is not None}, dtype.lower()

    def tensor(self, parameter: str, given: Any, default: str = "float32") -> tuple[Array, bool]:
        """Return the array, and whether it came as base64."""
        fields, dtype = self.described(parameter, given, ("shape", "dtype", "data", "b64"), default)
        if ("data" in fields) == ("b64" in fields):
            raise PoolError(parameter, f"{parameter} must have exactly one of data and b64.")
        if "data" in fields:
            return self.numbers(parameter, fields["data"], fields.get("shape"), dtype), False
        shape = files.checked_sizes(fields.get("shape"), parameter, f"{parameter}.shape")
        text = self._span(fields["b64"])
        self._share.take(len(text), parameter)
        try:
            if text[0] != ord('"'):
                raise ValueError
            data = pybase64.b64decode_as_bytearray(text[1 : scanner.unescape(text) - 1], validate=True)
        except ValueError:
            detail = f"{parameter}.b64 must be a string of standard base64, with its padding."
            raise PoolError(parameter, detail) from None
        return files.view(data, shape, DTYPES[dtype], parameter), True

    def beside(self, x: Array, parameter: str, given: Any) -> Array:
        """Return a tensor that goes with the input `x`. By default a gradient has its type, if that is a float's."""
        own = type_name(x.dtype)
        default = {"indices": "int64", "weights": "float64"}.get(parameter, own if is_float(own) else "float32")
        return self.tensor(parameter, given, default)[0]

    def numbers(self, parameter: str, data: Any, shape: Any, dtype: str) -> Array:
        declared = None if shape is None else files.checked_sizes(shape, parameter, f"{parameter}.shape")
        text, kind = self._span(data), DTYPES[dtype]
        count, is_narrow = scanner.most_values(text), dtype.endswith("float16")
        self._share.take(count * (6 if is_narrow else kind.itemsize), parameter)
        values = np.zeros(count, np.float32 if is_narrow else kind)
        bounds = (_OVERFLOWS[dtype], 0, 0) if is_float(dtype) else (0, *RANGES[dtype])
        try:
            found = tuple(scanner.read_values(text, values.view(np.uint8), kind.itemsize, *bounds))
        except scanner.ScanError as error:
            raise PoolError(parameter, f"{parameter}.data {_fault(text, dtype, *error.args)}.") from None
        if declared is not None and found not in (declared, (math.prod(declared),)):
            wanted = f"{math.prod(declared)} values, flat or nested, to fill shape {list(declared)}"
            raise PoolError(parameter, f"{parameter}.data must have {wanted}; got {' x '.join(map(str, found))}.")
        return values[: math.prod(found)].astype(kind, copy=False).reshape(found if declared is None else declared)


def _fault(text: memoryview, dtype: str, reason: str, offset: int, index: int) -> str:
    if reason == "ragged":
        return f"must be flat or evenly nested; it is ragged near element {index}"
    if dtype == "bool":
        return f"must be an array of true, false, 1 or 0 for bool; element {index} is none of these"
    if reason == "syntax":
        return f'must be an array of numbers, "NaN", "Infinity" or "-Infinity"; element {index} is none of these'
    token = _NUMBER.match(bytes(text[offset : offset + 40]))
    allowed = f"{'numbers' if is_float(dtype) else 'integers'} from {RANGES[dtype][0]} to {RANGES[dtype][1]}"
    value = token[0].decode().strip('"') if token else "not"
    return f"must hold {allowed} for {dtype}; element {index} is {value}"
