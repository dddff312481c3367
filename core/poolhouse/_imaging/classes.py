"""The category names and attribute tables in GDAL's .aux.xml, which rasterio neither reads nor writes."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .._errors import PoolError
from . import sidecars
from .meaning import Band

_NAMES = {"CategoryNames": "category names", "GDALRasterAttributeTable": "attribute table"}
_PIXEL_COUNT = "1"  # a column's usage


def _without_counts(table: Element) -> str:
    """Return the XML of an element, less any column that counts the old cells."""
    for at, column in reversed(list(enumerate(table.findall("FieldDefn")))):
        if column.findtext("Usage") == _PIXEL_COUNT or str(column.findtext("Name")).lower() in ("count", "histogram"):
            table.remove(column)
            for row in table.findall("Row"):
                del row[at : at + 1]
    for at, column in enumerate(table.findall("FieldDefn")):
        column.set("index", str(at))
    return ElementTree.tostring(table, "unicode")


def read(path: Path) -> dict[int, dict[str, str]]:
    """Return them by band, counted from 1. A damaged sidecar is refused, as GDAL would pass over all that it says."""
    for sidecar in (one for one in sidecars.of_input(path) if one.suffix.lower() == ".xml"):
        try:
            bands = ElementTree.parse(sidecar).findall("PAMRasterBand[@band]")
        except ElementTree.ParseError as error:
            raise PoolError("input", f"its sidecar {sidecar.name} is damaged: {error}.") from None
        return {
            int(band.attrib["band"]): {_NAMES[one.tag]: _without_counts(one) for one in band if one.tag in _NAMES}
            for band in bands
        }
    return {}


def are_thematic(band: Band) -> bool:
    return any(ElementTree.fromstring(xml).get("tableType") != "athematic" for xml in band.classes.values())


def added_to(sidecar: bytes, bands: Sequence[Band]) -> bytes:
    """Return the sidecar, which may be empty, with those of these bands."""
    root = ElementTree.fromstring(sidecar or b"<PAMDataset/>")
    for index, band in enumerate(bands, 1):
        element = root.find(f"PAMRasterBand[@band='{index}']")
        element = ElementTree.SubElement(root, "PAMRasterBand", band=str(index)) if element is None else element
        element.extend([ElementTree.fromstring(xml) for xml in band.classes.values()])
    return ElementTree.tostring(root, "unicode").encode()
