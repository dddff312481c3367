"""The protocol that `pool`, `downsample`, `gradient` and `unpool` share, and how each runs on arrays in memory.

The service's routes and admission, the commands and the Dask path are written once, against this protocol.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from .._cached import cached_property
from .._checkpoint import checkpoint
from .._errors import refusal
from .._kernels import fingerprint
from .._layer.cost import Cost, bytes_of
from .._layer.params import Vocabulary
from .._layer.windows import Axis
from .._machine import MEMORY_BYTES
from .._types import DTYPES, Array, Tensors, spelled
from .dispatch import as_array, is_lazy, is_masked

T = TypeVar("T")
Op = TypeVar("Op", bound="Operation")
Region = tuple[slice, ...]
Inputs = Mapping[str, Any]
"""An operation's inputs by name, as NumPy or Dask arrays. `input` comes first."""


class Uncut(Axis):
    """An axis that each block takes whole. The inputs and the outputs may then all differ in its size."""

    __slots__ = ()

    @property
    def least_tile(self) -> int:
        return max(self.size, 1)

    def cropped(self, wanted: range) -> tuple[Axis, slice]:
        return self, slice(None)

    def starting_in(self, cells: slice) -> range:
        return range(self.outputs)

    def cut_as(self, chunks: Iterable[int]) -> list[range]:
        return [range(self.outputs)]


class Block(NamedTuple, Generic[Op]):
    """Some of an operation's outputs, as an operation of their own."""

    operation: Op
    reads: Region
    """Its part of each input."""
    writes: Region
    """Its part of each output."""

    def inputs(self, whole: Inputs) -> Tensors:
        """Cut its inputs out of the whole ones, and load them if they are lazy."""
        masked = ["input"] * self.operation.is_masked
        return {name: as_array(part_of(x, self.reads), name, name in masked) for name, x in whole.items()}


class Operation(ABC):
    """A computation over windows, resolved for inputs of one shape and type."""

    name: ClassVar[str]
    """The name of its function, its route, its client method and its command."""
    vocabulary: ClassVar[type[Vocabulary]]
    input_names: ClassVar[tuple[str, ...]] = ("input",)
    """The first is called `input`. Another has its shape, except along the axes that are `Uncut`."""
    optional_names: ClassVar[tuple[str, ...]] = ()
    """These inputs may be left out, and broadcast against the first."""
    takes_masks: ClassVar[bool] = False
    runs_whole: ClassVar[bool] = False
    """Whether `run` takes an input of any size without memory in proportion to it."""

    output_shape: tuple[int, ...]
    tensor_types: Mapping[str, str]
    """The type of each output, by name. The first is called `output`, and all have the same shape."""
    is_masked = False
    """Whether its input and its output are masked arrays."""

    @staticmethod
    @abstractmethod
    def resolver(keywords: dict[str, Any]) -> Callable[[Inputs], "Operation"]:
        """Check the keywords now, and return a function that gives the operation once the inputs are there."""

    @property
    @abstractmethod
    def axes(self) -> Sequence[Axis]:
        """The windows along each axis of the input."""

    @property
    def order(self) -> Sequence[int]:
        """The axis of the input that each axis of the output runs along."""
        return range(len(self.output_shape))

    @property
    def may_end_in_channels(self) -> bool:
        """Whether the last axis of the input can be the channels of a pixel."""
        return True

    @property
    @abstractmethod
    def cost(self) -> Cost: ...

    @property
    @abstractmethod
    def tile_cells(self) -> int:
        """How many cells of the input to give `run` at once, when the work is done in blocks."""

    @abstractmethod
    def _cropped(self, axes: Sequence[Axis], reads: Region) -> Self:
        """Return the same operation with these windows, which lie in this region of the input."""

    @abstractmethod
    def run(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        """Fill the outputs, which have the machine's byte order and positive strides, and overlap no input."""

    def new_output(self, name: str, x: Array) -> Array:
        """Return an array for `run` to fill from the input `x`."""
        return np.zeros(self.output_shape, DTYPES[self.tensor_types[name]])

    def block(self, outputs: Sequence[range]) -> Block[Self]:
        """Return the block of these outputs, which are given for each axis of the input."""
        axes, reads = zip(*(axis.cropped(some) for axis, some in zip(self.axes, outputs, strict=True)), strict=True)
        writes = tuple(slice(outputs[at].start, outputs[at].stop) for at in self.order)
        return Block(self._cropped(axes, reads), reads, writes)

    def block_in(self, tile: Region) -> Block[Self] | None:
        """Return the block whose windows start in this region of the input, if any do."""
        outputs = [axis.starting_in(cells) for axis, cells in zip(self.axes, tile, strict=True)]
        return self.block(outputs) if all(outputs) else None

    def tiles(self, x: Any, most_cells: int) -> Iterator[Region]:
        """Cut the input between windows, first along the axes whose cells lie furthest apart in memory."""
        lengths = [max(size, 1) for size in x.shape]
        for at in range(x.ndim) if is_lazy(x) else sorted(range(x.ndim), key=lambda at: -abs(x.strides[at])):
            fitting, least = lengths[at] * most_cells // math.prod(lengths), self.axes[at].least_tile
            if fitting < lengths[at]:
                lengths[at] = min(max(fitting // least, 1) * least, lengths[at])
        return parts_of(x.shape, lengths)

    def run_tile(self, tile: Region, inputs: Inputs, outputs: Tensors, threads: int | None) -> int:
        """Fill the outputs whose windows start in this region of the input, and return how many there are."""
        if not (block := self.block_in(tile)):
            return 0
        block.operation.run(block.inputs(inputs), {name: out[block.writes] for name, out in outputs.items()}, threads)
        return math.prod(block.operation.output_shape)

    def run_in_blocks(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> Iterator[int]:
        """Do as `run` does, with little memory, and yield each block's number of outputs once it is done."""
        for tile in self.tiles(inputs["input"], self.tile_cells):
            yield self.run_tile(tile, inputs, outputs, threads)

    def fill(self, inputs: Inputs, outputs: Tensors, threads: int | None) -> None:
        """Do as `run` does, in blocks if the input is lazy or too large for it."""
        x = inputs["input"]
        if not is_lazy(x) and (self.runs_whole or x.size <= self.tile_cells):
            return self.run(inputs, outputs, threads)
        for _ in self.run_in_blocks(inputs, outputs, threads):
            checkpoint()

    @cached_property
    def _output_bytes(self) -> int:
        return bytes_of(self.output_shape, self.tensor_types)

    def check_memory(self) -> None:
        if self._output_bytes > MEMORY_BYTES:
            raise self.cost.too_many_bytes(MEMORY_BYTES)

    def _check_out(self, out: Any) -> None:
        if not isinstance(out, np.ndarray):
            raise refusal("out", "a NumPy array", type(out).__name__)
        if out.shape != self.output_shape or spelled(out.dtype) != self.tensor_types["output"]:
            wanted = f"{self.tensor_types['output']} of shape {list(self.output_shape)}"
            raise refusal("out", wanted, f"{out.dtype.name} of shape {list(out.shape)}")
        if not out.flags.writeable:
            raise refusal("out", "writable", "a read-only array")

    def _can_fill(self, out: Array, inputs: Iterable[Any]) -> bool:
        is_plain = out.dtype.isnative and min(out.strides) >= 0 and not (self.is_masked or is_masked(out))
        return is_plain and not any(not is_lazy(x) and np.may_share_memory(x, out) for x in inputs)

    def compute(self, inputs: Inputs, out: Array | None = None, threads: int | None = None) -> Tensors:
        """Return the outputs as NumPy arrays. `out` receives the first, through a copy if `run` cannot fill it."""
        x = inputs["input"]
        if out is not None:
            self._check_out(out)
        outputs = {"output": out} if out is not None and self._can_fill(out, inputs.values()) else {}
        if len(outputs) < len(self.tensor_types):
            self.check_memory()
            like = np.broadcast_to(0, x.shape) if is_lazy(x) else x
            outputs |= {name: self.new_output(name, like) for name in self.tensor_types if name not in outputs}
        self.fill(inputs, outputs, threads)
        if out is not None and out is not outputs["output"]:
            out[...] = outputs["output"]
            outputs["output"] = out
        return outputs

    def apply(self, inputs: Inputs, out: Array | None = None, threads: int | None = None) -> Any:
        """Return what a public function does: the output, or a tuple of them. They are lazy if the input is."""
        if out is None and is_lazy(inputs["input"]):
            outputs = self._lazy_outputs(inputs, threads)
        else:
            outputs = self.compute(inputs, out, threads)
        return tuple(outputs.values()) if len(outputs) > 1 else outputs["output"]

    def _lazy_outputs(self, inputs: Inputs, threads: int | None) -> dict[str, Any]:
        from .dask import lazy_outputs  # noqa: PLC0415 - Dask is optional

        return lazy_outputs(self, inputs, threads)


def empty_like(x: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """Return a new array whose axes lie in memory in the same order as those of `x`."""
    return np.empty_like(x, dtype, "K" if all(x.strides) else "C", False, shape)


def part_of(x: Any, region: Region) -> Any:
    """Cut a region out of an array that broadcasts against it."""
    sides = zip(region[len(region) - x.ndim :], x.shape, strict=True)
    return x[(*(slice(None) if size == 1 else cells for cells, size in sides), ...)]


def parts_of(shape: Sequence[int], lengths: Sequence[int]) -> Iterator[Region]:
    """Cut a shape into regions, in row-major order. The last on each axis may be short."""
    sides = zip(shape, lengths, strict=True)
    return itertools.product(
        *([slice(at, min(at + step, size)) for at in range(0, size, step)] for size, step in sides)
    )


def cached_by_keywords(make: Callable[[Any], T]) -> Callable[[Any], T]:
    """Give a function of keywords a bounded cache, because checking them takes longer than a small input does."""
    known: dict[Any, T] = {}

    @functools.wraps(make)
    def cached(keywords: Any) -> T:
        key = fingerprint(keywords)
        made = known.get(key)
        if made is None:
            made = make(keywords)
            if key is not None:
                if len(known) >= 256:
                    known.clear()
                known[key] = made
        return made

    return cached
