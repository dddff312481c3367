"""The models that the onnx package ships for its backend tests."""

from pathlib import Path

import onnx

from ..layers import Layer

FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
OPS = {"MaxPool": "max", "AveragePool": "avg", "GlobalAveragePool": "avg"}


def layers():
    for path in sorted(FOLDER.glob("*.onnx")):
        graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
        shapes = {one.name: [dim.dim_value for dim in one.type.tensor_type.shape.dim] for one in graph.value_info}
        for node in graph.node:
            if node.op_type not in OPS:
                continue
            given = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            nchw = (1, *shapes[node.input[0]][1:])
            top, left, bottom, right = given.get("pads", [0] * 4)
            yield Layer(
                path.stem.removeprefix("light_").removeprefix("bvlc_"),
                OPS[node.op_type],
                "float32",
                "NCHW",
                nchw,
                given.get("kernel_shape", nchw[2:]),
                given.get("strides", 1),
                (top, bottom, left, right),
                count_include_pad=bool(given.get("count_include_pad")),
                ceil_mode=bool(given.get("ceil_mode")),
            )
