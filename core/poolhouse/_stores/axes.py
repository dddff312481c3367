"""What each axis of a volume is, and values given per axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import PoolError, refusal, shown

TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
"""In OME-Zarr's order."""


class Axis(NamedTuple):
    name: str
    """Empty if the source does not say."""
    type: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0


def lettered(name: str, scale: float = 1.0, unit: str | None = None) -> Axis:
    return Axis(name, TYPES.get(name), unit, scale)


def _is_image(letters: Sequence[str]) -> bool:
    return len(set(letters)) == len(letters) and {"y", "x"} <= set(letters) <= set(TYPES)


def renamed(axes: Sequence[Axis], given: str) -> list[Axis]:
    """An axis that changes its type loses its unit, scale and offset."""
    letters = given.lower().replace(",", "")
    if len(letters) != len(axes) or not _is_image(letters):
        raise refusal("axes", f"{len(axes)} different letters of tczyx, with y and x among them", given)
    return [
        axis._replace(name=letter) if axis.type == TYPES[letter] else lettered(letter)
        for axis, letter in zip(axes, letters, strict=True)
    ]


def guessed(axes: Sequence[Axis], shape: Sequence[int]) -> list[Axis]:
    """Nameless axes take the letters of tczyx that are left, from the end."""
    names = [axis.name for axis in axes]
    if len(shape) > 2 and not names[-1] and shape[-1] <= 4:
        detail = f"axes must be given, such as yxc or zyx: the last axis of {list(shape)} may be channels."
        raise PoolError("axes", detail)
    left = [letter for letter in TYPES if letter not in names]
    named = [axis if axis.name else lettered(left.pop()) for axis in reversed(axes)][::-1]
    if not _is_image([axis.name for axis in named]):
        raise PoolError("axes", f"axes must be given, as letters of tczyx: the input calls them {shown(names)}.")
    return named


def ome_order(axes: Sequence[Axis]) -> list[int]:
    """Time, channel, and then space, which is z, y, x if it has those names."""
    is_lettered = all(axis.name in TYPES for axis in axes if axis.type == "space")

    def rank(axis: Axis) -> int:
        if axis.type == "space":
            return list(TYPES).index(axis.name if is_lettered else "z")
        return 0 if axis.type == "time" else 1

    return sorted(range(len(axes)), key=lambda index: rank(axes[index]))


def per_axis(given: Any, axes: Sequence[Axis], parameter: str) -> list[int]:
    """From `[1, 2, 2]`, or from `["y=2", "x=2"]`, where an axis that is left out gets 1."""
    names = [axis.name for axis in axes]
    items = list(given) if isinstance(given, list | tuple) else [given]
    if all(isinstance(item, str) for item in items):
        named = {name.strip().lower(): size.strip() for name, _, size in (item.partition("=") for item in items)}
        sizes = [named.get(name.lower(), "1") for name in names]
        if len(named) == len(items) and set(named) <= {name.lower() for name in names}:
            items = [int(size) if size.isdecimal() and len(size) < 20 else size for size in sizes]
    elif len(axes) == 2 and len(items) == 1:
        items *= 2
    elif axes[-1].type == "channel":  # a pixel's samples may be left out
        items *= 2 if len(items) == 1 and len(axes) == 3 else 1
        items += [1] * (len(items) == len(axes) - 1)
    if len(items) != len(axes) or not all(type(item) is int and 1 <= item < 2**31 for item in items):
        example = ",".join([f"{axis.name}=2" for axis in axes if axis.type == "space"][-2:])
        raise refusal(parameter, f"a positive integer for each of {','.join(names)}, or by name as in {example}", given)
    return items
