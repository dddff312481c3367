"""Make a few directed cases for a layer, with its answers and the faults that they are shown to expose."""

import math
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import DTypeLike

from ..._errors import PoolError, refusal
from ..._explaining.shape import PartialShape, checked_shape
from ..._layer.layer import checked, resolve
from ..._layer.params import Keywords, Params
from ..._layer.scope import framework_type
from ..._types import DTYPES, plain
from ..answers import VectorsAnswer
from ..backward.bench import bench_bytes, gradient_of
from ..compare import shared_params
from ..faults.windows import MOST_TAPS, search_bytes, window_taps
from ..outcome import run
from .backward import BackwardPlanes, backward_vectors, cases_at_once
from .coverage import blind_spots, coverage
from .planes import Planes


def _integer(name: str, given: Any, lowest: int, highest: int) -> int:
    value = plain(given)
    if type(value) is not int or not lowest <= value <= highest:
        raise refusal(name, f"an integer from {lowest} to {highest}", given)
    return value


class Vectors:
    """The cases of one layer. Their number and size are known before any is made."""

    MOST_CASES = 4096
    MOST_CELLS = 1 << 24
    """All the inputs together may have this many cells, and so may all the outputs."""
    MOST_WORK = 1 << 30
    """All the cases together may have this many taps."""

    def __init__(self, params: Params, shape: Any, dtype: Any, count: Any, seed: Any, backward: Any = None) -> None:
        if not isinstance(plain(backward), bool | None):
            raise refusal("backward", "true or false", backward)
        sizes = [size for size in checked_shape(shape) if size]
        if len(sizes) != len(shape):
            raise refusal("input", "of a shape whose sizes are all known, and at least 1", shape)
        self._params, self._shape = params, sizes
        self._gradient = gradient_of(params, sizes, dtype) if backward else None
        layer = self._gradient.layer if self._gradient else resolve(params, sizes, framework_type(params, dtype))
        self.layer = layer
        cells = max(math.prod(sizes), math.prod(layer.output_shape))
        if cells > self.MOST_CELLS:
            name = "input" if math.prod(sizes) == cells else layer.cost.sizing_parameter
            detail = f"{name} asks too much: a case has {cells} cells, and the limit is {self.MOST_CELLS}."
            raise PoolError(name, f"{detail} Give a smaller batch, or fewer channels.")
        if window_taps(layer) > MOST_TAPS:
            raise layer.cost._replace(taps=window_taps(layer)).too_many_taps(MOST_TAPS)
        if layer.taps > self.MOST_WORK:
            raise layer.cost.too_many_taps(self.MOST_WORK)
        most = min(self.MOST_CASES, self.MOST_CELLS // cells, self.MOST_WORK // layer.taps)
        most = most if count is None else min(most, _integer("count", count, 1, 2**31))
        planes = BackwardPlanes if backward else Planes
        self._planes = planes(layer, most, _integer("seed", seed, 0, 2**32 - 1), params.runtime.dialect.may_flush)
        self.cases = self._planes.cases

    @property
    def tensor_bytes(self) -> int:
        """The size of the answer's tensors."""
        inputs = math.prod(self._shape) * DTYPES[self.layer.arithmetic.in_type].itemsize
        return self.cases * (inputs * (2 if self._gradient else 1) + self.layer.cost.output_bytes)

    @property
    def working_bytes(self) -> int:
        """The memory for the tensors, for their copies as faults are run, and for the windows that those gather."""
        inputs, outputs = self.cases * math.prod(self._shape), self.cases * math.prod(self.layer.output_shape)
        bench = bench_bytes(self.layer, min(cases_at_once(self.layer), self.cases)) if self._gradient else 0
        return 8 * 6 * (inputs + outputs) + search_bytes(outputs, self.cases * self.layer.taps) + bench

    @np.errstate(all="ignore")
    def answer(self) -> VectorsAnswer:
        if self._gradient and isinstance(self._planes, BackwardPlanes):
            return backward_vectors(self._params, self._gradient, self._planes)
        layer, inputs = self.layer, self._planes.inputs()
        outputs = np.empty((self.cases, *layer.output_shape), DTYPES[layer.arithmetic.out_type])
        indices = np.empty(outputs.shape if layer.index_steps else 0, np.int64)
        for at, x in enumerate(inputs):
            outputs[at], _, found = run(layer, x)
            if found is not None:
                indices[at] = found
        catches, misses = coverage(shared_params(self._params, layer), layer, inputs, self._planes.is_cut_short)
        notes = self._planes.notes() + blind_spots(layer)
        tensors = {"inputs": inputs, "outputs": outputs} | ({"indices": indices} if layer.index_steps else {})
        return cast(VectorsAnswer, {**tensors, "catches": catches, "misses": misses, "notes": notes})


def vectors(
    shape: PartialShape,
    dtype: DTypeLike = "float32",
    *,
    count: int | None = None,
    seed: int = 0,
    backward: bool = False,
    **params: Unpack[Keywords],
) -> VectorsAnswer:
    """Return test vectors for the layer that `pool` would run on this shape and type.

    The answer has `inputs` and `outputs` (and `indices`), each with one more leading axis, for the cases. `catches`
    lists the causes of `compare` that they were shown to expose, `misses` gives the reason for each other one, and
    `notes` says what they cover. `count` caps the cases. The same arguments give the same bytes on every machine.

    With `backward`, the cases are for a kernel that computes `gradient`. It is given `inputs` and `output_gradients`,
    and must give `outputs`.
    """
    return Vectors(checked(params), shape, dtype, count, seed, backward).answer()
