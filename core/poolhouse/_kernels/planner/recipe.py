"""Translate an Arithmetic for the pooling kernels: choose the accumulator, and the formula that finishes it."""

import math
from typing import NamedTuple, assert_never

from ..._frameworks.dialect import UNSCALED
from ..._frameworks.rounding import Exact, Rounding
from ..._layer.arithmetic import Arithmetic, Kind, within
from ..._types import DTYPES, RANGES, is_float
from ..reduction import Reduction

_EIGHT_BYTES = {"float32": "float64", "float64": "float64", "uint64": "uint64"}


class Essentials(NamedTuple):
    """All that a recipe depends on. Most inputs of one layer agree in it, so a new shape seldom needs a new recipe."""

    arithmetic: Arithmetic
    taps: int
    """The most cells that a window reads. This and `window` are 1 where no recipe depends on them."""
    window: int
    """The most cells that a window's divisor counts."""
    pads_count: bool
    long_sums: bool
    index_bytes: int
    """The bytes that an index within one plane needs, or 0 without indices."""
    all_grouped: bool


def essentials(reduction: Reduction) -> Essentials:
    arithmetic, steps, axes = reduction.arithmetic, reduction.index_steps, reduction.by_letter()
    d, h, w = axes["D"], axes["H"], axes["W"]
    counts, cells = arithmetic.counts_padding, d.ksize * h.ksize * w.ksize
    if arithmetic.kind is not Kind.SUM or (is_float(arithmetic.in_type) and cells < 2**24):
        taps = window = 1  # their number bounds only sums of integers, and divisors that float32 cannot hold
    else:
        taps = d.most_taps * h.most_taps * w.most_taps
        window = cells if counts else taps
    index_bytes = 0
    if steps:
        each = zip(reduction.letters, reduction.axes, steps, strict=True)
        last_index = sum((axis.size - 1) * step for letter, axis, step in each if letter in "DHW")
        index_bytes = 4 if last_index < 2**31 else 8
    return Essentials(
        arithmetic,
        taps,
        window,
        counts and bool(d.before or d.after or h.before or h.after or w.before or w.after),
        reduction.long_sums,
        index_bytes,
        arithmetic.roundings is not None and arithmetic.roundings.grouped == axes["C"].size,
    )


class Accumulation(NamedTuple):
    """How taps are loaded and combined. See ph_accumulation in abi.h."""

    combine: str
    in_type: str
    acc_type: str
    load: str = "plain"
    lowest: bool = False
    magnitude: bool = False
    power: float = 0.0
    zero: int = 0
    scale: float = 0.0
    seed: float = 0
    lo: float = 0
    hi: float = 0


class Finishing(NamedTuple):
    """How an accumulator becomes a result. See ph_finishing in abi.h."""

    formula: str
    acc_type: str
    pooled_type: str
    out_type: str
    divides: bool
    bits: int
    saturates: bool = True
    in_zero: int = 0
    per_divisor: int = 0
    above: float = 1.0
    below: float = 1.0
    pre: float = 0.0
    post: int = 0
    in_scale: float = 0.0
    gain: float = 0.0
    root: float = 0.0
    lo: float = -math.inf
    hi: float = math.inf
    out_scale: float = 1.0
    out_zero: int = 0
    q_lo: int = 0
    q_hi: int = 0


class Recipe(NamedTuple):
    of_input: Accumulation
    of_partials: Accumulation
    finishings: tuple[Finishing, Finishing]
    grouped: int
    """The channels from here on get the second finishing. It is 0 if both are the same."""
    ordered: bool
    """Taps must be taken in row-major order."""
    trivial: bool
    """Finishing is at most a float division and a clamp, within one type."""
    clamps: bool
    counts_taps: bool
    """Finishing depends on each window's number of taps."""
    counts_divisors: bool
    """Finishing depends on each window's own divisor."""
    divisor: int
    keeps_first_nan: bool
    """The extreme skips NaN, and a last step restores it where it is a window's first tap."""


def size_of(name: str) -> int:
    return 16 if name == "int128" else DTYPES[name].itemsize


def _extreme_accumulation(case: Essentials, careful: bool) -> Accumulation:
    arithmetic = case.arithmetic
    has_indices, kind = case.index_bytes > 0, arithmetic.in_type
    combine = "arg" if has_indices else "best"
    if is_float(kind) and arithmetic.nan == "propagates":
        combine = "arg_nan" if has_indices else "best_nan" if careful else "best_watch"
    elif is_float(kind) and arithmetic.nan == "kept_if_first" and not (has_indices or careful):
        combine = "best_watch"
    accumulation = Accumulation(combine, kind, kind, lowest=arithmetic.op == "min")
    if size_of(kind) < 4 and (is_float(kind) or has_indices):
        accumulation = accumulation._replace(acc_type="float32" if is_float(kind) else "int32")
    if has_indices and not is_float(kind) and not arithmetic.roundings and not _distinct_as_floats(arithmetic):
        scale, zero = arithmetic.in_quant or (0.0, 0)
        accumulation = accumulation._replace(acc_type="float64", load="dequantize", scale=scale, zero=zero)
    if case.index_bytes == 8:  # an index has the size of its accumulator
        accumulation = accumulation._replace(acc_type=_EIGHT_BYTES.get(accumulation.acc_type, "int64"))
    return accumulation


def _distinct_as_floats(arithmetic: Arithmetic) -> bool:
    """Return whether different stored integers stay different, and well inside float32, when they become floats."""
    if arithmetic.in_quant is None:
        return size_of(arithmetic.in_type) < 8
    return size_of(arithmetic.in_type) <= 2 and 1e-30 < arithmetic.in_quant.scale < 1e30


def _sum_accumulation(case: Essentials) -> Accumulation:
    arithmetic, kind = case.arithmetic, case.arithmetic.in_type
    if not is_float(kind):
        lowest, highest = (case.taps * bound for bound in RANGES[kind])
        if arithmetic.roundings or not (arithmetic.in_quant or arithmetic.power or highest >= 2**53):
            wider = [name for name in ("int16", "uint16", "int32", "int64") if size_of(name) > size_of(kind)]
            wider = [name for name in wider if name != ("int16" if kind in ("uint8", "bool") else "uint16")]
            fitting = (name for name in wider if RANGES[name][0] <= lowest and highest <= RANGES[name][1])
            return Accumulation("add", kind, next(fitting, "int128"))
    load = "dequantize" if arithmetic.in_quant else "plain"
    if arithmetic.power:
        load = "square" if arithmetic.power.p == 2 else "power"
    narrow = is_float(kind) and load != "power" and not case.long_sums
    acc_type = "float32" if arithmetic.pooled_type != "float64" and (narrow or arithmetic.row_major) else "float64"
    scale, zero = arithmetic.in_quant or (0.0, 0)
    p, magnitude = (arithmetic.power.p, arithmetic.power.magnitude) if arithmetic.power else (0.0, False)
    return Accumulation("add", kind, acc_type, load, magnitude=magnitude, power=p, zero=zero, scale=scale)


def _exact_finishing(case: Essentials, base: Finishing, rounding: Rounding) -> Finishing:
    arithmetic = case.arithmetic
    in_zero, per_divisor, post = (arithmetic.in_quant or UNSCALED).zero_point, rounding.per_divisor, rounding.post
    if in_zero == per_divisor and not (case.pads_count or arithmetic.fixed_divisor):  # D is the number of taps
        in_zero = per_divisor = 0
    if arithmetic.kind is Kind.EXTREME and rounding.formula == "exact" and in_zero == post:
        in_zero = post = 0
    q_lo, q_hi = arithmetic.stored_bounds()
    lowest, highest = RANGES[arithmetic.in_type]
    is_mean = arithmetic.op == "avg" and not arithmetic.fixed_divisor and arithmetic.in_quant == arithmetic.out_quant
    return base._replace(
        formula=rounding.formula,
        saturates=not (is_mean and q_lo <= lowest and highest <= q_hi),
        in_zero=in_zero,
        per_divisor=per_divisor,
        above=rounding.above,
        below=rounding.below,
        pre=rounding.pre,
        post=post,
        q_lo=q_lo,
        q_hi=q_hi,
    )


def _real_finishing(case: Essentials, base: Finishing) -> Finishing:
    arithmetic = case.arithmetic
    lo, hi = within(arithmetic.finite, arithmetic.activation)
    q_lo, q_hi = arithmetic.clamp if arithmetic.integer_result else (0, 0)
    if not arithmetic.integer_result:
        lo, hi = within((lo, hi), arithmetic.clamp)
    made = base._replace(formula=arithmetic.to_integer, lo=lo, hi=hi, q_lo=q_lo, q_hi=q_hi)
    made = made._replace(pre=arithmetic.early_zero, post=base.out_zero - arithmetic.early_zero)
    if arithmetic.power:
        made = made._replace(root=arithmetic.power.p, gain=arithmetic.power.gain if arithmetic.power.gain != 1 else 0)
    if arithmetic.in_quant and not is_float(base.acc_type):  # dequantizing keeps the order, so it can wait until now
        made = made._replace(in_scale=arithmetic.in_quant.scale, in_zero=arithmetic.in_quant.zero_point)
        if arithmetic.in_quant == arithmetic.out_quant and _distinct_as_floats(arithmetic):  # and quantizing undoes it
            return _exact_finishing(case, base, Exact(post=base.out_zero))
    return made


def _with_bits(case: Essentials, finishing: Finishing) -> Finishing:
    arithmetic = case.arithmetic
    divisor = (arithmetic.fixed_divisor or case.window) if arithmetic.divides else 1
    largest = 0
    if not is_float(finishing.acc_type):
        largest = max(abs(bound - extra) for bound in RANGES[arithmetic.in_type] for extra in (0, finishing.in_zero))
        largest = largest * case.taps + abs(finishing.per_divisor) * divisor
    if finishing.formula == "reciprocal" and largest < 2**29:  # its error can then move nothing but a tie
        finishing = finishing._replace(formula="away")
    return finishing._replace(bits=largest.bit_length() if divisor < 2**24 else 128)


def _accumulation(case: Essentials, careful: bool) -> Accumulation:
    match case.arithmetic.kind:
        case Kind.EXTREME:
            return _extreme_accumulation(case, careful)
        case Kind.SUM:
            return _sum_accumulation(case)
    assert_never(case.arithmetic.kind)


def accumulator_type(reduction: Reduction) -> str:
    """Return the type in which a layer's taps are combined, which is the same with nodata as without."""
    if reduction.arithmetic.always_gathers:
        return "float64"
    return _accumulation(essentials(reduction), careful=False).acc_type


def _finishings(case: Essentials, acc_type: str) -> tuple[Finishing, Finishing, int]:
    """Return the finishing of the first channels, that of the rest, and the channel at which the rest begin."""
    arithmetic, roundings = case.arithmetic, case.arithmetic.roundings
    scale, zero = arithmetic.out_quant or UNSCALED
    types = acc_type, arithmetic.pooled_type, arithmetic.out_type
    base = Finishing("real", *types, arithmetic.divides, bits=0, out_scale=scale, out_zero=zero)
    rest = _with_bits(case, _exact_finishing(case, base, roundings.rest) if roundings else _real_finishing(case, base))
    if not (roundings and roundings.first and roundings.grouped and zero):  # at a zero point of 0 they agree
        return rest, rest, 0
    first = _with_bits(case, _exact_finishing(case, base, roundings.first))
    return (first, first, 0) if case.all_grouped else (first, rest, roundings.grouped)


def recipe(case: Essentials, careful: bool) -> Recipe:
    """Return the recipe. Unless it is `careful`, an extreme only reports NaN, even where that changes the result."""
    arithmetic, accumulation = case.arithmetic, _accumulation(case, careful)
    acc_type, adds, real = accumulation.acc_type, accumulation.combine == "add", is_float(accumulation.acc_type)
    first, last, grouped = _finishings(case, acc_type)
    neutral = (-math.inf, math.inf) if real else RANGES.get(acc_type, (0, 0))
    lo, hi = (last.lo, last.hi) if real else within((last.q_lo, last.q_hi), neutral)
    seed, clamps = 0 if adds else neutral[accumulation.lowest], (lo, hi) != neutral
    if real and not adds and accumulation.combine != "best_watch":  # the seed can be one side of the clamp
        seed, clamps = (lo, hi)[accumulation.lowest], math.isfinite((hi, lo)[accumulation.lowest])
    if real:
        trivial = last.formula == "real" and not last.root and acc_type == last.pooled_type == last.out_type
    else:
        trivial = last.formula == "exact" and acc_type == last.out_type and not (last.in_zero or last.post)
    partials = accumulation.combine if accumulation.combine in ("add", "best_nan") else "best"
    return Recipe(
        of_input=accumulation._replace(seed=seed, lo=lo, hi=hi),
        of_partials=Accumulation(partials, acc_type, acc_type, lowest=accumulation.lowest, seed=seed, lo=lo, hi=hi),
        finishings=(first, last),
        grouped=grouped,
        ordered=accumulation.combine.startswith("arg") or (adds and real and arithmetic.row_major),
        trivial=trivial,
        clamps=clamps,
        counts_taps=adds and (last.in_zero != 0 or last.formula == "per_axis"),
        counts_divisors=arithmetic.divides and not arithmetic.fixed_divisor,
        divisor=arithmetic.fixed_divisor or 1,
        keeps_first_nan=real and accumulation.combine == "best" and arithmetic.nan == "kept_if_first",
    )
