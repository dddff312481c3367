"""What a reader reports: layers that `pool` accepts, and operators that it cannot model."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._checkpoint import checkpoint
from .._errors import PoolError
from .._layer.layer import checked, resolve
from .._types import FRAMEWORK_TYPES
from .memory import Ledger
from .source import too_large

MOST_OPERATORS = 10_000
"""Of those that are looked into, whether they are layers, are skipped or turn out not to pool."""
MOST_TEXT = 1 << 24
"""The characters of all reported names and notes. A file can use one long name many times."""
OWN_ORDER = "onnxruntime adds its floats in an order of its own, so a near half can be one step off."
"""The note by which an audit knows that a layer's `params` may not give its runtime's answer."""
RENUMBERED = "The nodes that number its indices within each plane, as PyTorch does, are part of it."
"""The note by which an audit knows that onnxruntime gives a layer's indices as the file stands."""
_ENTRY_BYTES = 2048
"""The dictionaries and lists that describe one operator."""
_ANY_SIZE = 1 << 20
"""Stands for an unknown spatial size while the parameters are checked."""
COMPILED = "It holds a graph that was compiled for an accelerator, so any pooling in it cannot be read."


class Unmodelled(Exception):
    """Why an operator is skipped: a sentence."""


class NoPooling(Exception):
    """The operator is no layer, and is not reported."""


class Tensor(NamedTuple):
    name: str
    shape: list[int | None] | None
    dtype: str | None


@dataclass
class Pooling:
    input: Tensor
    output_name: str
    params: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    keeps_axes: bool = True
    operator: str | None = None
    """The framework's name for a layer that the file has as several operators."""


def unmodelled(reason: str) -> Pooling:
    raise Unmodelled(reason)


def rank_of(tensor: Tensor) -> int:
    if tensor.shape is None:
        raise Unmodelled("The rank of its input is unknown.")
    return len(tensor.shape)


def _output(pooling: Pooling) -> Tensor:
    """Worked out, as runtimes do: the shape that a file declares may be stale."""
    shape, dtype, letters = pooling.input.shape, pooling.input.dtype, pooling.params.get("data_format")
    if dtype is None or dtype not in FRAMEWORK_TYPES:
        raise Unmodelled(f"The type of its input is {f'{dtype}, which no runtime pools' if dtype else 'unknown'}.")
    if shape is None or letters is None or len(letters) != len(shape):
        raise Unmodelled(f"Its input has {rank_of(pooling.input)} axes, which do not suit its window.")
    sizes = [
        (1 if at in "NC" else _ANY_SIZE) if size is None else size for at, size in zip(letters, shape, strict=True)
    ]
    layer = resolve(checked(pooling.params), sizes, dtype)
    is_global = "output_size" in pooling.params
    result = [
        None if size is None and (at in "NC" or not is_global) else outputs
        for at, size, outputs in zip(letters, shape, layer.output_shape, strict=True)
        if pooling.keeps_axes or at in "NC"
    ]
    return Tensor(pooling.output_name, result, layer.tensor_types["output"])


class Findings:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.layers: list[dict[str, Any]] = []
        self.skipped: list[dict[str, Any]] = []
        self._text = self._operators = 0

    def add(self, name: str, operator: str, place: Sequence[str], describe: Callable[[], Pooling]) -> None:
        """One operator. `place` has the sentences that say where it is, unless that is the main graph."""
        checkpoint()
        self._operators += 1
        if self._operators > MOST_OPERATORS:
            raise too_large(MOST_OPERATORS, "pooling and reducing operators")
        entry: dict[str, Any] = {"name": name, "operator": operator}
        try:
            pooling = describe()
            output = _output(pooling)
        except NoPooling:
            return
        except (Unmodelled, PoolError) as error:
            if isinstance(error, PoolError) and error.parameter == "model":
                raise
            reason = str(error) if isinstance(error, Unmodelled) else f"pool refuses it: {error}"
            entry["reason"] = " ".join([reason, *place])
            self.skipped.append(entry)
        else:
            dropped = [] if pooling.keeps_axes else ["It drops the pooled axes, which pool keeps with one cell each."]
            entry |= {"input": pooling.input._asdict(), "output": output._asdict(), "params": pooling.params}
            entry["operator"] = pooling.operator or operator
            entry["notes"] = [*place, *pooling.notes, *dropped]
            self.layers.append(entry)
        text = str(entry)
        self.ledger.spend(_ENTRY_BYTES + sys.getsizeof(text))
        self._text += len(text)
        if self._text > MOST_TEXT:
            raise too_large(MOST_TEXT, "characters in the description of its pooling layers")
