"""A layer as its framework writes it becomes poolhouse's parameters."""

from collections.abc import Mapping
from typing import Any

from .._errors import PoolError, refusal
from .._explaining.answers import ShapeAnswer
from .._explaining.shape import output_shape
from .._frameworks import FRAMEWORKS, operators, unknown_runtime
from .._frameworks.framework import Framework
from .._frameworks.reading import DeclaredType, OperatorUse
from .._layer.layer import checked
from .._types import plain
from . import pasted
from .answers import ParseAnswer

_DROPS_AXES = "The layer drops the pooled axes, as keepdims is false. pool keeps them, with size 1: squeeze them."


def _normal(params: dict[str, Any]) -> dict[str, Any]:
    return checked(params).stated


def _contradictions(declared: DeclaredType, actual: ShapeAnswer) -> list[str]:
    found = []
    shape = actual["shape"] if declared.shape is None else declared.shape
    pairs = zip(shape, actual["shape"], strict=False)
    if len(shape) != len(actual["shape"]) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        found.append(f"The declared result shape {shape} contradicts the attributes, which give {actual['shape']}.")
    if declared.dtype != actual["dtype"]:
        found.append(f"The declared result type {declared.dtype} contradicts the input, which gives {actual['dtype']}.")
    return found


def _with_quantization(
    framework: Framework, params: dict[str, Any], operand: DeclaredType, result: DeclaredType | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the parameters with the types' scales and zero points, and a warning if the result's cannot be right."""
    mlir = framework.reader.mlir
    requantizes = (mlir and mlir.requantizes) or checked(params).runtime.dialect.is_global_average
    kept = None
    if operand.quantization:
        scale, zero_point = operand.quantization
        params = {"input_scale": scale, "input_zero_point": zero_point} | params
        kept = params["input_scale"], params.get("output_zero_point", zero_point)
        if requantizes and result and result.quantization:
            params["output_scale"], params["output_zero_point"] = result.quantization
    if requantizes or not result or result.quantization == kept:
        return params, []
    declared = f"The declared result's scale and zero point {result.quantization}"
    return params, [f"{declared} contradict {framework.title}'s pooling, which gives {kept}."]


def _framework(dialect: Any) -> Framework:
    if not isinstance(dialect, str) or dialect.lower() not in FRAMEWORKS:
        allowed = f"one of {', '.join(FRAMEWORKS)}, as the layer does not show whose it is"
        raise unknown_runtime("dialect", allowed, dialect)
    return FRAMEWORKS[dialect.lower()]


def _from_parts(dialect: Any, operator: Any, attributes: Any) -> OperatorUse:
    name = operator.decode(errors="replace") if isinstance(operator, bytes) else plain(operator)
    if type(name) is int:
        name = _framework(dialect).reader.operator_codes.get(name)
    if not isinstance(name, str):
        raise refusal("operator", "the name or code of a pooling operator", operator)
    if not isinstance(attributes, Mapping | None):
        raise refusal("attributes", "a mapping of names to values", attributes)
    return OperatorUse(name, attributes or {}, dialect=operators.dialect_of(name) if dialect is None else None)


def parse(
    text: Any = None,
    *,
    dialect: str | None = None,
    operator: str | int | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> ParseAnswer:
    """Read one layer: a framework's object, its source, printed form, JSON or MLIR; or an `operator` and `attributes`.

    `dialect` is needed only where the layer does not show whose it is. The answer has `params` for `pool`, `warnings`
    about all that they do not express or that had to be assumed, and `input`, with its `shape` and `dtype`, if stated.
    """
    if text is not None and (operator is not None or attributes is not None):
        raise PoolError("text", "text must be unset when operator or attributes is given.")
    if text is None and operator is None:
        raise PoolError("text", "text is required, unless operator and attributes are given.")
    operation = _from_parts(dialect, operator, attributes) if text is None else pasted.read(text)
    framework = _framework(operation.dialect or dialect)
    params, found = operators.read(framework.name, operation)
    warnings = [*operation.warnings, *found.warnings, *([_DROPS_AXES] if found.drops_axes else [])]
    if dialect is not None and str(dialect).lower() != framework.name:
        warnings.append(f"dialect is not used, as the layer is {framework.title}'s.")
    operand, result = operation.operand, operation.result
    if operand is None:
        return {"params": _normal(params), "warnings": warnings}

    params, contradictions = _with_quantization(framework, params, operand, result)
    params = _normal(params)
    unknown: list[int | None] = [None] * len(params.get("data_format", "NCHW"))
    shape = unknown if operand.shape is None else operand.shape
    actual = output_shape(shape, operand.dtype, **params)
    if found.drops_axes:
        actual["shape"] = [size for at, size in zip(params["data_format"], actual["shape"], strict=True) if at in "NC"]
    warnings += contradictions + (_contradictions(result, actual) if result else [])
    return {"params": params, "input": {"shape": shape, "dtype": operand.dtype}, "warnings": warnings}
