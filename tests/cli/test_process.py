import signal
import subprocess
import time

import numpy as np
import pytest
import tifffile

from tests.servers import POOLHOUSE

X = np.arange(12, dtype=np.uint8).reshape(3, 4)
COPY = ["--op", "max", "--ksize", "1", "--data-format", "HW"]


@pytest.mark.parametrize(("name", "save"), [("in.npy", np.save), ("in.tif", tifffile.imwrite)])
@pytest.mark.sweep
def test_input_from_a_pipe(tmp_path, name, save):
    save(tmp_path / name, X)
    command = [*POOLHOUSE, "pool", "/dev/stdin", "out.npy", *COPY]
    subprocess.run(command, input=(tmp_path / name).read_bytes(), cwd=tmp_path, check=True)
    assert np.load(tmp_path / "out.npy").tolist() == X.tolist()


@pytest.mark.parametrize(
    ("number", "is_ignored"), [(signal.SIGTERM, False), (signal.SIGHUP, False), (signal.SIGHUP, True)]
)
@pytest.mark.sweep
def test_a_signal_leaves_nothing_unless_it_is_ignored(tmp_path, number, is_ignored):
    np.save(tmp_path / "in.npy", np.ones((2000, 2000), np.float64))
    slow = ["--op", "avg", "--ksize", "900", "--strides", "1", "--summation", "row_major", "--data-format", "HW"]
    command = [*POOLHOUSE, "pool", "in.npy", "out.npy", "--threads", "1", *slow]
    hangup = signal.SIG_IGN if is_ignored else signal.SIG_DFL
    process = subprocess.Popen(command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup))
    try:
        while not list(tmp_path.glob(".*.part")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        if is_ignored:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.terminate()
        assert (process.wait(30), [file.name for file in tmp_path.iterdir()]) == (130, ["in.npy"])
    finally:
        process.kill()
