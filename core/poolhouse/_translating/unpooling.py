"""The graphs of an unpooling layer in another runtime, within the user's limits."""

from .._errors import PoolError
from .._explaining.shape import PartialShape
from .._frameworks.framework import Runtime
from .._frameworks.target import Inexpressible
from .._layer.unpooling import UnpoolParams
from .._types import is_float
from .limits import NO_LIMITS, Limits
from .lowering.placing import Placing, placings
from .lowering.unpooled import unpooled_sizes


def unpooling_forms(
    params: UnpoolParams, sizes: PartialShape, dtype: str, to: Runtime, limits: Limits = NO_LIMITS
) -> list[Placing]:
    """Return the plainest form, and then the plainest exact one, if that is another. `translate` gives the last.

    `sizes` are those of the values. A graph takes those as its `input`, and as its `indices` those of the dialect in
    `params`. Its shapes have a variable only for an unknown size.
    """
    try:
        forms = placings(unpooled_sizes(params, sizes, dtype), dtype, to)
    except Inexpressible as obstacle:
        raise PoolError("to", f"to: {to.name} cannot express this layer: {obstacle}.") from None
    if limits.integer_only and is_float(dtype):
        why = f"its input is {dtype}; give the type and the scales of the quantized layer"
        raise PoolError("integer_only", f"integer_only: this layer needs floats, since {why}.")
    allowed = [form for form in forms if not limits.avoided_in(form.graph)]
    if not allowed:
        needed = " and ".join(dict.fromkeys(name for form in forms for name in limits.avoided_in(form.graph)))
        raise PoolError("avoid", f"avoid: {to.name} has no form of this layer without {needed}.")
    best = next((form for form in allowed if not form.reason), allowed[0])
    return [best] if best is allowed[0] else [allowed[0], best]
