"""A path on this machine, or the URL of a store."""

import importlib.util
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from .._errors import PoolError, refusal

_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs", "abfs": "adlfs", "http": "aiohttp", "https": "aiohttp"}
"""The package through which zarr reaches each kind of URL."""


def location(text: str, parameter: str, may_be_remote: bool = False) -> Any:
    """Return a Path, or for a URL an object that behaves as one. A Path would turn s3:// into s3:/."""
    scheme = match[1].lower() if (match := re.match(r"([A-Za-z][A-Za-z0-9+]+)://", text)) else None
    if scheme in (None, "file"):
        return Path(url2pathname(urlsplit(text).path) if scheme else text)
    if not may_be_remote:
        raise refusal(
            parameter, "a path on this machine (only a Zarr store may be a URL, in pool, downsample and pyramid)", text
        )
    known = [one for one in _PACKAGES if parameter != "OUT" or not one.startswith("http")]
    if scheme not in known:
        raise refusal(parameter, f"a path, or a URL that starts with {', '.join(f'{one}://' for one in known)}", text)
    if not all(map(importlib.util.find_spec, ("upath", _PACKAGES[scheme]))):
        more = "" if _PACKAGES[scheme] in ("s3fs", "aiohttp") else f" {_PACKAGES[scheme]}"
        raise PoolError(parameter, f"a URL needs an extra: run `pip install '.[s3]'{more}` in a clone.")
    from upath import UPath  # noqa: PLC0415 - it is optional

    return UPath(scheme + text[len(scheme) :].rstrip("/"), use_listings_cache=False)


def is_remote(path: Any) -> bool:
    return not isinstance(path, Path)


def already_there(path: Any) -> PoolError:
    return PoolError("OUT", f"OUT must be new, but {path} exists. Delete it, or give another name.")


def check_new_path(path: Path) -> None:
    if os.path.lexists(path):
        raise already_there(path)
