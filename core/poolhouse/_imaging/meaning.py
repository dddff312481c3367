"""What an image's cells mean: which are valid, what they measure, where they lie and what they are called."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from .._arrays import cf
from .._arrays.cf import Calibration
from .._downsampling.placement import Placement, Stride
from .._types import Array
from .axes import ImageAxis, letters_of
from .compression import Compression

PICKING = ("max", "min", "mode", "median")
"""The operations whose every result is one of the input's values."""
RGB = ("red", "green", "blue")
PREMULTIPLIED = "premultiplied alpha"
INVERTED = "inverted gray"


def usual_roles(samples: int) -> tuple[str, ...]:
    """Return the roles that a PNG's samples have: grey or RGB, and perhaps alpha."""
    if samples > 4:
        return ("gray", *["undefined"] * (samples - 1))
    return (*(RGB if samples > 2 else ["gray"]), *["alpha"] * (samples in (2, 4)))


def telling(tags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tags that say something of a smaller copy: no statistics, no writer's name, and no default."""
    kept = {key: value for key, value in cf.lasting(tags).items() if key not in ("TIFFTAG_SOFTWARE", "Software")}
    return {key: value for key, value in kept.items() if (key, str(value)) != ("AREA_OR_POINT", "Area")}


def palette_of(colours: Mapping[int, Sequence[int]]) -> Array:
    """Make a palette from 8-bit RGBA colours, by the values that they stand for."""
    palette = np.zeros((max(colours, default=0) + 1, 4), np.uint16)
    palette[:, 3] = 0xFFFF
    for value, colour in colours.items():
        palette[value] = np.multiply(colour, 257)
    return palette


def is_grey_ramp(palette: Array) -> bool:
    """Return whether a palette shows each value as that level of grey, and so adds nothing."""
    return len(palette) >= 256 and bool((palette[:256, :3] >> 8 == np.arange(256)[:, None]).all())


@dataclasses.dataclass(frozen=True)
class Band:
    """A raster's band, or a microscope's channel."""

    name: str | None = None
    calibration: Calibration = field(default_factory=Calibration)
    unit: str | None = None
    colour: str | None = None
    """The colour in which the band is shown, as RRGGBB."""
    lut: bytes | None = None
    """A look-up table of 256 reds, greens and blues, if the band is not shown as a ramp to one colour."""
    window: tuple[float, float] | None = None
    """The values that are shown as darkest and as brightest."""
    tags: Mapping[str, Any] = field(default_factory=dict)
    domains: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The band's tags in GDAL's other namespaces."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """The band's category names and attribute table, as the XML of a sidecar."""


@dataclasses.dataclass(frozen=True)
class Meaning:
    axes: tuple[ImageAxis, ...]
    nodata: float | None = None
    has_mask: bool = False
    """The cells of an image that has a mask are read as masked arrays."""
    holds_labels: bool = False
    bands: tuple[Band, ...] = ()
    """There is a band for each cell of the band axis, or one for the whole image, or none."""
    curve: Mapping[str, float] = field(default_factory=dict)
    """A calibration of ImageJ's that is no straight line: its function `cf`, and the coefficients."""
    roles: tuple[str, ...] = ()
    """What each sample of a pixel is, mostly by rasterio's names for colour interpretations."""
    palette: Array | None = None
    """A row of 16-bit red, green, blue and alpha for each value."""
    icc_profile: bytes | None = None
    orientation: int = 1
    placement: Placement | None = None
    planes: Mapping[str, Array] = field(default_factory=dict)
    """Values that each plane has, such as a stage position. Their axes are the image's, with one row and column."""
    name: str | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)
    compression: Compression = field(default_factory=Compression)
    form: str | None = None
    """The conventions that a TIFF output follows: `gdal`, `imagej` or `ome`."""
    native: Mapping[str, Any] = field(default_factory=dict)
    """This holds what only a writer of the input's own format can use."""
    extras: frozenset[str] = frozenset()
    """The names of all else that the reader saw, whether it is in `native` or was not read at all."""

    @property
    def letters(self) -> str:
        return letters_of(self.axes)

    @property
    def band_axis(self) -> int | None:
        return next((self.letters.index(letter) for letter in "CS" if letter in self.letters), None)

    @property
    def sample_axis(self) -> int | None:
        """The axis that `roles` describes."""
        return self.letters.index("S") if "S" in self.letters else self.band_axis

    @property
    def calibrations(self) -> set[Calibration]:
        return {band.calibration for band in self.bands}

    @property
    def is_calibrated(self) -> bool:
        return bool(self.curve or self.calibrations - {Calibration()})

    def without_calibration(self, is_applied: bool) -> "Meaning":
        """Remove the calibration. Unless it was applied to the values, its unit goes too."""
        bands = (
            replace(band, calibration=Calibration(), unit=band.unit if is_applied or not self.is_calibrated else None)
            for band in self.bands
        )
        return replace(self, curve={}, bands=tuple(bands))

    def mixed_bands(self) -> tuple[Band, ...]:
        """Return what still holds once bands that have one calibration are no longer told apart."""
        if not self.bands:
            return ()
        is_one_unit = len({band.unit for band in self.bands}) == 1
        return (Band(calibration=self.bands[0].calibration, unit=self.bands[0].unit if is_one_unit else None),)

    def rescaled(self) -> "Meaning":
        """Drop what speaks of particular values, as these have another scale now."""

        def kept(tags: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in tags.items() if key not in cf.RANGES}

        bands = tuple(replace(band, window=None, tags=kept(band.tags)) for band in self.bands)
        return replace(self, bands=bands, tags=kept(self.tags), palette=None)

    def after(self, op: str, keeps_type: bool) -> "Meaning":
        """Return what still holds for the results of `op`. A palette holds only while the values are its indices."""
        meaning = self.rescaled() if op in ("sum", "lp") else self
        if "alpha" in self.roles and not keeps_type:  # readers take the top of the type for opaque
            meaning = replace(meaning, extras=self.extras | {"range of alpha"})
        if op in PICKING:
            return meaning if keeps_type else replace(meaning, palette=None)
        bands = tuple(replace(band, classes={}) for band in meaning.bands)
        return replace(meaning, bands=bands, palette=None, holds_labels=False)

    def resampled(self, strides: Sequence[Stride], shape: Sequence[int]) -> "Meaning":
        """Return the meaning of an image of this shape, whose cells lie at these strides over the old ones."""
        by_letter = dict(zip(self.letters, strides, strict=True))
        down, across = (by_letter.get(letter, Stride()) for letter in "YX")
        bands, roles = self.bands, self.roles
        if self.band_axis is not None and strides[self.band_axis] != Stride() and bands[1:]:
            bands = self.mixed_bands()
        if self.sample_axis is not None and strides[self.sample_axis] != Stride():
            roles = ()
        return replace(
            self,
            axes=tuple(axis.resampled(stride) for axis, stride in zip(self.axes, strides, strict=True)),
            bands=bands,
            roles=roles,
            placement=self.placement and self.placement.resampled(down, across),
            planes={name: _of_new_planes(values, strides, shape) for name, values in self.planes.items()},
        )

    def transposed(self, order: Sequence[int]) -> "Meaning":
        planes = {name: values.transpose(order) for name, values in self.planes.items()}
        return replace(self, axes=tuple(self.axes[at] for at in order), planes=planes)


def _of_new_planes(values: Array, strides: Sequence[Stride], shape: Sequence[int]) -> Array:
    """Give each new plane the number at its centre, or the text of the first plane that it covers."""
    for at, (stride, size) in enumerate(zip(strides, shape, strict=True)):
        if values.shape[at] == 1:
            continue
        centres = stride.centre(np.arange(size))
        first, last = (np.clip(centres + side * (stride.step - 1) / 2, 0, values.shape[at] - 1) for side in (-1, 1))
        if values.dtype.kind == "f":
            values = np.mean([values.take(near((first + last) / 2).astype(int), at) for near in (np.floor, np.ceil)], 0)
        else:
            values = values.take(first.round().astype(int), at)
    return values
