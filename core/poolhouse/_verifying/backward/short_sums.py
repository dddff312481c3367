"""The gradients that kernels really give when they keep 16-bit floats in 16 bits.

Over many windows such a sum strays far from the true one, and a bound that covered every order would cover a gradient
of zeros too. So the usual kernels are run here, step by step: windows in row-major order, or in its reverse.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..._cached import cached_property
from ..._checkpoint import checkpoint
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._layer.windows import Axis, ceil_div
from ..._types import DTYPES, Array
from ..faults.backward import shape_of
from ..faults.windows import MOST_TAPS
from ..leeway import pooled


def _of_sums(layer: Layer) -> Layer:
    """Return the layer that takes the plain sum or average of each window, with this one's divisors."""
    own = layer.arithmetic
    return replace(layer, arithmetic=replace(own, op="avg" if own.divides else "sum", kind=Kind.SUM, power=None))


def divisors_of(layer: Layer) -> Array:
    """Return each window's divisor, in a shape that broadcasts to the output's."""
    alike = {letter: Axis(1, 1) for letter in "NC" if layer.axes[letter].ksize == 1}
    plane = _of_sums(replace(layer, axes={**layer.axes, **alike}))
    ones = np.ones(shape_of(plane))
    return np.asarray(np.rint(pooled(plane, ones, np.asarray, False) / pooled(plane, ones, np.asarray)))


def _candidates(axis: Axis) -> int:
    """Return a bound on the number of windows that span one cell."""
    return min(axis.outputs, axis.outputs // axis.size + 2 if axis.adaptive else ceil_div(axis.span, axis.stride))


def _holders(axis: Axis, cells: Array) -> tuple[Array, Array]:
    """Return a row for each cell with some windows in their order, and a row with whether each holds the cell."""
    cells, steps = cells[:, None], np.arange(_candidates(axis))
    if axis.adaptive:
        windows = cells * axis.parts // axis.whole + steps
        holds = windows * axis.whole < (cells + 1) * axis.parts
    else:
        windows = np.maximum((cells + axis.before - axis.span) // axis.stride + 1, 0) + steps
        offsets = cells + axis.before - windows * axis.stride
        holds = (offsets >= 0) & (offsets % axis.dilation == 0)
    return np.minimum(windows, axis.outputs - 1), holds & (windows < axis.outputs)


class ShortSums:
    """The usual 16-bit kernels of one sum, average or lp. `x` and `given` are in float64."""

    def __init__(self, layer: Layer, dtype: str, x: Array, given: Array) -> None:
        self._layer, self._dtype, self._x, self._given = layer, DTYPES[dtype], x, given
        self.cells_at_once = max(MOST_TAPS // math.prod(map(_candidates, layer.axes.values())), 1)

    def _rounded(self, reals: Array | float) -> Array:
        return np.asarray(reals).astype(self._dtype).astype(np.float64)

    def _raised(self, bases: Array, exponent: float) -> Array:
        return self._rounded(bases ** self._rounded(exponent))

    def _weights(self) -> Iterator[Array]:
        """Yield what each window hands out before it divides. For lp, that is the chain rule with each step rounded."""
        if not (power := self._layer.arithmetic.power):
            yield self._given
            return
        rounded, bases = self._rounded, np.abs(self._x) if power.magnitude else self._x
        cubes = [rounded(rounded(bases * bases) * bases)] if power.p == 3 else []  # a cube may be two products
        for powers in (self._raised(bases, power.p), *cubes):
            sums = rounded(rounded(pooled(_of_sums(self._layer), powers, np.asarray)) * power.gain)
            slopes = rounded(self._raised(sums, 1 / power.p - 1) / power.p)
            yield np.where(sums == 0, 0, rounded(rounded(self._given * slopes) * power.gain))

    @cached_property
    def _terms(self) -> list[Array]:
        """Each window's term, for each way to divide: by the rounded divisor, by a reciprocal, or by the divisor."""
        divisors, found = divisors_of(self._layer), list[Array]()
        short = np.where(np.isinf(self._rounded(divisors)), divisors, self._rounded(divisors))
        for weights in self._weights():
            for reals in (weights / short, weights * self._rounded(1 / divisors), weights / divisors):
                terms = reals.astype(self._dtype).ravel()
                found += [terms] * (not any(np.array_equal(terms, one, equal_nan=True) for one in found))
        return found

    def _slopes(self, cells: Array) -> Array | float:
        if not (power := self._layer.arithmetic.power):
            return 1
        values = self._x[np.unravel_index(cells, self._x.shape)]
        slopes = self._rounded(power.p * self._raised(np.abs(values) if power.magnitude else values, power.p - 1))
        return slopes * np.sign(values) if power.magnitude else slopes

    def kernels(self, cells: Array) -> Iterator[Callable[[Array], Array]]:
        """Yield a function for each kernel, which gives its results for those of these flat cells that a mask picks."""
        layer, count = self._layer, len(cells)
        places = dict(zip(layer.windows.data_format, np.unravel_index(cells, self._x.shape), strict=True))
        windows, holds = np.zeros((count, 1), np.intp), np.ones((count, 1), bool)
        for letter in layer.windows.output_format:
            along, holds_along = _holders(layer.axes[letter], places[letter])
            windows = (windows[:, :, None] * layer.axes[letter].outputs + along[:, None]).reshape(count, -1)
            holds = (holds[:, :, None] & holds_along[:, None]).reshape(count, -1)

        def kernel(terms: Array, step: int) -> Callable[[Array], Array]:
            def results(picked: Array) -> Array:
                checkpoint()
                rows = np.where(holds[picked], terms[windows[picked]], self._dtype.type(0))[:, ::step]
                totals = np.add.accumulate(rows, 1, self._dtype)[:, -1]  # unlike `sum`, it rounds at each step
                return self._rounded(totals.astype(np.float64) * self._slopes(cells[picked]))

            return results

        return (kernel(terms, step) for step in (1, -1) for terms in self._terms)
