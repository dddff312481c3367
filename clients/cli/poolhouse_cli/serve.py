"""`poolhouse serve`."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile

from pydantic import ValidationError

import poolhouse
from poolhouse_service._processes import serve
from poolhouse_service._settings import Settings

from .flags import flag

_PATTERNS = {
    "api_key": "expected keys separated by commas",
    "cors_origins": "expected * or origins such as https://example.org, without a path, separated by commas",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None else f" (default: {field.default})"
        parser.add_argument(flag(name), metavar="VALUE", help=f"{field.description}{default}")
    parser.set_defaults(run=_serve)


def _settings(args: argparse.Namespace) -> Settings:
    """Flags become variables, which is how they reach the workers."""
    given = {name: value for name in Settings.model_fields if (value := getattr(args, name)) is not None}
    os.environ.update({f"POOLHOUSE_{name.upper()}": value for name, value in given.items()})
    try:
        return Settings()
    except ValidationError as error:
        name, reason = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
        if error.errors()[0]["type"].startswith("byte_size"):
            reason = "expected a number of bytes, which may have a unit, as in 500kB, 64MiB or 2GiB"
    source = flag(name) if name in given else f"POOLHOUSE_{name.upper()}"
    raise poolhouse.PoolError(name, f"{source}: {_PATTERNS.get(name, reason)}.")


def _serve(args: argparse.Namespace) -> None:
    settings = _settings(args)
    poolhouse.info()  # a wrong POOLHOUSE_ISA is reported here, and not by every worker
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))  # uvicorn raises it again once it has drained
    with contextlib.ExitStack() as stack:
        if settings.workers > 1:
            folder = tempfile.TemporaryDirectory(prefix="poolhouse-")
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)
        serve(settings)
