"""Keras's layers, and their configurations."""

import json
import re
from typing import Any

from ..._errors import PoolError, missing_from, refusal, shown
from .. import literals
from ..reading import OperatorUse

_PACKAGES = ("keras", "tf_keras", "tensorflow")
_DEFAULT_NAME = re.compile(r"((?:global_|adaptive_)?(?:max|average)_pooling[123]d)(?:_\d+)?")


def is_keras(module: Any) -> bool:
    return str(module).partition(".")[0] in _PACKAGES


def to_text(given: Any) -> str | None:
    """Return a Keras layer as JSON. A subclass may compute anything, so it gets None."""
    kind = type(given)
    if not (is_keras(kind.__module__) and "Pooling" in kind.__name__ and hasattr(given, "get_config")):
        return None
    return json.dumps({"class_name": kind.__name__, "config": given.get_config()}, default=str)


def _from_config(config: dict[Any, Any]) -> OperatorUse:
    """Read the result of `get_config`. That leaves out the class, but the name that Keras gives a layer repeats it."""
    name = _DEFAULT_NAME.fullmatch(str(config.get("name")))
    if not name:
        advice = "for a layer's get_config(), give its class as operator and the configuration as attributes"
        raise PoolError("text", f"text must have class_name and config; {advice}.")
    warning = f"The configuration has no class, so it is taken from the layer's name, {shown(name[0])}."
    return OperatorUse(name[1], config, warnings=[warning])


def from_text(text: str) -> OperatorUse | None:
    if not re.match(r"""\{\s*["']""", text):
        return None
    layer = literals.mapping(text.rstrip(","))
    if "class_name" not in layer:
        return _from_config(layer)
    if not is_keras(layer.get("module", "keras")):
        raise refusal("text", "a layer whose module is Keras's own", layer["module"])
    if not isinstance(layer["class_name"], str) or not isinstance(layer.get("config"), dict):
        raise missing_from("text", "a name as class_name and an object as config", text)
    return OperatorUse(layer["class_name"], layer["config"])
