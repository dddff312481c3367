"""Runs shape inference in a process of its own."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import onnx

from ..._checkpoint import checkpoint
from . import inference


def inferred(model: onnx.ModelProto) -> list[inference.Types] | None:
    """For each graph, in the order of `graphs_in`. None if inference crashes, or runs out of time or memory."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", inference.__file__], subprocess.PIPE
    try:
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
    except OSError:
        return None
    deadline = time.monotonic() + 3 * inference.SECONDS  # its own limit is on processor time
    with child, ThreadPoolExecutor(1) as thread:
        try:
            talk = thread.submit(child.communicate, model.SerializeToString())
            while wait([talk], 0.01).not_done and time.monotonic() < deadline:
                checkpoint()
        finally:
            child.kill()
    return None if child.returncode else list(json.loads(talk.result()[0]))
