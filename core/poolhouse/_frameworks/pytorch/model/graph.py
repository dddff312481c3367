"""One graph of a model: who makes and who reads each tensor."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...._errors import shown
from ...._types import Array
from ...findings import damaged
from ...flow import MOST_VISITS, UNBOUNDED, Bounds, Flow, FlowNode, GraphTensor, Padding, Role
from ...memory import Ledger
from .calls import Call, Symbol, Tensor
from .package import StoredModel
from .quantization import real_range
from .roles import PAD_MODES, VIEWS
from .schema import DTYPES, Argument, Graph, Node, SymbolicInteger

_NODE_BYTES, _TENSOR_BYTES, _AXIS_BYTES = 1024, 512, 80
_LONGEST_PATH = 1024
_BLOCKS = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")
"""Each of these runs its subgraph once, for a `with` block of the source. Its nodes count as the outer graph's."""
_PLAIN = ("as_bool", "as_int", "as_ints", "as_float", "as_string", "as_operator")


class _Scope(NamedTuple):
    """A graph as the file has it, and what each of its names stands for so far."""

    graph: Graph
    tensors: dict[str, Tensor]


def _tensor_names(arguments: Sequence[Argument]) -> Iterator[str]:
    for argument in arguments:
        yield from (one["name"] for one in argument.get("as_tensors", ()))
        for one in (argument, argument.get("as_optional_tensor", {}), *argument.get("as_optional_tensors", ())):
            if "as_tensor" in one:
                yield one["as_tensor"]["name"]


def _integer(given: SymbolicInteger, graph: Graph) -> int | Symbol:
    if "as_int" in given:
        return given["as_int"]
    symbol = graph.get("sym_int_values", {}).get(given.get("as_name", ""), {})
    return Symbol(symbol["as_expr"]["expr_str"] if "as_expr" in symbol else None)


def _name(node: Node) -> str:
    """Return a node's name, after the path of the module that it comes from, as in `features.2/max_pool2d`."""
    own = node.get("name") or next(_tensor_names(node["outputs"]), "")
    innermost = node.get("metadata", {}).get("nn_module_stack", "")[-_LONGEST_PATH:].rpartition(";")[2].split(",")
    path = innermost[1] if len(innermost) == 3 and innermost[1] != "_empty_nn_module_stack_from_metadata_hook" else ""
    return f"{path}/{own}" if path else own


class TorchGraph(Flow):
    """`subgraphs` has the bodies of each node that branches or loops, by the node's position in `nodes`."""

    def __init__(self, graph: Graph, model: StoredModel | None, number: int, ledger: Ledger) -> None:
        """`model` is given for its main graph, some of whose inputs are constants."""
        self.number, self._ledger = number, ledger
        self.nodes: list[FlowNode] = []
        self.subgraphs: dict[int, list[tuple[str, Graph]]] = {}
        self._bases: dict[Tensor, Tensor] = {}
        """For each view, the tensor that owns its memory."""
        self._writes: dict[Tensor, Tensor] = {}
        """For each owner whose memory an operator has changed in place, the result of the last one that did."""
        self._seen: dict[Tensor, Tensor] = {}
        """For each tensor that was made after such a change, that result."""
        scope = _Scope(graph, {})
        for name in _tensor_names(graph["inputs"]):
            tensor = self._define(name, scope)
            if model and (stored := model.constants.get(name)):
                tensor.is_constant, tensor.values = True, functools.partial(model.values, stored)
        for tensor in self._add_nodes(scope):
            tensor.readers.append(None)

    def _define(self, name: str, scope: _Scope) -> Tensor:
        if (described := scope.graph["tensor_values"].get(name)) is None:
            raise damaged("pt2", f"the tensor {shown(name)} has no valid type and shape")
        sizes, number = described["sizes"], described["dtype"]
        self._ledger.spend(_TENSOR_BYTES + _AXIS_BYTES * len(sizes))
        shape = [size.get("as_int") for size in sizes]
        symbols = [Symbol(size["as_expr"]["expr_str"]) if "as_expr" in size else None for size in sizes]
        scope.tensors[name] = Tensor(GraphTensor(name, shape, DTYPES.get(number, f"number {number}")), symbols)
        return scope.tensors[name]

    def _current(self, name: str, scope: _Scope) -> Tensor:
        """Return what a name stands for. That is a new tensor if its memory was changed through another name."""
        if (tensor := scope.tensors.get(name)) is None:
            raise damaged("pt2", f"the tensor {shown(name)} is read before anything makes it")
        base = self._bases.get(tensor, tensor)
        if (write := self._writes.get(base)) and self._seen.get(tensor) is not write:
            self._ledger.spend(_NODE_BYTES + _TENSOR_BYTES)
            changed = scope.tensors[name] = Tensor(tensor.described, tensor.symbols)
            self._link(Call(name, "", {}, [tensor, write], [changed]))
            self._bases[changed], self._seen[changed], tensor = base, write, changed
        return tensor

    def _value(self, argument: Argument, scope: _Scope) -> Any:
        if "as_tensor" in argument:
            return self._current(argument["as_tensor"]["name"], scope)
        if "as_sym_int" in argument:
            return _integer(argument["as_sym_int"], scope.graph)
        if "as_sym_ints" in argument:
            return [_integer(one, scope.graph) for one in argument["as_sym_ints"]]
        if "as_scalar_type" in argument:
            return DTYPES.get(argument["as_scalar_type"], Symbol())
        return next((value for kind, value in argument.items() if kind in _PLAIN), Symbol())

    def _add_nodes(self, scope: _Scope) -> list[Tensor]:
        """Add the nodes of a graph whose inputs are defined, and return its outputs."""
        for node in scope.graph["nodes"]:
            self._ledger.spend(_NODE_BYTES)
            namespace, _, rest = node["target"].removeprefix("torch.ops.").partition(".")
            operator, given = f"{namespace}.{rest.partition('.')[0]}", [one["arg"] for one in node["inputs"]]
            inputs = [self._current(name, scope) for name in _tensor_names(given)]
            bodies = [(one["as_graph"]["name"], one["as_graph"]["graph"]) for one in given if "as_graph" in one]
            if operator in _BLOCKS and len(bodies) == 1:
                self._inline(node, bodies[0][1], inputs, scope)
                continue
            stated = (one for one in node["inputs"] if "as_none" not in one["arg"])
            arguments = {one["name"]: self._value(one["arg"], scope) for one in stated}
            results = [self._define(name, scope) for name in _tensor_names(node["outputs"])]
            is_in_place = namespace == "aten" and operator.endswith("_") and not operator.endswith("__")
            call = Call(_name(node), operator[:-1] if is_in_place else operator, arguments, inputs, results)
            if bodies:
                self.subgraphs[len(self.nodes)] = bodies
            self._link(call)
            self._share_memory(call, is_in_place)
        return [self._current(name, scope) for name in _tensor_names(scope.graph["outputs"])]

    def _inline(self, node: Node, body: Graph, inputs: list[Tensor], scope: _Scope) -> None:
        inner, outer = list(_tensor_names(body["inputs"])), list(_tensor_names(node["outputs"]))
        if len(inner) != len(inputs) or len(outer) != len(list(_tensor_names(body["outputs"]))):
            raise damaged("pt2", f"the subgraph of {shown(_name(node))} has other inputs or outputs than that node")
        results = self._add_nodes(_Scope(body, dict(zip(inner, inputs, strict=True))))
        scope.tensors.update(zip(outer, results, strict=True))

    def _link(self, call: Call) -> None:
        role = call.role()
        operands = call.operands(role)
        node = FlowNode(call.operator, role, operands[: MOST_VISITS + 1], call.results[: MOST_VISITS + 1], call)
        self.nodes.append(node)
        for tensor in dict.fromkeys(call.inputs):
            tensor.readers.append(node)
        is_constant = role is Role.MEASURES or all(one.is_constant for one in call.inputs)
        keeps_cells = role is Role.MOVES and len(call.inputs) == 1 and call.operator not in PAD_MODES
        for tensor in call.results:
            tensor.maker, tensor.is_constant = node, is_constant
            if keeps_cells:
                tensor.values = call.inputs[0].values

    def _share_memory(self, call: Call, is_in_place: bool) -> None:
        if not call.inputs or not call.results or not (is_in_place or call.operator in VIEWS):
            return
        base = self._bases.get(call.inputs[0], call.inputs[0])
        if is_in_place and call.operator not in VIEWS:
            self._writes[base] = call.results[0]
        for tensor in call.results:
            self._bases[tensor] = base
            if base in self._writes:
                self._seen[tensor] = self._writes[base]

    def tensor(self, tensor: Tensor) -> GraphTensor:
        return tensor.described

    def maker(self, tensor: Tensor) -> FlowNode | None:
        return tensor.maker

    def readers(self, tensor: Tensor) -> Iterator[FlowNode | None]:
        yield from tensor.readers[:MOST_VISITS]
        if len(tensor.readers) > MOST_VISITS:
            yield None

    def padding(self, node: FlowNode) -> Padding | None:
        call: Call = node.raw
        return call.padding(self.rank(call.inputs[0])) if call.inputs else None

    def permutation(self, node: FlowNode) -> list[int] | None:
        call: Call = node.raw
        return call.permutation(self.rank(call.inputs[0])) if node.role is Role.MOVES else None

    def reorders(self, node: FlowNode) -> bool:
        """A slice cannot run backwards here."""
        is_flip = node.operator in ("aten.flip", "aten.roll", "aten.rot90")
        return is_flip or (not node.operator.startswith("aten.slice") and super().reorders(node))

    def bounds(self, node: FlowNode) -> Bounds:
        call: Call = node.raw
        if node.role in Role.QUANTIZES | Role.DEQUANTIZES:
            return real_range(node)
        return (node.role is Role.CLAMPS and call.clamp()) or UNBOUNDED

    def channel_axis(self, node: FlowNode) -> int | None:
        """An input may lack its batch, so the axis is counted from the last. Weights have two more than space."""
        call: Call = node.raw
        is_convolution = node.role is Role.WEIGHS and "conv" in call.operator and len(call.inputs) > 1
        return 1 - self.rank(call.inputs[1]) if is_convolution and self.rank(call.inputs[1]) > 2 else None

    def factors(self, node: FlowNode) -> Array | None:
        call: Call = node.raw
        return call.factors(node.role)
