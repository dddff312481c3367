"""Run the ports of a backward kernel in float64, and bound the floats that each may give.

Once the input is fixed, every port is linear in the output's gradient. So the same run, on the magnitudes of that
gradient or on ones, tells how large the terms of each cell are, and how many.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._backward.gradient import Gradient
from ..._cached import cached_property
from ..._checkpoint import checkpoint
from ..._layer.arithmetic import Kind
from ..._layer.backward import Backward, backward_of, check_gradient
from ..._layer.layer import Layer
from ..._layer.params import Params
from ..._layer.scope import framework_type
from ..._layer.windows import Axis
from ..._types import DTYPES, Array
from ..faults.backward import overlaps, shape_of
from ..faults.handing import TIE_RULES, Handing, handed
from ..faults.port import Bench, Port, filled
from ..faults.windows import can_gather, window_taps
from ..leeway import Terms, fineness, finished, leaning, pooled, short_drift
from ..outcome import Outcome, Tolerance
from .short_sums import ShortSums, divisors_of

_COPIES = 24
"""A bench holds up to so many float64 arrays of the size of the input, and as many of the size of the output."""
_MOST_OF_THE_PEAK = 1 / 16
"""Rounding may move no cell by more than this part of the largest one, so no allowance covers a gross error."""
_FIRST_CELLS = 32
"""The 16-bit kernels are first run on so few cells, where most wrong results fail."""

Allowance = Literal["order", "own type", "short sums", "digits"]
"""What a right kernel may do, each with all before it: add in another order, round a few times in a 16-bit type, add
as the usual 16-bit kernels do, and take an output's gradient that was then printed."""


def gradient_of(params: Params, shape: Sequence[int], dtype: Any) -> Gradient:
    """Return the gradient of a layer that a framework could have. Asking for its indices changes nothing."""
    check_gradient(params)
    in_type = framework_type(params, dtype)
    return Gradient(*backward_of(params.model_copy(update={"return_indices": False}), shape, in_type))


def run_backward(gradient: Gradient, x: Array, given: Array) -> Array:
    checkpoint()
    return gradient.compute({"input": x, "output_gradient": given}, threads=1)["output"]


def bench_bytes(layer: Layer, cases: int = 1) -> int:
    return 8 * _COPIES * cases * (math.prod(shape_of(layer)) + math.prod(layer.output_shape))


def summed(layer: Layer, given: Array) -> Array:
    """Return for each cell, in float64, the sum of `given` over the windows that hold it."""
    plain = replace(layer.arithmetic, op="sum", kind=Kind.SUM, divides=False, fixed_divisor=None, power=None)
    plain = replace(plain, in_type="float64", pooled_type="float64", out_type="float64", replicates_border=False)
    gradient = Gradient(replace(layer, arithmetic=plain), Backward(plain, "first"))
    return run_backward(gradient, np.zeros(shape_of(layer)), given.astype(np.float64))


def _most_holders(axis: Axis) -> int:
    """Return a bound on the number of windows that hold one cell."""
    return axis.outputs // axis.size + 2 if axis.adaptive else min(axis.outputs, axis.ksize)


class _Run(NamedTuple):
    """A port, as a layer in float64 that the kernels take, with its input."""

    port: Port
    layer: Layer
    backward: Backward
    x: Array
    outputs: tuple[slice, ...] | None
    """The part of the output's gradient that it reads. With None it reads all, in its own layout."""
    margins: list[tuple[int, int]]
    """The cells that `x` has gained at the ends of each axis. A negative number is of cells that it has lost."""

    def taken(self, given: Array) -> Array:
        return given[self.outputs] if self.outputs else given.reshape(self.layer.output_shape)

    def narrowed(self, tensor: str, reals: Array) -> Array:
        """Return the reals as the port keeps the tensor of this name."""
        narrowing = self.port.narrowing
        return (
            reals.astype(DTYPES[narrowing.dtype]).astype(float) if narrowing and narrowing.tensor == tensor else reals
        )

    def restored(self, cells: Array) -> Array:
        """Return cells like those of `x` as cells of the true input."""
        if not any(map(any, self.margins)):
            return cells
        sides = zip(self.margins, cells.shape, strict=True)
        inner = cells[tuple(slice(max(lead, 0), size - trail) for (lead, trail), size in sides)]
        return np.pad(inner, [(max(-lead, 0), 0) for lead, _ in self.margins])

    @property
    def handing(self) -> Handing:
        """How its windows hand out, less the faults that this input does not reach, so that the kernels can run it."""
        port, start, sign = self.port, self.port.start, 1 if self.layer.arithmetic.op == "max" else -1
        if start and (sign * pooled(self.layer, self.x, np.asarray) > sign * start.value).all():
            start = None
        ignores_nan = port.ignores_nan and bool(np.isnan(self.x).any())
        return Handing(port.ties or TIE_RULES[self.backward.ties], port.overwrite, start, ignores_nan, port.slope)

    def handed(self, given: Array) -> Array:
        port, layer = self.port, self.layer
        if port.scale and port.scale.by_own_count:
            return np.asarray(summed(layer, given) / np.maximum(summed(layer, np.ones(given.shape)), 1))
        if (handing := self.handing) != Handing(TIE_RULES[self.backward.ties]):
            return handed(layer, self.x, given, handing)
        return run_backward(Gradient(layer, self.backward), self.x, given)

    def spread(self, given: Array) -> Array:
        """Return the root of the sum of each cell's squared terms, which is the usual size of a sum of both signs."""
        if self.layer.arithmetic.kind is Kind.EXTREME:
            return np.sqrt(np.abs(self.handed(given**2)))
        sizes = np.abs(self.handed(np.abs(given)))  # the shares of one cell are taken to be alike
        roots = np.sqrt(summed(self.layer, given**2))
        return np.asarray(np.nan_to_num(sizes * roots / summed(self.layer, np.abs(given))))

    def terms(self, given: Array) -> Terms:
        port, layer, arithmetic = self.port, self.layer, self.layer.arithmetic
        sizes, splits = np.abs(given), self.handing.ties.takers == "split"
        if (power := arithmetic.power) and not power.magnitude and power.p != 1:  # powers of both signs may cancel
            sizes *= np.fmax((pooled(layer, self.x, np.abs) / np.abs(pooled(layer, self.x, np.asarray))) ** power.p, 1)
            sizes[np.isinf(sizes)] = 0
        sizes = np.abs(self.handed(sizes))
        is_whole = arithmetic.kind is Kind.EXTREME and not splits
        counts = self.handed((given != 0).astype(float)) if is_whole else summed(layer, given != 0)
        if power or port.scale or (arithmetic.kind is Kind.EXTREME and splits):
            return Terms(sizes, counts, np.full(sizes.shape, np.inf))
        fine = fineness(given)
        if arithmetic.divides:
            divisors = divisors_of(layer)
            fine = np.where(given == 0, 0, np.where(np.frexp(divisors)[0] == 0.5, fine * divisors, np.inf))
        return Terms(sizes, counts, self.handed(fine) if is_whole else summed(layer, fine))


class GradientBench:
    """It runs ports of one layer's backward kernel. `reach` is how far `given` may be from what the kernel had."""

    def __init__(
        self, params: Mapping[str, Any], backward: Backward, x: Array, given: Array, reach: Array | None = None
    ) -> None:
        self.forward, self.backward = Bench(params, x), backward
        self.layer = self.forward.layer(Port())
        self._params, self._x, self._given, self._reach = params, x, given, reach
        self.is_short = x.dtype.itemsize == 2

    @cached_property
    def _largest(self) -> list[float]:
        """The largest finite magnitude in the output's gradient, and the largest reach."""
        sizes = np.abs(self._given.astype(np.float64)), np.zeros(0) if self._reach is None else self._reach
        return [float(one.max(initial=0, where=np.isfinite(one))) for one in sizes]

    def plane(self, image: int, channel: int) -> tuple["GradientBench", tuple[slice, ...]]:
        """Return a bench for one plane, and the place of that in the input."""
        windows, part = self.layer.windows, {"N": slice(image, image + 1), "C": slice(channel, channel + 1)}
        cells, outputs = (
            tuple(part.get(letter, slice(None)) for letter in letters)
            for letters in (windows.data_format, windows.output_format)
        )
        reach = None if self._reach is None else self._reach[outputs]
        return GradientBench(self._params, self.backward, self._x[cells], self._given[outputs], reach), cells

    def _run(self, port: Port) -> _Run | None:
        """Return the port ready to run, or None if it could not read this gradient of the output."""
        checkpoint()
        own, layer = self.layer, self.forward.possible_layer(port)
        if layer is None:
            return None
        letters, axes, outputs = layer.windows.data_format, dict(layer.axes), None
        if (letters, layer.windows.output_format) == (own.windows.data_format, own.windows.output_format):
            leads = {letter: dict(port.empty_windows).get(letter, (0, 0))[0] for letter in letters}
            for at, lead in leads.items():
                axes[at] = axes[at]._replace(outputs=min(axes[at].outputs, own.axes[at].outputs - lead))
            outputs = tuple(slice(leads[at], leads[at] + axes[at].outputs) for at in layer.windows.output_format)
        elif math.prod(layer.output_shape) != self._given.size:
            return None
        if any(axis.outputs < 1 for axis in axes.values()):
            return None
        margins = [(min(axes[at].before, 0), 0) for at in letters]
        x = self._x.reshape(shape_of(layer))[tuple(slice(-lead, None) for lead, _ in margins)].astype(np.float64)
        for at, (lead, _) in zip(letters, margins, strict=True):
            axes[at] = axes[at]._replace(size=axes[at].size + lead, before=axes[at].before - lead)
        wide = replace(layer.arithmetic, in_type="float64", pooled_type="float64", out_type="float64")
        wide = replace(wide, nan=port.nan or self.backward.arithmetic.nan)
        if wide.power and wide.power.gain > 1:  # it is the size of the window, which the port may have changed
            wide = replace(wide, power=replace(wide.power, gain=window_taps(layer)))
        layer = replace(layer, axes=axes, arithmetic=wide)
        if port.fill is not None:
            layer, x = filled(layer, x, port.fill, port.fills_overhang)
            gained = [(axes[at], layer.axes[at].size - axes[at].size) for at in letters]
            margins = [
                (lead + axis.before, more - axis.before)
                for (lead, _), (axis, more) in zip(margins, gained, strict=True)
            ]
        run = _Run(port, layer, replace(self.backward, arithmetic=wide), x, outputs, margins)
        return run._replace(x=run.narrowed("input", x))

    def _own_run(self) -> _Run:
        run = self._run(Port())
        assert run
        return run

    def _given_to(self, run: _Run) -> Array:
        return run.narrowed("output_gradient", run.taken(self._given).astype(np.float64))

    def _placed(self, run: _Run, cells: Array, is_result: bool = False) -> Array:
        """Return the cells where the port writes them. Only the result itself has stale or unwritten values."""
        cells = run.restored(cells).reshape(self._x.shape)
        if placing := run.port.placing:
            placing = placing if is_result else replace(placing, fill=0)
            return placing(cells.ravel()).reshape(cells.shape)
        return cells

    def _reals(self, run: _Run) -> Array:
        port, reals = run.port, run.handed(self._given_to(run))
        reals = self._placed(run, reals * port.scale.times if port.scale else reals, is_result=True)
        return reals + port.stale.value if port.stale and port.stale.value else reals

    def _finished(self, run: _Run, reals: Array) -> Array:
        return finished(self.layer.arithmetic, run.narrowed("result", reals))

    def result(self, port: Port) -> Array | None:
        """Return what the port gives if it rounds only once, or None if it cannot run."""
        run = self._run(port)
        return None if run is None else self._finished(run, self._reals(run))

    def _drift(self, run: _Run, in_own_type: bool) -> Array:
        """Return how far the worst order of summation can move each cell."""
        port, times = run.port, abs(run.port.scale.times) if run.port.scale else 1
        sizes, counts, fine = (self._placed(run, one) for one in run.terms(self._given_to(run)))
        if port.stale and port.stale.value:
            sizes, counts, fine = sizes + abs(port.stale.value) / times, counts + 1, fine + np.inf
        return Terms(sizes * times, counts, fine).drift(self.layer.arithmetic, in_own_type)

    def _leeway(self, run: _Run, middle: Array, allowance: Allowance) -> Array:
        """Return how far each cell may be from the true sum, or from what a usual 16-bit kernel gives."""
        port, times = run.port, abs(run.port.scale.times) if run.port.scale else 1
        moved, sizes = self._drift(run, self.is_short and allowance != "order"), np.abs(middle)
        if self.is_short and allowance != "order":
            spread = times * self._placed(run, run.spread(self._given_to(run)))
            spread += abs((port.stale and port.stale.value) or 0)
            moved = np.minimum(moved, short_drift(self.layer.arithmetic, np.fmax(sizes, spread)))
        moved = np.minimum(moved, _MOST_OF_THE_PEAK * sizes.max(initial=0, where=np.isfinite(sizes)))
        if allowance == "digits" and self._reach is not None:
            moved += times * np.abs(self._placed(run, run.handed(run.taken(self._reach))))
        return np.where(np.isfinite(moved), moved, 0)

    def _are_near(self, run: _Run, middle: Array, moved: Array, theirs: Array, close: Tolerance) -> Array:
        ours, want = Outcome(self._finished(run, middle), None), Outcome(theirs, None)
        bounds = self._finished(run, middle - moved), self._finished(run, middle + moved)
        return ~close.differs(leaning(ours, *bounds, want, close), want)

    def _short_sums(self, run: _Run, cells: Array) -> Iterator[tuple[slice, Iterator[Callable[[Array], Array]]]]:
        """Yield pieces of these flat cells of the run, each with the usual 16-bit kernels for it."""
        layer, dtype, given = run.layer, self.layer.arithmetic.in_type, self._given_to(run)
        if layer.arithmetic.kind is not Kind.EXTREME:
            sums = ShortSums(layer, dtype, run.x, given)
            cuts = [0, *range(min(_FIRST_CELLS, sums.cells_at_once), len(cells), sums.cells_at_once), len(cells)]
            for piece in itertools.starmap(slice, itertools.pairwise(cuts)):
                yield piece, sums.kernels(cells[piece])
        elif can_gather(layer):
            results = (handed(layer, run.x, given, run.handing, dtype, step).ravel()[cells] for step in (1, -1))
            yield slice(None), (one.astype(np.float64).__getitem__ for one in results)

    def _unexplained(
        self, run: _Run, middle: Array, theirs: Array, wrong: Array, close: Tolerance, allowance: Allowance, stops: bool
    ) -> Array:
        """Return those of the `wrong` cells that the allowance does not cover. If it `stops`, one of them is enough."""
        port, moved = run.port, self._leeway(run, middle, allowance)
        wrong = wrong & ~self._are_near(run, middle, moved, theirs, close)
        adds_as_usual = not (port.placing or port.stale or port.overwrite or port.slope or port.scale)
        may_stray = self.is_short and (overlaps(run.layer) or run.layer.arithmetic.power)
        # Terms that all underflow do give zeros, but so does a kernel that does nothing.
        if allowance in ("order", "own type") or not (adds_as_usual and may_stray and wrong.any() and theirs.any()):
            return wrong
        numbers = self._placed(run, np.arange(1, run.x.size + 1).reshape(run.x.shape))
        places = np.flatnonzero(wrong & (numbers > 0))
        for piece, kernels in self._short_sums(run, numbers.flat[places] - 1):
            some = places[piece]
            left = np.ones(len(some), bool)
            for kernel in kernels:
                reals, at = kernel(left), some[left]
                left[left] = ~(np.isfinite(reals) & self._are_near(run, reals, moved.flat[at], theirs.flat[at], close))
                if not left.any():
                    break
            wrong.flat[some] = left
            if stops and left.any():
                break
        return wrong

    def unexplained(self, theirs: Array, wrong: Array, close: Tolerance, allowance: Allowance = "digits") -> Array:
        """Return those of the `wrong` cells that a right kernel could not have given."""
        run = self._own_run()
        return self._unexplained(run, self._reals(run), theirs, wrong, close, allowance, stops=False)

    def some_order_may_give(self, theirs: Array, wrong: Array, close: Tolerance) -> bool:
        """Return whether these cells lie within the bound for the worst order of adding in the input's type."""
        run = self._own_run()
        moved = np.nan_to_num(self._drift(run, in_own_type=True), posinf=0)
        return bool(self._are_near(run, self._reals(run), moved, theirs, close)[wrong].all())

    def _nonfinite(self, run: _Run) -> Array:
        is_odd = ~np.isfinite(run.taken(self._given))
        arithmetic = run.layer.arithmetic
        if arithmetic.kind is Kind.EXTREME or arithmetic.power:
            counting = replace(run.layer, arithmetic=replace(arithmetic, kind=Kind.SUM, power=None))
            is_odd |= pooled(counting, run.x, lambda cells: ~np.isfinite(cells), divides=False) > 0
        return self._placed(run, summed(run.layer, is_odd)) > 0

    def nonfinite(self) -> Array:
        """Return whether each cell lies in a window that has NaN or infinity, among its cells or as its gradient."""
        return self._nonfinite(self._own_run())

    def _rough(self, run: _Run, close: Tolerance) -> Tolerance:
        """Return a tolerance that is quick to apply, and covers both `close` and the bounds of every cell."""
        port, arithmetic = run.port, self.layer.arithmetic
        gathers_more = (port.start and port.start.taker == "plane") or (port.placing and port.placing.carries)
        if arithmetic.power or gathers_more or (port.narrowing and port.narrowing.tensor == "result"):
            return Tolerance(0, float(np.finfo(np.float64).max))
        count = np.array(math.prod(map(_most_holders, run.layer.axes.values())) + 1)
        times = count * (abs(port.scale.times) if port.scale else 1)
        size = times * self._largest[0] + abs((port.stale and port.stale.value) or 0)
        moved = Terms(size, count, np.array(np.inf)).drift(arithmetic, True) + times * self._largest[1]
        return Tolerance(2 * close.relative, close.absolute + 3 * float(moved))  # twice more, for the last roundings

    def gives(self, port: Port, theirs: Array, close: Tolerance, only_finite: bool = False) -> bool:
        """Return whether the port may give `theirs`, in every cell or in all that only finite windows hold."""
        if not (run := self._run(port)):
            return False
        middle, want = self._reals(run), Outcome(theirs, None)
        ours = Outcome(self._finished(run, middle), None)
        wrong = close.differs(ours, want)
        if port.stale and port.stale.value is None:
            wrong &= middle != 0
        if only_finite and wrong.any():
            wrong &= ~self._nonfinite(run)
        if wrong.any() and not (wrong & self._rough(run, close).differs(ours, want)).any():
            wrong = self._unexplained(run, middle, theirs, wrong, close, "digits", stops=True)
        return not wrong.any()
