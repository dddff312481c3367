"""A layer as a chain of actions that a target has. Each way to make one is a subclass of `Chain`."""
