"""`downsample` and `pyramid`: blocks of cells over any number of axes, in no framework's dialect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arrays.dispatch import is_dataset, package_of
from .._arrays.plan import thread_count
from .._errors import PoolError, refusal
from .._types import Array, plain
from . import datasets, labelled
from .arrays import reduced
from .levels import MOST_LEVELS

Factors = float | Sequence[float] | Mapping[Any, float]


def _levels(source: Any, requests: list[dict[str, Any]], weights: Any, out: Any, threads: Any) -> list[Any]:
    """`requests` has the keywords that lead from each level to the next."""
    threads = thread_count(threads)
    if is_dataset(source):
        if out is not None:
            raise refusal("out", "unset for a Dataset", type(out).__name__)
        return datasets.levels_of(source, requests, weights, threads)
    if package_of(source) == "xarray":
        return labelled.levels_of(source, requests, weights, out, threads)
    return reduced(source, requests, weights, out, threads).levels


def downsample(
    x: Any,
    factors: Factors | None = None,
    *,
    output_shape: int | Sequence[int | None] | Mapping[Any, int] | None = None,
    op: str = "avg",
    weights: Any = None,
    edge: str = "partial",
    nodata: float | None = None,
    min_valid: int = 1,
    output_dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Any:
    """Give one value for each block of `factors` cells: `downsample(volume, (1, 2, 2), op="mode")`.

    `op` is avg, sum, max, min, mode or median. A short last block uses the cells that it has, or with `edge="trim"` is
    dropped. With a fractional factor, or with `output_shape` in place of factors, a cell counts by the share of it that
    a block covers. `weights` broadcast against `x`, and weigh its cells in an avg, a sum or a mode.

    Cells that are masked, equal `nodata`, equal the array's own `_FillValue` or have no weight are skipped, and a block
    with fewer than `min_valid` left is masked or gives `nodata`. A masked array gives one, as do xarray's DataArray and
    Dataset; Dask and Zarr arrays give a lazy Dask array, unless `out` is given. Raises PoolError, which names the
    parameter at fault. docs/reference/downsample.md has the rules.
    """
    keywords = {"op": op, "edge": edge, "nodata": nodata, "min_valid": min_valid, "output_dtype": output_dtype}
    return _levels(x, [{"factors": factors, "output_shape": output_shape, **keywords}], weights, out, threads)[0]


def _for_each_level(factors: Any, levels: Any) -> list[Any]:
    is_listed = isinstance(factors, list | tuple) or (isinstance(factors, np.ndarray) and factors.ndim > 1)
    is_nested = is_listed and any(isinstance(one, list | tuple | Mapping) or np.ndim(one) for one in factors[:1])
    if levels is None and not is_nested:
        raise PoolError("levels", "levels is required, unless factors has a list for each level.")
    listed = list(factors) if is_nested else [factors]
    count = len(listed) if levels is None else plain(levels)
    if type(count) is not int or not len(listed) <= count <= MOST_LEVELS:
        raise refusal("levels", f"an integer from {len(listed)} to {MOST_LEVELS}", count)
    return listed + listed[-1:] * (count - len(listed))


def pyramid(
    x: Any,
    factors: Factors | Sequence[Factors],
    *,
    levels: int | None = None,
    op: str = "avg",
    weights: Any = None,
    edge: str = "partial",
    nodata: float | None = None,
    min_valid: int = 1,
    output_dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> list[Any]:
    """Return `levels` ever smaller arrays, from one pass over `x`. The arguments are those of `downsample`.

    `factors` lead from each level to the next. They may be a list for each level, such as `[(1, 2, 2), (2, 2, 2)]`, of
    which the last repeats. A level is `downsample` of `x` by the product of the factors so far, so rounding never
    compounds. A mode without weights, or a median, is that of the level before.
    """
    keywords = {"op": op, "edge": edge, "nodata": nodata, "min_valid": min_valid, "output_dtype": output_dtype}
    return _levels(
        x, [{"factors": one, **keywords} for one in _for_each_level(factors, levels)], weights, None, threads
    )
