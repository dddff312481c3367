"""The playground in headless Chromium. POOLHOUSE_TEST_PICTURE=docs/playground.png redraws the README's picture."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from poolhouse._types import FRAMEWORK_TYPES

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, server):
    """No test may cause a script error, or a request to anywhere else."""
    faults = []
    with browser.new_context(
        viewport={"width": 1280, "height": 760}, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        context.route(
            lambda url: not url.startswith(server.url), lambda route: (faults.append(route.request.url), route.abort())
        )
        page.goto(server.url)
        expect(page.locator("#steps")).to_contain_text("tflite, output [0, 0, 0, 0]")
        yield page
    assert not faults


def test_differences_are_marked_and_a_cell_is_explained(page):
    expect(page.locator("#answer-tflite td")).to_have_text(["3", "6", "6", "-3", "4", "6"])
    expect(page.locator("#answer-tflite .differs")).to_have_count(0)
    expect(page.locator("#answer-qnnpack")).to_contain_text("cause: divisor")
    page.locator("#answer-qnnpack td").nth(2).hover()
    expect(page.locator("#answer-qnnpack td").nth(2)).to_have_class("differs chosen")
    expect(page.locator("#steps")).to_contain_text("2 input, 2 padding")
    expect(page.locator("#window .input")).to_have_text(["9", "2"])
    if picture := os.environ.get("POOLHOUSE_TEST_PICTURE"):
        page.screenshot(path=picture)


def test_only_what_a_framework_has_is_offered(page):
    assert set(page.locator("[name=op] option").all_inner_texts()) == {"max", "avg", "lp", "min", "sum"}
    assert set(page.locator("#dtype option").all_inner_texts()) == set(FRAMEWORK_TYPES)


def test_by_keyboard_on_a_narrow_screen(page):
    page.set_viewport_size({"width": 340, "height": 640})
    page.locator("summary").focus()
    for key in ("Tab", "Tab", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#steps")).to_contain_text("tflite, output [0, 1, 1, 0]")
    page.get_by_label("Grid").fill(("1 " * 30 + "\n") * 2)
    expect(page.locator("#answer-tflite td")).to_have_count(15)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_refusal_marks_its_field_and_stays_text(page):
    page.get_by_label("ksize").fill("<img src=x>")
    expect(page.get_by_role("alert")).to_contain_text("got '<img src=x>'")
    expect(page.get_by_label("ksize")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("ksize").fill("4")
    page.get_by_label("dtype").select_option("float32")
    page.get_by_label("Grid").fill("[[1, NaN], [3, 4]]")
    expect(page.locator("#answer-onnx td")).to_have_text(["NaN"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_copied_code_runs(page):
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#copied")).to_have_text("Copied.")
    printed = subprocess.check_output(["sh", "-c", page.evaluate("navigator.clipboard.readText()")])
    page.get_by_role("button", name="Copy as Python").click()
    expect(page.locator("#code")).to_contain_text("import numpy")
    exec(page.evaluate("navigator.clipboard.readText()"), scope := {})
    assert json.loads(printed)["output"]["data"] == scope["y"].ravel().tolist() == [3, 6, 6, -3, 4, 6]


def test_a_dropped_image(page, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)).save(tmp_path / "noise.png")
    drop = """bytes => { const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true })) }"""
    page.evaluate(drop, list((tmp_path / "noise.png").read_bytes()))
    expect(page.locator("canvas")).to_have_count(5)
    page.locator("#answer-qnnpack canvas").hover()
    expect(page.locator("#steps")).to_contain_text("qnnpack, output")
    (tmp_path / "bad.png").write_text("no")
    page.locator("#image").set_input_files(tmp_path / "bad.png")
    expect(page.get_by_role("alert")).to_contain_text("cannot read bad.png")


def test_the_api_reference_works_offline(page, server):
    page.goto(f"{server.url}/docs")
    page.locator(".opblock-summary", has_text="/pool").first.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"output"')
