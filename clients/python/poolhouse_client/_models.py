"""The flows of `audit`, `diff` and `fix`, which send model files."""

import binascii
import contextlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import httpx

from . import _wire
from ._errors import PoolError
from ._flows import Flow

Model = str | os.PathLike[str] | bytes
_EXPORT = 'torch.export.save(torch.export.export(model.eval(), (x,)), "model.pt2")'
_HOW_TO_SAVE = {
    ("keras", "Model"): 'model.save("model.keras")',
    ("torch", "ExportedProgram"): 'torch.export.save(program, "model.pt2")',
    ("torch", "Module"): _EXPORT,
}
"""The line that saves a framework's own model, by the package and the name of one of its classes."""
_MODEL_FIELD = re.compile(rb'"model"\s*:\s*"([^"]*)"')
"""No text in an answer can match this, as its quotes would be escaped."""


def _not_a_file(parameter: str, given: object) -> PoolError:
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(given).__mro__}
    advice = next((f" Save it first: {line}" for kind, line in _HOW_TO_SAVE.items() if kind in classes), "")
    return PoolError(parameter, f"{parameter} must be a path or bytes; got {type(given).__name__}.{advice}")


@contextlib.contextmanager
def _opened(parameter: str, model: object) -> Iterator[BinaryIO]:
    """Yield a model as a file that can be read again, as a request may have to be sent again."""
    if isinstance(model, bytes | bytearray | memoryview):
        yield io.BytesIO(bytes(model))
        return
    if not isinstance(model, str | os.PathLike):
        raise _not_a_file(parameter, model)
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(model, "rb"))
        except (OSError, ValueError) as error:
            raise PoolError(parameter, f"{parameter} cannot be read: {error}.") from None
        yield file if file.seekable() else io.BytesIO(file.read())


def _form_call(path: str, query: Mapping[str, str], **parts: BinaryIO) -> _wire.Call:
    form = httpx.Request("POST", path, files={name: (name, file) for name, file in parts.items()})
    return _wire.Call("POST", path, query, form.headers["Content-Type"], form)


def audit(model: object, to: Any) -> Flow[dict[str, Any]]:
    names = [to] if isinstance(to, str) else ["all"] if to is None else to
    if not isinstance(names, list | tuple) or not names or not all(name and isinstance(name, str) for name in names):
        raise PoolError("to", f"to must be the name of a runtime, or a list of them; got {to!r:.60}.")
    with _opened("model", model) as file:
        call = _wire.Call("POST", "audit", {"to": ",".join(names)}, "application/octet-stream", file.read())
    return _wire.document((yield call))


def diff(source: object, port: object) -> Flow[dict[str, Any]]:
    with _opened("source", source) as source_file, _opened("port", port) as port_file:
        return _wire.document((yield _form_call("diff", {}, source=source_file, port=port_file)))


def _with_model(response: httpx.Response) -> dict[str, Any]:
    """Return the answer of /fix. The model is decoded where it lies, as parsing it as JSON would make two copies."""
    with _wire.reading(response):
        text = response.content
        if not (field := _MODEL_FIELD.search(text)):
            raise KeyError("model")
        start, end = field.span(1)
        report = _wire.revived(json.loads(text[:start] + text[end:]))
        return {**report, "model": binascii.a2b_base64(memoryview(text)[start:end])}


def fix(port: object, like: object, integer_only: object) -> Flow[dict[str, Any]]:
    if not isinstance(integer_only := _wire.plain("integer_only", integer_only), bool):
        raise PoolError("integer_only", f"integer_only must be true or false; got {integer_only!r:.60}.")
    query = {"integer_only": json.dumps(integer_only)}
    with _opened("port", port) as port_file, _opened("like", like) as source_file:
        try:
            return _with_model((yield _form_call("fix", query, source=source_file, port=port_file)))
        except PoolError as error:
            if error.parameter == "source":  # the caller knows that part as `like`
                error.parameter, error.args = "like", ("like", re.sub("^source", "like", str(error)))
            raise
