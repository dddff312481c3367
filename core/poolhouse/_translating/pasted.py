"""Find the operator in whatever a user has of a layer: a framework's object, or untidy text."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .._errors import PoolError, refusal
from .._frameworks import FRAMEWORKS, literals
from .._frameworks.reading import OperatorUse, is_unpooling
from . import calls, mlir

LONGEST = 16384

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\u2212", "''\"\" -", "\ufeff\u200b\r")
_MARKUP = re.compile(r"^[ \t]*(?:>>>|\.\.\.:?(?=\s)|(?:In |Out)\[\d+\]:|```\w*$)|`", re.MULTILINE)
_UNPOOLING = re.compile(r"""\bmax_?unpool(?:[123]d)?(?:\.default)?["']?\s*[(<\[\],]""", re.IGNORECASE)


def _as_text(given: Any) -> str:
    if isinstance(given, str):
        return given
    if isinstance(given, bytes):
        return given[: 4 * LONGEST + 1].decode(errors="replace")
    if isinstance(given, Mapping):
        try:
            return json.dumps(dict(given), default=lambda value: value.tolist())
        except (AttributeError, TypeError, ValueError, RecursionError):
            raise PoolError("text", "text must hold only what JSON can, if it is a mapping.") from None
    for framework in FRAMEWORKS.values():
        if text := framework.reader.to_text(given):
            return text
    kind = f"{type(given).__module__}.{type(given).__name__}"
    raise refusal("text", "text, or a pooling layer or node of a framework's own class", kind)


def _operator(text: str) -> OperatorUse:
    for framework in FRAMEWORKS.values():
        if operation := framework.reader.from_text(text):
            return operation._replace(dialect=framework.name)
    if operation := mlir.read(text) or calls.read(text):
        return operation
    raise refusal("text", "one pooling layer: a call such as nn.MaxPool2d(2), its JSON, a node, or MLIR", text)


def read(given: Any) -> OperatorUse:
    text = _as_text(given)
    if len(text) > LONGEST:
        raise refusal("text", f"at most {LONGEST} characters", text)
    text = _MARKUP.sub("", text.translate(_TYPOGRAPHY)).strip()
    operation = _operator(text)
    if not is_unpooling(operation.name) and _UNPOOLING.search(literals.without_comments(text)):
        unread = "The text also has an unpooling layer, which was not read. To read it, give it alone."
        return operation._replace(warnings=[*operation.warnings, unread])
    return operation
