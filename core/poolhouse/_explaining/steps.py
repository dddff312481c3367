"""The arithmetic of one window, redone a step at a time so that each can be shown."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, assert_never, cast

import numpy as np

from .._checkpoint import checkpoint
from .._frameworks.dialect import UNSCALED
from .._frameworks.rounding import whole
from .._kernels import BLOCK_CELLS, Reduction, accumulator_type
from .._layer.arithmetic import Arithmetic, Kind
from .._layer.layer import Layer
from .._types import RANGES, Array, float32, is_float, rounded_to
from .answers import ExplainedStep, StepName
from .pieces import PIECE, mapped, pieces

_Line = tuple[StepName, str, Any]
"""A step's name, what was done, and the value after it."""

_NAN_RULES = {
    "skipped": "NaN is skipped",
    "propagates": "any NaN gives NaN",
    "kept_if_first": "NaN counts only as the first tap",
}


class WindowValues(NamedTuple):
    values: Array
    """The cells that are read, in row-major order."""
    sides: list[int]
    """How many of them lie on the input, along each spatial axis."""
    divisor: int
    channel: int


def gathered(x: Array, cells: list[Array]) -> Array:
    """Return the values at every combination of these positions, one list for each axis, in row-major order."""
    values = np.zeros([len(one) for one in cells], x.dtype)
    axis = int(np.argmax(values.shape))
    for piece in pieces(values.shape[axis], max(PIECE * values.shape[axis] // max(values.size, 1), 1)):
        values[(*[slice(None)] * axis, piece)] = x[np.ix_(*cells[:axis], cells[axis][piece], *cells[axis + 1 :])]
    return values.ravel()


def raised(x: Any, p: float) -> Any:
    """Return x ** p. A power of 0.5 is taken as a square root, as the two differ on -inf."""
    return np.sqrt(x) if p == 0.5 else np.power(x, p)


def added_in_order(terms: Array) -> Array:
    """Add along the first axis, strictly in order. NumPy's own sum would add in pairs."""
    total = terms[:0]
    for piece in pieces(len(terms), max(PIECE // terms[0].size, 1)):
        total = np.concatenate([total, terms[piece]]).cumsum(0)[-1:]
    return np.asarray(total[0])


def _exact_sum(values: Array) -> int:
    """Return the sum of integers. Their high and low 32 bits are added apart, as 64 bits could overflow."""
    total = 0
    for piece in pieces(values.size):
        wide = values[piece].astype(np.uint64 if values.dtype.kind == "u" else np.int64)
        total += (int((wide >> 32).sum()) << 32) + int((wide & 0xFFFFFFFF).sum(dtype=np.uint64))
    return total


def _chosen(op: str, values: Array) -> Any:
    if op == "median":
        return np.partition(values, (values.size - 1) // 2)[(values.size - 1) // 2]
    if op == "mode":
        distinct, counts = np.unique(values, return_counts=True)
        return distinct[counts.argmax()]
    return getattr(values, op)()


def _exact_steps(arithmetic: Arithmetic, window: WindowValues) -> Iterator[_Line]:
    assert arithmetic.roundings
    rounding, zero = arithmetic.roundings.at(window.channel), (arithmetic.in_quant or UNSCALED).zero_point
    cells = f"of {window.values.size} cells" + (f", each less the zero point {zero}" if zero else "")
    match arithmetic.kind:
        case Kind.EXTREME:
            is_empty = not window.values.size  # Only a max's window may be, and it then gives the lowest value.
            q = int(RANGES[arithmetic.in_type][0] if is_empty else _chosen(arithmetic.op, window.values)) - zero
            yield cast(StepName, arithmetic.op), cells, q
        case Kind.SUM:
            q = _exact_sum(window.values) - zero * window.values.size
            yield "sum", cells, q
        case _:
            assert_never(arithmetic.kind)
    divisor = window.divisor if arithmetic.divides else 1
    if rounding.per_divisor:
        q += rounding.per_divisor * divisor
        yield "zero point", f"add {rounding.per_divisor} * {divisor}: the sum of the stored values", q
    for name, detail, value in rounding.narrate(q, window.sides if math.prod(window.sides) == divisor else [divisor]):
        q = int(value) if name == "round" else q
        yield name, detail, value
    if rounding.post:
        q += rounding.post
        yield "zero point", f"add {rounding.post}", q
    lo, hi = arithmetic.stored_activation()
    if lo > -math.inf:
        q = int(min(max(q, lo), hi))
        yield "activation", f"clamp to [{lo}, {hi}] in stored units", q
    yield from _integer_ending(arithmetic, q)


def _integer_ending(arithmetic: Arithmetic, q: int) -> Iterator[_Line]:
    q = min(max(q, arithmetic.clamp[0]), arithmetic.clamp[1])
    yield "clamp", f"to {list(arithmetic.clamp)}", q
    if arithmetic.out_quant and is_float(arithmetic.out_type):
        scale, zero = arithmetic.out_quant
        yield "dequantize", f"({q} - {zero}) * {scale:.9g}", float32(float32(q - zero) * scale)


def _extreme(arithmetic: Arithmetic, values: Array) -> _Line:
    sign, lost = 1 if arithmetic.op == "max" else -1, np.isnan(values)
    is_ranked = arithmetic.op in ("mode", "median")
    best = float(_chosen(arithmetic.op, values) if is_ranked else sign * (sign * values[~lost]).max(initial=-np.inf))
    if lost.any() and (arithmetic.nan == "propagates" or (arithmetic.nan == "kept_if_first" and lost[0])):
        best = math.nan
    rule = f"; {_NAN_RULES[arithmetic.nan]}" if lost.any() else ""
    return cast(StepName, arithmetic.op), f"of {values.size} cells{rule}", best


def _sums_of_blocks(terms: Array, dtype: str) -> Array:
    """Add each block as `_kernels/summing/order.hpp` does: a group's rows, then its columns, and then the groups."""
    blocks = np.zeros((-(-terms.size // BLOCK_CELLS), 8, 8, 8), dtype)
    blocks.reshape(-1)[: terms.size] = terms.ravel()
    sums = blocks.transpose(2, 3, 1, 0)
    for _ in range(3):
        checkpoint()
        while len(sums) > 1:
            sums = sums[::2] + sums[1::2]
        sums = sums[0]
    return sums


def _summed(layer: Layer, window: WindowValues, values: Array) -> Iterator[_Line]:
    arithmetic, power = layer.arithmetic, layer.arithmetic.power
    dtype = "float32" if accumulator_type(Reduction.of(layer)) == "float32" else "float64"
    what = f"of {values.size} cells"
    if power:
        values = mapped(lambda x: raised(np.abs(x) if power.magnitude else x, power.p), values, "float64")
        what = f"of {'abs(x)' if power.magnitude else 'x'} ** {power.p:g} over {values.size} cells"
    terms = mapped(np.asarray, values, dtype)
    how = f"{'in row-major order' if arithmetic.row_major else 'by columns'}, in {dtype}"
    if Reduction.of(layer).interleaves:
        own = "float64" if arithmetic.in_type == "float64" else "float32"
        terms, how = _sums_of_blocks(terms, own).astype(dtype), f"as a tree of pairs, in {own}"
        how += f", in blocks of {BLOCK_CELLS} whose sums are added in {dtype}" * (len(terms) > 1)
    elif terms.size and not arithmetic.row_major:
        terms = added_in_order(terms.reshape(-1, window.sides[-1]))
    y = float(added_in_order(terms)) if terms.size else 0.0
    if arithmetic.gathers and not is_float(arithmetic.in_type):
        y, how = float(_exact_sum(window.values)), f"exactly, and then as {dtype}"
    yield "sum", f"{what}, {how}", y
    if arithmetic.divides:
        y = rounded_to(y / rounded_to(window.divisor, dtype), dtype)
        yield "divide", f"by {window.divisor}", y
    if power and power.gain != 1:
        y = rounded_to(y * power.gain, dtype)
        yield "scale", f"by the window's {power.gain} cells", y
    if power and power.p != 1:
        root = float(raised(np.float64(y), 1 / power.p))
        yield "root", f"to the power 1 / {power.p:g}", rounded_to(root, dtype)


def _real_steps(layer: Layer, window: WindowValues) -> Iterator[_Line]:
    arithmetic, values = layer.arithmetic, window.values
    if arithmetic.in_quant:
        scale, zero = arithmetic.in_quant
        values = mapped(lambda q: q.astype(np.longdouble) - zero, values, "float32") * np.float32(scale)
        yield "dequantize", f"(x - {zero}) * {scale:.9g} for each cell, in float32", None
    values = mapped(np.asarray, values, "float64")
    match arithmetic.kind:
        case Kind.EXTREME:
            steps = [_extreme(arithmetic, values)]
        case Kind.SUM:
            steps = list(_summed(layer, window, values))
        case _:
            assert_never(arithmetic.kind)
    yield from steps
    y = rounded_to(steps[-1][2], arithmetic.pooled_type)
    if y != steps[-1][2] and not math.isnan(y):
        yield "round", f"to {arithmetic.pooled_type}", y
    clamps: list[tuple[StepName, tuple[float, float], bool]] = [
        ("clamp", arithmetic.finite, math.isinf(y)),
        ("activation", arithmetic.activation, True),
        ("clamp", arithmetic.clamp, not arithmetic.integer_result),
    ]
    for name, (lo, hi), matters in clamps:
        if matters and (lo, hi) != (-math.inf, math.inf):
            y = float(np.clip(y, lo, hi))
            yield name, f"to [{lo:.9g}, {hi:.9g}]", y
    if arithmetic.integer_result:
        yield from _quantized(arithmetic, y)


def _quantized(arithmetic: Arithmetic, y: float) -> Iterator[_Line]:
    scale, zero = arithmetic.out_quant or UNSCALED
    if arithmetic.to_integer == "half_up":
        y = float32(float32(y) * float32(1 / scale))
        yield "scale", f"by 1 / {scale:.9g}, in float32", y
        q, way = whole(np.floor(float32(y + 0.5))), "half up"
    elif arithmetic.to_integer == "real":
        q, way = whole(y), "toward zero"
    else:
        if arithmetic.out_quant:
            y = float32(float32(y) / scale)
            yield "scale", f"divide by {scale:.9g}, in float32", y
        if arithmetic.early_zero:
            y, zero = float32(y + arithmetic.early_zero), zero - arithmetic.early_zero
            yield "zero point", f"add {arithmetic.early_zero}, in float32", y
        q, way = whole(np.rint(y)), "half to even"
    yield "round", way, q
    if zero:
        yield "zero point", f"add {zero}", q + zero
    yield from _integer_ending(arithmetic, q + zero)


@np.errstate(all="ignore")
def narrate(layer: Layer, window: WindowValues) -> list[ExplainedStep]:
    """Return the steps from the window's values to its result."""
    lines = _exact_steps(layer.arithmetic, window) if layer.arithmetic.roundings else _real_steps(layer, window)
    return [{"step": name, "detail": detail, "value": value} for name, detail, value in lines]
