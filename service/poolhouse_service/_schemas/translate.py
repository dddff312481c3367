"""The answer of /translate."""

from typing import Annotated

from pydantic import Field

from .answers import Answer
from .values import RuntimeName

Attribute = Annotated[
    bool | int | float | str | list[int] | list[list[int]]
    | list[float] | list[list[float]] | list[list[list[float]]] | list[list[list[list[float]]]],
    Field(description='An infinite number is "Infinity" or "-Infinity". Factors nest so as to broadcast on one axis.'),
]  # fmt: skip


class Operator(Answer):
    name: str
    attributes: dict[str, Attribute] = Field(description="By the target's own names.")


class Bound(Answer):
    """No output is further off than `absolute`, plus `relative` times the largest magnitude in the input."""

    absolute: float
    relative: float


class Form(Answer):
    """One way to write the layer."""

    operators: list[Operator]
    operator_count: int = Field(description="The true number in the graph, as one entry of operators may be many.")
    uses_floats: bool = Field(description="Whether it needs float arithmetic.")
    snippet: str = Field(description="Python that defines pool(x).")
    exact: bool
    reasons: list[str] = Field(description="Why it is not exact.")
    bound: Bound | None = Field(description="How far off it can be; null if it is exact, or if none is known.")


class TranslateAnswer(Form):
    to: RuntimeName
    plain: Form | None = Field(description="The target's plain operator, where that is cheaper but not exact.")
    notes: list[str]
