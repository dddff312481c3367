"""Reads .tflite files. Its modules need the `tflite` package."""
