"""tifffile's Zarr store gives only whole tiles and strips, while newer releases of zarr ask for parts of them."""

from typing import Any

import zarr
from zarr.storage import WrapperStore


class _WholeChunks(WrapperStore[Any]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        whole = await self._store.get(key, prototype)
        return whole if whole is None or byte_range is None else whole[byte_range.start : byte_range.end]


def open_array(store: Any) -> Any:
    return zarr.open_array(_WholeChunks(store), mode="r")
