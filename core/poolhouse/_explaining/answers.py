"""The answers of `output_shape` and `explain`, and the values that all answers share.

Callers get plain dictionaries. The service's OpenAPI schema is made from these types and their docstrings.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired, get_args

from pydantic import Field
from typing_extensions import TypedDict

from .. import _types
from .._frameworks import FRAMEWORKS, RUNTIMES
from .._frameworks.dialect import TieRule
from .._layer import params

MOST_LISTED = 1024
"""An explanation lists only so many cells of a window, or windows of a cell."""


def among(names: Iterable[str]) -> Any:
    """Return a mark that lists, for the schema, the values that a string may have."""
    return Field(json_schema_extra={"enum": [*names]})


Number = Annotated[float, Field(allow_inf_nan=True)]
"""A number that may be NaN or infinite, unlike a field that is a plain `float`."""
Size = Annotated[int, Field(ge=0)]
DialectName = Annotated[str, among(FRAMEWORKS)]
RuntimeName = Annotated[str, among(RUNTIMES)]
DtypeName = Annotated[str, among(_types.DTYPES)]
PaddingName = Annotated[str, among(get_args(params.Padding))]
FormatName = Annotated[str, among(get_args(params.DataFormat))]
CellKind = Literal["input", "padding", "overhang"]
StepName = Literal[
    "dequantize", "max", "min", "sum", "divide", "scale", "root", "round", "zero point", "activation", "clamp",
    "result", "mode", "median", "nodata",
]  # fmt: skip


class TensorType(TypedDict):
    shape: list[Size | None]
    """An unknown size is null."""
    dtype: DtypeName


class DialectRefusal(TypedDict):
    refused: str
    """Why the dialect does not take the layer."""
    parameter: str
    """The name at fault."""


class ResolvedParams(TypedDict):
    """The same layer with no default left open. It has either `output_size`, or `ksize` and `strides`."""

    op: params.Op
    dialect: DialectName
    variant: NotRequired[Annotated[str, among(params.VARIANTS)]]
    as_uint8: NotRequired[bool]
    ksize: NotRequired[list[int]]
    strides: NotRequired[list[int]]
    dilations: NotRequired[list[int]]
    padding: NotRequired[PaddingName]
    """It is EXPLICIT, unless the padding depends on an unknown size."""
    explicit_paddings: NotRequired[list[list[int]]]
    """The cells before and after each spatial axis."""
    ceil_mode: NotRequired[bool]
    count_include_pad: bool
    divisor_override: NotRequired[int]
    output_size: NotRequired[list[int | None]]
    p: NotRequired[float]
    return_indices: bool
    summation: params.Summation
    data_format: FormatName
    output_format: str
    memory_format: NotRequired[params.MemoryFormat]
    activation: params.Activation
    input_scale: NotRequired[float]
    input_zero_point: NotRequired[int]
    output_scale: NotRequired[float]
    output_zero_point: NotRequired[int]
    output_min: NotRequired[float]
    output_max: NotRequired[float]
    output_dtype: DtypeName
    nodata: NotRequired[int | Number]
    min_valid: NotRequired[int]


class ShapeAnswer(TensorType):
    params: ResolvedParams
    warnings: list[str]
    taps: NotRequired[int]
    """The work that max_taps limits. It is given if every size is known."""
    index_steps: NotRequired[list[int]]
    """What a step along each input axis adds to an index. It is given with return_indices, if every size is known."""


class Cell(TypedDict):
    position: list[int]
    """Its place in the input. Padding and overhang lie outside the input."""
    kind: CellKind
    value: Number | None
    """It is null if the cell is not read."""


class CellCounts(TypedDict):
    input: Size
    padding: Size
    overhang: Size


class ExplainedStep(TypedDict):
    step: StepName
    detail: str
    value: Number | None
    """The value after the step. It is null if the step applies to each cell."""


class HoldingWindow(TypedDict):
    """A window that holds the cell whose gradient is explained."""

    index: list[Size]
    """Its place in the layer's output."""
    gradient: Number
    """Its element of output_gradient."""
    share: Number
    """What it hands to the cell."""
    detail: str
    """Why the cell gets that share."""
    divisor: NotRequired[int]
    """It is given if the layer divides."""
    weight: NotRequired[Number]
    """For lp, the window's value over its sum of powers. The share is gradient * weight * x ** (p - 1)."""
    winner: NotRequired[list[Size] | None]
    """For a max or a min, the first cell of the input that gets a share. It is null if none does."""
    ties: NotRequired[Size]
    """For a max or a min, how many cells hold the extreme, or with the tie rule `near`, are near it."""


class ExplainAnswer(TypedDict):
    value: Number
    dtype: DtypeName
    dialect: RuntimeName
    index: list[Size]
    """The output element, or with output_gradient the cell of the input. It has one integer per axis."""
    cells: list[Cell]
    """The window's first 1024 cells. With output_gradient it is the one cell that is explained."""
    counts: CellCounts
    sum: Number | None
    divisor: int | None
    """With output_gradient it is null, as each of the windows has its own."""
    steps: list[ExplainedStep]
    source_index: NotRequired[int]
    """The element's entry in `indices`. It is given with return_indices, but not with output_gradient."""
    windows: NotRequired[list[HoldingWindow]]
    """With output_gradient, the first 1024 windows that hold the cell, in the order in which their shares are added."""
    window_count: NotRequired[Size]
    """With output_gradient, how many windows hold the cell."""
    tie_rule: NotRequired[TieRule]
    """With output_gradient, which cells get the gradient of a max or a min."""
