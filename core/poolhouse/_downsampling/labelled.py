"""What an xarray DataArray has beyond its values. xarray itself is never imported."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import refusal
from .._kernels import Rule
from .._types import Array
from .step import Step


def in_order(factors: Any, dims: Sequence[Any]) -> Any:
    if not isinstance(factors, Mapping):
        return factors
    if not factors.keys() <= set(dims):
        raise refusal("factors", f"named as the input's axes are: {', '.join(map(str, dims))}", list(factors))
    return [factors.get(dim, 1) for dim in dims]


def _centres(cells: Array, factors: tuple[int, ...], trims: bool) -> Array:
    """The mean of each block's numbers or times, and the first of any other labels."""
    is_time = cells.dtype.kind in "mM"
    never = np.iinfo(np.int64).min  # NaT
    rule = Rule("avg", "int64", "int64", never, never) if is_time else Rule("avg", "float64", "float64")
    step = Step(rule, factors, trims)
    if not is_time and cells.dtype.kind not in "iuf":
        pairs = zip(step.output_shape(cells.shape), factors, strict=True)
        return cells[tuple(slice(0, size * factor, factor) for size, factor in pairs)]
    means = step.new_output(cells, is_masked=False)
    step.fill(cells.astype(rule.in_type), means, None)
    return means if cells.dtype.kind in "iu" else means.astype(cells.dtype)


def like(source: Any, values: Any, step: Step) -> Any:
    by_name, coords = dict(zip(source.dims, step.factors, strict=True)), {}
    for name, coord in source.coords.items():
        factors = tuple(by_name[dim] for dim in coord.dims)
        is_kept = all(factor == 1 for factor in factors)
        coords[name] = coord.dims, coord.data if is_kept else _centres(coord.values, factors, step.trims), coord.attrs
    return type(source)(values, coords, source.dims, source.name, source.attrs)
