"""The output file of a command, and the work that fills it."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from poolhouse import PoolError
from poolhouse._door import MOST_THREADS, files


def add_output(parser: argparse.ArgumentParser, kinds: str) -> None:
    parser.add_argument("output", metavar="OUT", type=Path, help=kinds)
    parser.add_argument("--threads", type=int, help="default: the CPUs that this process may use")


def check_output(args: argparse.Namespace) -> None:
    files.checked_suffix(args.output, "OUT")
    if args.threads is not None and not 1 <= args.threads <= MOST_THREADS:
        raise PoolError("threads", f"threads must be from 1 to {MOST_THREADS}; got {args.threads}.")


def with_progress(counts: Iterable[int], total: int) -> None:
    with tqdm(total=total, unit_scale=True, delay=1, disable=None, leave=False) as bar:
        for count in counts:
            bar.update(count)
