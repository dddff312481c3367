"""From two dropped models to their diff, and to a fixed file."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import expect

import poolhouse
from tests.servers import ROOT, Server

from .pages import copied, drop, enter, field, problem_by, settle

RESNET = ROOT.parent / "shared/models/pretrainedResnet_quant.tflite"
SHAPE = [1, 4, 8, 8]
HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}
PADDED = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
MARKUP = "<img src=x onerror=alert(1)>"


def chain(path, *layers, shape=SHAPE, quantization=None, **saving):
    """Save an ONNX model of these layers, each an operator, a name and attributes. A float one starts with a Conv."""
    if quantization:
        kind, constants = TensorProto.INT8, {"s": np.float32(quantization[0]), "z": np.int8(quantization[1])}
        steps = [("DequantizeLinear", "in", {}, "s", "z"), *layers, ("QuantizeLinear", "out", {}, "s", "z")]
    else:
        kind, constants = TensorProto.FLOAT, {"w": np.ones([shape[1], shape[1], 1, 1], np.float32)}
        steps = [("Conv", "conv", {}, "w"), *layers]
    nodes = [
        helper.make_node(operator, [f"t{at}", *inputs], [f"t{at + 1}"], name, **attributes)
        for at, (operator, name, attributes, *inputs) in enumerate(steps)
    ]
    x, y = helper.make_tensor_value_info("t0", kind, shape), helper.make_tensor_value_info(f"t{len(nodes)}", kind, None)
    weights = [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path, **saving)
    return path


def network(path, counts_padding, name="blur", **saving):
    average = ("AveragePool", name, PADDED | {"count_include_pad": counts_padding})
    return chain(path, ("MaxPool", "shrink", HALVING), average, **saving)


@pytest.fixture
def source(tmp_path):
    return network(tmp_path / "trained.onnx", 1)


@pytest.fixture
def port(tmp_path):
    return network(tmp_path / "net.onnx", 0)


@pytest.fixture
def quantized_port(tmp_path):
    """RESNET's average, which ONNX rounds in another way."""
    params = poolhouse.audit(RESNET, to="onnx")["layers"][0]["params"]
    quantization = params["input_scale"], params["input_zero_point"]
    layer = ("AveragePool", "average", {"kernel_shape": [8, 8], "strides": [8, 8]})
    return chain(tmp_path / "resnet.onnx", layer, shape=[1, 64, 8, 8], quantization=quantization)


def press(page, name):
    page.get_by_role("button", name=name).click()


def shows_diff(page, source, port):
    answer = poolhouse.diff(source, port)
    expect(page.locator("#held p")).to_have_text([f"Source: {source.name} Remove", f"Port: {port.name} Remove"])
    expect(page.locator("#diff .shown > :first-child")).to_have_text(answer["summary"])
    classes = ["" if pair["exact"] else "faulty" for pair in answer["pairs"]]
    expect(page.locator("#diff li")).to_have_class(classes)
    expect(page.locator("#audit")).to_have_text("")
    return answer


def fixed(page):
    with page.expect_download() as download:
        press(page, "Fix the port")
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_from_two_models_to_a_fixed_one(page, source, port, tmp_path):
    drop(page, source, port)
    pair = shows_diff(page, source, port)["pairs"][1]
    expect(page.locator("#diff summary")).to_contain_text(["Exact: shrink", "% of cells (divisor): blur"])
    expect(page.get_by_text(pair["causes"][0]["detail"])).to_be_visible()
    name, content = fixed(page)
    assert (name, content) == ("net.fixed.onnx", poolhouse.fix(port, like=source)["model"])
    expect(page.locator("#fix")).to_contain_text("1 changed layer; no fault is left")
    expect(page.locator("#fix summary")).to_contain_text("It had 1 operator, and now has 1 operator")
    expect(page.locator("#fix")).not_to_contain_text("other files")

    (tmp_path / name).write_bytes(content)
    drop(page, tmp_path / name)
    assert shows_diff(page, source, tmp_path / name)["exact"]
    expect(page.locator("#fix")).to_be_hidden()


def test_one_after_the_other_by_keyboard(page, source, port):
    page.locator("#file").set_input_files(port)
    expect(page.locator("#audit")).to_contain_text("net.onnx has 2 pooling layers")
    page.locator("#file").set_input_files(source)
    shows_diff(page, port, source)
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    shows_diff(page, source, port)
    for _ in range(5):  # two pairs, the open one's two layers, and the button
        page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.path().read_bytes() == poolhouse.fix(port, like=source)["model"]
    page.get_by_role("button", name="Remove the port").press("Enter")
    expect(page.locator("#models")).to_be_focused()
    expect(page.locator("#audit")).to_contain_text("trained.onnx has 2 pooling layers")
    expect(page.locator("#diff")).to_have_text("")
    page.get_by_role("button", name="Remove the model").press("Enter")
    expect(page.locator("#models")).to_be_hidden()
    expect(page.locator("#file")).to_be_focused()


def exported_by_pytorch(folder):
    import torch  # noqa: PLC0415  (it takes seconds)

    model = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 1), torch.nn.MaxPool2d(2), torch.nn.AvgPool2d(3, 1, 1))
    torch.export.save(torch.export.export(model, (torch.zeros(SHAPE),)), folder / "trained.pt2")
    return folder / "trained.pt2", network(folder / "net.onnx", 0)


def saved_by_keras(folder):
    import keras  # noqa: PLC0415  (it takes seconds)

    pooling = [keras.layers.MaxPooling2D(2), keras.layers.AveragePooling2D(3, 1, "same")]
    keras.Sequential([keras.Input([8, 8, 4]), keras.layers.Conv2D(4, 1), *pooling]).save(folder / "trained.keras")
    return folder / "trained.keras", network(folder / "net.onnx", 1)


@pytest.mark.parametrize("make", [exported_by_pytorch, saved_by_keras])
def test_a_framework_s_own_file_is_audited_and_is_always_the_source(page, tmp_path, make):
    source, port = make(tmp_path)
    drop(page, source)
    press(page, "Open layer 2")
    expect(page.locator("td.differs.chosen")).to_be_in_viewport()
    drop(page, source, source)
    expect(page.locator("#diff").get_by_role("alert")).to_contain_text("Neither can be the port")
    page.locator("#file").set_input_files([port, source])
    shows_diff(page, source, port)
    expect(page.locator("#swap")).to_be_hidden()
    assert fixed(page)[1] == poolhouse.fix(port, like=source)["model"]
    press(page, "Open the source of pair 2")
    expect(page.locator("#sampling")).to_contain_text(f"of {source.name}")
    expect(field(page, "dialect")).to_have_value({".pt2": "pytorch", ".keras": "tensorflow"}[source.suffix])


def test_a_pair_opens_on_a_sample_only_where_its_runtimes_differ(page, source, port, quantized_port):
    drop(page, RESNET, quantized_port)
    for side, rival in [("source", "onnx/fused"), ("port", "tflite")]:
        press(page, f"Open the {side} of pair 1")
        expect(page.locator(f"[id='answer-{rival}'] td.differs.chosen")).to_be_in_viewport()
    drop(page, source, port)
    expect(page.locator("#sampling")).to_have_text("")
    for side, counts_padding in [("source", "true"), ("port", "false")]:
        press(page, f"Open the {side} of pair 2")
        expect(field(page, "count_include_pad")).to_have_value(counts_padding)
        expect(page.locator("#sampling")).to_contain_text("The cards do not show how the two differ")


def test_integer_only(page, quantized_port):
    drop(page, quantized_port, RESNET)
    assert fixed(page) == (f"{RESNET.stem}.fixed.tflite", poolhouse.fix(RESNET, like=quantized_port)["model"])
    page.get_by_label("Integer only").check()
    expect(page.locator("#fix .shown")).to_have_text("")
    wanted = poolhouse.fix(RESNET, like=quantized_port, integer_only=True)["model"]
    assert fixed(page) == (f"{RESNET.stem}.fixed-integer.tflite", wanted)
    expect(page.locator("#fix summary")).to_contain_text("without float arithmetic")


def test_a_port_that_cannot_be_mended_gives_no_file(page, tmp_path):
    small, large = (
        chain(tmp_path / f"{side}.onnx", ("MaxPool", "p", HALVING), shape=[1, 4, side, 8]) for side in (8, 9)
    )
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    drop(page, small, large)
    press(page, "Fix the port")
    [left] = poolhouse.fix(large, like=small)["left"]
    expect(page.locator("#fix .unjudged")).to_contain_text(left["reason"])
    expect(page.locator("#fix")).to_contain_text("there is no file; 1 layer could not be cleared")
    assert not downloads


def test_a_translation_without_floats(page):
    enter(page, dialect="onnx/fused", padding="VALID", to="tflite")
    expect(page.locator("#translation")).to_contain_text("Exact in tflite")
    field(page, "integer_only").check()
    settle(page)
    expect(page.locator("#translation")).to_contain_text("Not exact in tflite")
    expect(page.locator("#translation")).to_contain_text("without float arithmetic")
    assert "DEQUANTIZE" not in copied(page, "Copy the translation")
    page.reload()
    expect(page.locator("#translation")).to_contain_text("Not exact in tflite")


def test_what_was_not_judged_is_listed(page, tmp_path):
    shrink = ("MaxPool", "shrink", HALVING)
    source = chain(tmp_path / "a.onnx", shrink, ("GlobalAveragePool", "head", {}))
    port = chain(tmp_path / "b.onnx", shrink, ("MaxPool", "odd", {"kernel_shape": [0, 0]}))
    drop(page, source, port)
    answer = shows_diff(page, source, port)
    assert answer["unpaired"]
    assert answer["skipped"]
    lines = [
        f"{kind.title()} in the {layer['file']}: {layer['name']} ({layer['operator']}). {layer['reason']}"
        for kind in ("unpaired", "skipped")
        for layer in answer[kind]
    ]
    expect(page.locator("#diff .unjudged")).to_have_text(lines)


def test_long_names_with_markup_and_external_data_on_a_phone(phone, source, tmp_path):
    external = {"save_as_external_data": True, "size_threshold": 0, "location": f"{MARKUP}.data"}
    port = network(tmp_path / f"{'n' * 80}{MARKUP}.onnx", 0, MARKUP + "x" * 200, **external)
    drop(phone, source, port)
    shows_diff(phone, source, port)
    assert fixed(phone)[1] == poolhouse.fix(port, like=source)["model"]
    expect(phone.locator("#fix")).to_contain_text(f"Put it in the port's folder, with {MARKUP}.data")
    phone.get_by_role("button", name="Open the port of pair 2").tap()
    expect(phone.locator("#sampling")).to_contain_text(MARKUP)
    expect(phone.locator("img")).to_have_count(0)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_answer_is_never_shown_for_newer_files(page, source, port):
    held, downloads = [], []
    page.on("download", lambda download: downloads.append(download))
    drop(page, source, port)
    shows_diff(page, source, port)
    page.route("**/fix?*", lambda route: held.append(route))
    page.route("**/diff", lambda route: held.append(route))
    with page.expect_request("**/fix?*"):
        press(page, "Fix the port")
    with page.expect_request("**/diff"):
        drop(page, source, source)
    expect(page.locator("#diff")).to_have_text("Comparing…")
    expect(page.locator("#fix")).to_be_hidden()
    with page.expect_request("**/diff"):
        drop(page, port, source)
    for route in reversed(held):
        route.continue_()
    page.unroute_all()
    shows_diff(page, port, source)
    expect(page.locator("#fix .shown")).to_have_text("")
    assert not downloads


def test_a_problem_names_its_file(page, source, port, photograph, tmp_path):
    alerts, broken = page.get_by_role("alert"), tmp_path / "broken.tflite"
    broken.write_text("no")
    for files in [(source, broken), (broken, port)]:
        drop(page, source, port)
        shows_diff(page, source, port)
        drop(page, *files)
        expect(alerts).to_contain_text("broken.tflite: ")
        expect(page.locator("#diff .shown")).to_have_text("")
    page.locator("#file").set_input_files([source, port])
    for files in [(source, port, port), (source, photograph)]:
        drop(page, *files)
        expect(problem_by(page, "#file")).to_contain_text("one image, one model, or two models")
        shows_diff(page, source, port)
    network(port, 0, "exported again")
    press(page, "Fix the port")
    expect(page.locator("#fix").get_by_role("alert")).to_contain_text("net.onnx has changed")
    page.locator("#file").set_input_files(port)
    shows_diff(page, source, port)
    expect(alerts).to_have_count(0)


def test_two_models_wait_for_the_key(visit, source, port):
    with Server("--api-key", "sesame") as server:
        page = visit(server.url)
        expect(page.locator("#key")).to_be_focused()
        for model in (source, port):
            drop(page, model)
            settle(page)
        page.locator("#key").fill("sesame")
        shows_diff(page, source, port)
