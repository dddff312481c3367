"""Zarr and OME-Zarr stores: images are read from them, and pyramids written to them."""
