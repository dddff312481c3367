"""A model is called as Keras would call it, so that each call of a layer in any nested model gets its nodes."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...._checkpoint import checkpoint
from ...._errors import shown
from ...flow import MOST_VISITS, FlowNode, Role, Sizes
from ...memory import Ledger
from . import kinds
from .definitions import MOST_STEPS, Body, Definition
from .graph import KerasGraph, Tensor, Use
from .schema import LARGEST_SIZE, MOST_AXES, History, Reference, invalid

_KEEPS_TYPE = Role.MOVES | Role.SPLITS | Role.PICKS | Role.STRIDES | Role.MAXIMIZES | Role.CLAMPS
_EACH_STEP = "It is in the TimeDistributed layer {}, which runs it on each time step. The shapes are those of one step."

_Results = Callable[[int], int]
"""It returns a call's result of this number. A file does not say how many a layer has, so they are made on demand."""


def _is_integer(dtype: str | None) -> bool:
    return dtype is not None and "int" in dtype


def _agree(shape: Sizes | None, other: Sizes | None) -> bool:
    if shape is None or other is None:
        return True
    return len(shape) == len(other) and all(
        None in pair or pair[0] == pair[1] for pair in zip(shape, other, strict=True)
    )


def _merged(first: Sizes | None, second: Sizes | None) -> Sizes | None:
    """Return the first shape, with the second one's sizes for those that it leaves open."""
    if first is None or second is None or len(first) != len(second):
        return second if first is None else first
    return [other if size is None else size for size, other in zip(first, second, strict=True)]


def _declared(layer: Definition) -> Sizes | None:
    return layer.kind.batch_shape if isinstance(layer.kind, kinds.Input) else None


def _inner(use: Use, layer: Definition) -> Use:
    return Use(f"{use.name}/{layer.name}" if use.name else layer.name, layer, place=use.place)


class _Expansion:
    def __init__(self, ledger: Ledger, spare_steps: int) -> None:
        self.graph, self._spare_steps = KerasGraph(ledger), spare_steps
        self._tensors = self.graph.tensors

    def call(self, use: Use, operands: list[int]) -> _Results:
        checkpoint()
        layer = use.layer
        if layer.body is None and layer.chain is None:
            return self._layer(use, operands)
        for operand in operands if use.call.has_mask else ():
            self._tensors[operand].mask = f"the call of {shown(use.name)}"
        if layer.body:
            return self._listed(use, self.functional(use, layer.body, operands))
        if layer.operator == "TimeDistributed" and operands:
            return self._each_step(use, operands[0])
        return self.chain(use, operands)

    def _listed(self, use: Use, results: list[int]) -> _Results:
        def result(index: int) -> int:
            if index >= len(results):
                raise invalid(f"it refers to result {index} of {shown(use.name)}, which has {len(results)}")
            return results[index]

        return result

    def _helper(self, use: Use, operator: str, role: Role, *operands: int, **changes: Any) -> int:
        """Return the result of a node that Keras adds of itself. It is like its first operand, but for `changes`."""
        node = self.graph.add_node(Use(use.name, Definition(use.layer.name, operator, role=role)), list(operands))
        return self.graph.add_tensor(replace(self._tensors[operands[0]], maker=node, readers=[], **changes))

    def _cast(self, use: Use, operand: int) -> int:
        """Return an operand as a layer gets it: floats in the type that it computes in, and integers as they are."""
        tensor, dtype = self._tensors[operand], use.layer.dtype
        if dtype and tensor.dtype is None:
            tensor.dtype = dtype
        if not dtype or tensor.dtype == dtype or "float" not in str(tensor.dtype):
            return operand
        return self._helper(use, "Cast", Role.ALTERS, operand, dtype=dtype)

    def _enter(self, use: Use, operand: int | None) -> int:
        """Return the tensor of an InputLayer, which converts what a nested model is called on."""
        shape, dtype = _declared(use.layer), use.layer.dtype
        if operand is None:
            return self.graph.add_tensor(Tensor(use.name, shape, dtype))
        tensor = self._tensors[operand]
        if shape and tensor.shape and abs(len(shape) - len(tensor.shape)) == 1:  # Keras adds or drops a last axis of 1
            operand = self._helper(use, "Reshape", Role.MOVES, operand, shape=[*tensor.shape, 1][: len(shape)])
        if dtype and tensor.dtype != dtype:
            operand = self._helper(use, "Cast", Role.ALTERS, operand, dtype=dtype)
        self._tensors[operand].shape = _merged(self._tensors[operand].shape, shape)
        return operand

    def _first_result(self, use: Use, node: FlowNode) -> Tensor:
        layer, operands = use.layer, [self._tensors[one] for one in node.operands]
        result = Tensor(use.name, dtype=layer.dtype, maker=node)
        shapes = [one.shape for one in operands if one.shape is not None]
        is_broadcast = use.call.has_constants and (use.call.constant is None or use.call.constant.ndim > 0)
        if shapes and len(shapes) == len(operands) and not is_broadcast:
            with contextlib.suppress(ValueError, IndexError):
                if (shape := layer.kind.shape(shapes)) is not None and len(shape) <= MOST_AXES:
                    result.shape = [size if size and 0 < size <= LARGEST_SIZE else None for size in shape]
        if isinstance(layer.kind, kinds.Cast):
            result.dtype = layer.kind.dtype
        elif len(types := {one.dtype for one in operands}) == 1 and not layer.hides:
            dtype = types.pop()
            result.dtype = dtype if node.role in _KEEPS_TYPE or not _is_integer(dtype) else layer.dtype
        if layer.hides or layer.kind.makes_mask():
            result.mask = shown(use.name)
        elif layer.kind.keeps_mask and (not layer.is_operation or isinstance(layer.kind, kinds.Cast)):
            result.mask = mask_of(self.graph, node)
        return result

    def _layer(self, use: Use, operands: list[int]) -> _Results:
        layer = use.layer
        if isinstance(layer.kind, kinds.Input):
            return self._listed(use, [self._enter(use, operands[0] if operands else None)])
        operands = [self._cast(use, one) for one in operands]
        if isinstance(layer.kind, kinds.Identity) and operands:
            results = self._listed(use, operands)
        else:
            node = self.graph.add_node(use, operands)
            tensor = self._first_result(use, node)
            for _ in range(layer.nodes - 1):
                tensor.maker = self.graph.add_node(use, [self.graph.add_tensor(Tensor(use.name, maker=tensor.maker))])
            results = self._on_demand(tensor)
        if not layer.activation:
            return results
        activated = self.call(use._replace(layer=layer.activation), [results(0)])
        return lambda index: results(index) if index else activated(0)

    def _on_demand(self, first: Tensor) -> _Results:
        made = {0: self.graph.add_tensor(first)}

        def result(index: int) -> int:
            if index not in made:
                made[index] = self.graph.add_tensor(
                    Tensor(f"{first.name}[{index}]", mask=first.mask, maker=first.maker)
                )
            return made[index]

        return result

    def chain(self, use: Use, operands: list[int]) -> _Results:
        """Call the layers of a Sequential model, or the one that a wrapper holds."""
        layers, results = use.layer.chain or [], self._listed(use, operands)
        if not operands and not (layers and isinstance(layers[0].kind, kinds.Input)):
            operands = [self.graph.add_tensor(Tensor("input", use.layer.built_shape))]
            results = self._listed(use, operands)
        for layer in layers:
            if len(operands) == 1 and self._tensors[operands[0]].shape is None:
                self._tensors[operands[0]].shape = layer.built_shape
            results = self.call(_inner(use, layer), operands)
            operands = [results(0)]
        return results

    def _each_step(self, use: Use, operand: int) -> _Results:
        """Call the layer of a TimeDistributed. If it pools, each of a few time steps gets a call, as in a port."""
        shape, first_node = self._tensors[operand].shape, len(self.graph.nodes)
        inner = use._replace(place=(*use.place, _EACH_STEP.format(shown(use.name))))

        def step(name: str) -> int:
            part = self._helper(use, "TimeDistributed", Role.MOVES, operand, shape=shape and shape[:1] + shape[2:])
            return self.chain(inner._replace(name=name), [part])(0)

        results, times = [step(use.name)], shape[1] if shape and len(shape) > 1 else None
        pools = any(isinstance(node.raw.layer.kind, kinds.POOLS) for node in self.graph.nodes[first_node:])
        if pools and times and times <= MOST_VISITS and (cost := (times - 1) * use.layer.steps) <= self._spare_steps:
            self._spare_steps -= cost
            results += [step(f"{use.name}:{number}") for number in range(2, times + 1)]
        made = self._tensors[results[0]]
        whole = [made.shape[0], times, *made.shape[1:]][:MOST_AXES] if made.shape else None
        changes = {"name": use.name, "shape": whole, "mask": made.mask or self._tensors[operand].mask}
        return self._listed(use, [self._helper(use, "TimeDistributed", Role.MOVES, *results, **changes)])

    def functional(self, use: Use, body: Body, operands: list[int]) -> list[int]:
        """Call the layers of a functional model. Without operands, its inputs are those of the whole graph."""
        if use.layer.hides:
            self.graph.add_node(use._replace(name=use.name or use.layer.name), [])
        if (by_key := dict(zip(use.call.keys, operands, strict=False))).keys() >= set(body.keys):
            operands = [by_key[key] for key in body.keys]
        made: dict[tuple[str, int], _Results] = {}
        is_as_saved = True
        for at, layer in enumerate(body.inputs):
            made[layer.name, 0] = results = self._layer(_inner(use, layer), operands[at : at + 1])
            is_as_saved &= _agree(self._tensors[results(0)].shape, _declared(layer))

        def tensor_of(history: History) -> int:
            name, number, index = history
            return (made.get((name, number)) or made[name, 0])(index)  # an input has one tensor, whatever its number

        def operand_of(reference: Reference) -> int:
            tensor = self._tensors[operand := tensor_of(reference.keras_history)]
            if is_as_saved:
                tensor.shape = _merged(reference.shape, tensor.shape)
            if reference.dtype and not _is_integer(tensor.dtype):  # Keras states floats for all that a layer gives
                tensor.dtype = reference.dtype
            return operand

        for layer, number, count, call in body.calls:
            inner = _inner(use, layer)._replace(call=call)
            if count > 1:
                shared = f"It is in call {number + 1} of {count} of the shared {shown(inner.name)}."
                name = f"{inner.name}:{number + 1}" if number else inner.name
                inner = inner._replace(name=name, place=(*use.place, self.graph.ledger.entry(shared)))
            made[layer.name, number] = self.call(inner, [operand_of(one) for one in call.tensors])
        return [tensor_of(one) for one in body.outputs]


def mask_of(graph: KerasGraph, node: FlowNode) -> str:
    """Return where a mask that a node may get comes from, or an empty string if it gets none."""
    masks = (graph.tensors[one].mask for one in node.operands)
    return next(filter(None, masks), f"the call of {shown(node.raw.name)}" if node.raw.call.has_mask else "")


def expanded(model: Definition, ledger: Ledger) -> KerasGraph:
    expansion, use = _Expansion(ledger, MOST_STEPS - model.steps), Use("", model)
    outputs = expansion.functional(use, model.body, []) if model.body else [expansion.chain(use, [])(0)]
    for output in outputs:
        expansion.graph.tensors[output].readers.append(None)
    return expansion.graph
