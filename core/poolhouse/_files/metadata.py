"""What a file says about its array, and what of that is still true of a smaller one."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._types import Array
from .georeferencing import GeoTags, coarser
from .spacing import Spacing

RANKING = ("mode", "median")
"""The operations for labels, which take a palette's indices, and not its colours."""
PALETTE_NOTE = "its values are a palette's indices, and are used as they are; mode suits labels."
_PICKING = ("max", "min", "mode", "median")
"""The operations whose every result is one of the input's values."""


@dataclasses.dataclass(frozen=True)
class Colours:
    """What the samples of a pixel mean, in TIFF's terms."""

    photometric: str
    samples: int
    extras: tuple[int, ...] = ()
    palette: Array | None = dataclasses.field(default=None, compare=False)
    transparency: bytes | int | None = None
    """Of a PNG's palette: each entry's alpha, or the one entry that is clear."""

    @classmethod
    def usual(cls, samples: int) -> "Colours":
        """As in a PNG: grey or RGB, and perhaps alpha."""
        if samples > 4:
            return cls("minisblack", samples, (0,) * (samples - 1))
        return cls("rgb" if samples > 2 else "minisblack", samples, (2,) * (samples in (2, 4)))


@dataclasses.dataclass(frozen=True)
class Metadata:
    axes: str | None = None
    """In tifffile's letters. S, the samples of a pixel, comes last."""
    nodata: int | float | None = None
    spacing: Spacing = dataclasses.field(default_factory=dict)
    georeferencing: GeoTags = dataclasses.field(default_factory=dict)
    colours: Colours | None = None
    orientation: int = 1
    flavour: str | None = None
    """Of a TIFF, as tifffile names it: `imagej` and `ome` are written again."""

    def but(self, **changes: Any) -> "Metadata":
        return dataclasses.replace(self, **changes)

    def after(self, op: str, keeps_type: bool) -> "Metadata":
        """A palette holds only while the values are still its indices."""
        if self.colours and self.colours.palette is not None and not (op in _PICKING and keeps_type):
            return self.but(colours=Colours("minisblack", self.colours.samples, self.colours.extras))
        return self

    def for_shape(self, shape: Sequence[int]) -> "Metadata":
        """With a guess at the axes of an array that names none."""
        guess = "YXS" if len(shape) == 3 and shape[-1] <= 4 else "YX".rjust(len(shape), "I")
        return self.but(axes=self.axes or guess)

    def coarser(self, factors: Sequence[int]) -> "Metadata":
        """Each cell now covers a block of these sizes."""
        by_letter = dict(zip(self.axes or "", factors, strict=False))
        return self.but(
            spacing={letter: (size * by_letter[letter], unit) for letter, (size, unit) in self.spacing.items()},
            georeferencing=coarser(self.georeferencing, by_letter.get("X", 1), by_letter.get("Y", 1)),
        )


class Source(NamedTuple):
    array: Array
    metadata: Metadata = Metadata()
    notes: Sequence[str] = ()
    """What the user might not expect of these values."""
