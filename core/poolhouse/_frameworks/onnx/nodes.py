"""A node in ONNX's text syntax, as `printable_node` writes it, as a call of `make_node`, or as protobuf prints it."""

import re
from typing import Any

from ..._errors import PoolError, refusal
from .. import literals
from ..reading import OperatorUse, Unstated

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_FIELD = re.compile(rf"\b(\w+)\s*:\s*({_STRING}|\[[^\[\]]*\]|[-+\w.]+)")
_BLOCK = re.compile(r"\battribute\s*(?::\s*)?\{([^{}]*)\}")
_NODE = re.compile(
    r"(?<![\w.:/])(?P<name>(?:[\w.]{1,64}(?:\.|::))?(?:QLinear)?(?:Global)?(?:Max|Average|Lp)Pool)\s*"
    r"(?:<(?P<before>[^<>]*)>\s*|\[(?P<printable>(?:[^\[\]]|\[[^\[\]]*\])*)\]\s*)?"
    r"\([^()=]*\)(?:\s*<(?P<after>[^<>]*)>)?"
)
_MAKE_NODE = re.compile(r"""\bmake_node\((?=\s*(?:op_type\s*=\s*)?["']\w*Pool["'])""")


def to_text(given: Any) -> str | None:
    return str(given) if type(given).__name__ == "NodeProto" else None


def _fields(text: str) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name, written in _FIELD.findall(text):
        (value,), _ = literals.arguments(written)
        found.setdefault(name, []).extend(value if isinstance(value, list) else [value])
    return found


def _attribute(block: str) -> tuple[str, Any]:
    fields = _fields(block)
    if len(fields.get("name", [])) != 1:
        raise refusal("text", "with one name in each attribute", block)
    name = str(fields["name"][0])
    if "ints" in fields:
        return name, fields["ints"]
    values = [value for kind in ("i", "f", "s") for value in fields.get(kind, [])]
    return name, values[0] if len(values) == 1 else Unstated(name)


def _from_protobuf(text: str) -> OperatorUse:
    rest = _BLOCK.sub("", text)
    fields = _fields(rest)
    if len(fields.get("op_type", [])) != 1 or re.search(r"\battribute\s*[:{]", rest):
        raise PoolError("text", "text must be exactly one pooling node, with each attribute whole.")
    name = ".".join(str(part) for part in fields.get("domain", []) + fields["op_type"] if part)
    outputs = sum(map(bool, fields.get("output", [])))
    return OperatorUse(name, dict(map(_attribute, _BLOCK.findall(text))), outputs=outputs)


def _from_call(rest: str) -> OperatorUse:
    positional, attributes = literals.arguments(literals.between_parentheses(rest))
    names = ("op_type", "inputs", "outputs", "name", "doc_string", "domain")
    own = dict(zip(names, positional, strict=False)) | {
        name: attributes.pop(name) for name in names if name in attributes
    }
    outputs = sum(map(bool, own["outputs"])) if isinstance(own.get("outputs"), list | tuple) else 1
    return OperatorUse(
        ".".join(str(part) for part in (own.get("domain"), own["op_type"]) if part), attributes, outputs=outputs
    )


def _outputs(before: str) -> int:
    """Return how many outputs the text before an operator names. One that is left out has an empty name."""
    line = re.sub(_STRING, lambda name: "x" * (name[0] != '""'), before[-1024:].rstrip().rpartition("\n")[2])
    names = re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", line).rpartition("{")[2]
    return sum(bool(name.strip(" %=")) for name in names.split(",")) if names.endswith("=") else 1


def _written(node: re.Match[str]) -> str:
    return node["before"] or node["printable"] or node["after"] or ""


def from_text(text: str) -> OperatorUse | None:
    if re.search(r'\bop_type\s*:\s*"', text):
        return _from_protobuf(text)
    if made := _MAKE_NODE.split(literals.without_comments(text))[1:]:
        if len(made) > 1:
            raise PoolError("text", f"text must have exactly one pooling node; it has {len(made)}.")
        return _from_call(made[0])
    nodes = [node for node in _NODE.finditer(text) if _written(node) or "Global" in node["name"]]
    if not nodes:
        return None
    if len(nodes) > 1:
        raise PoolError("text", f"text must have exactly one pooling node; it has {len(nodes)}.")
    unnamed, attributes = literals.arguments(re.sub(r":\s*\w+\s*=", "=", _written(nodes[0])))
    if unnamed:
        raise refusal("text", "with a name for each attribute", _written(nodes[0]))
    return OperatorUse(nodes[0]["name"], attributes, outputs=_outputs(text[: nodes[0].start()]))
