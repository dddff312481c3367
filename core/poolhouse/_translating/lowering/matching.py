"""Find the operator of a target that has a layer's windows, and what must make up for its divisor."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..._frameworks.actions import Pool
from ..._frameworks.framework import Runtime
from ..._frameworks.target import Inexpressible
from ..._layer.layer import Layer
from ..._layer.windows import Axis, same, sliding
from .divisors import LONGEST_TABLE, Runs, merged, stretches


@dataclass(frozen=True)
class Match:
    """A pooling operator that has a layer's windows, once its input is padded and gathered."""

    pool: Pool
    pads: list[list[int]] = field(default_factory=list)
    """These are added before the operator, which then has no padding of its own."""
    gathers: dict[int, list[int]] = field(default_factory=dict)
    """These cells are picked along each spatial axis after those pads, to lay the windows side by side."""


class Search(NamedTuple):
    """What a search for matches must respect, besides the layer's windows."""

    runtime: Runtime
    open_axes: list[bool]
    """For each spatial axis, whether its size is unknown, so that the layer has a trial value."""
    accepts: Callable[[Match], bool]
    is_thorough: bool
    """Whether to try unusual operators too, as the usual ones may not be accepted."""


def evened(axis: Axis) -> Axis:
    """Return the axis, with its adaptive windows as sliding ones if exactly one cell is left over.

    Each window then shares its last cell with the next.
    """
    stride, rest = divmod(axis.size, axis.outputs)
    return Axis(axis.size, axis.outputs, stride + 1, stride) if axis.adaptive and stride and rest == 1 else axis


def _axes_of(pool: Pool, axes: list[Axis]) -> list[Axis]:
    """Return the windows that an operator has on the input of these axes."""
    if pool.output_size:
        return axes
    windows = [(axis.size, axis.ksize, stride, axis.dilation) for axis, stride in zip(axes, pool.strides, strict=True)]
    if pool.padding.startswith("SAME"):
        return [same(*window, lower=pool.padding == "SAME_LOWER") for window in windows]
    pads = pool.pads or [[0, 0]] * len(axes)
    return [sliding(*window, (a, b), pool.ceil_mode) for window, (a, b) in zip(windows, pads, strict=True)]


def _reach(axes: list[Axis]) -> list[list[int]]:
    """Return pads that hold every tap, so that no ceil_mode is needed."""
    return [[axis.before, max(axis.end - axis.size, 0)] for axis in axes]


def has_one_whole_window(match: Match, axes: list[Axis]) -> bool:
    """Return whether the operator, after the match's pads and gathers, has one window and no padding of its own."""
    if not match.pads:
        return all(axis.is_whole for axis in _axes_of(match.pool, axes))
    sizes = [axis.size + sum(pair) for axis, pair in zip(axes, match.pads, strict=True)]
    return [len(match.gathers.get(at, range(size))) for at, size in enumerate(sizes)] == match.pool.ksize


def _counted(axis: Axis, counts_padding: bool) -> Runs | range:
    """Return a value that is equal for like windows whose divisors count the same cells."""
    if axis.dilation > 1 and 0 < axis.edges <= LONGEST_TABLE:  # Taps may miss the padding.
        return [(axis.reach(at).counted(counts_padding), like) for at, like in stretches(axis)]
    return range(-axis.before * counts_padding, min(axis.end, axis.size + axis.after * counts_padding))


def _effect(pool: Pool, axes: list[Axis]) -> list[tuple[int, int, int, Runs | range]]:
    """Return all that an operator's attributes decide: where its windows lie, and which cells a divisor counts."""
    counts = pool.counts_padding and not pool.divisor
    return [(one.outputs, one.before, one.end, _counted(one, counts)) for one in _axes_of(pool, axes)]


def _pruned(pool: Pool, axes: list[Axis], search: Search) -> Pool:
    """Return the operator without the attributes that have no effect."""
    # Where a size is unknown, what a stride leaves over at the end is unknown too.
    sides = zip(axes, search.open_axes, strict=True)
    varies = any(is_open and axis.stride > 1 and (axis.ksize > 1 or pool.pads) for axis, is_open in sides)
    if varies:
        return pool
    usual_strides = [1] * len(axes) if search.runtime.dialect.unit_strides else pool.ksize
    may_drop_strides = search.runtime.target.has_default_strides and not any(search.open_axes)
    changes: list[Callable[[Pool], Pool]] = [
        lambda one: replace(one, ceil_mode=False),
        lambda one: replace(one, padding="VALID", pads=[], counts_padding=False),
        lambda one: replace(
            one, counts_padding=search.runtime.dialect.counts_padding and one.op == "avg" and one.padding != "VALID"
        ),
        lambda one: replace(one, strides=usual_strides) if may_drop_strides else one,
    ]
    wanted, lacks = _effect(pool, axes), search.runtime.target.lacks
    for change in changes * 2:  # One change may take the effect from an earlier attribute.
        plainer = change(pool)
        if plainer != pool and _effect(plainer, axes) == wanted and (lacks(pool) or not lacks(plainer)):
            pool = plainer
    return pool


def _paddings(layer: Layer, axes: list[Axis], plain: Pool, search: Search) -> Iterator[Pool]:
    """Yield the operator with each padding that is worth trying, starting with the source's own."""
    windows = layer.windows

    def explicit(pads: list[list[int]], ceil_mode: bool) -> Pool:
        if not any(map(any, pads)):
            return replace(plain, ceil_mode=ceil_mode)
        return replace(plain, padding="EXPLICIT", pads=pads, ceil_mode=ceil_mode)

    if windows.padding.startswith("SAME"):
        yield replace(plain, padding=windows.padding)
    yield explicit([[axis.before, axis.after] for axis in axes], windows.ceil_mode)
    if windows.ceil_mode and any(search.open_axes):  # These pads round the number of windows up at any size.
        yield explicit([[axis.before, axis.after + axis.stride - 1] for axis in axes], False)
    yield plain
    # At unknown sizes, only SAME can give each the padding that it needs.
    others = explicit(_reach(axes), False), replace(plain, padding="SAME")
    yield from reversed(others) if any(search.open_axes) else others
    yield explicit([[axis.before] * 2 for axis in axes], False)
    if plain.op != "max" or plain.indices or search.is_thorough:  # A separate pad would change the first two.
        yield explicit([[axis.before] * 2 for axis in axes], True)
    if search.is_thorough:
        yield replace(plain, padding="SAME_LOWER")


def _padded_by_itself(layer: Layer, axes: list[Axis], plain: Pool, search: Search) -> Iterator[Pool]:
    """Yield the operators whose own padding gives the layer's windows, whether the target has them or not."""
    has_padding = layer.windows.padding.startswith("SAME") or any(axis.before or axis.after for axis in axes)
    counts_padding = layer.arithmetic.counts_padding and has_padding
    has_empty_window = any(axis.has_empty_window() for axis in axes)
    tried: list[Pool] = []
    for pool in _paddings(layer, axes, plain, search):
        if pool in tried:
            continue
        tried.append(pool)
        theirs = _axes_of(pool, axes)
        if [(axis.outputs, axis.before) for axis in theirs] != [(axis.outputs, axis.before) for axis in axes]:
            continue
        if search.runtime.target.fits_exactly and any(one.after > max(one.end - one.size, 0) for one in theirs):
            continue
        for counts in (counts_padding, not counts_padding) if plain.op == "avg" else (False,):
            if counts or not has_empty_window:
                yield _pruned(replace(pool, counts_padding=counts and pool.padding != "VALID"), axes, search)


def _side_by_side(axis: Axis, op: str, replicates: bool) -> list[int]:
    """Return the cells of every window in turn, with the shorter windows filled up to the length of the longest.

    A max repeats a cell of the window. A sum takes the cell past the end, which is padded with zero.
    """
    if axis.outputs * axis.ksize > 2 * LONGEST_TABLE:
        raise Inexpressible(f"its windows would need a gather of more than {2 * LONGEST_TABLE} cells along an axis")
    windows = [axis.taps(output) for output in range(axis.outputs)]
    length, cells = max(map(len, windows)), []
    for taps in windows:
        inside = [tap for tap in taps if 0 <= tap < axis.size]
        if replicates:
            inside = [min(max(tap, 0), axis.size - 1) for tap in taps]
        if op == "max" and not inside:
            raise Inexpressible("no gather gives a max whose window reads no cell")
        cells += inside + [inside[-1] if op == "max" else axis.size] * (length - len(inside))
    return cells


def gathered(axes: list[Axis], plain: Pool, replicates: bool = False) -> Match:
    """Return a match for any windows, whose operator needs neither padding nor dilation."""
    odd = [at for at, axis in enumerate(axes) if axis.adaptive or axis.edges or plain.dilations[at] > 1]
    gathers = {at: _side_by_side(axes[at], plain.op, replicates) for at in odd}
    ksize = [len(gathers[at]) // axis.outputs if at in odd else axis.ksize for at, axis in enumerate(axes)]
    strides = [ksize[at] if at in odd else axis.stride for at, axis in enumerate(axes)]
    pads = [[0, int(axis.size in gathers.get(at, ()))] for at, axis in enumerate(axes)]
    return Match(replace(plain, ksize=ksize, strides=strides, dilations=[1] * len(axes)), pads, gathers)


def unpadded(axes: list[Axis], plain: Pool) -> Match:
    """Return a match whose operator has no padding. It may be dilated, as a sum that is written out allows."""
    return gathered(axes, plain) if any(axis.adaptive for axis in axes) else Match(plain, _reach(axes))


def _after_pads(match: Match, axes: list[Axis], search: Search) -> Match:
    """Return a match that has pads or gathers, without its operator's strides if they have no effect."""
    pool = match.pool
    sizes = [len(match.gathers.get(at, range(axis.size + sum(match.pads[at])))) for at, axis in enumerate(axes)]
    windows = zip(sizes, pool.ksize, pool.strides, pool.dilations, strict=True)
    return replace(match, pool=_pruned(pool, [sliding(*window, (0, 0), False) for window in windows], search))


def _candidates(layer: Layer, axes: list[Axis], plain: Pool, search: Search, replicates: bool) -> Iterator[Match]:
    dialect = search.runtime.dialect
    is_uneven = any(axis.adaptive for axis in axes)
    is_ordered = layer.arithmetic.row_major and plain.op == "avg" and not plain.quantization
    is_whole = all(axis.is_whole for axis in axes)
    adaptive = Match(replace(plain, output_size=[axis.outputs for axis in axes]))
    if (is_whole and dialect.is_global_average) or (layer.windows.output_size and (is_uneven or not is_ordered)):
        yield adaptive
    if is_uneven:
        return
    if dialect.replicates_border == replicates or not (replicates or _shows_border(axes, plain)):
        yield from map(Match, _padded_by_itself(layer, axes, plain, search))
    if not replicates and not plain.indices:
        yield _after_pads(Match(plain, _reach(axes)), axes, search)
    if search.is_thorough and is_whole:
        yield adaptive


def _shows_border(axes: list[Axis], plain: Pool) -> bool:
    """Return whether padding that repeats the border would change a max whose windows all reach the input."""
    return plain.op == "max" and plain.dilated and any(axis.edges for axis in axes)


def matches(layer: Layer, axes: list[Axis], forms: list[Pool], search: Search) -> Iterator[Match]:
    """Yield the target's operators that have the layer's windows, from the plainest. `forms` have no padding yet."""
    target, plain = search.runtime.target, forms[-1]
    shows_border = _shows_border(axes, plain) or any(axis.has_empty_window() for axis in axes)
    replicates = layer.arithmetic.replicates_border and shows_border
    limit, has_one = "padding that repeats the border", False
    for form in forms:
        for match in _candidates(layer, axes, form, search, replicates):
            if lacking := target.lacks(match.pool):
                limit = lacking
            elif search.accepts(match):
                has_one = True
                yield match
    if has_one:
        return
    if not target.gathers:
        raise Inexpressible(f"its pooling lacks {limit}")
    if lacking := target.lacks(replace(plain, dilations=[1] * len(axes))):
        raise Inexpressible(f"its pooling lacks {lacking}")
    if not search.accepts(match := _after_pads(gathered(axes, plain, replicates), axes, search)):
        raise Inexpressible("it has no other operator with these windows")
    yield match


def correction(
    layer: Layer, axes: list[Axis], match: Match, counts_overhang: bool = False
) -> tuple[float, dict[int, Runs]]:
    """Return the factors that turn the match's average into the layer's result, before any root is taken.

    The first applies to every output. The others vary along one spatial axis each.
    """
    arithmetic, pool = layer.arithmetic, match.pool
    if pool.divisor:
        return 1.0, {}
    factor = (arithmetic.power.gain if arithmetic.power else 1) / (arithmetic.fixed_divisor or 1)
    counts_cells = arithmetic.divides and not arithmetic.fixed_divisor
    is_full = bool(match.pads) or (counts_overhang and pool.ceil_mode and pool.counts_padding)
    tables = {}
    for at, (ours, theirs) in enumerate(zip(axes, axes if match.pads else _axes_of(pool, axes), strict=True)):
        counts_alike = pool.counts_padding == arithmetic.counts_padding or not ours.edges
        if counts_cells and not is_full and ours == theirs and counts_alike:
            continue
        ratios = []
        for output, like in stretches(ours):
            used = pool.ksize[at] if is_full else theirs.reach(output).counted(pool.counts_padding)
            ratios.append((used / (ours.reach(output).counted(arithmetic.counts_padding) if counts_cells else 1), like))
        if len(ratios := merged(ratios)) == 1:
            factor *= ratios[0][0]
        else:
            tables[at] = ratios
    return 1.0 if math.isclose(factor, 1, rel_tol=1e-15) else factor, tables
