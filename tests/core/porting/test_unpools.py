"""A max and its unpool in hand-written ONNX. tests/frameworks/test_unpools.py runs such models."""

import json

import numpy as np
import onnx
import pytest

from poolhouse import audit, diff, fix, pool, translate, unpool
from tests.core.test_models import in_process  # noqa: F401
from tests.unpool_ports import (
    ALSO_RIGHT,
    FLAT,
    OTHER_INDICES,
    OTHER_VALUES,
    PER_PLANE,
    POOL,
    RIGHT,
    SAME_INDICES,
    SQUARE,
    UNPOOL,
    WINDOW,
    WRONG,
    ZEROS,
    around,
    model,
)

pytestmark = pytest.mark.usefixtures("in_process")

OPEN = "float[N,3,H,W] x"


def sampled(names):
    return [pytest.param(name, marks=[pytest.mark.sweep] * bool(at % 5)) for at, name in enumerate(names)]


def causes(answer):
    return [[one["cause"] for one in pair["causes"]] for pair in answer["pairs"]]


def corrected(source, port):
    """Return the changes of a fix that leaves nothing."""
    answer = fix(port, like=source)
    assert answer["left"] == [] and all(change["exact"] for change in answer["changes"])
    assert diff(source, answer["model"])["exact"]
    return answer["changes"]


def test_an_unpool_is_a_layer_whose_params_undo_its_max():
    answer = audit(model(RIGHT), to=["pytorch", "onnx", "qnnpack", "tflite"])
    assert json.loads(json.dumps(answer)) == answer and answer["skipped"] == []
    first, second = answer["layers"]
    assert "operation" not in first and (second["operation"], second["fault"]) == ("unpool", None)
    assert (second["input"]["shape"], second["output"]["shape"]) == ([2, 3, 3, 4], [2, 3, 7, 9])
    x = np.arange(378, dtype="float32").reshape(2, 3, 7, 9)
    placed = unpool(*pool(x, **first["params"]), **second["params"])
    assert np.array_equal(placed[..., 1:6:2, 1:8:2], x[..., 1:6:2, 1:8:2]) and np.count_nonzero(placed) == 72
    assert first["targets"]["pytorch"]["exact"] and second["targets"]["pytorch"]["exact"]
    assert "def unpool(" in second["targets"]["pytorch"]["translation"]["snippet"]
    assert "refused" in second["targets"]["qnnpack"] and "lacks indices" in second["targets"]["tflite"]["refused"]


@pytest.mark.parametrize("name", sampled(ALSO_RIGHT))
def test_any_numbering_that_suits_the_unpool_is_exact(name):
    answer = diff(model(RIGHT), model(ALSO_RIGHT[name]))
    assert (answer["exact"], causes(answer)) == (True, [[], []])


@pytest.mark.parametrize("name", sampled(WRONG))
def test_a_fault_is_named_and_mended(name):
    body, cause, words = WRONG[name]
    layer = audit(model(body), to="onnx")["layers"][1]
    assert words in layer["fault"]["detail"] and layer["fault"]["params"]["output_shape"] == [7, 9]
    assert layer["targets"]["onnx"]["exact"] is False
    assert causes(diff(model(RIGHT), model(body)))[1] == [cause]
    assert len(corrected(model(RIGHT), model(body))) == 1


def test_a_fault_of_the_source_is_neither_cleared_nor_copied():
    wrong = model(WRONG["indices per plane"][0])
    assert causes(diff(wrong, wrong)) == [[], ["unproven"]]
    answer = fix(model(RIGHT), like=wrong)
    assert answer["changes"] == [] and "source's own unpool" in answer["left"][0]["reason"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{POOL} y = {UNPOOL}(v, given, s)", "from outside"),
        (f"{POOL} k = Add(given, starts) {FLAT}", "from outside"),
        (f"{POOL} k = Abs(i) y = {UNPOOL}(v, k, s)", "through Abs"),
        (f"{POOL} k = Abs(i) {FLAT}", "through Abs"),
        (f"{POOL} {PER_PLANE} k = Add(j, uneven) {FLAT}", "renumbered"),
        (f"{POOL} k = Add(i, i) y = {UNPOOL}(v, k, s)", "renumbered"),
        (f"{POOL} k = Identity(i) {FLAT.replace(ZEROS, 'z = Identity(x)')}", "of zeros"),
        (f"""{POOL} k = Identity(i) {FLAT.replace("ScatterND", 'ScatterND<reduction="add">')}""", "not in a form"),
        (f"{POOL} t = Abs(s) y = {UNPOOL}(v, i, t)", "cannot follow"),
        (f"{POOL} y = MaxUnpool(v, i, s)", "kernel_shape"),
    ],
)
def test_what_cannot_be_followed_is_skipped_and_its_max_is_left(body, words):
    port = model(body, "float[2,3,7,9] x, int64[2,3,3,4] given")
    answer = fix(port, like=model(ALSO_RIGHT["as exported"]))
    assert answer["changes"] == [] and words in answer["left"][-1]["reason"]


@pytest.mark.sweep
def test_numbering_counts_again_if_something_else_reads_the_indices():
    outputs = "float y, int64 k"
    source = model(f"{POOL} {PER_PLANE} k = Identity(j) m = Add(j, starts) y = {UNPOOL}(v, m, s)", outputs=outputs)
    port = model(f"{RIGHT} k = Identity(i)", outputs=outputs)
    assert causes(diff(source, port)) == [["indices"], []]
    assert not audit(port, to="pytorch")["layers"][0]["targets"]["pytorch"]["exact"]
    assert ["MaxUnpool" in change["operators"] for change in corrected(source, port)] == [False, True]


@pytest.mark.sweep
def test_a_max_is_left_if_its_unpool_could_not_follow():
    more = {"outputs": "float y, int64 k", "opset": 10}  # it has no Range
    source = model(f"{POOL} {PER_PLANE} k = Identity(j) m = Add(j, starts) y = {UNPOOL}(v, m, s)", **more)
    answer = fix(model(f"{RIGHT} k = Identity(i)", **more), like=source)
    assert answer["changes"] == [] and "would leave an unpool" in answer["left"][0]["reason"]


def test_an_unpool_of_the_wrong_max_is_found():
    start = f"{POOL} e = Exp(x) b, j = MaxPool<{WINDOW}>(e)"
    body = f"{start} p = {UNPOOL}(v, %s, s) q = {UNPOOL}(b, %s, s) y = Concat<axis=1>(p, q)"
    source, port = (
        model(body.replace("Exp(x)", "MatMul(x, w)") % one, "float[2,3,7,9] x, float[9,9] w")
        for one in (("i", "j"), ("j", "i"))
    )
    answer = diff(source, port)
    assert causes(answer) == [[], [], ["indices"], ["indices"]]
    assert "should take those of" in answer["pairs"][2]["causes"][0]["detail"]
    assert len(corrected(source, port)) == 2


def test_a_max_with_other_windows_is_mended_without_untying_its_unpool():
    source = model(ALSO_RIGHT["as exported"])
    port = model(RIGHT.replace(f"MaxPool<{WINDOW}", "MaxPool<kernel_shape=[3,3], strides=[2,2]"))
    assert causes(diff(source, port)) == [["window"], ["indices"]]
    assert [change["operators"] for change in corrected(source, port)] == [["MaxPool"]]


@pytest.mark.sweep
def test_open_sizes_need_the_shape_of_the_maxs_own_input():
    source = model(RIGHT, OPEN)
    assert diff(source, model(ALSO_RIGHT["one scatter"], OPEN))["exact"]
    for body, cause in [
        (f"{POOL} y = {UNPOOL}(v, i)", "output size"),
        (f"{POOL} y = {UNPOOL}(v, i, whole)", "unproven"),
        (f"{POOL} t = Transpose<perm=[0,1,3,2]>(x) r = Shape(t) y = {UNPOOL}(v, i, r)", "unproven"),
        (WRONG["indices per plane"][0], "indices"),
    ]:
        assert causes(diff(source, model(body, OPEN))) == [[], [cause]]
        assert len(corrected(source, model(body, OPEN))) == 1


def test_a_smaller_output_that_is_padded_afterwards_is_left():
    pads = "p = Constant<value = int64[8] {0,0,0,0,0,0,1,1}>()"
    answer = fix(model(f"{POOL} {pads} u = {UNPOOL}(v, i) y = Pad(u, p)"), like=model(RIGHT))
    assert answer["changes"] == [] and len(answer["left"]) == 1


def test_offsets_in_external_data_are_unproven_until_fix_replaces_them():
    port = onnx.load_from_string(model(ALSO_RIGHT["as exported"]))
    starts = next(one for one in port.graph.initializer if one.name == "starts")
    starts.ClearField("int64_data")
    starts.data_location = onnx.TensorProto.EXTERNAL
    starts.external_data.add(key="location", value="weights.data")
    assert causes(diff(model(RIGHT), port.SerializeToString())) == [[], ["unproven"]]
    assert len(corrected(model(RIGHT), port.SerializeToString())) == 1


def test_a_port_without_the_unpool_is_not_exact():
    answer = diff(model(RIGHT), model(f"{POOL} y = Identity(v)"))
    assert not answer["exact"] and [one["operator"] for one in answer["unpaired"]] == ["MaxUnpool"]


@pytest.mark.parametrize("name", sampled(OTHER_INDICES))
def test_a_max_that_breaks_ties_otherwise_is_not_exact(name):
    *bodies, cause = OTHER_INDICES[name]
    source, port = (model(body, SQUARE) for body in bodies)
    for pair in ((source, port), (port, source)):
        of_max, of_unpool = causes(diff(*pair))
        assert set(of_max) == {cause} and of_unpool
    assert diff(source, source)["exact"] and diff(port, port)["exact"]
    assert bool(fix(port, like=source)["left"]) == (cause != "padding value")


def test_a_relu_may_cross_a_max_only_if_nothing_reads_its_indices():
    bodies = [body.partition("s = Shape")[0] + "y = Identity(v)" for body in OTHER_INDICES["a Relu"][:2]]
    assert diff(*map(model, bodies))["exact"]
    assert causes(diff(*(model(body, outputs="float y, int64 i") for body in bodies))) == [["activation"]]


@pytest.mark.sweep
def test_a_max_that_is_split_in_two_is_not_exact():
    rows = "e = MaxPool<kernel_shape=[2,1], strides=[2,1]>(x)"
    port = around(rows).replace(f"MaxPool<{WINDOW}", "MaxPool<kernel_shape=[1,2], strides=[1,2]")
    assert not any(pair["exact"] for pair in diff(model(around(), SQUARE), model(port, SQUARE))["pairs"])


@pytest.mark.sweep
def test_an_audit_doubts_a_max_whose_input_a_session_may_quantize():
    layers = audit(model(OTHER_INDICES["a quantization that a session copies"][1], SQUARE), to="pytorch")["layers"]
    assert [layer["targets"]["pytorch"]["exact"] for layer in layers] == [False, False]


@pytest.mark.parametrize("name", sampled(OTHER_VALUES))
def test_values_that_are_rearranged_in_one_model_are_unproven(name):
    source, port = model(around(), SQUARE), model(OTHER_VALUES[name], SQUARE)
    assert causes(diff(source, port))[1] == ["unproven"] and diff(port, port)["exact"]
    answer = fix(port, like=source)
    assert answer["changes"] == [] and "transposed or flipped" in answer["left"][-1]["reason"]


@pytest.mark.parametrize("name", sampled(SAME_INDICES))
def test_nodes_that_undo_each_other_do_no_harm(name):
    assert diff(model(around(), SQUARE), model(SAME_INDICES[name], SQUARE))["exact"]


@pytest.mark.sweep
def test_a_maxunpool_is_of_float32_or_float16():
    for name, dtype, runs in (("float16", "float16", True), ("double", "float64", False)):
        port = model(RIGHT, f"{name}[2,3,7,9] x", f"{name} y")
        layer = audit(port, to="onnx")["layers"][1]
        assert layer["targets"]["onnx"]["exact"] == (layer["fault"] is None) == runs
        form = translate([2, 3, 3, 4], dtype, to="onnx", unpool=True, **layer["params"])
        assert ("MaxUnpool" in form["snippet"]) == runs


def with_offsets_in(folder, values, body=ALSO_RIGHT["as exported"], **entries):
    """Save a port whose offsets are external data, and return its path."""
    port = onnx.load_from_string(model(body))
    starts = next(one for one in port.graph.initializer if one.name == "starts")
    starts.ClearField("int64_data")
    starts.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "weights.data", "offset": "8", "length": "48"} | entries).items():
        starts.external_data.add(key=key, value=value)
    folder.mkdir(exist_ok=True)
    (folder / "weights.data").write_bytes(np.array([-1, *values, -1], "<i8").tobytes())
    (path := folder / "port.onnx").write_bytes(port.SerializeToString())
    return path


def test_offsets_are_read_from_beside_a_model_that_is_given_by_its_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = with_offsets_in(tmp_path, range(0, 378, 63))
    assert diff(model(RIGHT), path.name)["exact"]
    assert causes(diff(model(RIGHT), path.read_bytes())) == [[], ["unproven"]]
    assert causes(diff(model(RIGHT), with_offsets_in(tmp_path, range(6)))) == [[], ["indices"]]


@pytest.mark.sweep
def test_fix_still_reads_the_offsets_once_it_has_changed_the_max(tmp_path):
    body = ALSO_RIGHT["as exported"].replace(f"MaxPool<{WINDOW}", "MaxPool<kernel_shape=[3,3], strides=[2,2]")
    answer = fix(with_offsets_in(tmp_path, range(0, 378, 63), body), like=model(RIGHT))
    assert (len(answer["changes"]), answer["left"]) == (1, [])


@pytest.mark.sweep
def test_only_a_regular_file_beside_the_model_is_read(tmp_path):
    right = range(0, 378, 63)
    with_offsets_in(tmp_path, right)
    with_offsets_in(folder := tmp_path / "port", right)
    with_offsets_in(folder / "below", right)
    (folder / "link").symlink_to(tmp_path / "weights.data")
    names = ["../weights.data", str(tmp_path / "weights.data"), "below/weights.data", "link", "below", "lost", "", "\0"]
    sizes = [{"length": "56"}, {"length": "x"}, {"offset": "-8"}, {"offset": "32"}, {"offset": "9" * 30}]
    for entries in [*({"location": name} for name in names), *sizes]:
        assert causes(diff(model(RIGHT), with_offsets_in(folder, right, **entries))) == [[], ["unproven"]], entries
