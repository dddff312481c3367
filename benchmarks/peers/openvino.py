"""OpenVINO's CPU plugin in float32, on the ONNX model, sharing the input's memory."""

import sys

from .onnx_model import of_layer

sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its stub, and reports to nobody

import openvino  # noqa: E402

GLOBAL_FORMS = ["window", "global", "mean"]
CORE = openvino.Core()
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}


def prepare(layer, x, threads, form):
    graph = CORE.read_model(of_layer(layer, form).SerializeToString())
    model = CORE.compile_model(graph, "CPU", SETTINGS | {"INFERENCE_NUM_THREADS": threads})
    request = model.create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    return lambda: request.infer(share_outputs=True), lambda: request.get_output_tensor().data
