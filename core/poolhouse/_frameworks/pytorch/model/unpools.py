"""The unpools of a .pt2 file: `max_unpool`, or the scatter that it is decomposed into."""

import math
import re
from typing import Any

import numpy as np

from ...findings import Handle, Unmodelled
from ...flow import Role
from ...scattering import (
    NOT_AN_UNPOOL,
    NOT_ZEROS,
    Arithmetic,
    Combined,
    Counted,
    FoundUnpool,
    Making,
    Reshaped,
    Table,
    adds_plane_offsets,
    before_reshapes,
    open_size,
)
from .calls import Call, Symbol, Tensor, number
from .graph import TorchGraph
from .roles import COPIES, aten

UNPOOLS = {"aten.max_unpool2d": 2, "aten.max_unpool3d": 3}
"""For each operator, the number of its spatial axes."""
SCATTERS = aten("index_put _unsafe_index_put scatter scatter_add put")
_KEEP_ORDER = aten(
    "view view_as _unsafe_view reshape reshape_as flatten unflatten squeeze unsqueeze"
    " view_copy squeeze_copy unsqueeze_copy"
)
_ARITHMETIC: dict[str, Arithmetic] = {"aten.add": "+", "aten.sub": "-", "aten.mul": "*", "aten.remainder": "%"}
_ZEROS, _FILLS = aten("zeros zeros_like new_zeros"), aten("full full_like new_full")
_LONGEST_EXPRESSION = 4096


def _factors(expression: str) -> list[str]:
    """Return the factors of a size, which is in SymPy's own notation, as in `Mul(Integer(3), Symbol('s0'))`."""
    if not expression.startswith("Mul(") or len(expression) > _LONGEST_EXPRESSION:
        return [expression]
    factors, depth = [""], 0
    for letter in expression[4:-1]:
        depth += (letter == "(") - (letter == ")")
        if letter == "," and not depth:
            factors.append("")
        else:
            factors[-1] += letter
    return [factor.strip() for factor in factors]


def _size(expression: str) -> int:
    factors = ((re.fullmatch(r"Integer\((\d{1,18})\)", one), one) for one in _factors(expression))
    return math.prod(int(whole[1]) if whole else open_size(factor) for whole, factor in factors)


def _integer(value: Any) -> int | None:
    if isinstance(value, Symbol) and value.expression:
        return _size(value.expression)
    return value if type(value) is int else None


def _operand(value: Any) -> Tensor | Table | None:
    if isinstance(value, Tensor):
        return value
    return None if (whole := _integer(value)) is None else Table(np.array(whole, object), [])


class TorchIntegers:
    """The `Integers` of any graph, as a tensor knows its own maker and sizes."""

    def sizes(self, tensor: Tensor) -> list[int]:
        axes = enumerate(zip(tensor.described.shape or [], tensor.symbols, strict=True))
        return [
            (_integer(symbol) or open_size(f"{at} of {id(tensor)}")) if size is None else size
            for at, (size, symbol) in axes
        ]

    def making(self, tensor: Tensor) -> Making | None:
        if not tensor.maker:
            return None
        call: Call = tensor.maker.raw
        given, shape = call.arguments, self.sizes(tensor)
        types = {one.described.dtype for one in (tensor, *call.inputs[:1])}
        is_wide = types <= {"int32", "int64"}
        is_copy = call.operator in COPIES and (tensor.maker.role is Role.MOVES or is_wide)
        if call.inputs and (is_copy or (call.operator in _KEEP_ORDER and len(types) == 1)):
            return Reshaped(call.inputs[0], lambda _: shape)
        if not is_wide:
            return None
        if call.operator in _ARITHMETIC and given.get("alpha", 1) == 1:
            first, second = _operand(given.get("self")), _operand(given.get("other"))
            return Combined(_ARITHMETIC[call.operator], first, second) if first and second else None
        if call.operator == "aten.arange" and len(shape) == 1:
            start, step = _integer(given.get("start", 0)), _integer(given.get("step", 1))
            return None if start is None or step is None else Counted(start, step, shape[0])
        return None


INTEGERS = TorchIntegers()


def _is_zeros(tensor: Tensor) -> bool:
    maker = before_reshapes(INTEGERS, tensor)[-1].maker
    if maker and maker.operator in _FILLS:
        return number(maker.raw.arguments.get("fill_value")) == 0
    return maker is not None and maker.operator in _ZEROS


def _scatter(graph: TorchGraph, call: Call) -> FoundUnpool:
    if len(call.inputs) != 3 or call.operator == "aten.scatter_add":
        raise Unmodelled(NOT_AN_UNPOOL)
    (zeros, indices, values), given, shape = call.inputs, call.arguments, INTEGERS.sizes(call.results[0])
    if not _is_zeros(zeros):
        raise Unmodelled(NOT_ZEROS)
    is_by_rows = call.operator == "aten.scatter"
    is_along_last = given.get("dim") in (-1, len(shape) - 1) if is_by_rows else len(shape) == 1
    if not shape or not is_along_last or given.get("accumulate") or "reduce" in given:
        raise Unmodelled(NOT_AN_UNPOOL)
    handle = Handle(graph, values, call.results[0])
    return FoundUnpool(
        "pytorch", handle, indices, INTEGERS, shape, len(shape) - 1, is_scatter=True, keeps_last=is_by_rows
    )


def may_unpool(call: Call, indices: set[Tensor]) -> bool:
    """Return whether a node is to be reported as an unpool. `indices` are computed from those of a max."""
    if call.operator in SCATTERS:
        return any(one in indices or adds_plane_offsets(INTEGERS, one) for one in call.inputs[1:5])
    return call.operator in UNPOOLS


def unpool(graph: TorchGraph, call: Call) -> FoundUnpool:
    if len(call.inputs) < 2 or not call.results:
        raise Unmodelled("It lacks an input or its output.")
    if call.operator in SCATTERS:
        return _scatter(graph, call)
    shape, handle = INTEGERS.sizes(call.results[0]), Handle(graph, call.inputs[0], call.results[0])
    return FoundUnpool("pytorch", handle, call.inputs[1], INTEGERS, shape, max(len(shape) - UNPOOLS[call.operator], 0))
