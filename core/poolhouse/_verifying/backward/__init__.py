"""`compare` for the backward pass: the gradient or the unpooling in each runtime, and what is wrong with a kernel's."""
