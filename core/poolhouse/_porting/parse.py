"""A layer as its framework writes it becomes poolhouse's parameters."""

from collections.abc import Mapping
from typing import Any

from .._errors import PoolError, refusal
from .._frameworks import FRAMEWORKS
from .._layer.layer import checked
from . import mlir
from .operators import params_of
from .shape import output_shape


def _normal(params: dict[str, Any]) -> dict[str, Any]:
    return checked(params).model_dump(exclude_unset=True)


def _contradictions(declared: mlir.Tensor, actual: dict[str, Any]) -> list[str]:
    found = []
    shape = actual["shape"] if declared.shape is None else declared.shape
    pairs = zip(shape, actual["shape"], strict=False)
    if len(shape) != len(actual["shape"]) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        found.append(f"The declared result shape {shape} contradicts the attributes, which give {actual['shape']}.")
    if declared.dtype != actual["dtype"]:
        found.append(f"The declared result type {declared.dtype} contradicts the input, which gives {actual['dtype']}.")
    return found


def _from_mlir(text: str) -> dict[str, Any]:
    framework, operator, attributes, operand, result = mlir.read(text)
    params, warnings = params_of(framework.name, operator, attributes), []
    if operand is None:
        return {"params": _normal(params), "warnings": []}
    if operand.quantization:
        params["input_scale"], params["input_zero_point"] = operand.quantization
    requantizes = framework.reader.mlir and framework.reader.mlir.requantizes
    if result and result.quantization and operand.quantization and requantizes:
        params["output_scale"], params["output_zero_point"] = result.quantization
    elif result and result.quantization != operand.quantization and not requantizes:
        declared = f"The declared result's scale and zero point {result.quantization}"
        kept = f"{framework.title}'s pooling keeps the input's"
        warnings.append(f"{declared} contradict the input's {operand.quantization}: {kept}.")
    params = _normal(params)
    shape = [None] * len(params["data_format"]) if operand.shape is None else operand.shape
    actual = output_shape(shape, operand.dtype, **params)
    warnings += _contradictions(result, actual) if result else []
    return {"params": params, "input": {"shape": shape, "dtype": operand.dtype}, "warnings": warnings}


def parse(
    text: str | None = None,
    *,
    dialect: str | None = None,
    operator: str | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Read one line of MLIR as `text`, or a `dialect`'s own `operator` and `attributes`.

    The answer has `params` for `pool`, `warnings` (a declared result type that contradicts the attributes is one), and
    `input`, with its `shape` and `dtype`, if the text states them.
    """
    if text is not None:
        if operator is not None or attributes is not None:
            raise PoolError("text", "text must be unset when operator or attributes is given.")
        return _from_mlir(text)
    if operator is None:
        raise PoolError("text", "text is required, unless dialect, operator and attributes are given.")
    if not isinstance(dialect, str) or dialect.lower() not in FRAMEWORKS:
        raise refusal("dialect", f"one of {', '.join(FRAMEWORKS)}", dialect)
    if not isinstance(operator, str):
        raise refusal("operator", "the operator's name", operator)
    if not isinstance(attributes, Mapping | None):
        raise refusal("attributes", "a mapping of names to values", attributes)
    return {"params": _normal(params_of(dialect.lower(), operator, attributes or {})), "warnings": []}
