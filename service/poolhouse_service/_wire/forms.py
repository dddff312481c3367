"""Which form a body has, and which its answer takes."""

import functools

import mimeparse
from numpy.lib.format import MAGIC_PREFIX

from poolhouse._internal import shown

from .._problems import Problem

JSON, NPY, RAW, NPZ = "application/json", "application/x-npy", "application/octet-stream", "application/x-npz"
ZIP = "application/zip"
_UNSAID = ("", "application/x-www-form-urlencoded", "text/plain")  # what curl and browsers send unless told


def form_of(content_type: str, body: memoryview, query: bytes) -> str:
    named, is_npy = content_type.partition(";")[0].strip().lower(), bytes(body[:6]) == MAGIC_PREFIX
    if named in (NPY, RAW) and not query and bytes(body[:64]).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return JSON  # a binary body is of no use without a query
    if named in (JSON, NPY, RAW):
        return NPY if is_npy and b"shape=" not in query else named
    if named in _UNSAID and (is_npy or not query):
        return NPY if is_npy else JSON
    raise Problem(415, "Content-Type", f"Content-Type must be {JSON}, {NPY} or {RAW}; got {shown(content_type)}.")


@functools.lru_cache(64)
def answer_form(accept: str, own: str, others: tuple[str, ...] = (NPZ, RAW, NPY, JSON)) -> str:
    """Return the request's own form, unless Accept prefers another of ours."""
    try:
        best = mimeparse.best_match([*(form for form in others if form != own), own], accept.lower())
    except ValueError:
        raise Problem(400, "Accept", f"Accept must list media types; got {shown(accept)}.") from None
    return str(best or own)
