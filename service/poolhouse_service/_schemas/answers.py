"""The answers that only the service gives, and those that hold tensors. The library describes the others.

They are typed to the last field, so that a generated client needs no casts.
"""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from poolhouse._internal import CoverageReport, DtypeName, FixReport, Installation, Number, Size

from .._settings import LIMITS

Element = Number | bool


class _Sized(TypedDict):
    shape: list[Size]
    dtype: DtypeName


class OutputTensor(_Sized):
    """It has `b64` if the request's input had, and otherwise `data`."""

    data: NotRequired[list[Element]]
    """The values, flat and row-major."""
    b64: NotRequired[str]
    """Standard base64 of the little-endian bytes."""


class PoolAnswer(TypedDict):
    output: OutputTensor
    indices: NotRequired[OutputTensor]
    """It is given with return_indices."""


class DownsampleAnswer(TypedDict):
    output: OutputTensor


class GradientAnswer(TypedDict):
    output: OutputTensor
    """The gradient with respect to the input, in its shape and type."""


class UnpoolAnswer(TypedDict):
    output: OutputTensor


class CasesTensor(_Sized):
    """Its first axis is the cases."""

    b64: str
    """Standard base64 of the little-endian bytes."""


class VectorsAnswer(CoverageReport):
    inputs: CasesTensor
    output_gradients: NotRequired[CasesTensor]
    """It is given with backward."""
    outputs: CasesTensor
    """With backward, these are the gradients of the inputs."""
    indices: NotRequired[CasesTensor]
    """It is given with return_indices."""


class FixAnswer(FixReport):
    model: str
    """The fixed model's file, in standard base64."""


class HealthAnswer(TypedDict):
    status: Literal["ok"]


class ReadyAnswer(TypedDict):
    status: Literal["ready"]


_LIMITS = {"max_size": Annotated[int, Field(description="the largest size, stride, dilation or padding")]}
_LIMITS |= {name: Annotated[one.annotation, Field(description=one.description)] for name, one in LIMITS.items()}
Limits = TypedDict("Limits", _LIMITS)  # type: ignore[misc]


class InfoAnswer(Installation):
    limits: Limits


class ProblemDocument(TypedDict):
    """A refusal, in the form of RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    parameter: str
    """The name at fault."""


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class ServerLive(TypedDict):
    live: bool


class ServerReady(TypedDict):
    ready: bool


class TensorMetadata(TypedDict):
    name: str
    datatype: str
    shape: list[int]
    """-1 is any size."""


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(TypedDict):
    name: str
    ready: bool


class InferOutput(TypedDict):
    name: Literal["output", "indices"]
    datatype: str
    shape: list[Size]
    data: list[Element]
    """The values, flat and row-major."""


class InferAnswer(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    """The request's id, if it had one."""
    outputs: list[InferOutput]


class InferError(TypedDict):
    error: str
