"""How indices that are numbered in one way become those of another."""

import math
from collections.abc import Mapping

from ..._frameworks.actions import Digit, Renumber
from ..._frameworks.sizes import Size
from ..._layer.layer import INDEX_ORDERS, Layer, index_steps_of
from ..._layer.windows import Axis

Steps = Mapping[str, Size]
"""What one step along each axis adds to an index. It is 0 for an axis that the index leaves out."""
_PLANE = "P"


def _change(
    letters: str, sizes: Mapping[str, Size], order: str, given: Steps, wanted: Steps, gathers: dict[str, list[int]]
) -> Renumber | None:
    """Return the action for indices that have the layout `letters`, and count the axes of `order` from the slowest."""
    long = [letter for letter in dict.fromkeys(letters) if sizes[letter] not in (0, 1)]
    if not gathers and all(wanted[letter] == given[letter] for letter in long):
        return None
    slowest = next((letter for letter in order if letter in long and given[letter]), "")
    digits = [
        Digit(given[letter], None if letter == slowest else sizes[letter], gathers.get(letter), wanted[letter])
        for letter in long
        if given[letter] and wanted[letter]
    ]
    places = [(letters.index(letter), wanted[letter]) for letter in long if wanted[letter] and not given[letter]]
    return Renumber(digits or [Digit(1, 1, None, 1)], places)


def renumbering(layer: Layer, letters: str, index_order: str, gathers: dict[str, list[int]]) -> Renumber | None:
    """Return the action that renumbers the indices of an operator, or None if it counts as the source does.

    The operator has the layout `letters`, counts in `index_order`, and reads its input after these gathers.
    """
    assert layer.index_steps
    axes = {**layer.axes, **{letter: Axis(len(cells), 1) for letter, cells in gathers.items()}}
    sizes, given = {letter: axis.size for letter, axis in axes.items()}, index_steps_of(index_order, axes)
    return _change(letters, sizes, INDEX_ORDERS[index_order], given, layer.index_steps, gathers)


def renumbering_for_unpooling(letters: str, shape: Mapping[str, Size], given: str, wanted: str) -> Renumber | None:
    """Return the action that renumbers indices into a tensor of this shape, or None if that would change nothing.

    The indices have the layout `letters`. They count along the axes `given`, and are to count along those `wanted`.
    Every dialect counts the cells of a plane alike, so that all spatial axes make one digit.
    """
    sizes = {letter: shape.get(letter, 1) for letter in "NC"}
    sizes[_PLANE] = math.prod(size for letter, size in shape.items() if letter not in "NC")

    def merged(axes: str) -> str:
        return "".join(letter if letter in "NC" else _PLANE for letter in axes)

    def steps(axes: str) -> Steps:
        order = [*dict.fromkeys(merged(axes))]
        counted = {letter: math.prod(sizes[later] for later in order[at + 1 :]) for at, letter in enumerate(order)}
        return dict.fromkeys(sizes, 0) | counted

    return _change(merged(letters), sizes, merged(given), steps(given), steps(wanted), {})
