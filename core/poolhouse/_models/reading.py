"""A model file's layers, checked against `pool`. Nothing in the file is executed, and no weights are loaded."""

import importlib
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from .._checkpoint import checkpoint
from .._errors import PoolError
from .._frameworks.findings import FoundLayer, Handle, NoPooling, Unmodelled
from .._frameworks.framework import ModelFormat
from .._frameworks.graph import TargetGraph
from .._frameworks.memory import Ledger, Meter, too_large
from .._frameworks.scattering import FoundUnpool
from .._layer.geometry import spatial, windowing
from .._layer.layer import checked, resolve
from .._types import FRAMEWORK_TYPES
from .answers import LayerDescription, ModelTensor, SkippedLayer
from .labels import labelled_layer
from .source import GivenModel, content_of, folder_of, format_of
from .unpools.tracing import Max, traced
from .unpools.tying import Unpool, only_unpools_read

MOST_OPERATORS = 10_000
"""This limits the nodes that a reader looks into, whether they are layers, are skipped or turn out not to pool."""
MOST_TEXT = 1 << 24
"""This limits the characters of all reported names and notes, as a file can use one long name many times."""
_ENTRY_BYTES = 2048
"""The objects that describe one layer take about this much memory, apart from their text."""
_UNPOOL_BYTES = 1 << 15
_ANY_SIZE = 1 << 20
"""This stands for an unknown spatial size while the parameters are checked."""
_DROPS_AXES = "It drops the pooled axes, which pool keeps with one cell each."


class ModelLayer(NamedTuple):
    """A layer that `pool` accepts: as its reader found it, and as an answer describes it."""

    found: FoundLayer
    description: LayerDescription


class ModelUnpool(NamedTuple):
    unpool: Unpool
    description: LayerDescription


def _tensors(layer: FoundLayer) -> tuple[ModelTensor, ModelTensor]:
    """Return a layer's input and output. The output is worked out, as runtimes do, since the file's may be stale."""
    shape, dtype, letters = layer.shape, layer.dtype, layer.params.get("data_format")
    if dtype is None or dtype not in FRAMEWORK_TYPES:
        raise Unmodelled(f"The type of its input is {f'{dtype}, which no runtime pools' if dtype else 'unknown'}.")
    if shape is None or letters is None or len(letters) != len(shape):
        raise Unmodelled(f"Its input has {layer.rank} axes, which do not suit its window.")
    sizes = [
        (1 if at in "NC" else _ANY_SIZE) if size is None else size for at, size in zip(letters, shape, strict=True)
    ]
    params = checked(layer.params)
    resolved = resolve(params, sizes, dtype)
    sizes_by_letter = dict(zip(letters, shape, strict=True))
    fixed = dict(zip(spatial(letters), windowing(params, params.runtime.dialect, len(shape)).output_size, strict=False))
    result = [
        None if sizes_by_letter[at] is None and not fixed.get(at) else outputs
        for at, outputs in zip(resolved.windows.output_format, resolved.output_shape, strict=True)
        if layer.keeps_axes or at in "NC"
    ]
    first, last = (layer.handle.graph.tensor(one).name for one in (layer.handle.input, layer.handle.output))
    output = ModelTensor(name=last, shape=result, dtype=resolved.tensor_types["output"])
    return ModelTensor(name=first, shape=shape, dtype=dtype), output


class Model:
    """The pooling of one file, in the graph's order. It is the `Findings` to which the file's reader reports."""

    def __init__(
        self,
        content: memoryview,
        kind: ModelFormat,
        ledger: Ledger,
        windows_suffice: bool = False,
        folder: str | None = None,
    ) -> None:
        self.content, self.format, self.ledger, self._windows_suffice = content, kind, ledger, windows_suffice
        self.folder = folder
        self.layers: list[ModelLayer] = []
        self.unpools: list[ModelUnpool] = []
        self.skipped: list[SkippedLayer] = []
        self._givers: dict[tuple[int, Hashable], int] = {}
        """The number of each layer that gives indices, by its graph's number and that tensor."""
        self._takers: dict[int, list[Unpool]] = {}
        """The unpools of a layer, by its number."""
        self._text = self._operators = 0

    def check(self, layer: FoundLayer) -> None:
        checked(layer.params)

    def written(self, label: str, handle: Handle) -> tuple[FoundLayer, TargetGraph]:
        return labelled_layer(label, handle, self.format)

    def is_unpooled(self, number: int) -> bool:
        """Return whether an unpool takes the indices of a layer."""
        return number in self._takers

    def hides_indices(self, number: int) -> bool:
        """Return whether a layer has indices that nothing but `unpools` reads."""
        layer = self.layers[number].found
        return layer.handle.indices is not None and only_unpools_read(layer, self._takers.get(number, []))

    def _add_unpool(self, name: str, operator: str, place: Sequence[str], found: FoundUnpool) -> None:
        def max_of(tensor: Hashable) -> Max | None:
            number = self._givers.get((found.handle.graph.number, tensor))
            return None if number is None else Max.of(number, self.layers[number].found, found.integers)

        indices = traced(found, max_of)
        pool, described = self.layers[indices.max.number]
        unpool = Unpool(found, indices, pool, described["name"], len(self.layers))
        description = unpool.described(name, operator, [*place])
        self.unpools.append(ModelUnpool(unpool, description))
        self._takers.setdefault(indices.max.number, []).append(unpool)
        self.ledger.spend(_UNPOOL_BYTES)
        self._count(str(description))

    def add(self, name: str, operator: str, place: Sequence[str], read: Callable[[], FoundLayer | FoundUnpool]) -> None:
        checkpoint()
        self._operators += 1
        if self._operators > MOST_OPERATORS:
            raise too_large(MOST_OPERATORS, "pooling and reducing operators")
        try:
            layer = read()
            if isinstance(layer, FoundUnpool):
                self._add_unpool(name, operator, place, layer)
                return
            if layer.rounds_between and not self._windows_suffice:
                raise Unmodelled(layer.rounds_between)
            source, result = _tensors(layer)
        except NoPooling:
            return
        except (Unmodelled, PoolError) as error:
            if isinstance(error, PoolError) and error.parameter == "model":
                raise
            reason = str(error) if isinstance(error, Unmodelled) else f"pool refuses it: {error}"
            self.skipped.append({"name": name, "operator": operator, "reason": " ".join([reason, *place])})
            self._count(str(self.skipped[-1]))
        else:
            notes = [*place, *layer.notes, *([] if layer.keeps_axes else [_DROPS_AXES])]
            notes += [layer.rounds_between] if layer.rounds_between else []
            description = LayerDescription(
                name=name,
                operator=layer.operator or operator,
                input=source,
                output=result,
                params=layer.params,
                notes=notes,
            )
            if layer.handle.indices is not None:
                self._givers[layer.handle.graph.number, layer.handle.indices] = len(self.layers)
            self.layers.append(ModelLayer(layer, description))
            self._count(str(description))

    def _count(self, text: str) -> None:
        self.ledger.spend(_ENTRY_BYTES + sys.getsizeof(text))
        self._text += len(text)
        if self._text > MOST_TEXT:
            raise too_large(MOST_TEXT, "characters in the description of its pooling layers")


def read(
    given: GivenModel, meter: Meter | None = None, *, windows_suffice: bool = False, folder: str | None = None
) -> Model:
    """Return the pooling of a model. Unless `windows_suffice`, a layer whose rounding is unknown is skipped.

    `folder` is where the external data is, for bytes that were made from a model that was given by its path.
    """
    content = content_of(given)
    model = Model(content, format_of(content), Ledger(meter), windows_suffice, folder or folder_of(given))
    try:
        reader = importlib.import_module(model.format.reader)
    except ModuleNotFoundError:
        needs = "which needs an extra: run `pip install '.[models]'` in a clone"
        raise PoolError("model", f"model is a .{model.format.suffix} file, {needs}.") from None
    reader.find(content, model)
    return model
