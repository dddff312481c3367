"""The activations that a layer can have as a part of it."""

import math

CLAMPS = {"RELU": (0.0, math.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}
"""The real range to which each holds a result."""
CLAMP_NAMES = {bounds: name for name, bounds in CLAMPS.items()}
