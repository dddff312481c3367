"""The planner of the pooling kernels. What depends on a shape is compiled, as new shapes are common."""
