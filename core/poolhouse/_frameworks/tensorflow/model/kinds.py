"""What Keras's own layers and operations do to shapes and values. Each class has the options that decide it.

A Sequential model states only its input's shape, and a nested model may leave sizes open that its caller knows, so
shapes must be worked out. A method may raise ValueError or IndexError if the options do not suit the shape.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field

from ...._types import Array
from ...flow import UNBOUNDED, Bounds, Padding, Role, Sizes
from .schema import LARGEST_SIZE, MOST_AXES, Call, Checked, Count, Name, Shape, numbers

_Integer = Annotated[int, Field(ge=-LARGEST_SIZE, le=LARGEST_SIZE)]
_Integers = Annotated[list[_Integer], Field(max_length=MOST_AXES)]
_Positive = Annotated[int, Field(ge=1, le=LARGEST_SIZE)]
_Steps = _Positive | Annotated[list[_Positive], Field(max_length=MOST_AXES)]
_Pairs = _Integer | _Integers | Annotated[list[_Integers], Field(max_length=MOST_AXES)]


def _each(given: int | list[int], count: int) -> list[int]:
    values = given if isinstance(given, list) else [given]
    return values * count if len(values) == 1 else values


def _pairs(given: _Pairs, count: int) -> list[tuple[int, int]]:
    """Return the cells before and after each of `count` axes, as NumPy's `pad` reads them."""
    return [(int(before), int(after)) for before, after in np.broadcast_to(given, (count, 2))]


def _product(sizes: Sizes) -> int | None:
    return None if None in sizes else math.prod(one or 0 for one in sizes)


class Kind(Checked):
    """A layer of which nothing is known but its role."""

    keeps_mask: ClassVar[bool] = True

    def makes_mask(self) -> bool:
        return False

    def role(self, usual: Role, call: Call) -> Role:
        """Return the role of one call, which options and constants may make another than the `usual` one."""
        return usual

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        """Return the shape of the first result, given those of the operands."""
        return None

    def padding(self, rank: int, call: Call) -> Padding | None:
        return None

    def permutation(self, rank: int) -> list[int] | None:
        return None

    def bounds(self, call: Call) -> Bounds:
        return UNBOUNDED

    def factors(self, call: Call) -> Array | None:
        return None


class Input(Kind):
    batch_shape: Shape | None = None


class Identity(Kind):
    """It changes nothing once the model is trained, so it has no node."""


class KeepsShape(Kind):
    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return shapes[0]


class Masking(KeepsShape):
    def makes_mask(self) -> bool:
        return True


class Cast(KeepsShape):
    dtype: Name


class Broadcasts(Kind):
    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        if len(set(map(len, shapes))) > 1:  # layers and operations align such shapes differently
            return None
        known = [[size for size in sizes if size != 1] for sizes in zip(*shapes, strict=True)]
        return [next(filter(None, sizes), None) if sizes else 1 for sizes in known]


class Product(Broadcasts):
    def factors(self, call: Call) -> Array | None:
        return call.constant if len(call.tensors) == 1 else None


class Quotient(Broadcasts):
    def factors(self, call: Call) -> Array | None:
        if call.constant is None or call.starts_with_constant:
            return None
        with np.errstate(all="ignore"):
            return np.asarray(1 / call.constant)


class Rescaling(KeepsShape):
    scale: Annotated[Any, AfterValidator(numbers)]

    def factors(self, call: Call) -> Array | None:
        scale: Array | None = self.scale
        return scale


class Maximum(Broadcasts):
    def role(self, usual: Role, call: Call) -> Role:
        return usual if self.bounds(call) == UNBOUNDED else Role.CLAMPS

    def bounds(self, call: Call) -> Bounds:
        if call.constant is None or call.constant.size != 1 or len(call.tensors) != 1:
            return UNBOUNDED
        return self._from(call.constant.item())

    def _from(self, limit: float) -> Bounds:
        return limit, math.inf


class Minimum(Maximum):
    def _from(self, limit: float) -> Bounds:
        return -math.inf, limit


class Clip(KeepsShape):
    x_min: Any = None
    x_max: Any = None

    def role(self, usual: Role, call: Call) -> Role:
        return Role.OTHER if self.bounds(call) == UNBOUNDED else usual

    def bounds(self, call: Call) -> Bounds:
        limits = [far if one is None else one for one, far in zip((self.x_min, self.x_max), UNBOUNDED, strict=True)]
        values = numbers(limits) if all(isinstance(one, int | float) for one in limits) else None
        return UNBOUNDED if values is None else (float(values[0]), float(values[1]))


class ReLU(KeepsShape):
    max_value: float | None = None
    negative_slope: float = 0
    threshold: float = 0

    def role(self, usual: Role, call: Call) -> Role:
        return Role.OTHER if self.negative_slope or self.threshold else usual

    def bounds(self, call: Call) -> Bounds:
        highest = math.inf if self.max_value is None else self.max_value
        return UNBOUNDED if self.negative_slope or self.threshold else (0.0, highest)


class Activation(KeepsShape):
    """A function that takes no options, with the range of its results."""

    range: Bounds = UNBOUNDED

    def bounds(self, call: Call) -> Bounds:
        return self.range


class Dense(Kind):
    units: Count

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return [*shapes[0][:-1], self.units]


class Embedding(Kind):
    output_dim: Count
    mask_zero: bool | int = False

    def makes_mask(self) -> bool:
        return bool(self.mask_zero)

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return [*shapes[0], self.output_dim]


class Recurrent(Kind):
    units: Count | None = None
    return_sequences: bool | int = False

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return [*shapes[0][: 2 if self.return_sequences else 1], self.units] if self.units else None


class _Direction(Checked):
    config: Recurrent


class Bidirectional(Kind):
    layer: _Direction
    backward_layer: _Direction | None = None
    merge_mode: Name | None = "concat"

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        forward, backward = (one.config.shape(shapes) for one in (self.layer, self.backward_layer or self.layer))
        if not forward or not backward or self.merge_mode != "concat":
            return forward
        return Concatenate(axis=-1).shape([forward, backward])


class Concatenate(Kind):
    axis: _Integer | None = -1

    def role(self, usual: Role, call: Call) -> Role:
        return Role.ALTERS if call.has_constants else usual

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        if self.axis is None:
            return None
        columns = list(zip(*shapes, strict=True))
        result: Sizes = [next(filter(None, sizes), None) for sizes in columns]
        result[self.axis] = None if None in columns[self.axis] else sum(columns[self.axis])
        return result


class Index(Kind):
    def role(self, usual: Role, call: Call) -> Role:
        return Role.STRIDES if call.has_steps else usual


class _Rearranges(Kind):
    keeps_mask = False


class Flatten(_Rearranges):
    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return [shapes[0][0], _product(shapes[0][1:])]


class Reshape(_Rearranges):
    target_shape: Annotated[list[_Integer | None], Field(max_length=MOST_AXES)]

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        cells, stated = _product(shapes[0][1:]), _product([one for one in self.target_shape if one != -1])
        rest = cells // stated if cells and stated else None
        return [shapes[0][0], *(rest if one == -1 else one for one in self.target_shape)]


class RepeatVector(_Rearranges):
    n: Count

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return [shapes[0][0], self.n, *shapes[0][1:]]


class _Permutes(_Rearranges):
    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return [shapes[0][axis] for axis in self.permutation(len(shapes[0])) or ()]


class Permute(_Permutes):
    dims: _Integers

    def permutation(self, rank: int) -> list[int] | None:
        return [0, *self.dims]


class Transpose(_Permutes):
    axes: _Integers | None = None

    def permutation(self, rank: int) -> list[int] | None:
        return list(range(rank))[::-1] if self.axes is None else [range(rank)[axis] for axis in self.axes]


class Swapaxes(_Permutes):
    axis1: _Integer
    axis2: _Integer

    def permutation(self, rank: int) -> list[int] | None:
        order = list(range(rank))
        order[self.axis1], order[self.axis2] = order[self.axis2], order[self.axis1]
        return order


class Moveaxis(_Permutes):
    source: _Integer | _Integers
    destination: _Integer | _Integers

    def permutation(self, rank: int) -> list[int] | None:
        sources, places = ([range(rank)[one] for one in _each(axes, 1)] for axes in (self.source, self.destination))
        order = [axis for axis in range(rank) if axis not in sources]
        for place, axis in sorted(zip(places, sources, strict=True)):
            order.insert(place, axis)
        return order


def _grown(shape: Sizes, cells: list[tuple[int, int]], sign: int = 1) -> Sizes:
    return [size and size + sign * sum(pair) for size, pair in zip(shape, cells, strict=True)]


class Pad(_Rearranges):
    pad_width: _Pairs
    mode: Name = "constant"

    def role(self, usual: Role, call: Call) -> Role:
        value = self._value(call)
        return usual if value == 0 or isinstance(value, str) else Role.ALTERS

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        return _grown(shapes[0], _pairs(self.pad_width, len(shapes[0])))

    def padding(self, rank: int, call: Call) -> Padding | None:
        return None if (value := self._value(call)) is None else Padding(_pairs(self.pad_width, rank), value)

    def _value(self, call: Call) -> float | str | None:
        if self.mode != "constant":
            return self.mode if self.mode in ("reflect", "symmetric", "edge", "wrap") else None
        if not call.has_constants:
            return 0.0 if len(call.tensors) == 1 else None
        return float(call.constant.item()) if call.constant is not None and call.constant.size == 1 else None


class _Spatial(_Rearranges):
    """A layer that gives each spatial axis a new size."""

    data_format: Literal["channels_last", "channels_first"] | None = None

    @property
    def _space(self) -> slice:
        return slice(2, None) if self.data_format == "channels_first" else slice(1, -1)

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        raise NotImplementedError

    def _channels(self, channels: int | None) -> int | None:
        return channels

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        result, axis = list(shapes[0]), 1 if self.data_format == "channels_first" else -1
        result[axis] = self._channels(result[axis])
        result[self._space] = self._sides(result[self._space])
        return result


class ZeroPadding(_Spatial):
    cells: _Pairs = Field(alias="padding")

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return _grown(sides, _pairs(self.cells, len(sides)))

    def padding(self, rank: int, call: Call) -> Padding | None:
        cells = [(0, 0)] * rank
        cells[self._space] = _pairs(self.cells, rank - 2)
        return Padding(cells, 0.0)


class Cropping(_Spatial):
    cropping: _Pairs

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return _grown(sides, _pairs(self.cropping, len(sides)), -1)


class UpSampling(_Spatial):
    size: _Steps
    interpolation: Name = "nearest"

    def role(self, usual: Role, call: Call) -> Role:
        return usual if self.interpolation == "nearest" else Role.OTHER

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return [side and side * factor for side, factor in zip(sides, _each(self.size, len(sides)), strict=True)]


class Resizing(_Spatial):
    height: Count
    width: Count

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return [*sides[:-2], self.height, self.width]


class _Slides(_Spatial):
    mode: Name = Field("valid", alias="padding")

    def _outputs(self, sides: Sizes, spans: list[int], strides: int | list[int]) -> Sizes:
        steps = zip(sides, spans, _each(strides, len(sides)), strict=True)
        is_valid = self.mode.lower() == "valid"
        return [side and (side - (span if is_valid else 1)) // stride + 1 for side, span, stride in steps]


class Convolution(_Slides):
    filters: Count | None = None
    depth_multiplier: Count = 1
    kernel_size: _Steps
    strides: _Steps = 1
    dilation_rate: _Steps = 1

    def _spans(self, rank: int) -> list[int]:
        taps = zip(_each(self.kernel_size, rank), _each(self.dilation_rate, rank), strict=True)
        return [(size - 1) * dilation + 1 for size, dilation in taps]

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return self._outputs(sides, self._spans(len(sides)), self.strides)

    def _channels(self, channels: int | None) -> int | None:
        return self.filters or (channels and channels * self.depth_multiplier)


class TransposedConvolution(Convolution):
    output_padding: _Integer | _Integers | None = None

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        rank, is_valid = len(sides), self.mode.lower() == "valid"
        extras = [None] * rank if self.output_padding is None else _each(self.output_padding, rank)
        for side, span, stride, extra in zip(sides, self._spans(rank), _each(self.strides, rank), extras, strict=True):
            if extra is None:
                last = max(span, stride) if is_valid else stride
            else:
                last = (span if is_valid else span % 2) + extra
            yield side and (side - 1) * stride + last


class Pooling(_Spatial):
    """Options that are not known here are kept in `model_extra`, as they may change the answer."""

    model_config = ConfigDict(extra="allow")


class SlidingPooling(Pooling, _Slides):
    pool_size: _Steps
    strides: _Steps | None = None

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return self._outputs(sides, _each(self.pool_size, len(sides)), self.strides or self.pool_size)

    def same_pads(self, shape: Sizes) -> set[int]:
        """Return how many cells SAME padding may need in all on some axis. It is negative where cells are left over."""
        if self.mode.lower() != "same":
            return set()
        sides = shape[self._space]
        sizes, strides = _each(self.pool_size, len(sides)), _each(self.strides or self.pool_size, len(sides))
        return {
            size - 1 - (length - 1) % stride
            for side, size, stride in zip(sides, sizes, strides, strict=False)
            for length in ([side] if side else [1, 2, stride])  # these give the most, its neighbour and the least
        }


class AdaptivePooling(Pooling):
    output_size: _Steps

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return _each(self.output_size, len(sides))


class GlobalPooling(Pooling):
    keepdims: bool | int = False

    def _sides(self, sides: Sizes) -> Iterable[int | None]:
        return [1] * len(sides) if self.keepdims else []


class Reduction(_Rearranges):
    axis: _Integer | _Integers | None = None
    keepdims: bool | int = False
    initial: Any = None

    def axes(self, rank: int) -> list[int]:
        return list(range(rank)) if self.axis is None else _each(self.axis, 1)

    def shape(self, shapes: list[Sizes]) -> Sizes | None:
        rank = len(shapes[0])
        axes = {range(rank)[axis] for axis in self.axes(rank)}
        return [1 if axis in axes else size for axis, size in enumerate(shapes[0]) if self.keepdims or axis not in axes]


POOLS = Pooling, Reduction
"""The kinds that may be a pooling layer."""
