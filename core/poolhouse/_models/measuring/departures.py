"""Where a runtime, as it is run by default, may not give what `pool` gives for it."""

from ..._checkpoint import checkpoint
from ..._frameworks.actions import Pool
from ..._frameworks.target import Departure, Usage
from ..._layer.arithmetic import Kind
from ..._layer.layer import Layer
from ..._layer.params import Params
from .probes import windows_of

OWN_ORDER = "adds the floats in an order of its own, which can move a result that is near a half by a step"


def _usage(params: Params, layer: Layer, in_file: Params) -> Usage:
    axes, arithmetic, windows = layer.spatial_axes, layer.arithmetic, layer.windows
    pool = Pool(
        arithmetic.op,
        [axis.ksize for axis in axes],
        [axis.stride for axis in axes],
        [axis.dilation for axis in axes],
        padding=windows.padding,
        pads=[[axis.before, axis.after] for axis in axes],
        counts_padding=arithmetic.counts_padding,
        indices=layer.index_steps is not None,
        output_size=list(windows.output_size),
        activation=params.activation,
        quantization=arithmetic.in_quant,
        output_quantization=arithmetic.out_quant,
        channels_last=windows.channels_last,
    )
    sizes, is_whole = [axis.size for axis in axes], all(axis.is_whole for axis in axes)
    is_ported = params.dialect != in_file.dialect
    states_dilations = not is_ported and in_file.dilations is not None
    return Usage(pool, arithmetic.in_type, sizes, is_whole, is_ported, states_dilations)


def departure_of(params: Params, layers: list[Layer], in_file: Params) -> Departure | None:
    """Return how the runtime of `params` departs from its dialect on any of the trial shapes, if it does.

    `in_file` is the layer as the file has it.
    """
    found = (params.runtime.target.departs(_usage(params, layer, in_file)) for layer in layers)
    return min(filter(None, found), key=lambda one: one.params is not None, default=None)


def order_shows(layers: list[Layer], has_known_divisors: bool) -> bool:
    """Return whether another order of adding or dividing the dequantized cells could move a result by a step."""
    arithmetic = layers[0].arithmetic
    if arithmetic.roundings or arithmetic.kind is Kind.EXTREME or not arithmetic.integer_result:
        return False
    if arithmetic.power or not has_known_divisors:
        return True
    for layer in layers:
        windows, are_all = windows_of(layer)
        if not are_all:
            return True
        for sums in {window.sums(layer.arithmetic) for window in windows}:
            checkpoint()
            if not (sums.are_clear_of_halves or (sums.are_exact_in_floats and sums.divisor.bit_count() == 1)):
                return True
    return False
