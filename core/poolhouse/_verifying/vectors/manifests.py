"""A folder of test vectors, and the manifest that describes it. Every release must open every earlier version."""

import hashlib
import io
import json
import zipfile
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ..._errors import PoolError, shown
from ..._explaining.answers import ResolvedParams
from ..._explaining.pieces import pieces
from ..._files.c_arrays import as_header
from ..._files.dumps import read_dump
from ..._files.hexadecimal import as_hex
from ..._files.reports import as_json
from ..._types import Array, TypeName, type_name
from ..answers import VectorsAnswer

MANIFEST = "manifest.json"
VECTOR_FORMATS = {"npy": ".npy", "bin": ".bin", "hex": ".hex", "c": ".h"}
"""These are the suffixes of the formats, in the order in which they are preferred for reading."""
_KIND = "poolhouse vectors"
_FORWARD, _BACKWARD = 1, 2
"""These are the versions. A release that knows only the first would take gradients for pooled values."""
_BYTES_AT_ONCE = 1 << 20
_PLAIN_NAME = r"^\w[\w.-]*$"
_Path = Path | zipfile.Path
"""A path on the disk or in an archive."""


class Origin(TypedDict):
    """A manifest records this much of the request, so that the same vectors can be made again."""

    params: dict[str, Any]
    """These are the layer's parameters as they were given."""
    resolved: ResolvedParams
    """These are its parameters with no default left open."""
    count: int | None
    seed: int


class _StoredFile(BaseModel):
    name: str = Field(pattern=_PLAIN_NAME)
    format: Literal["npy", "bin", "hex", "c"]
    sha256: str


class _StoredTensor(BaseModel):
    shape: list[int] = Field(min_length=2)
    dtype: TypeName
    files: list[_StoredFile] = Field(min_length=1)


class _Subfolder(BaseModel):
    folder: str = Field(pattern=_PLAIN_NAME)


class _Manifest(BaseModel):
    """The fields that are read back. A layer's manifest has `params` and `tensors`, and a model's has `layers`."""

    version: int
    params: dict[str, Any] = {}
    tensors: dict[str, _StoredTensor] = {}
    layers: list[_Subfolder] = []


def _encoded(array: Array, form: str, c_name: str) -> Iterable[bytes]:
    if form == "c":
        return as_header(array, c_name)
    if form == "npy":
        np.save(file := io.BytesIO(), array)
        return [file.getvalue()]
    return [as_hex(array) if form == "hex" else array.tobytes()]


def _saved(path: _Path, contents: Iterable[bytes]) -> str:
    """Write a file, and return its SHA-256."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for data in contents:
            for piece in pieces(len(data), _BYTES_AT_ONCE):
                digest.update(data[piece])
                file.write(data[piece])
    return digest.hexdigest()


def write_manifest(folder: _Path, fields: dict[str, Any]) -> None:
    _saved(folder / MANIFEST, [as_json({"format": _KIND, "version": _FORWARD} | fields, indent=2) + b"\n"])


def write_vectors(folder: _Path, answer: VectorsAnswer, origin: Origin, forms: Container[str], prefix: str) -> None:
    """Write the vectors in these formats, with their manifest. The names of C arrays start with `prefix`."""
    tensors, is_backward = {}, "output_gradients" in answer
    like_the_input = ("inputs", "outputs") if is_backward else ("inputs",)
    for name in ("inputs", "output_gradients", "outputs", "indices"):
        if isinstance(array := answer.get(name), np.ndarray):
            files = []
            for form in (form for form in VECTOR_FORMATS if form in forms):
                file = name + VECTOR_FORMATS[form]
                digest = _saved(folder / file, _encoded(array, form, f"{prefix}_{name}"))
                files.append({"name": file, "format": form, "sha256": digest})
            layout = origin["resolved"]["data_format" if name in like_the_input else "output_format"]
            tensors[name] = {"shape": array.shape, "dtype": type_name(array.dtype), "layout": layout, "files": files}
    stored = {"cases": len(answer["inputs"]), "order": "row-major", "byte_order": "little", "tensors": tensors}
    coverage = {"catches": answer["catches"], "misses": answer["misses"], "notes": answer["notes"]}
    kind = {"version": _BACKWARD, "operation": "gradient"} if is_backward else {}
    write_manifest(folder, {**kind, **origin, **stored, **coverage})


def zipped_vectors(answer: VectorsAnswer, origin: Origin) -> memoryview:
    """Return a zip of a folder named `vectors`, with every format."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_vectors(zipfile.Path(archive, "vectors/"), answer, origin, VECTOR_FORMATS, "poolhouse")
    return file.getbuffer()


def _manifest(folder: Path) -> _Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise PoolError("DIR", f"{folder} has no {MANIFEST}, so it is not a folder of `poolhouse vectors`.")
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("format") != _KIND:
        raise PoolError("DIR", f"{path} is not a manifest of `poolhouse vectors`.")
    if found.get("version") not in (_FORWARD, _BACKWARD):
        detail = f"{path} is of format version {shown(found.get('version'))}"
        raise PoolError("DIR", f"{detail}, and this release reads {_FORWARD} and {_BACKWARD}: upgrade poolhouse.")
    try:
        return _Manifest.model_validate(found)
    except ValidationError as error:
        raise PoolError("DIR", f"{path} is damaged, at {'.'.join(map(str, error.errors()[0]['loc']))}.") from None


def _check_unchanged(folder: Path, file: _StoredFile) -> None:
    with (folder / file.name).open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:
            raise PoolError("DIR", f"{folder / file.name} was changed: its SHA-256 is not the manifest's.")


def _check_ours(folder: Path) -> None:
    """Refuse a folder that holds anything but what `poolhouse vectors` wrote there."""
    manifest = _manifest(folder)
    files = {file.name: file for tensor in manifest.tensors.values() for file in tensor.files}
    subfolders = {layer.folder for layer in manifest.layers}
    for path in sorted(folder.iterdir()):
        if path.name in files:
            _check_unchanged(folder, files[path.name])
        elif path.name in subfolders and not path.is_symlink():
            _check_ours(path)
        elif path.name != MANIFEST:
            raise PoolError("DIR", f"{path} is not in the manifest.")


def check_replaceable(folder: Path) -> None:
    """Refuse to write vectors where anything but earlier vectors would be lost."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise PoolError("DIR", f"DIR must be a folder; {folder} is not.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise PoolError("DIR", f"DIR is replaced whole, so it must not hold the current folder; got {folder}.")
    try:
        if any(folder.iterdir()):
            _check_ours(folder)
    except PoolError as error:
        raise PoolError("DIR", f"DIR must be new, empty, or hold only earlier vectors. {error}") from None


def _read_tensor(folder: Path, tensor: _StoredTensor) -> Array:
    """Read a tensor. Some copies may be gone, but all that are left must be intact, as the block may have read any."""
    left = [file for file in tensor.files if (folder / file.name).exists()] or tensor.files
    for file in left:
        _check_unchanged(folder, file)
    array = read_dump(folder / left[0].name, tensor.dtype).tensors[0]
    try:
        return array.reshape(tensor.shape)
    except ValueError:
        raise PoolError("DIR", f"{folder / left[0].name} does not have the manifest's shape.") from None


def read_vectors(folder: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the layer's parameters, and its `inputs`, `outputs`, and any `indices` or `output_gradients`."""
    manifest = _manifest(folder)
    if manifest.layers:
        first = folder / manifest.layers[0].folder
        raise PoolError("DIR", f"{folder} holds a model's layers; name one, as in {first}.")
    names = manifest.tensors.keys()
    if not names >= {"inputs", "outputs"} or ("output_gradients" in names) != (manifest.version == _BACKWARD):
        raise PoolError("DIR", f"{folder / MANIFEST} is damaged, at tensors.")
    return manifest.params, {name: _read_tensor(folder, tensor) for name, tensor in manifest.tensors.items()}
