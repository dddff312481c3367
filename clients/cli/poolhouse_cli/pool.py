"""`poolhouse pool IN OUT`."""

import argparse
import signal
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from poolhouse import PoolError
from poolhouse._door import MOST_THREADS, Array, checked, execute_in_blocks, files, resolver

from . import flags
from .engine import add_url, engine


def add_input(parser: argparse.ArgumentParser, kinds: str = "a .npy, PNG, JPEG or TIFF file") -> None:
    parser.add_argument("input", metavar="IN", type=Path, help=kinds)
    parser.add_argument("--dtype", help="bfloat16, for a .npy file of type V2")
    add_url(parser)
    flags.add_parameters(parser)


def read_input(args: argparse.Namespace) -> tuple[Array, dict[str, Any]]:
    keywords = flags.values(args)
    checked(keywords)  # refuse bad parameters before a large image is decoded
    x, data_format = files.read(args.input, args.dtype)
    return x, ({"data_format": data_format} if data_format else {}) | keywords


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("pool", help="pool a file")
    add_input(parser)
    parser.add_argument("output", metavar="OUT", type=Path, help=".npy, an image, or .npz (needed for indices)")
    parser.add_argument("--threads", type=int, help="default: the CPUs that this process may use")
    parser.set_defaults(run=_pool)


def _pool(args: argparse.Namespace) -> None:
    files.checked_suffix(args.output, "OUT")
    if args.threads is not None and not 1 <= args.threads <= MOST_THREADS:
        raise PoolError("threads", f"threads must be from 1 to {MOST_THREADS}; got {args.threads}.")
    x, keywords = read_input(args)
    layer = resolver(keywords)(x)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
    with files.writing(args.output, layer, "OUT") as tensors, engine(args.url) as library:
        if args.url:
            result = library.pool(x, out=tensors["output"], progress=sys.stderr.isatty(), **keywords)
            if "indices" in tensors:
                tensors["indices"] = result[1]
        else:
            with tqdm(total=tensors["output"].size, unit_scale=True, delay=1, disable=None, leave=False) as bar:
                for outputs in execute_in_blocks(layer, x, tensors, args.threads):
                    bar.update(outputs)
