"""What a quantized average gives for each sum that a window can have."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arrays.execute import execute
from .._frameworks.dialect import UNSCALED, Roundings
from .._frameworks.rounding import Rounding, Scaled
from .._layer.arithmetic import ACTIVATIONS, Arithmetic, Kind
from .._layer.layer import checked, resolve
from .._types import DTYPES, RANGES, Array
from .pieces import PIECE, pieces

EPSILON = 2.0**-24
"""The relative error of one rounding to float32."""
MOST_SUMS = 1 << 22
"""At most so many sums are tried for one layer."""
_OTHER_ROUNDINGS = 16
"""An average of floats rounds fewer times than this, apart from in its additions."""


def levels_of(dtype: str) -> tuple[int, int]:
    """Return the lowest and highest value to try. A type too wide to be tried one by one gets the range of int16."""
    lowest, highest = RANGES[dtype if DTYPES[dtype].itemsize <= 2 else "int16"]
    return int(lowest), int(highest)


def is_narrow_average(arithmetic: Arithmetic) -> bool:
    """Return whether it is a quantized average, from and to integers of 8 or 16 bits."""
    are_narrow = {arithmetic.in_type, arithmetic.out_type} <= {"int8", "uint8", "int16", "uint16"}
    return arithmetic.op == "avg" and are_narrow and bool(arithmetic.in_quant and arithmetic.out_quant)


def quotients(arithmetic: Arithmetic, rounding: Rounding | None, sums: Array, divisor: int) -> Array:
    """Divide sums of (stored - zero point) as the kernels do, which pool each as a window of one wide cell."""
    in_quant = arithmetic.in_quant and arithmetic.in_quant._replace(zero_point=0)
    roundings = Roundings(rounding) if rounding else None
    average = replace(arithmetic, op="avg", kind=Kind.SUM, divides=True, fixed_divisor=divisor)
    one_cell = replace(average, in_type=sums.dtype.name, in_quant=in_quant, roundings=roundings)
    layer = resolve(checked({"op": "avg", "ksize": 1, "data_format": "WC"}), (1, len(sums)), "int32")
    return execute(replace(layer, arithmetic=one_cell), sums[None], threads=1)["output"].ravel()


class Sums(NamedTuple):
    """All the sums that a window can have, given its divisor and how many of its cells lie on the input."""

    arithmetic: Arithmetic
    cells: int
    divisor: int

    @property
    def _reach(self) -> tuple[int, int]:
        """How far a cell can be below its zero point, and above it."""
        (lowest, highest), zero = levels_of(self.arithmetic.in_type), (self.arithmetic.in_quant or UNSCALED).zero_point
        return zero - lowest, highest - zero

    @property
    def number(self) -> int:
        return self.cells * sum(self._reach) + 1

    def halves(self) -> Array:
        """Return the sums of stored values, whole or not, at which the real result is halfway between two steps."""
        source, result = self.arithmetic.in_quant or UNSCALED, self.arithmetic.out_quant or UNSCALED
        lowest, highest = levels_of(self.arithmetic.in_type)
        steps = np.arange(*levels_of(self.arithmetic.out_type)) + 0.5 - result.zero_point
        sums: Array = steps * (result.scale * self.divisor) / source.scale + self.cells * source.zero_point
        return sums[(self.cells * lowest - 1 <= sums) & (sums <= self.cells * highest + 1)]

    @property
    def are_clear_of_halves(self) -> bool:
        """Whether float32 rounds each sum to the nearest step, in whatever order it adds the dequantized cells."""
        source, result = self.arithmetic.in_quant or UNSCALED, self.arithmetic.out_quant or UNSCALED
        are_normal = all(1e-20 < side.scale < 1e20 for side in (source, result))
        if not (is_narrow_average(self.arithmetic) and are_normal and self.cells <= 2**20):
            return False
        halves = self.halves() - self.cells * source.zero_point
        largest_part = np.minimum(np.abs(halves) + 1 + self.cells * min(self._reach), self.cells * max(self._reach))
        # A zero point may be added before the result is rounded.
        whole_range = RANGES[self.arithmetic.out_type][1] * 2 * result.scale * self.divisor / source.scale
        errors = 1.1 * EPSILON * ((self.cells + _OTHER_ROUNDINGS) * largest_part + whole_range)
        return bool((np.abs(halves - np.rint(halves)) > errors).all())

    @property
    def are_exact_in_floats(self) -> bool:
        """Whether float32 holds every partial sum of the dequantized cells, as it does at a scale of 0.5."""
        digits = (self.arithmetic.in_quant or UNSCALED).scale.as_integer_ratio()[0]
        return self.cells <= 1 or digits * self.cells * max(self._reach) <= 2**24

    def results(self, rounding: Rounding | None, sums: Array) -> Array:
        """Return the result for each sum of (stored - zero point)."""
        clamped = replace(self.arithmetic, activation=ACTIVATIONS["NONE"], clamp=self.arithmetic.stored_bounds())
        return quotients(clamped, rounding, sums, self.divisor)


@functools.lru_cache(256)
def round_alike(sums: Sums, one: Rounding | None, other: Rounding | None) -> bool:
    """Return whether two roundings give the same result for every sum. None stands for an average of floats."""
    if None in (one, other) and not sums.are_clear_of_halves:
        return False
    source, result = sums.arithmetic.in_quant or UNSCALED, sums.arithmetic.out_quant or UNSCALED
    nearest = Scaled(above=source.scale, below=result.scale, post=result.zero_point)
    one, other = one or nearest, other or nearest
    if one == other:
        return True
    if one != one.without_sides() or other != other.without_sides():  # a window of one cell cannot stand in for it
        return False
    least = sums.cells * (levels_of(sums.arithmetic.in_type)[0] - source.zero_point)
    for piece in pieces(sums.number, PIECE // 2):
        some = np.arange(least + piece.start, least + piece.stop, dtype=np.int32)
        if not np.array_equal(sums.results(one, some), sums.results(other, some)):
            return False
    return True
