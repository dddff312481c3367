"""A chain of TFLite operators as a flatbuffer, with exactly the quantization asked for."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

OPERATORS = {"max": "MAX_POOL_2D", "avg": "AVERAGE_POOL_2D", "lp": "L2_POOL_2D"}


def _table(name, **fields):
    made = getattr(schema, f"{name}T")()
    vars(made).update(fields)
    return made


class Chain:
    def __init__(self, shape, dtype, quantization=None):
        self.dtype, self.quantization = np.dtype(dtype), quantization
        self.tensors, self.buffers, self.operators, self.codes = [], [_table("Buffer")], [], []
        self.last = self._tensor(shape)

    def _tensor(self, shape, constant=None):
        dtype = self.dtype if constant is None else constant.dtype
        tensor = _table("Tensor", shape=list(shape), type=getattr(schema.TensorType, dtype.name.upper()))
        if constant is not None:
            tensor.buffer = len(self.buffers)
            self.buffers.append(_table("Buffer", data=constant.ravel().view(np.uint8)))
        if self.quantization and dtype == self.dtype:
            scale, zero_point = self.quantization
            tensor.quantization = _table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def _add(self, name, shape, *constants, **fields):
        inputs = [self.last, *(self._tensor(constant.shape, constant) for constant in constants)]
        self.last, code = self._tensor(shape), getattr(schema.BuiltinOperator, name)
        self.operators.append(
            _table("Operator", opcodeIndex=len(self.codes), inputs=inputs, outputs=[self.last], **fields)
        )
        self.codes.append(_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))

    @property
    def shape(self):
        return self.tensors[self.last].shape

    def transpose(self, order):
        self._add("TRANSPOSE", [self.shape[axis] for axis in order], np.int32(order))

    def pad(self, pairs, lowest=False):
        """With a real zero, or with the type's lowest value."""
        pairs = [[0, 0], *pairs, [0, 0]]
        shape = [size + sum(pair) for size, pair in zip(self.shape, pairs, strict=True)]
        if lowest:
            limits = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
            self._add("PADV2", shape, np.int32(pairs), np.array([limits.min], self.dtype))
        else:
            self._add("PAD", shape, np.int32(pairs))

    def mean(self, axes):
        shape = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
        kind, options = schema.BuiltinOptions.ReducerOptions, _table("ReducerOptions", keepDims=True)
        self._add("MEAN", shape, np.int32(axes), builtinOptionsType=kind, builtinOptions=options)

    def pool(self, op, ksize, strides, padding, activation="NONE"):
        options = _table(
            "Pool2DOptions",
            padding=getattr(schema.Padding, padding),
            filterHeight=ksize[0],
            filterWidth=ksize[1],
            strideH=strides[0],
            strideW=strides[1],
            fusedActivationFunction=getattr(schema.ActivationFunctionType, activation),
        )
        batch, *sizes, channels = self.shape
        sizes = [(n - (k if padding == "VALID" else 1)) // s + 1 for n, k, s in zip(sizes, ksize, strides, strict=True)]
        kind = schema.BuiltinOptions.Pool2DOptions
        self._add(OPERATORS[op], [batch, *sizes, channels], builtinOptionsType=kind, builtinOptions=options)

    def flatbuffer(self):
        graph = _table("SubGraph", tensors=self.tensors, operators=self.operators, inputs=[0], outputs=[self.last])
        model = _table("Model", version=3, operatorCodes=self.codes, subgraphs=[graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
