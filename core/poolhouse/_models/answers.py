"""The answers of `audit`, `diff` and `fix`."""

from collections.abc import Iterable
from typing import Annotated, Literal, NotRequired, final

from typing_extensions import TypedDict

from .._explaining.answers import DialectRefusal, Number, RuntimeName, TensorType, among
from .._frameworks import MODEL_FORMATS
from .._translating.answers import ErrorBound, ParsedParams, TranslateAnswer
from .._verifying.answers import Cause

NOT_SEEN = "Pooling or unpooling that is written in another way, such as a convolution or a mask, is not checked."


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
    """The file's own runtime departs from what the graph says, and the layer's targets follow the graph.

    Or the layer is an unpool that does not suit its max, and the translations are those of one that does.
    """

    runtime: RuntimeName
    detail: str
    params: ParsedParams
    """The parameters that give what the graph says, or the unpool that suits the max."""


class Replaced(TypedDict):
    """What the file states, where `params` have its default runtime's own version. Other runtimes are given this."""

    activation: NotRequired[str]


class LayerDescription(TypedDict):
    name: str
    operator: str
    operation: NotRequired[Literal["unpool"]]
    """It is absent for a pooling layer. An unpool's `params` are for `unpool`, and a note names its max."""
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


class LayerPair(Verdict):
    """A layer of the source and its partner. The two measures are in the port's units, and null for unlike shapes."""

    source: LayerDescription
    port: LayerDescription
    same_quantization: bool
    """Whether their types, scales and zero points are the same. If not, `exact` leaves their rounding out."""
    notes: list[str]


class UnjudgedLayer(SkippedLayer):
    file: Literal["source", "port"]


class DiffAnswer(TypedDict):
    pairs: list[LayerPair]
    """They are in the source's order."""
    unpaired: list[UnjudgedLayer]
    """The layers that have no sure partner."""
    skipped: list[UnjudgedLayer]
    """The pooling that could not be read."""
    exact: bool
    """It is true only if every pair is exact, and no layer is unpaired or skipped."""
    summary: str
    """One line that names the first layer at fault, or says that none was found and what is not checked."""


class LayerChange(TypedDict):
    """A layer of the port that was written anew."""

    name: str
    source: str
    """The name of its partner."""
    causes: list[Cause]
    """Why it differed."""
    operators: list[str]
    """The operators that it has now, in their order."""
    former_operator_count: int
    uses_floats: bool
    exact: bool
    """Whether it gives the source's answer now. If not, it is in `left`."""
    notes: list[str]
    """They say if the model should be calibrated again, and if a microcontroller may run the layer otherwise."""


class LeftLayer(UnjudgedLayer):
    """A difference that remains, or pooling that could not be judged."""

    bound: ErrorBound | None
    """How far off it can be, in the port's units. It is null if no bound is known."""


class FixReport(TypedDict):
    changes: list[LayerChange]
    left: list[LeftLayer]
    external_data: list[str]
    """The port's files of weights, by their paths from its folder. The fixed model needs them at the same paths."""


class FixAnswer(FixReport):
    model: bytes
