"""The int8 models of MLPerf Tiny, in ../shared/models."""

from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from ..layers import Layer

FOLDER = Path(__file__).parents[3] / "shared/models"
MODELS = {"kws": "kws_ref_model", "resnet8": "pretrainedResnet_quant", "vww": "vww_96_int8"}
OPS = {schema.BuiltinOperator.MAX_POOL_2D: "max", schema.BuiltinOperator.AVERAGE_POOL_2D: "avg"}


def layers():
    for name, stem in MODELS.items():
        model = schema.ModelT.InitFromPackedBuf((FOLDER / f"{stem}.tflite").read_bytes(), 0)
        graph = model.subgraphs[0]
        for node in graph.operators:
            code, options = model.operatorCodes[node.opcodeIndex], node.builtinOptions
            if op := OPS.get(max(code.builtinCode, code.deprecatedBuiltinCode)):
                _, height, width, channels = map(int, graph.tensors[node.inputs[0]].shape)
                window = (options.filterHeight, options.filterWidth), (options.strideH, options.strideW)
                padding = "SAME" if options.padding == schema.Padding.SAME else "VALID"
                yield Layer(name, op, "int8", "NHWC", (1, channels, height, width), *window, padding)
