"""One answer to a layer, and how far it is from another."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, assert_never

import numpy as np

from .._arrays.execute import execute
from .._checkpoint import checkpoint
from .._explaining.pieces import pieces
from .._frameworks.dialect import Quantization
from .._layer.arithmetic import Arithmetic, Kind
from .._layer.layer import Layer
from .._types import Array, is_float

RELATIVE = {"float64": 1e-12, "float32": 1e-5}
"""The relative tolerance for each type of accumulator. 16-bit floats are added in float32."""
_LP_RELATIVE = {"float16": 2**-10, "bfloat16": 2**-7}
"""An lp of 16-bit floats may be one step off, as its formulas round in different places."""


class Outcome(NamedTuple):
    values: Array
    quantization: Quantization | None
    indices: Array | None = None

    @property
    def is_float(self) -> bool:
        return self.values.dtype.kind not in "iu"

    def real(self) -> Array:
        if self.is_float or not self.quantization:
            return self.values.astype(np.float64)
        return (self.values.astype(np.float64) - self.quantization.zero_point) * self.quantization.scale


def _pieces(*outcomes: Outcome) -> Iterator[list[Outcome]]:
    """Cut outcomes of one shape into flat pieces, in row-major order. Empty ones give one empty piece."""
    flat = [(one.values.reshape(-1), one.quantization) for one in outcomes]
    for piece in pieces(outcomes[0].values.size or 1):
        yield [Outcome(values[piece], quantization) for values, quantization in flat]


def same_indices(ours: Outcome, theirs: Outcome) -> bool:
    return ours.indices is None or theirs.indices is None or np.array_equal(ours.indices, theirs.indices)


def run(layer: Layer, x: Array) -> Outcome:
    """Run a layer. Wide windows get one thread, so that their scratch does not grow with the machine."""
    checkpoint()
    tensors = execute(layer, x, threads=1 if layer.scratch_bytes else None)
    return Outcome(tensors["output"], layer.arithmetic.out_quant, tensors.get("indices"))


def is_exact(arithmetic: Arithmetic) -> bool:
    match arithmetic.kind:
        case Kind.EXTREME:
            return True
        case Kind.SUM:
            return arithmetic.row_major and not arithmetic.power and not arithmetic.in_quant
    assert_never(arithmetic.kind)


class Tolerance(NamedTuple):
    """How closely floats must agree. Integers must be equal."""

    relative: float = 0.0
    absolute: float = 0.0

    @classmethod
    def of(cls, layer: Layer, x: Array) -> "Tolerance":
        """Return the tolerance between runtimes. An output from elsewhere is held to its `Leeway` instead."""
        arithmetic = layer.arithmetic
        if is_exact(arithmetic):
            return cls()
        types = [one for one in (arithmetic.pooled_type, arithmetic.out_type) if is_float(one)]
        relative = max((RELATIVE | (_LP_RELATIVE if arithmetic.power else {})).get(one, 1e-5) for one in types)
        sizes = np.abs(Outcome(x, arithmetic.in_quant).real())
        taps = 1 if arithmetic.op == "avg" else math.prod(axis.most_taps for axis in layer.spatial_axes)
        largest = float(sizes.max(initial=0, where=np.isfinite(sizes)))
        return cls(relative, min(relative, 1e-6) * largest * math.sqrt(taps))

    def _numbers(self, ours: Outcome, theirs: Outcome) -> tuple[Array, Array]:
        """Return the numbers to compare. Integers are compared as stored, unless the other side is of floats."""
        if ours.is_float or theirs.is_float:
            return ours.real(), theirs.real()
        return ours.values.astype(np.int64), theirs.values.astype(np.int64)

    def _differs(self, ours: Outcome, theirs: Outcome) -> Array:
        if not (ours.is_float or theirs.is_float):
            return np.asarray(ours.values != theirs.values)
        relative = self.relative if ours.is_float == theirs.is_float else max(self.relative, 1e-6)
        with np.errstate(all="ignore"):
            return ~np.isclose(*self._numbers(ours, theirs), relative, self.absolute, equal_nan=True)

    def differs(self, ours: Outcome, theirs: Outcome) -> Array:
        """Return whether each cell differs, for two outcomes of one shape."""
        return np.concatenate([self._differs(*pair) for pair in _pieces(ours, theirs)]).reshape(ours.values.shape)

    def gap(self, ours: Outcome, theirs: Outcome) -> dict[str, Any]:
        """Return how many cells differ, by how much, and where first. All three are None if the shapes differ."""
        if ours.values.shape != theirs.values.shape:
            return {"differences": None, "max_difference": None, "first_difference": None}
        marks, sizes = [], []
        for pair in _pieces(ours, theirs):
            marks.append(self._differs(*pair))
            with np.errstate(all="ignore"):
                a, b = self._numbers(*pair)
                sizes.append((np.maximum(a, b) - np.minimum(a, b)).max(initial=0, where=marks[-1]))
        differs, largest = np.concatenate(marks), np.max(sizes).item()
        first = [int(at) for at in np.unravel_index(differs.argmax(), ours.values.shape)] if differs.any() else None
        return {"differences": int(differs.sum()), "max_difference": largest, "first_difference": first}

    def gaps(self, ours: Outcome, theirs: Outcome) -> list[Any] | None:
        """Return each cell's difference in row-major order, or None for a cell that `gap` does not count."""
        if ours.values.shape != theirs.values.shape:
            return None
        gaps: list[Any] = []
        for pair in _pieces(ours, theirs):
            cells = zip(*(side.tolist() for side in (*self._numbers(*pair), self._differs(*pair))), strict=True)
            gaps += [abs(a - b) if differs else None for a, b, differs in cells]
        return gaps

    def agree(self, ours: Outcome, theirs: Outcome) -> bool:
        checkpoint()
        is_alike = (ours.is_float, ours.values.shape) == (theirs.is_float, theirs.values.shape)
        return is_alike and not any(self._differs(*pair).any() for pair in _pieces(ours, theirs))
