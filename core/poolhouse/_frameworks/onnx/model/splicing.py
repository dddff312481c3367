"""Changes to a model, made on its bytes. All that is not changed is copied once, and is never parsed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from .wire import Field, fields_in, header

_Pieces = list[bytes | memoryview]
_Change = Callable[[Field, int], _Pieces | None]
"""It is given a field and how many of its kind came before. It returns what takes its place, or None to keep it."""


@dataclass
class GraphEdit:
    """What changes in one graph. Nodes, initializers and values go by their positions in the file."""

    nodes: dict[int, list[NodeProto]] = field(default_factory=dict)
    """What stands in the place of these nodes."""
    new_initializers: list[TensorProto] = field(default_factory=list)
    dropped_initializers: set[int] = field(default_factory=set)
    dropped_values: set[int] = field(default_factory=set)
    shapes: dict[tuple[int, int], Callable[[ValueInfoProto], None]] = field(default_factory=dict)
    """For a value, by its field's number and its position, the function that changes it."""
    inner: dict[int, dict[tuple[int, int], "GraphEdit"]] = field(default_factory=dict)
    """For a node, the edits of its subgraphs, by the position of the attribute and of the graph within that."""


def _field(number: int, pieces: _Pieces) -> _Pieces:
    return [header(number, sum(map(len, pieces))), *pieces]


def _messages(number: int, messages: list[NodeProto] | list[TensorProto] | list[ValueInfoProto]) -> _Pieces:
    return [piece for one in messages for piece in _field(number, [one.SerializeToString()])]


def _changed(content: memoryview, change: _Change) -> _Pieces:
    """Return a message's bytes with some of its fields changed."""
    pieces: _Pieces = []
    counts: dict[int, int] = {}
    copied = 0
    for one in fields_in(content):
        counts[one.number] = position = counts.get(one.number, -1) + 1
        if (new := change(one, position)) is not None:
            pieces += [content[copied : one.start], *new]
            copied = one.stop
    return [*pieces, content[copied:]]


def _node(content: memoryview, edits: dict[tuple[int, int], GraphEdit]) -> _Pieces:
    def attribute(outer: Field, at: int) -> _Pieces | None:
        def graph(one: Field, position: int) -> _Pieces | None:
            is_graph = one.number in (AttributeProto.G_FIELD_NUMBER, AttributeProto.GRAPHS_FIELD_NUMBER)
            edit = edits.get((at, position)) if is_graph else None
            return _field(one.number, _graph(one.value, edit)) if edit else None

        is_attribute = outer.number == NodeProto.ATTRIBUTE_FIELD_NUMBER
        return _field(outer.number, _changed(outer.value, graph)) if is_attribute else None

    return _changed(content, attribute)


def _graph(content: memoryview, edit: GraphEdit) -> _Pieces:
    def change(one: Field, at: int) -> _Pieces | None:
        match one.number:
            case GraphProto.NODE_FIELD_NUMBER if at in edit.nodes:
                return _messages(one.number, edit.nodes[at])
            case GraphProto.NODE_FIELD_NUMBER if at in edit.inner:
                return _field(one.number, _node(one.value, edit.inner[at]))
            case GraphProto.INITIALIZER_FIELD_NUMBER if at in edit.dropped_initializers:
                return []
            case GraphProto.VALUE_INFO_FIELD_NUMBER if at in edit.dropped_values:
                return []
        if reshape := edit.shapes.get((one.number, at)):
            reshape(value := ValueInfoProto.FromString(bytes(one.value)))
            return _messages(one.number, [value])
        return None

    return _changed(content, change) + _messages(GraphProto.INITIALIZER_FIELD_NUMBER, edit.new_initializers)


def _graphs(content: memoryview) -> Iterator[Field]:
    return (one for one in fields_in(content) if one.number == ModelProto.GRAPH_FIELD_NUMBER)


def is_in_one_piece(content: memoryview) -> bool:
    """Return whether a model's graph is one field. Protobuf lets it be several, which a parser merges."""
    return sum(1 for _ in _graphs(content)) == 1


def spliced(content: memoryview, edit: GraphEdit) -> bytes:
    """Return the model with this edit of its main graph."""
    (graph,) = _graphs(content)
    return b"".join([content[: graph.start], *_field(graph.number, _graph(graph.value, edit)), content[graph.stop :]])
