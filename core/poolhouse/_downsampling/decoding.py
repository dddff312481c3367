"""What the attributes of an xarray or Zarr array change about its values."""

import functools
import math
from typing import Any

from .._arrays import cf
from .._arrays.dispatch import is_masked, mapped
from .._errors import PoolError
from .._types import DTYPES, is_float
from .params import checked_downsample


def _was_masked(encoding: dict[str, Any]) -> bool:
    """Return whether xarray has turned missing cells into NaN. A raster's integers can become NaN in no other way."""
    return any(encoding.get(name) is not None for name in cf.MISSING) or "int" in str(encoding.get("rasterio_dtype"))


def decoded_weights(source: Any, cells: Any) -> Any:
    """Return the weights that stored values stand for. A missing one is NaN, as it is once xarray has decoded it."""
    attributes = cf.attributes_of(source)
    if not attributes.keys() & {*cf.MISSING, *cf.PACKING, "_Unsigned"}:
        return cells
    decoding, dtype = cf.Decoding.of(attributes, cells.dtype), DTYPES["float64"]
    scale, offset = cf.Calibration.of(attributes)
    measure = functools.partial(cf.measured, scale=scale, offset=offset, nodata=decoding.nodata, dtype=dtype)
    return mapped(decoding.decoded(cells), measure, dtype)


def decoded(source: Any, x: Any, keywords: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Return the cells to downsample, their nodata, and the attributes that hold for the result.

    `x` has the stored values of `source`, as a NumPy or Dask array.
    """
    attributes, encoding = cf.attributes_of(source), getattr(source, "encoding", {})
    if not attributes and not encoding:
        return x, keywords["nodata"], attributes
    params = checked_downsample(keywords)
    decoding = cf.Decoding.of(attributes, x.dtype, params.nodata)
    x = decoding.decoded(x)
    was_unpacked = any(name in encoding for name in cf.PACKING)  # xarray leaves the ranges in the packed unit
    nodata, outdated = decoding.nodata, {"_Unsigned", *(cf.RANGES if params.op == "sum" or was_unpacked else ())}
    outdated |= {*cf.FLAGS} if params.op in ("avg", "sum") else set()
    if nodata is None and x.dtype.kind == "f" and _was_masked(encoding) and is_float(params.output_dtype or "float"):
        nodata = math.nan
    if not all(one.survives(params.op) for one in cf.Calibration.of_bands(attributes)):
        advice = "open it with mask_and_scale=True"
        raise PoolError("input", f"input's scales and offsets would not hold for its {params.op}: {advice}.")
    if not (calibration := cf.Calibration.of(attributes)).survives(params.op):
        dtype, stored = calibration.dtype(x.dtype), float(nodata) if isinstance(nodata, str) else nodata
        scale, offset = calibration
        measure = functools.partial(cf.measured, scale=scale, offset=offset, nodata=stored, dtype=dtype)
        nodata = math.nan if nodata is not None or is_masked(x) else None
        x, outdated = mapped(x, measure, dtype), {*outdated, *cf.PACKING, *cf.RANGES}
    return x, nodata, {name: value for name, value in cf.lasting(attributes).items() if name not in outdated}
