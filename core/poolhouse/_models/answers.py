"""The answer of `audit`."""

from collections.abc import Iterable
from typing import Annotated, NotRequired, final

from typing_extensions import TypedDict

from .._explaining.answers import DialectRefusal, Number, RuntimeName, TensorType, among
from .._frameworks import MODEL_FORMATS
from .._translating.answers import ParsedParams, TranslateAnswer
from .._verifying.answers import Cause


class ModelTensor(TensorType):
    """A stored tensor. If a layer has dequantize and quantize nodes, that is one outside them."""

    name: str


class MeasuredDifference(TypedDict):
    max_difference: Number | None
    """The largest that was seen, in the output's stored units. It is null if it could not be measured."""
    differing: float | None
    """The share of cells that differ, on input like activations."""


class Verdict(MeasuredDifference):
    exact: bool
    causes: list[Cause]


class _Translated(TypedDict):
    translation: TranslateAnswer | DialectRefusal
    """What to write instead, or why nothing will do."""


@final
class TargetResult(Verdict, _Translated):
    """The layer in the runtime's own pooling. The two measures are null if the cause is `unproven`."""


@final
class TargetRefusal(DialectRefusal, _Translated):
    """The runtime's own pooling does not take the layer as it is."""


TargetAnswer = TargetResult | TargetRefusal


class Fault(MeasuredDifference):
    """The file's own runtime departs from what the graph says. The layer's targets follow the graph."""

    runtime: RuntimeName
    detail: str
    params: ParsedParams
    """The parameters that give what the graph says."""


class Replaced(TypedDict):
    """What the file states, where `params` have its default runtime's own version. Other runtimes are given this."""

    activation: NotRequired[str]


class LayerDescription(TypedDict):
    name: str
    operator: str
    input: ModelTensor
    output: ModelTensor
    params: ParsedParams
    notes: list[str]


class AuditedLayer(LayerDescription):
    replaced: Replaced
    fault: Fault | None
    targets: dict[str, TargetAnswer]
    """Each runtime's result, by its name."""


class SkippedLayer(TypedDict):
    name: str
    operator: str
    reason: str


class AuditAnswer(TypedDict):
    format: Annotated[str, among(MODEL_FORMATS)]
    layers: list[AuditedLayer]
    """They are in the graph's order."""
    skipped: list[SkippedLayer]
    """The pooling that could not be modelled."""


class StreamedAudit(TypedDict):
    """An AuditAnswer whose layers may be measured as they are read. Read them first, as they can add to `skipped`."""

    format: str
    layers: Iterable[AuditedLayer]
    skipped: Iterable[SkippedLayer]
