"""Where a command's work is done: in this process, or by a service."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any

import poolhouse
from poolhouse import PoolError


def add_url(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="ask this service, with the key in POOLHOUSE_API_KEY; needs the client package")


@contextlib.contextmanager
def engine(url: str | None) -> Iterator[Any]:
    """Yield the library or a client, which have the same functions."""
    if url is None:
        yield poolhouse
        return
    try:
        import poolhouse_client as client  # noqa: PLC0415 - it is a distribution of its own
    except ModuleNotFoundError:
        raise PoolError("url", "--url needs the client: run `pip install ./clients/python` in a clone.") from None
    try:
        with client.Client(url) as service:
            yield service
    except client.PoolError as error:
        raise PoolError(error.parameter, str(error)) from None
    except client.PoolhouseError as error:
        raise ConnectionError(str(error)) from None
