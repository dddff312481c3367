"""Text for a terminal."""

import sys
import textwrap
from collections.abc import Iterable

from poolhouse._internal import json_pieces

_WIDTH = 120


def printable(line: str) -> str:
    """Replace unprintable letters, since the names in a user's file may hold anything."""
    return "".join(letter if letter.isprintable() else "?" for letter in line)


def wrapped(line: str, indent: int) -> str:
    """Return a line that is safe to print, broken to fit. Its continuations start `indent` columns from the left."""
    return textwrap.fill(printable(line), _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


def show(lines: Iterable[str]) -> None:
    print("".join(f"{wrapped(line, 4)}\n" for line in lines), end="")  # in one write, so that `| head` breaks no pipe


def show_json(answer: object) -> None:
    sys.stdout.writelines(piece.decode() for piece in json_pieces(answer, indent=2))
    print()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
