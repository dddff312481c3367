"""`poolhouse pyramid` as a process: other libraries' verdicts, a Dask cluster, signals and memory."""

import os
import pty
import signal
import subprocess
import termios
from pathlib import Path

import numpy as np
import pytest
import tensorstore
import tifffile
import zarr
from distributed import LocalCluster
from ome_zarr_models.v05.image import Image

from tests.cli.test_pyramid import OMERO, VOLUME, WRITERS, damage, model, values, write_image
from tests.servers import POOLHOUSE, eventually, free_port

SLOW = "in.npy --factors 2,2,2 --levels 2 --chunks 2,2,2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


def start(flags, stderr=subprocess.PIPE):
    source, *rest = flags.split()
    command = [*POOLHOUSE, "pyramid", source, "out.ome.zarr", *rest]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr, text=True)


def ended(process):
    errors = process.communicate(timeout=120)[1]
    return process.returncode, errors


@pytest.mark.parametrize(
    "source",
    [
        "image.zarr",
        "colour.tif",
        "float.npy --nodata nan",
        "float.npy --op sum",
        "float.npy --shards 4,8,12 --compression zstd",
    ],
)
def test_other_libraries_validate_and_read_it(source):
    write_image("image.zarr", VOLUME[:1], "0.4", omero=OMERO)
    tifffile.imwrite("colour.tif", VOLUME[..., :3], photometric="rgb", resolution=(5, 5), resolutionunit="centimeter")
    np.save("float.npy", np.where(VOLUME % 3, np.nan, VOLUME).astype(np.float32))
    assert ended(start(f"{source} --factors 1,2,2 --levels 2 --chunks 2,4,4")) == (0, "")
    datasets = Image.from_zarr(zarr.open_group("out.ome.zarr", mode="r")).ome_attributes.multiscales[0].datasets
    for dataset, ours in zip(datasets, values(), strict=True):
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"out.ome.zarr/{dataset.path}"}}
        np.testing.assert_array_equal(tensorstore.open(spec).result().read().result(), ours)


@pytest.mark.parametrize(("name", "op"), [("big.npy", "avg"), ("strips.tif", "mode"), ("shards.zarr", "max")])
def test_on_a_cluster(cluster, name, op):
    WRITERS[name](name)
    before = cluster.scheduler.n_tasks
    flags = f"{name} --factors 2,2,2 --levels 3 --op {op} --scheduler {cluster.scheduler_address}"
    assert ended(start(flags)) == (0, "")
    assert values() == model(VOLUME, (2, 2, 2), 3, op)
    assert cluster.scheduler.n_tasks > before


def test_many_tiles_on_a_cluster(cluster):
    x = np.random.default_rng(0).integers(0, 2**16, (128, 512, 768), np.uint16)
    np.save("in.npy", x)
    assert ended(start(f"in.npy --factors 2,2,2 --levels 7 --scheduler {cluster.scheduler_address}")) == (0, "")
    for level in (0, 1, 4, 7):
        blocks = x.reshape([part for size in x.shape for part in (size >> level, 1 << level)])
        assert np.array_equal(zarr.open_array(f"out.ome.zarr/{level}")[:], blocks.mean((1, 3, 5)).round())


def test_a_workers_failure_is_one_line(cluster):
    damage("in.zarr")
    status, errors = ended(start(f"in.zarr --factors 1,2,2 --levels 1 --scheduler {cluster.scheduler_address}"))
    assert (status, errors.count("\n"), os.listdir()) == (2, 1, ["in.zarr"])
    assert "in.zarr cannot be read" in errors


def test_no_scheduler_is_one_line():
    np.save("in.npy", VOLUME)
    status, errors = ended(start(f"in.npy --factors 1,2,2 --levels 1 --scheduler tcp://127.0.0.1:{free_port()}"))
    assert (status, errors.count("\n"), os.listdir()) == (2, 1, ["in.npy"])
    assert "the scheduler at" in errors


def interrupted(flags, number):
    np.save("in.npy", np.ones((256, 256, 512), np.uint8))
    process = start(flags)
    eventually(lambda: next(Path().glob(".poolhouse-*/*/c"), None))
    process.send_signal(number)
    status, errors = ended(process)
    assert status > 128 and errors == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(number):
    interrupted(SLOW, number)
    assert os.listdir() == ["in.npy"]


def test_a_signal_that_another_thread_takes_is_heard():
    np.save("in.npy", np.ones((256, 256, 512), np.uint8))
    process = start(SLOW)
    eventually(lambda: next(Path().glob(".poolhouse-*/*/c"), None))
    os.kill(max(map(int, os.listdir(f"/proc/{process.pid}/task"))), signal.SIGTERM)
    assert (*ended(process), os.listdir()) == (130, "", ["in.npy"])


def test_a_signal_leaves_nothing_on_a_cluster(cluster):
    interrupted(f"{SLOW} --scheduler {cluster.scheduler_address}", signal.SIGTERM)
    with cluster.get_client() as client:
        eventually(lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()))
    assert os.listdir() == ["in.npy"]


def test_a_terminal_shows_progress():
    np.save("in.npy", np.ones((256, 256, 512), np.uint8))
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    process = start("in.npy --factors 2,2,2 --levels 2 --chunks 16,16,16", theirs)
    os.close(theirs)
    shown = b""
    while b"%|" not in shown:
        shown += os.read(ours, 1000)  # it fails once the process has ended
    process.terminate()
    assert process.wait() > 128
    os.close(ours)


def peak_of(flags):
    report = "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    program = f"from poolhouse_cli import main; assert main() == 0; {report}"
    return int(subprocess.check_output([POOLHOUSE[0], "-c", program, *flags.split()]).split()[-1]) / 1024


def peak_mib(shape, levels):
    np.lib.format.open_memmap("in.npy", "w+", np.uint16, shape)  # a sparse file
    return peak_of(f"pyramid in.npy {shape[0]}.zarr --factors 2,2,2 --levels {levels} --threads 2")


@pytest.mark.parametrize("shape", [(1024, 1024, 1024), (64, 128, 65536)])
def test_memory_is_flat_at_any_number_of_levels(shape):
    small, large = peak_mib((256, 512, 768), 3), peak_mib(shape, 10)
    assert large < min(2 * small, 1024)
