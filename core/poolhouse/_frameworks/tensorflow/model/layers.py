"""The pooling of a .keras file, as Keras runs it on TensorFlow."""

import functools

from pydantic import TypeAdapter

from ...._checkpoint import checkpoint
from ...._errors import PoolError, shown
from ...archive import Archive
from ...findings import Findings, FoundLayer, Handle, Unmodelled
from ...flow import FlowNode, spelled_out
from ...operators import params_of
from ...reductions import check_pooling, make_global
from . import CONFIG, METADATA, SAVED_MODEL, kinds
from .backends import backend_notes
from .catalogue import POOLING
from .definitions import KERAS_2, defined
from .expansion import expanded, mask_of
from .graph import KerasGraph, Use
from .schema import Metadata, Saved, invalid

_METADATA, _MODEL = TypeAdapter(Metadata), TypeAdapter(Saved)
_REDUCTIONS = {"Mean": "avg", "Average": "avg", "Max": "max", "Amax": "max", "Min": "min", "Amin": "min", "Sum": "sum"}
_NO_GRAPH = (
    "model is the subclassed Keras model {}, whose graph is in its code and is not saved. Make a functional model of"
    " it: `x = keras.Input(shape); keras.Model(x, model.call(x)).save('model.keras')`."
)
_IS_SAVED_MODEL = (
    "model is the graph of a TensorFlow SavedModel, which is not read. Save the Keras model that it was made from with"
    " `model.save('model.keras')`, or convert it to a .tflite file."
)


def _read_pooling(graph: KerasGraph, node: FlowNode, layer: FoundLayer, kind: kinds.Pooling) -> None:
    parts = POOLING.fullmatch(node.operator)
    assert parts  # that is how the node got its kind
    rank = int(parts["rank"] or layer.rank - 2)
    if rank not in (1, 2, 3):
        raise Unmodelled(f"Its input has {layer.rank} axes, and pool takes 3 to 5.")
    if kind.model_extra:
        raise Unmodelled(f"It has the option {shown(next(iter(kind.model_extra)))}, which poolhouse does not know.")
    if parts[0] == "GlobalAveragePooling1D" and (mask := mask_of(graph, node)):
        raise Unmodelled(f"It may get a mask from {mask}, and then it averages only the steps that are not masked.")
    layer.shape = layer.shape or [None] * (rank + 2)
    operator = f"keras.layers.{parts['scope'] or ''}{parts['op']}Pooling{rank}D"
    layer.params = params_of("tensorflow", operator, kind.model_dump(by_alias=True, exclude_unset=True))
    layer.keeps_axes = not isinstance(kind, kinds.GlobalPooling) or bool(kind.keepdims)
    if isinstance(kind, kinds.SlidingPooling):
        layer.params["padding"] = kind.mode.upper()
        layer.params.setdefault("strides", kind.pool_size)


def _read_reduction(node: FlowNode, layer: FoundLayer, kind: kinds.Reduction) -> None:
    op, axes = _REDUCTIONS.get(node.operator), kind.axes(len(layer.shape or ()))
    check_pooling(layer.handle, lambda: axes, is_usual=op in ("avg", "max") or node.operator in ("Nanmean", "Nanmax"))
    if not op:
        raise Unmodelled("It is a reduction that poolhouse does not model.")
    if len(node.operands) > 1 or node.raw.call.has_constants or kind.initial is not None:
        raise Unmodelled("It has weights or an initial value, which pool does not take.")
    layer.params = {"op": op, "dialect": "tensorflow"}
    make_global(layer, axes)
    layer.keeps_axes = bool(kind.keepdims)


def _layer(graph: KerasGraph, node: FlowNode, reason: str, version: tuple[int, ...]) -> FoundLayer:
    if reason:
        raise Unmodelled(reason)
    use: Use = node.raw
    if not node.operands:
        raise Unmodelled("It is not called on a tensor of the model.")
    layer, kind = FoundLayer(Handle(graph, node.operands[0], node.results[0])), use.layer.kind
    if isinstance(kind, kinds.Pooling):
        _read_pooling(graph, node, layer, kind)
    elif isinstance(kind, kinds.Reduction):
        _read_reduction(node, layer, kind)
    layer.note_padding("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D", "Pad")
    if "int" in str(layer.dtype) and layer.params["op"] not in ("max", "min"):
        raise Unmodelled("It adds plain integers, which Keras converts to another type or refuses.")
    layer.notes += backend_notes(layer, kind, version)
    return layer


def find(content: memoryview, findings: Findings) -> None:
    """Report every call of a layer that may pool, in the model and in those that it holds."""
    if SAVED_MODEL.match(content):
        raise PoolError("model", _IS_SAVED_MODEL)
    archive, ledger = Archive(content), findings.ledger
    metadata = archive.parsed(METADATA, _METADATA, ledger, "keras") if METADATA in archive.names else Metadata()
    version = metadata.version
    if version < (3,):
        raise PoolError("model", KERAS_2)
    model = defined(archive.parsed(CONFIG, _MODEL, ledger, "keras"))
    if model.body is None and model.chain is None:
        kind = shown(model.operator)
        raise PoolError("model", _NO_GRAPH.format(kind)) if model.hides else invalid(f"it holds a {kind}, not a model")
    graph = expanded(model, ledger)
    sums = spelled_out(graph, graph.nodes, ledger)
    for node in graph.nodes:
        checkpoint()
        use: Use = node.raw
        parts = sums.get(node.results[0]) if node.results else None
        reason = use.layer.hides or (parts.reason if parts else "")
        if reason or isinstance(use.layer.kind, kinds.POOLS):
            findings.add(use.name, node.operator, use.place, functools.partial(_layer, graph, node, reason, version))
