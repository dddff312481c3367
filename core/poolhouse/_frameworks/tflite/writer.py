"""How a layer is written in TFLite.

A snippet writes the flatbuffer of builtin operators itself, as the converter would choose its own scales.
"""

import math
from functools import partial
from typing import Any

from ..actions import Pool
from ..dialect import Quantization
from ..target import Target, first_limit
from ..writing import Action, Ends, Operator, Translation, keywords, literal, window_of
from .departures import departure

_HEAD = """\
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


def table(kind, **fields):
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


def pool(x):
    tensors, buffers, operators, codes, feeds = [], [table("Buffer")], [], [], {0: x}

    def tensor(dtype, shape=(), quantization=None, value=None):
        tensors.append(table("Tensor", shape=list(shape), type=getattr(schema.TensorType, dtype.upper())))
        if quantization:
            scale, zero_point = quantization
            tensors[-1].quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])
        if value is not None:
            tensors[-1].shape, tensors[-1].buffer = list(np.shape(value)), len(buffers)
            buffers.append(table("Buffer", data=np.array(value, dtype).ravel().view(np.uint8)))
        return len(tensors) - 1

    def add(name, inputs, result, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        operators.append(table("Operator", opcodeIndex=len(codes), inputs=inputs, outputs=[result]))
        codes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        if options:
            operators[-1].builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operators[-1].builtinOptions = table(options, **fields)
        return result

"""
_ADD_TAPS = """\
    def add_taps(source, window, strides, dilations):
        last, total = (np.array(window) - 1) * dilations, None
        for tap in np.ndindex(*window):
            begin = np.array(tap) * dilations
            limits = [0, *begin, 0], [0, *(begin - last), 0], [1, *strides, 1]
            to_the_end = sum(1 << axis for axis, end in enumerate(limits[1]) if end == 0)
            inputs = [source, *(tensor("int32", value=value) for value in limits)]
            part = add("STRIDED_SLICE", inputs, tensor("float32"), "StridedSliceOptions", endMask=to_the_end)
            total = part if total is None else add("ADD", [total, part], tensor("float32"), "AddOptions")
        return total

"""
_FED = """\
    def fed(value):  # with its axes as an input, and not kept, a default interpreter runs the reference MEAN
        made = tensor("int32", shape=[len(value)])
        feeds[made] = np.array(value, "int32")
        return made

"""
_TAIL = """\
    graph = table("SubGraph", tensors=tensors, operators=operators, inputs=list(feeds), outputs=[y])
    builder = flatbuffers.Builder()
    model = table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    for at, value in feeds.items():
        interpreter.set_tensor(at, value)
    interpreter.invoke()
    return interpreter.get_tensor(y)
"""


_REDUCER = '"ReducerOptions"', "keepDims=True"


def _lacks(pool: Pool) -> str | None:
    limits = {
        "indices": pool.indices,
        "channel windows": pool.channel_window > 1,
        "dilation": pool.dilated,
        "adaptive windows": pool.output_size,
        "this divisor": pool.counts_padding or pool.divisor,
        "this padding": pool.ceil_mode or pool.padding not in ("VALID", "SAME"),
        "any p but 2": pool.p != 2,
    }
    return first_limit(limits)


def _mean_lacks(pool: Pool) -> str | None:
    is_global_average = pool.op == "avg" and set(pool.output_size) == {1} and not pool.divisor
    return None if is_global_average else "all but global averages"


def _add(name: str, inputs: list[str], tensor: str, *options: str) -> str:
    """A call of the snippet's `add`. `tensor` has the arguments that describe the result."""
    arguments = [f'"{name}"', f"[{', '.join(inputs)}]", f"tensor({tensor})", *options]
    return f"add({', '.join(arguments)})"


def _constant(value: Any, tensor: str = '"int32"') -> str:
    return f"tensor({tensor}, value={literal(value)})"


def _pool(pool: Pool, tensor: str) -> Operator:
    (height, width), (down, across) = pool.ksize, pool.strides
    name = {"max": "MAX_POOL_2D", "avg": "AVERAGE_POOL_2D", "lp": "L2_POOL_2D"}[pool.op]
    attributes = {"filter_height": height, "filter_width": width, "stride_h": down, "stride_w": across}
    options = (
        f'"Pool2DOptions", filterHeight={height}, filterWidth={width}, strideH={down}, strideW={across},\n'
        f"            padding=schema.Padding.{pool.padding},"
        f" fusedActivationFunction=schema.ActivationFunctionType.{pool.activation}"
    )
    modes = {"padding": pool.padding, "fused_activation_function": pool.activation}
    return Operator(name, attributes | modes, _add(name, ["y"], tensor, options))


def _operator(action: Action, tensor: str) -> Operator:
    def call(name: str, attributes: dict[str, Any], constants: list[str], *options: str) -> Operator:
        return Operator(name, attributes, _add(name, ["y", *constants], tensor, *options))

    value = action.value
    match action.kind:
        case "pool" if value.output_size:
            return call("MEAN", {"axis": [1, 2], "keep_dims": True}, [_constant([1, 2])], *_REDUCER)
        case "total":
            return call("SUM", {"axis": value, "keep_dims": True}, [_constant(value)], *_REDUCER)
        case "gather":
            axis, cells = value
            return call(
                "GATHER", {"axis": axis, "indices": cells}, [_constant(cells)], '"GatherOptions"', f"axis={axis}"
            )
        case "add_taps":
            code = f"add_taps(y, {keywords(window_of(value))})"
            return Operator("STRIDED_SLICE, ADD", window_of(value), code, 2 * math.prod(value.ksize) - 1)
        case "pool":
            return _pool(value, tensor)
        case "pad":
            spatial_pads, fill, for_max = value
            pads = [[0, 0], *spatial_pads, [0, 0]]
            if not for_max:  # PAD fills with the zero point, as an average needs
                return call("PAD", {"paddings": pads}, [_constant(pads)])
            constants = [_constant(pads), _constant(fill, tensor)]
            return call("PADV2", {"paddings": pads, "constant_values": fill}, constants)
        case "clip":
            raised = _add("MAXIMUM", ["y", _constant(value[0], tensor)], tensor)
            code = _add("MINIMUM", [raised, _constant(value[1], tensor)], tensor)
            return Operator("MAXIMUM, MINIMUM", {"min": value[0], "max": value[1]}, code)
        case "squeeze":
            return call("SQUEEZE", {"squeeze_dims": [value]}, [], '"SqueezeOptions"', f"squeezeDims=[{value}]")
        case "expand":
            return call("EXPAND_DIMS", {"axis": value}, [_constant(value)])
        case "transpose":
            return call("TRANSPOSE", {"perm": value}, [_constant(value)])
        case "multiply" | "add" | "divide":
            name = action.kind[:3]
            return call(name.upper(), {"y": value}, [_constant(value, tensor)], f'"{name.title()}Options"')
        case "power":
            return call("POW", {"y": value}, [_constant(value, tensor)])
    name = "NEG" if action.kind == "negate" else action.kind.upper()
    return call(name, value._asdict() if action.kind.endswith("quantize") else {}, [])


def _reference_mean(tensor: str) -> list[Operator]:
    """A default interpreter has two faster kernels for bytes, and each rounds in its own way."""
    code = _add("MEAN", ["y", "fed([1, 2])"], tensor, '"ReducerOptions"', "keepDims=False")
    expand = _operator(Action("expand", 1, ""), tensor)
    return [Operator("MEAN", {"axis": [1, 2], "keep_dims": False}, code), expand, expand]


def _described(dtype: str, quantization: Quantization | None) -> str:
    if quantization is None or dtype not in _INTEGERS or (dtype == "int16" and quantization.zero_point):
        return f'"{dtype}"'
    return f'"{dtype}", quantization={list(quantization)}'


def _write(actions: list[Action], ends: Ends, as_reference: bool = False) -> Translation:
    # Scales belong to tensors here, not to operators. Plain integers need one too, to be pooled.
    pools = [action.value for action in actions if action.kind == "pool"]
    quantization = ends.in_quant or next((pool.quantization for pool in pools), None)
    calls, operators = [f"tensor({_described(ends.dtype, quantization)}, shape=x.shape)"], []
    for action in actions:
        if action.kind == "pool" or "float" in action.dtype:
            quantization = getattr(action.value, "output_quantization", None) or ends.out_quant
        tensor = _described(action.dtype, quantization)
        if as_reference and action.kind == "pool" and action.dtype in ("int8", "uint8"):
            operators += _reference_mean(tensor)
        else:
            operators.append(_operator(action, tensor))
    body = "".join(f"    y = {call}\n" for call in calls + [operator.code for operator in operators])
    return operators, _HEAD + _ADD_TAPS * ("add_taps(" in body) + _FED * ("fed(" in body) + body + _TAIL


_INTEGERS = ("int8", "uint8", "int16")

_POOL = Target(
    _lacks,
    _write,
    borrows=("tflite/mean",),
    ranks=(2,),
    has_float64=False,
    foreign_types=("bfloat16",),
    sums_in_order=False,
    passes_nan=False,
    fuses_activation=True,
    integer_maxima=_INTEGERS,
    integer_averages=_INTEGERS,
    departs=departure,
    quantizes=_INTEGERS,
    symmetric=("int16",),
    quantizer=None,
)
_MEAN = _POOL._replace(
    lacks=_mean_lacks,
    gathers=False,
    fuses_activation=False,
    integer_maxima=(),
    requantizes=lambda given, wanted: True,
)

TARGETS = {
    "pool": _POOL,
    "mean": _MEAN._replace(write=partial(_write, as_reference=True), borrows=("tflite",)),
    "mean_xnnpack": _MEAN._replace(borrows=("tflite", "tflite/mean")),
}
