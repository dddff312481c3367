"""Freed memory leaves the process. The peaks themselves are measured by benchmarks/overload.py."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from poolhouse_service import _allocator
from poolhouse_service._budget import Account, Budget
from tests.servers import Server, eventually

from .processes import resident_mib

MIB = 1 << 20


@pytest.mark.sweep
def test_an_idle_service_gives_back_what_its_threads_freed():
    layer = {"input": {"dtype": "int8", "data": [1, 2, 3]}, "op": "max", "data_format": "W"}
    with Server() as server, ThreadPoolExecutor(4) as threads:
        before = resident_mib(server.process.pid)
        bodies = [layer | {"output_size": 1_300_000 - 1000 * at, "return_indices": True} for at in range(12)]
        assert all(threads.map(lambda body: server.http.post("/compare", json=body).is_success, bodies))
        eventually(lambda: resident_mib(server.process.pid) < before + 32, 30)


@pytest.mark.parametrize(("resident", "trimmed"), [(2000, [0, 0, 0, 1, 1, 2]), (100, [0] * 6)])
def test_freed_memory_is_trimmed_only_before_it_would_pass_the_budget(monkeypatch, resident, trimmed):
    trims, budget = [], Budget(1024 * MIB, 30)
    monkeypatch.setattr(_allocator, "trim", lambda: trims.append(None))
    monkeypatch.setattr(_allocator, "at_most_resident", lambda size: min(size, resident * MIB))

    def trims_after(mib):
        budget.lend(loan := Account(None), mib * MIB, lambda is_granted: is_granted())
        budget.take_back(loan)
        return len(trims)

    assert [trims_after(mib) for mib in (300, 300, 300, 300, 700, 100)] == trimmed
