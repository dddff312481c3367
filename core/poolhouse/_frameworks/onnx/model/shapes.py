"""Shape inference runs in a process of its own, whose memory is limited in proportion to the model."""

import contextlib
import json
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import onnx

from ...._checkpoint import checkpoint
from ...memory import Ledger
from . import inference

_LEAST_DATA, _MOST_DATA = 80 << 20, 576 << 20
_DATA_PER_BYTE = 4
"""For each byte of the parsed model, the child has its own copies, and the types that it infers."""
_START_BYTES = 64 << 20
"""What the child holds once it has imported onnx, before it reads the model."""
_AXIS_BYTES = 48
_GRAPH_BYTES = 256


def _collected(rows: Iterable[list[Any]], ledger: Ledger) -> list[inference.Types]:
    """Return each graph's types from the child's rows. An empty row starts a graph, and any other is a tensor."""
    graphs: list[inference.Types] = []
    for row in rows:
        if not row:
            ledger.spend(_GRAPH_BYTES)
            graphs.append({})
            continue
        name, number, shape = row
        ledger.spend(_AXIS_BYTES * len(shape or ()))
        graphs[-1][ledger.entry(name)] = number, shape
    return graphs


def _send(content: bytes, pipe: IO[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.write(content)


def _rows(pipe: IO[bytes]) -> Iterator[list[Any]]:
    """Yield the child's lines as they come, until it closes the pipe or has been silent for too long."""
    rest, heard = b"", time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while True:
            checkpoint()
            if selector.select(0.01):
                if not (piece := os.read(pipe.fileno(), 1 << 16)):
                    return
                *lines, rest = (rest + piece).split(b"\n")
                yield from map(json.loads, lines)
                heard = time.monotonic()
            elif time.monotonic() > heard + 3 * inference.SECONDS:  # its own limit is on processor time
                return


def inferred(model: onnx.ModelProto, ledger: Ledger) -> list[inference.Types] | None:
    """Return each graph's types, in the order of `graphs_in`, or None if inference crashes or exceeds its limits."""
    data = min(_LEAST_DATA + _DATA_PER_BYTE * ledger.spent, _MOST_DATA)
    ledger.meter.borrow(data + _START_BYTES)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", inference.__file__, str(data)], subprocess.PIPE
    try:
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
    except OSError:
        return None
    assert child.stdin and child.stdout
    with child, ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(_send, model.SerializeToString(), child.stdin)
            graphs = _collected(_rows(child.stdout), ledger)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(1)
        finally:
            child.kill()
    ledger.meter.borrow(0)
    return None if child.returncode else graphs
