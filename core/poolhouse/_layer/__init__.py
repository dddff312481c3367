"""Resolve the user's words to one layer: its parameters, windows, arithmetic, cost and blocks."""
