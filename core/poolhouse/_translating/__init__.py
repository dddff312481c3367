"""Read a layer as one framework writes it, and write it in another: `parse` and `translate`."""
