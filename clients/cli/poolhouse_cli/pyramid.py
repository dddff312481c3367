"""`poolhouse pyramid IN OUT`."""

import argparse
from pathlib import Path
from typing import Any

from poolhouse._internal import Downsampling, imaging

from . import flags
from .inputs import add_file, request_of
from .outputs import with_output
from .verdicts import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("pyramid", help="write an image or a volume as an OME-Zarr pyramid")
    add_file(parser)
    parser.add_argument("output", metavar="OUT", type=Path, help="a new store, such as image.ome.zarr")
    parser.add_argument("--levels", type=int, required=True, help="how many smaller datasets follow the input")
    flags.add_parameters(parser, Downsampling)
    parser.add_argument("--chunks", metavar="VALUE", help="written as the factors are; default: about a million cells")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--threads", type=int, help="default: the CPUs that this process may use")
    where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster whose workers see IN and OUT")
    parser.set_defaults(run=_pyramid)


def _pyramid(args: argparse.Namespace) -> None:
    asked = request_of(args, flags.values(args, Downsampling.vocabulary.model_fields))
    chunks = flags.values(args, ["chunks"]).get("chunks")
    with with_output(args, asked) as request:
        datasets, notes = imaging.write_pyramid(request, args.levels, chunks, args.scheduler)
    args.notes += notes
    for path, dtype, sizes in datasets:
        print(printable(f"{args.output}/{path}: {dtype}, {' '.join(f'{name}={size}' for name, size in sizes.items())}"))
