"""Stores at URLs, on rclone's S3 server on loopback. It keeps each object as a file, which the tests look at."""

import os
import signal
import socket
import subprocess

import numpy as np
import pytest
import xarray
import zarr
from distributed import LocalCluster

from tests.cli.test_pyramid import VOLUME, damage, model, values, write_image
from tests.servers import POOLHOUSE, eventually, free_port

from .test_pyramids import ended, folder  # noqa: F401 - a fixture


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The bucket's folder, which the server lists only once. No credentials but the dummy ones are looked for."""
    (made := tmp_path / "buckets/bucket").mkdir(parents=True)
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{(port := free_port())}", "EC2_METADATA_DISABLED": "true"}
    settings |= dict.fromkeys(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"), "dummy") | {"REGION": "us-east-1"}
    settings["RESPONSE_CHECKSUM_VALIDATION"] = "when_required"  # rclone sends a whole object's checksum with a part
    for name, value in (settings | dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), os.devnull)).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    command = ["rclone", "serve", "s3", made.parent, "--addr", f"127.0.0.1:{port}", "--auth-key", "dummy,dummy"]
    with subprocess.Popen([*command, "--config", os.devnull], stderr=subprocess.DEVNULL) as server:
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        yield made
        server.kill()


def start(bucket, line):
    words = line.replace("s3:", f"s3://{bucket.name}/").split()
    return subprocess.Popen([*POOLHOUSE, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def run(bucket, line):
    return ended(start(bucket, line))


def objects(folder):  # noqa: F811
    return sorted((one for one in folder.rglob("*") if one.is_file()), key=lambda one: one.stat().st_mtime_ns)


def test_from_a_url_to_a_url_with_the_metadata_last(bucket):
    zarr.create_array(bucket / "in.zarr", data=VOLUME, chunks=(2, 8, 8), shards=(4, 16, 16))
    assert run(bucket, "pyramid s3:in.zarr s3:a/out.ome.zarr/ --factors 2,2,2") == (0, "")
    assert values(bucket / "a/out.ome.zarr") == model(VOLUME, (2, 2, 2), 2)
    written = objects(bucket / "a")
    assert [one.name for one in written[-4:]] == ["zarr.json"] * 4 and written[-1].parent.name == "out.ome.zarr"
    status, errors = run(bucket, "pyramid s3:in.zarr s3:a/out.ome.zarr --factors 1,2,2")
    assert (status, "OUT must be new" in errors, objects(bucket / "a")) == (2, True, written)
    assert run(bucket, "downsample s3:a/out.ome.zarr out.npy --factors 2,2,2")[0] == 0
    assert np.load("out.npy").tolist() == model(VOLUME, (2, 2, 2), 1)[1]


def test_labels_and_missing_cells_are_found_at_a_url(bucket):
    cells = xarray.Dataset({"a": (("y", "x"), [[1, np.nan], [3, 5]])})
    cells.to_zarr(bucket / "x.zarr", zarr_format=2, encoding={"a": {"dtype": "i2", "_FillValue": 0}})
    write_image(bucket / "in.zarr", VOLUME[:1])
    zarr.create_group(bucket / "in.zarr/labels", attributes={"ome": {"version": "0.5", "labels": ["cells"]}})
    write_image(bucket / "in.zarr/labels/cells", VOLUME[:1] % 3)
    assert run(bucket, "pyramid s3:in.zarr s3:out.zarr --factors 1,2,2 --levels 1 --shards 1,8,8") == (0, "")
    assert values(bucket / "out.zarr/labels/cells") == model(VOLUME[:1] % 3, (1, 2, 2), 1, "mode")
    assert run(bucket, "downsample s3:x.zarr/a out.npy --factors 2")[0] == 0
    assert np.load("out.npy").tolist() == [[3]]


def test_on_a_cluster(bucket):
    zarr.create_array(bucket / "in.zarr", data=VOLUME, chunks=(2, 8, 8))
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        line = f"pyramid s3:in.zarr s3:out.zarr --factors 2,2,2 --levels 2 --scheduler {cluster.scheduler_address}"
        assert run(bucket, line) == (0, "")
    assert values(bucket / "out.zarr") == model(VOLUME, (2, 2, 2), 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s3:absent.zarr s3:out.zarr", "absent.zarr does not exist"),
        ("s3:taken.zarr/notes.txt s3:out.zarr", "only a Zarr store is read at a URL"),
        ("s3:damaged.zarr s3:out.zarr --chunks 1,8,8", "damaged.zarr cannot be read"),
        ("in.npy s3:taken.zarr", "OUT must be new"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(bucket, line, message):
    np.save("in.npy", VOLUME)
    damage(str(bucket / "damaged.zarr"))
    (bucket / "taken.zarr").mkdir()
    (bucket / "taken.zarr/notes.txt").write_text("theirs")
    before = objects(bucket)
    status, errors = run(bucket, f"pyramid {line} --factors 1,2,2")
    assert (status, errors.count("\n"), message in errors, objects(bucket)) == (2, 1, True, before), errors


def test_a_wrong_key_is_one_line(bucket, monkeypatch):
    np.save("in.npy", VOLUME)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    status, errors = run(bucket, "pyramid in.npy s3:out.zarr --factors 1,2,2")
    assert (status, errors.count("\n"), "out.zarr cannot be written" in errors) == (1, 1, True), errors


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_and_a_kill_is_pointed_out(bucket, number):
    np.save("in.npy", np.ones((64, 256, 256), np.uint8))
    line = "pyramid in.npy s3:out.zarr --factors 2,2,2 --chunks 8,8,8"
    process = start(bucket, line)
    eventually(lambda: (bucket / "out.zarr/0").exists() or (bucket / "out.zarr/1").exists())
    process.send_signal(number)
    ended(process)
    if number == signal.SIGTERM:
        assert objects(bucket) == []
    else:
        assert "or that was killed" in run(bucket, line)[1]
        assert "writing has not finished" in run(bucket, "downsample s3:out.zarr out.npy --factors 2,2,2")[1]
