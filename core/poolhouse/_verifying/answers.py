"""The answers of `compare` and `vectors`."""

from typing import Literal, NotRequired, final

from typing_extensions import TypedDict

from .._explaining.answers import (
    DialectRefusal,
    DtypeName,
    FormatName,
    Number,
    PaddingName,
    ResolvedParams,
    RuntimeName,
    Size,
)
from .._types import Array


class Cause(TypedDict):
    cause: str
    detail: str


class Differences(TypedDict):
    differences: Size | None
    """How many elements differ."""
    max_difference: Number | None
    first_difference: list[Size] | None
    """A position in the output. It is null if no element differs."""


@final
class DialectResult(Differences):
    """A dialect's output against the reference. The three measures are null if the shapes differ."""

    shape: list[Size]
    dtype: DtypeName
    causes: list[Cause]


class SlipChange(TypedDict, total=False):
    """The parameters that reproduce a slip, where any can. A null unsets the request's value."""

    ksize: list[int]
    strides: list[int]
    padding: PaddingName
    explicit_paddings: list[list[int]] | None
    ceil_mode: bool
    count_include_pad: bool
    data_format: FormatName
    output_format: str
    op: Literal["avg"]
    divisor_override: int | None
    activation: Literal["NONE", "RELU"]
    output_min: None
    output_max: None
    input_zero_point: int
    output_zero_point: int


class ReportedSlip(Cause):
    """A usual mistake, or a pair of them, that gives `expected`."""

    dialect: RuntimeName
    change: SlipChange


class ListedOutput(TypedDict):
    params: ResolvedParams
    """With these, `pool` and `explain` give this output; or `gradient` or `unpool`, if that is compared."""
    data: list[Number]
    """The values, flat and row-major."""
    gaps: list[Number | None] | None
    """Each cell's difference, or null where `differences` counts none. The whole is null if the shapes differ."""
    notes: list[str]


class DiagnosisReport(TypedDict, total=False):
    matches: list[RuntimeName]
    """The dialects that give `expected`, if the request has it."""
    runtimes: list[RuntimeName]
    """Every runtime that gives `expected`, if the request has it."""
    bit_for_bit: list[RuntimeName]
    """Those of `runtimes` that need no allowance for rounding or a printout."""
    slips: list[ReportedSlip]
    """The mistakes that give `expected`, if the request has it. It is empty if a dialect matches."""
    pattern: list[str]
    """What the wrong cells of `expected` share, if no runtime and no slip gives it."""
    notes: list[str]
    """How `expected` was read, if the request has it."""


class CompareAnswer(DiagnosisReport):
    reference: RuntimeName | Literal["expected"]
    groups: list[list[RuntimeName]]
    """The dialects that agree."""
    dialects: dict[str, DialectResult | DialectRefusal]
    """Each dialect's result, by its name."""
    outputs: NotRequired[dict[str, ListedOutput]]
    """Each dialect's output, by its name, if the request asks for `outputs`."""


class CoverageReport(TypedDict):
    catches: list[str]
    """The causes of `compare` that the cases were shown to expose."""
    misses: dict[str, str]
    """Each other cause, with the reason."""
    notes: list[str]
    """What the cases cover."""


class VectorsAnswer(CoverageReport):
    """The first axis of each array is the cases. There are `indices` only with return_indices.

    With `backward` there are `output_gradients`, and the `outputs` are the gradients of the inputs.
    """

    inputs: Array
    output_gradients: NotRequired[Array]
    outputs: Array
    indices: NotRequired[Array]
