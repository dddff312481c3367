"""Which form a body has, and which its answer takes."""

import functools

import mimeparse
from numpy.lib.format import MAGIC_PREFIX

from poolhouse._internal import files, shown

from .._problems import Problem

JSON, NPY, RAW, NPZ = "application/json", "application/x-npy", "application/octet-stream", "application/x-npz"
ZIP = "application/zip"
_UNSAID = ("", "application/x-www-form-urlencoded", "text/plain")  # what curl and browsers send unless told
_SIGNATURES = {MAGIC_PREFIX: NPY} | dict.fromkeys(files.NPZ_STARTS, NPZ)


def form_of(content_type: str, body: memoryview, query: bytes) -> str | None:
    """Return the body's form, or None if it has none of ours. A file's first bytes overrule its Content-Type."""
    named, start = content_type.partition(";")[0].strip().lower(), bytes(body[:64])
    named = NPZ if named == ZIP else named
    if named in (NPY, RAW, NPZ) and not query and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return JSON  # a binary body is of no use without a query
    if named == RAW and b"&shape=" in b"&" + query:
        return RAW  # its cells may be any bytes
    signed = _SIGNATURES.get(start[:6]) or _SIGNATURES.get(start[:4])
    if named in (JSON, NPY, RAW, NPZ):
        return signed or named
    if named in _UNSAID and (signed or not query):
        return signed or JSON
    return None


@functools.lru_cache(64)
def answer_form(accept: str, own: str, others: tuple[str, ...] = (NPZ, RAW, NPY, JSON)) -> str:
    """Return the request's own form, unless Accept prefers another of ours."""
    try:
        best = mimeparse.best_match([*(form for form in others if form != own), own], accept.lower())
    except ValueError:
        raise Problem(400, "Accept", f"Accept must list media types; got {shown(accept)}.") from None
    return str(best or own)
