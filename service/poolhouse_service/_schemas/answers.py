"""The bodies of answers, typed to the last field so that a generated client needs no casts."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import SkipJsonSchema

from poolhouse._internal import Explanation, Params

from .._settings import LIMITS
from .values import DataFormat, DialectName, Element, Number, Padding, RuntimeName, Size, TypeName, named_as

Absent = SkipJsonSchema[None]
"""The field may be left out, but is never null."""


def _drop_defaults(schema: dict[str, Any]) -> None:
    """Generators take a field with a default to be in every answer."""
    for field in schema["properties"].values():
        field.pop("default", None)


def _drop_defaults_and_nulls(schema: dict[str, Any]) -> None:
    _drop_defaults(schema)
    for field in schema["properties"].values():
        if "anyOf" in field:
            field["anyOf"].remove({"type": "null"})
            if len(field["anyOf"]) == 1:
                field |= field.pop("anyOf")[0]


class Answer(BaseModel):
    model_config = ConfigDict(json_schema_extra=_drop_defaults, protected_namespaces=())


class _Sized(Answer):
    shape: list[Size]
    dtype: TypeName


class OutputTensor(_Sized):
    """It has `b64` if the request's input had, and otherwise `data`."""

    data: list[Element] | Absent = Field(None, description="Flat and row-major.")
    b64: str | Absent = Field(None, description="Standard base64 of the little-endian bytes.")


class PoolAnswer(Answer):
    output: OutputTensor
    indices: OutputTensor | Absent = Field(None, description="With return_indices.")


class DownsampleAnswer(Answer):
    output: OutputTensor


class TensorType(Answer):
    shape: list[Size | None] = Field(description="null is an unknown size.")
    dtype: TypeName


class ResolvedParams(Answer):
    """The same layer with no default left open. It has either `output_size`, or `ksize` and `strides`."""

    op: Annotated[str, named_as("op")]
    dialect: DialectName
    variant: Annotated[str, named_as("variant")] | Absent = None
    as_uint8: bool | Absent = None
    ksize: list[int] | Absent = None
    strides: list[int] | Absent = None
    dilations: list[int] | Absent = None
    padding: Padding | Absent = Field(None, description="EXPLICIT, unless the padding depends on an unknown size.")
    explicit_paddings: list[list[int]] | Absent = Field(None, description="Cells before and after each spatial axis.")
    ceil_mode: bool | Absent = None
    count_include_pad: bool
    divisor_override: int | Absent = None
    output_size: list[int | None] | Absent = None
    p: float | Absent = None
    return_indices: bool
    summation: Annotated[str, named_as("summation")]
    data_format: DataFormat
    output_format: str
    memory_format: Annotated[str, named_as("memory_format")] | Absent = None
    activation: Annotated[str, named_as("activation")]
    input_scale: float | Absent = None
    input_zero_point: int | Absent = None
    output_scale: float | Absent = None
    output_zero_point: int | Absent = None
    output_min: float | Absent = None
    output_max: float | Absent = None
    output_dtype: TypeName
    nodata: int | Number | Absent = None
    min_valid: int | Absent = None


class ShapeAnswer(TensorType):
    params: ResolvedParams
    warnings: list[str]
    taps: int | Absent = Field(None, description="The work that max_taps limits, if every size is known.")
    index_steps: list[int] | Absent = Field(
        None, description="What a step along each input axis adds to an index, with return_indices and known sizes."
    )


class Cell(Answer):
    position: list[int] = Field(description="In the input; padding and overhang lie outside it.")
    kind: Literal["input", "padding", "overhang"]
    value: Number | None = Field(description="null if the cell is not read.")


class CellCounts(Answer):
    input: Size
    padding: Size
    overhang: Size


class Step(Answer):
    step: Literal[
        "dequantize", "max", "min", "sum", "divide", "scale", "root", "round", "zero point", "activation", "clamp",
        "result", "mode", "median", "nodata",
    ]  # fmt: skip
    detail: str
    value: Number | None = Field(description="The value after the step; null if the step applies to each cell.")


class ExplainAnswer(Answer):
    value: Number
    dtype: TypeName
    dialect: RuntimeName
    index: list[Size] = Field(description="The output element, with one integer per axis.")
    cells: list[Cell] = Field(description=f"The window's first {Explanation.MOST_CELLS} cells.")
    counts: CellCounts
    sum: Number | None
    divisor: int | None
    steps: list[Step]
    source_index: int | Absent = Field(None, description="The element's entry in `indices`, with return_indices.")


class Cause(Answer):
    cause: str
    detail: str


class DialectResult(_Sized):
    """A dialect's output against the reference. The three measures are null if the shapes differ."""

    differences: Size | None = Field(description="How many elements differ.")
    max_difference: Number | None
    first_difference: list[Size] | None = Field(description="A position in the output; null if none differs.")
    causes: list[Cause]


class DialectRefusal(Answer):
    refused: str = Field(description="Why the dialect does not take the layer.")
    parameter: str = Field(description="The name at fault.")


class SlipChange(Answer):
    """The parameters that reproduce a slip, where any can."""

    ksize: list[int] | Absent = None
    strides: list[int] | Absent = None
    padding: Padding | Absent = None
    explicit_paddings: list[list[int]] | None = Field(None, description="null unsets the request's.")
    ceil_mode: bool | Absent = None
    count_include_pad: bool | Absent = None
    data_format: DataFormat | Absent = None
    output_format: str | Absent = None
    op: Literal["avg"] | Absent = None
    divisor_override: int | None = Field(None, description="null unsets the request's.")
    activation: Literal["NONE", "RELU"] | Absent = None
    output_min: None = Field(None, description="null unsets the request's.")
    output_max: None = Field(None, description="null unsets the request's.")
    input_zero_point: int | Absent = None
    output_zero_point: int | Absent = None


class Slip(Answer):
    """A usual mistake, or a pair of them, that gives `expected`."""

    dialect: RuntimeName
    cause: str
    detail: str
    change: SlipChange


class ListedOutput(Answer):
    params: ResolvedParams = Field(description="With these, /pool and /explain give this output.")
    data: list[Number] = Field(description="Flat and row-major.")
    gaps: list[Number | None] | None = Field(
        description="Each cell's difference, or null where `differences` counts none. null if the shapes differ."
    )
    notes: list[str]


class CompareAnswer(Answer):
    reference: RuntimeName | Literal["expected"]
    groups: list[list[RuntimeName]] = Field(description="The dialects that agree.")
    dialects: dict[str, DialectResult | DialectRefusal] = Field(description="By the dialect's name.")
    matches: list[RuntimeName] | Absent = Field(None, description="With `expected`: the dialects that give it.")
    slips: list[Slip] | Absent = Field(None, description="With `expected`; empty if a dialect matches.")
    runtimes: list[RuntimeName] | Absent = Field(None, description="With `expected`: every runtime that gives it.")
    bit_for_bit: list[RuntimeName] | Absent = Field(
        None, description="With `expected`: those of `runtimes` that need no allowance for rounding or a printout."
    )
    pattern: list[str] | Absent = Field(
        None, description="With `expected`: what its wrong cells share, if no runtime and no slip gives it."
    )
    notes: list[str] | Absent = Field(None, description="With `expected`: how it was read.")
    outputs: dict[str, ListedOutput] | Absent = Field(None, description="With `outputs`: by the dialect's name.")


class CasesTensor(_Sized):
    """Its first axis is the cases."""

    b64: str = Field(description="Standard base64 of the little-endian bytes.")


class VectorsAnswer(Answer):
    inputs: CasesTensor
    outputs: CasesTensor
    indices: CasesTensor | Absent = Field(None, description="With return_indices.")
    catches: list[str] = Field(description="The causes of /compare that the cases were shown to expose.")
    misses: dict[str, str] = Field(description="Each other cause, with the reason.")
    notes: list[str] = Field(description="What the cases cover.")


# Each depth is spelled out, as a recursive list becomes TypeScript that does not compile (TS2502).
class ParsedParams(Params):
    """The parameters that the operator states."""

    model_config = ConfigDict(extra="ignore", json_schema_extra=_drop_defaults_and_nulls)


class ParseAnswer(Answer):
    params: ParsedParams
    input: TensorType | Absent = Field(None, description="If the text states it.")
    warnings: list[str]


class HealthAnswer(Answer):
    status: Literal["ok"]


class ReadyAnswer(Answer):
    status: Literal["ready"]


_LIMITS: dict[str, Any] = {"max_size": (int, Field(description="the largest size, stride, dilation or padding"))}
_LIMITS |= {name: (field.annotation, Field(description=field.description)) for name, field in LIMITS.items()}
Limits = create_model("Limits", __base__=Answer, **_LIMITS)


class InfoAnswer(Answer):
    version: str
    isa: str = Field(description="The instruction set in use.")
    available_isas: list[str]
    threads: int = Field(description="For one request.")
    limits: Limits  # type: ignore[valid-type]


class ProblemDocument(Answer):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    parameter: str = Field(description="The name at fault.")


class ServerMetadata(Answer):
    name: str
    version: str
    extensions: list[str]


class ServerLive(Answer):
    live: bool


class ServerReady(Answer):
    ready: bool


class TensorMetadata(Answer):
    name: str
    datatype: str
    shape: list[int] = Field(description="-1 is any size.")


class ModelMetadata(Answer):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(Answer):
    name: str
    ready: bool


class InferOutput(Answer):
    name: Literal["output", "indices"]
    datatype: str
    shape: list[Size]
    data: list[Element] = Field(description="Flat and row-major.")


class InferAnswer(Answer):
    model_name: str
    model_version: str
    id: str | Absent = Field(None, description="The request's.")
    outputs: list[InferOutput]


class InferError(Answer):
    error: str
