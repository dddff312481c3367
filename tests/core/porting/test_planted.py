"""Blocks with planted faults are exposed by the vectors, and then named."""

import functools
import itertools
import random

import numpy as np
import pytest

import poolhouse
from poolhouse._cached import cached_property
from tests import planted
from tests.cases import values
from tests.sweeps import sampled

SEEDS = range(24)
ALL = [(cause, form) for cause, forms in planted.FAULTS.items() for form in forms]
BESIDE = [("rounding", {"divide": "up"}), ("truncation", {"divide": "zero"}), ("divisor", {"divisor": "other"})]
NO_PAIRS = [("adaptive", "divisor"), ("multiplier", "rounding")]


def windows(draw, sizes):
    if draw.random() < 0.12:
        return {"output_size": [draw.randint(2, n - 1) for n in sizes]}
    ksize = [draw.choice([2, 3, 3, 4 if len(sizes) < 3 else 2]) for _ in sizes]
    p = {"ksize": ksize, "strides": [draw.randint(1 + (len(sizes) > 2), k) for k in ksize]}
    padding = draw.choice(["VALID", "SAME", "EXPLICIT", "EXPLICIT"])
    if padding == "EXPLICIT":
        p["explicit_paddings"] = [[draw.randint(0, k // 2), k // 2] for k in ksize]
    return p | ({"padding": "SAME"} if padding == "SAME" else {"ceil_mode": draw.random() < 0.5})


def layer(seed):
    """A shape, a type and parameters."""
    draw = random.Random(seed)
    space, dtype = draw.choice(["W", "HW", "HW", "DHW"]), draw.choice(["int8", "int8", "uint8", "int16", "float32"])
    sizes = {letter: draw.randint(*{"W": (7, 20), "HW": (5, 8), "DHW": (4, 5)}[space]) for letter in space}
    p = {"op": draw.choice(["avg", "avg", "max"]), "data_format": draw.choice([f"N{space}C", f"NC{space}"])}
    p |= windows(draw, list(sizes.values()))
    is_quantized = dtype != "float32" and draw.random() < 0.7
    dialects = ["tflite", "tosa", "qnnpack", "pytorch"] if is_quantized else ["tflite", "pytorch", "onnx", "tensorflow"]
    p["dialect"] = draw.choice(dialects)
    if is_quantized:
        zero_point = 0 if dtype == "int16" else draw.randint(np.iinfo(dtype).min, np.iinfo(dtype).max)
        p |= {"input_scale": draw.choice([0.5, 0.0235]), "input_zero_point": zero_point}
        if p["op"] == "avg" and p["dialect"] in ("qnnpack", "pytorch") and ("ksize" not in p or draw.random() < 0.4):
            p |= {"output_scale": p["input_scale"] * draw.choice([0.25, 0.7]), "output_zero_point": zero_point // 2}
    if p["op"] == "avg" and draw.random() < 0.4:
        p["count_include_pad"] = draw.random() < 0.5
    if p["op"] == "max" and draw.random() < 0.3:
        p["return_indices"] = True
    sizes |= {"N": draw.randint(1, 2), "C": draw.randint(2, 7)}
    return [sizes[letter] for letter in p["data_format"]], dtype, p


def merged(cases):
    return cases.reshape(-1, *cases.shape[2:])


@np.errstate(all="ignore")
def is_same(ours, theirs):
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    return all(a.shape == b.shape and np.allclose(a, b, 0, 1e-4, equal_nan=True) for a, b in pairs)


def named(report, dialect):
    """Each story, as a set of causes. Between runtimes, a truncation is one more way to round."""
    if report["slips"]:
        return [set(slip["cause"].split(" and ")) for slip in report["slips"]]
    causes = {one["cause"] for one in report["dialects"][dialect]["causes"]}
    return [causes, {cause.replace("rounding", "truncation") for cause in causes}]


def assert_changes_reproduce(report, x, p, theirs):
    for slip in report["slips"]:
        if slip["change"]:
            ours = poolhouse.pool(x, **p | {"dialect": slip["dialect"]} | slip["change"])
            assert is_same(ours, theirs), (slip, p)


class Bench:
    """A layer, its vectors as one batch, and a large input of random and extreme values."""

    def __init__(self, seed):
        self.shape, self.dtype, self.p = layer(seed)
        draw, shape = random.Random(seed), [8, *self.shape[1:]]
        self.large = np.concatenate([values(draw, shape, self.dtype, specials=False) for _ in range(8)])

    @cached_property
    def vectors(self):
        return poolhouse.vectors(self.shape, self.dtype, count=120, **self.p)

    @property
    def x(self):
        return merged(self.vectors["inputs"])

    @cached_property
    def right(self):
        return planted.pool(self.x, self.p)

    @cached_property
    def right_on_large(self):
        return planted.pool(self.large, self.p)

    def differs(self, form, other):
        """Whether blocks with these two sets of faults can be built, and differ on the large input."""
        try:
            ours = planted.pool(self.large, self.p, **form)
            return not is_same(ours, planted.pool(self.large, self.p, **other) if other else self.right_on_large)
        except planted.Unbuildable:
            return False

    def can_show(self, form, beside):
        """An exact multiplier is only a way to round."""
        others = [beside] + [{"divide": "up"} | beside] * ("reciprocal" in form)
        return all(self.differs(form | beside, other) for other in others)

    def diagnosed(self, form, **more):
        theirs = planted.pool(self.x, self.p, **form)
        assert not is_same(theirs, self.right), ("not exposed", form, self.p)
        report = poolhouse.compare(self.x, expected=theirs, **self.p, **more)
        assert_changes_reproduce(report, self.x, self.p, theirs)
        return named(report, self.p["dialect"])


@functools.cache
def bench(seed):
    return Bench(seed)


def benches(cause, form, beside, count):
    """Some of the layers where it can show, and the other fault too."""
    seeds = [*random.Random(f"{cause}{list(form)}{list(beside)}").sample(SEEDS, len(SEEDS)), *range(len(SEEDS), 999)]
    fitting = (one for one in map(bench, seeds) if one.can_show(form, beside))
    found = list(itertools.islice((one for one in fitting if not beside or one.can_show(beside, form)), count))
    assert found, (form, beside)
    return found


@sampled("seed", SEEDS, every=6)
def test_a_right_block_is_never_accused(seed):
    one = bench(seed)
    assert is_same(one.right[0] if "indices" in one.vectors else one.right, merged(one.vectors["outputs"]))
    report = poolhouse.compare(one.x, expected=one.right, dialects=one.p["dialect"], **one.p)
    assert (report["matches"], report["slips"], report["pattern"]) == ([one.p["dialect"]], [], [])
    assert report["dialects"][one.p["dialect"]]["causes"] == []


@sampled(("cause", "form"), ALL, every=20, first=19)
def test_a_fault_is_exposed_and_named(cause, form):
    for one in benches(cause, form, {}, 3):
        assert cause in one.vectors["catches"], one.p
        assert {cause} in one.diagnosed(form, dialects=one.p["dialect"]), one.p


@sampled(
    ("cause", "form", "other", "beside"),
    [
        (cause, forms[0], other, beside)
        for cause, forms in planted.FAULTS.items()
        for other, beside in BESIDE
        if cause != "indices" and (cause, other) not in NO_PAIRS and not beside.keys() & forms[0].keys()
    ],
    every=24,
)
def test_a_fault_is_named_beside_a_rounding_or_a_divisor(cause, form, other, beside):
    # A multiplier and two passes tell their rounding in the detail.
    want = [{cause, other}] + [{cause}] * (cause in ("multiplier", "two passes"))
    for one in benches(cause, form, beside, 1):
        assert any(story in want for story in one.diagnosed(form | beside, dialects=one.p["dialect"])), one.p


@sampled("seed", SEEDS[:12], every=4)
def test_what_cannot_show_does_not(seed):
    one = bench(seed)
    assert [cause for cause, form in ALL if cause in one.vectors["misses"] and one.can_show(form, {})] == []


@sampled("seed", SEEDS[:12], every=12, first=1)
def test_random_damage_gets_no_slip(seed):
    one, draw = bench(seed), random.Random(seed)
    theirs = merged(one.vectors["outputs"]).copy()
    cells = draw.sample(range(theirs.size), draw.choice([3, 30]))
    theirs.flat[cells] += np.array([draw.choice([1, 1, 2, 40]) for _ in cells], theirs.dtype)
    report = poolhouse.compare(one.x, expected=theirs, dialects=one.p["dialect"], **one.p)
    assert (report["runtimes"], report["slips"], bool(report["pattern"])) == ([], [], True)


@pytest.mark.parametrize("form", [{"divide": "floor"}, {"wrap": 0}, {"ceil": "other"}])
def test_a_dialect_is_told_only_what_gives_the_output_there(form):
    p = {"op": "avg", "data_format": "NWC", "ksize": [3], "strides": [2], "explicit_paddings": [[1, 1]]}
    x = values(random.Random(1), (4, 20, 6), "int8")
    theirs = planted.pool(x, p | {"dialect": "tflite"}, **form)
    report = poolhouse.compare(x, expected=theirs, dialect="tflite", **p)
    assert_changes_reproduce(report, x, p, theirs)
    for dialect, found in report["dialects"].items():
        causes = {one["cause"] for one in found["causes"]}
        gives_it = is_same(planted.pool(x, p | {"dialect": dialect}, **form), theirs)
        assert (len(causes) == 1 and causes != {"output size"}) <= gives_it, dialect
        assert gives_it <= (len(causes) == 1), dialect
