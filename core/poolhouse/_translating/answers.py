"""The answers of `parse` and `translate`."""

from typing import Annotated, Any, Literal, NotRequired, final

from pydantic import Field, GetPydanticSchema
from typing_extensions import TypedDict

from .._explaining.answers import RuntimeName, TensorType
from .._layer.params import Params, field


class LayerParams(Params):
    """The parameters of `pool`, or those of `unpool`. Null means unset."""

    output_shape: list[int] | None = field(
        "Only for `unpool`: the shape of its result, or its spatial sizes.", "a list"
    )


ParsedParams = Annotated[dict[str, Any], GetPydanticSchema(lambda _, handler: handler.generate_schema(LayerParams))]
"""Some of the fields of LayerParams, as a dictionary."""

# Each depth is spelled out, as a recursive list becomes TypeScript that does not compile (TS2502).
AttributeValue = Annotated[
    bool | int | float | str | list[int] | list[list[int]]
    | list[float] | list[list[float]] | list[list[list[float]]] | list[list[list[list[float]]]],
    Field(description='An infinite number is "Infinity" or "-Infinity". Factors nest so as to broadcast on one axis.'),
]  # fmt: skip


class ParseAnswer(TypedDict):
    operation: NotRequired[Literal["unpool"]]
    """It is given only for an unpooling layer, whose `params` are for `unpool`."""
    params: ParsedParams
    input: NotRequired[TensorType]
    """It is given if the text states it."""
    warnings: list[str]


class ListedOperator(TypedDict):
    name: str
    attributes: dict[str, AttributeValue]
    """They go by the target's own names. One that depends on a size or on a loop's counter is Python source."""
    times: NotRequired[int]
    """How often the operator stands in the graph, if that is more than once, as in a sum of slices."""


class ErrorBound(TypedDict):
    """No output is further off than `absolute`, plus `relative` times the largest magnitude in the input."""

    absolute: float
    relative: float


class Form(TypedDict):
    """One way to write the layer."""

    operators: list[ListedOperator]
    operator_count: int
    """The number of operators in the graph, with each entry counted as many times as it stands there."""
    uses_floats: bool
    """Whether it needs float arithmetic."""
    snippet: str
    """Python that defines pool(x), or unpool(y, indices)."""
    exact: bool
    reasons: list[str]
    """Why it is not exact."""
    bound: ErrorBound | None
    """How far off it can be. It is null if the form is exact, or if no bound is known."""


@final
class TranslateAnswer(Form):
    to: RuntimeName
    plain: Form | None
    """The target's plain operator, where that is cheaper but not exact."""
    notes: list[str]
