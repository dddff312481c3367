"""The mistakes that ports have. Each is described once: `compare` runs it to test a story, and `vectors` to show it."""
