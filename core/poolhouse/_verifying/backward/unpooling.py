"""The same values and indices unpooled in several dialects, and the fault of a kernel that gives something else."""

from collections.abc import Hashable
from typing import Any

import ml_dtypes
import numpy as np

from ..._backward.unpooling import Unpooling
from ..._checkpoint import checkpoint
from ..._explaining.answers import ResolvedParams
from ..._explaining.shape import resolved_params
from ..._frameworks import RUNTIMES
from ..._layer.geometry import spatial
from ..._layer.layer import resolve
from ..._layer.unpooling import UnpoolParams, checked_unpooling
from ..._types import Array, is_float, native, type_name
from ..answers import Cause
from ..compare import with_windows
from ..faults.backward import IDLE_CELLS, are_stale
from ..faults.indices import ORDERS
from ..faults.port import Port, Slip
from ..faults.search import Story
from ..faults.unpooling import Scatter, order_of, scatters
from ..leeway import leaning
from ..outcome import Outcome, Tolerance
from .comparison import BackwardComparison, Findings, not_ruled_out

_RUNS, _RUNS_WITH_A_SEARCH = 8, 64
_COPIES = 12
"""A scatter holds so many int64 arrays of the size of the indices."""
_MOST_SHOWN = 16
"""A cause shows both results if they have at most so many cells."""


def _shown(outcome: Outcome) -> str:
    return (
        f"[{', '.join(f'{cell:.9g}' if outcome.is_float else str(cell) for cell in outcome.values.ravel().tolist())}]"
    )


class UnpoolingComparison(BackwardComparison):
    """If the request's own runtime refuses an index, the first one that does not is the reference."""

    def __init__(
        self, params: UnpoolParams, y: Array, indices: Array, dialects: Any, expected: Any = None, printed: Any = None
    ) -> None:
        own = Unpooling.of(params, y.shape, y.dtype, indices.shape, indices.dtype)
        windows, shape = own.target.windows, own.output_shape
        super().__init__(params.runtime.name, shape, windows.data_format, dialects, expected, printed)
        self.cost, self.runs = own.cost, _RUNS if expected is None else _RUNS_WITH_A_SEARCH
        self._y, self._indices = y, indices
        self._shared = with_windows(params, windows) | {"output_shape": list(shape)}

    @property
    def input_bytes(self) -> int:
        return 8 * (self._y.size if self._expected is None else _COPIES * self._y.size + 4 * self._expected.size)

    def _params(self, name: str) -> UnpoolParams:
        return checked_unpooling(self._shared | RUNTIMES[name].params)

    def _unpooling(self, name: str) -> Unpooling:
        return Unpooling.of(self._params(name), self._y.shape, self._y.dtype, self._indices.shape, self._indices.dtype)

    def _rules(self, name: str) -> Hashable:
        target = self._unpooling(name).target
        return target.numbered, target.zero

    def _result(self, name: str) -> Array:
        checkpoint()
        return self._unpooling(name).compute({"input": self._y, "indices": self._indices})["output"]

    def _resolved(self, name: str) -> ResolvedParams:
        params, windows = self._params(name), self._unpooling(name).target.windows
        sizes = dict(zip(self._letters, self._shape, strict=True))
        for at, letter in enumerate(spatial(self._letters)):  # unpool takes a size that one window hangs over
            axis = windows.axis(at, sizes[letter])
            sizes[letter] = max(axis.size, axis.span - axis.before - axis.after)
        return resolved_params(params, resolve(params, list(sizes.values()), type_name(self._y.dtype)))

    def _between(self) -> Tolerance:
        return Tolerance()

    def _causes(self, name: str, other: str, outcomes: dict[str, Outcome]) -> list[Cause]:
        ours, theirs, causes = self._unpooling(name).target, self._unpooling(other).target, list[Cause]()
        if ours.numbered != theirs.numbered:
            ways = f"{name} counts {ORDERS[order_of(ours)]}; {other} counts {ORDERS[order_of(theirs)]}"
            detail = f"They number the indices differently: {ways}."
            if outcomes[name].values.size <= _MOST_SHOWN:
                detail += f" So {name} gives {_shown(outcomes[name])}, and {other} gives {_shown(outcomes[other])}."
            causes.append({"cause": "indices", "detail": detail})
        if ours.zero != theirs.zero:
            causes.append({"cause": "output scale", "detail": "They fill the other cells with different zero points."})
        return causes

    def _leaning(self, ours: Outcome, theirs: Outcome, moved: Array | float = 0) -> Outcome:
        """Return `ours`, with their floats where those are within `moved` of it, or within the digits of the values."""
        if not is_float(ours.values.dtype.name):
            return ours
        reals = ours.real()
        if printed := self._input_digits(self._y):
            moved = moved + np.where(reals == 0, 0, printed.close.absolute + printed.close.relative * np.abs(reals))
        return leaning(ours, reals - moved, reals + moved, theirs, self._close)

    def _nearest(self, name: str, ours: Outcome, theirs: Outcome) -> Outcome:
        return self._leaning(ours, theirs)

    def _gives(self, name: str, scatter: Scatter, theirs: Outcome) -> bool:
        checkpoint()
        target, y, moved = self._unpooling(name).target, native(self._y), np.zeros(())
        if (result := scatter(target, y, self._indices)) is None:
            return False
        if scatter.repeats == "added" and is_float(y.dtype.name):  # it may add in any order
            terms = np.abs(y.astype(np.float64)), np.ones(y.shape)
            sizes, counts = (np.asarray(scatter(target, one, self._indices)) for one in terms)
            moved = np.nan_to_num(sizes * (counts - 1) * float(ml_dtypes.finfo(y.dtype).eps), posinf=0)
        return self._close.agree(self._leaning(Outcome(result, None), theirs, moved), theirs)

    def _notes_on_a_pass(self, name: str, ours: Outcome, theirs: Outcome) -> list[str]:
        if not self._y.size:
            return ["There are no values, so nothing was checked."]
        is_exact = Tolerance().agree(ours, theirs)
        notes = [] if is_exact else [f"It is not bit for bit: it matches {name} to the digits given."]
        passing: dict[str, str] = {}
        for slips, scatter in scatters(self._unpooling(name).target):
            if len(slips) == 1 and slips[0].cause not in passing and self._gives(name, scatter, theirs):
                passing[slips[0].cause] = slips[0].detail
        return notes + [not_ruled_out(cause, detail) for cause, detail in passing.items()]

    def _findings(self, nearest: dict[str, Outcome], theirs: Outcome, searches: bool) -> Findings:
        if not (searches and self._y.size):
            return Findings({}, [])
        own, found = self._own, dict[tuple[str, ...], Story]()
        target = self._unpooling(own).target
        for slips, scatter in scatters(target):
            causes = tuple(slip.cause for slip in slips)
            if causes not in found and not (found and len(slips) > 1) and self._gives(own, scatter, theirs):
                found[causes] = Story(slips, Port())
        stories = list(found.values())
        if not stories and own in nearest:
            is_idle, wrong = np.ones(self._shape, bool), self._close.differs(nearest[own], theirs)
            is_idle.flat[np.asarray(Scatter(order_of(target)).cells(target, self._indices))] = False
            if not wrong[~is_idle].any() and are_stale(is_idle, wrong):
                stories = [Story((IDLE_CELLS,), Port())]
            elif theirs.values.size > 1 and len(values := np.unique(theirs.real())) == 1:
                detail = f"the result is never written, and every cell holds {values[0]:.7g}"
                stories = [Story((Slip("unwritten", detail, Port()),), Port())]
        return Findings({own: stories}, [])
