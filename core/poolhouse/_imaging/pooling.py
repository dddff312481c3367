"""`poolhouse pool`: an image as the input of a layer, and the layer's output as an image."""

import dataclasses
import re
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.cf import equal_to
from .._arrays.execute import Pooling
from .._downsampling.placement import Stride
from .._errors import PoolError
from .._layer import windows
from .._layer.layer import Layer, checked
from .._types import Array
from .axes import ImageAxis, are_named
from .image import Image
from .losses import in_words
from .meaning import Meaning
from .opening import opened
from .reducing import calibrated, calibration_survives, explaining_nodata, notes_on_op, with_nodata
from .request import Request
from .saving import Output

_LAYER_LETTERS = {"Z": "D", "Y": "H", "X": "W", "S": "C", "C": "C", "I": "D", "Q": "D"}
_FILE_LETTERS = {"N": "I", "D": "Z", "H": "Y", "W": "X", "C": "S"}
_QUANTIZING = ("input_scale", "input_range")


def layer_letters(meaning: Meaning) -> str:
    """Return the layer's letter for each axis.

    Unnamed pages are depths. Times are a batch, or the channels if there are none, as a batch needs channels.
    """
    letters = _LAYER_LETTERS | {"T": "C" if meaning.band_axis is None else "N"}
    return "".join(letters.get(letter, "?") for letter in meaning.letters)


def layout_of(image: Image, given: dict[str, Any]) -> dict[str, Any]:
    """Return the data_format of the image's axes. If none has their order, the layer puts its output back in that."""
    letters = layer_letters(image.meaning)
    if re.fullmatch("N?CD?H?W|N?D?H?WC|(D?H)?W", letters):
        return {"data_format": letters}
    data_format = "".join(letter for letter in "NCDHW" if letter in letters)
    if len(data_format) != len(letters) or not re.fullmatch("(N?C)?(D?H)?W", data_format):
        axes = f"the axes {image.meaning.letters}, of shape {list(image.shape)}"
        advice = "give --data-format, or use `poolhouse downsample`, which takes any axes."
        raise PoolError("data_format", f"data_format has no default for {axes}: {advice}")
    return {"data_format": data_format, "output_format": given.get("output_format") or letters}


def _unmasked(image: Image) -> Image:
    """Load the image with nodata in its masked cells, as a layer knows missing cells only by their value."""
    cells, nodata = image.read(), image.meaning.nodata
    if not image.meaning.has_mask:
        return replace(image, cells=cells)
    if nodata is None and np.ma.is_masked(cells):
        if image.dtype.kind != "f":
            advice = "as a value that no valid cell has; or use `poolhouse downsample`, which keeps a mask."
            raise PoolError("nodata", f"nodata must be given for the masked cells of {image.path}, {advice}")
        nodata = np.nan
    return replace(image, cells=np.ma.filled(cells, nodata or 0)).meaning_with(nodata=nodata, has_mask=False)


def stride_of(axis: windows.Axis) -> Stride:
    """A window's result lies at the window's centre."""
    if axis.adaptive:
        return Stride(axis.size / axis.outputs)
    return Stride(axis.stride, (axis.span - axis.stride) / 2 - axis.before)


def with_layer_axes(meaning: Meaning, letters: str) -> Meaning:
    """Name the axes after the layer's letters, unless the file named them."""
    if are_named(meaning.axes):
        return meaning
    return replace(meaning, axes=tuple(ImageAxis(_FILE_LETTERS[letter]) for letter in letters))


def in_layout(meaning: Meaning, letters: str, wanted: str) -> Meaning:
    """Put axes that have these letters in the layer into another order."""
    meaning = meaning.transposed([letters.index(letter) for letter in wanted])
    other = "I" if "C" in meaning.letters else "C"  # only the last axis can be a pixel's samples
    axes = [axis._replace(letter=other) if axis.letter == "S" else axis for axis in meaning.axes[:-1]]
    return replace(meaning, axes=(*axes, meaning.axes[-1]))


def unless_quantized(image: Image, given: dict[str, Any]) -> Image:
    """Drop the image's calibration if the user says what its cells measure. The output's note then names it."""
    if not (image.meaning.is_calibrated and any(given.get(name) for name in _QUANTIZING)):
        return image
    image = replace(image, meaning=image.meaning.without_calibration(is_applied=False))
    return image.meaning_with(extras=image.meaning.extras | {"calibration"})


@dataclasses.dataclass(frozen=True)
class PooledImage:
    """An image, and the layer that pools it."""

    image: Image
    x: Array
    """The cells, in the order of the layer's data_format."""
    keywords: dict[str, Any]
    layer: Layer
    letters: str
    """The layer's letter for each axis of the image."""

    @property
    def strides(self) -> list[Stride]:
        return [stride_of(self.layer.axes[letter]) for letter in self.letters]

    @property
    def result(self) -> Meaning:
        """What the layer's output means."""
        layer, meaning, numbers = self.layer, with_layer_axes(self.image.meaning, self.letters), self.layer.arithmetic
        meaning = meaning.after(numbers.op, numbers.out_type == numbers.in_type)
        meaning = meaning.resampled(self.strides, [layer.axes[letter].outputs for letter in self.letters])
        nodata = numbers.missing.fill if numbers.missing else None
        return replace(in_layout(meaning, self.letters, layer.windows.output_format), nodata=nodata)

    @property
    def keeps_calibration(self) -> bool:
        """Whether the calibration holds for the output.

        Counted padding and a fixed divisor change an offset, as a sum does.
        """
        numbers = self.layer.arithmetic
        is_padded = numbers.counts_padding and any(axis.before or axis.after for axis in self.layer.axes.values())
        op = "sum" if numbers.op == "avg" and (is_padded or numbers.fixed_divisor) else numbers.op
        return calibration_survives(self.image.meaning, op, self.strides)


def _pooling(image: Image, given: dict[str, Any]) -> PooledImage:
    image, meaning = _unmasked(image), image.meaning
    x, letters = image.cells, ""
    keywords: dict[str, Any] = given | {"nodata": image.meaning.nodata}
    if are_named(meaning.axes) and not given.get("data_format"):
        keywords, letters = keywords | layout_of(image, given), layer_letters(meaning)
        x = x.transpose([letters.index(letter) for letter in keywords["data_format"]])
        if meaning.letters not in ("YX", "YXS"):
            note = f"its axes, {meaning.letters}, are pooled as {keywords['data_format']}."
            image = replace(image, notes=[*image.notes, note])
    try:
        layer = Pooling.resolver(keywords)({"input": x}).layer
    except PoolError as error:  # a layer that takes no nodata is still right if no cell is missing
        stated = None if "nodata" in given or error.parameter != "nodata" else keywords["nodata"]
        if stated is None or equal_to(x, stated).any():
            raise
        layer = Pooling.resolver(keywords := keywords | {"nodata": None})({"input": x}).layer
    keywords = {name: value for name, value in keywords.items() if value is not None}
    return PooledImage(image, x, keywords, layer, letters or layer.windows.data_format)


def _loaded(request: Request) -> Image:
    nodata = checked(request.keywords).nodata  # bad parameters are refused before a large image is decoded
    with opened(request.input, request.reading) as image:
        image.check_replaceable(request.output)
        return with_nodata(image.loaded(request.reading), request.keywords, nodata)


def _notes(found: PooledImage) -> list[str]:
    notes = [*found.image.notes, *notes_on_op(found.image.meaning, found.layer.arithmetic.op)]
    return [f"{found.image.path}: {note}" for note in notes]


def layer_input(request: Request, skips_missing: bool) -> tuple[Array, dict[str, Any], list[str]]:
    """Return an image's stored values, the layer's keywords with what the image adds, and the notes for the user."""
    image = _loaded(request)
    meaning, unused = image.meaning, ["calibration"] * image.meaning.is_calibrated
    if not skips_missing and "nodata" not in request.keywords:
        unused += ["nodata value"] * (meaning.nodata is not None) + ["mask"] * meaning.has_mask
        image = replace(image, cells=np.ma.getdata(image.cells)).meaning_with(nodata=None, has_mask=False)
    if unused:
        image = replace(image, notes=[*image.notes, f"its stored values are used, without its {in_words(unused)}."])
    with explaining_nodata(image, request.keywords):
        found = _pooling(image, request.keywords)
    return found.x, found.keywords, _notes(found)


def pool_file(request: Request, service: Any = None) -> list[str]:
    """Write the output, and return the notes for the user. `service` is a client, if that is to do the arithmetic."""

    def output_of(found: PooledImage) -> Output:
        return Output(
            request.output, found.layer.output_shape, found.layer.tensor_types, found.result, request.compression
        )

    image, given = unless_quantized(_loaded(request), request.keywords), request.keywords
    with explaining_nodata(image, given):
        found = _pooling(image, given)
        if image.meaning.is_calibrated and not (found.keeps_calibration and output_of(found).holds_calibration):
            found = _pooling(calibrated(image), given)
    output = output_of(found)
    with output.filling() as tensors:
        if service:
            result = service.pool(found.x, out=tensors["output"], progress=sys.stderr.isatty(), **found.keywords)
            tensors |= {"indices": result[1]} if "indices" in tensors else {}
        else:
            for count in Pooling(found.layer).run_in_blocks({"input": found.x}, tensors, request.threads):
                request.progress(count / tensors["output"].size)
    return [*_notes(found), *output.notes]
