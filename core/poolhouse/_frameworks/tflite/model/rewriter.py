"""A .tflite file with new operators for some layers. Old tensors keep their numbers, even those that go unused."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import tflite

from ...._checkpoint import checkpoint
from ...._errors import shown
from ...findings import Unmodelled
from ...flow import FlowNode, Sizes
from ...graph import Edge
from ...memory import Ledger
from ...quantization import Quantization
from ...rewriting import Replacement, Rewritten, Unwritable
from ...target import Inexpressible
from ...unrolling import Step, StoredConstant, evaluated, variables_of
from ..snippet import OPTIONS
from .file import Flatbuffer, item, name_of, refusing_damage
from .graph import Subgraph
from .operators import COMPILED_NAME
from .shapes import Misfit, result_shape
from .steps import steps_of
from .tables import Tables, external_files, little_endian, old, old_items
from .versions import Release, version_of
from .written import LABELS, METADATA_NAME, StoredLabel, labels_in

_OUTDATED_METADATA = ("OfflineMemoryAllocation", "model_control_dependencies")
"""These entries speak of each tensor's lifetime and of operators by their positions. A runtime can do without both."""
_RELEASE_BYTES = 16


@contextlib.contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except Inexpressible as limit:
        raise Unwritable(index, f"Its new form cannot be written, as {limit}.") from None
    except Unmodelled as error:
        raise Unwritable(index, str(error)) from None


def _tensors_of(raw: Any, vector: str) -> list[int]:
    numbers = getattr(raw, f"{vector}AsNumpy")().tolist() if getattr(raw, f"{vector}Length")() else []
    return [one for one in numbers if one >= 0]


def _differs(shape: Sizes | None, other: Sizes) -> bool:
    """Return whether two shapes differ in a size that both know."""
    if shape is None:
        return False
    return len(shape) != len(other) or any(
        None not in pair and len(set(pair)) > 1 for pair in zip(shape, other, strict=True)
    )


class _Model:
    """What all subgraphs share: the buffers, the operator codes and the metadata."""

    def __init__(self, file: Flatbuffer) -> None:
        self.file, self.tables = file, Tables()
        self.release: Release = ()
        self._buffers, self._codes = old_items(file.model, "buffers"), old_items(file.model, "operator_codes")
        self._known_buffers: dict[bytes, int] = {}
        codes = zip(file.operators, file.each(file.model, "OperatorCodes"), strict=True)
        self._known_codes = {(*name, code.Version()): at for at, (name, code) in enumerate(codes)}

    def buffer(self, data: bytes) -> int:
        """Return the number of a buffer with these bytes. By convention, a tensor that has none names number 0."""
        if not data and not self.file.data(item(self.file.model, "Buffers", 0)):
            return 0
        if data not in self._known_buffers:
            self._known_buffers[data] = len(self._buffers)
            self._buffers.append(self.tables.buffer(data))
        return self._known_buffers[data]

    def code(self, step: Step, edges: list[Edge]) -> int:
        version, release = version_of(step, edges)
        self.release = max(self.release, release)
        if (key := (step.operator, False, version)) not in self._known_codes:
            number = getattr(tflite.BuiltinOperator, step.operator)
            fields = {"builtin_code": number, "deprecated_builtin_code": min(number, 127), "version": version}
            self._known_codes[key] = len(self._codes)
            self._codes.append(self.tables.table("OperatorCode", **fields))
        return self._known_codes[key]

    def _entry(self, name: str, data: bytes) -> int:
        return self.tables.table("Metadata", name=self.tables.text(name), buffer=self.buffer(data))

    def _metadata(self, labels: list[StoredLabel]) -> Iterator[int]:
        for entry in self.file.each(self.file.model, "Metadata"):
            name = name_of(entry)
            stated = name == "min_runtime_version" and re.match(rb"\d{1,4}(\.\d{1,4})*", self.file.data_of(entry)[:64])
            if stated and tuple(map(int, stated[0].split(b"."))) < self.release:
                yield self._entry(name, ".".join(map(str, self.release)).encode().ljust(_RELEASE_BYTES, b"\0"))
            elif name not in (*_OUTDATED_METADATA, METADATA_NAME):
                yield old(entry)
        if labels:
            yield self._entry(METADATA_NAME, LABELS.dump_json(labels))

    def content(self, subgraphs: list[int], labels: list[StoredLabel]) -> bytes:
        lists = {"metadata": [*self._metadata(labels)], "subgraphs": subgraphs}
        lists |= {"buffers": self._buffers, "operator_codes": self._codes}
        pointers = {name: self.tables.items(references) for name, references in lists.items()}
        return self.tables.before(self.file, self.tables.copy(self.file.model, **pointers))


class _Graph:
    """One subgraph while it is rewritten. Replacements go by their positions in the list of all."""

    def __init__(self, model: _Model, graph: Subgraph, replacements: dict[int, Replacement]) -> None:
        self._model, self._tables, self._graph, self._replacements = model, model.tables, graph, replacements
        self._table = item(model.file.model, "Subgraphs", graph.number)
        self._tensors = old_items(self._table, "tensors")
        self._names = {name_of(graph.table(at)) for at in range(len(self._tensors))}
        self._shapes: dict[int, Sizes] = {}
        self._resized_by: dict[int, int] = {}
        self.operators: dict[int, list[str]] = {}

    def _shape(self, tensor: int) -> Sizes | None:
        return self._shapes.get(tensor) or self._graph.shape(tensor)

    def _allocated(self, tensor: int, shape: Sizes) -> list[int]:
        """Return a shape in which each open size is the one that an old tensor has until it is resized."""
        table = self._graph.table(tensor)
        former = table.ShapeAsNumpy().tolist() if table.ShapeLength() == len(shape) > 0 else [1] * len(shape)
        return [was if size is None else size for was, size in zip(former, shape, strict=True)]

    def _shape_fields(self, shape: Sizes, allocated: list[int]) -> dict[str, int]:
        signature = [-1 if size is None else size for size in shape]
        fields = {"shape": allocated} | ({"shape_signature": signature} if None in shape else {})
        return {name: self._tables.numbers(sizes) for name, sizes in fields.items()}

    def _resize(self, tensor: int, shape: Sizes, cause: int) -> None:
        if not _differs(former := self._graph.shape(tensor), shape):
            return
        if former and len(former) == len(shape):
            shape = [was and (size or was) for was, size in zip(former, shape, strict=True)]
        self._shapes[tensor], self._resized_by[tensor] = shape, cause
        table, fields = self._graph.table(tensor), self._shape_fields(shape, self._allocated(tensor, shape))
        if table.ShapeSignatureLength():
            fields.setdefault("shape_signature", fields["shape"])
        self._tensors[tensor] = self._tables.copy(table, **fields)

    def _tensor(
        self, name: str, dtype: str, quantization: Quantization | None, data: bytes, shapes: dict[str, int]
    ) -> int:
        while name in self._names:
            name += "_"
        self._names.add(name)
        tables, fields = self._tables, shapes | {"buffer": self._model.buffer(data), "has_rank": True}
        if quantization:
            scale, zero_point = (
                tables.numbers([quantization.scale], "float32"),
                tables.numbers([quantization.zero_point], "int64"),
            )
            fields["quantization"] = tables.table("QuantizationParameters", scale=scale, zero_point=zero_point)
        kind = getattr(tflite.TensorType, dtype.upper())
        self._tensors.append(tables.table("Tensor", name=tables.text(name), type=kind, **fields))
        return len(self._tensors) - 1

    def _constant(self, prefix: str, constant: StoredConstant) -> int:
        name, values, quantization = constant
        shapes = {"shape": self._tables.numbers(values.shape)}
        return self._tensor(f"{prefix}/{name}", values.dtype.name, quantization, little_endian(values), shapes)

    def _operator(self, step: Step, edges: list[Edge], inputs: list[int], result: int) -> int:
        tables = self._tables
        fields = {"inputs": tables.numbers(inputs), "outputs": tables.numbers([result])}
        if kind := OPTIONS.get(step.operator):
            fields["builtin_options"] = tables.options(kind, step.attributes)
            fields["builtin_options_type"] = getattr(tflite.BuiltinOptions, kind)
        return tables.table("Operator", opcode_index=self._model.code(step, edges), **fields)

    def _written(self, index: int) -> Iterator[int]:
        """Yield the operators of a replacement."""
        handle, target, shape, output_shape, label = self._replacements[index]
        if _differs(self._shape(handle.input), shape):
            raise Inexpressible("an earlier layer leaves its input with another size than the source's")
        if label and any(getattr(one, "is_fed", False) for node in target.nodes for one in node.inputs):
            raise Inexpressible("the model would need one more input")
        steps = steps_of(target, handle, shape, len(output_shape) == len(target.outputs[0].shape))
        known, allocated = variables_of(target, shape), variables_of(target, [*self._allocated(handle.input, shape)])
        name, tensors = self._graph.tensor(handle.output).name[:200], [handle.input]
        edges = [target.input, *(step.result for step in steps)]
        for number, step in enumerate(steps, 1):
            checkpoint()
            prefix, result = f"{name}/{step.operator}_{number}", step.result
            inputs = [tensors[one] if isinstance(one, int) else self._constant(prefix, one) for one in step.inputs]
            if number < len(steps):
                sizes = [max(size, 1) for size in evaluated(result.shape, allocated)]
                shapes = self._shape_fields(evaluated(result.shape, known), sizes)
                tensors.append(self._tensor(prefix, result.dtype, result.quantization, b"", shapes))
            else:
                tensors.append(handle.output)
            yield self._operator(step, edges, inputs, tensors[-1])
        self._resize(handle.output, output_shape, index)
        self.operators[index] = [step.operator for step in steps]

    def _kept(self, node: FlowNode) -> int:
        """Return an old operator, and give its results the shapes that follow from those of its inputs."""
        inputs = _tensors_of(node.raw, "Inputs")
        if not (causes := [self._resized_by[one] for one in inputs if one in self._resized_by]):
            return old(node.raw)
        cause, results = max(causes), _tensors_of(node.raw, "Outputs")
        with _blaming(cause):
            try:
                for result in results:
                    self._resize(result, result_shape(self._graph, node, result, self._shape), cause)
            except Misfit:
                name = shown(self._graph.tensor(results[0]).name if results else "")
                reader = f"{self._model.file.operator(node.raw)[0] or 'operator'} {name}"
                raise Inexpressible(f"its output changes size, and the later {reader} may need the old one") from None
        if node.operator != "RESHAPE" or not (shape := self._shapes.get(results[0])):
            return old(node.raw)
        sizes = np.array([size or -1 for size in shape], "int32")
        constant = self._constant(self._graph.tensor(results[0]).name[:200], StoredConstant("shape", sizes))
        fields = {"inputs": self._tables.numbers([inputs[0], constant]), "outputs": self._tables.numbers(results)}
        return self._tables.table("Operator", opcode_index=node.raw.OpcodeIndex(), **fields)

    def _unused(self, last_nodes: dict[int, int]) -> set[int]:
        """Return the ids of the old layers' nodes that nothing reads any more, with those that gave them constants."""
        graph, handles = self._graph, [one.handle for one in self._replacements.values()]
        removable = {id(node) for handle in handles for node in handle.nodes()}
        reads = Counter(_tensors_of(self._table, "Outputs") + [handle.input for handle in handles])
        freed: set[int] = set()
        unused: set[int] = set()
        for node in reversed(graph.nodes):
            may_go = id(node) in removable or (
                node.operator == "DEQUANTIZE" and not node.operands and freed & {*node.results}
            )
            if id(node) in last_nodes or (may_go and not any(reads[one] for one in node.results)):
                unused.add(id(node))
                freed.update(_tensors_of(node.raw, "Inputs"))
            else:
                reads.update(_tensors_of(node.raw, "Inputs"))
        return unused

    def _check_outputs(self) -> None:
        """An operator that runs a subgraph, such as WHILE, has the shapes of that subgraph's outputs built in."""
        file = self._model.file
        entries = {0, *(one.SubgraphIndex() for one in file.each(file.model, "SignatureDefs"))}
        for tensor in _tensors_of(self._table, "Outputs"):
            if tensor in self._resized_by and self._graph.number not in entries:
                with _blaming(self._resized_by[tensor]):
                    raise Inexpressible("it would change the size of what its subgraph gives to another")

    def rewritten(self) -> int:
        last_nodes = {id(self._graph.maker(one.handle.output)): at for at, one in self._replacements.items()}
        unused, operators = self._unused(last_nodes), list[int]()
        for node in self._graph.nodes:
            checkpoint()
            if id(node) in last_nodes:
                with _blaming(last_nodes[id(node)]):
                    operators += self._written(last_nodes[id(node)])
            elif id(node) not in unused:
                operators.append(self._kept(node))
        self._check_outputs()
        if missing := self._replacements.keys() - self.operators.keys():
            raise Unwritable(min(missing), "Its operators belong to another layer too.")
        tables = self._tables
        return tables.copy(self._table, tensors=tables.items(self._tensors), operators=tables.items(operators))


@refusing_damage()
def rewrite(content: memoryview, replacements: list[Replacement]) -> Rewritten:
    """Return the model with each replacement in place of its layer."""
    file = Flatbuffer(content, Ledger())
    if not replacements:
        return Rewritten(bytes(content), [], external_files(file.model))
    by_graph: dict[int, dict[int, Replacement]] = {}
    for index, one in enumerate(replacements):
        by_graph.setdefault(one.handle.graph.number, {})[index] = one
    operators: dict[int, list[str]] = {}
    with _blaming(0):
        if any(COMPILED_NAME.search(name) for name, _ in file.operators):
            raise Inexpressible("a part of the model is compiled for an accelerator, and may rely on its layout")
        model, subgraphs = _Model(file), old_items(file.model, "subgraphs")
        labels = {(one.subgraph, one.output): one for one in labels_in(file)}
        for number, group in by_graph.items():
            flow = next(iter(group.values())).handle.graph
            assert isinstance(flow, Subgraph)
            graph = _Graph(model, flow, group)
            subgraphs[number] = graph.rewritten()
            operators |= graph.operators
            for one in group.values():
                labels.pop((number, one.handle.output), None)
                if one.label:
                    labels[number, one.handle.output] = StoredLabel(
                        number, one.handle.input, one.handle.output, one.label
                    )
        written = model.content(subgraphs, list(labels.values()))
    return Rewritten(written, [operators[at] for at in range(len(replacements))], external_files(file.model))
