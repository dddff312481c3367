"""What `fix` writes into a .tflite file, and what it leaves alone. tests/frameworks runs the results."""

import io
import math
import struct
import tracemalloc
import zipfile

import flatbuffers
import numpy as np
import pytest
import tflite

from poolhouse import PoolError, diff, fix
from poolhouse._frameworks.flow import Role
from poolhouse._models.reading import read
from tests.core.test_models import damage, found, graph, in_process  # noqa: F401
from tests.tflite_models import Net

pytestmark = pytest.mark.usefixtures("in_process")
SHAPE = [1, 5, 5, 2]


def halving(op="max", padding="VALID", shape=SHAPE, dtype="int8"):
    return Net(shape, dtype).pool(op, (2, 2), (2, 2), padding)


def quantized_onnx(layer):
    body = f"a = DequantizeLinear(x, s, z) b = {layer}(a) y = QuantizeLinear(b, s, z)"
    return graph(body, "int8[1,2,5,5] x").SerializeToString()


HALF_TO_EVEN = quantized_onnx("AveragePool<kernel_shape=[2,2], strides=[2,2]>")


def fixed(port, source):
    answer = fix(port, like=source)
    assert answer["changes"] and answer["left"] == []
    return answer["model"]


def subgraph(content, number=0):
    return tflite.Model.GetRootAs(content).Subgraphs(number)


def operators(content, number=0):
    """Return the name and the version of each operator."""
    model, table = tflite.Model.GetRootAs(content), subgraph(content, number)
    codes = [model.OperatorCodes(table.Operators(at).OpcodeIndex()) for at in range(table.OperatorsLength())]
    return [(tflite.opcode2name(code.BuiltinCode()), code.Version()) for code in codes]


def metadata(content):
    model = tflite.Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    return {one.Name().decode(): model.Buffers(one.Buffer()).DataAsNumpy().tobytes() for one in entries}


def flow_of(net):
    """Return the graph of a net, and its last node."""
    last = net.last
    flow = read(net.pool("max", (1, 1), (1, 1)).content()).layers[-1].found.handle.graph
    return flow, flow.maker(last)


def test_a_pad_has_its_real_value():
    cells = [(0, 0), (1, 0), (0, 2), (0, 0)]
    mirrored = Net(SHAPE)
    mirrored.add("MIRROR_PAD", [1, 6, 7, 2], mirrored.constant(cells), options="MirrorPadOptions", Mode=1)
    nets = [Net(SHAPE).pad(cells[1:3]), Net(SHAPE).pad(cells[1:3], -128), mirrored, Net(SHAPE).add("RELU")]
    paddings = [flow.padding(node) for flow, node in map(flow_of, nets)]
    assert paddings == [(cells, 0), (cells, -65.5), (cells, "symmetric"), None]


def test_bounds_are_those_of_the_activation_and_of_the_integers():
    nets = [Net(SHAPE, "float32").conv(activation="RELU"), Net(SHAPE).conv(), Net(SHAPE, "int8", (4, 0)).add("RELU6")]
    found = [(node.role, flow.bounds(node)) for flow, node in map(flow_of, nets)]
    assert found == [(Role.WEIGHS, (0, math.inf)), (Role.WEIGHS, (-65.5, 62)), (Role.CLAMPS, (0, 8))]


def test_factors_and_permutations():
    product, quotient, turned = Net(SHAPE), Net(SHAPE, "float32"), Net(SHAPE)
    flow, node = flow_of(product.add("MUL", None, product.real([4, 7])))
    assert (flow.factors(node).tolist(), flow.permutation(node)) == ([0.5, 2], None)
    flow, node = flow_of(quotient.add("DIV", None, quotient.real(4)))
    assert flow.factors(node) == 0.25
    flow, node = flow_of(turned.add("TRANSPOSE", None, turned.constant([0, 2, 1, -1])))
    assert (flow.factors(node), flow.permutation(node)) == (None, [0, 2, 1, 3])


def test_a_right_port_is_returned_as_it_is():
    content = halving().content()
    assert fix(content, like=content) == {"model": content, "changes": [], "left": [], "external_data": []}


def test_the_old_bytes_stay_aligned_and_only_false_metadata_goes():
    entries = {"min_runtime_version": b"1.14.0\0\0", "OfflineMemoryAllocation": bytes(20), "notes": b"kept"}
    port = halving("avg").conv().content(metadata=entries)
    model = fixed(port, HALF_TO_EVEN)
    assert model.endswith(port) and (len(model) - len(port)) % 64 == 0
    assert (operators(model)[0], operators(model)[-1]) == (("QUANTIZE", 2), ("CONV_2D", 1))
    after = metadata(model)
    assert (after.pop("min_runtime_version").rstrip(b"\0"), after.pop("notes")) == (b"2.3.0", b"kept")
    assert list(after) == ["poolhouse_fix"]


def test_weights_behind_the_flatbuffer_and_associated_files_are_still_found():
    net = halving().conv()
    with zipfile.ZipFile(file := io.BytesIO(net.content(outside=4096)), "a") as archive:
        archive.writestr("labels.txt", "cat")
        archive.writestr("notes.txt", "dog")
    model = fixed(file.getvalue(), halving("avg").conv().content())
    weights = tflite.Model.GetRootAs(model).Buffers(subgraph(model).Tensors(2).Buffer())
    assert (model[weights.Offset() :][: weights.Size()], weights.Offset() % 4096) == (net.tensors[2][3], 0)
    archive = zipfile.ZipFile(io.BytesIO(model))
    assert [archive.read(name) for name in archive.namelist()] == [b"cat", b"dog"]
    # Unlike zipfile, some readers take the positions as they stand.
    (directory,) = struct.unpack("<I", model[-6:-2])
    assert directory == archive.start_dir
    assert struct.unpack_from("<I", model, directory + 42) == (archive.infolist()[0].header_offset,)


def test_a_written_layer_is_one_layer_and_is_fixed_for_good():
    model = fixed(halving("avg", shape=[None, 5, 5, 2]).content(), HALF_TO_EVEN)
    (layer,) = found(model)["layers"]
    assert (layer["operator"], layer["input"]["name"], layer["output"]["name"]) == ("poolhouse fix", "t0", "t1")
    first = subgraph(model).Tensors(subgraph(model).Operators(0).Outputs(0))
    assert (first.ShapeAsNumpy().tolist(), first.ShapeSignatureAsNumpy().tolist()) == (SHAPE, [-1, 5, 5, 2])
    assert diff(HALF_TO_EVEN, model)["exact"] and fix(model, like=HALF_TO_EVEN)["model"] == model
    plain = fixed(model, halving().content())
    assert (operators(plain), metadata(plain)) == ([("MAX_POOL_2D", 2)], {})


def another_constant(content):
    table = subgraph(content)
    buffer = table.Tensors(table.Operators(1).Inputs(1)).Buffer()
    tflite.Model.GetRootAs(content).Buffers(buffer).DataAsNumpy()[-1] ^= 1


def another_input(content):
    table = subgraph(content)
    table.Operators(3).InputsAsNumpy()[0] = table.Operators(0).Outputs(0)


def another_scale(content):
    subgraph(content).Tensors(1).Quantization().ScaleAsNumpy()[0] = 2


def another_option(content):
    table = subgraph(content)
    names = [name for name, _ in operators(content)]
    options = table.Operators(names.index("STRIDED_SLICE")).BuiltinOptions()
    content[options.Pos + options.Offset(6)] ^= 2


def replacing(old, new):
    def change(content):
        content[:] = content.replace(old, new, 1)

    return change


@pytest.mark.parametrize(
    "change",
    [
        *(another_constant, another_input, another_scale, another_option),
        *(replacing(b"avg", b"max"), replacing(b"[[0,0,1,", b"[[0,0,9,"), replacing(b"[[0,0,1,", b"[[7,0,1,")),
        *(replacing(b"[[0,0,1,", b"[[0,2,1,"), replacing(b"[[0,0,1,", b"{[0,0,1,")),
    ],
)
def test_a_label_is_not_trusted(change, written):
    change(content := bytearray(written))
    result = found(bytes(content))
    assert content != written and "poolhouse fix" not in [layer["operator"] for layer in result["layers"]]
    assert "poolhouse fix" in [layer["operator"] for layer in result["skipped"]]


@pytest.fixture(scope="module")
def written():
    source = quantized_onnx("AveragePool<kernel_shape=[2,2], dilations=[2,2]>")
    return fixed(halving("avg").content(), source)


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.sweep)])
def test_a_damaged_port_is_fixed_or_refused(written, count):
    source, refusals = halving("max", "SAME").conv().content(), set()
    for port in (written, halving("avg").conv().content(metadata={"min_runtime_version": b"1.5"})):
        for content in damage(port, count):
            try:
                fix(content, like=source)
            except PoolError as error:
                refusals.add(error.parameter)
    assert refusals == {"port"}


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (Net(SHAPE).reduce("REDUCE_MAX"), ["MAX_POOL_2D", "RESHAPE"]),
        (Net(SHAPE).pool("avg", (5, 5), (1, 1)), ["AVERAGE_POOL_2D", "RESHAPE"]),
    ],
)
def test_dropped_axes_stay_dropped(source, names):
    model = fixed(Net([None, 5, 5, 2]).reduce("REDUCE_MIN", keeps=False).content(), source.content())
    assert [name for name, _ in operators(model)] == names
    assert subgraph(model).Tensors(2).ShapeSignatureAsNumpy().tolist() == [-1, 2]


@pytest.mark.parametrize("is_read", [False, True])
def test_an_old_pad_goes_unless_it_is_read_elsewhere(is_read):
    port = Net(SHAPE).pad([[0, 1], [0, 1]])
    outputs = [port.last] * is_read
    model = fixed(port.pool("max", (2, 2), (2, 2)).content(outputs), halving("max", "SAME").content())
    assert [name for name, _ in operators(model)] == ["PAD"] * is_read + ["MAX_POOL_2D"]


def test_a_pad_with_the_lowest_value_reads_back_as_no_difference():
    source = quantized_onnx("MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,0,0]>")
    model = fixed(halving("max", "SAME").content(), source)
    assert (operators(model), metadata(model)) == ([("PADV2", 2), ("MAX_POOL_2D", 2)], {})


def test_later_shapes_follow_a_new_size():
    source, port = (halving("max", one, [None, 7, 7, 2]).conv(2).add("RELU").content() for one in ("SAME", "VALID"))
    table = subgraph(fixed(port, source))
    last = table.Tensors(table.Outputs(0))
    assert (last.ShapeAsNumpy().tolist(), last.ShapeSignatureAsNumpy().tolist()) == ([1, 3, 3, 2], [-1, 3, 3, 2])
    assert (last.Name(), last.Quantization().ZeroPoint(0)) == (b"t5", 3)


@pytest.mark.parametrize(
    ("port", "words"),
    [
        (halving().reshape([1, 8]), "the later RESHAPE 't3' may need the old one"),
        ((net := halving()).add("ADD", None, net.real(np.zeros((2, 2, 2)))), "the later ADD"),
        (halving().add("WHILE"), "the later WHILE"),
    ],
)
def test_a_size_that_is_built_into_a_later_operator_stays(port, words):
    answer = fix(content := port.content(), like=halving("max", "SAME").content())
    assert (answer["model"], answer["changes"]) == (content, [])
    assert words in answer["left"][0]["reason"]


def test_each_subgraph_is_fixed():
    model = fixed(halving().content(graphs=2), halving("avg").content(graphs=2))
    assert operators(model, 0) == operators(model, 1) == [("AVERAGE_POOL_2D", 2)]
    answer = fix(halving().content(graphs=2), like=halving("max", "SAME").content(graphs=2))
    assert "what its subgraph gives" in answer["left"][-1]["reason"]


def test_a_field_that_is_too_new_is_not_lost():
    port = halving().content()
    builder, reader = flatbuffers.Builder(), tflite.Model.GetRootAs(port)._tab
    builder.StartObject(12)
    builder.PrependUint32Slot(0, 3, 0)
    for slot in (1, 2, 4):
        builder.PrependUOffsetTRelativeSlot(slot, -reader.Indirect(reader.Pos + reader.Offset(4 + 2 * slot)), 0)
    builder.PrependUint32Slot(11, 1, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    answer = fix(port := bytes(builder.Output()) + port, like=halving("avg").content())
    assert answer["model"] == port and "too new" in answer["left"][0]["reason"]


def test_weights_are_copied_once(tmp_path):
    port = halving("avg")
    port.constant(np.zeros(8 << 20, "int8"), "int8")
    (tmp_path / "port.tflite").write_bytes(port.content())
    tracemalloc.start()
    try:
        assert len(fixed(tmp_path / "port.tflite", HALF_TO_EVEN)) > 8 << 20
        assert tracemalloc.get_traced_memory()[1] < 14 << 20
    finally:
        tracemalloc.stop()
