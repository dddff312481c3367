"""Turn the parameters that concern numbers into a description of what the kernels compute."""

import enum
import functools
import math
from dataclasses import dataclass
from typing import Any, Literal, assert_never

from .._errors import PoolError, refusal
from .._frameworks.activations import CLAMPS
from .._frameworks.dialect import UNSCALED, Average, Dialect, NanRule, Quantization, Roundings
from .._frameworks.rounding import Exact, HalfEven, half_away
from .._types import RANGES, float32, is_float, rounded_to
from .geometry import Windowing, counts_overhang, counts_padding, replicates_border
from .missing import NONE_MISSING, Detour, Missing, detour_around, stored_nodata
from .params import Op, Params
from .quantization import quantizations

ToInteger = Literal["real", "nearest", "quantize", "half_up"]

ACTIVATIONS = {"NONE": (-math.inf, math.inf), **CLAMPS}


class Kind(enum.Enum):
    """How the taps of a window become one value. Code that dispatches on it ends in `assert_never`."""

    EXTREME = enum.auto()
    """One of the taps is chosen. A mode and a median count as such."""
    SUM = enum.auto()


def kind_of(op: Op) -> Kind:
    match op:
        case "max" | "min" | "mode" | "median":
            return Kind.EXTREME
        case "avg" | "sum" | "lp":
            return Kind.SUM
    assert_never(op)


@dataclass(frozen=True)
class Power:
    """lp is (sum(x ** p) / D * gain) ** (1 / p), without D unless Arithmetic.divides."""

    p: float
    magnitude: bool
    gain: int = 1


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """How the cells of a window become one result, down to the order in which they are added."""

    op: Op
    kind: Kind
    in_type: str
    out_type: str
    in_quant: Quantization | None = None
    out_quant: Quantization | None = None

    divides: bool
    counts_padding: bool = False
    fixed_divisor: int | None = None
    replicates_border: bool = False
    nan: NanRule = "propagates"
    power: Power | None = None

    roundings: Roundings | None
    """It is set if the pooling is exact, in integers. Otherwise the next five fields apply."""
    pooled_type: str
    row_major: bool = True
    finite: tuple[float, float] = (-math.inf, math.inf)
    to_integer: ToInteger = "real"
    early_zero: int = 0
    """What `quantize` adds before it rounds, and takes off the zero point that it adds afterwards."""

    activation: tuple[float, float] = ACTIVATIONS["NONE"]
    integer_result: bool
    clamp: tuple[Any, Any]
    """It holds output_min and output_max, or else the range of the result's type."""

    missing: Missing | None = None
    always_gathers: bool = False
    """It needs the gathering kernels even without nodata, for its op or its type."""
    rounds_once: bool = False
    """The sum is exact, or in float64, and goes to the output's type in one rounding. No framework does that."""
    wraps: bool = False
    """A sum of integers keeps its low bits, and is not clamped."""

    @property
    def nodata(self) -> float | None:
        return self.missing.nodata if self.missing else None

    @property
    def fill(self) -> float:
        return self.missing.fill if self.missing else 0

    @property
    def detour(self) -> Detour | None:
        """How the results of enough valid cells are kept off the fill, if they must be."""
        is_reserved = self.missing is not None and self.missing.reserves_fill
        return detour_around(self.fill, self.out_type, self.result_bounds()) if is_reserved else None

    @property
    def gathers(self) -> bool:
        """Whether it runs on the gathering kernels."""
        return self.always_gathers or self.missing is not None

    def __hash__(self) -> int:
        """Hash only a few fields, as this is done for every new shape."""
        return hash((self.op, self.in_type, self.in_quant, self.clamp, self.missing))

    def _stored(self, bound: float) -> float:
        scale, zero_point = self.out_quant or UNSCALED
        halves_up = self.to_integer == "half_up"
        steps = float32(float32(bound * float32(1 / scale)) + 0.5) if halves_up else float32(bound / scale)
        if math.isinf(steps):
            return steps
        return zero_point + (math.floor(steps) if halves_up else half_away(steps) if self.roundings else round(steps))

    def stored_activation(self) -> tuple[float, float]:
        """Return the activation's bounds for an integer result, in stored units."""
        return self._stored(self.activation[0]), self._stored(self.activation[1])

    def stored_bounds(self) -> tuple[int, int]:
        """Return the bounds of an integer result after both the activation and the clamp, in stored units."""
        return within(self.stored_activation(), self.clamp)

    def result_bounds(self) -> tuple[Any, Any]:
        """Return the bounds that every clamp together leaves, in the units of the output."""
        if not self.integer_result:
            return within(within(self.finite, self.activation), self.clamp)
        lo, hi = self.stored_bounds()
        if self.out_quant and is_float(self.out_type):
            scale, zero_point = self.out_quant
            return float32(float32(lo - zero_point) * scale), float32(float32(hi - zero_point) * scale)
        return lo, hi


def full_range(name: str) -> tuple[Any, Any]:
    """Return the clamp that changes no value of this type. int128 holds a pyramid's totals."""
    return (-math.inf, math.inf) if is_float(name) else RANGES.get(name, (-(2**127), 2**127 - 1))


@functools.lru_cache(256)
def plain_arithmetic(
    op: Op, in_type: str, out_type: str, missing: Missing = NONE_MISSING, wraps: bool = False
) -> Arithmetic:
    """Return the arithmetic of `downsample`: it adds in row-major order, and rounds once, with halves to even."""
    kind, is_exact = kind_of(op), not (is_float(in_type) or is_float(out_type))
    return Arithmetic(
        op=op,
        kind=kind,
        in_type=in_type,
        out_type=out_type,
        divides=op == "avg",
        roundings=Roundings(HalfEven() if op == "avg" else Exact()) if is_exact else None,
        pooled_type=in_type if is_float(in_type) and kind is Kind.EXTREME else "float64",
        to_integer="real" if is_float(out_type) else "nearest",
        integer_result=not is_float(out_type),
        clamp=full_range(out_type),
        missing=missing,
        rounds_once=True,
        wraps=wraps,
    )


def within(bounds: tuple[Any, Any], outer: tuple[Any, Any]) -> tuple[Any, Any]:
    """Return one clamp that does what `bounds` and then `outer` do."""
    return min(max(bounds[0], outer[0]), outer[1]), min(max(bounds[1], outer[0]), outer[1])


def check_numbers(params: Params) -> None:
    """Refuse parameters about numbers that are wrong for any input."""
    for name, ops in (("p", ["lp"]), ("divisor_override", ["avg"]), ("return_indices", ["max", "min"])):
        if getattr(params, name) and params.op not in ops:
            raise refusal(name, f"unset unless op is {' or '.join(ops)}", getattr(params, name))
    if params.nodata is None:
        if (params.min_valid or 1) > 1:
            raise refusal("min_valid", "1 unless nodata is given", params.min_valid)
    elif params.op == "lp" or params.return_indices:
        raise refusal("nodata", "unset with lp or return_indices", params.nodata)
    sizes = params.output_size if isinstance(params.output_size, list) else [params.output_size]
    if params.runtime.dialect.is_global_average and (params.op != "avg" or set(sizes) != {1}):
        advice = f"Give op avg and output_size 1, or choose plain {params.dialect} for this layer"
        raise PoolError("variant", f"The variant {params.runtime.name} is only a global average. {advice}.")
    reason = params.runtime.dialect.lacks_quantized_average
    if reason and params.op == "avg" and (params.input_scale or params.input_range):
        name = "input_scale" if params.input_scale else "input_range"
        raise PoolError(
            name,
            f"{name} must be unset for an average in {params.dialect}: its quantized (int8 or uint8) average has no"
            f" rule of its own, as {reason}.",
        )


def _clamp(params: Params, kind: str) -> tuple[Any, Any]:
    lowest, highest = full_range(kind)
    lo = lowest if params.output_min is None else params.output_min
    hi = highest if params.output_max is None else params.output_max
    for name, value in (("output_min", lo), ("output_max", hi)):
        if not is_float(kind) and not (isinstance(value, int) and lowest <= value <= highest):
            raise refusal(name, f"an integer from {lowest} to {highest} for a result of {kind}", value)
    if lo > hi:
        raise refusal("output_min", f"at most output_max ({hi})", lo)
    return (rounded_to(lo, kind), rounded_to(hi, kind)) if is_float(kind) else (lo, hi)


def _quantized_roundings(params: Params, dialect: Dialect, case: Average) -> Roundings | None:
    if dialect.quantized_average is None or params.op == "lp":
        return None
    if params.op == "avg":
        return dialect.quantized_average(case)
    if case.in_quant.scale == case.out_quant.scale:
        return Roundings(Exact(post=case.out_quant.zero_point))
    return dialect.quantized_average(Average(case.in_quant, case.out_quant))


def _check_bool(params: Params, in_type: str, out_type: str) -> None:
    if out_type == "bool" and (in_type != "bool" or kind_of(params.op) is Kind.SUM):
        allowed = f"a number's type, such as float32, for the {params.op} of {in_type}"
        raise refusal("output_dtype", allowed, params.output_dtype)


def _missing(params: Params, dialect: Dialect, windows: Windowing, in_type: str, out_type: str) -> Missing | None:
    if params.nodata is None:
        return None
    if kind_of(params.op) is Kind.SUM and (params.input_scale or params.input_range):
        raise refusal("nodata", f"unset for the {params.op} of quantized values", params.nodata)
    if dialect.replicates_border and params.op in ("max", "min") and max(windows.dilations) > 1:
        raise refusal("nodata", f"unset with dilations in {dialect.name}, which reads border cells", params.nodata)
    nodata = stored_nodata(params.nodata, in_type, "input")
    return Missing(nodata, stored_nodata(params.nodata, out_type, "output"), params.min_valid or 1, reserves_fill=True)


def arithmetic(
    params: Params, dialect: Dialect, windows: Windowing, in_type: str, channels: int, is_whole: bool
) -> Arithmetic:
    """`is_whole` says that the window is the whole input, where a fused operator could tell."""
    kind, cast = kind_of(params.op), params.output_dtype
    stored = cast if cast and not is_float(cast) else in_type
    in_quant, out_quant = quantizations(params, dialect, in_type, stored)
    out_type = cast or ("float32" if in_quant and not out_quant else in_type)
    _check_bool(params, in_type, out_type)
    missing, ranks = _missing(params, dialect, windows, in_type, out_type), params.op in ("mode", "median")
    replicates = replicates_border(params, dialect)
    # The pooling kernels have no vectors for these types.
    is_wide = in_type in ("uint32", "uint64") and params.op != "lp"
    always_gathers = ranks or (is_wide and not (in_quant or replicates or params.return_indices))
    plain_integers = not is_float(in_type) and in_quant is None
    pooled_type = "float64" if plain_integers else "float32" if in_quant else in_type

    roundings, fixed_divisor, early_zero = None, params.divisor_override, 0
    if counts_overhang(params, dialect, windows):
        fixed_divisor = fixed_divisor or math.prod(windows.ksize)
    to_integer: ToInteger = (
        dialect.quantizer if out_quant else "nearest" if plain_integers and not is_float(out_type) else "real"
    )
    if in_quant and out_quant:
        case = Average(
            in_quant,
            out_quant,
            channels,
            channels_last=windows.channels_last or channels == 1,
            rank=len(windows.ksize),
            adaptive=bool(windows.output_size),
            one_cell=set(windows.output_size) == {1},
            fixed_divisor=params.divisor_override is not None,
            in_type=in_type,
        )
        roundings = _quantized_roundings(params, dialect, case)
        if dialect.fusion and params.op == "avg" and in_type == stored and in_type in dialect.fusion.types:
            roundings = dialect.fusion.whole_input(case) if is_whole else None
            early_zero = 0 if is_whole else out_quant.zero_point - RANGES[in_type][0] * params.as_uint8
            if windows.ceil_mode and counts_padding(params, dialect):  # a fused operator then counts the overhang too
                fixed_divisor = fixed_divisor or math.prod(windows.ksize)
    elif plain_integers and not is_float(out_type) and params.op != "lp":
        is_of_bytes = in_type in ("int8", "uint8") and max(windows.dilations) == 1
        average = (is_of_bytes and dialect.byte_average) or dialect.plain_average
        roundings = Roundings(average() if params.op == "avg" else Exact())

    power, divides = None, params.op == "avg"
    if params.op == "lp":
        rescales = dialect.lp == "signed" and not windows.output_size
        divides = rescales or dialect.lp == "mean"
        power = Power(params.p or 2.0, dialect.lp != "signed", math.prod(windows.ksize) if rescales else 1)

    nan: NanRule = "propagates" if ranks else dialect.nan_with_indices if params.return_indices else dialect.nan
    lowest, highest = RANGES[pooled_type]
    integer_result = out_quant is not None or not is_float(out_type)
    return Arithmetic(
        op=params.op,
        kind=kind,
        in_type=in_type,
        out_type=out_type,
        in_quant=in_quant,
        out_quant=out_quant,
        divides=divides,
        counts_padding=counts_padding(params, dialect),
        fixed_divisor=fixed_divisor,
        replicates_border=replicates,
        nan=nan,
        power=power,
        roundings=roundings,
        pooled_type=pooled_type,
        row_major=params.summation == "row_major" or always_gathers or (in_quant is not None and params.op == "avg"),
        finite=(
            lowest if dialect.finite_results or (nan, params.op) == ("skipped", "max") else -math.inf,
            highest if dialect.finite_results or (nan, params.op) == ("skipped", "min") else math.inf,
        ),
        to_integer=to_integer,
        early_zero=early_zero,
        activation=ACTIVATIONS[params.activation],
        integer_result=integer_result,
        clamp=_clamp(params, stored if integer_result else pooled_type),
        missing=missing,
        always_gathers=always_gathers,
    )
