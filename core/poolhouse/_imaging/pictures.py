"""PNG and JPEG. Pillow reads the header of both, but would cut a PNG's 16-bit colour to 8 bits."""

import logging
import os
import re
import struct
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, PngImagePlugin, UnidentifiedImageError
from PIL import Image as Pillow

from .._errors import PoolError
from .._types import Array
from . import sidecars, units
from .axes import ImageAxis
from .compression import Compression
from .image import Image
from .meaning import Meaning, palette_of, telling, usual_roles
from .optional import optional
from .request import Reading

Pillow.MAX_IMAGE_PIXELS = None  # we have a limit of our own
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng warns of harmless things

_PNG_DEPTH_AT, _PNG_HEADER_BYTES = 24, 33
_UPRIGHT = {2: (0, 1), 3: (2, 0), 4: (2, 1), 5: (3, 1), 6: (3, 0), 7: (1, 1), 8: (1, 0)}
"""For each EXIF orientation, this gives the quarter turns to the left, and whether a mirror follows."""
_USED_EXIF = {ExifTags.Base[name] for name in ("Orientation", "XResolution", "YResolution", "ResolutionUnit")}
_TEXT_CHUNK = re.compile(rb"tEXt|zTXt|iTXt|eXIf")
_COMMENT, _XMP = "Comment", "XML:com.adobe.xmp"

warnings.filterwarnings("ignore", module=r"PIL\.")  # about damaged metadata, which is not carried


def _colour_chunks(info: dict[str, Any]) -> dict[bytes, bytes]:
    """Return the chunks other than an ICC profile by which a PNG gives its colour space."""
    chunks = {b"sRGB": bytes([info["srgb"]])} if "srgb" in info else {}
    for chunk, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            chunks[chunk] = b"".join(struct.pack(">I", round(one * 100_000)) for one in np.ravel(info[key]))
    return chunks


def _header(picture: Any, exif: Any) -> Meaning:
    """Return what the file says of its rows and columns, as they are stored."""
    info, is_png = picture.info, picture.format == "PNG"
    has_dpi = is_png or info.get("jfif_unit") or ExifTags.Base.XResolution in exif  # or else Pillow makes up 72
    across, down = (1 / dpi if dpi else None for dpi in map(float, info.get("dpi", (0, 0)) if has_dpi else (0, 0)))
    tags = {key: str(value) for key, value in info.items() if is_png and isinstance(value, str) and key != _XMP}
    if isinstance(info.get("comment"), bytes):
        tags[_COMMENT] = info["comment"].decode(errors="replace")
    chunks, is_converted = _colour_chunks(info) if is_png else {}, picture.mode == "CMYK"
    extras = {
        "EXIF metadata": set(exif) - _USED_EXIF,
        "XMP metadata": "xmp" in info,
        "IPTC metadata": "photoshop" in info,
        "gamma": b"gAMA" in chunks and b"sRGB" not in chunks,
        "ICC profile": is_converted and info.get("icc_profile"),
    }
    return Meaning(
        (ImageAxis("Y").sized(down, "inch"), ImageAxis("X").sized(across, "inch")),
        icc_profile=None if is_converted else info.get("icc_profile"),
        tags=telling({key: value for key, value in tags.items() if not key.startswith("Raw profile")}),
        compression=Compression("other"),
        native={"png": chunks},
        extras=frozenset(name for name, is_there in extras.items() if is_there),
    )


def _palette(picture: Any) -> Array:
    colours = np.reshape(picture.getpalette(), (-1, 3)).tolist()
    clear = picture.info.get("transparency", b"")
    alphas = (b"\xff" * clear + b"\0" if isinstance(clear, int) else clear).ljust(len(colours), b"\xff")
    return palette_of({at: [*colour, alphas[at]] for at, colour in enumerate(colours)})


def _decoded_bytes(picture: Any, data: bytes, keeps_palette: bool) -> int:
    samples = len(picture.getbands())
    if picture.format == "PNG" and not keeps_palette:
        samples = (3 if picture.mode == "P" else samples) + ("transparency" in picture.info)
        samples *= 2 if data[_PNG_DEPTH_AT] == 16 else 1
    return int(picture.width * picture.height * samples)


def _pixels(picture: Any, data: bytes, keeps_palette: bool) -> Array:
    if picture.format == "PNG" and not keeps_palette:
        return np.asarray(imagecodecs.png_decode(data))
    return np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture)


def _may_have_a_mask(path: Path) -> bool:
    """GDAL appends a JPEG's mask to it, and ends the file with the length of the JPEG itself."""
    with path.open("rb") as file:
        size = file.seek(-4, os.SEEK_END)
        if not 2 <= (length := int.from_bytes(file.read(4), "little")) < size:
            return False
        file.seek(length - 2)
        return file.read(2) == b"\xff\xd9"


def _as_raster(path: Path, driver: str, meaning: Meaning, reading: Reading) -> Image | None:
    """Return the picture as GDAL reads it, if it has a mask, or sidecars that say anything about its cells."""
    if not (sidecars.of_input(path) or (driver == "JPEG" and _may_have_a_mask(path))):
        return None
    raster: Image = optional("rasters.reading").read(path, driver, meaning, np.array(str(path.absolute())), reading)
    found = raster.meaning
    says_more = found.placement or found.has_mask or found.nodata is not None or found.bands
    if says_more or (found.tags, found.extras) != (meaning.tags, meaning.extras):
        return raster.loaded(reading)  # GDAL would decode it from the start for each piece
    return None


def _read(path: Path, reading: Reading) -> Image:
    with Pillow.open(path, formats=["PNG", "JPEG"]) as picture:
        keeps_palette = reading.keeps_palette and picture.mode == "P"
        data = path.read_bytes() if picture.format == "PNG" else b""
        reading.check_decoded_size(_decoded_bytes(picture, data, keeps_palette))
        if _TEXT_CHUNK.search(data, data.rfind(b"IDAT")):
            picture.load()  # Pillow reads what follows the pixels only as it decodes them
        exif = Pillow.Image.getexif(picture)  # a PNG's own method would always decode it
        meaning, orientation = _header(picture, exif), exif.get(ExifTags.Base.Orientation, 1)
        as_stored = replace(meaning, orientation=orientation if orientation in _UPRIGHT else 1)
        if raster := _as_raster(path, "PNG" if picture.format == "PNG" else "JPEG", as_stored, reading):
            return raster
        palette = _palette(picture) if keeps_palette else None
        pixels = _pixels(picture, data, keeps_palette)
        frames = getattr(picture, "n_frames", 1) if picture.format == "PNG" else 1
    turns, is_mirrored = _UPRIGHT.get(orientation, (0, 0))
    pixels = np.rot90(pixels, turns)[:, :: -1 if is_mirrored else 1]
    down, across = meaning.axes[:: -1 if turns % 2 else 1]
    axes = (down._replace(letter="Y"), across._replace(letter="X"), ImageAxis("S"))[: pixels.ndim]
    roles = usual_roles(pixels.shape[2] if pixels.ndim > 2 else 1)
    meaning = replace(meaning, axes=axes, roles=roles, palette=palette, holds_labels=palette is not None)
    image = Image(path, pixels, meaning, pixels.shape)
    if frames > 1:
        return replace(image, notes=[f"only the first of its {frames} frames is read."], shared_files=[path])
    return image


def read(path: Path, reading: Reading) -> Image:
    """Read a picture upright. A colour key becomes alpha, and a palette its colours unless it is kept."""
    try:
        return _read(path, reading)
    except UnidentifiedImageError:
        raise PoolError("input", "this image is damaged, or of a kind that cannot be read.") from None


def check(shape: list[int], dtype: str, suffix: str, letters: str) -> None:
    channels = 1 if len(shape) == 2 else shape[-1] if len(shape) == 3 else 0
    is_png = suffix == ".png"
    types, longest = (["uint8", "uint16"], 1_000_000) if is_png else (["uint8"], 65_500)  # libpng's and libjpeg's
    if len(letters) > 2 and letters[-1] not in "SC":  # it would take the stack's columns for its colours
        raise PoolError("OUT", f"OUT must be .npy or .tif for a stack, whose axes are {letters}.")
    if channels not in ((1, 2, 3, 4) if is_png else (1, 3)) or dtype not in types:
        holds = f"{' or '.join(types)} as HW or HWC with {'1 to 4' if is_png else '1 or 3'} channels"
    elif not all(1 <= size <= longest for size in shape):
        holds = f"1 to {longest} rows and columns"
    else:
        return
    raise PoolError("OUT", f"OUT must be .npy or .tif for {dtype} of shape {shape}; {suffix} holds {holds}.")


def _options(meaning: Meaning) -> dict[str, Any]:
    """Return the keywords of Pillow's `save` that both formats take."""
    inches = [units.converted(axis.scale, axis.unit, "inch") if axis.scale else None for axis in meaning.axes[1::-1]]
    dpi = [1 / size for size in inches if size and 1 <= 1 / size < 2**16]
    return {"icc_profile": meaning.icc_profile} | ({"dpi": tuple(dpi)} if len(dpi) == 2 else {})


def _write_png(file: BinaryIO, pixels: Array, meaning: Meaning) -> None:
    info = PngImagePlugin.PngInfo()
    for chunk, data in meaning.native.get("png", {}).items():
        info.add(chunk, data)
    for key, value in meaning.tags.items():
        if key.isascii() and key.isprintable() and 0 < len(key) < 80:
            info.add_text(key, str(value))
    options = _options(meaning) | {"pnginfo": info}
    if meaning.palette is not None and pixels.dtype == np.uint8 and pixels.ndim == 2:
        picture, entries = Pillow.fromarray(pixels), (meaning.palette[:256] >> 8).astype(np.uint8)
        picture.putpalette(entries[:, :3].tobytes())
        alphas = entries[:, 3].tobytes().rstrip(b"\xff")
        return picture.save(file, "PNG", bits=8, **options | ({"transparency": alphas} if alphas else {}))
    data = memoryview(imagecodecs.png_encode(pixels))
    file.write(data[:_PNG_HEADER_BYTES])
    for chunk, content, _ in PngImagePlugin.getchunks(Pillow.new("L", (1, 1)), **options):
        if chunk[:1].islower():  # it is about the picture, and no part of it
            PngImagePlugin.putchunk(file, chunk, content)
    file.write(data[_PNG_HEADER_BYTES:])


def write(file: BinaryIO, pixels: Array, suffix: str, meaning: Meaning) -> None:
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if suffix == ".png":
        return _write_png(file, pixels, meaning)
    comment = str(meaning.tags.get(_COMMENT, "")).encode()[:65_000]
    Pillow.fromarray(pixels).save(file, "JPEG", quality=95, comment=comment, **_options(meaning))
