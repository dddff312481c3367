"""The Python around a TOSA graph's operators. A snippet has only the helpers that it calls."""

import re

_HEAD = """\
from collections import namedtuple

import numpy as np
from tosa_tools import tosa_reference_model as reference
from tosa_tools import tosa_serializer as ts

Value = namedtuple("Value", "name shape dtype")
TYPES = {"int8": "INT8", "int16": "INT16", "int32": "INT32", "float16": "FP16", "float32": "FP32", "bool": "BOOL"}


def pool(x):
    graph = ts.TosaSerializer()
    block, names = graph.currRegion.currBasicBlock, (f"t{at}" for at in range(2**31))

    def tensor(shape, dtype, data=None):
        made = Value(next(names), [int(size) for size in shape], dtype)
        block.addTensor(made.name, made.shape, getattr(ts.DType, TYPES[dtype]), data)
        return made

    def add(name, inputs, result, *fields):
        attribute = ts.TosaSerializerAttribute()
        attribute.setAttribute(getattr(ts.Op, name), *fields)
        block.addOperator(getattr(ts.Op, name), [one.name for one in inputs], [result.name], attribute)
        return result

"""
_HELPERS = """\
    def constant(value, dtype):
        return add("CONST", [], tensor(np.shape(value), dtype, np.array(value, dtype).ravel()))

    def sizes(values):
        made = Value(next(names), [len(values)], "shape")
        block.addShape(made.name, len(values), np.array(values, "int64"))
        return add("CONST_SHAPE", [], made)

    def pooled(y, kernel, stride, pad):
        space = (np.array(y.shape[1:3]) + pad[::2] + pad[1::2] - kernel) // stride + 1
        return tensor([y.shape[0], *space, y.shape[3]], y.dtype)

    def max_pool(y, kernel, stride, pad):
        result = pooled(y, kernel, stride, pad)
        return add("MAX_POOL2D", [y], result, kernel, stride, pad, ts.NanPropagationMode.PROPAGATE)

    def avg_pool(y, kernel, stride, pad, acc_type, input_zp, output_zp):
        inputs = [y, constant([input_zp], y.dtype), constant([output_zp], y.dtype)]
        result = pooled(y, kernel, stride, pad)
        return add("AVG_POOL2D", inputs, result, kernel, stride, pad, getattr(ts.DType, acc_type))

    def unary(name, y):
        return add(name, [y], tensor(y.shape, y.dtype))

    def binary(name, y, other):
        if not isinstance(other, Value):
            other = constant(np.array(other, ndmin=len(y.shape)), y.dtype)
        shift = [constant([0], "int8")] if name == "MUL" else []
        return add(name, [y, other, *shift], tensor(y.shape, y.dtype))

    def divide(y, divisor):  # there is no such operator, so a product is corrected by its exact remainder
        divisor = np.array(divisor, "float32")
        high = ((divisor.view("int32") + 0x800) & ~0xFFF).view("float32")

        def remainder(quotient):  # halves of 12 bits have exact products
            large, rest = binary("MUL", quotient, 4097.0), y
            top = binary("SUB", large, binary("SUB", large, quotient))
            for half in (top, binary("SUB", quotient, top)):
                for part in (high, divisor - high):
                    rest = binary("SUB", rest, binary("MUL", half, part))
            return rest

        guess = binary("MUL", y, 1 / divisor)
        guess = binary("ADD", guess, binary("MUL", remainder(guess), 1 / divisor))
        rest = remainder(guess)
        neighbour = binary("ADD", guess, binary("MUL", rest, 1.001 / divisor))
        is_nearer = add("GREATER", [unary("ABS", rest), unary("ABS", remainder(neighbour))], tensor(y.shape, "bool"))
        return add("SELECT", [is_nearer, neighbour, guess], tensor(y.shape, y.dtype))

    def cast(y, dtype):
        return y if y.dtype == dtype else add("CAST", [y], tensor(y.shape, dtype))

    def clamp(y, min_val, max_val):
        bounds = [list(np.array(bound, y.dtype).tobytes()) for bound in (min_val, max_val)]
        return add("CLAMP", [y], tensor(y.shape, y.dtype), *bounds, ts.NanPropagationMode.PROPAGATE)

    def pad(y, padding, value):
        shape = np.array(y.shape) + padding[::2] + padding[1::2]
        return add("PAD", [y, sizes(padding), constant([value], y.dtype)], tensor(shape, y.dtype))

    def crop(y, drop_last):
        shape = np.array(y.shape) - drop_last
        return add("SLICE", [y, sizes([0] * len(shape)), sizes(shape)], tensor(shape, y.dtype))

    def reshape(y, shape):
        return add("RESHAPE", [y, sizes(shape)], tensor(shape, y.dtype))

    def transpose(y, perms):
        return add("TRANSPOSE", [y], tensor([y.shape[axis] for axis in perms], y.dtype), perms)

    def gather(y, axis, indices):
        before, after = int(np.prod(y.shape[:axis])), int(np.prod(y.shape[axis + 1 :]))
        inputs = [reshape(y, [before, y.shape[axis], after]), constant([list(indices)] * before, "int32")]
        picked = add("GATHER", inputs, tensor([before, len(indices), after], y.dtype))
        return reshape(picked, [*y.shape[:axis], len(indices), *y.shape[axis + 1 :]])

    def add_taps(y, window, strides, dilations):
        room, total = np.array(y.shape[1:3]) - (np.array(window) - 1) * dilations, None
        for top in np.arange(window[0]) * dilations[0]:
            rows = gather(y, 1, range(top, top + room[0], strides[0]))
            for left in np.arange(window[1]) * dilations[1]:
                part = gather(rows, 2, range(left, left + room[1], strides[1]))
                total = binary("ADD", total, part) if total else part
        return total

    def reduce_sum(y, axes):
        for axis in axes:
            y = add("REDUCE_SUM", [y], tensor([*y.shape[:axis], 1, *y.shape[axis + 1 :]], y.dtype), axis)
        return y
"""
DIVIDE_OPERATORS = 45
"""How many the helper `divide` adds to the graph."""
_TAIL = """\
    block.addOutput(y.name)
    (result,), status = reference.run(graph.serialize(), [np.ascontiguousarray(x).view("{given}")])
    assert status == reference.GraphStatus.TOSA_VALID, status
    return np.frombuffer(result, "{wanted}").reshape(y.shape)
"""


def snippet(calls: list[str], given: str, wanted: str) -> str:
    """`calls` update `y`. The types are those of the graph's input, and of the array that it returns."""
    body = f'    y = tensor(x.shape, "{given}")\n    block.addInput(y.name)\n'
    body += "".join(f"    y = {call}\n" for call in calls)
    for helper in reversed(_HELPERS.split("\n\n    def ")):  # each calls only earlier ones
        text = helper.removeprefix("    def ").rstrip()
        if re.search(rf"\b{text.partition('(')[0]}\(", body):
            body = f"    def {text}\n\n{body}"
    return _HEAD + body + _TAIL.format(given=given, wanted=wanted)
