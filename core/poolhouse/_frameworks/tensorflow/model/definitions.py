"""A file's layers and nested models, each read once however often it is called."""

import graphlib
import heapq
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...._checkpoint import checkpoint
from ...._errors import PoolError, shown
from ...flow import Role, Sizes
from ...memory import too_large
from ..layers import is_keras
from . import schema
from .catalogue import ACTIVATIONS, Entry, entry_of
from .kinds import Identity, Input, Kind, Pooling
from .schema import Call, History, Reference, Saved, call_of, checked, invalid, leaves

MOST_LEVELS = 24
MOST_STEPS = 100_000
"""This limits the calls of layers and their operands, once each call of a nested model is replaced by its layers."""
KERAS_2 = (
    "model was saved by Keras 2, whose graphs are not read. Load it in Keras 3 and save it again with"
    " `keras.models.load_model('old.keras', compile=False).save('model.keras')`, or convert it to a .tflite file."
)

_OPERATION_MODULES = re.compile(r"keras\.(src\.)?(ops|activations|backend)\b")
_CHAINS, _WRAPPERS = ("Sequential", "Pipeline"), ("TimeDistributed", "SpectralNormalization")
_RUNS_CODE = re.compile(
    "Lambda|TFOpLambda|__lambda__|TorchModuleWrapper|JaxLayer|FlaxLayer|TFSMLayer|Model|Layer"
    "|Map|VectorizedMap|Scan|AssociativeScan|Cond|Switch|WhileLoop|ForiLoop"
)
_HOLDS_POOLING = re.compile(".*Pool.*|Functional|Sequential")
_NOT_CALLED = re.compile("initializer|regularizer|constraint|dtype|_config$")
"""The options whose objects take no part in a layer's answer."""
_MAY_POOL = "The file does not have that code, so any pooling in it cannot be read."


@dataclass
class Definition:
    """A layer or an operation. A model or a wrapper has a `body` or a `chain` of others, and no node of its own."""

    name: str
    operator: str
    kind: Kind = field(default_factory=Kind)
    role: Role = Role.OTHER
    nodes: int = 1
    is_operation: bool = False
    dtype: str | None = None
    """The type to which it casts floats, or that of an input."""
    built_shape: Sizes | None = None
    hides: str = ""
    """If it may pool in a way that the file does not spell out, this says why."""
    activation: "Definition | None" = None
    chain: "list[Definition] | None" = None
    body: "Body | None" = None
    steps: int = 1
    """What one call of it counts towards MOST_STEPS."""


class BodyCall(NamedTuple):
    layer: Definition
    number: int
    total: int
    """How often the model calls this layer."""
    call: Call


class Body(NamedTuple):
    """The graph of a functional model."""

    inputs: list[Definition]
    keys: list[str]
    """The key of each input in a dictionary of them."""
    calls: list[BodyCall]
    """Each comes after those that it depends on."""
    outputs: list[History]


def _foreign_part(config: dict[str, Any]) -> str | None:
    """Return the name of an object in a layer's options that may run the user's code, such as an RNN's cell."""
    waiting: list[Any] = [config]
    while waiting:
        one = waiting.pop()
        if isinstance(one, list):
            waiting += one
        elif isinstance(one, dict):
            checkpoint()
            if isinstance(name := one.get("class_name"), str):
                is_own = is_keras(one.get("module", "keras"))
                if not is_own or _RUNS_CODE.fullmatch(name) or _HOLDS_POOLING.fullmatch(name[:100]):
                    return shown(one["config"] if isinstance(one.get("config"), str) else name)  # a function's name
            waiting += [value for key, value in one.items() if not _NOT_CALLED.search(key)]
    return None


def _activation(given: object, owner: Definition, level: int) -> Definition | None:
    """Return a layer's own activation, which is a name, a function or a layer."""
    if isinstance(given, dict):
        if given.get("class_name") != "function":
            return defined(checked(Saved, given, f"the activation of {shown(owner.name)}"), level + 1)
        given = given.get("config")
    if given is None:
        return None
    if not isinstance(given, str):
        raise invalid(f"the activation of {shown(owner.name)} is neither a name, a function nor a layer")
    if known := ACTIVATIONS.get(given.replace("_", "")):
        return Definition(owner.name, given, *known)
    return Definition(owner.name, owner.operator, hides=f"It calls {shown(given)}. {_MAY_POOL}")


def _read_options(layer: Definition, saved: Saved, level: int) -> None:
    """Complete the definition of one of Keras's own layers or operations."""
    name, config = saved.class_name, saved.config
    entry = entry_of(name, layer.is_operation)
    if _RUNS_CODE.fullmatch(name):
        layer.hides = f"It calls a function or a module of its own. {_MAY_POOL}"
    elif not entry and "Pool" in name:
        layer.hides = "It is a kind of pooling that poolhouse does not model."
    elif not entry and layer.is_operation and name.lower() in ACTIVATIONS:
        layer.kind, layer.role = ACTIVATIONS[name.lower()]
    else:
        kind, layer.role, layer.nodes = entry or Entry()
        if issubclass(kind, Pooling):
            ignored = "name", "trainable", "dtype", "activity_regularizer"
            config = {key: value for key, value in config.items() if key not in ignored}
        layer.kind = checked(kind, config, f"the layer {shown(layer.name)}")
        if part := _foreign_part(config):
            layer.hides = f"It calls {part}. {_MAY_POOL}"
            layer.kind, layer.nodes = Kind() if isinstance(layer.kind, Identity | Input) else layer.kind, 1
        elif layer.role is Role.WEIGHS or name == "Activation":
            layer.activation = _activation(config.get("activation"), layer, level)
        layer.steps = layer.nodes + (layer.activation.steps if layer.activation else 0)


def _ordered(calls: dict[tuple[str, int], BodyCall], inputs: set[str], where: str) -> list[BodyCall]:
    """Return the calls in the file's order, but for those of shared layers, which wait for their operands."""
    listed, numbers = list(calls.values()), {key: at for at, key in enumerate(calls)}
    sorter = graphlib.TopologicalSorter[int]()
    for at, one in enumerate(listed):
        checkpoint()
        sources = [tensor.keras_history[:2] for tensor in one.call.tensors if tensor.keras_history[0] not in inputs]
        if missing := next((source for source in sources if source not in numbers), None):
            raise invalid(
                f"{shown(one.layer.name)} reads call {missing[1]} of {shown(missing[0])}, which {where} lacks"
            )
        sorter.add(at, *(numbers[source] for source in sources))
    try:
        sorter.prepare()
    except graphlib.CycleError:
        raise invalid(f"the layers of {where} form a cycle") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for at in sorter.get_ready():
            heapq.heappush(ready, at)
        sorter.done(at := heapq.heappop(ready))
        order.append(listed[at])
    return order


def _body(config: schema.Functional, where: str, level: int) -> Body:
    layers: dict[str, Definition] = {}
    calls: dict[tuple[str, int], BodyCall] = {}
    counts: dict[str, int] = {}
    for saved in config.layers:
        if any(node and isinstance(node, list) for node in saved.inbound_nodes):
            raise PoolError("model", KERAS_2)
        layer = defined(saved, level + 1)
        if layers.setdefault(layer.name, layer) is not layer:
            raise invalid(f"{where} has two layers named {shown(layer.name)}")
        counts[layer.name] = count = len(saved.inbound_nodes)
        for number, node in enumerate(saved.inbound_nodes):
            call = call_of(node, f"a call of {shown(layer.name)}")
            calls[layer.name, number] = BodyCall(layer, number, count, call)

    def ends(given: object, side: str) -> list[History]:
        found = [checked(Reference, {"keras_history": one}, f"the {side} of {where}") for one in leaves(given)]
        if not found or any(one.keras_history[0] not in layers for one in found):
            raise invalid(f"the {side} of {where} are not among its layers")
        return [one.keras_history for one in found]

    inputs = [layers[name] for name, _, _ in ends(config.input_layers, "inputs")]
    if not all(isinstance(one.kind, Input) for one in inputs):
        raise invalid(f"an input of {where} is no InputLayer")
    names = [one.name for one in inputs]
    outputs = []
    for name, number, index in ends(config.output_layers, "outputs"):
        # Only here, Keras numbers the calls of a functional model from 1. A subclass may be one without showing it.
        if layers[name].body or (layers[name].hides and number == counts[name]):
            number = max(number - 1, 0)
        if (name, number) not in calls and name not in names:
            raise invalid(f"an output of {where} is from call {number} of {shown(name)}, which it lacks")
        outputs.append((name, number, index))
    is_keyed = isinstance(config.input_layers, dict) and len(config.input_layers) == len(names)
    keys = sorted(config.input_layers) if is_keyed else names
    return Body(inputs, keys, _ordered(calls, set(names), where), outputs)


def defined(saved: Saved, level: int = 0) -> Definition:
    """Return a layer or a model with all that it holds. `level` is the number of models and wrappers around it."""
    if level > MOST_LEVELS:
        raise too_large(MOST_LEVELS, "levels of nested models")
    kind, config, is_own = saved.class_name, saved.config, is_keras(saved.module)
    stated = config if is_own else {"name": name} if isinstance(name := config.get("name"), str) else {}
    common = checked(schema.Common, stated, f"the layer {shown(saved.name or kind)}")
    layer = Definition(saved.name or common.name or kind, kind, built_shape=saved.built_shape)
    layer.is_operation = bool(is_own and _OPERATION_MODULES.match(str(saved.module)))
    layer.dtype = None if layer.is_operation else common.compute_type
    where = f"the model {shown(layer.name)}"
    if not is_own:
        layer.hides = f"It is a custom layer or a subclassed model, which runs code of its own. {_MAY_POOL}"
    if kind == "Functional" if is_own else config.keys() >= schema.Functional.model_fields.keys():
        layer.body = body = _body(checked(schema.Functional, config, where), where, level)
        layer.steps += len(body.inputs) + len(body.outputs)
        layer.steps += sum(one.layer.steps + len(one.call.tensors) for one in body.calls)
    elif is_own and kind in _CHAINS:
        layer.chain = [defined(one, level + 1) for one in checked(schema.Layers, config, where).layers]
    elif is_own and kind in _WRAPPERS:
        layer.chain = [defined(checked(schema.Wrapper, config, f"the layer {shown(layer.name)}").layer, level + 1)]
        layer.chain[0].dtype = layer.dtype  # a wrapper casts the input, and calls its layer without another cast
    elif is_own:
        _read_options(layer, saved, level)
    layer.steps += sum(one.steps + 1 for one in layer.chain or ())
    if layer.steps > MOST_STEPS:
        raise too_large(MOST_STEPS, "calls of layers and operands of them, once its nested models are expanded")
    return layer
