"""An output replaces nothing until all of it is written."""

import contextlib
import errno
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.servers import POOLHOUSE
from tests.small_model import small_model

pytestmark = pytest.mark.usefixtures("shell")

X = np.random.default_rng(0).integers(0, 256, (88, 554), np.uint8)
VECTORS = "--shape 1,8,8,4 --op max --ksize 2 --count 2"
COMMANDS = [
    *(f"downsample t.tif {name} --factors 2" for name in ("t.tif", "t.ome.tif", "t.npy", "t.npz", "t.png", "t.jpg")),
    "pool t.tif t.npz --op max --ksize 2 --return-indices",
    "pyramid t.tif cog.tif",
    "pyramid t.tif t.zarr --factors 2 --levels 1",
    f"vectors v {VECTORS} --seed 1",
]


def contents():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextlib.contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def earlier(shell):
    """An input, and an earlier output in each format."""
    tifffile.imwrite("t.tif", X)
    for suffix in ("ome.tif", "npy", "npz", "png", "jpg"):
        Path(f"t.{suffix}").write_text("earlier")
    shell(f"vectors v {VECTORS}")
    return contents()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_write_that_fails_at_any_byte_changes_nothing(shell, earlier, tmp_path, monkeypatch, command):
    whole = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-whole"))
    monkeypatch.chdir(whole)
    assert shell(command)[0] == 0
    largest = max(len(data) for name, data in contents().items() if data and data != earlier.get(name))
    monkeypatch.chdir(tmp_path)
    for limit in {0, 1, 100, largest - 100, largest - 1, *range(0, largest, max(4096, largest // 32768 * 4096))}:
        with file_size_limit(limit):
            status, _, errors = shell(command)
        assert (status, errors.count("\n"), "File too large" in errors) == (1, 1, True), limit
        assert contents() == earlier, limit


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_failure_that_is_reported_late_changes_nothing(shell, earlier, monkeypatch, command, call):
    real = getattr(os, call)

    def failing(first, *rest):
        if call == "fsync" or (".part" in str(first) and ".poolhouse" not in str(rest[0])):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        real(first, *rest)

    monkeypatch.setattr(os, call, failing)
    assert (shell(command)[0], contents()) == (1, earlier)


@pytest.mark.parametrize("command", [COMMANDS[0], *COMMANDS[-2:]])
@pytest.mark.parametrize("first", ["signal.raise_signal(signal.SIGINT)", "os.close(-1)"])
@pytest.mark.sweep
def test_ctrl_c_during_the_cleanup_leaves_no_draft(earlier, command, first):
    program = f"""
import os, shutil, signal, sys
from poolhouse_cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
remove = shutil.rmtree
os.fsync = lambda descriptor: {first}
shutil.rmtree = lambda *args, **options: (signal.raise_signal(signal.SIGINT), remove(*args, **options))
sys.exit(main())"""
    ended = subprocess.run([POOLHOUSE[0], "-c", program, *command.split()], capture_output=True)
    assert (ended.returncode, ended.stderr, contents()) == (128 + signal.SIGINT, b"", earlier)


@pytest.mark.parametrize(
    "command",
    ["downsample t.tif loop.tif --factors 2", "pyramid t.tif loop.tif/t.zarr --factors 2 --levels 1"]
    + [f"vectors {name} {VECTORS}" for name in ("loop.tif", "loop.tif/v")],
)
def test_a_loop_of_links_is_one_line(shell, earlier, command):
    os.symlink("loop.tif", "loop.tif")
    status, _, errors = shell(command)
    assert (status, errors.count("\n"), "loop.tif" in errors, "symbolic links" in errors) == (1, 1, True, True)


def test_a_link_is_written_through_and_the_mode_is_kept(shell, earlier):
    os.chmod("t.npy", 0o600)
    os.symlink("t.npy", "link.npy")
    assert shell("downsample t.tif link.npy --factors 1")[0] == 0
    assert (os.readlink("link.npy"), os.stat("t.npy").st_mode & 0o777) == ("t.npy", 0o600)
    np.testing.assert_array_equal(np.load("t.npy"), X)


@pytest.mark.parametrize("command", ["audit m.onnx --to tflite", "vectors \xe9\xe9 --model m.onnx --count 2"])
@pytest.mark.sweep
def test_an_ascii_terminal_gets_escapes(command):
    Path("m.onnx").write_bytes(small_model().replace(b"ragged", "r\xe9\xe9d".encode()))
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUTF8": "1"}
    ended = subprocess.run([*POOLHOUSE, *command.split()], capture_output=True, env=environment)
    assert (ended.returncode, ended.stderr, rb"\xe9\xe9" in ended.stdout) == (0, b"", True)
