"""What a .pt2 archive holds: a graph for each of its models, and the values of their small constants."""

import math
import re

import numpy as np

from ...._cached import cached_property
from ...._errors import PoolError
from ...._types import DTYPES as NUMPY_TYPES
from ...._types import Array
from ...archive import Archive
from ...findings import damaged
from ...memory import Ledger
from . import HOW_TO_EXPORT, MOST_CONSTANT_CELLS, OLD_GRAPH
from .schema import DTYPES, PAYLOADS, PROGRAM, Payload

_GRAPH = re.compile(r"(?P<root>[^/]*/)models/(?P<name>[^/]+)\.json")
_COMPILED = re.compile(r"[^/]*/data/(?:aotinductor|executorch)/(?P<name>[^/]+).*")


class StoredModel:
    """One model of an archive. `constants` has, for each input of its graph that is stored, the name of its value."""

    def __init__(self, archive: Archive, member: str, ledger: Ledger) -> None:
        self._archive, self._ledger = archive, ledger
        parts = _GRAPH.fullmatch(member)
        self._root, self.name = parts.groups() if parts else ("", "model")
        module = archive.parsed(member, PROGRAM, ledger, "pt2")["graph_module"]
        specs = module["signature"]["input_specs"]
        stored = (spec.get("parameter") or spec.get("buffer") or spec.get("tensor_constant") for spec in specs)
        self.graph = module["graph"]
        self.constants = {
            one["arg"]["name"]: one.get("parameter_name") or one.get("buffer_name") or one.get("tensor_constant_name")
            for one in filter(None, stored)
        }
        self._values: dict[str, Array | None] = {}

    @cached_property
    def _payloads(self) -> dict[str, tuple[str, Payload]]:
        """Return the member and the description of each stored tensor. An older archive has only a pickle of them."""
        found: dict[str, tuple[str, Payload]] = {}
        for kind in ("weights", "constants"):
            folder = f"{self._root}data/{kind}/"
            if self._archive.size(member := f"{folder}{self.name}_{kind}_config.json") is not None:
                payloads = self._archive.parsed(member, PAYLOADS, self._ledger, "pt2")["config"]
                found |= {name: (folder + one["path_name"], one) for name, one in payloads.items()}
        return found

    @cached_property
    def _is_little_endian(self) -> bool:
        member = f"{self._root}byteorder"
        return self._archive.size(member) is None or self._archive.read(member, self._ledger) == b"little"

    def values(self, name: str) -> Array | None:
        """Return the cells of a stored tensor in any order, if it is small and is not pickled."""
        if name not in self._values:
            self._values[name] = self._read(*self._payloads[name]) if name in self._payloads else None
        return self._values[name]

    def _read(self, member: str, payload: Payload) -> Array | None:
        described = payload["tensor_meta"]
        if payload["use_pickle"] or not described or described["dtype"] not in DTYPES or not self._is_little_endian:
            return None
        dtype = NUMPY_TYPES[DTYPES[described["dtype"]]]
        cells = math.prod(size.get("as_int", 0) for size in described["sizes"])
        is_view = self._archive.size(member) != cells * dtype.itemsize or described["storage_offset"].get("as_int")
        if is_view or not 0 < cells <= MOST_CONSTANT_CELLS:
            return None
        data = self._archive.read(member, self._ledger, copies=1 + 8 // dtype.itemsize)
        return np.frombuffer(data, dtype).astype(np.float64)


def contents(archive: Archive) -> tuple[list[str], list[str]]:
    """Return the members that have graphs, and the names of the models that are there only as compiled code."""
    graphs = {name: _GRAPH.fullmatch(name) for name in archive.names if name == OLD_GRAPH or _GRAPH.fullmatch(name)}
    names = {parts["name"] for parts in graphs.values() if parts}
    compiled = {parts["name"]: None for parts in map(_COMPILED.fullmatch, archive.names) if parts}
    if graphs:
        return list(graphs), [name for name in compiled if name not in names]
    if compiled:
        what = "a package of compiled code, such as AOTInductor's, which has no graph"
    elif any(name.endswith("/constants.pkl") for name in archive.names):
        what = "a TorchScript file, whose pickles are never loaded"
    elif any(name.endswith("/data.pkl") for name in archive.names):
        what = "a .pt or .pth file, whose pickles are never loaded"
    else:
        raise damaged("pt2", "it has no models/model.json")
    raise PoolError("model", f"model is {what}; {HOW_TO_EXPORT}.")
