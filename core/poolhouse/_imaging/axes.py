"""What each axis of an image is, and values that are given per axis."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._downsampling.placement import Stride
from .._errors import PoolError, refusal, shown
from .._layer.text import from_text
from .._types import plain
from . import units

TYPES = {"T": "time", "C": "channel", "S": "channel", "Z": "space", "Y": "space", "X": "space"}
_OME_LETTERS = "TCZYX"
_UNKNOWN = "IQ"


class ImageAxis(NamedTuple):
    letter: str = "Q"
    """The letter is tifffile's: one of TCZYX, S for the samples of a pixel, or I or Q if the file does not say."""
    name: str = ""
    """The axis's name in a Zarr store."""
    scale: float | None = None
    """The size of one cell."""
    unit: str | None = None
    offset: float | None = None
    """The position of the first cell's centre."""
    own_type: str | None = None
    """The type that an OME-Zarr image gives to an axis that has no letter."""

    @property
    def type(self) -> str | None:
        return TYPES.get(self.letter, self.own_type)

    @property
    def label(self) -> str:
        """The axis's name in OME-Zarr and in messages."""
        return self.name or self.letter.replace("S", "C").lower()

    def sized(self, scale: Any, unit: Any) -> "ImageAxis":
        """Return it with this size for a cell, if that is a positive number."""
        try:
            is_size = 0 < float(scale) < math.inf
        except (TypeError, ValueError):
            return self
        return self._replace(scale=float(scale), unit=units.named(unit)) if is_size else self

    def resampled(self, stride: Stride) -> "ImageAxis":
        offset = None if self.offset is None else self.offset + (self.scale or 1) * stride.centre(0)
        return self._replace(scale=self.scale and self.scale * stride.step, offset=offset)


def letters_of(axes: Sequence[ImageAxis]) -> str:
    return "".join(axis.letter for axis in axes)


def are_named(axes: Sequence[ImageAxis]) -> bool:
    """Return whether the file says which axes are its rows or columns."""
    return bool({"Y", "X"} & set(letters_of(axes)))


def _suits_ome(letters: str) -> bool:
    letters = letters.replace("S", "C")
    return len(set(letters)) == len(letters) and {"Y", "X"} <= set(letters) <= set(_OME_LETTERS)


def renamed(axes: Sequence[ImageAxis], given: str) -> tuple[ImageAxis, ...]:
    """Apply `--axes`. An axis that changes its type loses its unit, scale and offset."""
    letters = given.upper().replace(",", "")
    if len(letters) != len(axes) or "S" in letters or not _suits_ome(letters):
        raise refusal("axes", f"{len(axes)} different letters of tczyx, with y and x among them", given)
    return tuple(
        axis._replace(letter="S" if axis.letter == "S" else letter, name="")
        if axis.type == TYPES[letter] or axis.type is None
        else ImageAxis(letter)
        for axis, letter in zip(axes, letters, strict=True)
    )


def _is_nameless(axis: ImageAxis) -> bool:
    return axis.letter in _UNKNOWN and not axis.name


def _may_end_in_channels(axes: Sequence[ImageAxis], shape: Sequence[int]) -> bool:
    return len(shape) > 2 and _is_nameless(axes[-1]) and shape[-1] <= 4


def _lettered_from_the_end(axes: Sequence[ImageAxis]) -> tuple[ImageAxis, ...]:
    left = [letter for letter in _OME_LETTERS if letter not in letters_of(axes).replace("S", "C")]
    return tuple(ImageAxis(left.pop()) if _is_nameless(axis) and left else axis for axis in reversed(axes))[::-1]


def for_ome_zarr(axes: Sequence[ImageAxis], shape: Sequence[int]) -> tuple[ImageAxis, ...]:
    """Give nameless axes the letters of tczyx that are left, from the end. Refuse what OME-Zarr cannot describe."""
    if _may_end_in_channels(axes, shape):
        detail = f"axes must be given, such as yxc or zyx: the last axis of {list(shape)} may be channels."
        raise PoolError("axes", detail)
    named = _lettered_from_the_end(axes)
    if not _suits_ome(letters_of(named)):
        names = shown([axis.label for axis in axes])
        raise PoolError("axes", f"axes must be given, as letters of tczyx: the input calls them {names}.")
    return named


def for_tiff(axes: Sequence[ImageAxis], shape: Sequence[int]) -> tuple[ImageAxis, ...]:
    """Guess the rows and columns of an array that does not name them."""
    if are_named(axes):
        return tuple(axes)
    guess = "YXS" if len(shape) == 3 and _may_end_in_channels(axes, shape) else "YX".rjust(len(shape), "I")
    pairs = zip(axes, guess[-len(shape) :], strict=True)
    return tuple(axis._replace(letter=letter) if axis.letter in _UNKNOWN else axis for axis, letter in pairs)


def ome_order(axes: Sequence[ImageAxis]) -> list[int]:
    """Return the axes' places in the order time, channel, z, y, x."""
    return sorted(range(len(axes)), key=lambda at: {"T": 0, "Z": 2, "Y": 3, "X": 4}.get(axes[at].letter, 1))


def _place_of(name: str, axes: Sequence[ImageAxis], shape: Sequence[int]) -> int | None:
    """Find an axis by its own name, by its letter, or by the letter that it would get in OME-Zarr."""
    guessed = axes if _may_end_in_channels(axes, shape) else _lettered_from_the_end(axes)
    for names in ([one.name for one in axes], [one.letter for one in axes], [one.label for one in guessed]):
        places = [at for at, one in enumerate(names) if name and one.lower() == name]
        if places:
            return None if places[1:] else places[0]
    return None


def _by_name(items: list[str], axes: Sequence[ImageAxis], shape: Sequence[int], unnamed: list[int]) -> list[Any]:
    sizes: dict[int | None, Any] = {}
    for name, _, size in (item.partition("=") for item in items):
        sizes[_place_of(name.strip().lower(), axes, shape)] = plain(from_text([("size", size)])["size"])
    is_clear = None not in sizes and len(sizes) == len(items)
    return [sizes.get(at, size) for at, size in enumerate(unnamed)] if is_clear else []


def per_axis(given: Any, axes: Sequence[ImageAxis], shape: Sequence[int], parameter: str) -> list[Any]:
    """Read `[1, 2, 2]`, or `["y=2", "x=2"]`. An axis that is left out gets 1, or for `output_shape` its own size."""
    items = [plain(item) for item in given] if isinstance(given, list | tuple) else [plain(given)]
    unnamed = list(shape) if parameter == "output_shape" else [1] * len(axes)
    repeats = 2 if len(items) == 1 and parameter != "output_shape" else 1
    if all(isinstance(item, str) for item in items):
        items = _by_name(items, axes, shape, unnamed)
    elif len(axes) == 2 and len(items) == 1:
        items *= repeats
    elif axes and axes[-1].type == "channel":  # a pixel's samples may be left out
        items *= repeats if len(axes) == 3 else 1
        items += unnamed[-1:] * (len(items) == len(axes) - 1)
    kinds, kind = ((int, float), "number from 1 up") if parameter == "factors" else ((int,), "positive integer")
    if len(items) == len(axes) and all(type(item) in kinds and 1 <= item <= 2**40 for item in items):
        return items
    if _may_end_in_channels(axes, shape):
        raise refusal(parameter, f"a {kind} for each axis of {list(shape)}, or by name with --axes", given)
    names = [axis.label for axis in _lettered_from_the_end(axes)]
    spatial = [name for name, axis in zip(names, axes, strict=True) if axis.type != "channel"]
    example = ",".join(f"{name}={2 if parameter == 'factors' else 256}" for name in spatial[-2:])
    raise refusal(parameter, f"a {kind} for each of {','.join(names)}, or by name as in {example}", given)
