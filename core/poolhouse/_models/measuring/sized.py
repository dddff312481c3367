"""A layer of a file, and the same layer in another runtime's own pooling."""

import contextlib
from typing import Any

from ..._errors import PoolError
from ..._explaining.shape import PartialShape
from ..._frameworks.framework import Runtime
from ..._layer.geometry import Windowing, spatial, windowing
from ..._layer.layer import Layer, checked, resolve
from ..._layer.params import Params
from ..._verifying.compare import shared_params

_CHANNELS = 25
"""An unknown number of channels is taken to be this, which fills vectors of 16 and of 8 and leaves one over."""
_WINDOWS = 8
"""An axis of unknown size gets about this many windows."""
_REMAINDERS = 8
_ADAPTIVE_SIDES = (8, 7, 6)
_SLIDING = ("ksize", "strides", "dilations", "padding", "explicit_paddings", "ceil_mode")


def _sides(windows: Windowing, at: int) -> list[int]:
    """Return the sizes to try for a spatial axis of unknown size.

    They leave every remainder of the stride, of which the first needs padding. The last size is a single window.
    """
    if windows.output_size:
        return [(windows.output_size[at] or 1) * side for side in _ADAPTIVE_SIDES]
    span, stride = (windows.ksize[at] - 1) * windows.dilations[at] + 1, windows.strides[at]
    return [*(span + _WINDOWS * stride + 1 + extra for extra in range(min(stride, _REMAINDERS))), span]


def _stand_ins(windows: Windowing, shape: PartialShape) -> list[list[int]]:
    """Return the shapes to try. Shares of differing cells are measured on the first."""
    choices = {"N": [1], "C": [_CHANNELS]}
    choices |= {letter: _sides(windows, at) for at, letter in enumerate(spatial(windows.data_format))}
    sizes = [[size] if size else choices[letter] for letter, size in zip(windows.data_format, shape, strict=True)]
    return [[one[min(at, len(one) - 1)] for one in sizes] for at in range(max(map(len, sizes)))]


class SizedLayer:
    """A file's layer with every size known. `layers` has one for each shape to try: several, if a size is open."""

    def __init__(self, params: Params, shape: PartialShape, dtype: str) -> None:
        windows = windowing(params, params.runtime.dialect, len(shape))
        self.params, self.shape, self.dtype = params, shape, dtype
        first, *others = _stand_ins(windows, shape)
        self._shapes, self.layers = [first], [resolve(params, first, dtype)]
        for other in others:
            with contextlib.suppress(PoolError):  # a size that the layer cannot have
                self.layers.append(resolve(params, other, dtype))
                self._shapes.append(other)
        unknown = [at for at, size in zip(windows.data_format, shape, strict=True) if not size and at != "N"]
        self._is_sized = set(unknown) <= {"C"}
        self.has_known_divisors = self._is_sized or not windows.output_size
        assumed = ", ".join(f"{letter}={self.layers[0].axes[letter].size}" for letter in unknown)
        self.notes = [f"The file leaves some sizes unknown, so the figures assume {assumed}."] if unknown else []

    def _as_global_average(self, keywords: dict[str, Any]) -> dict[str, Any]:
        own = self.layers[0]
        is_whole = self._is_sized and all(axis.is_whole for axis in own.spatial_axes)
        if own.arithmetic.op != "avg" or not (is_whole or set(own.windows.output_size) == {1}):
            raise PoolError("to", "This runtime is only a global average, and this layer is not one.")
        return keywords | dict.fromkeys(_SLIDING) | {"output_size": 1}

    def with_params(self, params: Params) -> "SizedLayer":
        return SizedLayer(params, self.shape, self.dtype)

    def resolved(self, params: Params) -> list[Layer]:
        """Return the layer that other parameters give, for each of the shapes. Refuse one of another size."""
        layers = [resolve(params, shape, self.dtype) for shape in self._shapes]
        for ours, theirs in zip(self.layers, layers, strict=True):
            if ours.output_shape != theirs.output_shape:
                sizes = f"{list(theirs.output_shape)}, and not {list(ours.output_shape)}"
                raise PoolError("ceil_mode", f"ceil_mode in {params.runtime.name} gives the output size {sizes}.")
        return layers

    def moved_to(self, runtime: Runtime) -> Params:
        """Return the parameters of another runtime's pooling, with the same windows, scales and zero points."""
        own = self.layers[0]
        keywords = shared_params(self.params, own) | runtime.params
        if runtime.dialect.name != self.params.dialect:
            keywords["count_include_pad"] = None  # its own rule: most have no such switch
        if (quantization := own.arithmetic.out_quant) and not self.params.output_range:
            keywords |= {"output_scale": quantization.scale, "output_zero_point": quantization.zero_point}
        if runtime.dialect.is_global_average:
            keywords = self._as_global_average(keywords)
        return checked(keywords)
