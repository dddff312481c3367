"""PT2E quantization: a layer of floats between a dequantize node and a quantize node.

Such a graph does not run PyTorch's quantized kernels, which the dialect `pytorch` follows. It dequantizes, pools floats
and rounds halves to even, as the dialect `onnx` does. Only the last bit of a float may differ from that dialect.
"""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from ...._types import RANGES, float32
from ...activations import CLAMP_NAMES
from ...findings import PER_AXIS, FoundLayer, Unmodelled
from ...flow import UNBOUNDED, Bounds, FlowNode, Role, Route, dequantizations, quantizations
from .calls import Call, number

_EXACT_DIGITS = 1 << 17
"""With a scale whose odd part is below this, float32 may hold the sum of a window exactly."""
_FLOATS = (
    "The graph pools dequantized floats and rounds halves to even, so these params are in the dialect onnx."
    " A backend that the model is lowered to may round otherwise."
)
_OWN_ORDER = "PyTorch adds and scales its floats in an order of its own, so a near half can be one step off."
_RECIPROCAL = "PyTorch multiplies by the reciprocal of the output's scale, which can move a near half by a step"


class _Stored(NamedTuple):
    """How a tensor is quantized. Its integers run from `low` to `high`, which may be less than its type holds."""

    dtype: str
    scale: float
    zero_point: int
    low: float
    high: float

    def step(self, real: float) -> float:
        """Return the integer that a real value becomes."""
        with np.errstate(all="ignore"):
            steps = float(np.rint(np.float32(real) * np.float32(1 / self.scale)))
        return min(max(steps + self.zero_point, self.low), self.high)


def _stored(node: FlowNode) -> _Stored:
    call: Call = node.raw
    is_output = node.role is Role.QUANTIZES
    side = "output" if is_output else "input"
    integers, floats = (call.results[0], call.inputs[0])[:: 1 if is_output else -1]
    if not call.operator.endswith("_per_tensor"):
        raise Unmodelled(PER_AXIS.format(side=side))
    scale, zero, low, high = (
        number(call.arguments.get(one)) for one in ("scale", "zero_point", "quant_min", "quant_max")
    )
    if scale is None or zero is None or low is None or high is None:
        raise Unmodelled(f"Its {side}'s scale and zero point are not constants that can be read.")
    if (dtype := str(integers.described.dtype)) not in ("int8", "uint8", "int16", "uint16"):
        raise Unmodelled(f"Its {side} is quantized to {dtype}, and only 8 and 16 bits are read.")
    if floats.described.dtype != "float32":
        raise Unmodelled(f"Its {side} is {floats.described.dtype} as floats, and pool dequantizes to float32.")
    is_in_range = RANGES[dtype][0] <= low <= high <= RANGES[dtype][1]
    if not (1e-30 < scale < 1e30 and zero.is_integer() and is_in_range):
        raise Unmodelled(f"Its {side}'s scale, zero point or range is not valid.")
    return _Stored(dtype, scale, int(zero), low, high)


def real_range(node: FlowNode) -> Bounds:
    """Return the real values that the integers of a quantize or dequantize node can stand for."""
    with contextlib.suppress(Unmodelled):
        stored = _stored(node)
        low, high = (stored.low, stored.high) if node.role is Role.QUANTIZES else RANGES[stored.dtype]
        return (low - stored.zero_point) * stored.scale, (high - stored.zero_point) * stored.scale
    return UNBOUNDED


def _clamps(route: Route) -> list[Bounds]:
    return [node.raw.clamp() for node in route if node.role is Role.CLAMPS]


def _source(routes: list[Route]) -> _Stored | None:
    """Return how a layer's input is quantized, if that is in one way and no clamp puts a value between two steps."""
    first, *others = (_stored(route[-1]) for route in routes)
    ends = {end for route in routes for bounds in _clamps(route) for end in bounds}
    return first if all(one == first for one in others) and ends <= {0, *UNBOUNDED} else None


def _result(routes: list[Route]) -> tuple[_Stored, Bounds]:
    """Return how a layer's output is quantized, and the real range to which it is clamped first."""
    kinds = set()
    for route in routes:
        low, high = UNBOUNDED
        for bounds in _clamps(route):
            low, high = (min(max(end, bounds[0]), bounds[1]) for end in (low, high))
        kinds.add((_stored(route[-1]), (low, high)))
    if len(kinds) > 1:
        raise Unmodelled("Its output is quantized in several ways, and pool gives one.")
    return kinds.pop()


def _clamping(result: _Stored, bounds: Bounds, reach: Bounds) -> dict[str, Any]:
    """Return the parameters that clamp as the graph does. `reach` has the integers that could result without them."""
    low, high = map(result.step, bounds)
    if low <= reach[0] and high >= reach[1]:
        return {}
    if bounds in CLAMP_NAMES and result.low <= reach[0] and result.high >= reach[1]:
        return {"activation": CLAMP_NAMES[bounds]}
    return {"output_min": int(low), "output_max": int(high)}


def _pool_floats(layer: FoundLayer, source: _Stored, result: _Stored) -> None:
    """Move a layer that rounds to the dialect whose arithmetic it has, and say where it may still differ from that."""
    params = layer.params
    if params["op"] == "lp" or params.get("return_indices"):
        raise Unmodelled("It has PyTorch's formula or indices between float quantizations, as no one dialect does.")
    params["dialect"] = "onnx"
    if "ksize" in params:
        params.setdefault("strides", params["ksize"])
        params |= {"count_include_pad": params.get("count_include_pad", True)} if params["op"] == "avg" else {}
    layer.adds_in_own_order = True
    layer.notes += [_FLOATS, _OWN_ORDER]
    # Where sums are exact, no order of adding can show, but the reciprocal still can.
    may_be_exact = source.scale != result.scale or float32(source.scale).as_integer_ratio()[0] < _EXACT_DIGITS
    if may_be_exact and math.frexp(result.scale)[0] != 0.5:
        layer.inexact_because, layer.bound = _RECIPROCAL, 1


def surround(layer: FoundLayer) -> None:
    """Take the dequantize and quantize nodes around a layer into it, if it has both."""
    handle, op = layer.handle, layer.params["op"]
    before, after = dequantizations(handle.graph, handle.input), quantizations(handle.graph, handle.output)
    source = _source(before) if before and after else None
    if not source:
        if before and after and op not in ("max", "min"):  # an extreme of floats has no last bits to differ in
            raise Unmodelled("Its output is quantized, and its input is dequantized values that are not of one scale.")
        if before or after:
            layer.notes.append(f"It pools floats, and its {'input is de' if before else 'output is '}quantized.")
        return
    result, bounds = _result(after)
    is_requantized = source[:3] != result[:3]
    if is_requantized or op not in ("max", "min"):
        _pool_floats(layer, source, result)
    keeps_range = not is_requantized and op != "sum" and "divisor_override" not in layer.params
    reach = min(source.low, source.zero_point), max(source.high, source.zero_point)
    layer.params |= _clamping(result, bounds, reach if keeps_range else RANGES[result.dtype])
    for side, stored in (("input", source), ("output", result)):
        layer.params |= {f"{side}_scale": float32(stored.scale), f"{side}_zero_point": stored.zero_point}
    layer.params |= {"output_dtype": result.dtype} if result.dtype != source.dtype else {}
    layer.dtype = source.dtype
    if len(before[0]) == 1:
        handle.input = before[0][0].raw.inputs[0]
    else:
        layer.notes.append(f"The file has its input as floats, which are quantized beyond {before[0][0].operator}.")
    if mover := next((node for node in after[0][:-1] if node.role is not Role.CLAMPS), None):
        layer.notes.append(f"The file has its output as floats, which are quantized beyond {mover.operator}.")
    else:
        handle.output = after[0][-1].results[0]
