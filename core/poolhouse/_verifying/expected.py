"""Read an output as people have it: printed, flattened, in floats, or with its indices."""

import math
from collections.abc import Sequence
from typing import Any, Literal, cast, get_args

import numpy as np

from .._arrays.dispatch import as_array
from .._errors import refusal
from .._layer.layer import Layer
from .._types import DTYPES, RANGES, Array, is_float, type_name
from . import digits
from .faults.port import other_sign
from .leeway import Leeway
from .outcome import Outcome, Tolerance

Printed = Literal["both", "input", "expected", "neither"]
"""This says which sides may have been rounded by a printout."""


def checked_printed(given: Any) -> Printed:
    if given is not None and not (isinstance(given, str) and given in get_args(Printed)):
        raise refusal("printed", f"one of {', '.join(get_args(Printed))}", given)
    return cast(Printed, given or "both")


def tensors_of(given: Any, gives_indices: bool) -> tuple[Array, Array | None]:
    """Return the values, and the indices if `given` is a pair of both. Two numbers in a tuple are values."""
    if isinstance(given, str | bytes):
        raise refusal("expected", "an array or a nested list of numbers", "text")
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    if is_pair:
        are_arrays = all(getattr(part, "shape", ()) for part in given)
        is_pair = (gives_indices or are_arrays) if isinstance(given, tuple) else (gives_indices and are_arrays)
    values = as_array(given[0] if is_pair else given, "expected")
    type_name(values.dtype, "expected")
    if not is_pair:
        return values, None
    indices = as_array(given[1], "expected")
    with np.errstate(invalid="ignore"):
        are_whole = indices.dtype.kind in "iuf" and (indices == indices.astype(np.int64)).all()
    if indices.size != values.size or not are_whole:
        raise refusal("expected", f"given with {values.size} whole numbers as its indices", indices)
    return values, indices.astype(np.int64).reshape(values.shape)


def is_whole(values: Array) -> bool:
    if not is_float(values.dtype.name):
        return True
    wide = values.astype(np.float64)
    return bool(((wide == np.trunc(wide)) & (np.abs(wide) < 2.0**62)).all())


def _holds(dtype: str, values: Array) -> bool:
    return bool(RANGES[dtype][0] <= values.min() and values.max() <= RANGES[dtype][1])


def _are_of_other_sign(values: Array, dtype: str) -> bool:
    """Return whether the values could be those of `dtype`, read with the other sign."""
    other = other_sign(dtype)
    return values.size > 0 and other in RANGES and _holds(other, values) and not _holds(dtype, values)


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def can_be_read_as(given: tuple[int, ...], shape: Sequence[int], in_any_order: bool = False) -> bool:
    """Return whether the given shape is this one, perhaps flattened or squeezed."""
    if len(given) == len(shape):
        return sorted(given) == sorted(shape) if in_any_order else given == tuple(shape)
    return math.prod(shape) == math.prod(given) and (len(given) == 1 or _squeezed(given) == _squeezed(shape))


class Expected:
    """The output that a port gave. Its `notes` say how it was read, where that is not as it came."""

    def __init__(
        self, values: Array, indices: Array | None, layer: Layer, x: Array, own: Outcome, printed: Printed
    ) -> None:
        arithmetic = layer.arithmetic
        self._values, self._indices = values, indices
        self._quantization = arithmetic.out_quant or arithmetic.in_quant
        self.notes: list[str] = []
        self.digits = digits.of_output(values) if printed in ("both", "expected") else None
        self.input_digits = digits.of_input(x, self.digits) if printed in ("both", "input") else None
        self.close = self.digits.close_in(values.dtype) if self.digits else Tolerance()
        """This allows for a printout's rounding, and `leeway` allows for all else."""
        self.leeway = Leeway(x, arithmetic, self.input_digits.close if self.input_digits else Tolerance())
        if values.shape != layer.output_shape and self._fits(layer.output_shape):
            note = f"expected has the shape {list(values.shape)}, and is read as {list(layer.output_shape)}."
            self.notes.append(note)
        if layer.index_steps and indices is None:
            self.notes.append("The indices were not checked, as none were given.")
        self._for_integers = self._as_stored(layer, own)
        self._for_floats = values
        """A layer is judged against one of these two, by the type of its output."""
        if not is_float(values.dtype.name):
            self._for_floats = self._for_integers if self._quantization else values.astype(np.float64)

    def _fits(self, shape: Sequence[int], in_any_order: bool = False) -> bool:
        return can_be_read_as(self._values.shape, shape, in_any_order)

    def _as_stored(self, layer: Layer, own: Outcome) -> Array:
        """Return the integers that it stands for, or its floats if it stands for none.

        Floats may be the integers themselves or their real values, and the nearer reading wins.
        """
        values, out_type = self._values, layer.arithmetic.out_type
        if not is_float(values.dtype.name):
            if _are_of_other_sign(values, out_type):
                other = other_sign(out_type)
                if values.dtype.name == other:
                    self.notes.append(f"expected is of {other}; its bytes are read as {out_type}.")
                    return values.astype(DTYPES[out_type])
                advice = f"give it that type (for a dump, with --expected-dtype {other})"
                self.notes.append(f"expected does not fit {out_type}. If it shows the bytes as {other}, {advice}.")
            return values
        if not (self._quantization or own.quantization or not own.is_float):
            return values
        readings = {"the stored integers": values.astype(np.int64)} if is_whole(values) else {}
        if self._quantization and np.isfinite(values).all():
            scale, zero_point = self._quantization
            steps = np.clip(np.rint(values.astype(np.float64) / scale), -(2.0**62), 2.0**62)
            if self.close.absolute < scale / 4 and np.allclose(values, steps * scale, 1e-6, self.close.absolute):
                readings["dequantized integers"] = steps.astype(np.int64) + zero_point

        def distance(name: str) -> float:
            theirs = Outcome(readings[name].ravel(), self._quantization).real()
            return float(np.abs(theirs - own.real().ravel()).sum()) if self._fits(own.values.shape) else 0

        nearest = min(readings, key=distance, default=None)
        if nearest and not own.is_float:
            self.notes.append(f"expected is of floats, which are read as {nearest}.")
        elif not own.is_float:
            at = int(np.argmin((values == np.trunc(values)) & (np.abs(values, dtype=float) < 2.0**62)))
            cause = f"its value number {at + 1} is {float(values.flat[at]):g}"
            self.notes.append(f"expected cannot be the stored integers, as {cause}. It is read as real values.")
        return readings[nearest] if nearest else values

    def reading(self, layer: Layer, shape: Sequence[int], in_any_order: bool = False) -> Outcome | None:
        """Return it in this shape, and as floats or integers like the layer's if it can be; None if it does not fit."""
        if not self._fits(shape, in_any_order):
            return None
        values, quantization, indices = self.whole(layer)
        return Outcome(values.reshape(shape), quantization, None if indices is None else indices.reshape(shape))

    def whole(self, layer: Layer) -> Outcome:
        """Return it as `reading` does, but in the shape that it came in."""
        values = self._for_floats if is_float(layer.arithmetic.out_type) else self._for_integers
        return Outcome(values, self._quantization, self._indices)
