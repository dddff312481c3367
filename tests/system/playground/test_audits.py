"""Every layer that an audit says differs opens with a marked cell. POOLHOUSE_TEST_SEED tries other layers."""

import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import expect

import poolhouse
from tests.frameworks.runtimes import tflite_model
from tests.servers import ROOT

from .pages import cells, drop, enter, field, reload, rows, settle, shown_input

PADDED = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}


def model_of(path, layers):
    """Each layer is an operator, its input's shape, its attributes, and none or two pairs of a scale and zero point."""
    nodes, inputs, outputs, constants = [], [], [], []
    for at, (operator, shape, attributes, *sides) in enumerate(layers):
        x, y, kind = f"x{at}", f"y{at}", TensorProto.FLOAT
        for name, (scale, zero_point) in zip((x, y), sides, strict=False):
            constants += [numpy_helper.from_array(np.array(scale, np.float32), f"{name}s")]
            constants += [numpy_helper.from_array(np.array(zero_point), f"{name}z")]
            kind = constants[-1].data_type
        if sides:
            nodes += [
                helper.make_node("DequantizeLinear", [x, f"{x}s", f"{x}z"], [f"{x}f"]),
                helper.make_node(operator, [f"{x}f"], [f"{y}f"], **attributes),
                helper.make_node("QuantizeLinear", [f"{y}f", f"{y}s", f"{y}z"], [y]),
            ]
        else:
            nodes += [helper.make_node(operator, [x], [y, f"{y}i"] if operator == "MaxPool" else [y], **attributes)]
            outputs += [helper.make_tensor_value_info(name, TensorProto.INT64, None) for name in nodes[-1].output[1:]]
        inputs.append(helper.make_tensor_value_info(x, kind, shape))
        outputs.append(helper.make_tensor_value_info(y, kind, None))
    graph = helper.make_graph(nodes, "layers", inputs, outputs, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path)
    return path


def open_each(page, model):
    """Open each layer, and then each runtime's name, where the audit found a difference. Return how many names."""
    count = 0
    page.locator("#file").set_input_files(model)
    for number, layer in enumerate(poolhouse.audit(model)["layers"], 1):
        differs = [name for name, target in layer["targets"].items() if target.get("max_difference") is not None]
        differs = [name for name in differs if not layer["targets"][name]["exact"]]
        page.get_by_role("button", name=f"Open layer {number}", exact=True).click()
        settle(page)
        if differs:
            expect(page.locator("td.differs.chosen"), str(layer["params"])).to_be_in_viewport()
        page.locator(".layers > li > details").nth(number - 1).evaluate("details => details.open = true")
        for name in differs:
            page.get_by_role("button", name=f"Layer {number} in {name}", exact=True).click()
            settle(page)
            shown = layer["fault"]["runtime"] if layer["fault"] and name == "onnx" else name
            card = page.locator(f"[id='answer-{shown}']")
            assert card.locator("td.differs.chosen").count() == 1, (name, layer["input"], layer["params"])
        for name, target in layer["targets"].items():
            assert not (target.get("exact") and page.locator(f"[id='answer-{name}'] .differs").count()), name
        count += len(differs)
    return count


@pytest.mark.parametrize("name", ["kws_ref_model", "vww_96_int8", "pretrainedResnet_quant"])
def test_real_models(page, name):
    assert open_each(page, ROOT.parent / f"shared/models/{name}.tflite")


@pytest.mark.parametrize(("counts", "rival", "other"), [(0, "pytorch", "tflite"), (1, "tflite", "pytorch")])
def test_each_framework_counts_padding_by_its_own_rule(page, visit, tmp_path, counts, rival, other):
    layer = ("AveragePool", [1, 192, 28, 28], PADDED | {"count_include_pad": counts})
    drop(page, model_of(tmp_path / "padded.onnx", [layer]))
    page.get_by_role("button", name="Open layer 1").click()
    settle(page)
    x = shown_input(page)
    want = poolhouse.pool(x, op="avg", dialect=rival, ksize=3, strides=1, explicit_paddings=1, data_format="HW")
    border = np.pad(np.zeros(np.subtract(x.shape, 2), bool), 1, constant_values=True) & (want != 0)
    for shown in (page, visit(page.url)):
        expect(shown.locator(f"#answer-{rival} .differs")).to_have_count(int(border.sum()))
        np.testing.assert_array_equal(np.array(rows(shown, rival), np.float32), want)
        expect(shown.locator(f"#answer-{rival}")).to_contain_text(f"{border.sum()} of {x.size} differ")
        expect(shown.locator(f"#answer-{rival}")).to_contain_text("cause: divisor")
        expect(shown.locator(f"#answer-{other}")).to_contain_text("no difference")
        expect(shown.locator("#summary")).to_contain_text("qnnpack = pytorch")
    cells(page, rival).first.click()
    expect(page.locator("#steps b").last).to_have_text(rows(page, rival)[0][0])
    field(page, "own_divisors").uncheck()
    expect(page.locator(".differs")).to_have_count(0)


def test_a_grid_that_hides_the_difference_gives_way(page, tmp_path):
    enter(page, grid="0 0 0\n0 0 0\n0 0 0")
    assert open_each(page, model_of(tmp_path / "small.onnx", [("AveragePool", [1, 1, 3, 3], PADDED)]))


def test_indices_and_open_sizes(page, tmp_path):
    side = (0.05, np.int8(-3))
    layers = [
        ("MaxPool", [1, 4, 6, 6], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("AveragePool", ["n", "c", "h", "w"], {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ("GlobalAveragePool", ["n", "c", 4], {}, side, side),
    ]
    assert open_each(page, model_of(tmp_path / "odd.onnx", layers)) >= len(layers)


def test_a_runtime_that_departs_from_its_graph_is_the_one_that_is_marked(page, tmp_path):
    attributes = {"kernel_shape": [1, 2], "strides": [1, 2], "ceil_mode": 1, "count_include_pad": 1}
    layer = ("AveragePool", [1, 1, 1, 3], attributes, *[(0.5, np.uint8(0))] * 2)
    drop(page, model := model_of(tmp_path / "overhang.onnx", [layer]))
    expect(page.locator(".layers > li > details > summary")).to_contain_text("onnx/fused, departs from its graph")
    page.get_by_role("button", name="Open layer 1").click()
    expect(page.locator("[id='answer-onnx/fused'] .differs.chosen")).to_be_visible()
    enter(page, grid="100 100 100")
    assert (rows(page, "onnx"), rows(page, "onnx/fused")) == ([["100", "100"]], [["100", "50"]])
    reload(page)
    assert open_each(page, model)


def test_random_quantized_layers(page, tmp_path):
    rng = random.Random(int(os.environ.get("POOLHOUSE_TEST_SEED", "0")))

    def layer():
        kind, lowest = rng.choice([(np.int8, -128), (np.uint8, 0)])
        sides = [(rng.uniform(0.01, 0.1), kind(lowest + rng.choice([0, rng.randrange(256)]))) for _ in range(2)]
        sides = rng.choice([sides, sides[:1] * 2])
        shape = [1, rng.choice([3, 8, 20, 64]), *[rng.choice([5, 7, 12, 14])] * 2]
        sliding = {"kernel_shape": [rng.randint(2, 5)] * 2, "strides": [rng.randint(1, 3)] * 2}
        sliding |= {"pads": [rng.randint(0, 1)] * 4, "ceil_mode": rng.randint(0, 1)}
        operator, attributes = rng.choice(
            [
                ("GlobalAveragePool", {}),
                ("AveragePool", {"kernel_shape": shape[2:]}),
                ("AveragePool", sliding | {"count_include_pad": rng.randint(0, 1)}),
                ("MaxPool", sliding),
            ]
        )
        return operator, shape, attributes, *sides

    assert open_each(page, model_of(tmp_path / "random.onnx", [layer() for _ in range(8)]))


def test_an_activation_that_a_default_interpreter_rounds_in_its_own_way(page, tmp_path):
    p = {"op": "max", "ksize": [2, 2], "strides": [2, 2], "padding": "VALID", "activation": "RELU_N1_TO_1"}
    model = tflite_model(np.zeros((1, 4, 4, 2), np.int8), p | {"input_scale": 6 / 255, "input_zero_point": 0})
    (path := tmp_path / "clamped.tflite").write_bytes(model.flatbuffer())
    assert poolhouse.audit(path, to="qnnpack")["layers"][0]["targets"]["qnnpack"]["max_difference"] == 1
    drop(page, path)
    page.get_by_role("button", name="Open layer 1", exact=True).click()
    settle(page)
    expect(page.locator("td.differs.chosen")).to_be_in_viewport()
    expect(page.locator("#own-activation select")).to_have_value("RELU_N1_TO_1")
