"""Reads .onnx files. Its modules need the `onnx` package."""
