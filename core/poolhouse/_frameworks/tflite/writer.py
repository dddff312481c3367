"""How a layer is written in TFLite.

A snippet writes the flatbuffer of builtin operators itself, as the converter would choose its own scales.
"""

from typing import Any

from ..dialect import Quantization
from ..writing import Action, Operator, Pool, Target, Translation, literal

_HEAD = """\
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def table(kind, **fields):
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


def pool(x):
    tensors, buffers, operators, codes = [], [table("Buffer")], [], []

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
_TAIL = """\
    graph = table("SubGraph", tensors=tensors, operators=operators, inputs=[0], outputs=[y])
    builder = flatbuffers.Builder()
    model = table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder.Finish(model.Pack(builder), b"TFL3")
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(y)
"""


def _accepts(pool: Pool) -> bool:
    extras = pool.dilated or pool.ceil_mode or pool.counts_padding or pool.divisor or pool.output_size or pool.indices
    return pool.padding in ("VALID", "SAME") and not extras and pool.channel_window == 1 and pool.p == 2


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
        case "multiply":
            return call("MUL", {"y": value}, [_constant(value, tensor)], '"MulOptions"')
        case "power":
            return call("POW", {"y": value}, [_constant(value, tensor)])
    name = "NEG" if action.kind == "negate" else action.kind.upper()
    return call(name, value._asdict() if action.kind.endswith("quantize") else {}, [])


def _described(dtype: str, quantization: Quantization | None) -> str:
    return f'"{dtype}"' + (f", quantization={list(quantization)}" if quantization and "int" in dtype else "")


def _write(actions: list[Action], dtype: str) -> Translation:
    # Scales belong to tensors here, not to operators: the input takes that of the first action that reads one.
    known = (one.value if one.kind == "dequantize" else getattr(one.value, "quantization", None) for one in actions)
    quantization = next(filter(None, known), None)
    calls, operators = [f"tensor({_described(dtype, quantization)}, shape=x.shape)"], []
    for action in actions:
        quantization = action.value if action.kind == "quantize" else quantization
        operators.append(_operator(action, _described(action.dtype, quantization)))
    calls += [operator.code for operator in operators]
    return operators, _HEAD + "".join(f"    y = {call}\n" for call in calls) + _TAIL


_INTEGERS = ("int8", "uint8", "int16")

TARGET = Target(
    _accepts,
    _write,
    lacks="dilation, uneven adaptive windows, channel windows and indices",
    ranks=(2,),
    has_bfloat16=False,
    passes_nan=False,
    fuses_activation=True,
    integer_maxima=_INTEGERS,
    integer_averages=_INTEGERS,
    quantizes=_INTEGERS,
    symmetric=("int16",),
    quantizer="half_away",
)


TARGETS = {"pool": TARGET, "mean": TARGET, "mean_xnnpack": TARGET}
