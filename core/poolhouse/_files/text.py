"""What the readers of text have in common."""

import json
import re

_C_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|(?P<unclosed>\Z))", re.DOTALL)


def decoded(data: bytes) -> str:
    """Return the text of UTF-8, UTF-16 or UTF-32 bytes, with plain line ends."""
    return "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())


def blank(found: re.Match[str]) -> str:
    """Return the white space that replaces a match, so that the lines after it keep their numbers."""
    return " " + "\n" * found[0].count("\n")


def without_comments(text: str) -> str:
    """Remove the comments of C and Verilog. One that is never closed stays, so that the reader refuses it."""
    return _C_COMMENT.sub(lambda found: blank(found) if found["unclosed"] is None else found[0], text)
