"""The formats whose libraries are installed only with an extra."""

import importlib
from typing import Any

from .._errors import PoolError


def optional(module: str) -> Any:
    """Import one of this package's modules, or say which extra it needs."""
    extra = "zarr" if module.startswith("stores") else "images"
    try:
        if extra == "images":
            importlib.import_module("imagecodecs")  # tifffile would load without it, and then lack most codecs
        return importlib.import_module(f".{module}", __package__)
    except ModuleNotFoundError:
        what = "Zarr stores" if extra == "zarr" else "images"
        raise PoolError("input", f"{what} need an extra: run `pip install '.[{extra}]'` in a clone.") from None
