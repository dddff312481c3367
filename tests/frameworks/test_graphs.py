"""The graph of a translation is the model that its snippet really builds."""

import itertools
from collections import Counter

import numpy as np
import onnx
import pytest
import tensorflow as tf
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tosa_tools import tosa_serializer

import poolhouse
from poolhouse._frameworks import RUNTIMES
from poolhouse._frameworks.graph import Constant
from poolhouse._frameworks.printing import literal
from poolhouse._layer.layer import checked
from poolhouse._translating.translate import Limits, graph_forms

from . import snippets


def forms(to):
    """Yield an input, a graph and the snippet's scope for each form of some seeded layers."""
    has_loops = False
    for source in ("onnx", "pytorch", "tflite", "tensorflow"):
        for x, p in snippets.layers(source, range(12)):
            try:
                found = poolhouse.translate(x.shape, x.dtype, to=to, **p)
            except poolhouse.PoolError:
                continue
            forms = graph_forms(checked(p), list(x.shape), x.dtype.name, RUNTIMES[to], Limits())
            graphs = [form.graph for form in reversed(forms)]
            for form, graph in zip(filter(None, [found, found["plain"]]), graphs, strict=False):
                operators = [node.operator for node, _ in unrolled(graph, x)]
                listed = [one["name"] for one in form["operators"] for _ in range(one.get("times", 1))]
                assert (Counter(listed), form["operator_count"]) == (Counter(operators), len(operators))
                has_loops |= len(operators) > len(form["operators"])
                exec(form["snippet"], scope := {})
                yield x, graph, scope
    assert has_loops


def passes(graph, x):
    """Yield each node for each pass of its loops, with the variables' values and whether it is left out."""

    def walk(nodes, depth, known):
        for is_deeper, group in itertools.groupby(nodes, lambda node: len(node.loops) > depth):
            group = list(group)
            if is_deeper:
                counter, offsets = group[0].loops[depth]
                for offset in offsets:
                    yield from walk(group, depth + 1, known | {counter.symbol: offset})
            else:
                for node in group:
                    yield node, known, node.skips_first and not any(known[one.counter.symbol] for one in node.loops)

    return walk(graph.nodes, 0, {size.symbol: value for size, value in zip(graph.input.shape, x.shape, strict=True)})


def unrolled(graph, x):
    return [(node, known) for node, known, is_left_out in passes(graph, x) if not is_left_out]


def evaluated(value, known):
    return eval(literal(value), {"np": np}, known)


def spelled_out(graph, x):
    """Return each operator with its inputs, attributes and results. An edge is the place of the result that it is."""
    operators, places = [], {graph.input.number: "input"}
    for node, known, is_left_out in passes(graph, x):
        if is_left_out:
            places[node.outputs[0].number] = places[node.inputs[1].number]
            continue
        inputs = [
            (described(np.array(evaluated(one.numbers, known), one.dtype)), one.quantization)
            if isinstance(one, Constant)
            else places[one.number]
            for one in node.inputs
        ]
        attributes = {name: evaluated(value, known) for name, value in node.attributes.items()}
        results = [(one.dtype, evaluated(one.shape, known), one.quantization) for one in node.outputs]
        places |= {one.number: (len(operators), at) for at, one in enumerate(node.outputs)}
        operators.append((node.operator, inputs, attributes, results))
    return operators


def described(array):
    return array.dtype.name, array.shape, array.tobytes()


@pytest.mark.parametrize("to", ["onnx", "onnx/fused"])
def test_an_onnx_graph_holds_the_whole_model(to):
    for x, graph, scope in forms(to):
        model = scope["model"]
        places = {one.name: (described(onnx.numpy_helper.to_array(one)), None) for one in model.graph.initializer}
        places["x"] = "input"
        names = [name for node in model.graph.node for name in node.output]
        del model.graph.output[:]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
        session = scope["onnxruntime"].InferenceSession(model.SerializeToString())
        values = dict(zip(names, session.run(None, {"x": x}), strict=True))
        for at, (node, ours) in enumerate(zip(model.graph.node, spelled_out(graph, x), strict=True)):
            attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            attributes = {name: one.decode() if isinstance(one, bytes) else one for name, one in attributes.items()}
            assert (node.op_type, [places[name] for name in node.input], attributes) == ours[:3]
            assert [(values[name].dtype.name, list(values[name].shape)) for name in node.output] == [
                result[:2] for result in ours[3]
            ]
            places |= {name: (at, output) for output, name in enumerate(node.output)}


def check_tflite(content, operators, x):
    model = schema.ModelT.InitFromPackedBuf(content)
    (subgraph,) = model.subgraphs
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=True
    )
    interpreter.allocate_tensors()
    for at, value in zip(subgraph.inputs, [x, np.array([1, 2], "int32")], strict=False):
        interpreter.set_tensor(at, value)
    interpreter.invoke()

    def quantization(at):
        given = subgraph.tensors[at].quantization
        return given and (given.scale[0], given.zeroPoint[0])

    places = {0: "input"}
    for at, (theirs, (name, inputs, attributes, results)) in enumerate(zip(subgraph.operators, operators, strict=True)):
        assert model.operatorCodes[theirs.opcodeIndex].builtinCode == getattr(schema.BuiltinOperator, name)
        read = [places.get(one) or (described(interpreter.tensor(one)()), quantization(one)) for one in theirs.inputs]
        assert read == inputs
        fields = vars(theirs.builtinOptions) if attributes else {}
        fields = {field.lower(): value for field, value in fields.items()}
        enums = vars(schema.Padding) | vars(schema.ActivationFunctionType)
        for attribute, value in attributes.items():
            assert np.array_equal(fields[attribute.replace("_", "")], enums[value] if isinstance(value, str) else value)
        (made,) = theirs.outputs
        result = interpreter.get_tensor(made)
        assert [(result.dtype.name, list(result.shape), quantization(made))] == results
        places[made] = at, 0


@pytest.mark.parametrize("to", ["tflite", "tflite/mean", "tflite/mean_xnnpack"])
def test_a_tflite_graph_holds_the_whole_model(to):
    contents = []
    for x, graph, scope in forms(to):
        scope["Interpreter"] = lambda **given: contents.append(given["model_content"]) or Interpreter(**given)
        scope["pool"](x)
        check_tflite(contents.pop(), spelled_out(graph, x), x)


def test_a_tosa_graph_has_the_models_operators(monkeypatch):
    """The reference model checks each shape and type that the snippet states."""
    made, real = [], tosa_serializer.TosaSerializerAttribute.setAttribute
    monkeypatch.setattr(
        tosa_serializer.TosaSerializerAttribute, "setAttribute", lambda *given: made.append(given[1]) or real(*given)
    )
    for x, graph, scope in forms("tosa"):
        made.clear()
        scope["pool"](x)
        operators = [one for one in made if one not in (tosa_serializer.Op.CONST, tosa_serializer.Op.CONST_SHAPE)]
        assert operators == [getattr(tosa_serializer.Op, node.operator) for node, _ in unrolled(graph, x)]


class TorchCalls(torch.overrides.TorchFunctionMode):
    """Records the names of the calls that compute or move values."""

    OTHERS = ("as_tensor", "tensor", "clone", "contiguous", "int_repr", "get", "make_per_tensor_quantized_tensor")
    SPELLINGS = (("getitem", "slice"), ("radd", "add"), ("floordiv", "floor_divide"), ("_with_indices", ""))

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__.strip("_")
        for theirs, ours in self.SPELLINGS:
            name = name.replace(theirs, ours)
        if name not in self.OTHERS:
            self.names.append(name)
        return function(*args, **kwargs or {})


def test_a_pytorch_graph_has_the_snippets_calls():
    for x, graph, scope in forms("pytorch"):
        tensor = torch.from_numpy(x.astype(np.float32)).bfloat16() if x.dtype.name == "bfloat16" else x
        with TorchCalls() as calls:
            scope["pool"](tensor)
        assert calls.names == [node.operator for node, _ in unrolled(graph, x)]


def test_a_tensorflow_graph_has_the_traced_operators():
    """Tracing adds what finds a size, takes a clip apart, and makes several operators of `tf.nn.pool`."""
    for x, graph, scope in forms("tensorflow"):
        ours = [node.operator for node, _ in unrolled(graph, x)]
        if "tf.nn.pool" not in ours:
            traced = tf.function(scope["pool"], autograph=False).get_concrete_function(x).graph.get_operations()
            theirs = [
                one.type for one in traced if one.type not in ("Placeholder", "Const", "Identity", "Shape", "Unpack")
            ]
            assert " ".join(theirs).replace("Minimum Maximum", "ClipByValue").split() == ours
