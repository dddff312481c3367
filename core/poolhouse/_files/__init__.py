"""Read and write arrays and reports, as bytes and as files."""

from .dumps import DUMP_FORMATS, read_dump
from .npy import NotNpy, lacks_type, view_npy
from .npz import NPZ_STARTS
from .printed import read_grid
from .raw import checked_sizes, view, view_pixels
from .reports import as_json
from .staging import abandoned_drafts, staged_file, staged_folder
