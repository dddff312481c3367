"""Which means, maxima and sums over whole axes are global pooling, and in what layout."""

from collections.abc import Hashable, Sequence

from .._errors import shown
from .._frameworks.reading import data_format
from .findings import NoPooling, Tensor, Unmodelled, rank_of
from .flow import Flow, is_divided, is_statistic


def _counted_from_first(axes: Sequence[int], rank: int) -> list[int]:
    return sorted({axis + rank if axis < 0 else axis for axis in axes})


def _batched_format(axes: list[int], rank: int) -> str | None:
    firsts = [first for first in (False, True) if axes == list(range(1 + first, rank - 1 + first))]
    return data_format(rank - 2, firsts[0]) if firsts else None


def check_pooling(flow: Flow, source: Hashable, result: Hashable, axes: Sequence[int], is_usual: bool) -> None:
    """Raise NoPooling for a reduction that has another purpose. `axes` is empty if they are unknown.

    A mean or a max is the usual way to pool, so it counts unless it only normalizes. Sums and the rest have many uses,
    and count where they reduce an image, or are divided afterwards.
    """
    rank = flow.rank(source) or 0
    axes = _counted_from_first(axes, rank)
    is_of_images = rank > 3 and len(axes) > 1 and 0 not in axes
    if not (is_usual or is_of_images or (_batched_format(axes, rank) and is_divided(flow, result))):
        raise NoPooling
    if not (is_usual and is_of_images and _batched_format(axes, rank)) and is_statistic(flow, source, result):
        raise NoPooling


def reduced_format(tensor: Tensor, axes: Sequence[int]) -> str:
    """The data_format in which `axes` are the spatial ones."""
    rank = rank_of(tensor)
    reduced = _counted_from_first(axes, rank)
    if letters := _batched_format(reduced, rank):
        return letters
    if rank in (3, 4) and reduced == list(range(1, rank)):
        return "CHW" if rank == 3 else "CDHW"
    raise Unmodelled(f"It reduces axes {shown(reduced)} of {rank}, which are not the spatial axes.")
