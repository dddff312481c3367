import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import poolhouse
from poolhouse._types import FRAMEWORK_TYPES
from poolhouse._verifying.vectors import manifests
from tests.core.test_models import in_process  # noqa: F401
from tests.small_model import small_model
from tests.sweeps import sampled

pytestmark = pytest.mark.usefixtures("in_process")

VERSION_1 = Path(__file__).with_name("vectors_version_1")
MAX = "--shape 1,4,4,2 --op max --ksize 2"


def contents(folder="."):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_files_are_the_librarys_answer_here_and_from_a_service(shell, server):
    status, text, _ = shell(f"vectors v {MAX} --dtype int16 --seed 3")
    want = poolhouse.vectors([1, 4, 4, 2], "int16", op="max", ksize=2, seed=3)
    assert status == 0 and "Caught: " in text and all(f"  {cause}: " in text for cause in want["misses"])
    manifest = json.loads(Path("v/manifest.json").read_text())
    assert (manifest["catches"], manifest["misses"]) == (want["catches"], want["misses"])
    for name, tensor in manifest["tensors"].items():
        assert np.array_equal(np.load(f"v/{name}.npy"), want[name])
        assert Path(f"v/{name}.bin").read_bytes() == want[name].astype("<i2").tobytes()
        assert Path(f"v/{name}.hex").read_text() == "".join(f"{int(one) % 65536:04x}\n" for one in want[name].flat)
        for file in tensor["files"]:
            assert hashlib.sha256(Path("v", file["name"]).read_bytes()).hexdigest() == file["sha256"]
    shell(f"vectors remote {MAX} --dtype int16 --seed 3 --url {server.url}")
    assert contents("remote") == contents("v")


@sampled("dtype", FRAMEWORK_TYPES, every=5)
def test_every_format_reads_back(shell, dtype):
    for form, suffix in manifests.VECTOR_FORMATS.items():
        shell(f"vectors v {MAX} --dtype {dtype} --format {form}")
        assert set(contents("v")) == {"manifest.json", f"inputs{suffix}", f"outputs{suffix}"}
        assert shell(f"compare v --expected v/outputs{suffix} --check")[::2] == (0, "")


@sampled("dialect", ["tensorflow", "pytorch", "onnx"], every=3)
@pytest.mark.parametrize(
    "layout",
    [
        "2,4,4,3 --data-format NHWC --output-format CHNW --ksize 2",
        "2,3,4,4 --data-format NCHW --ksize 2",
        "4,5,3 --data-format HWC --output-format CHW --ksize 3,2,1 --explicit-paddings 1:1,0:1,0:0",
        "3,5,5 --data-format CHW --ksize 2 --strides 2 --padding SAME",
        "4,5 --data-format HW --output-format WH --ksize 2",
        "7 --data-format W --output-size 3",
    ],
)
def test_cases_are_joined_in_any_layout(shell, dialect, layout):
    assert shell(f"vectors v --shape {layout} --op max --return-indices --dialect {dialect} --count 5")[0] == 0
    judge = "compare v --check --text --expected v/outputs.hex --expected-indices"
    assert shell(f"{judge} v/indices.hex") == (0, f"PASS: this is the output of {dialect}.\n", "")
    wrong = np.load("v/indices.npy")
    wrong.flat[-1] += 1
    np.save("wrong.npy", wrong)
    assert shell(f"{judge} wrong.npy")[0] == 1


def test_channel_pooling_without_a_batch(shell):
    assert shell("vectors v --shape 2,2,4 --data-format HWC --op max --ksize 1,1,2")[0] == 0
    assert shell("compare v --expected v/outputs.bin --check")[::2] == (0, "")


@pytest.mark.parametrize(("ours", "theirs"), [("pytorch", "onnx"), ("onnx", "pytorch")])
def test_another_frameworks_indices_are_named(shell, server, ours, theirs):
    shell(f"vectors v --shape 1,3,4,4 --dtype int8 --op max --ksize 2 --strides 2 --return-indices --dialect {ours}")
    layer = {"op": "max", "ksize": 2, "strides": 2, "return_indices": True, "dialect": theirs}
    values, indices = zip(*(poolhouse.pool(x, **layer) for x in np.load("v/inputs.npy")), strict=True)
    np.savez("y.npz", output=values, indices=indices)
    status, text, _ = shell("compare v --expected y.npz --text --check")
    assert status == 1 and "Cause: indices" in text
    assert shell(f"compare v --expected y.npz --text --url {server.url}")[1] == text


def test_a_short_dump_never_passes(shell):
    shell(f"vectors v {MAX} --dtype int8")
    lines = Path("v/outputs.hex").read_text().splitlines()
    for missing in (1, 8, len(lines) - 8):
        Path("y.hex").write_text("\n".join(lines[:-missing]))
        assert shell("compare v --expected y.hex --check --text")[0] in (1, 2)


def test_a_model(shell):
    Path("m.onnx").write_bytes(small_model(name="../../a b\x1b"))
    for _ in range(2):
        assert shell("vectors v --model m.onnx --count 2")[1].endswith("3 written, 0 skipped.\n")
    folders = [layer["folder"] for layer in json.loads(Path("v/manifest.json").read_text())["layers"]]
    assert folders == ["000_a_b", "001_halve", "002_ragged"]
    assert [shell(f"compare v/{one} --expected v/{one}/outputs.h --check")[0] for one in folders] == [0, 0, 0]
    assert "name one" in shell("compare v --expected v/001_halve/outputs.h")[2]
    assert "--ksize cannot go" in shell("vectors w --model m.onnx --ksize 2")[2]
    Path("m.onnx").write_bytes(small_model(sizes=("h", 4)))
    assert shell("vectors v --model m.onnx --count 2")[1].count("leaves the size of H open") == 2


@pytest.mark.parametrize("name", ["v/dump.hex", "v/inputs.hex", "v/manifest.json"])
def test_a_users_file_is_never_replaced(shell, name):
    shell(f"vectors v {MAX}")
    Path(name).write_text("mine")
    before = contents()
    status, _, error = shell(f"vectors v {MAX}")
    assert (status, contents()) == (2, before) and name in error


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_run_changes_nothing(shell, monkeypatch, failure):
    def fail(array):
        raise failure

    shell(f"vectors v {MAX}")
    before = contents()
    monkeypatch.setattr(manifests, "as_hex", fail)
    assert shell(f"vectors v {MAX} --seed 1")[0] in (1, 130) and shell(f"vectors w {MAX}")[0] in (1, 130)
    assert contents() == before


@pytest.mark.parametrize(
    "line", [f". {MAX}", f"v {MAX} --format png", f"v {MAX} --count 0", f"v {MAX} --shape 1,99999,99999,8", "v"]
)
def test_refusals(shell, line):
    status, text, error = shell(f"vectors {line}")
    assert (status, text, error.count("\n"), contents()) == (2, "", 1, {})


def test_version_1_opens(shell):
    shutil.copytree(VERSION_1, "v")
    for suffix in (".npy", ".bin", ".hex", ".h"):
        assert shell(f"compare v --expected v/outputs{suffix} --expected-indices v/indices{suffix} --check")[0] == 0


def test_floats_that_a_release_added_in_another_order_open(shell):
    shutil.copytree(VERSION_1.with_name("vectors_version_1_average"), "v")
    today = poolhouse.pool(np.load("v/inputs.npy")[:, 0], op="avg", output_size=1)
    assert not np.array_equal(today, np.load("v/outputs.npy")[:, 0])
    assert shell("compare v --expected v/outputs.npy --check")[0] == 0
    manifest = Path("v/manifest.json")
    manifest.write_text(manifest.read_text().replace('"op": "avg"', '"op": "sum"'))
    status, _, error = shell("compare v --expected v/outputs.npy")
    assert status == 2 and "does not give the folder's outputs" in error


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("manifest.json", '"version": 1', '"version": 3', "format version 3"),
        ("manifest.json", '"op": "max"', '"op": "min"', "does not give the folder's outputs"),
        ("manifest.json", '"inputs.npy"', '"../inputs.npy"', "damaged"),
        ("inputs.hex", "\n", " ", "SHA-256"),
    ],
)
def test_a_changed_folder_is_refused(shell, name, old, new, said):
    shutil.copytree(VERSION_1, "v")
    Path("v", name).write_text(Path("v", name).read_text().replace(old, new))
    status, _, error = shell("compare v --expected v/outputs.hex")
    assert status == 2 and said in error
