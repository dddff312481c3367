"""The input file of a command."""

import argparse
from typing import Any

from poolhouse._internal import Array, Gradient, Unpooling, imaging

from . import flags
from .engine import add_url

KINDS = "a .npy, PNG, JPEG or TIFF file, a Zarr array or an OME-Zarr image"


def add_file(parser: argparse.ArgumentParser, kinds: str = KINDS, may_be_remote: bool = False) -> None:
    kinds += "; a store may be a URL, such as s3://bucket/image.zarr" * may_be_remote
    parser.add_argument("input", metavar="IN", type=lambda text: flags.path(text, "IN", may_be_remote), help=kinds)
    parser.add_argument("--dtype", help="bfloat16, for a .npy file of type V2")
    parser.add_argument("--series", type=int, metavar="N", help="which image, from 0, of a TIFF that holds several")
    parser.add_argument("--axes", help="what the axes of IN are, as letters of tczyx; default: what IN says")
    about_ignoring = f"what to ignore of IN's metadata: some of {','.join(imaging.IGNORABLE)}"
    parser.add_argument("--ignore", action="append", metavar="PARTS", help=about_ignoring)
    about_limit = f"the largest image to decode (default: POOLHOUSE_MAX_IMAGE_BYTES, or {imaging.MAX_IMAGE_BYTES})"
    parser.add_argument("--max-image-bytes", type=int, metavar="N", help=about_limit)


def request_of(args: argparse.Namespace, keywords: dict[str, Any]) -> imaging.Request:
    reading = imaging.Reading(
        args.dtype,
        args.series,
        args.max_image_bytes,
        args.axes,
        frozenset(flags.names(args, "ignore", imaging.IGNORABLE)),
        keeps_palette=str(keywords.get("op")).lower() in ("mode", "median"),
        keeps_nodata="nodata" not in keywords,
    )
    return imaging.Request(args.input, reading, keywords, getattr(args, "second", getattr(args, "weights", None)))


def add_input(parser: argparse.ArgumentParser, kinds: str = KINDS) -> None:
    """Add the flags of a command that takes a file as the input of a layer."""
    add_file(parser, kinds)
    add_url(parser)
    flags.add_parameters(parser)


def read_input(args: argparse.Namespace, skips_missing: bool) -> tuple[Array, dict[str, Any]]:
    x, keywords, notes = imaging.layer_input(request_of(args, flags.values(args)), skips_missing)
    args.notes += notes
    return x, keywords


def read_inputs(args: argparse.Namespace, kind: type[Gradient | Unpooling]) -> imaging.BackwardImage:
    """Read IN and the file of the flag for the second input, as the operation's own command does."""
    request = request_of(args, flags.values(args, kind.vocabulary.model_fields))
    found = imaging.backward_image(request._replace(second=getattr(args, kind.input_names[1])), kind)
    args.notes += found.notes
    return found
