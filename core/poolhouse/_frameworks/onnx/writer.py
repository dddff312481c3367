"""How a layer is written in ONNX."""

import math
from dataclasses import replace
from typing import Any

from ..actions import Pool
from ..target import Target, first_limit
from ..writing import Action, Ends, Operator, Renumbering, Translation, keywords, literal, window_of
from .departures import departure, fused_departure

_TYPE_CODES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "float16": 10, "float64": 11,
    "bfloat16": 16,
}  # fmt: skip

_HEAD = """\
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

nodes, constants = [], []


def add(operator, source, results, *values, **attributes):
    names = [f"{results[0]}_{at}" for at in range(len(values))]
    constants.extend(numpy_helper.from_array(value, name) for value, name in zip(values, names))
    nodes.append(helper.make_node(operator, [source, *names], results, **attributes))


"""
_ADD_TAPS = """\
def add_taps(source, results, window, strides, dilations):
    axes, last = np.arange(len(window)) + 2, (np.array(window) - 1) * dilations
    total = None
    for at, tap in enumerate(np.ndindex(*window)):
        part, starts = f"{results[0]}_tap{at}", np.array(tap) * dilations
        add("Slice", source, [part], starts, np.where(starts < last, starts - last, 2**62), axes, np.array(strides))
        if total:
            nodes.append(helper.make_node("Add", [total, part], [f"{part}_sum"]))
        total = f"{part}_sum" if total else part
    add("Identity", total, results)


"""
_RENUMBER = """\
def renumber(source, result, digits):
    total = None
    for at, (step, size, cells, weight) in enumerate(digits):
        name = f"{result}_digit{at}"
        add("Div", source, [f"{name}a"], np.array(step))
        add("Mod", f"{name}a", [f"{name}b"], np.array(size or 2**53))
        if cells:
            constants.append(numpy_helper.from_array(np.array(cells), f"{name}_cells"))
            nodes.append(helper.make_node("Gather", [f"{name}_cells", f"{name}b"], [f"{name}c"]))
        add("Mul", f"{name}c" if cells else f"{name}b", [name], np.array(weight))
        if total:
            nodes.append(helper.make_node("Add", [total, name], [f"{name}_sum"]))
        total = f"{name}_sum" if total else name
    add("Identity", total, [result])


"""
_TAIL = """\
graph = helper.make_graph(nodes, "pool", inputs, outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
session = onnxruntime.InferenceSession(model.SerializeToString())


def pool(x):
"""


def _lacks(pool: Pool) -> str | None:
    is_global = set(pool.output_size) == {1} and pool.op != "lp"  # onnxruntime lacks opset 22's GlobalLpPool
    is_wide = any(max(pair) >= size for pair, size in zip(pool.pads, pool.ksize, strict=False))
    limits = {
        "channel windows": pool.channel_window > 1,
        "this divisor": pool.divisor,
        "a fractional p": not float(pool.p).is_integer(),
        "adaptive windows": pool.output_size
        and (not is_global or pool.indices or (pool.quantization and pool.op == "max")),
        "dilation in a fused average": pool.quantization and pool.op == "avg" and pool.dilated,
        # onnxruntime's SAME is not the specification's in these cases.
        "this padding": is_wide or (pool.padding.startswith("SAME") and (pool.dilated or pool.skips)),
    }
    return first_limit(limits)


def _pool(pool: Pool) -> tuple[str, dict[str, Any]]:
    name = {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[pool.op]
    attributes: dict[str, Any] = {"p": int(pool.p)} if pool.op == "lp" else {}
    if pool.output_size:
        return f"Global{name}", attributes
    attributes |= {"kernel_shape": pool.ksize, "strides": pool.strides}
    attributes |= {"dilations": pool.dilations} if pool.dilated else {}
    attributes |= {"pads": [pair[side] for side in (0, 1) for pair in pool.pads]} if pool.pads else {}
    if pool.padding.startswith("SAME"):
        attributes["auto_pad"] = "SAME_UPPER" if pool.padding == "SAME" else pool.padding
    attributes |= {"ceil_mode": 1} if pool.ceil_mode else {}
    return name, attributes | ({"count_include_pad": 1} if pool.counts_padding and pool.op == "avg" else {})


def _digits(renumbering: Renumbering) -> str:
    assert not renumbering.places  # its own indices tell every coordinate
    return repr([tuple(digit) for digit in renumbering.digits])


def _operator(action: Action, in_type: str) -> Operator:
    """The code is what follows the names in a call of `add`."""
    value, dtype = action.value, action.dtype
    attributes: dict[str, Any] = {}
    inputs: dict[str, tuple[Any, str]] = {}
    match action.kind:
        case "pool":
            name, attributes = _pool(value)
        case "transpose":
            name, attributes = "Transpose", {"perm": value}
        case "cast":
            name, attributes = "Cast", {"to": _TYPE_CODES[value]}
        case "pad":
            pads = [pair[side] for side in (0, 1) for pair in [[0, 0], [0, 0], *value[0]]]
            name, inputs = "Pad", {"pads": (pads, "int64"), "constant_value": (value[1], dtype)}
        case "gather":
            name, attributes, inputs = "Gather", {"axis": value[0]}, {"indices": (value[1], "int64")}
        case "total":
            name, inputs = "ReduceSum", {"axes": (value, "int64")}
        case "add_taps":
            window = window_of(value)
            return Operator("Slice, Add", window, f", {keywords(window)}", 2 * math.prod(value.ksize))
        case "renumber":
            number = sum(4 + bool(digit.cells) for digit in value.digits)
            return Operator("Div, Mod, Mul, Add", value.attributes, _digits(value), number)
        case "expand" | "squeeze":
            name, inputs = "Unsqueeze" if action.kind == "expand" else "Squeeze", {"axes": ([value], "int64")}
        case "multiply" | "power" | "add" | "divide":
            name, inputs = action.kind[:3].title(), {"B": (value, dtype)}
        case "clip":
            name, inputs = "Clip", {"min": (value[0], dtype), "max": (value[1], dtype)}
        case "dequantize" | "quantize":
            name = f"{action.kind.title()}Linear"
            stored = dtype if action.kind == "quantize" else in_type
            inputs = {"scale": (value.scale, "float32"), "zero_point": (value.zero_point, stored)}
        case _:
            name = {"negate": "Neg", "abs": "Abs", "round": "Round", "floor": "Floor"}[action.kind]
    arguments = [f'np.array({literal(constant)}, "{kind}")' for constant, kind in inputs.values()]
    code = "".join(f", {argument}" for argument in [*arguments, keywords(attributes)] if argument)
    return Operator(name, attributes | {key: constant for key, (constant, _) in inputs.items()}, code)


def _as_nodes(actions: list[Action]) -> list[Action]:
    """An integer average is three nodes, of which a default session makes one."""
    nodes = []
    for action, following in zip(actions, [*actions[1:], None], strict=True):
        value = action.value
        if action.kind == "pool" and value.op == "avg" and value.quantization:
            nodes.append(Action("dequantize", value.quantization, "float32"))
            nodes.append(Action("pool", replace(value, quantization=None), "float32"))
            nodes.append(Action("quantize", value.output_quantization, action.dtype))
        elif (
            action.kind == "pad"
            and following
            and following.kind == "pool"
            and value[1] == 0
            and "float" in action.dtype
        ):
            # The optimizer folds a pad of 0.0 into the operator, even one that is too wide for it.
            is_wide = any(max(pair) >= size for pair, size in zip(value[0], following.value.ksize, strict=True))
            nodes.append(action._replace(value=(value[0], -0.0 if is_wide else 0.0, value[2])))
        else:
            nodes.append(action)
    return nodes


def _write(actions: list[Action], ends: Ends) -> Translation:
    actions, dtype = _as_nodes(actions), ends.dtype
    operators = [_operator(action, dtype) for action in actions]
    lines, names = [], ["x"]  # the latest values and, once there are any, the latest indices
    for at, (action, operator) in enumerate(zip(actions, operators, strict=True)):
        made = [f"t{at}", f"indices{at}"] if action.makes_indices else [f"t{at}"]
        if action.kind == "renumber":
            made = [names[0], f"indices{at}"]
            lines.append(f'renumber("{names[1]}", "{made[1]}", {operator.code})')
        elif action.kind == "add_taps":
            lines.append(f'add_taps("{names[0]}", {made}{operator.code})')
        else:
            lines.append(f'add("{operator.name}", "{names[0]}", {made}{operator.code})')
        if len(names) > 1 and action.moves_indices:
            made.append(f"indices{at}")
            lines.append(f'add("{operator.name}", "{names[1]}", {made[1:]}{operator.code})')
        names[: len(made)] = made
    lines.append(f'inputs = [helper.make_tensor_value_info("x", {_TYPE_CODES[dtype]}, None)]')
    lines.append(f"outputs = [helper.make_empty_tensor_value_info(name) for name in {names}]")
    run = 'session.run(None, {"x": x})'
    result = f"tuple({run})" if len(names) > 1 else f"{run}[0]"
    kinds = {action.kind for action in actions}
    head = _HEAD + _ADD_TAPS * ("add_taps" in kinds) + _RENUMBER * ("renumber" in kinds)
    return operators, head + "".join(f"{line}\n" for line in lines) + _TAIL + f"    return {result}\n"


_FUSED = Target(
    _lacks,
    _write,
    channels_first=True,
    foreign_types=("bfloat16",),
    integer_maxima=("int8", "uint8"),
    integer_averages=("int8", "uint8"),
    averages_plain_integers=False,
    requantizes=lambda given, wanted: True,
    departs=fused_departure,
    fuses_quantization=True,
)

TARGETS = {"unfused": _FUSED._replace(also_runs_as=("onnx/fused",), departs=departure), "fused": _FUSED}
