"""`poolhouse pool IN OUT`."""

import argparse
import sys
from typing import Any

from poolhouse._door import Array, Layer, checked, execute_in_blocks, files, resolver

from . import flags
from .engine import add_url, engine
from .inputs import add_file, as_layer_input, output_axes, read_file
from .outputs import add_output, check_output, with_progress


def add_input(parser: argparse.ArgumentParser, kinds: str = "a .npy, PNG, JPEG or TIFF file") -> None:
    add_file(parser, kinds)
    add_url(parser)
    flags.add_parameters(parser)


def _read(args: argparse.Namespace) -> tuple[Array, dict[str, Any], files.Metadata]:
    keywords = flags.values(args)
    checked(keywords)  # refuse bad parameters before a large image is decoded
    x, metadata = read_file(args)
    if metadata.axes and not keywords.get("data_format"):
        x, keywords = as_layer_input(x, metadata.axes, keywords)
        if metadata.axes not in ("YX", "YXS"):
            args.notes.append(f"{args.input}: its axes, {metadata.axes}, are pooled as {keywords['data_format']}.")
    if metadata.nodata is not None and "nodata" not in keywords:
        args.notes.append(f"{args.input}: its nodata tag is unused; --nodata={metadata.nodata} skips those cells.")
    return x, keywords, metadata


def read_input(args: argparse.Namespace) -> tuple[Array, dict[str, Any]]:
    return _read(args)[:2]


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("pool", help="pool a file")
    add_input(parser)
    add_output(parser, ".npy, an image, or .npz (needed for indices)")
    parser.set_defaults(run=_pool)


def _carried(args: argparse.Namespace, metadata: files.Metadata, layer: Layer, dtype: str) -> files.Metadata:
    """Padding and strides move a cell, so nothing that places it is carried."""
    given, op, windows = flags.values(args), layer.arithmetic.op, layer.windows
    keeps_type = layer.tensor_types["output"] == dtype
    letters = windows.data_format if given.get("data_format") else None
    if metadata.georeferencing and args.output.suffix.lower() in files.TIFF_SUFFIXES:
        args.notes.append(f"{args.output}: it has no georeferencing; `poolhouse downsample` carries that.")
    return metadata.after(op, keeps_type).but(
        axes=output_axes(metadata.axes, letters, windows.output_format),
        nodata=given.get("nodata", metadata.nodata if keeps_type and op not in ("sum", "lp") else None),
        spacing={},
        georeferencing={},
    )


def _pool(args: argparse.Namespace) -> None:
    check_output(args)
    x, keywords, metadata = _read(args)
    layer = resolver(keywords)(x)
    metadata = _carried(args, metadata, layer, x.dtype.name)
    args.notes += files.notes_on_output(args.output, layer, metadata)
    with files.writing(args.output, layer, "OUT", metadata) as tensors, engine(args.url) as library:
        if args.url:
            result = library.pool(x, out=tensors["output"], progress=sys.stderr.isatty(), **keywords)
            if "indices" in tensors:
                tensors["indices"] = result[1]
        else:
            with_progress(execute_in_blocks(layer, x, tensors, args.threads), tensors["output"].size)
