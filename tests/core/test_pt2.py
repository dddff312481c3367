"""The .pt2 reader on archives that are written here without torch. tests/frameworks has those that torch writes."""

import copy
import io
import json
import math
import pickle
import random
import struct
import sys
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from poolhouse import PoolError, audit, diff
from poolhouse._frameworks import archive as archives
from poolhouse._frameworks.flow import Padding, Role
from poolhouse._models.diff.layers import placed_layers
from poolhouse._models.reading import read
from tests.sweeps import sampled

IMAGE, HALVED = [1, 4, 8, 8], [1, 4, 4, 4]
INT8, INT64, FLOAT32 = 2, 5, 7
GRAPH = "m/models/model.json"


def argument(value):
    """A string is a tensor's name, a tuple has several, and a dictionary is taken as it is."""
    if isinstance(value, str | tuple):
        return (
            {"as_tensor": {"name": value}} if isinstance(value, str) else {"as_tensors": [{"name": n} for n in value]}
        )
    kinds = {bool: "as_bool", int: "as_int", float: "as_float", list: "as_ints"}
    return value if isinstance(value, dict) else {kinds[type(value)]: value}


def typed(shape, dtype=FLOAT32):
    sizes = [{"as_expr": {"expr_str": one}} if isinstance(one, str) else {"as_int": one} for one in shape]
    return {"dtype": dtype, "sizes": sizes}


def node(names, operator, source, /, shape=IMAGE, type=FLOAT32, **arguments):
    """Return a node with the types of its results. A second result has indices."""
    inputs = [{"name": name, "arg": argument(value)} for name, value in ({"self": source} | arguments).items()]
    target = f"torch.ops.{'' if '.' in operator else 'aten.'}{operator}.default"
    types = {name: typed(shape, INT64 if at else type) for at, name in enumerate(names.split())}
    return {"target": target, "inputs": inputs, "outputs": [*map(argument, types)]}, types


def pooling(name="y", source="x", operator="avg_pool2d", **more):
    return node(name, operator, source, **{"shape": HALVED, "kernel_size": [2, 2]} | more)


def requantized(name, source, scale=0.1, low=-128, shape=IMAGE, kind="tensor"):
    numbers = {"scale": scale, "zero_point": 3, "quant_min": low, "quant_max": 127}
    return (
        node(f"{name}_q", f"quantized_decomposed.quantize_per_{kind}", source, shape, INT8, **numbers),
        node(name, f"quantized_decomposed.dequantize_per_{kind}", f"{name}_q", shape, **numbers),
    )


def graph(*nodes, outputs="y", **inputs):
    types = {name: typed(shape) for name, shape in ({"x": IMAGE} | inputs).items()}
    return {
        "inputs": [*map(argument, types)],
        "outputs": [*map(argument, outputs.split())],
        "nodes": [one for one, _ in nodes],
        "tensor_values": types | {name: one for _, results in nodes for name, one in results.items()},
    }


def subgraph(*nodes, **more):
    return {"as_graph": {"name": "body", "graph": graph(*nodes, **more)}}


def program(main, constants=()):
    specs = [{"buffer": {"arg": {"name": name}, "buffer_name": name}} for name in constants]
    return {"schema_version": {"major": 8}, "graph_module": {"graph": main, "signature": {"input_specs": specs}}}


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return file.getvalue()


def pt2(*nodes, **more):
    return zipped({GRAPH: program(graph(*nodes, **more))})


def with_constant(main, content, pickled=False):
    """Return an archive in which the input `c` is stored, as one float."""
    payload = {"path_name": "w", "use_pickle": pickled, "tensor_meta": typed([]) | {"storage_offset": {"as_int": 0}}}
    weights = {"m/data/weights/w": content, "m/data/weights/model_weights_config.json": {"config": {"c": payload}}}
    return {GRAPH: program(main, "c")} | weights


def only(content):
    model = read(content)
    assert (len(model.layers), model.skipped) == (1, [])
    return placed_layers(model)[0]


def reason(content):
    (skipped,) = read(content).skipped
    return skipped["reason"]


def refused(content):
    with pytest.raises(PoolError) as caught:
        read(content)
    assert caught.value.parameter == "model" and "\n" not in str(caught.value) and len(str(caught.value)) < 400
    return str(caught.value)


def test_a_layer_has_its_module_s_path_and_every_attribute():
    layer = pooling(stride=[], padding=[1], ceil_mode=True, divisor_override=3)
    layer[0]["metadata"] = {"nn_module_stack": "L__self__,,Net;L__self__a.1,a.1,torch.nn.modules.pooling.AvgPool2d"}
    answer = audit(pt2(layer), to="pytorch")
    (found,) = answer["layers"]
    assert (answer["format"], found["name"], found["operator"]) == ("pt2", "a.1/y", "aten.avg_pool2d")
    assert found["params"] == {
        **{"op": "avg", "dialect": "pytorch", "data_format": "NCHW", "ksize": [2, 2]},
        **{"explicit_paddings": [[1, 1], [1, 1]], "ceil_mode": True, "divisor_override": 3},
    }


def test_a_dropped_divisor_is_found():
    answer = diff(pt2(pooling(divisor_override=3)), pt2(pooling()))
    assert not answer["exact"] and answer["pairs"][0]["causes"]
    assert diff(pt2(pooling(divisor_override=4)), pt2(pooling()))["exact"]


@pytest.mark.parametrize(("outputs", "expected"), [("y", False), ("y i", True)])
def test_indices_count_only_if_they_are_used(outputs, expected):
    layer = only(pt2(pooling("y i", operator="max_pool2d_with_indices"), outputs=outputs))
    assert layer.params.return_indices is expected


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([pooling(operator="torchvision.roi_align")], "regions"),
        ([pooling(operator="mine.blur_pool")], "custom operator"),
        ([pooling(operator="higher_order.with_effects", op={"as_operator": "torch.ops.mine.pool.default"})], "custom"),
        ([pooling(operator="mkldnn_max_pool2d")], "does not model"),
        ([pooling(operator="higher_order.executorch_call_delegate")], "compiled"),
        ([pooling(kernel_size={"as_sym_ints": [{"as_name": "size"}, {"as_int": 2}]})], "only when the model runs"),
        ([pooling(divisor_override={"as_something_new": 3})], "only when the model runs"),
        ([pooling(sideways=True)], "sideways"),
        ([pooling(divisor_override=-3)], "divisor_override"),
        ([node("y", "logsumexp", "x", [1, 4], dim=[2, 3])], "pool lacks"),
        ([node("y", "linalg_vector_norm", "x", [1, 4], ord=1, dim=[2, 3])], "another order"),
        ([*requantized("d", "x", kind="channel"), pooling("p", "d"), *requantized("y", "p")], "per axis"),
        ([*requantized("d", "x", 0.0), pooling("p", "d"), *requantized("y", "p")], "not valid"),
        ([*requantized("d", "x"), pooling("p", "d"), *requantized("y", "p"), *requantized("z", "p", 1.0)], "ways"),
    ],
)
def test_what_cannot_be_modelled_is_skipped(nodes, words):
    assert words in reason(pt2(*nodes))


def test_an_argmax_and_a_normalization_do_not_pool():
    argmax = node("v y", "max", "x", [1, 8, 8], dim=1)
    mean = node("m", "mean", "x", [1, 1, 8, 8], dim=[1], keepdim=True)
    model = read(pt2(argmax, mean, node("z", "sub", "x", other="m"), outputs="y z"))
    assert (model.layers, model.skipped) == ([], [])


def test_a_quantized_average_is_exact_only_where_no_last_bit_can_show():
    def exact(ksize, before=0.1, after=0.1):
        nodes = *requantized("d", "x", before), pooling("p", "d", kernel_size=ksize), *requantized("y", "p", after)
        return audit(pt2(*nodes), to="onnx")["layers"][0]["targets"]["onnx"]["exact"]

    assert exact([3, 3]) and exact([2, 2], 0.5, 0.5)
    assert not exact([2, 2]) and not exact([2, 2], 0.75, 0.75) and not exact([1, 1], 0.1, 0.2)


@pytest.mark.parametrize(("low", "clamp"), [(-128, (-127, 127)), (-127, (None, None))])
def test_a_narrow_range_clamps_only_if_the_input_can_leave_it(low, clamp):
    nodes = *requantized("d", "x", low=low), pooling("p", "d", "max_pool2d"), *requantized("y", "p", low=-127)
    layer = only(pt2(*nodes))
    assert (layer.params.output_min, layer.params.output_max) == clamp
    assert [layer.description[side]["name"] for side in ("input", "output")] == ["d_q", "y_q"]


def test_the_nodes_around_a_layer():
    layer = only(
        pt2(
            node("w", "conv2d", "x"),
            node("r", "hardtanh_", "w", min_val=0.0, max_val=6.0),
            node("p", "pad", "r", [1, 4, 10, 9], pad=[1, 0, 0, 2], value={"as_float": "-Infinity"}),
            node("t", "transpose", "p", [1, 4, 9, 10], dim0=-1, dim1=2),
            pooling("a", "t"),
            node("y", "div", "a", other=4),
        )
    )
    assert (layer.pad.cells, layer.pad.value) == ({"H": (1, 0), "W": (0, 2)}, -math.inf)
    assert (layer.input_range, layer.next_factors.item(), layer.place.before.weights) == ((0, 6), 0.25, 1)


@pytest.mark.parametrize(
    ("operator", "arguments", "method", "expected"),
    [
        ("permute", {"dims": [0, -1, 1, 2]}, "permutation", [0, 3, 1, 2]),
        ("movedim", {"source": 1, "destination": -1}, "permutation", [0, 2, 3, 1]),
        ("dropout", {"p": 0.5, "train": False}, "permutation", [0, 1, 2, 3]),
        ("dropout", {"p": 0.5, "train": True}, "permutation", None),
        ("to", {"type": INT8}, "permutation", None),
        ("view", {"size": [1, 0, 2, 3]}, "permutation", None),
        ("reflection_pad1d", {"padding": [1, 2]}, "padding", Padding([(0, 0)] * 3 + [(1, 2)], "reflect")),
        (
            "pad",
            {"pad": [1, 2], "mode": {"as_string": "circular"}},
            "padding",
            Padding([(0, 0)] * 3 + [(1, 2)], "wrap"),
        ),
        ("relu_", {}, "bounds", (0, math.inf)),
        ("clamp", {"max": 2}, "bounds", (-math.inf, 2)),
        ("clamp", {"min": 0, "max": "x"}, "bounds", (-math.inf, math.inf)),
        ("mul_", {"other": 1.5}, "factors", np.array([1.5])),
        ("div", {"other": 2, "rounding_mode": {"as_string": "floor"}}, "factors", None),
    ],
)
def test_what_a_node_does(operator, arguments, method, expected):
    handle = only(pt2(pooling("p"), node("y", operator, "p", **arguments))).found.handle
    (after,) = handle.graph.readers(handle.output)
    assert getattr(handle.graph, method)(after) == expected


def test_a_write_through_a_view_ends_what_is_known_of_a_tensor():
    nodes = node("r", "relu_", "x"), node("v", "select", "r", IMAGE[1:], dim=0, index=0)
    assert only(pt2(*nodes, pooling(source="r"))).input_range == (0, math.inf)
    write = node("s", "sub_", "v", IMAGE[1:], other=1)
    assert only(pt2(*nodes, write, pooling(source="r"))).input_range == (-math.inf, math.inf)


def test_a_with_block_is_part_of_its_graph_and_a_branch_is_not():
    block = node("b", "higher_order.wrap_with_autocast", "x", body=subgraph(node("y", "linear", "x")))
    handle = only(pt2(block, pooling(source="b"))).found.handle
    assert (handle.graph.number, handle.graph.maker(handle.input).role) == (0, Role.WEIGHS)
    layer = only(pt2(node("y", "higher_order.cond", "x", body=subgraph(pooling()))))
    assert layer.found.handle.graph.number == 1
    assert layer.description["notes"] == ["It is in the subgraph 'body' of the node 'y'."]


def test_every_model_of_an_archive_is_read_or_named():
    one = program(graph(pooling()))
    compiled = {f"m/data/aotinductor/{name}/code.so": b"" for name in "bc"}
    model = read(zipped({"m/archive_format": b"pt2", "m/models/a.json": one, "m/models/b.json": one} | compiled))
    assert [layer.description["notes"] for layer in model.layers] == [[f"It is in the model '{at}'."] for at in "ab"]
    assert [entry["name"] for entry in model.skipped] == ["c"]
    assert only(zipped({"serialized_exported_program.json": one, "version": b"8.2"})).params.ksize == [2, 2]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled_or_evaluated(tmp_path):
    trap = pickle.dumps(Trap(tmp_path / "sprung"))
    source = f"open({str(tmp_path / 'sprung')!r}, 'w')"
    main = graph(pooling("p"), node("y", "mul", "p", other="c"), x=[source, 4, 8, 8], c=[])
    assert only(zipped(with_constant(main, struct.pack("<f", 2)))).next_factors.item() == 2
    layer = only(zipped(with_constant(main, trap, pickled=True) | {"m/data/sample_inputs/model.pt": trap}))
    assert math.isnan(layer.next_factors.item()) and layer.description["input"]["shape"] == [None, 4, 8, 8]
    for content in (trap, zipped({"m/data.pkl": trap}), zipped({"m/data.pkl": trap, "m/constants.pkl": trap})):
        assert "torch.export.save(torch.export.export(" in refused(content)
    assert list(tmp_path.iterdir()) == []


def test_a_keras_model_that_is_a_module_too_goes_to_keras(monkeypatch):
    module = type("Module", (), {})
    torch = SimpleNamespace(nn=SimpleNamespace(Module=module), jit=SimpleNamespace(ScriptModule=complex))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert "torch.export.export(" in refused(module())
    assert "Keras cannot save" in refused(type("Model", (module,), {"__module__": "keras.src.models"})())


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"notes.txt": b""}, "zip archive with no model"),
        ({"m/archive_format": b"pt2"}, "no models/model.json"),
        ({"m/archive_format": b"pt2", "m/data/aotinductor/model/code.so": b""}, "AOTInductor"),
        ({GRAPH: b'{"graph_module": {'}, "Invalid JSON"),
        ({GRAPH: b"\xff"}, "Invalid JSON"),
        ({GRAPH: b"[" * 5000}, "Invalid JSON"),
        ({GRAPH: program(graph(pooling())) | {"schema_version": {"major": 7}}}, "schema_version.major"),
        ({GRAPH: program(graph(pooling(source="y")))}, "'y' is read before"),
        ({GRAPH: program(graph(pooling()) | {"tensor_values": {}})}, "'x' has no valid type"),
        ({GRAPH: program(graph() | {"tensor_values": {"x": typed([1] * 65)}})}, "'x' has no valid type"),
        ({GRAPH: program(graph(pooling(kernel_size=[2, "2"])))}, "as_ints.1"),
    ],
)
def test_an_archive_that_cannot_be_read(members, words):
    assert words in refused(zipped(members))


def test_a_cut_or_changed_file_is_refused_or_read_as_it_was():
    whole = zipped({GRAPH: program(graph(pooling()))}, zipfile.ZIP_DEFLATED)
    for size in range(4, len(whole), 3):
        assert "cut short" in refused(whole[:size])
    for at in range(4, len(whole)):
        try:
            assert only(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]).params.ksize == [2, 2]
        except PoolError as error:
            assert error.parameter == "model"


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_member_that_is_there_twice_is_refused():
    file = io.BytesIO(pt2(pooling()))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(GRAPH, json.dumps(program(graph(outputs="x"))))
    assert "more than once" in refused(file.getvalue())


def peak_of(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_bomb_is_refused_before_it_costs_memory(monkeypatch):
    objects = zipped({GRAPH: b"[" + b"{}," * 600_000}, zipfile.ZIP_DEFLATED)
    message, peak = peak_of(lambda: refused(objects))
    assert "once it is parsed" in message and peak < 8 << 20
    spaces = zipped({GRAPH: b" " * (8 << 20)}, zipfile.ZIP_DEFLATED)
    understated = spaces.replace(struct.pack("<I", 8 << 20), struct.pack("<I", 100))
    monkeypatch.setattr(archives, "MOST_MEMBER_BYTES", 1 << 20)
    for content, words in ((spaces, "more than 1048576 bytes"), (understated, "CRC")):
        message, peak = peak_of(lambda content=content: refused(content))
        assert words in message and peak < 4 << 20
    assert "stored or deflated" in refused(zipped({GRAPH: b"{}"}, zipfile.ZIP_BZIP2))
    monkeypatch.setattr(archives, "MOST_DIRECTORY_BYTES", 1 << 17)
    assert "list of members" in refused(zipped({f"{at:1000}": b"" for at in range(200)}))


def places(value):
    """Yield each container within some JSON, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


EVERYTHING = graph(
    node("p", "pad", "x", pad=[1, 1], value=0.0),
    node("t", "permute", "p", dims=[0, 1, 3, 2]),
    *requantized("d", "t"),
    pooling("a", "d", stride=[2, 2], padding=[1, 1]),
    node("h", "hardtanh_", "a", min_val=0.0, max_val=6.0),
    *requantized("q", "h"),
    node("e", "pow", "q", exponent=2),
    pooling("l", "e", stride=[1, 1]),
    *(node(name, name, "l") for name in ("sign", "abs")),
    node("r", "relu", "abs"),
    node("s", "mul", "sign", other="r"),
    node("k", "mul", "s", other=4),
    node("n", "pow", "k", exponent=0.5),
    node("f", "div", "n", other="c"),
    node(
        "b", "higher_order.wrap_with_autocast", "f", body=subgraph(pooling("y i", operator="max_pool2d_with_indices"))
    ),
    node("o", "adaptive_avg_pool2d", "b", output_size=[2, 2]),
    node("u", "unfold", "o", dimension=2),
    node("j", "cat", ("u", "b")),
    node("v", "amax", "j", dim=[-1]),
    node("y", "mean", "o", dim=[2, 3]),
    c=[],
)
ODD_VALUES = (
    None,
    True,
    -1,
    0,
    2**63,
    1e308,
    math.nan,
    "",
    "x",
    "c",
    [],
    [[]],
    [0] * 99,
    {},
    {"as_tensor": {"name": "c"}},
)


@sampled("seed", range(12), 12)
def test_any_change_to_the_json_gives_an_answer_or_a_refusal(seed):
    rng, members, outcomes = random.Random(seed), with_constant(copy.deepcopy(EVERYTHING), bytes(4)), set()
    spots = [spot for member in members.values() for spot in places(member)]
    assert len(read(zipped(members)).layers) == 5
    for container, key in rng.sample(spots, 120):
        kept = container[key]
        alike = [other[at] for other, at in spots if at == key]
        container[key] = copy.deepcopy(rng.choice(alike if rng.random() < 0.6 else ODD_VALUES))
        try:
            outcomes.add(len(placed_layers(read(zipped(members)))) >= 0)
        except PoolError as error:
            outcomes.add(error.parameter)
        container[key] = kept
    assert outcomes == {True, "model"}
