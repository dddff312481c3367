"""From a layer, a model or a wrong output to its fix."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from playwright.sync_api import expect

import poolhouse
from tests.servers import POOLHOUSE, ROOT

from .pages import cells, copied, drop, enter, field, paste, problem_by, rows, settle, shown_input

RESNET = ROOT.parent / "shared/models/pretrainedResnet_quant.tflite"
INCEPTION = Path(onnx.__file__).parent / "backend/test/data/light/light_inception_v1.onnx"


@pytest.mark.parametrize("layer", [torch.nn.MaxPool2d(3, 2, 1, ceil_mode=True), torch.nn.AvgPool2d((9, 2))], ids=str)
def test_a_pasted_layer_gives_the_framework_s_answer(page, layer):
    enter(page, dtype="float32", dilations="2")
    paste(page, str(layer))
    want = layer(torch.from_numpy(shown_input(page))[None])[0]
    np.testing.assert_allclose(np.array(rows(page, "pytorch"), float), want, 1e-6)


def test_pasted_layers_of_other_ranks_and_other_text(page):
    for text, read in [
        ("nn.MaxPool1d(4)", "(W)"),
        ("nn.AvgPool3d(2)", "(D\u00d7H\u00d7W)"),
        ("nn.AdaptiveAvgPool2d(3)", "(H\u00d7W)"),
    ]:
        paste(page, text)
        expect(page.locator("#read")).to_contain_text(read)
        cells(page, "pytorch").last.click()
        expect(page.locator("#window .input").first).to_be_visible()
    paste(page, "<b>hello</b>")
    expect(problem_by(page, "#text")).to_be_visible()
    expect(cells(page, "pytorch")).to_have_count(9)


def test_a_grid_of_the_layer_s_own_shape_stays(page):
    sides = "kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>"
    enter(page, grid="11 12 13 14\n15 16 17 19")
    paste(page, f"%0 = tosa.max_pool2d %a {{{sides}}} : (tensor<1x2x4x1xi8>) -> tensor<1x1x2x1xi8>")
    expect(cells(page, "tosa")).to_have_text(["16", "19"])


def test_a_diagnosis(page):
    enter(page, expected=repr(np.int8([[3, 6, 6], [-3, 4, 6]]).reshape(1, 2, 3, 1)))
    expect(page.locator("#diagnosis")).to_contain_text("It matches tflite")
    enter(page, op="max", grid="-5 -3 -4", ksize="1x2", input_zero_point="0", expected="-3 0")
    expect(page.locator("#diagnosis")).to_contain_text("Cause: padding value")
    page.get_by_role("button", name="Explain the first").click()
    expect(page.locator("#steps")).to_contain_text("output [0, 0, 1, 0]")
    enter(page, grid="1 2 3 4 5", expected="1 3 5")
    page.get_by_role("button", name="Try it in the form").first.click()
    expect(page.locator("#diagnosis")).to_contain_text("It matches tflite")
    enter(page, expected="1 x")
    expect(problem_by(page, "expected")).to_contain_text("Line 1, value 2")
    expect(cells(page)).to_have_text(["1", "3", "5"])


def test_runtimes_are_chosen(page):
    page.get_by_text("Runtimes", exact=True).click()
    page.get_by_label("onnx/fused", exact=True).check()
    page.get_by_label("qnnpack", exact=True).uncheck()
    expect(page.locator("article h3")).to_have_text(["tflite", "tensorflow", "pytorch", "onnx", "onnx/fused"])
    cells(page, "onnx/fused").first.click()
    expect(page.locator("#steps")).to_contain_text("onnx/fused, output")


def test_from_a_model_to_a_translation_and_vectors(phone, tmp_path):
    [layer] = poolhouse.audit(RESNET)["layers"]
    drop(phone, RESNET)
    expect(phone.locator("#audit")).to_contain_text("AVERAGE_POOL_2D 8\u00d78, int8 ?\u00d78\u00d78\u00d764")
    phone.get_by_role("button", name="Layer 1 in onnx/fused").tap()
    expect(phone.locator("#translation")).to_contain_text("Exact in onnx/fused")
    settle(phone)
    translation = layer["targets"]["onnx/fused"]["translation"]
    assert copied(phone, "Copy the translation") == translation["snippet"]
    assert copied(phone, "Copy the plain operator") == translation["plain"]["snippet"]
    expect(phone.locator("#translation")).to_contain_text(f"{translation['operator_count']} operators")
    want = poolhouse.pool(shown_input(phone).astype(np.int8)[None, :, :, None], **layer["params"])
    expect(cells(phone)).to_have_text([str(want.item())])
    expect(cells(phone, "onnx/fused")).to_have_class("differs chosen")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375

    phone.get_by_text("Test vectors").tap()
    with phone.expect_download() as download:
        phone.get_by_role("button", name="Download vectors").tap()
    shutil.unpack_archive(download.value.path(), tmp_path, "zip")
    assert np.load(tmp_path / "vectors/inputs.npy").shape[1:] == (1, 8, 8, 64)
    check = ["compare", "vectors", "--expected", "vectors/outputs.hex", "--text"]
    assert subprocess.check_output([*POOLHOUSE, *check], cwd=tmp_path, text=True).startswith("PASS")


def test_every_layer_of_a_model_opens(page, tmp_path):
    page.locator("#file").set_input_files(INCEPTION)
    for number, layer in enumerate(poolhouse.audit(INCEPTION, to="onnx")["layers"], 1):
        page.get_by_role("button", name=f"Open layer {number}", exact=True).click()
        expect(page.locator("#comparing")).to_be_focused()
        settle(page)
        want = poolhouse.pool(shown_input(page)[None, None], **layer["params"])[0, 0]
        np.testing.assert_array_equal(np.array(rows(page, field(page, "dialect").input_value()), np.float32), want)
    page.get_by_role("button", name="Remove the model").click()
    (tmp_path / "cut.ONNX").write_bytes(INCEPTION.read_bytes()[:999])
    page.locator("#file").set_input_files(tmp_path / "cut.ONNX")
    expect(page.locator("#audit").get_by_role("alert")).to_contain_text("model")
    expect(page.locator("#answers")).to_have_class("shown")
