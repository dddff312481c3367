"""From the caller's array, of any kind, to the cells of its levels."""

from dataclasses import replace
from typing import Any, NamedTuple

from .._arrays import cf
from .._arrays.dispatch import as_array, cells_of, is_lazy
from . import weights
from .decoding import decoded, decoded_weights
from .levels import levels_of
from .operation import Downsampling
from .params import Factors, are_whole


class Reduced(NamedTuple):
    levels: list[Any]
    """They are NumPy or Dask arrays."""
    attributes: dict[str, Any]
    """Those of the input that hold for the levels."""
    first: Downsampling
    steps: list[Factors]
    """The factors from each level to the next."""


def _weights_for(x: Any, given: Any) -> Any:
    """Return the weights' cells. They stay lazy only if `x` is, and are otherwise checked before any work is done."""
    cells = decoded_weights(given, cells_of(given, "weights"))
    weights.check_form(cells, x.shape)
    return cells if is_lazy(x) and is_lazy(cells) else weights.checked(as_array(cells, "weights"))


def reduced(source: Any, requests: list[dict[str, Any]], given: Any, out: Any, threads: int | None) -> Reduced:
    """`requests` has the keywords that lead from each level to the next, and `given` is the weights or None."""
    x, nodata, attributes = decoded(source, cells_of(source, keeps_mask=True), requests[0])
    inputs = {"input": x} if given is None else {"input": x, "weights": _weights_for(x, given)}
    with cf.explaining_nodata(requests[0]["nodata"] is None and nodata is not None):
        first, *later = (Downsampling.resolver(keywords | {"nodata": nodata})(inputs) for keywords in requests)
    steps = [one.factors for one in (first, *later)]
    if not later and (out is not None or not is_lazy(x)):
        return Reduced([first.apply(inputs, out, threads)], attributes, first, steps)
    if fractional := [one for one in later if not are_whole(one.factors)]:  # all the levels have one type
        first = replace(first, arithmetic=fractional[0].arithmetic)
    return Reduced(levels_of(first, inputs, steps, threads), attributes, first, steps)
