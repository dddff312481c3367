"""Where OpenVINO's CPU plugin leaves the rules of rules.py."""

from ..._types import is_float
from ..target import Departure, Usage


def _is_too_large(usage: Usage) -> bool:
    """Return whether a window is larger than the padded input, which only `ceil_mode` lets the rules accept."""
    pool = usage.pool
    axes = zip(usage.sizes, pool.pads, pool.ksize, pool.dilations, strict=False)
    return any((window - 1) * dilation >= size + sum(pads) for size, pads, window, dilation in axes)


def departure(usage: Usage) -> Departure | None:
    pool, dtype = usage.pool, usage.dtype
    spans = [(window - 1) * dilation + 1 for window, dilation in zip(pool.ksize, pool.dilations, strict=True)]
    is_average = pool.op == "avg"
    reasons = {
        f"OpenVINO pools {dtype} as float32": dtype in ("float64", "int32", "int64"),
        "OpenVINO refuses a window that is larger than the padded input": _is_too_large(usage),
        "OpenVINO refuses an average that leaves out a pad as wide as its window": is_average
        and not pool.counts_padding
        and any(max(pads) >= span for pads, span in zip(pool.pads, spans, strict=False)),
        "OpenVINO's kernels round an average of integers in different ways": is_average and not is_float(dtype),
        "OpenVINO gives a plane's first index for a window that holds only the lowest integer": pool.indices
        and dtype in ("int8", "uint8")
        and not pool.output_size,
        "OpenVINO's FakeQuantize rounds by its own formula": pool.output_quantization
        and (pool.output_quantization != pool.quantization or pool.op != "max"),
    }
    return next((Departure(reason) for reason, applies in reasons.items() if applies), None)
