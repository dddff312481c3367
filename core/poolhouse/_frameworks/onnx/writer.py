"""How a layer is written in ONNX."""

from typing import Any

from ..writing import Action, Operator, Pool, Target, Translation, keywords, literal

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
_TAIL = """\
graph = helper.make_graph(nodes, "pool", inputs, outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)

options = onnxruntime.SessionOptions()  # the optimizer's fused operators round differently
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(model.SerializeToString(), options)


def pool(x):
"""


def _accepts(pool: Pool) -> bool:
    if pool.divisor or pool.channel_window > 1 or (pool.op == "lp" and not pool.p.is_integer()):
        return False
    if pool.output_size:
        is_global = set(pool.output_size) == {1} and pool.op != "lp"  # onnxruntime lacks opset 22's GlobalLpPool
        return is_global and not pool.indices and not pool.quantization
    if pool.padding.startswith("SAME"):  # onnxruntime's SAME is not the specification's in these cases
        return not pool.dilated and all(stride <= size for stride, size in zip(pool.strides, pool.ksize, strict=True))
    return all(max(pair) < size for pair, size in zip(pool.pads, pool.ksize, strict=False))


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
        case "expand" | "squeeze":
            name, inputs = "Unsqueeze" if action.kind == "expand" else "Squeeze", {"axes": ([value], "int64")}
        case "multiply" | "power":
            name, inputs = "Mul" if action.kind == "multiply" else "Pow", {"B": (value, dtype)}
        case "clip":
            name, inputs = "Clip", {"min": (value[0], dtype), "max": (value[1], dtype)}
        case "dequantize" | "quantize":
            name = f"{action.kind.title()}Linear"
            stored = dtype if action.kind == "quantize" else in_type
            inputs = {"scale": (value.scale, "float32"), "zero_point": (value.zero_point, stored)}
        case _:
            name = {"negate": "Neg", "abs": "Abs", "round": "Round"}[action.kind]
    arguments = [f'np.array({literal(constant)}, "{kind}")' for constant, kind in inputs.values()]
    code = "".join(f", {argument}" for argument in [*arguments, keywords(attributes)] if argument)
    return Operator(name, attributes | {key: constant for key, (constant, _) in inputs.items()}, code)


def _write(actions: list[Action], dtype: str) -> Translation:
    operators = [_operator(action, dtype) for action in actions]
    lines, names = [], ["x"]  # the latest values and, once there are any, the latest indices
    for at, (action, operator) in enumerate(zip(actions, operators, strict=True)):
        made = [f"t{at}", f"indices{at}"] if action.makes_indices else [f"t{at}"]
        lines.append(f'add("{operator.name}", "{names[0]}", {made}{operator.code})')
        if len(names) > 1 and action.moves_indices:
            made.append(f"indices{at}")
            lines.append(f'add("{operator.name}", "{names[1]}", {made[1:]}{operator.code})')
        names[: len(made)] = made
    lines.append(f'inputs = [helper.make_tensor_value_info("x", {_TYPE_CODES[dtype]}, None)]')
    lines.append(f"outputs = [helper.make_empty_tensor_value_info(name) for name in {names}]")
    run = 'session.run(None, {"x": x})'
    result = f"tuple({run})" if len(names) > 1 else f"{run}[0]"
    return operators, _HEAD + "".join(f"{line}\n" for line in lines) + _TAIL + f"    return {result}\n"


TARGET = Target(
    _accepts,
    _write,
    lacks="uneven adaptive windows, channel windows, and indices with a whole window of padding",
    channels_first=True,
    has_bfloat16=False,
    integer_maxima=("int8", "uint8"),
)


TARGETS = {"unfused": TARGET, "fused": TARGET}
