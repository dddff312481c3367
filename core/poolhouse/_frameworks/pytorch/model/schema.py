"""The parts of a .pt2 file's JSON that are read. Other keys are ignored, as later minor versions may add them."""

from typing import Annotated, Literal, NotRequired, TypeVar

from pydantic import ConfigDict, FailFast, Field, OnErrorOmit, Strict, TypeAdapter, with_config
from typing_extensions import TypedDict

from ...memory import LONGEST_NAME

T = TypeVar("T")

DTYPES = {
    **{1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64"},
    **{12: "bool", 13: "bfloat16", 28: "uint16", 34: "uint32", 35: "uint64"},
}
"""The name of each type that `pool` knows, by its number in the file."""

_Many = Annotated[list[T], FailFast()]
_Table = dict[str, OnErrorOmit[T]]
"""A wrong entry counts as missing. A dictionary cannot fail fast, and each of its errors would take memory."""
_Name = Annotated[str, Field(max_length=LONGEST_NAME)]
_Integer = Annotated[int, Field(ge=-(2**63), lt=2**64)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Float = Annotated[float, Strict(False)]
"""The file spells infinity and NaN as strings."""


class _Named(TypedDict):
    name: _Name


class _Expression(TypedDict):
    expr_str: str
    """It is Python source, which is only ever compared with other such text."""


class Size(TypedDict, total=False):
    as_int: _Count
    as_expr: _Expression


class SymbolicInteger(TypedDict, total=False):
    as_int: _Integer
    as_name: _Name


class _Symbol(TypedDict, total=False):
    as_expr: _Expression


class TensorType(TypedDict):
    dtype: _Integer
    sizes: Annotated[_Many[Size], Field(max_length=64)]


class _OptionalTensor(TypedDict, total=False):
    as_tensor: _Named


class _Subgraph(TypedDict):
    name: _Name
    graph: "Graph"


class Argument(TypedDict, total=False):
    """It has one key. That may be none of these, for a kind of value that never matters to pooling."""

    as_none: bool
    as_bool: bool
    as_int: _Integer
    as_ints: _Many[_Integer]
    as_float: _Float
    as_string: str
    as_scalar_type: _Integer
    as_sym_int: SymbolicInteger
    as_sym_ints: _Many[SymbolicInteger]
    as_tensor: _Named
    as_tensors: _Many[_Named]
    as_optional_tensor: _OptionalTensor
    as_optional_tensors: _Many[_OptionalTensor]
    as_operator: _Name
    as_graph: _Subgraph


class _Input(TypedDict):
    name: _Name
    arg: Argument


class _Metadata(TypedDict, total=False):
    nn_module_stack: str


class Node(TypedDict):
    target: _Name
    inputs: _Many[_Input]
    outputs: _Many[Argument]
    metadata: NotRequired[_Metadata]
    name: NotRequired[_Name | None]


class Graph(TypedDict):
    inputs: _Many[Argument]
    outputs: _Many[Argument]
    nodes: _Many[Node]
    tensor_values: _Table[TensorType]
    sym_int_values: NotRequired[_Table[_Symbol]]


class _Stored(TypedDict):
    """An input that the file has a value for. One of the three names is that value's."""

    arg: _Named
    parameter_name: NotRequired[_Name]
    buffer_name: NotRequired[_Name]
    tensor_constant_name: NotRequired[_Name]


class _InputSpec(TypedDict, total=False):
    parameter: _Stored
    buffer: _Stored
    tensor_constant: _Stored


class _Signature(TypedDict):
    input_specs: _Many[_InputSpec]


class _GraphModule(TypedDict):
    graph: Graph
    signature: _Signature


class _Version(TypedDict):
    major: Literal[8]


@with_config(ConfigDict(strict=True))
class Program(TypedDict):
    schema_version: _Version
    graph_module: _GraphModule


class _StoredType(TensorType):
    storage_offset: Size


class Payload(TypedDict):
    path_name: _Name
    use_pickle: bool
    tensor_meta: _StoredType | None


@with_config(ConfigDict(strict=True))
class _Payloads(TypedDict):
    config: _Table[Payload]


PROGRAM = TypeAdapter(Program)
PAYLOADS = TypeAdapter(_Payloads)
