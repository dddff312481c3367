"""The answer of /audit."""

from typing import Literal

from pydantic import Field

from .answers import Absent, Answer, Cause, DialectRefusal, ParsedParams, TensorType
from .translate import TranslateAnswer
from .values import Number, RuntimeName


class ModelTensor(TensorType):
    """A stored tensor: in a quantized ONNX graph, one outside the dequantize and quantize nodes."""

    name: str


class _Translated(Answer):
    translation: TranslateAnswer | DialectRefusal = Field(description="What to write instead, or why nothing will do.")


class TargetResult(_Translated):
    """The layer in the runtime's own pooling. The two measures are null if the cause is `unproven`."""

    exact: bool
    max_difference: Number | None = Field(description="The largest that was seen, in the output's stored units.")
    differing: float | None = Field(description="The share of cells that differ, on input like activations.")
    causes: list[Cause]


class TargetRefusal(DialectRefusal, _Translated):
    """The runtime's own pooling does not take the layer as it is."""


class Fault(Answer):
    """The file's own runtime departs from what the graph says. The layer's targets follow the graph."""

    runtime: RuntimeName
    detail: str
    params: ParsedParams = Field(description="Those that give what the graph says.")
    max_difference: Number | None = Field(description="The largest that was seen, or null if it could not be measured.")
    differing: float | None = Field(description="The share of cells that differ, on input like activations.")


class Replaced(Answer):
    """What the file states, where `params` have its default runtime's own version. Other runtimes are given this."""

    activation: str | Absent = None


class AuditedLayer(Answer):
    name: str
    operator: str
    input: ModelTensor
    output: ModelTensor
    params: ParsedParams
    replaced: Replaced
    fault: Fault | None
    notes: list[str]
    targets: dict[str, TargetResult | TargetRefusal] = Field(description="By the runtime's name.")


class SkippedLayer(Answer):
    name: str
    operator: str
    reason: str


class AuditAnswer(Answer):
    format: Literal["tflite", "onnx"]
    layers: list[AuditedLayer] = Field(description="In the graph's order.")
    skipped: list[SkippedLayer] = Field(description="Pooling that could not be modelled.")
