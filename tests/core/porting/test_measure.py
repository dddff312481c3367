"""`compare` measures a block, and names how it departs from the layer."""

import functools

import numpy as np
import pytest

import poolhouse
from tests import streamed
from tests.sweeps import sampled

pytestmark = pytest.mark.filterwarnings("error")
QUANTIZED = {"input_scale": 0.5, "input_zero_point": -9}
SAME = {"dialect": "tflite", "ksize": 3, "strides": 2, "padding": "SAME"}
LAYERS = {
    "int8 avg": ((2, 9, 7, 11), "int8", SAME | QUANTIZED | {"op": "avg"}),
    "int8 max": ((2, 7, 7, 11), "int8", SAME | QUANTIZED | {"op": "max", "strides": 3}),
    "int8 relu": ((2, 8, 6, 9), "int8", SAME | QUANTIZED | {"op": "avg", "ksize": 2, "activation": "RELU"}),
    "float32 avg": ((2, 9, 7, 10), "float32", SAME | {"op": "avg"}),
    "float32 max": ((2, 8, 8, 10), "float32", SAME | {"op": "max", "padding": "VALID"}),
}
RANDOM = np.random.default_rng(0)
BYTES = RANDOM.integers(-128, 128, (2, 9, 9, 12), np.int8)
FLOATS = RANDOM.normal(size=BYTES.shape).astype(np.float32)


def slips(x, theirs, **p):
    return poolhouse.compare(x, expected=theirs, dialects=p.get("dialect", "tensorflow"), **p)["slips"]


@functools.cache
def cases(name):
    shape, dtype, p = LAYERS[name]
    answer = poolhouse.vectors(shape, dtype, count=6, **p)
    return answer["inputs"].reshape(-1, *shape[1:]), answer["outputs"], answer["catches"], p


def has_a_place(form, name):
    _, dtype, p = LAYERS[name]
    is_padded = p["padding"] == "SAME" and p["ksize"] == 3
    needs = {
        "activation": "activation" in p,
        "zero": dtype == "int8",
        "unmasked": is_padded,
        "divisor": p["op"] == "avg",
    }
    needs["reset"] = p["op"] == "max"
    is_harmless = form.get("start") == 0 and p["op"] == "avg"
    return all(needs.get(key, True) for key in form) and not is_harmless


@pytest.mark.parametrize("name", LAYERS)
def test_the_block_is_right_without_a_fault(name):
    x, _, _, p = cases(name)
    assert "tflite" in poolhouse.compare(x, expected=streamed.pool(x, p), **p)["runtimes"]


@sampled(
    ("name", "cause", "form"),
    [
        (name, cause, form)
        for cause, forms in streamed.FAULTS.items()
        for at, form in enumerate(forms)
        for name in [name for name in LAYERS if has_a_place(form, name)][at % 2 :: 2]
    ],
    every=20,
    ids=str,
)
def test_a_fault_is_exposed_and_named(name, cause, form):
    x, _, catches, p = cases(name)
    found = slips(x, streamed.pool(x, p, **form), **p)
    assert cause in catches
    is_a_shift = "address" in form and p["padding"] == "VALID"  # with no padding to mask, the whole window moves
    assert {slip["cause"] for slip in found} & {cause, "window" if is_a_shift else cause}, found


@sampled(
    ("x", "op", "form", "words"),
    [
        (BYTES, "max", {"start": 40}, "the max starts from 40"),
        (FLOATS, "max", {"start": 0.25}, "the max starts from 0.25"),
        (BYTES, "avg", {"start": 37}, "the sum starts from 37"),
        (FLOATS, "avg", {"times": (9, 8)}, "times 9/8, as if a divisor of 9 were 8"),
        (BYTES, "avg", {"drop": -1}, "the last tap, [2, 2], is dropped"),
        (FLOATS, "avg", {"drop": 4, "divisor": "read"}, "[1, 1] is dropped; the divisor is the number of cells read"),
        (BYTES, "max", {"address": (1, 1)}, "every read is 1 row on and 1 column on, though padding is masked rightly"),
        (FLOATS, "max", {"stale": "row"}, "[0, 0], [0, 1], [0, 2] are read 1 row back, as from a stale line buffer"),
        (BYTES, "avg", {"unmasked": "columns"}, "left and right is not masked; a read outside the input wraps"),
        (BYTES, "avg", {"stale": "first row"}, "first row, it reads the last row of the previous image"),
        (BYTES, "max", {"reset": "each image"}, "starts from the result of the window before"),
        (BYTES, "max", {"late": "pixel"}, "1 pixel late"),
        (FLOATS, "avg", {"order": "channels"}, "the channels come in the order 10, 11, 0, 1"),
        (BYTES, "avg", {"writes": "groups"}, "only whole groups of 8 channels, and channels 8 to 11 hold 0"),
        (BYTES, "avg", {"writes": "first image"}, "only the first image is computed"),
    ],
    every=8,
)
def test_the_detail_gives_the_measurement_on_any_data(x, op, form, words):
    p = SAME | {"op": op}
    assert words in slips(x, streamed.pool(x, p, **form), **p)[0]["detail"]


@pytest.mark.parametrize(
    ("x", "p", "theirs", "cause", "words"),
    [
        ([[1, 2, 7, 4], [3, 4, 0, 9]], {"ksize": 2, "divisor_override": 1}, [2.5, 5], "factor", "1/4"),
        ([4, 0, 8, 1, 12, 7, 20], {"ksize": 1, "strides": 2}, [1, 2, 3, 5], "factor", "1/4"),
        ([1, 2, 4, 9], {"ksize": 2}, [3, 13], "factor", "a sum stands for the average"),
        ([-9, -8, -7, -6], {"op": "max", "ksize": 2, "activation": "RELU"}, [-8, -6], "activation", "RELU"),
        ([9, 8, 7, 1], {"op": "max", "ksize": 2, "output_max": 5}, [9, 7], "activation", "output_max"),
        ([-9, -8, 7, 6], {"op": "max", "ksize": 2}, [0, 7], "initial value", "from 0"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_few_cells_can_be_enough(x, dtype, p, theirs, cause, words):
    x = np.array(x, dtype)
    p = {"op": "avg", "data_format": "HW"[-x.ndim :]} | p
    slip, *others = slips(x, theirs, **p)
    assert not {"wraparound", "divisor"} & {one["cause"] for one in others}
    assert slip["cause"] == cause and words in slip["detail"]
    if slip["change"]:
        assert poolhouse.pool(x.astype(np.float32), **p | slip["change"]).ravel().tolist() == theirs


def test_the_odd_cell_of_padding_on_another_axis():
    x, p = FLOATS[:1, :4, :5], SAME | {"op": "avg"}
    theirs = poolhouse.pool(x, **p | {"padding": "EXPLICIT", "explicit_paddings": [[0, 0], [1, 2]]})
    assert theirs.shape[1:3] == (1, 3)
    assert slips(x, theirs, **p)[0]["detail"] == "the odd cell of padding went from the height to the width"


def test_a_divisor_is_measured_for_each_kind_of_window():
    p = SAME | {"op": "avg"}
    theirs = poolhouse.pool(FLOATS, **p)
    theirs[:, ::4, ::4] *= 4 / 6
    assert slips(FLOATS, theirs, **p)[0]["detail"] == "a window of 4 input cells is divided by 6, not 4"


def test_a_measured_fault_is_named_beside_another_rounding():
    windows = BYTES[:, :8, :8].reshape(2, 4, 2, 4, 2, 12).astype(int)
    theirs = (windows.sum((2, 4)) - windows[:, :, 0, :, 1]) >> 2
    assert slips(BYTES, theirs, op="avg", ksize=2, dialect="tflite")[0]["cause"] == "taps and truncation"


@pytest.mark.sweep
def test_two_faults_get_no_cause_but_are_measured():
    p = SAME | {"op": "avg"}
    report = poolhouse.compare(FLOATS, expected=streamed.pool(FLOATS, p, drop=3, start=4.5), **p)
    assert report["slips"] == []
    assert report["pattern"][-1].endswith("the window's cell [1, 0] is dropped; about 0.5 is added to the result.")


@sampled(
    ("name", "form"),
    list(zip(LAYERS, [{"drop": -1}, {"start": 37}, {"writes": "groups"}, {"late": 1}, {}], strict=True)),
    every=5,
)
def test_damage_gets_no_cause_even_beside_a_fault(name, form):
    x, _, _, p = cases(name)
    theirs, random = streamed.pool(x, p, **form), np.random.default_rng(len(name))
    cells = random.choice(np.flatnonzero(np.abs(theirs.astype(np.float64)) < 100), 5, replace=False)
    theirs.flat[cells] += random.integers(1, 9, 5).astype(theirs.dtype)
    assert slips(x, theirs, **p) == []


@pytest.mark.parametrize(
    ("shape", "is_caught", "words"),
    [
        ((1, 6, 8, 16), False, ["A batch of 1", "16 channels"]),
        ((1, 6, 6, 12), True, ["A batch of 1", "An equal height"]),
        ((2, 6, 8, 8), True, ["8 channels"]),
        ((2, 6, 8, 12), True, []),
    ],
)
def test_vectors_say_what_their_shape_cannot_show(shape, is_caught, words):
    answer = poolhouse.vectors(shape, "int8", count=4, op="max", ksize=2)
    notes = [note for note in answer["notes"] if "cannot show" in note]
    assert len(notes) == len(words) and all(map(str.startswith, notes, words))
    assert "unwritten" in answer["catches"] if is_caught else "a batch of 1" in answer["misses"]["unwritten"]
