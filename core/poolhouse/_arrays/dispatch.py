"""The one place that tells apart the kinds of array that callers give. It imports none of their packages."""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._errors import PoolError, refusal
from .._types import DTYPES, Array, float32, plain

_CLASSES = {
    "numpy.ma": "MaskedArray",
    "dask.array": "Array",
    "zarr": "Array",
    "xarray": "DataArray",
    "torch": "Tensor",
}


@functools.lru_cache(64)
def _package(kind: type) -> str | None:
    """A package that was never imported cannot have made the array."""
    classes = {package: getattr(sys.modules.get(package), name, ()) for package, name in _CLASSES.items()}
    return next((package for package, known in classes.items() if issubclass(kind, known)), None)


def package_of(x: Any) -> str | None:
    """Return the package in `_CLASSES` whose array `x` is, or None for anything else."""
    kind: type = type(x)
    return _package(kind)


def is_dataset(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("xarray"), "Dataset", ()))


def is_lazy(x: Any) -> bool:
    return type(x) is not np.ndarray and package_of(x) == "dask.array"


def is_masked(x: Any) -> bool:
    """Return whether `x` is a masked array, or a Dask array that is known to hold them."""
    return package_of(x._meta if is_lazy(x) else x) == "numpy.ma"


def _tensor_cells(x: Any) -> Array:
    """PyTorch gives NumPy no tensor that has gradients, is of bfloat16, or is quantized."""
    import torch  # noqa: PLC0415 - it is loaded already

    if x.dtype in (torch.quint4x2, torch.quint2x4):
        raise TypeError(f"{x.dtype} packs several values into a byte")
    x = x.int_repr() if x.is_quantized else x.detach()
    return np.asarray(x.view(torch.int16)).view(DTYPES["bfloat16"]) if x.dtype == torch.bfloat16 else np.asarray(x)


def _loaded(x: Any, parameter: str, depth: int = 64) -> Any:
    """Return the cells of `x` in memory, with any mask. np.asarray would drop that of a list or a netCDF4 variable."""
    if is_dataset(x):
        raise refusal(parameter, "one array, such as a variable of this Dataset", "an xarray Dataset")
    match package_of(x):
        case "numpy.ma":
            return x
        case "torch":
            return _tensor_cells(x)
        case "xarray":
            return _loaded(x.data, parameter)
        case "dask.array":
            return _loaded(x.compute(), parameter)
    if hasattr(x, "__array__"):
        array = np.asanyarray(x)
        has_mask = is_masked(array) and np.ma.is_masked(array)
        return np.ma.MaskedArray(np.asarray(array), np.ma.getmask(array)) if has_mask else np.asarray(array)
    if not (depth and isinstance(x, list | tuple) and x and not np.isscalar(x[0])):
        return x
    items = [_loaded(item, parameter, depth - 1) for item in x]
    if any(map(is_masked, items)):
        raise refusal(parameter, "one array (numpy.ma.stack joins them)", "a list of masked arrays")
    return items


def _check_mask(x: Any, parameter: str, keeps_mask: bool) -> None:
    if not keeps_mask and is_masked(x):
        advice = "with 0" if parameter == "weights" else "and give nodata, or use downsample"
        raise refusal(parameter, f"a plain array (fill its masked cells {advice})", "a masked array")


def as_array(x: Any, parameter: str = "input", keeps_mask: bool = False) -> Array:
    """Return the cells of `x` as a NumPy array. A mask is kept or refused, and never dropped."""
    if type(x) is np.ndarray:
        return x
    try:
        cells = _loaded(x, parameter)
        _check_mask(cells, parameter, keeps_mask)
        array: Array = cells if is_masked(cells) else np.asarray(cells)
    except PoolError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise refusal(parameter, f"an array or a rectangular nested list ({error})", type(x).__name__) from None
    return array


def cells_of(x: Any, parameter: str = "input", keeps_mask: bool = False) -> Any:
    """Return the cells of `x` as a Dask array if they are in Dask or in Zarr, and otherwise as `as_array` does."""
    match package_of(x):
        case "xarray":
            return cells_of(x.data, parameter, keeps_mask)
        case "zarr":
            try:
                import dask.array as da  # noqa: PLC0415 - Dask is optional
            except ModuleNotFoundError:
                detail = "a Zarr array needs an extra: run `pip install '.[dask]'` in a clone."
                raise PoolError(parameter, detail) from None
            return da.from_array(x, chunks="auto", name=False)
        case "dask.array":
            if any(map(math.isnan, x.shape)):
                raise refusal(parameter, "a Dask array of known size (call compute_chunk_sizes first)", x.shape)
            _check_mask(x, parameter, keeps_mask)  # if Dask does not know of a mask, each chunk is checked as it comes
            return x
    return as_array(x, parameter, keeps_mask)


def mapped(x: Any, function: Callable[[Array], Array], dtype: np.dtype[Any]) -> Any:
    """Apply a function of single cells to a NumPy array, or lazily to a Dask array."""
    return x.map_blocks(function, meta=function(x._meta), dtype=dtype) if is_lazy(x) else function(x)


def keywords_of(x: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a PyTorch tensor adds to `given`: its scale and zero point, and a layout that moves its rounding."""
    if package_of(x) != "torch":
        return {}
    import torch  # noqa: PLC0415 - it is loaded already

    found: dict[str, Any] = {}
    if x.is_quantized:
        if x.qscheme() != torch.per_tensor_affine:
            raise refusal("input", "quantized per tensor", "a tensor with a scale for each channel")
        found = {"input_scale": float32(x.q_scale()), "input_zero_point": x.q_zero_point()}
        for name in (*found, "input_range"):
            value = plain(given.get(name))
            if value is not None and found.get(name) != (float32(value) if isinstance(value, float) else value):
                raise refusal(name, f"unset, as the tensor's own scale and zero point are {[*found.values()]}", value)
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    if layout and x.layout == torch.strided and x.is_contiguous(memory_format=layout):
        found["memory_format"] = "channels_last"
    return {name: value for name, value in found.items() if given.get(name) is None}
