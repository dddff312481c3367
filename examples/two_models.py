"""Write a small PyTorch network as net.pt2, and its int8 port as net.onnx. It needs the ONNX exporter and runtime."""

import logging
import tempfile
import warnings
from pathlib import Path

import torch
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from torch import nn

logging.disable(logging.WARNING)  # the exporter and the quantizer give advice that does not matter here
warnings.simplefilter("ignore")
torch.manual_seed(0)
net = nn.Sequential(
    nn.Conv2d(3, 16, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(3, stride=2, padding=1),
    nn.Conv2d(16, 16, 3, padding=1),
    nn.ReLU(),
    nn.AvgPool2d(2, ceil_mode=True),
    nn.Conv2d(16, 10, 1),
)
images = torch.randn(8, 1, 3, 30, 30)


class Calibration(CalibrationDataReader):
    def __init__(self) -> None:
        self._feeds = ({"x": image.numpy()} for image in images)

    def get_next(self) -> dict[str, object] | None:
        return next(self._feeds, None)


program = torch.export.export(net.eval(), (images[0],))
torch.export.save(program, "net.pt2")
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(program, f=Path(folder) / "float.onnx", input_names=["x"], verbose=False)
    quantize_static(Path(folder) / "float.onnx", "net.onnx", Calibration())
print("Wrote net.pt2 and net.onnx.")
