"""Sources of real pooling layers. Each module's `layers()` yields them at batch 1, as its models state them."""
