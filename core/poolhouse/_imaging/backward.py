"""`poolhouse gradient` and `poolhouse unpool`: two images as their inputs, and their output as an image."""

import dataclasses
import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.cf import equal_to
from .._backward.gradient import Gradient
from .._backward.unpooling import Unpooling
from .._downsampling.placement import Stride
from .._errors import PoolError
from .._layer.geometry import Windowing, spatial, windowing
from .._layer.layer import checked
from .._layer.unpooling import checked_unpooling
from .._types import Array, Tensors
from .axes import are_named
from .image import Image
from .losses import in_words, lacking
from .meaning import Meaning
from .pairs import paired
from .pooling import in_layout, layer_letters, layout_of, stride_of, unless_quantized, with_layer_axes
from .reducing import calibrated
from .request import Request
from .saving import Output

Kind = type[Gradient | Unpooling]


def _noted(image: Image, note: str) -> Image:
    return replace(image, notes=[*image.notes, note])


def _plain(image: Image, kind: Kind, given: dict[str, Any]) -> Image:
    """Return the image as the values that it measures. None may be missing, as neither operation can skip a cell."""
    cells, nodata = image.read(), None if "nodata" in given else image.meaning.nodata
    cannot = f"which {kind.name} cannot skip"
    if np.ma.is_masked(cells):
        raise PoolError("input", f"{image.path} has masked cells, {cannot}; --ignore mask uses their stored values.")
    cells = np.ma.getdata(cells)
    if nodata is not None and equal_to(cells, nodata).any():
        detail = f"{image.path} has cells of its nodata value, {nodata}, {cannot}; --nodata none takes them as values."
        raise PoolError("nodata", detail)
    if unused := ["nodata value"] * (nodata is not None) + ["mask"] * image.meaning.has_mask:
        image = _noted(image, f"no cell is missing, and the output does not get its {in_words(unused)}.")
    image = unless_quantized(replace(image, cells=cells).meaning_with(nodata=None, has_mask=False), given)
    if image.meaning.curve:
        raise PoolError("input", f"{image.path} has a calibration curve; --ignore calibration uses the stored values.")
    return calibrated(image) if image.meaning.is_calibrated else image


def _reordered(cells: Array, letters: str, wanted: str) -> Array:
    return cells.transpose([letters.index(letter) for letter in wanted])


@dataclasses.dataclass(frozen=True)
class BackwardImage:
    """IN, and the operation that it is the first input of."""

    image: Image
    inputs: Tensors
    keywords: dict[str, Any]
    operation: Gradient | Unpooling
    runtime: str
    windows: Windowing
    letters: str
    """The layer's letter for each axis of the image."""
    output_letters: str
    """The same for the output file, which keeps the order of an image that names its axes."""
    notes: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = dict(zip(self.windows.data_format, self.operation.output_shape, strict=True))
        return tuple(sizes[letter] for letter in self.output_letters)

    def in_data_format(self, cells: Array) -> Array:
        """Return the cells of a result, which lie as in the output file, as the operation gives them."""
        fits = cells.shape in (self.shape, (math.prod(self.shape),))
        if not fits or self.output_letters == self.windows.data_format:
            return cells
        return _reordered(cells.reshape(self.shape), self.output_letters, self.windows.data_format)

    def _stride(self, letter: str) -> Stride:
        """Unpooled cells lie where those of the layer's input did."""
        windows, size = self.windows, self.shape[self.output_letters.index(letter)]
        if letter in "NC":
            return Stride()
        pooled = self.image.shape[self.letters.index(letter)]
        if windows.output_size:
            return Stride(pooled / size)
        step, start = stride_of(windows.axis(spatial(windows.data_format).index(letter), size))
        return Stride(1 / step, -start / step)

    @property
    def result(self) -> Meaning:
        """What the output means. A gradient lies where the image does, but its values measure something else."""
        meaning = with_layer_axes(self.image.meaning, self.letters)
        if isinstance(self.operation, Gradient):
            meaning = meaning.after("sum", keeps_type=True)
            meaning = replace(meaning, bands=tuple(replace(band, unit=None) for band in meaning.bands))
        else:
            sizes = [self.shape[self.output_letters.index(letter)] for letter in self.letters]
            meaning = meaning.resampled([self._stride(letter) for letter in self.letters], sizes)
        return in_layout(meaning, self.letters, self.output_letters)


def _turned(image: Image, wanted: str) -> Image:
    """Give the cells the axes `wanted`, if their file names the same axes in another order."""
    own = layer_letters(image.meaning)
    if not are_named(image.meaning.axes) or own == wanted or sorted(own) != sorted(wanted):
        return image
    turned = replace(image, cells=_reordered(image.read(), own, wanted))
    return _noted(turned, f"its axes, {image.meaning.letters}, are transposed to {wanted}.")


def backward_image(request: Request, kind: Kind) -> BackwardImage:
    given, name = request.keywords, kind.input_names[1]
    kind.resolver(given)  # bad parameters are refused before a large image is decoded
    first, second = (_plain(image, kind, given) for image in paired(request, name))
    x, letters, keywords = first.read(), "", {key: value for key, value in given.items() if value is not None}
    is_pooled = kind is Unpooling  # IN then has the axes of output_format
    is_stated = "data_format" in keywords or (is_pooled and "output_format" in keywords)
    if are_named(first.meaning.axes) and not is_stated:
        keywords, letters = keywords | layout_of(first, given), layer_letters(first.meaning)
        x = x if is_pooled else _reordered(x, letters, keywords["data_format"])
        if first.meaning.letters not in ("YX", "YXS"):
            first = _noted(first, f"its axes, {first.meaning.letters}, are taken as {keywords['data_format']}.")
    params = checked_unpooling(keywords) if is_pooled else checked(keywords)
    windows = windowing(params, params.runtime.dialect, x.ndim)
    output_letters = letters or windows.data_format
    letters = letters or (windows.output_format if is_pooled else windows.data_format)
    is_renamed = are_named(first.meaning.axes) and layer_letters(first.meaning) != letters
    if not (is_renamed or given.get("output_format")):  # the user's letters overrule a file's
        second = _turned(second, windows.output_format)
    inputs = {"input": x, name: second.read()}
    if unused := lacking(second.meaning, first.meaning):
        second = _noted(second, f"only its values are used, without its {in_words(unused)}.")
    notes = [f"{image.path}: {note}" for image in (first, second) for note in image.notes]
    operation = kind.resolver(keywords)(inputs)
    return BackwardImage(
        first, inputs, keywords, operation, params.runtime.name, windows, letters, output_letters, notes
    )


def backward_file(kind: Kind, request: Request, service: Any = None) -> list[str]:
    """Write the output, and return the notes for the user. `service` is a client, if that is to do the arithmetic."""
    found = backward_image(request, kind)
    operation = found.operation
    output = Output(request.output, found.shape, operation.tensor_types, found.result, request.compression)
    with output.filling() as tensors:
        out = found.in_data_format(tensors["output"])
        if service:
            method = getattr(service, kind.name)
            method(*found.inputs.values(), out=out, progress=sys.stderr.isatty(), **found.keywords)
        else:
            for count in operation.run_in_blocks(found.inputs, {"output": out}, request.threads):
                request.progress(count / out.size)
    return [*found.notes, *output.notes]
