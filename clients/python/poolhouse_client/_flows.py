"""What each method asks of the service, without I/O, so that both clients drive the same logic.

A flow is a generator. It yields a Call and is sent its response, or yields flows to be run side by side.
"""

from collections.abc import Generator, Iterator, Mapping
from typing import Any, TypeVar

from . import _wire
from ._errors import UnavailableError
from ._tensors import with_own_output_params, with_own_params
from ._wire import Call

T = TypeVar("T")
Flow = Generator["Call | Iterator[Flow[None]]", Any, T]


def post(path: str, fields: Mapping[str, Any]) -> Flow[dict[str, Any]]:
    return _wire.document((yield _wire.json_call(path, fields)))


def with_tensors(path: str, fields: Mapping[str, Any], **tensors: Any) -> Flow[dict[str, Any]]:
    encoded = {name: _wire.tensor(value, name) for name, value in tensors.items() if value is not None}
    with_own = with_own_output_params if "indices" in encoded else with_own_params
    return (yield from post(path, with_own(tensors["input"], fields) | encoded))


def probe(path: str) -> Flow[bool]:
    try:
        yield Call("GET", path)
    except UnavailableError:
        return False
    return True
