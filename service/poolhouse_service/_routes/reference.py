"""The document behind the page /docs: /openapi.json, arranged for a reader who wants to try a route.

A generated client needs each parameter twice, for JSON and for the query of a binary body. A reader would have to
scroll past all of those, so here a JSON body stands alone, and an example shows the binary one.
"""

import copy
from typing import Any

from fastapi import APIRouter, Request

from .._wire.forms import JSON

router = APIRouter()
PATH = "/docs/openapi.json"
_URL = "http://127.0.0.1:8000"
_GROUPS = {
    "Compute": ("/pool", "/downsample", "/gradient", "/unpool"),
    "Understand a layer": ("/shape", "/explain", "/compare", "/translate", "/parse", "/tensor"),
    "Port a model": ("/audit", "/diff", "/fix"),
    "Verify a kernel": ("/vectors",),
    "Monitor": ("/healthz", "/readyz", "/info", "/metrics"),
}
_OTHERS = "Open Inference Protocol"


def _model(name: str, attributes: str) -> str:
    """Return a command that saves a model of one average."""
    graph = f"g (float[1,1,3,3] x) => (float[1,1,3,3] y) {{y = AveragePool<kernel_shape=[3,3], {attributes}>(x)}}"
    text = f'<ir_version: 10, opset_import: ["": 19]> {graph}'
    return f"python -c 'import onnx, sys; onnx.save(onnx.parser.parse_model(sys.argv[1]), \"{name}\")' '{text}'"


def _sending(saving: str, name: str, route: str) -> list[str]:
    return [
        f'python -c "import numpy as np; {saving}"',
        f"curl -sf --data-binary @{name} -o out{name[1:]} '{_URL}{route}'",
    ]


_ONES = "np.ones((1, 4, 4, 1))"
_SOURCE, _PORT = _model("source.onnx", "pads=[1,1,1,1], count_include_pad=1"), _model("port.onnx", "pads=[1,1,1,1]")
_BOTH = [_SOURCE, _PORT, f"curl -sf -F source=@source.onnx -F port=@port.onnx {_URL}"]
EXAMPLES = {
    "/pool": _sending(f"np.save('x.npy', {_ONES})", "x.npy", "/pool?op=max&ksize=2"),
    "/downsample": _sending(f"np.save('x.npy', {_ONES})", "x.npy", "/downsample?factors=1,2,2,1"),
    "/gradient": _sending(
        f"np.savez('x.npz', input={_ONES}, output_gradient=[[[[1]]]])", "x.npz", "/gradient?op=avg&ksize=4"
    ),
    "/unpool": _sending("np.savez('x.npz', input=[[[[7]]]], indices=[[[[3]]]])", "x.npz", "/unpool?ksize=2"),
    "/audit": [_SOURCE, f"curl -sf --data-binary @source.onnx '{_URL}/audit?to=tflite'"],
    "/diff": [*_BOTH[:2], f"{_BOTH[2]}/diff"],
    "/fix": [*_BOTH[:2], f"{_BOTH[2]}/fix"],
}
"""Shell commands for the bodies that the page cannot fill in."""


def _arranged(path: str, operation: dict[str, Any]) -> None:
    operation["tags"] = [next((name for name, paths in _GROUPS.items() if path in paths), _OTHERS)]
    if path not in EXAMPLES:
        return
    content, lead = operation["requestBody"]["content"], "These commands make small models, and send them"
    if JSON in content:
        operation["requestBody"]["content"], operation["parameters"] = {JSON: content[JSON]}, []
        lead = "For example"
    commands = "\n".join(EXAMPLES[path])
    operation["description"] += f" {lead}:\n\n```\n{commands}\n```"


@router.get(PATH, include_in_schema=False)
async def for_readers(request: Request) -> dict[str, Any]:
    document: dict[str, Any] = copy.deepcopy(request.app.openapi())
    for path, methods in document["paths"].items():
        for operation in methods.values():
            _arranged(path, operation)
    return document | {"tags": [{"name": name} for name in (*_GROUPS, _OTHERS)]}
