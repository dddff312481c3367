"""Parameters written as text, in a query, on the command line or by an inference client: `3,3` and `0:1,0:1`."""

import json
from collections.abc import Iterable
from typing import Any

from .params import Params

_WORDS = {"true": True, "false": False, "null": None, "none": None, "": None, "?": None}
_NAMED = {name for name, schema in Params.value_schemas().items() if schema.get("type") == "string"}
_NAMED |= {"dtype", "to", "edge"}
"""The text of these parameters is never read as a number or a list."""


def _scalar(text: str) -> Any:
    for read in (int, float):
        try:
            return read(text)
        except ValueError:
            continue
    return _WORDS.get(text.strip().lower(), text)


def _value(name: str, text: str) -> Any:
    if name in _NAMED:
        return None if text.lower() in ("", "null") else text
    if text.startswith(("[", "(")):
        try:
            return json.loads(text.replace("(", "[").replace(")", "]"))
        except (ValueError, RecursionError):
            return text
    items = [[_scalar(side) for side in item.split(":")] if ":" in item else _scalar(item) for item in text.split(",")]
    return items if len(items) > 1 or ":" in text or name in ("shape", "output_shape", "dialects") else items[0]


def from_text(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Read parameters from their text. A name that is repeated makes a list."""
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        texts.setdefault(name, []).append(text.strip())
    return {name: _value(name, ",".join(parts)) for name, parts in texts.items()}
