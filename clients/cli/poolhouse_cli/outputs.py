"""The output file of a command, and the work that fills it."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from poolhouse import PoolError
from poolhouse._internal import MOST_THREADS, imaging

_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"


def add_output(parser: argparse.ArgumentParser, kinds: str) -> None:
    parser.add_argument("output", metavar="OUT", type=Path, help=kinds)
    parser.add_argument("--threads", type=int, help="default: the CPUs that this process may use")


@contextlib.contextmanager
def with_output(args: argparse.Namespace, request: imaging.Request) -> Iterator[imaging.Request]:
    """Yield the request with its output, and show the progress of work that lasts over a second."""
    if args.threads is not None and not 1 <= args.threads <= MOST_THREADS:
        raise PoolError("threads", f"threads must be from 1 to {MOST_THREADS}; got {args.threads}.")
    with tqdm(total=1, bar_format=_BAR, delay=1, disable=None, leave=False) as bar:
        yield request._replace(output=args.output, threads=args.threads, progress=bar.update)
