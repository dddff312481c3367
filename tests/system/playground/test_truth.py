"""The page and its code tell the truth. POOLHOUSE_TEST_PICTURE=docs/playground.png redraws the README's picture."""

import json
import os
import re
import subprocess
import sys

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from poolhouse._types import FRAMEWORK_TYPES

from .pages import cells, copied, drop, enter, field, rows, settle


def test_differences_are_marked_and_a_cell_is_explained(page):
    expect(cells(page)).to_have_text(["3", "6", "6", "-3", "4", "6"])
    expect(page.locator("#answer-tflite .differs")).to_have_count(0)
    expect(page.locator("#answer-qnnpack")).to_contain_text("cause: divisor")
    cells(page, "qnnpack").nth(2).hover()
    expect(cells(page, "qnnpack").nth(2)).to_have_class("differs chosen")
    expect(page.locator("#steps")).to_contain_text("2 input, 2 padding")
    expect(page.locator("#window .input")).to_have_text(["9", "2"])
    if picture := os.environ.get("POOLHOUSE_TEST_PICTURE"):
        page.screenshot(path=picture)


def test_only_what_a_framework_has_is_offered(page):
    assert set(page.locator("[name=op] option").all_inner_texts()) == {"max", "avg", "lp", "min", "sum"}
    assert set(page.locator("#dtype option").all_inner_texts()) == set(FRAMEWORK_TYPES)


def test_numbers_are_exact_or_say_that_they_are_not(page):
    enter(page, dtype="float32", op="max", ksize="1", dialect="pytorch", grid="12345.5 1000.5 0.1 0.123456789 NaN -inf")
    expect(cells(page, "pytorch")).to_have_text(["12345.5", "1000.5", "0.1", "\u22480.123457", "NaN", "-Infinity"])
    assert rows(page, "pytorch")[0][3] == "0.12345679"
    large = [str(2**53 + 1), str(-(2**63))]
    enter(page, dtype="int64", input_scale="", input_zero_point="", grid=" ".join(large))
    expect(cells(page, "pytorch")).to_have_text(large)
    expect(page.locator("#steps b").last).to_have_text(large[0])
    enter(page, op="sum", ksize="1,2", grid=f"{2**53 - 1} 2")
    expect(cells(page, "pytorch")).to_have_text(large[:1])


def test_the_count_and_the_marks_agree(page):
    for texts in [
        {"dialect": "tensorflow", "output_scale": "0.1"},
        {"output_scale": "", "op": "max"},
        {"dtype": "float32", "op": "avg", "grid": "1e8 1 -1e8\n0.1 nan 3"},
    ]:
        enter(page, **texts)
        for card in page.locator("article").all():
            text = card.inner_text()
            count = re.search(r"(\d+) of \d+ differ", text)
            assert card.locator(".differs").count() == (int(count[1]) if count else 0), text
            assert not ("no difference" in text and "cause" in text)


def test_a_card_says_when_it_takes_the_reference_s_strides(page):
    expect(page.locator("#answer-onnx")).to_contain_text("tflite's default strides, [2, 2]; its own are [1, 1]")
    expect(page.locator("#answer-pytorch")).not_to_contain_text("strides")
    enter(page, strides="2")
    expect(page.locator("#answer-onnx")).not_to_contain_text("strides")


def test_an_output_scale_gives_every_card_one_zero_point(page):
    enter(page, dialect="pytorch", op="max", output_scale="0.1", input_zero_point="7")
    assert rows(page, "tensorflow") == rows(page, "pytorch")
    expect(page.locator("#answer-tensorflow")).to_contain_text("pytorch's default output_zero_point, 7; its own is 0")


def test_magenta_has_one_scale_for_all_cards(page, tmp_path):
    def strongest(runtime):
        script = """canvas => Math.max(...canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
            .data.filter((_, at) => at % 4 === 3))"""
        return page.locator(f"#answer-{runtime} .marks").evaluate(script)

    Image.fromarray(np.random.default_rng(0).integers(0, 256, (33, 33, 3), np.uint8)).save(tmp_path / "odd.png")
    drop(page, tmp_path / "odd.png")
    expect(page.locator("#answer-onnx .marks")).to_be_visible()
    expect(page.locator("#answer-onnx")).to_contain_text("by at most 1")
    half_a_step, a_step, many_steps = map(strongest, ["tensorflow", "onnx", "qnnpack"])
    assert 0 < half_a_step < a_step < many_steps / 3


def test_a_tap_that_reads_the_border_shows_its_value(page):
    enter(page, op="max", dialect="qnnpack", dilations="2", strides="1", explicit_paddings="1", grid="9 1 2\n4 5 6")
    expect(cells(page, "qnnpack").first).to_have_text("9")
    expect(page.locator("#window .padding")).to_have_text(["9", "1", "4"])
    expect(page.locator("#window .borrowed")).to_have_text(["9", "1", "4"])
    cells(page, "pytorch").first.click()
    expect(page.locator("#window .padding")).to_have_text(["pad"] * 3)


def test_copied_code_is_for_the_runtime_that_stands_in(page):
    enter(page, output_scale="0.2")
    curl = subprocess.check_output(["sh"], input=copied(page, "Copy as curl"), text=True)
    python = subprocess.check_output([sys.executable], input=copied(page, "Copy as Python"), text=True)
    assert list(map(str, json.loads(curl)["output"]["data"])) == re.findall(r"-?\d+", python)
    expect(cells(page, "tensorflow")).to_have_text(re.findall(r"-?\d+", python))
    expect(page.locator("#copying")).to_contain_text("tflite refuses this layer, so the code is for tensorflow")


def test_while_a_request_hangs_old_answers_are_dim_and_the_code_is_new(page):
    held = []
    page.route("**/compare", lambda route: held.append(route))
    with page.expect_request("**/compare"):
        field(page, "ksize").fill("3")
    expect(page.locator("#comparing > .state")).to_have_text("Updating\u2026")
    for part in ("#answers", "#why > .shown"):
        expect(page.locator(part)).to_have_css("opacity", "0.35")
    assert "ksize=3" in copied(page, "Copy as Python")
    page.unroute("**/compare")
    enter(page, ksize="4")
    expect(cells(page)).to_have_count(2)
    expect(page.locator("#answers")).to_have_css("opacity", "1")


def test_the_copied_code_runs_and_prints(page, photograph):
    def printed():
        curl = subprocess.check_output(["sh"], input=copied(page, "Copy as curl"), text=True)
        python = subprocess.check_output([sys.executable], input=copied(page, "Copy as Python"), text=True)
        return json.loads(curl)["output"], python

    output, text = printed()
    assert output["data"] == list(map(int, re.findall(r"-?\d+", text))) == [3, 6, 6, -3, 4, 6]
    enter(page, dtype="bfloat16", dialect="onnx/fused", grid="1 nan 3", ksize="", padding="", output_size="None, 3")
    output, text = printed()
    assert (output["data"], re.findall(r"\w+", text)) == ([1, "NaN", 3], ["1", "nan", "3"])
    page.locator("#file").set_input_files(photograph)
    expect(page.locator("#read")).to_contain_text("image")
    enter(page, output_size="1", dialect="tflite")
    settle(page)
    assert printed()[0]["shape"] == [1, 1, 1, 4]


def test_a_tap_explains_its_own_pixel(phone, photograph):
    phone.locator("#file").set_input_files(photograph)
    picture = phone.locator("#answer-qnnpack canvas").first
    expect(picture).to_have_attribute("width", "48")
    box = picture.bounding_box()
    picture.tap(position={"x": box["width"] * 30.5 / 48, "y": box["height"] * 10.5 / 32})
    expect(phone.locator("#steps")).to_contain_text("qnnpack, output [0, 10, 30, ")
    expect(phone.locator("#steps h3")).to_be_in_viewport()


def test_the_api_reference_works_offline(visit, server):
    page = visit(f"{server.url}/docs")
    page.locator(".opblock-summary", has_text="/pool").first.click()
    page.get_by_role("button", name="Try it out").click()
    top = page.locator(".opblock-summary").first.bounding_box()["y"]
    assert page.get_by_role("button", name="Execute").bounding_box()["y"] - top < 1000
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"output"')
