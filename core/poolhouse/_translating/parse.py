"""A layer as its framework writes it becomes poolhouse's parameters."""

from collections.abc import Mapping
from typing import Any

from .._errors import PoolError, refusal
from .._explaining.shape import checked_shape, output_shape
from .._frameworks import FRAMEWORKS, operators, unknown_runtime
from .._frameworks.framework import Framework
from .._frameworks.reading import DeclaredType, OperatorUse
from .._layer.layer import checked
from .._layer.unpooling import checked_unpooling
from .._types import plain, type_name
from . import pasted
from .answers import ParseAnswer
from .lowering.unpooled import unpooled_sizes

_DROPS_AXES = "The layer drops the pooled axes, as keepdims is false. pool keeps them, with size 1: squeeze them."
_UNPOOLS = "This is an unpooling layer: params are for unpool, not for pool."


def _normal(params: dict[str, Any]) -> dict[str, Any]:
    return checked(params).stated


def _contradictions(declared: DeclaredType, actual: list[int | None], dtype: str) -> list[str]:
    found = []
    shape = actual if declared.shape is None else declared.shape
    pairs = zip(shape, actual, strict=False)
    if len(shape) != len(actual) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        found.append(f"The declared result shape {shape} contradicts the attributes, which give {actual}.")
    if declared.dtype != dtype:
        found.append(f"The declared result type {declared.dtype} contradicts the input, which gives {dtype}.")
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


def _input_shape(operand: DeclaredType, params: dict[str, Any]) -> list[int | None]:
    unknown: list[int | None] = [None] * len(params.get("data_format", "NCHW"))
    return unknown if operand.shape is None else operand.shape


def _unpooling(params: dict[str, Any], use: OperatorUse, warnings: list[str]) -> ParseAnswer:
    """Return the answer for an unpooling layer. If its max is not stated, the reader has warned of that."""
    operand, has_windows = use.operand, "ksize" in params or "output_size" in params
    if operand and operand.quantization:
        params = params | dict(zip(("input_scale", "input_zero_point"), operand.quantization, strict=True))
    valid = checked_unpooling(params if has_windows else params | {"ksize": 1})
    stated = {name: value for name, value in valid.stated.items() if name in params}
    answer: ParseAnswer = {"operation": "unpool", "params": stated, "warnings": [_UNPOOLS, *warnings]}
    if operand:
        shape = _input_shape(operand, params)
        answer["input"] = {"shape": shape, "dtype": operand.dtype}
        if has_windows and (valid.output_shape or not valid.output_size):
            sizes = unpooled_sizes(valid, checked_shape(shape), type_name(operand.dtype)).result.values()
            actual = [size if isinstance(size, int) else None for size in sizes]
            answer["warnings"] += _contradictions(use.result, actual, operand.dtype) if use.result else []
    return answer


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
    For an unpooling layer, `operation` is "unpool", and `params` are for `unpool`.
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
    if found.unpools:
        return _unpooling(params, operation, warnings)
    operand, result = operation.operand, operation.result
    if operand is None:
        return {"params": _normal(params), "warnings": warnings}

    params, contradictions = _with_quantization(framework, params, operand, result)
    params = _normal(params)
    shape = _input_shape(operand, params)
    actual = output_shape(shape, operand.dtype, **params)
    if found.drops_axes:
        actual["shape"] = [size for at, size in zip(params["data_format"], actual["shape"], strict=True) if at in "NC"]
    warnings += contradictions + (_contradictions(result, actual["shape"], actual["dtype"]) if result else [])
    return {"params": params, "input": {"shape": shape, "dtype": operand.dtype}, "warnings": warnings}
