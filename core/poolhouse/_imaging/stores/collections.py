"""Groups that hold images and are none themselves. Each is refused, with the path of an image to give instead."""

from typing import Any

import zarr

from ..._errors import PoolError, shown
from . import ome

_DEEPEST = 4


def is_image(group: Any) -> bool:
    return bool(ome.attributes_of(group).get("multiscales"))


def _listed(entries: Any) -> list[str]:
    return (
        [str(one["path"]) for one in entries if isinstance(one, dict) and "path" in one]
        if isinstance(entries, list)
        else []
    )


def _members(group: Any) -> tuple[str, list[str]]:
    """Return what the group is, and the paths in it that may lead to an image. The likeliest comes first."""
    attributes = ome.attributes_of(group)
    for kind, key in (("plate", "wells"), ("well", "images")):
        if isinstance(attributes.get(kind), dict):
            paths = _listed(attributes[kind].get(key))
            return f"a {kind} with the {key} {shown(paths)}", paths
    ranks = {name: -getattr(node, "ndim", 64) for name, node in group.members() if name != "OME"}
    names = sorted(ranks, key=lambda name: (ranks[name], len(name), name))
    kind = "a bioformats2raw collection of the images" if "bioformats2raw.layout" in attributes else "a group of"
    return f"{kind} {shown(names)}", names


def _first_image(group: Any, names: list[str], depth: int) -> str | None:
    for name in names if depth else ():
        node = group.get(name)
        if isinstance(node, zarr.Array) or (node is not None and is_image(node)):
            return name
        if node is not None and (inner := _first_image(node, _members(node)[1], depth - 1)):
            return f"{name}/{inner}"
    return None


def refusal_of(path: Any, group: Any) -> PoolError:
    kind, names = _members(group)
    first = _first_image(group, names, _DEEPEST)
    advice = f"Give one of them, such as {path}/{first}" if first else "It holds no image"
    return PoolError("input", f"IN must be one array or one image, but {path} is {kind}. {advice}.")
