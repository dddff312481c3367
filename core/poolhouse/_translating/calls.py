"""Find the one call of a pooling operator in Python source, or in a printed model."""

import re

from .._errors import PoolError
from .._frameworks import literals
from .._frameworks.operators import dialect_of, is_pooling
from .._frameworks.reading import OperatorUse, pools_first

_CALL = re.compile(r"(?<![\w.])(?<!def )(?<!::)(?!self\.)(?P<name>\w+(?:(?:\.|::)\w+)*) ?\(")
_FOREIGN = re.compile(r"(paddle|fluid|mxnet|mx|gluon|mindspore|flax|linen|nnx|jax|haiku|hk|mlx|chainer|oneflow)\.")
_GRAPH_VALUE = re.compile(r"(?<![\w)\]])%([\w.]+)")
_GRAPH_CALL = re.compile(r"call_function\[target=([\w.]+)\]\(args = \((.{0,256}?),?\), kwargs = \{([^{}]*)\}\)")


def _as_variable(value: re.Match[str]) -> str:
    return "_" + value[1].replace(".", "_")


def _as_call(node: re.Match[str]) -> str:
    """Return a node of a printed FX graph as the Python call that it stands for."""
    return f"{node[1]}({node[2]}, {node[3].replace(':', '=')})"


def read(text: str) -> OperatorUse | None:
    code = literals.without_comments(_GRAPH_CALL.sub(_as_call, text))
    calls = [call for call in _CALL.finditer(code) if "pool" in call[1].lower() and is_pooling(call[1])]
    calls = pools_first([call for call in calls if call[1] != "pool"])  # a variable that holds the layer
    if not calls:
        return None
    if len(calls) > 1:
        raise PoolError("text", f"text must have exactly one pooling layer; it has {len(calls)}.")
    if foreign := _FOREIGN.match(calls[0][1]):
        raise PoolError("text", f"text is a layer of {foreign[1]}, which is not a dialect and has defaults of its own.")
    written = literals.between_parentheses(code[calls[0].end() :])
    arguments, attributes = literals.arguments(_GRAPH_VALUE.sub(_as_variable, written))
    return OperatorUse(calls[0][1], attributes, arguments, dialect=dialect_of(calls[0][1]))
