"""From an array and its meaning to one file, which is then read back to learn what it lacks."""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import PoolError, refusal
from .._files.npy import mapped_npy
from .._files.staging import new_file, staged_file
from .._machine import MEMORY_BYTES
from .._types import DTYPES, Array, is_float
from . import compression, sidecars
from .losses import in_words, lacking
from .meaning import Meaning
from .opening import open_image
from .optional import optional
from .request import Reading

_DRIVERS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "GTiff", ".tiff": "GTiff"}
"""GDAL's names for the formats of images."""
_SUFFIXES = (".npy", ".npz", *_DRIVERS)
_FORM_NAMES = {"imagej": "ImageJ", "ome": "OME"}
_READ_BACK = Reading(max_image_bytes=sys.maxsize, keeps_palette=True)


def checked_suffix(path: Path, codec: str | None = None) -> str:
    """Check what can be checked of an output before the input is read."""
    if path.suffix.lower() not in _SUFFIXES:
        raise PoolError("OUT", f"OUT must end in {', '.join(_SUFFIXES)}; got {path}.")
    if codec is not None and _DRIVERS.get(path.suffix.lower()) != "GTiff":
        raise refusal("compression", "unset unless OUT is a TIFF", codec)
    compression.checked_codec(codec, compression.TIFF_CODECS, "a TIFF")
    return path.suffix.lower()


@dataclasses.dataclass
class Output:
    """A file that is to be written: its tensors, which have one shape, and what the first of them means."""

    path: Path
    shape: tuple[int, ...]
    tensor_types: Mapping[str, str]
    meaning: Meaning
    codec: str | None = None
    """The compression that the user asked for."""
    notes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.suffix, self.dtype = checked_suffix(self.path), self.tensor_types["output"]
        self.driver = _DRIVERS.get(self.suffix)
        is_named_ome = self.driver == "GTiff" and self.path.stem.lower().endswith(".ome")
        self.wanted_form = "ome" if is_named_ome else self.meaning.form or ""
        self.form = self._form()

    def _form(self) -> str | None:
        """Return the conventions that the file follows: the input's, if they hold this array."""
        form, letters = self.wanted_form, self.meaning.letters
        if form == "gdal":
            is_raster = len(letters) <= 3 and "YX" in (letters[:2], letters[-2:])
            return form if self.driver and is_raster and self.dtype not in ("bool", "float16") else None
        suits = self.driver == "GTiff" and optional("tiff.output").suits(form, self.shape, self.dtype, self.meaning)
        return form if suits else None

    @property
    def holds_calibration(self) -> bool:
        if self.form == "imagej":  # ImageJ calibrates only integers, and all channels alike
            return not is_float(self.dtype) and len(self.meaning.calibrations) <= 1
        return self.form == "gdal" and not self.meaning.curve

    def unsuitable_codecs(self) -> dict[str, str]:
        """Return the codecs that this TIFF cannot have, each with the reason."""
        meaning, size = self.meaning, math.prod(self.shape) * DTYPES[self.dtype].itemsize
        found: dict[str, str] = {}
        if self.form != "gdal" or self.dtype in ("int64", "uint64"):
            found |= dict.fromkeys(compression.LERC, "is only for a raster of floats, or of integers of up to 32 bits")
        elif self.dtype == "uint8" and "alpha" in meaning.roles:
            found |= dict.fromkeys(compression.LERC, "loses the colours of transparent pixels")
        samples = 1 if meaning.sample_axis is None else self.shape[meaning.sample_axis]
        is_exact = meaning.holds_labels or meaning.palette is not None or meaning.nodata is not None
        if self.dtype != "uint8" or samples not in (1, 3) or is_exact:
            found["jpeg"] = "changes values, and takes only grey or RGB uint8 without labels or nodata"
        if self.form == "imagej" and size > optional("tiff.output").LARGEST_CLASSIC:
            found |= dict.fromkeys(compression.TIFF_CODECS[1:], "cannot be used in an ImageJ TIFF of over 4 GB")
        return found

    def compress(self, unsuitable: dict[str, str]) -> None:
        """Put the output's own compression in the place of its input's."""
        dtype, meaning = DTYPES[self.dtype], self.meaning
        has_floats = self.dtype in ("float32", "float64") and self.form != "imagej"  # ImageJ lacks their predictor
        can_predict = has_floats or (dtype.kind in "iu" and dtype.itemsize <= 4)
        predicts = not meaning.holds_labels and meaning.palette is None if can_predict else None
        self.meaning = replace(
            meaning, compression=compression.chosen(meaning.compression, self.codec, unsuitable, predicts)
        )

    def _check(self) -> None:
        shape = list(self.shape)
        if len(self.tensor_types) > 1 and self.suffix != ".npz":
            raise PoolError("OUT", f"OUT must end in .npz to hold the indices too; got {self.path}.")
        if self.driver == "GTiff":
            optional("tiff.output").check(shape, self.dtype)
            self.compress(self.unsuitable_codecs())
        elif self.driver:
            optional("pictures").check(shape, self.dtype, self.suffix, self.meaning.letters)
        size = math.prod(shape) * sum(DTYPES[kind].itemsize for kind in self.tensor_types.values())
        if self.suffix != ".npy" and size > MEMORY_BYTES:
            raise PoolError("OUT", f"OUT must be .npy for an output of shape {shape}, which is larger than memory.")

    def _mask_to_store(self, pixels: Array, mask: Array) -> Array | None:
        """Return the mask if the file can hold it. If not, its cells are marked by nodata, which may become NaN."""
        meaning = self.meaning
        is_shared = meaning.band_axis is None or bool((mask == mask.take([0], meaning.band_axis)).all())
        if self.form == "gdal" and is_shared and (mask.ndim == 2 or meaning.band_axis is not None):
            return mask
        self.meaning = replace(meaning, has_mask=False)
        if meaning.nodata is None and mask.any():
            if not is_float(self.dtype):
                missing = f"{self.path} cannot hold the mask of its {int(mask.sum())} missing cells"
                raise PoolError("nodata", f"nodata must be given, as a value that no valid cell has: {missing}.")
            pixels[mask], self.meaning = np.nan, replace(self.meaning, nodata=math.nan)
        return None

    def _write(self, draft: Path, tensors: dict[str, Any], mask: Array | None) -> dict[str, bytes]:
        """Write the file itself. Return the bytes of its sidecars, by what each adds to its name."""
        pixels = tensors["output"]
        with new_file(draft) as file:
            if self.form == "gdal":
                with optional("rasters.writing").encoded(pixels, mask, self.meaning, self.driver) as encoded:
                    file.write(encoded.pop(""))
                    return {ending: bytes(data) for ending, data in encoded.items()}
            if self.driver == "GTiff":
                placement = self.meaning.placement if "YX" in self.meaning.letters else None  # of rows and columns
                optional("tiff.output").write(file, pixels, replace(self.meaning, form=self.form, placement=placement))
            elif self.driver:
                optional("pictures").write(file, pixels, self.suffix, self.meaning)
            else:
                np.savez(file, **tensors)
        return {}

    def _lacking(self, draft: Path) -> list[str]:
        return lacking(self.meaning, open_image(draft, _READ_BACK).meaning if self.driver else Meaning(()))

    def finish(self, draft: Path, beside: dict[str, bytes]) -> None:
        """Add the sidecars, and say in one note what the file itself does not hold."""
        lost, parts = self._lacking(draft), []
        if self.driver == "GTiff" and self.wanted_form in _FORM_NAMES and not self.form:
            suits_floats = optional("tiff.output").suits(self.wanted_form, self.shape, "float32", self.meaning)
            why = "(it can hold --output-dtype float32)" if suits_floats else f"with the axes {self.meaning.letters}"
            parts.append(f"it is a plain TIFF, as {_FORM_NAMES[self.wanted_form]} cannot hold {self.dtype} {why}")
        for ending, data in beside.items():
            with new_file(draft.with_name(draft.name + ending)) as file:
                file.write(data)
        if beside:
            lost, moved = self._lacking(draft), lost
            if moved := [name for name in moved if name not in lost]:
                names = in_words([self.path.name + ending for ending in beside])
                parts.append(f"keep it with {names}, where GDAL finds its {in_words(moved)}")
        parts += [f"it cannot hold the input's {in_words(lost)}"] if lost else []
        self.notes += [f"{self.path}: {'; '.join(parts)}."] if parts else []

    def _check_others_sidecars(self, draft: Path, outdated: list[Path]) -> None:
        """Refuse a name under which GDAL would place the new cells by a sidecar that has to stay."""
        staying = [one for one in sidecars.of_input(self.path) if one not in outdated]
        if not staying:
            return
        own = open_image(draft, _READ_BACK).meaning.placement
        for sidecar in staying:
            (link := draft.with_name(sidecar.name)).symlink_to(sidecar.absolute())
            placement = open_image(draft, _READ_BACK).meaning.placement
            link.unlink()
            if placement != own:
                raise PoolError("OUT", f"OUT must have another name, as GDAL would place its cells by {sidecar}.")

    @contextlib.contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield where to write the file."""
        outdated = sidecars.outdated_by_writing(self.path) if self.driver else []
        with staged_file(self.path, "OUT", outdated) as draft:
            yield draft
            if self.driver:
                self._check_others_sidecars(draft, outdated)

    @contextlib.contextmanager
    def explaining(self, draft: Path) -> Iterator[None]:
        """Turn whatever goes wrong in writing into a refusal. Each format's library has errors of its own."""
        try:
            yield
        except Exception as error:
            if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
                raise
            if isinstance(error, PoolError) and str(draft) not in str(error):
                raise
            cause = str(error).replace(str(draft), "what was written")
            raise PoolError("OUT", f"{self.path} cannot be written: {cause}") from None

    @contextlib.contextmanager
    def filling(self) -> Iterator[dict[str, Any]]:
        """Yield the tensors, to be filled; they then become the file. Only a .npy file may be larger than memory.

        If the meaning has a mask, that is among them as `mask`.
        """
        self._check()
        with self.staged() as draft:
            tensors: dict[str, Any]
            if self.suffix == ".npy":
                tensors = {"output": mapped_npy(draft, list(self.shape), self.dtype, "OUT")}
            else:
                tensors = {name: np.zeros(self.shape, DTYPES[kind]) for name, kind in self.tensor_types.items()}
            if self.meaning.has_mask:
                tensors["mask"] = np.zeros(self.shape, bool)
            yield tensors
            mask = self._mask_to_store(tensors["output"], tensors.pop("mask")) if self.meaning.has_mask else None
            with self.explaining(draft):
                self.finish(draft, {} if self.suffix == ".npy" else self._write(draft, tensors, mask))
