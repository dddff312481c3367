"""A model with new nodes in the place of some of its layers."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ...._types import Array
from ...findings import Unmodelled
from ...flow import Sizes
from ...graph import Edge
from ...memory import LONGEST_NAME, Ledger
from ...rewriting import Replacement, Rewritten, UnpoolReplacement, Unwritable
from ...target import Inexpressible
from .fitting import SHARED, Fitted, fitted
from .functions import name_of, with_inner_nodes
from .graph import GraphPath, OnnxGraph, is_a, result_of
from .inference import graphs_in, graphs_of
from .opsets import node_of
from .resizing import forget_symbols, resize
from .splicing import GraphEdit, is_in_one_piece, spliced
from .steps import NewNode, plain_nodes
from .wire import skeleton
from .written import doc_string, has_label

_IN_FUNCTION = (
    "It is in a local function, which other nodes may call too."
    " Inline the functions with onnx.inliner.inline_local_functions, and fix that model."
)
_LONGEST_STEM = 200
_OWN_INITIALIZERS_FROM = 4
"""Before this version of the format, an initializer had to be an input of the graph as well."""


class _Names:
    """Gives names that no tensor and no node of the model has."""

    def __init__(self, model: ModelProto) -> None:
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        for graph in graphs_in(model.graph):
            sparse = (one.values for one in graph.sparse_initializer)
            named = itertools.chain(graph.node, graph.input, graph.output, graph.value_info, graph.initializer, sparse)
            self._taken.update(one.name for one in named)
            self._taken.update(name for node in graph.node for name in (*node.input, *node.output))

    def new(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def _read_by(nodes: Sequence[NodeProto]) -> Iterator[str]:
    return (name for node in with_inner_nodes(nodes) for name in node.input if name)


def _main_node(nodes: list[NodeProto]) -> NodeProto:
    """Return the node by whose name a layer is reported, given its nodes from the output back."""
    pools = (node for node in nodes if has_label(node) or "Pool" in node.op_type or node.op_type.startswith("Reduce"))
    return next(pools, None) or next((node for node in nodes if is_a(node, "Add")), nodes[0])


class _Graph:
    """One graph of the skeleton, and the edit that is being made of it."""

    def __init__(self, proto: GraphProto) -> None:
        self.proto, self.edit = proto, GraphEdit()
        self.places = {name: at for at, node in enumerate(proto.node) for name in node.output if name}
        self.node_names = {node.name for node in proto.node}
        self.must_go: dict[str, int] = {}
        """Tensors that no node may read in the end, each with the position of its replacement."""
        self._inner: dict[tuple[str, int, int], _Graph] = {}

    def within(self, path: GraphPath) -> "_Graph":
        if not path:
            return self
        (owner, attribute, position), at = path[0], self.places.get(path[0][0])
        if path[0] not in self._inner:
            holders = [] if at is None else self.proto.node[at].attribute[attribute : attribute + 1]
            bodies = [body for one in holders for body in graphs_of(one)]
            if at is None or position >= len(bodies):
                raise Unmodelled(_IN_FUNCTION)
            self._inner[owner, attribute, position] = inner = _Graph(bodies[position])
            self.edit.inner.setdefault(at, {})[attribute, position] = inner.edit
        return self._inner[path[0]].within(path[1:])

    def replace(self, ends: list[str], nodes: list[NodeProto]) -> None:
        """Put nodes where the first of these tensors was made, which is after their input and before any reader."""
        first, *others = sorted({self.places[name] for name in ends})
        self.edit.nodes |= {first: nodes} | {at: [] for at in others}

    def tidy(self) -> None:
        """Drop the nodes, initializers and declarations that only replaced nodes needed, here and in subgraphs."""
        for inner in self._inner.values():
            inner.tidy()
        proto, edit = self.proto, self.edit
        uses = Counter(_read_by(proto.node)) + Counter(one.name for one in (*proto.input, *proto.output))
        uses.update(value.name for body in graphs_in(proto) if body is not proto for value in body.output)
        uses.update(name for nodes in edit.nodes.values() for name in _read_by(nodes))
        gone, unread = list(edit.nodes), set()
        for at in gone:
            for name in _read_by([proto.node[at]]):
                uses[name] -= 1
                unread |= set() if uses[name] else {name}
                maker = self.places.get(name)
                if maker is None or maker in edit.nodes or maker in edit.inner:
                    continue
                if not any(uses[one] for one in proto.node[maker].output):
                    edit.nodes[maker] = []
                    gone.append(maker)
        for name, index in self.must_go.items():
            if uses[name]:
                raise Unwritable(index, SHARED)
        made = {name for nodes in edit.nodes.values() for node in nodes for name in node.output}
        dropped = (unread - self.places.keys()) | {name for at in gone for name in proto.node[at].output} - made
        edit.dropped_initializers = {at for at, one in enumerate(proto.initializer) if one.name in dropped}
        edit.dropped_values = {at for at, one in enumerate(proto.value_info) if one.name in dropped}


def _nodes(
    steps: list[NewNode], tensors: dict[int, str], stem: str, opset: int, names: _Names
) -> tuple[list[NodeProto], list[TensorProto]]:
    """Return the nodes of some steps, and their constants. `tensors` names the outer edges, and gets the others."""
    constants: dict[object, TensorProto] = {}
    nodes, stem = [], stem[:_LONGEST_STEM]

    def name_for(tensor: Edge | Array) -> str:
        if isinstance(tensor, Edge):
            return tensors[tensor.number]
        if (key := (tensor.dtype, tensor.shape, tensor.tobytes())) not in constants:
            constants[key] = onnx.numpy_helper.from_array(tensor, names.new(f"{stem}/constant"))
        return str(constants[key].name)

    for step in steps:
        node_name = names.new(f"{stem}/{step.operator}")
        for at, edge in enumerate(step.outputs):
            if edge.number not in tensors:
                tensors[edge.number] = names.new(f"{node_name}_output_{at}")
        nodes.append(node_of(step, opset, name_for))
        nodes[-1].name = node_name
    return nodes, list(constants.values())


def _written(
    replacement: Replacement, new: Fitted, name: str, opset: int, names: _Names
) -> tuple[list[NodeProto], list[TensorProto]]:
    """Return a replacement's nodes and their constants. The node by which the layer is reported gets `name`."""
    ends = zip([new.steps.input, *new.steps.outputs], [replacement.handle.input, *new.ends], strict=True)
    tensors = {edge.number: str(known) for edge, known in ends}
    nodes, constants = _nodes(new.steps.nodes, tensors, name or new.ends[0], opset, names)
    if new.labelled and replacement.label:
        source, output, *indices = (tensors[edge.number] for edge in new.labelled)
        main = next(node for node in nodes if result_of(node) == output)
        main.doc_string = doc_string(replacement.label, source, next(iter(indices), None))
        if len(main.doc_string.encode()) > LONGEST_NAME:
            raise Unmodelled("The names of its tensors are too long for a label.")
    else:
        main = _main_node(nodes[::-1])
    main.name = name or main.name
    return nodes, constants


def _differ(old: Sizes | None, new: Sizes) -> bool:
    return old is not None and any(one and other and one != other for one, other in zip(old, new, strict=False))


class _Rewriter:
    def __init__(self, model: ModelProto) -> None:
        self._model, self._names, self.main = model, _Names(model), _Graph(model.graph)
        self.resized: dict[str, int] = {}
        """The tensors whose size changes, each with the position of its replacement."""
        self.open: dict[str, int] = {}
        """Likewise, those whose size may change, as it is open."""

    def _note_size(
        self, index: int, replacement: Replacement | UnpoolReplacement, graph: OnnxGraph, ends: list[str]
    ) -> None:
        is_resized = _differ(graph.shape(replacement.handle.output), replacement.output_shape)
        if is_resized and graph.path:
            raise Unmodelled("It is in a subgraph, and its output would change its size.")
        if is_resized:
            self.resized |= dict.fromkeys(ends, index)
        elif None in replacement.output_shape[1:] and not graph.path:
            self.open |= dict.fromkeys(ends, index)

    def _put(self, place: _Graph, ends: list[str], nodes: list[NodeProto], constants: list[TensorProto]) -> None:
        if self._model.ir_version >= _OWN_INITIALIZERS_FROM:
            place.edit.new_initializers += constants
        else:
            nodes = [*(onnx.helper.make_node("Constant", [], [one.name], value=one) for one in constants), *nodes]
        place.replace(ends, nodes)

    def replace(self, index: int, replacement: Replacement) -> list[str]:
        """Add a replacement to the edit, and return its operators."""
        graph, old = replacement.handle.graph, [node.raw for node in replacement.handle.nodes()]
        assert isinstance(graph, OnnxGraph)
        if any(node.doc_string and not has_label(node) for node in old):
            raise Unmodelled(_IN_FUNCTION)
        place, main, new = self.main.within(graph.path), _main_node(old), fitted(replacement, old)
        if not all(name in place.places for name in new.ends):
            raise Unmodelled(_IN_FUNCTION)
        is_free = main.name or name_of(main) not in place.node_names
        nodes, constants = _written(replacement, new, name_of(main) if is_free else "", graph.model.opset, self._names)
        self._put(place, new.ends, nodes, constants)
        replaced = [main, *(graph.makers[name] for name in new.ends)]
        place.must_go |= {name: index for node in replaced for name in node.output if name and name not in new.ends}
        self._note_size(index, replacement, graph, new.ends)
        return [node.op_type for node in nodes]

    def replace_unpool(self, index: int, replacement: UnpoolReplacement) -> list[str]:
        """Add the replacement of an unpool to the edit, and return its operators."""
        handle, graph = replacement.handle, replacement.handle.graph
        assert isinstance(graph, OnnxGraph)
        place, old = self.main.within(graph.path), [node.raw for node in handle.known]
        tensors = {number: str(name) for number, name in replacement.tensors.items()}
        needed = [graph.makers[name] for name in tensors.values() if name in graph.makers]
        if any(node.doc_string and not has_label(node) for node in old) or handle.output not in place.places:
            raise Unmodelled(_IN_FUNCTION)
        if not all(result_of(node) in place.places for node in needed):
            raise Unmodelled(_IN_FUNCTION)
        if any(place.places.get(name, -1) > place.places[handle.output] for name in tensors.values()):
            raise Unmodelled("The max whose indices it needs comes after it in the file.")
        tensors[replacement.graph.outputs[0].number] = handle.output
        name = name_of(old[0]) if old[0].name or name_of(old[0]) not in place.node_names else ""
        steps = plain_nodes(replacement.graph)
        nodes, constants = _nodes(steps, tensors, name or handle.output, graph.model.opset, self._names)
        nodes[-1].name = name or nodes[-1].name
        self._put(place, [handle.output], nodes, constants)
        self._note_size(index, replacement, graph, [handle.output])
        return [node.op_type for node in nodes]


def rewrite(content: memoryview, replacements: Sequence[Replacement | UnpoolReplacement]) -> Rewritten:
    """Return the model with these replacements made, or raise Unwritable for one that cannot be."""
    files: dict[str, None] = {}
    model = skeleton(content, Ledger(), files)
    if not replacements:
        return Rewritten(bytes(content), [], list(files))
    if not is_in_one_piece(content):
        raise Unwritable(0, "The file has its graph in several pieces. Load it with onnx, save it, and fix that.")
    rewriter, operators = _Rewriter(model), []
    for index, replacement in enumerate(replacements):
        try:
            if isinstance(replacement, UnpoolReplacement):
                operators.append(rewriter.replace_unpool(index, replacement))
            else:
                operators.append(rewriter.replace(index, replacement))
        except Inexpressible as error:
            raise Unwritable(index, f"Its new form cannot be written, as {error}.") from None
        except Unmodelled as error:
            raise Unwritable(index, str(error)) from None
    rewriter.main.tidy()
    if rewriter.resized:
        resize(model, rewriter.main.edit, rewriter.resized)
    forget_symbols(model.graph, rewriter.main.edit, rewriter.open)
    return Rewritten(spliced(content, rewriter.main.edit), operators, list(files))
