"""`poolhouse pool IN OUT`."""

import argparse
import sys
from typing import Any

from poolhouse._internal import Array, imaging

from . import flags
from .engine import add_url, engine
from .inputs import KINDS, add_file, request_of
from .outputs import add_output, with_output


def add_input(parser: argparse.ArgumentParser, kinds: str = KINDS) -> None:
    add_file(parser, kinds)
    add_url(parser)
    flags.add_parameters(parser)


def read_input(args: argparse.Namespace, skips_missing: bool) -> tuple[Array, dict[str, Any]]:
    x, keywords, notes = imaging.layer_input(request_of(args, flags.values(args)), skips_missing)
    args.notes += notes
    return x, keywords


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("pool", help="pool a file")
    add_input(parser)
    add_output(parser, ".npy, an image, or .npz (needed for indices)")
    parser.set_defaults(run=_pool)


def _pool(args: argparse.Namespace) -> None:
    imaging.checked_suffix(args.output)
    with with_output(args, request_of(args, flags.values(args))) as request, engine(args.url) as library:
        args.notes += imaging.pool_file(request, library if args.url else None, sys.stderr.isatty())
