"""The files that hold a model's weights. Their paths come from the model, so none is trusted."""

import filecmp
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from poolhouse import PoolError
from poolhouse._internal import shown


def is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return False


def refuse_to_replace(output: Path, model: Path, names: Iterable[str]) -> None:
    """Refuse an OUT that is one of a model's files of external data."""
    if any(is_same_file(output, model.parent / name) for name in names):
        raise PoolError("OUT", f"OUT must not be {output}, which holds the weights of {model}.")


def _leaves(folder: Path, name: Path) -> bool:
    return not Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder))


def _original(name: Path, folder: Path) -> Path:
    """Return a file of the port's external data, if it is a regular file inside the port's folder."""
    if name.is_absolute() or ".." in name.parts or "\0" in str(name):
        fault = "is not a plain path inside its folder"
    elif _leaves(folder, name):
        fault = "is a link that leaves its folder"
    elif not os.path.isfile(folder / name):
        fault = "is missing, or is not a regular file"
    else:
        return folder / name
    raise PoolError("port", f"port has external data that cannot be copied beside OUT: {shown(str(name))} {fault}.")


def _is_in_place(original: Path, name: Path, output: Path) -> bool:
    """Return whether OUT's folder has this file already. It is refused if another file is in the way."""
    place = output.parent / name
    if name.parts[0] == output.name:
        fault = "OUT itself would be"
    elif _leaves(output.parent, name):
        fault = "a link leaves that folder"
    elif any(os.path.lexists(folder := output.parent / one) and not folder.is_dir() for one in name.parents):
        fault = "a file stands in place of a folder"
    elif not os.path.lexists(place):
        return False
    elif is_same_file(original, place) or (place.is_file() and filecmp.cmp(original, place, shallow=False)):
        return True
    else:
        fault = "there is a different file"
    raise PoolError("OUT", f"OUT needs the port's external data at {shown(str(name))} in its folder, where {fault}.")


def copy_external_data(names: Iterable[str], port: Path, output: Path, draft: Path) -> int:
    """Copy the port's external data that OUT's folder lacks into its draft folder. Returns the number of files."""
    if is_same_file(port.parent, output.parent):
        return 0
    originals = {name: _original(name, port.parent) for name in map(Path, names)}
    lacking = [name for name, original in originals.items() if not _is_in_place(original, name, output)]
    for name in lacking:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(originals[name], draft / name)
    return len(lacking)
