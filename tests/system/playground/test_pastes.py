"""A paste gives its own grid, or a message."""

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from .pages import cells, drop, enter, field, paste, problem_by, reload, rows, settle

DIGIT = np.random.default_rng(0).integers(-128, 128, (28, 28)).astype(np.int8)
SMALL = DIGIT[:4, :5]


def shown(page, text, **more):
    """The grid, through a layer that changes nothing."""
    enter(page, op="max", ksize="1", grid=text, **more)
    return np.array(rows(page), float)


def test_real_printouts(page):
    for want, *shapes in [(DIGIT, (28, 28)), (SMALL, (4, 5), (1, 4, 5, 1), (1, 1, 4, 5), (4, 5, 1), (1, 4, 5))]:
        for x in (want.reshape(shape) for shape in shapes):
            for text in (str(x), repr(x), repr(torch.from_numpy(x)), str(x.tolist())):
                np.testing.assert_array_equal(shown(page, text), want, text)
                expect(page.locator("#read")).to_contain_text("read as {}\u00d7{} ".format(*want.shape))


@pytest.mark.parametrize(
    "text",
    [
        "1\t-2\r\n3\t4\r\n",
        "\ufeff1;\u22122\n\n3;4",
        "1, -2,\n3, 4,",
        '"1","-2"\r"3","4"',
        "[1 -2; 3 4]",
        "[1, -2]\n[3, 4]",
        "static float x[2][2] = {1.0f, -2.f, 3, 4};",
        "const int8_t x[2][2] = {{1, -2}, {3, 4},};",
        "Out[3]: \narray([[ 1., -2.],\n       [ 3.,  4.]])",
        "<tf.Tensor: shape=(2, 2), dtype=int32, numpy=\narray([[ 1, -2],\n       [ 3,  4]], dtype=int32)>",
        "tf.Tensor(\n[[ 1 -2]\n [ 3  4]], shape=(2, 2), dtype=int8)",
        repr(torch.tensor([[1.0, -2], [3, 4]], requires_grad=True) * 1),
        str([list(row) for row in np.int8([[1, -2], [3, 4]])]),
    ],
)
def test_other_ways_to_write_a_grid(page, text):
    assert shown(page, text).tolist() == [[1, -2], [3, 4]]


def test_a_printout_brings_its_type_and_channels(page):
    assert shown(page, repr(torch.tensor([[0.5, -1.25]]))).tolist() == [[0.5, -1.25]]
    expect(field(page, "dtype")).to_have_value("float32")
    x = np.arange(24, dtype=np.uint8).reshape(1, 2, 3, 4)
    np.testing.assert_array_equal(shown(page, repr(torch.from_numpy(x))), x.reshape(6, 4))
    expect(page.locator("#read")).to_contain_text("3\u00d74 (H\u00d7W), with 2 channels")
    expect(field(page, "dtype")).to_have_value("uint8")


def test_what_could_be_misread_is_refused_at_its_place(page):
    for text, words in [
        ("1,5\t2,5\n3,5\t4,5", "Line 1, value 1: '1' is followed by a comma"),
        ("7\t1,200\n3\t4", "Line 1, value 2: '1' is followed by a comma"),
        ("1,5 2,5\n3,5 4,5", "write decimals with a point"),
        ("1\t\t3\n\t5\t6", "Line 1, value 2: the cell is empty"),
        ("1\t2\t3\n\t5\t6", "Line 2, value 1: the cell is empty"),
        ("1\n\n3", "Line 2, value 1: the cell is empty"),
        ("[[1,,2],[3,4]]", "Line 1, value 2: the cell is empty"),
        (str(np.zeros((40, 40), np.int8)), "leaves values out (...)"),
        (repr(SMALL)[:50], "ends inside a bracket"),
        (repr(np.ma.masked_less(SMALL, 0)), "outside a row's brackets"),
        ("1 2\n3", "Line 2, value 1: '3' ends a row or a block of 1, and the first has 2"),
        ("1 2\n3 0x10", "Line 2, value 2: '0x10' is not a decimal number"),
        ("int x[3][3] = {{1, 2}, {3, 4}};", "declared with the sizes [3, 3]"),
        ("1 2\n128 4", "Line 2, value 1: '128' does not fit dtype int8"),
        ("int8_t x[1][2] = {1, 2.5};", "Line 1, value 2: '2.5' is not an integer"),
        ("[]", "no values"),
        ("", "Type or paste"),
        (repr(torch.quantize_per_tensor(torch.ones(2, 2), 0.5, 3, torch.qint8)), "int_repr()"),
    ]:
        enter(page, grid=text)
        expect(problem_by(page, "grid")).to_contain_text(words)
        expect(page.locator("#answers")).to_have_class("shown stale")


def test_ways_to_write_a_window(page):
    for text in ["(3, 2)", "[3,2]", "3x2", "3 \u00d7 2", "3,2", "3 2", "[1, 3, 2, 1]", "(3, 2,)"]:
        enter(page, op="max", padding="VALID", ksize=text)
        expect(cells(page)).to_have_text(["4", "8"])
    for text in ["0:1,0:1", "((0, 1), (0, 1))"]:
        enter(page, ksize="2", explicit_paddings=text)
        expect(cells(page)).to_have_count(6)
    enter(page, ksize="<img src=x>")
    expect(problem_by(page, "ksize")).to_contain_text("got '<img src=x>'")


@pytest.mark.parametrize("shape", [(2, 3, 3), (3, 1, 4), (2, 2, 3, 3)], ids=str)
def test_a_pytorch_print_has_its_channels_first(page, shape):
    x = torch.arange(float(np.prod(shape))).reshape(shape) / 2
    want = torch.nn.functional.avg_pool2d(x, (1, 2))
    enter(page, padding="VALID", ksize="1,1,2,1", grid=repr(x), expected=repr(want))
    np.testing.assert_array_equal(np.array(rows(page), float), want.flatten(0, -2))
    expect(page.locator("#diagnosis")).to_contain_text("It matches")
    paste(page, "tf.nn.avg_pool2d(x, [1, 1, 2, 1], [1, 1, 2, 1], 'VALID')")
    np.testing.assert_array_equal(np.array(rows(page), float), want.flatten(0, -2))
    paste(page, "nn.AdaptiveAvgPool2d(1)")
    enter(page, expected=repr(torch.nn.functional.adaptive_avg_pool2d(x, 1)))
    expect(page.locator("#diagnosis")).to_contain_text("It matches")


def test_a_paste_that_the_service_missed_gets_its_layout_on_a_retry(page):
    x = torch.arange(24.0).reshape(1, 2, 3, 4)
    page.route("**/tensor*", lambda route: route.abort())
    enter(page, op="max", ksize="1", grid=repr(x))
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.unroute("**/tensor*")
    page.get_by_role("button", name="Retry").click()
    settle(page)
    np.testing.assert_array_equal(np.array(rows(page), float), x.reshape(6, 4))
    assert "data_format=NCHW" in page.url


def test_a_paste_takes_nothing_from_an_earlier_one(page):
    def state():
        return [field(page, name).input_value() for name in ("dtype", "data_format", "input_scale")]

    planes = np.arange(24).reshape(1, 2, 3, 4)
    for text, want in [
        (repr(torch.from_numpy(planes).float()), ["float32", "NCHW", ""]),
        (repr(planes.astype(np.int8)), ["int8", "NHWC", ""]),
        (repr(torch.from_numpy(planes)), ["int64", "NCHW", ""]),
        ("1 2\n3 4", ["int8", "NHWC", "0.1"]),
        (str(planes / 1), ["float32", "NHWC", ""]),
        (repr(torch.from_numpy(planes).float()), ["float32", "NCHW", ""]),
    ]:
        enter(page, grid=text)
        assert state() == want, text
    reload(page)
    enter(page, grid=repr(planes.astype(np.uint8)), input_scale="0.5")
    enter(page, grid=repr(planes.astype(np.uint8) + 1))
    assert state() == ["uint8", "NHWC", "0.5"]
    enter(page, grid=repr(planes.astype(np.int8)))
    assert state() == ["int8", "NHWC", ""]


def test_a_stated_type_wins_each_time_and_can_then_be_changed(page):
    enter(page, grid=repr(np.float32([[1, 2], [3, 4]])), dtype="int8")
    expect(page.locator("#read")).to_contain_text("int8, though it states float32")
    field(page, "grid").press("End")
    field(page, "grid").press("Space")
    expect(field(page, "dtype")).to_have_value("int8")
    page.evaluate("text => navigator.clipboard.writeText(text)", repr(np.float32([[1, 2], [3, 5]])))
    field(page, "grid").press("Control+A")
    field(page, "grid").press("Control+V")
    expect(cells(page)).to_have_text(["2.75"])


def test_a_float_layer_takes_nothing_from_a_quantized_one(page):
    quantized = "tensor<1x2x2x1x!quant.uniform<i8:f32, 0.5:-3>>"
    sides = "kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>"
    enter(page, grid="1 2\n3 4", expected="2.5")
    paste(page, f"%0 = tosa.max_pool2d %a {{{sides}}} : ({quantized}) -> {quantized.replace('2x2', '1x1')}")
    expect(page.locator("#read")).to_contain_text("int8, with scale 0.5 and zero point -3")
    paste(page, "nn.AvgPool2d(2)")
    expect(cells(page, "pytorch")).to_have_text(["2.5"])
    expect(page.locator("#diagnosis")).to_contain_text("It matches")
    enter(page, dtype="uint8", input_scale="0.25")
    paste(page, "nn.AvgPool2d(2, 1)")
    expect(page.locator("#read")).to_contain_text("uint8, with scale 0.25")


def test_an_image_keeps_a_negative_zero_point(page, photograph):
    def output():
        page.locator("#answer-tflite canvas").first.click()
        settle(page)
        picture = page.locator("#answer-tflite canvas").first.evaluate("canvas => canvas.toDataURL()")
        return int(page.locator("#steps b").last.inner_text()), picture

    enter(page, op="max", input_zero_point="-128")
    drop(page, photograph)
    expect(page.locator("#read")).to_contain_text("int8 RGBA. Each byte is less 128")
    expect(field(page, "input_zero_point")).to_have_value("-128")
    settle(page)
    signed, picture = output()
    enter(page, input_zero_point="0")
    assert output() == (signed + 128, picture)
