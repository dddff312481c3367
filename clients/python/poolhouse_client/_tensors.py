"""Arrays from what callers hold. PyTorch, Dask and xarray themselves are never imported."""

import sys
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._errors import PoolError

Array = NDArray[Any]


class _Masked(Exception):
    pass


def _is_a(x: Any, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def _is_tensor(x: Any) -> bool:
    return _is_a(x, "torch", "Tensor")


def _unmasked(x: Any) -> Any:
    """Return `x`, computed if it is lazy, or raise if it has a mask.

    np.asarray would drop the mask of a Dask array, a netCDF4 variable or a list.
    """
    if _is_a(x, "xarray", "DataArray"):
        x = x.data
    if _is_a(x, "dask.array", "Array"):
        x = x._meta if _is_a(x._meta, "numpy.ma", "MaskedArray") else x.compute()  # _meta may not know of a mask
    if _is_a(x, "numpy.ma", "MaskedArray"):
        raise _Masked
    if hasattr(x, "__array__") and np.ma.is_masked(x := np.asanyarray(x)):  # as a netCDF4 variable may be
        raise _Masked
    return [_unmasked(item) for item in x] if isinstance(x, list | tuple) and x and not np.isscalar(x[0]) else x


def as_array(x: Any, parameter: str = "input") -> Array:
    try:
        if _is_tensor(x):  # PyTorch hands NumPy no tensor with gradients, of bfloat16, or quantized
            if str(x.dtype) in ("torch.quint4x2", "torch.quint2x4"):
                raise TypeError(f"{x.dtype} packs several values into a byte")
            x = x.int_repr() if x.is_quantized else x.detach()
            if str(x.dtype) == "torch.bfloat16":
                return np.asarray(x.float()).astype(ml_dtypes.bfloat16)
        array = np.asarray(_unmasked(x))
    except _Masked:
        advice = "fill its masked cells with a value that no other cell has, and give that as nodata"
        raise PoolError(parameter, f"{parameter} must be a plain array, as a mask cannot be sent: {advice}.") from None
    except (ValueError, TypeError, RuntimeError) as error:
        detail = f"{parameter} must be an array, a rectangular list or a CPU tensor: {error}"
        raise PoolError(parameter, detail) from None
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise PoolError(parameter, f"{parameter} must be of floats, integers or bool; got {array.dtype.name}.")
    return array


def values_and_indices(expected: Any, gives_indices: Any) -> tuple[Any, Array | None]:
    """Split `expected` into values and indices. A pair is told from two values as the library does it."""
    if not isinstance(expected, tuple | list) or len(expected) != 2:
        return expected, None
    are_arrays = all(hasattr(part, "shape") and part.shape for part in expected)
    is_pair = (gives_indices or are_arrays) if isinstance(expected, tuple) else (gives_indices and are_arrays)
    if not is_pair:
        return expected, None
    indices = as_array(expected[1], "expected")
    return as_array(expected[0], "expected"), indices.astype(np.int64) if indices.dtype.kind == "u" else indices


def own_nodata(x: Any, nodata: Any) -> Any:
    """Return `nodata`, or the `_FillValue` of an xarray or Zarr array. A request can name only one missing value."""
    attributes = dict(x.attrs) if isinstance(getattr(x, "attrs", None), Mapping) else {}
    if _is_a(x, "zarr", "Array") and "_ARRAY_DIMENSIONS" in attributes:  # xarray wrote it, in Zarr v2
        attributes.setdefault("_FillValue", x.fill_value)
    stated = [attributes.get(name) for name in ("_FillValue", "missing_value")]
    values = [value for one in stated if one is not None for value in np.ravel(one).tolist()]
    stored_kind = {"true": "i", "false": "u"}.get(str(attributes.get("_Unsigned")).lower())
    is_recast = stored_kind is not None and x.dtype.kind == stored_kind
    has_nan = bool(values) and x.dtype.kind == "f" and bool(np.isnan(as_array(x)).any())  # xarray skips those too
    every = [*values, *[nodata] * (nodata is not None), *[np.nan] * has_nan] if values else []
    if is_recast or any(isinstance(value, str) for value in every) or len({repr(float(one)) for one in every}) > 1:
        advice = "decode it with xarray (open_zarr or decode_cf), and give nodata=nan"
        cause = "it has _Unsigned, or its _FillValue, missing_value, NaN cells and your nodata are not one value"
        raise PoolError("input", f"input cannot be sent as it is, since {cause}: {advice}.")
    return values[0] if values and nodata is None else nodata


def with_own_params(x: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return `params` with what `x` knows: its missing value, or a PyTorch tensor's quantization and layout."""
    params = {**params, "nodata": own_nodata(x, params.get("nodata"))}
    given = {name: value for name, value in params.items() if value is not None}
    if not _is_tensor(x):
        return given
    torch, own = sys.modules["torch"], {}
    if x.is_quantized:
        if x.qscheme() != torch.per_tensor_affine:
            raise PoolError("input", "input must be quantized per tensor; it has a scale for each channel.")
        own = {"input_scale": float(np.float32(x.q_scale())), "input_zero_point": x.q_zero_point()}
        for name in given.keys() & {*own, "input_range"}:
            if not (isinstance(given[name], int | float | np.number) and np.float32(given[name]) == own.get(name)):
                raise PoolError(name, f"{name} must be unset, as the tensor has its own scale and zero point.")
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    if layout and x.layout == torch.strided and x.is_contiguous(memory_format=layout):
        own["memory_format"] = "channels_last"
    return own | given


def with_own_output_params(y: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Do as `with_own_params` does for pooled values, whose quantization is that of the layer's output."""
    own = {name.replace("input_", "output_"): value for name, value in with_own_params(y, {}).items()}
    return own | {name: value for name, value in params.items() if value is not None}
