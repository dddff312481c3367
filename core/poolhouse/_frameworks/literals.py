"""Values in Python's syntax, or in JSON. The text is parsed, never executed."""

import ast
import json
import re
from typing import Any

from .._errors import missing_from, refusal
from .reading import Unstated

_STRING = r""""[^"\n]*"|'[^'\n]*'"""
_LONGEST = 4096
_JSON_WORDS = {"true": True, "false": False, "null": None}
_WARNED_OF = re.compile(r"\\|(?<![\w.])([\d.]+)(?=and|else|for|i[fns]|not|or)")
"""Python's parser prints warnings about odd escapes, and about a number that touches a keyword."""
_MALFORMED = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


def _tree(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise ValueError
    return ast.parse(_WARNED_OF.sub(r"\1 ", text), mode="eval").body


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in _JSON_WORDS:
        return _JSON_WORDS[node.id]
    if isinstance(node, ast.Dict):
        return {
            ast.literal_eval(key or value): _value(value) for key, value in zip(node.keys, node.values, strict=True)
        }
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".Size") and len(node.args) == 1:
        node = node.args[0]  # A tensor's shape is printed so.
    try:
        return ast.literal_eval(node)
    except ValueError:
        return Unstated(ast.unparse(node))


def without_comments(code: str) -> str:
    return re.sub(rf"({_STRING})|#.*", lambda found: found[1] or "", code)


def between_parentheses(text: str) -> str:
    """Return the text up to the parenthesis that closes a call which is already open."""
    depth = 1
    for token in re.finditer(rf"{_STRING}|[()]", text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return text[: token.start()]
    raise missing_from("text", "a closing parenthesis after the arguments", text)


def arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Return the arguments by position and by name, from the text between a call's parentheses."""
    try:
        call = _tree(f"f({text})")
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            named = {one.arg: _value(one.value) for one in call.keywords if one.arg}
            if len(named) == len(call.keywords) and not any(isinstance(one, ast.Starred) for one in call.args):
                return [_value(one) for one in call.args], named
    except _MALFORMED:
        pass
    raise missing_from("text", f"well-formed arguments, each written out once, in {_LONGEST} characters", text)


def mapping(text: str) -> dict[Any, Any]:
    """Return the value of a JSON object, or of a dictionary as Python prints it."""
    for read in (json.loads, lambda text: _value(_tree(text))):
        try:
            if isinstance(found := read(text), dict):
                return found
        except _MALFORMED:
            continue
    raise refusal("text", "a well-formed JSON object or dictionary, if it starts as one", text)
