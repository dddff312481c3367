"""`downsample` and `pyramid`: whole blocks over any number of axes, by NumPy's habits and no framework's."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from .._arrays import cf
from .._arrays.dispatch import cells_of, is_lazy, package_of
from .._arrays.plan import thread_count
from .._errors import refusal
from .._types import Array, plain
from . import labelled
from .decoding import decoded
from .levels import MOST_LEVELS, levels_of
from .operation import Downsampling

Factors = int | Sequence[int] | Mapping[Any, int]


def _levels(source: Any, keywords: dict[str, Any], levels: int, out: Any, threads: Any) -> list[Any]:
    threads = thread_count(threads)
    if is_labelled := package_of(source) == "xarray":
        keywords = keywords | {"factors": labelled.in_order(keywords["factors"], source.dims)}
    x, nodata, attributes = decoded(source, cells_of(source, keeps_mask=True), keywords)
    with cf.explaining_nodata(keywords["nodata"] is None and nodata is not None):
        first = Downsampling.resolver(keywords | {"nodata": nodata})({"input": x})
    if levels > 1 or (is_lazy(x) and out is None):
        results = levels_of(first, x, levels, threads)
    else:
        results = [first.apply({"input": x}, out, threads)]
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
    """Give one value for each block of `factors` cells: `downsample(volume, (1, 2, 2), op="mode")`.

    `op` is avg, sum, max, min, mode or median. A short last block uses the cells that it has, or with `edge="trim"` is
    dropped. Cells that are masked, equal `nodata` or equal the array's own `_FillValue` are skipped, and a block with
    fewer than `min_valid` left is masked or gives `nodata`. A masked array gives one, as does an xarray DataArray; Dask
    and Zarr arrays give a lazy Dask array, unless `out` is given. Raises PoolError, which names the parameter at fault.
    docs/downsampling.md has the rules.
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
    """Return `levels` ever smaller arrays, from one pass over `x`. The arguments are those of `downsample`.

    Level k, counted from 1, is `downsample` by `factors` to the power k, so rounding never compounds. A mode or a
    median is that of the level before.
    """
    count = plain(levels)
    if type(count) is not int or not 1 <= count <= MOST_LEVELS:
        raise refusal("levels", f"an integer from 1 to {MOST_LEVELS}", levels)
    keywords = {"op": op, "edge": edge, "nodata": nodata, "min_valid": min_valid, "output_dtype": output_dtype}
    return _levels(x, {"factors": factors, **keywords}, count, None, threads)
