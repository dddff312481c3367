"""The two inputs of `gradient` or `unpool`, from a file each or from one .npz file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._errors import PoolError, refusal, shown
from .._files.npy import lacks_type
from .._files.npz import NPZ_STARTS, VALUES_AND_INDICES, read_npz
from .._files.pipes import seekable
from .._types import type_name
from .axes import ImageAxis
from .image import Image, naming
from .meaning import Meaning
from .opening import called, open_image, prepared, start_of
from .request import Reading, Request

_MEMBERS = {
    "output_gradient": [("input", "output_gradient"), ("arr_0", "arr_1")],
    "indices": [*VALUES_AND_INDICES, ("input", "indices")],
}
"""The names that the two arrays of an .npz file may have, by the name of the second input."""


def _members(names: Sequence[str], second: str, side: int) -> dict[int, str]:
    """Return the name of each input that an .npz file holds, by its side: 0 for the first, and 1 for the second."""
    for pair in _MEMBERS[second]:
        if set(names) == set(pair):
            return dict(enumerate(pair))
    if len(names) == 1 and names[0] != (second, "input")[side]:
        return {side: names[0]}
    wanted = f"{' and '.join(_MEMBERS[second][0])}, or only the {('input', second)[side]}"
    raise PoolError("input", f"it must hold {wanted}; it has {shown(list(names))}.")


def _loaded(path: Path, request: Request, second: str, side: int) -> dict[int, Image]:
    """Return the inputs that a file holds, by their side. `--axes` and `--series` speak only of IN."""
    readings: list[Reading] = [request.reading, request.reading._replace(axes=None, series=None)]
    with seekable(path) as file, called(file, path):
        start, reading = start_of(file) if file.is_file() else b"", readings[side]
        if not start.startswith(NPZ_STARTS):
            image = open_image(file, reading if lacks_type(start) else reading._replace(dtype=None))
            image.check_replaceable(request.output)
            return {side: replace(image.loaded(reading), path=path)}
        if reading.series:
            raise refusal("series", "unset, as only a TIFF holds several images", reading.series)
        with naming(path):
            arrays = read_npz(file, reading.dtype, reading.check_decoded_size)
            held = {at: arrays[name] for at, name in _members(list(arrays), second, side).items()}
    images = {at: Image(path, x, Meaning((ImageAxis(),) * x.ndim), [1] * x.ndim) for at, x in held.items()}
    return {at: prepared(image, path, readings[at]) for at, image in images.items()}


def paired(request: Request, second: str) -> tuple[Image, Image]:
    """Load IN, and the input that is called `second`."""
    images, path, word = _loaded(request.input, request, second, 0), request.second, second.upper()
    if 1 in images and path and not path.samefile(request.input):
        raise PoolError(second, f"{word} must be left out, or be IN itself, as {request.input} has its own.")
    if 1 not in images:
        if not path:
            how = f"give it between IN and OUT, unless IN is an .npz file with {' and '.join(_MEMBERS[second][0])}"
            raise PoolError(second, f"{word} is required: {how}.")
        images[1] = _loaded(path, request, second, 1)[1]
    types, named = [type_name(image.dtype) for image in images.values()], request.reading.dtype
    if named is not None and type_name(named, "dtype") not in types:
        raise refusal("dtype", f"unset or the input's own, {types[0]}", named)
    return images[0], images[1]
