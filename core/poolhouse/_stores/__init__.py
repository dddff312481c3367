"""Zarr and OME-Zarr stores: volumes are read from them, and pyramids written to them."""
