"""A translation has no attribute without an effect: leave any out, and the operator computes something else."""

import random

import numpy as np
import pytest

import poolhouse
from poolhouse._frameworks import RUNTIMES
from poolhouse._frameworks.actions import Pool
from poolhouse._frameworks.unrolling import evaluated, variables_of
from poolhouse._layer.layer import checked
from poolhouse._translating.translate import Limits, graph_forms

ALWAYS_STATED = {
    "tensorflow": {"ksize", "strides", "padding", "window_shape", "pooling_type"},
    "tflite": {"filter_height", "filter_width", "stride_h", "stride_w", "padding", "fused_activation_function"},
    "pytorch": {"kernel_size", "norm_type"},
    "onnx": {"kernel_shape"},
}
"""The runtime has no default for these, or keeps them in a record whose fields are always there."""


def layer(seed):
    """Most of its parameters are stated, whether they matter on its small input or not."""
    draw = random.Random(seed)
    p = {"op": draw.choice(["max", "avg", "avg", "lp"]), "dialect": draw.choice(["pytorch", "onnx", "tensorflow"])}
    p |= {
        "ksize": [draw.choice([1, 2, 2, 3])] * 2,
        "strides": draw.randint(1, 3),
        "dilations": draw.choice([1, 1, 1, 2]),
    }
    pads = [[draw.choice([0, 0, 1]), draw.randint(0, 1)]] * 2
    p |= draw.choice([{"padding": "SAME"}, *[{"explicit_paddings": pads, "ceil_mode": draw.random() < 0.7}] * 3])
    p |= {"count_include_pad": draw.random() < 0.5} if p["op"] == "avg" else {}
    return [1, 1, *[draw.randint(2, 7)] * 2], p | {"data_format": "NCHW"}


def results(to, operator, attributes, x):
    """Return the operator's results on several inputs, or None if it has none."""
    try:
        return poolhouse.pool(x, **poolhouse.parse(dialect=to, operator=operator, attributes=attributes)["params"])
    except poolhouse.PoolError:
        return None


@pytest.mark.parametrize("to", ALWAYS_STATED)
def test_every_attribute_has_an_effect(to):
    tried, draw = 0, np.random.default_rng(0)
    for shape, p in map(layer, range(150)):
        try:
            graph = graph_forms(checked(p), shape, "float32", RUNTIMES[to], Limits())[-1].graph
        except poolhouse.PoolError:
            continue
        (node,) = [node for node in graph.nodes if isinstance(node.action, Pool)]
        x = draw.normal(size=[16, *evaluated(node.inputs[0].shape, variables_of(graph, shape))[1:]]).astype("float32")
        stated = results(to, node.operator, node.attributes, x)
        assert stated is not None
        others = [
            {name: node.attributes[name] for name in node.attributes.keys() - {left_out}}
            for left_out in node.attributes.keys() - ALWAYS_STATED[to]
        ]
        others += [node.attributes | {"padding": "VALID"}] if node.attributes.get("padding") == "SAME" else []
        for other in others:
            assert not np.array_equal(results(to, node.operator, other, x), stated), (shape, p, node.attributes, other)
        tried += len(others)
    assert tried >= 10


@pytest.mark.parametrize(("strides", "is_written"), [(1, False), (2, True)])
def test_ceil_mode_stays_where_an_unknown_size_may_need_it(strides, is_written):
    found = poolhouse.translate(
        [1, 3, None, None], to="onnx", op="max", dialect="onnx", ksize=2, strides=strides, ceil_mode=True
    )
    assert ("ceil_mode" in found["operators"][0]["attributes"]) == is_written


def test_an_activation_that_the_type_already_ensures_is_not_fused():
    layer = {"op": "max", "dialect": "tflite", "ksize": 2, "activation": "RELU", "input_scale": 0.1, "to": "tflite"}
    found = [poolhouse.translate([1, 4, 4, 1], "int8", input_zero_point=zero, **layer) for zero in (-128, 0)]
    assert [one["operators"][0]["attributes"]["fused_activation_function"] for one in found] == ["NONE", "RELU"]
