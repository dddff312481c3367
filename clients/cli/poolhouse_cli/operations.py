"""`poolhouse pool IN OUT` and `poolhouse downsample IN OUT`. Each command follows from its operation."""

import argparse
from collections.abc import Callable
from typing import Any

from poolhouse._internal import Downsampling, Operation, Pooling, imaging

from . import flags
from .engine import add_url, engine
from .inputs import add_file, request_of
from .outputs import add_output, with_output

FileFunction = Callable[[imaging.Request, Any], list[str]]
"""It writes OUT, with a client's help if it is given one, and returns the notes for the user."""


def _add(commands: Any, kind: type[Operation], on_file: FileFunction, summary: str, formats: str) -> None:
    def run(args: argparse.Namespace) -> None:
        imaging.checked_suffix(args.output)
        asked = request_of(args, flags.values(args, kind.vocabulary.model_fields))
        with with_output(args, asked) as request, engine(args.url) as library:
            args.notes += on_file(request, library if args.url else None)

    parser = commands.add_parser(kind.name, help=summary, description=summary)
    parser.set_defaults(run=run)
    add_file(parser)
    add_output(parser, formats)
    add_url(parser)
    flags.add_parameters(parser, kind)


def add_commands(commands: Any) -> None:
    _add(commands, Pooling, imaging.pool_file, "pool a file", ".npy, an image, or .npz (needed for indices)")
    summary = "reduce each block of an image or a volume to one cell"
    _add(commands, Downsampling, imaging.downsample_file, summary, ".npy or an image")
