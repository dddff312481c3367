import json
import sys
from pathlib import Path

import onnx
import pytest

import poolhouse
from poolhouse._internal import Audit
from poolhouse_cli import main
from tests import unpool_ports
from tests.core.test_models import (
    LISTS,
    WITH_INDICES,
    flatbuffer,
    graph,
    in_process,  # noqa: F401
)
from tests.service.models import identical_layers
from tests.small_model import small_model

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def command(*words, model=None):
        (tmp_path / "m.onnx").write_bytes(model or small_model())
        monkeypatch.setattr(sys, "argv", ["poolhouse", "audit", str(tmp_path / "m.onnx"), *words])
        return main(), *capsys.readouterr()

    return command


def test_json_is_the_librarys_answer(run, server):
    for remote in ([], ["--url", server.url]):
        status, text, _ = run("--to", "onnx,tosa", "--to", "pytorch", "--json", *remote)
        assert (status, json.loads(text)) == (0, poolhouse.audit(small_model(), to=["onnx", "tosa", "pytorch"]))


def test_json_is_printed_while_later_layers_are_still_to_come(run, monkeypatch, capsys):
    printed, layers = [], Audit.layers

    def watched(audit):
        for layer in layers(audit):
            printed.append(capsys.readouterr().out)
            yield layer

    monkeypatch.setattr(Audit, "layers", watched)
    status, rest, _ = run("--json", model=identical_layers(40))
    assert (status, len(json.loads("".join(printed) + rest)["layers"])) == (0, 40)
    assert len(rest) < len("".join(printed))


def test_identical_layers_are_each_counted(run):
    assert run("--to", "onnx", model=identical_layers(3))[1].endswith("3 pooling layers: 3 exact, 0 changed.\n")


def test_a_model_without_layers_is_told_what_is_not_seen(run):
    blur = graph("y = Conv<strides=[2,2]>(x, w)", "float[1,1,4,4] x", "float[1,1,2,2] w = {0.25,0.25,0.25,0.25}")
    said = " ".join(run(model=blur.SerializeToString())[1].split())
    assert said.startswith("No pooling layer was found.") and "such as a convolution" in said


def fused_average():
    return onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19]>
        g (uint8[1,1,4,4] x) => (uint8[1,1,3,3] y) <float s = {0.5}, uint8 z = {3}> {
            a = DequantizeLinear(x, s, z) b = AveragePool<kernel_shape=[2,2]>(a) y = QuantizeLinear(b, s, z)
        }""").SerializeToString()


def test_check(run):
    targets = ("onnx/fused", "onnx", "tflite/mean")
    assert [run("--check", "--to", to, model=fused_average())[0] for to in targets] == [0, 1, 1]
    assert [run("--check", "--to", to)[0] for to in targets] == [1, 1, 1]  # its last layer has a fault
    assert run("--to", "tflite")[0] == 0


def test_a_default_session_is_shown_where_it_parts_from_onnx(run, server):
    text = run("--to", "onnx", model=fused_average())[1]
    assert text.count("onnx/fused (a default session): exact") == 1 and "(rounding)" in text
    assert text.endswith("1 pooling layer: 0 exact, 1 changed, 0 changed in onnx/fused.\n")
    assert run("--to", "onnx", "--url", server.url, model=fused_average())[1] == text


def test_any_name_prints_safely_within_the_width(run):
    text = run(model=small_model(name="x" * 300 + "\x1b[2J\r\n\x9b\u202eend", sizes=("h", "w")))[1]
    assert all(line.isprintable() and len(line) <= 120 for line in text.split("\n"))
    assert "?[2J????end" in text and "assume H=" in text


def test_a_foreign_file_is_one_line(run):
    status, text, error = run(model=b"not a model")
    assert (status, text, error.count("\n")) == (2, "", 1)


def test_check_fails_where_the_runtime_has_no_operator(run):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19]>
        g (int8[1,1,4,4] x) => (int8[1,1,2,2] y) { y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) }""")
    assert [run("--check", "--to", to, model=model.SerializeToString())[0] for to in ("tflite", "qnnpack")] == [0, 1]


def with_one_skipped():
    return onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19]>
        g (float[1,1,4,4] x, int64[1,1,2,2] i) => (float[1,1,4,4] y) {
            a = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) y = MaxUnpool<kernel_shape=[2,2]>(a, i)
        }""").SerializeToString()


def test_a_skipped_layer_fails_the_check(run, server):
    for more in ([], ["--json"], ["--url", server.url]):
        assert run("--to", "onnx", *more, model=with_one_skipped())[0] == 0
        assert run("--to", "onnx", "--check", *more, model=with_one_skipped())[0] == 1


def test_a_failed_check_says_why(run):
    open_sizes = graph("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", "float[N,8,H,W] x")
    for model, to, why in [
        (open_sizes.SerializeToString(), "tflite", "1 layer is without a translation in tflite"),
        (with_one_skipped(), "onnx", "1 layer is skipped"),
        (fused_average(), "onnx,onnx/fused", "1 layer is changed in onnx"),
        (fused_average(), "tflite/mean", "1 layer is refused in tflite/mean"),
    ]:
        line = f"The check fails: {why}.\n"
        status, text, _ = run("--check", "--to", to, model=model)
        assert status == 1 and text.endswith(line)
        status, text, error = run("--check", "--json", "--to", to, model=model)
        assert (status, error) == (1, line) and json.loads(text)["layers"]
        assert "check fails" not in run("--to", to, model=model)[1]


@pytest.mark.parametrize(
    ("model", "to"),
    [
        (flatbuffer("MEAN", shape=(1, 4, 6, 6, 4), axes=[1, 2, 3], scales=([0.5], [0.2])), "tflite/mean_xnnpack"),
        (flatbuffer("REDUCE_MAX", shape=(1, 4, 6, 6, 4), axes=[1, 2, 3]), "tflite"),
        (graph(WITH_INDICES, constants=LISTS).SerializeToString(), "onnx"),
        (graph(WITH_INDICES, constants=LISTS).SerializeToString(), "onnx/fused"),
    ],
    ids=["mean", "max", "indices", "indices, fused"],
)
def test_a_layer_that_its_own_runtime_keeps_passes(run, server, model, to):
    for remote in ([], ["--url", server.url]):
        status, text, _ = run("--check", "--to", to, *remote, model=model)
        assert status == 0 and f"{to}: exact; keep it as it is" in text


def test_a_mean_that_the_pooling_operator_refuses_can_stay(run):
    model = flatbuffer("MEAN", axes=[1, 2], scales=([0.5], [0.2]))
    line = "it can stay as it is in a default interpreter, which runs it as tflite/mean_xnnpack"
    said = [line in run("--to", to, model=model)[1] for to in ("tflite", "onnx", "tflite,tflite/mean_xnnpack")]
    assert said == [True, False, False]


def test_vectors_of_a_model_fail_if_a_layer_gets_none(shell):
    Path("m.onnx").write_bytes(with_one_skipped())
    status, text, _ = shell("vectors v --model m.onnx --count 2")
    assert status == 1 and text.endswith("1 written, 1 skipped.\n")
    assert Path("v/000_a/inputs.npy").exists()


def test_vectors_of_a_model_skip_a_layer_that_is_refused(shell, server):
    body = "a = MaxPool<kernel_shape=[4096,4096], strides=[4096,4096]>(x) y = GlobalMaxPool(a)"
    onnx.save(graph(body, "float[1,1,8192,8192] x"), "m.onnx")
    for remote in ("", f"--url {server.url}"):
        status, text, _ = shell(f"vectors v --model m.onnx --count 2 {remote}")
        assert status == 1 and "asks too much" in text and text.endswith("1 written, 1 skipped.\n")


def test_vectors_of_a_model_skip_no_layer_for_want_of_the_client(shell, server, monkeypatch):
    Path("m.onnx").write_bytes(fused_average())
    monkeypatch.setitem(sys.modules, "poolhouse_client", None)
    status, _, error = shell(f"vectors v --model m.onnx --url {server.url}")
    assert status == 2 and error.startswith("poolhouse: error: --url needs the client")


def test_an_unpool_is_shown_with_its_fault(run):
    status, text, _ = run("--to", "pytorch", "--check", model=unpool_ports.model(unpool_ports.WRONG["a remainder"][0]))
    text = " ".join(text.split())
    assert status == 1 and "MaxUnpool, the unpool of a max 2x2 stride 2x2, float32 2x3x3x4 to 2x3x7x9" in text
    assert (
        "FAULT: It does not put the values back where its max found them." in text
        and "1 pooling layer and 1 unpool" in text
    )


def test_an_unproven_layer_is_not_counted_as_changed(run):
    body = unpool_ports.ALSO_RIGHT["one scatter"].replace("kernel_shape=[2,2]", "kernel_shape=[3,3]")
    text = " ".join(run("--to", "onnx", model=unpool_ports.model(body))[1].split())
    assert "1 pooling layer and 1 unpool: 1 exact, 0 changed, 1 unproven" in text
