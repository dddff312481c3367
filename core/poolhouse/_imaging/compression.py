"""Which codec a TIFF output gets: the one that was asked for, or else its input's, if that loses nothing."""

from typing import NamedTuple

from .._errors import refusal

LERC = ("lerc", "lerc_deflate", "lerc_zstd")
LOSSLESS = ("none", "deflate", "lzw", "zstd", "lzma", "packbits", *LERC)
TIFF_CODECS = (*LOSSLESS, "jpeg")
STORE_CODECS = ("blosc", "lz4", "zstd", "gzip", "none")
JPEG_QUALITY = 95
_PREDICTING = ("deflate", "lzw", "zstd")


class Compression(NamedTuple):
    codec: str = "none"
    """It is `other` for an input whose codec is lossy, or is not among those of a TIFF output."""
    has_predictor: bool = False
    """Whether each cell is stored as its difference from the one before."""


def checked_codec(given: str | None, known: tuple[str, ...], whose: str) -> str | None:
    codec = None if given is None else given.strip().lower()
    if codec is not None and codec not in known:
        raise refusal("compression", f"one of {', '.join(known)} for {whose}", given)
    return codec


def chosen(own: Compression, given: str | None, unsuitable: dict[str, str], predicts: bool | None) -> Compression:
    """Choose for an output whose input had the compression `own`.

    `unsuitable` says why the output cannot have some codecs. `predicts` says whether a predictor would help its cells,
    and is None if they cannot have one.
    """
    codec = checked_codec(given, TIFF_CODECS, "a TIFF")
    if codec in unsuitable:
        raise refusal("compression", f"another codec, as {codec} {unsuitable[codec]}", given)
    if codec is None:
        kept = [own.codec] * (own.codec in LOSSLESS)
        codec = next(one for one in (*kept, "deflate", "none") if one not in unsuitable)
    wanted = own.has_predictor if own.codec in _PREDICTING else predicts
    return Compression(codec, bool(wanted) and predicts is not None and codec in _PREDICTING)
