"""A fused average that does not compute what its graph says."""

from .._layer.layer import Layer, checked
from .._layer.params import Params

OVERHANG = "its fused average counts the cells that ceil_mode adds past the padding in the divisor"


def as_graph_says(params: Params, layers: list[Layer]) -> Params | None:
    """The layer without fusion, if fusion changes a divisor in any of `layers`, which are its trial shapes."""
    counts_overhang = (
        params.runtime.dialect.fusion and layers[0].arithmetic.fixed_divisor and not params.divisor_override
    )
    has_overhang = any(axis.end > axis.size + axis.after for layer in layers for axis in layer.spatial_axes)
    if not (counts_overhang and has_overhang):
        return None
    return checked(params.model_dump(exclude_unset=True, exclude={"variant", "as_uint8"}))
