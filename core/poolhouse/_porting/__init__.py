"""Answers for those who port a layer: its shape, its arithmetic, its differences and its other spellings."""
