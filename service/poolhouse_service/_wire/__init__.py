"""Tensors and parameters to and from bytes. Nothing here does I/O."""
