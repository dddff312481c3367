"""Which pages of a TIFF are the image, and whether they are all there."""

import contextlib
import logging
import math
import re
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from ..._errors import PoolError, refusal, shown

_LOGGED: ContextVar[list[logging.LogRecord] | None] = ContextVar("logged", default=None)
_LOSS = re.compile(
    r"missing|zeroed|failed to reshape|incompletely|expected \d+ segments|not stitched|unpacking|invalid value offset"
)
"""The warnings that mean lost or misplaced pixels."""
_SLIDES = ("svs", "qpi", "ndpi", "bif", "philips")


def _keep(record: logging.LogRecord) -> bool:
    if (logged := _LOGGED.get()) is not None:
        logged.append(record)
    return logged is None


logging.getLogger("tifffile").addFilter(_keep)


def _is_damage(record: logging.LogRecord) -> bool:
    if "shaped series" in record.getMessage():  # a description that another program left stale; the pages then decide
        return False
    return record.levelno >= logging.ERROR or bool(_LOSS.search(record.getMessage()))


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    """tifffile logs most damage, and carries on with fewer pages or with zeros."""
    logged: list[logging.LogRecord] = []
    token, causes = _LOGGED.set(logged), []
    try:
        yield
    except (PoolError, MemoryError):
        raise
    except Exception as error:  # its parser and each codec have errors of their own
        if isinstance(error, OSError) and error.filename:
            raise
        causes.append(str(error) or type(error).__name__)
    finally:
        _LOGGED.reset(token)
    if causes := [record.getMessage() for record in logged if _is_damage(record)] + causes:
        cause = re.sub(r"<tifffile\.Tiff(?:File|Page|Frame)[^>]*> ", "", causes[0])
        raise PoolError("input", f"this TIFF is damaged, or of a kind that cannot be read: {cause[:200]}")


def _ome_xml_elsewhere(path: Path, file: Any) -> str | None:
    """Return the OME-XML of a dataset of several files, if this file has only a pointer to it."""
    pointer = ElementTree.fromstring(file.ome_metadata).find("{*}BinaryOnly") if file.is_ome else None
    if pointer is None:
        return None
    other = path.parent / pointer.attrib["MetadataFile"]
    if not other.is_file():
        detail = f"it is one file of an OME-TIFF dataset, and {shown(other.name)}, which describes that, is missing."
        raise PoolError("input", detail)
    if other.suffix.lower() in (".ome", ".xml"):
        root = ElementTree.parse(other).getroot()
    else:
        with tifffile.TiffFile(other) as main:
            root = ElementTree.fromstring(main.ome_metadata or "")
    root.attrib.pop("UUID", None)  # tifffile would take it for this file's, and give this file's planes for the other's
    return ElementTree.tostring(root, "unicode")


def opened(path: Path) -> Any:
    """Open a file, for the caller to close."""
    # Told nothing, tifffile judges all pages by four of them, and rescales a gel's values.
    flags: dict[str, Any] = {"is_uniform": False, "is_mdgel": False}
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(tifffile.TiffFile(path, **flags))
        if xml := _ome_xml_elsewhere(path, file):
            file.close()
            file = stack.enter_context(tifffile.TiffFile(path, omexml=xml, **flags))
            listed = (page for one in file.series if one.kind == "ome" for page in one)
            if not any(page is not None and page.parent is file for page in listed):
                raise ValueError("the file that should describe its OME-TIFF dataset does not list it")
        pages = len(file.pages)  # first: counting notices directories that form a loop, and iterating does not
        levels = [level for series in file.series for level in series.levels]
        if file.is_shaped and pages > 1 and all(one.size == one.keyframe.size for one in levels):
            return tifffile.TiffFile(path, is_shaped=False, **flags)  # a stack that was written a page at a time
        stack.pop_all()
        return file


def _is_extra(page: Any) -> bool:
    return bool(page.is_reduced or page.is_mask)


def _images(file: Any) -> list[Any]:
    """Return the series that are not overviews or masks.

    tifffile takes any page of half the size for an overview, marked so or not.
    """
    found = []
    for series in file.series:
        unmarked = [one for one in series.levels[1:] if series.kind == "generic" and not one.keyframe.is_subifd]
        found += [series, *unmarked]
    return [one for one in found if not _is_extra(one.keyframe)] or found[:1]


def _check_no_page_is_left_out(file: Any) -> None:
    levels = [one for series in file.series for one in series.levels if not one.keyframe.is_subifd]
    if sum(one.size // one.keyframe.size for one in levels) >= len(file.pages):
        return
    described = sum(one.size // one.keyframe.size for one in levels if not _is_extra(one.keyframe))
    pages = sum(not _is_extra(page.aspage()) for page in file.pages)
    if described < pages:
        raise ValueError(f"its description covers {described} of its {pages} pages")


def _check_ome_was_followed(file: Any) -> None:
    """Where tifffile cannot follow a file's OME-XML, it gives the pages that it finds, or leaves an image out."""
    if not file.is_ome or file.is_mmstack:
        return
    described = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    cells = sum(math.prod(int(pixels.attrib[f"Size{letter}"]) for letter in "XYZCT") for pixels in described)
    names_others = any(len({one.text for one in pixels.findall("{*}TiffData/{*}UUID")}) > 1 for pixels in described)
    if not described or (file.series[0].kind != "ome" and names_others and file.series[0].size < cells):
        raise ValueError("its OME-XML describes planes that cannot be found")


def _check_imagej_was_followed(file: Any) -> None:
    """Where an ImageJ file has fewer planes than it states, tifffile may give just those."""
    if not file.is_imagej or file.series[0].kind in ("shaped", "ome", "mmstack"):
        return
    stated, series = file.imagej_metadata, file.series[0]
    planes = max(stated.get("images", 1), math.prod(stated.get(key, 1) for key in ("channels", "slices", "frames")))
    if (found := series.size // math.prod(series.keyframe.shaped[2:4])) < planes:
        raise ValueError(f"it has {found} of the {planes} pages that its description states")


def _check_no_pixel_is_lost(series: Any) -> None:
    if series.dataoffset is not None:
        ends = [(series.dataoffset + series.nbytes, series.keyframe)]
    elif any(page is None for page in series) or len(series) * series.keyframe.size != series.size:
        raise ValueError(f"pages of its shape {list(series.shape)} are missing")
    else:
        ends = [(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))), page) for page in series]
    if any(end > page.parent.filehandle.size for end, page in ends):
        raise ValueError("it ends before its pixels do")


def shared_files(file: Any, series: Any) -> list[Path]:
    """Return the files of an image, if they also hold other images or are several."""
    paths = {Path(page.parent.filehandle.path) for page in series if page is not None} | {Path(file.filehandle.path)}
    return sorted(paths) if len(paths) > 1 or len(_images(file)) > 1 else []


def side_images(file: Any) -> list[Any]:
    """Return the small pictures that a slide scanner stores beside the slide."""
    return [one for one in file.series if one.kind in _SLIDES and one.name in ("Thumbnail", "Label", "Macro", "Map")]


def chosen(file: Any, number: int | None) -> Any:
    """Return the file's only image, or the one of that number."""
    images = _images(file)
    if not images or not all(one.keyframe.size for one in images):
        raise ValueError("it holds no image")
    main = [at for at, one in enumerate(images) if id(one) not in map(id, side_images(file))]
    if number is None and len(main) != 1 and len(images) > 1:
        shapes = shown([list(one.shape) for one in images])
        detail = f"it holds {len(images)} images, of shapes {shapes}; choose one with --series, counting from 0."
        raise PoolError("series", detail)
    number = main[0] if number is None and main else number
    if not 0 <= (number or 0) < len(images):
        raise refusal("series", f"from 0 to {len(images) - 1}", number)
    series = images[number or 0]
    if series.keyframe.dtype is None:
        raise ValueError(f"its samples, of {series.keyframe.bitspersample} bits, have no NumPy type")
    if series.keyframe.samplesperpixel > 1 and series.keyframe.planarconfig not in (1, 2):
        raise ValueError("its samples are stored neither by pixel nor by plane")
    _check_ome_was_followed(file)
    _check_imagej_was_followed(file)
    _check_no_page_is_left_out(file)
    _check_no_pixel_is_lost(series)
    return series
