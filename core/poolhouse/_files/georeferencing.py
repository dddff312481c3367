"""The GeoTIFF tags that place an image on the ground."""

from typing import Any

import numpy as np

GeoTags = dict[int, Any]
"""Values by the tag's code."""

_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEYS = 33550, 33922, 34264, 34735
GEO_TYPES = {_PIXEL_SCALE: "d", _TIEPOINTS: "d", _TRANSFORMATION: "d", _KEYS: "H", 34736: "d", 34737: "s"}
_PIXEL_IS_POINT = (1025, 0, 1, 2)  # an entry of the key directory


def _stored(page: Any, tag: Any) -> Any:
    """Text stays bytes, as the keys point into it."""
    if GEO_TYPES[tag.code] != "s":
        return np.ravel(tag.value).tolist()
    page.parent.filehandle.seek(tag.valueoffset)
    return page.parent.filehandle.read(tag.count)


def geo_tags(page: Any) -> GeoTags:
    tags = {code: _stored(page, page.tags[code]) for code in GEO_TYPES if code in page.tags}
    is_whole = len(tags.get(_TIEPOINTS, ())) % 6 == 0 and len(tags.get(_TRANSFORMATION, ())) in (0, 16)
    return tags if is_whole else {}


def coarser(tags: GeoTags, across: int, down: int) -> GeoTags:
    """The same ground, in cells that are blocks of the old ones."""
    keys, factors = tags.get(_KEYS, []), np.array([across, down])
    is_point = any(tuple(keys[start : start + 4]) == _PIXEL_IS_POINT for start in range(4, len(keys), 4))
    origin = (factors - 1) / 2 * is_point  # in old cells: a point is a cell's centre, and an area starts at its corner
    tags = dict(tags)
    if _PIXEL_SCALE in tags:
        tags[_PIXEL_SCALE] = [size * by for size, by in zip(tags[_PIXEL_SCALE], (across, down, 1), strict=False)]
    if _TIEPOINTS in tags:
        points = np.array(tags[_TIEPOINTS], float).reshape(-1, 6)
        points[:, :2] = (points[:, :2] - origin) / factors
        if len(points) == 1 and _PIXEL_SCALE in tags:  # some readers take a lone tiepoint to be the first cell's
            points[0, 3:5] -= points[0, :2] * tags[_PIXEL_SCALE][:2] * (1, -1)
            points[0, :2] = 0
        tags[_TIEPOINTS] = points.ravel().tolist()
    if _TRANSFORMATION in tags:
        to_old_cells = np.diag([across, down, 1.0, 1.0])
        to_old_cells[:2, 3] = origin
        tags[_TRANSFORMATION] = (np.reshape(tags[_TRANSFORMATION], (4, 4)) @ to_old_cells).ravel().tolist()
    return tags
