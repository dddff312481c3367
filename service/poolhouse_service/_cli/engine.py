"""Where a command's work is done: in this process, or by a service."""

import argparse
import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import poolhouse
from poolhouse import PoolError


def add_url(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="ask this service, with the key in POOLHOUSE_API_KEY; needs the client package")


def optional(module: str, parameter: str, advice: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise PoolError(parameter, advice) from None


@contextlib.contextmanager
def engine(url: str | None) -> Iterator[Any]:
    """The library or a client: they have the same functions."""
    if url is None:
        yield poolhouse
        return
    client = optional(
        "poolhouse_client", "url", "--url needs the client: run `pip install ./clients/python` in a clone."
    )
    try:
        with client.Client(url) as service:
            yield service
    except client.PoolError as error:
        raise PoolError(error.parameter, str(error)) from None
    except client.PoolhouseError as error:
        raise ConnectionError(str(error)) from None
