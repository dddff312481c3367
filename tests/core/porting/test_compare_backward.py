"""`compare` and `vectors` on the backward pass."""

import functools
import hashlib
import itertools
import json
import random
import tracemalloc

import numpy as np
import pytest

import poolhouse
from poolhouse import PoolError
from poolhouse._verifying.dispatch import comparison_of
from poolhouse._verifying.vectors import manifests
from tests import backward_reference, planted_backward
from tests.sweeps import sampled

from .test_planted import merged, windows

SEEDS = range(8)
ALSO = {"whole": "overhang", "own count": "factor"}
"""On some layers, these wrong divisors are the same as another cause."""
ROW = {"op": "max", "ksize": 3, "strides": 1, "data_format": "W", "dialect": "pytorch"}
POOLED = np.float32([4, 8]).reshape(1, 2, 1, 1)
UNPOOL = {"ksize": 2, "dialect": "pytorch"}


def layer(seed):
    draw = random.Random(seed)
    space = draw.choice(["W", "HW", "HW", "DHW"])
    sizes = {letter: draw.randint(*{"W": (7, 14), "HW": (5, 7), "DHW": (4, 4)}[space]) for letter in space}
    p = {"op": ["max", "avg", "max", "avg", "min", "sum", "max", "lp"][seed % 8]}
    p |= {"data_format": draw.choice([f"N{space}C", f"NC{space}"]), "dialect": draw.choice(["pytorch", "tensorflow"])}
    p |= windows(draw, list(sizes.values()))
    sizes |= {"N": draw.randint(1, 2), "C": draw.randint(2, 4)}
    dtype = draw.choice(["float32", "float32", "float64", "float16", "bfloat16"])
    return [sizes[letter] for letter in p["data_format"]], dtype, p


@functools.cache
def cases(seed):
    shape, dtype, p = layer(seed)
    made = poolhouse.vectors(shape, dtype, backward=True, count=12, seed=seed, **p)
    return made, merged(made["inputs"]), merged(made["output_gradients"]), p


def judged(x, given, theirs, p, **more):
    return poolhouse.compare(x, output_gradient=given, expected=theirs, **{"printed": "neither"} | p | more)


def causes(report, name):
    return [one["cause"] for one in report["dialects"][name]["causes"]]


@sampled("seed", SEEDS, every=8)
def test_right_kernels_pass(seed):
    made, x, given, p = cases(seed)
    assert p["dialect"] in judged(x, given, merged(made["outputs"]), p)["bit_for_bit"]
    for form in planted_backward.RIGHT:
        assert p["dialect"] in judged(x, given, planted_backward.gradient(x, given, p, **form), p)["matches"], form


@sampled("seed", SEEDS, every=8, first=5)
def test_planted_faults_are_exposed_and_named(seed):
    made, x, given, p = cases(seed)
    other_x = backward_reference.rich_in_ties(random.Random(seed), x.shape, x.dtype.name)
    right, other_right = (planted_backward.gradient(one, given, p) for one in (x, other_x))
    for cause, forms in planted_backward.FAULTS.items():
        for form in forms:
            theirs = planted_backward.gradient(x, given, p, **form)
            if np.array_equal(theirs, right, equal_nan=True):  # then other data must not show it either
                assert np.array_equal(planted_backward.gradient(other_x, given, p, **form), other_right), form
                continue
            report = judged(x, given, theirs, p, dialects=p["dialect"])
            named = {part for one in report["slips"] for part in one["cause"].split(" and ")}
            named &= set(made["catches"])
            assert not report["matches"], form
            assert named & {cause, ALSO.get(form.get("divisor"))}, (form, p, report)


@pytest.mark.parametrize(
    ("theirs", "words"),
    [
        ([0, 0, 0, 6, 0, 0], "the last of tied cells"),
        ([0, 6, 0, 6, 0, 0], "every tied cell"),
        ([0, 3, 0, 3, 0, 0], "split evenly"),
        ([0, 6, 0, 6, 6, 0], "within 1e-05"),
        ([0, 6, 0, 6, 6, 6], "within 0.001"),
    ],
)
def test_the_detail_says_which_tie_rule(theirs, words):
    x = np.float32([0, 1, 0, 1, 1 - 5e-6, 1 - 5e-4])
    slip = judged(x, [6], theirs, ROW | {"ksize": 6}, dialects="pytorch")["slips"][0]
    assert slip["cause"] == "tie rule" and words in slip["detail"]


def test_dialects_differ_for_a_cause():
    ones = np.ones((1, 2, 2, 1), np.float32)
    report = poolhouse.compare(ones, output_gradient=ones[:, :1, :1], op="max", output_size=1)
    assert report["groups"] == [["tensorflow"], ["tflite", "qnnpack", "pytorch", "onnx"]]
    assert causes(report, "pytorch") == ["tie rule"] and report["dialects"]["pytorch"]["max_difference"] == 0.75
    row = {"output_gradient": [1, 1, 1], "padding": "SAME"} | ROW
    assert causes(poolhouse.compare(np.float32([1, np.nan, 0]), **row), "onnx") == ["NaN"]
    assert causes(poolhouse.compare(np.float32([1, 2, 3]), **row | {"op": "avg"}), "onnx") == ["divisor"]
    assert causes(poolhouse.compare(np.float32([1, 2, 3]), **row | {"op": "lp"}), "tflite") == ["divisor", "lp formula"]


def test_a_pass_says_what_it_could_not_check():
    def left_open(x, theirs):
        report = judged(np.float32(x), [1, 2, 4], theirs, ROW)
        assert "pytorch" in report["bit_for_bit"]
        return [note.split("`")[1] for note in report["notes"]]

    assert left_open([1, 2, 3, 4, 5], [0, 0, 1, 2, 4]) == ["tie rule", "overwrite"]
    assert left_open([1, 2, 9, 3, 4], [0, 0, 7, 0, 0]) == ["tie rule"]
    assert left_open([1, 2, 9, 9, 4], [0, 0, 7, 0, 0]) == []


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_term_that_is_only_copied_gets_no_allowance(dtype):
    x, given = np.array([1, 2, 3, 4, 5], dtype), np.array([0.1, 0.2, 0.3], dtype)
    theirs = np.concatenate([x[:2] * 0, np.nextafter(given, x[:3])])
    assert judged(x, given, theirs, ROW)["runtimes"] == []


def test_adding_in_16_bits_passes_with_a_note():
    x, given = np.float16([1, 2, 9, 3, 4]), np.float16([2048, 1, 1])
    report = judged(x, given, np.float16([0, 0, 2048, 0, 0]), ROW)
    assert "pytorch" in report["matches"] and not report["bit_for_bit"] and "in float16" in report["notes"][0]
    assert not judged(x, given, np.float16([0, 0, 2040, 0, 0]), ROW)["matches"]


def dense(op, dtype, size=201):
    """A row in which each cell lies in hundreds of windows, with gradients of both signs and of one."""
    p = {"op": op, "ksize": size, "strides": 1, "data_format": "NCW", "dialect": "pytorch"}
    draw = np.random.default_rng(0)
    x = draw.normal(size=(1, 2, 2 * size - 1)).astype(dtype)
    given = np.stack([draw.normal(size=size), draw.uniform(1, 2, size)])[None].astype(dtype)
    return x, given, p


@sampled("case", [*itertools.product(["avg", "lp"], ["bfloat16", "float16", "float32"]), ("max", "bfloat16")], every=7)
def test_many_windows_do_not_let_a_gross_error_pass(case):
    x, given, p = dense(*case)
    for part in (slice(0, 1), slice(1, 2)):
        right = poolhouse.gradient(x[:, part], given[:, part], **p).astype(float)
        for times in (0, -1, 0.5, 1.25):
            report = judged(x[:, part], given[:, part], (right * times).astype(x.dtype), p, dialects="pytorch")
            assert not report["matches"] and report["slips"][0]["cause"] == ("factor" if times else "unwritten")


@pytest.mark.parametrize("backwards", [False, True])
def test_a_long_sum_in_16_bits_passes_only_as_it_really_comes_out(backwards):
    p = ROW | {"op": "sum", "ksize": 600, "dialects": "pytorch"}
    x, given = np.zeros(1199, "bfloat16"), np.ones(600, "bfloat16")
    counts = np.minimum(np.arange(1, 1200), np.arange(1199, 0, -1))
    given[-1 if backwards else 0] = 512  # where it comes first, no 1 can be added to it; elsewhere ones stop at 256
    has_large = np.arange(1199) >= 599 if backwards else np.arange(1199) < 600
    theirs = np.where(has_large, 512, np.minimum(counts, 256)).astype(x.dtype)
    report = judged(x, given, theirs, p)
    assert report["matches"] and "near what adding in bfloat16 gives" in report["notes"][0]
    theirs[700 if not backwards else 498] = 384  # this lies between the true sum and that one
    report = judged(x, given, theirs, p)
    assert report["dialects"]["pytorch"]["differences"] == 1 and "Add in float32" in report["notes"][-1]


def test_zeros_do_not_pass_where_every_term_underflows():
    x, given = np.zeros(199, np.float16), np.full(100, 2e-6, np.float16)
    assert not judged(x, given, x, ROW | {"op": "avg", "ksize": 100})["runtimes"]


@pytest.mark.parametrize(
    ("more", "theirs", "cause", "words"),
    [
        ({"p": 2}, [np.nan, np.nan, 0, -1], "zeros", "a window of zeros"),
        ({"p": 2}, [0, 0, np.nan, -1], "zeros", "divided by the cell"),
        ({"p": 2}, [0, 0, 0, 1], "sign", "lacks the sign"),
        ({"p": 1}, [0, 0, 0, -1], "sign", "with abs"),
        ({"p": 1, "dialect": "onnx"}, [0, 0, 1, 1], "sign", "without abs"),
    ],
)
def test_a_fault_of_lp_is_named(more, theirs, cause, words):
    p = ROW | {"op": "lp", "ksize": 2, "strides": 2} | more
    slips = judged(np.float32([0, 0, 0, -3]), [1, 1], theirs, p, dialects=p["dialect"])["slips"]
    assert any(slip["cause"] == cause and words in slip["detail"] for slip in slips), slips


def test_a_pass_of_lp_names_only_faults_that_the_layer_can_have():
    report = judged(np.float32([3, 4]), [5], [3, 4], ROW | {"op": "lp", "ksize": 2})
    assert [note.split("`")[1] for note in report["notes"] if "`" in note] == ["zeros", "sign", "overwrite"]


def test_the_vectors_of_lp_have_zeros_or_say_that_they_lack_room():
    asked = {"backward": True, "op": "lp", "ksize": 2, "data_format": "W"}
    assert {"zeros", "sign"} <= set(poolhouse.vectors([16], **asked)["catches"])
    assert "more cases" in poolhouse.vectors([16], count=1, **asked)["misses"]["zeros"]


def test_lost_precision_is_not_blamed_on_channels():
    given = np.random.default_rng(0).integers(1, 9, (1, 4, 30)).astype(np.float32)
    given[:, 1] /= 7
    cut = (given.view(np.uint32) & 0xFFFF0000).view(np.float32)
    p = {"op": "sum", "ksize": 1, "data_format": "NCW"}
    assert judged(given, given, given.astype(np.float16), p)["slips"][0]["cause"] == "precision"
    told = " ".join(judged(given, given, cut, p)["pattern"])
    assert "precision" in told and "channels" not in told


def test_a_printout_is_held_to_its_digits():
    asked = np.float32([1, 2, 3]), [1], [0.3333] * 3, ROW | {"op": "avg"}
    assert "pytorch" in judged(*asked, printed="both")["matches"] and not judged(*asked)["matches"]


def test_two_faults_a_carried_result_and_one_that_has_no_name():
    _, x, given, p = cases(0)
    x, p = np.nan_to_num(x, posinf=0, neginf=0), p | {"dialects": p["dialect"]}
    both = planted_backward.gradient(x, given, p, ties="last", stores="last")
    assert judged(x, given, both, p)["slips"][0]["cause"] == "tie rule and overwrite"
    right = planted_backward.gradient(x, given, p)
    assert "image before" in judged(x, given, right.cumsum(0), p)["slips"][0]["detail"]
    report = judged(x, given, np.where(right, right**2, 0), p)
    assert not report["slips"] and "cells differ" in report["pattern"][0]
    assert "The shape is [3]" in judged(x, given, [1, 2, 3], p)["pattern"][0]


@pytest.mark.parametrize(
    ("more", "parameter"),
    [
        ({"output_gradient": [1, 1]}, "output_gradient"),
        ({"output_gradient": [1], "indices": [0]}, "indices"),
        ({"output_gradient": [1], "activation": "RELU"}, "activation"),
        ({"output_gradient": [1], "expected": (np.ones(3), np.ones(3))}, "expected"),
        ({"output_shape": [3]}, "output_shape"),
        ({"indices": [0, 1, 99]}, "indices"),
    ],
)
def test_refusals_name_the_parameter(more, parameter):
    with pytest.raises(PoolError) as caught:
        poolhouse.compare(np.float32([1, 2, 3]), **ROW | more)
    assert caught.value.parameter == parameter


def test_unpooling_differs_by_the_numbering():
    report = poolhouse.compare(POOLED, indices=[[[[3]], [[0]]]], **UNPOOL)
    (cause,) = report["dialects"]["onnx"]["causes"]
    assert cause["cause"] == "indices"
    assert "onnx gives [8, 0, 0, 4, 0, 0, 0, 0], and pytorch gives [0, 0, 0, 4, 8, 0, 0, 0]" in cause["detail"]


def test_a_dialect_refuses_an_index_by_position():
    report = poolhouse.compare(POOLED, indices=[[[[3]], [[4]]]], **UNPOOL | {"dialect": "onnx"})
    assert "got 4 at position [0, 1, 0, 0]" in report["dialects"]["pytorch"]["refused"]


@pytest.mark.parametrize(
    ("indices", "theirs", "cause", "words"),
    [
        ([2, 2, 4], [0, 0, 12, 0, 6], "repeats", "added"),
        ([2, 2, 4], [0, 0, 5, 0, 6], "repeats", "first"),
        ([2, 0, 1], [0, 7, 5, 6, 0], "indices", "within their window"),
        ([2, 2, 1], [0, 0, 5, 13, 0], "indices and repeats", "added"),
        ([2, 2, 4], [9, 8, 7, 1, 6], "not cleared", "stale"),
        ([2, 2, 4], [0, 0, 0, 0, 0], "unwritten", "never"),
    ],
)
def test_an_unpooling_fault_is_named(indices, theirs, cause, words):
    slip = poolhouse.compare(np.float32([5, 7, 6]), indices=indices, expected=theirs, **ROW)["slips"][0]
    assert slip["cause"] == cause and words in slip["detail"]


def test_another_numbering_is_named_and_a_pass_says_that_no_index_repeats():
    asked = {"indices": [[[[3]], [[0]]]], "dialects": "pytorch"} | UNPOOL
    (slip, *_) = poolhouse.compare(POOLED, expected=[8, 0, 0, 4, 0, 0, 0, 0], **asked)["slips"]
    assert slip["cause"] == "indices" and "whole tensor, channels first" in slip["detail"]
    report = poolhouse.compare(POOLED, expected=[0, 0, 0, 4, 8, 0, 0, 0], **asked)
    assert report["matches"] == ["pytorch"] and any("`repeats`" in note for note in report["notes"])


@sampled("op", ["avg", "unpool"], every=2, first=1)
def test_the_declared_memory_covers_a_search(op):
    x = np.random.default_rng(0).normal(size=(1, 128, 128, 4)).astype(np.float32)
    p = {"op": op.replace("unpool", "max"), "ksize": 3, "strides": 2, "padding": "SAME"}
    y, indices = poolhouse.pool(x, **p | {"op": "max"}, return_indices=True)
    if op == "unpool":
        comparison = comparison_of(p | {"output_shape": x.shape}, y, "all", -x, indices=indices)
    else:
        comparison = comparison_of(p, x, "all", x, output_gradient=y)
    tracemalloc.start()
    try:
        report, peak = comparison.answer(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report["pattern"] and peak <= comparison.input_bytes + comparison.bytes_per_output * x.size


@pytest.mark.parametrize(("op", "digest"), [("max", "96d13595ac970efa"), ("avg", "b152eff85710e2e1")])
def test_the_bytes_of_backward_vectors_do_not_change(op, digest):
    made = poolhouse.vectors([1, 5, 4, 3], backward=True, op=op, ksize=3, strides=2, padding="SAME")
    tensors = b"".join(made[name].tobytes() for name in ("inputs", "output_gradients", "outputs"))
    assert hashlib.sha256(tensors).hexdigest()[:16] == digest


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("op", ["max", "min"])
def test_the_vectors_expose_a_start_from_the_end_of_the_finite_values(op, dtype):
    p = {"op": op, "ksize": [3], "strides": [3], "padding": "VALID", "data_format": "NCW", "dialect": "pytorch"}
    made = poolhouse.vectors([1, 2, 9], dtype, backward=True, **p)
    x, given = merged(made["inputs"]), merged(made["output_gradients"])
    theirs = planted_backward.gradient(x, given, p, best=float(np.finfo(dtype).min))
    report = judged(x, given, theirs, p, dialects="pytorch")
    assert not report["matches"]
    assert "finite value" in report["slips"][0]["detail"]


def test_vectors_that_are_cut_short_name_the_start_that_they_cannot_expose():
    made = poolhouse.vectors([1, 2, 9], backward=True, count=2, op="max", ksize=3, data_format="NCW", dialect="pytorch")
    assert "initial value" in made["catches"]
    assert any("cannot show" in note and "lowest finite value" in note for note in made["notes"])


def test_tensorflow_gets_no_nan_in_3d():
    made = poolhouse.vectors([1, 2, 2, 2, 3], backward=True, op="max", ksize=2)
    assert np.isinf(made["inputs"]).any() and not np.isnan(made["inputs"]).any() and "NaN" in made["misses"]


def test_a_backward_folder_has_a_version_of_its_own(tmp_path):
    p = {"op": "avg", "ksize": 2, "output_format": "NCHW"}
    made = poolhouse.vectors([1, 4, 6, 3], backward=True, **p)
    origin = {"params": p, "resolved": poolhouse.output_shape([1, 4, 6, 3], **p)["params"], "count": None, "seed": 0}
    manifests.write_vectors(tmp_path, made, origin, manifests.VECTOR_FORMATS, "poolhouse")
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    layouts = {name: tensor["layout"] for name, tensor in manifest["tensors"].items()}
    assert manifest["version"] == 2 and layouts == {"inputs": "NHWC", "output_gradients": "NCHW", "outputs": "NHWC"}
    assert len(list(tmp_path.glob("output_gradients.*"))) == 4
    assert all(np.array_equal(made[name], one) for name, one in manifests.read_vectors(tmp_path)[1].items())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"version": 1}))
    with pytest.raises(PoolError, match="damaged"):
        manifests.read_vectors(tmp_path)
