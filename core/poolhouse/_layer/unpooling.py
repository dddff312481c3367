"""The vocabulary of `unpool`, and what it means for values of one shape and type."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .._errors import PoolError, refusal, shown
from .._types import plain
from .arithmetic import check_numbers
from .geometry import Windowing, check_windows, spatial, windowing
from .layer import INDEX_ORDERS
from .params import LARGEST, Keywords, Lower, Params, field, validate_as
from .quantization import stored_zero
from .windows import Axis

_Shape = Annotated[
    list[Annotated[int, Field(ge=0, le=LARGEST)]], Field(min_length=1, max_length=5), BeforeValidator(plain)
]


class UnpoolParams(Params):
    """The max or min that gave the indices, and the size of its input. Null means unset."""

    op: Annotated[Literal["max", "min"], Lower] = field(
        "The layer that gave the indices. Default: max.", "max or min, as only they give indices", "max"
    )
    output_shape: _Shape | None = field(
        "The shape of the result, or its spatial sizes. Default: the least that pools to the input's shape.",
        "a list with a size for each axis of the result, or for each spatial axis",
    )


class UnpoolKeywords(Keywords, total=False):
    output_shape: Sequence[int] | None


def checked_unpooling(keywords: Mapping[str, Any]) -> UnpoolParams:
    """Check everything that can be checked without an input."""
    params = validate_as(UnpoolParams, keywords)
    check_windows(params)
    if params.nodata is not None:
        raise refusal("nodata", "unset, as a layer that skips cells gives no indices", params.nodata)
    check_numbers(params)
    return params


@dataclass(frozen=True)
class Unpooled:
    """Where the values of a max or a min go back to. They are in `output_format`, and the result in `data_format`."""

    windows: Windowing
    axes: tuple[Axis, ...]
    """For each axis of the result, its `size`, and as `outputs` the number of values along it."""
    numbered: str
    """The axes that an index counts along, from the slowest. A value keeps its place on the others."""
    zero: int
    """The stored value of a real 0, which fills the cells that no index names."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def limit(self) -> int:
        """The number of cells that an index can name."""
        return math.prod(self.shape[self.windows.data_format.index(letter)] for letter in self.numbered)


def _least_size(windows: Windowing, at: int, outputs: int) -> int | None:
    """Return the least size of a spatial axis that gives so many outputs, if any does. More cells never give fewer."""
    sizes = range(1, outputs * windows.strides[at] + windows.ksize[at] * windows.dilations[at] + 1)[:LARGEST]
    size = 1 + bisect.bisect_left(sizes, outputs, key=lambda size: windows.axis(at, size).outputs)
    return size if windows.axis(at, size).outputs == outputs else None


def _can_unpool_to(windows: Windowing, at: int, outputs: int, size: int) -> bool:
    """PyTorch and ONNX also take a size that only ceil_mode would give, as their unpooling has no such parameter."""
    if size < 1:
        return False
    axis = windows.axis(at, size)
    reached = (outputs - 1) * axis.stride + axis.span - axis.before - axis.after
    is_free = not windows.output_size and not windows.padding.startswith("SAME")
    return (axis.outputs == outputs) or (is_free and reached - axis.stride < size <= reached)


def _spatial_sizes(params: UnpoolParams, windows: Windowing, pooled: Mapping[str, int]) -> list[int]:
    given, letters, space = params.output_shape, windows.data_format, spatial(windows.data_format)
    outputs = [pooled[letter] for letter in space]
    if given is None:
        if windows.output_size:
            raise PoolError(
                "output_shape", "output_shape is required with output_size, which fits an input of any size."
            )
        least = [_least_size(windows, at, count) for at, count in enumerate(outputs)]
        if None in least:
            raise refusal("input", "of a shape that this layer can give", list(pooled.values()))
        return [size or 0 for size in least]
    sizes = dict(zip(letters if len(given) == len(letters) else space, given, strict=False))
    if len(given) != len(sizes) or len(given) < len(space):
        raise refusal("output_shape", f"a size for each axis of {letters} or of {space}", given)
    for letter, size in sizes.items():
        if letter not in space and size != pooled[letter]:
            raise refusal("output_shape", f"{pooled[letter]} on axis {letter} of {letters}, as the input is", given)
    for at, letter in enumerate(space):
        is_kept = windows.output_size and not windows.output_size[at]
        if sizes[letter] != outputs[at] if is_kept else not _can_unpool_to(windows, at, outputs[at], sizes[letter]):
            raise PoolError(
                "output_shape",
                f"output_shape must be a shape that this layer pools to the input's; in {shown(given)}, the"
                f" {sizes[letter]} cells of axis {letter} do not give {outputs[at]}.",
            )
    return [sizes[letter] for letter in space]


def unpooled(params: UnpoolParams, shape: Sequence[int], stored: str) -> Unpooled:
    """Resolve the parameters for values of this shape and type."""
    dialect = params.runtime.dialect
    windows = windowing(params, dialect, len(shape))
    if windows.channel_window > 1:
        raise refusal("ksize", "1 on the channel axis, as a channel window gives no indices", params.ksize)
    pooled, letters = dict(zip(windows.output_format, shape, strict=True)), windows.data_format
    if empty := next((letter for letter in spatial(letters) if not pooled[letter]), None):
        raise PoolError("input", f"input must have at least one cell on every spatial axis; {empty} is empty.")
    sizes = pooled | dict(zip(spatial(letters), _spatial_sizes(params, windows, pooled), strict=True))
    axes = tuple(Axis(sizes[letter], pooled[letter]) for letter in letters)
    numbered = "".join(letter for letter in INDEX_ORDERS[dialect.index_order] if letter in letters)
    return Unpooled(windows, axes, numbered, stored_zero(params, dialect, stored))
