"""A node in ONNX's text syntax, as `printable_node` writes it, as a call of `make_node`, or as protobuf prints it."""

import re
from typing import Any

from ..._errors import PoolError, missing_from
from .. import literals
from ..reading import OperatorUse, Unstated, is_unpooling, pools_first

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_FIELD = re.compile(rf"\b(\w+)\s*:\s*({_STRING}|\[[^\[\]]*\]|[-+\w.]+)")
_BLOCK = re.compile(r"\battribute\s*(?::\s*)?\{([^{}]*)\}")
_NODE = re.compile(
    r"(?<![\w.:/])(?P<name>(?:[\w.]{1,64}(?:\.|::))?(?:(?:QLinear)?(?:Global)?(?:Max|Average|Lp)Pool|MaxUnpool))\s*"
    r"(?:<(?P<before>[^<>]*)>\s*|\[(?P<printable>(?:[^\[\]]|\[[^\[\]]*\])*)\]\s*)?"
    r"\((?P<inputs>[^()=]*)\)(?:\s*<(?P<after>[^<>]*)>)?"
)
_MAKE_NODE = re.compile(r"""\bmake_node\((?=\s*(?:op_type\s*=\s*)?["'](?P<name>\w*Pool|MaxUnpool)["'])""")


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
        raise missing_from("text", "one name in each attribute", block)
    name = str(fields["name"][0])
    if "ints" in fields:
        return name, fields["ints"]
    values = [value for kind in ("i", "f", "s") for value in fields.get(kind, [])]
    return name, values[0] if len(values) == 1 else Unstated(name)


def _with_shape(use: OperatorUse, inputs: Any) -> OperatorUse:
    """Add the third input of a MaxUnpool to its attributes, as a value that is only named."""
    if not is_unpooling(use.name):
        return use
    if isinstance(inputs, Unstated):  # Such a list may have a third item.
        inputs = ["", "", inputs.source]
    has_shape = isinstance(inputs, list | tuple) and len(inputs) > 2 and inputs[2]
    return use._replace(attributes={"output_shape": Unstated(str(inputs[2])), **use.attributes}) if has_shape else use


def _from_protobuf(text: str) -> OperatorUse:
    rest = _BLOCK.sub("", text)
    fields = _fields(rest)
    if len(fields.get("op_type", [])) != 1 or re.search(r"\battribute\s*[:{]", rest):
        raise PoolError("text", "text must be exactly one pooling node, with each attribute whole.")
    name = ".".join(str(part) for part in fields.get("domain", []) + fields["op_type"] if part)
    outputs = sum(map(bool, fields.get("output", [])))
    use = OperatorUse(name, dict(map(_attribute, _BLOCK.findall(text))), outputs=outputs)
    return _with_shape(use, fields.get("input"))


def _from_call(rest: str) -> OperatorUse:
    positional, attributes = literals.arguments(literals.between_parentheses(rest))
    names = ("op_type", "inputs", "outputs", "name", "doc_string", "domain")
    own = dict(zip(names, positional, strict=False)) | {
        name: attributes.pop(name) for name in names if name in attributes
    }
    outputs = sum(map(bool, own["outputs"])) if isinstance(own.get("outputs"), list | tuple) else 1
    name = ".".join(str(part) for part in (own.get("domain"), own["op_type"]) if part)
    return _with_shape(OperatorUse(name, attributes, outputs=outputs), own.get("inputs"))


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
    code = literals.without_comments(text)
    if made := pools_first([*_MAKE_NODE.finditer(code)]):
        if len(made) > 1:
            raise PoolError("text", f"text must have exactly one pooling node; it has {len(made)}.")
        return _from_call(code[made[0].end() :])
    nodes = pools_first([node for node in _NODE.finditer(text) if _written(node) or "Global" in node["name"]])
    if not nodes:
        return None
    if len(nodes) > 1:
        raise PoolError("text", f"text must have exactly one pooling node; it has {len(nodes)}.")
    unnamed, attributes = literals.arguments(re.sub(r":\s*\w+\s*=", "=", _written(nodes[0])))
    if unnamed:
        raise missing_from("text", "a name for each attribute", _written(nodes[0]))
    use = OperatorUse(nodes[0]["name"], attributes, outputs=_outputs(text[: nodes[0].start()]))
    return _with_shape(use, [name.strip().strip('%"') for name in nodes[0]["inputs"].split(",")])
