"""Turn tensors and parameters into bytes, and back. Nothing here does I/O."""
