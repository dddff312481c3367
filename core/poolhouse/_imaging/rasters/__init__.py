"""Georeferenced rasters, and other files that follow GDAL's conventions. rasterio reads and writes them."""

import warnings

from rasterio.crs import CRS
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning

for _category in (NotGeoreferencedWarning, NodataShadowWarning):
    warnings.filterwarnings("ignore", category=_category)

SETTINGS = {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "GDAL_TIFF_INTERNAL_MASK": True, "GDAL_PAM_ENABLED": True}


def is_one_crs(first: str, second: str) -> bool:
    """Return whether two texts in WKT mean the same. Writers word one system in different ways."""
    own, other = map(CRS.from_wkt, (first, second))
    return bool(own == other or own.to_proj4() == other.to_proj4() != "")
