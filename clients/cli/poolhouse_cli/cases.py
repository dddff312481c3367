"""The cases of a vectors folder as one batch, so that one cause must explain them all."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import poolhouse
from poolhouse import PoolError
from poolhouse._internal import Array, checked, is_float, manifests

_BY_AXIS = ("ksize", "strides", "dilations", "explicit_paddings", "output_size")


def _with_batch_axis(params: dict[str, Any], resolved: Any) -> dict[str, Any]:
    """Return the parameters with N added to the layout. A list for all the axes becomes one for the spatial axes."""
    letters = resolved["data_format"]
    added = "N" if "C" in letters else "NC"
    params = {name: resolved.get(name) if name in _BY_AXIS else value for name, value in params.items()}
    if "C" in letters and len(resolved.get("ksize", ())) == len(letters):  # it pools channels
        params |= {name: [1, *resolved[name]] for name in ("ksize", "strides")}
    return params | {"data_format": added + letters, "output_format": added + resolved["output_format"]}


class Cases:
    def __init__(self, folder: Path) -> None:
        params, tensors = manifests.read_vectors(folder)
        inputs = tensors["inputs"]
        self.runtime: str = checked(params).runtime.name
        self._count, self._case_cells, self._output_shape = len(inputs), inputs[0].size, tensors["outputs"].shape
        resolved = poolhouse.output_shape(inputs.shape[1:], inputs.dtype, **params)["params"]
        self._params = params if "N" in resolved["data_format"] else _with_batch_axis(params, resolved)
        letters = self._params.get("data_format", resolved["data_format"])
        sizes = dict(zip(resolved["data_format"], inputs.shape[1:], strict=True))
        self._batch = sizes.get("N", 1)
        self._x = inputs.reshape(-1, *(sizes.get(letter, 1) for letter in letters[1:]))
        self._about: Any = poolhouse.output_shape(self._x.shape, self._x.dtype, **self._params)
        self.output_type: str = self._about["dtype"]
        self.is_backward = "output_gradients" in tensors
        self.gives_indices: bool = checked(params).return_indices and not self.is_backward
        self._counts_through_batch = bool(self._about.get("index_steps", [0])[0])
        self._shape: Any = self._about["shape"]
        """The shape of what a block gives for the whole batch. `_letters` names its axes."""
        self._letters = self._about["params"]["output_format"]
        if self.is_backward:
            self._params = self._params | {"output_gradient": self._joined(tensors["output_gradients"])}
            self._shape, self._letters = self._x.shape, letters
        self._check_recorded(folder, tensors)

    def _check_recorded(self, folder: Path, tensors: dict[str, Array]) -> None:
        """Refuse a folder whose outputs are not its layer's, as the verdict must be about those that it holds."""
        found = (poolhouse.gradient if self.is_backward else poolhouse.pool)(self._x, **self._params)
        values, *indices = found if isinstance(found, tuple) else (found,)
        recorded = self._joined(tensors["outputs"])
        with np.errstate(invalid="ignore"):
            is_same = np.array_equal(values, recorded, equal_nan=True)
        if not is_same and not indices and is_float(self.output_type):
            # The release that wrote the folder may have added floats in another order.
            answer: Any = poolhouse.compare(self._x, expected=recorded, printed="neither", **self._params)
            is_same = self.runtime in answer["runtimes"]
        if indices and "indices" in tensors:
            is_same &= np.array_equal(indices[0], self._joined_indices(tensors["indices"], self._counts_through_batch))
        if not is_same:
            raise PoolError("DIR", f"{folder}: the manifest's layer does not give the folder's outputs.")

    def _joined(self, dump: Array) -> Array:
        """Return a dump that holds one case after another as the output of the whole batch."""
        shape, at = self._shape, self._letters.index("N")
        if dump.size == math.prod(shape):
            by_case = dump.reshape(self._count, *shape[:at], self._batch, *shape[at + 1 :])
            return np.moveaxis(by_case, 0, at).reshape(shape)
        if at or self.is_backward or dump.size % (self._count * self._batch):
            wanted = f"{math.prod(shape)} values, to fill {list(self._output_shape)}"
            advice = f"Check that the block ran all {self._count} cases"
            raise PoolError("expected", f"expected must have {wanted}; got {dump.size}. {advice}.")
        return dump.ravel()  # a fault may change the output's size

    def _joined_indices(self, dump: Array, through_batch: bool) -> Array:
        """Return the indices as one batch. Each case counts from 0, but some frameworks count on through the batch."""
        self._joined(dump)  # refuses a wrong size
        starts = np.arange(self._count)[:, None] * self._case_cells * through_batch
        return self._joined(dump.reshape(self._count, -1) + starts)

    def compare(self, library: Any, dump: list[Array], is_printed: bool, dialects: Any) -> Any:
        if self.is_backward and dump[1:]:
            raise PoolError("expected", "expected must be one array, as a backward kernel gives no indices.")
        values, params = self._joined(dump[0]), self._params | {"printed": "expected" if is_printed else "neither"}
        if is_float(values.dtype.name) and not is_float(self.output_type):
            params = params | {"output_dtype": self.output_type}  # or fractions would be taken to ask for floats

        def answer_for(through_batch: bool) -> Any:
            expected = (values, self._joined_indices(dump[1], through_batch)) if dump[1:] else values
            return library.compare(self._x, expected=expected, dialects=dialects, **params)

        answer = answer_for(self._counts_through_batch)
        if dump[1:] and answer["pattern"]:  # they may be numbered as a framework of the other habit does
            other = answer_for(not self._counts_through_batch)
            answer = answer if other["pattern"] or self.runtime in other["runtimes"] else other
        if self.runtime not in answer["runtimes"]:
            which = "N" if self._batch == 1 else f"N // {self._batch}"
            answer["notes"].append(f"A position is [{', '.join(self._letters)}], and {which} numbers the case from 0.")
        return answer
