"""Parameters, a dialect and an input's shape resolve to a Layer. Nothing after it knows a dialect's name."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._cached import cached_property
from .._frameworks.dialect import Dialect
from .arithmetic import Arithmetic, Kind, arithmetic, check_numbers
from .cost import Cost, bytes_of
from .geometry import Windowing, check_windows, checked_axis, spatial, windowing
from .params import Params, validate_as
from .scratch import gathering_bytes, pooling_bytes, summing_bytes
from .windows import Axis

INDEX_ORDERS = {"channels_last": "DHWC", "per_plane": "DHW", "channels_first": "NCDHW"}
_LONGEST_FLOAT32_SUM = 256
_UNIT_AXES = dict.fromkeys("NCDHW", Axis(1, 1))


@dataclass
class Layer:
    """Layers are values, and never changed: equal ones, such as the inner blocks of a large layer, are planned once.

    Every new shape makes one, so it is not `frozen`, which is slow, and works out at once what every call needs.
    """

    windows: Windowing
    arithmetic: Arithmetic
    axes: Mapping[str, Axis]
    """There is an axis for each of N, C, D, H and W. One that the input lacks has one cell."""
    index_steps: Mapping[str, int] | None
    """What one step along each input axis adds to an index. It is None without return_indices."""
    long_sums: bool
    """A fast float sum adds columns, then their totals. If either is long, float32 would lose digits."""
    is_global: bool = False
    """A sum has one window for each plane, and so an order of its own. A block of a larger layer never counts."""

    def __post_init__(self) -> None:
        self.tensor_types = {"output": self.arithmetic.out_type}
        """The type of each tensor that the layer gives, by name. Each has the output's shape."""
        if self.index_steps:
            self.tensor_types["indices"] = "int64"
        self.output_shape = tuple([self.axes[letter].outputs for letter in self.windows.output_format])

    def __hash__(self) -> int:
        """Hash only a few fields, as this runs for every new shape."""
        return hash((self.arithmetic.op, self.axes["D"], self.axes["H"], self.axes["W"]))

    @cached_property
    def spatial_axes(self) -> list[Axis]:
        return [self.axes[letter] for letter in spatial(self.windows.data_format)]

    @property
    def scratch_bytes(self) -> int:
        """The memory that wide windows add to each thread's buffers, which otherwise fit a cache."""
        if self.arithmetic.gathers:
            numbers, taps = self.arithmetic, math.prod(axis.most_taps for axis in self.axes.values())
            is_finished_apart = numbers.in_quant or numbers.in_type != numbers.out_type  # from values and a mask
            return gathering_bytes(numbers.op, taps) + (9 * math.prod(self.output_shape) if is_finished_apart else 0)
        shared = summing_bytes(math.prod(axis.size for axis in self.axes.values())) if self.is_global else 0
        return pooling_bytes(self.axes["W"], self.axes["C"].size) + shared

    @cached_property
    def taps(self) -> int:
        """The layer's work, as its outputs times the cells of a window, padding included."""
        return math.prod(axis.outputs * axis.ksize for axis in self.axes.values())

    @cached_property
    def cost(self) -> Cost:
        sizing, working = "input", "ksize"
        if self.windows.output_size:
            sizing = working = "output_size"
        elif any(axis.outputs > axis.size for axis in self.spatial_axes):
            sizing = working = "explicit_paddings"
        output_bytes = bytes_of(self.output_shape, self.tensor_types)
        return Cost(math.prod(self.output_shape), output_bytes, self.taps, self.scratch_bytes, sizing, working)


def checked(keywords: Mapping[str, Any]) -> Params:
    """Check everything that can be checked without an input."""
    params = validate_as(Params, keywords)
    check_windows(params)
    check_numbers(params)
    return params


def index_steps_of(index_order: str, axes: Mapping[str, Axis]) -> dict[str, int]:
    order = INDEX_ORDERS[index_order]
    steps = {letter: math.prod(axes[later].size for later in order[at + 1 :]) for at, letter in enumerate(order)}
    return {letter: steps.get(letter, 0) for letter in axes}


class _Rank:
    """The work that inputs with this many axes share.

    A new shape often differs from an earlier one in only one size.
    """

    def __init__(self, params: Params, dialect: Dialect, rank: int) -> None:
        self.windows = windows = windowing(params, dialect, rank)
        self.arithmetic = functools.lru_cache(64)(functools.partial(arithmetic, params, dialect, windows))
        axis, letters = functools.partial(checked_axis, params, dialect, windows), windows.data_format
        self.axes = [
            (letter, letters.index(letter), functools.lru_cache(64)(functools.partial(axis, letter)))
            for letter in "NC" + spatial(letters)
            if letter in letters
        ]
        """Each entry is a letter, its place in a shape, and a function from a size to its Axis.

        They are checked in this order.
        """


def _with_kept_sizes(params: Params, windows: Windowing, shape: Sequence[int]) -> Params:
    """Put the input's own sizes in place of None in output_size. An empty axis is left to be refused."""
    sizes = [shape[windows.data_format.index(letter)] for letter in spatial(windows.data_format)]
    outputs = [wanted or size or 1 for wanted, size in zip(windows.output_size, sizes, strict=True)]
    return params.model_copy(update={"output_size": outputs})


class Resolver:
    """Resolves one set of parameters for inputs of any shape.

    What does not depend on their sizes is worked out once.
    """

    def __init__(self, params: Params) -> None:
        self._params, self._dialect = params, params.runtime.dialect
        self._gives_indices = params.return_indices
        self._ranks: dict[int, _Rank] = {}

    def __call__(self, shape: Sequence[int], in_type: str) -> Layer:
        rank = self._ranks.get(len(shape))
        if rank is None:
            rank = self._ranks[len(shape)] = _Rank(self._params, self._dialect, len(shape))
        if 0 in rank.windows.output_size:
            return resolve(_with_kept_sizes(self._params, rank.windows, shape), shape, in_type)
        axes = _UNIT_AXES.copy()
        for letter, at, axis_of in rank.axes:
            axes[letter] = axis_of(shape[at])
        index_steps = index_steps_of(self._dialect.index_order, axes) if self._gives_indices else None
        is_whole = self._dialect.fusion is not None and all(axes[letter].is_whole for letter in "DHW")
        numbers = rank.arithmetic(in_type, axes["C"].size, is_whole)
        long_sums = numbers.kind is Kind.SUM and (
            axes["D"].most_taps * axes["H"].most_taps > _LONGEST_FLOAT32_SUM
            or axes["W"].most_taps > _LONGEST_FLOAT32_SUM
        )
        is_global = numbers.kind is Kind.SUM and axes["W"].outputs == axes["H"].outputs == axes["D"].outputs == 1
        return Layer(rank.windows, numbers, axes, index_steps, long_sums, is_global)


def resolve(params: Params, shape: Sequence[int], in_type: str) -> Layer:
    return Resolver(params)(shape, in_type)
