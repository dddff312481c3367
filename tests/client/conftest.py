import asyncio
import contextlib

import pytest

from poolhouse_client import AsyncClient, Client
from tests.servers import Server


class Awaiting(contextlib.AbstractContextManager):
    """An AsyncClient that can be called like a Client."""

    def __init__(self, *args, **options):
        self.runner, self.client = asyncio.Runner(), AsyncClient(*args, **options)

    def __getattr__(self, name):
        return lambda *args, **keywords: self.runner.run(getattr(self.client, name)(*args, **keywords))

    def __exit__(self, *error):
        self.aclose()
        self.runner.close()


@pytest.fixture(params=[Client, Awaiting])
def connect(request):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(request.param(*args, **options))


@pytest.fixture(scope="module")
def strict():
    with Server("--max-body-bytes", "20000", "--max-output-bytes", "40000", "--api-key", "sesame") as server:
        yield server
