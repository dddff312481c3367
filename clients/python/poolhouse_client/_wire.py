"""Arrays and parameters to requests, and answers back. Nothing here does I/O."""

import base64
import contextlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, cast

import httpx
import ml_dtypes
import numpy as np
from numpy.lib import format as npy

from ._errors import PoolError, ServiceError
from ._tensors import Array as Array
from ._tensors import as_array

_PIECE = 1 << 20
_RAW, _NPZ = "application/octet-stream", "application/x-npz"
_PLAIN_ZIP = 1 << 30
"""Up to this size, what a zip file adds to its members does not depend on their sizes."""
_WORDS = ("NaN", "Infinity", "-Infinity")
_TEXTS = ("b64", "cause", "external_data", "name", "nodata", "operator", "source")
"""Fields that may hold one of those words as text."""


class _Pieces(list[bytes]):
    """A file that holds what is written to it until that is taken."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass

    def taken(self) -> bytes:
        data = b"".join(self)
        self.clear()
        return data


@dataclass(frozen=True)
class _Npz:
    """Arrays as an .npz file. It is made a piece at a time, where numpy.savez would hold it whole."""

    arrays: Mapping[str, Array]

    def pieces(self, with_cells: bool = True) -> Iterator[bytes]:
        file: Any = _Pieces()
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in self.arrays.items():
                header = {"descr": array.dtype.str.replace(">", "<"), "fortran_order": False, "shape": array.shape}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array_header_1_0(member, header)
                    for piece in _little_endian(array) if with_cells else ():
                        member.write(piece)
                        yield file.taken()
        yield file.taken()

    @property
    def nbytes(self) -> int:
        cells = sum(array.nbytes for array in self.arrays.values())
        if cells > _PLAIN_ZIP:
            return sum(map(len, self.pieces()))
        return cells + sum(map(len, self.pieces(with_cells=False)))


@dataclass(frozen=True)
class Call:
    """A request, which can be sent again."""

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    content_type: str = "application/json"
    body: bytes | Array | _Npz | httpx.Request = b""
    """A multipart form is held by the request that encodes it, which reads its files a piece at a time."""

    @property
    def size(self) -> int:
        if isinstance(self.body, httpx.Request):
            return int(self.body.headers["Content-Length"])
        return len(self.body) if isinstance(self.body, bytes) else self.body.nbytes

    @property
    def headers(self) -> dict[str, str]:
        if self.method != "POST":
            return {}
        accepted = {"Accept": _RAW} if isinstance(self.body, _Npz) else {}  # or the answer would be an .npz too
        return {"Content-Type": self.content_type, "Content-Length": str(self.size)} | accepted

    def pieces(self) -> Iterator[bytes]:
        if isinstance(self.body, httpx.Request):
            yield from cast(httpx.SyncByteStream, self.body.stream)
        elif isinstance(self.body, _Npz):
            yield from self.body.pieces()
        else:
            yield from [self.body] if isinstance(self.body, bytes) else _little_endian(self.body)


def _little_endian(array: Array) -> Iterator[bytes]:
    """Yield the row-major bytes a piece at a time, so that a mapped or strided array is never copied whole."""
    if array.nbytes <= _PIECE:
        yield (array if array.dtype.byteorder != ">" else array.byteswap()).tobytes()
    elif len(array) == 1:
        yield from _little_endian(array[0])
    else:
        rows = max(1, _PIECE * len(array) // array.nbytes)
        for start in range(0, len(array), rows):
            yield from _little_endian(array[start : start + rows])


def plain(name: str, value: Any) -> Any:
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.").removeprefix("q")  # quint8 is stored as uint8
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Fraction):
        return float(value)
    if name == "nodata" and isinstance(value, float) and value.is_integer() and abs(value) <= 2**64:
        return int(value)  # past 2**53, a float's shortest digits are another integer
    if isinstance(value, list | tuple):
        return [plain(name, item) for item in value]
    if isinstance(value, Mapping):
        return {key: plain(name, item) for key, item in value.items()}
    if not isinstance(value, str | int | float | None):
        raise PoolError(name, f"{name} must be a number, a name or a list; got {type(value).__name__}.")
    return value


def array_call(path: str, inputs: Mapping[str, Array], params: Mapping[str, Any]) -> Call:
    """One tensor goes as its bare bytes, and several as an .npz file."""
    if taken := params.keys() & {"shape", "dtype", "input_pixel_stride"}:
        raise PoolError(min(taken), f"{min(taken)} is not a parameter; it comes from the array.")
    values = {name: plain(name, value) for name, value in params.items() if value is not None}
    query = {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}
    x = inputs["input"]
    query |= {"shape": str(list(x.shape)), "dtype": x.dtype.name}
    if len(inputs) == 1:
        return Call("POST", path, query, _RAW, x)
    if x.dtype.name != "bfloat16":  # an .npz cannot name that type, and `dtype` names only the input's
        inputs = {name: one.astype(np.float32) if one.dtype.name == "bfloat16" else one for name, one in inputs.items()}
    return Call("POST", path, query, _NPZ, _Npz(inputs))


def json_call(path: str, fields: Mapping[str, Any]) -> Call:
    return Call("POST", path, body=json.dumps({name: plain(name, value) for name, value in fields.items()}).encode())


def tensor(x: Any, parameter: str = "input") -> dict[str, Any]:
    array = as_array(x, parameter)
    data = b"".join(_little_endian(array))
    return {"shape": array.shape, "dtype": array.dtype.name, "b64": base64.b64encode(data).decode()}


@contextlib.contextmanager
def reading(response: httpx.Response) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError) as error:
        raise ServiceError(f"{response.url.host} did not answer as poolhouse does: {error!r}") from error


def _dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def arrays(response: httpx.Response) -> list[Array]:
    """Return the output, and the indices if there are any. The output may be read-only."""
    with reading(response):
        dtype = _dtype(response.headers["Poolhouse-Dtype"])
        if response.headers["Content-Type"] == _NPZ:
            with np.load(io.BytesIO(response.content)) as both:
                return [both["output"].view(dtype), both["indices"]]
        shape = [int(size) for size in response.headers["Poolhouse-Shape"].split(",")]
        return [np.frombuffer(response.content, dtype).reshape(shape)]


def revived(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: item if name in _TEXTS and not isinstance(item, dict) else revived(item)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [revived(item) for item in value]
    return float(value) if value in _WORDS else value


def document(response: httpx.Response) -> dict[str, Any]:
    with reading(response):
        return dict(revived(response.json()))


def with_arrays(response: httpx.Response) -> dict[str, Any]:
    """Return the answer of /vectors, with its tensors as arrays."""
    answer = document(response)
    with reading(response):
        for name in ("inputs", "outputs", *answer.keys() & {"output_gradients", "indices"}):
            data = bytearray(base64.b64decode(answer[name]["b64"]))
            answer[name] = np.frombuffer(data, _dtype(answer[name]["dtype"])).reshape(answer[name]["shape"])
    return answer
