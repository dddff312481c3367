"""`poolhouse pool`, `gradient`, `unpool`, `downsample` and `pyramid`, which read IN and write OUT."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tqdm import tqdm

from poolhouse import PoolError
from poolhouse._internal import MOST_THREADS, Downsampling, Gradient, Operation, Pooling, Unpooling, from_text, imaging

from . import flags
from .engine import add_url, engine
from .inputs import KINDS, add_file, request_of
from .text import printable

FileFunction = Callable[[imaging.Request, Any], list[str]]
"""It writes OUT, with a client's help if it is given one, and returns the notes for the user."""
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"
_ABOUT_THREADS = "default: the CPUs that this process may use"
_ABOUT_TIFF_CODECS = (
    f"of a TIFF: {', '.join(imaging.TIFF_CODECS)} (default: that of IN if it is lossless, else deflate)"
)


@contextlib.contextmanager
def _requested(args: argparse.Namespace, names: Iterable[str]) -> Iterator[imaging.Request]:
    """Yield the command's request with these keywords, and show the progress of work that lasts over a second."""
    request = request_of(args, flags.values(args, names))._replace(output=args.output, compression=args.compression)
    if args.threads is not None and not 1 <= args.threads <= MOST_THREADS:
        raise PoolError("threads", f"threads must be from 1 to {MOST_THREADS}; got {args.threads}.")
    with tqdm(total=1, bar_format=_BAR, delay=1, disable=None, leave=False) as bar:
        yield request._replace(threads=args.threads, progress=bar.update)


def _run(kind: type[Operation], on_file: FileFunction, args: argparse.Namespace) -> None:
    imaging.checked_suffix(args.output, args.compression)
    with _requested(args, kind.vocabulary.model_fields) as request, engine(args.url) as library:
        args.notes += on_file(request, library if args.url else None)


def _layout(args: argparse.Namespace) -> imaging.Layout:
    factors = [from_text([("factors", text)])["factors"] for text in args.factors.split("/")] if args.factors else []
    sizes = flags.values(args, ["chunks", "shards"])
    shards = False if sizes.get("shards", True) is None else sizes.get("shards")
    return imaging.Layout(factors, args.levels, sizes.get("chunks"), shards, args.scheduler)


def _pyramid(args: argparse.Namespace) -> None:
    with _requested(args, Downsampling.vocabulary.model_fields.keys() - {"factors", "output_shape"}) as request:
        datasets, notes = imaging.write_pyramid(request, _layout(args))
    args.notes += notes
    for name, dtype, sizes in datasets:
        print(printable(f"{name}: {dtype}, {' '.join(f'{axis}={size}' for axis, size in sizes.items())}"))


def _add(commands: Any, kind: type[Operation], on_file: FileFunction, summary: str, formats: str) -> None:
    """Add the command that follows from an operation."""
    parser = flags.add_command(commands, kind.name, summary, functools.partial(_run, kind, on_file))
    if kind.input_names[1:]:
        second = kind.input_names[1]
        add_file(parser, f"{KINDS}; or an .npz file, which may hold the {second} too")
        parser.add_argument(
            "second", metavar=second.upper(), nargs="?", type=flags.path, help="left out if IN holds it"
        )
        parser.reads_flags_first = True
    else:
        add_file(parser, may_be_remote=True)
    parser.add_argument("output", metavar="OUT", type=flags.path, help=formats)
    parser.add_argument("--compression", metavar="CODEC", help=_ABOUT_TIFF_CODECS)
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

    summary = "write an image with ever smaller copies of it, as OME-Zarr or as a cloud-optimized GeoTIFF"
    parser = flags.add_command(commands, "pyramid", summary, _pyramid)
    add_file(parser, may_be_remote=True)
    about_output = "a new store, such as image.ome.zarr or s3://bucket/image.ome.zarr, or a new .tif"
    parser.add_argument("output", metavar="OUT", type=lambda text: flags.path(text, "OUT", True), help=about_output)
    parser.add_argument("--levels", type=int, help="how many smaller levels follow IN; default: until one fits a chunk")
    flags.add_parameters(parser, Downsampling, without="output_shape")
    parser.epilog = "Factors may differ by level: in 1,2,2/2,2,2 the last repeat. For a .tif they default to 2."
    about_chunks = "written as the factors are; default: about a million cells, or 512 for the tiles of a .tif"
    parser.add_argument("--chunks", metavar="VALUE", help=about_chunks)
    about_shards = "the cells in each file of a store, written as the chunks are, or none; default: those of IN"
    parser.add_argument("--shards", metavar="VALUE", help=about_shards)
    about_codecs = f"of a store: {', '.join(imaging.STORE_CODECS)} (default: the first); {_ABOUT_TIFF_CODECS}"
    parser.add_argument("--compression", metavar="CODEC", help=about_codecs)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--threads", type=int, help=_ABOUT_THREADS)
    where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster whose workers see IN and OUT")
