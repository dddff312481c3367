"""Rewriting .onnx files, with no runtime. tests/frameworks/test_fix_onnx.py runs the results."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import poolhouse
from poolhouse._frameworks.onnx.model.rewriter import rewrite
from poolhouse._models.reading import read
from tests.core.test_models import SCALES, flatbuffer, found, graph, in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")

HALVING = "kernel_shape=[2,2], strides=[2,2]"
FLOOR, CEIL, ODD = f"MaxPool<{HALVING}>", f"MaxPool<{HALVING}, ceil_mode=1>", "float[1,4,5,5] x"
AVERAGE = 'AveragePool<kernel_shape=[3,2], strides=[2,1], auto_pad="SAME_UPPER">'
QDQ = f"a = DequantizeLinear(x, s, z) b = {AVERAGE}(a) y = QuantizeLinear(b, s, z)"
ROUNDS_AWAY = flatbuffer("AVERAGE_POOL_2D")


def fix(port, source):
    like = source if isinstance(source, bytes) else source.SerializeToString()
    return poolhouse.fix(port.SerializeToString(), like=like)


def corrected(port, source):
    answer = fix(port, source)
    assert [change["exact"] for change in answer["changes"]] == [True]
    assert not answer["left"]
    model = onnx.load_from_string(answer["model"])
    assert answer["changes"][0]["operators"]
    return model


def refusal(port, source):
    answer = fix(port, source)
    assert (answer["model"], answer["changes"]) == (port.SerializeToString(), [])
    return answer["left"][0]["reason"]


def operators(model):
    return [node.op_type for node in model.graph.node]


def sizes(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.fixture
def labelled():
    return corrected(graph(QDQ, "int8[N,4,8,8] x"), ROUNDS_AWAY)


def test_a_labelled_group_is_one_exact_layer(labelled):
    (layer,) = found(labelled)["layers"]
    assert (layer["name"], layer["operator"], layer["params"]["dialect"]) == ("b", "poolhouse fix", "tflite")
    assert not fix(labelled, ROUNDS_AWAY)["changes"]
    x = np.random.default_rng(0).integers(-20, 30, (2, 4, 8, 8), "int8")
    (y,) = ReferenceEvaluator(labelled).run(None, {"x": x})
    np.testing.assert_array_equal(y, poolhouse.pool(x, **layer["params"]))


def test_a_labelled_group_is_replaced_whole(labelled):
    source = graph(f"y = {AVERAGE.replace('Average', 'Max')}(x)", "int8[N,4,8,8] x")
    assert "ConvInteger" in {*operators(labelled)} - {*operators(corrected(labelled, source))}


def first(model, operator):
    return next(node for node in model.graph.node if node.op_type == operator)


def change_a_constant(model):
    tensor = next(one for one in model.graph.initializer if one.name == first(model, "Add").input[1])
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) + 1, tensor.name))


def change_the_label(model, old, new):
    assert old in model.graph.node[-1].doc_string
    model.graph.node[-1].doc_string = model.graph.node[-1].doc_string.replace(old, new)


CHANGES = {
    "constant": change_a_constant,
    "operator": lambda model: setattr(first(model, "Add"), "op_type", "Sub"),
    "domain": lambda model: setattr(first(model, "Add"), "domain", "local"),
    "attribute": lambda model: first(model, "Gather").attribute.append(helper.make_attribute("axis", -1)),
    "wiring": lambda model: first(model, "Gather").input.__setitem__(1, first(model, "ConvInteger").output[0]),
    "type": lambda model: setattr(model.graph.input[0].type.tensor_type, "elem_type", onnx.TensorProto.UINT8),
    "default": lambda model: model.graph.input.add(name=first(model, "Add").input[1]),
    "use": lambda model: model.graph.output.add(name=first(model, "ConvInteger").output[0]),
    "layer": lambda model: change_the_label(model, "RELU6", "RELU"),
    "text": lambda model: change_the_label(model, "{", "["),
}


def test_a_label_is_never_trusted(labelled):
    for name, change in CHANGES.items():
        change(model := onnx.load_from_string(labelled.SerializeToString()))
        result = found(model)
        assert "poolhouse fix" not in [layer["operator"] for layer in result["layers"]], name
        assert any("poolhouse fix wrote it" in one["reason"] for one in result["skipped"]), name


def test_all_else_stays_as_it_was():
    port = graph(f'a = Mul(x, w) ["pool"] b = {FLOOR}(a) y = Add(b, e)', ODD, "float w = {2}", opset=13)
    outside = port.graph.initializer.add(name="e", data_type=1, dims=[4, 1, 1], data_location=1)
    outside.external_data.add(key="location", value="weights/all.bin")
    port.doc_string = port.graph.doc_string = port.graph.node[0].doc_string = "kept"
    helper.set_model_props(port, {"author": "someone"})
    port.functions.append(helper.make_function("local", "unused", ["p"], ["p"], [], []))
    source = graph(f"y = {CEIL}(x)", ODD)
    assert fix(port, source)["external_data"] == ["weights/all.bin"]
    model = corrected(port, source)
    (old, new) = (one.graph.node.pop(1) for one in (port, model))
    assert (new.name, new.input, new.output) == (old.name, old.input, old.output)
    assert model == port


def test_with_no_replacement_the_content_is_unchanged():
    content = graph(QDQ).SerializeToString()
    assert rewrite(memoryview(content), []) == (content, [], [])


def test_later_shapes_follow_a_new_size():
    port = graph(f"a = {FLOOR}(x) b = Relu(a) y = Flatten(b)", "float[N,4,5,5] x")
    model = corrected(onnx.shape_inference.infer_shapes(port), graph(f"y = {CEIL}(x)", ODD))
    assert [sizes(one) for one in model.graph.value_info[:2]] == [["N", 4, 3, 3]] * 2
    assert sizes(model.graph.output[0]) == ["N", 36]


@pytest.mark.parametrize(
    "rest",
    ["y = Reshape(a, cells)", "b = Flatten(a) y = Gemm(b, w)", "b = Flatten(a) y = MatMul(b, w)", "y = Add(a, c)"],
)
def test_a_new_size_that_a_later_node_cannot_take_is_refused(rest):
    port = graph(f"a = {FLOOR}(x) {rest}", ODD, "int64[2] cells = {1, 16}, float[2] c = {1, 2}")
    port.graph.initializer.append(numpy_helper.from_array(np.ones((16, 3), "float32"), "w"))
    assert "is made for the old size" in refusal(port, graph(f"y = {CEIL}(x)", ODD))


def test_an_old_file_gets_pads_for_ceil_mode_and_nodes_for_constants():
    port = graph(f"y = {FLOOR}(x)", ODD, opset=8)
    (node,) = corrected(port, graph(f"y = {CEIL}(x)", ODD)).graph.node
    assert {one.name: one.ints for one in node.attribute if one.name != "kernel_shape"} == {
        "pads": [0, 0, 1, 1],
        "strides": [2, 2],
    }
    port = graph("y = GlobalMaxPool(x)", ODD, "", opset=8)
    port.ir_version = 3
    model = corrected(port, graph("y = ReduceSum<axes=[2,3]>(x)", ODD, opset=11))
    assert (operators(model), model.graph.initializer) == (["Constant", "GlobalAveragePool", "Mul"], [])


def test_what_an_opset_lacks_is_named():
    (left,) = fix(graph(QDQ, "int8[N,4,8,8] x", opset=10), ROUNDS_AWAY)["left"]
    assert "needs Round, which opset 10 lacks" in left["reason"]


@pytest.mark.parametrize("opset", [11, 13])
def test_pooled_axes_are_dropped_again(opset):
    port, source = (
        graph(f"y = {name}<axes=[1,2], keepdims=0>(x)", opset=opset) for name in ("ReduceMax", "ReduceMean")
    )
    x = np.arange(256, dtype="float32").reshape(1, 4, 8, 8)
    np.testing.assert_allclose(ReferenceEvaluator(corrected(port, source)).run(None, {"x": x})[0], x.mean((1, 2)))


def test_new_names_are_not_taken_and_twin_quantizers_all_get_the_new_values():
    taken = '"b/Cast_output_0" = QuantizeLinear(b, s, z) ["b/Cast"] "b/constant" = Identity("b/Cast_output_0")'
    model = corrected(graph(f"{QDQ} {taken}", "int8[N,4,8,8] x"), ROUNDS_AWAY)
    tensors = [name for node in model.graph.node for name in node.output] + [c.name for c in model.graph.initializer]
    nodes = [node.name for node in model.graph.node if node.name]
    assert len(set(tensors)) == len(tensors) and len(set(nodes)) == len(nodes)
    twins = ReferenceEvaluator(model).run(["y", "b/constant"], {"x": np.arange(256).astype("int8").reshape(1, 4, 8, 8)})
    np.testing.assert_array_equal(*twins)


def test_floats_that_other_nodes_compute_with_are_not_rounded():
    assert "Other nodes read its result" in refusal(graph(f"{QDQ} c = Exp(b)", "int8[N,4,8,8] x"), ROUNDS_AWAY)


def test_a_new_size_is_refused_before_nodes_that_were_written_for_the_old():
    def network(first, second):
        return graph(f"a = {first}(x) y = {second}(a)", ODD, opset=11)

    total = "ReduceSum<axes=[2,3]>"
    once = corrected(network(FLOOR, "GlobalMaxPool"), network(FLOOR, total))
    assert "written for the old size" in refusal(once, network(CEIL, total))


def branches(layer):
    one, two = (f"g () => (float[1,4,?,?] p) {{ p = {operator}(x) }}" for operator in (layer, "Neg"))
    return graph(f"y = If<then_branch = {one}, else_branch = {two}>(c)", f"{ODD}, bool c")


def test_a_layer_in_a_subgraph():
    model = corrected(branches(FLOOR), source := branches(f"AveragePool<{HALVING}>"))
    assert [node.op_type for node in model.graph.node[0].attribute[0].g.node] == ["AveragePool"]
    assert model.graph.node[0].attribute[1] == source.graph.node[0].attribute[1]
    assert "in a subgraph" in refusal(branches(FLOOR), branches(CEIL))


def test_a_layer_in_a_function_is_refused():
    function = f'<domain: "local", opset_import: ["" : 19]> halve (p) => (q) {{ q = {FLOOR}(p) }}'
    port = graph("y = local.halve(x)", ODD, functions=function)
    assert "inline_local_functions" in refusal(port, graph(f"y = {CEIL}(x)", ODD))


def test_weights_are_copied_once():
    port, source = graph(QDQ, "int8[N,4,8,8] x"), ROUNDS_AWAY
    port.graph.initializer.append(numpy_helper.from_array(np.zeros(16 << 20, "uint8"), "weights"))
    content = port.SerializeToString()
    tracemalloc.start()
    try:
        assert poolhouse.fix(content, like=source)["changes"]
        assert tracemalloc.get_traced_memory()[1] < 1.5 * len(content)
    finally:
        tracemalloc.stop()


def test_no_attribute_is_written_that_has_no_effect():
    source = graph("y = AveragePool<kernel_shape=[2,2], strides=[1,1], ceil_mode=1, count_include_pad=1>(x)")
    (node,) = corrected(graph("y = MaxPool<kernel_shape=[2,2]>(x)"), source).graph.node
    assert [one.name for one in node.attribute] == ["kernel_shape"]


def test_a_pad_of_zeros_before_a_max_goes():
    port = graph(f"a = Pad(x, cells) y = {FLOOR}(a)", ODD, "int64[8] cells = {0,0,0,0,0,0,1,1}")
    model = corrected(port, graph(f"y = {CEIL}(x)", ODD))
    assert (operators(model), model.graph.initializer) == (["MaxPool"], [])


def test_what_single_nodes_do_to_real_values():
    body = (
        "q = QuantizeLinear(x, s, z) p = Pad(q, cells, z, axes) d = DequantizeLinear(p, s, z) t = Transpose(d)"
        " c = Clip(t, r, s) h = Div(c, r) k = DequantizeLinear(u, s) m = Mul(k, h)"
        f' e = Pad<mode="edge">(m, cells, , axes) y = {FLOOR}(e)'
    )
    constants = f"{SCALES}, int64[2] cells = {{1, 2}}, int64[1] axes = {{-1}}"
    flow = read(graph(body, constants=constants).SerializeToString()).layers[0].found.handle.graph
    node, cells = flow.maker, [(0, 0)] * 3 + [(1, 2)]
    assert [flow.padding(node(name)) for name in "pet"] == [(cells, 0.0), (cells, "edge"), None]
    assert [flow.permutation(node(name)) for name in "tc"] == [[3, 2, 1, 0], None]
    assert [flow.bounds(node(name)) for name in "qdch"] == [(-65.5, 62)] * 2 + [(0.25, 0.5), (-np.inf, np.inf)]
    assert [flow.factors(node(name)) for name in "hmc"] == [4, 3.5, None]
