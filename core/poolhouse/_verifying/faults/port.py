"""A port of a layer with its faults, and the bench that runs it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..._arrays.execute import Pooling
from ..._errors import PoolError
from ..._frameworks.dialect import NanRule
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer, checked, resolve
from ..._layer.windows import Axis
from ..._types import DTYPES, Array, is_float, type_of
from ..leeway import Leeway, finished
from ..outcome import Outcome, run
from .handing import Narrowing, Overwrite, Scale, Slope, Stale, Start, Ties
from .indices import Numbering
from .integers import Accumulator, Divider, as_the_dialect_divides, in_passes, is_of_integers, unclamped
from .placing import Placing
from .reads import MisreadWindows, Reads
from .reducer import Reducer, can_reduce
from .windows import TAP_AXES, WindowArrays, in_pieces

_SMALL_INPUT = 1 << 21
"""Up to this many cells, a whole layer runs in about the time that it takes to plan a few of its outputs."""

_T = TypeVar("_T")


class Latest(Generic[_T]):
    """A cache of one value. Unlike `lru_cache` on a method it makes no cycle, so its arrays go with its owner."""

    def __init__(self) -> None:
        self._held: tuple[Any, _T] | None = None

    def of(self, make: Callable[..., _T], *arguments: Any) -> _T:
        if self._held is None or self._held[0] != arguments:
            self._held = None  # make room first
            self._held = arguments, make(*arguments)
        return self._held[1]


class Port(NamedTuple):
    """How a port departs from the layer. With every default it is right."""

    change: tuple[tuple[str, Any], ...] = ()
    """The parameters that it has in place of the layer's."""
    misreads: bool = False
    """The input's bytes are taken to be in the layout of `change`, and so are the output's."""
    axes: tuple[tuple[str, Axis], ...] = ()
    """Its windows, where no parameters would give them. A negative `before` skips cells."""
    empty_windows: tuple[tuple[str, tuple[int, int]], ...] = ()
    """Its extra outputs at the start and the end of each axis. They read no input, so they may have any value."""
    fill: int | None = None
    """The stored value that its padding holds."""
    fills_overhang: bool = False
    other_sign: bool = False
    moves_zero_point: bool = False
    """Beside `other_sign`, this says that the zero points' bits are read with the other sign too."""
    wraps: bool = False
    accumulator: Accumulator | None = None
    divider: Divider | None = None
    passes: str = ""
    """The axes that are averaged one after the other."""
    reads: Reads | None = None
    reducer: Reducer | None = None
    placing: Placing | None = None

    # Only a backward kernel departs in the rest.
    ties: Ties | None = None
    nan: NanRule | None = None
    ignores_nan: bool = False
    start: Start | None = None
    slope: Slope | None = None
    narrowing: Narrowing | None = None
    overwrite: Overwrite | None = None
    scale: Scale | None = None
    stale: Stale | None = None

    @property
    def before_arithmetic(self) -> "Port":
        if not (self.divider or self.accumulator or self.reducer or self.placing):
            return self
        return self._replace(accumulator=None, divider=None, passes="", reducer=None, placing=None)

    @property
    def taps(self) -> int:
        """How many cells a window reads, if those are not the layer's own; and otherwise 0."""
        return len(self.reads.taps) if self.reads else 0

    def joined(self, other: "Port") -> "Port | None":
        """Return a port with the faults of both, or None if the two depart in the same respect."""
        ours, theirs = ({name for name, _ in one.change} for one in (self, other))
        departures = {name: value for name, value in other._asdict().items() if value != Port._field_defaults[name]}
        if ours & theirs or any(getattr(self, name) for name in departures.keys() - {"change"}):
            return None
        departures["change"] = self.change + other.change
        return self._replace(**departures)


class Slip(NamedTuple):
    """One named mistake, with the port that has it."""

    cause: str
    detail: str
    port: Port


def other_sign(dtype: str) -> str:
    return dtype.removeprefix("u") if dtype.startswith("u") else f"u{dtype}"


def filled(layer: Layer, x: Array, fill: int, with_overhang: bool) -> tuple[Layer, Array]:
    """Return the layer and its input as they are once the padding has become part of that input."""
    axes, ends = dict(layer.axes), []
    for letter in layer.windows.data_format:
        axis = axes[letter]
        after = max(axis.after, axis.end - axis.size) if with_overhang else axis.after
        axes[letter] = axis._replace(size=axis.before + axis.size + after, before=0, after=0)
        ends.append((axis.before, after))
    return replace(layer, axes=axes), np.pad(x, ends, constant_values=fill)


class Bench:
    """A bench runs ports of one layer on one input. It keeps only its latest arrays, so group similar ports."""

    def __init__(self, params: Mapping[str, Any], x: Array) -> None:
        self._params, self._x = params, x
        self._layers: dict[Any, Layer | None] = {}
        self._input, self._output = Latest[tuple[Layer, Array]](), Latest[Array]()
        self._gathered: tuple[Port, Array, WindowArrays] | None = None

    def layer(self, port: Port) -> Layer:
        """Return the layer of a port that is known to be possible."""
        layer = self.possible_layer(port)
        assert layer
        return layer

    def possible_layer(self, port: Port) -> Layer | None:
        """Return the layer with the port's parameters and windows, or None if there is no such layer."""
        key = port.change, port.misreads, port.axes, port.moves_zero_point
        if key not in self._layers:
            self._layers[key] = self._resolve(*key)
        return self._layers[key]

    def _resolve(self, change: Any, misreads: bool, axes: Any, moves_zero_point: bool) -> Layer | None:
        if axes:
            plain = self.possible_layer(Port(change, misreads, moves_zero_point=moves_zero_point))
            return plain and replace(plain, axes={**plain.axes, **dict(axes)})
        params, shape, dtype = {**self._params, **dict(change)}, self._x.shape, type_of(self._x)
        if misreads:
            shape = tuple(shape[self._params["data_format"].index(letter)] for letter in params["data_format"])
        if moves_zero_point:
            dtype, names = other_sign(dtype), {"input_zero_point", "output_zero_point"} & params.keys()
            params |= {name: np.array(params[name] or 0).astype(dtype).item() for name in names}
        try:
            return resolve(checked(params), shape, dtype)
        except PoolError:
            return None

    def prepared(self, port: Port) -> tuple[Layer, Array]:
        return self._input.of(self._prepare, port.before_arithmetic._replace(reads=None))

    def _prepare(self, port: Port) -> tuple[Layer, Array]:
        """Return a layer that the kernels take, and its input."""
        layer = self.layer(port)
        letters = layer.windows.data_format
        x = self._x.reshape([layer.axes[letter].size for letter in letters])
        if port.other_sign:
            in_type = other_sign(type_of(x))
            x, layer = x.astype(in_type), replace(layer, arithmetic=replace(layer.arithmetic, in_type=in_type))
        if any(axis.before < 0 for axis in layer.axes.values()):
            block = Pooling(layer).block([range(layer.axes[letter].outputs) for letter in letters])
            layer, x = block.operation.layer, x[block.reads]
        if port.fill is not None and layer.arithmetic.kind is Kind.EXTREME:
            layer, x = filled(layer, x, port.fill, port.fills_overhang)
        return (replace(layer, arithmetic=unclamped(layer.arithmetic)) if port.wraps else layer), x

    def _by_kernels(self, port: Port, cells: Array | None) -> Array:
        layer, x = self.prepared(port)
        if cells is None or len(cells) > 64 or x.size <= _SMALL_INPUT:
            whole = self._output.of(lambda _: run(layer, x).values.ravel(), port)
            return whole if cells is None else whole[cells]
        places = np.transpose(np.unravel_index(cells, layer.output_shape)).tolist()
        return np.concatenate([Pooling(layer).one_output(x, place)["output"].ravel() for place in places])

    def windows(self, port: Port, cells: Array) -> WindowArrays:
        port = port.before_arithmetic
        if not (self._gathered and self._gathered[0] == port and self._gathered[1] is cells):
            self._gathered = None
            layer, x = self.prepared(port)
            windows = MisreadWindows(layer, x, cells, port.reads) if port.reads else WindowArrays(layer, x, cells)
            self._gathered = port, cells, windows
        return self._gathered[2]

    def gathers(self, port: Port) -> bool:
        """Return whether NumPy computes the port, a piece of the output at a time, in place of the kernels."""
        fills_a_sum = port.fill is not None and self.layer(port).arithmetic.kind is Kind.SUM
        return bool(port.divider or port.accumulator or port.reducer or fills_a_sum)

    def can_run(self, port: Port) -> bool:
        layer = self.possible_layer(port)
        if layer is None or (port.placing and self.gathers(port)):
            return False
        return can_reduce(layer) if port.reducer else is_of_integers(layer) or not self.gathers(port)

    def _by_numpy(self, port: Port, cells: Array) -> Array:
        windows = self.windows(port, cells)
        if port.reducer and is_float(windows.layer.arithmetic.out_type):
            return finished(windows.layer.arithmetic, port.reducer.reals(windows))
        layer, totals = windows.layer, port.accumulator.totals(windows) if port.accumulator else windows.totals
        if port.fill is not None and layer.arithmetic.kind is Kind.SUM:
            totals = totals + (port.fill - windows.units.in_zero) * windows.on_padding.sum(TAP_AXES)
        if port.reducer:
            values = port.reducer.integers(windows, port.divider)
        elif port.divider and port.passes:
            values = in_passes(windows, port.passes, port.divider)
        elif port.divider:
            values = port.divider(totals, windows.divisors, windows.units)
        else:  # a sum that the fault left alone keeps the kernels' own answer, which may depend on its order
            values, wrong = self._by_kernels(port.before_arithmetic, cells).astype(np.int64), totals != windows.totals
            parts = (part[wrong] for part in (totals, windows.divisors, windows.places["C"]))
            values[wrong] = as_the_dialect_divides(layer, *parts)
        return np.asarray(np.minimum(np.maximum(values, windows.bounds[0]), windows.bounds[1]))

    def outputs(self, port: Port, cells: Array | None = None) -> Outcome:
        """Return the port's flat outputs at these cells. If the kernels compute it, None stands for all."""
        right = self.layer(Port())
        if port.placing:
            values = port.placing(self._by_kernels(port.before_arithmetic, None))
            values = values if cells is None else values[cells]
        elif cells is not None and self.gathers(port):
            values = self._by_numpy(port, cells)
        else:
            values = self._by_kernels(port, cells)
        if port.wraps or port.moves_zero_point:
            values = values.astype(DTYPES[right.arithmetic.out_type])
        return Outcome(values, right.arithmetic.out_quant)

    def gives_indices(self, numbering: Numbering, indices: Array, is_judged: Array | None = None) -> bool:
        """Return whether the layer has these flat indices, if it numbers them in this way."""
        for cells in in_pieces(self.layer(Port())):
            differs = numbering.indices(self.windows(Port(), cells)) != indices[cells]
            if (differs if is_judged is None else differs & is_judged[cells]).any():
                return False
        return True

    def are_known(self, port: Port, cells: Array) -> Array:
        """Return whether the input settles each of these outputs of the port."""
        if port.placing:
            return port.placing.are_known(cells)
        return self.windows(port, cells).are_known if port.reads else np.ones(len(cells), bool)

    def bounds(self, port: Port, cells: Array | None, leeway: Leeway) -> tuple[Array, Array]:
        """Return the least and the greatest floats that may stand for `outputs`."""
        if port.reducer and cells is not None:
            windows = self.windows(port, cells)
            middle, moved = port.reducer.reals(windows), port.reducer.leeway(windows, leeway)
            arithmetic = windows.layer.arithmetic
            return finished(arithmetic, middle - moved), finished(arithmetic, middle + moved)
        lowest, highest = leeway.bounds(*self.prepared(port), self.outputs(port.before_arithmetic))
        return (port.placing(lowest), port.placing(highest)) if port.placing else (lowest, highest)
