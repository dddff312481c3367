"""Images, rasters and stores: their cells, and what those mean.

A reader fills in a `Meaning`. `reducing.py` applies the part of it that changes a value, and a writer stores what its
format can hold. The output is then read back, and whatever it lacks is named in a note.
"""

from .._errors import PoolError
from .backward import BackwardImage, backward_file, backward_image
from .compression import STORE_CODECS, TIFF_CODECS
from .downsampling import downsample_file
from .locations import is_remote, location
from .opening import is_store, stored_values
from .optional import optional
from .pooling import layer_input, pool_file
from .request import IGNORABLE, MAX_IMAGE_BYTES, Layout, Reading, Report, Request
from .saving import checked_suffix


def write_pyramid(request: Request, layout: Layout) -> Report:
    suffix = request.output.suffix.lower()
    if suffix != ".zarr" and is_remote(request.output):
        raise PoolError(
            "OUT", f"OUT must end in .ome.zarr or .zarr, as only a store is written to a URL; got {request.output}."
        )
    if suffix not in (".zarr", ".tif", ".tiff"):
        raise PoolError("OUT", f"OUT must end in .ome.zarr, .zarr or .tif; got {request.output}.")
    report: Report = optional("stores.pyramid" if suffix == ".zarr" else "rasters.cog").write(request, layout)
    return report
