import os

import pytest

for name in [
    name
    for name in os.environ
    if name.startswith("POOLHOUSE_") and not name.startswith(("POOLHOUSE_TEST", "POOLHOUSE_ISA"))
]:
    del os.environ[name]  # the developer's own service is none of the tests' business


@pytest.fixture(scope="session")
def server():
    from tests.servers import Server  # noqa: PLC0415 - the kernel tests also run where httpx is missing

    with Server() as running:
        yield running
