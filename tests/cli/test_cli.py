import json
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import poolhouse
from poolhouse._arrays import execute
from poolhouse_cli import main
from tests.cases import accepted, assert_same
from tests.servers import POOLHOUSE, free_port

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 6, 8, 3)).astype(np.float32)
HALVE = ["--op", "avg", "--ksize", "2"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in a folder that holds x.npy. Gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["poolhouse", *words])
        return main(), *capsys.readouterr()

    return command


def halved(pixels):
    return poolhouse.pool(pixels, op="avg", ksize=2, data_format="HWC"[: pixels.ndim])


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.sweep
def test_npy_as_a_process(tmp_path, server, remote):
    np.save(tmp_path / "x.npy", np.asfortranarray(X.astype(">f4")))
    subprocess.run(
        [*POOLHOUSE, "pool", "x.npy", "x.npy", *HALVE, *["--url", server.url] * remote], cwd=tmp_path, check=True
    )
    assert_same(np.load(tmp_path / "x.npy"), poolhouse.pool(X, op="avg", ksize=2))
    assert [file.name for file in tmp_path.iterdir()] == ["x.npy"]


def test_indices_through_a_service(run, server):
    assert run("pool", "x.npy", "y.npz", "--op=max", "--ksize=2", "--return-indices", "--url", server.url)[0] == 0
    assert_same(tuple(np.load("y.npz").values()), poolhouse.pool(X, op="max", ksize=2, return_indices=True))


@pytest.mark.parametrize("words", [["--help"], ["info"], ["pool", "x.npy", "y.npy", *HALVE], ["serve", "--help"]])
@pytest.mark.sweep
def test_only_serve_loads_the_service(run, words):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from poolhouse_cli import main; main()"
    loaded = set(subprocess.check_output([sys.executable, "-c", code, *words], text=True).splitlines()[-1].split())
    web = {"poolhouse_service", "uvicorn", "uvloop", "fastapi", "starlette", "pydantic_settings", "prometheus_client"}
    assert "poolhouse_cli" in loaded
    assert "uvicorn" in loaded if words[0] == "serve" else not loaded & (web | {"PIL", "imagecodecs", "httpx"})


def test_an_empty_batch(run):
    np.save("x.npy", X[:0])
    assert run("pool", "x.npy", "y.npy", *HALVE) == (0, "", "")
    assert np.load("y.npy").shape == (0, 3, 4, 3)


def test_random_layers_in_many_blocks(run, monkeypatch):
    monkeypatch.setattr(execute, "_TILE_TAPS", 200)
    for x, p, want in accepted(range(120)):
        np.save("x.npy", x)
        flags = [f"--{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in p.items()]
        assert run(
            "pool", "x.npy", "y.npz" if isinstance(want, tuple) else "y.npy", "--dtype", x.dtype.name, *flags
        ) == (0, "", "")
        if isinstance(want, tuple):
            assert_same((np.load("y.npz")["output"].view(want[0].dtype), np.load("y.npz")["indices"]), want, p)
        else:
            assert_same(np.load("y.npy").view(want.dtype), want, p)


@pytest.mark.parametrize("suffix", ["png", "TIF"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_images_keep_their_depth_and_channels(run, channels, dtype, suffix):
    pixels = RANDOM.integers(0, np.iinfo(dtype).max, (6, 8, *channels), dtype)
    options = {"photometric": "rgb", "planarconfig": "contig"} if channels and suffix == "TIF" else {}
    options |= {"extrasample": "unassalpha"} if options and channels == (4,) else {}
    Path(f"in.{suffix}").write_bytes(
        getattr(imagecodecs, f"{suffix.lower().replace('tif', 'tiff')}_encode")(pixels, **options)
    )
    assert run("pool", f"in.{suffix}", f"out.{suffix}", *HALVE) == (0, "", "")
    assert run("pool", f"out.{suffix}", "out.npy", "--op", "max", "--ksize", "1") == (0, "", "")
    assert_same(np.load("out.npy"), halved(pixels))


@pytest.mark.parametrize(
    ("name", "options", "mode"),
    [("in.png", {}, "RGB"), ("in.png", {"transparency": 1}, "RGBA")],
)
def test_a_palette_is_pooled_as_colours(run, name, options, mode):
    Image.fromarray(RANDOM.integers(0, 255, (6, 8, 3), np.uint8)).quantize(8).save(name, **options)
    run("pool", name, "out.npy", *HALVE)
    assert_same(np.load("out.npy"), halved(np.asarray(Image.open(name).convert(mode))))


def test_a_jpeg_is_turned_upright(run):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RANDOM.integers(0, 255, (6, 8, 3), np.uint8)).save("in.jpg", exif=exif)
    assert (run("pool", "in.jpg", "out.npy", *HALVE)[0], run("pool", "in.jpg", "out.jpeg", *HALVE)[0]) == (0, 0)
    assert_same(np.load("out.npy"), halved(np.rot90(np.asarray(Image.open("in.jpg")), -1)))
    assert Image.open("out.jpeg").size == (3, 4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.npy", "old.npy", *HALVE], "missing.npy: No such file"),
        (["cut.npy", "old.npy", *HALVE], "cut.npy: input must have 1152 bytes"),
        (["cut.png", "old.npy", *HALVE], "cut.png cannot be read"),
        (["old.npy", "old.npy", *HALVE], "not a .npy, PNG"),
        (["x.npy", "old.npy", "--op", "avg"], "ksize is required"),
        (["x.npy", "old.npy", *HALVE, "--kernel-size", "2"], "did you mean ksize"),
        (["x.npy", "old.npy", *HALVE, "--strides", "-1,1"], "strides must be"),
        (["x.npy", "old.npy", "--op", "max", "--ksize", "2", "--return-indices"], ".npz"),
        (["x.npy", "old.npy", "--op", "max", "--output-size", "100000000"], "more than its disk"),
        (["x.npy", "old.npy", *HALVE, "--url", "nowhere"], "url must be"),
        (["x.npy", "new.png", *HALVE], "OUT must be .npy"),
        (["x.npy", "no/such\nfolder.npy", *HALVE], "no/such folder.npy: No such file"),
        (["x.npy"], "required: OUT"),
    ],
)
def test_a_failure_is_one_line_and_leaves_nothing(run, tmp_path, words, cause):
    (tmp_path / "old.npy").write_text("precious")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-5])
    (tmp_path / "cut.png").write_bytes(imagecodecs.png_encode(np.zeros((9, 9), np.uint8))[:45])
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    status, output, errors = run("pool", *words)
    assert (status > 0, output, errors.count("\n")) == (True, "", 1)
    assert cause in errors
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_an_unreachable_service_leaves_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    status, _, errors = run("pool", "x.npy", "y.npy", *HALVE, "--url", f"http://127.0.0.1:{free_port()}")
    assert (status, "No answer from" in errors, len(list(tmp_path.iterdir()))) == (1, True, 1)


@pytest.mark.parametrize(
    ("words", "field", "want"),
    [
        (["shape", "--shape", "16,112,112,?", "--op", "avg", "--ksize", "7"], "shape", [16, 16, 16, None]),
        (
            ["explain", "x.npy", "--index", "0,0,0,0", "--op", "max", "--ksize", "2"],
            "value",
            float(X[0, :2, :2, 0].max()),
        ),
        (
            ["compare", "x.npy", "--expected", "x.npy", "--dialects", "onnx", "--op", "max", "--ksize", "1"],
            "matches",
            ["onnx"],
        ),
        (["translate", "--shape", "1,8,8,3", "--to", "onnx", *HALVE], "exact", True),
        (
            ["parse", "--dialect", "onnx", "--operator", "GlobalMaxPool"],
            "params",
            {"op": "max", "dialect": "onnx", "output_size": 1},
        ),
        (["info"], "isa", poolhouse.info()["isa"]),
    ],
)
def test_questions_locally_and_through_a_service(run, server, words, field, want):
    assert [json.loads(run(*words, *where)[1])[field] for where in ([], ["--url", server.url])] == [want, want]
