"""Whether an unpool puts each value back where its max found it."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from ..._frameworks.findings import FoundLayer, Handle, Unmodelled
from ..._frameworks.flow import CONVERTS, Role, Sizes, origin
from ..._frameworks.scattering import LONGEST_WAY, NOT_AN_UNPOOL, FoundUnpool, Reshaped, before_reshapes, is_open
from ..._layer.geometry import spatial
from ..._layer.layer import checked
from ..._types import FRAMEWORK_TYPES
from ..._verifying.answers import Cause
from ..answers import LayerDescription
from ..measuring.sized import SizedLayer
from .tracing import Indices, Steps, row_major

_LONGEST_NAME = 200
_WINDOW = (
    *("op", "dialect", "data_format", "ksize", "strides", "dilations"),
    *("padding", "explicit_paddings", "ceil_mode", "output_size"),
)
_EXTERNAL = (
    "the offsets that are added to its indices are external data that was not read; give the model by its path, with"
    " that data in a regular file beside it, or export it with external_data=False"
)
_OPEN = "the file does not show that its output has the open sizes of the max's input"
_UNORDERED = "its windows overlap, and its scatter does not say which of two values for one cell it keeps"
_OVERLAPS = "Its windows overlap. Of two values for one cell, a runtime keeps the last, if it runs on one thread."
_AS_SCATTER = "The file has it as a scatter into zeros, with the nodes that number and reshape its cells."


def by(sizes: Sizes | list[int]) -> str:
    return "x".join("?" if size is None or is_open(size) else str(size) for size in sizes)


def _closed(sizes: list[int]) -> Sizes:
    return [None if is_open(size) else size for size in sizes]


def _long(sizes: list[int]) -> list[int]:
    return [size for size in sizes if size != 1]


def _differ(one: list[int], other: list[int]) -> bool:
    """Return whether two shapes are known to differ in more than their axes of one cell."""
    if len(one) != len(other) or len(_long(one)) == len(_long(other)):
        one, other = _long(one), _long(other)
    pairs = zip(_closed(one), _closed(other), strict=False)
    return len(one) != len(other) or any(ours and theirs and ours != theirs for ours, theirs in pairs)


class Unpool:
    """An unpool with its max. `handle` has the values and the result, outside any reshapes that belong to it.

    The node that places the values is the handle's one `known` node.
    """

    def __init__(self, found: FoundUnpool, indices: Indices, pool: FoundLayer, pool_name: str, position: int) -> None:
        self.found, self.max, self.pool, self.index_tensors = found, indices.max, pool, indices.tensors
        self.max_name, self.position = pool_name[:_LONGEST_NAME], position
        """The number of the model's pooling layers that come before it."""
        self._space = spatial(pool.params["data_format"])
        self._leading = len(self.max.sizes) - len(self._space)
        self._layers = SizedLayer(checked(pool.params), pool.shape or [], str(pool.dtype)).layers
        self.faults: list[Cause] = [{"cause": "type", "detail": found.refusal}] if found.refusal else []
        self.doubt = ""
        """Why it may have a fault, although none shows."""
        self.notes = [*found.notes, *[_AS_SCATTER] * found.is_scatter]

        output, self.output_shape = self._output(found.shape or self._implied_shape())
        flow = found.handle.graph
        self.handle = Handle(
            flow, self._values(indices), output, known=[*filter(None, [flow.maker(found.handle.output)])]
        )
        self.sizes = self._by_letter(self._with_batch(self.output_shape))
        """Those of its output, by the letters of the max's input."""
        self._judge(self._in_whole_output(indices))
        self._weigh_overlaps()

    @property
    def keeps_size(self) -> bool:
        """Whether its output has the shape of the max's input."""
        return self.sizes == self.max.sizes

    @property
    def operator_count(self) -> int:
        """The number of its own node, the reshapes of its values and its result, and the nodes on its indices' way."""
        ends = (self.found.handle.input, self.handle.input), (self.handle.output, self.found.handle.output)
        reshapes = sum(before_reshapes(self.found.integers, last).index(first) for last, first in ends)
        return len(self.index_tensors) + reshapes

    @property
    def has_unknown_size(self) -> bool:
        """Whether it differs from the max's input in a size that is open in either."""
        pairs = ((size, self.max.sizes[letter]) for letter, size in self.sizes.items())
        return any(one != other and (is_open(one) or is_open(other)) for one, other in pairs)

    @property
    def sides(self) -> Sizes:
        return _closed([self.sizes[letter] for letter in self._space])

    @property
    def max_sides(self) -> Sizes:
        return _closed([self.max.sizes[letter] for letter in self._space])

    @property
    def pooled_sides(self) -> Sizes:
        return _closed(self.max.pooled[self._leading :])

    def _least_sides(self) -> Iterator[tuple[list[int], list[int]]]:
        """Yield the sizes that its own window gives, with those of the max's input, for each input that is tried."""
        if (window := self.found.window) is None or len(window.ksize) != len(self._space):
            raise Unmodelled("Its window has another number of axes than that of its max.")
        for axes in (layer.spatial_axes for layer in self._layers):
            yield [window.size(at, axis.outputs) for at, axis in enumerate(axes)], [axis.size for axis in axes]

    def _implied_shape(self) -> list[int]:
        """Return the shape of an unpool that states none. An open size stays the input's, with a fault if it is not."""
        tried, shape = list(self._least_sides()), list(self.max.sizes.values())
        for at, least in enumerate(tried[0][0], self._leading):
            shape[at] = shape[at] if is_open(shape[at]) else least
        if None in self.max_sides and (wrong := next((pair for pair in tried if pair[0] != pair[1]), None)):
            detail = f"It has no output_shape, so it gives {by(wrong[0])} where the max's input is {by(wrong[1])}."
            self.faults.append({"cause": "output size", "detail": detail})
        return shape

    def _output(self, shape: list[int]) -> tuple[Hashable, list[int]]:
        """Return its result and that one's shape, after the reshapes that give it the axes of the max's input."""
        flow, leading = self.found.handle.graph, self._leading
        way = [(tensor := self.found.handle.output, shape)]
        while len(shape) != len(self.max.sizes) or (self.found.is_scatter and len(way) == 1):
            readers = [node for node in flow.readers(tensor) if not node or node.role is not Role.MEASURES]
            if len(readers) != 1 or not (node := readers[0]) or not node.results or len(way) >= LONGEST_WAY:
                break
            making = self.found.integers.making(node.results[0])
            if not isinstance(making, Reshaped) or making.source != tensor:
                break
            way.append((tensor := node.results[0], shape := making.shape(shape)))
        if len(self._with_batch(shape)) <= leading or min(shape) < 1:
            raise self._unlike_axes(shape)
        return way[-1]

    def _with_batch(self, shape: list[int]) -> list[int]:
        """Give a result the batch axis that an exporter adds around a max whose input has none."""
        own = self.max.sizes
        lacks_batch = own.get("N") == 1 and len(shape) == len(own) - 1 and shape[0] == own["C"]
        return [1, *shape] if lacks_batch else shape

    def _unlike_axes(self, shape: list[int]) -> Unmodelled:
        return Unmodelled(
            f"Its result is {by(shape)}, whose axes are not those of the max's input, {by([*self.max.sizes.values()])}."
            " Reshape the result to those axes first, so that it can be judged."
        )

    def _values(self, indices: Indices) -> Any:
        """Return its values, before any reshapes that lay them out as the indices are."""
        integers, given = self.found.integers, self.found.handle.input
        shape = integers.sizes(given)
        if self.found.is_scatter and (shape is None or _differ(shape, indices.shape)):
            raise Unmodelled(NOT_AN_UNPOOL)
        if shape and _differ(shape, indices.shape):
            detail = f"Its values are {by(shape)}, and the indices of its max {by(indices.shape)}."
            self.faults.append({"cause": "input size", "detail": detail})
        way = before_reshapes(integers, given)
        alike = [one for one in way if len(integers.sizes(one) or ()) == len(self.max.sizes)]
        fitting = (one for one in [*alike, *way] if not _differ(integers.sizes(one) or [], self.max.pooled))
        return next(fitting, given)

    def _by_letter(self, shape: list[int]) -> dict[str, int]:
        """Name the axes of its output. An exporter gives a 1-D layer an axis of one cell, not always in one place."""
        leading, sides = shape[: self._leading], shape[self._leading :]
        own, long = [self.max.sizes[letter] for letter in self._space], _long(sides)
        if len(long) == len(_long(own)):
            sides = [1 if size == 1 else long.pop(0) for size in own]
        pairs = zip(_closed(leading), _closed(self.max.pooled), strict=False)
        if len(sides) != len(own) or any(ours and theirs and ours != theirs for ours, theirs in pairs):
            raise self._unlike_axes(shape)
        return dict(zip(self.max.sizes, leading + sides, strict=True))

    def _in_whole_output(self, indices: Indices) -> Indices:
        """Return the indices as they would be if they counted the cells of the whole output."""
        shape, kept = self.found.shape or [], self.found.kept_axes
        if shape[:kept] != indices.shape[:kept]:
            raise Unmodelled(NOT_AN_UNPOOL)
        for axis in (at for at in range(kept) if shape[at] != 1):
            indices = replace(indices, steps=indices.along(axis, math.prod(shape[axis + 1 :])))
        return indices

    def _agree(self, steps: Steps, others: Steps, letters: str = "NCDHW") -> bool:
        return all(steps[one] == others[one] for one, size in self.max.sizes.items() if size != 1 and one in letters)

    def _numbering_fault(self, indices: Indices) -> Cause:
        own, steps = self.max.sizes, indices.steps
        if self.pool.is_column_major and not self._agree(steps, row_major(own), self._space):
            detail = "Its max numbers the cells by columns (storage_order=1), and it reads them by rows."
        elif not indices.start and self._agree(steps, row_major(own, self._space)):
            detail = (
                "Its indices count the cells of one plane, and it reads them as cells of the whole"
                " output. So every channel is scattered into the first plane."
            )
        elif self._agree(steps, row_major(own), self._space) and not indices.start:
            detail = "Its indices do not start each plane where it reads them to, so values land in other planes."
        else:
            detail = "Its indices are not numbered as it reads them, so values land in other cells."
        return {"cause": "indices", "detail": detail}

    def _judge(self, indices: Indices) -> None:
        own, wanted = self.max.sizes, row_major(self.sizes)
        if self.has_unknown_size:
            self.doubt = _OPEN
            return
        letters = self._space if indices.has_unread_offsets else "NCDHW"
        self.doubt = _EXTERNAL if indices.has_unread_offsets else ""
        is_placed = self._agree(indices.steps, wanted, letters) and not indices.start
        reached = zip(self._layers[0].spatial_axes, self.sides, strict=True)
        is_within = all(side is None or side >= min(axis.end, axis.size) for axis, side in reached)
        if not self.keeps_size:
            sizes = f"Its output is {by(self.sides)}, and the input of its max {by(self.max_sides)}"
            if is_placed and is_within:
                self.notes.append(f"{sizes}.")
            else:
                remedy = "Give it the size of that input." if self.found.shape else "It lacks an output_shape."
                detail = f"{sizes}, so values land in other cells or outside it. {remedy}"
                self.faults.append({"cause": "output size", "detail": detail})
        # Indices that would suit an output of the right size are no further fault.
        suits_planes = any(self._agree(indices.steps, steps, "NC") for steps in (wanted, row_major(own)))
        suits_input = self._agree(indices.steps, row_major(own), self._space) and (
            suits_planes or indices.has_unread_offsets
        )
        if not is_placed and (indices.start or not suits_input):
            self.faults.append(self._numbering_fault(indices))
        if self.found.window and self.found.shape:
            self._check_least_size()

    def _check_least_size(self) -> None:
        for least, tried in self._least_sides():
            sides = [side or size for side, size in zip(self.sides, tried, strict=True)]
            is_larger = any(one > other for one, other in zip(least, sides, strict=True))
            if math.prod(least) > math.prod(sides) or (is_larger and None in self.sides):
                detail = (
                    f"Its kernel_shape, strides and pads give {by(least)} for an output_shape of {by(sides)}, and"
                    " its runtime refuses to run it if that is more cells."
                )
                self.faults.append({"cause": "window", "detail": detail})
                return

    def _weigh_overlaps(self) -> None:
        """Two windows may give the same index. That is no matter if the values are still the max's own."""
        axes = [axis for layer in self._layers for axis in layer.spatial_axes if axis.outputs > 1]
        overlaps = any(axis.size % axis.outputs if axis.adaptive else axis.span > axis.stride for axis in axes)
        flow = self.handle.graph
        if not overlaps or origin(flow, self.handle.input, CONVERTS) == self.pool.handle.output:
            return
        if self.found.keeps_last:
            self.notes.append(_OVERLAPS)
        else:
            self.doubt = self.doubt or _UNORDERED

    def params(self, sides: Sizes) -> dict[str, Any]:
        """Return the parameters of `unpool` for an output of these spatial sizes. They lack it if one is open."""
        params = {name: value for name, value in self.pool.params.items() if name in _WINDOW}
        return params if None in sides else params | {"output_shape": sides}

    def described(self, name: str, operator: str, place: list[str]) -> LayerDescription:
        flow = self.handle.graph
        values, result = flow.tensor(self.handle.input), flow.tensor(self.handle.output)
        if (dtype := values.dtype or result.dtype) is None or dtype not in FRAMEWORK_TYPES:
            raise Unmodelled(f"The type of its values is {f'{dtype}, which no runtime pools' if dtype else 'unknown'}.")
        outputs = (axis.outputs for axis in self._layers[0].spatial_axes)
        pooled = [side and size for side, size in zip(self.max_sides, outputs, strict=True)]
        leading = _closed(self.max.pooled[: self._leading])
        notes = [*place, f"It takes the indices of {self.max_name!r}.", *self.notes]
        notes += ["Its output_shape is open, so params lack it."] * (None in self.sides)
        return {
            "name": name,
            "operator": operator,
            "operation": "unpool",
            "input": {"name": values.name, "shape": leading + pooled, "dtype": dtype},
            "output": {"name": result.name, "shape": _closed([*self.sizes.values()]), "dtype": dtype},
            "params": self.params(self.sides),
            "notes": notes,
        }


def only_unpools_read(pool: FoundLayer, unpools: list[Unpool]) -> bool:
    """Return whether nothing but these unpools reads the indices of a max, so that any numbering would serve."""
    tensors = {pool.handle.indices, *(tensor for one in unpools for tensor in one.index_tensors)}
    ends = tensors | {one.found.handle.output for one in unpools}
    readers = (node for tensor in tensors for node in pool.handle.graph.readers(tensor))
    return all(node and (node.role is Role.MEASURES or ends & {*node.results[:1]}) for node in readers)
