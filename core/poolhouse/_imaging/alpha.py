"""Downsampling where alpha says how much of each pixel is there. A transparent pixel's colour means nothing.

In an average, alpha is the weight of the colours. For any other op, the colours of transparent pixels are masked.
"""

from typing import Any, NamedTuple

import numpy as np

from .._arrays.cf import missing_as_zero
from .._types import Array


class Alpha(NamedTuple):
    axis: int
    place: int
    """The place of alpha among a pixel's samples."""
    is_weight: bool
    nodata: float | None
    has_mask: bool
    """Whether the image has a mask of its own."""

    def _sample(self, at: int) -> tuple[Any, ...]:
        return (*[slice(None)] * self.axis, slice(at, at + 1))

    def weights(self, cells: Array) -> Array:
        """Return the weight of each cell, for a piece that has all the samples of its pixels. That of alpha is 1."""
        alpha = missing_as_zero(cells[self._sample(self.place)], self.nodata)
        if alpha.dtype.kind not in "bu":
            alpha = np.nan_to_num(np.maximum(alpha, alpha.dtype.type(0)))
        weights = np.empty_like(np.ma.getdata(cells))
        for at in range(cells.shape[self.axis]):
            weights[self._sample(at)] = 1 if at == self.place else alpha
        return weights

    def masked(self, cells: Array) -> Array:
        """Return the cells as a masked array, so that the result can tell which blocks are wholly transparent."""
        return np.ma.MaskedArray(cells, np.ma.nomask if self.is_weight else self.weights(cells) == 0)

    def finished(self, result: Array) -> Array:
        """A block that is wholly transparent has the colour nodata, or else 0. Its alpha says whether it is masked."""
        values, missing = np.ma.getdata(result), np.ma.getmaskarray(result)
        if not self.has_mask:
            return values
        return np.ma.MaskedArray(
            values, missing & missing[self._sample(self.place)] if self.nodata is None else missing
        )
