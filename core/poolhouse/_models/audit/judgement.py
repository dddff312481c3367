"""All that an audit says of one layer."""

from typing import cast

from ..._checkpoint import checkpoint
from ..._errors import PoolError
from ..._explaining.answers import DialectRefusal
from ..._explaining.shape import checked_shape
from ..._frameworks import RUNTIMES
from ..._frameworks.findings import FoundLayer
from ..._frameworks.framework import Runtime
from ..._frameworks.memory import Meter
from ..._layer.layer import Layer, checked
from ..._layer.params import Params
from ..._layer.scope import framework_type
from ..._translating.answers import TranslateAnswer
from ..._translating.overhang import OVERHANG, as_graph_says
from ..._translating.translate import Uncertainty, translation
from ..._verifying.compare import described
from ..answers import AuditedLayer, Fault, LayerDescription, Replaced, TargetAnswer, Verdict
from ..measuring.departures import OWN_ORDER, departure_of, order_shows
from ..measuring.measure import measured, unproven
from ..measuring.sized import SizedLayer


def refused(error: PoolError) -> DialectRefusal:
    return {"refused": str(error), "parameter": error.parameter}


def _severity(verdict: Verdict) -> tuple[bool, float]:
    return not verdict["exact"], verdict["max_difference"] or 0


class Judgement:
    """The verdicts on one layer. `framework` is that of its file.

    If only unpools read its indices, it `is_paired`: they move with it, and take another runtime's numbers.
    """

    def __init__(
        self,
        found: FoundLayer,
        sized: SizedLayer,
        framework: str,
        runtimes: list[Runtime],
        meter: Meter,
        is_paired: bool = False,
    ) -> None:
        self._params, self._notes, self._meter = found.params, sized.notes, meter
        self._written = sized
        """The layer as its graph says, which is what moves to other runtimes."""
        self._right = sized
        """The layer whose answer a port must give."""
        self._fault: Fault | None = None
        self._faulty_verdict: Verdict | None = None
        """The verdict on each runtime of the file's own framework, if that has a fault."""
        self._replaced: Replaced = {}
        self._unproven: Uncertainty | None = None
        self._renumbers_in, self._is_paired = framework if found.renumbers_indices else None, is_paired

        departure = departure_of(sized.params, sized.layers, sized.params)
        if found.is_written or found.inexact_because:
            self._unproven = Uncertainty(found.inexact_because) if found.inexact_because else None
        elif graph := as_graph_says(sized.params, sized.layers):
            self._follow_graph(sized, graph)
        elif departure and departure.params:
            stated = {name: self._params[name] for name in departure.params if name in self._params}
            self._replaced = cast(Replaced, stated)
            self._params = self._params | departure.params
            self._right = sized.with_params(checked(self._params))
            given = ", ".join(f"{name}={value}" for name, value in departure.params.items())
            self._notes = [f"Its params have {given}, as {departure.reason}.", *self._notes]
        elif departure:
            self._unproven = Uncertainty(departure.reason)
        elif self._order_shows(sized.params, sized.layers, found.adds_in_own_order):
            self._unproven = Uncertainty(f"the file's runtime {OWN_ORDER}", is_of_order=True)
        verdicts = self._verdicts(runtimes)
        self._targets = {to.name: self._target(to, verdicts[to.name]) for to in runtimes}

    def added_to(self, layer: LayerDescription) -> AuditedLayer:
        """Return the answer for this layer, or for one that differs only in its names. A fault is the first note."""
        notes = [*([self._fault["detail"]] if self._fault else []), *layer["notes"], *self._notes]
        return {
            **layer,
            "params": self._params,
            "notes": notes,
            "replaced": self._replaced,
            "fault": self._fault,
            "targets": self._targets,
        }

    def _follow_graph(self, sized: SizedLayer, graph: Params) -> None:
        """Record the fault of the file's own runtime, and judge every port by what the graph says instead."""
        self._written = self._right = sized.with_params(graph)
        name = sized.params.runtime.name
        verdict = measured(self._right, {name: sized.layers}, self._meter)[name]
        self._faulty_verdict = {**verdict, "exact": False, "causes": described(["overhang"])}
        self._fault = {
            "runtime": name,
            "detail": f"The file's own runtime, {name}, departs from what the graph says: {OVERHANG}."
            " The verdicts and translations follow the graph.",
            "params": {key: value for key, value in self._params.items() if key in graph.model_fields_set},
            "max_difference": verdict["max_difference"],
            "differing": verdict["differing"],
        }

    def _order_shows(self, params: Params, layers: list[Layer], has_own_order: bool = False) -> bool:
        """Return whether the order of adding is unknown and could show. Only a sliding average's is ever known."""
        is_unknown = has_own_order or params.output_size is not None
        return is_unknown and order_shows(layers, self._written.has_known_divisors)

    def _verdicts(self, runtimes: list[Runtime]) -> dict[str, Verdict | DialectRefusal]:
        """Judge each runtime. One is exact only if its dialect is, and so is what its default settings do instead."""
        written = self._written
        verdicts: dict[str, Verdict] = {}
        refusals: dict[str, DialectRefusal] = {}
        unproven_because: dict[str, str] = {}
        moved: dict[tuple[str, bool], list[Layer]] = {}
        for runtime in runtimes:
            name = runtime.name
            if self._faulty_verdict and runtime.dialect.name == written.params.dialect:
                verdicts[name] = self._faulty_verdict  # default settings bring the fault back
                continue
            try:
                params = written.moved_to(runtime)
                moved[name, False] = layers = written.resolved(params)
            except PoolError as error:
                refusals[name] = refused(error)
                continue
            departure = departure_of(params, layers, written.params)
            if departure and departure.params:
                by_default = checked(params.stated | departure.params)
                moved[name, True] = written.resolved(by_default)
            elif departure:
                unproven_because[name] = departure.reason
            elif self._order_shows(params, layers):
                unproven_because[name] = f"a global or adaptive average {OWN_ORDER}"
        for (name, _), verdict in measured(self._right, moved, self._meter).items():
            verdicts[name] = max(verdicts.get(name, verdict), verdict, key=_severity)
        for name, verdict in verdicts.items():
            # The file's own nodes may already number the indices as the layer needs.
            has_any_numbers = self._is_paired or RUNTIMES[name].dialect.name == self._renumbers_in
            if has_any_numbers and verdict["causes"] == described(["indices"]):
                verdicts[name] = verdict = {**verdict, "exact": True, "causes": []}
            if verdict["exact"] and (reason := self._unproven.reason if self._unproven else unproven_because.get(name)):
                verdicts[name] = unproven(reason)
        return {**verdicts, **refusals}

    def _target(self, to: Runtime, verdict: Verdict | DialectRefusal) -> TargetAnswer:
        """Return a runtime's verdict with what to write there instead."""
        checkpoint()
        right = self._right
        advice: TranslateAnswer | DialectRefusal
        try:
            sizes, in_type = checked_shape(right.shape), framework_type(right.params, right.dtype)
            advice = translation(right.params, sizes, in_type, to, self._unproven)
        except PoolError as error:
            advice = refused(error)
        return cast(TargetAnswer, {**verdict, "translation": advice})
