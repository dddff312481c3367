"""What sets `openvino` apart, with values that its CPU plugin gave; and the runtimes that have no dialect."""

import random

import numpy as np
import onnx.parser
import pytest

import poolhouse
from tests.cases import assert_same, values
from tests.core.test_models import in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")

LOWEST = float(np.finfo(np.float32).min)
CEIL = {"dialect": "openvino", "data_format": "W", "strides": 2, "ceil_mode": True}
KEPT = CEIL | {"variant": "ceil", "ksize": 2, "explicit_paddings": 1}
XML = """<layer id="3" name="p" type="AvgPool" version="opset14">
    <data kernel="3, 3" strides="2, 2" pads_begin="1, 0" pads_end="1, 2" exclude-pad="false" auto_pad="explicit"
        rounding_type="ceil"/>
    <input><port id="0" precision="FP32"><dim>-1</dim><dim>2</dim><dim>4</dim><dim>4</dim></port></input>
</layer>"""


def pooled(cells, dtype="float32", **params):
    return poolhouse.pool(np.array(cells, dtype), **params).tolist()


def refusal(function, *arguments, **keywords):
    with pytest.raises(poolhouse.PoolError) as caught:
        function(*arguments, **keywords)
    return caught.value


@pytest.mark.parametrize(("pad", "wanted"), [(1, [1, 3, 4 / 3]), (0, [2, 3.5])])
def test_overhang_counts_only_beside_some_padding(pad, wanted):
    layer = CEIL | {"op": "avg", "ksize": 3, "explicit_paddings": pad, "count_include_pad": True}
    assert pooled([1, 2, 3, 4], **layer) == pytest.approx(wanted)
    found = poolhouse.compare(np.arange(1, 5, dtype="float32"), dialects=["pytorch"], **layer)["dialects"]["pytorch"]
    assert [one["cause"] for one in found["causes"]] == ["overhang"] * pad
    assert poolhouse.translate([4], to="pytorch", **layer)["notes"] == []


def test_the_variant_ceil_keeps_a_window_that_reads_nothing():
    assert pooled([-1, -2, -3], op="max", **KEPT | {"variant": None}) == [-1, -2]
    assert pooled([-1, -2, -3], op="max", **KEPT) == [-1, -2, LOWEST]
    assert pooled([-1, -2, -3], "int8", op="max", **KEPT) == [-1, -2, -128]
    assert pooled([1, 2, 3], op="avg", count_include_pad=True, **KEPT) == [0.5, 2.5, 0]


@pytest.mark.parametrize("more", [{"op": "avg"}, {"op": "max", "return_indices": True}, {"op": "median"}])
def test_a_kept_window_that_has_no_value_is_refused(more):
    error = refusal(pooled, [1, 2, 3], **KEPT | more)
    assert error.parameter == "ceil_mode" and "openvino/ceil" in str(error)


@pytest.mark.parametrize("seed", range(60))
def test_a_kept_window_is_as_if_the_input_were_padded_with_the_lowest_value(seed):
    draw = random.Random(seed)
    dtype, space = draw.choice(["float32", "float16", "int8", "uint8", "int32", "uint32"]), "DHW"[draw.randrange(3) :]
    letters = draw.choice([f"N{space}C", f"NC{space}"])
    sizes = {"N": 2, "C": draw.choice([1, 3, 40]), **{at: draw.choice([3, 5, 5, 6, 21]) for at in space}}
    x = values(draw, [sizes[at] for at in letters], dtype, specials=False)
    lowest = (np.finfo if "float" in dtype else np.iinfo)(dtype).min
    padded = np.pad(x, [(1, 2) if at in space else (0, 0) for at in letters], constant_values=lowest)
    want = poolhouse.pool(padded, op="max", ksize=2, data_format=letters)
    assert_same(poolhouse.pool(x, op="max", **KEPT | {"data_format": letters}), want, any_zero=True)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("more", [{"op": "max"}, {"op": "avg", "count_include_pad": True}])
def test_a_kept_window_is_explained_diagnosed_and_given_vectors(dtype, more):
    x, layer = np.array([-9, -2, -30], dtype), KEPT | more
    y = poolhouse.pool(x, **layer)
    assert poolhouse.explain(x, index=[2], **layer)["counts"]["input"] == 0
    assert poolhouse.compare(x, expected=y, **layer | {"variant": None})["runtimes"] == ["openvino/ceil"]
    assert poolhouse.compare(x, expected=y + np.array([0, 0, 5], dtype) + 1, **layer)["runtimes"] == []
    found = poolhouse.vectors(x.shape, dtype, **layer)
    assert_same(found["outputs"], np.stack([poolhouse.pool(one, **layer) for one in found["inputs"]]))


def test_adaptive_maxima_have_their_own_rules():
    x, layer = np.array([[[np.nan, 1], [3, 2]]], np.float32), {"op": "max", "dialect": "openvino"}
    assert poolhouse.pool(x, ksize=1, return_indices=True, **layer)[1].ravel().tolist() == [0, 1, 2, 3]
    assert poolhouse.pool(x, output_size=2, return_indices=True, **layer)[1].ravel().tolist() == [0, 1, 0, 1]
    assert poolhouse.pool(x, ksize=1, **layer)[0, 0, 0] == LOWEST
    assert np.isnan(poolhouse.pool(x, output_size=2, **layer)[0, 0, 0])


@pytest.mark.parametrize("scale", [{"input_scale": 0.5}, {"input_range": [0, 6]}])
def test_a_quantized_average_is_refused_by_name(scale):
    error = refusal(pooled, [1, 2], "int8", op="avg", ksize=2, **CEIL | scale)
    assert error.parameter in scale and "openvino" in str(error) and "int8" in str(error)


@pytest.mark.parametrize(
    ("given", "node", "verdicts"),
    [
        ("float[1,2,4]", "AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1>", ["exact", "exact"]),
        (
            "float[1,2,4]",
            "AveragePool<kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1, count_include_pad=1>",
            ["divisor", "divisor"],
        ),
        ("float[1,2,3]", "MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>", ["exact", "ceil_mode"]),
        ("float[1,2,N]", "MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>", ["exact", "ceil_mode"]),
        ("float[1,2,3]", "MaxPool<kernel_shape=[4], strides=[2], ceil_mode=1>", ["unproven", "unproven"]),
        ("double[1,2,4]", "MaxPool<kernel_shape=[2]>", ["unproven", "unproven"]),
    ],
)
def test_audit_says_exact_only_where_the_plugin_is(given, node, verdicts):
    graph = f"g ({given} x) => ({given.partition('[')[0]}[A,B,C] y) {{ y = {node}(x) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> {graph}').SerializeToString()
    (layer,) = poolhouse.audit(model, to=["openvino", "openvino/ceil"])["layers"]
    targets = layer["targets"].values()
    assert [
        one.get("parameter") or ("exact" if one["exact"] else one["causes"][0]["cause"]) for one in targets
    ] == verdicts


def test_only_the_default_variant_is_given_ceil_torch():
    layer = {"op": "max", "dialect": "pytorch", "ksize": 2, "ceil_mode": True}
    new, old = (poolhouse.translate([1, 1, 3, 3], to=to, **layer)["operators"] for to in ("openvino", "openvino/ceil"))
    assert new[0]["attributes"] == {"kernel_shape": [2, 2], "strides": [2, 2], "rounding_type": "ceil_torch"}
    assert "rounding_type" not in old[0]["attributes"]


def test_indices_beyond_its_arithmetic_are_not_exact():
    layer = {"op": "max", "dialect": "pytorch", "ksize": 2, "return_indices": True, "to": "openvino"}
    assert [poolhouse.translate([1, 2, side, side], **layer)["exact"] for side in (64, 4096)] == [True, False]


def test_a_layer_of_an_ir_file_is_parsed():
    found = poolhouse.parse(XML)
    window = {"ksize": [3, 3], "strides": [2, 2], "explicit_paddings": [[1, 1], [0, 2]], "data_format": "NCHW"}
    rules = {"dialect": "openvino", "variant": "ceil", "ceil_mode": True, "count_include_pad": True}
    assert found["params"] == {"op": "avg", **window, **rules}
    assert (found["input"], found["warnings"]) == ({"shape": [None, 2, 4, 4], "dtype": "float32"}, [])


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ('"ceil"', '"round"', "rounding_type"),
        ('"explicit"', '"1"', "auto_pad"),
        ('exclude-pad="false"', "", "exclude-pad"),
        ('"false"', '"maybe"', "exclude-pad"),
        ('"1, 2"', '"1"', "pads_end"),
        ('"3, 3"', '"3, x"', "ksize"),
        ("FP32", "U4", "precision"),
        ("</input>", "", "well-formed"),
        ('"2, 2"', '"&e;"', "well-formed"),
        ("</layer>", f"</layer>{XML}", "exactly one"),
        ("auto_pad", "mode", "mode"),
    ],
)
def test_a_damaged_layer_is_refused(old, new, word):
    assert word in str(refusal(poolhouse.parse, XML.replace(old, new)))


@pytest.mark.parametrize(
    ("name", "title"),
    [("coreml", "Core ML"), ("Core ML", "Core ML"), ("TensorRT", "TensorRT"), ("trt", "TensorRT"), ("jax/cpu", "JAX")],
)
def test_a_runtime_without_a_dialect_is_sent_to_compare(name, title):
    x, layer = np.ones((1, 2, 2, 1), np.float32), {"op": "max", "ksize": 2}
    errors = [
        ("dialect", refusal(poolhouse.pool, x, dialect=name, **layer)),
        ("dialect", refusal(poolhouse.parse, "max_pool2d(x, 2)", dialect=name)),
        ("to", refusal(poolhouse.translate, x.shape, to=name, **layer)),
        ("to", refusal(poolhouse.audit, b"", to=["onnx", name])),
        ("dialects", refusal(poolhouse.compare, x, dialects=["onnx", name], **layer)),
    ]
    for parameter, error in errors:
        assert error.parameter == parameter and all(word in str(error) for word in (title, "compare", "expected"))
    assert "compare" not in str(refusal(poolhouse.pool, x, dialect="onxx", **layer))
