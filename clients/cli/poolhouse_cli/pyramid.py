"""`poolhouse pyramid IN OUT`."""

import argparse
from pathlib import Path
from typing import Any

from tqdm import tqdm

from poolhouse._door import DownsampleParams, stores

from . import flags

_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"
_FACTORS = "a block's size on each axis of IN, as 1,2,2, or by name, as y=2,x=2"


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("pyramid", help="write an image or a volume as an OME-Zarr pyramid")
    parser.add_argument("input", metavar="IN", type=Path, help="a .npy, TIFF, PNG or JPEG file, Zarr or OME-Zarr")
    parser.add_argument("output", metavar="OUT", type=Path, help="a new store, such as image.ome.zarr")
    parser.add_argument("--levels", type=int, required=True, help="how many smaller datasets follow the input")
    parser.add_argument("--factors", metavar="VALUE", required=True, help=_FACTORS)
    for name, field in DownsampleParams.model_fields.items():
        if name != "factors":
            parser.add_argument(flags.flag(name), metavar="VALUE", help=field.description)
    parser.add_argument("--axes", help="what the axes of IN are, as letters of tczyx; default: what IN says")
    parser.add_argument("--chunks", metavar="VALUE", help="written as the factors are; default: about a million cells")
    parser.add_argument("--series", type=int, metavar="N", help="which image, from 0, of a TIFF that holds several")
    parser.add_argument("--max-image-bytes", type=int, metavar="N", help="the largest PNG or JPEG to decode")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--threads", type=int, help="default: the CPUs that this process may use")
    where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster whose workers see IN and OUT")
    parser.set_defaults(run=_pyramid)


def _pyramid(args: argparse.Namespace) -> None:
    keywords = flags.values(args, DownsampleParams.model_fields)
    chunks = flags.values(args, ["chunks"]).get("chunks")
    given = vars(args) | {"keywords": keywords, "chunks": chunks}
    request = stores.Request._make(given[name] for name in stores.Request._fields)
    with tqdm(total=1, bar_format=_BAR, delay=1, disable=None, leave=False) as bar:
        datasets, notes = stores.write_pyramid(request, bar.update)
    args.notes += notes
    for level, (dtype, sizes) in enumerate(datasets):
        print(f"{args.output}/{level}: {dtype},", *(f"{name}={size}" for name, size in sizes.items()))
