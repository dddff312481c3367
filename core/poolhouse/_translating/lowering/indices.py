"""How the indices that a target gives become those of the source."""

from ..._frameworks.actions import Digit, Renumber
from ..._layer.layer import Layer, index_steps_of
from ..._layer.windows import Axis


def renumbering(layer: Layer, letters: str, index_order: str, gathers: dict[str, list[int]]) -> Renumber | None:
    """Return the action that renumbers the indices of an operator, or None if it counts as the source does.

    The operator has the layout `letters`, counts in `index_order`, and reads its input after these gathers.
    """
    ours = layer.index_steps
    assert ours
    axes = {**layer.axes, **{letter: Axis(len(cells), 1) for letter, cells in gathers.items()}}
    theirs = index_steps_of(index_order, axes)
    long = [letter for letter in letters if axes[letter].size > 1]
    if not gathers and all(ours[letter] == theirs[letter] for letter in long):
        return None
    slowest = max(long, key=theirs.__getitem__, default="")
    digits = [
        Digit(theirs[letter], None if letter == slowest else axes[letter].size, gathers.get(letter), ours[letter])
        for letter in long
        if theirs[letter] and ours[letter]
    ]
    places = [(letters.index(letter), ours[letter]) for letter in long if ours[letter] and not theirs[letter]]
    return Renumber(digits or [Digit(1, 1, None, 1)], places)
