"""Seeded pairs of layers that differ in one thing, if at all. onnxruntime says whether their answers do."""

import random

import numpy as np
import onnx
import pytest

from poolhouse import diff, fix
from tests.core.test_models import in_process  # noqa: F401
from tests.frameworks.test_models import chain, session

CHOICES = {
    "op": ["MaxPool", "AveragePool", "AveragePool"],
    "kernel_shape": [[2, 2], [3, 3], [3, 2], [4, 3]],
    "strides": [[1, 1], [2, 2], [3, 2]],
    "pads": [[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 1, 1], [1, 0, 0, 1]],
    "outer": [None, None, None, [1, 1, 1, 1], [0, 0, 1, 1]],
    "fill": ["zero", "zero", "low", "edge"],
    "ceil_mode": [0, 1],
    "count_include_pad": [0, 1],
}
MOVES_PADS = "the layer's own pads become a Pad, or the reverse"


def network(layer, shape, is_rectified, dtype, scale):
    attributes = ["kernel_shape", "strides", "pads", "ceil_mode"] + ["count_include_pad"] * (layer["op"] != "MaxPool")
    steps, outer = ["Relu(@)"] * is_rectified, layer["outer"] or [0] * 4
    pair = ["QuantizeLinear(@, s, z)", "DequantizeLinear(@, s, z)"] * (dtype != "float")
    if layer["outer"]:
        steps += [*pair, 'Pad<mode="edge">(@, pads)' if layer["fill"] == "edge" else f"Pad(@, pads, {layer['fill']})"]
    steps += [*pair, f"{layer['op']}<{', '.join(f'{name}={layer[name]}' for name in attributes)}>(@)"]
    steps += [step.replace(" s,", " r,") for step in pair]
    body = " ".join(f"t{at + 1} = {step.replace('@', f't{at}')}" for at, step in enumerate(steps))
    constants = f"""float s = {{0.03}}, float r = {{{scale}}}, {dtype} z = {{60}}, float zero = {{0}},
        float low = {{-3.4028234664e38}}, int64[8] pads = {{0,0,{outer[0]},{outer[1]},0,0,{outer[2]},{outer[3]}}}"""
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 19]>
        g (float{shape} t0) => (float[?,?,?,?] t{len(steps)}) <{constants}> {{ {body} }}""")


def agree(source, port, x):
    ours, theirs = (session(model).run(None, {"t0": x})[0] for model in (source, port))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-5, 1e-5)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("seed", range(250))
def test_verdicts_and_fixes_hold_in_onnxruntime(seed):
    draw = random.Random(seed)
    layer = {name: draw.choice(values) for name, values in CHOICES.items()}
    if layer["op"] != "MaxPool" and layer["fill"] == "low":
        layer["fill"] = "zero"
    change = draw.choice([*CHOICES, MOVES_PADS, MOVES_PADS])
    if change == MOVES_PADS:
        other = layer | {"pads": layer["outer"] or [0] * 4, "outer": layer["pads"]}
    else:
        other = layer | {change: draw.choice(CHOICES[change])}
    if other["op"] != "MaxPool" and other["fill"] == "low":
        other["fill"] = "zero"
    shape = [2, 64, draw.randint(5, 9), draw.randint(5, 9)]
    shared = shape, draw.random() < 0.4, draw.choice(["float", "int8", "uint8"]), draw.choice([0.03, 0.021])
    source, port = network(layer, *shared), network(other, *shared)
    x = np.random.default_rng(seed).normal(size=shape).astype(np.float32)

    answer = diff(source.SerializeToString(), port.SerializeToString())
    (pair,) = answer["pairs"]
    causes = {one["cause"] for one in pair["causes"]}
    if answer["exact"] or (causes - {"unproven", "rounding"} and pair["max_difference"] != 0):
        assert agree(source, port, x) == answer["exact"], (layer, other, pair)

    fixed = fix(port.SerializeToString(), like=source.SerializeToString())
    after = diff(source.SerializeToString(), fixed["model"])
    assert after["exact"] == (not fixed["left"])
    assert fixed["left"] or agree(source, onnx.load_from_string(fixed["model"]), x), (layer, other, fixed["changes"])
    again = fix(fixed["model"], like=source.SerializeToString())
    assert (again["changes"], again["model"]) == ([], fixed["model"])


@pytest.mark.usefixtures("in_process")
def test_a_source_whose_order_of_adding_is_unknown_leaves_a_bound_of_one_step():
    source, port = (chain([f"{name}(@, axes)"], "int8", 60) for name in ("ReduceMean", "ReduceMax"))
    for model in (source, port):
        model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [1, 4, 6, 6]))
    fixed = fix(port.SerializeToString(), like=source.SerializeToString())
    assert [one["bound"] for one in fixed["left"]] == [{"absolute": 1, "relative": 0}]
    x = np.random.default_rng(0).normal(size=(1, 4, 6, 6)).astype(np.float32)
    ours, theirs = (session(one).run(None, {"t0": x})[0] for one in (source, onnx.load_from_string(fixed["model"])))
    np.testing.assert_allclose(ours, theirs, 0, 0.0151)
