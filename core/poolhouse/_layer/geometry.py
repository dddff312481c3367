"""Turn the user's words about windows into one Axis for each axis."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import PoolError, refusal, shown
from .._frameworks.dialect import Dialect
from .params import ALLOWED, Params
from .windows import Axis, adaptive, same, sliding

_MOST_TAPS = 2**53  # a divisor must be exact in float64
_WIDEST = 2**60  # a window's cells must be addressable in 64 bits


@dataclass(frozen=True)
class Windowing:
    """The windows as far as they are known without the input's sizes. The tuples have one entry per spatial axis."""

    data_format: str
    output_format: str
    ksize: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: str
    pads: tuple[tuple[int, int], ...]
    ceil_mode: bool
    output_size: tuple[int, ...]
    """It is empty unless the pooling is adaptive. 0 keeps an axis; in a Layer, the axis's size stands there instead."""
    channel_window: int
    channels_last: bool
    """Whether channels come last in the memory of the framework whose answer is wanted."""
    keeps_last_window: bool = False
    """Whether ceil_mode keeps a last window that starts past the input. It then applies to SAME padding too."""

    def axis(self, index: int, size: int) -> Axis:
        if self.output_size:
            return adaptive(size, self.output_size[index])
        window = size, self.ksize[index], self.strides[index], self.dilations[index]
        pads = self.pads[index]
        if self.padding.startswith("SAME"):
            axis = same(*window, lower=self.padding == "SAME_LOWER")
            if not self.keeps_last_window:
                return axis
            pads = axis.before, axis.after
        return sliding(*window, pads, self.ceil_mode, self.keeps_last_window)


@functools.cache
def spatial(data_format: str) -> str:
    return data_format.replace("N", "").replace("C", "")


def check_windows(params: Params) -> None:
    """Check the rules about windows that hold for any input."""
    pads = params.explicit_paddings
    if params.output_size is not None:
        clashes = {
            "ksize": params.ksize is not None,
            "strides": params.strides is not None,
            "dilations": max(_listed(params.dilations or 1)) > 1,
            "padding": params.padding not in (None, "VALID"),
            "explicit_paddings": pads not in (None, []),
            "ceil_mode": params.ceil_mode,
        }
        if clash := next((name for name in clashes if clashes[name]), None):
            raise refusal("output_size", f"unset when {clash} is given, as it sets the windows", params.output_size)
    elif params.ksize is None:
        raise PoolError("ksize", f"ksize is required unless output_size is given: {ALLOWED['ksize']}.")
    if pads in (None, []):
        if params.padding == "EXPLICIT":
            raise refusal("explicit_paddings", "given when padding is EXPLICIT", pads)
    elif params.padding not in (None, "EXPLICIT"):
        raise refusal(
            "explicit_paddings", f"unset when padding is {params.padding} (or unset padding to use them)", pads
        )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _data_format(params: Params, dialect: Dialect, rank: int) -> str:
    data_format: str | None = params.data_format
    if data_format is None:
        if rank not in dialect.default_ranks:
            choices = {1: "W", 2: "HW, WC or CW", 3: "HWC (a photograph), NWC or NCW (sequences), CHW or DHW"}
            advice = f"give {choices[rank]}" if rank in choices else "an input has 1 to 5 axes"
            raise PoolError("data_format", f"data_format has no default for {rank} axes in {dialect.name}: {advice}.")
        letters = "DHW"[5 - rank :]
        data_format = f"NC{letters}" if dialect.channels_first else f"N{letters}C"
    if len(data_format) != rank:
        raise refusal("data_format", f"one letter for each of the input's {rank} axes", data_format)
    return data_format


def _by_letter(name: str, given: Any, values: Sequence[Any], data_format: str, neutral: Any) -> dict[str, Any]:
    """Spread one value per spatial axis, or per axis, over N, C and the spatial letters."""
    for letters in (spatial(data_format), data_format):
        if len(values) == len(letters):
            return {"N": neutral, "C": neutral} | dict(zip(letters, values, strict=True))
    each = "pair" if isinstance(neutral, tuple) else "value"
    allowed = f"one integer, or one {each} for each spatial axis ({spatial(data_format)}) or every axis ({data_format})"
    raise refusal(name, allowed, given)


def _sizes(name: str, given: int | list[int], data_format: str) -> dict[str, int]:
    values = _listed(given)
    values = values * len(spatial(data_format)) if len(values) == 1 else values
    sizes = _by_letter(name, given, values, data_format, 1)
    if sizes["N"] != 1:
        raise refusal(name, f"1 on the batch axis of {data_format}", given)
    return sizes


def _not_in_pairs(values: list[int], letters: str) -> PoolError:
    """Refuse a flat list of paddings. If it has one for each axis, as in PyTorch, show the pairs that it means."""
    pairs = [[size, size] for size in values] if len(values) == len(letters) else [[0, 1]] * len(letters)
    allowed = f"one integer, or a [before, after] pair for each axis of {letters}"
    written = f"{pairs}, or as text {','.join(f'{before}:{after}' for before, after in pairs)}"
    advice = (
        "To pad both sides of each axis by these amounts, write" if len(values) == len(letters) else "An example is"
    )
    return PoolError("explicit_paddings", f"{refusal('explicit_paddings', allowed, values)} {advice} {written}.")


def _pads(params: Params, dialect: Dialect, data_format: str) -> tuple[tuple[int, int], ...]:
    given, letters = params.explicit_paddings, spatial(data_format)
    values = _listed(given or 0)
    if isinstance(values[0], list):
        pairs = [tuple(pair) for pair in values]
    elif len(values) == 1:
        pairs = [(values[0], values[0])] * len(letters)
    elif len(values) == len(letters) or len(values) % 2:
        raise _not_in_pairs(values, letters)
    elif dialect.begins_then_ends and len(values) > 2:
        half = len(values) // 2
        meant = [list(pair) for pair in zip(values[:half], values[half:], strict=True)]
        raise refusal("explicit_paddings", f"nested pairs in {dialect.name} (as its pads, this list is {meant})", given)
    else:
        pairs = list(zip(values[::2], values[1::2], strict=True))
    pads = _by_letter("explicit_paddings", given, pairs, data_format, (0, 0))
    if any(pads["N"] + pads["C"]):
        raise refusal("explicit_paddings", f"0 on the batch and channel axes of {data_format}", given)
    return tuple(pads[letter] for letter in letters)


def _check_channel_window(params: Params, dialect: Dialect, ksize: dict[str, int], strides: dict[str, int]) -> None:
    if ksize["C"] > 1:
        if not dialect.channel_windows or params.op != "max":
            raise refusal("ksize", "1 on the channel axis, except for max in tensorflow", params.ksize)
        if math.prod(ksize.values()) != ksize["C"]:
            raise refusal("ksize", "a window over either channels or space, not both", params.ksize)
        if math.prod(strides.values()) != strides["C"]:
            raise refusal("strides", "1 on the spatial axes with a channel window", params.strides)
        if params.return_indices:
            raise refusal("return_indices", "false with a channel window", True)
    if strides["C"] != ksize["C"]:
        raise refusal("strides", f"the same as ksize ({ksize['C']}) on the channel axis", params.strides)


def _with_assumption(error: PoolError, params: Params, dialect: Dialect, data_format: str) -> PoolError:
    """Add the assumed data_format to a refusal that another one might have avoided."""
    if params.data_format:
        return error
    assumed = f"data_format was not given, so {dialect.name}'s {data_format} is assumed"
    return PoolError(error.parameter, f"{error} {assumed}; set it if your axes are in another order.")


def windowing(params: Params, dialect: Dialect, rank: int) -> Windowing:
    data_format = _data_format(params, dialect, rank)
    try:
        return _windowing(params, dialect, data_format)
    except PoolError as error:
        raise _with_assumption(error, params, dialect, data_format) from None


def _windowing(params: Params, dialect: Dialect, data_format: str) -> Windowing:
    output_format = params.output_format or data_format
    if sorted(output_format) != sorted(data_format):
        raise refusal("output_format", f"the letters of {data_format} in any order", output_format)
    letters = spatial(data_format)
    ksize = _sizes("ksize", params.ksize or 1, data_format)
    strides = ksize
    if params.strides is not None or dialect.unit_strides:
        strides = _sizes("strides", params.strides or 1, data_format)
    dilations = _sizes("dilations", params.dilations or 1, data_format)
    if dilations["C"] != 1:
        raise refusal("dilations", f"1 on the channel axis of {data_format}", params.dilations)
    _check_channel_window(params, dialect, ksize, strides)
    if math.prod(ksize.values()) > _MOST_TAPS or any(ksize[at] * dilations[at] > _WIDEST for at in letters):
        raise refusal("ksize", "a window of at most 2**53 taps that spans at most 2**60 cells", params.ksize)
    output_size = [size or 0 for size in _listed(params.output_size)] if params.output_size else []
    if len(output_size) not in (0, 1, len(letters)):
        raise refusal("output_size", f"one integer, or one for each axis of {letters}", params.output_size)
    padding = params.padding or ("VALID" if params.explicit_paddings in (None, []) else "EXPLICIT")
    return Windowing(
        data_format,
        output_format,
        tuple(ksize[letter] for letter in letters),
        tuple(strides[letter] for letter in letters),
        tuple(dilations[letter] for letter in letters),
        padding.removesuffix("_UPPER"),
        _pads(params, dialect, data_format),
        params.ceil_mode and (dialect.keeps_last_window or not padding.startswith("SAME")),
        tuple(output_size * len(letters) if len(output_size) == 1 else output_size),
        ksize["C"],
        params.memory_format == "channels_last" if params.memory_format else data_format.endswith("C"),
        params.ceil_mode and dialect.keeps_last_window,
    )


def checked_axis(params: Params, dialect: Dialect, windows: Windowing, letter: str, size: int) -> Axis:
    try:
        return _axis(params, dialect, windows, letter, size)
    except PoolError as error:
        raise _with_assumption(error, params, dialect, windows.data_format) from None


def _axis(params: Params, dialect: Dialect, windows: Windowing, letter: str, size: int) -> Axis:
    if letter == "N":
        return Axis(size, size)
    if letter == "C":
        window = windows.channel_window
        if size % window:
            raise refusal("ksize", f"a divisor of the {size} channels on the channel axis", params.ksize)
        return Axis(size, size // window, window, window)
    if size == 0:
        raise PoolError("input", f"input must have at least one cell on every spatial axis; {letter} is empty.")
    axis = windows.axis(spatial(windows.data_format).index(letter), size)
    if axis.outputs < 1:
        padded = size + axis.before + axis.after
        raise PoolError(
            "ksize",
            f"ksize must fit the padded input; {shown(params.ksize)} spans {axis.span} cells on axis {letter}"
            f" of {windows.data_format}, which has {padded}.",
        )
    usual = axis
    if windows.keeps_last_window and axis.last_start >= size:
        _check_last_window(params, dialect, windows, letter, axis)
        usual = axis._replace(outputs=axis.outputs - 1)
    if usual.has_empty_window() and _needs_a_tap(params, dialect):
        name = "explicit_paddings" if windows.padding == "EXPLICIT" else "dilations"
        raise refusal(name, f"such that every window on axis {letter} has a tap on the input", getattr(params, name))
    return axis


def _check_last_window(params: Params, dialect: Dialect, windows: Windowing, letter: str, axis: Axis) -> None:
    """Refuse a kept window that starts past the input, unless it has a value: the lowest for a max, or else 0."""
    if params.op == "max" and not params.return_indices:
        return
    if params.op == "avg":
        counts_some = counts_padding(params, dialect) and axis.last_start < axis.size + axis.after
        if params.divisor_override or counts_some or counts_overhang(params, dialect, windows):
            return
    elif params.op in ("sum", "lp"):
        return
    lacking = "a divisor of 0" if params.op == "avg" else "no index" if params.op == "max" else f"no {params.op}"
    raise PoolError(
        "ceil_mode",
        f"ceil_mode in {params.runtime.name} keeps a last window on axis {letter} that starts past the input, and so"
        f" has {lacking}. Choose plain {params.dialect}, which drops that window.",
    )


def counts_overhang(params: Params, dialect: Dialect, windows: Windowing) -> bool:
    """Return whether an average divides by its whole window, even where that reaches past the padding."""
    is_padded = windows.ceil_mode and any(map(any, windows.pads))
    return dialect.counts_overhang_if_padded and is_padded and params.op == "avg" and counts_padding(params, dialect)


def counts_padding(params: Params, dialect: Dialect) -> bool:
    return dialect.counts_padding if params.count_include_pad is None else params.count_include_pad


def replicates_border(params: Params, dialect: Dialect) -> bool:
    return dialect.replicates_border and params.op in ("max", "min") and params.nodata is None


def _needs_a_tap(params: Params, dialect: Dialect) -> bool:
    if params.op in ("max", "min", "mode", "median"):
        return not replicates_border(params, dialect)
    return not (params.divisor_override or counts_padding(params, dialect))
