"""Save the real data that the guides use into the current folder. It needs matplotlib, nibabel and the extra `images`.

photo.png, photo.npy  Grace Hopper, by the US Navy (public domain), from matplotlib's sample data
dem.tif               elevations around the Jacksboro fault, Tennessee, from matplotlib's sample data
coast.npz             heights and depths around Vancouver Island, from matplotlib's sample data
head.tif              the first volume of a functional MRI scan, from NiBabel's test data (MIT licence)
"""

from pathlib import Path

import nibabel
import numpy as np
import rasterio
import tifffile
from matplotlib.cbook import get_sample_data
from PIL import Image

photo = np.asarray(Image.open(get_sample_data("grace_hopper.jpg")))
Image.fromarray(photo).save("photo.png")
np.save("photo.npy", photo)

dem = get_sample_data("jacksboro_fault_dem.npz")
north = max(dem["ymin"], dem["ymax"])
place = rasterio.Affine(dem["dx"], 0, dem["xmin"], 0, -dem["dy"], north)
height, width = dem["elevation"].shape
with rasterio.open("dem.tif", "w", "GTiff", width, height, 1, "EPSG:4326", place, "int16", compress="lzw") as raster:
    raster.write(dem["elevation"], 1)

np.savez("coast.npz", **get_sample_data("topobathy.npz"))

scan = nibabel.load(Path(nibabel.__path__[0]) / "tests/data/example4d.nii.gz").dataobj[..., 0].T
voxel = {"axes": "ZYX", "spacing": 2.2, "unit": "mm"}
tifffile.imwrite("head.tif", scan, imagej=True, resolution=(1 / 2, 1 / 2), metadata=voxel)
print("Wrote photo.png, photo.npy, dem.tif, coast.npz and head.tif.")
