"""The core inside a process: its imports, its instruction set, its threads and fork."""

import os
import subprocess
import sys

import pytest

import poolhouse
from poolhouse._machine import cpu_quota

WORK = """
import os, sys, numpy as np, poolhouse
x = np.random.default_rng(0).random((4, 128, 128, 32), np.float32)
run = lambda: poolhouse.pool(x, op="avg", ksize=3, strides=1, threads=3)
"""


def python(code, **env):
    return subprocess.run(
        [sys.executable, "-c", WORK + code], env=os.environ | env, capture_output=True, text=True, timeout=120
    )


def test_the_core_loads_no_web_framework():
    loaded = python("run(); print(*sys.modules)").stdout.split()
    assert "poolhouse" in loaded
    assert not {"fastapi", "starlette", "uvicorn", "httpx", "dask", "poolhouse_service", "poolhouse_client"} & set(
        loaded
    )


@pytest.mark.sweep
def test_every_instruction_set_can_be_forced_and_gives_the_same_bits():
    code = "import zlib; print(poolhouse.info()['isa'], zlib.crc32(run()))"
    names, sums = zip(
        *(python(code, POOLHOUSE_ISA=isa).stdout.split() for isa in poolhouse.info()["available_isas"]), strict=True
    )
    assert list(names) == poolhouse.info()["available_isas"]
    assert len(set(sums)) == 1
    assert "POOLHOUSE_ISA must be" in python("run()", POOLHOUSE_ISA="mmx").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.sweep
def test_a_forked_child_has_workers_that_work():
    """A caller does the whole job if no worker comes, so the right answer proves little. Workers' CPU time does."""
    code = """
import signal
want = run()
ticks = lambda task: int(open(f"/proc/self/task/{task}/stat").read().rpartition(") ")[2].split()[11])
if os.fork() == 0:
    signal.alarm(60)
    same = run().tobytes() == want.tobytes()
    workers = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    while not all(map(ticks, workers)): run()
    print(len(workers), same, flush=True); os._exit(0)
print(os.wait()[1], run().tobytes() == want.tobytes())
"""
    assert python(code).stdout.split() == ["2", "True", "0", "True"]


@pytest.mark.sweep
def test_a_child_plans_while_its_parent_was_planning():
    """The parent's other thread is held while it makes a layer, at the moment of the fork."""
    code = """
import signal, threading
inside, forked = threading.Event(), threading.Event()
def hold(frame, event, arg):
    if frame.f_code.co_qualname == "Layer.__post_init__":
        inside.set(); forked.wait()
threading.settrace(hold); threading.Thread(target=run).start(); threading.settrace(None)
assert inside.wait(60)
if os.fork() == 0:
    signal.alarm(60); os._exit(7 if poolhouse.pool(x[:, 1:], op="max", ksize=2).shape == (4, 63, 64, 32) else 1)
forked.set(); print(os.wait()[1] >> 8)
"""
    assert python(code).stdout.split() == ["7"]


ENDLESS = {
    "one window": "op='lp', p=1.5, output_size=1",
    "global": "op='avg', output_size=1",
    "in order": "op='avg', output_size=1, summation='row_major'",
    "indices": "op='max', output_size=1, return_indices=True",
    "general kernel": "op='sum', output_size=1, input_scale=0.5, input_zero_point=1",
    "many windows": "op='avg', ksize=[99990, 99999, 9999], strides=1, summation='row_major'",
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ENDLESS)
@pytest.mark.sweep
def test_ctrl_c_ends_days_of_work_and_the_threads_go_on(name, threads):
    code = f"""
import signal
want = run()
signal.signal(signal.SIGALRM, signal.default_int_handler); signal.setitimer(signal.ITIMER_REAL, 0.1)
endless = np.broadcast_to(np.array(1, {"int32" if name == "general kernel" else "float32"!r}), (10**5, 10**5, 10**4))
try: poolhouse.pool(endless, data_format="DHW", threads={threads}, {ENDLESS[name]})
except KeyboardInterrupt: print((run() == want).all())
"""
    assert python(code).stdout.split() == ["True"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and affinity")
@pytest.mark.sweep
def test_threads_follow_affinity_and_sleep_when_idle():
    code = """
import time
tasks = lambda: set(os.listdir("/proc/self/task"))
before = tasks(); run(); workers = tasks() - before
state = lambda task: open(f"/proc/self/task/{task}/stat").read().rpartition(") ")[2][0]
while any(state(task) != "S" for task in workers): time.sleep(0.01)
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
print(len(workers), poolhouse.info()["threads"])
"""
    assert python(code).stdout.split() == ["2", "1"]


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/pod/box", {"pod/cpu.max": "150000 100000", "pod/box/cpu.max": "max 100000"}, 1.5),
        ("0::/", {"cpu.max": "50000 100000"}, 0.5),
        (
            "3:memory:/a\n2:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            3,
        ),
        (
            "2:cpuacct,cpu:/a",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "200", "cpu,cpuacct/a/cpu.cfs_period_us": "100", "cpuset/a/tasks": "1"},
            2,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, float("inf")),
    ],
)
def test_the_cpu_quota_of_a_container(tmp_path, groups, files, quota):
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == quota
