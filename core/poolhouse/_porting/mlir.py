"""Read one pooling operation of MLIR. The text is only matched, never evaluated."""

import json
import re
from typing import Any, NamedTuple

from .._errors import refusal
from .._frameworks import FRAMEWORKS
from .._frameworks.framework import Framework

LONGEST = 16384

_TYPES = {"f32": "float32", "f64": "float64", "f16": "float16", "bf16": "bfloat16"}
_TYPES |= {f"{sign}{bits}": f"int{bits}" for sign in ("i", "si") for bits in (8, 16, 32, 64)}
_TYPES |= {f"{sign}{bits}": f"uint{bits}" for sign in ("u", "ui") for bits in (8, 16)}

_BY_PREFIX = {one.reader.mlir.prefix: one for one in FRAMEWORKS.values() if one.reader.mlir}
_EXAMPLES = " or ".join(
    f"{one.reader.mlir.prefix}.{one.reader.mlir.example}" for one in FRAMEWORKS.values() if one.reader.mlir
)
_OPERATION = re.compile(rf"\b({'|'.join(_BY_PREFIX)})\.(\w*pool\w*)", re.IGNORECASE)
_VALUE = r'"[^"]*"|\[[^\]]*\]|array<[^>]*>|dense<[^>]*>|[-+\w.]+'
_ATTRIBUTE = re.compile(rf'\b(\w{{1,64}})"?\s*=\s*({_VALUE})(\s*:\s*(?:tensor<[^>]*>|\w+))?')
_TENSOR = re.compile(r"tensor<\s*(\*x|(?:(?:\d{1,12}|\?)x)*)\s*(!quant\.uniform<(?:[^<>]|<[^<>]*>)*>|[!\w.]+)\s*>")
_SCALE_AND_ZERO = r"([-+\d.eE]+)\s*(?::\s*([-+]?\d{1,12}))?"
_QUANTIZED = re.compile(rf"!quant\.uniform<\s*(\w+)(?:<[^>]*>)?\s*:\s*f32\s*,\s*{_SCALE_AND_ZERO}\s*>")


class Tensor(NamedTuple):
    shape: list[int | None] | None
    """None if even the rank is unknown."""
    dtype: str
    quantization: tuple[float, int] | None


def _literal(text: str) -> Any:
    listed = re.sub(r"\s*:\s*[su]?i\d+", "", re.sub(r"^array<\w+:?(.*)>$", r"[\1]", text, flags=re.DOTALL))
    try:
        return json.loads(re.sub(r"^dense<(.*)>$", r"\1", listed, flags=re.DOTALL))
    except (ValueError, RecursionError):
        return text


def _tensor(text: str) -> Tensor | None:
    found = _TENSOR.search(text)
    if not found:
        if "tensor<" in text:
            raise refusal("text", "with tensor types such as tensor<1x?x8x3xf32>", text.strip())
        return None
    sizes, element, quantization = found[1], found[2], None
    if quantized := _QUANTIZED.fullmatch(element):
        try:
            element, quantization = quantized[1], (float(quantized[2]), int(quantized[3] or 0))
        except ValueError:
            raise refusal("text", "with a number as the scale", quantized[2]) from None
    if element not in _TYPES:
        raise refusal("text", "with float, integer or per-tensor !quant.uniform elements", element)
    shape = None if sizes == "*x" else [None if size == "?" else int(size) for size in sizes.split("x")[:-1]]
    return Tensor(shape, _TYPES[element], quantization)


def read(text: Any) -> tuple[Framework, str, dict[str, Any], Tensor | None, Tensor | None]:
    """The framework, the operator, its attributes, and its operand and result if their types are stated."""
    if not isinstance(text, str) or len(text) > LONGEST:
        raise refusal("text", f"a line of MLIR of at most {LONGEST} characters", text)
    code = " ".join(re.sub(r"(?m)(^|\s)//.*$", "", text).split())
    operations = list(_OPERATION.finditer(code))
    if len(operations) != 1:
        raise refusal("text", f"MLIR with exactly one pooling operation, such as {_EXAMPLES}", text)
    rest = code[operations[0].end() :]
    groups = re.match(r'"?\s*(?:\([^)]*\))?((?:\s*<?\{[^}]*\}>?)*)', rest)
    assert groups  # every part is optional
    attributes = {found[1]: _literal(found[2]) for found in _ATTRIBUTE.finditer(groups[1]) if found[1][0] != "_"}
    types = rest[groups.end() :]
    operand, _, result = types.partition("->") if types.lstrip().startswith(":") else ("", "", "")
    prefix, operator = operations[0].groups()
    return _BY_PREFIX[prefix.casefold()], operator, attributes, _tensor(operand), _tensor(result)
