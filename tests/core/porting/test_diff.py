"""Pairing and verdicts on small graphs. tests/frameworks/test_diff.py holds the verdicts against onnxruntime."""

import json
from pathlib import Path

import pytest

from poolhouse import PoolError, diff, fix
from tests.core.test_models import SCALES, found, graph, in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")

WEIGHTS = "float[4,4,1,1] w = {" + ",".join("1" * 16) + "}"
BORDER = ",".join(str(9 / (rows * columns)) for rows in (2, 3, 3, 2) for columns in (2, 3, 3, 2))
CONSTANTS = f"""{SCALES}, {WEIGHTS}, int64[8] ring = {{0,0,1,1,0,0,1,1}}, int64[8] last_ring = {{0,1,1,0,0,1,1,0}},
    int64[8] channels = {{0,1,0,0,0,1,0,0}}, int64[2] axes = {{2,3}},
    float lowest = {{-3.4028234664e38}}, float count = {{64}}, int64[2] start = {{0,0}}, int64[2] stop = {{8,8}},
    int64[2] two = {{2,2}}, float[1,1,4,4] border = {{{BORDER}}}"""
MAX = "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>"
AVERAGE = "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>"
COUNTING = "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>"


def model(body, x="float[1,4,8,8] x"):
    return graph(body, x, CONSTANTS).SerializeToString()


def compared(source, port, **more):
    answer = diff(model(source, **more), model(port, **more))
    assert json.loads(json.dumps(answer, allow_nan=False)) == answer
    return answer


def causes(answer):
    return [[one["cause"] for one in pair["causes"]] for pair in answer["pairs"]]


def partners(answer):
    return {pair["source"]["output"]["name"]: pair["port"]["output"]["name"] for pair in answer["pairs"]}


def quantized(layer):
    return f"""q = QuantizeLinear(x, s, u) a = DequantizeLinear(q, s, u) b = {layer}(a)
        c = QuantizeLinear(b, r, u) y = DequantizeLinear(c, r, u)"""


@pytest.mark.parametrize(
    ("source", "port"),
    [
        (f"y = {COUNTING}(x)", "a = Pad(x, ring) y = AveragePool<kernel_shape=[3,3]>(a)"),
        (f"y = {MAX}(x)", "a = Pad(x, ring, lowest) y = MaxPool<kernel_shape=[3,3]>(a)"),
        (f"a = Relu(x) y = {MAX}(a)", "a = Relu(x) b = Pad(a, ring) y = MaxPool<kernel_shape=[3,3]>(b)"),
        (f"y = {MAX}(x)", 'y = MaxPool<kernel_shape=[3,3], auto_pad="SAME_UPPER">(x)'),
        ("y = GlobalAveragePool(x)", "y = AveragePool<kernel_shape=[8,8]>(x)"),
        ("y = GlobalAveragePool(x)", "y = ReduceMean<keepdims=0>(x, axes)"),
        ("y = GlobalAveragePool(x)", "a = ReduceSum(x, axes) y = Div(a, count)"),
        ("y = GlobalMaxPool(x)", "a = Transpose<perm=[0,1,3,2]>(x) y = ReduceMax(a, axes)"),
        (
            "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
            "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[0,0,1,1]>(x)",
        ),
        (
            f"y = {COUNTING}(x)",
            "a = Transpose<perm=[0,2,3,1]>(x) b = Pad(a, last_ring) c = Transpose<perm=[0,3,1,2]>(b)"
            " y = AveragePool<kernel_shape=[3,3]>(c)",
        ),
    ],
)
def test_another_way_to_write_a_layer_is_exact(source, port):
    for answer in (compared(source, port), compared(port, source)):
        assert (answer["exact"], causes(answer)) == (True, [[]])
        assert answer["summary"].startswith("Pooling is not the cause")


@pytest.mark.parametrize(
    ("layer", "start"),
    [("Identity", "No pooling layer was found"), (MAX, "Pooling is not the cause")],
)
def test_a_verdict_of_no_fault_names_what_it_cannot_see(layer, start):
    source, port = (f"a = {layer}(x) y = Conv<strides=[2,2], pads={pads}>(a, w)" for pads in ([0] * 4, [1, 1, 0, 0]))
    said = compared(source, port)["summary"]
    assert said.startswith(start) and said.endswith("such as a convolution or a mask, is not checked.")


@pytest.mark.parametrize(
    ("source", "port", "cause"),
    [
        (f"y = {COUNTING}(x)", f"y = {AVERAGE}(x)", "divisor"),
        (f"y = {MAX}(x)", f"y = {AVERAGE}(x)", "op"),
        (f"y = {MAX}(x)", "a = Pad(x, ring) y = MaxPool<kernel_shape=[3,3]>(a)", "padding value"),
        (f"y = {COUNTING}(x)", 'a = Pad<mode="edge">(x, ring) y = AveragePool<kernel_shape=[3,3]>(a)', "padding value"),
        (f"y = {MAX}(x)", "y = MaxPool<kernel_shape=[3,3], pads=[0,0,2,2]>(x)", "window"),
        (f"y = {MAX}(x)", "y = MaxPool<kernel_shape=[3,3]>(x)", "output size"),
        ("y = GlobalAveragePool(x)", "y = ReduceSum(x, axes)", "factor"),
        (f"y = {COUNTING}(x)", quantized(AVERAGE), "divisor"),
    ],
)
def test_a_change_is_found_with_its_cause(source, port, cause):
    answer = compared(source, port)
    (pair,) = answer["pairs"]
    assert (answer["exact"], pair["exact"], causes(answer)) == (False, False, [[cause]])
    assert cause == "output size" or (pair["max_difference"] > 0 and 0 < pair["differing"] <= 1)
    assert answer["summary"].startswith("The first layer at fault") and cause in answer["summary"]


@pytest.mark.parametrize(
    "pad",
    [
        "a = Pad(x, cells)",
        "a = Pad(x, ring, value)",
        "b = Pad(x, ring) a = Pad(b, ring, lowest)",
        "b = Pad(x, ring) c = Cast<to=10>(b) a = Cast<to=1>(c)",
    ],
)
def test_a_pad_that_cannot_be_read_is_no_all_clear(pad):
    inputs = "float[n,4,h,w] x, int64[8] cells, float value"
    source = f"{pad} y = {MAX}(a)"
    answer = compared(source, source.replace("Pad(x", 'Pad<mode="edge">(x'), x=inputs)
    assert causes(answer) == [["unproven"]]


THREE = "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>"
FIVE = "MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>"


@pytest.mark.parametrize(
    ("source", "port"),
    [
        (f"y = {THREE}(x)", f"a = {MAX}(x) y = Slice(a, start, stop, axes, two)"),
        (f"y = {COUNTING}(x)", f"a = {AVERAGE}(x) b, c = Split<axis=2, num_outputs=2>(a) y = Concat<axis=2>(b, c)"),
        (f"y = {AVERAGE}(x)", f"a = {AVERAGE}(x) b = Slice(a, start, stop, axes, two) y = Mul(b, count)"),
        ("y = ReduceMin(x, axes)", "a = Neg(x) b = GlobalMaxPool(a) y = Neg(b)"),
        ("y = ReduceMax(x, axes)", "a = Mul(x, lowest) b = GlobalMaxPool(a) y = Mul(b, lowest)"),
        (f"y = {FIVE}(x)", f"a = {MAX}(x) y = {MAX}(a)"),
        (
            f"a = {MAX}(x) b = {FIVE}(x) y = Concat<axis=1>(a, b)",
            f"a = {MAX}(x) b = {MAX}(a) y = Concat<axis=1>(a, b)",
        ),
        (
            f"a = {MAX}(x) b = {MAX}(x) y = Concat<axis=1>(a, b)",
            f"a = {MAX}(x) b = {MAX}(a) y = Concat<axis=1>(a, b)",
        ),
    ],
)
def test_a_step_of_something_larger_is_neither_cleared_nor_blamed_nor_replaced(source, port):
    for first, second in ((source, port), (port, source)):
        answer = compared(first, second)
        assert not answer["exact"] and {cause for pair in causes(answer) for cause in pair} <= {"unproven"}
        fixed = fix(model(second), like=model(first))
        assert (fixed["changes"], fixed["model"]) == ([], model(second)) and fixed["left"]


def test_slices_of_the_channels_are_no_part_of_a_layer():
    body = f"a = {MAX}(x) b, y = Split<axis=1, num_outputs=2>(a)"
    assert compared(f"y = {MAX}(x)", body)["exact"]


@pytest.mark.parametrize(
    ("source", "port", "cause"),
    [
        (f"a = {AVERAGE}(x) y = Relu(a)", f"a = Relu(x) y = {AVERAGE}(a)", ["activation"]),
        (f"a = {MAX}(x) y = Relu(a)", f"a = Relu(x) y = {MAX}(a)", []),
        (f"a = Conv(x, w) y = {MAX}(a)", f"a = Conv(x, w) b = Transpose<perm=[0,2,1,3]>(a) y = {MAX}(b)", ["window"]),
        (f"y = {AVERAGE}(x)", f"a = {COUNTING}(x) y = Mul(a, border)", []),
        (f"y = {COUNTING}(x)", f"a = {COUNTING}(x) y = Mul(a, border)", ["divisor"]),
        (f"y = {COUNTING}(x)", f"a = {COUNTING}(x) y = Mul(a, count)", ["unproven"]),
    ],
)
def test_the_nodes_around_a_layer_count(source, port, cause):
    assert causes(compared(source, port, x="float[1,4,4,4] x")) == [cause]


@pytest.mark.parametrize(
    ("source", "factor", "cause"),
    [
        ("y = Identity(a)", "f = Constant<value = float {1.01}>()", ["unproven"]),
        ("y = Mul(a, count)", "f = Constant<value = float {64.5}>()", ["unproven"]),
        ("y = Mul(a, count)", "f = Constant<value = float {64}>()", []),
        ("y = Mul(a, count)", "k = Constant<value = uint8 {129}>() f = DequantizeLinear(k, half)", []),
        ("y = Mul(a, count)", "k = Constant<value = uint8 {135}>() f = DequantizeLinear(k, half)", ["unproven"]),
        ("y = Mul(a, count)", "k = Constant<value = int32 {129}>() f = DequantizeLinear(k, half)", ["unproven"]),
    ],
)
def test_only_a_factor_that_is_stored_in_8_bits_may_be_a_little_off(source, factor, cause):
    start = f"half = Constant<value = float {{0.5}}>() a = {AVERAGE}(x)"
    answer = compared(f"{start} {source}", f"{start} {factor} y = Mul(a, f)")
    assert (causes(answer), answer["exact"]) == ([cause], not cause)


def test_layers_that_each_pool_one_axis_are_told_apart():
    rows, columns = (f"AveragePool<kernel_shape={sizes}>(x)" for sizes in ([1, 8], [8, 1]))
    answer = compared(f"a = {rows} b = {columns} y = Add(a, b)", f"d = {columns} c = {rows} y = Add(c, d)")
    assert (answer["exact"], partners(answer)) == (True, {"a": "c", "b": "d"})


def test_a_pad_of_the_channels_is_not_a_layers_own():
    body = f"a = Pad(x, channels) y = {MAX}(a)"
    assert compared(body, body)["exact"]


def test_quantization_is_no_fault():
    answer = compared(f"y = {COUNTING}(x)", quantized(COUNTING))
    assert (answer["exact"], answer["pairs"][0]["same_quantization"]) == (True, False)
    assert "rounding was not compared" in answer["summary"]


def test_a_difference_that_only_some_sizes_show_is_found_where_sizes_are_open():
    layer = "y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode={}>(x)"
    assert compared(layer.format(0), layer.format(1))["exact"]
    assert causes(compared(layer.format(0), layer.format(1), x="float[n,4,h,w] x")) == [["output size"]]


def test_parallel_branches_pair_by_their_place_and_not_by_their_operators():
    source = f"a = {MAX}(x) b = {AVERAGE}(x) c = {COUNTING}(x) y = Concat<axis=1>(a, b, c)"
    port = f"r1 = {COUNTING}(x) q1 = {MAX}(x) p1 = {AVERAGE}(x) y = Concat<axis=1>(p1, q1, r1)"
    answer = compared(source, port)
    assert partners(answer) == {"a": "p1", "b": "q1", "c": "r1"}
    assert causes(answer) == [["op"], ["op"], []]


def test_a_missing_layer_is_listed_and_the_others_keep_their_partners():
    source = f"a = {MAX}(x) b = Conv(a, w) c = {MAX}(b) d = Conv(c, w) y = {MAX}(d)"
    port = f"a = {MAX}(x) b = Conv(a, w) d = Conv(b, w) y = {MAX}(d)"
    for file, answer in (("source", compared(source, port)), ("port", compared(port, source))):
        assert partners(answer) == {"a": "a", "y": "y"}
        assert (answer["exact"], [one["file"] for one in answer["unpaired"]]) == (False, [file])
        assert "not ruled out" in answer["summary"]


def test_layers_that_nothing_tells_apart_are_not_guessed():
    source = f"a = {AVERAGE}(x) b = {COUNTING}(x) y = Sub(a, b)"
    answer = compared(source, f"a = {COUNTING}(x) b = {AVERAGE}(x) y = Sub(a, b)")
    assert not answer["exact"]


def test_a_skipped_layer_is_no_all_clear():
    body = "y = ReduceMean(x)"
    answer = compared(body, body)
    assert (answer["exact"], [one["file"] for one in answer["skipped"]]) == (False, ["source", "port"])


def test_an_input_of_another_size_is_reported_and_not_mended():
    source, port = model(f"y = {MAX}(x)"), model(f"y = {MAX}(x)", "float[1,4,9,8] x")
    assert causes(diff(source, port)) == [["input size"]]
    fixed = fix(port, like=source)
    assert (fixed["model"], fixed["changes"], len(fixed["left"])) == (port, [], 1)


def test_a_refusal_names_the_model_at_fault():
    good = model(f"y = {MAX}(x)")
    for call, parameter in [
        (lambda: diff(b"text", good), "source"),
        (lambda: diff(good, good[:40]), "port"),
        (lambda: fix(good, like=3), "like"),
        (lambda: fix(good, like=good, integer_only="no"), "integer_only"),
    ]:
        with pytest.raises(PoolError, match=f"^{parameter} ") as refused:
            call()
        assert refused.value.parameter == parameter


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("fixed_version_1").iterdir()), ids=lambda one: one.name
)
def test_stored_labels_are_still_read(path):
    result = found(path)
    assert ([layer["operator"] for layer in result["layers"]], result["skipped"]) == (["poolhouse fix"], [])


def test_a_source_that_runs_otherwise_than_its_graph_clears_no_port():
    layer, odd = "AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1>", "float[1,4,7,7] x"
    assert causes(compared(quantized(layer), f"y = {layer}(x)", x=odd)) == [["unproven"]]
    assert causes(compared(f"y = {layer}(x)", quantized(layer), x=odd)) == [["overhang"]]
    assert compared(quantized(layer), f"y = {layer}(x)")["exact"]
    assert compared(quantized(layer), quantized(layer), x=odd)["exact"]
