"""The page by mouse, keyboard and touch; its address; and its failures."""

import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.servers import Server

from .pages import cells, copied, drop, enter, field, paste, problem_by, settle

TALL = "\n".join(" ".join(str((row * 7 + column) % 100) for column in range(30)) for row in range(30))


def test_a_clicked_cell_stays_chosen_and_in_view(page):
    enter(page, grid=TALL)
    cells(page, "tensorflow").nth(17).click()
    cells(page, "onnx").nth(100).hover()
    page.mouse.wheel(0, -300)
    enter(page, op="max")
    expect(page.locator(".chosen")).to_have_count(1)
    expect(page.locator("#steps")).to_contain_text("tensorflow, output [0, 1, 2, 0]")
    expect(page.locator("#steps h3")).to_be_in_viewport()
    page.reload()
    expect(page.locator("#steps")).to_contain_text("tensorflow, output [0, 1, 2, 0]")


def test_by_keyboard(page):
    expect(page.locator("#summary")).to_contain_text("arrow keys")
    page.get_by_text("More", exact=True).focus()
    for key in ("Tab", "Tab", "ArrowDown", "ArrowRight", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#answer-tensorflow").get_by_text("One returns floats")).to_be_visible()
    page.keyboard.press("Tab")
    expect(cells(page, "qnnpack").first).to_be_focused()
    expect(page.locator("#steps")).to_contain_text("tensorflow, output [0, 1, 1, 0]")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#steps")).to_contain_text("qnnpack, output [0, 0, 1, 0]")


def test_by_touch(phone):
    phone.locator("#answer-qnnpack").get_by_text("cause: divisor").tap()
    expect(phone.locator("#answer-qnnpack").get_by_text("One counts padded cells")).to_be_visible()
    enter(phone, grid=TALL)
    cells(phone).nth(16).tap()
    expect(phone.locator("#steps")).to_contain_text("tflite, output [0, 1, 1, 0]")
    expect(phone.locator("#steps h3")).to_be_in_viewport()
    expect(phone.locator("#window .input").first).to_be_in_viewport()
    phone.get_by_role("button", name="Unpin").tap()
    expect(phone.locator("#steps h3")).not_to_be_in_viewport()
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_address_holds_the_state(page, visit):
    enter(page, op="max")
    enter(page, ksize="3x")
    enter(page, ksize="3x5", grid="1 2\n3 9")
    expect(cells(visit(page.url))).to_have_text(["9"])
    while "ksize" in page.url:
        page.go_back()
    expect(cells(page)).to_have_text(["4", "8", "9", "0", "6", "8"])
    page.go_back()
    expect(field(page, "op")).to_have_value("avg")
    expect(cells(page).first).to_have_text("3")
    odd = visit(f"{page.url}#op=<b>&cell=constructor:9&unknown=1")
    expect(problem_by(odd, "op")).to_contain_text("got '<b>'")


def test_a_refusal_of_the_reference_leaves_the_other_answers(page):
    enter(page, output_scale="0.2")
    expect(page.locator("#answer-tflite")).to_contain_text("Refuses: output_scale")
    expect(cells(page, "qnnpack")).to_have_count(6)
    expect(page.locator("#summary")).to_contain_text("differ from tensorflow")


def test_a_failure_stays_in_its_part_and_can_be_retried(page):
    busy = {"status": 503, "json": {"detail": "The service is busy.", "parameter": "service"}}
    page.route("**/explain", lambda route: route.fulfill(**busy))
    cells(page).nth(1).click()
    expect(page.locator("#why").get_by_role("alert")).to_contain_text("The service is busy.")
    expect(page.locator("#answers")).to_have_class("shown")
    page.unroute("**/explain")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#steps")).to_contain_text("output [0, 0, 1, 0]")
    for route, status, words in [
        ("compare", 502, "status 502"),
        ("compare", 200, "a proxy"),
        ("openapi.json", 504, "504"),
    ]:
        reply = {"status": status, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
        page.route(f"**/{route}", lambda route, _, reply=reply: route.fulfill(**reply))
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text(words)
        page.unroute(f"**/{route}")
        page.get_by_role("button", name="Retry").click()
        expect(cells(page)).to_have_count(6)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_the_key_is_asked_for_and_kept_out_of_the_address_and_the_code(visit):
    with Server("--api-key", "sesame") as server:
        page = visit(server.url)
        expect(page.locator("#key")).to_be_focused()
        expect(problem_by(page, "#key")).to_contain_text("needs an API key")
        page.keyboard.type("sesam")
        expect(problem_by(page, "#key")).to_contain_text("does not know this key")
        page.keyboard.type("e")
        enter(page, op="max")
        expect(cells(page).first).to_have_text("4")
        for button, program in [("Copy as curl", "sh"), ("Copy as Python", sys.executable)]:
            code, env = copied(page, button), os.environ | {"POOLHOUSE_API_KEY": "sesame"}
            assert "export POOLHOUSE_API_KEY" in code
            assert "sesame" not in code + page.url
            assert "9" in subprocess.check_output([program], input=code, text=True, env=env)


def test_a_photograph(page, visit, photograph):
    drop(page, photograph)
    expect(page.locator("#read")).to_contain_text("as the browser draws it at 64\u00d796 (H\u00d7W), in uint8 RGBA")
    settle(page)
    expect(page.locator("#answer-qnnpack")).to_contain_text("differ, by at most 1")
    alphas = "canvas => [0, 47].map(x => canvas.getContext('2d').getImageData(x, 0, 1, 1).data[3])"
    assert page.locator("#answer-tflite canvas").first.evaluate(alphas) == [0, 255]
    expect(page.locator("#answer-qnnpack .marks")).to_be_visible()
    page.get_by_label("Mark differing pixels").uncheck()
    expect(page.locator("#answer-qnnpack .marks")).to_be_hidden()
    page.wait_for_url("**marks=*")
    verdict = page.locator("#answer-qnnpack p").first.inner_text()
    expect(visit(page.url).locator("#answer-qnnpack")).to_contain_text(verdict)
    photograph.write_text("no")
    page.locator("#file").set_input_files(photograph)
    expect(problem_by(page, "#file")).to_contain_text("cannot read noise.png")
    page.get_by_role("button", name="Use the grid").click()
    expect(cells(page)).to_have_count(6)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_pasted_layer_loses_nothing_of_the_user_s(page):
    for grid in ("1 2\n3 4", "1 2\n3"):
        enter(page, grid=grid, expected="2.5")
        paste(page, f"nn.AvgPool2d({len(grid)})")
        expect(field(page, "grid")).not_to_have_value(grid)
        expect(field(page, "expected")).to_have_value("2.5")
        page.go_back()
        expect(field(page, "grid")).to_have_value(grid)
    enter(page, grid="5 6\n7 8")
    page.go_back()
    expect(field(page, "grid")).to_have_value("1 2\n3")


def test_back_restores_a_grid_that_is_too_long_for_the_address(page):
    enter(page, grid="1" + " " * 2**21 + "7")
    paste(page, "nn.AvgPool2d(3)")
    expect(cells(page, "pytorch")).to_have_count(4)
    page.go_back()
    expect(cells(page)).to_have_text(["4"])


def test_an_edit_lets_a_download_and_an_image_finish(page, photograph):
    held = []
    page.route("**/vectors", lambda route: held.append(route))
    page.get_by_text("Test vectors").click()
    with page.expect_request("**/vectors"):
        page.get_by_role("button", name="Download vectors").click()
    field(page, "op").select_option("max")
    expect(cells(page).first).to_have_text("4")
    with page.expect_download():
        held[0].continue_()
    expect(page.locator("#vectors")).to_contain_text("for the layer as it was then")

    page.evaluate("""() => { const decode = createImageBitmap, go = new Promise(resolve => window.finish = resolve);
        window.createImageBitmap = file => go.then(() => decode(file)) }""")
    drop(page, photograph)
    field(page, "op").select_option("min")
    expect(cells(page).first).to_have_text("1")
    expect(page.locator("#opening")).to_contain_text("Reading the image")
    page.evaluate("finish()")
    expect(page.locator("#read")).to_contain_text("The image is in use")
    expect(field(page, "op")).to_have_value("min")


def test_a_problem_off_the_screen_is_shown_on_it(phone, tmp_path):
    banner = phone.locator("#offscreen")
    (tmp_path / "notes.txt").write_text("no")
    phone.get_by_role("button", name="Copy as curl").scroll_into_view_if_needed()
    drop(phone, tmp_path / "notes.txt")
    expect(banner).to_contain_text("notes.txt")
    expect(banner).to_be_in_viewport()
    banner.tap()
    expect(problem_by(phone, "#file")).to_be_in_viewport()
    expect(banner).to_be_hidden()
    enter(phone, dilations="3x3", grid="1")
    enter(phone, dilations="0", grid="1 2")
    expect(banner).to_contain_text("dilations")
    enter(phone, dilations="")
    expect(banner).to_be_hidden()


def test_a_problem_names_its_file_and_goes_when_it_is_cured(page, photograph, tmp_path):
    alerts = page.get_by_role("alert")
    for name in ("broken.png", "broken.onnx"):
        (tmp_path / name).write_text("no")
        drop(page, tmp_path / name)
        expect(alerts.first).to_contain_text(name)
        expect(alerts).to_have_count(1)
    drop(page, photograph)
    expect(alerts).to_have_count(0)
    page.get_by_role("button", name="Use the grid").click()

    enter(page, input_scale="-1")
    paste(page, "nn.AvgPool2d(2)")
    enter(page, count="x")
    page.get_by_role("button", name="Download vectors").click()
    expect(alerts).to_have_count(3)
    enter(page, input_scale="1")
    expect(alerts).to_have_count(0)
