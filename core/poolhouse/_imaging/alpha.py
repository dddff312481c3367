"""Downsampling where alpha says how much of each pixel is there. A transparent pixel's colour means nothing.

The cells become floats, with NaN for those that are missing. An average is then the sum of the colours times their
alpha, over the sum of the alphas. Any other op skips the colours of wholly transparent pixels.
"""

from typing import Any, NamedTuple

import numpy as np

from .._arrays.cf import equal_to
from .._downsampling import downsample
from .._layer.arithmetic import Arithmetic
from .._types import DTYPES, Array, is_float

_NARROW = ("uint8", "uint16")


class Weighing(NamedTuple):
    numbers: Arithmetic
    """The result keeps the types and the nodata of this, the unweighted downsampling."""
    axis: int
    alpha: int
    """The index of alpha among a pixel's samples."""
    has_mask: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that holds the product of any two cells exactly, if they have up to 16 bits."""
        return np.dtype(np.float32 if DTYPES[self.numbers.in_type].itemsize == 1 else np.float64)

    @property
    def copies(self) -> int:
        """An average also needs the sum of its weights, which follow the products on the samples' axis."""
        return 2 if self.numbers.op == "avg" else 1

    def keywords(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return those that downsample the result of `spread`."""
        op = "sum" if self.numbers.op == "avg" else self.numbers.op
        return given | {"op": op, "nodata": np.nan, "output_dtype": "float64"}

    def spread(self, cells: Array) -> Array:
        """Return the floats to downsample, for a piece that has all the samples of its pixels."""
        stored = np.moveaxis(np.ma.getdata(cells), self.axis, 0)
        floats = np.empty((self.copies, *stored.shape), self.dtype)  # planes are quicker to work on than pixels
        values = floats[0]
        values[...] = stored
        if self.numbers.nodata is not None:
            values[equal_to(stored, self.numbers.nodata)] = np.nan
        if self.has_mask:
            values[np.moveaxis(np.ma.getmaskarray(cells), self.axis, 0)] = np.nan
        may_lack = self.has_mask or self.numbers.nodata is not None
        weights = np.fmax(values[self.alpha], 0)
        if self.numbers.op != "avg":
            weights = np.where(weights > 0, 1, np.nan).astype(self.dtype)
        for at, plane in enumerate(values):
            weight = 1 if at == self.alpha else weights
            if self.numbers.op == "avg":
                floats[1, at] = weight + 0 * plane if may_lack else weight  # NaN where the cell is
            plane *= weight
        return np.moveaxis(floats.reshape(-1, *stored.shape[1:]), 0, self.axis)

    def gathered(self, totals: Array) -> Array:
        """Return the result, from the downsampled floats. A block that is wholly transparent has the colour 0."""
        values = np.moveaxis(totals, self.axis, 0)
        missing = np.isnan(values)
        if self.numbers.op == "avg":
            (sums, weights), missing = np.split(values, 2), np.split(missing, 2)[0]
            values = np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 0)
        else:
            missing = missing & (missing[self.alpha] if self.numbers.nodata is None else True)
        values = np.where(np.isnan(values), 0, values)
        keeps_type = self.numbers.op != "sum" and self.numbers.out_type == self.numbers.in_type
        if keeps_type and self.numbers.in_type in _NARROW:
            cast = np.rint(values).astype(self.numbers.out_type)  # it is in range, and this is many times as quick
        else:
            cast = downsample(values, [1] * values.ndim, output_dtype=self.numbers.out_type, threads=1)
        if detour := self.numbers.detour:
            detour.move(cast, values, self.numbers.fill)
        has_fill = self.numbers.nodata is not None or not is_float(self.numbers.out_type)
        cast[missing] = self.numbers.fill if has_fill else np.nan
        result = np.ma.MaskedArray(cast, missing) if self.has_mask else cast
        return np.moveaxis(result, 0, self.axis)
