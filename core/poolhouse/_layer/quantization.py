"""The scales and zero points of a layer's two sides."""

from .._errors import PoolError, refusal
from .._frameworks.dialect import Dialect, Quantization
from .._frameworks.rounding import half_away
from .._types import RANGES, float32, is_float
from .params import Params


def _from_range(name: str, bounds: list[float], stored: str) -> Quantization:
    """Derive a scale and a zero point from a range, as TFLite's converter does."""
    lo, hi = min(float32(bounds[0]), 0.0), max(float32(bounds[1]), 0.0)
    lowest, highest = RANGES[stored]
    scale = max(-lo, hi) / highest if stored == "int16" else (hi - lo) / (highest - lowest)
    if float32(scale) < 2.0**-126:
        raise refusal(name, f"wide enough to give {stored} a scale that is a normal float32", bounds)
    zero_point = 0 if stored == "int16" else min(half_away(lowest - lo / scale), highest)
    return Quantization(float32(scale), zero_point)


def _side(params: Params, side: str, stored: str, default: Quantization | None) -> Quantization | None:
    scale, zero_point, bounds = (getattr(params, f"{side}_{name}") for name in ("scale", "zero_point", "range"))
    if bounds is not None and (scale is not None or zero_point is not None):
        raise refusal(f"{side}_range", f"unset when {side}_scale or {side}_zero_point is given", bounds)
    if (is_float(stored) or stored == "bool") and (scale or bounds):
        name = f"{side}_scale" if scale else f"{side}_range"
        raise refusal(
            name,
            f"unset for {stored} values, as only integers are quantized (give an integer dtype, such as int8)",
            scale or bounds,
        )
    if bounds is not None:
        return _from_range(f"{side}_range", bounds, stored)
    if default is not None:
        scale, zero_point = scale or default.scale, default.zero_point if zero_point is None else zero_point
    if scale is None:
        if zero_point:
            raise refusal(f"{side}_zero_point", f"0 when there is no {side}_scale", zero_point)
        return None
    lowest, highest = RANGES[stored]
    if not lowest <= (zero_point or 0) <= highest:
        raise refusal(f"{side}_zero_point", f"from {lowest} to {highest} for {stored}", zero_point)
    return Quantization(scale, zero_point or 0)


def quantizations(
    params: Params, dialect: Dialect, in_type: str, stored: str
) -> tuple[Quantization | None, Quantization | None]:
    """Return the quantization of the input and of the output. `stored` is the type of an integer result."""
    in_quant = _side(params, "input", in_type, None)
    asked = "output_range" if params.output_range else "output_scale"
    if getattr(params, asked) and in_quant is None and (is_float(stored) or not is_float(in_type)):
        allowed = "unset unless the input is quantized, or is of floats with an integer output_dtype"
        raise refusal(asked, allowed, getattr(params, asked))
    out_quant = _side(params, "output", stored, in_quant if dialect.keeps_quantization else None)
    if in_quant and out_quant and dialect.check_quantization:
        try:
            dialect.check_quantization(in_quant, out_quant)
        except PoolError as error:
            if params.output_range:
                raise PoolError(error.parameter, f"{error} That value comes from output_range.") from None
            raise
    return in_quant, out_quant


def stored_zero(params: Params, dialect: Dialect, stored: str) -> int:
    """Return the value that stands for a real 0 in a layer's output, which has this type."""
    if is_float(stored) or stored == "bool":
        return 0
    in_quant = _side(params, "input", stored, None)
    out_quant = _side(params, "output", stored, in_quant if dialect.keeps_quantization else None)
    return out_quant.zero_point if out_quant else 0
