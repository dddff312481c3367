"""The files beside an image in which GDAL finds more about it."""

import glob
from pathlib import Path

_OWN = (".aux.xml", ".msk", ".aux", ".vat.dbf")
"""These follow the image's whole name, so they belong to it alone."""
_OVERVIEWS = (".ovr", ".msk.ovr", ".ovr.aux.xml")
_SHARED = (".tab", ".rpb", "_rpc.txt", ".aux", ".prj")
"""These take the place of its suffix, so they may belong to another image too."""


def _existing(folder: Path, start: str, endings: tuple[str, ...]) -> list[Path]:
    names = dict.fromkeys(start + spelling for ending in endings for spelling in (ending, ending.upper()))
    return [folder / name for name in names if len(name.encode(errors="replace")) < 256 and (folder / name).is_file()]


def world_files(path: Path) -> list[Path]:
    """Return the .wld, and those that are named for the image's format, such as .tfw and .tifw for a .tif."""
    suffix = path.suffix.lower()
    return _existing(path.parent, path.stem, (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")) if suffix else []


def of_input(path: Path) -> list[Path]:
    return [*_existing(path.parent, path.name, _OWN), *world_files(path), *_existing(path.parent, path.stem, _SHARED)]


def outdated_by_writing(path: Path) -> list[Path]:
    """Return the sidecars that go when `path` is written: its own, and any world file that no other image uses."""
    own, beside = _existing(path.parent, path.name, _OWN + _OVERVIEWS), of_input(path)
    if not path.exists() or not (named := world_files(path)):
        return own
    namesakes = [one for one in path.parent.glob(f"{glob.escape(path.stem)}.*") if one.stem == path.stem]
    in_use = {one for image in namesakes if image != path and image not in beside for one in world_files(image)}
    return own + [one for one in named if one not in in_use]
