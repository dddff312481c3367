"""`explain`, for one element of a layer's output or for one cell of its gradient."""

from collections.abc import Sequence
from typing import Any, Unpack

from .._arrays.dispatch import as_array
from .._arrays.plan import with_own_keywords
from .._layer.layer import checked
from .._layer.params import Keywords, Params
from .._types import Array
from .answers import ExplainAnswer
from .gradient import GradientExplanation
from .output import OutputExplanation


class Explanation:
    """It explains a layer on one input. A caller can learn the cost before any of the work is done."""

    def __init__(self, params: Params, x: Array, output_gradient: Array | None = None) -> None:
        self._kind = (
            OutputExplanation(params, x) if output_gradient is None else GradientExplanation(params, x, output_gradient)
        )
        self.cost = self._kind.cost
        """The most that an answer takes, whatever its index. All of its memory counts as `scratch_bytes`."""

    def answer(self, index: Any) -> ExplainAnswer:
        return self._kind.answer(index)


def explain(
    x: Any, *, index: int | Sequence[int], output_gradient: Any = None, **keywords: Unpack[Keywords]
) -> ExplainAnswer:
    """Return the window and the arithmetic behind one element of `pool(x, **keywords)`.

    `index` has one integer per output axis, or is a row-major position. The answer has the `value`; the window's
    `cells` (the first 1024), each with its `position` in the input, its `kind` (input, padding or overhang) and its
    `value`; their `counts` by kind; the `sum` and the `divisor` where they apply; and the `steps` to the value.

    With `output_gradient`, `index` is a cell of `x`, and `value` is that cell of `gradient(x, output_gradient)`. The
    answer then lists the `windows` that hold the cell (the first 1024), each with the `share` that it hands on and why.
    """
    cells, own = with_own_keywords(x, checked(keywords).stated)
    given = None if output_gradient is None else as_array(output_gradient, "output_gradient")
    return Explanation(checked({**keywords, **own}), as_array(cells), given).answer(index)
