"""The answer of `audit`."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from .._explaining.answers import DialectRefusal, Number, RuntimeName, TensorType
from .._translating.answers import ParsedParams, TranslateAnswer
from .._verifying.answers import Cause


class ModelTensor(TensorType):
    """A stored tensor. In a quantized ONNX graph, that is one outside the dequantize and quantize nodes."""

    name: str


class MeasuredDifference(TypedDict):
    max_difference: Number | None
    """The largest that was seen, in the output's stored units. It is null if it could not be measured."""
    differing: float | None
    """The share of cells that differ, on input like activations."""


class _Translated(TypedDict):
    translation: TranslateAnswer | DialectRefusal
    """What to write instead, or why nothing will do."""


class TargetResult(MeasuredDifference, _Translated):
    """The layer in the runtime's own pooling. The two measures are null if the cause is `unproven`."""

    exact: bool
    causes: list[Cause]


class TargetRefusal(DialectRefusal, _Translated):
    """The runtime's own pooling does not take the layer as it is."""


class Fault(MeasuredDifference):
    """The file's own runtime departs from what the graph says. The layer's targets follow the graph."""

    runtime: RuntimeName
    detail: str
    params: ParsedParams
    """The parameters that give what the graph says."""


class Replaced(TypedDict):
    """What the file states, where `params` have its default runtime's own version. Other runtimes are given this."""

    activation: NotRequired[str]


class AuditedLayer(TypedDict):
    name: str
    operator: str
    input: ModelTensor
    output: ModelTensor
    params: ParsedParams
    replaced: Replaced
    fault: Fault | None
    notes: list[str]
    targets: dict[str, TargetResult | TargetRefusal]
    """Each runtime's result, by its name."""


class SkippedLayer(TypedDict):
    name: str
    operator: str
    reason: str


class AuditAnswer(TypedDict):
    format: Literal["tflite", "onnx"]
    layers: list[AuditedLayer]
    """They are in the graph's order."""
    skipped: list[SkippedLayer]
    """The pooling that could not be modelled."""
