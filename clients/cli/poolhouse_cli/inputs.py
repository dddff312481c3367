"""The input file of a command."""

import argparse
import re
from pathlib import Path
from typing import Any

from poolhouse import PoolError
from poolhouse._door import Array, files

_LETTERS = {"Z": "D", "Y": "H", "X": "W", "S": "C", "C": "C"}


def add_file(parser: argparse.ArgumentParser, kinds: str = "a .npy, PNG, JPEG or TIFF file") -> None:
    parser.add_argument("input", metavar="IN", type=Path, help=kinds)
    parser.add_argument("--dtype", help="bfloat16, for a .npy file of type V2")
    parser.add_argument("--series", type=int, metavar="N", help="which image, from 0, of a TIFF that holds several")
    about_limit = f"the largest image to decode (default: POOLHOUSE_MAX_IMAGE_BYTES, or {files.MAX_IMAGE_BYTES})"
    parser.add_argument("--max-image-bytes", type=int, metavar="N", help=about_limit)


def read_file(args: argparse.Namespace) -> tuple[Array, files.Metadata]:
    op = (args.op or "").strip().lower()
    x, metadata, notes = files.read(args.input, args.dtype, args.series, args.max_image_bytes, op)
    args.notes += notes
    if op in files.RANKING and "S" in (metadata.axes or ""):
        args.notes.append(f"{args.input}: the {op} is taken of each sample by itself, so it may give a new colour.")
    return x, metadata


def _letters(axes: str) -> str:
    """Unnamed pages are depths. Times are a batch; but a batch needs channels, so without any they stand for those."""
    letters = _LETTERS | {"T": "N" if {"C", "S"} & set(axes) else "C"} | dict.fromkeys("IQ", "D")
    return "".join(letters.get(axis, "?") for axis in axes)


def as_layer_input(x: Array, axes: str, keywords: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
    """With the data_format of these axes. If none has their order, a transposed view, which the layer puts back."""
    letters = _letters(axes)
    if re.fullmatch("N?CD?H?W|N?D?H?WC|(D?H)?W", letters):
        return x, keywords | {"data_format": letters}
    data_format = "".join(letter for letter in "NCDHW" if letter in letters)
    if len(data_format) != len(letters) or not re.fullmatch("(N?C)?(D?H)?W", data_format):
        detail = f"data_format has no default for the axes {axes}, of shape {list(x.shape)}: give --data-format"
        raise PoolError("data_format", f"{detail}, or use `poolhouse downsample`, which takes any axes.")
    view = x.transpose([letters.index(letter) for letter in data_format])
    return view, keywords | {"data_format": data_format, "output_format": keywords.get("output_format") or letters}


def output_axes(axes: str | None, letters: str | None, output_format: str) -> str:
    """The file's own names for a layer's output axes. `letters` is the data_format, if the user gave it."""
    if axes:
        names = dict(zip(letters or _letters(axes), axes, strict=True))
    else:
        names = {"N": "I", "D": "Z", "H": "Y", "W": "X", "C": "S"}
    ordered = "".join(names[letter] for letter in output_format)
    return ordered[:-1].replace("S", "I" if "C" in ordered else "C") + ordered[-1]
