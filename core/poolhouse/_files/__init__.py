"""Arrays and reports, to and from bytes and files."""

from .dumps import DUMP_FORMATS, read_dump
from .limits import MAX_IMAGE_BYTES
from .manifests import VECTOR_FORMATS, check_replaceable, read_vectors, write_manifest, write_vectors, zipped_vectors
from .metadata import RANKING, Metadata
from .npy import NotNpy, view_npy
from .paths import TIFF_SUFFIXES, check_axes, checked_suffix, notes_on_output, read, writing
from .raw import checked_sizes, view, view_pixels
from .reports import as_json
from .staging import staged_folder
