"""The files beside an image in which GDAL finds more about it."""

from pathlib import Path

from .._errors import PoolError

_OWN = (".aux.xml", ".msk", ".aux", ".vat.dbf")
"""These follow the image's whole name, so they belong to it alone."""
_OVERVIEWS = (".ovr", ".msk.ovr", ".ovr.aux.xml")
_SHARED = (".wld", ".tab", ".rpb", "_rpc.txt", ".aux")
"""These take the place of its suffix, so they may belong to another image too."""


def _existing(folder: Path, start: str, endings: tuple[str, ...]) -> list[Path]:
    names = dict.fromkeys(start + spelling for ending in endings for spelling in (ending, ending.upper()))
    return [folder / name for name in names if len(name.encode(errors="replace")) < 256 and (folder / name).is_file()]


def world_files(path: Path) -> list[Path]:
    """Return those that are named for the image's format, such as .tfw and .tifw for a .tif."""
    suffix = path.suffix.lower()
    return _existing(path.parent, path.stem, (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w")) if suffix else []


def of_input(path: Path) -> list[Path]:
    shared = _existing(path.parent, path.stem, (*_SHARED, ".prj"))
    return [*_existing(path.parent, path.name, _OWN), *world_files(path), *shared]


def outdated_by_writing(path: Path) -> list[Path]:
    """Return the sidecars that must go when `path` is written, as GDAL would take them to describe the new image."""
    own = _existing(path.parent, path.name, _OWN + _OVERVIEWS)
    if not path.exists():
        return own
    for shared in _existing(path.parent, path.stem, _SHARED):
        detail = f"OUT must have another name: {shared} places the cells that {path} has now, and not the new ones."
        raise PoolError("OUT", detail)
    return own + world_files(path)
