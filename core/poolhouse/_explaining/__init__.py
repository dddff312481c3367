"""What a layer gives, and how one output element came about: `output_shape` and `explain`."""
