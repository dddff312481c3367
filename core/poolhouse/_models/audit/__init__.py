"""The pooling layers of a model file, each moved to other runtimes: whose answer changes, and what to write instead."""

import copy
import os
from collections.abc import Iterator, Sequence

from ..._checkpoint import checkpoint
from ..._errors import PoolError
from ..._frameworks import runtimes_named
from ..._frameworks.findings import FoundLayer
from ..._frameworks.memory import Meter
from ..._layer.layer import checked
from ..answers import AuditAnswer, AuditedLayer, StreamedAudit, TargetAnswer
from ..measuring.sized import SizedLayer
from ..reading import read
from ..source import GivenModel
from .judgement import Judgement
from .unpools import audited_unpool


def _likeness(layer: FoundLayer, is_paired: bool) -> str:
    """Return a key that two layers share if an audit would judge them alike."""
    checkpoint()
    return repr(
        (
            layer.params,
            layer.shape,
            layer.dtype,
            layer.adds_in_own_order,
            layer.renumbers_indices,
            layer.is_written,
            layer.inexact_because,
            is_paired,
        )
    )


class Audit:
    """A model that has been read. Its layers are measured one at a time, so that a caller can count their cost."""

    def __init__(self, model: GivenModel, to: str | Sequence[str] | None, meter: Meter | None = None) -> None:
        self._runtimes = runtimes_named("all" if to is None else to, "to")
        self._meter, self._model = meter or Meter(), read(model, meter)

    def _pools(self) -> Iterator[AuditedLayer | None]:
        """Yield each pooling layer, or None if it is skipped. Identical ones are measured once, and share `targets`."""
        model = self._model
        known: dict[str, Judgement] = {}
        paired = [model.is_unpooled(at) and model.hides_indices(at) for at in range(len(model.layers))]
        lasts = {_likeness(found, is_paired): found for (found, _), is_paired in zip(model.layers, paired, strict=True)}
        for (found, layer), is_paired in zip(model.layers, paired, strict=True):
            self._meter.borrow(0)
            key = _likeness(found, is_paired)
            if key not in known:
                try:
                    sized = SizedLayer(checked(layer["params"]), layer["input"]["shape"], layer["input"]["dtype"])
                except PoolError as error:
                    model.skipped.append({"name": layer["name"], "operator": layer["operator"], "reason": str(error)})
                    yield None
                    continue
                known[key] = Judgement(found, sized, model.format.framework, self._runtimes, self._meter, is_paired)
            yield (known.pop(key) if found is lasts[key] else known[key]).added_to(layer)

    def layers(self) -> Iterator[AuditedLayer]:
        """Yield each pooling layer and each unpool with its verdicts, in the graph's order."""
        model = self._model
        waiting = model.unpools[::-1]
        maxes: dict[int, dict[str, TargetAnswer]] = {}
        for number, layer in enumerate(self._pools()):
            if layer and model.is_unpooled(number):
                maxes[number] = layer["targets"]
            yield from [layer] if layer else []
            while waiting and waiting[-1].unpool.position == number + 1:
                unpool = waiting.pop()
                yield audited_unpool(unpool, maxes[unpool.unpool.max.number], self._runtimes)

    def answer(self) -> StreamedAudit:
        return {"format": self._model.format.suffix, "layers": self.layers(), "skipped": iter(self._model.skipped)}


def audit(model: str | os.PathLike[str] | bytes, *, to: str | Sequence[str] | None = None) -> AuditAnswer:
    """Move each pooling layer of a model file, given by its path or as bytes, to the runtimes `to`.

    The answer has the file's `format`, its `layers` in the graph's order, and those `skipped`, each with a `reason`.
    A layer's `targets` say, for each runtime (default: all), whether its own pooling gives the `exact` answer; if not,
    the `max_difference`, the share of cells `differing` and the `causes`; or why it `refused` the layer. Each also has
    the `translation`: what to write instead. A layer has a `fault` if the file's own runtime departs from what its
    graph says; its targets then follow the graph. An unpool is a layer with `"operation": "unpool"`, which is judged
    together with its max; it has a `fault` if it does not put the values back where that max found them.
    """
    answer = Audit(model, to).answer()
    layers = [copy.deepcopy(layer) for layer in answer["layers"]]
    return {"format": answer["format"], "layers": layers, "skipped": list(answer["skipped"])}
