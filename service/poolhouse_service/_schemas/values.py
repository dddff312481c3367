"""The values that requests and answers share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from poolhouse._internal import RUNTIMES, Params


def named_as(parameter: str) -> Any:
    """A field that holds one of a parameter's named values."""
    return Field(json_schema_extra={"enum": Params.value_schemas()[parameter]["enum"]})


Number = float | Literal["NaN", "Infinity", "-Infinity"]
Element = Number | bool
Size = Annotated[int, Field(ge=0)]
DialectName = Annotated[str, named_as("dialect")]
RuntimeName = Annotated[str, Field(json_schema_extra={"enum": [*RUNTIMES]})]
TypeName = Annotated[str, named_as("output_dtype")]
Padding = Annotated[str, named_as("padding")]
DataFormat = Annotated[str, named_as("data_format")]
