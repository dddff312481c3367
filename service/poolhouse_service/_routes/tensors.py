"""Serve any operation: read its tensors in each wire form, admit it, compute it, and write its tensors."""

from collections.abc import Callable

import numpy as np

from poolhouse import PoolError
from poolhouse._internal import DTYPES, Operation, Tensors, refusal, shown

from .._exchange import Exchange, Reply, Work
from .._problems import Problem
from .._wire import binary, json_out, npz
from .._wire.forms import JSON, NPY, NPZ, RAW, answer_form, form_of
from .._wire.json_in import Document

_SMALL_TAPS = 1 << 14
_NPZ_BYTES = 16
"""Several tensors go as an .npz, which copies each value and its index."""


def admit(exchange: Exchange, operation: Operation, as_text: bool, as_base64: bool = False) -> None:
    """Take memory for the operation, and for the encoding of its outputs."""
    if as_text:
        encoded = sum(json_out.widest(dtype, as_base64) for dtype in operation.tensor_types.values())
    else:
        encoded = _NPZ_BYTES if len(operation.tensor_types) > 1 else 0
    exchange.threads = exchange.share.admit(operation.cost, encoded, exchange.threads)


def work(exchange: Exchange, operation: Operation, inputs: Tensors, reply: Callable[[Tensors], Reply]) -> Work:
    def run() -> Reply:
        """The outputs are row-major, as the wire is, and start cleared, as their memory was another caller's."""
        outputs = {name: np.zeros(operation.output_shape, DTYPES[one]) for name, one in operation.tensor_types.items()}
        operation.fill({name: binary.native(x) for name, x in inputs.items()}, outputs, exchange.threads)
        return reply(outputs)

    return Work(run, operation.cost.taps <= _SMALL_TAPS)


def _from_json(exchange: Exchange, kind: type[Operation]) -> tuple[Operation, Tensors, bool]:
    """Return the operation, its inputs, and whether the first came as base64."""
    document = Document(exchange.body, exchange.share)
    exchange.refuse_query()
    fields = {name: document.fields.pop(name, None) for name in (*kind.input_names, *kind.optional_names)}
    fields = {name: field for name, field in fields.items() if field is not None or name in kind.input_names}
    resolve = kind.resolver(document.fields)
    x, as_base64 = document.tensor("input", fields.pop("input"))
    inputs = {"input": x} | {name: document.beside(x, name, field) for name, field in fields.items()}
    return resolve(inputs), inputs, as_base64


def _from_binary(exchange: Exchange, kind: type[Operation], form: str) -> tuple[Operation, Tensors, bool]:
    keywords = exchange.query_keywords()
    shape, dtype, pixel_stride = (keywords.pop(name, None) for name in ("shape", "dtype", "input_pixel_stride"))
    for name in keywords.keys() & kind.optional_names:
        advice = f"send a JSON body, or the file that {npz.saving((*kind.input_names, name))} writes"
        raise PoolError(name, f"{name} is a tensor, so it cannot go in the query: {advice}.")
    resolve = kind.resolver(keywords)
    if form == RAW:
        inputs = {"input": binary.read_raw(exchange.body, shape, dtype, pixel_stride)}
    elif form == NPY:
        inputs = {"input": binary.read_npy(exchange.body, dtype)}
    else:
        inputs = npz.read_npz(exchange.body, kind.input_names, kind.optional_names, dtype, exchange.share)
    if form != RAW and shape not in (None, own := list(inputs["input"].shape)):
        raise refusal("shape", f"unset or the input's own, {own}", shape)
    if pixel_stride is not None and (form != RAW or not resolve(inputs).may_end_in_channels):
        raise refusal("input_pixel_stride", f"unset unless the body is {RAW} with channels last", pixel_stride)
    return resolve(inputs), inputs, False


def _reply(tensors: Tensors, form: str, as_base64: bool) -> Reply:
    if form == JSON:
        pieces: list[binary.Piece] = []
        for name, array in tensors.items():
            pieces += [f'{"," if pieces else "{"}"{name}":'.encode(), *json_out.tensor_pieces(array, as_base64)]
        return Reply([*pieces, b"}"], JSON)
    output = tensors["output"]
    headers = {"Poolhouse-Shape": ",".join(map(str, output.shape)), "Poolhouse-Dtype": output.dtype.name}
    if form == NPZ or len(tensors) > 1:
        return Reply(binary.npz_pieces(tensors), NPZ, headers)
    return Reply(binary.npy_pieces(output) if form == NPY else [binary.raw(output)], form, headers)


def _form(exchange: Exchange, names: tuple[str, ...]) -> str:
    """Return the body's form, which must be able to hold the tensors with these names."""
    named = exchange.header(b"content-type")
    form = form_of(named, exchange.body, exchange.query)
    if len(names) > 1 and form not in (JSON, NPZ):
        raise Problem(
            415,
            "Content-Type",
            f"Content-Type must be {JSON} or {NPZ}, with a body of that form, as it holds both {' and '.join(names)}."
            f" Send the file that {npz.saving(names)} writes, with the parameters in the query.",
        )
    if form is None:
        allowed = f"Content-Type must be {JSON}, {NPY}, {NPZ} or {RAW}; got {shown(named)}"
        raise Problem(
            415, "Content-Type", f"{allowed}, and the body is not a .npy or .npz file. Save an image as .npy first."
        )
    return form


def _admitted(kind: type[Operation], exchange: Exchange, form: str) -> Work:
    operation, inputs, as_base64 = _from_json(exchange, kind) if form == JSON else _from_binary(exchange, kind, form)
    form = answer_form(exchange.header(b"accept"), form)
    admit(exchange, operation, form == JSON, as_base64)
    if form == NPZ:
        exchange.share.take(operation.cost.output_bytes, operation.cost.sizing_parameter)
    return work(exchange, operation, inputs, lambda tensors: _reply(tensors, form, as_base64))


def prepare(kind: type[Operation], exchange: Exchange) -> Work:
    form = _form(exchange, kind.input_names)
    if form == NPZ:  # even a small one may inflate to megabytes, which is no work for the event loop
        return Work(lambda: _admitted(kind, exchange, form).run())
    return _admitted(kind, exchange, form)
