"""A flatbuffer's tables, with the checks that its generated readers lack."""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import tflite
from flatbuffers.number_types import Int32Flags

from ...._checkpoint import checkpoint
from ...._errors import PoolError
from ...findings import damaged
from ...memory import LONGEST_NAME, Ledger, too_large

MOST_TABLES = 500_000
"""This limits operators, buffers and the like. Each use of a table counts, as a file can point to one many times."""
_BUILTIN_CODE_SLOT = 10
_NAME_SLOTS = {"Tensor": 10, "SubGraph": 12, "OperatorCode": 6, "StableHLOCompositeOptions": 4, "Metadata": 4}


def _names_of(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if name.isupper()}


_OPERATORS, TYPE_NAMES = _names_of(tflite.BuiltinOperator), _names_of(tflite.TensorType)


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn the errors with which flatbuffers meets a bad offset into a refusal. It also serves as a decorator."""
    try:
        yield
    except PoolError:
        raise
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        raise damaged("tflite", "it points outside itself, so it may be truncated") from None


def name_of(table: Any) -> str:
    """Return a table's name. Its length is checked first, since the generated reader would copy one of any length."""
    if not (offset := table._tab.Offset(_NAME_SLOTS[type(table).__name__])):
        return ""
    if table._tab.VectorLen(offset) > LONGEST_NAME:
        raise too_large(LONGEST_NAME, "bytes in one name")
    return str(table._tab.String(table._tab.Pos + offset), errors="replace")


def item(table: Any, vector: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{vector}Length")():
        raise damaged("tflite", f"it refers to item {index} of a shorter list of {vector.lower()}")
    return getattr(table, vector)(index)


class Flatbuffer:
    def __init__(self, content: memoryview, ledger: Ledger) -> None:
        self.content, self.ledger, self._tables = content, ledger, 0
        self.model = tflite.Model.GetRootAs(content, 0)
        if self.model.Version() != 3 or not self.model.SubgraphsLength():
            raise damaged("tflite", "it has no graph of schema version 3")
        self.operators = [self._operator(code) for code in self.each(self.model, "OperatorCodes")]
        for buffer in self.each(self.model, "Buffers"):  # the weights may be all that a truncated file lacks
            self.data(buffer)

    def each(self, table: Any, vector: str) -> Iterator[Any]:
        count = getattr(table, f"{vector}Length")()
        if 4 * count > len(self.content):
            raise damaged("tflite", f"its list of {vector.lower()} is longer than the file")
        self._tables += count
        if self._tables > MOST_TABLES:
            raise too_large(MOST_TABLES, "operators, buffers and subgraphs")
        for index in range(count):
            checkpoint()
            yield getattr(table, vector)(index)

    def _operator(self, code: Any) -> tuple[str, bool]:
        # The package's BuiltinCode() reads only the old field for small numbers; LiteRT takes the larger of the two.
        number = max(code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags), code.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return self.ledger.entry(name_of(code)[:200]), True
        return self.ledger.entry(_OPERATORS.get(number, "")), False

    def operator(self, raw: Any) -> tuple[str, bool]:
        """Return the name of a node's operator, and whether that is a custom one."""
        index: int = raw.OpcodeIndex()
        if index >= len(self.operators):
            raise damaged("tflite", f"it refers to operator {index} of {len(self.operators)}")
        return self.operators[index]

    def data(self, buffer: Any) -> memoryview:
        if buffer.Offset() <= 1:
            return memoryview(buffer.DataAsNumpy() if buffer.DataLength() else b"")
        end = buffer.Offset() + buffer.Size()  # large models keep their weights behind the flatbuffer
        if end > len(self.content):
            raise damaged("tflite", "its weights end past the end of the file")
        return self.content[buffer.Offset() : end]

    def data_of(self, table: Any) -> memoryview:
        """Return the bytes of an entry of the metadata, or of a tensor, which has none unless it is a constant."""
        return self.data(item(self.model, "Buffers", table.Buffer()))
