"""`poolhouse downsample IN OUT`."""

import argparse
import re
import sys
from typing import Any

from poolhouse import PoolError
from poolhouse._door import (
    Array,
    DownsampleParams,
    Downsampling,
    checked_downsample,
    downsample_in_blocks,
    files,
    refusal,
)

from . import flags
from .engine import add_url, engine
from .inputs import add_file, read_file
from .outputs import add_output, check_output, with_progress


def add_commands(commands: Any) -> None:
    summary = "reduce each block of an image or a volume to one cell"
    parser = commands.add_parser("downsample", help=summary, description=summary)
    parser.set_defaults(run=_run)
    add_file(parser)
    add_output(parser, ".npy or an image")
    add_url(parser)
    about = "Factors are 1,2,2, or y=2,x=2 for an image. nodata defaults to a TIFF's tag; none turns that off."
    flags.add_fields(parser.add_argument_group("the blocks", about), DownsampleParams)


def _by_letter(text: str) -> dict[str, int]:
    found = [re.fullmatch(r"\s*([A-Z])\s*=\s*([0-9]{1,18})\s*", part) for part in text.upper().split(",")]
    factors = {one[1]: int(one[2]) for one in found if one}
    if len(factors) < len(found):
        raise refusal("factors", "a list such as 1,2,2, or sizes by axis such as y=2,x=2, each axis once", text)
    return factors


def _for_every_axis(factors: Any, axes: str | None) -> Any:
    """An axis that is not named keeps its size, and so do a pixel's samples if a list leaves them out."""
    if isinstance(factors, dict):
        if not axes:
            raise PoolError("factors", "factors must be a list such as 1,2,2, as a .npy file does not name its axes.")
        for letter in factors:
            if axes.count(letter) != 1:
                raise PoolError("factors", f"factors names {letter}, which must be exactly one of the axes.")
        return [factors.get(letter, 1) for letter in axes]
    if axes in ("YXS", "YXC") and isinstance(factors, int):
        return [factors, factors, 1]
    if axes and axes.endswith(("S", "YXC")) and isinstance(factors, list) and len(factors) == len(axes) - 1:
        return [*factors, 1]
    return factors


def _resolved(args: argparse.Namespace) -> tuple[Array, files.Metadata, dict[str, Any], Downsampling]:
    """The input and its metadata; the keywords, with what the file adds to the flags; and the work."""
    given = flags.values(args, DownsampleParams.model_fields)
    names = _by_letter(args.factors) if "=" in (args.factors or "") else None
    checked_downsample(given | ({"factors": list(names.values())} if names else {}))  # before a large image is decoded
    x, metadata = read_file(args)
    keywords = {"nodata": metadata.nodata} | given
    try:
        keywords["factors"] = _for_every_axis(names or given["factors"], metadata.axes)
        return x, metadata, keywords, Downsampling(checked_downsample(keywords), x.shape, x.dtype)
    except PoolError as error:
        if error.parameter == "factors" and metadata.axes:
            raise PoolError("factors", f"{error} {args.input} has the axes {metadata.axes}.") from None
        if "nodata" in str(error) and "nodata" not in given and metadata.nodata is not None:
            whence = f"nodata is from the tag of {args.input}; --nodata none turns it off."
            raise PoolError(error.parameter, f"{error} {whence}") from None
        raise


def _run(args: argparse.Namespace) -> None:
    check_output(args)
    x, metadata, keywords, work = _resolved(args)
    metadata = metadata.after(checked_downsample(keywords).op, work.tensor_types["output"] == x.dtype.name)
    metadata = metadata.coarser(work.factors).for_shape(x.shape).but(nodata=keywords["nodata"])
    files.check_axes(args.output, metadata, "OUT")
    args.notes += files.notes_on_output(args.output, work, metadata)
    with files.writing(args.output, work, "OUT", metadata) as tensors, engine(args.url) as library:
        out = tensors["output"]
        if args.url:
            library.downsample(x, keywords.pop("factors"), out=out, progress=sys.stderr.isatty(), **keywords)
        else:
            with_progress(downsample_in_blocks(work, x, out, args.threads), out.size)
