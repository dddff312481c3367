"""What a layer gives, and how one element of its output or its gradient came about: `output_shape` and `explain`."""
