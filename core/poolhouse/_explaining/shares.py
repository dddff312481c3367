"""What each window hands to one cell, and why. It follows the rules in _kernels/backward/rules.hpp."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, assert_never

import numpy as np

from .._layer.arithmetic import Kind, Power
from .._layer.backward import NEAR, Backward
from .._layer.layer import Layer
from .._types import DTYPES, Array, rounded_to
from .answers import ExplainedStep, HoldingWindow
from .pieces import mapped
from .places import cells_read
from .steps import added_in_order, gathered, raised


class _Contest(NamedTuple):
    """How one window of a max or a min settles who gets its gradient."""

    tied: Array
    """Whether each of its cells is in the running."""
    winner: int | None
    """The first cell that gets a share, in the window's row-major order."""
    part: Any
    """What the explained cell gets."""
    detail: str


def _cells(count: int) -> str:
    return f"{count} cell{'s' * (count != 1)}"


class Shares:
    """The shares of the cell at `place` in `x`. `given` is the gradient of the layer's output."""

    def __init__(self, layer: Layer, backward: Backward, x: Array, given: Array, place: Sequence[int]) -> None:
        self._layer, self._backward, self._x, self._given, self._place = layer, backward, x, given, place
        self._arithmetic = arithmetic = backward.arithmetic
        self._sum_type = "float64" if arithmetic.power or arithmetic.in_type == "float64" else "float32"
        self._number = DTYPES[self._sum_type].type
        self._cell = self._number(x[tuple(place)])
        self._handed_on: list[float] = []
        """What each window of lp that was asked for hands to its cells, before the cell's own factor."""

    def _read(self, output: Mapping[str, int]) -> list[Array]:
        """Return the cells that a window reads along each axis, each of them once."""
        axes, replicates = self._layer.axes, self._arithmetic.replicates_border
        read = [cells_read(axes[letter], at, replicates) for letter, at in output.items()]
        return [cells[np.diff(cells, prepend=-1) > 0] for cells in read] if replicates else read

    def _divisor(self, output: Mapping[str, int]) -> tuple[int, str]:
        """Return a window's divisor, and what it counts."""
        arithmetic, reaches = self._arithmetic, [self._layer.axes[letter].reach(at) for letter, at in output.items()]
        inside = math.prod(len(reach.cells) for reach in reaches)
        if arithmetic.fixed_divisor:
            return arithmetic.fixed_divisor, "which is fixed"
        counted = math.prod(reach.counted(arithmetic.counts_padding) for reach in reaches)
        padding = f" and {counted - inside} of padding" if counted > inside else ""
        return counted, f"which counts {_cells(inside)} of the input{padding}"

    def _to_one(self, values: Array, sides: list[int], own: int, gradient: Any) -> _Contest:
        op, lost, by_columns = self._arithmetic.op, np.isnan(values), self._backward.ties == "first_by_columns"
        if self._arithmetic.nan == "propagates" and lost.any():
            tied, winner, why = lost, values.size - 1 - int(lost[::-1].argmax()), "the last NaN wins"
        elif lost[0]:
            tied, winner, why = np.arange(values.size) == 0, 0, "a NaN wins as the first tap"
        else:
            tied = values == np.fmax.reduce(values)
            winner, count = int(tied.argmax()), int(tied.sum())
            if by_columns:
                taps = np.unravel_index(tied.reshape(sides).T.argmax(), sides[::-1])[::-1]
                winner = int(np.ravel_multi_index(taps, sides))
            tie = (
                f"{count} cells tie for the {op}, and the first {'by columns' if by_columns else 'in row-major order'}"
            )
            why = f"{tie} wins" if count > 1 else f"one cell holds the {op}"
        outcome = "it is this cell" if winner == own else "it is another cell"
        return _Contest(tied, winner, gradient if winner == own else 0, f"{why}; {outcome}")

    def _to_near(self, values: Array, own: int, gradient: Any) -> _Contest:
        tied = np.fmax.reduce(values) - values < self._number(self._backward.tolerance)
        if not tied.any():
            return _Contest(tied, None, 0, f"the {self._arithmetic.op} is not finite, so no cell is near it")
        why = f"all of it goes to the {_cells(int(tied.sum()))} within {NEAR:g} of the {self._arithmetic.op}"
        outcome = "that includes this cell" if tied[own] else "that leaves out this cell"
        return _Contest(tied, int(tied.argmax()), gradient if tied[own] else 0, f"{why}; {outcome}")

    def _to_equal(self, values: Array, own: int, gradient: Any) -> _Contest:
        tied = values == values.max()
        if not (count := int(tied.sum())):
            return _Contest(tied, None, math.nan, "the window holds NaN, which makes every share NaN")
        part = self._number(tied[own]) * (1 / self._number(count) * gradient)
        outcome = "that includes this cell" if tied[own] else "that leaves out this cell, which gets 0 times a part"
        why = f"it is split equally among the {_cells(count)} at the {self._arithmetic.op}"
        return _Contest(tied, int(tied.argmax()), part, f"{why}; {outcome}")

    def _of_extreme(self, window: HoldingWindow, read: list[Array], gradient: Any) -> None:
        sign, sides = 1 if self._arithmetic.op == "max" else -1, [len(cells) for cells in read]
        values = mapped(lambda some: sign * some.astype(self._number), gathered(self._x, read), self._sum_type)
        taps = [int(np.searchsorted(cells, at)) for cells, at in zip(read, self._place, strict=True)]
        own = int(np.ravel_multi_index(taps, sides))
        match rule := self._backward.ties:
            case "first" | "first_by_columns":
                contest = self._to_one(values, sides, own, gradient)
            case "near":
                contest = self._to_near(values, own, gradient)
            case "equal":
                contest = self._to_equal(values, own, gradient)
            case _:
                assert_never(rule)
        window["share"], window["detail"], window["winner"] = float(contest.part), contest.detail, None
        if contest.winner is not None:
            winning = np.unravel_index(contest.winner, sides)
            window["winner"] = [int(cells[tap]) for cells, tap in zip(read, winning, strict=True)]
        window["ties"] = int(contest.tied.sum())

    def _scaled(self, power: Power, total: float) -> float:
        """Multiply by the cell's own factor. In a norm, 0 stays 0 whatever the other factor is."""
        if not power.magnitude:
            return float(total * raised(self._cell, power.p - 1))
        slope = np.copysign(raised(abs(self._cell), power.p - 1), self._cell)
        return 0.0 if self._cell == 0 or total == 0 else float(total * slope)

    def _of_lp(self, window: HoldingWindow, read: list[Array], power: Power) -> None:
        values = mapped(np.asarray, gathered(self._x, read), "float64")
        powers = mapped(lambda some: raised(np.abs(some) if power.magnitude else some, power.p), values, "float64")
        total, gain = np.float64(added_in_order(powers)), power.gain / window.get("divisor", 1)
        y = raised(total * gain, 1 / power.p)
        is_stopped = total == 0 or (power.p == 1 and not power.magnitude and math.isnan(total))
        weight = gain if power.p == 1 else math.inf ** (1 / power.p - 1) if math.isinf(total) else float(y / total)
        window["weight"] = weight = 0.0 if is_stopped else weight
        self._handed_on.append(0.0 if total == 0 else weight * window["gradient"])
        window["share"] = self._scaled(power, self._handed_on[-1])
        window["detail"] = f"the weight {weight:.9g} is the window's value {y:.9g} over its sum of powers {total:.9g}"
        if is_stopped:
            window["detail"] = f"the window's powers add up to {total:g}, so its weight is 0"

    @np.errstate(all="ignore")
    def of(self, output: Mapping[str, int]) -> HoldingWindow:
        """Return the share from one window, which is given by its place along each axis of the input."""
        arithmetic, index = self._arithmetic, [output[letter] for letter in self._layer.windows.output_format]
        gradient = self._number(np.asarray(self._given[tuple(index)]).astype(DTYPES[arithmetic.in_type])[()])
        detail = "every cell of a sum gets all of it"
        window: HoldingWindow = {
            "index": index,
            "gradient": float(gradient),
            "share": float(gradient),
            "detail": detail,
        }
        if arithmetic.divides:
            divisor, counted = self._divisor(output)
            window["share"], window["divisor"] = float(gradient / self._number(divisor)), divisor
            window["detail"] = f"every cell gets it divided by {divisor}, {counted}"
        if arithmetic.power:
            self._of_lp(window, self._read(output), arithmetic.power)
        elif arithmetic.kind is Kind.EXTREME:
            self._of_extreme(window, self._read(output), gradient)
        return window

    @np.errstate(all="ignore")
    def steps(self, windows: Sequence[HoldingWindow], count: int) -> list[ExplainedStep]:
        """Return the steps from the shares to the cell's gradient. They have values if all `count` windows are here."""
        power, dtype, is_whole = self._arithmetic.power, self._arithmetic.in_type, len(windows) == count
        terms = np.array([0, *(self._handed_on if power else (one["share"] for one in windows))], self._sum_type)
        total = float(added_in_order(terms))
        what = f"of {'gradient * weight over' if power else 'the shares of'} {count} window{'s' * (count != 1)}"
        detail = f"{what}, in row-major order, in {self._sum_type}" if count else "no window holds the cell"
        if not is_whole:
            detail += f"; only the first {len(windows)} are listed"
        steps: list[ExplainedStep] = [{"step": "sum", "detail": detail, "value": total if is_whole else None}]
        if power:
            factor = f"{'sign(x) * abs(x)' if power.magnitude else 'x'} ** {power.p - 1:g}, where x is {self._cell:.9g}"
            total = self._scaled(power, total)
            steps.append({"step": "scale", "detail": f"by {factor}", "value": total if is_whole else None})
        if is_whole and (stored := rounded_to(total, dtype)) != total and not math.isnan(total):
            steps.append({"step": "round", "detail": f"to {dtype}", "value": stored})
        return steps
