import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import poolhouse
from poolhouse import PoolError
from poolhouse_cli.external_data import copy_external_data
from tests.core.test_models import flatbuffer
from tests.small_model import one_average, small_model

SOURCE, PORT = flatbuffer("MAX_POOL_2D"), flatbuffer("AVERAGE_POOL_2D")
FIX = "fix port.onnx out.onnx --like source.onnx"


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def external(*locations, **layer):
    """A model that has four bytes of weights in each of these files."""
    weights = [
        TensorProto(name=f"w{at}", data_type=TensorProto.FLOAT, dims=[1], data_location=TensorProto.EXTERNAL)
        for at in range(len(locations))
    ]
    for tensor, location in zip(weights, locations, strict=True):
        tensor.external_data.add(key="location", value=location)
    return one_average(weights=weights, **layer)


@pytest.fixture(autouse=True)
def models(shell):
    write({"source.tflite": SOURCE, "port.tflite": PORT, "source.onnx": one_average()})


def test_diff_says_what_differs_and_ends_with_the_summary(shell, server):
    answer = poolhouse.diff(SOURCE, PORT)
    status, text, _ = shell("diff source.tflite port.tflite")
    lines = text.splitlines()
    assert status == 0 and lines[0].startswith("1. y: differs by up to ")
    assert lines[1] == "   source: MAX_POOL_2D 3x2 stride 2x1 SAME, int8 ?x8x8x4"
    assert lines[3].startswith("   op: ")
    assert lines[-1] == answer["summary"]
    assert shell(f"diff source.tflite port.tflite --check --url {server.url}") == (1, text, "")
    status, text, _ = shell("diff source.tflite port.tflite --check --json")
    assert (status, json.loads(text)) == (1, answer)


def test_an_exact_pair_takes_one_line(shell):
    status, text, _ = shell("diff source.tflite source.tflite --check")
    assert status == 0
    assert text.splitlines()[:-1] == ["1. y: exact (MAX_POOL_2D 3x2 stride 2x1 SAME, int8 ?x8x8x4)", ""]


@pytest.mark.sweep
def test_what_is_not_judged_is_listed_as_text_and_fails(shell):
    write({"source.onnx": small_model("\x1b[2J\r\x9b", sizes=(1, 1)), "port.onnx": one_average("\x1b[1m")})
    status, text, _ = shell("diff source.onnx port.onnx --check")
    assert status == 1 and "skipped in the source: halve: MaxPool: " in text and "unpaired in the " in text
    assert "?[2J??" in text and text.replace("\n", "").isprintable()
    status, text, _ = shell(f"{FIX} --integer-only")
    assert status == 1 and "left in the source: halve: MaxPool, no bound is known: " in text
    assert "?[2J??" in text and text.replace("\n", "").isprintable()
    assert text.splitlines()[-1].startswith("Wrote out.onnx, ") and text.endswith("may still differ from the source.\n")
    assert Path("out.onnx").exists()


def test_fix_writes_the_librarys_model(shell, server):
    answer = poolhouse.fix(PORT, like=SOURCE)
    model = answer.pop("model")
    status, text, _ = shell("fix port.tflite out.tflite --like source.tflite")
    assert (status, Path("out.tflite").read_bytes()) == (0, model)
    assert "written as MAX_POOL_2D (1 operator in place of 1, in integers)" in text
    assert text.endswith("Wrote out.tflite, with 1 layer changed; no difference is left.\n")
    status, text, _ = shell(f"fix port.tflite port.tflite --like source.tflite --json --url {server.url}")
    assert (status, json.loads(text), Path("port.tflite").read_bytes()) == (0, answer, model)


@pytest.mark.sweep
def test_bounded_rounding_passes_with_integer_only(shell, server):
    """onnxruntime adds the floats of a ReduceMean in an order of its own, which no form can copy."""
    text = """<ir_version: 10, opset_import: ["" : 19]>
        g (int8[1,4,6,6] x) => (int8[1,4,1,1] y) <float s = {0.03}, int8 z = {3}, int64[2] axes = {2,3}> {
            a = DequantizeLinear(x, s, z) b = ReduceMean(a, axes) y = QuantizeLinear(b, s, z)
        }"""
    texts = {"source.onnx": text, "port.onnx": text.replace("ReduceMean", "ReduceMax")}
    write({name: onnx.parser.parse_model(one).SerializeToString() for name, one in texts.items()})
    assert shell(FIX)[0] == 1
    for remote in ("", f"--url {server.url}"):
        status, text, _ = shell(f"{FIX} --integer-only {remote}")
        assert status == 0 and "off by at most 1: " in text
        assert text.endswith("only bounded rounding is left, in 1 layer.\n")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("port.tflite out.onnx --like source.tflite", 2, "OUT must be a .tflite file"),
        ("port.tflite source.tflite --like source.tflite", 2, "OUT must not be SOURCE"),
        ("port.tflite link.tflite --like source.tflite", 2, "OUT must not be SOURCE"),
        ("missing.tflite out.tflite --like source.tflite", 2, "port cannot be read"),
        ("port.tflite port.tflite --like weights.onnx", 2, "like must be"),
        ("port.tflite missing/out.tflite --like source.tflite", 1, "missing/out.tflite: No such file"),
        pytest.param("source.onnx weights.onnx --like heavy.onnx", 2, "weights of heavy.onnx", marks=pytest.mark.sweep),
        pytest.param("heavy.onnx weights.onnx --like source.onnx", 2, "weights of heavy.onnx", marks=pytest.mark.sweep),
    ],
)
def test_a_refusal_changes_no_file(shell, words, status, said):
    write({"heavy.onnx": external("weights.onnx"), "weights.onnx": b"\0\0\0\0"})
    Path("link.tflite").symlink_to("source.tflite")
    before, result = tree(), shell(f"fix {words}")
    assert result[:2] == (status, "") and said in result[2] and tree() == before


@pytest.mark.sweep
def test_external_data_goes_with_a_model_to_another_folder(shell):
    weights = {"a.bin": b"aaaa", "sub/b.bin": b"bbbb", "new/deep/c.bin": b"cccc"}
    write({"port.onnx": external(*weights, counts_padding=0), **weights, "to/sub/other": b"kept", "to/a.bin": b"aaaa"})
    status, text, _ = shell("fix port.onnx to/out.onnx --like source.onnx")
    assert status == 0 and "Wrote to/out.onnx and 2 files of external data" in text
    assert [tensor.raw_data for tensor in onnx.load("to/out.onnx").graph.initializer] == list(weights.values())
    assert Path("to/sub/other").read_bytes() == b"kept"
    write({"a.bin": b"AAAA"})
    before, (status, _, error) = tree(), shell("fix port.onnx to/again.onnx --like source.onnx")
    assert status == 2 and "there is a different file" in error and tree() == before


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        *((name, "port") for name in ("../secret", "sub/../a", "ABSOLUTE", "outward", "up/secret", "loop", "missing")),
        *((name, "port") for name in ("", "sub", "pipe", "a\0", "a" * 999)),
        *((name, "OUT") for name in ("out.onnx", "away/a", "dangling", "folder", "file/a")),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_external_data_that_cannot_be_copied(name, parameter):
    names = ("a", "sub/b", "out.onnx", "away/a", "dangling", "folder", "file/a")
    write({f"from/{one}": b"1" for one in names} | {"secret": b"2", "to/folder/a": b"3", "to/file": b"4"})
    links = {"from/outward": "../secret", "from/up": "..", "from/loop": "loop", "to/away": "..", "to/dangling": "no"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    os.mkfifo("from/pipe")
    name = name.replace("ABSOLUTE", os.path.abspath("from/a"))
    with pytest.raises(PoolError) as refused:
        copy_external_data(["a", name], Path("from/port.onnx"), Path("to/out.onnx"), Path("draft"))
    assert refused.value.parameter == parameter and not Path("draft").exists()


def test_translate_within_limits(shell, server):
    layer = "translate --shape 1,1,3,3 --op max --ksize 2 --ceil-mode --dialect pytorch --to onnx --snippet"
    assert "ceil_mode=" in shell(layer)[1]
    for remote in ("", f"--url {server.url}"):
        assert "pads=[0, 0, 1, 1]" in shell(f"{layer} --avoid ceil_mode,Pad {remote}")[1]
    layer = "translate --shape 1,1,4,4 --dtype int8 --op avg --ksize 2 --dialect onnx --input-scale 0.5 --to tflite"
    assert [json.loads(shell(f"{layer} {flag}")[1])["uses_floats"] for flag in ("", "--integer-only")] == [True, False]


@pytest.mark.sweep
@pytest.mark.parametrize("is_remote", [False, True])
def test_memory_stays_within_three_times_a_large_model(server, is_remote):
    def peak(size):
        weights = [numpy_helper.from_array(np.ones(size, np.uint8), "w")]
        write({"source.onnx": one_average(weights=weights), "port.onnx": one_average("p", 0, weights)})
        program = "import poolhouse_cli; assert not poolhouse_cli.main(); print(open('/proc/self/status').read())"
        command = [sys.executable, "-c", program, *FIX.split(), *["--url", server.url] * is_remote]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return int(report.partition("VmHWM:")[2].split()[0]) << 10

    assert peak(10**8) - peak(1) < 3 * 10**8
