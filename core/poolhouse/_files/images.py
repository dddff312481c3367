"""PNG and JPEG. Pillow reads the header of both, but would cut a PNG's 16-bit colour to 8 bits."""

import logging
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from .._errors import PoolError
from .._types import Array
from .limits import check_decoded_size
from .metadata import PALETTE_NOTE, Colours, Metadata, Source

Image.MAX_IMAGE_PIXELS = None  # we have a limit of our own
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng warns of harmless things

_PNG_DEPTH_AT = 24
_UPRIGHT = {2: (0, 1), 3: (2, 0), 4: (2, 1), 5: (3, 1), 6: (3, 0), 7: (1, 1), 8: (1, 0)}
"""By EXIF orientation: the quarter turns to the left, and whether a mirror follows."""


def _png(path: Path, image: Any, limit: int) -> Array:
    data = path.read_bytes()
    samples = (3 if image.mode == "P" else len(image.getbands())) + ("transparency" in image.info)
    check_decoded_size(image.width * image.height * samples * (2 if data[_PNG_DEPTH_AT] == 16 else 1), limit)
    return np.asarray(imagecodecs.png_decode(data))


def _jpeg(image: Any, limit: int) -> Array:
    check_decoded_size(image.width * image.height * len(image.getbands()), limit)
    return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)


def _indexed(image: Any, limit: int) -> tuple[Array, Colours]:
    check_decoded_size(image.width * image.height, limit)
    palette = np.array(image.getpalette(), np.uint16).reshape(-1, 3).T * 257
    return np.asarray(image), Colours("palette", 1, (), palette, image.info.get("transparency"))


def _upright(path: Path, limit: int, keeps_palette: bool) -> Source:
    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)  # a PNG's own method decodes it
        if keeps_palette and image.mode == "P":
            pixels, colours = _indexed(image, limit)
        else:
            pixels, colours = _png(path, image, limit) if image.format == "PNG" else _jpeg(image, limit), None
        frames = getattr(image, "n_frames", 1) if image.format == "PNG" else 1
    turns, is_mirrored = _UPRIGHT.get(orientation, (0, 0))
    pixels = np.rot90(pixels, turns)[:, :: -1 if is_mirrored else 1]
    notes = [f"only the first of its {frames} frames is read."] * (frames > 1) + [PALETTE_NOTE] * bool(colours)
    return Source(pixels, Metadata("YXS"[: pixels.ndim], colours=colours), notes)


def read_image(path: Path, limit: int, keeps_palette: bool) -> Source:
    """Rows, columns and maybe samples, upright. A colour key becomes alpha, and a palette its colours unless kept."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _upright(path, limit, keeps_palette)
    except PoolError:
        raise
    except UnidentifiedImageError:
        raise PoolError("input", "this image is damaged, or of a kind that cannot be read.") from None
    except (OSError, ValueError, RuntimeError, SyntaxError) as error:
        raise PoolError("input", f"this image cannot be read: {error}") from None


def check_image(shape: list[int], dtype: str, suffix: str, parameter: str) -> None:
    channels = 1 if len(shape) == 2 else shape[-1] if len(shape) == 3 else 0
    is_png = suffix == ".png"
    types, longest = (["uint8", "uint16"], 1_000_000) if is_png else (["uint8"], 65_500)  # libpng's and libjpeg's
    if channels not in ((1, 2, 3, 4) if is_png else (1, 3)) or dtype not in types:
        holds = f"{' or '.join(types)} as HW or HWC with {'1 to 4' if is_png else '1 or 3'} channels"
    elif not all(1 <= size <= longest for size in shape):
        holds = f"1 to {longest} rows and columns"
    else:
        return
    detail = f"{parameter} must be .npy or .tif for {dtype} of shape {shape}; {suffix} holds {holds}."
    raise PoolError(parameter, detail)


def write_image(file: BinaryIO, pixels: Array, suffix: str, colours: Colours | None) -> None:
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if suffix == ".png" and colours and colours.palette is not None and pixels.dtype == np.uint8:
        image = Image.fromarray(pixels)
        image.putpalette((colours.palette.T[:256] >> 8).astype(np.uint8).tobytes())
        image.save(file, "PNG", bits=8, transparency=colours.transparency)
    elif suffix == ".png":
        file.write(imagecodecs.png_encode(pixels))
    else:
        Image.fromarray(pixels).save(file, "JPEG", quality=95)
