"""A max and its unpool, in real exports and in ports that onnxruntime runs."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from poolhouse import audit, diff, fix
from tests.core.test_models import in_process  # noqa: F401
from tests.frameworks.test_every_layer import Call
from tests.unpool_ports import (
    ALSO_RIGHT,
    OTHER_INDICES,
    OTHER_VALUES,
    RIGHT,
    SAME_INDICES,
    SQUARE,
    UNPOOL,
    WRONG,
    around,
    model,
)

pytestmark = pytest.mark.usefixtures("in_process")

SHAPE = (2, 3, 13, 11)


def ties(shape):
    return np.random.default_rng(0).integers(-1, 2, shape).astype("float32")


def gives(content, x, wanted):
    """Return whether a default session runs a model, and gives exactly this."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        (found,) = onnxruntime.InferenceSession(content, options).run(None, {"x": x})
    except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
        return False
    return np.array_equal(found, wanted)


def saved(program):
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue()


class SegNet(nn.Module):
    """Its weights are small integers, so that no sum is rounded, and ties stay ties in any runtime."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(*pair, 1, bias=False) for pair in [(3, 4), (4, 5), (5, 5), (5, 4), (4, 2)])
        self.first, self.second = (nn.MaxPool2d(2, return_indices=True, ceil_mode=up) for up in (False, True))
        self.unpool = nn.MaxUnpool2d(2)
        for conv in self.convs:
            conv.weight.data = torch.tensor(ties(conv.weight.shape))

    def forward(self, x):
        a, i = self.first(x := self.convs[0](x).relu())
        b, j = self.second(a := self.convs[1](a))
        b = self.unpool(self.convs[2](b), j, output_size=a.shape)
        return self.convs[4](self.unpool(self.convs[3](b), i, output_size=x.shape))


def hand_port(network, shape, first="", second="ceil_mode=1,", sizes=("", ""), indices="i"):
    window, names = "kernel_shape=[2,2], strides=[2,2]", ",".join(f"float[?,?,1,1] w{at}" for at in range(5))
    proto = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 17]>
        g (float[{shape}] x, {names}) => (float[?,2,?,?] y)
        <int64[2] zeros = {{0,0}}, int64[2] ones = {{1,1}}, int64[2] space = {{2,3}}> {{
            c = Conv(x, w0) r = Relu(c) a, i = MaxPool<{first} {window}>(r) rs = Shape(r)
            {PLANES if indices == "k" else ""}
            d = Conv(a, w1) b, j = MaxPool<{second} {window}>(d) ds = Shape(d)
            e = Conv(b, w2) f = MaxUnpool<{window}>(e, j {sizes[1]})
            g = Conv(f, w3) h = MaxUnpool<{window}>(g, {indices} {sizes[0]}) y = Conv(h, w4)
        }}""")
    del proto.graph.input[1:]
    weights = (conv.weight.detach().numpy() for conv in network.convs)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(one, f"w{at}") for at, one in enumerate(weights))
    return proto.SerializeToString()


PLANES = "u, all = MaxPool<kernel_shape=[1,1]>(r) starts = Slice(all, zeros, ones, space) k = Sub(i, starts)"
SIZED = {"sizes": (", rs", ", ds")}
FAULTS = {
    "no output_shape": {},
    "the sizes of the max's own window": {"sizes": (", rs", "")},
    "indices per plane": {**SIZED, "indices": "k"},
    "column-major": {**SIZED, "first": "storage_order=1,"},
    "no ceil_mode": {**SIZED, "second": ""},
    "all at once": {"second": "storage_order=1,", "indices": "k"},
}


@pytest.fixture(scope="module", params=["fixed sizes", "open sizes"])
def segnet(request):
    """Return the network, its program, the input's shape as ONNX writes it, and inputs with their answers."""
    network, is_open = SegNet().eval(), request.param == "open sizes"
    axes = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),) if is_open else None
    program = torch.export.export(network, (torch.zeros(SHAPE),), dynamic_shapes=axes)
    inputs = map(ties, [SHAPE, (3, 3, 10, 15), (1, 3, 8, 8)] if is_open else [SHAPE])
    cases = [(x, network(torch.tensor(x)).detach().numpy()) for x in inputs]
    return network, program, "N,3,H,W" if is_open else ",".join(map(str, SHAPE)), cases


def test_pytorchs_own_export_and_decomposition_are_exact(segnet):
    _, program, _, cases = segnet
    exported = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    assert all(gives(exported, *case) for case in cases)
    for port in (exported, saved(program.run_decompositions())):
        answer = diff(program, port)
        assert answer["exact"], answer
        assert [pair["port"].get("operation") for pair in answer["pairs"]] == [None, None, "unpool", "unpool"]
    layers = audit(exported, to="pytorch")["layers"]
    assert [(layer["fault"], layer["targets"]["pytorch"]["exact"]) for layer in layers] == [(None, True)] * 4


def test_each_faulty_port_is_found_and_then_gives_pytorchs_answer(segnet):
    network, program, shape, cases = segnet
    source = saved(program)
    for name, fault in FAULTS.items():
        port = hand_port(network, shape, **fault)
        assert not gives(port, *cases[0]) and not diff(source, port)["exact"], name
        answer = fix(port, like=source)
        assert answer["left"] == [] and diff(source, answer["model"])["exact"], name
        onnx.checker.check_model(answer["model"])
        assert all(gives(answer["model"], *case) for case in cases), name
        assert fix(answer["model"], like=source)["changes"] == [], name


@pytest.mark.parametrize("opset", [11, 22])
def test_the_verdicts_on_hand_written_ports_are_those_of_a_run(opset):
    def function(x):
        values, indices = F.max_pool2d(x, 2, return_indices=True)
        return F.max_unpool2d(-values, indices, 2, output_size=x.shape)

    x = ties((2, 3, 7, 9))
    source, wanted = saved(torch.export.export(Call(function), (torch.tensor(x),))), function(torch.tensor(x)).numpy()
    for body in [RIGHT, *ALSO_RIGHT.values(), *(body for body, *_ in WRONG.values())]:
        port = model(body, opset=opset)
        assert diff(source, port)["exact"] == gives(port, x, wanted), body
        assert gives(fix(port, like=source)["model"], x, wanted), body


def test_a_source_whose_output_lacks_the_last_row_is_followed():
    def function(x):
        values, indices = F.max_pool2d(x, 2, return_indices=True)
        return F.max_unpool2d(-values, indices, 2)

    x = ties((2, 3, 7, 8))
    source, wanted = saved(torch.export.export(Call(function), (torch.tensor(x),))), function(torch.tensor(x)).numpy()
    for body in (RIGHT, WRONG["no output_shape"][0]):
        answer = fix(port := model(body, "float[2,3,7,8] x"), like=source)
        assert not gives(port, x, wanted) and answer["left"] == [] and gives(answer["model"], x, wanted)


@pytest.mark.parametrize(("rank", "window"), [(1, (2, 2, 0)), (3, (3, 2, 1))])
def test_other_ranks_and_overlapping_windows(rank, window):
    def function(x):
        values, indices = getattr(F, f"max_pool{rank}d")(x, *window, return_indices=True)
        return getattr(F, f"max_unpool{rank}d")(values.cumsum(-1), indices, *window, output_size=x.shape)

    x = ties((2, 3, 5, 7, 6)[: 2 + rank])
    program, threads = torch.export.export(Call(function), (torch.tensor(x),)), torch.get_num_threads()
    torch.set_num_threads(1)
    wanted = function(torch.tensor(x)).numpy()
    torch.set_num_threads(threads)
    answer = fix(torch.onnx.export(program, verbose=False).model_proto.SerializeToString(), like=program)
    assert [one["cause"] for change in answer["changes"] for one in change["causes"]] == ["unproven"] * (rank == 3)
    assert answer["left"] == [] and gives(answer["model"], x, wanted)


def answer_of(content, x):
    return onnxruntime.InferenceSession(content).run(None, {"x": x})[0]


def test_the_verdicts_on_nodes_around_a_max_are_those_of_a_run():
    x = ties((2, 3, 8, 8)) * 0.7 + np.random.default_rng(1).integers(0, 2, (2, 3, 8, 8)).astype("float32") * 1e-4
    pairs = [one[:2] for one in OTHER_INDICES.values()]
    for bodies in [*pairs, *((around(), body) for body in (OTHER_VALUES | SAME_INDICES).values())]:
        # A ReLU's zeros show where they are put only once something is added to them.
        source, port = (
            model(one.replace(f"= {UNPOOL}(v", f"= {UNPOOL}(w").replace("s = Shape", "w = Exp(v) s = Shape"), SQUARE)
            for one in bodies
        )
        wanted, answer = answer_of(source, x), fix(port, like=source)
        assert diff(source, port)["exact"] == gives(port, x, wanted), bodies
        assert (not answer["left"]) == gives(answer["model"], x, wanted), bodies


@pytest.mark.parametrize(("name", "dtype"), [("float16", "float16"), ("double", "float64")])
@pytest.mark.parametrize("sizes", ["2,3,7,9", "N,3,H,W"])
def test_an_unpool_is_written_in_a_form_that_onnxruntime_has_for_its_type(name, dtype, sizes):
    x, typed = ties((2, 3, 7, 9)), (f"{name}[{sizes}] x", f"{name} y")
    scatter = ALSO_RIGHT["one scatter"].replace("ConstantOfShape", f"ConstantOfShape<value={name}[1]{{0}}>")
    source, wanted = model(scatter, *typed), answer_of(model(RIGHT), x)
    assert diff(source, model(RIGHT, *typed))["exact"] == (dtype == "float16")
    for body in (RIGHT, WRONG["indices per plane"][0]):
        answer = fix(model(body, *typed), like=source)
        assert answer["left"] == [] and gives(answer["model"], x.astype(dtype), wanted)


def test_an_exported_max_of_open_sizes_is_mended_with_its_unpool():
    body = WRONG["indices per plane"][0].replace("MaxPool<kernel_shape=[2,2]", "MaxPool<kernel_shape=[3,3]")
    source, x = model(RIGHT, "float[N,3,H,W] x"), ties((2, 3, 8, 10))
    answer = fix(model(body, "float[N,3,H,W] x"), like=source)
    assert answer["left"] == [] and gives(answer["model"], x, answer_of(source, x))


@pytest.mark.parametrize("shape", [(1, 64, 4, 4), (4, 6, 8)])
def test_default_exports_with_external_offsets_or_without_a_batch_are_exact(shape, tmp_path):
    def function(x):
        values, indices = F.max_pool2d(F.relu6(x), 2, return_indices=True)
        return F.max_unpool2d(values.tanh(), indices, 2)

    program = torch.export.export(Call(function), (torch.zeros(shape),))
    torch.onnx.export(program, f=(path := tmp_path / "port.onnx"), verbose=False)
    answer = diff(program, path)
    assert answer["exact"] and len(answer["pairs"]) == 2, answer
    assert diff(program, path.read_bytes())["exact"] == (len(shape) == 3)


def test_pytorchs_short_name_for_a_transpose_is_seen():
    def function(x):
        values, indices = F.max_pool2d(x, 2, return_indices=True)
        return F.max_unpool2d(values.mT, indices, 2)

    source = saved(torch.export.export(Call(function), (torch.zeros(2, 3, 8, 8),)))
    ports = OTHER_VALUES["transposed"], around()
    assert [diff(source, model(body, SQUARE))["exact"] for body in ports] == [True, False]
