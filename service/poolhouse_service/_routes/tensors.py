"""What the routes from a tensor to tensors share: the wire forms, both ways, and the memory that they take."""

from collections.abc import Callable
from typing import Any, TypeVar

from poolhouse._internal import Array, Downsampling, Layer, refusal

from .._exchange import Exchange, Reply, Work
from .._wire import binary, json_out
from .._wire.forms import JSON, NPY, NPZ, RAW, answer_form, form_of
from .._wire.json_in import Document

L = TypeVar("L", bound=Layer | Downsampling)
Resolver = Callable[[dict[str, Any]], Callable[[Array], L]]
"""Checks the keywords, and gives what resolves them for an input."""
Compute = Callable[[L, Array, int], dict[str, Array]]
"""Takes the number of threads last."""

_SMALL_TAPS = 1 << 14
_NPZ_BYTES = 16
"""Several tensors go as an .npz, which copies each value and its index."""


def admit(exchange: Exchange, layer: Layer | Downsampling, as_text: bool, as_base64: bool = False) -> None:
    """Take memory for the layer, and for the encoding of its tensors."""
    if as_text:
        encoded = sum(json_out.widest(dtype, as_base64) for dtype in layer.tensor_types.values())
    else:
        encoded = _NPZ_BYTES if len(layer.tensor_types) > 1 else 0
    exchange.threads = exchange.share.take_layer(layer, encoded, exchange.threads)


def work(
    exchange: Exchange, compute: Compute[L], layer: L, x: Array, reply: Callable[[dict[str, Array]], Reply]
) -> Work:
    return Work(lambda: reply(compute(layer, binary.native(x), exchange.threads)), layer.taps <= _SMALL_TAPS)


def _has_channels_last(layer: Layer | Downsampling) -> bool:
    return isinstance(layer, Downsampling) or layer.windows.data_format.endswith("C")


def _binary_input(exchange: Exchange, form: str, resolver: Resolver[L]) -> tuple[L, Array]:
    keywords = exchange.query_keywords()
    shape, dtype, pixel_stride = (keywords.pop(name, None) for name in ("shape", "dtype", "input_pixel_stride"))
    layer_of = resolver(keywords)
    if form == RAW:
        x = binary.read_raw(exchange.body, shape, dtype, pixel_stride)
    else:
        x = binary.read_npy(exchange.body, dtype)
        if shape not in (None, list(x.shape)):
            raise refusal("shape", f"unset or the .npy file's own, {list(x.shape)}", shape)
    if pixel_stride is not None and (form != RAW or not _has_channels_last(layer_of(x))):
        raise refusal("input_pixel_stride", f"unset unless the body is {RAW} with channels last", pixel_stride)
    return layer_of(x), x


def _reply(tensors: dict[str, Array], form: str, as_base64: bool) -> Reply:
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


def prepare(exchange: Exchange, resolver: Resolver[L], compute: Compute[L]) -> Work:
    form, as_base64 = form_of(exchange.header(b"content-type"), exchange.body, exchange.query), False
    if form == JSON:
        document = Document(exchange.body, exchange.share)
        exchange.refuse_query()
        tensor = document.fields.pop("input", None)
        layer_of = resolver(document.fields)
        x, as_base64 = document.tensor("input", tensor)
        layer = layer_of(x)
    else:
        layer, x = _binary_input(exchange, form, resolver)
    form = answer_form(exchange.header(b"accept"), form)
    admit(exchange, layer, form == JSON, as_base64)
    if form == NPZ:
        exchange.share.take(layer.output_bytes, "input")
    return work(exchange, compute, layer, x, lambda tensors: _reply(tensors, form, as_base64))
