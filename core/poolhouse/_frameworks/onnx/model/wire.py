"""A model without its weights. Protobuf would copy them, and lets two bytes become an object of hundreds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError, Message

from ...._checkpoint import checkpoint
from ...findings import damaged
from ...memory import LONGEST_NAME, Ledger, too_large

MOST_FIELDS = 1_000_000
MOST_BYTES = 1 << 25
"""This limits all that is kept of a file."""
DEEPEST = 64
"""Messages may lie this many levels within one another. A subgraph takes three."""
LABEL = "poolhouse fix: "
"""A node's doc_string is kept only if it starts with this."""
_LARGEST_CONSTANT = 512  # bytes: enough for any scale, axes or shape
_MESSAGE_BYTES, FIELD_BYTES = 256, 64
"""What protobuf needs for an empty message, and for another field, with the list that holds it."""
_COPIES, _PACKED_COPIES = 4, 36
"""Each byte is copied on its way into the parser. In a packed list it may become 8, in an array that grows."""
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_UNUSED = {"doc_string", "metadata_props", "training_info", "external_data", "quantization_annotation"}
_EXTERNAL = "external "
"""A skeleton's tensor has this in its doc_string, and then its own place in the file, if it names external data."""
_WEIGHTS = {"raw_data", *(f"{kind}_data" for kind in ("float", "double", "int32", "int64", "uint64", "string"))}


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 127 for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


def header(number: int, size: int) -> bytes:
    """Return what comes before a message of this size, when it is the field `number` of another."""
    return _encoded(number << 3 | _DELIMITED) + _encoded(size)


def _elsewhere(place: str) -> bytes:
    return bytes(onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL, doc_string=place).SerializeToString())


def raw_data(content: memoryview, tensor: onnx.TensorProto) -> memoryview | None:
    """Return the bytes of a skeleton's large tensor where they lie in the file, or None if they are not there."""
    is_there = tensor.doc_string and not tensor.doc_string.startswith(_EXTERNAL)
    return content[slice(*map(int, tensor.doc_string.split()))] if is_there else None


class Field(NamedTuple):
    """A message, a string or a packed list within another message."""

    number: int
    value: memoryview
    start: int
    """Where the field starts in the outer message, with its header. `stop` is where it ends."""
    stop: int


class _Stripper:
    def __init__(self, content: memoryview, ledger: Ledger, files: dict[str, None] | None = None) -> None:
        self._content, self._ledger, self._fields, self._bytes = content, ledger, 0, 0
        self._files = files

    def _varint(self, at: int, end: int) -> tuple[int, int]:
        """Return the number that starts at `at`, and where it ends."""
        value = shift = 0
        while at < end and shift < 70:
            byte = self._content[at]
            value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
            if byte < 128:
                return value, at
        raise damaged("onnx", "a number in it has no end, so it may be truncated")

    def _field(self, at: int, end: int) -> tuple[int, int, int]:
        """Return the tag of the field that starts at `at`, and where its value starts and stops."""
        self._fields += 1
        if not self._fields % 1024:
            checkpoint()
            if self._fields > MOST_FIELDS:
                raise too_large(MOST_FIELDS, "protobuf fields")
        tag, start = self._varint(at, end)
        if tag & 7 == _DELIMITED:
            size, start = self._varint(start, end)
        elif tag & 7 == _VARINT:
            size = self._varint(start, end)[1] - start
        else:
            size = _FIXED_SIZES.get(tag & 7, -1)
        if size < 0 or tag < 8:
            raise damaged("onnx", f"byte {at} starts no protobuf field")
        if start + size > end:
            raise damaged("onnx", f"the field at byte {at} is cut short, so it may be truncated")
        return tag, start, start + size

    def delimited(self, at: int, end: int) -> Iterator[Field]:
        while at < end:
            tag, start, stop = self._field(at, end)
            if tag & 7 == _DELIMITED:
                yield Field(tag >> 3, self._content[start:stop], at, stop)
            at = stop

    def _note_file(self, start: int, stop: int) -> None:
        """Take note of the file that an entry of a tensor's external_data names, if it names one."""
        if self._files is not None:
            entry = {one.number: one.value for one in self.delimited(start, stop)}
            if bytes(entry.get(1, b"")[:16]) == b"location":
                path = str(entry.get(2, b"")[:LONGEST_NAME], "utf-8", "replace")
                if path not in self._files:
                    self._files[self._ledger.entry(path)] = None

    def _is_label(self, field: Any, start: int, stop: int) -> bool:
        is_of_a_node = field.full_name == "onnx.NodeProto.doc_string"
        return is_of_a_node and self._content[start : min(start + len(LABEL), stop)] == LABEL.encode()

    def _kept(self, field: Any, tag: int, start: int, stop: int) -> memoryview:
        self._bytes += stop - start
        if self._bytes > MOST_BYTES:
            raise too_large(MOST_BYTES, "bytes apart from its weights")
        is_packed = tag & 7 == _DELIMITED and field.type not in (field.TYPE_STRING, field.TYPE_BYTES)
        self._ledger.spend(FIELD_BYTES + (_PACKED_COPIES if is_packed else _COPIES) * (stop - start))
        return self._content[start:stop]

    def message(self, descriptor: Any, at: int, end: int, depth: int) -> bytearray:
        if depth > DEEPEST:
            raise too_large(DEEPEST, "levels of nested messages")
        self._ledger.spend(_MESSAGE_BYTES)
        fields, kept, weights, weight = descriptor.fields_by_number, bytearray(), bytearray(), 0
        place, begin, is_external = "", at, False
        while at < end:
            tag, start, stop = self._field(at, end)
            field = fields.get(tag >> 3) if tag < 1 << 32 else None
            if field is not None and field.name == "external_data" and tag & 7 == _DELIMITED:
                self._note_file(start, stop)
                is_external = True
            elif field is None or (field.name in _UNUSED and not self._is_label(field, start, stop)):
                pass
            elif field.name in _WEIGHTS:
                weight += stop - at
                place = f"{start} {stop}" if field.name == "raw_data" else place
                if weight <= _LARGEST_CONSTANT:
                    weights += self._kept(field, tag, at, stop)
            elif field.message_type and tag & 7 == _DELIMITED:
                inner = self.message(field.message_type, start, stop, depth + 1)
                kept += header(tag >> 3, len(inner)) + inner
                if len(inner) > LONGEST_NAME:  # each level of nesting copies it again
                    checkpoint()
            elif field.type == field.TYPE_STRING and stop - start > LONGEST_NAME:
                raise too_large(LONGEST_NAME, "bytes in one name")
            elif field.type != field.TYPE_BYTES or stop - start <= LONGEST_NAME:  # or else it is a node's payload
                kept += self._kept(field, tag, at, stop)
                if field.type == field.TYPE_STRING:
                    str(self._content[start:stop], "utf-8")  # protobuf would hand out such a name as bytes
            at = stop
        if is_external and not weight:
            self._ledger.spend(2 * FIELD_BYTES)
            kept += onnx.TensorProto(doc_string=f"{_EXTERNAL}{begin} {end}").SerializeToString()
        if weight <= _LARGEST_CONSTANT:
            return kept + weights
        self._ledger.spend(2 * FIELD_BYTES)
        return kept + _elsewhere(place)


def fields_in(message: memoryview) -> Iterator[Field]:
    """Yield the fields of a message that are not single numbers, without parsing them."""
    return _Stripper(message, Ledger()).delimited(0, len(message))


def external_entries(content: memoryview, tensor: onnx.TensorProto) -> dict[str, str]:
    """Return what the file says of where the external data of a skeleton's tensor is."""
    if not tensor.doc_string.startswith(_EXTERNAL):
        return {}
    fields = fields_in(content[slice(*map(int, tensor.doc_string.split()[1:]))])
    short = (one for one in fields if one.number == tensor.EXTERNAL_DATA_FIELD_NUMBER and len(one.value) < LONGEST_NAME)
    entries = (onnx.StringStringEntryProto.FromString(bytes(one.value)) for one in short)
    return {
        one.key: one.value
        for one in entries
        if one.key in ("location", "offset", "length") and isinstance(one.value, str)
    }


def footprint(message: Message) -> int:
    """Return the memory that a copy of this part of a skeleton takes."""
    content, ledger = memoryview(message.SerializeToString()), Ledger()
    _Stripper(content, ledger).message(message.DESCRIPTOR, 0, len(content), 0)
    return ledger.spent


def skeleton(content: memoryview, ledger: Ledger, files: dict[str, None] | None = None) -> onnx.ModelProto:
    """Return the model without its weights.

    Large tensors keep their type and shape, and are marked as external. Only `raw_data` finds their data.
    `files` gets a key for each file that holds external data.
    """
    model = onnx.ModelProto()
    try:
        model.ParseFromString(bytes(_Stripper(content, ledger, files).message(model.DESCRIPTOR, 0, len(content), 0)))
    except (DecodeError, UnicodeDecodeError):
        raise damaged("onnx", "a name or a list in it cannot be decoded") from None
    if model.ir_version < 1 or not model.graph.output:
        raise damaged("onnx", "it has no graph with an output")
    if not model.opset_import:
        if model.ir_version >= 3:
            raise damaged("onnx", "it names no opset, so it may be truncated")
        model.opset_import.add(version=1)
    return model
