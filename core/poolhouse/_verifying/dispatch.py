"""`compare` takes a layer, its gradient or its unpooling, by the tensors that it is given."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from .._arrays.dispatch import as_array, keywords_of
from .._backward import as_output
from .._errors import refusal
from .._layer.layer import checked
from .._layer.unpooling import UnpoolKeywords, checked_unpooling
from .._types import Array
from .answers import CompareAnswer
from .backward.comparison import BackwardComparison
from .backward.gradient import GradientComparison
from .backward.unpooling import UnpoolingComparison
from .compare import Comparison
from .expected import Printed


def comparison_of(
    keywords: Mapping[str, Any],
    x: Array,
    dialects: Any = None,
    expected: Any = None,
    printed: Any = None,
    *,
    output_gradient: Array | None = None,
    indices: Array | None = None,
) -> Comparison | BackwardComparison:
    """Check a request, and return its comparison before any of the work is done. `keywords` may have `output_shape`.

    Every kind has `cost`, `bytes_per_output`, `runs`, `input_bytes`, `listed_bytes` and `answer`.
    """
    if indices is not None:
        if output_gradient is not None:
            raise refusal("indices", "unset with output_gradient, as they ask for unpool", indices)
        return UnpoolingComparison(checked_unpooling(keywords), x, indices, dialects, expected, printed)
    if (shape := keywords.get("output_shape")) is not None:
        raise refusal("output_shape", "given with indices, as it is the shape that they are unpooled to", shape)
    params = checked({name: value for name, value in keywords.items() if name != "output_shape"})
    if output_gradient is not None:
        return GradientComparison(params, x, output_gradient, dialects, expected, printed)
    return Comparison(params, x, dialects, expected, printed)


def compare(
    x: Any,
    *,
    dialects: str | Sequence[str] | None = None,
    expected: Any = None,
    printed: Printed | None = None,
    output_gradient: Any = None,
    indices: Any = None,
    **keywords: Unpack[UnpoolKeywords],
) -> CompareAnswer:
    """Pool `x` in several runtimes, and measure each against the request's own or `expected`.

    `dialects` names them, or is "all". The default is five frameworks, each on its default variant.

    `groups` lists the dialects that agree. `dialects` has, for each, its `differences`, `max_difference`,
    `first_difference` and `causes`, or why it `refused`. `expected` is your own output, or a pair of that and its
    indices. `matches` lists the dialects that give it, `runtimes` every runtime that does, and `bit_for_bit` those that
    need no allowance for rounding. If none does, `slips` names the mistakes that would; and if none would, `pattern`
    says what the wrong cells have in common.

    Floats that look rounded by a printout are held only to their digits. `printed` says which sides may be so:
    "both" (the default), "input", "expected" or "neither".

    With `output_gradient` it compares `gradient` in place of `pool`. With `indices` it compares `unpool`, to which `x`
    is the pooled values, and takes `output_shape`. `expected` is then your own kernel's result, and if that passes,
    `notes` names the faults that these data could not have shown.
    """
    own = keywords_of(x, keywords) if indices is None else as_output(keywords_of(x, {}))
    given = {**keywords, **{name: value for name, value in own.items() if keywords.get(name) is None}}
    beside = {"output_gradient": output_gradient, "indices": indices}
    tensors = {name: as_array(tensor, name) for name, tensor in beside.items() if tensor is not None}
    return comparison_of(given, as_array(x), dialects, expected, printed, **tensors).answer()
