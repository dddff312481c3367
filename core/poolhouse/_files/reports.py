"""The porting tools' answers as JSON, which has no numbers for NaN and the infinities."""

import itertools
import json
import math
from collections.abc import Iterator
from typing import Any

from .._checkpoint import checkpoint

_SLICE = 1 << 10
"""This many items of a list are encoded at once."""
_PIECE = 64 << 10


def _spelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelled(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _is_long(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_long, value.values()))
    return isinstance(value, Iterator) or (isinstance(value, list) and len(value) > _SLICE)


def _texts(value: Any, indent: int | None, level: int) -> Iterator[str]:
    """Yield what json.dumps would return, in parts. Only a long list, and the objects around it, are taken apart."""
    margin, inner = ("", "") if indent is None else ("\n" + " " * indent * depth for depth in (level, level + 1))
    if not _is_long(value):
        checkpoint()
        yield json.dumps(_spelled(value), indent=indent).replace("\n", margin)
        return
    comma, before = "," if inner else ", ", ""
    if isinstance(value, dict):
        yield "{"
        for name, item in value.items():
            yield f"{before}{inner}{json.dumps(name)}: "
            yield from _texts(item, indent, level + 1)
            before = comma
        yield f"{margin}}}"
        return
    items, step = iter(value), _SLICE if isinstance(value, list) else 1
    yield "["
    while some := list(itertools.islice(items, step)):
        yield before + next(_texts(some, indent, level))[1 : -1 - len(margin)]
        before = comma
    yield f"{margin if before else ''}]"


def json_pieces(value: Any, indent: int | None = None) -> Iterator[bytes]:
    """Encode an answer of any size, with checkpoints. An iterator in it is written as a list, one item at a time."""
    piece = bytearray()
    for text in _texts(value, indent, 0):
        if len(piece) >= _PIECE:
            yield bytes(piece)
            piece.clear()
        piece += text.encode()
    yield bytes(piece)


def as_json(value: Any, indent: int | None = None) -> bytes:
    """Encode an answer in one piece. Its integers may pass 64 bits, which orjson refuses."""
    return b"".join(json_pieces(value, indent))
