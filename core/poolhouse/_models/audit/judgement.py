"""All that an audit says of one layer."""

from typing import Any

from ..._checkpoint import checkpoint
from ..._errors import PoolError
from ..._explaining.shape import checked_shape
from ..._frameworks.framework import Runtime
from ..._layer.layer import Layer, checked
from ..._layer.params import Params
from ..._layer.scope import framework_type
from ..._translating.overhang import OVERHANG, as_graph_says
from ..._translating.translate import Doubt, translation
from ..._verifying.compare import described
from ..reading import RENUMBERED, Meter
from .departures import departure_of, has_own_order, order_shows
from .measure import measured, unproven
from .moving import SizedLayer

_ORDER = "adds the floats in an order of its own, which can move a result that is near a half by a step"


def _refused(error: PoolError) -> dict[str, Any]:
    return {"refused": str(error), "parameter": error.parameter}


def _severity(verdict: dict[str, Any]) -> tuple[bool, float]:
    return not verdict["exact"], verdict["max_difference"] or 0


def _changed(params: Params, changes: dict[str, Any]) -> Params:
    return checked(params.model_dump(exclude_unset=True) | changes)


class Judgement:
    """`_written` is the layer as its graph says, which is what moves. `_right` has the answer that a port must give."""

    def __init__(
        self, layer: dict[str, Any], framework: str, source: SizedLayer, runtimes: list[Runtime], meter: Meter
    ) -> None:
        self._shape, self._dtype, self._meter = layer["input"]["shape"], layer["input"]["dtype"], meter
        self._params, self._notes = layer["params"], source.notes
        self._written = self._right = source
        self._fault: dict[str, Any] | None = None
        self._replaced: dict[str, Any] = {}
        self._faulty_verdict: dict[str, Any] = {}
        self._doubt: Doubt | None = None
        self._renumbers_in = framework if RENUMBERED in layer["notes"] else None

        departure = departure_of(source.params, source.layers, source.params)
        if graph := as_graph_says(source.params, source.layers):
            self._follow_graph(source, graph)
        elif departure and departure.params:
            self._replaced = {name: self._params[name] for name in departure.params if name in self._params}
            self._params = self._params | departure.params
            self._right = SizedLayer(checked(self._params), self._shape, self._dtype)
            given = ", ".join(f"{name}={value}" for name, value in departure.params.items())
            self._notes = [f"Its params have {given}, as {departure.reason}.", *self._notes]
        elif departure:
            self._doubt = Doubt(departure.reason)
        elif self._order_shows(source.params, source.layers, has_own_order(layer)):
            self._doubt = Doubt(f"the file's runtime {_ORDER}", is_of_order=True)
        verdicts = self._verdicts(runtimes)
        self._targets = {to.name: verdicts[to.name] | {"translation": self._translation(to)} for to in runtimes}

    def added_to(self, layer: dict[str, Any]) -> dict[str, Any]:
        """For this layer, or one that is identical but for its names. A fault is also the first note."""
        notes = [*([self._fault["detail"]] if self._fault else []), *layer["notes"], *self._notes]
        own = {"params": self._params, "replaced": self._replaced, "fault": self._fault}
        return layer | own | {"notes": notes, "targets": self._targets}

    def _follow_graph(self, source: SizedLayer, graph: Params) -> None:
        self._written = self._right = SizedLayer(graph, self._shape, self._dtype)
        name = source.params.runtime.name
        verdict = measured(self._right, {name: source.layers}, self._meter)[name]
        self._faulty_verdict = verdict | {"exact": False, "causes": described(["overhang"])}
        self._fault = {
            "runtime": name,
            "detail": f"The file's own runtime, {name}, departs from what the graph says: {OVERHANG}."
            " The verdicts and translations follow the graph.",
            "params": {key: value for key, value in self._params.items() if key in graph.model_fields_set},
            "max_difference": verdict["max_difference"],
            "differing": verdict["differing"],
        }

    def _order_shows(self, params: Params, layers: list[Layer], is_noted: bool = False) -> bool:
        """Only a sliding average is known to be added in row-major order."""
        is_unknown = is_noted or params.output_size is not None
        return is_unknown and order_shows(layers, self._written.has_known_divisors)

    def _verdicts(self, runtimes: list[Runtime]) -> dict[str, dict[str, Any]]:
        """A runtime is exact only if its dialect is, and so is whatever its default settings do instead."""
        written, verdicts, doubts = self._written, {}, {}
        moved: dict[tuple[str, bool], list[Layer]] = {}
        for runtime in runtimes:
            name = runtime.name
            if self._fault and runtime.dialect.name == written.params.dialect:  # default settings bring the fault back
                verdicts[name] = self._faulty_verdict
                continue
            try:
                params = written.moved_to(runtime)
                moved[name, False] = layers = written.resolved(params)
            except PoolError as error:
                verdicts[name] = _refused(error)
                continue
            departure = departure_of(params, layers, written.params)
            if departure and departure.params:
                moved[name, True] = written.resolved(_changed(params, departure.params))
            elif departure:
                doubts[name] = departure.reason
            elif self._order_shows(params, layers):
                doubts[name] = f"a global or adaptive average {_ORDER}"
        for (name, _), verdict in measured(self._right, moved, self._meter).items():
            verdicts[name] = max(verdicts.get(name, verdict), verdict, key=_severity)
        # The file's own nodes already number the indices as the layer needs.
        for name in (runtime.name for runtime in runtimes if runtime.dialect.name == self._renumbers_in):
            if verdicts[name].get("causes") == described(["indices"]):
                verdicts[name] = verdicts[name] | {"exact": True, "causes": []}
        for name, verdict in verdicts.items():
            if verdict.get("exact") and (reason := self._doubt.reason if self._doubt else doubts.get(name)):
                verdicts[name] = unproven(reason)
        return verdicts

    def _translation(self, to: Runtime) -> dict[str, Any]:
        checkpoint()
        params = self._right.params
        try:
            sizes, in_type = checked_shape(self._shape), framework_type(params, self._dtype)
            return translation(params, sizes, in_type, to, self._doubt)
        except PoolError as error:
            return _refused(error)
