"""TFLite's builtin operators, run by LiteRT's reference kernels. The snippet writes the flatbuffer itself, as the
converter would choose its own scales."""

from collections.abc import Sequence
from typing import Any

from .target import Operator, Pool, Step, Target, keywords, literal

_SNIPPET = """\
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

{calls}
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


def _pool(pool: Pool) -> Operator:
    (height, width), (down, across) = pool.ksize, pool.strides
    name = {"max": "MAX_POOL_2D", "avg": "AVERAGE_POOL_2D", "lp": "L2_POOL_2D"}[pool.op]
    attributes = {"filter_height": height, "filter_width": width, "stride_h": down, "stride_w": across}
    code = (
        f'add("{name}", [y], RESULT, "Pool2DOptions", filterHeight={height}, filterWidth={width}, strideH={down},'
        f" strideW={across},\n            padding=schema.Padding.{pool.padding},"
        f" fusedActivationFunction=schema.ActivationFunctionType.{pool.activation})"
    )
    return Operator(name, attributes | {"padding": pool.padding, "fused_activation_function": pool.activation}, code)


def _call(name: str, constants: Sequence[tuple[Any, str]] = (), options: str = "", source: str = "y") -> str:
    """RESULT and QUANTIZED are filled in later. A constant of no type has the result's."""
    tensors = [
        f'tensor("{kind}", value={literal(value)})' if kind else f"tensor(QUANTIZED, value={literal(value)})"
        for value, kind in constants
    ]
    return f'add("{name}", [{", ".join([source, *tensors])}], RESULT{options})'


def _operator(step: Step) -> Operator:
    value = step.value
    match step.kind:
        case "pool":
            return _pool(value)
        case "pad":
            pads, name = [[0, 0], *value[0], [0, 0]], "PADV2" if value[2] else "PAD"
            attributes = {"paddings": pads} | ({"constant_values": value[1]} if value[2] else {})
            return Operator(name, attributes, _call(name, [(pads, "int32"), (value[1], "")][: 1 + value[2]]))
        case "clip":
            code = _call("MINIMUM", [(value[1], "")], source=_call("MAXIMUM", [(value[0], "")]))
            return Operator("MAXIMUM, MINIMUM", {"min": value[0], "max": value[1]}, code)
        case "squeeze":
            options = f', "SqueezeOptions", {keywords({"squeezeDims": [value]})}'
            return Operator("SQUEEZE", {"squeeze_dims": [value]}, _call("SQUEEZE", options=options))
        case "expand" | "transpose":
            name, attribute = ("EXPAND_DIMS", "axis") if step.kind == "expand" else ("TRANSPOSE", "perm")
            return Operator(name, {attribute: value}, _call(name, [(value, "int32")]))
        case "multiply" | "power":
            name, options = ("MUL", ', "MulOptions"') if step.kind == "multiply" else ("POW", "")
            return Operator(name, {"y": value}, _call(name, [(value, "")], options))
    name = "NEG" if step.kind == "negate" else step.kind.upper()
    return Operator(name, value._asdict() if step.kind.endswith("quantize") else {}, _call(name))


def _snippet(operators: Sequence[Operator], steps: Sequence[Step], dtype: str) -> str:
    known = (step.value if step.kind == "dequantize" else getattr(step.value, "quantization", None) for step in steps)
    quantization = next(filter(None, known), None)

    def described(kind: str) -> str:
        return f'"{kind}"' + (f", quantization={list(quantization)}" if quantization and "int" in kind else "")

    calls = [f"    y = tensor({described(dtype)}, shape=x.shape)"]
    for operator, step in zip(operators, steps, strict=True):
        quantization = step.value if step.kind == "quantize" else quantization
        code = operator.code.replace("RESULT", "tensor(QUANTIZED)").replace("QUANTIZED", described(step.dtype))
        calls.append(f"    y = {code}")
    return _SNIPPET.format(calls="\n".join(calls))


TARGET = Target(
    "tflite",
    channels_first=False,
    ranks=(2,),
    floats=("float32",),
    integer_maxima=("int8", "uint8", "int16"),
    integer_averages=("int8", "uint8", "int16"),
    accepts=_accepts,
    operator=_operator,
    snippet=_snippet,
    lacks="dilation, uneven adaptive windows, channel windows and indices",
    quantizes=("int8", "uint8", "int16"),
    quantizer="half_away",
    fuses_activation=True,
)
