"""The registry of frameworks. Each folder here defines a `FRAMEWORK`, and the modules hold what they have in common."""

import re
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from .._errors import PoolError, refusal
from .framework import Framework, Runtime

_found = [import_module(f"{__name__}.{module.name}").FRAMEWORK for module in iter_modules(__path__) if module.ispkg]

FRAMEWORKS: dict[str, Framework] = {one.name: one for one in sorted(_found, key=lambda one: one.position)}
RUNTIMES = {runtime.name: runtime for framework in FRAMEWORKS.values() for runtime in framework.runtimes()}
MODEL_FORMATS = {one.model_format.suffix: one.model_format for one in FRAMEWORKS.values() if one.model_format}
_SPELLED = RUNTIMES | {
    f"{one.dialect.name}/{one.dialect.variant}": one for one in RUNTIMES.values() if one.dialect.variant
}
_LACKING = {
    "Core ML": r"(apple)?(coreml(tools)?|mlmodel|mlpackage|mlprogram)",
    "TensorRT": r"(nvidia|torch)?(tensorrt|trt)(exec|rtx)?",
    "JAX": r"jax(lib|lax|numpy)?|flax(linen|nnx)?|haiku|(open)?xla",
}
"""Runtimes that users ask for and that have no dialect, each with a pattern for the letters of its names."""


def unknown_runtime(parameter: str, allowed: str, given: Any) -> PoolError:
    """Return the refusal of a name or a list of names. If one is a runtime that we lack, it says what to do instead."""
    error = refusal(parameter, allowed, given)
    names = [one for one in (given[:64] if isinstance(given, list | tuple) else [given]) if isinstance(one, str)]
    words = [re.sub("[^a-z]", "", name[:64].lower().partition("/")[0]) for name in names]
    title = next((title for word in words for title, pattern in _LACKING.items() if re.fullmatch(pattern, word)), None)
    if title is None:
        return error
    return PoolError(
        parameter,
        f"{error} There is no dialect for {title}, but compare can find the nearest: run the layer there, and give"
        " compare its input, with its output as expected and all as dialects. The answer names the runtimes that give"
        " that output, or else how far each is from it, and why.",
    )


def runtime_of(dialect: str, variant: str | None) -> Runtime:
    """Return the runtime of a known dialect, or refuse a variant that it lacks."""
    runtime = _SPELLED.get(dialect if variant is None else f"{dialect}/{variant}")
    if runtime is None:
        variants = " or ".join(one.variant for one in FRAMEWORKS[dialect].dialects)
        raise refusal("variant", f"{variants} in {dialect}" if variants else f"unset in {dialect}", variant)
    return runtime


def runtime_named(given: Any, parameter: str) -> Runtime:
    if not isinstance(given, str) or given.lower() not in _SPELLED:
        raise unknown_runtime(parameter, f"one of {', '.join(RUNTIMES)}", given)
    return _SPELLED[given.lower()]


def runtimes_named(given: Any, parameter: str) -> list[Runtime]:
    """Return the runtimes that one name or a list of names gives. `all` stands for every runtime."""
    names = [given] if isinstance(given, str) else given
    known = {*_SPELLED, "all"}
    if not (
        isinstance(names, list | tuple)
        and names
        and all(isinstance(one, str) and one.lower() in known for one in names)
    ):
        raise unknown_runtime(parameter, f"all, or a list of some of {', '.join(RUNTIMES)}", given)
    spelled = [one for name in names for one in (RUNTIMES if name.lower() == "all" else [name.lower()])]
    return list({_SPELLED[name].name: _SPELLED[name] for name in spelled}.values())
