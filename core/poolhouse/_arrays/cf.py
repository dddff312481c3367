"""The attributes by which netCDF, xarray and Zarr say what their stored values mean: the CF conventions."""

import base64
import contextlib
import math
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._errors import PoolError, refusal
from .._layer.missing import stored_nodata
from .._types import Array, type_name
from .dispatch import mapped, package_of

MISSING = ("_FillValue", "missing_value")
PACKING = ("scale_factor", "add_offset")
BAND_PACKING = ("scales", "offsets")
RANGES = ("valid_range", "valid_min", "valid_max")
"""These hold only while the values keep their scale."""
FLAGS = ("flag_meanings", "flag_values", "flag_masks")
"""These say that the values are labels, and what each means."""


def _is_a_variable(array: Any) -> bool:
    """Return whether xarray could open this Zarr array: it lies in a group, and that group is no OME-Zarr image."""
    import zarr  # noqa: PLC0415 - it is optional

    store = array.store
    where = {"store": store, "path": array.path.rpartition("/")[0]}
    if not array.path and isinstance(store, zarr.storage.FsspecStore):
        where = {"store": type(store)(store.fs, True, store.path.rpartition("/")[0])}
    elif not array.path:
        where = {"store": Path(getattr(store, "root", "")).parent}
    with contextlib.suppress(OSError, ValueError):
        return not {"ome", "multiscales"} & zarr.open_group(**where, mode="r").attrs.keys()
    return False


def attributes_of(x: Any) -> dict[str, Any]:
    """Return an array's attributes as xarray would see them."""
    attributes = dict(x.attrs) if isinstance(getattr(x, "attrs", None), Mapping) else {}
    if package_of(x) != "zarr":
        return attributes
    if isinstance(text := attributes.get("_FillValue"), str):  # in Zarr v3, xarray stores a float's bytes
        with contextlib.suppress(ValueError, struct.error):
            attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(text))[0]
    # In Zarr v2 it is the array's own fill value. Other writers name their axes as xarray does, and leave that at 0.
    if "_ARRAY_DIMENSIONS" in attributes and x.fill_value is not None and (x.fill_value or _is_a_variable(x)):
        attributes.setdefault("_FillValue", x.fill_value)
    return attributes


def lasting(tags: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the tags that sum up the old cells."""
    return {key: one for key, one in tags.items() if not str(key).startswith("STATISTICS_") and key != "actual_range"}


def as_zarr_attribute(nodata: float, dtype: np.dtype[Any]) -> Any:
    """Return `_FillValue` as xarray stores it in Zarr v3."""
    return base64.b64encode(struct.pack("<d", nodata)).decode() if dtype.kind == "f" else dtype.type(nodata).item()


def numbers(attributes: Mapping[str, Any], name: str) -> list[Any]:
    given = np.ravel(attributes[name] if attributes.get(name) is not None else []).tolist()
    try:
        return [float(one) if isinstance(one, str | bytes) else one + 0 for one in given]
    except (ValueError, TypeError):
        raise refusal("input", f"an array whose attribute {name} is a number", attributes[name]) from None


def _missing(attributes: Mapping[str, Any], stored: np.dtype[Any], dtype: np.dtype[Any]) -> Iterator[float]:
    for value in (value for name in MISSING for value in numbers(attributes, name)):
        for kind in (dtype, stored):  # with `_Unsigned`, it may be written in either type
            with contextlib.suppress(PoolError):  # no cell can have it
                yield np.array(stored_nodata(value, type_name(kind), "input"), kind).astype(dtype).item()
                break


@contextlib.contextmanager
def explaining_nodata(
    is_stated: bool, whence: str = "It is the input's _FillValue or missing_value."
) -> Iterator[None]:
    """Tell a user who gave no nodata where the one in a refusal comes from, if the input stated it."""
    try:
        yield
    except PoolError as error:
        if not is_stated or error.parameter != "nodata":
            raise
        raise PoolError("nodata", f"{error} {whence}") from None


def equal_to(cells: Array, value: float) -> Array:
    """Return where the cells have this value, which may be NaN."""
    return np.asarray(cells != cells if math.isnan(value) else cells == cells.dtype.type(value))


def missing_as_zero(cells: Array, nodata: float | None) -> Array:
    """Return plain cells, with 0 for those that are masked or equal `nodata`."""
    filled: Array = np.ma.filled(cells, 0)
    return filled if nodata is None else np.where(equal_to(filled, nodata), filled.dtype.type(0), filled)


class Decoding(NamedTuple):
    """How stored cells get their true type, and one value for all that are missing."""

    dtype: np.dtype[Any]
    nodata: float | None = None
    also_missing: tuple[float, ...] = ()

    @classmethod
    def of(cls, attributes: Mapping[str, Any], stored: np.dtype[Any], nodata: Any = None) -> "Decoding":
        """`nodata` is the caller's checked value, if any. It then stands for the attributes' values too."""
        kind = {("i", "true"): "u", ("u", "false"): "i"}.get((stored.kind, str(attributes.get("_Unsigned")).lower()))
        dtype = np.dtype(f"{kind}{stored.itemsize}") if kind else stored
        missing = list(_missing(attributes, stored, dtype))
        if not missing:
            return cls(dtype, nodata)
        nodata = missing[0] if nodata is None else stored_nodata(nodata, type_name(dtype), "input")
        missing += [math.nan] * (dtype.kind == "f")  # xarray skips it with the others
        return cls(dtype, nodata, tuple(value for value in missing if repr(value) != repr(nodata)))

    def decode(self, cells: Array) -> Array:
        cells = cells.astype(self.dtype, copy=False)
        for value in self.also_missing:
            if (is_missing := equal_to(cells, value)).any():
                cells = cells.copy()
                cells[is_missing] = self.nodata
        return cells

    def decoded(self, x: Any) -> Any:
        """Decode a NumPy array, or lazily a Dask array."""
        return mapped(x, self.decode, self.dtype) if self.dtype != x.dtype or self.also_missing else x


class Calibration(NamedTuple):
    """A cell measures `stored * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Calibration":
        scales, offsets = (numbers(attributes, name) for name in PACKING)
        return cls(float([*scales, 1][0]), float([*offsets, 0][0]))

    @classmethod
    def of_bands(cls, attributes: Mapping[str, Any]) -> list["Calibration"]:
        """Read the lists that rioxarray makes if a raster's bands differ."""
        lists = [attributes.get(name) for name in BAND_PACKING]
        if not all(isinstance(one, list | tuple | np.ndarray) for one in lists):
            return []
        return [cls(*pair) for pair in zip(*(numbers(attributes, name) for name in BAND_PACKING), strict=False)]

    def survives(self, op: str) -> bool:
        """Return whether the calibration still holds for the `op` of stored values."""
        if op in ("avg", "mode"):
            return True
        return self.offset == 0 if op == "sum" else self.scale > 0 and (op != "lp" or self.offset == 0)

    def dtype(self, stored: np.dtype[Any]) -> np.dtype[Any]:
        """Return float32 if that keeps the steps between stored values well apart, and else float64."""
        is_short = stored.itemsize <= 2 and abs(self.offset) <= 2**19 * abs(self.scale)
        return np.dtype(np.float32 if is_short else np.float64)


def measured(cells: Array, scale: Any, offset: Any, nodata: float | None, dtype: np.dtype[Any]) -> Array:
    """Apply a calibration. Cells that are masked or equal `nodata` become NaN."""
    stored = np.ma.getdata(cells)
    values: Array = (stored.astype(np.float64) * scale + offset).astype(dtype)
    values[np.ma.getmaskarray(cells) | (nodata is not None and equal_to(stored, nodata))] = np.nan
    return values
