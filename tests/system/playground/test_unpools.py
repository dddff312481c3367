"""The page shows an unpool, and never runs it as a pool."""

from playwright.sync_api import expect

from tests.unpool_ports import RIGHT, WRONG, model

from .pages import field


def test_a_pasted_unpool_is_not_run(page):
    before = field(page, "ksize").input_value()
    page.locator("#text").evaluate("box => { for (let at = box; at; at = at.parentElement) at.open = true; }")
    page.locator("#text").fill("nn.MaxUnpool2d(5)")
    expect(page.locator("body")).to_contain_text("This is an unpooling layer. This page runs only pooling.")
    expect(field(page, "ksize")).to_have_value(before)


def test_an_unpool_is_listed_in_an_audit_and_a_diff_and_cannot_be_opened(page, tmp_path):
    for name, body in (("wrong", WRONG["no output_shape"][0]), ("right", RIGHT)):
        (tmp_path / f"{name}.onnx").write_bytes(model(body))
    page.locator("#file").set_input_files(tmp_path / "wrong.onnx")
    expect(page.locator("#audit")).to_contain_text("1 pooling layer and 1 unpool", timeout=30_000)
    expect(page.locator("#audit")).to_contain_text("It does not suit its max")
    expect(page.get_by_label("Open layer 2")).to_be_disabled()
    page.locator("#file").set_input_files([tmp_path / "right.onnx", tmp_path / "wrong.onnx"])
    expect(page.locator("#diff")).to_contain_text("Differs (output size)", timeout=30_000)
    expect(page.locator("#diff")).to_contain_text("MaxUnpool, the unpool of a max")
    expect(page.get_by_label("Open the port of pair 2")).to_have_count(0)
