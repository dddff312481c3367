"""Check a port or a hardware block against a layer: `compare` judges its output, and `vectors` makes its tests."""
