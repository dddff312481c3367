"""Zarr and OME-Zarr stores: volumes are read from them, and pyramids written to them."""

from collections.abc import Callable

from .._errors import PoolError
from .request import Report, Request

__all__ = ["Request", "write_pyramid"]


def write_pyramid(request: Request, progress: Callable[[float], object]) -> Report:
    """`progress` is given the share of the work that each step did."""
    try:
        from . import pyramid  # noqa: PLC0415 - its libraries are optional
    except ModuleNotFoundError:
        raise PoolError("OUT", "OME-Zarr needs an extra: run `pip install '.[zarr]'` in a clone.") from None
    return pyramid.write(request, progress)
