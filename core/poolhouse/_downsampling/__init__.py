"""`downsample` and `pyramid`: whole blocks over any number of axes, by NumPy's habits and no framework's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arrays import cf
from .._arrays.execute import check_out
from .._arrays.plan import thread_count
from .._errors import PoolError, refusal
from .._kernels import fingerprint
from .._types import Array, as_array, is_a, plain
from . import eager, labelled
from .decoding import decoded
from .levels import MOST_LEVELS, Stage, stages_of
from .params import Downsampling, checked_downsample

Factors = int | Sequence[int] | Mapping[Any, int]


def _lazy() -> Any:
    try:
        from . import lazy  # noqa: PLC0415 - Dask is optional
    except ModuleNotFoundError:
        raise PoolError("input", "a Zarr array needs an extra: run `pip install '.[dask]'` in a clone.") from None
    return lazy


def _run(x: Any, stages: Sequence[Stage], out: Any, threads: int | None) -> list[Any]:
    if isinstance(x, np.ndarray):
        return eager.run(x, stages, out, threads)
    if out is not None:
        raise refusal("out", "unset for a Dask or Zarr array, whose result is lazy", type(out).__name__)
    return list(_lazy().run(x, stages, threads))


_known: dict[Any, tuple[Downsampling, list[Stage]]] = {}


def _resolved(keywords: dict[str, Any], levels: int, *input_: Any) -> tuple[Downsampling, list[Stage]]:
    """From a bounded cache, as checking takes longer than a small tile does. `input_` is what Downsampling takes."""
    key = fingerprint(keywords), levels, *input_
    found = _known.get(key)
    if found is None:
        first = Downsampling(checked_downsample(keywords), *input_)
        found = first, stages_of(first, levels)
        if len(_known) >= 256:
            _known.clear()
        if key[0] is not None:
            _known[key] = found
    return found


def _levels(x: Any, keywords: dict[str, Any], levels: int, out: Any, threads: Any) -> list[Any]:
    threads, source = thread_count(threads), x
    if is_labelled := is_a(x, "xarray", "DataArray"):
        x, keywords = source.data, keywords | {"factors": labelled.in_order(keywords["factors"], source.dims)}
    x = (
        _lazy().as_dask(x)
        if is_a(x, "dask.array", "Array") or is_a(x, "zarr", "Array")
        else as_array(x, keeps_mask=True)
    )
    x, nodata, attributes = decoded(source, x, keywords)
    is_masked = np.ma.isMaskedArray(getattr(x, "_meta", x))
    with cf.explaining_nodata(keywords["nodata"] is None and nodata is not None):
        first, stages = _resolved(keywords | {"nodata": nodata}, levels, x.shape, x.dtype, is_masked)
    if out is not None:
        check_out(out, first.output_shape, first.step.rule.out_type)
        if is_masked and first.step.rule.nodata is None and not np.ma.isMaskedArray(out):
            raise refusal("out", "a masked array for a masked input, unless nodata is given", "a plain array")
    else:
        first.check_memory(is_lazy=not isinstance(x, np.ndarray))
    results = _run(x, stages, out, threads)
    if not is_labelled:
        return results
    return [labelled.like(source, result, attributes, first, at + 1) for at, result in enumerate(results)]


def downsample(
    x: Any,
    factors: Factors,
    *,
    op: str = "avg",
    edge: str = "partial",
    nodata: float | None = None,
    min_valid: int = 1,
    output_dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Any:
    """One value for each block of `factors` cells: `downsample(volume, (1, 2, 2), op="mode")`.

    `op` is avg, sum, max, min, mode or median. A short last block uses the cells that it has, or with `edge="trim"` is
    dropped. Cells that are masked, equal `nodata` or equal the array's own `_FillValue` are skipped, and a block with
    fewer than `min_valid` left is masked or gives `nodata`. A masked array gives one, as does an xarray DataArray; Dask
    and Zarr arrays give a lazy Dask array. Raises PoolError, which names the parameter at fault. docs/downsampling.md
    has the rules.
    """
    keywords = {"op": op, "edge": edge, "nodata": nodata, "min_valid": min_valid, "output_dtype": output_dtype}
    return _levels(x, {"factors": factors, **keywords}, 1, out, threads)[0]


def pyramid(
    x: Any,
    factors: Factors,
    *,
    levels: int,
    op: str = "avg",
    edge: str = "partial",
    nodata: float | None = None,
    min_valid: int = 1,
    output_dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> list[Any]:
    """`levels` ever smaller arrays, from one pass over `x`. The arguments are those of `downsample`.

    Level k, counted from 1, is `downsample` by `factors` to the power k, so rounding never compounds. A mode or a
    median is that of the level before.
    """
    count = plain(levels)
    if type(count) is not int or not 1 <= count <= MOST_LEVELS:
        raise refusal("levels", f"an integer from 1 to {MOST_LEVELS}", levels)
    keywords = {"op": op, "edge": edge, "nodata": nodata, "min_valid": min_valid, "output_dtype": output_dtype}
    return _levels(x, {"factors": factors, **keywords}, count, None, threads)
