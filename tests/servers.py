"""A real service process on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[1]
POOLHOUSE = [sys.executable, "-m", "poolhouse_service"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """Wait until it holds. The limit only keeps a broken test from hanging."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        with contextlib.suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise AssertionError("the condition never held")


class Server(contextlib.AbstractContextManager):
    """`poolhouse serve` with these flags, or another `command` in which {port} stands for the port."""

    def __init__(self, *flags, env=None, port=None, command=None, probe="/readyz", **popen):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = Path(tempfile.mkstemp(suffix=".log")[1])
        command = command or [*POOLHOUSE, "serve", "--port", "{port}", "--drain-seconds", "0", *flags]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [str(word).replace("{port}", str(self.port)) for word in command],
                env=os.environ | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
                **popen,
            )
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        try:
            eventually(lambda: self.process.poll() is not None or self.http.get(probe).is_success, 180)
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.__exit__()
            raise

    def log_lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def __exit__(self, *error):
        self.http.close()
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(15)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.log.unlink(missing_ok=True)
