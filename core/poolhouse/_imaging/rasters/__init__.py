"""Georeferenced rasters, and other files that follow GDAL's conventions. rasterio reads and writes them."""

import warnings

from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning

for _category in (NotGeoreferencedWarning, NodataShadowWarning):
    warnings.filterwarnings("ignore", category=_category)

SETTINGS = {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "GDAL_TIFF_INTERNAL_MASK": True, "GDAL_PAM_ENABLED": True}
