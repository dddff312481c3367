"""Read one pooling operation of MLIR. The text is only matched, never evaluated."""

import json
import re
from typing import Any

from .._errors import PoolError, missing_from
from .._frameworks import FRAMEWORKS
from .._frameworks.reading import DeclaredType, OperatorUse, Unstated

_TYPES = {"f32": "float32", "f64": "float64", "f16": "float16", "bf16": "bfloat16"}
_TYPES |= {f"{sign}{bits}": f"int{bits}" for sign in ("i", "si") for bits in (8, 16, 32, 64)}
_TYPES |= {f"{sign}{bits}": f"uint{bits}" for sign in ("u", "ui") for bits in (8, 16)}

_BY_PREFIX = {one.reader.mlir.prefix: one for one in FRAMEWORKS.values() if one.reader.mlir}
_PREFIX = "|".join(map(re.escape, _BY_PREFIX))
_OTHERS = "|".join(
    re.escape(f"{prefix}.{name}") for prefix, one in _BY_PREFIX.items() for name in one.reader.other_operators
)
_USED = r'(?="? ?[(%{<])'
_POOLING = re.compile(rf"\b(?:{_PREFIX})\.\w{{0,32}}pool\w{{0,32}}{_USED}", re.IGNORECASE | re.ASCII)
_OTHER = re.compile(rf"\b(?:{_OTHERS}){_USED}")

_NAME = r"%[\w.$#-]+"
_OPERANDS = rf'"? ?(?P<operands>\([^)]*\)|{_NAME}(?: ?, ?{_NAME})*)?'
_AFTER_NAME = re.compile(_OPERANDS + r"(?P<attributes>(?: ?<?\{(?:[^{}]|\{[^{}]*\})*\}>?)*)")
_RESULTS = re.compile(rf"({_NAME}(?:, ?{_NAME})*)(?::(\d))? ?= ?[\w. ]*\"?$")
_VALUE = r'"[^"]*"|\[[^\]]*\]|array<[^>]*>|dense<[^>]*>|#[\w.]+<[^<>=]*>|#[\w.]+(?![\w.<])|[-+\w.]+'
_ATTRIBUTE = re.compile(rf'\b(\w{{1,64}})"?\s*=\s*({_VALUE})(\s*:\s*(?:tensor<[^>]*>|\w+))?')
_LISTED_TENSOR = re.compile(r"tensor<(\*|\[[\d?, ]*\]), ?([!\w.]+)>")
_TENSOR = re.compile(r"tensor<\s*(\*x|(?:(?:\d{1,12}|\?)x)*)\s*(!quant\.uniform<(?:[^<>]|<[^<>]*>)*>|[!\w.]+)\s*>")
_SCALE_AND_ZERO = r"([-+\d.eE]+)\s*(?::\s*([-+]?\d{1,12}))?"
_QUANTIZED = re.compile(rf"!quant\.uniform<\s*(\w+)(?:<[^>]*>)?\s*:\s*f32\s*,\s*{_SCALE_AND_ZERO}\s*>")


def _literal(text: str) -> Any:
    if enum := re.fullmatch(r"#[\w.]+<(?:\w+ )?(\w+)>", text):
        return enum[1]
    if text.startswith("#"):
        return Unstated(text)
    listed = re.sub(r"\s*:\s*[su]?i\d+", "", re.sub(r"^array<\w+:?(.*)>$", r"[\1]", text, flags=re.DOTALL))
    try:
        return json.loads(re.sub(r"^dense<(.*)>$", r"\1", listed, flags=re.DOTALL))
    except (ValueError, RecursionError):
        return text


def _as_builtin(listed: re.Match[str]) -> str:
    """Rewrite a type such as `tensor<[1,?],f32>` as `tensor<1x?xf32>`."""
    return "tensor<" + "x".join([*re.findall(r"\d+|[?*]", listed[1]), listed[2]]) + ">"


def _tensor(text: str) -> DeclaredType | None:
    found = _TENSOR.search(_LISTED_TENSOR.sub(_as_builtin, text))
    if not found:
        if "tensor<" in text:
            raise missing_from("text", "tensor types such as tensor<1x?x8x3xf32>", text.strip())
        return None
    sizes, element, quantization = found[1], found[2], None
    if quantized := _QUANTIZED.fullmatch(element):
        try:
            element, quantization = quantized[1], (float(quantized[2]), int(quantized[3] or 0))
        except ValueError:
            raise missing_from("text", "a number as the scale", quantized[2]) from None
    if element == "unk":
        return None
    if element not in _TYPES:
        raise missing_from("text", "float, integer or per-tensor !quant.uniform elements", element)
    shape = None if sizes == "*x" else [None if size == "?" else int(size) for size in sizes.split("x")[:-1]]
    return DeclaredType(shape, _TYPES[element], quantization)


def _definitions(code: str) -> dict[str, str]:
    """Return the text that defines each value of the last function, by the value's name."""
    _, *parts = re.split(rf"({_NAME})(?:, {_NAME})? ?= ?(?:[\w.]+ wraps )?", re.split(r"\bfunc\b", code)[-1])
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _scalar_or_dense(name: str, definitions: dict[str, str]) -> Any:
    definition = definitions.get(name, "")
    if re.match(r'"?\w+\.(?:constant\.none|NoValue)\b', definition):
        return None
    scalar = re.match(r'"?\w+\.constant\.(?:int|bool|float)(?: |"\(\) ?<?\{value = )([-+\w.]+)', definition)
    dense = re.match(r'"?\w+\.(?:pseudo_)?[cC]onst(?:ant)?\b[^%]*?(dense<[^>]*>)', definition)
    found = scalar or dense
    return _literal(found[1]) if found else Unstated(name)


def _constant(name: str, definitions: dict[str, str]) -> Any:
    listed = re.match(r'"?[\w.]+\.ListConstruct\b' + _OPERANDS, definitions.get(name, ""))
    if not listed:
        return _scalar_or_dense(name, definitions)
    items = [_scalar_or_dense(item, definitions) for item in re.findall(_NAME, listed["operands"] or "")[:11]]
    return next((item for item in items if isinstance(item, Unstated)), items)


def _outputs(before: str) -> int:
    results = _RESULTS.search(before[-256:])
    return int(results[2] or results[1].count("%")) if results else 1


def read(text: str) -> OperatorUse | None:
    code = " ".join(re.sub(r"(?m)(^|\s)//.*$", "", text).split())
    names = list(_POOLING.finditer(code)) or list(_OTHER.finditer(code))
    if not names:
        return None
    if len(names) > 1:
        raise PoolError("text", f"text must have exactly one pooling operation; it has {len(names)}.")
    name, before, rest = names[0][0], code[: names[0].start()], code[names[0].end() :]
    parts = _AFTER_NAME.match(rest)
    assert parts  # every part is optional
    written = _ATTRIBUTE.finditer(parts["attributes"])
    definitions, operands = _definitions(before), re.findall(_NAME, parts["operands"] or "")[:11]
    types = rest[parts.end() :]
    operand, _, result = types.partition("->") if types.lstrip().startswith(":") else ("", "", "")
    return OperatorUse(
        name,
        {found[1]: _literal(found[2]) for found in written if found[1][0] != "_"},
        [None, *(_constant(one, definitions) for one in operands[1:])],
        _outputs(before),
        _tensor(operand),
        _tensor(result.partition("%")[0]),
        _BY_PREFIX[name.rpartition(".")[0].lower()].name,
    )
