"""TIFF through tifffile: plain stacks, and the conventions of ImageJ, OME and some microscopes."""
