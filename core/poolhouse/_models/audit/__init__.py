"""The pooling layers of a model file, each moved to other runtimes: whose answer changes, and what to write instead."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..._checkpoint import checkpoint
from ..._errors import PoolError
from ..._frameworks import runtimes_named
from ..._layer.layer import checked
from ..reading import RENUMBERED, Meter, read
from .departures import has_own_order
from .judgement import Judgement
from .moving import SizedLayer


def _likeness(layer: dict[str, Any]) -> str:
    checkpoint()
    marks = has_own_order(layer), RENUMBERED in layer["notes"]
    return repr((layer["params"], layer["input"]["shape"], layer["input"]["dtype"], marks))


class Audit:
    """A model that has been read. Its layers are measured one at a time, so that a caller can count their cost."""

    def __init__(self, model: Any, to: Any, meter: Meter | None = None) -> None:
        self._runtimes = runtimes_named("all" if to is None else to, "to")
        self._meter, found = meter or Meter(), read(model, meter)
        self._layers: list[dict[str, Any]] = found["layers"]
        self.format: str = found["format"]
        self.skipped: list[dict[str, Any]] = found["skipped"]
        """`layers` adds any that it cannot resolve."""

    def layers(self) -> Iterator[dict[str, Any]]:
        """Identical layers are measured once, and share their `targets`."""
        known: dict[str, Judgement] = {}
        lasts = {_likeness(layer): layer for layer in self._layers}
        for layer in self._layers:
            self._meter.borrow(0)
            key = _likeness(layer)
            if key not in known:
                try:
                    source = SizedLayer(checked(layer["params"]), layer["input"]["shape"], layer["input"]["dtype"])
                except PoolError as error:
                    self.skipped.append({"name": layer["name"], "operator": layer["operator"], "reason": str(error)})
                    continue
                known[key] = Judgement(layer, self.format, source, self._runtimes, self._meter)
            yield (known.pop(key) if layer is lasts[key] else known[key]).added_to(layer)

    def answer(self) -> dict[str, Any]:
        """Return the answer with iterators for its lists. The layers must be read first, as they add to `skipped`."""
        return {"format": self.format, "layers": self.layers(), "skipped": iter(self.skipped)}


def audit(model: str | os.PathLike[str] | bytes, *, to: str | Sequence[str] | None = None) -> dict[str, Any]:
    """Move each pooling layer of a `.tflite` or `.onnx` file, given by path or as bytes, to the runtimes `to`.

    The answer has the file's `format`, its `layers` in the graph's order, and those `skipped`, each with a `reason`.
    A layer's `targets` say, for each runtime (default: all), whether its own pooling gives the `exact` answer; if not,
    the `max_difference`, the share of cells `differing` and the `causes`; or why it `refused` the layer. Each also has
    the `translation`: what to write instead. A layer has a `fault` if the file's own runtime departs from what its
    graph says; its targets then follow the graph.
    """
    report = Audit(model, to)
    layers = [copy.deepcopy(layer) for layer in report.layers()]
    return {"format": report.format, "layers": layers, "skipped": report.skipped}
