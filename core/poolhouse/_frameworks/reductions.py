"""Which means, maxima and sums over whole axes are global pooling, and in what layout."""

import contextlib
import math
from collections.abc import Callable, Hashable, Sequence

from .._errors import shown
from .findings import FoundLayer, Handle, NoPooling, Unmodelled
from .flow import Flow, Role, counts_blocks, former_shape, is_given, is_statistic, made_by, next_use, origin
from .reading import data_format


def _counted_from_first(axes: Sequence[int], rank: int) -> list[int]:
    return sorted({axis + rank if axis < 0 else axis for axis in axes})


def batched_format(axes: Sequence[int], rank: int) -> str | None:
    """Return the data_format with a batch whose spatial axes are exactly these, if there is one."""
    for channels_first in (False, True):
        if _counted_from_first(axes, rank) == list(range(1 + channels_first, rank - 1 + channels_first)):
            return data_format(rank - 2, channels_first)
    return None


def _is_divided(flow: Flow, result: Hashable) -> bool:
    use = next_use(flow, result)
    return use is not None and use[0].role is Role.DIVIDES


def _is_scaled(flow: Flow, result: Hashable) -> bool:
    """Return whether a result is divided, or is multiplied by a constant or a reciprocal."""
    use = next_use(flow, result)
    if use and use[0].role is Role.MULTIPLIES:
        return all(made_by(flow, factor, Role.DIVIDES | Role.NORMALIZES) for factor in use[1])
    return _is_divided(flow, result)


def _known_cells(flow: Flow, tensor: Hashable) -> int:
    return math.prod(filter(None, flow.shape(tensor) or ()))


def _is_masked(flow: Flow, source: Hashable) -> bool:
    """Return whether a tensor is a product with a mask, which is the smaller factor until it is broadcast."""
    product, cells = made_by(flow, source, Role.MULTIPLIES), _known_cells(flow, source)
    if not product or len(product.operands) != 2:
        return False
    return any(_known_cells(flow, origin(flow, one)) < cells and is_given(flow, one) for one in product.operands)


def _is_laid_out_to_pool(flow: Flow, source: Hashable, axes: list[int]) -> bool:
    """Return whether a reshape has put the cells of a window, or of a whole image, on the reduced axis."""
    shape, former = flow.shape(source), former_shape(flow, source)
    if not shape or not former:
        return False
    if len(shape) == 3 < len(former):
        return shape[:2] == former[:2] if axes == [2] else axes == [1] and shape[2] == former[-1]
    has_more_axes = len(shape) - shape.count(1) > len(former) - former.count(1)
    return has_more_axes and axes[0] > 1 and not counts_blocks(shape, former, axes[0])


def _ends(flow: Flow, source: Hashable, result: Hashable) -> tuple[Hashable, Hashable]:
    """Return the input and the output of a sum that is taken one axis at a time, if this reduction is part of one."""
    for _ in range(2):
        if before := made_by(flow, source, Role.SUMS):
            source = before.operands[0]
        if (use := next_use(flow, result)) and use[0].role is Role.SUMS:
            result = use[0].results[0]
    return source, result


def _is_used_to_pool(flow: Flow, source: Hashable, result: Hashable, axes: list[int], rank: int) -> bool:
    """Return whether the nodes around a sum or the like show that it pools. `rank` is 0 if it is unknown."""
    if batched_format(axes, rank) and _is_divided(flow, result):
        return True
    if rank in (1, 2) or not axes:
        return False
    if 0 not in axes and (_is_masked(flow, source) or _is_laid_out_to_pool(flow, source, axes)):
        return True
    if axes == [rank - 1] and made_by(flow, source, Role.MULTIPLIES | Role.NORMALIZES):
        return False  # a dot product or a distance
    first, last = _ends(flow, source, result)
    is_in_stages = (first, last) != (source, result) and flow.rank(first) > 3
    return is_in_stages or _is_scaled(flow, result)


def check_pooling(handle: Handle, read_axes: Callable[[], list[int]], is_usual: bool) -> None:
    """Raise NoPooling for a reduction that has another purpose. `read_axes` raises Unmodelled if they are unknown.

    A mean or a max is the usual way to pool, so it counts unless it only normalizes. Sums and the rest have many uses,
    and count where they reduce an image, or where the nodes around them show that they pool.
    """
    flow, source, result = handle.graph, handle.input, handle.output
    rank, axes = flow.rank(source), []
    with contextlib.suppress(Unmodelled):
        axes = _counted_from_first(read_axes(), rank)
    is_of_images = rank not in (1, 2, 3) and len(axes) > 1 and 0 not in axes
    if not (is_usual or is_of_images or _is_used_to_pool(flow, source, result, axes, rank)):
        raise NoPooling
    if is_usual and is_of_images and batched_format(axes, rank):
        return
    if is_statistic(flow, source, result) or (not is_usual and is_statistic(flow, *_ends(flow, source, result))):
        raise NoPooling


def make_global(layer: FoundLayer, axes: Sequence[int]) -> None:
    """Give a reduction the parameters of a global layer, in the layout in which `axes` are the spatial ones."""
    reduced = _counted_from_first(axes, layer.rank)
    letters = batched_format(axes, layer.rank)
    if not letters and layer.rank in (3, 4) and reduced == list(range(1, layer.rank)):
        letters = "CHW" if layer.rank == 3 else "CDHW"
    if not letters:
        raise Unmodelled(f"It reduces axes {shown(reduced)} of {layer.rank}, which are not the spatial axes.")
    layer.params |= {"data_format": letters, "output_size": 1}
