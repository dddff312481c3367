"""The label that `fix` stores with the nodes of a layer that it writes as several operators.

A label says how to make the same graph again. So a reader can check the nodes, and then knows what they compute.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from .._errors import PoolError
from .._frameworks import runtime_named
from .._frameworks.findings import FoundLayer, Handle, Unmodelled
from .._frameworks.framework import ModelFormat
from .._frameworks.graph import TargetGraph
from .._layer.layer import checked
from .._layer.scope import framework_type
from .._translating.translate import Limits, graph_forms

_WRITTEN = "poolhouse fix has written it as several operators, which were checked against their label."


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, ser_json_inf_nan="constants")

    version: Literal[1]
    params: dict[str, Any]
    dtype: str
    keeps_axes: bool
    to: str
    integer_only: bool
    is_plainest: bool
    """Whether the graph is the plainest form, and not the most exact."""


def labelled_layer(text: str, handle: Handle, model_format: ModelFormat) -> tuple[FoundLayer, TargetGraph]:
    """Return the layer that a label describes, and its graph."""
    layer = FoundLayer(handle, operator="poolhouse fix", notes=[_WRITTEN], is_written=True)
    try:
        label = Label.model_validate_json(text)
        params, to = checked(label.params), runtime_named(label.to, "to")
        if to.dialect.name != model_format.framework or layer.shape is None:
            raise PoolError("to", "the label does not suit this file")
        forms = graph_forms(params, layer.shape, framework_type(params, label.dtype), to, Limits(label.integer_only))
    except (ValidationError, PoolError):
        raise Unmodelled(
            "Its label says that poolhouse fix wrote it, but does not describe a layer with its input."
        ) from None
    form = forms[0 if label.is_plainest else -1]
    layer.params, layer.dtype, layer.keeps_axes = label.params, label.dtype, label.keeps_axes
    if form.reasons:
        layer.inexact_because = f"its operators are not exact: {'; '.join(form.reasons)}"
        layer.bound = form.bound["absolute"] if form.bound and not form.bound["relative"] else None
    return layer, form.graph
