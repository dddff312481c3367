"""The bodies of requests. The parameters are the library's own model."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from poolhouse._internal import DialectName, DtypeName, Op, Operation, Params, RuntimeName, Size

from .answers import Element


class Described(BaseModel):
    shape: list[Size | None] = Field(description="An unknown size is null.")
    dtype: DtypeName = "float32"


class Tensor(BaseModel):
    """It has exactly one of `data` and `b64`."""

    model_config = ConfigDict(extra="forbid")
    shape: list[Size] | None = Field(None, description="May be left out for nested data.")
    dtype: DtypeName = "float32"
    data: list[Element | list[Any]] | None = Field(None, description="Flat and row-major, or nested.")
    b64: str | None = Field(None, description="Standard base64 of the little-endian bytes.")


class GradientTensor(Tensor):
    """The gradient with respect to the layer's output, in that output's shape. It has one of `data` and `b64`."""

    dtype: DtypeName | None = Field(None, description="Default: the input's.")  # type: ignore[assignment]


class IndexTensor(Tensor):
    """Where each value of the input goes, in the input's shape. It has one of `data` and `b64`."""

    dtype: DtypeName | None = Field(None, description="An integer type. Default: int64.")  # type: ignore[assignment]


class WeightTensor(Tensor):
    """How much each cell counts in an avg, a sum or a mode. It broadcasts against the input."""

    dtype: DtypeName | None = Field(None, description="Default: float64.")  # type: ignore[assignment]


_TENSORS = {"input": Tensor, "output_gradient": GradientTensor, "indices": IndexTensor, "weights": WeightTensor}


def of_operation(kind: type[Operation]) -> type[BaseModel]:
    tensors: dict[str, Any] = {name: (_TENSORS[name], ...) for name in kind.input_names}
    tensors |= {name: (_TENSORS[name] | None, None) for name in kind.optional_names}
    return create_model(f"{kind.name.title()}Request", __base__=kind.vocabulary, **tensors)


class ShapeRequest(Params):
    input: Described


class ExplainRequest(Params):
    input: Tensor
    index: list[int] | int = Field(
        description="An output element, or with `output_gradient` a cell of the input: one integer per axis, or a "
        "row-major position."
    )
    output_gradient: GradientTensor | None = Field(None, description="With it, a cell of the gradient is explained.")


class _MayUnpool(Params):
    """A layer, or its unpooling."""

    op: Op | None = Field(None, description="Required, except to unpool: max by default.")  # type: ignore[assignment]
    output_shape: list[Size] | None = Field(None, description="Only to unpool: the result's shape or spatial sizes.")


class CompareRequest(_MayUnpool):
    input: Tensor
    output_gradient: GradientTensor | None = Field(None, description="With it, the layer's gradient is compared.")
    indices: IndexTensor | None = Field(None, description="With them, `input` is unpooled in each runtime.")
    dialects: list[RuntimeName] | Literal["all"] | None = Field(None, description="Default: the five frameworks.")
    expected: Tensor | None = Field(
        None, description="Your own output, to find the dialect or the mistake that gives it."
    )
    expected_indices: Tensor | None = Field(None, description="The indices that go with `expected`.")
    printed: Literal["both", "input", "expected", "neither"] | None = Field(
        None, description="The sides whose floats a printout may have rounded, if there is `expected`. Default: both."
    )
    outputs: bool | None = Field(None, description="Also give each runtime's output, of at most 2**17 cells.")


class VectorsRequest(ShapeRequest):
    """Every size must be known."""

    count: int | None = Field(None, ge=1, le=2**31, description="The most cases. Default: as many as it takes.")
    seed: int | None = Field(None, ge=0, le=2**32 - 1, description="The seed of the noise. Default: 0.")
    backward: bool | None = Field(None, description="Make the cases for a kernel that computes the layer's gradient.")


class TranslateRequest(_MayUnpool):
    input: Described
    to: RuntimeName
    unpool: bool | None = Field(None, description="Translate the layer's unpooling; `input` is then the pooled values.")
    integer_only: bool | None = Field(None, description="Write no float operator: the best such form, with its bound.")
    avoid: list[str] | None = Field(None, description="The target's attributes or operators that must not appear.")


class ParseRequest(BaseModel):
    """It has either `text`, or `operator` and `attributes`. `dialect` is needed if they do not show the framework."""

    model_config = ConfigDict(extra="forbid")
    text: str | None = Field(None, description="One layer: its source, printed form, JSON or MLIR.")
    dialect: DialectName | None = None
    operator: str | int | None = None
    attributes: dict[str, Any] | None = None


class InferTensor(BaseModel):
    name: str
    shape: list[Size]
    datatype: str
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class InferRequest(BaseModel):
    id: str | None = None
    inputs: list[InferTensor]
    outputs: list[dict[str, Any]] | None = None
    parameters: dict[str, Any]
