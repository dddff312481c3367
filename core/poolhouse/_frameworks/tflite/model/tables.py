"""New tables for a flatbuffer, which are put before its old bytes.

A flatbuffer's offsets are relative and point forward. So a new table can refer to any old one, and what is not
replaced stays byte for byte, whether or not the `tflite` package knows its fields.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import flatbuffers
import numpy as np
import tflite
from numpy.typing import ArrayLike

from ...._types import Array
from ...target import Inexpressible
from .file import Flatbuffer

_POINTER, _BYTE, _WORD, _LONG = "pointer", "B", "I", "Q"
_FIELDS = {
    "Model": {
        "version": _WORD,
        **dict.fromkeys(("operator_codes", "subgraphs", "description", "buffers", "metadata_buffer"), _POINTER),
        **dict.fromkeys(("metadata", "signature_defs", "external_buffer_groups", "external_buffers"), _POINTER),
    },
    "SubGraph": {**dict.fromkeys(("tensors", "inputs", "outputs", "operators", "name"), _POINTER), "debug": _WORD},
    "Tensor": {
        "shape": _POINTER, "type": _BYTE, "buffer": _WORD, "name": _POINTER, "quantization": _POINTER,
        "is_variable": _BYTE, "sparsity": _POINTER, "shape_signature": _POINTER, "has_rank": _BYTE,
        "variant_tensors": _POINTER, "external_buffer": _WORD,
    },
}  # fmt: skip
"""The fields of the tables that may be copied with changes, in the schema's order."""
_ENUMS = {"padding": tflite.Padding, "fused_activation_function": tflite.ActivationFunctionType}
_BUFFER_OFFSET_SLOT, _LARGE_OPTIONS_SLOT = 6, 22
_DATA_ALIGNMENT, _CACHE_LINE, _PAGE = 16, 64, 1 << 14
_ZIP_END, _ZIP_MEMBER = struct.Struct("<4s8xIIH"), struct.Struct("<4s24x3H8xI")


def _slot(table: Any, field: str) -> int:
    """Return where a field lies from the table's start, or 0 if it is absent."""
    return int(table._tab.Offset(4 + 2 * list(_FIELDS[type(table).__name__]).index(field)))


def old(table: Any) -> int:
    """Return the reference to an old table. A builder counts back from its end, so what follows it is negative."""
    return -int(table._tab.Pos)


def old_items(table: Any, field: str) -> list[int]:
    """Return the references to the old tables in a list."""
    if not (slot := _slot(table, field)):
        return []
    start, count = table._tab.Vector(slot), table._tab.VectorLen(slot)
    offsets = np.frombuffer(table._tab.Bytes, "<u4", count, start).tolist()
    return [-(start + 4 * at + offset) for at, offset in enumerate(offsets)]


class Tables:
    """It builds new tables. Each method returns a reference, which can be the value of a later table's field."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()

    def text(self, value: str) -> int:
        return int(self.builder.CreateString(value))

    def numbers(self, values: ArrayLike, dtype: str = "int32") -> int:
        return int(self.builder.CreateNumpyVector(np.asarray(values, dtype)))

    def items(self, references: list[int]) -> int:
        self.builder.StartVector(4, len(references), 4)
        for reference in reversed(references):
            self.builder.PrependUOffsetTRelative(reference)
        return int(self.builder.EndVector())

    def table(self, kind: str, **fields: Any) -> int:
        """Add a table. Its fields go by the schema's names."""
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name.title().replace('_', '')}")(self.builder, value)
        return int(self.builder.EndObject())

    def buffer(self, data: bytes) -> int:
        self.builder.Prep(_DATA_ALIGNMENT, len(data))
        return self.table("Buffer", data=self.builder.CreateByteVector(data))

    def options(self, kind: str, attributes: dict[str, Any]) -> int:
        fields = {name: self.numbers(one) if isinstance(one, list) else one for name, one in attributes.items()}
        fields |= {name: getattr(enum, attributes[name]) for name, enum in _ENUMS.items() if name in fields}
        return self.table(kind, **fields)

    def copy(self, table: Any, **pointers: int) -> int:
        """Add a copy of an old table in which some fields point elsewhere."""
        kind, reader = type(table).__name__, table._tab
        fields = _FIELDS[kind]
        vtable = reader.Pos - struct.unpack_from("<i", reader.Bytes, reader.Pos)[0]
        if any(map(reader.Offset, range(4 + 2 * len(fields), struct.unpack_from("<H", reader.Bytes, vtable)[0], 2))):
            raise Inexpressible(f"the file's {kind} has a field that is too new for poolhouse to copy")
        self.builder.StartObject(len(fields))
        for number, (name, code) in enumerate(fields.items()):
            slot = _slot(table, name)
            if name in pointers or (slot and code == _POINTER):
                self.builder.PrependUOffsetTRelative(pointers.get(name) or -reader.Indirect(reader.Pos + slot))
            elif slot:
                prepend = self.builder.PrependUint8 if code == _BYTE else self.builder.PrependUint32
                prepend(*struct.unpack_from(f"<{code}", reader.Bytes, reader.Pos + slot))
            else:
                continue
            self.builder.Slot(number)
        return int(self.builder.EndObject())

    def before(self, file: Flatbuffer, model: int) -> bytes:
        """Return the file with the new tables before it, and `model` as its root."""
        outside = dict.fromkeys(_outside_positions(file), _LONG)
        self.builder.minalign = _PAGE if outside else _CACHE_LINE  # the old bytes keep their alignment
        self.builder.Finish(model, b"TFL3")
        head, content, start = self.builder.Output(), file.content, 0
        parts: list[bytes | memoryview] = [head]
        for at, code in sorted((outside | dict.fromkeys(_zip_positions(content), _WORD)).items()):
            (position,) = struct.unpack_from(f"<{code}", content, at)
            parts += [content[start:at], struct.pack(f"<{code}", position + len(head))]
            start = at + struct.calcsize(f"<{code}")
        return b"".join([*parts, content[start:]])


def little_endian(values: Array) -> bytes:
    return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()


def _outside_positions(file: Flatbuffer) -> Iterator[int]:
    """Yield where a large model has the position of data that lies behind the flatbuffer."""

    def positions(tables: Iterable[Any], slot: int) -> Iterator[int]:
        places = (one._tab.Pos + offset for one in tables if (offset := one._tab.Offset(slot)))
        return (at for at in places if struct.unpack_from("<Q", file.content, at)[0] > 1)

    yield from positions(file.each(file.model, "Buffers"), _BUFFER_OFFSET_SLOT)
    for subgraph in file.each(file.model, "Subgraphs"):
        yield from positions(file.each(subgraph, "Operators"), _LARGE_OPTIONS_SLOT)


def _zip_positions(content: memoryview) -> list[int]:
    """Return where an appended zip of associated files has positions that count from the start of the whole file."""
    tail = max(len(content) - _ZIP_END.size - 0xFFFF, 0)
    end = tail + (found := bytes(content[tail:]).rfind(b"PK\x05\x06"))
    if found < 0 or end + _ZIP_END.size > len(content):
        return []
    _, size, at, comment = _ZIP_END.unpack_from(content, end)
    if at + size != end or end + _ZIP_END.size + comment != len(content):
        return []
    positions = [end + _ZIP_END.size - 6]
    while at + _ZIP_MEMBER.size <= end:
        signature, *lengths, _ = _ZIP_MEMBER.unpack_from(content, at)
        if signature != b"PK\x01\x02":
            return []
        positions.append(at + _ZIP_MEMBER.size - 4)
        at += _ZIP_MEMBER.size + sum(lengths)
    return positions


def external_files(model: Any) -> list[str]:
    """Return the names of the files in which a model keeps weights. The `tflite` package does not know this list."""
    groups = [flatbuffers.Table(model._tab.Bytes, -one) for one in old_items(model, "external_buffer_groups")]
    names = [str(one.String(one.Pos + slot), errors="replace") if (slot := one.Offset(4)) else "" for one in groups]
    return list(dict.fromkeys(filter(None, names)))
