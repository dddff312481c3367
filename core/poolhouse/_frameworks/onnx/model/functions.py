"""The body of each local function takes the place of its calls, as in onnxruntime before it fuses.

onnx's own inliner renames the nodes, and has no bound on what it makes.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import onnx

from ...._checkpoint import checkpoint
from ...._errors import shown
from ...memory import Ledger, too_large
from .inference import subgraphs
from .wire import FIELD_BYTES, footprint

MOST_NODES = 200_000
DEEPEST = 24
"""Calls and subgraphs may lie this many levels within one another."""
_NODE_BYTES = 448
"""What Python needs to hold a node while its graph is expanded."""
_Key = tuple[str, str, str]


def _callee(node: onnx.NodeProto) -> _Key:
    return node.domain, node.op_type, node.overload


def _check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise too_large(DEEPEST, "levels of function calls and subgraphs")


def with_inner_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield each node, and after it the nodes of its subgraphs, at any depth."""
    for node in nodes:
        yield node
        for _, graph in subgraphs(node, checkpoint):
            yield from with_inner_nodes(graph.node)


def _rename(nodes: list[onnx.NodeProto], new_name: Callable[[str], str]) -> None:
    for node in with_inner_nodes(nodes):
        node.input[:], node.output[:] = [*map(new_name, node.input)], [*map(new_name, node.output)]
        for _, graph in subgraphs(node, checkpoint):
            for value in itertools.chain(graph.input, graph.output, graph.value_info):
                value.name = new_name(value.name)
            for tensor in graph.initializer:
                tensor.name = new_name(tensor.name)


class _Inliner:
    """Protobuf frees no part of a model before the whole, so each node is copied once, straight into its graph."""

    def __init__(self, model: onnx.ModelProto, ledger: Ledger) -> None:
        functions = {(one.domain, ledger.entry(one.name), one.overload): one for one in model.functions}
        self._functions, self._ledger, self._nodes = functions, ledger, 0
        self._size = functools.cache(lambda key: footprint(functions[key]))
        self._expanded_sizes: dict[_Key, int] = {}

    def least_size(self, nodes: Iterable[onnx.NodeProto], depth: int = 0) -> int:
        """Return the memory of all the bodies that these nodes call, without making any of them."""
        _check_depth(depth)
        total = 0
        for key in filter(self._functions.__contains__, map(_callee, with_inner_nodes(nodes))):
            if key not in self._expanded_sizes:
                self._expanded_sizes[key] = self._size(key) + self.least_size(self._functions[key].node, depth + 1)
            total += self._expanded_sizes[key]
        return total

    def _bind(self, nodes: list[onnx.NodeProto], given: dict[str, onnx.AttributeProto]) -> None:
        """Give attributes the values that they refer to. One whose value is not given is unset."""
        size_of = functools.cache(lambda name: footprint(given[name]))
        for node in list(with_inner_nodes(nodes)):
            for index in reversed(range(len(node.attribute))):
                checkpoint()
                attribute = node.attribute[index]
                name, source = attribute.name, attribute.ref_attr_name
                if source and source in given:
                    self._ledger.spend(size_of(source))
                    attribute.CopyFrom(given[source])
                    attribute.name = name
                elif source:
                    del node.attribute[index]

    def _body(self, call: onnx.NodeProto, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
        """Add the nodes of the function that is called to the end of the graph, and return them."""
        function = self._functions[_callee(call)]
        self._ledger.spend(self._size(_callee(call)))
        names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.input, strict=False))
        names |= {inner: outer for inner, outer in zip(function.output, call.output, strict=False) if outer}
        prefix = f"{function.name}#{self._nodes}/"
        origin = f"It is in the function {shown(function.name)}, called by {shown(name_of(call))}."

        def counted(text: str) -> str:
            self._ledger.spend(FIELD_BYTES + 2 * len(text.encode()))
            return text

        body = []
        for node in function.node:
            body.append(graph.node.add())
            body[-1].CopyFrom(node)
            body[-1].doc_string = counted(origin)
        _rename(body, lambda name: counted(names[name] if name in names else prefix + name))
        attributes = itertools.chain(function.attribute_proto, call.attribute)
        self._bind(body, {self._ledger.entry(one.name): one for one in attributes})
        return body

    def _expanded(
        self, nodes: Iterable[onnx.NodeProto], graph: onnx.GraphProto, depth: int
    ) -> Iterator[onnx.NodeProto]:
        _check_depth(depth)
        for node in nodes:
            self._ledger.spend(_NODE_BYTES)
            self._nodes += 1
            if self._nodes > MOST_NODES:
                raise too_large(MOST_NODES, "nodes")
            if _callee(node) in self._functions:
                yield from self._expanded(self._body(node, graph), graph, depth + 1)
            else:
                for _, inner in subgraphs(node, checkpoint):
                    self.expand(inner, depth + 1)
                yield node

    def expand(self, graph: onnx.GraphProto, depth: int) -> None:
        count = len(graph.node)
        nodes = list(self._expanded((graph.node[at] for at in range(count)), graph, depth))
        if not len(nodes) == len(graph.node) == count:
            places = {id(node): at for at, node in enumerate(nodes)}  # a node keeps its id while `nodes` holds it
            graph.node.sort(key=lambda node: places.get(id(node), len(nodes)))
            del graph.node[len(nodes) :]  # these are the calls


def name_of(node: onnx.NodeProto) -> str:
    """Return a node's name, or its output's if it has none."""
    return node.name or next(iter(node.output), "")


def inline(model: onnx.ModelProto, ledger: Ledger) -> None:
    """Expand every call of a local function. The doc_string of each new node says where it came from."""
    inliner = _Inliner(model, ledger)
    ledger.check(inliner.least_size(model.graph.node))
    inliner.expand(model.graph, 0)
    owners = itertools.chain(model.functions, [model])
    versions = {ledger.entry(one.domain): one.version for owner in owners for one in owner.opset_import}
    del model.functions[:], model.opset_import[:]
    for domain, version in versions.items():
        model.opset_import.add(domain=ledger.entry(domain), version=version)
