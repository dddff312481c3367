"""Images, rasters and stores: their cells, and what those mean.

A reader fills in a `Meaning`. `reducing.py` applies the part of it that changes a value, and a writer stores what its
format can hold. The output is then read back, and whatever it lacks is named in a note.
"""

from typing import Any

from .backward import BackwardImage, backward_file, backward_image
from .downsampling import downsample_file
from .opening import is_store, stored_values
from .optional import optional
from .pooling import layer_input, pool_file
from .request import IGNORABLE, MAX_IMAGE_BYTES, Reading, Report, Request
from .saving import checked_suffix


def write_pyramid(request: Request, levels: int, chunks: Any, scheduler: str | None) -> Report:
    report: Report = optional("stores.pyramid").write(request, levels, chunks, scheduler)
    return report
