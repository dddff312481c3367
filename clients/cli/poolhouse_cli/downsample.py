"""`poolhouse downsample IN OUT`."""

import argparse
from typing import Any

from poolhouse._internal import DownsampleParams, imaging

from . import flags
from .engine import add_url, engine
from .inputs import add_file, request_of
from .outputs import add_output, with_output


def add_blocks(parser: argparse.ArgumentParser) -> None:
    about = "Factors are 1,2,2, or by name, as y=2,x=2. nodata defaults to what IN says; none turns that off."
    flags.add_fields(parser.add_argument_group("the blocks", f"{about} Labels default to mode."), DownsampleParams)


def add_commands(commands: Any) -> None:
    summary = "reduce each block of an image or a volume to one cell"
    parser = commands.add_parser("downsample", help=summary, description=summary)
    parser.set_defaults(run=_run)
    add_file(parser)
    add_output(parser, ".npy or an image")
    add_url(parser)
    add_blocks(parser)


def _run(args: argparse.Namespace) -> None:
    imaging.checked_suffix(args.output)
    asked = request_of(args, flags.values(args, DownsampleParams.model_fields))
    with with_output(args, asked) as request, engine(args.url) as library:
        args.notes += imaging.downsample_file(request, library if args.url else None)
