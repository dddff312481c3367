"""`poolhouse pyramid IN OUT`."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass
