"""`poolhouse pool`, `gradient`, `unpool`, `downsample` and `pyramid`, which read IN and write OUT."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from poolhouse import PoolError
from poolhouse._internal import MOST_THREADS, Downsampling, Gradient, Operation, Pooling, Unpooling, imaging

from . import flags
from .engine import add_url, engine
from .inputs import KINDS, add_file, request_of
from .text import printable

FileFunction = Callable[[imaging.Request, Any], list[str]]
"""It writes OUT, with a client's help if it is given one, and returns the notes for the user."""
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"
_ABOUT_THREADS = "default: the CPUs that this process may use"


@contextlib.contextmanager
def _requested(args: argparse.Namespace, kind: type[Operation]) -> Iterator[imaging.Request]:
    """Yield the command's request, and show the progress of work that lasts over a second."""
    request = request_of(args, flags.values(args, kind.vocabulary.model_fields))
    if args.threads is not None and not 1 <= args.threads <= MOST_THREADS:
        raise PoolError("threads", f"threads must be from 1 to {MOST_THREADS}; got {args.threads}.")
    with tqdm(total=1, bar_format=_BAR, delay=1, disable=None, leave=False) as bar:
        yield request._replace(output=args.output, threads=args.threads, progress=bar.update)


def _run(kind: type[Operation], on_file: FileFunction, args: argparse.Namespace) -> None:
    imaging.checked_suffix(args.output)
    with _requested(args, kind) as request, engine(args.url) as library:
        args.notes += on_file(request, library if args.url else None)


def _pyramid(args: argparse.Namespace) -> None:
    chunks = flags.values(args, ["chunks"]).get("chunks")
    with _requested(args, Downsampling) as request:
        datasets, notes = imaging.write_pyramid(request, args.levels, chunks, args.scheduler)
    args.notes += notes
    for path, dtype, sizes in datasets:
        print(printable(f"{args.output}/{path}: {dtype}, {' '.join(f'{name}={size}' for name, size in sizes.items())}"))


def _add(commands: Any, kind: type[Operation], on_file: FileFunction, summary: str, formats: str) -> None:
    """Add the command that follows from an operation."""
    parser = flags.add_command(commands, kind.name, summary, functools.partial(_run, kind, on_file))
    if kind.input_names[1:]:
        second = kind.input_names[1]
        add_file(parser, f"{KINDS}; or an .npz file, which may hold the {second} too")
        parser.add_argument("second", metavar=second.upper(), nargs="?", type=Path, help="left out if IN holds it")
        parser.reads_flags_first = True
    else:
        add_file(parser)
    parser.add_argument("output", metavar="OUT", type=Path, help=formats)
    parser.add_argument("--threads", type=int, help=_ABOUT_THREADS)
    add_url(parser)
    flags.add_parameters(parser, kind)


def add_commands(commands: Any) -> None:
    _add(commands, Pooling, imaging.pool_file, "pool a file", ".npy, an image, or .npz (needed for indices)")
    for kind, summary in (
        (Gradient, "the gradient of a layer with respect to its input"),
        (Unpooling, "put the values of a max or a min back where their indices point"),
    ):
        _add(commands, kind, functools.partial(imaging.backward_file, kind), summary, ".npy, .npz or an image")
    summary = "reduce each block of an image or a volume to one cell"
    _add(commands, Downsampling, imaging.downsample_file, summary, ".npy or an image")

    parser = flags.add_command(commands, "pyramid", "write an image or a volume as an OME-Zarr pyramid", _pyramid)
    add_file(parser)
    parser.add_argument("output", metavar="OUT", type=Path, help="a new store, such as image.ome.zarr")
    parser.add_argument("--levels", type=int, required=True, help="how many smaller datasets follow the input")
    flags.add_parameters(parser, Downsampling)
    parser.add_argument("--chunks", metavar="VALUE", help="written as the factors are; default: about a million cells")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--threads", type=int, help=_ABOUT_THREADS)
    where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster whose workers see IN and OUT")
