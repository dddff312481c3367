"""Puts the body of each model-local function in place of its calls, as onnxruntime does before it fuses.

onnx's own inliner renames the nodes, and has no bound on what it makes.
"""

from collections.abc import Callable, Iterable, Iterator

import onnx

from ..._checkpoint import checkpoint
from ..._errors import shown
from ..source import too_large
from .inference import graphs_in, subgraphs
from .wire import MOST_BYTES

MOST_NODES = 200_000
DEEPEST = 24
"""Calls and subgraphs within one another."""


def _rename(body: onnx.GraphProto, new_name: Callable[[str], str]) -> None:
    for graph in graphs_in(body):
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = new_name(value.name)
        for tensor in graph.initializer:
            tensor.name = new_name(tensor.name)
        for node in graph.node:
            node.input[:], node.output[:] = map(new_name, node.input), map(new_name, node.output)


class _Inliner:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {(one.domain, one.name, one.overload): one for one in model.functions}
        self._nodes = self._bytes = 0

    def _spend(self, size: int) -> None:
        checkpoint()
        self._bytes += size + 32
        if self._bytes > MOST_BYTES:
            raise too_large(MOST_BYTES, "bytes in its expanded functions")

    def _bind(self, body: onnx.GraphProto, given: dict[str, onnx.AttributeProto]) -> None:
        """Gives attributes the values that they refer to. One whose value is not given is unset."""
        for node in [node for graph in graphs_in(body) for node in graph.node]:
            for index, attribute in reversed(list(enumerate(node.attribute))):
                name, source = attribute.name, attribute.ref_attr_name
                self._spend(given[source].ByteSize() if source in given else 0)
                if source and source in given:
                    attribute.CopyFrom(given[source])
                    attribute.name = name
                elif source:
                    del node.attribute[index]

    def _body(self, call: onnx.NodeProto, function: onnx.FunctionProto) -> onnx.GraphProto:
        self._spend(function.ByteSize())
        names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.input, strict=False))
        names |= {inner: outer for inner, outer in zip(function.output, call.output, strict=False) if outer}
        prefix = f"{function.name}#{self._nodes}/"

        def new_name(name: str) -> str:
            result = names[name] if name in names else prefix + name
            self._spend(len(result))
            return result

        body = onnx.GraphProto(node=function.node)
        _rename(body, new_name)
        self._bind(body, {one.name: one for one in (*function.attribute_proto, *call.attribute)})
        for node in body.node:
            node.doc_string = f"It is in the function {shown(function.name)}, called by {shown(name_of(call))}."
        return body

    def _expanded(self, nodes: Iterable[onnx.NodeProto], depth: int) -> Iterator[onnx.NodeProto]:
        if depth > DEEPEST:
            raise too_large(DEEPEST, "levels of function calls and subgraphs")
        for node in nodes:
            checkpoint()
            self._nodes += 1
            if self._nodes > MOST_NODES:
                raise too_large(MOST_NODES, "nodes")
            if function := self._functions.get((node.domain, node.op_type, node.overload)):
                yield from self._expanded(self._body(node, function).node, depth + 1)
            else:
                for _, graph in subgraphs(node):
                    self.expand(graph, depth + 1)
                yield node

    def expand(self, graph: onnx.GraphProto, depth: int) -> None:
        nodes = list(self._expanded(graph.node, depth))
        if self._functions:
            copy = onnx.GraphProto(node=nodes)
            del graph.node[:]
            graph.node.extend(copy.node)


def name_of(node: onnx.NodeProto) -> str:
    """A node without a name goes by its output's."""
    return node.name or next(iter(node.output), "")


def inline(model: onnx.ModelProto) -> None:
    """The doc_string of a node from a function then says where it came from."""
    _Inliner(model).expand(model.graph, 0)
    versions = {one.domain: one.version for owner in (*model.functions, model) for one in owner.opset_import}
    del model.functions[:], model.opset_import[:]
    for domain, version in versions.items():
        model.opset_import.add(domain=domain, version=version)
