"""Small .tflite files, built with the `tflite` package alone. Each operator reads the last result unless told."""

import flatbuffers
import numpy as np
import tflite


def writers(builder):
    """Return the functions that add a table, a list of numbers and a list of tables."""

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return builder.EndObject()

    def numbers(values, dtype="int32"):
        return builder.CreateNumpyVector(np.array(values, dtype))

    def tables(items):
        builder.StartVector(4, len(items), 4)
        for one in reversed(items):
            builder.PrependUOffsetTRelative(one)
        return builder.EndVector()

    return table, numbers, tables


class Net:
    def __init__(self, shape, dtype="int8", quantization=(0.5, 3)):
        """A size of None is open, and is 1 until the tensor is resized."""
        self.dtype, self.quantization = dtype, quantization if "int" in dtype else None
        self.tensors, self.operators = [], []
        self.last = self._tensor(shape, dtype, self.quantization)

    @property
    def shape(self):
        return self.tensors[self.last][0]

    def _tensor(self, shape, dtype, quantization, data=b""):
        self.tensors.append((list(shape), dtype, quantization, data))
        return len(self.tensors) - 1

    def constant(self, values, dtype="int32", quantization=None):
        values = np.asarray(values, dtype)
        return self._tensor(values.shape, dtype, quantization, values.tobytes())

    def real(self, values):
        """Return a constant of the net's type. If that is quantized, the values are the stored ones."""
        return self.constant(values, self.dtype, self.quantization)

    def add(self, operator, shape=None, *others, options=None, source=None, **fields):
        inputs = [self.last if source is None else source, *others]
        self.last = self._tensor(shape or self.tensors[inputs[0]][0], self.dtype, self.quantization)
        self.operators.append((operator, inputs, self.last, options, fields))
        return self

    def pool(self, op, ksize, strides, padding="VALID", activation="NONE"):
        batch, *sides, channels = self.shape
        spans = ksize if padding == "VALID" else (1, 1)
        sides = [size and (size - span) // step + 1 for size, span, step in zip(sides, spans, strides, strict=True)]
        fields = {"FilterHeight": ksize[0], "FilterWidth": ksize[1], "StrideH": strides[0], "StrideW": strides[1]}
        fields["FusedActivationFunction"] = getattr(tflite.ActivationFunctionType, activation)
        operator, padding = {"max": "MAX_POOL_2D", "avg": "AVERAGE_POOL_2D"}[op], getattr(tflite.Padding, padding)
        return self.add(operator, [batch, *sides, channels], options="Pool2DOptions", Padding=padding, **fields)

    def pad(self, pairs, value=None):
        pairs = [[0, 0], *pairs, [0, 0]]
        shape = [size and size + sum(pair) for size, pair in zip(self.shape, pairs, strict=True)]
        fill = [] if value is None else [self.real(value)]
        return self.add("PADV2" if fill else "PAD", shape, self.constant(pairs), *fill)

    def reduce(self, operator="MEAN", keeps=True):
        batch, *sides, channels = self.shape
        shape, axes = [batch, *[1] * len(sides) * keeps, channels], self.constant(range(1, len(sides) + 1))
        return self.add(operator, shape, axes, options="ReducerOptions", KeepDims=keeps)

    def reshape(self, shape):
        return self.add("RESHAPE", shape, self.constant([size or -1 for size in shape]))

    def conv(self, size=1, activation="NONE", channels=None):
        batch, height, width, given = self.shape
        channels, is_float = channels or given, self.dtype == "float32"
        values = np.random.default_rng(len(self.tensors)).integers(-2, 3, (channels, size, size, given), "int8")
        weights = self.constant(values, self.dtype, None if is_float else (0.25, 0))
        scale = None if is_float else (0.25 * self.quantization[0], 0)
        bias = self.constant([0] * channels, "float32" if is_float else "int32", scale)
        fields = {"StrideH": 1, "StrideW": 1, "Padding": tflite.Padding.VALID}
        fields["FusedActivationFunction"] = getattr(tflite.ActivationFunctionType, activation)
        shape = [batch, height - size + 1, width - size + 1, channels]
        return self.add("CONV_2D", shape, weights, bias, options="Conv2DOptions", **fields)

    def content(self, outputs=(), metadata=None, graphs=1, outside=0):
        """With `outside`, the constants lie behind the flatbuffer, from that position."""
        builder, behind = flatbuffers.Builder(), bytearray()
        table, numbers, tables = writers(builder)

        def buffer(data):
            if outside:
                buffers.append(table("Buffer", Offset=outside + len(behind), Size=len(data)))
                behind.extend(data + bytes(-len(data) % 16))
            else:
                builder.Prep(16, len(data))
                buffers.append(table("Buffer", Data=builder.CreateByteVector(data)))
            return len(buffers) - 1

        def tensor(number, shape, dtype, quantization, data):
            fields = {"Shape": numbers([size or 1 for size in shape]), "Buffer": buffer(data) if data else 0}
            fields |= {"ShapeSignature": numbers([size or -1 for size in shape])} if None in shape else {}
            if quantization:
                scale, zero = numbers(quantization[:1], "float32"), numbers(quantization[1:], "int64")
                fields["Quantization"] = table("QuantizationParameters", Scale=scale, ZeroPoint=zero)
            name = builder.CreateString(f"t{number}")
            return table("Tensor", Name=name, Type=getattr(tflite.TensorType, dtype.upper()), **fields)

        def operator(name, inputs, result, options, given):
            fields = {"Inputs": numbers(inputs), "Outputs": numbers([result]), "OpcodeIndex": names.index(name)}
            if options:
                fields["BuiltinOptions"] = table(options, **given)
                fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, options)
            return table("Operator", **fields)

        buffers, names = [table("Buffer")], sorted({one[0] for one in self.operators})
        fields = {"Tensors": tables([tensor(at, *one) for at, one in enumerate(self.tensors)])}
        fields |= {"Operators": tables([operator(*one) for one in self.operators])}
        graph = table("SubGraph", Inputs=numbers([0]), Outputs=numbers([self.last, *outputs]), **fields)
        entries = [
            table("Metadata", Name=builder.CreateString(name), Buffer=buffer(data))
            for name, data in (metadata or {}).items()
        ]
        codes = [getattr(tflite.BuiltinOperator, name) for name in names]
        codes = [table("OperatorCode", BuiltinCode=one, DeprecatedBuiltinCode=min(one, 127)) for one in codes]
        lists = {"OperatorCodes": codes, "Subgraphs": [graph] * graphs, "Buffers": buffers, "Metadata": entries}
        builder.Finish(table("Model", Version=3, **{name: tables(one) for name, one in lists.items()}), b"TFL3")
        return bytes(builder.Output()).ljust(outside, b"\0") + behind
